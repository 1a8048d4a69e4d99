//! Devices that a session keeps between its tasks.

use std::time::Duration;

use serde_json::json;
use tapproof_client::api::Submission;
use tapproof_plan::DeviceRequest;
use tapproof_protocol::Request;
use tapproof_types::{error::Code, status::Status};
use tokio::time::{Instant, sleep};

use crate::lab::{Lab, assert_ended, assert_verified, emulator, session};

#[tokio::test(start_paused = true)]
async fn a_session_keeps_its_device_through_a_restart_until_it_gives_it_back() {
    let (mut lab, node) = Lab::with(&[emulator("a"), emulator("b")]).await;
    let on_b = lab.plan(json!({"device_id": "b"}));
    let first = lab.run(Submission { session: session("ann", 600), ..on_b.clone() }).await;
    lab.restart().await;
    let other = lab.submit(Submission { wait_for_nodes: true, ..on_b.clone() }).await;
    let second = lab.run(Submission { session: session("ann", 600), wait_for_nodes: true, ..lab.any() }).await;
    assert_eq!(assert_verified(&second), "rack/b");
    assert_eq!(lab.waiting_for(&other).await, "rack/b, which is held by \"ann\"");
    assert_ended(&lab.run(Submission { no_wait: true, ..on_b }).await, Status::Inconclusive, Code::DeviceBusy, "ann");

    assert!(lab.client.release(Some("bob"), None).await.unwrap().is_empty());
    assert_eq!(lab.client.release(Some("ann"), None).await.unwrap()[0].full_name(), "rack/b");
    assert_verified(&lab.end_of(&other).await);
    assert!(node.state().leases.is_empty());

    lab.restart().await;
    assert!(lab.engine().status().is_idle());
    assert_eq!(lab.client.hold_tasks(&second.task_id).await.unwrap(), [first.task_id, second.task_id]);
    assert_eq!(lab.client.hold_tasks(&other).await.unwrap(), [other]);
}

#[tokio::test(start_paused = true)]
async fn each_look_renews_a_hold_which_then_runs_out_by_itself() {
    let (lab, node) = Lab::with(&[emulator("a")]).await;
    let look = || lab.client.observe(DeviceRequest::default(), false, session("ann", 30));
    look().await.unwrap();
    let other = lab.submit(lab.any()).await;
    sleep(Duration::from_secs(20)).await;
    let renewed_at = Instant::now();
    look().await.unwrap();
    assert_eq!(node.state().leases.len(), 1);
    assert_verified(&lab.end_of(&other).await);
    assert!(renewed_at.elapsed() >= Duration::from_secs(30));
}

#[tokio::test(start_paused = true)]
async fn a_task_that_asks_for_no_more_time_uses_the_held_device_and_frees_it() {
    let (lab, node) = Lab::with(&[emulator("a")]).await;
    lab.run(Submission { session: session("cli", 600), ..lab.any() }).await;
    assert_verified(&lab.run(Submission { session: session("cli", 0), no_wait: true, ..lab.any() }).await);
    assert!(node.state().leases.is_empty() && lab.engine().status().is_idle());

    let greedy = Submission { session: session("cli", 1_000_000), ..lab.any() };
    assert!(lab.client.submit(greedy).await.unwrap_err().message.contains("queue.max_hold"));
}

#[tokio::test(start_paused = true)]
async fn a_task_asks_for_no_lease_that_its_hold_has_just_renewed() {
    let (lab, node) = Lab::with(&[emulator("a")]).await;
    let is_lease = |request: &&Request| matches!(request, Request::Lease { .. });
    lab.client.hold("rack/a", session("ann", 60).unwrap()).await.unwrap();
    let busy = lab.client.hold("rack/a", session("bob", 60).unwrap()).await.unwrap_err();
    assert!(busy.message.contains("ann"), "{busy}");
    for (after_seconds, leases) in [(0, 1), (20, 2)] {
        sleep(Duration::from_secs(after_seconds)).await;
        let task_id = lab.submit(Submission { session: session("ann", 60), ..lab.any() }).await;
        assert_verified(&lab.end_of(&task_id).await);
        assert_eq!(node.state().requests.iter().filter(is_lease).count(), leases);
    }
}
