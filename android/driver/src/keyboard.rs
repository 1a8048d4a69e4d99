//! Whether the on-screen keyboard is where the input method service means it to be.
//!
//! Its window is listed late in both directions: only once the keyboard app has started and it has slid in, and for
//! as long as it slides out. A touch could land on a key that is not yet listed, and Back on the app behind one that is.

use std::time::Duration;

use tapproof_screen::{Screen, act::read_back::focused_field};
use tapproof_types::error::Error;
use tokio::time::Instant;

use crate::shell::Shell;

#[derive(Default)]
pub(crate) struct Keyboard {
    /// How things stood when the service was last asked, since the last action.
    checked: Option<Sight>,
    give_up: Option<Instant>,
    /// It was asked for and did not come, as with a hardware keyboard. It is not waited for again until it is seen.
    never_comes: bool,
}

#[derive(Clone, Copy, PartialEq)]
struct Sight {
    focused_field: Option<usize>,
    is_listed: bool,
}

impl Keyboard {
    pub(crate) fn note_action(&mut self) {
        (self.checked, self.give_up) = (None, None);
    }

    /// Whether it is still to come or go, by a read that began at `asked`.
    pub(crate) async fn is_moving(&mut self, shell: &Shell, screen: &Screen, asked: Instant) -> Result<bool, Error> {
        let sight = Sight { focused_field: focused_field(screen), is_listed: screen.keyboard.is_some() };
        self.never_comes &= !sight.is_listed;
        let may_move = sight.is_listed || (sight.focused_field.is_some() && !self.never_comes);
        if may_move && self.checked != Some(sight) && is_wanted(shell).await? == Some(!sight.is_listed) {
            if asked < *self.give_up.get_or_insert_with(|| Instant::now() + LONGEST_WAIT) {
                return Ok(true);
            }
            self.never_comes = !sight.is_listed;
        }
        (self.checked, self.give_up) = (Some(sight), None);
        Ok(false)
    }
}

/// `None` if the service does not say. Where it knows the priority, it answers without asking the apps.
pub(crate) async fn is_wanted(shell: &Shell) -> Result<Option<bool>, Error> {
    let script = "dumpsys input_method --dump-priority CRITICAL | grep -oE 'mInputShown=[a-z]+'";
    let text = shell.query(script).await?.text();
    Ok(text.lines().find_map(|line| line.strip_prefix("mInputShown=")?.parse().ok()))
}

const LONGEST_WAIT: Duration = Duration::from_secs(3);
