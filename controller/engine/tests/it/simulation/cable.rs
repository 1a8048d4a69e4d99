//! What lies between a node and its mock phones. Each call takes a beat to get there and a beat to come back, so a
//! strike can fall before an action lands, or between that and its receipt.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use async_trait::async_trait;
use parking_lot::Mutex;
use tapproof_driver::{Driver, Primitive, Progress, Provider, Undelivered};
use tapproof_mock::{MockProvider, Phone};
use tapproof_screen::Screen;
use tapproof_types::{
    device::{Capability, DeviceInfo, Diagnosis, LogEntry},
    error::{Code, Error},
    ids::DeviceId,
};
use tokio::{sync::watch, time::sleep};

use super::BEAT;

#[derive(Clone)]
pub(super) struct Hub {
    pub(super) phones: MockProvider,
    pub(super) meter: Arc<Meter>,
    /// While this is above zero its phones can be opened and read, and no task can begin on them.
    pub(super) breakages: Arc<AtomicUsize>,
}

#[derive(Default)]
pub(super) struct Meter {
    /// Reads and actions, of all phones.
    pub(super) calls: watch::Sender<usize>,
    /// For each payment that went through, the mark of the tap that made it.
    pub(super) payments: Mutex<Vec<Option<usize>>>,
}

struct Cable {
    driver: Box<dyn Driver>,
    phone: Phone,
    hub: Hub,
}

/// The job that an action came from.
pub(super) fn mark_of(primitive: &Primitive) -> Option<usize> {
    match primitive {
        Primitive::Launch { options, .. } => options.args.first()?.parse().ok(),
        Primitive::Tap { hold, .. } => ((*hold)?.as_millis() as usize).checked_sub(1),
        _ => None,
    }
}

#[async_trait]
impl Provider for Hub {
    async fn devices(&self) -> Vec<DeviceInfo> {
        self.phones.devices().await
    }

    async fn open(&self, device: &DeviceId, progress: &Progress) -> Result<Box<dyn Driver>, Error> {
        let driver = self.phones.open(device, progress).await?;
        Ok(Box::new(Cable { driver, phone: self.phones.phone(device.as_str()), hub: self.clone() }))
    }

    async fn doctor(&self) -> Vec<Diagnosis> {
        self.phones.doctor().await
    }
}

impl Meter {
    async fn call(&self) {
        self.calls.send_modify(|calls| *calls += 1);
        sleep(BEAT).await;
    }
}

#[async_trait]
impl Driver for Cable {
    /// Drawing a picture would take longer than all the rest of a play. Screens and logs are blobs too.
    fn capabilities(&self) -> Vec<Capability> {
        self.driver.capabilities().into_iter().filter(|capability| capability.name != "screenshot").collect()
    }

    async fn begin(&mut self) -> Result<(), Error> {
        if self.hub.breakages.load(Ordering::Relaxed) > 0 {
            return Err(Error::new(Code::AdapterUnavailable, "the hub is broken"));
        }
        self.driver.begin().await
    }

    async fn observe(&mut self) -> Result<Screen, Error> {
        self.hub.meter.call().await;
        self.driver.observe().await
    }

    async fn screenshot(&mut self) -> Result<Vec<u8>, Error> {
        Err(tapproof_driver::unsupported("this cable carries no pictures"))
    }

    async fn perform(&mut self, primitive: &Primitive) -> Result<(), Undelivered> {
        self.hub.meter.call().await;
        let before = self.phone.payments();
        let outcome = self.driver.perform(primitive).await;
        self.hub.meter.payments.lock().extend((before..self.phone.payments()).map(|_| mark_of(primitive)));
        sleep(BEAT).await;
        outcome
    }

    async fn logs(&mut self, limit: usize) -> Result<Vec<LogEntry>, Error> {
        self.driver.logs(limit).await
    }

    async fn tidy(&mut self) -> Result<(), Error> {
        self.driver.tidy().await
    }
}
