//! A desktop as a [`Driver`]: it starts only the apps that the owner has named, and sees and touches only their windows.

mod hands;

use std::time::Duration;

use async_trait::async_trait;
use tapproof_driver::{Driver, Primitive, Undelivered, capability, picture};
use tapproof_plan::Launch;
use tapproof_screen::{
    Crash, Element, Foreground, Read, Role, Screen, Visibility,
    doubt::{Doubt, DoubtKind},
};
use tapproof_types::{
    device::{Capability, LogEntry},
    error::{Code, Error},
    geometry::Point,
    ids::AppId,
};
use tokio::time::{Instant, sleep};

use crate::{
    DesktopSettings,
    apps::{self, Apps},
    desk::{Desk, Layout, Reading, Unread, Window, WindowKind},
    tree::{self, Node},
};

pub(crate) struct DesktopDriver {
    // Before the desk, so that the apps go first.
    apps: Apps,
    desk: Box<dyn Desk>,
    settings: DesktopSettings,
    /// What the node was last shown.
    last: Screen,
    last_click: Option<(Point, Instant)>,
    /// The keyboard has put the caret or the selection where it is.
    caret_is_placed: bool,
}

impl DesktopDriver {
    pub(crate) fn new(desk: Box<dyn Desk>, settings: DesktopSettings) -> Self {
        Self {
            apps: Apps::default(),
            desk,
            settings,
            last: Screen::default(),
            last_click: None,
            caret_is_placed: false,
        }
    }

    /// A private desktop has no strangers, so there a window that does not name its process is the newest app's.
    fn owner(&self, window: &Window) -> Option<&AppId> {
        let named = window.process.and_then(|process| self.apps.owner_of(process));
        named.or(self.apps.newest().filter(|_| self.settings.private))
    }

    /// The highest of our apps' windows, with its app.
    fn front<'l>(&self, layout: &'l Layout) -> Option<(&'l Window, AppId)> {
        let mut ordinary = layout.windows.iter().rev().filter(|window| window.kind == WindowKind::Ordinary);
        ordinary.find_map(|window| Some((window, self.owner(window)?.clone())))
    }

    async fn look(&mut self) -> Result<Screen, Error> {
        let layout = self.desk.survey().await?;
        let Some((top, app)) = self.front(&layout) else {
            return Ok(Screen { size: layout.size, ..Screen::unread(Read::Empty, "no app is running") });
        };
        let owned: Vec<bool> = layout.windows.iter().map(|window| self.owner(window) == Some(&app)).collect();
        let windows = || layout.windows.iter().zip(owned.iter().copied());
        let own: Vec<Window> = windows().filter(|(_, is_own)| *is_own).map(|(window, _)| window.clone()).collect();
        let foreground = match layout.windows.iter().any(|window| window.has_keyboard && self.owner(window).is_none()) {
            true => Foreground { app_id: STRANGER.parse().expect("it is an app id"), activity: None },
            false => {
                Foreground { app_id: app.clone(), activity: Some(top.title.clone()).filter(|title| !title.is_empty()) }
            }
        };
        let unread = |read, why: String| Screen {
            size: layout.size,
            app: Some(foreground.clone()),
            ..Screen::unread(read, why)
        };

        let (mut reading, note) = match self.desk.read(&own).await {
            Ok(reading) => (reading, None),
            Err(Unread::NoTree(why)) => {
                (Reading::default(), Some(format!("{app} offers no accessibility tree: {why}")))
            }
            Err(Unread::Failed(why)) => return Ok(unread(Read::Unavailable, why)),
            Err(Unread::Hung) => {
                let detail = format!("{app} did not respond for {:?}", self.settings.hang_timeout);
                let crashes = vec![Crash { app_id: app, hang: true, detail: detail.clone() }];
                return Ok(Screen { crashes, ..unread(Read::Timeout, detail) });
            }
        };
        let (mut layers, mut tooltips) = (Vec::<Node>::new(), Vec::new());
        for (window, is_own) in windows().skip_while(|(_, is_own)| !is_own) {
            let root = reading.roots.iter().position(|(id, _)| *id == window.id).map(|at| reading.roots.remove(at).1);
            match (root, window.kind) {
                (Some(mut root), WindowKind::Tooltip) => {
                    (root.element.role, root.element.label) = (Role::Group, None);
                    tooltips.push(root);
                }
                (Some(root), _) => layers.push(root),
                // A menu's items are in the tree of the window that opened it.
                (None, WindowKind::Popup) if is_own && layers.iter().any(|layer| layer.describes(window.bounds)) => {}
                (None, WindowKind::Tooltip) if is_own => {
                    let message = "a tooltip is showing whose text is not in the tree";
                    reading.doubts.push(Doubt::new(DoubtKind::UnreadArea, message).at(window.bounds));
                }
                (None, _) => {
                    if is_own && note.is_none() {
                        reading.cuts.push("the app does not describe one of its windows or pop-ups".to_owned());
                    }
                    layers.push(Node::blank(window.frame));
                }
            }
        }
        let mut screen = tree::screen(layout.size, layers, tooltips);
        screen.doubts.append(&mut reading.doubts);
        reading.cuts.iter().for_each(|why| screen.cut_short(why));
        self.hide_stopped_spinners(&mut screen).await?;
        Ok(Screen { app: Some(foreground), read_note: note, ..screen })
    }

    /// GTK describes a spinner alike whether or not it turns. One that is stopped draws nothing.
    async fn hide_stopped_spinners(&mut self, screen: &mut Screen) -> Result<(), Error> {
        let may_be_stopped = |element: &Element| {
            let is_spinner = matches!(element.role, Role::Activity | Role::Progress) && element.value.is_none();
            is_spinner && !element.busy && element.visibility == Visibility::Visible
        };
        if screen.elements.iter().any(may_be_stopped) {
            let frame = self.desk.capture().await?;
            for element in &mut screen.elements {
                if may_be_stopped(element) && frame.is_blank(element.bounds, screen.size) {
                    element.visibility = Visibility::Transparent;
                }
            }
        }
        Ok(())
    }

    async fn launch(&mut self, app: &AppId, options: &Launch) -> Result<(), Undelivered> {
        let (program, arguments) = apps::command_line(&self.settings, app).map_err(Undelivered::NotSent)?;
        let arguments = arguments.to_vec();
        if options.resume
            && let Some(window) = self.window_of(app).await.map_err(Undelivered::NotSent)?
        {
            return self.show(app, &window, false).await.map_err(Undelivered::Unknown);
        }
        self.apps.stop(app).await;
        // A window may outlast its process for a moment, and must not be taken for the new one.
        let earlier = self.desk.survey().await.map_err(Undelivered::NotSent)?.windows;
        let mut command = self.desk.command(&program, app, options).await.map_err(Undelivered::NotSent)?;
        command.args(arguments);
        if let Some(locale) = options.locale.as_deref().map(|tag| tag.replace('-', "_")) {
            command.env("LC_ALL", format!("{locale}.UTF-8")).env("LANGUAGE", locale);
        }
        let failed = |why: String| Error::new(Code::ActionFailed, format!("{app} {why}"));
        self.apps
            .start(app, command)
            .map_err(|error| Undelivered::NotSent(failed(format!("cannot start: {}", error.kind()))))?;

        let deadline = Instant::now() + self.settings.start_timeout;
        loop {
            let window = self.window_of(app).await.map_err(Undelivered::Unknown)?;
            if let Some(window) = window.filter(|window| !earlier.contains(window)) {
                return self.show(app, &window, true).await.map_err(Undelivered::Unknown);
            }
            match self.apps.ending(app) {
                // The next read reports the crash.
                Some(status) if !status.success() => return Ok(()),
                ending if Instant::now() >= deadline => {
                    self.apps.stop(app).await;
                    let error = failed(format!("opened no window within {:?}", self.settings.start_timeout));
                    return Err(Undelivered::NotSent(error.hint(match ending {
                        Some(_) => "its command ended; it may have handed over to a copy that was already running",
                        None => "see `tapproof logs`, or raise `desktop.start_timeout`",
                    })));
                }
                _ => sleep(POLL).await,
            }
        }
    }

    async fn window_of(&mut self, app: &AppId) -> Result<Option<Window>, Error> {
        let mut windows = self.desk.survey().await?.windows.into_iter();
        Ok(windows.rfind(|window| window.kind == WindowKind::Ordinary && self.owner(window) == Some(app)))
    }

    /// Brings a window forward. A toolkit offers its tree a moment after its first window, if it has one at all.
    async fn show(&mut self, app: &AppId, window: &Window, is_new: bool) -> Result<(), Error> {
        self.desk.raise(window, is_new).await?;
        let deadline = Instant::now() + TREE_WAIT;
        while is_new && Instant::now() < deadline && self.apps.ending(app).is_none_or(|status| status.success()) {
            if self.look().await?.read == Read::Available {
                break;
            }
            sleep(POLL).await;
        }
        Ok(())
    }
}

#[async_trait]
impl Driver for DesktopDriver {
    fn capabilities(&self) -> Vec<Capability> {
        let mut all: Vec<Capability> = ALWAYS.split(' ').map(Capability::supported).collect();
        all.extend(hands::KEYS.iter().map(capability::of_key));
        let fixed = "an app's command line and environment are its owner's to set, in `desktop.apps`";
        all.extend(["launch_app.args", "launch_app.env"].map(|name| Capability::unsupported(name, fixed)));
        let has_locale = !cfg!(target_os = "macos");
        all.extend([
            capability::supported_if(
                "launch_app.clear_state",
                self.settings.private,
                "the app's files are its owner's own",
            ),
            capability::supported_if(
                "launch_app.locale",
                has_locale,
                "macOS apps take no locale from their environment",
            ),
        ]);
        all
    }

    async fn begin(&mut self) -> Result<(), Error> {
        self.apps.forget();
        self.caret_is_placed = false;
        self.desk.survey().await.map(drop)
    }

    async fn observe(&mut self) -> Result<Screen, Error> {
        let mut screen = self.look().await?;
        screen.crashes.extend(self.apps.crashes());
        self.last = screen.clone();
        Ok(screen)
    }

    async fn screenshot(&mut self) -> Result<Vec<u8>, Error> {
        let before = self.desk.survey().await?;
        let mut frame = self.desk.capture().await?;
        if !self.settings.private {
            // Both, since a window may have come or gone while the picture was taken.
            for layout in [before, self.desk.survey().await?] {
                frame.keep_only(&layout, |window| self.owner(window).is_some());
            }
        }
        let encoded =
            tokio::task::spawn_blocking(move || picture::png_of_frame(&frame.bytes, frame.width, frame.height));
        encoded.await.map_err(|error| Error::new(Code::EvidenceUnavailable, error.to_string()))?
    }

    async fn perform(&mut self, primitive: &Primitive) -> Result<(), Undelivered> {
        capability::require(&self.capabilities(), primitive)?;
        match primitive {
            Primitive::Launch { app, options } => self.launch(app, options).await,
            Primitive::Terminate { app } if !self.settings.apps.contains_key(app) => {
                apps::command_line(&self.settings, app).map(drop).map_err(Undelivered::NotSent)
            }
            Primitive::Terminate { app } => {
                self.apps.stop(app).await;
                Ok(())
            }
            _ => self.touch(primitive).await,
        }
    }

    async fn logs(&mut self, limit: usize) -> Result<Vec<LogEntry>, Error> {
        Ok(self.apps.logs(limit))
    }

    async fn tidy(&mut self) -> Result<(), Error> {
        self.apps.stop_all().await;
        self.apps.forget();
        self.last = Screen::default();
        self.desk.wipe().await
    }
}

const ALWAYS: &str = "observe screenshot logs launch_app launch_app.resume terminate_app tap tap.times tap.button \
    long_press hover input_text press_key press_key.keyboard swipe scroll scroll_to drag select hide_keyboard";
/// What is in front when the keyboard is with a window that is none of ours. Its name is its owner's business.
const STRANGER: &str = "another-app";
const POLL: Duration = Duration::from_millis(25);
const TREE_WAIT: Duration = Duration::from_secs(3);
