//! Holding the screen in the orientation that a plan asked for.
//!
//! Android gives the lock up by itself: System UI rewrites it when a portrait-only screen, such as the launcher, turns
//! the display back, and `uiautomator` locks to whatever rotation it found.

use std::time::Duration;

use tapproof_driver::Undelivered;
use tapproof_plan::Orientation;
use tapproof_screen::Screen;
use tapproof_types::error::Error;
use tokio::time::Instant;

use crate::{device::Device, undo::put_setting};

#[derive(Default)]
pub(crate) struct Rotation {
    wanted: Option<Orientation>,
    /// The lock has been looked at since the last action, and the screen has had the other shape ever since.
    is_checked: bool,
    turns_by: Option<Instant>,
}

impl Rotation {
    pub(crate) async fn set(&mut self, device: &Device, wanted: Orientation) -> Result<(), Undelivered> {
        let steps = [
            put_setting("system", "accelerometer_rotation", 0, 0),
            put_setting("system", "user_rotation", turns(device, wanted), 0),
        ];
        device.shell.run(&steps.join(" && ")).await?.accepted("turn the screen")?;
        *self = Self { wanted: Some(wanted), is_checked: false, turns_by: Some(Instant::now() + TURN) };
        Ok(())
    }

    pub(crate) fn note_action(&mut self) {
        self.is_checked = false;
    }

    /// The orientation that was asked for, if the screen does not have it.
    pub(crate) fn missed(&self, screen: &Screen) -> Option<Orientation> {
        let is_wide = screen.size.width > screen.size.height;
        self.wanted.filter(|wanted| screen.size.width > 0 && is_wide != (*wanted == Orientation::Landscape))
    }

    /// Whether a read that began at `asked` was too early. Sets the lock again if it has been lost.
    pub(crate) async fn is_turning(&mut self, device: &Device, screen: &Screen, asked: Instant) -> Result<bool, Error> {
        let Some(wanted) = self.missed(screen) else {
            (self.is_checked, self.turns_by) = (false, None);
            return Ok(false);
        };
        let is_early = self.turns_by.is_some_and(|limit| asked < limit);
        if !is_early && !self.is_checked {
            let (key, turns) = ("system user_rotation", turns(device, wanted));
            let script = format!("[ $(settings get {key}) = {turns} ] || {{ settings put {key} {turns}; echo lost; }}");
            let was_lost = device.shell.query(&script).await?.text().contains("lost");
            (self.is_checked, self.turns_by) = (true, was_lost.then(|| Instant::now() + TURN));
            return Ok(was_lost);
        }
        Ok(is_early)
    }
}

/// Rotation 0 is landscape on most tablets.
fn turns(device: &Device, wanted: Orientation) -> u8 {
    let natural = device.profile.size;
    u8::from((wanted == Orientation::Landscape) != (natural.width > natural.height))
}

const TURN: Duration = Duration::from_millis(1500);
