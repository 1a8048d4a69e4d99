//! Cancels, and nodes that go quiet.

use std::time::Duration;

use serde_json::json;
use tapproof_types::{error::Code, status::Status};
use tokio::time::{Instant, advance, sleep};

use crate::lab::{Lab, assert_ended, assert_verified, emulator, until};

#[tokio::test(start_paused = true)]
async fn a_cancel_ends_a_queued_task_at_once_and_a_running_one_when_its_node_confirms() {
    let (lab, node) = Lab::with(&[emulator("a")]).await;
    node.state().stalls = true;
    let (running, queued) = (lab.submit(lab.any()).await, lab.submit(lab.any()).await);
    lab.started(&running).await;
    assert_eq!(lab.client.cancel(&queued).await.unwrap().status, Status::Cancelled);
    assert_eq!(lab.client.cancel(&running).await.unwrap().status, Status::Running);
    assert_ended(&lab.end_of(&running).await, Status::Cancelled, Code::Cancelled, "cancelled");
    assert!(node.state().ran.len() == 1 && lab.engine().status().is_idle());
}

#[tokio::test(start_paused = true)]
async fn a_cancel_that_is_not_confirmed_is_inconclusive_and_the_device_is_still_freed() {
    let (lab, node) = Lab::with(&[emulator("a")]).await;
    node.state().stalls = true;
    node.state().ignores_cancel = true;
    let task_id = lab.submit(lab.any()).await;
    lab.started(&task_id).await;
    lab.cut("rack");
    lab.client.cancel(&task_id).await.unwrap();
    assert_ended(&lab.end_of(&task_id).await, Status::Inconclusive, Code::NodeUnreachable, "did not confirm");
    lab.heal("rack");
    until(|| node.state().leases.is_empty()).await;
}

#[tokio::test(start_paused = true)]
async fn a_task_finishes_through_a_broken_link_and_runs_once() {
    let (lab, node) = Lab::with(&[emulator("a")]).await;
    let (task_id, queued) = (lab.submit(lab.any()).await, lab.submit(lab.any()).await);
    until(|| node.state().ran.len() == 1).await;
    lab.cut("rack");
    sleep(Duration::from_secs(60)).await;
    assert!(lab.waiting_for(&queued).await.contains("out of reach"));
    lab.heal("rack");
    assert_verified(&lab.end_of(&task_id).await);
    assert_verified(&lab.end_of(&queued).await);
    assert_eq!(node.state().ran.len(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_run_that_was_lost_with_its_link_is_sent_again_and_never_moves_elsewhere() {
    let (mut lab, node) = Lab::with(&[emulator("a")]).await;
    let spare = lab.add_node("spare", &[emulator("b")]).await;
    node.state().ignores_run = true;
    let task_id = lab.submit(lab.any()).await;
    until(|| node.state().requests.len() == 2).await;
    lab.cut("rack");
    sleep(Duration::from_secs(15)).await;
    node.state().ignores_run = false;
    lab.heal("rack");
    assert_eq!(assert_verified(&lab.end_of(&task_id).await), "rack/a");
    assert!(spare.state().requests.is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_node_that_stays_away_leaves_its_tasks_inconclusive_and_its_late_evidence_changes_nothing() {
    let (lab, node) = Lab::with(&[emulator("a"), emulator("b")]).await;
    node.state().stalls = true;
    let short = lab.submit(lab.plan(json!({"budgets": {"max_duration_ms": 30_000}}))).await;
    let (long, queued) = (lab.submit(lab.any()).await, lab.submit(lab.any()).await);
    lab.started(&long).await;
    lab.cut("rack");
    node.state().stalls = false;
    let cut_at = Instant::now();
    assert_ended(&lab.end_of(&short).await, Status::Inconclusive, Code::NodeUnreachable, "time ran out");
    assert!(cut_at.elapsed() < Duration::from_secs(60));
    let verdict = lab.end_of(&long).await;
    assert_ended(&verdict, Status::Inconclusive, Code::NodeUnreachable, "out of reach for 120s");
    assert_ended(&lab.end_of(&queued).await, Status::Inconclusive, Code::DeviceUnavailable, "no android device");

    lab.heal("rack");
    until(|| node.state().spool.is_empty()).await;
    assert_eq!(lab.store.events(&long).unwrap().len(), 7);
    assert_eq!(lab.end_of(&long).await.result, verdict.result);
}

#[tokio::test(start_paused = true)]
async fn a_controller_that_slept_for_an_hour_gives_up_on_nobody() {
    let (lab, node) = Lab::with(&[emulator("a")]).await;
    node.state().stalls = true;
    let task_id = lab.submit(lab.any()).await;
    lab.started(&task_id).await;
    lab.cut("rack");
    advance(Duration::from_secs(3600)).await;
    node.state().stalls = false;
    sleep(Duration::from_secs(20)).await;
    lab.heal("rack");
    assert_verified(&lab.end_of(&task_id).await);
}

#[tokio::test(start_paused = true)]
async fn a_node_that_hangs_on_a_good_link_does_not_keep_its_task_or_device_for_ever() {
    let (lab, node) = Lab::with(&[emulator("a")]).await;
    node.state().stalls = true;
    let record = lab.run(lab.plan(json!({"budgets": {"max_duration_ms": 1000}}))).await;
    assert_ended(&record, Status::Inconclusive, Code::NodeUnreachable, "had not finished");
    assert!(node.state().leases.is_empty());
}
