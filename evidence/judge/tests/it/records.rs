//! The judge never takes the node's word: the events must be the plan's, and the screens must bear them out.

use tapproof_plan::{Action, Build, BuildKind, Plan};
use tapproof_protocol::{
    event::{Delivery, Fact, Purpose},
    planning::Planning,
    task::{EvidenceKind, StepStatus},
};
use tapproof_types::{
    error::{Code, Error},
    ids::{Blob, Epoch},
};

use crate::{
    screens::{Changes, show},
    story::{Story, Verdict, tap},
};

const SAVED: &str = "text_present: Saved";

fn saving() -> Story {
    Story::of(&format!("steps: [tap: Save]\nsuccess_criteria: [{SAVED}]"))
}

#[test]
fn events_that_are_not_this_tasks_are_refused() {
    type Lie = fn(&mut Story);
    let lies: [(&str, Lie); 8] = [
        ("another task or plan", |story| story.record.spec.stable_ms = Some(1)),
        ("another task or plan", |story| story.events[0].task_id = "other".parse().unwrap()),
        ("had not leased", |story| story.record.placements[0].epoch = Epoch(2)),
        ("had not leased", |story| story.record.placements[0].device.id = "two".parse().unwrap()),
        ("evidence is incomplete", |story| drop(story.events.remove(0))),
        ("begins before the last has ended", |story| story.events.insert(1, story.events[0].clone())),
        ("ends before the plan does", |story| story.events.push(story.events[0].clone())),
        ("missing or damaged", |story| story.screens.clear()),
    ];
    for (says, lie) in lies {
        let mut story = tap("Save", SAVED).verifying().rest("Saved").say(Fact::SegmentFinished { stop: None });
        story.judge().is_verified();
        lie(&mut story);
        story.judge().ends("inconclusive", says);
    }
}

#[test]
fn steps_that_are_not_borne_out_are_refused() {
    let refused = |story: Story, says| {
        story.settle("Saved").ends("inconclusive", says);
    };
    refused(saving().act("Save").say(Fact::StepStarted { index: 0, path: None }), "ran twice");
    refused(saving().act("Save").begin(), "not the plan's");
    refused(saving().end(), "never began");
    refused(saving().begin().read("Save").end(), "has no receipt");
    refused(saving().begin().say(Fact::Receipt { delivery: Delivery::Sent }), "has no intent");
    refused(saving().begin().read("Save").touch(Purpose::Step).end_as(StepStatus::Skipped), "reached the device");
    refused(saving().begin().read("Shop").end_as(StepStatus::Skipped), "ends before the plan does");
    refused(saving(), "ends before the plan does");
    tap("Save", SAVED).verifying().rest("Saved").judge().ends("inconclusive", "ends before the plan does");
    let checked = Story::of(&format!("steps: [expect: [{SAVED}]]")).expect("Shop").verifying().finish();
    assert_eq!(checked.fails("failed at step 1 of 1").steps[0].status, StepStatus::Failed);
}

#[test]
fn a_step_that_may_have_landed_is_unknown() {
    let lost =
        || saving().begin().read("Save").intend(Purpose::Step).say(Fact::Receipt { delivery: Delivery::Unknown });
    let result = lost().end().settle("Saved");
    assert_eq!(result.ends("inconclusive", "which may have happened").steps[0].status, StepStatus::Unknown);
    let stopped = |code| {
        let stop = Some(Error { retryable: true, ..Error::new(code, "it stopped") });
        lost().seal(stop).judge().error.unwrap()
    };
    let gone = stopped(Code::DeviceUnavailable);
    assert_eq!((gone.code, gone.retryable), (Code::DeviceUnavailable, false));
    assert_eq!(stopped(Code::Cancelled).code, Code::OutcomeUnknown);
}

#[test]
fn a_captured_value_is_worked_out_from_the_screen() {
    let captured = |screen: &str, name: &str, value: &str| {
        let plan = "steps: [capture: {id: sum, as: sum, pattern: '(\\d+) EUR'}, tap: Pay]\n\
                    success_criteria: [text_present: 'Paid ${sum}']";
        let story = Story::of(plan).begin().read(screen);
        story.say(Fact::Captured { name: name.to_owned(), value: value.to_owned() }).end().act("Pay").settle("Paid 12")
    };
    assert_eq!(captured("#sum: 12 EUR", "sum", "12").is_verified().captured["sum"], "12");
    for (screen, name) in
        [("#sum: 15 EUR; 12 EUR", "sum"), ("#sum: 12 EUR", "total"), ("12 EUR", "sum"), ("masked: Hi", "sum")]
    {
        captured(screen, name, "12").ends("inconclusive", "is not what its screen shows");
    }
    captured("masked: Hi; 12 EUR", "sum", "12").is_verified();
    let stray = saving().begin().read("Save").say(Fact::Captured { name: "sum".to_owned(), value: "Save".to_owned() });
    stray.finish().ends("inconclusive", "is not what its screen shows");
}

#[test]
fn an_optional_step_is_skipped_only_on_a_screen_that_lacks_its_target() {
    let skipped = |step: &str, screen: Option<tapproof_screen::Screen>| {
        let story = Story::of(&format!("steps: [{{{step}, optional: true}}, tap: Save]\nsuccess_criteria: [{SAVED}]"));
        let story = screen.into_iter().fold(story.read("Shop").touch(Purpose::Search).begin(), Story::rest);
        story.end_as(StepStatus::Skipped).act("Save").settle("Saved")
    };
    let prompt = || "Shop".with(|screen| screen.permission_prompt = true);
    let hinted = || "text_field:".with(|screen| screen.elements[0].hint = Some("OK".to_owned()));
    for (step, offering) in [
        ("tap: OK", show("covered: OK")),
        ("input_text: {target: OK, text: a}", hinted()),
        ("system_dialog: allow", prompt()),
    ] {
        skipped(step, Some(show("Shop"))).is_verified();
        skipped(step, Some(offering)).has_doubt("unproved_skip", "step 1");
        skipped(step, None).has_doubt("unproved_skip", "step 1");
        skipped(step, Some("".read(tapproof_screen::Read::Timeout))).has_doubt("unproved_skip", "step 1");
    }
    skipped("tap: OK", Some("Shop".cut())).has_doubt("unproved_skip", "step 1");
    assert_eq!(skipped("expect: [text_present: OK]", Some(show("Shop"))).is_verified().assertions.len(), 1);
    skipped("expect: [text_present: OK]", Some(show("OK"))).ends("inconclusive", "its criteria were met");
}

#[test]
fn a_criterion_that_was_never_looked_for_says_so() {
    let stop = Some(Error::new(Code::ElementNotFound, "nothing matches"));
    let result = saving().begin().read("Shop").end_as(StepStatus::Failed).seal(stop).judge();
    let assertion = &result.fails("failed at step 1 of 1 (tap \"Save\"): nothing matches").assertions[0];
    assert!(!assertion.checked && !assertion.passed && assertion.message.contains("not checked"));
}

#[test]
fn a_result_lists_what_each_step_did_and_saw() {
    let (mime, blob, kind) = ("image/jpeg".to_owned(), Blob::of(b"picture"), EvidenceKind::Screenshot);
    let story = Story::of(&format!("steps: [launch_app, tap: Save]\nsuccess_criteria: [{SAVED}, text_absent: Save]"));
    let story = story.launch().wait(100).begin().read("Save").touch(Purpose::Step).read("Saving");
    let story =
        story.say(Fact::StepFinished { index: 1, status: StepStatus::Executed, message: String::new(), attempts: 3 });
    let picture = Fact::Evidence { kind, mime, blob: blob.clone(), redacted: false, after: vec![1], screen: None };
    let result = story.say(picture).say(Fact::Limitation { message: "a note".to_owned() }).settle("Saved");
    assert_eq!(result.is_verified().notes("a note").summary, "verified: 2 criteria hold on fresh evidence");
    assert_eq!((result.metrics.steps, result.metrics.retries, result.evidence.len()), (2, 2, 4));
    let [launch, tap] = &result.steps[..] else { panic!() };
    assert_eq!((tap.started_ms, tap.duration_ms, &launch.screenshot), (105, 5, &None));
    assert_eq!(
        (tap.screenshot.as_deref(), tap.observation.as_ref()),
        (Some(blob.digest.short()), Some(&result.evidence[0].id))
    );
}

#[test]
fn a_result_names_the_build_and_keeps_the_plans_own_spelling_of_a_criterion() {
    let mut plan = crate::story::plan(
        "steps: [capture: {id: sum, as: sum}, tap: Pay]\nsuccess_criteria: [text_present: 'Paid ${sum}']",
    );
    let build = Build { path: "a.apk".to_owned(), kind: BuildKind::Apk, digest: Blob::of(b"").digest, bytes: 0 };
    plan.steps.insert(0, Action::InstallApp(build.clone()).into());
    let story = Story::planned(plan.clone()).launch().begin().read("#sum: 12");
    let story = story.say(Fact::Captured { name: "sum".to_owned(), value: "12".to_owned() });
    let result = story.end().act("Pay").settle("Paid 12");
    assert_eq!(
        (&result.is_verified().builds, &result.assertions[0].assertion),
        (&vec![build], &plan.success_criteria[0])
    );
}

#[test]
fn a_planners_step_may_be_skipped_and_criteria_that_nobody_read_are_noted() {
    let planned = |criteria: &str| {
        let given =
            crate::story::plan(&format!("steps: [launch_app, tap: Nope, tap: Save]\nsuccess_criteria: [{SAVED}]"));
        let mut story = Story::planned(Plan { given_steps: Some(1), ..given }).launch().next_segment();
        story.record.planning =
            Some(Planning { model: String::new(), criteria: criteria.parse().unwrap(), thoughts: Vec::new() });
        story.begin().end_as(StepStatus::Skipped).next_segment().act("Save").next_segment().settle("Saved")
    };
    planned("unreviewed").is_verified().notes("nobody read them");
    assert!(planned("given").is_verified().limitations.is_empty());
}
