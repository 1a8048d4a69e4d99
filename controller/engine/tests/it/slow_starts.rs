//! Drivers that are slow to list their devices, or to start.

use std::time::Duration;

use async_trait::async_trait;
use serde_json::json;
use tapproof_client::api::Submission;
use tapproof_driver::{Driver, Progress, Provider};
use tapproof_mock::{MockProvider, MockSettings};
use tapproof_protocol::Inventory;
use tapproof_types::{
    device::{DeviceInfo, Diagnosis},
    error::{Code, Error},
    ids::DeviceId,
    status::Status,
};
use tokio::time::{Instant, sleep};

use crate::lab::{Lab, assert_ended, assert_verified, emulator};

#[tokio::test(start_paused = true)]
async fn a_task_is_charged_for_its_steps_and_not_for_its_drivers_start() {
    let after_waiting = async |wait_ms: u64| {
        let (mut lab, _) = Lab::with(&[]).await;
        let _agent = lab.add_agent("mac", &SlowToStart(MockProvider::new(MockSettings::default()))).await;
        // The request is the controller's to send, so both sides must find that there is time left.
        let plan = lab.plan(json!({
            "platform": "mock",
            "app_id": "dev.tapproof.demo",
            "budgets": {"max_duration_ms": 30_000},
            "steps": ["launch_app", {"wait": wait_ms}, {"http": "http://api.test/seed"}, {"wait": wait_ms}, {"tap": "Settings"}],
            "success_criteria": [{"text_present": "Dark mode"}],
        }));
        lab.run(Submission { is_operators: true, ..plan }).await
    };
    assert_verified(&after_waiting(10_000).await);
    assert_ended(&after_waiting(20_000).await, Status::TimedOut, Code::Timeout, "used up its time");
}

#[tokio::test(start_paused = true)]
async fn a_task_waits_for_the_rest_of_a_partial_inventory_only_if_its_device_is_not_in_it() {
    let (mut lab, _) = Lab::with(&[]).await;
    lab.kill().await;
    let began = Instant::now();
    let local =
        lab.start_with(Inventory { devices: vec![emulator("a")], is_listing: true, ..Inventory::default() }).await;
    let on = |device: &str| lab.plan(json!({"device_id": format!("local/{device}")}));
    assert_verified(&lab.run(on("a")).await);
    assert!(began.elapsed() < Duration::from_secs(10));

    let list_the_rest = async {
        sleep(Duration::from_secs(40)).await;
        local.state().inventory = Inventory { devices: vec![emulator("a"), emulator("b")], ..Inventory::default() };
    };
    let (late, ()) = tokio::join!(lab.run(on("b")), list_the_rest);
    assert_eq!(assert_verified(&late), "local/b");
}

#[derive(Clone)]
struct SlowToStart(MockProvider);

#[async_trait]
impl Provider for SlowToStart {
    async fn devices(&self) -> Vec<DeviceInfo> {
        self.0.devices().await
    }

    /// This is longer than the task's budget and `node_timeout` together.
    async fn open(&self, device: &DeviceId, progress: &Progress) -> Result<Box<dyn Driver>, Error> {
        sleep(Duration::from_secs(240)).await;
        self.0.open(device, progress).await
    }

    async fn doctor(&self) -> Vec<Diagnosis> {
        Vec::new()
    }
}
