//! A step is skipped only where the record proves it, however the record ends.

use tapproof_protocol::{
    event::Purpose,
    task::{StepStatus, TaskResult},
};
use tapproof_types::error::{Code, Error};

use crate::story::{Story, Verdict, tap};

const SAVED: &str = "text_present: Saved";

fn stop(code: Code) -> Option<Error> {
    Some(Error::new(code, "it stopped"))
}

fn statuses(result: &TaskResult) -> String {
    result.steps.iter().map(|step| step.status.as_str()).collect::<Vec<_>>().join(" ")
}

/// Each tap is a segment of its own.
fn across() -> Story {
    let steps =
        "{tap: A, device: a, optional: true}, {tap: B, device: b, optional: true}, {tap: C, device: a, optional: true}";
    Story::of(&format!("platform: web\napp_id: http://shop.test\ndevices: {{a: web, b: web}}\nsteps: [{steps}]"))
}

#[test]
fn a_step_that_was_broken_off_is_unknown_once_it_may_have_touched_the_device() {
    let begun = |step: &str| Story::of(&format!("steps: [{step}, tap: Pay]")).begin();
    let cancelled = |story: Story| story.seal(stop(Code::Cancelled)).judge().steps.remove(0);
    assert!(cancelled(begun("launch_app").intend(Purpose::Step)).message.contains("may have reached"));
    assert!(cancelled(begun("launch_app").touch(Purpose::Step)).message.contains("it reached the device"));
    assert!(cancelled(begun("tap: A")).message.contains("nothing more was heard"));
    assert_eq!(cancelled(begun("wait: 5")).status, StepStatus::Skipped);
    assert_eq!(statuses(&begun("wait: 5").judge()), "unknown unknown");
    let untrusted = begun("tap: A").say(tapproof_protocol::event::Fact::StepStarted { index: 9, path: None }).judge();
    assert!(untrusted.steps[0].message.contains("evidence is incomplete"));
}

#[test]
fn only_a_segment_that_was_read_to_its_seal_or_never_sent_has_skipped_steps() {
    let judged = |mut story: Story, sent| {
        story.record.segments_sent = sent;
        statuses(&story.judge())
    };
    let first = || across().act("A");
    assert_eq!(judged(first(), None), "executed skipped skipped");
    assert_eq!(judged(first().seal(None), None), "executed unknown skipped");
    assert_eq!(judged(first().seal(None), Some(1)), "executed skipped skipped");
    assert_eq!(judged(first().seal(stop(Code::Cancelled)), None), "executed skipped skipped");
    assert_eq!(judged(first().next_segment(), None), "executed unknown skipped");
    assert_eq!(judged(first().begin().seal(None), None), "executed unknown unknown");
    assert_eq!(judged(across().begin().read("B").end_as(StepStatus::Skipped), None), "skipped skipped skipped");
    let ended = across().say(tapproof_protocol::event::Fact::SegmentFinished { stop: stop(Code::Cancelled) });
    assert_eq!(judged(ended, None), "unknown skipped skipped");
    let mut queued = across();
    (queued.events, queued.record.placements) = Default::default();
    assert_eq!(judged(queued, None), "skipped skipped skipped");
}

#[test]
fn criteria_that_were_holding_when_the_task_was_stopped_are_not_said_to_have_flickered() {
    let was_stopped = |result: TaskResult| result.assertions[0].message.contains("the task was stopped");
    let holding = || tap("Save", SAVED).verifying().read("Saved");
    assert!(was_stopped(holding().seal(stop(Code::Cancelled)).judge()) && was_stopped(holding().judge()));
    assert!(!was_stopped(holding().finish()));
    let checking = || Story::of(&format!("steps: [expect: [{SAVED}]]")).begin().read("Saved");
    let failed = || checking().end_as(StepStatus::Failed);
    assert!(was_stopped(failed().seal(stop(Code::Cancelled)).judge()));
    assert!(!was_stopped(failed().seal(stop(Code::VerificationFailed)).judge()));
    assert!(!was_stopped(failed().verifying().seal(stop(Code::Cancelled)).judge()));
    assert!(!was_stopped(checking().end().seal(stop(Code::Cancelled)).judge()));
}

#[test]
fn the_controllers_reason_comes_first_only_where_it_lost_the_evidence() {
    let ended = |code| {
        let mut story = tap("Save", SAVED).seal(Some(Error::new(Code::Cancelled, "the node's word")));
        story.record.stopped = stop(code);
        story.judge()
    };
    ended(Code::EvidenceUnavailable).ends("inconclusive", "it stopped");
    ended(Code::NodeUnreachable).ends("cancelled", "the node's word");
}
