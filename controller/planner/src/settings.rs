//! The `[planner]` section of the settings. It has no key: settings are shown to the daemon.

use std::time::Duration;

use serde::Deserialize;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PlannerSettings {
    pub provider: String,
    pub model: String,
    pub url: String,
    pub max_steps: usize,
    pub max_tokens: u64,
    #[serde(with = "humantime_serde")]
    pub max_duration: Duration,
    pub(crate) max_mistakes: u32,
    pub(crate) reply_tokens: u64,
    pub(crate) screen_bytes: usize,
    #[serde(with = "humantime_serde")]
    pub(crate) request_timeout: Duration,
    pub(crate) attempts: u32,
    #[serde(with = "humantime_serde")]
    pub(crate) max_backoff: Duration,
}
