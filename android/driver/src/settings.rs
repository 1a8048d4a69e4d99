//! The `[android]` section of the settings. `config/default.toml` describes each key.

use std::{path::PathBuf, time::Duration};

use serde::Deserialize;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AndroidSettings {
    pub enabled: bool,
    pub adb_server: String,
    pub start_server: bool,
    pub sdk: PathBuf,
    pub avd_home: PathBuf,
    pub path: DrivePath,
    pub typing: Typing,
    pub animations: Animations,
    pub emulator_args: Vec<String>,
    #[serde(with = "humantime_serde")]
    pub reconnect_timeout: Duration,
    #[serde(with = "humantime_serde")]
    pub command_timeout: Duration,
    #[serde(with = "humantime_serde")]
    pub install_timeout: Duration,
    #[serde(with = "humantime_serde")]
    pub boot_timeout: Duration,
}

/// How the helper enters ASCII text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Typing {
    Keys,
    SetText,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Animations {
    /// Disabled on emulators, and unchanged on phones.
    Auto,
    Disabled,
    Unchanged,
}

/// How a device is read and touched.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DrivePath {
    /// The helper where it passes its self-test, else the stock programs.
    Auto,
    Helper,
    Stock,
}
