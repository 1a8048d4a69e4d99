//! The flags with which any command chooses a device.

use clap::Args;
use tapproof_client::api::Device;
use tapproof_plan::DeviceRequest;
use tapproof_types::device::Platform;

use crate::words::one_of;

#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Which device")]
pub(crate) struct DeviceChoice {
    /// A device, as NODE/ID, or ID when that is unambiguous
    #[arg(long, short)]
    pub(crate) device: Option<String>,
    /// A device of this platform
    #[arg(long, short, ignore_case = true, value_parser = one_of::<Platform>(Platform::WORDS))]
    pub(crate) platform: Option<Platform>,
    /// A device with this label, a word or KEY=VALUE (repeatable)
    #[arg(long = "label", value_name = "LABEL")]
    pub(crate) labels: Vec<String>,
}

impl DeviceChoice {
    pub(crate) fn request(&self) -> DeviceRequest {
        let labels = self.labels.iter().cloned().collect();
        DeviceRequest { platform: self.platform, device_id: self.device.clone(), labels, app_id: None }
    }

    pub(crate) fn admits(&self, device: &Device) -> bool {
        self.platform.is_none_or(|platform| platform == device.info.platform)
            && self.device.as_ref().is_none_or(|name| name == device.info.id.as_str() || *name == device.full_name())
            && self.labels.iter().all(|label| device.info.labels.contains(label))
    }
}
