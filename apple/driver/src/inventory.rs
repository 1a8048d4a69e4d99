//! Which devices there are. Xcode's tools take a good part of a second to say, so their answer is kept for a while.

use std::time::Duration;

use futures_util::future::join_all;
use tapproof_model::{
    device::{DeviceInfo, DeviceKind, DeviceStatus, Platform},
    error::{Code, Error},
    ids::DeviceId,
};
use tokio::{
    sync::Mutex,
    time::{Instant, timeout},
};

use crate::{
    IosSettings,
    phone::{self, Known, Phone},
    simulator,
    usbmux::Usbmux,
    xcode::Xcode,
};

pub(crate) struct Inventory {
    pub settings: IosSettings,
    kept: Mutex<Kept>,
}

#[derive(Clone)]
pub(crate) struct Device {
    pub info: DeviceInfo,
    pub kind: Kind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Simulator,
    Phone {
        /// devicectl can install and launch on it.
        is_managed: bool,
    },
    /// Only the settings know of it, by the URL of its WebDriverAgent.
    Remote,
}

#[derive(Default)]
struct Kept {
    xcode: Option<Xcode>,
    listed_at: Option<Instant>,
    simulators: Vec<DeviceInfo>,
    known: Vec<Known>,
    devices: Vec<Device>,
}

impl Inventory {
    pub(crate) fn new(settings: IosSettings) -> Self {
        Self { settings, kept: Mutex::default() }
    }

    pub(crate) async fn xcode(&self) -> Result<Xcode, Error> {
        let kept = self.kept.lock().await.xcode.clone();
        match kept {
            Some(xcode) => Ok(xcode),
            None => Xcode::find(&self.settings).await,
        }
    }

    pub(crate) async fn devices(&self) -> Vec<Device> {
        self.no_older_than(self.settings.list_interval).await
    }

    /// Asks the tools again.
    pub(crate) async fn refresh(&self) -> Vec<Device> {
        self.no_older_than(Duration::ZERO).await
    }

    /// The device as it is now.
    pub(crate) async fn find(&self, id: &DeviceId) -> Result<Device, Error> {
        let found = self.refresh().await.into_iter().find(|device| device.info.id == *id);
        found.ok_or_else(|| Error::new(Code::DeviceUnavailable, format!("there is no iOS device {id}")))
    }

    async fn no_older_than(&self, age: Duration) -> Vec<Device> {
        let mut kept = self.kept.lock().await;
        if self.settings.enabled && kept.listed_at.is_none_or(|listed| listed.elapsed() >= age) {
            self.list(&mut kept).await;
        }
        kept.devices.clone()
    }

    /// A tool that fails once leaves its last answer standing, since a device that drops out loses its runner.
    async fn list(&self, kept: &mut Kept) {
        if kept.xcode.is_none() {
            kept.xcode = Xcode::find(&self.settings).await.ok();
        }
        let Kept { xcode, simulators, known, .. } = kept;
        let list_simulators = async {
            let Some(xcode) = xcode.as_ref() else { return };
            match simulator::list(xcode).await {
                Ok(listed) => *simulators = listed,
                Err(error) => tracing::debug!(%error, "simulators were not listed"),
            }
        };
        let ((), mut devices) = tokio::join!(list_simulators, self.phones(xcode.as_ref(), known));
        devices.extend(simulators.iter().map(|info| Device { info: info.clone(), kind: Kind::Simulator }));
        for id in self.settings.attached().into_keys() {
            let is_plugged_in_here = self.settings.wda_urls.get(&id).is_some_and(|url| url.starts_with("usbmux:"));
            if !is_plugged_in_here && devices.iter().all(|device| device.info.id != id) {
                devices.push(Device { info: physical(id, &Known::default(), None), kind: Kind::Remote });
            }
        }
        (kept.devices, kept.listed_at) = (devices, Some(Instant::now()));
    }

    /// usbmuxd says at once which phones are there; devicectl is run only if there are some.
    async fn phones(&self, xcode: Option<&Xcode>, known: &mut Vec<Known>) -> Vec<Device> {
        let listed = timeout(Duration::from_secs(3), Usbmux::new(&self.settings).list()).await;
        let mut attachments = listed.ok().and_then(Result::ok).unwrap_or_default();
        attachments.sort_by_key(|phone| (phone.udid.clone(), !phone.is_usb));
        attachments.dedup_by_key(|phone| phone.udid.clone());
        if let Some(xcode) = xcode.filter(|_| !attachments.is_empty()) {
            match phone::list(xcode).await {
                Ok(listed) => *known = listed,
                Err(error) => tracing::debug!(%error, "devicectl did not list phones"),
            }
        }
        let (known, unknown) = (&*known, &Known::default());
        let describe = attachments.iter().map(|attachment| async move {
            let udid: DeviceId = attachment.udid.parse().ok()?;
            let known = known.iter().find(|known| known.udid == attachment.udid).unwrap_or(unknown);
            let is_attached = self.settings.wda_urls.contains_key(&udid);
            let phone = xcode.map(|xcode| Phone { xcode: xcode.clone(), udid: udid.clone() });
            let obstacle = match phone {
                _ if !attachment.is_usb && !is_attached => Some("it is only on Wi-Fi: plug it in"),
                _ if known.obstacle.is_some() => known.obstacle,
                Some(phone) if known.is_managed && phone.is_locked().await => Some(phone::LOCKED),
                None if !is_attached => Some(NO_XCODE),
                _ => None,
            };
            Some(Device { info: physical(udid, known, obstacle), kind: Kind::Phone { is_managed: known.is_managed } })
        });
        join_all(describe).await.into_iter().flatten().collect()
    }
}

fn physical(id: DeviceId, known: &Known, obstacle: Option<&str>) -> DeviceInfo {
    DeviceInfo {
        platform: Platform::Ios,
        name: known.name.clone().unwrap_or_else(|| "iOS device".to_owned()),
        kind: DeviceKind::Physical,
        status: if obstacle.is_some() { DeviceStatus::Unavailable } else { DeviceStatus::Ready },
        model: known.model.clone(),
        os_version: known.os_version.clone(),
        screen: Default::default(),
        note: obstacle.map(|note| note.replace("UDID", id.as_str())),
        labels: Default::default(),
        id,
    }
}

const NO_XCODE: &str =
    r#"there is no Xcode here: start WebDriverAgent on it yourself, and put "UDID" = "usbmux:8100" in [ios.wda_urls]"#;
