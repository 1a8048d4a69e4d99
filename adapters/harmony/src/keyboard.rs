//! The keyboard is a window of another process. It comes after a field has the focus, and goes after it has lost it.

use std::time::Duration;

use tapproof_driver::Primitive;
use tapproof_plan::Key;
use tapproof_screen::{Screen, act::read_back::focused_field};
use tokio::time::{Instant, sleep_until};

/// Until when the keyboard may still come, or go, because of what was last done.
#[derive(Default)]
pub(crate) struct Keyboard {
    comes_by: Option<Instant>,
    goes_by: Option<Instant>,
}

impl Keyboard {
    /// `screen` is the last read before the primitive.
    pub(crate) fn note(&mut self, primitive: &Primitive, screen: &Screen) {
        let is_field = |point| screen.elements.iter().any(|it| it.role.is_field() && it.bounds.contains(point));
        match primitive {
            Primitive::Tap { point, .. } if is_field(*point) => self.comes_by = Some(Instant::now() + LATEST),
            Primitive::Tap { .. }
            | Primitive::HideKeyboard
            | Primitive::Press { key: Key::Back | Key::Enter | Key::Action | Key::Escape | Key::Tab } => {
                (self.comes_by, self.goes_by) = (None, Some(Instant::now() + LATEST));
            }
            _ => {}
        }
    }

    /// Whether a read that began then was too early: a tap that is aimed by it could land on a key.
    pub(crate) fn is_coming(&self, screen: &Screen, began: Instant) -> bool {
        screen.keyboard.is_none() && focused_field(screen).is_some() && self.comes_by.is_some_and(|by| began < by)
    }

    /// After this, a keyboard that a read shows is there to stay.
    pub(crate) async fn await_leaving(&self) {
        if let Some(by) = self.goes_by {
            sleep_until(by).await;
        }
    }
}

/// uitest itself allows half of this between tapping a field and typing in it.
const LATEST: Duration = Duration::from_secs(1);
