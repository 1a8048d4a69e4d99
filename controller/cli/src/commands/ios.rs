//! `demo --platform ios`, and OmniPilot's iOS commands and flags, which work here as hidden aliases.

use clap::{Args, Subcommand};
use serde_json::{Map, Value, json};
use tapproof_client::api::{Device, LOCAL_NODE, Powered};
use tapproof_types::{
    device::{DeviceInfo, DeviceKind, DeviceStatus, Platform},
    error::{Code, Error},
};

use super::{devices::Power, run::Demo};
use crate::{
    answer::{Answer, bad_input, table},
    context::Context,
};

#[derive(Subcommand)]
pub(crate) enum Alias {
    /// `devices --platform ios`, for simulators
    #[command(name = "ios-devices", hide = true)]
    Devices,
    /// `boot`
    #[command(name = "ios-boot", hide = true)]
    Boot(Power),
    /// `shutdown`
    #[command(name = "ios-shutdown", hide = true)]
    Shutdown(Power),
    /// `demo --platform ios`
    #[command(name = "ios-demo", hide = true)]
    RunDemo {
        #[command(flatten)]
        demo: Demo,
        #[command(flatten)]
        flags: Flags,
    },
}

#[derive(Args)]
#[group(id = "ios_flags")]
pub(crate) struct Flags {
    #[arg(long, hide = true)]
    ios_destination: Option<String>,
}

#[derive(Args)]
pub(super) struct McpFlags {
    #[arg(long, hide = true)]
    ios: bool,
    #[arg(long, hide = true)]
    ios_device: Option<String>,
    #[command(flatten)]
    flags: Flags,
}

impl Alias {
    pub(crate) async fn run(self, context: &Context) -> Result<Answer, Error> {
        match self {
            Self::Devices => simulators(context).await,
            Self::Boot(power) => Ok(powered(context.client().boot(&power.name()).await?)),
            Self::Shutdown(power) => Ok(powered(context.client().shutdown(&power.name()).await?)),
            Self::RunDemo { mut demo, flags } => {
                (demo.platform, demo.device) = (Some(Platform::Ios), flags.device(demo.device.take(), context).await?);
                demo.run().await
            }
        }
    }
}

impl McpFlags {
    /// Where the calls that name no device go.
    pub(super) async fn usual_device(self, context: &Context) -> Result<Map<String, Value>, Error> {
        let device = self.flags.device(self.ios_device, context).await?;
        let platform = (self.ios || device.is_some()).then(|| ("platform".to_owned(), json!(Platform::Ios)));
        Ok(platform.into_iter().chain(device.map(|device| ("device_id".to_owned(), device.into()))).collect())
    }
}

impl Flags {
    /// The device that is named, else the one that the destination describes, as in `name=iPhone 17,OS=26.5`.
    async fn device(self, named: Option<String>, context: &Context) -> Result<Option<String>, Error> {
        let Some(destination) = self.ios_destination.filter(|_| named.is_none()) else { return Ok(named) };
        let mut devices = ios_devices(context).await?;
        for part in destination.split(',') {
            let fits: fn(&DeviceInfo, &str) -> bool = match part.trim().split_once('=') {
                Some(("id", _)) => |info, id| info.id.as_str().eq_ignore_ascii_case(id),
                Some(("name", _)) => |info, name| info.name == name,
                Some(("OS", _)) => |info, os| os == "latest" || info.os_version.as_deref() == Some(os),
                Some(("platform", _)) => |info, name| name.ends_with("Simulator") == (info.kind == DeviceKind::Virtual),
                Some(("arch", _)) => |_, _| true,
                _ => {
                    return Err(bad_input(format!(
                        "{part:?} in --ios-destination is not id=, name=, OS= or platform="
                    )));
                }
            };
            devices.retain(|device| part.split_once('=').is_some_and(|(_, value)| fits(&device.info, value.trim())));
        }
        let none = || Error::new(Code::DeviceUnavailable, format!("no iOS device fits {destination:?}")).hint(LIST);
        best(&devices).map(Some).ok_or_else(none)
    }
}

/// The demo runs in Settings, which every device has, so nothing need be built or installed for it.
pub(super) fn settings_plan() -> Value {
    json!({
        "goal": "Open About in Settings",
        "app_id": "com.apple.Preferences",
        // A simulator that has just booted is slow.
        "timeout_ms": 30_000,
        "steps": [{"launch_app": {"locale": "en-US"}}, {"scroll_to": "General"}, {"tap": "General"}, {"tap": "About"}],
        "success_criteria": [{"text_present": "Model Name"}],
    })
}

/// A simulator for the demo. Naming a stopped one is what boots it.
pub(super) async fn any_simulator(context: &Context) -> Result<Option<String>, Error> {
    let mut devices = ios_devices(context).await?;
    devices.retain(|device| device.info.kind == DeviceKind::Virtual);
    let is_local_and_stopped = |name: &String| {
        let is_it = |device: &Device| device.node == LOCAL_NODE && device.full_name() == *name;
        devices.iter().any(|device| is_it(device) && device.info.status == DeviceStatus::Stopped)
    };
    let chosen = best(&devices);
    if chosen.as_ref().is_some_and(is_local_and_stopped) {
        tapproof_agent::require_ios_build(&context.settings, &context.home)?;
    }
    Ok(chosen)
}

/// Picks a device that is running, or else an iPhone with the newest iOS.
fn best(devices: &[Device]) -> Option<String> {
    let rank = |Device { info, .. }: &Device| {
        let version =
            info.os_version.iter().flat_map(|version| version.split('.')).map(|part| part.parse::<u32>().ok());
        let is = |status| info.status == status;
        (is(DeviceStatus::Ready), !is(DeviceStatus::Unavailable), info.name.contains("iPhone"), Vec::from_iter(version))
    };
    devices.iter().max_by_key(|device| rank(device)).map(Device::full_name)
}

async fn ios_devices(context: &Context) -> Result<Vec<Device>, Error> {
    let mut devices = context.client().devices().await?;
    devices.retain(|device| device.info.platform == Platform::Ios);
    Ok(devices)
}

async fn simulators(context: &Context) -> Result<Answer, Error> {
    let row = |Device { info, node, .. }: Device| {
        let (state, status) = state_and_status(&info);
        let runtime = format!("iOS {}", info.os_version.unwrap_or_default());
        [info.id.to_string(), info.name, runtime, state.to_owned(), status.to_owned(), node]
    };
    let simulators = ios_devices(context).await?.into_iter().filter(|device| device.info.kind == DeviceKind::Virtual);
    let rows: Vec<[String; 6]> = simulators.map(row).collect();
    let keys = ["id", "name", "runtime", "state", "status", "node"];
    let object = |row: &[String; 6]| Value::from_iter(keys.into_iter().zip(row.clone()));
    let devices = Vec::from_iter(rows.iter().map(object));
    Ok(Answer::new(json!({ "devices": devices }), table(["ID", "NAME", "RUNTIME", "STATE", "STATUS", "NODE"], rows)))
}

fn powered(Powered { device: Device { info, .. }, value: changed }: Powered) -> Answer {
    let (state, _) = state_and_status(&info);
    Answer::new(json!({ "device_id": info.id, "state": state, "changed": changed }), format!("{}: {state}", info.id))
}

fn state_and_status(info: &DeviceInfo) -> (&'static str, &'static str) {
    match info.status {
        DeviceStatus::Ready | DeviceStatus::Busy => ("Booted", "ready"),
        DeviceStatus::Stopped => ("Shutdown", "shutdown"),
        DeviceStatus::Unavailable => ("Shutdown", "unavailable"),
    }
}

const LIST: &str = "`tapproof devices --platform ios` lists them";
