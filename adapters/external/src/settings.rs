//! The `[external]` section of the settings.

use std::{collections::BTreeMap, path::PathBuf, time::Duration};

use serde::Deserialize;
use tapproof_types::{
    device::{DeviceKind, Platform},
    ids::DeviceId,
};

#[derive(Clone, Debug, Deserialize)]
pub struct ExternalSettings {
    #[serde(flatten)]
    pub limits: Limits,
    pub(crate) adapters: BTreeMap<DeviceId, AdapterSettings>,
}

/// How long an adapter may take, and how much it may say.
#[derive(Clone, Copy, Debug, Deserialize)]
pub struct Limits {
    #[serde(with = "humantime_serde")]
    pub start_timeout: Duration,
    #[serde(with = "humantime_serde")]
    pub read_timeout: Duration,
    #[serde(with = "humantime_serde")]
    pub action_timeout: Duration,
    #[serde(with = "humantime_serde")]
    pub shutdown_timeout: Duration,
    #[serde(with = "humantime_serde")]
    pub clock_skew: Duration,
    pub max_line_bytes: usize,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct AdapterSettings {
    pub command: Vec<String>,
    pub platform: Platform,
    /// Policy is laxer on a virtual device, so this is the owner's to say and never the adapter's.
    pub kind: Option<DeviceKind>,
    /// The id that the adapter must report, where that is not the entry's own name.
    pub device_id: Option<String>,
    pub dir: Option<PathBuf>,
    #[serde(default)]
    pub env: BTreeMap<String, String>,
}
