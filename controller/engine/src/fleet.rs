//! What the controller knows of its nodes and their devices. It knows nothing of tasks, links or clocks.

use std::collections::{BTreeMap, BTreeSet};

use tapproof_client::api::Device;
use tapproof_protocol::Inventory;
use tapproof_screen::text::printable;
use tapproof_types::{
    device::{DeviceInfo, DeviceStatus, Platform},
    error::{Code, Error},
    ids::AppId,
};

use crate::{
    clock::Moment,
    want::{DeviceKey, Want},
};

#[derive(Default)]
pub(crate) struct Fleet {
    slots: BTreeMap<DeviceKey, Slot>,
    nodes: BTreeMap<String, Standing>,
    /// The paired nodes whose devices are not known.
    absent: BTreeSet<String>,
    /// The absent nodes that are expected to reconnect, since the daemon has only just started.
    awaited: BTreeSet<String>,
}

pub(crate) struct Slot {
    pub(crate) device: Device,
    pub(crate) presence: Presence,
    /// Set when the node has just said that the device is busy. It lasts until the node's next inventory, or this
    /// moment.
    refused: Option<(String, Moment)>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Presence {
    Connected,
    Draining,
    /// The link is lost. The node's devices stay known for a while, since it may come back.
    Lost {
        since: Moment,
    },
}

pub(crate) struct Standing {
    pub(crate) presence: Presence,
    pub(crate) labels: BTreeSet<String>,
    /// More of its devices may be about to appear.
    pub(crate) is_listing: bool,
}

impl Fleet {
    /// Notes that a node is expected to connect. It is called at startup for each paired node.
    pub(crate) fn expect(&mut self, node: String) {
        self.absent.insert(node.clone());
        self.awaited.insert(node);
    }

    pub(crate) fn awaited(&self) -> impl Iterator<Item = &str> {
        self.awaited.iter().map(String::as_str)
    }

    pub(crate) fn stop_awaiting(&mut self, node: &str) {
        self.awaited.remove(node);
    }

    /// The nodes that are lost or awaited.
    pub(crate) fn away(&self) -> Vec<String> {
        let lost = self.nodes.iter().filter(|(_, standing)| matches!(standing.presence, Presence::Lost { .. }));
        lost.map(|(node, _)| node).chain(&self.awaited).cloned().collect()
    }

    /// `invited` are the labels of the node's invite.
    pub(crate) fn update(&mut self, node: &str, invited: &BTreeSet<String>, inventory: Inventory) {
        self.forget(node);
        let presence = if inventory.draining { Presence::Draining } else { Presence::Connected };
        self.nodes.insert(
            node.to_owned(),
            Standing { presence, labels: invited | &inventory.labels, is_listing: inventory.is_listing },
        );
        inventory.devices.into_iter().for_each(|info| self.put(node, info));
    }

    /// Adds or replaces one device of a known node.
    pub(crate) fn put(&mut self, node: &str, mut info: DeviceInfo) {
        let Some(standing) = self.nodes.get(node) else { return };
        info.labels.extend(standing.labels.iter().cloned());
        let device = Device { node: node.to_owned(), info };
        self.slots.insert(DeviceKey::of(&device), Slot { device, presence: standing.presence, refused: None });
    }

    /// A node that said it was stopping is not waited for.
    pub(crate) fn lose(&mut self, node: &str, now: Moment) {
        let Some(standing) = self.nodes.get_mut(node).filter(|standing| standing.presence == Presence::Connected)
        else {
            if self.nodes.contains_key(node) {
                self.forget(node);
                self.absent.insert(node.to_owned());
            }
            return;
        };
        standing.presence = Presence::Lost { since: now };
        for slot in self.slots.values_mut().filter(|slot| slot.device.node == node) {
            slot.presence = standing.presence;
        }
    }

    pub(crate) fn forget(&mut self, node: &str) {
        self.nodes.remove(node);
        self.absent.remove(node);
        self.awaited.remove(node);
        self.slots.retain(|key, _| key.node != node);
    }

    /// Forgets refusals that have run out, and nodes that were lost before `lost_before`.
    pub(crate) fn expire(&mut self, now: Moment, lost_before: Moment) {
        let is_gone = |presence| matches!(presence, Presence::Lost { since } if since < lost_before);
        self.absent.extend(self.nodes.extract_if(.., |_, standing| is_gone(standing.presence)).map(|(node, _)| node));
        self.slots.retain(|_, slot| {
            slot.refused.take_if(|(_, until)| *until <= now);
            !is_gone(slot.presence)
        });
    }

    pub(crate) fn note_refusal(&mut self, key: &DeviceKey, why: String, until: Moment) {
        if let Some(slot) = self.slots.get_mut(key) {
            slot.refused = Some((why, until));
        }
    }

    /// Our own lease has ended, though the inventory that says so may still be on its way.
    pub(crate) fn note_released(&mut self, key: &DeviceKey) {
        let info = self.slots.get_mut(key).map(|slot| &mut slot.device.info);
        if let Some(info) = info.filter(|info| info.status == DeviceStatus::Busy) {
            (info.status, info.note) = (DeviceStatus::Ready, None);
        }
    }

    pub(crate) fn standing(&self, node: &str) -> Option<&Standing> {
        self.nodes.get(node)
    }

    pub(crate) fn slot(&self, key: &DeviceKey) -> Option<&Slot> {
        self.slots.get(key)
    }

    pub(crate) fn slots(&self) -> impl Iterator<Item = (&DeviceKey, &Slot)> + Clone {
        self.slots.iter()
    }

    /// Makes a want definite: a bare id gets its node, and a want with neither id nor platform gets a platform.
    /// `usual` is the platform to assume when the app does not tell.
    pub(crate) fn settle(&self, want: Want, app: Option<&AppId>, usual: Option<Platform>) -> Result<Want, Error> {
        if want.is_vague() {
            let platform = app.filter(|app| is_web(app)).map(|_| Platform::Web).or(usual);
            return Ok(Want { platform: Some(platform.map_or_else(|| self.only_platform(&want), Ok)?), ..want });
        }
        if want.id.is_none() || want.node.is_some() {
            return Ok(want);
        }
        let described = || self.slots.values().filter(|slot| want.describes(&slot.device));
        let any_connected = described().any(|slot| slot.presence == Presence::Connected);
        let found: Vec<_> = described().filter(|slot| !any_connected || slot.presence == Presence::Connected).collect();
        match found.as_slice() {
            [] => Ok(want),
            [only] => Ok(Want { node: Some(only.device.node.clone()), ..want }),
            several => {
                let names = listing(several.iter().map(|slot| slot.device.full_name()));
                Err(Error::new(Code::InvalidRequest, format!("several nodes have a {want}: {names}"))
                    .hint("name it as NODE/ID"))
            }
        }
    }

    /// The platform is never guessed to be mock, web or desktop: a plan meant for a phone must not come back verified
    /// from one.
    fn only_platform(&self, want: &Want) -> Result<Platform, Error> {
        let platforms = |keep: &dyn Fn(&Slot) -> bool| -> BTreeSet<Platform> {
            self.slots.values().filter(|slot| keep(slot)).map(|slot| slot.device.info.platform).collect()
        };
        let is_real = |slot: &Slot| {
            want.describes(&slot.device)
                && !matches!(slot.device.info.platform, Platform::Mock | Platform::Web | Platform::Desktop)
        };
        let working = platforms(&|slot| is_real(slot) && slot.could_work());
        let present = if working.is_empty() { platforms(&is_real) } else { working };
        if let (Some(&only), 1) = (present.first(), present.len()) {
            return Ok(only);
        }
        let choices = listing(platforms(&|_| true).iter().map(Platform::to_string));
        let message = format!("no platform or device is named; the platforms here: {choices}{}", self.absent_nodes());
        Err(Error::new(Code::InvalidRequest, message)
            .hint("set `platform` or `device_id`, or pass --platform or --device"))
    }

    /// The end of a message that says what is missing. It is empty if every paired node is known.
    pub(crate) fn absent_nodes(&self) -> String {
        if self.absent.is_empty() {
            return String::new();
        }
        format!("; paired but not connected: {}", listing(self.absent.iter().map(|node| format!("node {node}"))))
    }

    /// Why nothing can meet this want, and what there is instead.
    pub(crate) fn explain_absence(&self, want: &Want) -> Error {
        let unavailable = |message: String| Error::new(Code::DeviceUnavailable, message + &self.absent_nodes());
        let described: Vec<_> = self.slots.values().filter(|slot| want.describes(&slot.device)).collect();
        if described.is_empty() {
            let all = listing(self.slots.values().filter(|slot| !slot.device.info.is_spare).map(Slot::summary));
            return unavailable(format!("there is no {want}; the devices here: {all}"))
                .hint("`tapproof doctor` checks the drivers, and `tapproof nodes` lists the paired machines");
        }
        let error =
            unavailable(format!("no {want} can be used: {}", listing(described.iter().map(|slot| slot.summary()))));
        match described.iter().find(|slot| slot.device.info.status == DeviceStatus::Stopped) {
            Some(slot) => error.hint(format!("`tapproof boot {}` starts it", printable(&slot.device.full_name()))),
            None => error.hint("`tapproof doctor` may say how to fix that"),
        }
    }
}

impl Slot {
    /// Whether waiting could get this device: it works, and its node has not said that it is stopping.
    pub(crate) fn could_work(&self) -> bool {
        self.presence != Presence::Draining
            && matches!(self.device.info.status, DeviceStatus::Ready | DeviceStatus::Busy)
    }

    /// Whether its node would lease it now.
    pub(crate) fn is_ready(&self) -> bool {
        self.presence == Presence::Connected && self.device.info.status == DeviceStatus::Ready && self.refused.is_none()
    }

    /// What the node says about this device: who is using it, or what is wrong.
    pub(crate) fn note(&self) -> Option<String> {
        self.refused.as_ref().map(|(why, _)| why).or(self.device.info.note.as_ref()).map(|note| printable(note))
    }

    fn summary(&self) -> String {
        let info = &self.device.info;
        let state = match (self.presence, self.note()) {
            (Presence::Draining, _) => "its node is stopping".to_owned(),
            (Presence::Lost { .. }, _) => "its node is out of reach".to_owned(),
            (Presence::Connected, Some(note)) => format!("{}: {note}", info.status),
            (Presence::Connected, None) => info.status.to_string(),
        };
        let labels: String = info.labels.iter().map(|label| format!(", {label}")).collect();
        printable(&format!("{} ({}{labels}, {state})", self.device.full_name(), info.platform))
    }
}

pub(crate) fn is_web(app: &AppId) -> bool {
    let scheme = app.as_str().split_once("://").map(|(scheme, _)| scheme.to_ascii_lowercase());
    matches!(scheme.as_deref(), Some("http" | "https"))
}

/// Lists the first few items, and says how many more there are.
pub(crate) fn listing(items: impl Iterator<Item = String>) -> String {
    const SHOWN: usize = 8;
    let mut items = items.fuse();
    let shown = items.by_ref().take(SHOWN).collect::<Vec<_>>().join(", ");
    match items.count() {
        _ if shown.is_empty() => "none".to_owned(),
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}
