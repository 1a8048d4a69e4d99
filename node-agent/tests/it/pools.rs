//! A pool of mock phones. Airplane mode shows whether a phone has been reset.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use parking_lot::Mutex;
use tapproof_driver::{Driver, Progress, Provider};
use tapproof_mock::MockProvider;
use tapproof_protocol::{Reply, Request};
use tapproof_types::{
    device::{DeviceInfo, Diagnosis, Platform},
    error::{Code, Error},
    ids::DeviceId,
};
use tokio::time::sleep;

use crate::lab::{Controller, Lab, assert_verified, plan, plan_on};

const POOL: &str = "[node.pools]\nphones = { platform = 'mock', template = 'mock-device-1', size = 2 }";

/// Finds airplane mode so on one copy, and leaves it on.
async fn fly(controller: &mut Controller, found: &str) {
    controller.device = "mock-device-1-copy-2";
    assert_verified(&controller.run(&plan_on("device", "", &format!("text_present: 'Airplane: {found}'"))).await);
    controller.run(&plan("set_airplane_mode: on", "")).await;
}

#[tokio::test(start_paused = true)]
async fn a_device_serves_a_whole_suite_and_is_reset_once_it_has_been_free_for_a_while() {
    let mut lab = Lab::start(POOL).await;
    sleep(Duration::from_secs(1)).await;
    fly(&mut lab.controller, "off").await;
    fly(&mut lab.controller, "on").await;
    let labelled = lab.controller.inventory.devices.iter().filter(|device| device.labels.contains("pool=phones"));
    assert_eq!(labelled.count(), 2);
    sleep(Duration::from_secs(62)).await;
    fly(&mut lab.controller, "off").await;
}

#[tokio::test(start_paused = true)]
async fn another_controller_gets_a_device_only_after_its_reset() {
    let mut lab = Lab::start(POOL).await;
    let mut other = lab.second_controller("ci").await;
    fly(&mut lab.controller, "off").await;
    other.device = lab.controller.device;
    let refusal = other.lease(&plan_on("pay", "", "")).await.err().unwrap();
    assert!(refusal.code == Code::DeviceBusy && refusal.message.contains("being reset"), "{refusal}");
    sleep(Duration::from_secs(1)).await;
    fly(&mut other, "off").await;
}

#[tokio::test(start_paused = true)]
async fn doctor_says_why_a_pool_is_empty() {
    let mut lab =
        Lab::start(&format!("{}\npages = {{ platform = 'web', template = 'a', size = 1 }}", POOL.replace("-1", "-9")))
            .await;
    let Ok(Reply::Diagnoses { checks }) = lab.controller.ask(Request::Doctor {}).await else { panic!() };
    let problems = checks.iter().filter(|check| !check.ok && check.name.starts_with("pool"));
    assert_eq!(
        Vec::from_iter(problems.map(|check| check.detail.as_str())),
        ["this node makes no copies of web devices", "there is no mock phone mock-device-9"]
    );
}

#[tokio::test(start_paused = true)]
async fn a_copy_that_takes_minutes_is_not_begun_twice() {
    let begun = Arc::<Mutex<Vec<u32>>>::default();
    let mut lab = Lab::behind(POOL, |inner| Slow { inner, begun: begun.clone() }).await;
    sleep(Duration::from_secs(60)).await;
    assert_eq!(*begun.lock(), [1, 2]);
    sleep(Duration::from_secs(300)).await;
    fly(&mut lab.controller, "off").await;
}

#[tokio::test(start_paused = true)]
async fn an_agent_that_starts_again_tells_its_controllers_of_no_devices_until_it_has_listed_them_all() {
    let mut lab = Lab::behind("", |inner| Slow { inner, begun: Arc::default() }).await;
    lab.crash_and_restart().await;
    lab.controller.receive().await;
    assert!(!lab.controller.inventory.is_listing && !lab.controller.inventory.devices.is_empty());
}

/// It takes its time to list its phones, and to copy one.
struct Slow {
    inner: MockProvider,
    /// The number of each copy that it has been asked for.
    begun: Arc<Mutex<Vec<u32>>>,
}

#[async_trait]
impl Provider for Slow {
    async fn devices(&self) -> Vec<DeviceInfo> {
        sleep(Duration::from_secs(20)).await;
        self.inner.devices().await
    }

    async fn open(&self, device: &DeviceId, progress: &Progress) -> Result<Box<dyn Driver>, Error> {
        self.inner.open(device, progress).await
    }

    async fn doctor(&self) -> Vec<Diagnosis> {
        Vec::new()
    }

    fn copies(&self) -> Option<Platform> {
        self.inner.copies()
    }

    async fn copy(&self, template: &str, number: u32, progress: &Progress) -> Result<DeviceId, Error> {
        self.begun.lock().push(number);
        sleep(Duration::from_secs(120)).await;
        self.inner.copy(template, number, progress).await
    }

    async fn reset(&self, device: &DeviceId, template: &str, progress: &Progress) -> Result<(), Error> {
        self.inner.reset(device, template, progress).await
    }
}
