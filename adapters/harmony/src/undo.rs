//! The commands that put a phone back as a controller found it. They outlive the driver that noted them.

use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::phone::{Lost, Phone};

#[derive(Default)]
pub(crate) struct Undo(Mutex<Vec<String>>);

impl Undo {
    /// The command must do no harm when it is run twice, or with nothing to undo.
    pub(crate) fn note(&self, command: String) {
        let mut commands = self.commands();
        if !commands.contains(&command) {
            commands.push(command);
        }
    }

    /// Runs them, the last first. One that fails is let go, since its app or picture may have been removed since.
    pub(crate) async fn run(&self, phone: &Phone) -> Result<(), Lost> {
        loop {
            let Some(command) = self.commands().last().cloned() else { return Ok(()) };
            phone.read([&command]).await?;
            self.commands().pop();
        }
    }

    fn commands(&self) -> MutexGuard<'_, Vec<String>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
