//! The mock phones of one node, and the settings that make them.

use std::{path::PathBuf, sync::Arc};

use async_trait::async_trait;
use parking_lot::Mutex;
use serde::Deserialize;
use tapproof_driver::{Driver, Progress, Provider};
use tapproof_types::{
    device::{DeviceInfo, DeviceKind, DeviceStatus, Diagnosis, Platform},
    error::{Code, Error},
    ids::DeviceId,
};

use crate::{Fault, Phone, driver::MockDriver, phone::PORTRAIT};

/// The `[mock]` section.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct MockSettings {
    pub devices: u16,
    pub faults: Vec<DeviceFault>,
    /// Empty keeps no file.
    pub record_dir: PathBuf,
    /// With 0, the phones cannot record video.
    pub video_bytes: u32,
}

/// An entry of `mock.faults`: `FAULT` for every phone, or `ID: FAULT` for one.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct DeviceFault {
    device: Option<String>,
    fault: Fault,
}

/// Clones share their phones.
#[derive(Clone)]
pub struct MockProvider {
    phones: Arc<Mutex<Vec<(DeviceId, Phone)>>>,
    settings: MockSettings,
}

impl MockProvider {
    pub fn new(settings: MockSettings) -> Self {
        let ids = (1..=settings.devices).filter_map(|number| format!("{ID_PREFIX}{number}").parse().ok());
        let provider = Self { phones: Arc::default(), settings };
        ids.for_each(|id| provider.add(id));
        provider
    }

    fn add(&self, id: DeviceId) {
        let MockSettings { record_dir, faults, .. } = &self.settings;
        let phone = Phone::new((!record_dir.as_os_str().is_empty()).then(|| record_dir.join(format!("{id}.jsonl"))));
        let is_meant = |entry: &&DeviceFault| entry.device.as_ref().is_none_or(|device| device == id.as_str());
        faults.iter().filter(is_meant).for_each(|entry| phone.misbehave(entry.fault.clone()));
        self.phones.lock().push((id, phone));
    }

    /// The handle by which a test watches and disturbs a phone.
    ///
    /// # Panics
    /// If there is no such phone.
    pub fn phone(&self, id: &str) -> Phone {
        self.find(id).unwrap_or_else(|error| panic!("{error}"))
    }

    fn find(&self, id: &str) -> Result<Phone, Error> {
        let found = self.phones.lock().iter().find(|(known, _)| known.as_str() == id).map(|(_, phone)| phone.clone());
        let missing = || Error::new(Code::DeviceUnavailable, format!("there is no mock phone {id}"));
        found.ok_or_else(|| missing().hint("`mock.devices` sets how many there are"))
    }
}

#[async_trait]
impl Provider for MockProvider {
    async fn devices(&self) -> Vec<DeviceInfo> {
        let describe = |(id, _): &(DeviceId, Phone)| DeviceInfo {
            id: id.clone(),
            platform: Platform::Mock,
            name: "Mock Phone".to_owned(),
            kind: DeviceKind::Virtual,
            status: DeviceStatus::Ready,
            model: Some("MockPhone1".to_owned()),
            os_version: Some("1.0".to_owned()),
            screen: PORTRAIT,
            note: None,
            labels: Default::default(),
            is_spare: false,
        };
        self.phones.lock().iter().filter(|(_, phone)| phone.reach().is_ok()).map(describe).collect()
    }

    async fn open(&self, device: &DeviceId, _progress: &Progress) -> Result<Box<dyn Driver>, Error> {
        let phone = self.find(device.as_str())?;
        drop(phone.reach()?);
        Ok(Box::new(MockDriver::new(phone, self.settings.video_bytes)))
    }

    fn copies(&self) -> Option<Platform> {
        Some(Platform::Mock)
    }

    async fn copy(&self, template: &str, number: u32, _progress: &Progress) -> Result<DeviceId, Error> {
        self.find(template)?;
        let id = format!("{template}-copy-{number}");
        let id: DeviceId = id.parse().map_err(|_| Error::new(Code::InvalidRequest, format!("{id} is no device id")))?;
        if self.find(id.as_str()).is_err() {
            self.add(id.clone());
        }
        Ok(id)
    }

    async fn reset(&self, device: &DeviceId, _template: &str, _progress: &Progress) -> Result<(), Error> {
        self.find(device.as_str())?.reach()?.reset();
        Ok(())
    }

    async fn doctor(&self) -> Vec<Diagnosis> {
        vec![Diagnosis::ok("mock", format!("built-in phones: {}", self.phones.lock().len()))]
    }
}

impl Default for MockSettings {
    fn default() -> Self {
        Self { devices: 1, faults: Vec::new(), record_dir: PathBuf::new(), video_bytes: 0 }
    }
}

impl TryFrom<String> for DeviceFault {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let Some((device, fault)) = text.split_once(':') else {
            return Ok(Self { device: None, fault: text.parse()? });
        };
        if device.strip_prefix(ID_PREFIX).is_none_or(|number| number.parse::<u16>().is_err()) {
            return Err(format!("`{device}` is not a mock phone's id, such as {ID_PREFIX}1"));
        }
        Ok(Self { device: Some(device.to_owned()), fault: fault.parse()? })
    }
}

const ID_PREFIX: &str = "mock-device-";
