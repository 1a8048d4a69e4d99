//! The single things that a driver can do to a device. Points are in the units of its screens.

use std::{path::PathBuf, time::Duration};

use tapproof_plan::{Action, Answer, BuildKind, Button, Chord, Key, Launch, Orientation};
use tapproof_screen::Element;
use tapproof_types::{
    error::{Code, Error},
    geometry::{Direction, Point, Rect},
    ids::AppId,
};

use crate::Control;

// No `Debug`: typed text may be a secret.
#[derive(Clone, PartialEq)]
pub enum Primitive {
    /// Restarts the app unless `options.resume`.
    Launch {
        app: AppId,
        options: Launch,
    },
    /// Succeeds when the app is not running.
    Terminate {
        app: AppId,
    },
    /// `path` is the node's own copy: a file with the kind's usual ending, a folder of APKs, or an `.app` folder.
    Install {
        path: PathBuf,
        kind: BuildKind,
    },
    OpenUrl {
        url: String,
    },
    /// `hold` is for each touch. Given the element's `key`, a driver that can tell refuses with
    /// `stale_observation` when the point no longer reaches that element as it was last read.
    Tap {
        point: Point,
        times: u32,
        hold: Option<Duration>,
        key: Option<String>,
    },
    /// A [`Tap`](Self::Tap) with the mouse's right or middle button.
    Click {
        point: Point,
        button: Button,
        times: u32,
        hold: Option<Duration>,
        key: Option<String>,
    },
    /// Moves the mouse pointer there, and leaves it.
    Hover {
        point: Point,
    },
    /// Turns the mouse wheel over the point, to bring in what lies in `direction`.
    Wheel {
        point: Point,
        direction: Direction,
        notches: u32,
    },
    /// Adds text at the end of the focused field, as a keyboard would, following the focus if the app moves it.
    Type {
        text: String,
    },
    /// Empties the focused field, which holds about `length` characters.
    Clear {
        length: usize,
    },
    Press {
        key: Key,
    },
    /// What takes a full keyboard: any chord that is not [plain](Chord::plain).
    Chord {
        chord: Chord,
    },
    /// A finger that leaves the screen still moving, and so may fling.
    Swipe {
        from: Point,
        to: Point,
        duration: Duration,
    },
    /// A finger that holds at `from`, moves, and rests at `to` before it lifts.
    Drag {
        from: Point,
        to: Point,
        duration: Duration,
    },
    /// Moves the content under `from` towards `to`, with no fling and no long press.
    Scroll {
        from: Point,
        to: Point,
    },
    /// Scrolls every list around an element of the last read, so that it is in the middle.
    ScrollIntoView {
        element: Box<Element>,
    },
    /// Takes a list of the last read to its start and on to its end, in a few jumps. If nothing new is drawn, later
    /// reads of every row give it as `complete`.
    ScrollThrough {
        list: Box<Element>,
    },
    /// Answers the file chooser of the last read. The driver keeps its own copies.
    ChooseFiles {
        paths: Vec<PathBuf>,
    },
    /// Two fingers about the centre of `area`, staying inside it.
    Pinch {
        area: Rect,
        scale: f64,
        duration: Duration,
    },
    /// Sent only while the keyboard is up.
    HideKeyboard,
    /// Sets a picker or slider of the last read. When a driver says `unsupported_action` for a picker, the node
    /// taps it and then the option, as a person would.
    Select {
        element: Box<Element>,
        value: String,
    },
    /// Answers the permission prompt of the last read, whatever language it is in.
    AnswerPrompt {
        answer: Answer,
    },
    SetPermission {
        app: AppId,
        permission: String,
        granted: bool,
    },
    SetOrientation {
        orientation: Orientation,
    },
    SetLocation {
        latitude: f64,
        longitude: f64,
    },
    Control(Control),
}

impl Primitive {
    /// A person's hand does it to the app, other than merely to scroll.
    pub fn is_input(&self) -> bool {
        match self {
            Self::Tap { .. }
            | Self::Click { .. }
            | Self::Hover { .. }
            | Self::Wheel { .. }
            | Self::Type { .. }
            | Self::Clear { .. }
            | Self::Press { .. }
            | Self::Chord { .. }
            | Self::Swipe { .. }
            | Self::Drag { .. }
            | Self::Pinch { .. }
            | Self::Select { .. }
            | Self::ChooseFiles { .. }
            | Self::AnswerPrompt { .. } => true,
            Self::Control(control) => matches!(control, Control::Biometric { .. }),
            Self::Launch { .. }
            | Self::Terminate { .. }
            | Self::Install { .. }
            | Self::OpenUrl { .. }
            | Self::Scroll { .. }
            | Self::ScrollIntoView { .. }
            | Self::ScrollThrough { .. }
            | Self::HideKeyboard
            | Self::SetPermission { .. }
            | Self::SetOrientation { .. }
            | Self::SetLocation { .. } => false,
        }
    }

    /// The step that it serves, which is also the name of its capability.
    pub fn step(&self) -> &'static str {
        match self {
            Self::Launch { .. } => "launch_app",
            Self::Terminate { .. } => "terminate_app",
            Self::Install { .. } => "install_app",
            Self::OpenUrl { .. } => "open_url",
            Self::Tap { .. } | Self::Click { .. } => "tap",
            Self::Hover { .. } => "hover",
            Self::Wheel { .. } => "scroll",
            Self::Type { .. } | Self::Clear { .. } => "input_text",
            Self::Press { .. } | Self::Chord { .. } => "press_key",
            Self::Swipe { .. } => "swipe",
            Self::Drag { .. } => "drag",
            Self::Scroll { .. } | Self::ScrollIntoView { .. } | Self::ScrollThrough { .. } => "scroll_to",
            Self::ChooseFiles { .. } => "upload_file",
            Self::Pinch { .. } => "pinch",
            Self::HideKeyboard => "hide_keyboard",
            Self::Select { .. } => "select",
            Self::AnswerPrompt { .. } => "system_dialog",
            Self::SetPermission { .. } => "set_permission",
            Self::SetOrientation { .. } => "set_orientation",
            Self::SetLocation { .. } => "set_location",
            Self::Control(control) => control.step(),
        }
    }

    /// The capabilities that a driver lists if it can do this, options included.
    pub fn needs(&self) -> Vec<String> {
        let step = self.step();
        match self {
            Self::Launch { options, .. } => Action::LaunchApp(options.clone()).needs(),
            Self::Press { key } => Action::PressKey { key: (*key).into() }.needs(),
            Self::Chord { chord } => Action::PressKey { key: chord.clone() }.needs(),
            Self::Click { .. } => vec![step.to_owned(), format!("{step}.button")],
            Self::ScrollIntoView { .. } | Self::ScrollThrough { .. } => vec![step.to_owned(), format!("{step}.direct")],
            Self::Install { kind, .. } => vec![step.to_owned(), format!("{step}.{kind}")],
            _ => vec![step.to_owned()],
        }
    }

    /// The answer of a driver that cannot do this.
    pub fn unsupported(&self) -> Error {
        crate::capability::lacking(&self.needs().pop().unwrap_or_default())
    }
}

/// Where each finger of a [`Primitive::Pinch`] starts and ends, as fractions of the way across its area. The outer
/// tenths are left alone, where a touch would be the system's Back gesture.
pub fn pinch_paths(scale: f64) -> [[f64; 2]; 2] {
    let reaches = [0.4 / scale.max(1.0), 0.4 * scale.min(1.0)];
    [-1.0, 1.0].map(|side: f64| reaches.map(|reach| 0.5 + side * reach))
}

/// Why a primitive is not known to have been done.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Undelivered {
    /// Provably nothing happened. If the error is `retryable`, the node may look again and make another attempt.
    #[error(transparent)]
    NotSent(Error),
    /// It may have landed, wholly or in part. It is never tried again.
    #[error(transparent)]
    Unknown(Error),
}

impl Undelivered {
    /// It was turned down before anything was done.
    pub fn refused(code: Code, message: impl Into<String>) -> Self {
        Self::NotSent(Error::new(code, message))
    }

    pub fn unsupported(message: impl Into<String>) -> Self {
        Self::refused(Code::UnsupportedAction, message)
    }

    /// The error alone, for a caller to whom it makes no difference whether anything was done.
    pub fn into_error(self) -> Error {
        let (Self::NotSent(error) | Self::Unknown(error)) = self;
        error
    }
}
