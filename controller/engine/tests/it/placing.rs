//! Which device a task gets, and what happens while it has none.

use serde_json::json;
use tapproof_client::api::{Submission, Update};
use tapproof_protocol::Request;
use tapproof_protocol::event::Fact;
use tapproof_types::{
    device::{DeviceInfo, DeviceStatus, Platform},
    error::{Code, Error},
    status::Status,
};

use crate::lab::{Lab, assert_ended, assert_verified, emulator, until};

#[tokio::test(start_paused = true)]
async fn a_plan_that_names_no_device_never_runs_on_the_mock() {
    let (lab, _node) = Lab::with(&[DeviceInfo { platform: Platform::Mock, ..emulator("mock-1") }]).await;
    let refusal = lab.client.submit(lab.plan(json!({}))).await.unwrap_err();
    assert!(refusal.code == Code::InvalidRequest && refusal.message.ends_with("mock"), "{refusal}");
    assert_verified(&lab.run(lab.plan(json!({"device_id": "mock-1"}))).await);
}

#[tokio::test(start_paused = true)]
async fn a_request_that_nothing_can_meet_fails_at_once_unless_it_waits_for_nodes() {
    let (mut lab, _node) = Lab::with(&[emulator("a")]).await;
    let plan = lab.plan(json!({"platform": "ios"}));
    assert_ended(
        &lab.run(plan.clone()).await,
        Status::Inconclusive,
        Code::DeviceUnavailable,
        "rack/a (android, ready)",
    );
    let patient = lab.submit(Submission { wait_for_nodes: true, ..plan }).await;
    assert!(lab.waiting_for(&patient).await.starts_with("a node to join"));
    lab.add_node("mac", &[DeviceInfo { platform: Platform::Ios, ..emulator("sim") }]).await;
    assert_eq!(assert_verified(&lab.end_of(&patient).await), "mac/sim");
}

#[tokio::test(start_paused = true)]
async fn tasks_wait_their_turn_and_one_that_will_not_is_told_the_holder() {
    let (lab, node) = Lab::with(&[emulator("a")]).await;
    node.state().stalls = true;
    let mut tasks = Vec::new();
    for _ in 0..4 {
        tasks.push(lab.submit(lab.any()).await);
    }
    assert_eq!(lab.waiting_for(&tasks[3]).await, "rack/a, which has earlier tasks");
    let impatient = lab.run(Submission { no_wait: true, ..lab.any() }).await;
    assert_ended(&impatient, Status::Inconclusive, Code::DeviceBusy, tasks[0].as_str());
    node.state().stalls = false;
    lab.end_of(&tasks[3]).await;
    assert_eq!(node.state().ran.iter().map(|ran| ran.task_id.clone()).collect::<Vec<_>>(), tasks);
    assert_verified(&lab.run(Submission { no_wait: true, ..lab.any() }).await);
}

#[tokio::test(start_paused = true)]
async fn a_device_that_another_controller_took_first_is_tried_again() {
    let (lab, node) = Lab::with(&[emulator("a")]).await;
    node.state().refuses_lease.insert("a".into(), Error::new(Code::DeviceBusy, "ci has it"));
    let impatient = lab.run(Submission { no_wait: true, ..lab.any() }).await;
    assert_ended(&impatient, Status::Inconclusive, Code::DeviceBusy, "ci has it");
    let patient = lab.submit(lab.any()).await;
    until(|| node.state().requests.len() > 5).await;
    node.state().refuses_lease.clear();
    assert_verified(&lab.end_of(&patient).await);
}

#[tokio::test(start_paused = true)]
async fn a_task_that_has_not_started_moves_past_a_dead_device_a_refused_run_and_a_silent_node() {
    let (mut lab, rack) = Lab::with(&[emulator("a"), emulator("b")]).await;
    let (_silent, spare) =
        (lab.add_node("silent", &[emulator("c")]).await, lab.add_node("spare", &[emulator("d")]).await);
    let unplugged = Error::new(Code::DeviceUnavailable, "it was unplugged");
    rack.state().refuses_lease.insert("a".into(), unplugged.clone());
    rack.state().refuses_run = Some(unplugged);
    lab.cut("silent");
    assert_eq!(assert_verified(&lab.run(lab.any()).await), "spare/d");
    assert!(rack.state().leases.is_empty() && spare.state().ran.len() == 1);

    let pinned = lab.run(lab.plan(json!({"device_id": "a"}))).await;
    assert_ended(&pinned, Status::Inconclusive, Code::DeviceUnavailable, "it was unplugged");
}

#[tokio::test(start_paused = true)]
async fn a_stopping_node_gets_no_work() {
    let (lab, node) = Lab::with(&[emulator("a")]).await;
    node.state().inventory.draining = true;
    while !lab.client.nodes().await.unwrap()[1].draining {
        tokio::time::sleep(std::time::Duration::from_millis(50)).await;
    }
    assert_ended(&lab.run(lab.any()).await, Status::Inconclusive, Code::DeviceUnavailable, "its node is stopping");
    assert!(node.state().requests.is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_stopped_emulator_is_booted_only_when_it_is_named() {
    let (lab, _node) = Lab::with(&[DeviceInfo { status: DeviceStatus::Stopped, ..emulator("avd") }]).await;
    assert_ended(&lab.run(lab.any()).await, Status::Inconclusive, Code::DeviceUnavailable, "tapproof boot rack/avd");
    assert_verified(&lab.run(lab.plan(json!({"device_id": "avd"}))).await);
    assert!(lab.client.shutdown("avd").await.unwrap().value);
    assert_eq!(lab.client.devices().await.unwrap()[0].info.status, DeviceStatus::Stopped);
}

#[tokio::test(start_paused = true)]
async fn a_plan_across_two_nodes_passes_values_on_and_keeps_no_device_while_it_waits() {
    let (mut lab, rack) = Lab::with(&[emulator("a")]).await;
    let shelf = lab.add_node("shelf", &[emulator("b")]).await;
    shelf.state().refuses_lease.insert("b".into(), Error::new(Code::DeviceBusy, "ci has it"));
    let task_id = lab.submit(lab.pair()).await;
    until(|| rack.state().requests.iter().any(|request| matches!(request, Request::Release { .. }))).await;
    shelf.state().refuses_lease.clear();

    rack.state().stalls = true;
    lab.started(&task_id).await;
    shelf.state().requests.clear();
    until(|| matches!(shelf.state().requests[..], [Request::Lease { .. }])).await;
    rack.state().stalls = false;
    assert_verified(&lab.end_of(&task_id).await);
    let bob = shelf.state().ran.clone();
    assert_eq!(bob.iter().map(|ran| (ran.number, ran.release)).collect::<Vec<_>>(), [(1, true), (3, true)]);
    assert!(bob[0].journal.contains(&Fact::Captured { name: "code".into(), value: "Welcome".into() }));
    assert!(bob[0].budget_ms < 295_000 && rack.state().leases.is_empty() && shelf.state().leases.is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_build_goes_to_a_node_once_with_progress_and_outlasts_its_file() {
    let (lab, node) = Lab::with(&[emulator("a")]).await;
    std::fs::write(lab.path("shop.apk"), vec![7; 1_500_000]).unwrap();
    let install = lab.plan(json!({"steps": [{"install_app": "shop.apk"}]}));
    let tasks = [lab.submit(install.clone()).await, lab.submit(install.clone()).await];
    std::fs::remove_file(lab.path("shop.apk")).unwrap();
    for (task_id, wanted) in tasks.iter().zip([Some(1_500_000), None]) {
        let (mut watch, mut sent) = (lab.client.watch(task_id), None);
        let record = loop {
            match watch.next().await.unwrap() {
                Update::Upload(upload) => sent = Some(upload.sent),
                Update::Finished(record) => break record,
                Update::State(_) | Update::Event(_) | Update::ControllerEvent(_) => {}
            }
        };
        assert_eq!((sent, record.result.unwrap().builds.len()), (wanted, 1));
    }
    assert_eq!(node.state().builds.len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_build_that_was_overwritten_is_not_installed() {
    let (lab, node) = Lab::with(&[emulator("a")]).await;
    std::fs::write(lab.path("shop.apk"), "old").unwrap();
    let install = lab.plan(json!({"steps": [{"install_app": "shop.apk"}]}));
    std::fs::write(lab.path("shop.apk"), "new").unwrap();
    assert_ended(&lab.run(install).await, Status::Inconclusive, Code::EvidenceUnavailable, "has changed");
    assert!(node.state().ran.is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_device_that_turned_a_task_down_is_asked_again_while_the_others_are_busy() {
    let (lab, node) = Lab::with(&[emulator("a"), emulator("b")]).await;
    node.state().stalls = true;
    lab.started(&lab.submit(lab.any()).await).await;
    node.state().refuses_run = Some(Error::new(Code::EvidenceUnavailable, "the node cannot spool the segment"));
    let task_id = lab.submit(lab.any()).await;
    assert_eq!(lab.waiting_for(&task_id).await, "rack/a, which has earlier tasks");
    node.state().refuses_run = None;
    lab.started(&task_id).await;
    node.state().stalls = false;
    assert_eq!(assert_verified(&lab.end_of(&task_id).await), "rack/b");
}

#[tokio::test(start_paused = true)]
async fn a_task_keeps_off_the_devices_that_its_caller_names() {
    let (lab, _node) = Lab::with(&[emulator("a"), emulator("b")]).await;
    assert_eq!(assert_verified(&lab.run(Submission { avoid: ["rack/a".into()].into(), ..lab.any() }).await), "rack/b");
}
