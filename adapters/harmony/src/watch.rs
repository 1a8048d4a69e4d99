//! Whether the task's app has crashed, from its process and the fault log together.

use std::time::Duration;

use tapproof_driver::{Control, Primitive};
use tapproof_plan::Key;
use tapproof_screen::{
    Screen,
    doubt::{Doubt, DoubtKind},
};
use tapproof_types::ids::AppId;
use tokio::time::sleep;

use crate::{
    faults::{self, Faults},
    phone::{Lost, Phone, Said},
    process::Process,
};

pub(crate) struct Watch {
    faults: Faults,
    pub process: Process,
    /// The last input was Back, with which an app's first page may close it.
    may_leave: bool,
    /// The app's process has ended, and its fault log may be still to come.
    awaited: Option<AppId>,
    /// These ended by themselves, and no fault log has said why.
    unexplained: Vec<AppId>,
}

impl Watch {
    /// Takes the answer to [`faults::LIST`] as the past.
    pub(crate) fn since(listing: &Said) -> Self {
        let (faults, process) = (Faults::since(listing), Process::of(None));
        Self { faults, process, may_leave: false, awaited: None, unexplained: Vec::new() }
    }

    pub(crate) async fn before(&mut self, phone: &Phone, primitive: &Primitive) -> Result<(), Lost> {
        self.may_leave = matches!(primitive, Primitive::Press { key: Key::Back });
        match primitive {
            Primitive::Launch { app, .. } => self.process = Process::of(Some(app.clone())),
            // The system ends an app that loses a permission.
            Primitive::Terminate { app }
            | Primitive::SetPermission { app, granted: false, .. }
            | Primitive::Control(Control::Kill { app } | Control::Uninstall { app })
                if self.process.app() == Some(app) =>
            {
                self.process.expect_end();
            }
            Primitive::Install { .. } => self.process.expect_end(),
            _ if primitive.is_input() => self.look_once(phone).await?,
            _ => {}
        }
        Ok(())
    }

    /// Adds crashes and doubts to a read, given the answers to [`Process::find`] and [`faults::LIST`] that came with it.
    pub(crate) async fn report(
        &mut self,
        phone: &Phone,
        screen: &mut Screen,
        found: &Said,
        mut listing: Said,
    ) -> Result<(), Lost> {
        if self.process.note(found) {
            self.awaited = self.process.app().cloned();
        }
        for _ in 0..LOG_LOOKS {
            if !self.awaited.as_ref().is_some_and(|app| self.faults.lacks(&listing, app)) {
                break;
            }
            sleep(LOG_PAUSE).await;
            [listing] = phone.read([faults::LIST]).await?;
        }
        // A task that launches nothing works on the app that it finds.
        if self.process.app().is_none() {
            self.process = Process::of(screen.app.as_ref().map(|app| app.app_id.clone()));
        }
        let news = self.faults.news(phone, &listing).await?;
        let has_log = news.is_some();
        screen.crashes = news.unwrap_or_default();
        self.unexplained.extend(self.awaited.take().filter(|_| !(has_log && self.may_leave)));
        self.unexplained.retain(|app| screen.crashes.iter().all(|crash| crash.app_id != *app));
        if let Some(app) = self.unexplained.first() {
            let why = if has_log { "does not say why" } else { "cannot be read to tell why" };
            let message = format!("the process of {app} ended, and the phone's fault log {why}");
            screen.doubts.push(Doubt::new(DoubtKind::UnseenCrash, message));
        }
        if has_log { Ok(()) } else { self.look_once(phone).await }
    }

    /// An end shows only against an earlier look.
    async fn look_once(&mut self, phone: &Phone) -> Result<(), Lost> {
        if self.process.is_unseen() {
            let [found] = phone.read([&self.process.find()]).await?;
            self.process.note(&found);
        }
        Ok(())
    }
}

const LOG_LOOKS: usize = 10;
const LOG_PAUSE: Duration = Duration::from_millis(200);
