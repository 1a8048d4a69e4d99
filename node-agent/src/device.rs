//! One device as the node keeps it: what is known of it, its lease, and the bench on which it is driven.

use std::sync::Arc;

use parking_lot::Mutex;
use tapproof_driver::{Driver, Primitive, Progress, Provider, Undelivered};
use tapproof_link::Peer;
use tapproof_plan::cursor::Cursor;
use tapproof_protocol::LONGEST_START;
use tapproof_screen::mask::Masker;
use tapproof_types::{
    device::{DeviceInfo, DeviceStatus, Platform},
    error::{Code, Error},
    ids::{Digest, TaskId},
};
use tapproof_vision::Eye;
use tokio::{
    sync::watch,
    time::{Instant, timeout},
};

use crate::{
    NodeSettings,
    host_lock::{self, HostLock},
    lease::{Controller, LeaseState},
    live_view::Sight,
    run::TaskState,
};

pub(crate) struct Device {
    pub provider: Arc<dyn Provider>,
    pub state: Mutex<State>,
    /// Whoever has this may call the driver.
    pub session: tokio::sync::Mutex<DeviceSession>,
    /// Where that task stands in its plan. It must follow a segment even if that never gets the session.
    pub cursor: Mutex<Option<(TaskId, Cursor)>>,
    /// Whoever watches the device live has a receiver.
    pub sight: watch::Sender<Sight>,
}

pub(crate) struct State {
    /// The device as its provider last listed it.
    pub info: DeviceInfo,
    pub listed: bool,
    pub lease_state: LeaseState,
    /// Kept from the first lease until the driver is closed, since a warm driver keeps others off the device too.
    pub host_lock: Option<HostLock>,
    pub used_elsewhere: bool,
    /// How many tasks in a row ended with a device error, and the last such error, which goes to the log.
    pub failures: u32,
    pub last_failure: String,
    pub last_used: Instant,
    pub pool: Option<PoolState>,
}

pub(crate) struct PoolState {
    pub name: String,
    pub using: PoolUse,
}

pub(crate) enum PoolUse {
    /// It is as its template is, and its driver is open.
    Clean,
    UsedBy(Controller),
    /// Nobody gets it until it has been reset.
    Stale,
    /// Its last reset failed, for this reason.
    Broken(String),
}

#[derive(Default)]
pub(crate) struct DeviceSession {
    pub driver: Option<Box<dyn Driver>>,
    pub masker: Masker,
    pub eye: Eye,
    last_user: Option<Controller>,
    /// Only the last build is known to be there: any other may have been an earlier version of the same app.
    pub installed: Option<Digest>,
    /// A task that has more segments to come on this device.
    pub task: Option<TaskState>,
}

impl DeviceSession {
    /// Takes what must be remembered about a device that has gone, in case it returns: who used it, and what to mask.
    pub(crate) fn take_memory(&mut self) -> Option<Self> {
        self.last_user.as_ref()?;
        self.eye.rest();
        Some(Self { driver: None, installed: None, task: None, ..std::mem::take(self) })
    }
}

impl Device {
    pub(crate) fn new(provider: Arc<dyn Provider>, info: DeviceInfo, session: DeviceSession) -> Self {
        let state = State {
            info,
            listed: true,
            lease_state: LeaseState::default(),
            host_lock: None,
            used_elsewhere: false,
            failures: 0,
            last_failure: String::new(),
            last_used: Instant::now(),
            pool: None,
        };
        let (last_user, is_watchful) = (session.last_user.clone(), session.masker.is_watchful());
        let sight = watch::Sender::new(Sight { last_user, is_watchful, ..Sight::default() });
        Self {
            provider,
            state: Mutex::new(state),
            session: tokio::sync::Mutex::new(session),
            cursor: Mutex::default(),
            sight,
        }
    }

    pub(crate) fn info(&self) -> DeviceInfo {
        self.state.lock().info.clone()
    }

    /// Readies the session for a controller: an open driver, on a device that shows nothing of the last one's work.
    pub(crate) async fn prepare(
        &self,
        session: &mut DeviceSession,
        peer: &Peer,
        settings: &NodeSettings,
        progress: &Progress,
    ) -> Result<(), Error> {
        self.state.lock().claim(settings)?;
        let driver = self.open(&mut session.driver, progress).await?;
        if session.last_user.as_ref().is_some_and(|last| !last.is(peer)) {
            driver.tidy().await?;
        }
        session.last_user = Some(Controller::of(peer));
        self.sight.send_if_modified(|sight| sight.last_user.replace(Controller::of(peer)) != sight.last_user);
        Ok(())
    }

    /// Tells viewers whether the platform's own stream may be shown, and where it is.
    pub(crate) fn note_use(&self, driver: Option<&dyn Driver>, masker: &Masker) {
        self.sight.send_if_modified(|sight| {
            let before = (sight.is_watchful, sight.mirror.is_some());
            (sight.is_watchful, sight.mirror) = (masker.is_watchful(), driver.and_then(Driver::mirror));
            before != (sight.is_watchful, sight.mirror.is_some())
        });
    }

    pub(crate) fn note_running(&self, is_running: bool) {
        self.sight.send_modify(|sight| (sight.is_running, sight.screenshot) = (is_running, None));
    }

    pub(crate) fn is_watched(&self) -> bool {
        self.sight.receiver_count() > 0
    }

    /// The session's driver, opened if need be.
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
        let DeviceSession { driver, masker, .. } = &mut *self.session.lock().await;
        let DeviceInfo { id, platform, .. } = self.info();
        if platform != Platform::Web && !masker.apps_with_secrets().is_empty() {
            let silent = |_| Error::new(Code::Timeout, "the device did not answer in time");
            let stop = async {
                self.state.lock().claim(settings)?;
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
    pub(crate) fn used(&self, session: &mut DeviceSession, error: Option<&Error>) {
        session.masker.end_plan();
        self.note_use(session.driver.as_deref(), &session.masker);
        let mut state = self.state.lock();
        state.last_used = Instant::now();
        match error {
            Some(error)
                if matches!(error.code, Code::DeviceUnavailable | Code::AdapterUnavailable | Code::OutcomeUnknown) =>
            {
                (session.driver, session.installed) = (None, None);
                state.failures += 1;
                state.last_failure = session.masker.scrub(&error.message);
            }
            Some(error) if error.code == Code::Internal => {
                state.failures += 1;
                state.last_failure = session.masker.scrub(&error.message);
            }
            Some(error) if error.code == Code::AppNotFound => session.installed = None,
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

    pub(crate) fn set_pool_use(&mut self, using: PoolUse) {
        if let Some(pool) = &mut self.pool {
            pool.using = using;
        }
    }

    /// This controller is about to use the device. One of a pool must first be reset, if another has used it or if it has
    /// been free for as long as the pool allows.
    pub(crate) fn expect_user(&mut self, peer: &Peer, settings: &NodeSettings) {
        let Some(PoolState { name, using: PoolUse::UsedBy(last) }) = &self.pool else { return };
        let is_old = settings.pools.get(name).is_some_and(|pool| self.last_used.elapsed() >= pool.reset_after);
        if self.lease_state.current(Instant::now()).is_none() && (is_old || !last.is(peer)) {
            self.set_pool_use(PoolUse::Stale);
        }
    }

    pub(crate) fn is_set_aside(&self, settings: &NodeSettings) -> bool {
        settings.set_aside_after > 0 && self.failures >= settings.set_aside_after
    }

    /// The device as one controller is told of it. Its own lease does not make it busy, as it knows of that.
    pub(crate) fn shown_to(&self, peer: &Peer, settings: &NodeSettings) -> DeviceInfo {
        let mut info = self.info.clone();
        info.labels.extend(settings.device_labels.get(info.id.as_str()).into_iter().flatten().cloned());
        let other = self.lease_state.current(Instant::now()).filter(|lease| !lease.controller.is(peer));
        info.labels.extend(self.pool.iter().map(|pool| format!("pool={}", pool.name)));
        match self.pool.as_ref().filter(|_| !self.used_elsewhere).map(|pool| &pool.using) {
            Some(PoolUse::Stale) => {
                return DeviceInfo { status: DeviceStatus::Busy, note: Some("being reset".to_owned()), ..info };
            }
            Some(PoolUse::Broken(why)) => {
                let note = Some(format!("it could not be reset: {why}"));
                return DeviceInfo { status: DeviceStatus::Unavailable, note, ..info };
            }
            Some(PoolUse::Clean | PoolUse::UsedBy(_)) | None => {}
        }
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
    use tapproof_types::{device::Diagnosis, ids::DeviceId};

    use super::*;

    #[tokio::test]
    async fn the_failure_that_is_kept_for_the_log_holds_no_secret() {
        let provider = MockProvider::new(Default::default());
        let info = provider.devices().await.remove(0);
        let (device, mut session) =
            (Device::new(Arc::new(provider), info, DeviceSession::default()), DeviceSession::default());
        session.masker.learn("secret.PIN", "4071");
        device.used(&mut session, Some(&Error::new(Code::OutcomeUnknown, "no answer to typing 4071")));
        assert_eq!(device.state.lock().last_failure, "no answer to typing ⟦secret.PIN⟧");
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
        let mut session = DeviceSession::default();
        session.masker.learn("secret.PIN", "4071");
        session.masker.learn_app(&"dev.tapproof.demo".parse().unwrap());
        Device::new(Arc::new(Slow(provider)), info, session).close(&settings).await;
        assert_eq!(phone.record().last().unwrap().step(), "terminate_app");
    }
}
