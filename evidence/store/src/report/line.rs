//! One plan of a suite as every report tells of it, whether or not a task ever ran it.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tapproof_plan::Plan;
use tapproof_protocol::task::TaskRecord;
use tapproof_types::{ids::TaskId, status::Status};

use super::{Cause, devices, duration_ms, summary};

/// A plan's line, with the tasks behind it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub line: Line,
    /// First to last. The last one gave the verdict.
    pub attempts: Vec<TaskRecord>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Line {
    pub goal: String,
    pub source: Option<String>,
    pub tags: BTreeSet<String>,
    /// The device or platform that was asked for, which stays the same from run to run.
    pub asked_for: String,
    /// `NODE/ID` of each device that it had.
    pub devices: String,
    pub status: Status,
    pub outcome: Outcome,
    pub summary: String,
    pub cause: Option<Cause>,
    /// Its attempts.
    pub task_ids: Vec<TaskId>,
    pub duration_ms: u64,
    /// From the start of its first attempt to the end of its last.
    pub span: Option<(Timestamp, Timestamp)>,
    /// What else there is to tell, each under a name.
    pub facts: Vec<(String, String)>,
    /// Pictures that lie beside the report, each as its caption and its path from there.
    pub pictures: Vec<(String, String)>,
}

/// What a reader is told first. The order is that of a report: what needs attention comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Failed,
    TimedOut,
    Inconclusive,
    Blocked,
    Cancelled,
    /// Completed, but nothing proves the outcome.
    Unverified,
    /// Its suite was stopped before it started.
    NotRun,
    Unfinished,
    /// Verified, after an attempt that was not, or after a step failed and was retried.
    Flaky,
    Verified,
}

impl Entry {
    pub fn of(mut earlier: Vec<TaskRecord>, record: TaskRecord) -> Self {
        let failure = earlier.iter().rfind(|attempt| !Outcome::of(attempt).passed());
        let (outcome, cause) = match (Outcome::of(&record), failure) {
            (Outcome::Verified | Outcome::Flaky, Some(failure)) => (Outcome::Flaky, Cause::of(failure, &[])),
            (outcome, _) => (outcome, Cause::of(&record, &[])),
        };
        let results = || earlier.iter().chain([&record]).filter_map(|attempt| attempt.result.as_ref());
        let mut line = Line {
            devices: devices(&record),
            cause,
            task_ids: earlier.iter().chain([&record]).map(|attempt| attempt.task_id.clone()).collect(),
            duration_ms: duration_ms(&record),
            span: results().next().map(|first| first.started_at).zip(results().next_back().map(|own| own.finished_at)),
            ..Line::of_plan(&record.spec, record.source.clone(), record.status, summary(&record).to_owned())
        };
        line.outcome = outcome;
        if let Some(placement) = record.placements.first().filter(|_| record.spec.device_id.is_none()) {
            line.asked_for = placement.device.platform.to_string();
        }
        earlier.push(record);
        Self { line, attempts: earlier }
    }

    /// The task that gave the verdict.
    pub fn record(&self) -> Option<&TaskRecord> {
        self.attempts.last()
    }

    pub fn earlier(&self) -> &[TaskRecord] {
        self.attempts.split_last().map_or(&[], |(_, earlier)| earlier)
    }
}

impl From<TaskRecord> for Entry {
    fn from(record: TaskRecord) -> Self {
        Self::of(Vec::new(), record)
    }
}

impl From<Line> for Entry {
    fn from(line: Line) -> Self {
        Self { line, attempts: Vec::new() }
    }
}

impl Line {
    /// A line with no task behind it. It does not pass, whatever its status.
    pub fn new(goal: String, status: Status, summary: String) -> Self {
        Self {
            goal,
            source: None,
            tags: BTreeSet::new(),
            asked_for: "any".to_owned(),
            devices: String::new(),
            status,
            outcome: Outcome::unless_verified(status),
            summary,
            cause: None,
            task_ids: Vec::new(),
            duration_ms: 0,
            span: None,
            facts: Vec::new(),
            pictures: Vec::new(),
        }
    }

    pub fn of_plan(plan: &Plan, source: Option<String>, status: Status, summary: String) -> Self {
        let line = Self::new(plan.goal.clone(), status, summary);
        let asked_for = plan.device_id.clone().or(plan.platform.map(|platform| platform.to_string()));
        let asked_for = asked_for.unwrap_or_else(|| line.asked_for.clone());
        Self { source, tags: plan.tags.clone(), asked_for, ..line }
    }
}

impl Outcome {
    pub fn of(record: &TaskRecord) -> Self {
        match record.result.as_ref().filter(|result| result.verified && record.status == Status::Completed) {
            Some(result) if result.retried => Self::Flaky,
            Some(_) => Self::Verified,
            None => Self::unless_verified(record.status),
        }
    }

    fn unless_verified(status: Status) -> Self {
        match status {
            Status::Completed => Self::Unverified,
            Status::Failed => Self::Failed,
            Status::TimedOut => Self::TimedOut,
            Status::Inconclusive => Self::Inconclusive,
            Status::Blocked => Self::Blocked,
            Status::Cancelled => Self::Cancelled,
            Status::Queued | Status::AwaitingApproval | Status::Running | Status::Verifying => Self::Unfinished,
        }
    }

    pub fn passed(self) -> bool {
        matches!(self, Self::Verified | Self::Flaky)
    }

    pub fn label(self) -> &'static str {
        match self {
            Self::Failed => "Failed",
            Self::TimedOut => "Timed out",
            Self::Inconclusive => "Inconclusive",
            Self::Blocked => "Blocked",
            Self::Cancelled => "Cancelled",
            Self::Unverified => "Not verified",
            Self::NotRun => "Not run",
            Self::Unfinished => "Unfinished",
            Self::Flaky => "Flaky",
            Self::Verified => "Verified",
        }
    }
}

/// `19 verified, 1 failed, 2 not run`
pub fn tally(counts: &BTreeMap<Outcome, usize>) -> String {
    let mut counts: Vec<_> = counts.iter().rev().collect();
    counts.sort_by_key(|(outcome, _)| matches!(outcome, Outcome::NotRun | Outcome::Unfinished));
    let each = counts.iter().map(|(outcome, count)| format!("{count} {}", outcome.label().to_lowercase()));
    each.collect::<Vec<_>>().join(", ")
}
