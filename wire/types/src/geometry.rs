//! Points and rectangles in a screen's own units, which are also the units of its taps.
//! Devices report inverted and absurd bounds, so nothing here overflows or assumes a positive size.

use serde::{Deserialize, Serialize};

use crate::words;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Point {
    pub x: i32,
    pub y: i32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Size {
    pub width: i32,
    pub height: i32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Rect {
    pub x: i32,
    pub y: i32,
    pub width: i32,
    pub height: i32,
}

impl Point {
    pub fn distance(self, other: Self) -> f64 {
        (f64::from(self.x) - f64::from(other.x)).hypot(f64::from(self.y) - f64::from(other.y))
    }
}

impl Size {
    pub fn rect(self) -> Rect {
        Rect::new(0, 0, self.width, self.height)
    }
}

impl Rect {
    pub const fn new(x: i32, y: i32, width: i32, height: i32) -> Self {
        Self { x, y, width, height }
    }

    /// Inverted edges give an empty rectangle.
    pub fn from_edges(left: i32, top: i32, right: i32, bottom: i32) -> Self {
        Self::new(left, top, right.saturating_sub(left).max(0), bottom.saturating_sub(top).max(0))
    }

    pub fn right(self) -> i32 {
        self.x.saturating_add(self.width)
    }

    pub fn bottom(self) -> i32 {
        self.y.saturating_add(self.height)
    }

    pub fn is_empty(self) -> bool {
        self.width <= 0 || self.height <= 0
    }

    pub fn area(self) -> i64 {
        if self.is_empty() { 0 } else { i64::from(self.width) * i64::from(self.height) }
    }

    pub fn centre(self) -> Point {
        self.at(0.5, 0.5)
    }

    /// The point at these fractions of the width and the height.
    pub fn at(self, across: f64, down: f64) -> Point {
        let along = |start: i32, length: i32, fraction: f64| {
            start.saturating_add(((f64::from(length) * fraction) as i32).min(length.saturating_sub(1)).max(0))
        };
        Point { x: along(self.x, self.width, across), y: along(self.y, self.height, down) }
    }

    pub fn contains(self, point: Point) -> bool {
        (self.x..self.right()).contains(&point.x) && (self.y..self.bottom()).contains(&point.y)
    }

    pub fn intersect(self, other: Self) -> Self {
        let (right, bottom) = (self.right().min(other.right()), self.bottom().min(other.bottom()));
        Self::from_edges(self.x.max(other.x), self.y.max(other.y), right, bottom)
    }

    /// The smallest rectangle around both, even if one is empty.
    pub fn union(self, other: Self) -> Self {
        let (right, bottom) = (self.right().max(other.right()), self.bottom().max(other.bottom()));
        Self::from_edges(self.x.min(other.x), self.y.min(other.y), right, bottom)
    }

    /// Some part of each is at the same height.
    pub fn shares_height(self, other: Self) -> bool {
        self.y.max(other.y) < self.bottom().min(other.bottom())
    }

    /// They stand side by side on one line: most of the shorter is level with the other, which is not far taller.
    pub fn shares_row(self, other: Self) -> bool {
        let shared = self.bottom().min(other.bottom()).saturating_sub(self.y.max(other.y));
        let (short, tall) = (self.height.min(other.height), self.height.max(other.height));
        shared > short / 2 && tall / 4 <= short
    }

    /// The length of the shortest line between the two; 0 when they touch.
    pub fn gap(self, other: Self) -> f64 {
        let across = self.x.max(other.x).saturating_sub(self.right().min(other.right())).max(0);
        let down = self.y.max(other.y).saturating_sub(self.bottom().min(other.bottom())).max(0);
        f64::from(across).hypot(f64::from(down))
    }
}

words! {
    Direction {
        Up = "up",
        Down = "down",
        Left = "left",
        Right = "right",
    }
}

impl Direction {
    pub fn opposite(self) -> Self {
        match self {
            Self::Up => Self::Down,
            Self::Down => Self::Up,
            Self::Left => Self::Right,
            Self::Right => Self::Left,
        }
    }

    pub fn is_vertical(self) -> bool {
        matches!(self, Self::Up | Self::Down)
    }
}
