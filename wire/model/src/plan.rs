//! A plan in its one canonical form: what is digested, stored and sent to nodes.
//!
//! Short forms, variables, includes and per-platform choices are gone by now. Its strings are still
//! [templates](crate::template), since secrets and captured values are filled in only on the node.

mod chord;
mod criterion;
mod growth;
mod intercept;
mod segment;
mod step;
mod traits;

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

pub(crate) use self::intercept::even_null;
pub use self::{
    chord::{Chord, KeyboardKey, Keycap, Modifier},
    criterion::{Check, Criterion},
    intercept::{Change, ChangeAction, Intercept},
    segment::Span,
    step::{Action, Answer, Build, BuildKind, Button, Direction, Key, Launch, Orientation, Step},
    traits::{CheckTraits, Destination, StepKind, StepTraits},
};
use crate::{
    device::Platform,
    ids::{AppId, Digest},
    is_default,
    policy::Risk,
    selector::Selector,
    word::words,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Plan {
    pub goal: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub platform: Option<Platform>,
    /// `NODE/ID`, or `ID` when that is unambiguous.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub device_id: Option<String>,
    /// Each is a word or `key=value`.
    #[serde(skip_serializing_if = "is_default")]
    pub labels: BTreeSet<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub app_id: Option<AppId>,
    /// For a plan across devices, in place of the four keys above. Every step and criterion then names one.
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
    pub steps: Vec<Step>,
    /// Set when a planner adds steps as the task runs: how many it began with. No plan file can set it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub given_steps: Option<usize>,
    pub success_criteria: Vec<Criterion>,
    #[serde(skip_serializing_if = "is_default")]
    pub tags: BTreeSet<String>,
    pub timeout_ms: u64,
    pub stable_ms: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub allow_unchanged: bool,
    /// Every look also reads the screen's pixels, for what the tree does not show.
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

    /// The devices that the plan needs, each under its name in the plan. A plain plan has one, with no name.
    pub fn device_requests(&self) -> Vec<(Option<&str>, DeviceRequest)> {
        if !self.devices.is_empty() {
            return self.devices.iter().map(|(name, request)| (Some(name.as_str()), request.clone())).collect();
        }
        let Self { platform, device_id, labels, app_id, .. } = self;
        let (device_id, labels, app_id) = (device_id.clone(), labels.clone(), app_id.clone());
        vec![(None, DeviceRequest { platform: *platform, device_id, labels, app_id })]
    }

    /// The app that the plan names for one of its devices.
    pub fn app_on(&self, device: Option<&str>) -> Option<&AppId> {
        let own = device.and_then(|name| self.devices.get(name)?.app_id.as_ref());
        own.or(self.app_id.as_ref())
    }

    /// Every criterion, in checkpoints or at its end.
    pub fn criteria(&self) -> impl Iterator<Item = &Criterion> {
        self.steps.iter().flat_map(|step| step.action.criteria()).chain(&self.success_criteria)
    }

    /// The leaf criteria that are judged on one of its devices, in checkpoints or at its end.
    pub fn checks_on(&self, device: Option<&str>) -> impl Iterator<Item = &Check> {
        let steps = self.steps.iter().filter(move |step| step.device.as_deref() == device);
        let checkpoints = steps.flat_map(|step| step.action.criteria());
        let closing = self.success_criteria.iter().filter(move |criterion| criterion.device.as_deref() == device);
        checkpoints.chain(closing).flat_map(|criterion| criterion.check.leaves())
    }

    /// Whether the step at this place is the last that checks its device's screen, with no input after it.
    pub fn is_final_checkpoint(&self, index: usize) -> bool {
        let Some((step, later)) = self.steps.get(index..).and_then(<[Step]>::split_first) else { return false };
        let is_checkpoint = |step: &Step| matches!(step.action, Action::Expect { .. });
        let supersedes = |other: &Step| {
            !other.optional && (other.action.is_input() || (is_checkpoint(other) && other.device == step.device))
        };
        let closing = self.success_criteria.iter().filter(|criterion| criterion.device == step.device);
        is_checkpoint(step)
            && closing.flat_map(|criterion| criterion.check.leaves()).all(|leaf| leaf.requests().is_some())
            && !later.iter().any(supersedes)
    }

    /// The URL patterns that its steps and criteria name on one of its devices. With any, the device needs the proxy.
    pub fn urls_on(&self, device: Option<&str>) -> impl Iterator<Item = &str> {
        let steps = self.steps.iter().filter(move |step| step.device.as_deref() == device);
        let of_steps = steps.filter_map(|step| step.action.requests());
        of_steps.chain(self.checks_on(device).filter_map(Check::requests)).map(|(url, _)| url)
    }

    /// The builds that its steps install.
    pub fn builds(&self) -> impl Iterator<Item = &Build> {
        self.steps.iter().filter_map(|step| match &step.action {
            Action::InstallApp(build) => Some(build),
            _ => None,
        })
    }
}

impl Default for Plan {
    fn default() -> Self {
        Self {
            goal: String::new(),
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
            given_steps: None,
            success_criteria: Vec::new(),
            tags: BTreeSet::new(),
            timeout_ms: 10_000,
            stable_ms: 250,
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
