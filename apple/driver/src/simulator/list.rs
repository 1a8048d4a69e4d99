//! simctl's list of simulators.

use std::{collections::BTreeMap, path::PathBuf};

use serde::Deserialize;
use tapproof_driver::Undelivered;
use tapproof_types::{
    device::{DeviceInfo, DeviceKind, DeviceStatus, Platform},
    error::{Code, Error},
    ids::DeviceId,
};

use super::finish;
use crate::xcode::{QUICK, Xcode};

pub(crate) struct Entry {
    pub info: DeviceInfo,
    /// Where CoreSimulator keeps its name and state. An old simctl does not say.
    pub state_file: Option<PathBuf>,
}

/// The iOS simulators whose runtime is installed.
pub(crate) async fn list(xcode: &Xcode) -> Result<Vec<Entry>, Error> {
    let mut command = xcode.xcrun("simctl");
    command.args(["list", "devices", "-j"]);
    parse_list(&finish(command, QUICK).await.map_err(Undelivered::into_error)?)
}

fn parse_list(json: &str) -> Result<Vec<Entry>, Error> {
    #[derive(Deserialize)]
    struct Listing {
        devices: BTreeMap<String, Vec<Listed>>,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Listed {
        udid: DeviceId,
        name: String,
        state: String,
        data_path: Option<PathBuf>,
        availability_error: Option<String>,
        device_type_identifier: Option<String>,
    }

    let listing: Listing = serde_json::from_str(json)
        .map_err(|error| Error::new(Code::DeviceUnavailable, format!("simctl's list cannot be read: {error}")))?;
    let mut devices = Vec::new();
    for (runtime, listed) in listing.devices {
        let Some(version) = ios_version(&runtime) else { continue };
        devices.extend(listed.into_iter().map(|device| {
            let (status, note) = match (device.availability_error.filter(|why| !why.is_empty()), &*device.state) {
                (Some(why), _) => {
                    (DeviceStatus::Unavailable, Some(format!("{why}; install iOS {version} in Xcode's settings")))
                }
                (None, "Booted") => (DeviceStatus::Ready, None),
                (None, "Shutdown") => (DeviceStatus::Stopped, None),
                (None, state) => (DeviceStatus::Stopped, Some(format!("its state is {state}"))),
            };
            let model = device.device_type_identifier.and_then(|id| Some(id.rsplit('.').next()?.replace('-', " ")));
            let info = DeviceInfo {
                id: device.udid,
                platform: Platform::Ios,
                name: device.name,
                kind: DeviceKind::Virtual,
                status,
                model,
                os_version: Some(version.clone()),
                screen: Default::default(),
                note,
                labels: Default::default(),
                is_spare: false,
            };
            Entry { info, state_file: device.data_path.map(|data| data.with_file_name("device.plist")) }
        }));
    }
    Ok(devices)
}

/// From `com.apple.CoreSimulator.SimRuntime.iOS-27-2-iPhone19-4`, or the older `iOS 12.1`.
fn ios_version(runtime: &str) -> Option<String> {
    let name = runtime.trim_start_matches("com.apple.CoreSimulator.SimRuntime.").strip_prefix("iOS")?;
    let numbers = name.split(['-', ' ', '.']).skip(1).take_while(|part| part.parse::<u32>().is_ok());
    Some(numbers.collect::<Vec<_>>().join("."))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{corpus, simulator::refusal};

    #[test]
    fn only_ios_runtimes_are_listed_under_any_of_their_names() {
        let names = ["iOS 12.1", "com.apple.CoreSimulator.SimRuntime.iOS-27-2-iPhone19-4", "tvOS 12.1"];
        assert_eq!(names.map(ios_version), [Some("12.1".to_owned()), Some("27.2".to_owned()), None]);
    }

    #[test]
    #[ignore = "needs the corpus"]
    fn simctls_lists_and_errors_in_the_corpus_are_read() {
        let (mut devices, mut errors) = (Vec::new(), Vec::new());
        for (name, text) in corpus("simctl-") {
            if name.ends_with(".json") {
                devices.extend(
                    parse_list(&text).unwrap_or_else(|error| panic!("{name}: {error}")).into_iter().map(|it| it.info),
                );
            } else {
                errors.push(refusal(&text));
            }
        }
        let booted = devices.iter().find(|device| device.model.as_deref() == Some("iPhone 18 Pro")).unwrap();
        assert_eq!((booted.status, booted.os_version.as_deref()), (DeviceStatus::Ready, Some("27.2")));
        assert!(devices.iter().any(|device| device.status == DeviceStatus::Unavailable && device.note.is_some()));
        assert!(devices.iter().all(|device| !device.name.starts_with("Apple")));
        assert_eq!(errors[0].code, Code::DeviceUnavailable);
        assert!(errors[1].message.contains("No such file"));
    }
}
