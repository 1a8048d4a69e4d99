//! One browser as a [`Driver`]: it owns the process, and hands each primitive to the part that performs it.

pub(crate) mod answer;
mod camera;
mod controls;
mod files;
mod screencast;
mod slider;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use async_trait::async_trait;
use serde_json::json;
use tapproof_driver::{Control, Driver, Mirror, Primitive, Rows, Undelivered, capability, route::Listener, trust};
use tapproof_plan::{BrowserOptions, Button, Key};
use tapproof_screen::{Read, Screen};
use tapproof_types::{
    device::{Capability, LogEntry},
    error::{Code, Error},
    geometry::Point,
};
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use self::{camera::Camera, screencast::Screencast};
use crate::{
    WebSettings,
    browser::{self, Browser, Failure},
    cdp::{Cdp, Fault, text},
    fence::{Fence, Trusted},
    gesture::{Hand, mouse},
    keys::{self, Stroke},
    navigate::{self, Navigator},
    page::Pages,
    pending::Cause,
    read::Reader,
    saved_state,
    state::State,
};

pub(crate) struct WebDriver {
    pages: Pages,
    navigator: Navigator,
    reader: Reader,
    hand: Hand,
    camera: Camera,
    screencast: Screencast,

    recipe: Recipe,
    /// What the task under way asked for.
    options: BrowserOptions,
    /// The saved state for the next launch.
    staged: Option<String>,
    /// Nothing has been done since the browser's context was made, so a clean launch needs no other.
    is_wiped: bool,
    /// The state's count of changes when the last read began.
    seen: u64,
    /// Such as `Chrome/156.0.8078.159`.
    product: String,
    _pump: AbortOnDropHandle<()>,
    _watch: Option<AbortOnDropHandle<()>>,
    browser: Browser,
}

/// How a browser is started.
#[derive(Clone)]
pub(crate) struct Recipe {
    /// The first is used whose sandbox works.
    pub programs: Vec<PathBuf>,
    pub settings: WebSettings,
    pub scratch_dir: PathBuf,
    pub lent: bool,
    pub is_shown: bool,
}

impl WebDriver {
    pub(crate) async fn start(recipe: &Recipe) -> Result<Self, Error> {
        let mut first_error = None;
        for program in &recipe.programs {
            match Self::start_program(recipe, program).await {
                Ok(driver) => return Ok(driver),
                Err(Failure { error, is_of_sandbox: false }) if first_error.is_none() => return Err(error),
                Err(Failure { error, .. }) => first_error = first_error.or(Some(error)),
            }
        }
        Err(first_error.unwrap_or_else(|| Error::new(Code::DeviceUnavailable, "there is no browser to start")))
    }

    pub(crate) fn describe(&self) -> String {
        format!("{} at {}", self.product.replace('/', " "), self.browser.program.display())
    }

    async fn start_program(recipe: &Recipe, program: &Path) -> Result<Self, Failure> {
        let Recipe { settings, scratch_dir, lent, is_shown, .. } = recipe;
        let failed = |error: std::io::Error| Error::new(Code::DeviceUnavailable, error.to_string());
        let fence = Fence::start(lent.then(|| settings.private_origins.clone())).await.map_err(failed)?;
        let (mut browser, commands, replies) =
            Browser::start(program, scratch_dir, fence.address, *lent, *is_shown).map_err(failed)?;
        browser.id().into_iter().for_each(|id| fence.belongs_to(id));
        if !settings.extra_roots.is_empty() {
            let trusted = Trusted::new(trust::read(&settings.extra_roots)?, &browser.trusted_key);
            fence.trust(trusted.map_err(std::io::Error::other).map_err(failed)?);
        }
        let state = Arc::new(watch::Sender::new(State::default()));
        let screencast = Screencast::default();
        let (heard, filmed) = (Arc::clone(&state), screencast.clone());
        let (cdp, pump) = Cdp::connect(commands, replies, move |cdp, event| {
            if let Some(event) = filmed.take(event) {
                heard.send_modify(|state| state.handle(cdp, event, Instant::now()));
            }
        });
        let pump = AbortOnDropHandle::new(tokio::spawn(pump));
        let pages = Pages { cdp, state, timeout: settings.hang_timeout, load_timeout: settings.load_timeout };
        let Ok(about) = pages.browser("Browser.getVersion", json!({})).await else {
            return Err(browser.failure().await);
        };
        browser.note_started();
        let product = text(&about["product"]).to_owned();
        let version = browser::version_of(&product)?;
        pages.state.send_modify(|state| state.emulation.version = version.to_string());
        let attach = json!({"autoAttach": true, "waitForDebuggerOnStart": true, "flatten": true});
        pages.browser("Target.setAutoAttach", attach).await.map_err(Fault::error)?;
        let mut driver = Self {
            pages,
            navigator: Navigator { fence, load_timeout: settings.load_timeout, files: browser.files() },
            reader: Reader::default(),
            hand: Hand::default(),
            camera: Camera::default(),
            screencast,
            recipe: recipe.clone(),
            options: BrowserOptions::default(),
            staged: None,
            is_wiped: false,
            seen: 0,
            product,
            _pump: pump,
            _watch: None,
            browser,
        };
        driver.reset().await?;
        // Starting may keep it busy for long, so it is watched only from here.
        let watch = driver.pages.cdp.clone().watch(settings.hang_timeout.max(SHORTEST_FREEZE));
        driver._watch = Some(AbortOnDropHandle::new(tokio::spawn(watch)));
        Ok(driver)
    }

    /// A browser that died or froze between tasks does not cost the next one its run.
    async fn replace_if_gone(&mut self) -> Result<(), Error> {
        if self.pages.check_alive().await.is_err() {
            tracing::warn!("the browser is gone or has stopped responding, so another is started");
            *self = Self::start(&self.recipe).await?;
        }
        Ok(())
    }

    async fn reset(&mut self) -> Result<(), Error> {
        self.navigator.wipe(&self.pages).await.map_err(Fault::error)?;
        (self.reader, self.hand, self.is_wiped) = (Reader::default(), Hand::default(), true);
        self.pages.state.send_modify(|state| (state.emulation.locale, state.emulation.location) = (None, None));
        controls::dress(&self.pages, Some(self.recipe.settings.viewport), Some(false))
            .await
            .map_err(Undelivered::into_error)
    }

    /// A window cannot be opened or closed in a browser that is running, so another takes its place.
    async fn show(&mut self, is_shown: bool) -> Result<(), Error> {
        if is_shown != self.recipe.is_shown {
            *self = Self::start(&Recipe { is_shown, ..self.recipe.clone() }).await?;
        }
        Ok(())
    }

    async fn read(&mut self, rows: Option<&Rows>) -> Result<Screen, Error> {
        self.hand.let_go(&self.pages);
        self.seen = self.pages.state().changes;
        let mut screen = self.reader.observe(&self.pages, rows).await.map_err(Fault::error)?;
        // Such a screen is made from what the browser last said, without asking it anything.
        if screen.read != Read::Available || self.pages.state().has_dialog() {
            self.pages.check_alive().await.map_err(Fault::error)?;
        }
        screen.downloads = files::take_downloads(&self.pages, &self.navigator.files).await;
        Ok(screen)
    }

    async fn tap(
        &mut self,
        point: Point,
        times: u32,
        hold: Option<Duration>,
        key: Option<&str>,
    ) -> Result<(), Undelivered> {
        if self.pages.state().emulation.has_mouse {
            return mouse::click(&self.pages, point, Button::Left, times, hold, key).await;
        }
        self.hand.tap(&self.pages, point, times, hold, key).await
    }

    async fn dispatch(&mut self, primitive: &Primitive) -> Result<(), Undelivered> {
        let (pages, hand, is_wiped) = (&self.pages, &mut self.hand, std::mem::take(&mut self.is_wiped));
        let prompt = pages.state().prompts.first().cloned();
        if let Some(prompt) = prompt
            && let Some(outcome) = answer::operate(pages, &prompt, primitive).await
        {
            return outcome;
        }
        if primitive.is_input() && !matches!(primitive, Primitive::ChooseFiles { .. }) {
            // A page that has gone meanwhile needs no answer.
            let _ = files::dismiss_chooser(pages).await;
        }
        let has_mouse = pages.state().emulation.has_mouse;
        match primitive {
            Primitive::Launch { app, options } => {
                *hand = Hand::default();
                let state = self.staged.take().filter(|_| options.state.is_some());
                if state.is_none() && options.state.is_some() {
                    return Err(Undelivered::refused(Code::InvalidRequest, "the saved state was not given"));
                }
                // What an earlier task asked for ends here. The way that it turned the screen does not.
                let usual = Some(self.recipe.settings.viewport).filter(|usual| {
                    let own = &pages.state().emulation;
                    let sides = |size: tapproof_types::geometry::Size| {
                        (size.width.min(size.height), size.width.max(size.height))
                    };
                    (sides(own.size), own.has_mouse) != (sides(usual.size()), usual.mouse)
                });
                if !options.resume {
                    let is_dark = self.options.dark_mode.is_none().then_some(false);
                    controls::dress(pages, usual.filter(|_| self.options.viewport.is_none()), is_dark).await?;
                }
                self.navigator.launch(pages, app, options, state, is_wiped).await
            }
            Primitive::Swipe { from, to, duration } if self.reader.css.is_some() => {
                hand.swipe(pages, *from, *to, *duration).await
            }
            Primitive::Scroll { from, to } if self.reader.css.is_some() => {
                match controls::scroll_window(pages, *from, *to).await? {
                    true => Ok(()),
                    false => hand.scroll(pages, *from, *to).await,
                }
            }
            Primitive::Swipe { from, to, duration } | Primitive::Drag { from, to, duration } if has_mouse => {
                mouse::drag(pages, *from, *to, *duration).await
            }
            Primitive::Pinch { .. } if has_mouse => {
                Err(Undelivered::unsupported("a viewport with a mouse takes no pinch"))
            }
            Primitive::ScrollIntoView { element } => {
                controls::operate(pages, element, "scrollIntoView", "").await.map(drop)
            }
            Primitive::ScrollThrough { list } => controls::operate(pages, list, "scrollThrough", "").await.map(drop),
            Primitive::ChooseFiles { paths } => files::choose(pages, &self.navigator.files, paths).await,
            Primitive::Terminate { app } => {
                navigate::terminate(pages, app);
                Ok(())
            }
            Primitive::OpenUrl { url } => self.navigator.open(pages, url).await,
            Primitive::Tap { point, times, hold, key } => self.tap(*point, *times, *hold, key.as_deref()).await,
            Primitive::Click { point, button, times, hold, key } => {
                mouse::click(pages, *point, *button, *times, *hold, key.as_deref()).await
            }
            Primitive::Hover { point } => mouse::hover(pages, *point).await,
            Primitive::Wheel { point, direction, notches } => mouse::wheel(pages, *point, *direction, *notches).await,
            Primitive::Type { text } => keys::type_text(pages, text).await,
            Primitive::Clear { .. } => keys::clear(pages).await,
            Primitive::Press { key: Key::Back } => navigate::back(pages).await,
            Primitive::Press { key } => keys::press(pages, &(*key).into()).await,
            Primitive::Chord { chord } => keys::press(pages, chord).await,
            Primitive::Swipe { from, to, duration } => hand.swipe(pages, *from, *to, *duration).await,
            Primitive::Drag { from, to, duration } => hand.drag(pages, *from, *to, *duration).await,
            Primitive::Scroll { from, to } => hand.scroll(pages, *from, *to).await,
            Primitive::Pinch { area, scale, duration } => hand.pinch(pages, *area, *scale, *duration).await,
            // There is no on-screen keyboard, so it is hidden already.
            Primitive::HideKeyboard => Ok(()),
            Primitive::Select { element, value } => match controls::select(pages, element, value).await? {
                Some(point) => self.tap(point, 1, None, None).await,
                None => Ok(()),
            },
            Primitive::AnswerPrompt { .. } => {
                Err(Undelivered::refused(Code::StaleObservation, "no permission prompt is showing"))
            }
            Primitive::SetPermission { app, permission, granted } => {
                answer::set_permission(pages, app.as_str(), permission, *granted).await
            }
            Primitive::SetOrientation { orientation } => controls::turn(pages, *orientation).await,
            Primitive::SetLocation { latitude, longitude } => controls::locate(pages, *latitude, *longitude).await,
            Primitive::Control(Control::SetDarkMode { enabled }) => {
                // It then outlasts a launch, as the plan's own `dark_mode` does.
                self.options.dark_mode = Some(*enabled);
                controls::dress(pages, None, Some(*enabled)).await
            }
            Primitive::Control(_) => Err(Undelivered::NotSent(primitive.unsupported())),
            Primitive::Install { .. } => {
                Err(Undelivered::refused(Code::UnsupportedAction, "a browser installs no apps"))
            }
        }
    }
}

#[async_trait]
impl Driver for WebDriver {
    fn capabilities(&self) -> Vec<Capability> {
        let keys = Key::ALL.iter().filter(|&&key| key == Key::Back || Stroke::of_key(key).is_some());
        let keys = keys.map(capability::of_key);
        let window = capability::supported_if("show_browser", !self.recipe.lent, "a shared browser opens no window");
        CAPABILITIES.split(' ').map(Capability::supported).chain(keys).chain([window]).collect()
    }

    async fn begin(&mut self) -> Result<(), Error> {
        self.replace_if_gone().await?;
        self.reader.css = None;
        self.pages.state.send_modify(|state| {
            state.logs.clear();
            state.crashes.clear();
            (state.pending, state.faults, state.files.bytes) = Default::default();
        });
        // They are an earlier task's.
        files::take_downloads(&self.pages, &self.navigator.files).await;
        Ok(())
    }

    async fn configure(&mut self, options: BrowserOptions) -> Result<(), Error> {
        self.show(options.is_shown).await?;
        self.options = options;
        controls::dress(&self.pages, options.viewport, options.dark_mode).await.map_err(Undelivered::into_error)
    }

    async fn observe(&mut self) -> Result<Screen, Error> {
        self.read(None).await
    }

    async fn observe_rows(&mut self, rows: &Rows) -> Result<Screen, Error> {
        self.read(Some(rows)).await
    }

    async fn screenshot(&mut self) -> Result<Vec<u8>, Error> {
        self.camera.picture(&self.pages, "jpeg").await
    }

    async fn lossless_screenshot(&mut self) -> Result<Vec<u8>, Error> {
        self.camera.picture(&self.pages, "png").await
    }

    fn mirror(&self) -> Option<Mirror> {
        Some(self.screencast.mirror(self.pages.cdp.clone(), self.pages.state.subscribe()))
    }

    fn serve_flow(&mut self, css: Option<Vec<String>>) {
        self.reader.css = css;
    }

    fn is_blank(&self) -> bool {
        !self.pages.state().has_loaded
    }

    async fn save_state(&mut self) -> Result<String, Error> {
        saved_state::save(&self.pages).await
    }

    fn stage_state(&mut self, state: &str) {
        self.staged = Some(state.to_owned());
    }

    async fn perform(&mut self, primitive: &Primitive) -> Result<(), Undelivered> {
        self.hand.let_go(&self.pages);
        let mut action = Action::begin(&self.pages, primitive);
        let outcome = self.dispatch(primitive).await;
        action.happened = !matches!(outcome, Err(Undelivered::NotSent(_)));
        outcome
    }

    async fn changed(&mut self, at_most: Duration) {
        // No event tells of an animation's next frame, or of a script that sets a field's value.
        let unheard = Duration::from_millis(if self.reader.animating { 30 } else { 120 });
        self.pages.until(at_most.min(unheard), |state| state.changes != self.seen).await;
    }

    async fn logs(&mut self, limit: usize) -> Result<Vec<LogEntry>, Error> {
        let state = self.pages.state();
        Ok(state.logs.iter().skip(state.logs.len().saturating_sub(limit)).cloned().collect())
    }

    async fn use_proxy(&mut self, listener: Option<&Listener>) -> Result<(), Error> {
        self.navigator.fence.lead_to(listener.cloned());
        self.pages.state.send_if_modified(|state| {
            if std::mem::replace(&mut state.emulation.uncached, listener.is_some()) != listener.is_some() {
                state.tabs.iter().for_each(|tab| state.emulation.set_cache(&self.pages.cdp, &tab.session));
            }
            false
        });
        Ok(())
    }

    fn proxy_key(&self) -> Option<Vec<u8>> {
        Some(self.browser.trusted_key.serialize_der())
    }

    async fn tidy(&mut self) -> Result<(), Error> {
        self.replace_if_gone().await?;
        (self.options, self.staged) = Default::default();
        self.reset().await?;
        self.begin().await
    }
}

/// The time during which new work counts as a primitive's doing. It ends even if the call is dropped.
struct Action {
    state: Arc<watch::Sender<State>>,
    happened: bool,
}

impl Action {
    fn begin(pages: &Pages, primitive: &Primitive) -> Self {
        let cause = match primitive {
            Primitive::Launch { options, .. } if !options.resume => Cause::Launch,
            Primitive::OpenUrl { .. } => Cause::Launch,
            _ if primitive.is_input() => Cause::Input,
            _ => Cause::Other,
        };
        pages.state.send_modify(|state| {
            state.pending.action_began(cause);
            state.faults.is_new_page = false;
        });
        Self { state: Arc::clone(&pages.state), happened: true }
    }
}

impl Drop for Action {
    fn drop(&mut self) {
        self.state.send_modify(|state| {
            state.pending.action_ended(self.happened, Instant::now());
            state.changes += 1;
        });
    }
}

/// However short `hang_timeout` is. On a busy machine a sound browser may not get to run for a second or two.
const SHORTEST_FREEZE: Duration = Duration::from_secs(5);

const CAPABILITIES: &str = "observe screenshot logs launch_app launch_app.clear_state launch_app.resume \
    launch_app.locale terminate_app open_url tap tap.times long_press input_text press_key swipe scroll_to \
    hide_keyboard system_dialog set_permission set_orientation set_location select drag pinch \
    tap.button hover scroll press_key.keyboard intercept scroll_to.direct upload_file \
    save_state launch_app.state viewport dark_mode url_matches file_downloaded set_dark_mode \
    launch_app.permissions launch_app.extras";
