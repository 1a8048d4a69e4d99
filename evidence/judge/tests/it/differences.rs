//! The last input made the difference, and nothing that tapproof did by itself.

use tapproof_judge::Dismiss;
use tapproof_plan::Plan;
use tapproof_protocol::{
    event::{Delivery, Fact, Purpose},
    task::TaskResult,
};
use tapproof_screen::{Read, Screen, doubt::DoubtKind};

use crate::{
    screens::{Changes, show},
    story::{Story, Verdict, judged, plan, tap},
};

const SAVED: &str = "text_present: Saved";

#[test]
fn a_criterion_that_held_before_the_last_input_proves_nothing_about_it() {
    judged("Saved", SAVED, "Saved").has_doubt("no_effect", "false before step 1 (tap \"Save\")");
    judged("Saved", &format!("{SAVED}\nallow_unchanged: true"), "Saved").is_verified();
    judged("Saved", &format!("{SAVED}, screen_changed"), "Saved; 10 s").has_doubt("no_effect", "allow_unchanged");
    judged("Done", &format!("any_of: [{SAVED}, text_present: Done]"), "Saved").has_doubt("no_effect", "");
    judged("Save", &format!("any_of: [screen_changed, {SAVED}]"), "Saved").is_verified();
    judged("covered: Saved", SAVED, "Saved").is_verified();
    judged("Saved".of_app("http://bank.test"), SAVED, "Saved").is_verified();
    judged("".of_app("http://bank.test").read(Read::Timeout), SAVED, "Saved").has_doubt("no_effect", "");
    judged("Saved".with(|screen| screen.app = None), SAVED, "Saved").has_doubt("no_effect", "");
    judged("Save".cut(), SAVED, "Saved".cut()).has_doubt("cut_short", "over 9 elements");
    judged("Saved".cut(), SAVED, "Saved".cut()).has_doubt("no_effect", "");
}

#[test]
fn something_must_be_checked_after_the_last_input_in_the_plans_own_app() {
    judged("Save", "screen_changed", "Saved").has_doubt("no_effect", "nothing was proved");
    let early = Story::of(&format!("steps: [tap: Save, expect: [{SAVED}], tap: Close]")).act("Save").expect("Saved");
    early.act("Saved").verifying().read("Shop").finish().has_doubt("no_effect", "nothing was proved");

    let away = |end: Screen| {
        let story = Story::of(&format!("also_apps: [http://bank.test]\nsteps: [tap: Save, expect: [{SAVED}]]"));
        story.act("Save").expect("Saved".of_app("http://bank.test")).verifying().read(end).finish()
    };
    away(show("Shop")).is_verified();
    away("Shop".of_app("http://bank.test")).has_doubt("no_effect", "another app");
    away("".read(Read::Timeout)).has_doubt("no_effect", "another app");
}

#[test]
fn an_optional_input_or_one_that_was_not_sent_is_not_the_last() {
    let plan = format!("steps: [tap: Save, {{tap: OK, optional: true}}]\nsuccess_criteria: [{SAVED}]");
    Story::of(&plan).act("Save").act("Saved; OK").settle("Saved").is_verified();
    Story::of(&plan).act("covered: Saved").act("OK").settle("Saved").has_doubt("no_effect", "step 1");
    let refused = Story::of(&format!("steps: [tap: Save]\nsuccess_criteria: [{SAVED}]")).begin().read("Save");
    let refused = refused.intend(Purpose::Step).say(Fact::Receipt { delivery: Delivery::NotSent });
    refused.read("Saved").touch(Purpose::Step).end().settle("Saved").has_doubt("no_effect", "");
}

fn dismissed(before: &str, criteria: &str, banner: impl Changes, after: &str) -> TaskResult {
    tap(before, criteria).verifying().read(banner).touch(Purpose::Dismiss).rest(after).finish()
}

#[test]
fn what_a_dismissal_brought_about_is_not_the_inputs_doing() {
    let result = dismissed("Save", SAVED, "covered: Saved; OK", "Saved");
    assert_eq!(result.is_verified().dismissed[0].action, "a dismiss");
    dismissed("Save", SAVED, "Save; OK", "Saved").has_doubt("interference", "only after tapproof's own `a dismiss`");
    dismissed("covered: Saved", SAVED, "covered: Saved; OK", "Saved").has_doubt("no_effect", "");
    for hiding in ["OK".doubting(DoubtKind::HiddenTree, None), "OK".cut(), show("alert:; in: OK")] {
        dismissed("Save", SAVED, hiding, "Saved").is_verified();
    }
    dismissed("Save", SAVED, "Save; alert:; in: OK", "Saved").has_doubt("interference", "");
    let later = tap("Save", SAVED).verifying().read("OK").touch(Purpose::Dismiss).read("Save");
    later.rest("Saved").finish().is_verified();
    let earlier = Story::of(&format!("steps: [tap: Save]\nsuccess_criteria: [{SAVED}]")).begin().read("OK");
    earlier.touch(Purpose::Dismiss).read("Save").touch(Purpose::Step).end().settle("Saved").is_verified();
}

#[test]
fn what_a_dismissal_took_away_is_not_absent() {
    for absence in ["text_absent: Error", "element_count: {text: Error, count: 0}"] {
        let result = dismissed("Save", &format!("{SAVED}, {absence}"), "Saved; Error", "Saved");
        assert!(!result.has_doubt("interference", "was false until tapproof dismissed").assertions[1].passed);
    }
    dismissed("Tea", "text_absent: Tea", "Shop; OK", "Shop").is_verified();
    let first = |banner: &str, then: &str, second: &str| {
        let story = Story::of(&format!("steps: [tap: A, tap: B]\nsuccess_criteria: [{SAVED}, text_absent: Tea]"));
        let story = story.begin().read(banner).touch(Purpose::Dismiss).read(then).touch(Purpose::Step).end();
        story.act(second).settle("Saved")
    };
    first("Tea; OK", "A", "B").has_doubt("interference", "");
    first("Tea; OK", "Tea; A", "B").is_verified();
    first("Tea; OK", "A", "Tea; B").is_verified();
}

#[test]
fn a_banner_is_dismissed_only_when_that_cannot_be_what_meets_the_criteria() {
    let when = |criteria: &str, screen: Screen| {
        let story = tap("Save", criteria).verifying().read(screen);
        story.watch().may_dismiss(&story.history, story.last.as_ref().unwrap())
    };
    assert_eq!(when(SAVED, show("covered: Saved")), Dismiss::Now);
    assert_eq!(when(SAVED, show("OK")), Dismiss::AtTimeout);
    assert_eq!(when(SAVED, show("alert:; in: OK")), Dismiss::Now);
    assert_eq!(when(&format!("{SAVED}\nallow_unchanged: true"), show("OK")), Dismiss::Now);
    assert_eq!(when(&format!("{SAVED}, text_absent: OK"), show("Saved; OK")), Dismiss::Never);
    let launched =
        Story::of(&format!("steps: [launch_app]\nsuccess_criteria: [{SAVED}]")).launch().verifying().read("OK");
    assert_eq!(launched.watch().may_dismiss(&launched.history, launched.last.as_ref().unwrap()), Dismiss::Now);
}

#[test]
fn a_row_that_was_scrolled_to_is_new_only_in_a_list_that_changed() {
    let rows = ["Ann", "Bob", "Cy", "Dee", "Eve", "Flo", "Gus", "Hal"];
    let scrolled = |before: Screen, criteria: &str, title: &str| {
        let story =
            Story::of(&format!("steps: [tap: Save, scroll_to: Hal]\nsuccess_criteria: [{criteria}]")).act(before);
        let story = story.begin().read("Shop".list("people", &rows, 0)).touch(Purpose::Search).touch(Purpose::Search);
        story.end().settle(title.list("people", &rows, 4))
    };
    let same = || "Shop".list("people", &rows, 0);
    scrolled(same(), "text_present: Hal", "Shop").has_doubt("interference", "a search");
    scrolled(same(), "text_absent: {text: Ann, scroll: false}", "Shop").has_doubt("interference", "a search");
    scrolled(same(), SAVED, "Saved").is_verified();
    scrolled("Shop".list("people", &["Ann", "Bob", "X", "Y", "Z"], 0), "text_present: Hal", "Shop").is_verified();
    let mostly = ["Ann", "Bob", "Cy", "Y", "Z"];
    scrolled("Shop".list("people", &mostly, 0), "text_present: Hal", "Shop").has_doubt("interference", "");
    scrolled("Shop".list("people", &["Ann", "Ann", "Ann", "X", "Z"], 0), "text_present: Hal", "Shop").is_verified();
    scrolled(show("Menu"), "text_present: Hal", "Shop").is_verified();
    scrolled(show("off_screen: Hal"), "text_present: Hal", "Shop").has_doubt("no_effect", "");
}

#[test]
fn a_planner_must_have_begun_where_the_criteria_did_not_hold() {
    let planned = |first: &str, keys: &str| {
        let given = plan(&format!("steps: [launch_app, tap: Back, tap: Save]\nsuccess_criteria: [{SAVED}]\n{keys}"));
        let story = Story::planned(Plan { given_steps: Some(1), ..given }).launch().next_segment();
        story.act(first).next_segment().act("Save").next_segment().settle("Saved")
    };
    planned("Shop", "").is_verified();
    planned("Saved", "").has_doubt("no_effect", "planner's first step");
    planned("Saved", "allow_unchanged: true").is_verified();
}

#[test]
fn a_row_under_a_dialog_that_hides_it_is_known_from_the_screen_before() {
    let confirmed = |first: Screen| {
        let story = Story::of("steps: [tap: Delete, tap: OK]\nsuccess_criteria: [text_absent: Tea]").act(first);
        story.act("Sure?".doubting(DoubtKind::HiddenTree, None)).settle("Shop")
    };
    confirmed(show("Shop; Tea")).is_verified();
    confirmed(show("Shop")).has_doubt("no_effect", "step 2");
    confirmed("Shop".doubting(DoubtKind::HiddenTree, None)).has_doubt("no_effect", "step 2");
}
