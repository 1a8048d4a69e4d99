//! The `[ios]` section of the settings. `config/default.toml` describes each key.

use std::{collections::BTreeMap, path::PathBuf, time::Duration};

use serde::Deserialize;
use tapproof_types::ids::DeviceId;

#[derive(Clone, Debug, Deserialize)]
pub struct IosSettings {
    pub enabled: bool,
    pub(crate) backend: Backend,
    pub animations: bool,
    pub xcrun: PathBuf,
    pub developer_dir: String,
    pub applications_dir: PathBuf,
    pub crash_reports_dir: String,
    pub usbmuxd: String,
    #[serde(with = "humantime_serde")]
    pub list_interval: Duration,
    #[serde(with = "humantime_serde")]
    pub boot_timeout: Duration,
    #[serde(with = "humantime_serde")]
    pub start_timeout: Duration,
    #[serde(with = "humantime_serde")]
    pub reply_timeout: Duration,
    #[serde(with = "humantime_serde")]
    pub reconnect_timeout: Duration,
    pub wda_source: String,
    pub wda_url: String,
    pub wda_urls: BTreeMap<DeviceId, String>,
}

/// What drives a simulator's screen. A phone's is always driven by WebDriverAgent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Backend {
    Wda,
    Runner,
}

impl IosSettings {
    /// The WebDriverAgents that someone else keeps running, by device.
    pub(crate) fn attached(&self) -> BTreeMap<DeviceId, String> {
        let lone = "wda".parse().ok().filter(|_| !self.wda_url.is_empty()).map(|id| (id, self.wda_url.clone()));
        lone.into_iter().chain(self.wda_urls.clone()).collect()
    }
}

/// A setting, or where that is empty an environment variable.
pub(crate) fn or_variable(setting: &str, variable: &str) -> Option<String> {
    [Some(setting.to_owned()), std::env::var(variable).ok()].into_iter().flatten().find(|value| !value.is_empty())
}
