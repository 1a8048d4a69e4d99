//! Tasks that a planner steers, with the real node agent and a planner that the engine does not trust.

use serde_json::{Value, json};
use tapproof_client::api::{Move, Submission, Turn, Update};
use tapproof_mock::{MockProvider, MockSettings};
use tapproof_plan::Check;
use tapproof_protocol::event::Fact;
use tapproof_types::{error::Code, ids::TaskId, status::Status};

use crate::lab::{Lab, assert_ended, assert_verified, until};

fn steered(lab: &Lab) -> Submission {
    let mut submission = lab.plan(json!({
        "platform": "mock",
        "app_id": "dev.tapproof.demo",
        "evidence": "final",
        "steps": ["launch_app"],
        "success_criteria": [{"text_present": "Dark mode is On"}],
    }));
    submission.plan.given_steps = Some(1);
    submission
}

/// Makes this move as soon as it is due, and then again.
async fn play(lab: &Lab, task_id: &TaskId, segment: u32, next: Move) {
    let mut watch = lab.client.watch(task_id);
    loop {
        match watch.next().await.unwrap() {
            Update::Event(event) if event.segment + 1 == segment && matches!(event.fact, Fact::Sealed { .. }) => break,
            Update::Finished(record) => panic!("it has ended: {:?}", record.result),
            _ => {}
        }
    }
    for _ in 0..2 {
        lab.client.steer(task_id, Some(Turn { segment, thoughts: Vec::new(), next: next.clone() })).await.unwrap();
    }
}

fn step(step: Value) -> Move {
    Move::Step(serde_json::from_value(step).unwrap())
}

fn tap(id: &str) -> Move {
    step(json!({"type": "tap", "target": {"id": id}}))
}

#[tokio::test(start_paused = true)]
async fn a_move_that_comes_twice_is_made_once_and_the_first_seal_fixes_the_criteria() {
    let ((mut lab, _), phones) = (Lab::with(&[]).await, MockProvider::new(MockSettings::default()));
    let _agent = lab.add_agent("mac", &phones).await;
    let task_id = lab.submit(steered(&lab)).await;
    for (segment, next) in (1..).zip([tap("home.settings"), tap("nothing"), tap("settings.dark_mode")]) {
        play(&lab, &task_id, segment, next).await;
    }
    play(&lab, &task_id, 3, tap("settings.dark_mode")).await;
    play(&lab, &task_id, 4, Move::Conclude).await;
    let mut record = lab.end_of(&task_id).await;
    assert_verified(&record);
    assert_eq!(phones.phone("mock-device-1").taps().len(), 2);

    record.spec.success_criteria =
        vec![Check::TextPresent { text: "is On".into(), exact: false, scroll: false }.into()];
    let judged = lab.store.judge(&record, record.updated_at).unwrap();
    assert!(!judged.verified && judged.steps[0].device_id.is_none(), "{}", judged.summary);
}

#[tokio::test(start_paused = true)]
async fn a_planner_only_does_what_a_person_does_inside_the_app() {
    let ((mut lab, _), phones) = (Lab::with(&[]).await, MockProvider::new(MockSettings::default()));
    let _agent = lab.add_agent("mac", &phones).await;
    let unproved = json!({"type": "tap", "target": {"id": "home.settings"}, "optional": true});
    for beyond in
        [json!({"type": "launch_app", "clear_state": true}), json!({"type": "expect", "criteria": []}), unproved]
    {
        let task_id = lab.submit(steered(&lab)).await;
        play(&lab, &task_id, 1, step(beyond)).await;
        assert_ended(&lab.end_of(&task_id).await, Status::Blocked, Code::PolicyDenied, "may not choose");
    }
    assert!(phones.phone("mock-device-1").taps().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_planner_gets_no_more_steps_than_the_plans_budget() {
    let ((mut lab, _), phones) = (Lab::with(&[]).await, MockProvider::new(MockSettings::default()));
    let _agent = lab.add_agent("mac", &phones).await;
    let mut submission = steered(&lab);
    submission.plan.budgets.max_steps = 2;
    let task_id = lab.submit(submission).await;
    play(&lab, &task_id, 1, tap("home.settings")).await;
    play(&lab, &task_id, 2, tap("settings.dark_mode")).await;
    assert_ended(&lab.end_of(&task_id).await, Status::TimedOut, Code::Timeout, "used up its 2 steps");
    assert_eq!(phones.phone("mock-device-1").taps().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_planner_makes_no_move_after_a_restart() {
    let ((mut lab, _), phones) = (Lab::with(&[]).await, MockProvider::new(MockSettings::default()));
    let _agent = lab.add_agent("mac", &phones).await;
    let task_id = lab.submit(steered(&lab)).await;
    until(|| lab.store.events(&task_id).unwrap().iter().any(|event| matches!(event.fact, Fact::Sealed { .. }))).await;
    lab.restart().await;
    let turn = Turn { segment: 1, thoughts: Vec::new(), next: tap("home.settings") };
    lab.client.steer(&task_id, Some(turn)).await.unwrap();
    assert_ended(&lab.end_of(&task_id).await, Status::Inconclusive, Code::Internal, "restarted while a planner");
    assert!(phones.phone("mock-device-1").taps().is_empty());
}
