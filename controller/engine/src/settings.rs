//! The `[queue]` section of the settings.

use std::time::Duration;

use serde::Deserialize;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct QueueSettings {
    pub(crate) max_tasks: usize,
    #[serde(with = "humantime_serde")]
    pub(crate) approval_timeout: Duration,
    #[serde(with = "humantime_serde")]
    pub(crate) node_timeout: Duration,
    #[serde(with = "humantime_serde")]
    pub(crate) cancel_timeout: Duration,
    #[serde(with = "humantime_serde")]
    pub(crate) request_timeout: Duration,
    #[serde(with = "humantime_serde")]
    pub(crate) start_grace: Duration,
    #[serde(with = "humantime_serde")]
    pub(crate) local_grace: Duration,
    #[serde(with = "humantime_serde")]
    pub(crate) reconnect_grace: Duration,
    #[serde(with = "humantime_serde")]
    pub(crate) max_hold: Duration,
    #[serde(with = "humantime_serde")]
    pub(crate) planner_timeout: Duration,
}
