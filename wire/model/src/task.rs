//! A task as the controller keeps it, and its result. These shapes are public: fields are added, never changed.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    device::{DeviceInfo, Platform},
    doubt::Doubt,
    error::{Code, Error},
    geometry::Point,
    ids::{DeviceId, Digest, Epoch, LeaseId, TaskId},
    is_default,
    plan::{Build, Criterion, Plan, Step},
    planning::Planning,
    policy::{Grant, Risk},
    secret::Secrets,
    selector::Selector,
    traffic::Exchange,
    word::words,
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
    /// When its devices were leased.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub started_at: Option<Timestamp>,
    /// The plan's file as the caller named it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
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
    /// Why the controller ended it, where the events do not say: policy, no device, a node out of reach.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stopped: Option<Error>,
    /// If it ended early: how many of its segments a node may have run. The others never started.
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
    /// Its name in a plan across devices.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    pub node: String,
    pub device: DeviceInfo,
    pub lease: LeaseId,
    pub epoch: Epoch,
}

words! {
    Status {
        Queued = "queued",
        AwaitingApproval = "awaiting_approval",
        Running = "running",
        Verifying = "verifying",
        Completed = "completed",
        Failed = "failed",
        Blocked = "blocked",
        Inconclusive = "inconclusive",
        TimedOut = "timed_out",
        Cancelled = "cancelled",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TaskResult {
    pub task_id: TaskId,
    /// With `node` and `platform`: the first device, or nothing if the task never had one.
    pub device_id: Option<DeviceId>,
    pub node: Option<String>,
    pub platform: Option<Platform>,
    pub status: Status,
    pub verified: bool,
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

/// Screens and pictures are named by their evidence id.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StepResult {
    pub index: usize,
    pub action: Step,
    pub status: StepStatus,
    pub message: String,
    pub attempts: u32,
    pub device_id: Option<DeviceId>,
    /// From the task's first event on that device.
    pub started_ms: u64,
    pub duration_ms: u64,
    /// The screen from which it acted, or the last one that it saw.
    pub observation: Option<String>,
    /// The picture after it, which is also the next step's "before".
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
        /// It did not run: the task had stopped, it was optional and its target was absent, or a planner chose it and
        /// it could not be done.
        Skipped = "skipped",
        /// It may have reached the device.
        Unknown = "unknown",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AssertionResult {
    pub assertion: Criterion,
    pub passed: bool,
    /// False for a criterion that was never looked for, or whose list was never searched.
    #[serde(default = "crate::yes", skip_serializing_if = "crate::is_true")]
    pub checked: bool,
    /// The line that matched, or the value that was read.
    pub observed: Option<String>,
    pub message: String,
    pub device_id: Option<DeviceId>,
    /// The checkpoint's place among the steps; nothing for a success criterion.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub step: Option<usize>,
    /// The evidence id of the screen that decided it.
    pub observation: Option<String>,
    /// Places in that screen: where it was met, or else its closest misses.
    #[serde(default, skip_serializing_if = "is_default")]
    pub elements: Vec<usize>,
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
        Trace = "trace",
        Other = "other",
    }
}

/// One tap on something that the plan's `dismiss` names.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Dismissal {
    /// The step that it was in the way of; nothing for the success criteria.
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
            caller: String::new(),
            idempotency_key: None,
            waiting_for: None,
            decisions: Vec::new(),
            grant: None,
            placements: Vec::new(),
            planning: None,
            stopped: None,
            segments_sent: None,
            events_judged: None,
            pinned: false,
        }
    }
}

impl Status {
    pub fn is_final(self) -> bool {
        !matches!(self, Self::Queued | Self::AwaitingApproval | Self::Running | Self::Verifying)
    }
}

impl TaskResult {
    /// The input steps that reached the device, or may have.
    pub fn inputs(&self) -> impl Iterator<Item = &StepResult> {
        use Code::{ElementAmbiguous, ElementNotFound, ElementNotReady, WrongApp};
        let code = self.error.as_ref().map(|error| error.code);
        let had_no_target = matches!(code, Some(ElementNotFound | ElementAmbiguous | ElementNotReady | WrongApp));
        self.steps.iter().filter(|step| step.action.action.is_input()).filter(move |step| match step.status {
            StepStatus::Executed | StepStatus::Unknown => true,
            StepStatus::Failed => step.point.is_some() || !had_no_target,
            StepStatus::Unsupported | StepStatus::Denied | StepStatus::Skipped => step.point.is_some(),
        })
    }

    pub fn exit_code(&self) -> u8 {
        match self.status {
            Status::Completed if self.verified => 0,
            Status::Completed => 3,
            status => status_exit_code(status),
        }
    }
}

impl Error {
    /// For an error that is a command's whole answer.
    pub fn exit_code(&self) -> u8 {
        if self.code == Code::InvalidRequest { 2 } else { status_exit_code(self.code.status()) }
    }
}

/// The exit code of several tasks together.
pub fn worst_exit_code(codes: &[u8]) -> u8 {
    [2, 1, 5, 4, 3].into_iter().find(|code| codes.contains(code)).unwrap_or(0)
}

fn status_exit_code(status: Status) -> u8 {
    match status {
        Status::Failed => 1,
        Status::Blocked => 4,
        _ => 5,
    }
}
