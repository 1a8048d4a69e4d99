//! The screen as a plan should meet it. A read is made again while the system is still turning the screen or moving
//! the keyboard, and after another app's error dialog has been closed.

use std::time::Duration;

use tapproof_driver::Undelivered;
use tapproof_screen::{Element, Screen, doubt::Doubt};
use tapproof_types::{error::Error, ids::AppId};
use tokio::time::Instant;

use crate::{
    device::Device,
    hint::Cleared,
    input::Input,
    keyboard::Keyboard,
    reader::{Reader, Reading},
    rotation::Rotation,
    route::Route,
    tree, windows,
};

#[derive(Default)]
pub(crate) struct Observer {
    pub reader: Reader,
    pub rotation: Rotation,
    keyboard: Keyboard,
    /// Launched since the task began.
    pub task_apps: Vec<AppId>,
    pub notes: Notes,
    /// The toasts and crashes of reads that were made again.
    news: Screen,
}

/// What the task's result should say of things that the driver did. Each read carries all of them.
#[derive(Default)]
pub(crate) struct Notes {
    pub limitations: Vec<String>,
    pub doubts: Vec<Doubt>,
}

impl Observer {
    /// A task begins. No error dialog that is there already is about it.
    pub(crate) async fn begin(&mut self, device: &Device, route: &mut Route) -> Result<(), Error> {
        (self.task_apps, self.notes, self.reader.in_front) = (Vec::new(), Notes::default(), None);
        // A read takes the earlier toasts with it. On the stock path it would take seconds, and there are none.
        let has_dialog = async || Ok::<_, Error>(windows::failed_process(&device.shell).await?.is_some());
        if route.why_stock().is_none() || has_dialog().await? {
            self.look(device, route, false).await?;
        }
        (self.reader.unanswered, self.reader.cleared) = (0, Cleared::No);
        Ok(())
    }

    pub(crate) fn note_action(&mut self) {
        self.reader.rest.note_action(Instant::now());
        self.reader.cleared = Cleared::No;
        self.rotation.note_action();
        self.keyboard.note_action();
    }

    /// The apps that the task is about.
    pub(crate) fn own_apps(&self) -> &[AppId] {
        if self.task_apps.is_empty() { self.reader.in_front.as_slice() } else { &self.task_apps }
    }

    pub(crate) async fn look(&mut self, device: &Device, route: &mut Route, picture: bool) -> Result<Reading, Error> {
        let (give_up, mut closings) = (Instant::now() + LONGEST_LOOK, 0);
        let mut reading = loop {
            let asked = Instant::now();
            let mut reading = self.reader.read(device, route, picture).await?;
            let screen = &mut reading.screen;
            self.news.toasts.append(&mut screen.toasts);
            self.news.crashes.append(&mut screen.crashes);
            let is_early = match tree::error_dialog(screen) {
                Some(button) => {
                    closings += 1;
                    closings <= MOST_CLOSINGS && self.close_foreign_dialog(device, route, button).await?
                }
                None => {
                    self.rotation.is_turning(device, screen, asked).await?
                        || self.keyboard.is_moving(&device.shell, screen, asked).await?
                }
            };
            screen.settled &= !is_early;
            if !is_early || asked >= give_up {
                break reading;
            }
            route.changed(PAUSE).await;
        };
        let screen = &mut reading.screen;
        screen.inherit_news(&std::mem::take(&mut self.news));
        screen.limitations.extend_from_slice(&self.notes.limitations);
        screen.doubts.extend_from_slice(&self.notes.doubts);
        let is_own = screen.app.as_ref().is_some_and(|front| self.task_apps.contains(&front.app_id));
        if let Some(wanted) = self.rotation.missed(screen).filter(|_| is_own) {
            screen.limitations.push(format!("a screen of the app fixes its own orientation, and was not in {wanted}"));
        }
        Ok(reading)
    }

    /// Returns whether it was about another app. Such a dialog keeps the focus until it is answered.
    async fn close_foreign_dialog(
        &mut self,
        device: &Device,
        route: &mut Route,
        button: &Element,
    ) -> Result<bool, Error> {
        let Some(process) = windows::failed_process(&device.shell).await? else { return Ok(true) };
        if self.own_apps().iter().any(|app| process.split(':').next() == Some(app.as_str())) {
            return Ok(false);
        }
        // Only a tap with a key is withheld if the dialog goes away meanwhile, and so cannot land on the app.
        let closed = match button.key.as_deref() {
            key @ Some(_) => {
                route.send(device, Input::Tap { point: button.bounds.centre(), times: 1, hold: None, key }).await
            }
            None => device.shell.run("am broadcast -a android.intent.action.CLOSE_SYSTEM_DIALOGS").await.map(drop),
        };
        if !matches!(closed, Err(Undelivered::NotSent(_))) {
            self.notes.limit(format!("Android's error dialog about {process} was in the way, and was closed"));
        }
        Ok(true)
    }
}

impl Notes {
    pub(crate) fn limit(&mut self, limitation: String) {
        if !self.limitations.contains(&limitation) {
            self.limitations.push(limitation);
        }
    }
}

const MOST_CLOSINGS: u32 = 3;
const PAUSE: Duration = Duration::from_millis(250);
/// Each wait has a shorter limit of its own; this is for a screen that goes from one to the next.
const LONGEST_LOOK: Duration = Duration::from_secs(10);
