//! One holder at a time, no segment twice, and no evidence lost to a broken link or a restart.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use async_trait::async_trait;
use tapproof_driver::{Driver, Progress, Provider};
use tapproof_mock::MockProvider;
use tapproof_protocol::{
    Reply, Request,
    task::{StepStatus, TaskRecord, TaskResult},
};
use tapproof_types::{
    device::{DeviceInfo, DeviceStatus, Diagnosis},
    error::{Code, Error},
    ids::DeviceId,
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
async fn a_controller_that_comes_back_without_its_lease_does_not_wait_for_that_to_lapse() {
    let mut lab = Lab::start("").await;
    let forgotten = lab.controller.lease(&pay()).await.unwrap();
    assert_eq!(lab.controller.lease(&pay()).await.err().unwrap().code, Code::DeviceBusy);
    let mut other = lab.second_controller("other").await;
    assert_eq!(other.lease(&pay()).await.err().unwrap().code, Code::DeviceBusy);

    lab.controller.reconnect().await;
    lab.phone.misbehave("slow_action 60s on pay.button".parse().unwrap());
    let task = lab.controller.lease(&pay()).await.unwrap();
    assert_eq!(lab.controller.send(&forgotten).await.unwrap_err().code, Code::DeviceUnavailable);
    lab.controller.send(&task).await.unwrap();
    lab.controller.reconnect().await;
    assert_eq!(lab.controller.lease(&pay()).await.err().unwrap().code, Code::DeviceBusy, "this one is in use");
    assert_verified(&lab.controller.result(&task).await);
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
async fn a_device_that_keeps_failing_is_quarantined_until_it_passes_a_check() {
    let mut lab = Lab::start("").await;
    lab.phone.misbehave("lose_reply".parse().unwrap());
    for _ in 0..3 {
        lab.run(&pay()).await;
    }
    assert!(lab.controller.lease(&pay()).await.err().unwrap().message.contains("quarantined"));
    lab.phone.behave();
    while lab.controller.inventory.devices[0].status != DeviceStatus::Ready {
        lab.controller.receive().await;
    }
    assert_verified(&lab.run(&pay()).await);
}

#[tokio::test(start_paused = true)]
async fn a_device_that_passes_its_check_and_still_fails_costs_only_one_more_task() {
    let mut lab = Lab::start("").await;
    lab.phone.misbehave("lose_reply".parse().unwrap());
    for _ in 0..3 {
        lab.run(&pay()).await;
    }
    sleep(Duration::from_secs(15)).await;
    lab.run(&pay()).await;
    assert!(lab.controller.lease(&pay()).await.err().unwrap().message.contains("quarantined"));
}

#[tokio::test(start_paused = true)]
async fn a_node_that_cannot_write_is_quarantined_until_it_can() {
    let mut lab = Lab::start("").await;
    let (task, spool) = (lab.controller.lease(&pay()).await.unwrap(), lab.home.path().join("agent/spool"));
    std::fs::remove_dir(&spool).unwrap();
    assert_eq!(lab.controller.send(&task).await.unwrap_err().code, Code::EvidenceUnavailable);
    sleep(Duration::from_secs(30)).await;
    assert!(lab.controller.lease(&pay()).await.err().unwrap().message.contains("quarantined: the node cannot write"));
    assert_eq!(lab.controller.inventory.devices[0].status, DeviceStatus::Unavailable);

    std::fs::create_dir(&spool).unwrap();
    while lab.controller.inventory.devices[0].status != DeviceStatus::Ready {
        lab.controller.receive().await;
    }
    assert_verified(&lab.run(&pay()).await);
}

#[tokio::test(start_paused = true)]
async fn old_evidence_is_kept_for_as_long_as_its_controller_is_paired() {
    let mut lab = Lab::start("").await;
    let (mut revoked, spool) = (lab.second_controller("revoked").await, lab.home.path().join("agent/spool"));
    let lost = revoked.lease(&pay()).await.unwrap();
    revoked.send(&lost).await.unwrap();
    sleep(Duration::from_secs(10)).await;
    lab.node().network().revoke("revoked").unwrap();
    let task = lab.controller.lease(&pay()).await.unwrap();
    lab.controller.send(&task).await.unwrap();
    sleep(Duration::from_secs(10)).await;
    let files = || std::fs::read_dir(&spool).unwrap().map(|entry| entry.unwrap().path());
    assert_eq!(files().count(), 2);
    files().for_each(|file| std::fs::File::open(file).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap());

    lab.crash_and_restart().await;
    assert_eq!(files().count(), 1);
    assert_verified(&lab.controller.result(&task).await);
}

#[tokio::test(start_paused = true)]
async fn criteria_that_were_holding_when_the_node_died_are_not_said_to_have_flickered() {
    let mut lab = Lab::start("").await;
    let task = lab.controller.lease(&(pay() + "stable_ms: 30000")).await.unwrap();
    lab.controller.send(&task).await.unwrap();
    sleep(Duration::from_secs(10)).await;
    lab.crash_and_restart().await;
    let result = lab.controller.result(&task).await;
    assert_ends(&result, "inconclusive", "restarted");
    assert_eq!(result.assertions[0].message, "it held, but the task was stopped before it had held for 30000 ms");
}

#[tokio::test(start_paused = true)]
async fn a_checkpoint_that_was_holding_when_it_was_cancelled_is_not_said_to_have_flickered() {
    let mut lab = Lab::start("").await;
    let plan = plan_on("pay", "expect: {text_present: 'Payments: 0'}", "text_present: 'Payments: 0'");
    let task = lab.controller.lease(&(plan + "stable_ms: 30000")).await.unwrap();
    lab.controller.send(&task).await.unwrap();
    sleep(Duration::from_secs(10)).await;
    lab.controller.ask(Request::Cancel { task_id: task.record.task_id.clone() }).await.unwrap();
    let result = lab.controller.result(&task).await;
    assert_ends(&result, "cancelled", "cancelled");
    assert_eq!(result.assertions[0].message, "it held, but the task was stopped before it had held for 30000 ms");
}

#[tokio::test(start_paused = true)]
async fn wherever_the_evidence_is_cut_no_step_that_ran_is_skipped() {
    let mut lab = Lab::start("").await;
    let task = lab.controller.lease(&pay()).await.unwrap();
    lab.controller.send(&task).await.unwrap();
    let events = lab.controller.events(&task).await;
    let is_honest = |result: TaskResult| result.steps.iter().all(|step| step.status != StepStatus::Skipped);
    for code in [Code::EvidenceUnavailable, Code::Cancelled, Code::Timeout, Code::Internal, Code::NodeUnreachable] {
        let record = TaskRecord { stopped: Some(Error::new(code, "stopped")), ..task.record.clone() };
        for length in 0..events.len() {
            assert!(is_honest(lab.controller.judge(&record, &events[..length])), "{code} after {length} events");
        }
    }
    lab.controller.blobs.clear();
    assert!(is_honest(lab.controller.judge(&task.record, &events)));
}

#[tokio::test(start_paused = true)]
async fn a_quarantined_device_that_is_slow_to_open_comes_back_and_holds_up_no_discovery() {
    /// Its drivers take two minutes to open. It counts how often it is asked for its devices.
    struct Slow(MockProvider, Arc<AtomicUsize>);

    #[async_trait]
    impl Provider for Slow {
        async fn devices(&self) -> Vec<DeviceInfo> {
            self.1.fetch_add(1, Ordering::Relaxed);
            self.0.devices().await
        }

        async fn open(&self, device: &DeviceId, progress: &Progress) -> Result<Box<dyn Driver>, Error> {
            sleep(Duration::from_secs(120)).await;
            self.0.open(device, progress).await
        }

        async fn doctor(&self) -> Vec<Diagnosis> {
            Vec::new()
        }
    }

    let listings = Arc::<AtomicUsize>::default();
    let mut lab = Lab::behind("node.set_aside_after = 1", |mock| Slow(mock, listings.clone())).await;
    lab.phone.misbehave("lose_reply".parse().unwrap());
    lab.run(&pay()).await;
    lab.phone.behave();
    listings.store(0, Ordering::Relaxed);
    sleep(Duration::from_secs(100)).await;
    assert!(lab.controller.lease(&pay()).await.err().unwrap().message.contains("quarantined"));
    assert!(listings.load(Ordering::Relaxed) > 90);
    sleep(Duration::from_secs(40)).await;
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
