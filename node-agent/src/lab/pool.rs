//! Pools: copies of a template that the node makes, keeps running with their drivers open, and resets between holders.

use std::{sync::Arc, time::Duration};

use tapproof_driver::Provider;
use tapproof_protocol::LONGEST_START;
use tapproof_types::{
    device::{DeviceStatus, Diagnosis},
    error::{Code, Error},
};
use tokio::time::{Instant, sleep, timeout};

use super::{DISCOVERY_INTERVAL, Lab};
use crate::{
    device::{Device, DeviceSession, PoolState, PoolUse},
    settings::PoolSettings,
};

/// One device of a pool.
pub(super) struct Member<'a> {
    lab: &'a Lab,
    provider: &'a Arc<dyn Provider>,
    name: &'a str,
    pool: &'a PoolSettings,
    number: u32,
}

impl Lab {
    pub(super) fn pool_members<'a>(&'a self, provider: &'a Arc<dyn Provider>) -> Vec<Member<'a>> {
        let own = self.settings.pools.iter().filter(|(_, pool)| provider.copies() == Some(pool.platform));
        let members = |(name, pool): (&'a String, &'a PoolSettings)| {
            (1..=pool.size.into()).map(move |number| Member { lab: self, provider, name, pool, number })
        };
        own.flat_map(members).collect()
    }

    pub(crate) fn pool_diagnoses(&self) -> Vec<Diagnosis> {
        let diagnose = |(name, pool): (&String, &PoolSettings)| {
            let title = format!("pool {name}");
            let is_served = self.providers.iter().any(|provider| provider.copies() == Some(pool.platform));
            match self.pool_faults.lock().get(name) {
                _ if !is_served => Diagnosis::problem(
                    &title,
                    format!("this node makes no copies of {} devices", pool.platform),
                    "a pool is of Android emulators or iOS simulators, and its platform must be in `node.platforms`",
                ),
                Some(error) => Diagnosis::failed(&title, error.clone()),
                None => Diagnosis::ok(&title, format!("{} copies of {}", pool.size, pool.template)),
            }
        };
        self.settings.pools.iter().map(diagnose).collect()
    }
}

impl Member<'_> {
    /// The copy, which is made if it is not there. What an earlier agent left on it is unknown, so it needs a reset.
    pub(super) async fn make(&self) -> Option<Arc<Device>> {
        let copied = self.provider.copy(&self.pool.template, self.number, &|news| tracing::info!("{news}")).await;
        let id = copied.map_err(|error| self.note_fault(error)).ok()?;
        self.lab.discover(self.provider).await;
        let device = self.lab.find(&id)?;
        device.state.lock().pool.get_or_insert_with(|| PoolState { name: self.name.to_owned(), using: PoolUse::Stale });
        Some(device)
    }

    pub(super) async fn keep(&self) {
        let mut changes = self.lab.changes.subscribe();
        loop {
            let Some(device) = self.make().await else {
                sleep(RETRY_AFTER).await;
                continue;
            };
            while self.lab.find(&device.info().id).is_some_and(|listed| Arc::ptr_eq(&listed, &device)) {
                if !self.take_if_due(&device) {
                    timeout(DISCOVERY_INTERVAL, changes.changed()).await.ok();
                } else if !self.reset(&device).await {
                    sleep(RETRY_AFTER).await;
                }
            }
        }
    }

    /// Marks the device as not to be leased, if it is time for its reset and no other agent on this host has it.
    fn take_if_due(&self, device: &Device) -> bool {
        let (mut state, settings) = (device.state.lock(), &self.lab.settings);
        let is_due = match state.pool.as_ref().map(|pool| &pool.using) {
            Some(PoolUse::Stale | PoolUse::Broken(_)) | None => true,
            _ if state.info.status == DeviceStatus::Stopped || state.is_set_aside(settings) => true,
            Some(PoolUse::UsedBy(_)) => state.last_used.elapsed() >= self.pool.reset_after,
            Some(PoolUse::Clean) => false,
        };
        let is_taken = is_due && state.lease_state.current(Instant::now()).is_none() && state.claim(settings).is_ok();
        if is_taken && !matches!(state.pool, Some(PoolState { using: PoolUse::Broken(_), .. })) {
            state.set_pool_use(PoolUse::Stale);
        }
        is_taken
    }

    async fn reset(&self, device: &Device) -> bool {
        self.lab.changes.send_replace(());
        let (mut session, news) = (device.session.lock().await, |news| tracing::info!("{news}"));
        (session.driver, session.installed) = (None, None);
        let work = async {
            self.provider.reset(&device.info().id, &self.pool.template, &news).await?;
            // Only now has the device forgotten the secrets that it was given.
            *session = DeviceSession::default();
            self.lab.discover(self.provider).await;
            device.open(&mut session.driver, &news).await.map(drop)
        };
        let slow = |_| Err(Error::new(Code::DeviceUnavailable, "it took too long"));
        let outcome = timeout(LONGEST_START * 2, work).await.unwrap_or_else(slow);
        let using = outcome.as_ref().map_or_else(|error| PoolUse::Broken(error.message.clone()), |()| PoolUse::Clean);
        let is_clean = outcome.map_err(|error| self.note_fault(error)).is_ok();
        if is_clean {
            self.lab.pool_faults.lock().remove(self.name);
        }
        let mut state = device.state.lock();
        state.set_pool_use(using);
        state.failures = 0;
        drop(state);
        self.lab.changes.send_replace(());
        is_clean
    }

    fn note_fault(&self, error: Error) {
        tracing::warn!(pool = self.name, number = self.number, "{error}");
        self.lab.pool_faults.lock().insert(self.name.to_owned(), error);
    }
}

const RETRY_AFTER: Duration = Duration::from_secs(30);
