//! One open device. It sends each call to the module that can answer it, and keeps those modules' state between calls.

use std::{collections::HashMap, path::Path, time::Duration};

use async_trait::async_trait;
use tapproof_driver::{Control, Driver, Primitive, Progress, Rows, Undelivered, capability, unsupported};
use tapproof_plan::{Answer, BuildKind, Launch};
use tapproof_screen::{
    Role, Screen,
    doubt::{Doubt, DoubtKind},
};
use tapproof_types::{
    device::{Capability, LogEntry},
    error::{Code, Error},
    geometry::Point,
    ids::AppId,
};
use tokio::time::Instant;

use crate::{
    AndroidSettings, apps, capabilities,
    clipboard::Clipboard,
    controls,
    device::Device,
    hint::Cleared,
    input::{Input, Stroke},
    install,
    location::Location,
    logcat::{self, CrashWatch},
    media,
    observer::Observer,
    permissions::{self, Grants},
    preparation::Preparation,
    reader::{Reading, SECURE},
    route::Route,
    stock, system, tree, undo,
    video::Recording,
};

pub(crate) struct AndroidDriver {
    device: Device,
    settings: AndroidSettings,
    route: Route,
    observer: Observer,
    preparation: Preparation,
    location: Location,
    clipboard: Clipboard,
    crashes: Option<CrashWatch>,
    recording: Option<Recording>,
    /// Since the device was last tidied.
    launched: Vec<AppId>,
    /// What the task's `set_permission` steps have set.
    grants: HashMap<AppId, Grants>,
    /// The buttons of the permission prompt in the last read.
    prompt: Vec<(Answer, Point)>,
}

impl AndroidDriver {
    pub(crate) async fn open(device: Device, settings: &AndroidSettings, progress: &Progress) -> Result<Self, Error> {
        Ok(Self {
            route: Route::choose(&device.shell, settings.path, progress).await?,
            device,
            settings: settings.clone(),
            observer: Observer::default(),
            preparation: Preparation::new(settings.animations),
            location: Location::default(),
            clipboard: Clipboard::default(),
            crashes: None,
            recording: None,
            launched: Vec::new(),
            grants: HashMap::new(),
            prompt: Vec::new(),
        })
    }

    async fn look(&mut self, picture: bool) -> Result<Reading, Error> {
        self.location.keep_up(&self.device.shell).await?;
        let mut reading = self.observer.look(&self.device, &mut self.route, picture).await?;
        let screen = &mut reading.screen;
        self.prompt = tree::prompt_buttons(screen);
        if let Some(watch) = &mut self.crashes {
            let unseen = "logcat has stopped and cannot be read back, so the app may have crashed";
            match watch.take(&self.device.shell).await? {
                Some(crashes) => screen.crashes.extend(crashes),
                None => screen.doubts.push(Doubt::new(DoubtKind::UnseenCrash, unseen)),
            }
        }
        Ok(reading)
    }

    async fn launch(&mut self, app: &AppId, options: &Launch) -> Result<(), Undelivered> {
        for apps in [&mut self.observer.task_apps, &mut self.launched].into_iter().filter(|apps| !apps.contains(app)) {
            apps.push(app.clone());
        }
        // The launch's own word is the later one, and its `all` covers every earlier name.
        let earlier = self.grants.entry(app.clone()).or_default();
        earlier.retain(|name, _| ![name, permissions::ALL].iter().any(|it| options.permissions.contains_key(*it)));
        let mut grants = if options.clear_state { earlier.clone() } else { Grants::new() };
        grants.extend(options.permissions.clone());
        apps::launch(&self.device, app, options, &grants, &mut self.observer.notes).await
    }

    async fn set_permission(&mut self, app: &AppId, name: &str, granted: bool) -> Result<(), Undelivered> {
        let grant = Grants::from([(name.to_owned(), granted)]);
        permissions::apply(&self.device, app, &grant, &mut self.observer.notes).await?;
        let earlier = self.grants.entry(app.clone()).or_default();
        earlier.retain(|_, _| name != permissions::ALL);
        earlier.extend(grant);
        Ok(())
    }

    async fn control(&mut self, control: &Control) -> Result<(), Undelivered> {
        let (device, shell) = (&self.device, &self.device.shell);
        match (control, device.console) {
            (Control::Uninstall { app }, _) => {
                self.grants.remove(app);
                install::uninstall(shell, app, self.settings.install_timeout).await
            }
            (Control::Kill { app }, _) => apps::kill(device, app).await,
            (Control::SetClipboard { text }, _) => self.clipboard.set(device, &mut self.route, text).await,
            (Control::SetDarkMode { enabled }, _) => controls::set_dark_mode(shell, *enabled).await,
            (Control::SetAirplaneMode { enabled }, _) => controls::set_airplane_mode(shell, *enabled).await,
            (Control::AddMedia { paths }, _) => media::add(device, paths, self.settings.install_timeout).await,
            (Control::Push { app, notification }, _) => controls::push(device, app, notification).await,
            (Control::OpenNotifications, _) => controls::open_notifications(shell).await,
            (Control::Biometric { matches }, Some(console)) => controls::touch_sensor(console, *matches).await,
            (Control::Biometric { .. }, None) | (Control::ClearKeychain, _) => {
                Err(Undelivered::unsupported(format!("this device cannot do {}", control.step())))
            }
        }
    }

    async fn send(&mut self, input: Input<'_>) -> Result<(), Undelivered> {
        self.route.send(&self.device, input).await
    }

    async fn dispatch(&mut self, primitive: &Primitive) -> Result<(), Undelivered> {
        let shell = &self.device.shell;
        let cannot = |why: String| Err(Undelivered::unsupported(why));
        match primitive {
            Primitive::Launch { app, options } => self.launch(app, options).await,
            Primitive::Terminate { app } => apps::terminate(shell, app).await,
            Primitive::Install { path, kind: BuildKind::Apk | BuildKind::Splits } => {
                install::install(shell, path, self.settings.install_timeout).await
            }
            Primitive::Install { kind, .. } => {
                cannot(format!("Android installs APKs, and this build is of kind {kind}"))
            }
            Primitive::OpenUrl { url } => apps::open_url(shell, url, &mut self.observer.notes).await,
            Primitive::SetPermission { app, permission, granted } => {
                self.set_permission(app, permission, *granted).await
            }
            Primitive::SetOrientation { orientation } => self.observer.rotation.set(&self.device, *orientation).await,
            Primitive::SetLocation { latitude, longitude } => self.location.set(shell, *latitude, *longitude).await,
            Primitive::Control(control) => self.control(control).await,
            Primitive::Tap { point, times, hold, key } => {
                self.send(Input::Tap { point: *point, times: *times, hold: *hold, key: key.as_deref() }).await
            }
            Primitive::Type { text } => self.send(Input::Type(text, self.settings.typing)).await,
            Primitive::Clear { length } => self.send(Input::Clear((*length).min(LONGEST_CLEAR))).await,
            Primitive::Press { key } => self.send(Input::press(*key)).await,
            Primitive::Swipe { from, to, duration } => self.send(Stroke::swipe(*from, *to, *duration).into()).await,
            Primitive::Drag { from, to, duration } => self.send(Stroke::drag(*from, *to, *duration).into()).await,
            Primitive::Scroll { from, to } => self.send(Stroke::scroll(*from, *to).into()).await,
            Primitive::Pinch { area, scale, duration } => {
                self.send(Stroke::pinch(*area, *scale, *duration).into()).await
            }
            Primitive::ScrollIntoView { .. }
            | Primitive::ScrollThrough { .. }
            | Primitive::ChooseFiles { .. }
            | Primitive::Click { .. }
            | Primitive::Hover { .. }
            | Primitive::Wheel { .. }
            | Primitive::Chord { .. } => Err(Undelivered::NotSent(primitive.unsupported())),
            Primitive::HideKeyboard => self.send(Input::HideKeyboard).await,
            Primitive::Select { element, value } if element.role == Role::Slider => {
                self.send(Input::Slide { key: element.key.as_deref(), value }).await
            }
            Primitive::Select { .. } => cannot("an Android picker is set by tapping it and then the option".to_owned()),
            Primitive::AnswerPrompt { answer } => {
                let none = || Error::new(Code::ElementNotFound, format!("no permission prompt offers to {answer}"));
                let button = self.prompt.iter().find(|(offered, _)| offered == answer);
                let &(_, point) = button.ok_or_else(|| Undelivered::NotSent(none()))?;
                self.send(Input::Tap { point, times: 1, hold: None, key: None }).await
            }
        }
    }
}

#[async_trait]
impl Driver for AndroidDriver {
    fn capabilities(&self) -> Vec<Capability> {
        capabilities::list(&self.device, self.route.why_stock())
    }

    async fn begin(&mut self) -> Result<(), Error> {
        (self.crashes, self.recording) = (None, None);
        self.grants.clear();
        let awake = system::wake(&self.device.shell, &self.device.profile).await?;
        self.device.user = awake.user;
        self.crashes = Some(CrashWatch::start(&self.device.shell, awake.clock).await?);
        self.preparation.ensure(&self.device).await?;
        self.observer.reader.animations_are_off = self.preparation.animations_are_off;
        self.observer.begin(&self.device, &mut self.route).await
    }

    async fn observe(&mut self) -> Result<Screen, Error> {
        Ok(self.look(false).await?.screen)
    }

    /// On the stock path the dump first waits for the screen to rest, so a picture taken meanwhile would be older.
    async fn observe_with_screenshot(
        &mut self,
        _rows: &Rows,
    ) -> Option<(Result<Screen, Error>, Result<Vec<u8>, Error>)> {
        if self.route.why_stock().is_some() {
            return None;
        }
        Some(match self.look(true).await {
            Ok(Reading { screen, picture: Some(picture) }) => (Ok(screen), Ok(picture)),
            Ok(Reading { screen, picture: None }) => {
                (Ok(Screen { settled: false, ..screen }), stock::screenshot(&self.device.shell).await)
            }
            Err(error) => (Err(error.clone()), Err(error)),
        })
    }

    async fn screenshot(&mut self) -> Result<Vec<u8>, Error> {
        self.route.screenshot(&self.device).await
    }

    /// This one is compared with a baseline, and one black picture matches any other.
    async fn lossless_screenshot(&mut self) -> Result<Vec<u8>, Error> {
        if self.observer.reader.is_secure {
            return Err(Error::new(Code::EvidenceUnavailable, SECURE).hint("use a build without FLAG_SECURE"));
        }
        self.screenshot().await
    }

    async fn clipboard(&mut self) -> Result<String, Error> {
        self.route.helper_for(&self.device, "the clipboard").await?.clipboard(self.device.user).await
    }

    async fn perform(&mut self, primitive: &Primitive) -> Result<(), Undelivered> {
        if let Primitive::Control(_) | Primitive::Press { .. } | Primitive::SetLocation { .. } = primitive {
            capability::require(&self.capabilities(), primitive)?;
        }
        // Before, in case this call is dropped; and after, since the app's time to answer starts then.
        self.observer.note_action();
        let outcome = self.dispatch(primitive).await;
        self.observer.note_action();
        if outcome.is_ok() && matches!(primitive, Primitive::Clear { .. }) {
            self.observer.reader.cleared = Cleared::Unchecked;
        }
        outcome
    }

    fn check_secret(&self, _text: &str) -> Result<(), Error> {
        let Route::Stock { why, is_chosen: false } = &self.route else { return Ok(()) };
        let message =
            format!("without the helper, a secret would be on the command line of the phone's `input`: {why}");
        Err(unsupported(message).hint("get the helper to start, or accept that by setting `android.path = \"stock\"`"))
    }

    async fn changed(&mut self, at_most: Duration) {
        self.route.changed(at_most.min(self.observer.reader.rest.longest_quiet(Instant::now()))).await;
    }

    async fn logs(&mut self, limit: usize) -> Result<Vec<LogEntry>, Error> {
        let since = self.crashes.as_ref().map_or("1.0", |watch| &watch.since);
        logcat::entries(&self.device.shell, since, self.observer.own_apps(), limit).await
    }

    async fn start_video(&mut self) -> Result<(), Error> {
        self.recording = None;
        self.recording = Some(Recording::start(&self.device.shell, self.device.profile.api).await?);
        Ok(())
    }

    async fn finish_video(&mut self, file: &Path) -> Result<(), Error> {
        let recording =
            self.recording.take().ok_or_else(|| Error::new(Code::EvidenceUnavailable, "nothing is being recorded"))?;
        recording.finish(&self.device.shell, file).await
    }

    async fn tidy(&mut self) -> Result<(), Error> {
        (self.recording, self.location, self.observer) = (None, Location::default(), Observer::default());
        self.preparation.note_tidied();
        let undone = undo::tidy(&self.device.shell, &self.launched).await?;
        self.launched.clear();
        self.clipboard.restore(&self.device, &mut self.route, &undone).await
    }
}

/// Deleting key by key must end, whatever length a field claims.
const LONGEST_CLEAR: usize = 4000;
