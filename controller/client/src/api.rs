//! What a front end asks of the daemon, and what it is told. Every failure is the model's error record.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tapproof_plan::{Plan, Step, policy::Risk, secret::Secrets};
use tapproof_protocol::{
    Certificate, Observation,
    event::{ControllerEvent, Event, Fact},
    planning::{Planning, Thought},
    routing::ProxyReport,
    task::{Placement, TaskRecord},
};
use tapproof_types::{
    device::{Capability, DeviceInfo, Diagnosis, LogEntry, Platform},
    error::Error,
    ids::{DeviceId, Digest, SuiteId, TaskId},
    status::Status,
};

/// The name of the node that runs inside the daemon.
pub const LOCAL_NODE: &str = "local";

/// A plan to run, and everything that travels beside it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Submission {
    pub plan: Plan,
    pub secrets: Secrets,
    /// Where each of the plan's builds is on this machine. The daemon opens them before it answers.
    pub builds: BTreeMap<Digest, PathBuf>,
    /// What the operator approved for this task. It must never be filled from a plan or a tool's argument.
    pub approved: BTreeSet<Risk>,
    /// A task that needs more approval waits for it, rather than ending `blocked` at once.
    pub wait_for_approval: bool,
    pub idempotency_key: Option<String>,
    /// The plan's file as the caller named it.
    pub source: Option<String>,
    /// Only the engine sets it.
    #[serde(skip)]
    pub suite_id: Option<SuiteId>,
    /// `cli`, or an MCP client's name.
    pub caller: String,
    /// Ends with `device_busy` rather than queueing behind a holder.
    pub no_wait: bool,
    /// Queues even when no known device could meet the request.
    pub wait_for_nodes: bool,
    /// Devices that it must not be given, each as `NODE/ID`.
    pub avoid: BTreeSet<String>,
    /// It may be given a spare device.
    pub takes_spare: bool,
    pub session: Option<Session>,
    /// The operator chose this plan, and no assistant, so its `http` steps are not kept to `policy.http_origins`.
    pub is_operators: bool,
    /// For a plan with `given_steps`. All of `secrets` is then kept, since any may yet be typed.
    pub planning: Option<Planning>,
}

/// A planner's move in a task that it steers.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Turn {
    /// The segment that it is for, which is the number of those that have been sealed. Each takes only one turn.
    pub segment: u32,
    /// The model's replies since the last turn.
    pub thoughts: Vec<Thought>,
    pub next: Move,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Move {
    Step(Box<Step>),
    /// No more steps: the criteria are waited for and judged.
    Conclude,
    /// To a flow's question, which a model has said yes to.
    Answer(String),
    /// Ends the task with this error, and so unverified. A flow's question only fails.
    Abandon(Error),
}

/// Who may use a held device, and for how long it is kept after this use.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Session {
    pub name: String,
    /// With 0, a task uses what the session holds and then gives it back; a screen read changes nothing.
    pub hold_ms: u64,
}

/// What a screen read gives besides its tree.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Extras {
    pub screenshot: bool,
    /// The elements that can be read from its pixels.
    pub vision: bool,
}

/// A device's screen as it is now.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Frame {
    /// No two have the same.
    pub number: u64,
    /// A JPEG in base64, or why none can be shown.
    pub picture: Result<String, String>,
}

/// One step of following a task.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Update {
    /// The first update of an unfinished task, and again on each change.
    State(TaskState),
    Upload(Upload),
    Event(Box<Event>),
    ControllerEvent(Box<ControllerEvent>),
    /// The last update. The record has its result.
    Finished(Box<TaskRecord>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TaskState {
    pub status: Status,
    pub waiting_for: Option<String>,
    pub placements: Vec<Placement>,
}

/// How much of a build has gone to a node.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Upload {
    /// As the plan spelt it.
    pub path: String,
    pub node: String,
    pub sent: u64,
    pub total: u64,
}

/// Which tasks to list, newest first.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TaskFilter {
    /// Empty means any.
    pub statuses: BTreeSet<Status>,
    /// Words, each of which is part of the goal, file, id, device, a tag or the reason for a failure, in any case.
    pub text: Option<String>,
    pub verified: Option<bool>,
    pub tag: Option<String>,
    /// `ID` or `NODE/ID`.
    pub device: Option<String>,
    /// Submitted at or after this time.
    pub since: Option<Timestamp>,
    pub only_pinned: bool,
    /// The `next` of the page before.
    pub after: Option<TaskId>,
    /// 50 unless given, and at most 1,000.
    pub limit: Option<usize>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TaskPage {
    pub tasks: Vec<TaskSummary>,
    /// Set when there are more.
    pub next: Option<TaskId>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TaskSummary {
    pub task_id: TaskId,
    pub goal: String,
    pub status: Status,
    pub verified: bool,
    pub source: Option<String>,
    pub caller: String,
    pub node: Option<String>,
    pub device_id: Option<DeviceId>,
    pub platform: Option<Platform>,
    pub waiting_for: Option<String>,
    pub summary: Option<String>,
    pub created_at: Timestamp,
    pub duration_ms: Option<u64>,
    pub plan_digest: Digest,
    pub pinned: bool,
}

/// A device and its node. Its labels include those of the node and of the node's invite.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Device {
    pub node: String,
    #[serde(flatten)]
    pub info: DeviceInfo,
}

/// An answer about one device.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct About<T> {
    pub device: Device,
    pub value: T,
}

pub type Observed = About<Observation>;
pub type Capabilities = About<Vec<Capability>>;
pub type Certified = About<Certificate>;
pub type Logs = About<Vec<LogEntry>>;
/// The value says whether anything had to be done.
pub type Powered = About<bool>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NodeChecks {
    pub node: String,
    pub checks: Vec<Diagnosis>,
}

/// One node's proxy after an order, or why the node did not answer.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NodeProxy {
    pub node: String,
    #[serde(flatten)]
    pub report: ProxyReport,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<Error>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Node {
    pub name: String,
    pub fingerprint: String,
    pub connected: bool,
    pub draining: bool,
    /// Where it is, or where it is dialled.
    pub address: Option<String>,
    pub labels: BTreeSet<String>,
    pub devices: usize,
    /// Why it is not connected, when that is known.
    pub note: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct InviteRequest {
    pub name: String,
    /// Where the node should dial. Empty means this machine's own addresses.
    pub addresses: Vec<String>,
    pub labels: BTreeSet<String>,
    /// One unless given.
    pub uses: Option<u32>,
    pub ttl_ms: Option<u64>,
    /// Its nodes are forgotten when they leave.
    pub ephemeral: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Invitation {
    pub token: String,
    pub addresses: Vec<String>,
    pub expires_at: Timestamp,
}

/// What the engine is doing now.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct EngineStatus {
    pub queued: usize,
    pub awaiting_approval: usize,
    pub running: usize,
    /// The suites that have not ended.
    pub suites: usize,
    pub leases: Vec<Lease>,
    /// The first unfinished tasks, oldest first.
    pub queue: Vec<TaskSummary>,
    /// Connected nodes other than the local one.
    pub remote_nodes: usize,
    /// The paired nodes that are still expected to reconnect after the daemon's start.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub awaited_nodes: Vec<String>,
    /// Where other machines can reach it.
    pub listening: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Lease {
    pub node: String,
    pub device_id: DeviceId,
    /// The task that is using it.
    pub task_id: Option<TaskId>,
    /// The session that holds it.
    pub session: Option<String>,
}

/// The content of one piece of evidence.
#[derive(Clone, Debug)]
pub struct Content {
    pub mime: String,
    pub bytes: Vec<u8>,
}

impl Device {
    /// `NODE/ID`
    pub fn full_name(&self) -> String {
        format!("{}/{}", self.node, self.info.id)
    }
}

impl Update {
    /// What a node or the controller did, and when on its own clock.
    pub fn fact(&self) -> Option<(u64, &Fact)> {
        match self {
            Self::Event(event) => Some((event.at_ms, &event.fact)),
            Self::ControllerEvent(event) => Some((event.at_ms, &event.fact)),
            Self::State(_) | Self::Upload(_) | Self::Finished(_) => None,
        }
    }
}

impl NodeProxy {
    /// Whether it is known that no device of the node is still changed.
    pub fn is_restored(&self) -> bool {
        self.error.is_none() && self.report.changed.is_empty()
    }
}

impl EngineStatus {
    /// Whether it has no task, no suite and no lease.
    pub fn is_idle(&self) -> bool {
        self.queued + self.awaiting_approval + self.running + self.suites == 0 && self.leases.is_empty()
    }
}

impl From<&TaskRecord> for TaskSummary {
    fn from(record: &TaskRecord) -> Self {
        let (placement, result) = (record.placements.first(), record.result.as_ref());
        Self {
            task_id: record.task_id.clone(),
            goal: record.spec.goal.clone(),
            status: record.status,
            verified: result.is_some_and(|result| result.verified),
            source: record.source.clone(),
            caller: record.caller.clone(),
            node: placement.map(|placement| placement.node.clone()),
            device_id: placement.map(|placement| placement.device.id.clone()),
            platform: placement.map(|placement| placement.device.platform).or(record.spec.platform),
            waiting_for: record.waiting_for.clone(),
            summary: result.map(|result| result.summary.clone()),
            created_at: record.created_at,
            duration_ms: result.map(|result| result.metrics.duration_ms),
            plan_digest: record.plan_digest.clone(),
            pinned: record.pinned,
        }
    }
}

impl From<&TaskRecord> for TaskState {
    fn from(record: &TaskRecord) -> Self {
        Self { status: record.status, waiting_for: record.waiting_for.clone(), placements: record.placements.clone() }
    }
}
