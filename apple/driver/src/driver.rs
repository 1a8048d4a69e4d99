//! One device as the node sees it: each step goes to Xcode's tools if they can do it, and to the UI back end if not.

use std::{path::Path, time::Duration};

use async_trait::async_trait;
use jiff::Timestamp;
use tapproof_driver::{Driver, Primitive, Undelivered, capability, unsupported};
use tapproof_model::{
    device::{Capability, LogEntry, Support},
    error::{Code, Error},
    ids::AppId,
    plan::Launch,
    screen::{Crash, Screen},
};

use crate::{
    phone::Phone,
    simulator::{Simulator, crashes::Reports, video::Recording},
    ui::Ui,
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
}

/// What manages the device.
pub(crate) enum Tools {
    Simulator(Simulator, Reports),
    Phone(Phone),
    /// There is no Xcode here, or it does not manage this device.
    None,
}

impl IosDriver {
    pub(crate) fn new(tools: Tools, ui: Box<dyn Ui>) -> Self {
        // `logs` may be asked with no task begun, and then tells of the recent past.
        let since = Timestamp::now() - Duration::from_secs(300);
        Self { tools, ui, running: None, has_shown: false, subject: None, since, recording: None }
    }

    fn simulator(&self, what: &str) -> Result<&Simulator, Error> {
        match &self.tools {
            Tools::Simulator(simulator, _) => Ok(simulator),
            Tools::Phone(_) | Tools::None => Err(unsupported(format!("on iOS, only a simulator offers {what}"))),
        }
    }

    /// A crash report takes seconds to appear, and on a phone stays there, so the app's process is watched too.
    async fn crashes(&mut self, screen: &Screen) -> Vec<Crash> {
        let in_front = screen.app.as_ref().map(|front| &front.app_id);
        self.has_shown |= self.running.as_ref() == in_front;
        let ended = match self.running.clone().filter(|app| self.has_shown && Some(app) != in_front) {
            Some(app) if self.ui.has_ended(&app).await => self.running.take(),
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
        self.ui.begin().await
    }

    async fn observe(&mut self) -> Result<Screen, Error> {
        let mut screen = self.ui.observe().await?;
        if self.running.is_none() && self.subject.is_none() {
            self.subject = screen.app.as_ref().map(|front| front.app_id.clone());
        }
        screen.crashes = self.crashes(&screen).await;
        Ok(screen)
    }

    async fn screenshot(&mut self) -> Result<Vec<u8>, Error> {
        self.ui.screenshot().await
    }

    async fn perform(&mut self, primitive: &Primitive) -> Result<(), Undelivered> {
        capability::require(&self.capabilities(), primitive)?;
        let may_end_the_app = match primitive {
            Primitive::Launch { .. } | Primitive::Install { .. } => true,
            // iOS ends an app when one of its permissions changes.
            Primitive::Terminate { app } | Primitive::SetPermission { app, .. } => self.running.as_ref() == Some(app),
            _ => false,
        };
        self.running.take_if(|_| may_end_the_app);
        let is_offered = self.tools.offers().contains(&primitive.step());
        match &self.tools {
            Tools::Simulator(simulator, _) if is_offered => simulator.perform(primitive).await?,
            Tools::Phone(phone) if is_offered => phone.perform(primitive).await?,
            _ => self.ui.perform(primitive).await?,
        }
        if let Primitive::Launch { app, .. } = primitive {
            self.ui.launched(app);
            (self.running, self.subject, self.has_shown) = (Some(app.clone()), Some(app.clone()), false);
        }
        Ok(())
    }

    async fn logs(&mut self, limit: usize) -> Result<Vec<LogEntry>, Error> {
        self.simulator("logs")?;
        if self.subject.is_none() {
            self.subject = self.ui.observe().await?.app.map(|front| front.app_id);
        }
        let unknown = || Error::new(Code::EvidenceUnavailable, "no app was launched, and none is in front");
        self.simulator("logs")?.logs(self.subject.as_ref().ok_or_else(unknown)?, self.since, limit).await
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
        if let Tools::Simulator(simulator, _) = &self.tools {
            simulator.clear_location().await;
            simulator.stop_trusting();
            simulator.reset_keychain().await?;
        }
        self.ui.tidy().await
    }
}

/// What the app is started with. A language and a region are arguments too, which iOS reads as user defaults.
pub(crate) fn launch_arguments(options: &Launch) -> Vec<String> {
    let locale = options.locale.iter().flat_map(|tag| {
        ["-AppleLanguages".to_owned(), format!("({tag})"), "-AppleLocale".to_owned(), tag.replace('-', "_")]
    });
    options.args.iter().cloned().chain(locale).collect()
}

pub(crate) fn not_installed(app: &AppId) -> Undelivered {
    let error = Error::new(Code::AppNotFound, format!("{app} is not installed"));
    Undelivered::NotSent(error.hint("check the bundle id, or add an `install_app` step"))
}

/// Why a device that does not list one of these lacks it.
const LACKS: &[(&str, &str)] = &[
    ("launch_app.clear_state", "iOS clears an app's state only on a simulator"),
    ("install_app", "installing needs Xcode, and on a phone iOS 17 or later"),
    ("install_app.ipa", "an IPA is built for phones; a simulator takes an `.app` folder"),
    ("set_permission", "only a simulator sets permissions; answer the prompt with `system_dialog`"),
    ("press_key.back", "iOS has no Back key; tap the navigation bar's button"),
    ("logs", "only a simulator's log can be read"),
    ("video", "only a simulator records video"),
];
