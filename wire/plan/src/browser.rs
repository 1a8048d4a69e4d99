//! What a plan asks of a browser as a whole.

use serde::{Deserialize, Serialize};
use tapproof_types::{defaults::is_default, geometry::Size};

/// What is left open stays as it is until the app is next launched, and is then as the node's settings have it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct BrowserOptions {
    pub viewport: Option<Viewport>,
    pub dark_mode: Option<bool>,
    /// In a window, for a person to watch.
    pub is_shown: bool,
}

/// In CSS pixels.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Viewport {
    pub width: i32,
    pub height: i32,
    /// It is a desktop's window, and not a phone's touch screen.
    #[serde(default, skip_serializing_if = "is_default")]
    pub mouse: bool,
}

impl BrowserOptions {
    /// The capabilities that a device must have.
    pub fn needs(self) -> impl Iterator<Item = String> {
        let all = [
            ("viewport", self.viewport.is_some()),
            ("dark_mode", self.dark_mode.is_some()),
            ("show_browser", self.is_shown),
        ];
        all.into_iter().filter(|(_, is_asked)| *is_asked).map(|(name, _)| name.to_owned())
    }
}

impl Viewport {
    /// What each side may be.
    pub const SIDES: std::ops::RangeInclusive<i32> = 100..=8192;

    pub fn size(self) -> Size {
        Size { width: self.width, height: self.height }
    }
}
