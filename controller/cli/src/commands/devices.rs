//! `devices`, `boot` and `shutdown`, and the flags with which any command chooses a device.

use clap::Args;
use serde_json::json;
use tapproof_engine::api::{Device, Powered};
use tapproof_model::{device::Platform, error::Error, plan::DeviceRequest, text::printable};

use crate::{
    answer::{Answer, table},
    context::Context,
    words::one_of,
};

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

#[derive(Args)]
pub(crate) struct Power {
    /// An emulator or simulator, as NODE/ID, or ID when that is unambiguous
    #[arg(required_unless_present = "device", conflicts_with = "device", value_name = "DEVICE")]
    name: Option<String>,
    /// The same, as a flag
    #[arg(long, short)]
    device: Option<String>,
}

impl DeviceChoice {
    pub(crate) fn request(&self) -> DeviceRequest {
        let labels = self.labels.iter().cloned().collect();
        DeviceRequest { platform: self.platform, device_id: self.device.clone(), labels, app_id: None }
    }

    fn admits(&self, device: &Device) -> bool {
        self.platform.is_none_or(|platform| platform == device.info.platform)
            && self.device.as_ref().is_none_or(|name| name == device.info.id.as_str() || *name == device.full_name())
            && self.labels.iter().all(|label| device.info.labels.contains(label))
    }
}

pub(crate) async fn list(choice: DeviceChoice, context: &Context) -> Result<Answer, Error> {
    let mut devices = context.client().devices().await?;
    devices.retain(|device| choice.admits(device));
    let row = |device: &Device| {
        let info = &device.info;
        let labels = Vec::from_iter(info.labels.iter().cloned()).join(",");
        let note = info.note.clone().unwrap_or_default();
        [device.full_name(), info.platform.to_string(), info.status.to_string(), info.name.clone(), labels, note]
    };
    let text = if devices.is_empty() {
        "No devices. `tapproof doctor` says what each platform needs.".to_owned()
    } else {
        table(["DEVICE", "PLATFORM", "STATUS", "NAME", "LABELS", "NOTE"], devices.iter().map(row))
    };
    Ok(Answer::new(json!({ "devices": devices }), text))
}

impl Power {
    pub(crate) async fn boot(self, context: &Context) -> Result<Answer, Error> {
        Ok(powered(&context.client().boot(&self.name()).await?))
    }

    pub(crate) async fn shutdown(self, context: &Context) -> Result<Answer, Error> {
        Ok(powered(&context.client().shutdown(&self.name()).await?))
    }

    pub(super) fn name(self) -> String {
        self.name.or(self.device).unwrap_or_default()
    }
}

fn powered(Powered { device, value: changed }: &Powered) -> Answer {
    let (name, status) = (printable(&device.full_name()), device.info.status);
    Answer::new(
        json!({ "device_id": device.info.id, "node": device.node, "status": status, "changed": changed }),
        format!("{name} {} {status}", if *changed { "is now" } else { "was already" }),
    )
}
