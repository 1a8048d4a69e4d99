//! No write was refused behind the screen's back, and the app did not throw.

use tapproof_protocol::event::Fact;
use tapproof_screen::{
    ErrorSource, Request,
    RequestFailure::{self, Aborted, Network, Status},
    doubt::{Doubt, DoubtKind},
};

use crate::{
    screens::{Changes, fetch, request},
    story::{Story, Verdict, judged, tap},
};

const SAVED: &str = "text_present: Saved";

fn broken() -> RequestFailure {
    Network("refused".to_owned())
}

#[test]
fn a_write_that_a_server_fails_is_a_doubt_wherever_it_went_and_whenever_the_criteria_held() {
    for own_site in [true, false] {
        let story = tap("Save", SAVED).verifying().read("Save".refused(Status(500), own_site));
        story.rest("Saved").finish().has_doubt("write_refused", "POST http://shop.test/save was answered 500");
    }
    let failed = judged("Save", SAVED, "Save".refused(Status(503), true));
    let unread = judged("Save", SAVED, "".read(tapproof_screen::Read::Timeout).refused(Status(503), true));
    assert!(!unread.ends("inconclusive", "timed out").summary.contains("503") && unread.doubts.len() == 1);
    failed.fails("; also, POST http://shop.test/save was answered 503");
}

#[test]
fn a_refusal_is_a_doubt_if_the_criteria_held_before_it_and_is_the_point_if_they_came_after() {
    for failure in [Status(409), broken(), Aborted] {
        let refused = |on: &str, own_site| {
            tap("Save", SAVED).verifying().read(on.refused(failure.clone(), own_site)).rest("Saved").finish()
        };
        refused("Saved", true).has_doubt("write_refused", "no criterion shows it");
        refused("off_screen: Saved", true).has_doubt("write_refused", "POST");
        refused("Save", true).is_verified().notes("came true only after");
        refused("Saved", false).is_verified().notes("on another site");
    }
    let left = |own| {
        let leaving = "Save".refused(Status(409), own).with(|screen| screen.failed_writes[0].page_left = true);
        tap("Save", SAVED).verifying().read(leaving).rest("Saved").finish()
    };
    left(true).has_doubt("write_refused", "its page had moved on");
    left(false).is_verified();
}

#[test]
fn a_refusal_is_not_tested_by_criteria_that_had_held_before_it() {
    let refused = |criteria, on: &str, end: &str| {
        tap("Save; Old", criteria).verifying().read(on.refused(Status(409), true)).rest(end).finish()
    };
    refused("text_present: Saved, text_absent: Saving", "Saved; Saving", "Saved").has_doubt("write_refused", "409");
    refused("text_absent: Old, text_present: Wrong", "Save", "Wrong").is_verified();
    refused("text_absent: Old, text_present: Save", "Save; Old", "Save").is_verified();
    let flashed = tap("Save", "text_seen: Saved").verifying().read("Saved").read("Save".refused(Status(409), true));
    let toast = "Save".with(|screen| screen.toasts.push("Saved".to_owned())).refused(Status(409), true);
    tap("Save", "text_seen: Saved").verifying().read(toast).finish().has_doubt("write_refused", "409");
    flashed.finish().has_doubt("write_refused", "409");
}

#[test]
fn a_refusal_is_held_against_the_last_criteria_before_the_next_input() {
    let saving = || "Saved".doing(fetch("POST", "/save"));
    let plan = "steps: [tap: Save, expect: [text_present: Saved], tap: Close]\nsuccess_criteria: [text_present: Inbox]";
    let closed = Story::of(plan).act("Save").wait(2_000).expect(saving()).act(saving()).verifying();
    closed.read("Closing".refused(Status(409), true)).rest("Inbox").finish().has_doubt("write_refused", "409");

    let plan = "steps: [tap: Go, expect: [text_present: Wait]]\nsuccess_criteria: [text_present: Wrong]";
    let waiting = Story::of(plan).act("Go").expect("Wait").verifying();
    waiting.read("Wait".refused(Status(401), true)).rest("Wrong").finish().is_verified();

    let plan = "steps: [tap: A, expect: [text_present: B], tap: B]\nsuccess_criteria: [text_present: Wrong]";
    let second = Story::of(plan).act("A").expect("B").act("B").verifying();
    second.read("B".refused(Status(401), true)).rest("Wrong").finish().is_verified();
}

#[test]
fn a_failure_that_the_plan_ignores_makes_or_expects_is_no_doubt() {
    let refused = |failure, keys: &str| judged("Save", &format!("{SAVED}{keys}"), "Saved".refused(failure, true));
    refused(Status(500), "\nignore_requests: [shop.test/save]").is_verified();
    refused(Status(500), "\nignore_requests: [shop.test/other]").has_doubt("write_refused", "500");
    let expecting = |seen: &str| refused(Status(500), &format!(", any_of: [{SAVED}, request_seen: {{{seen}}}]"));
    expecting("url: /save, status: 500").is_verified();
    expecting("url: /save, status: 500, method: POST").is_verified();
    for other in
        ["url: /save", "url: /save, status: 409", "url: /other, status: 500", "url: /save, status: 500, method: PUT"]
    {
        expecting(other).has_doubt("write_refused", "500");
    }
    for (rule, failure, is_made) in [
        ("status: 500", Status(500), true),
        ("drop: true", broken(), true),
        ("status: 500", broken(), false),
        ("delay: 1s", broken(), false),
        ("drop: true", Aborted, false),
    ] {
        let plan = format!("steps: [intercept: {{url: /save, {rule}}}, tap: Save]\nsuccess_criteria: [{SAVED}]");
        let result = Story::of(&plan).begin().end().act("Save").settle("Saved".refused(failure, true));
        assert_eq!(result.doubts[0].kind != DoubtKind::WriteRefused, is_made, "{rule}");
    }
}

#[test]
fn a_query_is_kept_only_as_far_as_the_plan_spells_it_out() {
    let story = tap("Save", &format!("{SAVED}\nignore_requests: ['/save?op=count', '/save?user=*']"));
    let spelt = |query: &str| {
        let mut screen = "Saved".doing(fetch("GET", "/save"));
        screen.pending[0].request = Some(Request { query: query.to_owned(), ..request("GET", "/save") });
        story.history.keep_what_is_named(&mut screen);
        screen.pending.remove(0).request.unwrap().url
    };
    assert_eq!(spelt("token=abc&op=count&user=ann"), "http://shop.test/save?op=count&user=");
    assert_eq!(spelt("token=abc"), "http://shop.test/save");
}

#[test]
fn an_error_in_handling_an_input_is_a_doubt_and_others_are_listed() {
    judged("Save", SAVED, "Saved".threw(ErrorSource::Input)).has_doubt("app_error", "TypeError: no Cart");
    judged("Save", SAVED, "Saved".threw(ErrorSource::Other)).is_verified().notes("TypeError: no Cart");
    judged("Save", SAVED, "Saved".threw(ErrorSource::PageLoad)).is_verified().notes("TypeError: no Cart");
    judged("Tea", "text_absent: Tea", "Shop".threw(ErrorSource::PageLoad)).has_doubt("app_error", "as the page loaded");
    let ignoring =
        |text| judged("Save", &format!("{SAVED}\nignore_errors: [{text}]"), "Saved".threw(ErrorSource::Input));
    assert!(ignoring("no cart").is_verified().limitations.is_empty());
    ignoring("no basket").has_doubt("app_error", "TypeError");
}

#[test]
fn a_doubt_of_the_node_or_of_any_screen_stays_with_the_task_and_the_apps_own_faults_come_first() {
    let blind = "Save".doubting(DoubtKind::UnseenCrash, None);
    judged(blind, SAVED, "Saved").has_doubt("unseen_crash", "it has unseen_crash");
    judged("Save".doubting(DoubtKind::HiddenTree, None), SAVED, "Saved").is_verified();
    let doubt = || Fact::Doubt(Doubt::new(DoubtKind::UncheckedValue, "it was not read back"));
    let result = tap("Save", SAVED).say(doubt()).say(doubt()).settle("Saved".threw(ErrorSource::Input));
    let kinds: Vec<_> = result.has_doubt("app_error", "ignore_errors").doubts.iter().map(|doubt| doubt.kind).collect();
    assert_eq!((kinds, result.exit_code()), (vec![DoubtKind::AppError, DoubtKind::UncheckedValue], 3));
}
