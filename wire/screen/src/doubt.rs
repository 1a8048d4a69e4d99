//! Doubts: what was seen, or could not be seen, that might overturn a verdict. A driver puts them in a screen and a node
//! in its events; only the judge weighs them. What cannot change a verdict is a limitation instead.

use std::fmt;

use serde::{Deserialize, Serialize};
use tapproof_types::{geometry::Rect, words};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Doubt {
    pub kind: DoubtKind,
    /// What was seen.
    pub message: String,
    /// What to do about it.
    pub hint: String,
    /// The part of the screen that it is about, where that is not all of it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub area: Option<Rect>,
    /// The place in the result of the step whose screenshot shows it. Only the judge sets this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub step: Option<usize>,
}

words! {
    DoubtKind {
        /// The tree ends at a limit, which the message names. See [`Screen::cut_short`](crate::Screen::cut_short).
        CutShort = "cut_short",
        /// A dialog, a keyboard or another window keeps what lies beneath it out of the tree.
        HiddenTree = "hidden_tree",
        /// A canvas, an empty web view or the like draws what is not in the tree. It matters once such areas together
        /// fill over a quarter of the view.
        UnreadArea = "unread_area",
        /// A server's error page stands in for the app's own.
        ErrorPage = "error_page",
        /// Elements may be given as visible that a person cannot see.
        UnknownVisibility = "unknown_visibility",
        /// A list may hold rows that are not in the tree, and was not searched.
        UnsearchedList = "unsearched_list",
        /// The app may have crashed without the driver learning of it.
        UnseenCrash = "unseen_crash",
        /// The app had not finished what an input started.
        Busy = "busy",
        /// A request that changes something was refused, and the screen did not say so.
        WriteRefused = "write_refused",
        /// The app's own script threw while it handled an input.
        AppError = "app_error",
        /// What was typed or chosen could not be read back.
        UncheckedValue = "unchecked_value",
        /// Something that tapproof did by itself may be why the criteria hold.
        Interference = "interference",
        /// Requests went unrecorded, or an `intercept` had no part in what was judged.
        Traffic = "traffic",
        /// Nothing shows that the plan's last input had an effect.
        NoEffect = "no_effect",
        /// A picture was taken to be a baseline, and not compared with one.
        NewBaseline = "new_baseline",
        /// A step was skipped, and no stored screen shows why.
        UnprovedSkip = "unproved_skip",
        /// A command of a flow passed by Maestro's rules, and not by ours.
        WeakPass = "weak_pass",
        /// The verdict that was stored is not the one that the evidence gets today.
        VerdictDiffers = "verdict_differs",
    }
}

impl Doubt {
    pub fn new(kind: DoubtKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), hint: kind.hint().to_owned(), area: None, step: None }
    }

    /// In place of the hint that its kind has.
    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: hint.into(), ..self }
    }

    pub fn at(self, area: Rect) -> Self {
        Self { area: Some(area), ..self }
    }
}

impl DoubtKind {
    /// A screen with this doubt leaves the whole task in doubt. Any other bears only on criteria judged on that screen.
    pub fn outlasts_screen(self) -> bool {
        match self {
            Self::CutShort
            | Self::HiddenTree
            | Self::UnreadArea
            | Self::ErrorPage
            | Self::UnknownVisibility
            | Self::UnsearchedList
            | Self::Busy => false,
            Self::UnseenCrash
            | Self::WriteRefused
            | Self::AppError
            | Self::UncheckedValue
            | Self::Interference
            | Self::Traffic
            | Self::NoEffect
            | Self::NewBaseline
            | Self::UnprovedSkip
            | Self::WeakPass
            | Self::VerdictDiffers => true,
        }
    }

    fn hint(self) -> &'static str {
        match self {
            Self::CutShort => "check a smaller screen, or assert something that is in the part that was read",
            Self::HiddenTree => "close what is in front first, or assert something that is present",
            Self::UnreadArea => "narrow the criterion with `within`, or assert something that is present",
            Self::ErrorPage => "if that page is expected, assert only what it says",
            Self::UnknownVisibility => "assert something that the last input adds to the screen",
            Self::UnsearchedList => {
                "set `scroll: true` to search the list, or `scroll: false` to judge what is in view"
            }
            Self::UnseenCrash => "run `tapproof doctor`, then run the plan again",
            Self::Busy => {
                "raise `timeout_ms`; name a request that never ends in `ignore_requests`, and assert a busy sign that stays by its role or id"
            }
            Self::WriteRefused => {
                "if the refusal is expected, assert it with `request_seen`; if it is noise, name it in `ignore_requests`"
            }
            Self::AppError => "fix the app, or name the error in `ignore_errors`",
            Self::UncheckedValue => "set `read_back: false` on the step, and assert what the value leads to",
            Self::Interference => "assert something that the input changes in view, or dismiss and scroll before it",
            Self::Traffic => "compare the plan's URL patterns with the result's `exchanges`",
            Self::NoEffect => "add a criterion that the input changes, or set `allow_unchanged: true`",
            Self::NewBaseline => "look at the picture, and run the plan again without --update-baselines",
            Self::WeakPass => "look at the step's screenshot, then fix the app or the flow",
            Self::UnprovedSkip | Self::VerdictDiffers => "run the plan again",
        }
    }
}

impl fmt::Display for Doubt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}; {}", self.message, self.hint)
    }
}
