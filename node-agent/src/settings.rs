//! The `[node]` section of the settings.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
    time::Duration,
};

use serde::{Deserialize, Deserializer, de::Error as _};
use tapproof_link::{LOCAL, Peer};
use tapproof_plan::policy::{Policy, matches_pattern};
use tapproof_screen::MAX_ELEMENTS;
use tapproof_types::{
    device::{Diagnosis, Platform},
    ids::DeviceId,
};

use crate::RoutingSettings;

#[derive(Clone, Debug, Deserialize)]
pub struct NodeSettings {
    pub platforms: BTreeSet<Platform>,
    pub labels: BTreeSet<String>,
    pub device_labels: BTreeMap<String, BTreeSet<String>>,
    pub controllers: BTreeMap<String, ControllerLimits>,
    #[serde(deserialize_with = "pools")]
    pub pools: BTreeMap<String, PoolSettings>,
    #[serde(with = "humantime_serde")]
    pub read_timeout: Duration,
    #[serde(with = "humantime_serde")]
    pub action_timeout: Duration,
    #[serde(with = "humantime_serde")]
    pub keep_warm: Duration,
    pub set_aside_after: u32,
    #[serde(with = "humantime_serde")]
    pub keep_spool: Duration,
    #[serde(with = "humantime_serde")]
    pub delivery_timeout: Duration,
    pub keep_builds: usize,
    #[serde(deserialize_with = "element_limit")]
    pub max_elements: usize,
    pub screenshot_side: u32,
    pub lock_dir: PathBuf,
    pub device_proxy: RoutingSettings,
}

/// What the owner lends to one controller. Empty lists add no limit.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ControllerLimits {
    pub devices: Vec<String>,
    pub allowed_apps: Vec<String>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PoolSettings {
    pub platform: Platform,
    /// An AVD's name, or a simulator's name or UDID.
    pub template: String,
    pub size: u8,
    /// How long a device that has been used may be free before it is reset.
    #[serde(with = "humantime_serde", default = "one_minute")]
    pub reset_after: Duration,
}

impl NodeSettings {
    /// Once the owner has listed any controller, one that is not listed gets nothing.
    pub(crate) fn lends(&self, device: &DeviceId, controller: &Peer) -> bool {
        let Some(ControllerLimits { devices, .. }) = self.limits(controller) else {
            return self.unlisted(controller).is_none();
        };
        devices.is_empty() || devices.iter().any(|pattern| matches_pattern(pattern, device.as_str()))
    }

    /// The owner's policy, and the same again with this controller's own list of apps.
    pub(crate) fn policies(&self, owner: &Policy, controller: &Peer) -> Vec<Policy> {
        let narrowed =
            |limits: &ControllerLimits| Policy { allowed_apps: limits.allowed_apps.clone(), ..owner.clone() };
        std::iter::once(owner.clone()).chain(self.limits(controller).map(narrowed)).collect()
    }

    /// Why this controller gets nothing, if that is so. The daemon's own agent serves its daemon without an entry.
    pub(crate) fn unlisted(&self, controller: &Peer) -> Option<Diagnosis> {
        let name = &controller.name;
        (!self.controllers.is_empty() && name != LOCAL && self.limits(controller).is_none()).then(|| {
            Diagnosis::problem(
                "controllers",
                format!("the node lends nothing to {name}, which is not in its [node.controllers]"),
                format!("its owner can add `\"{name}\" = {{}}` there, with any limits"),
            )
        })
    }

    /// The limits under the controller's own name, or else under its invite's name, since the second to join as `ci` is
    /// called `ci-2`.
    fn limits(&self, controller: &Peer) -> Option<&ControllerLimits> {
        std::iter::once(&controller.name).chain(&controller.invite).find_map(|name| self.controllers.get(name))
    }
}

fn element_limit<'de, D: Deserializer<'de>>(deserializer: D) -> Result<usize, D::Error> {
    let limit = usize::deserialize(deserializer)?;
    let refusal = || D::Error::custom(format!("it must be from 1 to {MAX_ELEMENTS}, the most that a judge reads"));
    (1..=MAX_ELEMENTS).contains(&limit).then_some(limit).ok_or_else(refusal)
}

fn one_minute() -> Duration {
    Duration::from_secs(60)
}

/// A copy is known by its template and its number, so two pools of one template would fight over their devices.
fn pools<'de, D: Deserializer<'de>>(deserializer: D) -> Result<BTreeMap<String, PoolSettings>, D::Error> {
    let (pools, mut seen) = (BTreeMap::<String, PoolSettings>::deserialize(deserializer)?, BTreeSet::new());
    match pools.values().find(|pool| !seen.insert((pool.platform, pool.template.clone()))) {
        Some(pool) => Err(D::Error::custom(format!("two pools have the template {:?}", pool.template))),
        None => Ok(pools),
    }
}
