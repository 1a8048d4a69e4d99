//! The steps of a plan.

use std::{collections::BTreeMap, fmt};

use serde::{Deserialize, Serialize};

use super::{Chord, Criterion, Intercept, intercept::requests};
use crate::{
    ids::{AppId, Digest},
    is_default, is_true,
    policy::Risk,
    selector::{Selector, Target},
    word::words,
    yes,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Step {
    #[serde(flatten)]
    pub action: Action,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub device: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timeout_ms: Option<u64>,
    /// It only raises the step's level.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub risk: Option<Risk>,
    /// The step is skipped if what it waits for is absent. Any other trouble still fails it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub optional: bool,
}

// Variants without fields have braces, because serde accepts unknown keys on unit variants.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case", deny_unknown_fields)]
pub enum Action {
    LaunchApp(Launch),
    TerminateApp {
        #[serde(skip_serializing_if = "Option::is_none")]
        app_id: Option<AppId>,
    },
    InstallApp(Build),
    OpenUrl {
        url: String,
    },
    Tap {
        target: Target,
        #[serde(skip_serializing_if = "Option::is_none")]
        times: Option<u32>,
        #[serde(skip_serializing_if = "Option::is_none")]
        duration_ms: Option<u64>,
        #[serde(default, skip_serializing_if = "is_default")]
        button: Button,
    },
    LongPress {
        target: Target,
        #[serde(skip_serializing_if = "Option::is_none")]
        duration_ms: Option<u64>,
    },
    Hover {
        target: Target,
    },
    InputText {
        text: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        target: Option<Target>,
        #[serde(default, skip_serializing_if = "is_default")]
        clear_existing: bool,
        #[serde(default = "yes", skip_serializing_if = "is_true")]
        read_back: bool,
    },
    PressKey {
        key: Chord,
    },
    Swipe {
        /// The finger's.
        direction: Direction,
        #[serde(skip_serializing_if = "Option::is_none")]
        target: Option<Target>,
        /// A fraction of the target, or of the screen.
        #[serde(skip_serializing_if = "Option::is_none")]
        distance: Option<f64>,
        #[serde(skip_serializing_if = "Option::is_none")]
        duration_ms: Option<u64>,
    },
    /// Turns the mouse wheel.
    Scroll {
        /// Where the content that comes into view lies.
        direction: Direction,
        #[serde(skip_serializing_if = "Option::is_none")]
        target: Option<Target>,
        #[serde(skip_serializing_if = "Option::is_none")]
        notches: Option<u32>,
    },
    ScrollTo {
        target: Box<Selector>,
        /// Where the target lies.
        #[serde(skip_serializing_if = "Option::is_none")]
        direction: Option<Direction>,
        #[serde(skip_serializing_if = "Option::is_none")]
        within: Option<Box<Selector>>,
    },
    HideKeyboard {},
    Wait {
        duration_ms: u64,
    },
    Expect {
        criteria: Vec<Criterion>,
    },
    Screenshot {},
    SystemDialog {
        answer: Answer,
    },
    SetPermission {
        /// `camera`, `microphone`, `location`, `notifications`, ..., or the platform's own name for one.
        permission: String,
        #[serde(default = "yes", skip_serializing_if = "is_true")]
        granted: bool,
        #[serde(skip_serializing_if = "Option::is_none")]
        app_id: Option<AppId>,
    },
    SetOrientation {
        orientation: Orientation,
    },
    SetLocation {
        latitude: f64,
        longitude: f64,
    },
    Select {
        target: Box<Selector>,
        value: String,
    },
    Drag {
        target: Target,
        to: Target,
        #[serde(skip_serializing_if = "Option::is_none")]
        duration_ms: Option<u64>,
    },
    Pinch {
        /// Above 1 the fingers spread; below 1 they close.
        scale: f64,
        #[serde(skip_serializing_if = "Option::is_none")]
        target: Option<Target>,
        #[serde(skip_serializing_if = "Option::is_none")]
        duration_ms: Option<u64>,
    },
    Capture {
        target: Box<Selector>,
        #[serde(rename = "as")]
        name: String,
        /// A regex whose first group, else whose whole match, is the value.
        #[serde(skip_serializing_if = "Option::is_none")]
        pattern: Option<String>,
    },
    /// In force until the task ends, or a later step names the same URL and method.
    Intercept(Intercept),
    /// Records the requests that it names, with their JSON, and changes nothing.
    WatchTraffic {
        /// A [pattern](crate::traffic::UrlPattern).
        url: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        method: Option<String>,
    },
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Launch {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub app_id: Option<AppId>,
    #[serde(skip_serializing_if = "is_default")]
    pub clear_state: bool,
    /// Bring the app forward as it is, rather than restart it.
    #[serde(skip_serializing_if = "is_default")]
    pub resume: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub args: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub env: BTreeMap<String, String>,
    /// A BCP 47 tag.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub locale: Option<String>,
}

/// An app to install, named by its content.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Build {
    /// As the plan spelt it, for people. No node opens it.
    pub path: String,
    pub kind: BuildKind,
    pub digest: Digest,
    pub bytes: u64,
}

words! {
    BuildKind {
        Apk = "apk",
        /// A set of APKs, which travels as a tar.
        Splits = "splits",
        Hap = "hap",
        Ipa = "ipa",
        /// An `.app` folder, which travels as a tar with that folder at its top.
        App = "app",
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

words! {
    #[derive(Default)]
    Button {
        /// Also a finger.
        #[default]
        Left = "left",
        Right = "right",
        Middle = "middle",
    }
}

words! {
    Key {
        Back = "back",
        /// A phone's Home button, or a keyboard's Home key.
        Home = "home",
        Enter = "enter",
        /// Deletes the character before the cursor.
        Delete = "delete",
        Tab = "tab",
        Escape = "escape",
        Space = "space",
        Up = "up",
        Down = "down",
        Left = "left",
        Right = "right",
        AppSwitch = "app_switch",
        VolumeUp = "volume_up",
        VolumeDown = "volume_down",
        Power = "power",
    }
}

words! {
    Answer {
        Allow = "allow",
        Deny = "deny",
    }
}

words! {
    Orientation {
        Portrait = "portrait",
        Landscape = "landscape",
    }
}

impl From<Action> for Step {
    fn from(action: Action) -> Self {
        Self { action, device: None, timeout_ms: None, risk: None, optional: false }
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

impl Action {
    /// A checkpoint's criteria. Other steps have none.
    pub(super) fn criteria(&self) -> &[Criterion] {
        match self {
            Self::Expect { criteria } => criteria,
            _ => &[],
        }
    }

    /// The URL pattern and method of a step about traffic.
    pub fn requests(&self) -> Option<(&str, Option<&str>)> {
        match self {
            Self::Intercept(Intercept { url, method, .. }) | Self::WatchTraffic { url, method } => {
                Some((url, method.as_deref()))
            }
            _ => None,
        }
    }

    /// The [capabilities](crate::device::Capability) that a device needs for this action, options included.
    pub fn needs(&self) -> Vec<String> {
        let options: &[(&str, bool)] = match self {
            Self::Wait { .. } => return Vec::new(),
            Self::Expect { .. } | Self::Capture { .. } => return vec!["observe".to_owned()],
            Self::WatchTraffic { .. } => return vec!["intercept".to_owned()],
            Self::LaunchApp(launch) => &[
                ("clear_state", launch.clear_state),
                ("resume", launch.resume),
                ("args", !launch.args.is_empty()),
                ("env", !launch.env.is_empty()),
                ("locale", launch.locale.is_some()),
            ],
            Self::InstallApp(build) => &[(build.kind.as_str(), true)],
            Self::PressKey { key } => &[(key.plain().map_or("keyboard", Key::as_str), true)],
            Self::Tap { button, .. } => &[("button", *button != Button::Left)],
            _ => &[],
        };
        let name = self.name();
        let used = options.iter().filter(|(_, used)| *used).map(|(option, _)| format!("{name}.{option}"));
        std::iter::once(name.to_owned()).chain(used).collect()
    }
}

/// One line for people: `tap "Save"`.
impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())?;
        match self {
            Self::LaunchApp(Launch { app_id, .. }) | Self::TerminateApp { app_id } => {
                app_id.iter().try_for_each(|app| write!(f, " {app}"))
            }
            Self::InstallApp(build) => write!(f, " {}", build.path),
            Self::OpenUrl { url } => write!(f, " {url}"),
            Self::Tap { target, button: Button::Left, .. }
            | Self::LongPress { target, .. }
            | Self::Hover { target } => write!(f, " {target}"),
            Self::Tap { target, button, .. } => write!(f, " {target} with the {button} button"),
            Self::InputText { text, target, .. } => {
                write!(f, " {}", crate::text::quote(text))?;
                target.iter().try_for_each(|target| write!(f, " into {target}"))
            }
            Self::PressKey { key } => write!(f, " {key}"),
            Self::Swipe { direction, target, .. } | Self::Scroll { direction, target, .. } => {
                write!(f, " {direction}")?;
                target.iter().try_for_each(|target| write!(f, " on {target}"))
            }
            Self::ScrollTo { target, .. } => write!(f, " {target}"),
            Self::HideKeyboard {} | Self::Screenshot {} => Ok(()),
            Self::Wait { duration_ms } => write!(f, " {duration_ms} ms"),
            Self::Expect { criteria } => {
                write!(f, " {}", criteria.iter().map(Criterion::to_string).collect::<Vec<_>>().join(", "))
            }
            Self::SystemDialog { answer } => write!(f, " {answer}"),
            Self::SetPermission { permission, granted, .. } => {
                write!(f, " {permission} {}", if *granted { "granted" } else { "revoked" })
            }
            Self::SetOrientation { orientation } => write!(f, " {orientation}"),
            Self::SetLocation { latitude, longitude } => write!(f, " {latitude}, {longitude}"),
            Self::Select { target, value } => write!(f, " {} in {target}", crate::text::quote(value)),
            Self::Drag { target, to, .. } => write!(f, " {target} to {to}"),
            Self::Pinch { scale, .. } => write!(f, " {scale}"),
            Self::Capture { target, name, .. } => write!(f, " {target} as {name}"),
            Self::Intercept(intercept) => write!(f, " {intercept}"),
            Self::WatchTraffic { url, method } => write!(f, " {}", requests(url, method.as_deref())),
        }
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.device.iter().try_for_each(|device| write!(f, "{device}: "))?;
        self.action.fmt(f)
    }
}
