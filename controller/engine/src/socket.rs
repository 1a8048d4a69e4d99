//! The lines that cross the daemon's socket: numbered calls one way, and their answers, in any order, the other.

use std::{path::PathBuf, time::Duration};

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tapproof_evidence::Retention;
use tapproof_model::{
    error::Error,
    ids::{Digest, TaskId},
    plan::DeviceRequest,
    routing::ProxyOrder,
    task::TaskRecord,
};
use tokio_util::codec::LinesCodec;

use crate::api::{Extras, InviteRequest, Session, Submission, TaskFilter, TaskState, Turn, Update, Upload};

#[derive(Serialize, Deserialize)]
pub(crate) struct Numbered<T> {
    pub(crate) id: u64,
    pub(crate) body: T,
}

pub(crate) type Answer = Result<Box<RawValue>, Error>;

/// [`crate::client::Client`] has a method for each.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub(crate) enum Call {
    /// The caller makes the id, so a call that is repeated finds the task that it made the first time.
    Submit {
        task_id: TaskId,
        submission: Box<Submission>,
    },
    /// Answers as soon as there is something that `seen` lacks, or after a while with nothing.
    Watch {
        task_id: TaskId,
        seen: Seen,
    },
    Wait {
        task_id: TaskId,
        timeout_ms: u64,
    },
    Task {
        task: String,
    },
    Tasks(TaskFilter),
    Store(StoreCall),
    Evidence {
        task_id: TaskId,
        id: String,
        offset: u64,
    },
    Cancel {
        task_id: TaskId,
    },
    Steer {
        task_id: TaskId,
        turn: Option<Turn>,
    },
    Decide {
        task_id: TaskId,
        approve: bool,
        by: String,
    },
    HoldTasks {
        task_id: TaskId,
    },
    Release {
        session: Option<String>,
        device: Option<String>,
    },
    Devices,
    Matching {
        request: DeviceRequest,
    },
    Resolve {
        request: DeviceRequest,
        session: Option<String>,
    },
    Capabilities {
        request: DeviceRequest,
    },
    Observe {
        request: DeviceRequest,
        extras: Extras,
        session: Option<Session>,
    },
    Logs {
        request: DeviceRequest,
        limit: usize,
        session: Option<String>,
    },
    Power {
        device: String,
        on: bool,
    },
    Certify {
        request: DeviceRequest,
        is_demo: bool,
        transcript: bool,
    },
    Doctor,
    Proxy {
        node: Option<String>,
        order: ProxyOrder,
    },
    CheckProxy {
        request: DeviceRequest,
    },
    Nodes,
    Invite(InviteRequest),
    Join {
        token: String,
        name: Option<String>,
    },
    Revoke {
        name: String,
    },
    Listen {
        address: String,
    },
    RotateKey,
    Events {
        task_id: TaskId,
        from: usize,
    },
    Status,
    Metrics,
    Stop,
}

/// A `task` is an id, or an unambiguous start of one.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub(crate) enum StoreCall {
    /// Answers with a file for the caller to take, since a report can be larger than an answer.
    Html {
        entries: Vec<(Attempt, Vec<Attempt>)>,
    },
    TaskView {
        task: String,
    },
    SuiteView {
        task_ids: Vec<TaskId>,
    },
    Export {
        task: String,
        output: PathBuf,
    },
    Diff {
        first: String,
        second: String,
    },
    Pin {
        task: String,
        pinned: bool,
    },
    Gc(Retention),
    Check,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Attempt {
    Stored(TaskId),
    /// The caller got no result for it, and the store may never have had it.
    Lost(Box<TaskRecord>),
}

/// How far a watcher has come.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Seen {
    pub(crate) events: usize,
    pub(crate) state: Option<TaskState>,
    pub(crate) upload: Option<Upload>,
}

/// Part of one piece of evidence.
#[derive(Serialize, Deserialize)]
pub(crate) struct Chunk {
    pub(crate) mime: String,
    pub(crate) base64: String,
    pub(crate) total: u64,
    /// Of the whole.
    pub(crate) digest: Digest,
}

impl Call {
    /// Whether it may be sent again when nobody knows if the daemon got it.
    pub(crate) fn is_repeatable(&self) -> bool {
        !matches!(self, Self::Certify { .. } | Self::Join { .. } | Self::Revoke { .. } | Self::RotateKey | Self::Stop)
    }
}

impl Seen {
    pub(crate) fn note(&mut self, update: &Update) {
        match update {
            Update::State(state) => self.state = Some(state.clone()),
            Update::Upload(upload) => self.upload = Some(upload.clone()),
            Update::Event(_) => self.events += 1,
            Update::Finished(_) => {}
        }
    }
}

impl Attempt {
    pub(crate) fn of(record: &TaskRecord) -> Self {
        match record.result {
            Some(_) => Self::Stored(record.task_id.clone()),
            None => Self::Lost(Box::new(record.clone())),
        }
    }
}

pub(crate) fn lines() -> LinesCodec {
    LinesCodec::new_with_max_length(MAX_LINE_BYTES)
}

/// Room for the largest frame that a node may send, with its envelope.
pub(crate) const MAX_LINE_BYTES: usize = 32 << 20;
/// A long wait is several short ones, so that the daemon soon forgets a caller who has lost interest.
pub(crate) const LONGEST_WAIT: Duration = Duration::from_secs(60);
