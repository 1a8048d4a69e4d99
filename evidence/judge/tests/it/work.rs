//! The app has finished before the last criteria are judged, and a toast counts though it has gone by then.

use tapproof_judge::Standing;
use tapproof_screen::{Screen, Work, WorkKind};

use crate::{
    screens::{Changes, fetch, show, timer},
    story::{Story, Verdict, judged, tap},
};

const SAVED: &str = "text_present: Saved";

fn background(work: Work) -> Work {
    Work { background: true, ..work }
}

fn lingering(work: Work) -> Work {
    Work { lingering: true, ..work }
}

#[test]
fn the_last_criteria_wait_for_any_inputs_work_however_long_it_takes() {
    for work in [fetch("POST", "/save"), lingering(fetch("GET", "/list")), timer()] {
        let busy = || tap("Save", SAVED).verifying().wait(9_000).rest("Saved".doing(work.clone()));
        let result = busy().finish();
        assert!(!result.has_doubt("busy", &format!("still busy: {}", work.name)).assertions[0].passed);
        busy().rest("Saved").finish().is_verified();
        busy().read("Saved").finish().fails("never for 250 ms");
    }
    judged("Save", SAVED, "Nope".doing(fetch("POST", "/save"))).fails("not on the screen; the app was still busy");
}

#[test]
fn a_request_that_the_plan_ignores_is_not_waited_for() {
    let ignoring = |pattern: &str| format!("{SAVED}\nignore_requests: ['{pattern}']");
    judged("Save", &ignoring("/poll*"), "Saved".doing(fetch("GET", "/poll/1"))).is_verified();
    judged("Save", &ignoring("/poll*"), "Saved".doing(fetch("GET", "/save"))).has_doubt("busy", "GET /save");
}

#[test]
fn a_presence_gives_background_work_two_seconds_and_an_absence_waits_it_out() {
    let after = |criteria, wait| tap("Tea", criteria).wait(wait).settle("Saved".doing(background(fetch("GET", "/ad"))));
    after(SAVED, 1_600).has_doubt("busy", "GET /ad");
    after(SAVED, 2_000).is_verified();
    after("text_absent: Tea", 9_000).has_doubt("busy", "GET /ad");
}

#[test]
fn until_there_has_been_an_input_all_work_is_in_the_background() {
    let launched = |criteria: &str| {
        let story = Story::of(&format!("steps: [tap: Go, launch_app]\nsuccess_criteria: [{criteria}]")).act("Go");
        story.launch().wait(2_000).settle("Shop; progress:".doing(Work::named("a request")))
    };
    launched("text_present: Shop").is_verified();
    launched("text_absent: Go").has_doubt("busy", "a request, progress");
}

#[test]
fn an_earlier_checkpoint_may_see_the_app_at_work() {
    let plan = "steps: [tap: Save, expect: [text_present: Saving]]\nsuccess_criteria: [text_present: Saved]";
    let saving = |work| Story::of(plan).act("Save").expect("Saving; progress:".doing(work)).settle("Saved");
    saving(timer()).is_verified();
    saving(fetch("POST", "/save")).has_doubt("busy", "POST /save");
}

#[test]
fn the_last_checkpoint_waits_as_success_criteria_do() {
    let checked = |rest: &str| {
        let story = Story::of(&format!("steps: [tap: Save, expect: [{SAVED}]{rest}")).act("Save");
        story.expect("Saved".doing(timer()))
    };
    checked("]").verifying().read("Saved").finish().has_doubt("busy", "a timer");
    checked(", expect: [text_present: Shop]]").expect("Shop").verifying().read("Shop").finish().is_verified();
    let asserted = Story::of("steps: [tap: Go, expect: [element_present: {role: progress}]]").act("Go");
    asserted.expect("Go; progress:").verifying().read("Go; progress:").finish().is_verified();
}

#[test]
fn a_device_with_no_criteria_of_its_own_must_finish_too() {
    let plan = "platform: web\napp_id: http://shop.test\ndevices: {a: web, b: web}\nsteps: [{tap: Send, device: a}]\n\
                success_criteria: [{text_present: Hello, device: b}]";
    let sent = |sender: Screen| {
        let story = Story::of(plan).read("Inbox").next_segment().act("Send").next_segment();
        story.verifying().read(sender).next_segment().settle("Hello")
    };
    sent(show("Sent")).is_verified();
    sent("Sent".doing(background(fetch("GET", "/ad")))).is_verified();
    sent("Sent".doing(fetch("POST", "/send"))).has_doubt("busy", "POST /send");
}

#[test]
fn a_busy_sign_that_came_after_an_input_is_work() {
    for sign in [
        "progress:",
        "activity #wait:",
        "progress =:",
        "progress covered:",
        "group busy:",
        "group busy transparent *0:",
    ] {
        judged("Tea", "text_absent: Tea", &*format!("Shop; {sign}")).has_doubt("busy", "still busy");
        judged("Save", SAVED, &*format!("Saved; {sign}")).has_doubt("busy", "still busy");
    }
    judged("Save", SAVED, "group busy #cart:; in: Saved").has_doubt("busy", "is marked as busy");
    judged("Tea", "text_absent: Tea", "Shop; progress off_screen:").has_doubt("busy", "still busy");
    for idle in ["progress =40:", "progress transparent:", "progress off_screen:", "group busy transparent:"] {
        judged("Save", SAVED, &*format!("Saved; {idle}")).is_verified();
    }
}

#[test]
fn a_sign_that_was_always_there_or_is_asserted_is_no_work() {
    judged("Save; progress #live:", SAVED, "Saved; progress #live:").is_verified();
    judged("Save; progress #live:", SAVED, "Saved; progress #other:").has_doubt("busy", "#other");
    judged("Save; progress:", SAVED, "Saved; progress:; progress:").has_doubt("busy", "progress");
    judged("Save", "text_present: Waiting", "progress:; in: Waiting").is_verified();
    judged("Save", "element_present: {role: progress}", "Shop; progress:").is_verified();
    judged("Save", "element_present: {id: upload}", "busy #upload: Uploading").is_verified();
    judged("Save", "element_present: {id: name}", "group busy:; in #name: Ann").has_doubt("busy", "marked as busy");
    let keyed = |text: &str, key: &str| text.with(|screen| screen.elements[1].key = Some(key.to_owned()));
    judged(keyed("Save; progress:", "1"), SAVED, keyed("Saved; progress:", "2")).has_doubt("busy", "progress");

    let twice = || Story::of("steps: [tap: A, tap: B]\nsuccess_criteria: [text_present: Saved]");
    twice().act("A").act("B; progress:").settle("Saved; progress:").has_doubt("busy", "progress");
    twice().act("A; progress:").act("B").settle("Saved; progress:").has_doubt("busy", "progress");
    let unread = "".read(tapproof_screen::Read::Unavailable);
    twice().act("A; progress:").read(unread).act("B; progress:").settle("Saved; progress:").is_verified();
}

fn toast(criteria: &str) -> Story {
    tap("Shop; Copy", criteria).verifying().rest("Shop; Saved; 10 s".doing(timer()))
}

#[test]
fn text_that_held_and_was_removed_by_a_timer_alone_counts() {
    for criteria in [SAVED, "element_present: Saved"] {
        let result = toast(criteria).rest("Shop; 11 s").finish();
        assert!(result.is_verified().assertions[0].message.contains("until a timer removed it"));
    }
    toast(SAVED).rest("Shop; off_screen: Saved").finish().is_verified();
    let shown = |text: &str| tap("Shop; Copy", SAVED).verifying().rest(text.doing(timer()));
    shown("Shop; button: Saved").rest("Shop; button: Copy").finish().is_verified();
    shown("Shop; button: Saved").rest("Shop; button: Failed").finish().fails("not on the screen");
    shown("Shop; Saved; progress:").rest("Shop").finish().is_verified();
    let saving = |text: &str| text.doing(fetch("POST", "/save"));
    let outlasted =
        |end| tap("Shop", SAVED).verifying().rest(saving("Shop; #out: Saved")).read(saving("Shop")).rest(end);
    outlasted("Shop; #row: Tea").finish().is_verified();
    outlasted("Shop; #out: Sorry").finish().fails("not on the screen");
    tap("Shop", SAVED).verifying().rest(saving("Shop; Saved")).read(saving("Shop")).rest("Shop").finish().is_verified();
}

#[test]
fn text_that_went_too_soon_or_for_another_reason_is_no_toast() {
    toast(SAVED).rest("Shop; Could not save").finish().fails("not on the screen");
    toast(SAVED).rest("Shop; Copy").finish().fails("not on the screen");
    toast(SAVED).rest("Shop; Shop").finish().fails("not on the screen");
    let counted = tap("button: 0 likes", "text_present: 1 likes").verifying().rest("button: 1 likes".doing(timer()));
    counted.rest("button: 0 likes").finish().fails("not on the screen");
    let phone = Story::of(
        "platform: android\napp_id: http://shop.test\nsteps: [tap: Go]\nsuccess_criteria: [text_present: Saved]",
    );
    phone.act("Shop").verifying().rest("Shop; Saved; progress:").rest("Shop").finish().fails("not on the screen");
    toast(SAVED).rest("Shop; covered: Saved").finish().fails("covered");
    toast(SAVED).blink().rest("Shop").finish().fails("not on the screen");
    toast(SAVED).read("Shop".of_app("http://bank.test")).rest("Shop").finish().fails("not on the screen");
    let answer = || Work { kind: WorkKind::Answer, ..fetch("GET", "/check") };
    toast(SAVED).read("Shop".doing(answer())).rest("Shop").finish().fails("not on the screen");

    let shown = |work: Work| tap("Shop", SAVED).verifying().read("Shop; Saved".doing(work));
    shown(timer()).wait(200).read("Shop; Saved".doing(timer())).rest("Shop").finish().fails("not on the screen");
    let held = |work: fn() -> Work| shown(work()).wait(300).read("Shop; Saved".doing(work()));
    held(|| fetch("GET", "/check")).rest("Shop").finish().fails("not on the screen");
    held(answer).read("Shop".doing(answer())).rest("Shop").finish().fails("not on the screen");
    let ticked = tap("switch off: Dark", "element_present: {role: switch, checked: true}").verifying();
    ticked.rest("switch on: Dark".doing(timer())).rest("switch off: Dark").finish().fails("not on the screen");
}

#[test]
fn the_node_is_told_how_the_criteria_stand() {
    let story = tap("Save", SAVED).verifying();
    let (mut watch, mut story) = (story.watch(), story);
    let mut standings = Vec::new();
    for screen in [show("Save"), "Saved".doing(timer()), show("Saved"), show("Saved"), show("Save")] {
        story = story.wait(250).read(screen);
        watch.see(&story.history, story.last.as_ref().unwrap());
        standings.push(watch.standing());
    }
    let until_ms = story.last.as_ref().unwrap().at_ms - 2 * 251 + 250;
    use Standing::{AwaitingWork, Holding, Met, Unmet};
    assert_eq!(standings, [Unmet, AwaitingWork, Holding { until_ms }, Met, Met]);
    assert_eq!((watch.failure(&story.history), watch.why_unmet(&story.history)), (None, None));
}

#[test]
fn new_words_out_of_view_also_spoil_a_toast() {
    toast(SAVED).rest("Shop; off_screen: Sorry").finish().fails("not on the screen");
}

#[test]
fn the_node_is_told_why_criteria_are_unmet_and_whether_the_app_was_seen() {
    let told = |criteria: &str, screen: Screen| {
        let story = tap("Tea", criteria).verifying().read(screen);
        let (mut watch, history) = (story.watch(), &story.history);
        watch.see(history, story.last.as_ref().unwrap());
        (watch.failure(history).is_some(), watch.why_unmet(history).is_some(), watch.saw_the_app(history))
    };
    assert_eq!(told(SAVED, show("Shop")), (true, true, true));
    assert_eq!(told(SAVED, "Saved".of_app("http://bank.test")), (true, true, false));
    assert_eq!(told("text_absent: Tea", "Shop".cut()), (false, true, true));
}

#[test]
fn the_grace_for_background_work_runs_from_the_last_touch_or_the_start_and_ends_on_time() {
    let loading = || "Saved".doing(background(fetch("GET", "/ad")));
    let at_once = format!("{SAVED}\nstable_ms: 0");
    tap("Save", &at_once).verifying().wait(1_997).read(loading()).finish().has_doubt("busy", "");
    tap("Save", &at_once).verifying().wait(1_998).read(loading()).finish().is_verified();
    Story::of(&format!("success_criteria: [{SAVED}]")).wait(1_500).settle(loading()).has_doubt("busy", "");
}

#[test]
fn a_spinner_is_not_excused_by_where_a_criterion_was_met_on_an_earlier_screen() {
    let seen = tap("Save", "text_seen: Saved").read("Shop; Saved").verifying().read("Shop; progress:");
    seen.finish().has_doubt("busy", "progress");
}

#[test]
fn the_work_of_a_planners_move_is_waited_for() {
    let given = crate::story::plan(&format!("steps: [launch_app, tap: Save]\nsuccess_criteria: [{SAVED}]"));
    let story = Story::planned(tapproof_plan::Plan { given_steps: Some(1), ..given }).launch().next_segment();
    let story = story.act("Save").next_segment().verifying().read("Saved".doing(timer()));
    assert!(story.watch().is_busy(&story.history, story.last.as_ref().unwrap()));
}
