//! `devices`, `boot` and `shutdown`.

use clap::Args;
use serde_json::json;
use tapproof_client::api::{Device, Powered};
use tapproof_screen::text::printable;
use tapproof_types::error::Error;

use crate::{
    answer::{Answer, table},
    context::Context,
    device_choice::DeviceChoice,
};

#[derive(Args)]
pub(crate) struct Power {
    /// An emulator or simulator, as NODE/ID, or ID when that is unambiguous
    #[arg(required_unless_present = "device", conflicts_with = "device", value_name = "DEVICE")]
    name: Option<String>,
    /// The same, as a flag
    #[arg(long, short)]
    device: Option<String>,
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
