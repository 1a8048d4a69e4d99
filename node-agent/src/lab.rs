//! The node's devices: finding them as they come and go, closing idle drivers, and checking those in quarantine.

use std::{
    collections::BTreeMap,
    pin::pin,
    sync::{Arc, Mutex},
    time::Duration,
};

use futures_util::{StreamExt, stream::FuturesUnordered};
use tapproof_driver::Provider;
use tapproof_link::Peer;
use tapproof_model::{
    device::{DeviceInfo, DeviceStatus},
    error::{Code, Error},
    ids::{DeviceId, LeaseId},
    screen::Read,
};
use tokio::{
    sync::watch,
    time::{Instant, sleep, timeout},
};

use crate::{
    NodeSettings,
    device::{Bench, Device},
    host_lock::HostLock,
    lease::lapsed,
    lock,
};

pub(crate) struct Lab {
    pub providers: Vec<Arc<dyn Provider>>,
    pub settings: NodeSettings,
    devices: Mutex<BTreeMap<DeviceId, Arc<Device>>>,
    /// Of devices that have gone. One that comes back may still show what its last user typed.
    memories: Mutex<BTreeMap<DeviceId, Bench>>,
    /// Signalled whenever an inventory may have changed.
    pub changes: watch::Sender<()>,
}

impl Lab {
    pub(crate) fn new(providers: Vec<Arc<dyn Provider>>, settings: NodeSettings) -> Self {
        Self {
            providers,
            settings,
            devices: Mutex::default(),
            memories: Mutex::default(),
            changes: watch::Sender::new(()),
        }
    }

    pub(crate) fn all(&self) -> Vec<Arc<Device>> {
        lock(&self.devices).values().cloned().collect()
    }

    pub(crate) fn find(&self, id: &DeviceId) -> Option<Arc<Device>> {
        lock(&self.devices).get(id).cloned()
    }

    /// A device that is not lent to this controller does not exist for it.
    pub(crate) fn get(&self, id: &DeviceId, peer: &Peer) -> Result<Arc<Device>, Error> {
        let device = self.find(id).filter(|_| self.settings.lends(id, peer));
        device.ok_or_else(|| Error::new(Code::DeviceUnavailable, format!("the node lends no device {id}")))
    }

    /// The device on which this controller holds this lease.
    pub(crate) fn leased(&self, lease: &LeaseId, peer: &Peer, now: Instant) -> Result<Arc<Device>, Error> {
        let is_leased = |device: &Arc<Device>| lock(&device.state).tenancy.held(lease, peer, now).is_some();
        self.all().into_iter().find(is_leased).ok_or_else(lapsed)
    }

    pub(crate) fn shown_to(&self, peer: &Peer) -> Vec<DeviceInfo> {
        let shown = |device: &Arc<Device>| {
            let state = lock(&device.state);
            (state.listed && self.settings.lends(&state.info.id, peer)).then(|| state.shown_to(peer, &self.settings))
        };
        self.all().iter().filter_map(shown).collect()
    }

    pub(crate) fn has_leases(&self) -> bool {
        self.all().iter().any(|device| lock(&device.state).tenancy.current(Instant::now()).is_some())
    }

    /// Asks one provider what it has now.
    pub(crate) async fn discover(&self, provider: &Arc<dyn Provider>) {
        let Ok(listed) = timeout(LISTING_TIMEOUT, provider.devices()).await else {
            return tracing::warn!("a provider did not list its devices within {LISTING_TIMEOUT:?}");
        };
        let mut devices = lock(&self.devices);
        devices.retain(|id, device| {
            if !Arc::ptr_eq(&device.provider, provider) {
                return true;
            }
            let mut state = lock(&device.state);
            let found = listed.iter().find(|info| info.id == *id);
            state.listed = found.is_some();
            state.info = found.unwrap_or(&state.info).clone();
            // One that is unplugged under a lease is kept, so that it has the same holder if it comes back.
            if state.listed || state.tenancy.current(Instant::now()).is_some() {
                return true;
            }
            let Ok(mut bench) = device.bench.try_lock() else { return true };
            if let Some(memory) = bench.take_memory() {
                lock(&self.memories).insert(id.clone(), memory);
            }
            false
        });
        for info in listed {
            devices.entry(info.id.clone()).or_insert_with(|| {
                let bench = lock(&self.memories).remove(&info.id).unwrap_or_default();
                Arc::new(Device::new(provider.clone(), info, bench))
            });
        }
        self.changes.send_replace(());
    }

    /// Keeps one provider's devices up to date, for as long as it is polled.
    pub(crate) async fn tend(&self, provider: &Arc<dyn Provider>) {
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
        let Ok(mut bench) = device.bench.try_lock() else { return };
        let mut state = lock(&device.state);
        if !state.listed || state.info.status != DeviceStatus::Ready {
            (bench.driver, bench.installed) = (None, None);
        }
        if state.tenancy.current(Instant::now()).is_some() {
            return;
        }
        bench.task = None;
        // A browser is this node's alone, and closing it would lose the page that someone is exploring.
        let keep = self.settings.keep_warm * if state.host_lock.is_some() { 1 } else { 10 };
        if bench.driver.is_none() || state.last_used.elapsed() >= keep {
            (bench.driver, state.host_lock) = (None, None);
            bench.eye.rest();
            state.used_elsewhere = HostLock::is_taken(&self.settings.lock_dir, &state.info);
        }
    }

    /// A quarantined device comes back once it can be opened and read. That does not show that it can act, so its
    /// next failure quarantines it again.
    async fn check(&self, device: &Device) {
        let Ok(mut bench) = device.bench.try_lock() else { return };
        {
            let mut state = lock(&device.state);
            let is_due = state.is_set_aside(&self.settings) && state.last_used.elapsed() >= CHECK_INTERVAL;
            if !is_due || state.info.status != DeviceStatus::Ready || state.claim(&self.settings).is_err() {
                return;
            }
        }
        let id = device.info().id;
        let read = async {
            let mut driver = timeout(LONGEST_START, device.provider.open(&id, &|_| {})).await.ok()?.ok()?;
            let screen = timeout(self.settings.read_timeout, driver.observe()).await.ok()?.ok()?;
            matches!(screen.read, Read::Available | Read::Empty).then_some(driver)
        };
        bench.driver = None;
        bench.driver = read.await;
        let mut state = lock(&device.state);
        tracing::info!(%id, passed = bench.driver.is_some(), failure = state.last_failure, "checked a quarantined device");
        state.last_used = Instant::now();
        if bench.driver.is_some() {
            state.failures = self.settings.set_aside_after - 1;
        }
        self.changes.send_replace(());
    }
}

/// A driver's first start can take minutes on iOS.
pub const LONGEST_START: Duration = Duration::from_secs(600);
const DISCOVERY_INTERVAL: Duration = Duration::from_secs(1);
const LISTING_TIMEOUT: Duration = Duration::from_secs(30);
const CHECK_INTERVAL: Duration = Duration::from_secs(10);
