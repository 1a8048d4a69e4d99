//! Simulators, through `simctl`. Its error codes drift from one Xcode to the next, so failures are told by their text.

mod controls;
pub(crate) mod crashes;
pub(crate) mod keychain;
pub(crate) mod list;
mod logs;
mod motion;
mod permissions;
pub(crate) mod proxy;
pub(crate) mod video;

use std::{collections::HashMap, ffi::OsStr, path::PathBuf, time::Duration};

use tapproof_driver::{Primitive, Undelivered};
use tapproof_os::{child, child::Output};
use tapproof_plan::Launch;
use tapproof_types::{
    error::{Code, Error},
    ids::{AppId, DeviceId},
};
use tokio::process::Command;

use crate::{
    apps::{launch_arguments, not_installed},
    driver::controls::sent,
    xcode,
    xcode::{ACTION, INSTALLING, Xcode, file_error, gist},
};

pub(crate) struct Simulator {
    pub xcode: Xcode,
    pub udid: DeviceId,
    trusted: keychain::Trusted,
    /// The names of apps' `.app` folders, as far as they have been asked for since the last install.
    folders: HashMap<AppId, String>,
}

impl Simulator {
    pub(crate) const OFFERS: &[&str] = &[
        "launch_app",
        "launch_app.clear_state",
        "launch_app.resume",
        "launch_app.args",
        "launch_app.env",
        "launch_app.locale",
        "launch_app.extras",
        "launch_app.permissions",
        "terminate_app",
        "install_app",
        "install_app.app",
        "open_url",
        "set_permission",
        "set_location",
        "logs",
        "video",
        "uninstall_app",
        "clear_keychain",
        "clipboard",
        "set_clipboard",
        "set_dark_mode",
        "add_media",
        "push_notification",
        "biometric",
    ];

    pub(crate) fn new(xcode: Xcode, udid: DeviceId, trusted: keychain::Trusted) -> Self {
        Self { xcode, udid, trusted, folders: HashMap::new() }
    }

    /// Boots it if need be, and waits for its home screen. The outcome can be wrong either way: list it again.
    pub(crate) async fn boot(&self, deadline: Duration) -> Result<(), Error> {
        finish(self.command("bootstatus", ["-b"]), deadline).await.map(drop).map_err(Undelivered::into_error)
    }

    pub(crate) async fn shutdown(&self) -> Result<(), Error> {
        forgiving("current state: Shutdown", self.simctl::<&str, 0>("shutdown", []).await)
            .map_err(Undelivered::into_error)
    }

    /// It must be shut down.
    pub(crate) async fn clone_as(&self, name: &str) -> Result<(), Undelivered> {
        finish(self.command("clone", [name]), INSTALLING).await.map(drop)
    }

    pub(crate) async fn delete(&self) -> Result<(), Undelivered> {
        self.simctl::<&str, 0>("delete", []).await.map(drop)
    }

    pub(crate) async fn perform(&mut self, primitive: &Primitive) -> Result<(), Undelivered> {
        match primitive {
            Primitive::Launch { app, options } => self.launch(app, options).await,
            Primitive::Terminate { app } => self.terminate(app.as_str()).await,
            Primitive::Install { path, .. } => {
                self.folders.clear();
                finish(self.command("install", [path]), INSTALLING).await.map(drop)
            }
            Primitive::OpenUrl { url } => self.simctl("openurl", [url]).await.map(drop),
            Primitive::SetPermission { app, permission, granted } => {
                self.permit(app, &[(permission.clone(), *granted)].into()).await
            }
            Primitive::Control(control) => self.control(control).await,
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
        permissions::check(&options.permissions)?;
        if options.clear_state {
            self.reinstall(app).await?;
            let (keychain, permissions) = tokio::join!(self.reset_keychain(), self.reset_permissions(app));
            keychain.map_err(Undelivered::Unknown).and(permissions.map_err(sent))?;
        }
        if !options.permissions.is_empty() {
            self.permit(app, &options.permissions).await?;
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

    /// Emptying the app's folders instead would leave the defaults that the system has cached.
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

/// What simctl printed, if it succeeded.
async fn finish(command: Command, deadline: Duration) -> Result<String, Undelivered> {
    succeed(command, &[], deadline).await.map(|output| xcode::text(&output))
}

async fn succeed(command: Command, input: &[u8], deadline: Duration) -> Result<Output, Undelivered> {
    let output = xcode::run_with_input(command, input, deadline).await?;
    if output.status.success() {
        return Ok(output);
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
