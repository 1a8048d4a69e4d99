//! One open device. It sends each primitive to the module that can do it, and keeps what must last between calls:
//! the chosen path, the crash watch, and the apps of the task.

use std::{path::Path, time::Duration};

use async_trait::async_trait;
use tapproof_driver::{Driver, Primitive, Progress, Undelivered, gaps, unsupported};
use tapproof_model::{
    device::{Capability, LogEntry},
    doubt::{Doubt, DoubtKind},
    error::{Code, Error},
    geometry::Point,
    ids::AppId,
    plan::{Answer, BuildKind},
    screen::{Foreground, Read, Role, Screen},
};
use tokio::time::{sleep, timeout};

use crate::{
    AndroidSettings, DrivePath, apps, capabilities,
    helper::Helper,
    input::{Input, Stroke},
    logcat::{self, CrashWatch},
    profile::Profile,
    shell::Shell,
    stock, system,
    tree::{self, AppWindow, Dump},
    video::Recording,
    windows::{self, Shown},
};

pub(crate) struct AndroidDriver {
    shell: Shell,
    profile: Profile,
    install_timeout: Duration,
    route: Route,
    crashes: Option<CrashWatch>,
    recording: Option<Recording>,
    /// Launched since the task began.
    task_apps: Vec<AppId>,
    /// Launched since the device was last tidied.
    launched: Vec<AppId>,
    in_front: Option<AppId>,
    /// The buttons of the permission prompt in the last read.
    prompt: Vec<(Answer, Point)>,
    /// The windows of the last read that was found to have all that its app shows.
    whole: Vec<AppWindow>,
}

enum Route {
    /// `None` between one helper's end and the next one's start.
    Helper(Option<Helper>),
    Stock {
        why: String,
        /// The node's owner asked for it.
        is_chosen: bool,
    },
}

impl AndroidDriver {
    pub(crate) async fn open(
        shell: Shell,
        profile: Profile,
        settings: &AndroidSettings,
        progress: &Progress,
    ) -> Result<Self, Error> {
        let route = if settings.path == DrivePath::Stock {
            Route::Stock { why: "android.path is \"stock\"".to_owned(), is_chosen: true }
        } else {
            progress(format!("starting the helper on {}", shell.serial));
            match Helper::start(&shell).await {
                Ok(helper) => Route::Helper(Some(helper)),
                Err(error)
                    if settings.path == DrivePath::Auto
                        && !matches!(error.code, Code::DeviceUnavailable | Code::DeviceBusy) =>
                {
                    progress(format!("falling back to uiautomator: {error}"));
                    Route::Stock { why: error.message, is_chosen: false }
                }
                Err(error) => return Err(error),
            }
        };
        Ok(Self {
            shell,
            profile,
            install_timeout: settings.install_timeout,
            route,
            crashes: None,
            recording: None,
            task_apps: Vec::new(),
            launched: Vec::new(),
            in_front: None,
            prompt: Vec::new(),
            whole: Vec::new(),
        })
    }

    /// The helper, started again if it has ended; `None` on the stock path.
    async fn helper(&mut self) -> Result<Option<&mut Helper>, Error> {
        let Route::Helper(helper) = &mut self.route else { return Ok(None) };
        if !helper.as_ref().is_some_and(Helper::is_alive) {
            *helper = None;
            self.profile.confirm(&Profile::read(&self.shell).await?, &self.shell)?;
            *helper = Some(Helper::start(&self.shell).await?);
        }
        Ok(helper.as_mut())
    }

    async fn read(&mut self) -> Result<Screen, Error> {
        let mut second_try = false;
        loop {
            let Some(helper) = self.helper().await? else { return stock::read(&self.shell).await };
            let dump = helper.read().await.and_then(|xml| Dump::parse(&String::from_utf8_lossy(&xml)));
            match dump {
                Ok(dump) => return self.screen_of(dump).await,
                Err(error) if helper.is_alive() => return Ok(Screen::unread(Read::Unavailable, error.message)),
                Err(error) if second_try => return Err(error),
                Err(_) => second_try = true,
            }
        }
    }

    /// Asks the window manager whether a window is missing from the helper's dump, unless its windows are as they were.
    async fn screen_of(&mut self, mut dump: Dump) -> Result<Screen, Error> {
        dump.last_app.clone_from(&self.in_front);
        let (read, mut screen) = (dump.app_windows(), dump.into_screen());
        let is_known = read == self.whole || screen.doubts.contains(&gaps::under_dialog());
        if let Some(package) = screen.app.as_ref().filter(|_| !is_known).map(|app| app.app_id.as_str()) {
            let shown = Shown::parse(&self.shell.query(windows::LIST).await?.text(), package);
            if shown.pages > read.iter().filter(|window| window.package == package).count().max(1) {
                screen.doubts.push(gaps::under_dialog());
            } else {
                self.whole = read;
            }
        }
        Ok(screen)
    }

    async fn send(&mut self, input: Input<'_>) -> Result<(), Undelivered> {
        match self.helper().await.map_err(Undelivered::NotSent)? {
            Some(helper) => helper.send(&input).await,
            None => stock::send(&self.shell, self.profile.api, &input).await,
        }
    }
}

#[async_trait]
impl Driver for AndroidDriver {
    fn capabilities(&self) -> Vec<Capability> {
        let stock = match &self.route {
            Route::Helper(_) => None,
            Route::Stock { why, .. } => Some(why.as_str()),
        };
        capabilities::list(self.profile.api, stock)
    }

    async fn begin(&mut self) -> Result<(), Error> {
        (self.crashes, self.recording) = (None, None);
        self.task_apps.clear();
        let now = system::wake(&self.shell, &self.profile).await?;
        self.crashes = Some(CrashWatch::start(&self.shell, now).await?);
        if matches!(self.route, Route::Helper(_)) {
            // A read takes the earlier toasts with it.
            self.read().await?;
        }
        Ok(())
    }

    async fn observe(&mut self) -> Result<Screen, Error> {
        let mut screen = self.read().await?;
        self.prompt = tree::prompt_buttons(&screen);
        if screen.permission_prompt {
            let app_id = apps::behind_prompt(&self.shell).await?.or_else(|| self.in_front.clone());
            screen.app = app_id.map(|app_id| Foreground { app_id, activity: None });
        }
        if let Some(app) = &screen.app {
            self.in_front = Some(app.app_id.clone());
        }
        if let Some(watch) = &mut self.crashes {
            let unseen = "logcat has stopped and cannot be read back, so the app may have crashed";
            match watch.take(&self.shell).await? {
                Some(crashes) => screen.crashes = crashes,
                None => screen.doubts.push(Doubt::new(DoubtKind::UnseenCrash, unseen)),
            }
        }
        Ok(screen)
    }

    async fn screenshot(&mut self) -> Result<Vec<u8>, Error> {
        if let Some(helper) = self.helper().await?
            && let Ok(image) = helper.screenshot().await
        {
            return Ok(image);
        }
        stock::screenshot(&self.shell).await
    }

    async fn perform(&mut self, primitive: &Primitive) -> Result<(), Undelivered> {
        let (shell, api) = (&self.shell, self.profile.api);
        let cannot = |why: String| Err(Undelivered::unsupported(why));
        match primitive {
            Primitive::Launch { app, options } => {
                for apps in [&mut self.task_apps, &mut self.launched].into_iter().filter(|apps| !apps.contains(app)) {
                    apps.push(app.clone());
                }
                apps::launch(shell, api, app, options).await
            }
            Primitive::Terminate { app } => apps::terminate(shell, app).await,
            Primitive::Install { path, kind: BuildKind::Apk | BuildKind::Splits } => {
                apps::install(shell, path, self.install_timeout).await
            }
            Primitive::Install { kind, .. } => {
                cannot(format!("Android installs APKs, and this build is of kind {kind}"))
            }
            Primitive::OpenUrl { url } => apps::open_url(shell, url).await,
            Primitive::SetPermission { app, permission, granted } => {
                apps::set_permission(shell, app, permission, *granted).await
            }
            Primitive::SetOrientation { orientation } => {
                system::set_orientation(shell, &self.profile, *orientation).await
            }
            Primitive::SetLocation { latitude, longitude } => {
                system::set_location(shell, api, *latitude, *longitude).await
            }
            Primitive::Tap { point, times, hold, key } => {
                self.send(Input::Tap { point: *point, times: *times, hold: *hold, key: key.as_deref() }).await
            }
            Primitive::Type { text } => self.send(Input::Type(text)).await,
            Primitive::Clear { length } => self.send(Input::Clear((*length).min(LONGEST_CLEAR))).await,
            Primitive::Press { key } => self.send(Input::press(*key)).await,
            Primitive::Swipe { from, to, duration } => self.send(Stroke::swipe(*from, *to, *duration).into()).await,
            Primitive::Drag { from, to, duration } => self.send(Stroke::drag(*from, *to, *duration).into()).await,
            Primitive::Scroll { from, to } => self.send(Stroke::scroll(*from, *to).into()).await,
            Primitive::Pinch { area, scale, duration } => {
                self.send(Stroke::pinch(*area, *scale, *duration).into()).await
            }
            Primitive::Click { .. } | Primitive::Hover { .. } | Primitive::Wheel { .. } | Primitive::Chord { .. } => {
                Err(Undelivered::NotSent(primitive.unsupported()))
            }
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

    fn check_secret(&self, _text: &str) -> Result<(), Error> {
        let Route::Stock { why, is_chosen: false } = &self.route else { return Ok(()) };
        let message =
            format!("without the helper, a secret would be on the command line of the phone's `input`: {why}");
        Err(unsupported(message).hint("get the helper to start, or accept that by setting `android.path = \"stock\"`"))
    }

    async fn changed(&mut self, at_most: Duration) {
        match &mut self.route {
            Route::Helper(Some(helper)) => {
                // Not every change makes an event, and a screen that makes them without end is not read without end.
                let event = timeout(at_most.min(LONGEST_QUIET), helper.changed());
                let _ = tokio::join!(event, sleep(at_most.min(FRAME)));
            }
            Route::Helper(None) | Route::Stock { .. } => sleep(at_most.min(FRAME)).await,
        }
    }

    async fn logs(&mut self, limit: usize) -> Result<Vec<LogEntry>, Error> {
        let apps = if self.task_apps.is_empty() { self.in_front.as_slice() } else { &self.task_apps };
        let since = self.crashes.as_ref().map_or("1.0", |watch| &watch.since);
        logcat::entries(&self.shell, since, apps, limit).await
    }

    async fn start_video(&mut self) -> Result<(), Error> {
        self.recording = None;
        self.recording = Some(Recording::start(&self.shell, self.profile.api).await?);
        Ok(())
    }

    async fn finish_video(&mut self, file: &Path) -> Result<(), Error> {
        let recording =
            self.recording.take().ok_or_else(|| Error::new(Code::EvidenceUnavailable, "nothing is being recorded"))?;
        recording.finish(&self.shell, file).await
    }

    async fn tidy(&mut self) -> Result<(), Error> {
        self.recording = None;
        system::tidy(&self.shell, &self.launched).await?;
        self.launched.clear();
        self.task_apps.clear();
        self.in_front = None;
        Ok(())
    }
}

const FRAME: Duration = Duration::from_millis(16);
const LONGEST_QUIET: Duration = Duration::from_millis(500);
/// Deleting key by key must end, whatever length a field claims.
const LONGEST_CLEAR: usize = 4000;
