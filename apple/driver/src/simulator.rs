//! Simulators, through `simctl`. Its error codes drift from one Xcode to the next, so failures are told by their text.

pub(crate) mod crashes;
pub(crate) mod keychain;
mod logs;
pub(crate) mod proxy;
pub(crate) mod video;

use std::{collections::BTreeMap, ffi::OsStr, path::PathBuf, time::Duration};

use serde::Deserialize;
use tapproof_driver::{Primitive, Undelivered, child, unsupported};
use tapproof_model::{
    device::{DeviceInfo, DeviceKind, DeviceStatus, Platform},
    error::{Code, Error},
    ids::{AppId, DeviceId},
    plan::Launch,
};
use tokio::process::Command;

use crate::{
    driver::{launch_arguments, not_installed},
    xcode::{self, ACTION, INSTALLING, QUICK, Xcode, file_error, gist},
};

pub(crate) struct Simulator {
    pub xcode: Xcode,
    pub udid: DeviceId,
    pub trusted: keychain::Trusted,
}

impl Simulator {
    pub(crate) const OFFERS: &[&str] = &[
        "launch_app",
        "launch_app.clear_state",
        "launch_app.resume",
        "launch_app.args",
        "launch_app.env",
        "launch_app.locale",
        "terminate_app",
        "install_app",
        "install_app.app",
        "open_url",
        "set_permission",
        "set_location",
        "logs",
        "video",
    ];

    /// Boots it if need be, and waits for its home screen. The outcome can be wrong either way: list it again.
    pub(crate) async fn boot(&self, deadline: Duration) -> Result<(), Error> {
        finish(self.command("bootstatus", ["-b"]), deadline).await.map(drop).map_err(Undelivered::into_error)
    }

    pub(crate) async fn shutdown(&self) -> Result<(), Error> {
        forgiving("current state: Shutdown", self.simctl::<&str, 0>("shutdown", []).await)
            .map_err(Undelivered::into_error)
    }

    pub(crate) async fn perform(&self, primitive: &Primitive) -> Result<(), Undelivered> {
        match primitive {
            Primitive::Launch { app, options } => self.launch(app, options).await,
            Primitive::Terminate { app } => self.terminate(app.as_str()).await,
            Primitive::Install { path, .. } => finish(self.command("install", [path]), INSTALLING).await.map(drop),
            Primitive::OpenUrl { url } => self.simctl("openurl", [url]).await.map(drop),
            Primitive::SetPermission { app, permission, granted } => self.permit(app, permission, *granted).await,
            Primitive::SetLocation { latitude, longitude } => {
                self.simctl("location", ["set", &format!("{latitude},{longitude}")]).await.map(drop)
            }
            other => Err(Undelivered::unsupported(format!("simctl has no `{}`", other.step()))),
        }
    }

    pub(crate) async fn terminate(&self, bundle_id: &str) -> Result<(), Undelivered> {
        forgiving("found nothing to terminate", self.simctl("terminate", [bundle_id]).await)
    }

    pub(crate) async fn clear_location(&self) {
        if let Err(error) = self.simctl("location", ["clear"]).await {
            tracing::warn!(udid = %self.udid, %error, "the simulated location was not cleared");
        }
    }

    async fn launch(&self, app: &AppId, options: &Launch) -> Result<(), Undelivered> {
        if options.clear_state {
            self.reinstall(app).await?;
            self.reset_keychain().await.map_err(Undelivered::Unknown)?;
        }
        let mut command = self.xcode.xcrun("simctl");
        command.arg("launch").args((!options.resume).then_some("--terminate-running-process"));
        command.args([self.udid.as_str(), app.as_str()]).args(launch_arguments(options));
        command.envs(options.env.iter().map(|(name, value)| (format!("SIMCTL_CHILD_{name}"), value)));
        let launched = finish(command, ACTION).await;
        // A missing app and one that cannot start are refused in the same words.
        if matches!(launched, Err(Undelivered::NotSent(_))) {
            self.bundle(app).await?;
        }
        launched.map(drop)
    }

    /// Emptying the app's folders instead would leave its permissions, and the defaults that the system has cached.
    async fn reinstall(&self, app: &AppId) -> Result<(), Undelivered> {
        let bundle = self.bundle(app).await?;
        let uncopied = |why: String| Undelivered::NotSent(file_error(&bundle, format!("it cannot be copied: {why}")));
        let aside = tempfile::tempdir().map_err(|error| uncopied(error.to_string()))?;
        let copy = aside.path().join(bundle.file_name().unwrap_or_default());
        let mut cp = child::command("/bin/cp");
        cp.arg("-Rp").args([&bundle, &copy]);
        let copied = child::run(cp, INSTALLING).await.map_err(|error| uncopied(error.to_string()))?;
        if !copied.status.success() {
            return Err(uncopied(gist(&copied.stderr)));
        }
        self.terminate(app.as_str()).await?;
        self.simctl("uninstall", [app.as_str()]).await?;
        let installed = finish(self.command("install", [copy]), INSTALLING).await;
        installed
            .map(drop)
            .map_err(|error| Undelivered::Unknown(error.into_error().hint("the app must be installed again")))
    }

    async fn permit(&self, app: &AppId, permission: &str, granted: bool) -> Result<(), Undelivered> {
        if !SERVICES.contains(&permission) {
            let hint = format!("it can set {}; answer any other prompt with `system_dialog`", SERVICES.join(", "));
            let error = unsupported(format!("a simulator cannot set the permission {permission:?}"));
            return Err(Undelivered::NotSent(error.hint(hint)));
        }
        // simctl records a permission for any id, installed or not.
        self.bundle(app).await?;
        self.simctl("privacy", [if granted { "grant" } else { "revoke" }, permission, app.as_str()]).await.map(drop)
    }

    /// The app's `.app` folder.
    async fn bundle(&self, app: &AppId) -> Result<PathBuf, Undelivered> {
        match self.simctl("get_app_container", [app.as_str()]).await.map_err(Undelivered::into_error) {
            Ok(path) => Ok(path.into()),
            Err(error) if error.message.contains("No such file") => Err(not_installed(app)),
            Err(error) => Err(Undelivered::NotSent(error)),
        }
    }

    async fn simctl<A: AsRef<OsStr>, const N: usize>(&self, verb: &str, rest: [A; N]) -> Result<String, Undelivered> {
        finish(self.command(verb, rest), ACTION).await
    }

    fn command(&self, verb: &str, rest: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Command {
        let mut command = self.xcode.xcrun("simctl");
        command.args([verb, self.udid.as_str()]).args(rest);
        command
    }
}

/// The iOS simulators whose runtime is installed.
pub(crate) async fn list(xcode: &Xcode) -> Result<Vec<DeviceInfo>, Error> {
    let mut command = xcode.xcrun("simctl");
    command.args(["list", "devices", "-j"]);
    parse_list(&finish(command, QUICK).await.map_err(Undelivered::into_error)?)
}

fn parse_list(json: &str) -> Result<Vec<DeviceInfo>, Error> {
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
            DeviceInfo {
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
            }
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

/// What simctl printed, if it succeeded.
async fn finish(command: Command, deadline: Duration) -> Result<String, Undelivered> {
    let output = xcode::run(command, deadline).await?;
    if output.status.success() {
        return Ok(xcode::text(&output));
    }
    let error = refusal(&output.stderr);
    // If it was killed or gave up waiting, the simulator may still do what was asked.
    let is_open = output.status.code().is_none() || output.stderr.contains("timed out");
    Err(if is_open { Undelivered::Unknown(error) } else { Undelivered::NotSent(error) })
}

fn refusal(stderr: &str) -> Error {
    let is_gone = ["Invalid device", "current state: Shut"].iter().any(|words| stderr.contains(words));
    Error::new(if is_gone { Code::DeviceUnavailable } else { Code::ActionFailed }, format!("simctl: {}", gist(stderr)))
}

/// Takes the refusal that has these words as success.
fn forgiving(words: &str, outcome: Result<String, Undelivered>) -> Result<(), Undelivered> {
    match outcome {
        Err(Undelivered::NotSent(error)) if error.message.contains(words) => Ok(()),
        outcome => outcome.map(drop),
    }
}

const SERVICES: &[&str] = &[
    "all",
    "calendar",
    "contacts",
    "contacts-limited",
    "location",
    "location-always",
    "media-library",
    "microphone",
    "motion",
    "photos",
    "photos-add",
    "reminders",
    "siri",
];

#[cfg(test)]
mod tests {
    use super::*;
    use crate::corpus;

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
                devices.extend(parse_list(&text).unwrap_or_else(|error| panic!("{name}: {error}")));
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
