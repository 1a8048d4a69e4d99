//! Which devices there are. Xcode's tools take a good part of a second to say, so their answer is kept for a while,
//! and for much longer while the signs that cost nothing say that it still holds.

use std::{
    path::Path,
    time::{Duration, SystemTime},
};

use futures_util::future::join_all;
use tapproof_types::{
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
    pool::id_of_copy,
    simulator::list::{Entry, list},
    usbmux::{Attachment, Usbmux},
    xcode::Xcode,
};

pub(crate) struct Inventory {
    pub settings: IosSettings,
    kept: Mutex<Kept>,
}

#[derive(Clone)]
pub(crate) struct Device {
    pub info: DeviceInfo,
    /// What Apple's tools know it by. It is the id, except for a [copy](crate::pool).
    pub udid: DeviceId,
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
    checked_at: Option<Instant>,
    /// As they were before the last listing.
    signs: Option<Signs>,
    simulators: Vec<Entry>,
    known: Vec<Known>,
    devices: Vec<Device>,
}

/// What changes when a phone is plugged in or out, or a simulator is made, deleted, renamed, booted or shut down.
#[derive(PartialEq)]
struct Signs {
    phones: Vec<Attachment>,
    files: Vec<SystemTime>,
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
        if self.settings.enabled && kept.checked_at.is_none_or(|checked| checked.elapsed() >= age) {
            let phones = self.attachments().await;
            let signs = changed_at(&kept.simulators).map(|files| Signs { phones: phones.clone(), files });
            // Nothing shows that a phone has been unlocked or paired.
            let awaits_a_phone = kept.devices.iter().any(|it| it.kind != Kind::Simulator && it.info.note.is_some());
            let is_young = kept.listed_at.is_some_and(|listed| listed.elapsed() < age.saturating_mul(QUIET_INTERVALS));
            if !is_young || awaits_a_phone || signs.is_none() || signs != kept.signs {
                kept.signs = signs;
                self.list(&mut kept, &phones).await;
            }
            kept.checked_at = Some(Instant::now());
        }
        kept.devices.clone()
    }

    /// A tool that fails once leaves its last answer standing, since a device that drops out loses its runner.
    async fn list(&self, kept: &mut Kept, phones: &[Attachment]) {
        if kept.xcode.is_none() {
            kept.xcode = Xcode::find(&self.settings).await.ok();
        }
        let Kept { xcode, simulators, known, signs, .. } = kept;
        let list_simulators = async {
            let Some(xcode) = xcode.as_ref() else { return };
            match list(xcode).await {
                Ok(listed) => *simulators = listed,
                Err(error) => {
                    tracing::debug!(%error, "simulators were not listed");
                    *signs = None;
                }
            }
        };
        let ((), mut devices) = tokio::join!(list_simulators, self.phones(xcode.as_ref(), phones, known));
        for Entry { info, .. } in simulators {
            let (udid, id) = (info.id.clone(), id_of_copy(&info.name).unwrap_or_else(|| info.id.clone()));
            devices.push(Device { info: DeviceInfo { id, ..info.clone() }, udid, kind: Kind::Simulator });
        }
        for id in self.settings.attached().into_keys() {
            let is_plugged_in_here = self.settings.wda_urls.get(&id).is_some_and(|url| url.starts_with("usbmux:"));
            if !is_plugged_in_here && devices.iter().all(|device| device.info.id != id) {
                devices.push(Device {
                    info: physical(id.clone(), &Known::default(), None),
                    udid: id,
                    kind: Kind::Remote,
                });
            }
        }
        (kept.devices, kept.listed_at) = (devices, Some(Instant::now()));
    }

    /// usbmuxd says at once which phones are there.
    async fn attachments(&self) -> Vec<Attachment> {
        let listed = timeout(Duration::from_secs(3), Usbmux::new(&self.settings).list()).await;
        let mut attachments = listed.ok().and_then(Result::ok).unwrap_or_default();
        attachments.sort_by_key(|phone| (phone.udid.clone(), !phone.is_usb));
        attachments.dedup_by_key(|phone| phone.udid.clone());
        attachments
    }

    async fn phones(&self, xcode: Option<&Xcode>, attachments: &[Attachment], known: &mut Vec<Known>) -> Vec<Device> {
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
            let phone = xcode.map(|xcode| Phone::new(xcode.clone(), udid.clone()));
            let obstacle = match phone {
                _ if !attachment.is_usb && !is_attached => Some("it is only on Wi-Fi: plug it in"),
                _ if known.obstacle.is_some() => known.obstacle,
                Some(phone) if known.is_managed && phone.is_locked().await => Some(phone::LOCKED),
                None if !is_attached => Some(NO_XCODE),
                _ => None,
            };
            Some(Device {
                info: physical(udid.clone(), known, obstacle),
                udid,
                kind: Kind::Phone { is_managed: known.is_managed },
            })
        });
        join_all(describe).await.into_iter().flatten().collect()
    }
}

/// When each simulator's state last changed, and the folder that holds them all. `None` if that cannot be told.
fn changed_at(simulators: &[Entry]) -> Option<Vec<SystemTime>> {
    let folder = simulators.first()?.state_file.as_deref()?.ancestors().nth(2);
    let modified = |path: Option<&Path>| path?.metadata().ok()?.modified().ok();
    simulators.iter().map(|entry| entry.state_file.as_deref()).chain([folder]).map(modified).collect()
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
        is_spare: false,
        id,
    }
}

/// With no sign of a change, the tools are asked only once in so many intervals.
const QUIET_INTERVALS: u32 = 12;
const NO_XCODE: &str =
    r#"there is no Xcode here: start WebDriverAgent on it yourself, and put "UDID" = "usbmux:8100" in [ios.wda_urls]"#;
