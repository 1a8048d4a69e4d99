//! One device as the node sees it: each step goes to Xcode's tools if they can do it, and to the UI back end if not.

pub(crate) mod controls;

use std::{path::Path, time::Duration};

use async_trait::async_trait;
use jiff::Timestamp;
use tapproof_driver::{Control, Driver, Primitive, Rows, Undelivered, capability, unsupported};
use tapproof_screen::{Crash, Screen, doubt::Doubt};
use tapproof_types::{
    device::{Capability, LogEntry, Support},
    error::{Code, Error},
    ids::AppId,
};
use tokio::{process::Child, time::Instant};

use crate::{
    notes::Notebook,
    phone::Phone,
    simulator::{Simulator, crashes::Reports, video::Recording},
    ui::{SPRINGBOARD, Ui},
};

pub(crate) struct IosDriver {
    tools: Tools,
    ui: Box<dyn Ui>,
    /// The app that this task launched and has not stopped, whose end is therefore a crash.
    running: Option<AppId>,
    /// It has been seen in front. Until then XCTest may not have heard of its process, and calls it ended.
    has_shown: bool,
    /// The app whose log is wanted: the last one launched, else the last one seen.
    subject: Option<AppId>,
    since: Timestamp,
    recording: Option<Recording>,
    notebook: Notebook,
    /// From reads that a step made for itself. The next screen carries them.
    doubts: Vec<Doubt>,
    /// Dropping it turns Reduce Motion off again.
    _stillness: Option<Child>,
}

/// What manages the device.
pub(crate) enum Tools {
    Simulator(Simulator, Reports),
    Phone(Phone),
    /// There is no Xcode here, or it does not manage this device.
    None,
}

impl IosDriver {
    pub(crate) fn new(tools: Tools, ui: Box<dyn Ui>, notebook: Notebook, stillness: Option<Child>) -> Self {
        // `logs` may be asked with no task begun, and then tells of the recent past.
        let since = Timestamp::now() - Duration::from_secs(300);
        Self {
            tools,
            ui,
            running: None,
            has_shown: false,
            subject: None,
            since,
            recording: None,
            notebook,
            doubts: Vec::new(),
            _stillness: stillness,
        }
    }

    fn simulator(&mut self, what: &str) -> Result<&mut Simulator, Error> {
        match &mut self.tools {
            Tools::Simulator(simulator, _) => Ok(simulator),
            Tools::Phone(_) | Tools::None => Err(unsupported(format!("on iOS, only a simulator offers {what}"))),
        }
    }

    async fn read(&mut self, rows: Option<&Rows>) -> Result<Screen, Error> {
        let mut screen = self.ui.observe(rows).await?;
        let in_front = screen.app.as_ref().map(|front| front.app_id.clone());
        if self.running.is_none() && self.subject.is_none() {
            self.subject.clone_from(&in_front);
        }
        if let Some(app) = in_front {
            self.note_in_front(app);
        }
        screen.crashes = self.crashes(&screen).await;
        screen.doubts.append(&mut self.doubts);
        Ok(screen)
    }

    fn note_in_front(&mut self, app: AppId) {
        let app = Some(app).filter(|app| app.as_str() != SPRINGBOARD);
        if let Err(error) = self.notebook.write(|notes| notes.in_front = app) {
            tracing::warn!(%error, "the app in front was not noted");
        }
    }

    async fn has_ended(&mut self, app: &AppId) -> bool {
        match &self.tools {
            _ if self.has_shown => self.ui.has_ended(app).await,
            Tools::Phone(phone) => self.ui.has_ended(app).await && phone.has_lost_launch().await,
            Tools::Simulator(..) | Tools::None => false,
        }
    }

    /// A crash report takes seconds to appear, and on a phone stays there, so the app's process is watched too.
    async fn crashes(&mut self, screen: &Screen) -> Vec<Crash> {
        let in_front = screen.app.as_ref().map(|front| &front.app_id);
        self.has_shown |= self.running.as_ref() == in_front;
        let ended = match self.running.clone().filter(|app| Some(app) != in_front) {
            Some(app) if self.has_ended(&app).await => self.running.take(),
            _ => None,
        };
        let mut crashes = match &mut self.tools {
            Tools::Simulator(_, reports) => reports.new_since(self.since),
            Tools::Phone(_) | Tools::None => Vec::new(),
        };
        let unreported = ended.filter(|app| crashes.iter().all(|crash| crash.app_id != *app));
        let detail = "its process ended, and no step had stopped it".to_owned();
        crashes.extend(unreported.map(|app_id| Crash { app_id, hang: false, detail }));
        crashes
    }
}

impl Tools {
    fn offers(&self) -> &'static [&'static str] {
        match self {
            Self::Simulator(..) => Simulator::OFFERS,
            Self::Phone(_) => Phone::OFFERS,
            Self::None => &[],
        }
    }
}

#[async_trait]
impl Driver for IosDriver {
    fn capabilities(&self) -> Vec<Capability> {
        let offered = self.tools.offers();
        let is_left = |listed: &Capability| !offered.contains(&listed.name.split('.').next().unwrap_or_default());
        let mut all: Vec<Capability> = offered.iter().copied().map(Capability::supported).collect();
        all.extend(self.ui.capabilities().into_iter().filter(is_left));
        let has = |name: &str| all.iter().any(|listed| listed.name == name && listed.is_usable());
        let joined = [("kill_app", has("press_key.home")), ("press_key.action", has("press_key.enter"))];
        all.extend(joined.into_iter().filter(|&(_, is_able)| is_able).map(|(name, _)| Capability::supported(name)));
        let how = match self.tools {
            Tools::Simulator(..) => "through the Mac's own proxy, if its owner allows that",
            Tools::Phone(_) | Tools::None => "through the Settings app, in English or Chinese",
        };
        all.push(capability::noted("intercept", Support::Experimental, how));
        for (name, why) in LACKS {
            if all.iter().all(|listed| listed.name != *name) {
                all.push(Capability::unsupported(name, why));
            }
        }
        all
    }

    async fn begin(&mut self) -> Result<(), Error> {
        (self.running, self.subject, self.recording, self.since) = (None, None, None, Timestamp::now());
        self.doubts.clear();
        self.ui.begin().await
    }

    async fn observe(&mut self) -> Result<Screen, Error> {
        self.read(None).await
    }

    async fn observe_rows(&mut self, rows: &Rows) -> Result<Screen, Error> {
        self.read(Some(rows)).await
    }

    async fn observe_with_screenshot(
        &mut self,
        rows: &Rows,
    ) -> Option<(Result<Screen, Error>, Result<Vec<u8>, Error>)> {
        let screenshot = self.ui.screenshot_beside()?;
        let reading = async { (self.read(Some(rows)).await, Instant::now()) };
        let ((mut screen, read_at), mut picture) = tokio::join!(reading, screenshot);
        let is_late = picture.is_err() || read_at.elapsed() > LATE_PICTURE;
        // The read may have opened a new session, or started a new runner.
        if picture.is_err() && screen.is_ok() {
            picture = self.ui.screenshot().await;
        }
        screen.iter_mut().for_each(|screen| screen.settled &= !is_late);
        Some((screen, picture))
    }

    async fn clipboard(&mut self) -> Result<String, Error> {
        self.simulator("its clipboard")?.clipboard().await
    }

    async fn screenshot(&mut self) -> Result<Vec<u8>, Error> {
        self.ui.screenshot().await
    }

    async fn perform(&mut self, primitive: &Primitive) -> Result<(), Undelivered> {
        capability::require(&self.capabilities(), primitive)?;
        let may_end_the_app = match primitive {
            Primitive::Launch { .. } | Primitive::Install { .. } => true,
            // iOS ends an app when one of its permissions changes.
            Primitive::Terminate { app }
            | Primitive::SetPermission { app, .. }
            | Primitive::Control(Control::Kill { app } | Control::Uninstall { app }) => {
                self.running.as_ref() == Some(app)
            }
            _ => false,
        };
        self.running.take_if(|_| may_end_the_app);
        self.dispatch(primitive).await?;
        if let Primitive::Launch { app, .. } = primitive {
            self.ui.launched(app);
            self.note_in_front(app.clone());
            (self.running, self.subject, self.has_shown) = (Some(app.clone()), Some(app.clone()), false);
        }
        Ok(())
    }

    async fn logs(&mut self, limit: usize) -> Result<Vec<LogEntry>, Error> {
        self.simulator("logs")?;
        if self.subject.is_none() {
            self.subject = self.ui.observe(None).await?.app.map(|front| front.app_id);
        }
        let unknown = || Error::new(Code::EvidenceUnavailable, "no app was launched, and none is in front");
        let (app, since) = (self.subject.clone().ok_or_else(unknown)?, self.since);
        self.simulator("logs")?.logs(&app, since, limit).await
    }

    async fn start_video(&mut self) -> Result<(), Error> {
        self.recording = None;
        self.recording = Some(Recording::start(self.simulator("video")?).await?);
        Ok(())
    }

    async fn finish_video(&mut self, file: &Path) -> Result<(), Error> {
        let recording = self.recording.take();
        recording.ok_or_else(|| Error::new(Code::EvidenceUnavailable, "no video was started"))?.finish(file).await
    }

    async fn tidy(&mut self) -> Result<(), Error> {
        (self.running, self.subject, self.recording, self.since) = (None, None, None, Timestamp::now());
        self.undo().await
    }
}

/// A picture that arrives later than this after its read may show a later screen.
const LATE_PICTURE: Duration = Duration::from_millis(100);
/// Why a device that does not list one of these lacks it.
const LACKS: &[(&str, &str)] = &[
    ("launch_app.clear_state", "iOS clears an app's state only on a simulator"),
    ("install_app", "installing needs Xcode, and on a phone iOS 17 or later"),
    ("install_app.ipa", "an IPA is built for phones; a simulator takes an `.app` folder"),
    ("set_permission", "only a simulator sets permissions; answer the prompt with `system_dialog`"),
    ("press_key.back", "iOS has no Back key; tap the navigation bar's button"),
    ("press_key.center", "iOS has no D-pad"),
    ("launch_app.permissions", "only a simulator sets permissions; answer the prompt with `system_dialog`"),
    ("uninstall_app", "uninstalling needs Xcode, and on a phone iOS 17 or later"),
    ("clear_keychain", "only a simulator's keychain can be emptied"),
    ("clipboard", "a phone lets only the app in front use its clipboard"),
    ("set_clipboard", "a phone lets only the app in front use its clipboard"),
    ("set_airplane_mode", "a simulator has no radios, and a phone lets only a person switch them; try `intercept`"),
    ("add_media", "only a simulator's library can be added to"),
    ("push_notification", "a phone takes a push only from Apple's servers"),
    ("biometric", "only a simulator's Face ID and Touch ID can be answered"),
    ("open_notifications", "only WebDriverAgent sees the notification centre"),
    ("logs", "only a simulator's log can be read"),
    ("video", "only a simulator records video"),
];
