//! A task as the controller keeps it, and its result. These shapes are public: fields are added, never changed.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tapproof_plan::{
    Action, Build, Criterion, Plan, Section, Step, StepPath,
    policy::{Grant, Risk},
    secret::Secrets,
    traffic::Exchange,
};
use tapproof_screen::{FailedRequest, doubt::Doubt, selector::Selector};
use tapproof_types::{
    defaults::is_default,
    device::{DeviceInfo, Platform},
    error::{Code, Error},
    geometry::Point,
    ids::{DeviceId, Digest, Epoch, LeaseId, SuiteId, TaskId},
    status::Status,
    words,
};

use crate::{
    event::{ControllerEvent, Fact, Span},
    planning::Planning,
};

/// The content of `task.json`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TaskRecord {
    pub task_id: TaskId,
    pub spec: Plan,
    pub plan_digest: Digest,
    pub status: Status,
    pub result: Option<TaskResult>,
    pub trace_uri: Option<String>,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
    /// When the task's devices were leased.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub started_at: Option<Timestamp>,
    /// The plan's file as the caller named it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub suite_id: Option<SuiteId>,
    /// Who submitted it: `cli`, or an MCP client's name.
    #[serde(default)]
    pub caller: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub idempotency_key: Option<String>,
    /// What a queued task, or one awaiting approval, is waiting for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub waiting_for: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub decisions: Vec<Decision>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub grant: Option<Grant>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub placements: Vec<Placement>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub planning: Option<Planning>,
    /// The steps that the controller ran itself, and a planner's moves. Each is saved before it has any effect.
    #[serde(default, skip_serializing_if = "is_default")]
    pub controller_events: Vec<ControllerEvent>,
    /// In a plan across devices, the name of each segment's device.
    #[serde(default, skip_serializing_if = "is_default")]
    pub segment_devices: Vec<String>,
    /// Why the controller ended it, where the events do not say: policy, no device, a node out of reach.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stopped: Option<Error>,
    /// How many segments a node may have run, if the task ended early. The others never started.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub segments_sent: Option<u32>,
    /// How many events it had when it finished, if more came later. Those are kept, and change no verdict.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub events_judged: Option<usize>,
    /// Kept by `gc`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub pinned: bool,
}

/// What policy, or the operator, said about a task.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Decision {
    pub at: Timestamp,
    pub ruling: Ruling,
    /// `policy`, `operator` or `elicitation`.
    pub by: String,
    pub risks: BTreeSet<Risk>,
    pub message: String,
}

words! {
    Ruling {
        Allowed = "allowed",
        NeedsApproval = "needs_approval",
        Approved = "approved",
        Denied = "denied",
    }
}

/// A device that was leased for a task.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Placement {
    /// The device's name in a plan across devices.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    pub node: String,
    pub device: DeviceInfo,
    pub lease: LeaseId,
    pub epoch: Epoch,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TaskResult {
    pub task_id: TaskId,
    /// This, `node` and `platform` describe the first device. They are `None` if the task never had one.
    pub device_id: Option<DeviceId>,
    pub node: Option<String>,
    pub platform: Option<Platform>,
    pub status: Status,
    pub verified: bool,
    /// A step failed, and a `retry` began again.
    #[serde(default, skip_serializing_if = "is_default")]
    pub retried: bool,
    pub goal: String,
    pub summary: String,
    pub steps: Vec<StepResult>,
    pub assertions: Vec<AssertionResult>,
    pub evidence: Vec<EvidenceRef>,
    /// What keeps the task from being verified, even if it completed.
    #[serde(default)]
    pub doubts: Vec<Doubt>,
    pub limitations: Vec<String>,
    pub error: Option<Error>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub dismissed: Vec<Dismissal>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub captured: BTreeMap<String, String>,
    /// The requests that its steps and criteria named, in the order in which they ended.
    #[serde(default, skip_serializing_if = "is_default")]
    pub exchanges: Vec<Exchange>,
    /// The requests of its actions that were refused or broke down, where the driver sees them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub failed_requests: Vec<FailedRequest>,
    /// Those that were still unanswered when it failed, or at its end.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unanswered_requests: Vec<String>,
    /// The builds that were installed, or found to be already.
    #[serde(default, skip_serializing_if = "is_default")]
    pub builds: Vec<Build>,
    pub started_at: Timestamp,
    pub finished_at: Timestamp,
    pub metrics: Metrics,
    pub judge_version: u32,
    /// Both verdicts, where a stored task was given another than its evidence gets today. It is then not verified.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub verdicts: Option<Box<Verdicts>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Verdicts {
    pub stored: Verdict,
    pub current: Verdict,
}

/// What one judge said of a task.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Verdict {
    pub status: Status,
    pub verified: bool,
    pub summary: String,
    pub judge_version: u32,
}

/// One run of one step. Screens and screenshots are named by their evidence id.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StepResult {
    /// The step's position in the result's `steps`.
    pub index: usize,
    /// The step's place in the plan, where `index` does not give it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub path: Option<StepPath>,
    /// How many times it had run before.
    #[serde(default, skip_serializing_if = "is_default")]
    pub run: u32,
    /// The step, without the steps inside it. Those follow it in the result.
    pub action: Step,
    pub status: StepStatus,
    pub message: String,
    pub attempts: u32,
    /// Whether the step failed and a `retry` began again.
    #[serde(default, skip_serializing_if = "is_default")]
    pub retried: bool,
    /// What its code logged.
    #[serde(default, skip_serializing_if = "is_default")]
    pub log: Vec<String>,
    pub device_id: Option<DeviceId>,
    /// When the step started, counted from the task's first event on that device.
    pub started_ms: u64,
    pub duration_ms: u64,
    /// The screen from which it acted, or the last one that it saw.
    pub observation: Option<String>,
    /// The screenshot after the step, which is also the next step's "before".
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub screenshot: Option<String>,
    /// The place in `observation` of the element that it acted on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub element: Option<usize>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub point: Option<Point>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub to: Option<Point>,
    /// For a step that named a ref: a selector that finds the same element without one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub selector: Option<Box<Selector>>,
}

words! {
    StepStatus {
        Executed = "executed",
        Failed = "failed",
        Unsupported = "unsupported",
        Denied = "denied",
        /// The step did not run: the task had stopped, it was optional and its target was absent, or a planner chose it
        /// and it could not be done.
        Skipped = "skipped",
        /// The step may have reached the device.
        Unknown = "unknown",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AssertionResult {
    pub assertion: Criterion,
    pub passed: bool,
    /// False for a criterion that was never looked for, or whose list was never searched.
    #[serde(default = "tapproof_types::defaults::yes", skip_serializing_if = "tapproof_types::defaults::is_true")]
    pub checked: bool,
    /// The line that matched, or the value that was read.
    pub observed: Option<String>,
    pub message: String,
    pub device_id: Option<DeviceId>,
    /// The checkpoint's place among the steps; `None` for a success criterion.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub step: Option<usize>,
    /// The evidence id of the screen that decided it.
    pub observation: Option<String>,
    /// Places in that screen: where it was met, or else its closest misses.
    #[serde(default, skip_serializing_if = "is_default")]
    pub elements: Vec<usize>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pictures: Option<Pictures>,
}

/// What a `screenshot_matches` compared, by evidence id.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pictures {
    pub actual: String,
    pub baseline: Option<String>,
    /// Where the baseline of this kind of device is kept, as the caller would name it.
    pub file: String,
    pub is_match: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EvidenceRef {
    /// The start of `sha256`.
    pub id: String,
    pub kind: EvidenceKind,
    pub mime: String,
    /// `tapproof://tasks/TASK/evidence/ID`
    pub uri: String,
    pub bytes: u64,
    pub sha256: Digest,
    pub created_at: Timestamp,
    pub redacted: bool,
    pub device_id: Option<DeviceId>,
    /// The step during which it was first taken.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub step: Option<usize>,
}

words! {
    EvidenceKind {
        Screenshot = "screenshot",
        Hierarchy = "hierarchy",
        Logs = "logs",
        Video = "video",
        /// The JSON body of an exchange.
        Response = "response",
        /// A lossless picture that was compared, or the baseline that it was compared with.
        Picture = "picture",
        Trace = "trace",
        Other = "other",
    }
}

/// One tap on something that the plan's `dismiss` names.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Dismissal {
    /// The step that it was in the way of; `None` for the success criteria.
    pub step: Option<usize>,
    pub action: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Metrics {
    pub steps: usize,
    pub retries: u32,
    pub model_calls: u32,
    pub duration_ms: u64,
}

impl TaskRecord {
    /// A task that has just been submitted. No record holds the password of a URL.
    pub fn new(task_id: TaskId, mut spec: Plan, now: Timestamp) -> Self {
        Secrets::default().take_url_passwords(&mut spec);
        Self {
            task_id,
            plan_digest: spec.digest(),
            spec,
            status: Status::Queued,
            result: None,
            trace_uri: None,
            created_at: now,
            updated_at: now,
            started_at: None,
            source: None,
            suite_id: None,
            caller: String::new(),
            idempotency_key: None,
            waiting_for: None,
            decisions: Vec::new(),
            grant: None,
            placements: Vec::new(),
            planning: None,
            controller_events: Vec::new(),
            segment_devices: Vec::new(),
            stopped: None,
            segments_sent: None,
            events_judged: None,
            pinned: false,
        }
    }

    /// The steps that its planner has chosen.
    pub fn moves(&self) -> Vec<Step> {
        let chosen = self.controller_events.iter().filter_map(|event| match &event.fact {
            Fact::Chosen { step } => step.as_deref().cloned(),
            _ => None,
        });
        chosen.collect()
    }

    /// A step as it was written. A result hides the password that one spells out, and the steps inside one.
    pub fn written(&self, ran: &StepResult) -> Option<Step> {
        let path = ran.path();
        self.spec.step_at(&path, &[]).cloned().or_else(|| self.spec.step_at(&path, &self.moves()).cloned())
    }

    /// Whether a segment that began like this ran this task's plan.
    pub fn is_plan_of(&self, plan_digest: &Digest, span: &Span) -> bool {
        // Version 0.1.0 added each of a planner's moves to the plan, and a segment names the plan as it then stood.
        let so_far = span.steps.as_ref().and_then(|steps| self.spec.steps.get(..steps.end));
        match self.spec.given_steps.and(so_far) {
            Some(steps) => Plan { steps: steps.to_vec(), ..self.spec.clone() }.digest() == *plan_digest,
            None => self.plan_digest == *plan_digest,
        }
    }
}

impl StepStatus {
    /// The status of a step that ended with this error, when it is known what the step did.
    pub fn of_error(error: &Error) -> Self {
        match error.code {
            Code::UnsupportedAction => Self::Unsupported,
            Code::PolicyDenied => Self::Denied,
            _ => Self::Failed,
        }
    }
}

impl StepResult {
    pub fn path(&self) -> StepPath {
        StepPath::or_index(self.path.as_ref(), self.index)
    }

    /// `step 3`, or `step 2.1, run 4`.
    pub fn name(&self) -> String {
        match self.run {
            0 => self.path().name(),
            run => format!("{}, run {}", self.path().name(), run.saturating_add(1)),
        }
    }

    /// Whether the step was begun, even if it was then skipped.
    pub fn was_reached(&self) -> bool {
        self.device_id.is_some() || self.status != StepStatus::Skipped
    }

    pub fn is_in_teardown(&self) -> bool {
        self.path.as_ref().is_some_and(|path| path.section == Section::Teardown)
    }

    /// Whether the step kept the task from going on as planned.
    pub fn went_wrong(&self) -> bool {
        !self.retried && !matches!(self.status, StepStatus::Executed | StepStatus::Skipped)
    }
}

impl TaskResult {
    /// The input steps that reached the device, and the writes that reached a server, or may have.
    pub fn inputs(&self) -> impl Iterator<Item = &StepResult> {
        use Code::{ElementAmbiguous, ElementNotFound, ElementNotReady, WrongApp};
        let code = self.error.as_ref().map(|error| error.code);
        let had_no_target = matches!(code, Some(ElementNotFound | ElementAmbiguous | ElementNotReady | WrongApp));
        let acts = |action: &Action| action.is_input() || matches!(action, Action::Http(http) if http.is_write());
        self.steps.iter().filter(move |step| acts(&step.action.action)).filter(move |step| match step.status {
            StepStatus::Executed | StepStatus::Unknown => true,
            StepStatus::Failed => step.point.is_some() || !had_no_target || step.device_id.is_none(),
            StepStatus::Unsupported | StepStatus::Denied | StepStatus::Skipped => step.point.is_some(),
        })
    }

    pub fn exit_code(&self) -> u8 {
        match self.status {
            Status::Completed if self.verified => 0,
            Status::Completed => 3,
            status => status.exit_code(),
        }
    }
}
