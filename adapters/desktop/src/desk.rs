//! What the driver needs of a windowing system. A desk does as it is told; whose window is whose is the driver's concern.

use std::{path::Path, time::Duration};

use async_trait::async_trait;
use tapproof_driver::Undelivered;
use tapproof_plan::{Button, Chord, Launch};
use tapproof_screen::doubt::Doubt;
use tapproof_types::{
    error::Error,
    geometry::{Direction, Point, Rect, Size},
    ids::AppId,
};
use tokio::process::Command;

use crate::tree::Node;

/// An `Error` means that the desktop itself is gone.
#[async_trait]
pub(crate) trait Desk: Send {
    /// What starts this program on this desktop.
    async fn command(&mut self, program: &Path, app: &AppId, options: &Launch) -> Result<Command, Error>;

    async fn survey(&mut self) -> Result<Layout, Error>;

    /// Puts a window on top and gives it the keyboard.
    async fn raise(&mut self, window: &Window, is_new: bool) -> Result<(), Error>;

    /// The trees of one app's windows, which come lowest first.
    async fn read(&mut self, windows: &[Window]) -> Result<Reading, Unread>;

    async fn capture(&mut self) -> Result<Frame, Error>;

    /// No button or key stays down, even if the call is dropped.
    async fn send(&mut self, input: Input, window: &Window) -> Result<(), Undelivered>;

    /// Puts the caret at the end of the field of the last read that has this key, if it can.
    async fn caret_to_end(&mut self, key: &str);

    /// Sets the slider of the last read that has this key.
    async fn slide(&mut self, key: &str, value: f64) -> Result<(), Undelivered>;

    /// Forgets what the apps stored, once they have been stopped.
    async fn wipe(&mut self) -> Result<(), Error>;
}

pub(crate) struct Layout {
    pub size: Size,
    /// Those that show, lowest first.
    pub windows: Vec<Window>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Window {
    pub id: u32,
    pub process: Option<u32>,
    pub kind: WindowKind,
    pub title: String,
    /// The part that the app draws.
    pub bounds: Rect,
    /// With the title bar and border.
    pub frame: Rect,
    pub has_keyboard: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum WindowKind {
    Ordinary,
    /// A menu or drop-down.
    Popup,
    Tooltip,
}

#[derive(Default)]
pub(crate) struct Reading {
    /// Each with the id of its window.
    pub roots: Vec<(u32, Node)>,
    /// Each reason why part of a tree is missing.
    pub cuts: Vec<String>,
    pub doubts: Vec<Doubt>,
}

pub(crate) enum Unread {
    /// The app offers no tree, for this reason.
    NoTree(String),
    #[cfg_attr(target_os = "macos", expect(dead_code, reason = "macOS does not tell a hang from a slow start"))]
    Hung,
    Failed(String),
}

/// Rows of blue, green, red and a spare byte, of the whole screen at any scale.
pub(crate) struct Frame {
    pub bytes: Vec<u8>,
    pub width: u32,
    pub height: u32,
}

pub(crate) enum Input {
    Move(Point),
    Click {
        point: Point,
        button: Button,
        times: u32,
        hold: Duration,
    },
    Wheel {
        point: Point,
        direction: Direction,
        notches: u32,
    },
    /// The left button goes down at the first point and up at the last, with `pause` after each point.
    Drag {
        path: Vec<Point>,
        pause: Duration,
    },
    Text(String),
    Chord(Chord),
}

impl Frame {
    /// Whether this area of a screen of this size is all of one colour, but for the shadow of a neighbour.
    pub(crate) fn is_blank(&self, area: Rect, screen: Size) -> bool {
        let scale = f64::from(self.width) / f64::from(screen.width.max(1));
        let pixel = |at: i32, most: u32| ((f64::from(at) * scale) as usize).min(most as usize);
        let place = |row: usize, x: i32| (row * self.width as usize + pixel(x, self.width)) * 4;
        let rows = pixel(area.y, self.height)..pixel(area.bottom(), self.height);
        let rows = rows.filter_map(|row| self.bytes.get(place(row, area.x)..place(row, area.right())));
        let mut colours = rows.flat_map(|row| row.as_chunks::<4>().0).map(|colour| &colour[..3]);
        let is_alike = |one: &[u8], other: &[u8]| one.iter().zip(other).all(|(a, b)| a.abs_diff(*b) <= SHADOW);
        colours.next().is_none_or(|first| colours.all(|colour| is_alike(colour, first)))
    }

    /// Blacks out all but what shows of the windows that `keeps` picks.
    pub(crate) fn keep_only(&mut self, layout: &Layout, keeps: impl Fn(&Window) -> bool) {
        let scale = f64::from(self.width) / f64::from(layout.size.width.max(1));
        let pixel = |at: i32, most: u32| ((f64::from(at) * scale) as usize).min(most as usize);
        let mut kept = vec![0; self.bytes.len()];
        for window in &layout.windows {
            let (frame, is_kept) = (window.frame, keeps(window));
            for row in pixel(frame.y, self.height)..pixel(frame.bottom(), self.height) {
                let place = |x| (row * self.width as usize + pixel(x, self.width)) * 4;
                let span = place(frame.x)..place(frame.right());
                match (kept.get_mut(span.clone()), self.bytes.get(span)) {
                    (Some(kept), Some(drawn)) if is_kept => kept.copy_from_slice(drawn),
                    (Some(kept), _) => kept.fill(0),
                    (None, _) => {}
                }
            }
        }
        self.bytes = kept;
    }
}

/// How far a shadow changes each channel of a colour, at most.
const SHADOW: u8 = 32;
