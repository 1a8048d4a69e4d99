//! What each step and criterion is. It is said here once, in matches with no `_`, so that the compiler asks when one
//! is added. Policy, the node and the judge all go by these answers.

use tapproof_screen::selector::{Selector, Target};
use tapproof_types::ids::AppId;

use super::{Action, Baseline, Check, Criterion, Launch};
use crate::policy::Risk;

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
    /// The action only clears the way to the next input or criterion.
    Aid,
    /// The action replaces or ends what the app was showing, whatever that was.
    Restart,
    /// The action works on the device or on the app as a whole, and leaves the app running.
    Setting,
    /// The action reads the screen.
    Read,
    /// The action sets a rule in the proxy.
    Traffic,
    /// The action computes, or decides which steps run.
    Logic,
    /// A request that the controller makes.
    Http,
}

/// What a step opens or acts on, which policy must allow.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Destination<'a> {
    App(&'a AppId),
    Url(&'a str),
}

/// The traits of a leaf criterion.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct CheckTraits<'a> {
    /// The criterion cannot hold on a screen that lacks what it names.
    pub is_presence: bool,
    /// The criterion holds only if nothing more is there than was seen. A count is both this and, from 1 up, a
    /// presence.
    pub is_absence: bool,
    /// The criterion is about text or an element that may have gone again by itself, as a toast does.
    pub may_be_toast: bool,
    /// The criterion can hold whatever the app does, so alone it verifies nothing.
    pub is_weak: bool,
    /// Whether to search a whole list. Left open, it is for an absence if it is recycled and has held a match.
    pub scroll: Option<bool>,
    pub within: Option<&'a Selector>,
    /// The URL pattern and method of a criterion about traffic.
    pub requests: Option<(&'a str, Option<&'a str>)>,
}

impl Action {
    pub fn traits(&self) -> StepTraits<'_> {
        use Risk::{Privileged, ReadOnly, UiMutation};
        use StepKind::{Aid, Http, Input, Logic, Read, Restart, Setting, Traffic};
        let step = |name, kind, risk| StepTraits { name, kind, risk, targets: Vec::new(), destination: None };
        let risk_of = |criteria: &[Criterion]| criteria.iter().find_map(|own| own.check.risk()).unwrap_or(ReadOnly);
        let input = |name| step(name, Input, UiMutation);
        match self {
            Self::LaunchApp(Launch { app_id, clear_state, state, resume, permissions, .. }) => {
                let kind = if *resume { Setting } else { Restart };
                let destination = app_id.as_ref().map(|app| match url::Url::parse(app.as_str()) {
                    Ok(_) => Destination::Url(app.as_str()),
                    Err(_) => Destination::App(app),
                });
                let is_privileged = *clear_state || state.is_some() || !permissions.is_empty();
                step("launch_app", kind, if is_privileged { Privileged } else { UiMutation }).to(destination)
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
            Self::UploadFile { target, .. } => input("upload_file").at(target),
            Self::SaveState { .. } => step("save_state", Read, Privileged),
            Self::ScrollTo { target, .. } => step("scroll_to", Aid, UiMutation).on(target),
            Self::HideKeyboard {} => step("hide_keyboard", Aid, UiMutation),
            Self::Wait { .. } => step("wait", Aid, ReadOnly),
            Self::Expect { criteria } => step("expect", Read, risk_of(criteria)),
            Self::Screenshot {} => step("screenshot", Read, ReadOnly),
            Self::Capture { target, .. } => step("capture", Read, ReadOnly).on(target),
            Self::SetPermission { app_id, .. } => {
                step("set_permission", Setting, Privileged).to(app_id.as_ref().map(Destination::App))
            }
            Self::SetOrientation { .. } => step("set_orientation", Setting, UiMutation),
            Self::SetLocation { .. } => step("set_location", Setting, Privileged),
            Self::UninstallApp { app_id } => {
                step("uninstall_app", Restart, Privileged).to(app_id.as_ref().map(Destination::App))
            }
            Self::KillApp { app_id } => step("kill_app", Restart, UiMutation).to(app_id.as_ref().map(Destination::App)),
            Self::ClearKeychain {} => step("clear_keychain", Setting, Privileged),
            Self::SetClipboard { .. } => step("set_clipboard", Setting, Privileged),
            Self::SetDarkMode { .. } => step("set_dark_mode", Setting, UiMutation),
            Self::SetAirplaneMode { .. } => step("set_airplane_mode", Setting, Privileged),
            Self::AddMedia { .. } => step("add_media", Setting, Privileged),
            Self::PushNotification(notification) => {
                step("push_notification", Input, Privileged).to(notification.app_id.as_ref().map(Destination::App))
            }
            // The shade shows every app's notifications.
            Self::OpenNotifications {} => step("open_notifications", Aid, Privileged),
            Self::Biometric { .. } => step("biometric", Input, Privileged),
            Self::Intercept(_) => step("intercept", Traffic, Privileged),
            Self::WatchTraffic { .. } => step("watch_traffic", Traffic, Privileged),
            Self::If { when, .. } => step("if", Logic, risk_of(when)),
            Self::Repeat { condition, .. } => step("repeat", Logic, risk_of(condition)),
            Self::Retry { .. } => step("retry", Logic, ReadOnly),
            Self::Set { .. } => step("set", Logic, ReadOnly),
            Self::Script { .. } => step("script", Logic, ReadOnly),
            Self::Assert { .. } => step("assert", Logic, ReadOnly),
            Self::Http(http) => step("http", Http, if http.is_write() { UiMutation } else { ReadOnly }),
            Self::Flow(action) => {
                let (name, kind, risk) = action.traits();
                step(name, kind, risk)
            }
        }
    }

    pub fn name(&self) -> &'static str {
        self.traits().name
    }

    pub fn needs_device(&self) -> bool {
        use StepKind::{Aid, Http, Input, Logic, Read, Restart, Setting, Traffic};
        match self.traits().kind {
            Input | Aid | Restart | Setting | Read | Traffic => true,
            Logic => self.condition_reads_screen(),
            Http => false,
        }
    }

    pub fn is_input(&self) -> bool {
        self.traits().kind == StepKind::Input
    }
}

impl<'a> StepTraits<'a> {
    fn at(self, targets: impl IntoIterator<Item = &'a Target>) -> Self {
        Self { targets: targets.into_iter().filter_map(Target::selector).collect(), ..self }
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
            Self::TextPresent { scroll, .. } => CheckTraits { may_be_toast: true, scroll: Some(*scroll), ..presence },
            Self::ElementPresent { selector, scroll } => {
                // A state that a timer takes back was never reached.
                let states = [selector.checked, selector.selected, selector.enabled, selector.focused];
                CheckTraits { may_be_toast: states.iter().all(Option::is_none), scroll: Some(*scroll), ..presence }
            }
            Self::ElementEnabled { scroll, .. } | Self::ElementValueEquals { scroll, .. } => {
                CheckTraits { scroll: Some(*scroll), ..presence }
            }
            Self::TextSeen { .. } => presence,
            Self::Visible { query, is_visible: true } => {
                CheckTraits { may_be_toast: query.states.is_empty(), scroll: Some(false), ..presence }
            }
            Self::Visible { is_visible: false, .. } => CheckTraits { scroll: Some(false), ..absence },
            Self::TextAbsent { scroll, within, .. } => {
                CheckTraits { scroll: *scroll, within: within.as_deref(), ..absence }
            }
            Self::ElementAbsent { selector, scroll } => {
                CheckTraits { scroll: *scroll, within: selector.within.as_deref(), ..absence }
            }
            Self::ElementCount { selector, count, scroll } => CheckTraits {
                is_presence: count.known() != Some(0),
                scroll: *scroll,
                within: selector.within.as_deref(),
                ..absence
            },
            Self::RequestSeen { url, method, .. } | Self::ResponseChanged { url, method } => {
                CheckTraits { requests: Some((url, method.as_deref())), ..neither }
            }
            Self::ScreenChanged {} | Self::Assert { .. } => CheckTraits { is_weak: true, ..neither },
            Self::AppForeground { .. }
            | Self::UrlMatches { .. }
            | Self::ClipboardEquals { .. }
            | Self::FileDownloaded { .. }
            | Self::ScreenshotMatches(_)
            | Self::AnyOf { .. } => neither,
        }
    }

    pub fn requests(&self) -> Option<(&str, Option<&str>)> {
        self.traits().requests
    }

    pub fn baseline(&self) -> Option<&Baseline> {
        if let Self::ScreenshotMatches(baseline) = self { Some(baseline) } else { None }
    }

    /// Texts of which every row that bears on the criterion has one. `None` if any row may bear on it.
    pub fn words(&self) -> Option<Vec<&str>> {
        match self {
            Self::TextPresent { text, .. } | Self::TextSeen { text } | Self::TextAbsent { text, .. } => {
                Some(vec![text])
            }
            Self::ElementPresent { selector, .. }
            | Self::ElementAbsent { selector, .. }
            | Self::ElementEnabled { selector, .. }
            | Self::ElementValueEquals { selector, .. } => selector.words(),
            Self::ScreenshotMatches(Baseline { selector, mask, .. }) => {
                selector.iter().chain(mask).map(Selector::words).collect::<Option<Vec<_>>>().map(|all| all.concat())
            }
            // The search of its list has a read of its own.
            Self::ElementCount { scroll, .. } => (*scroll == Some(true)).then(Vec::new),
            Self::AppForeground { .. }
            | Self::UrlMatches { .. }
            | Self::ClipboardEquals { .. }
            | Self::FileDownloaded { .. }
            | Self::ScreenChanged {}
            | Self::RequestSeen { .. }
            | Self::ResponseChanged { .. }
            | Self::Assert { .. }
            | Self::Visible { .. }
            | Self::AnyOf { .. } => Some(Vec::new()),
        }
    }

    /// The code of an `assert`.
    pub fn expression(&self) -> Option<&str> {
        if let Self::Assert { expression } = self { Some(expression) } else { None }
    }

    /// Whether the criterion is about what the screen shows, and not about traffic or values.
    pub fn reads_screen(&self) -> bool {
        self.requests().is_none() && self.expression().is_none()
    }

    /// Whether the criterion asks for the whole list to be searched.
    pub fn scrolls(&self) -> bool {
        self.traits().scroll == Some(true)
    }

    /// The criterion's risk level, if it does more than read the screen.
    pub(crate) fn risk(&self) -> Option<Risk> {
        let is_privileged = |leaf: &&Self| leaf.requests().is_some() || matches!(leaf, Self::ClipboardEquals { .. });
        self.leaves().iter().any(is_privileged).then_some(Risk::Privileged)
    }
}
