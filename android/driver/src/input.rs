//! Touches and keys in Android's terms, which either path can then deliver.

use std::time::Duration;

use tapproof_driver::pinch_paths;
use tapproof_plan::Key;
use tapproof_types::geometry::{Point, Rect};

use crate::Typing;

// No `Debug`: typed text may be a secret.
pub(crate) enum Input<'a> {
    Tap {
        point: Point,
        times: u32,
        hold: Option<Duration>,
        key: Option<&'a str>,
    },
    Stroke(Stroke),
    /// One of `KeyEvent`'s codes.
    Key(u16),
    /// The keyboard's Search, Send or Done, which is no key to Android.
    ActionKey,
    Type(&'a str, Typing),
    Clear(usize),
    HideKeyboard,
    Slide {
        key: Option<&'a str>,
        value: &'a str,
    },
}

/// Fingers that land together, hold, travel in straight lines, rest and lift.
pub(crate) struct Stroke {
    pub fingers: Vec<(Point, Point)>,
    pub hold: Duration,
    pub travel: Duration,
    pub rest: Duration,
}

impl Input<'_> {
    pub(crate) fn press(key: Key) -> Self {
        Self::Key(match key {
            Key::Home => 3,
            Key::Back => 4,
            Key::Up => 19,
            Key::Down => 20,
            Key::Left => 21,
            Key::Right => 22,
            Key::Center => 23,
            Key::VolumeUp => 24,
            Key::VolumeDown => 25,
            Key::Power => 26,
            Key::Tab => 61,
            Key::Space => 62,
            Key::Enter => 66,
            Key::Delete => 67,
            Key::Escape => 111,
            Key::AppSwitch => 187,
            Key::Paste => 279,
            Key::Action => return Self::ActionKey,
        })
    }

    /// About how long it takes when all is well, which its deadline allows for.
    pub(crate) fn duration(&self) -> Duration {
        let keys = |count: usize| EACH_EVENT.saturating_mul(count.try_into().unwrap_or(u32::MAX));
        match self {
            Self::Tap { times, hold, .. } => hold.unwrap_or_default().saturating_add(EACH_EVENT).saturating_mul(*times),
            Self::Stroke(stroke) => stroke.travel.saturating_add(stroke.hold + stroke.rest),
            Self::Type(text, _) => keys(text.len()),
            Self::Clear(length) => keys(*length),
            Self::Key(_) | Self::ActionKey | Self::HideKeyboard | Self::Slide { .. } => EACH_EVENT,
        }
    }
}

impl Stroke {
    pub(crate) fn swipe(from: Point, to: Point, travel: Duration) -> Self {
        Self { fingers: vec![(from, to)], hold: Duration::ZERO, travel, rest: Duration::ZERO }
    }

    pub(crate) fn drag(from: Point, to: Point, travel: Duration) -> Self {
        Self { hold: LONG_PRESS, rest: REST, ..Self::swipe(from, to, travel) }
    }

    pub(crate) fn scroll(from: Point, to: Point) -> Self {
        Self { rest: REST, ..Self::swipe(from, to, Duration::from_millis(250)) }
    }

    /// Along the diagonal, which leaves the most room: Android ignores fingers closer than about 27 mm.
    pub(crate) fn pinch(area: Rect, scale: f64, travel: Duration) -> Self {
        let fingers = pinch_paths(scale).map(|[start, end]| (area.at(start, start), area.at(end, end)));
        Self { fingers: fingers.into(), hold: Duration::ZERO, travel, rest: REST }
    }
}

impl From<Stroke> for Input<'_> {
    fn from(stroke: Stroke) -> Self {
        Self::Stroke(stroke)
    }
}

const EACH_EVENT: Duration = Duration::from_millis(100);
const LONG_PRESS: Duration = Duration::from_millis(700);
/// Android works out a finger's speed from its last 100 ms.
const REST: Duration = Duration::from_millis(150);
