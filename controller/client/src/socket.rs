//! The lines that cross the daemon's socket: numbered calls one way, and their answers, in any order, the other.

use std::{collections::BTreeMap, marker::PhantomData, path::PathBuf, time::Duration};

use serde::{Deserialize, Serialize};
use serde_json::{
    Value,
    value::{RawValue, to_raw_value},
};
use tapproof_plan::{DeviceRequest, secret::Secrets};
use tapproof_protocol::{event::Event, routing::ProxyOrder, task::TaskRecord};
use tapproof_store::{
    Checkup, Collected, Retention,
    bundle::Audit,
    diff::Diff,
    flaky::{History, Question},
    report::Line,
};
use tapproof_types::{
    device::Diagnosis,
    error::{Code, Error},
    ids::{Digest, SuiteId, TaskId},
};
use tokio_util::codec::LinesCodec;

use crate::api::{
    About, Capabilities, Certified, Device, EngineStatus, Extras, Frame, Invitation, InviteRequest, Logs, Node,
    NodeChecks, NodeProxy, Observed, Powered, Session, Submission, TaskFilter, TaskPage, TaskState, TaskSummary, Turn,
    Update, Upload,
};
use crate::suite::{Job, JobResult, SuiteOrder, SuiteSummary, SuiteUpdate};

#[derive(Serialize, Deserialize)]
pub struct Numbered<T> {
    pub id: u64,
    pub body: T,
}

pub type Answer = Result<Box<RawValue>, Error>;

/// The type of a call's answer. It holds nothing: the client reads a `T` because the call has a `Reply<T>`, and the
/// daemon answers through [`Reply::with`], so the compiler keeps the two in step.
#[derive(Serialize, Deserialize)]
#[serde(bound = "")]
pub struct Reply<T>(pub(crate) PhantomData<fn() -> T>);

/// [`crate::Client`] has a method for each.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Call {
    /// The caller makes the id, so a call that is repeated finds the task that it made the first time.
    Submit {
        task_id: TaskId,
        submission: Box<Submission>,
        reply: Reply<TaskRecord>,
    },
    /// Answers as soon as there is something that `seen` lacks, or after a while with nothing.
    Watch {
        task_id: TaskId,
        seen: Seen,
        reply: Reply<Vec<Update>>,
    },
    Wait {
        task_id: TaskId,
        timeout_ms: u64,
        reply: Reply<TaskRecord>,
    },
    Task {
        task: String,
        reply: Reply<TaskRecord>,
    },
    Tasks {
        filter: TaskFilter,
        reply: Reply<TaskPage>,
    },
    Store(StoreCall),
    Suite(SuiteCall),
    Evidence {
        task_id: TaskId,
        id: String,
        offset: u64,
        reply: Reply<Chunk>,
    },
    Cancel {
        task_id: TaskId,
        reply: Reply<TaskRecord>,
    },
    Steer {
        task_id: TaskId,
        turn: Option<Turn>,
        reply: Reply<()>,
    },
    Decide {
        task_id: TaskId,
        approve: bool,
        by: String,
        reply: Reply<TaskRecord>,
    },
    HoldTasks {
        task_id: TaskId,
        reply: Reply<Vec<TaskId>>,
    },
    Hold {
        device: String,
        session: Session,
        reply: Reply<Device>,
    },
    Frame {
        device: String,
        is_large: bool,
        seen: Option<u64>,
        reply: Reply<Option<Frame>>,
    },
    Release {
        session: Option<String>,
        device: Option<String>,
        reply: Reply<Vec<Device>>,
    },
    Devices {
        reply: Reply<Vec<Device>>,
    },
    Matching {
        request: DeviceRequest,
        takes_spare: bool,
        reply: Reply<Vec<Device>>,
    },
    Resolve {
        request: DeviceRequest,
        session: Option<String>,
        reply: Reply<Device>,
    },
    Capabilities {
        request: DeviceRequest,
        reply: Reply<Capabilities>,
    },
    Observe {
        request: DeviceRequest,
        extras: Extras,
        session: Option<Session>,
        reply: Reply<Observed>,
    },
    Logs {
        request: DeviceRequest,
        limit: usize,
        session: Option<String>,
        reply: Reply<Logs>,
    },
    Power {
        device: String,
        on: bool,
        reply: Reply<Powered>,
    },
    Certify {
        request: DeviceRequest,
        is_demo: bool,
        transcript: bool,
        reply: Reply<Certified>,
    },
    Doctor {
        reply: Reply<Vec<NodeChecks>>,
    },
    Proxy {
        node: Option<String>,
        order: ProxyOrder,
        reply: Reply<Vec<NodeProxy>>,
    },
    CheckProxy {
        request: DeviceRequest,
        reply: Reply<About<Vec<Diagnosis>>>,
    },
    Nodes {
        reply: Reply<Vec<Node>>,
    },
    Invite {
        request: InviteRequest,
        reply: Reply<Invitation>,
    },
    Join {
        token: String,
        name: Option<String>,
        reply: Reply<Node>,
    },
    Revoke {
        name: String,
        reply: Reply<Node>,
    },
    Listen {
        address: String,
        reply: Reply<String>,
    },
    RotateKey {
        reply: Reply<String>,
    },
    Events {
        task_id: TaskId,
        from: usize,
        reply: Reply<Vec<Event>>,
    },
    Status {
        reply: Reply<EngineStatus>,
    },
    Metrics {
        reply: Reply<String>,
    },
    Stop {
        reply: Reply<EngineStatus>,
    },
}

/// A `task` is an id, or an unambiguous start of one.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum StoreCall {
    /// Answers with a file for the caller to take, since a report can be larger than an answer.
    Html {
        lines: Vec<Line>,
        reply: Reply<PathBuf>,
    },
    TaskView {
        task: String,
        reply: Reply<Value>,
    },
    SuiteView {
        lines: Vec<Line>,
        reply: Reply<Value>,
    },
    Export {
        task: String,
        output: PathBuf,
        reply: Reply<Audit>,
    },
    Diff {
        first: String,
        second: String,
        reply: Reply<Diff>,
    },
    Pin {
        task: String,
        pinned: bool,
        reply: Reply<TaskSummary>,
    },
    Gc {
        retention: Retention,
        reply: Reply<Collected>,
    },
    Check {
        reply: Reply<Checkup>,
    },
    Histories {
        question: Question,
        reply: Reply<Vec<History>>,
    },
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum SuiteCall {
    /// `jobs` is a file with one on each line. A call that is repeated finds the suite that it made the first time.
    Start {
        suite_id: SuiteId,
        order: Box<SuiteOrder>,
        jobs: PathBuf,
        secrets: Secrets,
        builds: BTreeMap<Digest, PathBuf>,
        reply: Reply<()>,
    },
    Find {
        suite: String,
        reply: Reply<SuiteSummary>,
    },
    List {
        limit: usize,
        reply: Reply<Vec<SuiteSummary>>,
    },
    /// Answers as soon as there is news past `cursor`, or after a while with none. It brings the secrets that the suite lacks.
    Watch {
        suite_id: SuiteId,
        cursor: Option<NewsCursor>,
        secrets: Secrets,
        reply: Reply<SuiteNews>,
    },
    Cancel {
        suite_id: SuiteId,
        reply: Reply<()>,
    },
    Job {
        suite_id: SuiteId,
        place: usize,
        reply: Reply<Job>,
    },
    /// Answers with a page, and the place from which to ask for the next.
    Results {
        suite_id: SuiteId,
        from: usize,
        reply: Reply<(Vec<JobResult>, Option<usize>)>,
    },
    Conclusion {
        suite_id: SuiteId,
        reply: Reply<Value>,
    },
    Add {
        suite_id: SuiteId,
        job: Box<Job>,
        reply: Reply<usize>,
    },
    /// Answers once the plan has ended or has another task than `seen`, or after a while.
    JobState {
        suite_id: SuiteId,
        place: usize,
        seen: Option<TaskId>,
        reply: Reply<JobState>,
    },
    Say {
        suite_id: SuiteId,
        line: String,
        reply: Reply<()>,
    },
}

#[derive(Serialize, Deserialize)]
pub struct SuiteNews {
    pub summary: SuiteSummary,
    pub updates: Vec<SuiteUpdate>,
    pub cursor: NewsCursor,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct NewsCursor {
    /// Differs each time that the suite is read from disk, when its news starts afresh.
    pub reading: u64,
    pub count: usize,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum JobState {
    Unchanged,
    Running(TaskId),
    Ended(Box<JobResult>),
}

/// How far a watcher has come.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Seen {
    pub events: usize,
    pub controller_events: usize,
    pub state: Option<TaskState>,
    pub upload: Option<Upload>,
}

/// Part of one piece of evidence.
#[derive(Serialize, Deserialize)]
pub struct Chunk {
    pub mime: String,
    pub base64: String,
    pub total: u64,
    /// The digest of the whole content, and not only of this part.
    pub digest: Digest,
}

impl<T: Serialize> Reply<T> {
    pub fn with(self, value: T) -> Answer {
        to_raw_value(&value)
            .map_err(|error| Error::new(Code::Internal, format!("the answer cannot be written: {error}")))
    }
}

impl Call {
    /// Whether it only waits for news, and so may be dropped when its caller hangs up.
    pub fn is_wait(&self) -> bool {
        use SuiteCall::{JobState, Watch};
        matches!(
            self,
            Self::Watch { .. } | Self::Wait { .. } | Self::Frame { .. } | Self::Suite(Watch { .. } | JobState { .. })
        )
    }

    /// Whether it may be sent again when nobody knows if the daemon got it.
    pub(crate) fn is_repeatable(&self) -> bool {
        !matches!(
            self,
            Self::Certify { .. } | Self::Join { .. } | Self::Revoke { .. } | Self::RotateKey { .. } | Self::Stop { .. }
        )
    }
}

impl Seen {
    pub(crate) fn note(&mut self, update: &Update) {
        match update {
            Update::State(state) => self.state = Some(state.clone()),
            Update::Upload(upload) => self.upload = Some(upload.clone()),
            Update::Event(_) => self.events += 1,
            Update::ControllerEvent(_) => self.controller_events += 1,
            Update::Finished(_) => {}
        }
    }
}

pub fn lines() -> LinesCodec {
    LinesCodec::new_with_max_length(MAX_LINE_BYTES)
}

/// Room for the largest frame that a node may send, with its envelope.
pub const MAX_LINE_BYTES: usize = 32 << 20;
/// A long wait is several short ones, so that the daemon soon forgets a caller who has lost interest.
pub const LONGEST_WAIT: Duration = Duration::from_secs(60);
