//! A controller that is killed, and takes up its tasks again.

use std::time::Duration;

use serde_json::json;
use tapproof_client::api::{Submission, Update};
use tapproof_plan::secret::Secrets;
use tapproof_protocol::task::StepStatus;
use tapproof_types::{error::Code, status::Status};
use tokio::time::sleep;

use crate::lab::{Lab, assert_ended, assert_verified, emulator, step_statuses, until};

fn with_secret(mut submission: Submission) -> Submission {
    let criterion = &mut submission.plan.success_criteria[0];
    *criterion = serde_json::from_str(&json!(criterion).to_string().replace("Welcome", "${secret.PIN}")).unwrap();
    Submission { secrets: Secrets::from_iter([("PIN".into(), "1234".into())]), ..submission }
}

#[tokio::test(start_paused = true)]
async fn running_and_queued_tasks_carry_on_and_a_watch_resumes() {
    let (mut lab, node) = Lab::with(&[emulator("a")]).await;
    node.state().stalls = true;
    let (running, queued) = (lab.submit(lab.any()).await, lab.submit(lab.any()).await);
    let mut watch = lab.client.watch(&running);
    while !matches!(watch.next().await.unwrap(), Update::Event(_)) {}
    lab.kill().await;
    node.state().stalls = false;
    lab.start().await;

    let mut seqs = Vec::new();
    let record = loop {
        match watch.next().await.unwrap() {
            Update::Event(event) => seqs.push(event.seq),
            Update::Finished(record) => break record,
            Update::State(_) | Update::Upload(_) | Update::ControllerEvent(_) => {}
        }
    };
    assert_eq!(seqs, [2, 3, 4, 5, 6, 7]);
    assert_verified(&record);
    assert_verified(&lab.end_of(&queued).await);
    assert_eq!(node.state().ran.len(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_task_that_its_node_never_had_is_inconclusive_and_its_device_is_freed() {
    let (mut lab, node) = Lab::with(&[emulator("a")]).await;
    node.state().ignores_run = true;
    let task_id = lab.submit(lab.any()).await;
    until(|| node.state().requests.len() == 2).await;
    node.state().ignores_run = false;
    lab.restart().await;
    let record = lab.end_of(&task_id).await;
    assert_ended(&record, Status::Inconclusive, Code::Internal, "not touched");
    assert_eq!(step_statuses(&record), [StepStatus::Skipped]);
    assert!(node.state().ran.is_empty());
    assert!(node.state().leases.is_empty());
}

#[tokio::test(start_paused = true)]
async fn what_needs_a_lost_secret_or_build_is_inconclusive() {
    let (mut lab, node) = Lab::with(&[emulator("a"), emulator("b")]).await;
    node.state().stalls = true;
    std::fs::write(lab.path("shop.apk"), "code").unwrap();
    let (running, queued) = (lab.submit(with_secret(lab.pair())).await, lab.submit(with_secret(lab.any())).await);
    let install = lab.submit(lab.plan(json!({"steps": [{"install_app": "shop.apk"}]}))).await;
    lab.started(&running).await;
    lab.kill().await;
    std::fs::remove_file(lab.path("shop.apk")).unwrap();
    node.state().stalls = false;
    lab.start().await;
    for (task_id, code, words) in [
        (running, Code::Internal, "secrets"),
        (queued, Code::Internal, "secrets"),
        (install, Code::EvidenceUnavailable, "shop.apk"),
    ] {
        assert_ended(&lab.end_of(&task_id).await, Status::Inconclusive, code, words);
    }
    assert_eq!(node.state().ran.len(), 1);
    assert!(node.state().leases.is_empty());
}

#[tokio::test(start_paused = true)]
async fn whenever_the_kill_comes_the_task_ends_and_no_segment_runs_twice() {
    let (mut lab, node) = Lab::with(&[emulator("a"), emulator("b")]).await;
    let mut verified = 0;
    for after_ms in (0..1300).step_by(70) {
        let task_id = lab.submit(lab.pair()).await;
        sleep(Duration::from_millis(after_ms)).await;
        lab.kill().await;
        // A lease that was granted and never saved runs out on a real node.
        if lab.store.load(&task_id).unwrap().placements.is_empty() {
            sleep(Duration::from_secs(1)).await;
            node.state().leases.clear();
        }
        lab.start().await;
        let record = lab.end_of(&task_id).await;
        let ran: Vec<_> = node.state().ran.iter().filter(|ran| ran.task_id == task_id).map(|ran| ran.number).collect();
        if record.status == Status::Completed {
            assert_verified(&record);
            assert_eq!(ran, [0, 1, 2, 3]);
            verified += 1;
        } else {
            assert_ended(&record, Status::Inconclusive, Code::Internal, "not touched");
            assert!(ran.is_empty());
        }
        while lab.client.devices().await.unwrap().is_empty() {
            sleep(Duration::from_secs(1)).await;
        }
        until(|| node.state().spool.is_empty()).await;
    }
    assert!(verified > 15, "{verified}");
}

#[tokio::test(start_paused = true)]
async fn a_cancel_that_had_not_reached_the_node_is_passed_on_after_a_restart() {
    let (mut lab, node) = Lab::with(&[emulator("a")]).await;
    node.state().stalls = true;
    let task_id = lab.submit(lab.any()).await;
    lab.started(&task_id).await;
    lab.cut("rack");
    lab.client.cancel(&task_id).await.unwrap();
    lab.restart().await;
    lab.heal("rack");
    assert_ended(&lab.end_of(&task_id).await, Status::Cancelled, Code::Cancelled, "cancelled");
    assert_eq!(std::fs::read_dir(lab.home.path().join("queue")).unwrap().count(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_task_that_was_said_not_to_have_run_while_the_disk_was_full_does_not_run_after_a_restart() {
    let (mut lab, node) = Lab::with(&[emulator("a")]).await;
    node.state().stalls = true;
    let (running, queued) = (lab.submit(lab.any()).await, lab.submit(lab.any()).await);
    lab.started(&running).await;
    let mend = lab.break_store();
    node.state().stalls = false;
    assert_eq!(step_statuses(&lab.client.wait(&queued, None).await.unwrap()), [StepStatus::Skipped]);
    lab.kill().await;
    mend();
    lab.start().await;
    assert_ended(&lab.end_of(&queued).await, Status::Inconclusive, Code::EvidenceUnavailable, "had ended");
    assert_eq!(node.state().ran.len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_paired_node_that_is_redialling_is_waited_for_by_name() {
    let (mut lab, _node) = Lab::with(&[emulator("a")]).await;
    lab.cut("rack");
    lab.restart().await;
    let task_id = lab.submit(lab.any()).await;
    sleep(Duration::from_secs(5)).await;
    assert_eq!(lab.waiting_for(&task_id).await, "node rack to reconnect");
    assert_eq!(lab.engine().status().awaited_nodes, ["rack"]);
    lab.heal("rack");
    let (with_no_platform, look) =
        tokio::join!(lab.run(lab.plan(json!({}))), lab.client.observe(Default::default(), false, None));
    assert_verified(&with_no_platform);
    assert_eq!(look.unwrap().device.node, "rack");
    assert_verified(&lab.end_of(&task_id).await);
}

#[tokio::test(start_paused = true)]
async fn a_paired_node_that_stays_away_is_named() {
    let (mut lab, _node) = Lab::with(&[emulator("a")]).await;
    lab.cut("rack");
    lab.restart().await;
    let impatient = lab.run(Submission { no_wait: true, ..lab.any() }).await;
    assert_eq!(lab.engine().status().awaited_nodes, ["rack"]);
    for record in [impatient, lab.run(lab.any()).await] {
        assert_ended(&record, Status::Inconclusive, Code::DeviceUnavailable, "paired but not connected: node rack");
    }
}
