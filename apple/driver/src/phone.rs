//! Phones with iOS 17 or later, through `devicectl`.

use std::{ffi::OsStr, time::Duration};

use serde_json::{Value, json};
use tapproof_driver::{Control, Primitive, Undelivered};
use tapproof_plan::Launch;
use tapproof_types::{
    error::{Code, Error},
    ids::{AppId, DeviceId},
};

use crate::{
    apps::{launch_arguments, not_installed},
    driver::controls::{contradicted, sent},
    xcode,
    xcode::{ACTION, INSTALLING, Xcode, file_error, gist},
};

pub(crate) struct Phone {
    xcode: Xcode,
    udid: DeviceId,
    /// The process of the last launch.
    pid: Option<u64>,
}

/// What devicectl knows of a phone. Any of it can be missing.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Known {
    pub udid: String,
    pub name: Option<String>,
    pub model: Option<String>,
    pub os_version: Option<String>,
    /// Why it cannot be driven, and what to do.
    pub obstacle: Option<&'static str>,
    /// Older phones are listed, and refuse every command.
    pub is_managed: bool,
}

impl Phone {
    pub(crate) const OFFERS: &[&str] = &[
        "launch_app",
        "launch_app.resume",
        "launch_app.args",
        "launch_app.env",
        "launch_app.locale",
        "launch_app.extras",
        "uninstall_app",
        "install_app",
        "install_app.app",
        "install_app.ipa",
    ];

    pub(crate) fn new(xcode: Xcode, udid: DeviceId) -> Self {
        Self { xcode, udid, pid: None }
    }

    pub(crate) async fn perform(&mut self, primitive: &Primitive) -> Result<(), Undelivered> {
        match primitive {
            Primitive::Launch { app, options } => self.launch(app, options).await,
            Primitive::Install { path, .. } => self.ask(["install", "app"], &[path], INSTALLING).await.map(drop),
            Primitive::Control(Control::Uninstall { app }) => self.uninstall(app).await,
            other => Err(Undelivered::unsupported(format!("devicectl has no `{}`", other.step()))),
        }
    }

    /// A phone that does not say is taken as unlocked.
    pub(crate) async fn is_locked(&self) -> bool {
        let state = self.ask::<&str>(["info", "lockState"], &[], Duration::from_secs(8)).await;
        state.is_ok_and(|state| state["passcodeRequired"] == true)
    }

    /// Ends the processes of the app with this bundle id.
    pub(crate) async fn terminate(&self, bundle_id: &str) -> Result<(), Undelivered> {
        let apps = self.ask::<&str>(["info", "apps"], &[], ACTION).await?;
        let app = items(&apps["apps"]).find(|app| app["bundleIdentifier"] == bundle_id);
        let Some(folder) = app.and_then(|app| app["url"].as_str()) else { return Ok(()) };
        let processes = self.ask::<&str>(["info", "processes"], &[], ACTION).await?;
        let is_its = |process: &&Value| process["executable"].as_str().is_some_and(|path| path.starts_with(folder));
        let pids: Vec<String> = items(&processes["runningProcesses"])
            .filter(is_its)
            .map(|it| it["processIdentifier"].to_string())
            .collect();
        for pid in pids {
            self.ask(["process", "terminate"], &["--pid", &pid, "--kill"], ACTION).await?;
        }
        Ok(())
    }

    /// Whether the process of the last launch is known to be gone.
    pub(crate) async fn has_lost_launch(&self) -> bool {
        let Some(pid) = self.pid else { return false };
        let listed = self.ask::<&str>(["info", "processes"], &[], ACTION).await.unwrap_or_default();
        listed["runningProcesses"].as_array().is_some_and(|all| all.iter().all(|it| it["processIdentifier"] != pid))
    }

    async fn uninstall(&self, app: &AppId) -> Result<(), Undelivered> {
        if self.is_installed(app).await.map_err(|failure| Undelivered::NotSent(failure.into_error()))? {
            self.ask(["uninstall", "app"], &[app.as_str()], ACTION).await?;
            if self.is_installed(app).await.map_err(sent)? {
                return Err(contradicted(format!("{app} is still installed")));
            }
        }
        Ok(())
    }

    async fn is_installed(&self, app: &AppId) -> Result<bool, Undelivered> {
        let listed = self.ask(["info", "apps"], &["--include-all-apps"], ACTION).await?;
        Ok(items(&listed["apps"]).any(|it| it["bundleIdentifier"] == app.as_str()))
    }

    async fn launch(&mut self, app: &AppId, options: &Launch) -> Result<(), Undelivered> {
        let (mut rest, arguments) = (Vec::new(), launch_arguments(options));
        rest.extend((!options.resume).then(|| "--terminate-existing".to_owned()));
        if !options.env.is_empty() {
            rest.extend(["--environment-variables".to_owned(), json!(options.env).to_string()]);
        }
        // Otherwise devicectl would read the app's own flags as meant for itself.
        rest.extend((!arguments.is_empty()).then(|| "--".to_owned()));
        rest.extend([app.to_string()].into_iter().chain(arguments));
        match self.ask(["process", "launch"], &rest, ACTION).await {
            Err(Undelivered::NotSent(error)) if error.message.contains("not installed") => Err(not_installed(app)),
            launched => launched.map(|result| self.pid = result["process"]["processIdentifier"].as_u64()),
        }
    }

    async fn ask<A: AsRef<OsStr>>(&self, verb: [&str; 2], rest: &[A], wait: Duration) -> Result<Value, Undelivered> {
        devicectl(&self.xcode, &["device", verb[0], verb[1], "--device", self.udid.as_str()], rest, wait).await
    }
}

pub(crate) async fn list(xcode: &Xcode) -> Result<Vec<Known>, Error> {
    let result = devicectl::<&str>(xcode, &["list", "devices"], &[], Duration::from_secs(15)).await;
    Ok(parse_list(&result.map_err(Undelivered::into_error)?))
}

fn parse_list(result: &Value) -> Vec<Known> {
    items(&result["devices"]).filter_map(known).collect()
}

/// From JSON version 5 the same facts are under `properties`, and simulators are listed too.
fn known(device: &Value) -> Option<Known> {
    let field = |old: &str, new: &str| {
        [format!("/{old}"), format!("/properties/{new}")].iter().find_map(|path| device.pointer(path)?.as_str())
    };
    let is_ios = field("hardwareProperties/platform", "hardware/platform").is_none_or(|platform| platform == "iOS");
    if !is_ios || field("hardwareProperties/reality", "hardware/reality") == Some("simulated") {
        return None;
    }
    let os_version = field("deviceProperties/osVersionNumber", "software/osVersionNumber/stringValue");
    let major = os_version.and_then(|version| version.split('.').next()?.parse::<u32>().ok());
    let pairing = field("connectionProperties/pairingState", "connection/pairingState");
    let is_managed = major.is_none_or(|major| major >= 17) && pairing != Some("unsupported");
    // In the newer layout the mode may be the one key of an object.
    let lacks_developer_mode = field("deviceProperties/developerModeStatus", "state/developerModeStatus")
        .map_or(device.pointer("/properties/state/developerModeStatus/disabled").is_some(), |mode| mode == "disabled");
    let obstacle = match pairing {
        Some(state) if is_managed && state != "paired" => Some(UNPAIRED),
        _ => lacks_developer_mode.then_some(NO_DEVELOPER_MODE),
    };
    Some(Known {
        udid: field("hardwareProperties/udid", "hardware/udid")?.to_owned(),
        name: field("deviceProperties/name", "state/name").map(str::to_owned),
        model: field("hardwareProperties/marketingName", "hardware/marketingName").map(str::to_owned),
        os_version: os_version.map(str::to_owned),
        obstacle,
        is_managed,
    })
}

async fn devicectl<A: AsRef<OsStr>>(
    xcode: &Xcode,
    verb: &[&str],
    rest: &[A],
    deadline: Duration,
) -> Result<Value, Undelivered> {
    let folder = tempfile::tempdir().map_err(|error| Undelivered::NotSent(file_error(&std::env::temp_dir(), error)))?;
    let file = folder.path().join("reply.json");
    let mut command = xcode.xcrun("devicectl");
    command.args(verb).args(["--quiet", "--json-output"]).arg(&file).args(rest);
    let output = xcode::run(command, deadline).await?;
    match tokio::fs::read(&file).await.ok().and_then(|bytes| serde_json::from_slice(&bytes).ok()) {
        Some(reply) => outcome(reply),
        None => Err(Undelivered::Unknown(Error::new(
            Code::DeviceUnavailable,
            format!("devicectl gave no answer: {}", gist(&output.stderr)),
        ))),
    }
}

fn outcome(mut reply: Value) -> Result<Value, Undelivered> {
    if reply["info"]["outcome"] == "success" {
        return Ok(reply.get_mut("result").map(Value::take).unwrap_or_default());
    }
    let chain: Vec<&Value> =
        std::iter::successors(reply.get("error"), |error| error.pointer("/userInfo/NSUnderlyingError/error")).collect();
    let words = |key: &str| -> Vec<&str> {
        chain.iter().filter_map(|error| error["userInfo"][key]["string"].as_str()).collect()
    };
    let said = [words("NSLocalizedDescription"), words("NSLocalizedFailureReason"), words("NSDescription")].concat();
    let error = |code| Error::new(code, format!("devicectl: {}", said.join(" | ")));
    let mut domains = chain.iter().filter_map(|error| error["domain"].as_str());
    Err(if words("BSErrorCodeDescription").contains(&"Locked") {
        Undelivered::NotSent(error(Code::DeviceUnavailable).hint(LOCKED))
    } else if chain.is_empty() || domains.any(|domain| domain.contains("Connection") || domain.contains("Network")) {
        Undelivered::Unknown(error(Code::DeviceUnavailable).hint("check the cable"))
    } else {
        Undelivered::NotSent(error(Code::ActionFailed))
    })
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

pub(crate) const LOCKED: &str = "it is locked: unlock it, and set Auto-Lock to Never";
pub(crate) const NO_DEVELOPER_MODE: &str =
    "Developer Mode is off: turn it on in Settings > Privacy & Security, and let the phone restart";
const UNPAIRED: &str = "it is not paired: unlock it, run `xcrun devicectl manage pair --device UDID` and tap Trust";

#[cfg(test)]
mod tests {
    use super::*;
    use crate::corpus;

    #[test]
    #[ignore = "needs the corpus"]
    fn devicectls_replies_in_the_corpus_are_read() {
        for (name, text) in corpus("devicectl-") {
            match (&*name, outcome(serde_json::from_str(&text).unwrap())) {
                ("devicectl-launch-failure.json", Err(Undelivered::NotSent(error))) => {
                    assert_eq!(error.hint.as_deref(), Some(LOCKED));
                }
                ("devicectl-install-failure.json", Err(Undelivered::Unknown(error))) => {
                    assert!(error.message.contains("Operation timed out"));
                }
                ("devicectl-list-success.json", Ok(result)) => {
                    let [phone] = &parse_list(&result)[..] else { panic!("the watch is listed") };
                    assert_eq!((&*phone.udid, phone.obstacle), ("11111111-1111111111111111", None));
                    assert!(phone.is_managed && phone.os_version.as_deref() == Some("17.0.2"));
                }
                ("devicectl-list-v5-simulators-excerpt.json", Ok(result)) => {
                    assert_eq!(parse_list(&result), []);
                    let as_phones = serde_json::from_str(&result.to_string().replace("simulated", "physical")).unwrap();
                    assert_eq!(parse_list(&as_phones)[0].os_version.as_deref(), Some("26.5"));
                }
                ("devicectl-list-397-ios18.json" | "devicectl-list-with-unreachable.json", Ok(result)) => {
                    assert!(parse_list(&result).iter().any(|phone| phone.name.is_some()));
                }
                (_, outcome) => assert!(outcome.is_ok() && name.contains("success"), "{name}"),
            }
        }
    }
}
