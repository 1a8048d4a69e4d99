//! What each kind of step asks of a slow phone, and what its driver's start costs a task.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use parking_lot::Mutex;
use tapproof_driver::{Driver, Primitive, Progress, Provider, Rows, Undelivered};
use tapproof_mock::MockProvider;
use tapproof_screen::Screen;
use tapproof_types::{
    device::{Capability, DeviceInfo, Diagnosis, LogEntry},
    error::Error,
    ids::DeviceId,
};
use tokio::time::sleep;

use crate::lab::{Lab, assert_verified, plan, run};

const STEPS: &str = "tap: Settings, input_text: {target: {id: settings.search}, text: a}, tap: {role: switch}";

#[tokio::test(start_paused = true)]
async fn a_tap_takes_one_read_on_a_screen_that_is_known_to_be_at_rest() {
    let asked = asked(Ways { knows_rest: true, overlaps: true }, STEPS).await;
    assert_eq!(asked, "launch_app both tap both tap read input_text both tap both both");
}

#[tokio::test(start_paused = true)]
async fn a_tap_takes_two_reads_on_any_other() {
    let asked_of = |knows_rest, overlaps| asked(Ways { knows_rest, overlaps }, "tap: Settings, tap: {role: switch}");
    assert_eq!(asked_of(false, true).await, "launch_app both both tap both both tap both both");
    assert_eq!(
        asked_of(false, false).await,
        "launch_app read picture read tap read picture read tap read read picture"
    );
    assert_eq!(asked_of(true, false).await, "launch_app read picture read tap read picture read tap read read picture");
}

#[tokio::test(start_paused = true)]
async fn a_screenshot_that_may_show_a_secret_is_followed_by_a_read() {
    let (mut lab, log) = lab(Ways { knows_rest: true, overlaps: true }).await;
    lab.controller.secrets.insert("PIN".to_owned(), "4071".to_owned());
    assert_verified(&lab.run(&plan(&STEPS.replace("text: a", "text: '${secret.PIN}'"), CRITERIA)).await);
    let asked = log.lock().join(" ");
    assert!(
        !asked.contains("both") && asked.matches("picture").count() == asked.matches("picture read").count(),
        "{asked}"
    );
}

#[tokio::test(start_paused = true)]
async fn a_drivers_start_is_not_charged_to_the_task() {
    let (mut lab, _) = lab(Ways { knows_rest: true, overlaps: true }).await;
    assert_verified(&lab.run(&(plan(STEPS, CRITERIA) + "budgets: {max_duration_ms: 30s}")).await);
}

/// A thread has 2 MiB. An overflow ends the whole test program, as it would the agent.
#[test]
fn the_step_loop_leaves_half_of_a_threads_stack_to_its_driver() {
    let search = || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().start_paused(true).build().unwrap();
        let steps = "tap: More, tap: {id: more.list}, expect: {text_absent: {text: Nothing, scroll: true}}";
        let (result, _) = runtime.block_on(run(&[], &plan(steps, "")));
        assert!(result.error.is_none(), "{}", result.summary);
    };
    std::thread::Builder::new().stack_size(1 << 20).spawn(search).unwrap().join().unwrap();
}

const CRITERIA: &str = "text_present: Dark mode is On";
type Log = Arc<Mutex<Vec<&'static str>>>;

#[derive(Clone, Copy)]
struct Ways {
    knows_rest: bool,
    overlaps: bool,
}

/// `both` is a read with a screenshot beside it.
async fn asked(ways: Ways, steps: &str) -> String {
    let (mut lab, log) = lab(ways).await;
    assert_verified(&lab.run(&plan(steps, CRITERIA)).await);
    log.lock().join(" ")
}

async fn lab(ways: Ways) -> (Lab, Log) {
    let log = Log::default();
    (Lab::behind("", |mock| Slow { inner: mock, ways, log: log.clone() }).await, log)
}

struct Slow<T> {
    inner: T,
    ways: Ways,
    log: Log,
}

#[async_trait]
impl Provider for Slow<MockProvider> {
    async fn devices(&self) -> Vec<DeviceInfo> {
        self.inner.devices().await
    }

    async fn open(&self, device: &DeviceId, progress: &Progress) -> Result<Box<dyn Driver>, Error> {
        sleep(Duration::from_secs(240)).await;
        Ok(Box::new(Slow { inner: self.inner.open(device, progress).await?, ways: self.ways, log: self.log.clone() }))
    }

    async fn doctor(&self) -> Vec<Diagnosis> {
        Vec::new()
    }
}

impl Slow<Box<dyn Driver>> {
    async fn read(&mut self, name: &'static str) -> Result<Screen, Error> {
        self.log.lock().push(name);
        sleep(Duration::from_millis(400)).await;
        self.inner.observe().await.map(|screen| Screen { settled: self.ways.knows_rest, ..screen })
    }
}

#[async_trait]
impl Driver for Slow<Box<dyn Driver>> {
    fn capabilities(&self) -> Vec<Capability> {
        self.inner.capabilities()
    }

    async fn observe(&mut self) -> Result<Screen, Error> {
        self.read("read").await
    }

    async fn observe_with_screenshot(&mut self, _: &Rows) -> Option<(Result<Screen, Error>, Result<Vec<u8>, Error>)> {
        if self.ways.overlaps { Some((self.read("both").await, self.inner.screenshot().await)) } else { None }
    }

    async fn screenshot(&mut self) -> Result<Vec<u8>, Error> {
        self.log.lock().push("picture");
        self.inner.screenshot().await
    }

    async fn perform(&mut self, primitive: &Primitive) -> Result<(), Undelivered> {
        self.log.lock().push(primitive.step());
        self.inner.perform(primitive).await
    }

    async fn logs(&mut self, limit: usize) -> Result<Vec<LogEntry>, Error> {
        self.inner.logs(limit).await
    }

    async fn tidy(&mut self) -> Result<(), Error> {
        self.inner.tidy().await
    }
}
