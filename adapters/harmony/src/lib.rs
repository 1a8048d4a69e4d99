//! HarmonyOS and OpenHarmony phones, driven through hdc's server and the programs that every phone ships with.
//! Nothing is installed on the phone.
//!
//! Neither hdc nor most of those programs report failure in an exit code, so every command is judged by its output.

mod apps;
mod capabilities;
mod controls;
mod driver;
mod faults;
mod hdc;
mod hilog;
mod input;
mod keyboard;
mod media;
mod permissions;
mod phone;
mod process;
mod profile;
mod provider;
mod proxy;
mod read;
mod tree;
mod undo;
mod watch;

use std::time::Duration;

use serde::Deserialize;

pub use self::{provider::HarmonyProvider, tree::parse_tree};

/// The `[harmony]` table of the settings.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct HarmonySettings {
    pub enabled: bool,
    pub hdc: String,
    pub server_port: u16,
    #[serde(with = "humantime_serde")]
    pub command_timeout: Duration,
    #[serde(with = "humantime_serde")]
    pub install_timeout: Duration,
    #[serde(with = "humantime_serde")]
    pub reconnect_timeout: Duration,
}
