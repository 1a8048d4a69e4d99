//! One browser as a [`Driver`]: it owns the process, and hands each primitive to the part that performs it.

mod answer;
mod camera;
mod controls;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use async_trait::async_trait;
use serde_json::json;
use tapproof_driver::{Driver, Primitive, Undelivered, capability, route::Listener};
use tapproof_model::{
    device::{Capability, LogEntry},
    error::{Code, Error},
    plan::Key,
    screen::{Read, Screen},
};
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use self::camera::Camera;
use crate::{
    WebSettings,
    browser::{self, Browser, Failure},
    cdp::{Cdp, Fault, text},
    fence::Fence,
    gesture::{Hand, mouse},
    keys::{self, Stroke},
    navigate::{self, Navigator},
    page::Pages,
    pending::Cause,
    read::Reader,
    state::State,
};

pub(crate) struct WebDriver {
    pages: Pages,
    navigator: Navigator,
    reader: Reader,
    hand: Hand,
    camera: Camera,
    recipe: Recipe,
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
        let Recipe { settings, scratch_dir, lent, .. } = recipe;
        let failed = |error: std::io::Error| Error::new(Code::DeviceUnavailable, error.to_string());
        let fence = Fence::start(lent.then(|| settings.private_origins.clone())).await.map_err(failed)?;
        let (mut browser, commands, replies) =
            Browser::start(program, scratch_dir, fence.address, *lent).map_err(failed)?;
        browser.id().into_iter().for_each(|id| fence.belongs_to(id));
        let state = Arc::new(watch::Sender::new(State::default()));
        let heard = Arc::clone(&state);
        let (cdp, pump) = Cdp::connect(commands, replies, move |cdp, event| {
            heard.send_modify(|state| state.handle(cdp, event, Instant::now()));
        });
        let pump = AbortOnDropHandle::new(tokio::spawn(pump));
        let pages = Pages { cdp, state, patience: settings.hang_timeout, load_timeout: settings.load_timeout };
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
            navigator: Navigator { fence, load_timeout: settings.load_timeout },
            reader: Reader::default(),
            hand: Hand::default(),
            camera: Camera::default(),
            recipe: recipe.clone(),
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
        navigate::wipe(&self.pages).await.map_err(Fault::error)?;
        (self.reader, self.hand) = Default::default();
        self.pages.state.send_modify(|state| {
            (state.emulation.size, state.emulation.locale, state.emulation.location) =
                (self.recipe.settings.viewport, None, None);
        });
        Ok(())
    }

    async fn dispatch(&mut self, primitive: &Primitive) -> Result<(), Undelivered> {
        let (pages, hand) = (&self.pages, &mut self.hand);
        let prompt = pages.state().prompts.first().cloned();
        if let Some(prompt) = prompt
            && let Some(outcome) = answer::operate(pages, &prompt, primitive).await
        {
            return outcome;
        }
        match primitive {
            Primitive::Launch { app, options } => {
                *hand = Hand::default();
                self.navigator.launch(pages, app, options).await
            }
            Primitive::Terminate { app } => {
                navigate::terminate(pages, app);
                Ok(())
            }
            Primitive::OpenUrl { url } => self.navigator.open(pages, url).await,
            Primitive::Tap { point, times, hold, key } => hand.tap(pages, *point, *times, *hold, key.as_deref()).await,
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
            Primitive::Select { element, value } => controls::select(pages, element, value).await,
            Primitive::AnswerPrompt { .. } => {
                Err(Undelivered::refused(Code::StaleObservation, "no permission prompt is showing"))
            }
            Primitive::SetPermission { app, permission, granted } => {
                answer::set_permission(pages, app.as_str(), permission, *granted).await
            }
            Primitive::SetOrientation { orientation } => {
                controls::turn(pages, self.recipe.settings.viewport, *orientation).await
            }
            Primitive::SetLocation { latitude, longitude } => controls::locate(pages, *latitude, *longitude).await,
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
        CAPABILITIES.split(' ').map(Capability::supported).chain(keys).collect()
    }

    async fn begin(&mut self) -> Result<(), Error> {
        self.replace_if_gone().await?;
        self.pages.state.send_modify(|state| {
            state.logs.clear();
            state.crashes.clear();
            (state.pending, state.faults) = Default::default();
        });
        Ok(())
    }

    async fn observe(&mut self) -> Result<Screen, Error> {
        self.hand.let_go(&self.pages);
        self.seen = self.pages.state().changes;
        let screen = self.reader.observe(&self.pages).await.map_err(Fault::error)?;
        // Such a screen is made from what the browser last said, without asking it anything.
        if screen.read != Read::Available || self.pages.state().has_dialog() {
            self.pages.check_alive().await.map_err(Fault::error)?;
        }
        Ok(screen)
    }

    async fn screenshot(&mut self) -> Result<Vec<u8>, Error> {
        self.camera.picture(&self.pages).await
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
    tap.button hover scroll press_key.keyboard intercept";
