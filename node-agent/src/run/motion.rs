//! Whether a target is still. Only its own place matters, so a screen that never rests blocks nothing.

use std::time::Duration;

use tapproof_screen::act::Aim;
use tapproof_types::geometry::Rect;
use tokio::time::Instant;

use super::read::LiveScreen;

/// Follows a target's bounds from one screen read to the next.
#[derive(Default)]
pub(super) struct Motion {
    /// The last bounds, with the keyboard's, and since when they have been so.
    rest: Option<((Rect, Option<Rect>), Instant)>,
    /// What all its bounds have had in common, and since when.
    core: Option<(Rect, Instant)>,
}

impl Motion {
    pub(super) fn is_still(&mut self, live: &LiveScreen, aim: Option<Aim>) -> bool {
        // A point stays where it is, whatever passes under it.
        let Some(index) = aim.filter(|aim| aim.area != live.real.size.rect()).and_then(|aim| aim.element) else {
            return true;
        };
        let bounds = live.real.elements[index].bounds;
        let place = (bounds, live.real.keyboard);
        let rest = self.rest.filter(|(old, _)| *old == place).unwrap_or((place, live.received));
        // One that pulses for ever never rests, but keeps to the same spot.
        let core = self.core.map(|(core, since)| (core.intersect(bounds), since));
        let core = core
            .filter(|(core, _)| core.area() * 2 >= bounds.area() && core.contains(bounds.centre()))
            .unwrap_or((bounds, live.received));
        (self.rest, self.core) = (Some(rest), Some(core));
        live.real.settled || live.requested >= rest.1 + STILL_FOR || live.requested >= core.1 + PULSES_FOR
    }
}

/// How long an element must keep its place, where the driver cannot say that nothing moves.
pub(super) const STILL_FOR: Duration = Duration::from_millis(60);
/// How long one that never rests must keep to the same spot.
pub(super) const PULSES_FOR: Duration = Duration::from_secs(1);
