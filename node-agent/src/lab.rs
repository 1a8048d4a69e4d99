//! The node's devices: finding them as they come and go, closing idle drivers, and checking those in quarantine.

mod pool;

use std::{
    collections::BTreeMap,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use futures_util::{StreamExt, future::join_all, stream::FuturesUnordered};
use parking_lot::Mutex;
use tapproof_driver::Provider;
use tapproof_link::Peer;
use tapproof_os::child::{self, Child};
use tapproof_protocol::LONGEST_START;
use tapproof_screen::Read;
use tapproof_types::{
    device::{DeviceInfo, DeviceStatus, Platform},
    error::{Code, Error},
    ids::{DeviceId, LeaseId},
};
use tokio::{
    sync::{Notify, watch},
    time::{Instant, sleep, timeout},
};

use crate::{
    NodeSettings,
    device::{Device, DeviceSession},
    host_lock::HostLock,
    lease::lapsed,
};

pub(crate) struct Lab {
    pub providers: Vec<Arc<dyn Provider>>,
    pub settings: NodeSettings,
    devices: Mutex<BTreeMap<DeviceId, Arc<Device>>>,
    /// What is remembered of devices that have gone. One that comes back may still show what its last user typed.
    memories: Mutex<BTreeMap<DeviceId, DeviceSession>>,
    /// Signalled whenever an inventory may have changed.
    pub changes: watch::Sender<()>,
    /// How many providers have yet to give their first list.
    unlisted: AtomicUsize,
    /// Why a pool lacks devices, by its name.
    pool_faults: Mutex<BTreeMap<String, Error>>,
}

impl Lab {
    pub(crate) fn new(providers: Vec<Arc<dyn Provider>>, settings: NodeSettings) -> Self {
        Self {
            unlisted: AtomicUsize::new(providers.len()),
            pool_faults: Mutex::default(),
            providers,
            settings,
            devices: Mutex::default(),
            memories: Mutex::default(),
            changes: watch::Sender::new(()),
        }
    }

    pub(crate) fn all(&self) -> Vec<Arc<Device>> {
        self.devices.lock().values().cloned().collect()
    }

    pub(crate) fn find(&self, id: &DeviceId) -> Option<Arc<Device>> {
        self.devices.lock().get(id).cloned()
    }

    /// A device that is not lent to this controller does not exist for it.
    pub(crate) fn get(&self, id: &DeviceId, peer: &Peer) -> Result<Arc<Device>, Error> {
        let device = self.find(id).filter(|_| self.settings.lends(id, peer));
        device.ok_or_else(|| Error::new(Code::DeviceUnavailable, format!("the node lends no device {id}")))
    }

    /// The device on which this controller holds this lease.
    pub(crate) fn leased(&self, lease: &LeaseId, peer: &Peer, now: Instant) -> Result<Arc<Device>, Error> {
        let is_leased = |device: &Arc<Device>| device.state.lock().lease_state.held(lease, peer, now).is_some();
        self.all().into_iter().find(is_leased).ok_or_else(lapsed)
    }

    pub(crate) fn shown_to(&self, peer: &Peer) -> Vec<DeviceInfo> {
        let shown = |device: &Arc<Device>| {
            let state = device.state.lock();
            (state.listed && self.settings.lends(&state.info.id, peer)).then(|| state.shown_to(peer, &self.settings))
        };
        self.all().iter().filter_map(shown).collect()
    }

    pub(crate) fn has_leases(&self) -> bool {
        self.all().iter().any(|device| device.state.lock().lease_state.current(Instant::now()).is_some())
    }

    pub(crate) fn is_listing(&self) -> bool {
        self.unlisted.load(Ordering::Acquire) > 0
    }

    pub(crate) async fn await_listing(&self) {
        self.changes.subscribe().wait_for(|()| !self.is_listing()).await.ok();
    }

    /// A Mac that sleeps takes its simulators and links with it.
    pub(crate) async fn keep_host_awake(&self) {
        let Some(program) = child::find_program(["caffeinate"]) else { return };
        let (mut changes, mut awake) = (self.changes.subscribe(), None);
        loop {
            if !self.has_leases() {
                awake = None;
            } else if awake.is_none() {
                let mut command = child::command(&program);
                command.arg("-i");
                awake = Child::spawn(command).inspect_err(|error| tracing::warn!("{error}")).ok();
            }
            // A lease that runs out says nothing.
            timeout(CHECK_INTERVAL, changes.changed()).await.ok();
        }
    }

    /// Asks one provider what it has now.
    pub(crate) async fn discover(&self, provider: &Arc<dyn Provider>) {
        let Ok(listed) = timeout(LISTING_TIMEOUT, provider.devices()).await else {
            return tracing::warn!("a provider did not list its devices within {LISTING_TIMEOUT:?}");
        };
        let mut devices = self.devices.lock();
        devices.retain(|id, device| {
            if !Arc::ptr_eq(&device.provider, provider) {
                return true;
            }
            let mut state = device.state.lock();
            let found = listed.iter().find(|info| info.id == *id);
            state.listed = found.is_some();
            state.info = found.unwrap_or(&state.info).clone();
            // One that is unplugged under a lease is kept, so that it has the same holder if it comes back.
            if state.listed || state.lease_state.current(Instant::now()).is_some() {
                return true;
            }
            let Ok(mut session) = device.session.try_lock() else { return true };
            if let Some(memory) = session.take_memory() {
                self.memories.lock().insert(id.clone(), memory);
            }
            false
        });
        for info in listed {
            devices.entry(info.id.clone()).or_insert_with(|| {
                let session = self.memories.lock().remove(&info.id).unwrap_or_default();
                Arc::new(Device::new(provider.clone(), info, session))
            });
        }
        self.changes.send_replace(());
    }

    /// Keeps one provider's devices and pools up to date, for as long as it is polled.
    pub(crate) async fn tend(&self, provider: &Arc<dyn Provider>) {
        let members = self.pool_members(provider);
        let made = Notify::new();
        let keep = async {
            join_all(members.iter().map(|member| member.make())).await;
            made.notify_one();
            join_all(members.iter().map(|member| member.keep())).await;
        };
        let list = async {
            // A task may ask for a pool by its label at once, so its devices are part of the first list. A copy that
            // takes longer goes on: its disks may still be written to, so it cannot be begun again.
            timeout(LISTING_TIMEOUT, made.notified()).await.ok();
            self.discover(provider).await;
            self.unlisted.fetch_sub(1, Ordering::Release);
            self.changes.send_replace(());
            self.watch(provider).await;
        };
        tokio::join!(keep, list);
    }

    async fn watch(&self, provider: &Arc<dyn Provider>) {
        // A check can take minutes, so it holds up neither discovery nor another device's check.
        let mut checks = FuturesUnordered::new();
        loop {
            let mut discovery = pin!(async {
                sleep(DISCOVERY_INTERVAL).await;
                self.discover(provider).await;
            });
            loop {
                tokio::select! {
                    () = &mut discovery => break,
                    Some(()) = checks.next() => {}
                }
            }
            for device in self.all().into_iter().filter(|device| Arc::ptr_eq(&device.provider, provider)) {
                self.rest(&device);
                checks.push(async move { self.check(&device).await });
            }
        }
    }

    /// Lets go of a device that nobody has used for a while, or that is no longer there.
    fn rest(&self, device: &Device) {
        let Ok(mut session) = device.session.try_lock() else { return };
        let mut state = device.state.lock();
        if !state.listed || state.info.status != DeviceStatus::Ready {
            (session.driver, session.installed) = (None, None);
        }
        if state.lease_state.current(Instant::now()).is_some() {
            return;
        }
        (session.task, *device.cursor.lock()) = (None, None);
        if state.pool.is_some() || (device.is_watched() && session.driver.is_some()) {
            return;
        }
        // Closing a browser would lose the page that someone is exploring, and an iOS runner takes long to start.
        let is_dear = state.host_lock.is_none() || state.info.platform == Platform::Ios;
        let keep_warm =
            if state.info.is_spare { KEEP_SPARE } else { self.settings.keep_warm * if is_dear { 10 } else { 1 } };
        if session.driver.is_none() || state.last_used.elapsed() >= keep_warm {
            (session.driver, state.host_lock) = (None, None);
            session.eye.rest();
            state.used_elsewhere = HostLock::is_taken(&self.settings.lock_dir, &state.info);
        }
    }

    /// A quarantined device comes back once it can be opened and read. That does not show that it can act, so its
    /// next failure quarantines it again.
    async fn check(&self, device: &Device) {
        let Ok(mut session) = device.session.try_lock() else { return };
        {
            let mut state = device.state.lock();
            let is_due = state.is_set_aside(&self.settings) && state.last_used.elapsed() >= CHECK_INTERVAL;
            if !is_due
                || state.pool.is_some()
                || state.info.status != DeviceStatus::Ready
                || state.claim(&self.settings).is_err()
            {
                return;
            }
        }
        let id = device.info().id;
        let read = async {
            let mut driver = timeout(LONGEST_START, device.provider.open(&id, &|_| {})).await.ok()?.ok()?;
            let screen = timeout(self.settings.read_timeout, driver.observe()).await.ok()?.ok()?;
            matches!(screen.read, Read::Available | Read::Empty).then_some(driver)
        };
        session.driver = None;
        session.driver = read.await;
        let mut state = device.state.lock();
        tracing::info!(%id, passed = session.driver.is_some(), failure = state.last_failure, "checked a quarantined device");
        state.last_used = Instant::now();
        if session.driver.is_some() {
            state.failures = self.settings.set_aside_after - 1;
        }
        self.changes.send_replace(());
    }
}

const DISCOVERY_INTERVAL: Duration = Duration::from_secs(1);
/// Long enough for a suite's next plan to come. After the suite, its last page must not go on running unseen.
const KEEP_SPARE: Duration = Duration::from_secs(1);
const LISTING_TIMEOUT: Duration = Duration::from_secs(30);
const CHECK_INTERVAL: Duration = Duration::from_secs(10);
