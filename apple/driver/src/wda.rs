//! The UI back end that drives Appium's WebDriverAgent: one that we start and keep alive, or one that we attach to.

mod act;
pub(crate) mod build;
mod check;
mod device;
mod element;
mod fetch;
mod front;
mod gesture;
mod http;
mod keyboard;
mod patch;
mod read;
pub(crate) mod runner;
mod session;

use std::path::Path;

use async_trait::async_trait;
use data_encoding::BASE64_MIME;
use futures_util::future::BoxFuture;
use serde_json::{Value, json};
use tapproof_driver::{Primitive, Progress, Rows, Undelivered, capability};
use tapproof_plan::{Key, Orientation};
use tapproof_screen::{
    Read, Screen,
    doubt::{Doubt, DoubtKind},
};
use tapproof_types::{
    device::{Capability, Support},
    error::{Code, Error},
    ids::AppId,
};

use self::{
    http::{Endpoint, Failure},
    read::Seen,
    runner::Launcher,
    session::{Identity, Session},
};
use crate::{
    IosSettings,
    alert::Alert,
    inventory::{Device, Kind},
    phone,
    ui::{AppState, Ui},
    xcode::{Xcode, announced},
};

pub(crate) struct Wda {
    session: Session,
    /// `None` when someone else keeps it running.
    launcher: Option<Launcher>,
    kind: Kind,
    /// The app that was in front at the last read.
    in_front: Option<AppId>,
    /// The process whose sheet WebDriverAgent has been told to read in place of the app.
    guest: Option<AppId>,
    seen: Seen,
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
        let passcode = if device.kind == Kind::Simulator { "" } else { " (enter the passcode there if it asks)" };
        let what = format!("starting WebDriverAgent on {}{passcode}", device.info.name);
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
        Self {
            session,
            launcher,
            kind,
            in_front: None,
            guest: None,
            seen: Seen::default(),
            was_restarted: false,
            has_set_location: false,
        }
    }

    /// Starts our runner again if it has died. An action never does this, as the screen that it aimed at is gone.
    async fn revive(&mut self) -> Result<(), Error> {
        let Some(launcher) = &mut self.launcher else { return Ok(()) };
        if launcher.is_up() {
            return Ok(());
        }
        self.session = session_with(launcher).await?;
        (self.was_restarted, self.guest) = (self.in_front.is_some(), None);
        match self.in_front.clone() {
            Some(app) => self.resume(&app).await,
            None => Ok(()),
        }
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

fn picture(reply: Result<Value, Failure>) -> Result<Vec<u8>, Error> {
    let missing = |why: String| Error::new(Code::EvidenceUnavailable, format!("there is no screenshot: {why}"));
    let reply = reply.map_err(|failure| missing(failure.to_string()))?;
    let encoded = reply.as_str().ok_or_else(|| missing("the reply is not a string".to_owned()))?;
    BASE64_MIME.decode(encoded.as_bytes()).map_err(|error| missing(error.to_string()))
}

#[async_trait]
impl Ui for Wda {
    fn capabilities(&self) -> Vec<Capability> {
        let buttons = ["press_key.volume_up", "press_key.volume_down"];
        let names = act::OFFERS.iter().chain(buttons.iter().filter(|_| matches!(self.kind, Kind::Phone { .. })));
        let paste = capability::noted("press_key.paste", Support::Experimental, "as Command-V, from iOS 17");
        names.copied().map(Capability::supported).chain([paste]).collect()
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

    async fn observe(&mut self, rows: Option<&Rows>) -> Result<Screen, Error> {
        self.revive().await?;
        (self.seen.alert, self.seen.dismissal) = (None, None);
        let mut read = self.read(rows).await;
        if let Err(failure @ Failure::Unreachable(_)) = read {
            self.give_up_runner(failure)?;
            self.revive().await?;
            read = self.read(rows).await;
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

    /// WebDriverAgent serves it off its main queue.
    fn screenshot_beside(&self) -> Option<BoxFuture<'static, Result<Vec<u8>, Error>>> {
        let request = self.session.get_beside("/screenshot")?;
        Some(Box::pin(async { picture(request.await) }))
    }

    fn alert(&self) -> Option<&Alert> {
        self.seen.alert.as_ref()
    }

    async fn screenshot(&mut self) -> Result<Vec<u8>, Error> {
        picture(self.session.get("/screenshot").await)
    }

    async fn perform(&mut self, primitive: &Primitive) -> Result<(), Undelivered> {
        if self.launcher.as_mut().is_some_and(|launcher| !launcher.is_up()) {
            return Err(Undelivered::refused(Code::AdapterUnavailable, "WebDriverAgent has ended"));
        }
        let outcome = self.act(primitive).await;
        self.seen.note_action(primitive);
        outcome
    }

    fn launched(&mut self, _app: &AppId) {
        self.seen.note_launch();
    }

    /// A runner that starts sends the app in front to the background.
    async fn resume(&mut self, app: &AppId) -> Result<(), Error> {
        if self.launcher.is_some() && self.state_of(app).await.is_some_and(|state| state != AppState::Ended) {
            self.session.post("/wda/apps/activate", json!({ "bundleId": app })).await?;
        }
        Ok(())
    }

    async fn state(&mut self, app: &AppId) -> Option<AppState> {
        self.state_of(app).await
    }

    async fn is_dark(&mut self) -> Result<bool, Error> {
        Ok(self.session.get("/wda/device/info").await?["userInterfaceStyle"] == "dark")
    }

    async fn tidy(&mut self) -> Result<(), Error> {
        self.in_front = None;
        self.begin().await?;
        if std::mem::take(&mut self.has_set_location) {
            self.session.call("DELETE", "/wda/simulatedLocation", None, self.session.reply_timeout).await?;
        }
        self.act(&Primitive::Press { key: Key::Home }).await.map_err(Undelivered::into_error)?;
        // With the app gone, nothing holds the screen on its side.
        let _ = self.act(&Primitive::SetOrientation { orientation: Orientation::Portrait }).await;
        Ok(())
    }
}
