//! One holder at a time, no segment twice, and no evidence lost to a broken link or a restart.

use std::time::Duration;

use tapproof_model::{
    device::DeviceStatus,
    error::Code,
    protocol::{Reply, Request},
    task::StepStatus,
};
use tokio::time::sleep;

use crate::lab::{Lab, assert_ends, assert_verified, plan_on};

fn pay() -> String {
    plan_on("pay", "tap: {id: pay.button}", "text_present: 'Payments: 1'")
}

#[tokio::test(start_paused = true)]
async fn a_step_that_outlasts_its_lease_keeps_the_device_and_its_evidence_to_itself() {
    let mut lab = Lab::start("").await;
    let mut other = lab.second_controller("other").await;
    lab.phone.misbehave("slow_action 60s on pay.button".parse().unwrap());
    let task = lab.controller.lease(&pay()).await.unwrap();
    lab.controller.send(&task).await.unwrap();
    sleep(Duration::from_secs(30)).await;

    let busy = other.lease(&pay()).await.err().unwrap();
    assert!(busy.code == Code::DeviceBusy && busy.message.contains("held by laptop"), "{busy}");
    assert_eq!(other.observe().await.unwrap_err().code, Code::DeviceBusy);
    assert_eq!(other.send(&task).await.unwrap_err().message, "another controller has a task of this id");
    other.ask(Request::Cancel { task_id: task.record.task_id.clone() }).await.unwrap();
    assert!(other.lines.is_empty() && other.blobs.is_empty());

    assert_verified(&lab.controller.result(&task).await);
    assert!(other.observe().await.unwrap().screen.elements.is_empty(), "the phone is tidied between holders");
    assert!(other.lease(&pay()).await.unwrap().segment.epoch > task.segment.epoch);
}

#[tokio::test(start_paused = true)]
async fn a_lapsed_lease_runs_nothing() {
    let mut lab = Lab::start("").await;
    let task = lab.controller.lease(&pay()).await.unwrap();
    sleep(Duration::from_secs(6)).await;
    assert_eq!(lab.controller.send(&task).await.unwrap_err().code, Code::DeviceUnavailable);
    assert!(lab.phone.record().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_segment_is_finished_through_a_broken_link_and_never_run_twice() {
    let mut lab = Lab::start("").await;
    let mut task = lab.controller.lease(&pay()).await.unwrap();
    task.segment.release = false;
    lab.controller.send(&task).await.unwrap();
    lab.controller.reconnect().await;
    lab.controller.send(&task).await.unwrap();
    assert_verified(&lab.controller.result(&task).await);
    lab.controller.send(&task).await.unwrap();
    sleep(Duration::from_secs(2)).await;
    assert_eq!(lab.phone.taps_on("pay.button"), 1);
    assert_eq!(std::fs::read_dir(lab.home.path().join("agent/spool")).unwrap().count(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_segment_that_was_recalled_before_it_arrived_runs_only_under_a_later_lease() {
    let mut lab = Lab::start("").await;
    let task = lab.controller.lease(&pay()).await.unwrap();
    let recall = Request::Recall { task_id: task.record.task_id.clone(), segment: 0 };
    assert_eq!(lab.controller.ask(recall).await, Ok(Reply::Known { known: false }));
    assert!(lab.controller.send(&task).await.is_err());

    sleep(Duration::from_secs(6)).await;
    let mut afresh = lab.controller.lease(&pay()).await.unwrap();
    (afresh.record.task_id, afresh.segment.task_id) = (task.record.task_id.clone(), task.record.task_id);
    lab.controller.send(&afresh).await.unwrap();
    assert_verified(&lab.controller.result(&afresh).await);
}

#[tokio::test(start_paused = true)]
async fn a_node_that_dies_during_a_tap_says_so_when_it_returns_and_does_not_tap_again() {
    let mut lab = Lab::start("").await;
    lab.phone.misbehave("slow_action 60s on pay.button".parse().unwrap());
    let task = lab.controller.lease(&pay()).await.unwrap();
    lab.controller.send(&task).await.unwrap();
    sleep(Duration::from_secs(5)).await;
    lab.crash_and_restart().await;

    lab.controller.send(&task).await.unwrap();
    let result = lab.controller.result(&task).await;
    assert_ends(&result, "inconclusive", "restarted");
    assert_eq!((result.steps[3].status, lab.phone.taps_on("pay.button")), (StepStatus::Unknown, 1));
    assert!(lab.controller.lease(&pay()).await.unwrap().segment.epoch > task.segment.epoch);
}

#[tokio::test(start_paused = true)]
async fn a_release_frees_a_device_whose_action_hangs() {
    let mut lab = Lab::start("").await;
    lab.phone.misbehave("hang_action on pay.button".parse().unwrap());
    let task = lab.controller.lease(&pay()).await.unwrap();
    lab.controller.send(&task).await.unwrap();
    sleep(Duration::from_secs(5)).await;
    lab.controller.ask(Request::Release { lease: task.segment.lease.clone() }).await.unwrap();
    assert!(lab.second_controller("other").await.lease(&pay()).await.is_ok());
}

#[tokio::test(start_paused = true)]
async fn a_device_that_keeps_failing_is_set_aside_until_it_passes_a_check() {
    let mut lab = Lab::start("").await;
    lab.phone.misbehave("lose_reply".parse().unwrap());
    for _ in 0..3 {
        lab.run(&pay()).await;
    }
    assert!(lab.controller.lease(&pay()).await.err().unwrap().message.contains("set aside"));
    lab.phone.behave();
    while lab.controller.inventory.devices[0].status != DeviceStatus::Ready {
        lab.controller.receive().await;
    }
    assert_verified(&lab.run(&pay()).await);
}

#[tokio::test(start_paused = true)]
async fn a_draining_node_finishes_its_task_and_takes_no_other() {
    let mut lab = Lab::start("").await;
    let task = lab.controller.lease(&pay()).await.unwrap();
    lab.controller.send(&task).await.unwrap();
    lab.node().drain().await;
    assert_verified(&lab.controller.result(&task).await);
    assert!(lab.controller.lease(&pay()).await.err().unwrap().message.contains("stopping"));
    assert!(lab.controller.inventory.draining);
}
