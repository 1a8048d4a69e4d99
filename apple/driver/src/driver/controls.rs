//! The steps that take both halves of a device, or that leave something to undo.

use std::time::Duration;

use tapproof_driver::{Control, Primitive, Undelivered};
use tapproof_plan::Key;
use tapproof_types::{
    error::{Code, Error},
    ids::AppId,
};
use tokio::time::{Instant, sleep};

use super::{IosDriver, Tools};
use crate::ui::{AppState, SPRINGBOARD, eventually};

impl IosDriver {
    pub(super) async fn dispatch(&mut self, primitive: &Primitive) -> Result<(), Undelivered> {
        let mut note_permissions = |app: &AppId| {
            self.notebook.write(|notes| notes.permitted.extend([app.clone()])).map_err(Undelivered::NotSent)
        };
        match primitive {
            Primitive::SetPermission { app, .. } => note_permissions(app)?,
            Primitive::Launch { app, options } if !options.permissions.is_empty() => note_permissions(app)?,
            Primitive::OpenUrl { url } => return self.open_url(url, primitive).await,
            // Search, Send, Go and Done are all the Return key.
            Primitive::Press { key: Key::Action } => return self.hand_on(&Primitive::Press { key: Key::Enter }).await,
            Primitive::Control(Control::Kill { app }) => return self.kill(app).await,
            Primitive::Control(Control::SetDarkMode { enabled }) => {
                let is_dark = self.is_dark().await.map_err(Undelivered::NotSent)?;
                let noted = self.notebook.write(|notes| notes.was_dark = notes.was_dark.or(Some(is_dark)));
                noted.map_err(Undelivered::NotSent)?;
                return self.set_dark_mode(*enabled).await;
            }
            Primitive::Control(Control::Biometric { .. }) => self.enrol().await?,
            _ => {}
        }
        self.hand_on(primitive).await
    }

    /// Each note is struck out only once what it stands for has been undone.
    pub(super) async fn undo(&mut self) -> Result<(), Error> {
        let notes = self.notebook.read().clone();
        if let Tools::Simulator(simulator, _) = &self.tools {
            simulator.stop_trusting();
            let (keychain, clipboard, ()) =
                tokio::join!(simulator.reset_keychain(), simulator.set_clipboard(""), simulator.clear_location());
            keychain.and(clipboard.map_err(Undelivered::into_error))?;
            for app in &notes.permitted {
                simulator.reset_permissions(app).await.map_err(Undelivered::into_error)?;
            }
            if notes.has_enrolled {
                simulator.enrol(false).await.map_err(Undelivered::into_error)?;
            }
        }
        self.ui.tidy().await?;
        if let Some(was_dark) = notes.was_dark {
            self.set_dark_mode(was_dark).await.map_err(Undelivered::into_error)?;
        }
        self.notebook.write(|notes| *notes = Default::default())
    }

    /// Gives it to Xcode's tools if they can do it, and to the UI back end if not.
    async fn hand_on(&mut self, primitive: &Primitive) -> Result<(), Undelivered> {
        let is_offered = self.tools.offers().contains(&primitive.step());
        match &mut self.tools {
            Tools::Simulator(simulator, _) if is_offered => simulator.perform(primitive).await,
            Tools::Phone(phone) if is_offered => phone.perform(primitive).await,
            _ => self.ui.perform(primitive).await,
        }
    }

    /// A simulator holds a link with a custom scheme until "Open in ...?" has been answered once.
    async fn open_url(&mut self, url: &str, primitive: &Primitive) -> Result<(), Undelivered> {
        let may_ask = match &self.tools {
            Tools::Simulator(simulator, _) => simulator.may_ask_to_open(url).await,
            Tools::Phone(_) | Tools::None => false,
        };
        self.hand_on(primitive).await?;
        let (deadline, before) = (Instant::now() + ASKING, self.notebook.read().in_front.clone());
        let mut is_waiting = may_ask;
        while is_waiting {
            let is_last = Instant::now() >= deadline;
            let screen = self.ui.observe(None).await.map_err(Undelivered::Unknown)?;
            self.doubts.extend(screen.doubts.into_iter().filter(|doubt| doubt.kind.outlasts_screen()));
            if let Some(point) = self.ui.alert().and_then(|alert| alert.opens_link()) {
                return self.ui.perform(&Primitive::Tap { point, times: 1, hold: None, key: None }).await.map_err(sent);
            }
            // The system's own schemes open without asking.
            let now = screen.app.map(|front| front.app_id).filter(|app| app.as_str() != SPRINGBOARD);
            is_waiting = !is_last && (now.is_none() || now == before);
            sleep(Duration::from_millis(100)).await;
        }
        Ok(())
    }

    async fn kill(&mut self, app: &AppId) -> Result<(), Undelivered> {
        let is_in_front = match self.ui.state(app).await {
            Some(state) => state == AppState::InFront,
            None => self.notebook.read().in_front.as_ref() == Some(app),
        };
        if is_in_front {
            self.ui.perform(&Primitive::Press { key: Key::Home }).await?;
            sleep(SAVING).await;
        }
        let ended = self.hand_on(&Primitive::Terminate { app: app.clone() }).await;
        if is_in_front { ended.map_err(sent) } else { ended }?;
        let is_gone = eventually(&mut self.ui, ENDING, |ui| {
            let app = app.clone();
            Box::pin(async move { ui.state(&app).await.is_none_or(|state| state == AppState::Ended) })
        });
        is_gone.await.then_some(()).ok_or_else(|| contradicted(format!("{app} is still running")))
    }

    async fn is_dark(&mut self) -> Result<bool, Error> {
        match &self.tools {
            Tools::Simulator(simulator, _) => simulator.is_dark().await,
            Tools::Phone(_) | Tools::None => self.ui.is_dark().await,
        }
    }

    async fn set_dark_mode(&mut self, enabled: bool) -> Result<(), Undelivered> {
        self.hand_on(&Primitive::Control(Control::SetDarkMode { enabled })).await?;
        let has_changed = eventually(self, Duration::from_secs(1), |driver| {
            Box::pin(async move { driver.is_dark().await == Ok(enabled) })
        });
        has_changed.await.then_some(()).ok_or_else(|| contradicted("the device's appearance did not change"))
    }

    async fn enrol(&mut self) -> Result<(), Undelivered> {
        let Tools::Simulator(simulator, _) = &self.tools else { return Ok(()) };
        if simulator.is_enrolled().await.map_err(Undelivered::NotSent)? {
            return Ok(());
        }
        self.notebook.write(|notes| notes.has_enrolled = true).map_err(Undelivered::NotSent)?;
        simulator.enrol(true).await
    }
}

/// For a failure after an earlier part of the step was done.
pub(crate) fn sent(failure: Undelivered) -> Undelivered {
    Undelivered::Unknown(failure.into_error())
}

/// The device took an order, and reads back otherwise.
pub(crate) fn contradicted(what: impl Into<String>) -> Undelivered {
    Undelivered::Unknown(Error::new(Code::ActionFailed, what))
}

const ASKING: Duration = Duration::from_secs(3);
/// An app saves its state once it has left the screen, and nothing says when it has done so.
const SAVING: Duration = Duration::from_secs(1);
const ENDING: Duration = Duration::from_secs(10);
