//! The arguments that tools of several modules take.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use tapproof_plan::DeviceRequest;
use tapproof_types::device::Platform;

use crate::server::McpSettings;

#[derive(Deserialize, JsonSchema)]
pub(crate) struct WhichDevice {
    /// ID or NODE/ID; else the one you hold
    device_id: Option<String>,
    #[schemars(with = "Option<String>", extend("enum" = Platform::WORDS))]
    platform: Option<Platform>,
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct WhichTask {
    /// From run_task
    pub(crate) task_id: String,
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct Wait {
    /// For the verdict; 20000
    wait_ms: Option<u64>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Screenshot {
    pub(crate) include_screenshot: bool,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct FullRecord {
    /// The whole record, with the plan and every step
    pub(crate) full: bool,
}

impl WhichDevice {
    pub(crate) fn request(self) -> DeviceRequest {
        DeviceRequest { platform: self.platform, device_id: self.device_id, ..DeviceRequest::default() }
    }
}

impl Wait {
    /// Never more than the operator allows.
    pub(crate) fn or(self, default: Duration, settings: &McpSettings) -> Duration {
        self.wait_ms.map_or(default, Duration::from_millis).min(settings.max_wait)
    }
}
