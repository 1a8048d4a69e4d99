//! Which device will do for a task, and which devices a set of such wants can have at once.

use std::{collections::BTreeSet, fmt};

use serde::{Deserialize, Serialize};
use tapproof_client::api::Device;
use tapproof_plan::DeviceRequest;
use tapproof_screen::text::quote;
use tapproof_types::{
    device::{DeviceKind, Platform},
    ids::DeviceId,
};

/// Names a device across nodes. Its order is the one in which leases are taken.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct DeviceKey {
    pub(crate) node: String,
    pub(crate) id: DeviceId,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Want {
    pub(crate) node: Option<String>,
    pub(crate) id: Option<String>,
    pub(crate) platform: Option<Platform>,
    pub(crate) labels: BTreeSet<String>,
    /// A physical device would need an approval that the task does not have.
    pub(crate) virtual_only: bool,
    pub(crate) takes_spare: bool,
    /// Devices that have refused this task.
    pub(crate) avoid: BTreeSet<DeviceKey>,
}

impl Want {
    pub(crate) fn new(request: &DeviceRequest) -> Self {
        let (node, id) = match request.device_id.as_deref().map(|name| (name, name.rsplit_once('/'))) {
            Some((_, Some((node, id)))) => (Some(node.to_owned()), Some(id.to_owned())),
            Some((id, None)) => (None, Some(id.to_owned())),
            None => (None, None),
        };
        Self { node, id, platform: request.platform, labels: request.labels.clone(), ..Self::default() }
    }

    pub(crate) fn named(name: &str) -> Self {
        Self::new(&DeviceRequest { device_id: Some(name.to_owned()), ..DeviceRequest::default() })
    }

    pub(crate) fn is_vague(&self) -> bool {
        self.id.is_none() && self.platform.is_none()
    }

    /// Whether the request describes this device, whatever state it is in.
    pub(crate) fn describes(&self, device: &Device) -> bool {
        self.id.as_ref().is_none_or(|id| id == device.info.id.as_str())
            && self.node.as_ref().is_none_or(|node| *node == device.node)
            && self.platform.is_none_or(|platform| platform == device.info.platform)
            && self.labels.is_subset(&device.info.labels)
            && (!device.info.is_spare || self.takes_spare || self.id.is_some())
    }

    pub(crate) fn accepts(&self, key: &DeviceKey, device: &Device) -> bool {
        self.describes(device)
            && (!self.virtual_only || device.info.kind == DeviceKind::Virtual)
            && !self.avoid.contains(key)
    }
}

impl DeviceKey {
    /// Parses `NODE/ID`.
    pub(crate) fn named(name: &str) -> Option<Self> {
        let (node, id) = name.rsplit_once('/')?;
        Some(Self { node: node.to_owned(), id: id.parse().ok()? })
    }

    pub(crate) fn of(device: &Device) -> Self {
        Self { node: device.node.clone(), id: device.info.id.clone() }
    }
}

impl fmt::Display for DeviceKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.node, self.id)
    }
}

impl fmt::Display for Want {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(platform) = self.platform {
            write!(f, "{platform} ")?;
        }
        f.write_str("device")?;
        match (&self.node, &self.id) {
            (Some(node), Some(id)) => write!(f, " {}", quote(&format!("{node}/{id}")))?,
            (None, Some(id)) => write!(f, " {}", quote(id))?,
            (_, None) => {}
        }
        if !self.labels.is_empty() {
            write!(f, " labelled {}", self.labels.iter().map(|label| quote(label)).collect::<Vec<_>>().join(", "))?;
        }
        Ok(())
    }
}

/// Gives as many wants as possible a device of their own, from each one's candidates in order of preference.
pub(crate) fn share_out<T: Copy + PartialEq>(candidates: &[Vec<T>]) -> Vec<Option<T>> {
    let mut chosen = vec![None; candidates.len()];
    for want in 0..candidates.len() {
        find_room(want, candidates, &mut chosen, &mut Vec::new());
    }
    chosen
}

/// Takes a device that nobody has, or else one whose taker can move to another.
fn find_room<T: Copy + PartialEq>(
    want: usize,
    candidates: &[Vec<T>],
    chosen: &mut [Option<T>],
    tried: &mut Vec<T>,
) -> bool {
    if let Some(&spare) = candidates[want].iter().find(|&&device| !chosen.contains(&Some(device))) {
        chosen[want] = Some(spare);
        return true;
    }
    for &device in &candidates[want] {
        if tried.contains(&device) {
            continue;
        }
        tried.push(device);
        let taker = chosen.iter().position(|&taken| taken == Some(device));
        if taker.is_some_and(|taker| find_room(taker, candidates, chosen, tried)) {
            chosen[want] = Some(device);
            return true;
        }
    }
    false
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_want_that_any_device_suits_makes_way_for_a_particular_one() {
        assert_eq!(share_out(&[vec![1, 2, 3], vec![1, 2], vec![1]]), [Some(3), Some(2), Some(1)]);
    }

    #[test]
    fn no_device_is_given_twice() {
        assert_eq!(share_out(&[vec![1], vec![1], vec![]]), [Some(1), None, None]);
    }
}
