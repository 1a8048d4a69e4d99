//! A primitive as the protocol's action. Targets are always points: the node has already found the element.

use std::{collections::BTreeMap, time::Duration};

use schemars::JsonSchema;
use serde::Serialize;
use tapproof_driver::{Primitive, unsupported};
use tapproof_plan::{Answer, BuildKind, Key, Orientation};
use tapproof_types::{
    error::Error,
    geometry::{self, Direction, Size},
};

use crate::capabilities::Capabilities;

/// An action is sent only to an adapter that lists its type as a capability.
#[derive(Serialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(crate) enum Action<'a> {
    /// Restarts the app. Each other field is an extension with its own capability, such as `launch_app.resume`.
    LaunchApp {
        app_id: &'a str,
        #[serde(skip_serializing_if = "Option::is_none")]
        resume: Option<bool>,
        #[serde(skip_serializing_if = "Option::is_none")]
        clear_state: Option<bool>,
        #[serde(skip_serializing_if = "Option::is_none")]
        args: Option<&'a [String]>,
        #[serde(skip_serializing_if = "Option::is_none")]
        env: Option<&'a BTreeMap<String, String>>,
        #[serde(skip_serializing_if = "Option::is_none")]
        locale: Option<&'a str>,
    },
    /// Succeeds when the app is not running.
    TerminateApp {
        app_id: &'a str,
    },
    Tap {
        target: Target,
        #[serde(skip_serializing_if = "Option::is_none")]
        times: Option<u32>,
        #[serde(skip_serializing_if = "Option::is_none")]
        duration_ms: Option<u64>,
    },
    LongPress {
        target: Target,
        duration_ms: u64,
    },
    /// About the screen's centre, unless `from` and `to` are given: an extension, with the capability `swipe.path`.
    Swipe {
        #[schemars(with = "String", extend("enum" = Direction::WORDS))]
        direction: Direction,
        /// A fraction of the screen.
        distance: f64,
        duration_ms: u64,
        #[serde(skip_serializing_if = "Option::is_none")]
        from: Option<Point>,
        #[serde(skip_serializing_if = "Option::is_none")]
        to: Option<Point>,
    },
    /// Adds text at the end of the field that has the focus, after emptying it if `clear_existing`.
    InputText {
        text: &'a str,
        clear_existing: bool,
    },
    PressKey {
        #[schemars(with = "String", extend("enum" = Key::WORDS))]
        key: Key,
    },
    /// Extension. `path` is on the adapter's own host.
    InstallApp {
        path: String,
        #[schemars(with = "String", extend("enum" = BuildKind::WORDS))]
        kind: BuildKind,
    },
    /// Extension.
    OpenUrl {
        url: &'a str,
    },
    /// Extension: holds at `from`, moves, and rests at `to` before it lifts.
    Drag {
        from: Point,
        to: Point,
        duration_ms: u64,
    },
    /// Extension: moves the content under `from` to `to`, once, with no fling.
    ScrollTo {
        from: Point,
        to: Point,
    },
    /// Extension: two fingers, inside the area between two corners.
    Pinch {
        top_left: Point,
        bottom_right: Point,
        scale: f64,
        duration_ms: u64,
    },
    /// Extension.
    HideKeyboard,
    /// Extension: sets a picker or slider.
    Select {
        target: Target,
        value: &'a str,
    },
    /// Extension: answers the permission prompt.
    SystemDialog {
        #[schemars(with = "String", extend("enum" = Answer::WORDS))]
        answer: Answer,
    },
    /// Extension.
    SetPermission {
        app_id: &'a str,
        permission: &'a str,
        granted: bool,
    },
    /// Extension.
    SetOrientation {
        #[schemars(with = "String", extend("enum" = Orientation::WORDS))]
        orientation: Orientation,
    },
    /// Extension.
    SetLocation {
        latitude: f64,
        longitude: f64,
    },
}

#[derive(Serialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub(crate) enum Target {
    Point { point: Point },
}

/// From 0 to 1000 across the screen as it is now turned.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
pub(crate) struct Point {
    #[schemars(range(max = 1000))]
    x: u16,
    #[schemars(range(max = 1000))]
    y: u16,
}

impl<'a> Action<'a> {
    /// Refuses what the adapter would ignore or do elsewhere, since it drops the fields that it does not know.
    pub(crate) fn of(primitive: &'a Primitive, screen: Size, capabilities: &Capabilities) -> Result<Self, Error> {
        primitive.needs().iter().try_for_each(|name| capabilities.require(name))?;
        let scaled = |point| Point::of(point, screen);
        let at = |point| Target::Point { point: scaled(point) };
        Ok(match *primitive {
            Primitive::Launch { ref app, ref options } => Self::LaunchApp {
                app_id: app.as_str(),
                resume: options.resume.then_some(true),
                clear_state: options.clear_state.then_some(true),
                args: Some(&options.args[..]).filter(|args| !args.is_empty()),
                env: Some(&options.env).filter(|env| !env.is_empty()),
                locale: options.locale.as_deref(),
            },
            Primitive::Terminate { ref app } => Self::TerminateApp { app_id: app.as_str() },
            Primitive::Install { ref path, kind } => Self::InstallApp { path: path.display().to_string(), kind },
            Primitive::OpenUrl { ref url } => Self::OpenUrl { url },
            Primitive::Tap { point, times: 1, hold: Some(hold), .. } if capabilities.has("long_press") => {
                Self::LongPress { target: at(point), duration_ms: millis(hold) }
            }
            Primitive::Tap { point, times, hold, .. } => {
                Self::Tap { target: at(point), times: (times > 1).then_some(times), duration_ms: hold.map(millis) }
            }
            Primitive::Type { ref text } => Self::InputText { text, clear_existing: false },
            Primitive::Clear { .. } => Self::InputText { text: "", clear_existing: true },
            Primitive::Press { key } => Self::PressKey { key },
            Primitive::Swipe { from, to, duration } => {
                Self::swipe(scaled(from), scaled(to), duration, capabilities.has("swipe.path"))?
            }
            Primitive::Drag { from, to, duration } => {
                Self::Drag { from: scaled(from), to: scaled(to), duration_ms: millis(duration) }
            }
            Primitive::Scroll { from, to } => Self::ScrollTo { from: scaled(from), to: scaled(to) },
            Primitive::Pinch { area, scale, duration } => Self::Pinch {
                top_left: scaled(area.at(0.0, 0.0)),
                bottom_right: scaled(area.at(1.0, 1.0)),
                scale,
                duration_ms: millis(duration),
            },
            Primitive::Control(_)
            | Primitive::ScrollIntoView { .. }
            | Primitive::ScrollThrough { .. }
            | Primitive::ChooseFiles { .. }
            | Primitive::Click { .. }
            | Primitive::Hover { .. }
            | Primitive::Wheel { .. }
            | Primitive::Chord { .. } => {
                return Err(primitive.unsupported());
            }
            Primitive::HideKeyboard => Self::HideKeyboard,
            Primitive::Select { ref element, ref value } => {
                Self::Select { target: at(element.touch.unwrap_or(element.bounds.centre())), value }
            }
            Primitive::AnswerPrompt { answer } => Self::SystemDialog { answer },
            Primitive::SetPermission { ref app, ref permission, granted } => {
                Self::SetPermission { app_id: app.as_str(), permission, granted }
            }
            Primitive::SetOrientation { orientation } => Self::SetOrientation { orientation },
            Primitive::SetLocation { latitude, longitude } => Self::SetLocation { latitude, longitude },
        })
    }

    fn swipe(from: Point, to: Point, duration: Duration, takes_path: bool) -> Result<Self, Error> {
        let is_centred = |start: u16, end: u16| start.midpoint(end).abs_diff(500) <= OFF_CENTRE;
        if !(takes_path || is_centred(from.x, to.x) && is_centred(from.y, to.y)) {
            return Err(unsupported("this adapter swipes only about the centre of the screen (it lacks `swipe.path`)")
                .hint("leave out the swipe's `target`"));
        }
        let (across, down) = (from.x.abs_diff(to.x), from.y.abs_diff(to.y));
        let direction = match across > down {
            true if to.x < from.x => Direction::Left,
            true => Direction::Right,
            false if to.y < from.y => Direction::Up,
            false => Direction::Down,
        };
        Ok(Self::Swipe {
            direction,
            distance: f64::from(across.max(down)) / 1000.0,
            duration_ms: millis(duration),
            from: takes_path.then_some(from),
            to: takes_path.then_some(to),
        })
    }
}

impl Point {
    fn of(point: geometry::Point, screen: Size) -> Self {
        let scale =
            |at: i32, length: i32| (f64::from(at) * 1000.0 / f64::from(length)).round().clamp(0.0, 1000.0) as u16;
        Self { x: scale(point.x, screen.width), y: scale(point.y, screen.height) }
    }
}

/// The protocol has no duration of zero.
fn millis(duration: Duration) -> u64 {
    duration.as_millis().try_into().unwrap_or(u64::MAX).max(1)
}

/// In thousandths of the screen: well inside the row of a list that lies at the centre.
const OFF_CENTRE: u16 = 10;
