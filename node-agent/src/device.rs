//! One device as the node keeps it: what is known of it, its lease, and the bench on which it is driven.

use std::sync::{Arc, Mutex};

use tapproof_driver::{Driver, Primitive, Progress, Provider, Undelivered};
use tapproof_judge::Witness;
use tapproof_link::Peer;
use tapproof_model::{
    device::{DeviceInfo, DeviceStatus, Platform},
    error::{Code, Error},
    ids::{Digest, TaskId},
    mask::Masker,
};
use tapproof_vision::Eye;
use tokio::time::{Instant, timeout};

use crate::{
    NodeSettings,
    host_lock::{self, HostLock},
    lab::LONGEST_START,
    lease::{Controller, Tenancy},
    lock,
    run::Traffic,
};

pub(crate) struct Device {
    pub provider: Arc<dyn Provider>,
    pub state: Mutex<State>,
    /// Whoever has this may call the driver.
    pub bench: tokio::sync::Mutex<Bench>,
}

pub(crate) struct State {
    /// As its provider last listed it.
    pub info: DeviceInfo,
    pub listed: bool,
    pub tenancy: Tenancy,
    /// Kept from the first lease until the driver is closed, since a warm driver keeps others off the device too.
    pub host_lock: Option<HostLock>,
    pub used_elsewhere: bool,
    /// Tasks in a row that the device itself let down, and the last such failure, which goes to the log.
    pub failures: u32,
    pub last_failure: String,
    pub last_used: Instant,
}

#[derive(Default)]
pub(crate) struct Bench {
    pub driver: Option<Box<dyn Driver>>,
    pub masker: Masker,
    pub eye: Eye,
    last_user: Option<Controller>,
    /// Only the last build is known to be there: any other may have been an earlier version of the same app.
    pub installed: Option<Digest>,
    /// A task that has more segments to come on this device, with the number of its last look and its traffic.
    pub task: Option<(TaskId, Witness, u64, Option<Traffic>)>,
}

impl Bench {
    /// For a device that has gone: what must still be known if it returns, which is who used it and what to mask.
    pub(crate) fn take_memory(&mut self) -> Option<Self> {
        self.last_user.as_ref()?;
        self.eye.rest();
        Some(Self { driver: None, installed: None, task: None, ..std::mem::take(self) })
    }
}

impl Device {
    pub(crate) fn new(provider: Arc<dyn Provider>, info: DeviceInfo, bench: Bench) -> Self {
        let state = State {
            info,
            listed: true,
            tenancy: Tenancy::default(),
            host_lock: None,
            used_elsewhere: false,
            failures: 0,
            last_failure: String::new(),
            last_used: Instant::now(),
        };
        Self { provider, state: Mutex::new(state), bench: tokio::sync::Mutex::new(bench) }
    }

    pub(crate) fn info(&self) -> DeviceInfo {
        lock(&self.state).info.clone()
    }

    /// Readies the bench for a controller: an open driver, on a device that shows nothing of the last one's work.
    pub(crate) async fn prepare(
        &self,
        bench: &mut Bench,
        peer: &Peer,
        settings: &NodeSettings,
        progress: &Progress,
    ) -> Result<(), Error> {
        lock(&self.state).claim(settings)?;
        let driver = self.open(&mut bench.driver, progress).await?;
        if bench.last_user.as_ref().is_some_and(|last| !last.is(peer)) {
            driver.tidy().await?;
        }
        bench.last_user = Some(Controller::of(peer));
        Ok(())
    }

    /// The bench's driver, opened if need be.
    pub(crate) async fn open<'b>(
        &self,
        driver: &'b mut Option<Box<dyn Driver>>,
        progress: &Progress,
    ) -> Result<&'b mut dyn Driver, Error> {
        Ok(match driver {
            Some(driver) => &mut **driver,
            closed => &mut **closed.insert(self.provider.open(&self.info().id, progress).await?),
        })
    }

    /// Closes the driver for good. The next agent will not know this one's secrets, so the apps that were given one
    /// are stopped first. A browser ends with its driver.
    pub(crate) async fn close(&self, settings: &NodeSettings) {
        let Bench { driver, masker, .. } = &mut *self.bench.lock().await;
        let DeviceInfo { id, platform, .. } = self.info();
        if platform != Platform::Web && !masker.apps_with_secrets().is_empty() {
            let silent = |_| Error::new(Code::Timeout, "the device did not answer in time");
            let stop = async {
                lock(&self.state).claim(settings)?;
                let driver = timeout(LONGEST_START, self.open(driver, &|_| {})).await.map_err(silent)??;
                let mut outcome = Ok(());
                for app in masker.apps_with_secrets() {
                    let terminate = Primitive::Terminate { app: app.clone() };
                    match timeout(settings.read_timeout, driver.perform(&terminate)).await.map_err(silent) {
                        Ok(Ok(_)) => {}
                        Ok(Err(Undelivered::NotSent(error) | Undelivered::Unknown(error))) | Err(error) => {
                            outcome = Err(error);
                        }
                    }
                }
                outcome
            };
            if let Err(error) = stop.await {
                let why = masker.scrub(&error.message);
                tracing::warn!(%id, "an app that was given a secret was not stopped, and may still show it: {why}");
            }
        }
        *driver = None;
    }

    /// Notes how a use of the device ended. A driver that has lost its device is closed, to be opened afresh.
    pub(crate) fn used(&self, bench: &mut Bench, error: Option<&Error>) {
        bench.masker.end_plan();
        let mut state = lock(&self.state);
        state.last_used = Instant::now();
        match error {
            Some(error)
                if matches!(error.code, Code::DeviceUnavailable | Code::AdapterUnavailable | Code::OutcomeUnknown) =>
            {
                (bench.driver, bench.installed) = (None, None);
                state.failures += 1;
                state.last_failure = bench.masker.scrub(&error.message);
            }
            Some(error) if error.code == Code::Internal => {
                state.failures += 1;
                state.last_failure = bench.masker.scrub(&error.message);
            }
            Some(error) if error.code == Code::AppNotFound => bench.installed = None,
            Some(_) => {}
            None => state.failures = 0,
        }
    }
}

impl State {
    /// Takes the host's lock on the device, unless this node has it already.
    pub(crate) fn claim(&mut self, settings: &NodeSettings) -> Result<(), Error> {
        if self.host_lock.is_none() {
            let taken = HostLock::take(&settings.lock_dir, &self.info);
            self.used_elsewhere = taken.as_ref().is_err_and(|error| error.code == Code::DeviceBusy);
            self.host_lock = taken?;
        }
        Ok(())
    }

    pub(crate) fn is_set_aside(&self, settings: &NodeSettings) -> bool {
        settings.set_aside_after > 0 && self.failures >= settings.set_aside_after
    }

    /// The device as one controller is told of it. Its own lease does not make it busy, as it knows of that.
    pub(crate) fn shown_to(&self, peer: &Peer, settings: &NodeSettings) -> DeviceInfo {
        let mut info = self.info.clone();
        info.labels.extend(settings.device_labels.get(info.id.as_str()).into_iter().flatten().cloned());
        let other = self.tenancy.current(Instant::now()).filter(|lease| !lease.controller.is(peer));
        let (status, note) = match other {
            _ if !self.listed => (DeviceStatus::Unavailable, "it is no longer connected".to_owned()),
            _ if info.status != DeviceStatus::Ready => return info,
            Some(lease) => (DeviceStatus::Busy, lease.held_by()),
            None if self.used_elsewhere => (DeviceStatus::Busy, host_lock::ELSEWHERE.to_owned()),
            None if self.is_set_aside(settings) => (
                DeviceStatus::Unavailable,
                format!("quarantined until it passes a check, after {} device errors in a row", self.failures),
            ),
            None => return info,
        };
        DeviceInfo { status, note: Some(note), ..info }
    }
}

/// Why a device, as it is shown, cannot be driven now.
pub(crate) fn not_ready(info: &DeviceInfo) -> Option<Error> {
    let note = info.note.as_deref().map(|note| format!(": {note}")).unwrap_or_default();
    let error = |code| Error::new(code, format!("{} is {}{note}", info.id, info.status));
    match info.status {
        DeviceStatus::Ready => None,
        DeviceStatus::Busy => Some(error(Code::DeviceBusy)),
        DeviceStatus::Stopped => Some(error(Code::DeviceUnavailable).hint("start it with `tapproof boot`")),
        DeviceStatus::Unavailable => Some(error(Code::DeviceUnavailable)),
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use tapproof_config::{Home, Settings};
    use tapproof_mock::MockProvider;
    use tapproof_model::{device::Diagnosis, ids::DeviceId};

    use super::*;

    #[tokio::test]
    async fn the_failure_that_is_kept_for_the_log_holds_no_secret() {
        let provider = MockProvider::new(Default::default());
        let info = provider.devices().await.remove(0);
        let (device, mut bench) = (Device::new(Arc::new(provider), info, Bench::default()), Bench::default());
        bench.masker.learn("secret.PIN", "4071");
        device.used(&mut bench, Some(&Error::new(Code::OutcomeUnknown, "no answer to typing 4071")));
        assert_eq!(lock(&device.state).last_failure, "no answer to typing ⟦secret.PIN⟧");
    }

    /// Its driver takes as long to start as WebDriverAgent may.
    struct Slow(MockProvider);

    #[async_trait::async_trait]
    impl Provider for Slow {
        async fn devices(&self) -> Vec<DeviceInfo> {
            self.0.devices().await
        }

        async fn open(&self, device: &DeviceId, progress: &Progress) -> Result<Box<dyn Driver>, Error> {
            tokio::time::sleep(Duration::from_secs(240)).await;
            self.0.open(device, progress).await
        }

        async fn doctor(&self) -> Vec<Diagnosis> {
            Vec::new()
        }
    }

    #[tokio::test(start_paused = true)]
    async fn an_app_with_a_secret_is_stopped_though_the_driver_is_slow_to_start() {
        let dir = tempfile::tempdir().unwrap();
        let settings = Settings::load(&Home::at(dir.path().join("home")).unwrap(), &[]).unwrap();
        let settings = NodeSettings { lock_dir: dir.path().join("locks"), ..settings.section("node").unwrap() };
        let provider = MockProvider::new(Default::default());
        let (info, phone) = (provider.devices().await.remove(0), provider.phone("mock-device-1"));
        let mut bench = Bench::default();
        bench.masker.learn("secret.PIN", "4071");
        bench.masker.learn_app(&"dev.tapproof.demo".parse().unwrap());
        Device::new(Arc::new(Slow(provider)), info, bench).close(&settings).await;
        assert_eq!(phone.record().last().unwrap().step(), "terminate_app");
    }
}
