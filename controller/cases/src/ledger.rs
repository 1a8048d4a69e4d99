//! All that is known of one run: its lanes, its cases, and a record for each case on each lane. Every status is
//! worked out from here, so the terminal, the tools, the console and the bundle cannot disagree.
//!
//! What it holds has been redacted. The JSON names are autodevice-mcp's, which calls a run a session.

mod findings;
mod review;
mod store;
mod view;

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tapproof_plan::traffic::Exchange;
use tapproof_protocol::routing::ChangedProxy;
use tapproof_screen::doubt::Doubt;
use tapproof_types::{
    device::Platform,
    error::{Code, Error},
    ids::{Digest, TaskId},
};

pub use self::{findings::Issue, review::Review, store::Runs};
pub(crate) use self::{
    findings::{Comparison, Likeness, UNREVIEWED},
    store::Folder,
};
use crate::case::{Request, Source};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Ledger {
    pub session_id: String,
    pub workspace: String,
    pub created_at: Timestamp,
    pub(crate) phase: Phase,
    pub lanes: Vec<Lane>,
    pub cases: Vec<Entry>,
    pub records: Vec<Record>,
    pub warnings: Vec<String>,
    /// Which of its devices were left pointing at the proxy; `None` if their nodes did not say.
    pub(crate) left_changed: Option<Vec<ChangedProxy>>,
    pub(crate) events: Vec<Event>,
    /// What the integrity gate found when the bundle was last written.
    pub issues: Vec<Issue>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Phase {
    #[default]
    Preparing,
    AwaitingApproval(TaskId),
    Running,
    /// A lane could not be prepared, so none was navigated.
    NotReady(Error),
    /// It was cancelled, or given up.
    Interrupted,
    Finished,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Lane {
    pub lane_id: String,
    pub target: Platform,
    /// `NODE/ID`, once it has one.
    pub device: Option<String>,
    pub(crate) app_id: String,
    /// Its plan, run once with nothing changed.
    pub(crate) baseline: Option<TaskEvidence>,
    /// Why it did not run all of its cases.
    pub(crate) halted: Option<Error>,
}

/// A case, as reports show it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    pub(crate) rule_id: String,
    pub name: String,
    pub(crate) feature: String,
    pub(crate) request: Request,
    /// In words, and as data.
    pub(crate) change: String,
    pub(crate) mutations: Value,
    pub(crate) expected: String,
    pub(crate) criteria: Vec<String>,
    pub(crate) source: Source,
}

/// One case on one lane.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    /// The case's number and the lane: `3-android`.
    pub id: String,
    /// Its case's place in the ledger.
    pub case: usize,
    pub lane_id: String,
    pub status: Outcome,
    /// Why it has that status, or had it before a review.
    pub reason: String,
    /// With what the lane's traffic settled.
    pub(crate) request: Request,
    pub(crate) gate: Gate,
    /// `None` if no task ran for it.
    #[serde(rename = "sighting")]
    pub(crate) evidence: Option<TaskEvidence>,
    pub(crate) precheck: Vec<Comparison>,
    /// Oldest first; the last one stands.
    pub(crate) reviews: Vec<Reviewed>,
    pub(crate) created_at: Timestamp,
}

/// What one task saw.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct TaskEvidence {
    pub(crate) task_id: TaskId,
    /// When it started and ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) span: Option<(Timestamp, Timestamp)>,
    pub(crate) screenshot: Option<Picture>,
    pub(crate) exchanges: Vec<Exchange>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) doubts: Vec<Doubt>,
    pub(crate) limitations: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Picture {
    /// From the bundle's folder.
    pub(crate) file: String,
    pub(crate) sha256: Digest,
}

/// What had to be so for the screen to say anything about the case.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Gate {
    pub(crate) page_anchor: bool,
    pub(crate) request_count: usize,
    pub(crate) change_applied: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) failure: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Reviewed {
    pub(crate) status: Outcome,
    pub(crate) review_note: String,
    pub(crate) reviewer: String,
    /// `cli`, `console`, or an MCP client's name.
    pub(crate) through: String,
    pub(crate) reviewed_at: Timestamp,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Event {
    pub(crate) event: String,
    pub(crate) lane_id: Option<String>,
    /// `prepare`, `baseline`, or a record's id.
    pub(crate) stage: String,
    pub(crate) task_id: Option<TaskId>,
    pub(crate) event_at: Timestamp,
}

/// How a record stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    /// By the judge, and only by the judge.
    Verified,
    /// By a reviewer.
    Passed,
    Failed,
    PendingReview,
    /// A reviewer looked, and could not tell.
    NeedsCheck,
    /// The page or the change was not proved, so there is nothing to judge or review.
    InvalidExecution,
}

/// How a case or a whole run stands. Of several, the first in this order speaks for all.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    AwaitingApproval,
    Running,
    ReadinessFailed,
    Failed,
    Interrupted,
    Blocked,
    AwaitingReview,
    Reviewed,
    Verified,
}

impl Ledger {
    pub fn status(&self) -> Status {
        let of_phase = match self.phase {
            Phase::AwaitingApproval(_) => Status::AwaitingApproval,
            Phase::Preparing | Phase::Running => Status::Running,
            Phase::NotReady(_) => Status::ReadinessFailed,
            Phase::Interrupted => Status::Interrupted,
            Phase::Finished if self.issues.iter().any(Issue::blocks) => Status::Blocked,
            Phase::Finished => Status::Verified,
        };
        let crashed = self.lanes.iter().flat_map(|lane| &lane.halted).any(|error| error.code == Code::AppCrashed);
        let of_cases = (0..self.cases.len()).map(|case| self.status_of(case));
        of_cases.chain(crashed.then_some(Status::Failed)).fold(of_phase, Status::min)
    }

    pub fn status_of(&self, case: usize) -> Status {
        let of_lane = |lane: &Lane| match self.record(case, lane).map(|record| record.status) {
            None if !self.is_over() => Status::Running,
            None | Some(Outcome::InvalidExecution) => Status::Blocked,
            Some(Outcome::Failed) => Status::Failed,
            Some(Outcome::PendingReview | Outcome::NeedsCheck) => Status::AwaitingReview,
            Some(Outcome::Passed) => Status::Reviewed,
            Some(Outcome::Verified) => Status::Verified,
        };
        self.lanes.iter().map(of_lane).min().unwrap_or(Status::Blocked)
    }

    pub fn record(&self, case: usize, lane: &Lane) -> Option<&Record> {
        self.records.iter().find(|record| record.case == case && record.lane_id == lane.lane_id)
    }

    pub fn is_over(&self) -> bool {
        !matches!(self.phase, Phase::Preparing | Phase::AwaitingApproval(_) | Phase::Running)
    }

    pub fn exit_code(&self) -> u8 {
        match self.status() {
            Status::Verified | Status::Reviewed => 0,
            Status::Failed => 1,
            Status::AwaitingReview => 3,
            Status::Blocked => 4,
            Status::ReadinessFailed => self.not_ready().map_or(5, Error::exit_code),
            Status::AwaitingApproval | Status::Running | Status::Interrupted => 5,
        }
    }

    pub fn not_ready(&self) -> Option<&Error> {
        if let Phase::NotReady(error) = &self.phase { Some(error) } else { None }
    }

    /// What a person must be told of devices whose settings are still changed.
    pub fn reminder(&self) -> Option<String> {
        let each = self.left_changed.iter().flatten().map(|own| format!("{} ({})", own.device, own.proxy));
        let devices = each.collect::<Vec<_>>().join(", ");
        (!devices.is_empty())
            .then(|| format!("still set to use the proxy: {devices}; `tapproof proxy restore` puts that back"))
    }

    pub(crate) fn note(&mut self, event: &str, lane: Option<&str>, stage: &str, task_id: Option<&TaskId>) {
        let (event, lane_id, stage) = (event.to_owned(), lane.map(str::to_owned), stage.to_owned());
        self.events.push(Event { event, lane_id, stage, task_id: task_id.cloned(), event_at: Timestamp::now() });
    }

    /// Ends the run, with a record for every case that a lane never came to.
    pub(crate) fn close(&mut self, phase: Phase) {
        let why = if matches!(phase, Phase::NotReady(_)) {
            "the lanes could not be prepared"
        } else {
            "the run was interrupted"
        };
        for (case, entry) in self.cases.iter().enumerate() {
            for lane in &self.lanes {
                if self.record(case, lane).is_none() {
                    let reason = format!("not run: {}", lane.halted.as_ref().map_or(why, |error| &error.message));
                    self.records.push(Record::invalid(case, &lane.lane_id, &entry.request, "lane_halted", reason));
                }
            }
        }
        self.records.sort_by_key(|own| (own.case, self.lanes.iter().position(|lane| lane.lane_id == own.lane_id)));
        self.phase = phase;
    }
}

impl Record {
    pub(crate) fn id_of(case: usize, lane_id: &str) -> String {
        format!("{}-{lane_id}", case + 1)
    }

    /// One for which no task ran.
    pub(crate) fn invalid(case: usize, lane_id: &str, request: &Request, failure: &str, reason: String) -> Self {
        Self {
            id: Self::id_of(case, lane_id),
            case,
            lane_id: lane_id.to_owned(),
            status: Outcome::InvalidExecution,
            reason,
            request: request.redacted(),
            gate: Gate { failure: Some(failure.to_owned()), ..Gate::default() },
            evidence: None,
            precheck: Vec::new(),
            reviews: Vec::new(),
            created_at: Timestamp::now(),
        }
    }

    /// Why it stands as it does: the last reviewer's word, else the run's.
    pub fn said(&self) -> String {
        let Some(Reviewed { status, reviewer, review_note, .. }) = self.reviews.last() else {
            return self.reason.clone();
        };
        format!("{status} by {reviewer}{}{review_note}", if review_note.is_empty() { "" } else { ": " })
    }

    pub(crate) fn screenshot(&self) -> Option<&Picture> {
        self.evidence.as_ref()?.screenshot.as_ref()
    }

    /// The responses that reached the device changed.
    pub(crate) fn hits(&self) -> impl Iterator<Item = &Exchange> {
        self.evidence.iter().flat_map(|evidence| &evidence.exchanges).filter(|exchange| exchange.is_changed())
    }

    /// Whether it is a reviewer's to decide, or to decide again.
    pub(crate) fn is_reviewable(&self) -> bool {
        self.status == Outcome::PendingReview || !self.reviews.is_empty()
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
