//! What each criterion asks of a screen, and of the reads over time.

use tapproof_protocol::event::{Fact, Purpose};
use tapproof_screen::{Crash, Read, Screen};

use crate::{
    screens::{APP, Changes, show},
    story::{Story, Verdict, judged, tap},
};

const SAVED: &str = "text_present: Saved";

/// Whether it holds, and else that the reason says so.
#[track_caller]
fn on(screen: impl Changes, criterion: &str, fails: Option<&str>) {
    let result = judged("Nothing yet", &format!("{criterion}\nallow_unchanged: true"), screen);
    let result = fails.map_or_else(|| result.is_verified(), |says| result.fails(says));
    assert_eq!(result.assertions[0].passed, fails.is_none());
}

#[test]
fn what_is_present_is_in_view_and_what_is_absent_is_nowhere() {
    for (flag, is_not) in [("covered", "covered"), ("off_screen", "out of view")] {
        let screen = format!("Shop; {flag}: Tea");
        on(&*screen, "text_present: Tea", Some(is_not));
        on(&*screen, "element_present: Tea", Some(is_not));
        on(&*screen, "text_absent: Tea", Some(&format!("still there, {is_not}")));
        on(&*screen, "element_absent: Tea", Some(&format!("still there, {is_not}")));
    }
    on("Shop; transparent: Tea", "text_absent: Tea", None);
    on("Tee", "text_present: Tea", Some("closest: text \"Tee\""));
    on("Green Tea", "text_present: {text: Tea, exact: true}", Some("not on the screen"));
    judged("Save", SAVED, "label: Saved").is_verified().notes("accessibility label");
    assert!(judged("Save", SAVED, "Saved").is_verified().limitations.is_empty());
}

#[test]
fn a_count_is_of_what_is_in_view_and_undecided_while_some_is_not() {
    let count = |count: usize| format!("element_count: {{text: Tea, count: {count}}}");
    on("Tea; Tea", &count(2), None);
    on("Tea; Tea", &count(1), Some("there are 2"));
    on("Tea; Tea", &count(3), Some("there are 2"));
    on("Tea; Tea; Tea; covered: Tea", &count(3), Some("3 are in view and 1 are covered"));
    judged("Tea; covered: Tea", &count(2), "Tea; Tea").has_doubt("no_effect", "");
    judged("Tea; covered: Tea", &count(3), "Tea; Tea; Tea").is_verified();
    judged("Tea; Tea".cut(), &count(1), "Tea").is_verified();
}

#[test]
fn states_and_values_are_read_from_one_element() {
    on("button disabled: Pay", "element_enabled: {text: Pay, enabled: false}", None);
    on("button disabled: Pay", "element_enabled: Pay", Some("is disabled"));
    on("button: Pay; button: Pay", "element_enabled: Pay", Some("2 elements match"));
    on("Shop".cut(), "element_enabled: Pay", Some("cut short"));
    let value = |value: &str| format!("element_value_equals: {{id: it, value: '{value}'}}");
    on("text_field #it =Ann:", &value("Ann"), None);
    on("text_field #it =Anna:", &value("Ann"), Some("holds \"Anna\""));
    on("text_field #it:", &value(""), Some("does not show its content"));
    on("#it: Ann", &value("Ann"), None);
    on("switch #it on:", &value("true"), None);
    on("switch #it off:", &value("true"), Some("holds \"Off\""));
    on("secure_text_field #it =abc:", &value("abc"), Some("hides its content"));
    on("secure_text_field #it =abc:", &value(""), Some("holds"));
    on("secure_text_field #it =:", &value("abc"), Some("holds"));
    on("Name; text_field =Ann:", "element_value_equals: {text: Name, value: Ann}", None);
}

#[test]
fn the_right_app_is_in_front_and_has_not_crashed() {
    on("Saved".of_app("http://bank.test"), SAVED, Some("http://bank.test is in front, not http://shop.test"));
    on("Saved".with(|screen| screen.app = None), SAVED, Some("no app is in front"));
    on("Saved".of_app("http://bank.test"), &format!("{SAVED}, app_foreground: http://bank.test"), None);
    on("Saved", "app_foreground: http://bank.test", Some("shop.test is in front"));
    on(
        "Saved".of_app("http://bank.test"),
        &format!("{SAVED}, app_foreground: http://post.test"),
        Some("not http://shop"),
    );
    let crash = |app: &str, hang| {
        let crash = Crash { app_id: app.parse().unwrap(), hang, detail: "Boom\nat main".to_owned() };
        judged("Save".with(|screen| screen.crashes.push(crash)), SAVED, "Saved")
    };
    crash(APP, false).fails("crashed: Boom");
    crash(APP, true).fails("stopped responding");
    crash("http://bank.test", false).is_verified();
}

#[test]
fn a_plan_that_names_no_app_is_about_the_one_that_it_opened_or_else_first_saw() {
    let unnamed = |steps: &str| Story::of(&format!("platform: web\nsteps: [{steps}]\nsuccess_criteria: [{SAVED}]"));
    unnamed("tap: Save").act("Save").settle("Saved").is_verified();
    unnamed("tap: Save").act("Save").settle("Saved".of_app("http://bank.test")).fails("not http://shop.test");
    for opening in ["open_url: 'http://bank.test/'", "launch_app: 'http://bank.test/'"] {
        unnamed(opening).launch().settle("Saved").fails("not http://bank.test");
    }
    let named = Story::of(&format!("steps: [open_url: 'http://bank.test/', expect: [{SAVED}]]")).launch();
    named.expect("Saved".of_app("http://bank.test")).verifying().finish().fails("bank.test is in front");
}

#[test]
fn criteria_hold_on_fresh_looks_for_stable_ms_on_end() {
    let saved = |keys: &str| tap("Save", &format!("{SAVED}\n{keys}")).verifying().read("Saved");
    saved("").wait(249).read("Saved").finish().fails("never for 250 ms");
    saved("").wait(250).read("Saved").finish().is_verified();
    saved("").wait(300).blink().read("Saved").finish().fails("never for 250 ms");
    saved("").wait(300).touch(Purpose::Dismiss).read("Saved").finish().fails("never for 250 ms");
    saved("").read("Save").wait(300).read("Saved").finish().fails("never for 250 ms");
    saved("stable_ms: 0").finish().is_verified();
    saved("stable_ms: 0").touch(Purpose::Dismiss).finish().ends("inconclusive", "not read after the last action");
    let mut stale = saved("stable_ms: 0");
    let Some(Fact::Observed { requested_ms, .. }) = stale.events.last_mut().map(|event| &mut event.fact) else {
        panic!()
    };
    *requested_ms = 0;
    stale.finish().ends("inconclusive", "not read after the last action");
    tap("Save", SAVED).verifying().finish().ends("inconclusive", "never looked for");
}

#[test]
fn text_that_the_task_typed_is_not_present() {
    let typed = |after: &str| {
        let story = Story::of("steps: [input_text: Tea]\nsuccess_criteria: [text_present: Tea]").begin();
        let story = story.read("text_field #a =:").touch(Purpose::Step).read("text_field #a =Tea:");
        story.say(Fact::Typed { fields: vec![0] }).end().settle(after)
    };
    typed("text_field #a =Tea:").fails("only in a field that this task typed into");
    typed("text_field #a =Tea!:").fails("only in a field");
    typed("Shop; text_field #b =Tea:").fails("only in a field");
    typed("text_field #a =:; Tea").is_verified();
    typed("text_field #a =:; text_field #b =Tea!:").is_verified();
}

#[test]
fn text_seen_is_about_the_time_since_the_last_action() {
    let seen =
        |before: Screen, flash: Screen| tap(before, "text_seen: Saved").read(flash).verifying().read("Shop").finish();
    seen(show("Save"), show("Saved")).is_verified();
    seen(show("Save"), "Shop".with(|screen| screen.toasts.push("Note saved".to_owned()))).is_verified();
    seen(show("Save"), "Shop".with(|screen| screen.toasts.push("Unsaved".to_owned()))).fails("never showed");
    seen(show("Save"), "Saved".of_app("http://bank.test")).fails("never showed");
    seen(show("Saved"), show("Saved")).fails("already there");
    seen("Save".cut(), show("Saved")).fails("not read in full");
    seen("".read(Read::Empty), show("Saved")).is_verified();
    let relaunched = Story::of("steps: [launch_app]\nsuccess_criteria: [text_seen: Hello]").read("Hello").launch();
    relaunched.verifying().read("Hello").finish().is_verified();
}

#[test]
fn screen_changed_compares_what_is_in_view() {
    let changed =
        |before: Screen, after| judged(before, "screen_changed, text_present: Shop\nallow_unchanged: true", after);
    changed(show("Shop; Tea"), "Shop; Jam").is_verified();
    changed(show("Shop; Tea"), "Shop; Tea; off_screen: Jam; group:").fails("as it was");
    changed("Shop".of_app("http://bank.test"), "Shop").is_verified();
    changed("".read(Read::Timeout), "Shop").fails("no earlier screen");
}

#[test]
fn of_alternatives_one_must_hold() {
    on("Done", "any_of: [text_present: Saved, text_present: Done]", None);
    on(
        "Nope",
        "any_of: [text_present: Saved, text_present: Done]",
        Some("none holds (text_present \"Saved\": it is not"),
    );
}

#[test]
fn a_criterion_that_masking_changed_is_undecided() {
    on("Saved".with(|screen| screen.obscured.push("text_present \"Saved\"".to_owned())), SAVED, Some("masking"));
    let story =
        tap("Save", "text_absent: admin, text_present: 'Hi ${secret.USER}', element_count: {contains: dm, count: 5}");
    let obscured =
        story.history.obscured(&show("Hi admin"), &show("Hi ⟦secret.USER⟧"), |_| Some("admin".to_owned()));
    assert_eq!(obscured, ["text_absent \"admin\"", "element_count {contains: \"dm\"} = 5"]);
}

#[test]
fn pixels_show_that_text_is_there_and_nothing_else() {
    judged("Save".by_pixels(), SAVED, "pixels: Saved".by_pixels().cut()).is_verified().notes("read from pixels");
    assert!(judged("Save".by_pixels(), SAVED, "Saved; pixels: Shop".by_pixels()).is_verified().limitations.is_empty());
    judged("Save".by_pixels(), SAVED, "pixels drawn_before: Saved".by_pixels()).has_doubt("no_effect", "");
    judged("Save".by_pixels().cut(), SAVED, "Saved".by_pixels()).has_doubt("no_effect", "");
    judged("Save".by_pixels().cut(), SAVED, "pixels: Saved".by_pixels()).is_verified();
    on("Shop".by_pixels(), "text_absent: Tea", Some("proves no absence"));
    on("Shop".by_pixels().cut(), "text_absent: Tea", Some("cut short"));
    on("image #it:; Shop".by_pixels(), "element_value_equals: {id: it, value: ''}", Some("proves no absence"));
    on("text_field #it =:".by_pixels(), "element_value_equals: {id: it, value: ''}", None);
    on("button pixels: Pay".by_pixels(), "element_enabled: Pay", Some("do not tell whether it is enabled"));
    on("button: Pay".by_pixels(), "element_enabled: Pay", None);
    on("Shop; button pixels:".by_pixels(), "element_present: {role: button}", Some("not on the screen"));
    judged("Save", "screen_changed, element_present: {id: it}", "image #it:; in pixels: Won".by_pixels())
        .notes("screen_changed compared text read from pixels")
        .notes("was matched in text read from pixels");
}

#[test]
fn the_node_keeps_each_look_that_the_judge_will_need() {
    let story = tap("Save", "text_seen: Saved");
    assert!(
        story.history.watches_for_text() && story.history.has_acted() && !tap("Save", SAVED).history.watches_for_text()
    );
    let crash = tapproof_screen::doubt::DoubtKind::UnseenCrash;
    let toast = "Shop".with(|screen| screen.toasts.push("Hi".to_owned()));
    assert!([show("Saved"), toast, "Shop".doubting(crash, None)].iter().all(|screen| story.history.wants(screen)));
    assert!(!story.history.wants(&show("Shop")) && !story.read("Saved").history.wants(&show("Saved")));
    let unnamed = || Story::of(&format!("platform: web\nsteps: [expect: [{SAVED}]]"));
    assert!(!unnamed().history.wants(&show("Shop")) && !unnamed().history.has_acted());
    assert!(unnamed().begin().history.wants(&show("Shop")) && unnamed().verifying().history.wants(&show("Shop")));
    assert!(!unnamed().begin().read("Shop").history.wants(&show("Shop")));
}

#[test]
fn a_result_says_how_each_criterion_stood() {
    let fleeting = tap("Save", SAVED).verifying().read("Saved").finish();
    assert!(!fleeting.assertions[0].passed && fleeting.assertions[0].message.contains("never for"));
    assert!(judged("Save", &format!("{SAVED}, text_present: Done"), "Saved").assertions[0].passed);
    assert!(judged("Save", SAVED, "pixels: Saved".by_pixels()).assertions[0].message.ends_with("read from pixels"));
    on("Tea; covered: Tea; covered: Tea", "element_count: {text: Tea, count: 2}", Some("1 are in view and 2 are"));
    on("button: Pay; button: Pay", "element_enabled: Pay", Some("2 elements match"));
    on("#it: Ann; text_field =Bob:", "element_value_equals: {id: it, value: Ann}", None);
    judged("Save".cut(), SAVED, "Saved").has_doubt("cut_short", "may have held before the last input too");
}

#[test]
fn text_that_was_in_a_field_before_the_task_typed_there_was_present_then() {
    let story = Story::of("steps: [input_text: '!']\nsuccess_criteria: [text_present: Tea]").begin();
    let story = story.read("text_field #a =Tea:").touch(Purpose::Step).read("text_field #a =Tea!:");
    story.say(Fact::Typed { fields: vec![0] }).end().settle("text_field #a =Tea!:; Tea").has_doubt("no_effect", "");
}

#[test]
fn text_seen_counts_any_look_since_the_action_and_is_false_on_one_that_cannot_tell() {
    tap("Save", "text_seen: Saved").read("Saving").read("Saved").verifying().read("Shop").finish().is_verified();
    let unsure = "covered: Saved".doubting(tapproof_screen::doubt::DoubtKind::UnknownVisibility, None);
    judged("covered: Saved", SAVED, unsure).fails("covered");
    let story = tap("Save", "text_present: Hi");
    assert!(story.history.obscured(&show("Hi"), &show("Shop; Hi"), |_| None).is_empty());
}
