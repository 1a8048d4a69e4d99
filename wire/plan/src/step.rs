//! The steps of a plan.

mod options;

use std::{collections::BTreeMap, fmt};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use tapproof_screen::selector::{Selector, Target};
use tapproof_types::{
    defaults::{is_default, is_true, yes},
    geometry::Direction,
    ids::AppId,
};

pub use self::options::{Answer, Biometric, Build, BuildKind, Button, Extra, Key, Launch, Notification, Orientation};
use super::{Chord, Count, Criterion, Http, Intercept, PlanFile, intercept::requests};
use crate::{flow::FlowAction, policy::Risk};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Step {
    #[serde(flatten)]
    pub action: Action,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub device: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timeout_ms: Option<u64>,
    /// This can only raise the step's risk level.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub risk: Option<Risk>,
    /// The step is skipped if what it waits for is absent. Any other trouble still fails it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub optional: bool,
    /// Set if it has code.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub scope: Option<Box<Scope>>,
    /// Set on the steps that keep to Maestro's rules: its description of the command, or nothing for a part of one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
    /// `plan.yaml:12`, if the plan was read for an audit. It is no part of the plan.
    #[serde(skip)]
    pub place: Option<Box<str>>,
}

/// What code takes from the place where it was written.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Scope {
    /// `plan.yaml:12`, for errors.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub at: Option<String>,
    /// The plan's variables that the code names, each as a template. They reach it as values, and never as code.
    #[serde(skip_serializing_if = "is_default")]
    pub vars: BTreeMap<String, String>,
    /// In a flow, a template for the step's timeout, or for the `times` of a `retry`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub number: Option<String>,
    /// In a flow, whether the code may call `http`. The step then has no other code.
    #[serde(skip_serializing_if = "is_default")]
    pub sends_requests: bool,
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
    UninstallApp {
        #[serde(skip_serializing_if = "Option::is_none")]
        app_id: Option<AppId>,
    },
    /// Ends the app's process in the background, as the system does when it is short of memory.
    KillApp {
        #[serde(skip_serializing_if = "Option::is_none")]
        app_id: Option<AppId>,
    },
    ClearKeychain {},
    SetClipboard {
        text: String,
    },
    SetDarkMode {
        enabled: bool,
    },
    SetAirplaneMode {
        enabled: bool,
    },
    AddMedia {
        #[serde(rename = "path")]
        files: Vec<PlanFile>,
    },
    PushNotification(Notification),
    OpenNotifications {},
    Biometric {
        result: Biometric,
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
    UploadFile {
        /// What opens the file chooser, unless that is open already.
        #[serde(skip_serializing_if = "Option::is_none")]
        target: Option<Target>,
        #[serde(rename = "path")]
        files: Vec<PlanFile>,
    },
    /// Has the controller keep the browser's cookies and storage, for [`Launch::state`].
    SaveState {
        name: String,
    },
    /// The intercept is in force until the task ends, or a later step names the same URL and method.
    Intercept(Intercept),
    /// Records the requests that it names, with their JSON, and changes nothing.
    WatchTraffic {
        /// A [pattern](crate::traffic::UrlPattern).
        url: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        method: Option<String>,
    },
    If {
        when: Vec<Criterion>,
        #[serde(default, skip_serializing_if = "is_default")]
        then: Vec<Step>,
        #[serde(rename = "else", default, skip_serializing_if = "is_default")]
        otherwise: Vec<Step>,
    },
    Repeat {
        #[serde(skip_serializing_if = "Option::is_none")]
        times: Option<Count>,
        /// A list, or an expression that gives one.
        #[serde(skip_serializing_if = "Option::is_none")]
        each: Option<Value>,
        /// The condition is evaluated before each round.
        #[serde(rename = "while", default, skip_serializing_if = "is_default")]
        condition: Vec<Criterion>,
        /// The variable that takes each item, or else the round's number.
        #[serde(rename = "as", skip_serializing_if = "Option::is_none")]
        name: Option<String>,
        #[serde(default, skip_serializing_if = "is_default")]
        steps: Vec<Step>,
    },
    Retry {
        /// How many attempts may follow the first.
        #[serde(default = "once")]
        times: u32,
        #[serde(default, skip_serializing_if = "is_default")]
        steps: Vec<Step>,
    },
    Set {
        /// Worked out in order, so that each sees those before it.
        values: Map<String, Value>,
    },
    Script {
        /// The file name as the plan wrote it, for messages. No node opens it.
        #[serde(skip_serializing_if = "Option::is_none")]
        file: Option<String>,
        code: String,
    },
    Assert {
        expression: String,
    },
    Http(Http),
    Flow(FlowAction),
}

impl From<Action> for Step {
    fn from(action: Action) -> Self {
        Self {
            action,
            device: None,
            timeout_ms: None,
            risk: None,
            optional: false,
            scope: None,
            command: None,
            place: None,
        }
    }
}

impl Step {
    /// A copy of this step without the steps inside it.
    pub fn head(&self) -> Self {
        let mut head = self.clone();
        head.action.blocks_mut().into_iter().for_each(Vec::clear);
        head
    }
}

impl Action {
    /// The criteria of a checkpoint or a condition. Other steps have none.
    pub fn criteria(&self) -> &[Criterion] {
        match self {
            Self::Expect { criteria } => criteria,
            other => other.condition(),
        }
    }

    /// What must hold for its `then`, or for its next round.
    pub fn condition(&self) -> &[Criterion] {
        match self {
            Self::If { when: condition, .. } | Self::Repeat { condition, .. } => condition,
            _ => &[],
        }
    }

    /// Whether the step's condition has more than expressions, and so needs a screen read.
    pub fn condition_reads_screen(&self) -> bool {
        self.condition().iter().flat_map(|criterion| criterion.check.leaves()).any(|leaf| leaf.expression().is_none())
    }

    /// The steps inside it, in the order of their [paths](crate::StepPath).
    pub fn inner_steps(&self) -> impl DoubleEndedIterator<Item = &Step> {
        let [first, second] = self.blocks();
        first.iter().chain(second)
    }

    pub(crate) fn blocks(&self) -> [&[Step]; 2] {
        match self {
            Self::If { then, otherwise, .. } => [then, otherwise],
            Self::Repeat { steps, .. } | Self::Retry { steps, .. } => [steps, &[]],
            _ => [&[], &[]],
        }
    }

    pub(crate) fn blocks_mut(&mut self) -> Vec<&mut Vec<Step>> {
        match self {
            Self::If { then, otherwise, .. } => vec![then, otherwise],
            Self::Repeat { steps, .. } | Self::Retry { steps, .. } => vec![steps],
            _ => Vec::new(),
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

    /// The [capabilities](tapproof_types::device::Capability) that a device needs for this action, options included.
    pub fn needs(&self) -> Vec<String> {
        let options: &[(&str, bool)] = match self {
            Self::Wait { .. } => return Vec::new(),
            _ if !self.needs_device() => return Vec::new(),
            Self::Expect { .. } | Self::Capture { .. } | Self::If { .. } | Self::Repeat { .. } => {
                return vec!["observe".to_owned()];
            }
            Self::WatchTraffic { .. } => return vec!["intercept".to_owned()],
            Self::LaunchApp(launch) => &[
                ("clear_state", launch.clear_state),
                ("state", launch.state.is_some()),
                ("resume", launch.resume),
                ("args", !launch.args.is_empty()),
                ("env", !launch.env.is_empty()),
                ("locale", launch.locale.is_some()),
                ("permissions", !launch.permissions.is_empty()),
                ("extras", !launch.extras.is_empty()),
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
            Self::LaunchApp(Launch { app_id, .. })
            | Self::TerminateApp { app_id }
            | Self::UninstallApp { app_id }
            | Self::KillApp { app_id } => app_id.iter().try_for_each(|app| write!(f, " {app}")),
            Self::SetClipboard { text } => write!(f, " {}", tapproof_screen::text::quote(text)),
            Self::SetDarkMode { enabled } | Self::SetAirplaneMode { enabled } => {
                f.write_str(if *enabled { " on" } else { " off" })
            }
            Self::AddMedia { files } => write!(f, " {}", paths(files)),
            Self::PushNotification(Notification { title, body, .. }) => title
                .iter()
                .chain(body)
                .take(1)
                .try_for_each(|text| write!(f, " {}", tapproof_screen::text::quote(text))),
            Self::Biometric { result } => write!(f, " {result}"),
            Self::InstallApp(build) => write!(f, " {}", build.path),
            Self::OpenUrl { url } => write!(f, " {url}"),
            Self::Tap { target, button: Button::Left, .. }
            | Self::LongPress { target, .. }
            | Self::Hover { target } => write!(f, " {target}"),
            Self::Tap { target, button, .. } => write!(f, " {target} with the {button} button"),
            Self::InputText { text, target, .. } => {
                write!(f, " {}", tapproof_screen::text::quote(text))?;
                target.iter().try_for_each(|target| write!(f, " into {target}"))
            }
            Self::PressKey { key } => write!(f, " {key}"),
            Self::Swipe { direction, target, .. } | Self::Scroll { direction, target, .. } => {
                write!(f, " {direction}")?;
                target.iter().try_for_each(|target| write!(f, " on {target}"))
            }
            Self::ScrollTo { target, .. } => write!(f, " {target}"),
            Self::HideKeyboard {} | Self::Screenshot {} | Self::ClearKeychain {} | Self::OpenNotifications {} => Ok(()),
            Self::Wait { duration_ms } => write!(f, " {duration_ms} ms"),
            Self::Expect { criteria } | Self::If { when: criteria, .. } => write!(f, " {}", listed(criteria)),
            Self::SystemDialog { answer } => write!(f, " {answer}"),
            Self::SetPermission { permission, granted, .. } => {
                write!(f, " {permission} {}", if *granted { "granted" } else { "revoked" })
            }
            Self::SetOrientation { orientation } => write!(f, " {orientation}"),
            Self::SetLocation { latitude, longitude } => write!(f, " {latitude}, {longitude}"),
            Self::Select { target, value } => write!(f, " {} in {target}", tapproof_screen::text::quote(value)),
            Self::Drag { target, to, .. } => write!(f, " {target} to {to}"),
            Self::Pinch { scale, .. } => write!(f, " {scale}"),
            Self::Capture { target, name, .. } => write!(f, " {target} as {name}"),
            Self::UploadFile { target, files } => {
                write!(f, " {}", paths(files))?;
                target.iter().try_for_each(|target| write!(f, " to {target}"))
            }
            Self::SaveState { name } => write!(f, " {name}"),
            Self::Intercept(intercept) => write!(f, " {intercept}"),
            Self::WatchTraffic { url, method } => write!(f, " {}", requests(url, method.as_deref())),
            Self::Repeat { times, each, condition, name, .. } => {
                times.iter().try_for_each(|times| write!(f, " {times} times"))?;
                each.iter().try_for_each(|_| write!(f, " for each {}", name.as_deref().unwrap_or("item")))?;
                if condition.is_empty() { Ok(()) } else { write!(f, " while {}", listed(condition)) }
            }
            Self::Retry { times, .. } => write!(f, " up to {times} {}", if *times == 1 { "time" } else { "times" }),
            Self::Set { values } => write!(f, " {}", values.keys().cloned().collect::<Vec<_>>().join(", ")),
            Self::Script { file, .. } => file.iter().try_for_each(|file| write!(f, " {file}")),
            Self::Assert { expression } => write!(f, " {expression}"),
            Self::Http(http) => write!(f, " {} {}", http.method(), http.url),
            Self::Flow(action) => action.query().iter().try_for_each(|query| write!(f, " {query}")),
        }
    }
}

fn once() -> u32 {
    1
}

fn paths(files: &[PlanFile]) -> String {
    files.iter().map(|file| file.path.as_str()).collect::<Vec<_>>().join(", ")
}

fn listed(criteria: &[Criterion]) -> String {
    let each = criteria.iter().map(|own| own.check.expression().map_or_else(|| own.to_string(), str::to_owned));
    each.collect::<Vec<_>>().join(", ")
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.device.iter().try_for_each(|device| write!(f, "{device}: "))?;
        match self.command.as_deref() {
            None | Some("") => self.action.fmt(f),
            Some(command) => f.write_str(command),
        }
    }
}
