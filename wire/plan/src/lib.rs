//! A plan in its one canonical form: what is digested, stored and sent to nodes.
//!
//! Short forms, variables, includes and per-platform choices are gone by now. Its strings are still
//! [templates](crate::template), since secrets, captured values and expressions are filled in as it runs.
//! The [`cursor`] says which of its steps comes next.

mod browser;
mod chord;
mod count;
mod criterion;
pub mod cursor;
mod file;
pub mod flow;
mod http;
mod intercept;
pub mod listing;
pub mod password;
mod path;
pub mod policy;
pub mod script;
pub mod secret;
mod step;
pub mod template;
pub mod totp;
pub mod traffic;
mod traits;
mod values;

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use tapproof_screen::selector::Selector;
use tapproof_types::{
    defaults::is_default,
    device::Platform,
    ids::{AppId, Digest},
    words,
};

pub(crate) use self::intercept::even_null;
pub use self::{
    browser::{BrowserOptions, Viewport},
    chord::{Chord, KeyboardKey, Keycap, Modifier},
    count::Count,
    criterion::{Baseline, Check, Criterion},
    file::PlanFile,
    http::{Http, HttpAnswer},
    intercept::{Change, ChangeAction, Intercept},
    path::{Section, StepPath},
    step::{
        Action, Answer, Biometric, Build, BuildKind, Button, Extra, Key, Launch, Notification, Orientation, Scope, Step,
    },
    traits::{CheckTraits, Destination, StepKind, StepTraits},
    values::{Truth, Values},
};
use crate::policy::Risk;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Plan {
    pub goal: String,
    /// Set if it was read from a Maestro flow.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub flow: Option<flow::Flow>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub platform: Option<Platform>,
    /// `NODE/ID`, or `ID` when that is unambiguous.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub device_id: Option<String>,
    /// Each label is a word or `key=value`.
    #[serde(skip_serializing_if = "is_default")]
    pub labels: BTreeSet<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub app_id: Option<AppId>,
    /// The devices of a plan that uses several, in place of the four keys above. Every step and criterion then names
    /// one.
    #[serde(skip_serializing_if = "is_default")]
    pub devices: BTreeMap<String, DeviceRequest>,
    #[serde(skip_serializing_if = "is_default")]
    pub also_apps: Vec<AppId>,
    #[serde(skip_serializing_if = "is_default")]
    pub dismiss: Vec<Selector>,
    #[serde(skip_serializing_if = "is_default")]
    pub redact: Vec<Selector>,
    /// [Patterns](crate::traffic::UrlPattern) of requests that are neither waited for nor held against the app.
    #[serde(skip_serializing_if = "is_default")]
    pub ignore_requests: Vec<String>,
    /// An uncaught error whose message has one of these texts is not held against the app.
    #[serde(skip_serializing_if = "is_default")]
    pub ignore_errors: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub setup: Vec<Step>,
    pub steps: Vec<Step>,
    /// Set when a planner adds steps as the task runs, to the number of its own. No plan file can set it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub given_steps: Option<usize>,
    pub success_criteria: Vec<Criterion>,
    /// The scope of the success criteria, if they have code.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scope: Option<Box<Scope>>,
    /// Steps that run however the main steps ended, and have no part in proving anything.
    #[serde(skip_serializing_if = "is_default")]
    pub teardown: Vec<Step>,
    #[serde(skip_serializing_if = "is_default")]
    pub tags: BTreeSet<String>,
    pub timeout_ms: u64,
    /// See [`Plan::stable_ms`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stable_ms: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub viewport: Option<Viewport>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dark_mode: Option<bool>,
    #[serde(skip_serializing_if = "is_default")]
    pub show_browser: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub allow_unchanged: bool,
    /// Every screen read also reads the screen's pixels, for what the tree does not show.
    #[serde(skip_serializing_if = "is_default")]
    pub vision: bool,
    pub evidence: EvidenceLevel,
    pub budgets: Budgets,
    /// What the plan asks the operator to approve. It approves nothing.
    #[serde(skip_serializing_if = "is_default")]
    pub approved_risks: BTreeSet<Risk>,
}

/// Which device will do, and the app under test on it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct DeviceRequest {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub platform: Option<Platform>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub device_id: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub labels: BTreeSet<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub app_id: Option<AppId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Budgets {
    pub max_steps: usize,
    pub max_duration_ms: u64,
    /// Further attempts at an action that provably did not reach the device.
    pub max_retries: u32,
}

words! {
    EvidenceLevel {
        Steps = "steps",
        Final = "final",
        Video = "video",
    }
}

impl Plan {
    pub fn digest(&self) -> Digest {
        Digest::of(&serde_json::to_vec(self).expect("a plan has only string keys"))
    }

    /// A digest that is the same for each run of this plan, on whichever device, until the plan or its build changes.
    pub fn version(&self) -> Digest {
        if self.device_id.is_none() { self.digest() } else { Self { device_id: None, ..self.clone() }.digest() }
    }

    /// The devices that the plan needs, each under its name in the plan. A plain plan has one, with no name.
    pub fn device_requests(&self) -> Vec<(Option<&str>, DeviceRequest)> {
        if !self.devices.is_empty() {
            return self.devices.iter().map(|(name, request)| (Some(name.as_str()), request.clone())).collect();
        }
        let Self { platform, device_id, labels, app_id, .. } = self;
        let (device_id, labels, app_id) = (device_id.clone(), labels.clone(), app_id.clone());
        vec![(None, DeviceRequest { platform: *platform, device_id, labels, app_id })]
    }

    /// Whether, by its own steps, it needs nothing that an earlier plan left and prepares nothing for a later one: it
    /// begins with a clean launch, seeds no data, saves no state and opens no window. What its app keeps on a server
    /// cannot be told here.
    pub fn is_independent(&self) -> bool {
        let is_preparation =
            |step: &&Step| step.action.traits().kind == StepKind::Traffic || matches!(step.action, Action::Set { .. });
        let starts_clean = self.steps.iter().find(|step| !is_preparation(step)).is_some_and(
            |step| matches!(&step.action, Action::LaunchApp(launch) if launch.clear_state || launch.state.is_some()),
        );
        let shares = |step: &Step| step.sends_requests() || matches!(step.action, Action::SaveState { .. });
        let has_fixtures = !(self.setup.is_empty() && self.teardown.is_empty());
        starts_clean && !has_fixtures && self.devices.is_empty() && !self.show_browser && !self.all_steps().any(shares)
    }

    /// The app that the plan names for one of its devices.
    pub fn app_on(&self, device: Option<&str>) -> Option<&AppId> {
        let own = device.and_then(|name| self.devices.get(name)?.app_id.as_ref());
        own.or(self.app_id.as_ref())
    }

    /// The steps that it was submitted with. Only in a task that version 0.1.0 stored are a planner's moves among the others.
    pub fn given(&self) -> &[Step] {
        self.given_steps.and_then(|given| self.steps.get(..given)).unwrap_or(&self.steps)
    }

    /// Every criterion: in checkpoints, in conditions and at its end.
    pub fn criteria(&self) -> impl Iterator<Item = &Criterion> {
        self.all_steps().flat_map(|step| step.action.criteria()).chain(&self.success_criteria)
    }

    /// The leaf criteria that are judged on one of its devices.
    pub fn checks_on(&self, device: Option<&str>) -> impl Iterator<Item = &Check> {
        let of_steps = self.steps_on(device).flat_map(|step| step.action.criteria());
        let closing = self.success_criteria.iter().filter(move |criterion| criterion.device.as_deref() == device);
        of_steps.chain(closing).flat_map(|criterion| criterion.check.leaves())
    }

    /// The URL patterns that its steps and criteria name on one of its devices. With any, the device needs the proxy.
    pub fn urls_on(&self, device: Option<&str>) -> impl Iterator<Item = &str> {
        let of_steps = self.steps_on(device).filter_map(|step| step.action.requests());
        of_steps.chain(self.checks_on(device).filter_map(Check::requests)).map(|(url, _)| url)
    }

    /// How long criteria must keep holding. Unless the plan sets it, they need not once the app is known to be idle.
    pub fn stable_ms(&self) -> u64 {
        self.stable_ms.unwrap_or(250)
    }

    pub fn browser_options(&self) -> BrowserOptions {
        BrowserOptions { viewport: self.viewport, dark_mode: self.dark_mode, is_shown: self.show_browser }
    }

    /// The builds that its steps install on one of its devices.
    pub fn builds_on(&self, device: Option<&str>) -> impl Iterator<Item = PlanFile> {
        self.steps_on(device).filter_map(|step| match &step.action {
            Action::InstallApp(Build { path, digest, bytes, .. }) => {
                Some(PlanFile { path: path.clone(), digest: digest.clone(), bytes: *bytes })
            }
            _ => None,
        })
    }

    /// The other files that the node of that device needs: uploads, media and baselines.
    pub fn attachments_on(&self, device: Option<&str>) -> impl Iterator<Item = PlanFile> {
        let uploads = self.steps_on(device).flat_map(|step| match &step.action {
            Action::UploadFile { files, .. } | Action::AddMedia { files } => &files[..],
            Action::Flow(flow::FlowAction::Compare { baseline, .. }) => baseline.as_slice(),
            _ => &[],
        });
        let baselines = self.checks_on(device).filter_map(Check::baseline).flat_map(|own| own.pictures.values());
        uploads.chain(baselines).cloned()
    }

    /// Every file that travels with the plan.
    pub fn files(&self) -> Vec<PlanFile> {
        let devices = self.device_requests().into_iter().map(|(name, _)| name);
        devices.flat_map(|name| self.builds_on(name).chain(self.attachments_on(name))).collect()
    }
}

impl Default for Plan {
    fn default() -> Self {
        Self {
            goal: String::new(),
            flow: None,
            platform: None,
            device_id: None,
            labels: BTreeSet::new(),
            app_id: None,
            devices: BTreeMap::new(),
            also_apps: Vec::new(),
            dismiss: Vec::new(),
            redact: Vec::new(),
            ignore_requests: Vec::new(),
            ignore_errors: Vec::new(),
            steps: Vec::new(),
            setup: Vec::new(),
            scope: None,
            teardown: Vec::new(),
            given_steps: None,
            success_criteria: Vec::new(),
            tags: BTreeSet::new(),
            timeout_ms: 10_000,
            stable_ms: None,
            viewport: None,
            dark_mode: None,
            show_browser: false,
            allow_unchanged: false,
            vision: false,
            evidence: EvidenceLevel::Steps,
            budgets: Budgets::default(),
            approved_risks: BTreeSet::new(),
        }
    }
}

impl Default for Budgets {
    fn default() -> Self {
        Self { max_steps: 200, max_duration_ms: 300_000, max_retries: 1 }
    }
}
