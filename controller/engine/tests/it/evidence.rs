//! What is stored, believed and acknowledged.

use std::time::Duration;

use serde_json::json;
use tapproof_protocol::{
    event::Fact,
    task::{EvidenceKind, StepStatus},
};
use tapproof_types::{
    error::{Code, Error},
    status::Status,
};
use tokio::time::sleep;

use crate::lab::{Lab, assert_ended, assert_verified, emulator, step_statuses, until};

#[tokio::test(start_paused = true)]
async fn nothing_past_a_missing_blob_is_acknowledged_until_it_has_been_asked_for_and_stored() {
    let (lab, node) = Lab::with(&[emulator("a")]).await;
    node.state().forgets_blobs = true;
    node.state().has_lost_blobs = true;
    let task_id = lab.submit(lab.any()).await;
    sleep(Duration::from_secs(5)).await;
    assert_eq!((lab.store.events(&task_id).unwrap().len(), node.state().spool.len()), (4, 3));
    node.state().has_lost_blobs = false;
    assert_verified(&lab.end_of(&task_id).await);
    until(|| node.state().spool.is_empty()).await;
}

#[tokio::test(start_paused = true)]
async fn a_large_blob_arrives_whole_and_is_given_only_with_its_own_task() {
    let (lab, node) = Lab::with(&[emulator("a")]).await;
    let (other, video) = (lab.run(lab.any()).await, (0..2_500_000_u32).map(|at| (at % 251) as u8).collect::<Vec<_>>());
    node.state().video = Some(video.clone());
    let record = lab.run(lab.any()).await;
    let evidence = record.result.unwrap().evidence.into_iter().find(|found| found.kind == EvidenceKind::Video).unwrap();
    let content = lab.client.evidence(&record.task_id, &evidence.id).await.unwrap();
    assert!(content.mime == "video/mp4" && content.bytes == video);
    assert_eq!(lab.client.evidence(&other.task_id, &evidence.id).await.unwrap_err().code, Code::InvalidRequest);

    std::fs::write(lab.store.blob_path(&evidence.sha256), "edited").unwrap();
    assert_eq!(lab.client.evidence(&record.task_id, &evidence.id).await.unwrap_err().code, Code::EvidenceUnavailable);
}

#[tokio::test(start_paused = true)]
async fn the_controller_judges_from_the_screen_whatever_the_node_thinks() {
    let (lab, _node) = Lab::with(&[emulator("a")]).await;
    let record = lab.run(lab.plan(json!({"success_criteria": [{"text_present": "Paid"}]}))).await;
    assert_ended(&record, Status::Failed, Code::VerificationFailed, "Paid");
}

#[tokio::test(start_paused = true)]
async fn a_segment_that_is_sealed_with_another_key_proves_nothing() {
    let (mut lab, node) = Lab::with(&[emulator("a")]).await;
    let other = lab.add_node("other", &[]).await;
    node.state().seals_with = Some(other.network.keyring().clone());
    assert_ended(&lab.run(lab.any()).await, Status::Inconclusive, Code::EvidenceUnavailable, "not sealed with the key");
}

#[tokio::test(start_paused = true)]
async fn a_reason_given_in_evidence_that_was_refused_is_not_believed() {
    let (mut lab, node) = Lab::with(&[emulator("a")]).await;
    node.state().stops_with = Some(Error::new(Code::PolicyDenied, "the owner forbids it"));
    assert_ended(&lab.run(lab.any()).await, Status::Blocked, Code::PolicyDenied, "the owner forbids it");
    let other = lab.add_node("other", &[]).await;
    node.state().seals_with = Some(other.network.keyring().clone());
    assert_ended(&lab.run(lab.any()).await, Status::Inconclusive, Code::EvidenceUnavailable, "not sealed with the key");
}

#[tokio::test(start_paused = true)]
async fn events_from_another_node_or_for_no_task_are_acknowledged_and_dropped() {
    let (mut lab, node) = Lab::with(&[emulator("a")]).await;
    let other = lab.add_node("other", &[]).await;
    node.state().ignores_run = true;
    let task_id = lab.submit(lab.any()).await;
    until(|| node.state().requests.len() == 2).await;
    for about in [&task_id, &"no-such-task".parse().unwrap()] {
        other.say(about, Fact::SegmentFinished { stop: None });
        until(|| other.state().spool.is_empty()).await;
        assert!(lab.store.event_lines(about).unwrap().is_empty());
    }
}

#[tokio::test(start_paused = true)]
async fn a_store_that_fails_ends_the_task_inconclusive_and_the_node_keeps_its_evidence() {
    let (lab, node) = Lab::with(&[emulator("a")]).await;
    node.state().stalls = true;
    let task_id = lab.submit(lab.any()).await;
    lab.started(&task_id).await;
    let mend = lab.break_store();
    node.state().stalls = false;
    let record = lab.client.wait(&task_id, None).await.unwrap();
    assert_ended(&record, Status::Inconclusive, Code::EvidenceUnavailable, "cannot use");
    assert!(lab.client.submit(lab.any()).await.is_err());
    sleep(Duration::from_secs(3)).await;
    assert!(node.state().spool.len() >= 3);

    mend();
    until(|| lab.store.checked(&task_id).is_ok_and(|record| record.status == Status::Inconclusive)).await;
    until(|| node.state().spool.is_empty()).await;
    assert_eq!(lab.end_of(&task_id).await.status, Status::Inconclusive);
    assert_verified(&lab.run(lab.any()).await);
}

#[tokio::test(start_paused = true)]
async fn a_verdict_that_cannot_be_stored_does_not_stop_its_node_from_being_heard() {
    let (lab, node) = Lab::with(&[emulator("a")]).await;
    (node.state().stalls, node.state().ignores_cancel) = (true, true);
    let waits = vec![json!({"wait": 1}); 400];
    let task_id = lab.submit(lab.plan(json!({"steps": waits, "budgets": {"max_steps": 400}}))).await;
    lab.started(&task_id).await;
    let _never_mended = lab.break_store();
    lab.cut("rack");
    lab.client.cancel(&task_id).await.unwrap();
    assert_eq!(step_statuses(&lab.client.wait(&task_id, None).await.unwrap()), [StepStatus::Unknown; 400]);

    node.state().stalls = false;
    lab.heal("rack");
    until(|| lab.store.event_lines(&task_id).unwrap().len() > 800).await;
    assert!(lab.client.doctor().await.unwrap().iter().all(|node| node.checks[0].ok));
}

#[tokio::test(start_paused = true)]
async fn steps_that_are_said_not_to_have_run_in_evidence_that_was_refused_are_unknown() {
    let (mut lab, node) = Lab::with(&[emulator("a"), emulator("b")]).await;
    let other = lab.add_node("other", &[]).await;
    node.state().stalls = true;
    node.state().seals_with = Some(other.network.keyring().clone());
    let task_id = lab.submit(lab.pair()).await;
    lab.started(&task_id).await;
    lab.client.cancel(&task_id).await.unwrap();
    // The second step is in a segment that was never sent.
    assert_eq!(step_statuses(&lab.end_of(&task_id).await), [StepStatus::Unknown, StepStatus::Skipped]);
}
