//! Nodes coming and going.

use tapproof_types::{error::Code, status::Status};

use crate::lab::{Lab, assert_ended, assert_verified, emulator, until};

#[tokio::test(start_paused = true)]
async fn revoking_a_node_ends_its_tasks_takes_its_devices_and_goes_on_record() {
    let (lab, node) = Lab::with(&[emulator("a")]).await;
    node.state().stalls = true;
    let (running, queued) = (lab.submit(lab.any()).await, lab.submit(lab.any()).await);
    lab.started(&running).await;
    assert_eq!(lab.client.revoke("rack").await.unwrap().fingerprint, node.network.keyring().public_key());
    assert_ended(&lab.end_of(&running).await, Status::Inconclusive, Code::NodeUnreachable, "no longer trusted");
    assert_ended(&lab.end_of(&queued).await, Status::Inconclusive, Code::DeviceUnavailable, "none");
    assert!(lab.client.revoke("nobody").await.is_err());
    assert_eq!(lab.audit(), ["invited", "joined", "revoked"]);
}

#[tokio::test(start_paused = true)]
async fn a_task_outlasts_new_keys_on_both_sides() {
    let (lab, node) = Lab::with(&[emulator("a")]).await;
    node.state().stalls = true;
    let task_id = lab.submit(lab.any()).await;
    lab.started(&task_id).await;
    lab.client.rotate_key().await.unwrap();
    node.network.keyring().rotate().unwrap();
    until(|| !node.network.status()[0].connected).await;
    node.state().stalls = false;
    assert_verified(&lab.end_of(&task_id).await);
}

#[tokio::test(start_paused = true)]
async fn doctor_asks_every_node_and_names_the_one_that_is_away() {
    let (mut lab, _node) = Lab::with(&[emulator("a")]).await;
    lab.add_node("away", &[emulator("b")]).await;
    lab.cut("away");
    let checks = lab.client.doctor().await.unwrap();
    let healthy: Vec<_> = checks.iter().map(|node| (node.node.as_str(), node.checks[0].ok)).collect();
    assert_eq!(healthy, [("local", true), ("rack", true), ("away", false)]);
    assert_eq!(lab.client.devices().await.unwrap().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_node_that_revokes_its_controller_is_not_waited_for() {
    let (lab, node) = Lab::with(&[emulator("a")]).await;
    node.state().stalls = true;
    let (running, queued) = (lab.submit(lab.any()).await, lab.submit(lab.any()).await);
    lab.started(&running).await;
    let revoked_at = tokio::time::Instant::now();
    node.network.revoke("controller").unwrap();
    assert_ended(&lab.end_of(&running).await, Status::Inconclusive, Code::NodeUnreachable, "revoked this controller");
    assert_eq!(lab.end_of(&queued).await.status, Status::Inconclusive);
    assert!(revoked_at.elapsed().as_secs() < 5, "on the paused clock");
}
