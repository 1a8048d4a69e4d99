//! What simctl does to a simulator from outside its apps.

use serde_json::{Map, Value, json};
use tapproof_driver::{Control, Undelivered};
use tapproof_plan::Notification;
use tapproof_types::{
    error::{Code, Error},
    ids::AppId,
};

use super::{Simulator, finish, succeed};
use crate::{
    driver::controls::{contradicted, sent},
    xcode::{ACTION, INSTALLING},
};

impl Simulator {
    pub(super) async fn control(&self, control: &Control) -> Result<(), Undelivered> {
        match control {
            Control::Uninstall { app } => self.uninstall(app).await,
            Control::ClearKeychain => self.reset_keychain().await.map_err(Undelivered::Unknown),
            Control::SetClipboard { text } => self.set_clipboard(text).await,
            Control::SetDarkMode { enabled } => {
                self.simctl("ui", ["appearance", if *enabled { "dark" } else { "light" }]).await.map(drop)
            }
            // It may have added some before it failed.
            Control::AddMedia { paths } => {
                finish(self.command("addmedia", paths), INSTALLING).await.map(drop).map_err(sent)
            }
            Control::Push { app, notification } => {
                self.bundle(app).await?;
                let payload = payload(notification).to_string();
                succeed(self.command("push", [app.as_str(), "-"]), payload.as_bytes(), ACTION).await.map(drop)
            }
            Control::Biometric { matches } => {
                // A simulator listens for only one of the two.
                let outcome = if *matches { "match" } else { "nomatch" };
                let [face, finger] =
                    ["pearl", "fingerTouch"].map(|it| format!("com.apple.BiometricKit_Sim.{it}.{outcome}"));
                self.simctl("spawn", ["notifyutil", "-p", &face, "-p", &finger]).await.map(drop).map_err(sent)
            }
            Control::Kill { .. } | Control::SetAirplaneMode { .. } | Control::OpenNotifications => {
                Err(Undelivered::unsupported(format!("simctl has no `{}`", control.step())))
            }
        }
    }

    pub(crate) async fn clipboard(&self) -> Result<String, Error> {
        let bytes = self.pasteboard("pbpaste", "").await.map_err(Undelivered::into_error)?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    pub(crate) async fn set_clipboard(&self, text: &str) -> Result<(), Undelivered> {
        self.pasteboard("pbcopy", text).await?;
        let is_there = self.clipboard().await.map_err(Undelivered::Unknown)? == text;
        is_there.then_some(()).ok_or_else(|| contradicted("the clipboard does not hold what was put there"))
    }

    pub(crate) async fn is_dark(&self) -> Result<bool, Error> {
        Ok(self.simctl("ui", ["appearance"]).await.map_err(Undelivered::into_error)? == "dark")
    }

    pub(crate) async fn is_enrolled(&self) -> Result<bool, Error> {
        let state = self.simctl("spawn", ["notifyutil", "-g", ENROLMENT]).await.map_err(Undelivered::into_error)?;
        Ok(state.ends_with(" 1"))
    }

    pub(crate) async fn enrol(&self, is_enrolled: bool) -> Result<(), Undelivered> {
        let state = if is_enrolled { "1" } else { "0" };
        self.simctl("spawn", ["notifyutil", "-s", ENROLMENT, state, "-p", ENROLMENT]).await?;
        let is_so = self.is_enrolled().await.map_err(Undelivered::Unknown)? == is_enrolled;
        is_so.then_some(()).ok_or_else(|| contradicted("the simulator's biometric enrolment did not change"))
    }

    /// Whether this is a custom scheme that nobody has yet agreed to open from simctl.
    pub(crate) async fn may_ask_to_open(&self, url: &str) -> bool {
        let scheme = url.split(':').next().unwrap_or_default().to_lowercase();
        let key = format!("com.apple.CoreSimulator.CoreSimulatorBridge-->{scheme}");
        let approval = ["defaults", "read", "com.apple.launchservices.schemeapproval", &key];
        !matches!(&*scheme, "http" | "https") && self.simctl("spawn", approval).await.is_err()
    }

    async fn uninstall(&self, app: &AppId) -> Result<(), Undelivered> {
        if self.is_installed(app).await? {
            self.simctl("uninstall", [app.as_str()]).await?;
            if self.is_installed(app).await.map_err(sent)? {
                return Err(contradicted(format!("{app} is still installed")));
            }
        }
        Ok(())
    }

    async fn is_installed(&self, app: &AppId) -> Result<bool, Undelivered> {
        match self.bundle(app).await {
            Err(Undelivered::NotSent(error)) if error.code == Code::AppNotFound => Ok(false),
            found => found.map(|_| true),
        }
    }

    /// The text goes through a pipe, since it may be a secret.
    async fn pasteboard(&self, verb: &str, input: &str) -> Result<Vec<u8>, Undelivered> {
        let mut command = self.command(verb, [""; 0]);
        // A service has no locale, and without one the text is taken for Mac Roman.
        command.env("LC_ALL", "en_US.UTF-8");
        succeed(command, input.as_bytes(), ACTION).await.map(|output| output.stdout)
    }
}

/// One with nothing to show is a silent push. An `aps` among the app's own keys adds to ours.
fn payload(notification: &Notification) -> Value {
    let Notification { title, body, data, app_id: _ } = notification;
    let shown = [("title", title), ("body", body)].into_iter();
    let alert: Map<_, _> = shown.filter_map(|(key, text)| Some((key.to_owned(), text.clone()?.into()))).collect();
    let mut aps = data.get("aps").and_then(Value::as_object).cloned().unwrap_or_default();
    if !alert.is_empty() {
        aps.insert("alert".to_owned(), alert.into());
    } else if aps.is_empty() {
        aps.insert("content-available".to_owned(), json!(1));
    }
    data.clone().into_iter().chain([("aps".to_owned(), aps.into())]).collect()
}

const ENROLMENT: &str = "com.apple.BiometricKit.enrollmentChanged";
