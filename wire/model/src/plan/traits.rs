//! What each step and criterion is. It is said here once, in matches with no `_`, so that the compiler asks when one
//! is added. Policy, the node and the judge all go by these answers.

use super::{Action, Check, Launch};
use crate::{
    ids::AppId,
    policy::Risk,
    selector::{Selector, Target},
};

pub struct StepTraits<'a> {
    pub name: &'static str,
    pub kind: StepKind,
    pub risk: Risk,
    /// The elements that it waits for, whose absence `optional` forgives.
    pub targets: Vec<&'a Selector>,
    pub destination: Option<Destination<'a>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StepKind {
    /// Something that a person does to the app, whose effect the criteria must show.
    Input,
    /// It only clears the way to the next input or criterion.
    Aid,
    /// It replaces or ends what the app was showing, whatever that was.
    Restart,
    /// It acts on the device or on the app as a whole, and leaves the app running.
    Setting,
    /// It reads the screen.
    Read,
    /// It sets a rule in the proxy.
    Traffic,
}

/// What a step opens or acts on, which policy must allow.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Destination<'a> {
    App(&'a AppId),
    Url(&'a str),
}

/// For a leaf criterion.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct CheckTraits<'a> {
    /// It cannot hold on a screen that lacks what it names.
    pub is_presence: bool,
    /// It holds only if nothing more is there than was seen. A count is both this and, from 1 up, a presence.
    pub is_absence: bool,
    /// It is about text or an element that may have gone again by itself, as a toast does.
    pub may_be_toast: bool,
    /// Whether to search a whole list. Left open, the list is searched if it is recycled and has held a match.
    pub scroll: Option<bool>,
    pub within: Option<&'a Selector>,
    /// The URL pattern and method of a criterion about traffic.
    pub requests: Option<(&'a str, Option<&'a str>)>,
}

impl Action {
    pub fn traits(&self) -> StepTraits<'_> {
        use Risk::{Privileged, ReadOnly, UiMutation};
        use StepKind::{Aid, Input, Read, Restart, Setting, Traffic};
        let step = |name, kind, risk| StepTraits { name, kind, risk, targets: Vec::new(), destination: None };
        let input = |name| step(name, Input, UiMutation);
        match self {
            Self::LaunchApp(Launch { app_id, clear_state, resume, .. }) => {
                let kind = if *resume { Setting } else { Restart };
                let destination = app_id.as_ref().map(|app| match url::Url::parse(app.as_str()) {
                    Ok(_) => Destination::Url(app.as_str()),
                    Err(_) => Destination::App(app),
                });
                step("launch_app", kind, if *clear_state { Privileged } else { UiMutation }).to(destination)
            }
            Self::TerminateApp { app_id } => {
                step("terminate_app", Restart, UiMutation).to(app_id.as_ref().map(Destination::App))
            }
            Self::InstallApp(_) => step("install_app", Restart, Privileged),
            Self::OpenUrl { url } => step("open_url", Restart, UiMutation).to(Some(Destination::Url(url))),
            Self::Tap { target, .. } => input("tap").at([target]),
            Self::LongPress { target, .. } => input("long_press").at([target]),
            Self::Hover { target } => input("hover").at([target]),
            Self::InputText { target, .. } => input("input_text").at(target),
            Self::PressKey { .. } => input("press_key"),
            Self::Swipe { target, .. } => input("swipe").at(target),
            Self::Scroll { target, .. } => input("scroll").at(target),
            Self::SystemDialog { .. } => input("system_dialog"),
            Self::Select { target, .. } => input("select").on(target),
            Self::Drag { target, to, .. } => input("drag").at([target, to]),
            Self::Pinch { target, .. } => input("pinch").at(target),
            Self::ScrollTo { target, .. } => step("scroll_to", Aid, UiMutation).on(target),
            Self::HideKeyboard {} => step("hide_keyboard", Aid, UiMutation),
            Self::Wait { .. } => step("wait", Aid, ReadOnly),
            Self::Expect { criteria } => {
                step("expect", Read, criteria.iter().find_map(|criterion| criterion.check.risk()).unwrap_or(ReadOnly))
            }
            Self::Screenshot {} => step("screenshot", Read, ReadOnly),
            Self::Capture { target, .. } => step("capture", Read, ReadOnly).on(target),
            Self::SetPermission { app_id, .. } => {
                step("set_permission", Setting, Privileged).to(app_id.as_ref().map(Destination::App))
            }
            Self::SetOrientation { .. } => step("set_orientation", Setting, UiMutation),
            Self::SetLocation { .. } => step("set_location", Setting, Privileged),
            Self::Intercept(_) => step("intercept", Traffic, Privileged),
            Self::WatchTraffic { .. } => step("watch_traffic", Traffic, Privileged),
        }
    }

    pub fn name(&self) -> &'static str {
        self.traits().name
    }

    pub fn is_input(&self) -> bool {
        self.traits().kind == StepKind::Input
    }
}

impl<'a> StepTraits<'a> {
    fn at(self, targets: impl IntoIterator<Item = &'a Target>) -> Self {
        let selector = |target: &'a Target| match target {
            Target::Element(selector) => Some(&**selector),
            Target::Point { .. } => None,
        };
        Self { targets: targets.into_iter().filter_map(selector).collect(), ..self }
    }

    fn on(self, target: &'a Selector) -> Self {
        Self { targets: vec![target], ..self }
    }

    fn to(self, destination: Option<Destination<'a>>) -> Self {
        Self { destination, ..self }
    }
}

impl Check {
    pub fn traits(&self) -> CheckTraits<'_> {
        let neither = CheckTraits::default();
        let presence = CheckTraits { is_presence: true, ..neither };
        let absence = CheckTraits { is_absence: true, ..neither };
        match self {
            Self::TextPresent { .. } => CheckTraits { may_be_toast: true, ..presence },
            Self::ElementPresent { selector } => {
                // A state that a timer takes back was never reached.
                let states = [selector.checked, selector.selected, selector.enabled, selector.focused];
                CheckTraits { may_be_toast: states.iter().all(Option::is_none), ..presence }
            }
            Self::TextSeen { .. } | Self::ElementEnabled { .. } | Self::ElementValueEquals { .. } => presence,
            Self::TextAbsent { scroll, within, .. } => {
                CheckTraits { scroll: *scroll, within: within.as_deref(), ..absence }
            }
            Self::ElementAbsent { selector, scroll } => {
                CheckTraits { scroll: *scroll, within: selector.within.as_deref(), ..absence }
            }
            Self::ElementCount { selector, count, scroll } => {
                CheckTraits { is_presence: *count > 0, scroll: *scroll, within: selector.within.as_deref(), ..absence }
            }
            Self::RequestSeen { url, method, .. } | Self::ResponseChanged { url, method } => {
                CheckTraits { requests: Some((url, method.as_deref())), ..neither }
            }
            Self::AppForeground { .. } | Self::ScreenChanged {} | Self::AnyOf { .. } => neither,
        }
    }

    pub fn requests(&self) -> Option<(&str, Option<&str>)> {
        self.traits().requests
    }

    /// It asks for the whole list to be searched.
    pub fn scrolls(&self) -> bool {
        self.traits().scroll == Some(true)
    }

    /// Its level, where it does more than read the screen.
    pub(crate) fn risk(&self) -> Option<Risk> {
        self.leaves().iter().any(|leaf| leaf.requests().is_some()).then_some(Risk::Privileged)
    }
}
