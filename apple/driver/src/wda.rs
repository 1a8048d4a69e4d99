//! The UI back end that drives Appium's WebDriverAgent: one that we start and keep alive, or one that we attach to.

mod act;
pub(crate) mod build;
mod gesture;
mod http;
mod patch;
pub(crate) mod prompt;
mod read;
pub(crate) mod runner;
mod session;

use std::path::Path;

use async_trait::async_trait;
use data_encoding::BASE64_MIME;
use serde_json::json;
use tapproof_driver::{Primitive, Progress, Undelivered};
use tapproof_model::{
    device::Capability,
    doubt::{Doubt, DoubtKind},
    error::{Code, Error},
    ids::AppId,
    plan::{Key, Orientation},
    screen::{Read, Screen},
};

use self::{
    http::{Endpoint, Failure},
    prompt::Prompt,
    runner::Launcher,
    session::{Identity, Session},
};
use crate::{
    IosSettings,
    inventory::{Device, Kind},
    phone,
    ui::Ui,
    xcode::{Xcode, announced},
};

pub(crate) struct Wda {
    session: Session,
    /// `None` when someone else keeps it running.
    launcher: Option<Launcher>,
    kind: Kind,
    /// Of the last read.
    in_front: Option<AppId>,
    prompt: Option<Prompt>,
    /// A runner has been started over an app since the last read.
    was_restarted: bool,
    has_set_location: bool,
}

impl Wda {
    pub(crate) async fn start(
        settings: &IosSettings,
        device: &Device,
        xcode: Xcode,
        state_dir: &Path,
        progress: &Progress,
    ) -> Result<Self, Error> {
        let (settings, state_dir) = (settings.clone(), state_dir.to_owned());
        let mut launcher = Launcher { settings, device: device.clone(), xcode, state_dir, runner: None };
        let what = format!("starting WebDriverAgent on {}", device.info.name);
        let session = announced(&what, progress, session_with(&mut launcher)).await?;
        Ok(Self::new(session, Some(launcher), device))
    }

    pub(crate) async fn attach(settings: &IosSettings, device: &Device, url: &str) -> Result<Self, Error> {
        let is_simulator = (device.kind != Kind::Remote).then_some(device.kind == Kind::Simulator);
        let identity = Identity::Fits { device: Box::new(device.info.clone()), is_simulator, first_uuid: None };
        let mut session = Session::new(settings, Endpoint::parse(settings, device, url)?, identity);
        let hint = "start this device's WebDriverAgent, or correct its URL in the node's `[ios]` settings";
        session.check_identity().await.map_err(|failure| Error::from(failure).hint(hint))?;
        Ok(Self::new(session, None, device))
    }

    /// Whether [`attach`](Self::attach) would work. It opens no session, which would end the one in use.
    pub(crate) async fn check(settings: &IosSettings, device: &Device, url: &str) -> Result<(), Error> {
        Self::attach(settings, device, url).await.map(drop)
    }

    fn new(session: Session, launcher: Option<Launcher>, device: &Device) -> Self {
        let kind = device.kind;
        Self { session, launcher, kind, in_front: None, prompt: None, was_restarted: false, has_set_location: false }
    }

    /// Starts our runner again if it has died. An action never does this, as the screen that it aimed at is gone.
    async fn revive(&mut self) -> Result<(), Error> {
        let Some(launcher) = &mut self.launcher else { return Ok(()) };
        if launcher.is_up() {
            return Ok(());
        }
        self.session = session_with(launcher).await?;
        self.was_restarted = self.in_front.is_some();
        // A runner that starts sends the app in front to the background.
        if let Some(app) = self.in_front.clone()
            && self.state_of(&app).await.is_some_and(|state| state > read::NOT_RUNNING)
        {
            self.session.post("/wda/apps/activate", json!({ "bundleId": app })).await?;
        }
        Ok(())
    }

    /// Ends our runner, so that [`revive`](Self::revive) starts another. One that is not ours stays as it failed.
    fn give_up_runner(&mut self, failure: Failure) -> Result<(), Error> {
        tracing::warn!(%failure, "WebDriverAgent failed");
        self.launcher.as_mut().map(|launcher| launcher.runner = None).ok_or_else(|| failure.into())
    }
}

async fn session_with(launcher: &mut Launcher) -> Result<Session, Error> {
    let (endpoint, address) = launcher.ready().await?;
    Ok(Session::new(&launcher.settings, endpoint, Identity::Token(address.token)))
}

#[async_trait]
impl Ui for Wda {
    fn capabilities(&self) -> Vec<Capability> {
        let buttons = ["press_key.volume_up", "press_key.volume_down"];
        let names = act::OFFERS.iter().chain(buttons.iter().filter(|_| matches!(self.kind, Kind::Phone { .. })));
        names.copied().map(Capability::supported).collect()
    }

    async fn begin(&mut self) -> Result<(), Error> {
        self.revive().await?;
        let locked = match self.session.get("/wda/locked").await {
            Ok(locked) => locked,
            Err(failure) => {
                self.give_up_runner(failure)?;
                self.revive().await?;
                self.session.get("/wda/locked").await?
            }
        };
        self.was_restarted = false;
        // This wakes a device that has no passcode.
        if locked == true && self.session.post("/wda/unlock", json!({})).await.is_err() {
            return Err(Error::new(Code::DeviceUnavailable, "the screen is locked").hint(phone::LOCKED));
        }
        Ok(())
    }

    async fn observe(&mut self) -> Result<Screen, Error> {
        self.revive().await?;
        self.prompt = None;
        let mut read = self.read().await;
        if let Err(failure @ Failure::Unreachable(_)) = read {
            self.give_up_runner(failure)?;
            self.revive().await?;
            read = self.read().await;
        }
        let mut screen = match read {
            Ok(screen) => screen,
            Err(failure @ Failure::Unreachable(_)) => return Err(failure.into()),
            Err(failure @ Failure::Silent(_)) => Screen::unread(Read::Timeout, failure.to_string()),
            Err(failure) => Screen::unread(Read::Unavailable, failure.to_string()),
        };
        if std::mem::take(&mut self.was_restarted) {
            let message = "WebDriverAgent was restarted, and the app was in the background meanwhile";
            screen.doubts.push(Doubt::new(DoubtKind::Interference, message).hint("run the plan again"));
        }
        Ok(screen)
    }

    async fn screenshot(&mut self) -> Result<Vec<u8>, Error> {
        let missing = |why: String| Error::new(Code::EvidenceUnavailable, format!("there is no screenshot: {why}"));
        let reply = self.session.get("/screenshot").await.map_err(|failure| missing(failure.to_string()))?;
        let encoded = reply.as_str().ok_or_else(|| missing("the reply is not a string".to_owned()))?;
        BASE64_MIME.decode(encoded.as_bytes()).map_err(|error| missing(error.to_string()))
    }

    async fn perform(&mut self, primitive: &Primitive) -> Result<(), Undelivered> {
        if self.launcher.as_mut().is_some_and(|launcher| !launcher.is_up()) {
            return Err(Undelivered::refused(Code::AdapterUnavailable, "WebDriverAgent has ended"));
        }
        self.act(primitive).await
    }

    async fn has_ended(&mut self, app: &AppId) -> bool {
        self.state_of(app).await == Some(read::NOT_RUNNING)
    }

    async fn tidy(&mut self) -> Result<(), Error> {
        self.in_front = None;
        self.begin().await?;
        if std::mem::take(&mut self.has_set_location) {
            self.session.call("DELETE", "/wda/simulatedLocation", None, self.session.reply_timeout).await?;
        }
        // An app that is only ever on its side refuses; the home screen then turns by itself.
        let _ = self.act(&Primitive::SetOrientation { orientation: Orientation::Portrait }).await;
        self.act(&Primitive::Press { key: Key::Home }).await.map_err(Undelivered::into_error)
    }
}
