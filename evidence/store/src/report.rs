//! Finished tasks, for people and for CI. Each format takes a suite, of which one task is the smallest, and all of
//! them read the verdict, its reason and its place from here, so they cannot disagree.
//!
//! Give them records from [`Store::checked`](crate::Store::checked).

mod album;
mod attempts;
mod html;
mod junit;
mod markdown;
pub mod view;

use serde::{Deserialize, Serialize};
use tapproof_plan::StepPath;
use tapproof_protocol::task::{AssertionResult, StepResult, TaskRecord};
use tapproof_screen::doubt::Doubt;
use tapproof_types::status::Status;

pub use self::{
    attempts::EarlierInputs,
    html::{MEDIA, VIEWER_CSS, VIEWER_JS, content_policy, html},
    junit::junit,
    markdown::{markdown, text as markdown_text},
};

/// One plan on one device, within a suite.
#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    /// Its last attempt, which gives its verdict.
    pub record: TaskRecord,
    /// The attempts before that, first to last.
    pub earlier: Vec<TaskRecord>,
}

/// What a reader is told first. The order is that of a report: what needs attention comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Failed,
    TimedOut,
    Inconclusive,
    Blocked,
    Cancelled,
    /// Completed, but nothing proves the outcome.
    Unverified,
    Unfinished,
    /// Verified, after an attempt that was not, or after a step failed and was retried.
    Flaky,
    Verified,
}

impl From<TaskRecord> for Entry {
    fn from(record: TaskRecord) -> Self {
        Self { record, earlier: Vec::new() }
    }
}

impl Entry {
    pub fn outcome(&self) -> Outcome {
        match Outcome::of(&self.record) {
            Outcome::Verified if self.earlier.iter().any(|attempt| !Outcome::of(attempt).passed()) => Outcome::Flaky,
            outcome => outcome,
        }
    }
}

impl Outcome {
    pub fn of(record: &TaskRecord) -> Self {
        match record.status {
            Status::Completed => match record.result.as_ref().filter(|result| result.verified) {
                Some(result) if result.retried => Self::Flaky,
                Some(_) => Self::Verified,
                None => Self::Unverified,
            },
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
            Self::Unfinished => "Unfinished",
            Self::Flaky => "Flaky",
            Self::Verified => "Verified",
        }
    }
}

/// The verdict's reason, or what an unfinished task is doing.
fn summary(record: &TaskRecord) -> &str {
    let own = record.result.as_ref().map(|result| result.summary.as_str());
    own.or(record.waiting_for.as_deref()).unwrap_or(record.status.as_str())
}

fn steps(record: &TaskRecord) -> &[StepResult] {
    record.result.as_ref().map_or(&[], |result| &result.steps)
}

/// The number of the step run with this index, as in `3` or `2.1`.
fn step_number(record: &TaskRecord, index: usize) -> String {
    StepPath::or_index(steps(record).get(index).and_then(|step| step.path.as_ref()), index).to_string()
}

/// `executed`, or for a failure that a `retry` followed, `failed, and retried`.
pub fn step_standing(step: &StepResult) -> String {
    format!("{}{}", step.status, if step.retried { ", and retried" } else { "" })
}

fn assertions(record: &TaskRecord) -> &[AssertionResult] {
    record.result.as_ref().map_or(&[], |result| &result.assertions)
}

fn doubts(record: &TaskRecord) -> &[Doubt] {
    record.result.as_ref().map_or(&[], |result| &result.doubts)
}

/// Those that the summary does not already give, hint and all.
fn untold_doubts(record: &TaskRecord) -> impl Iterator<Item = &Doubt> {
    doubts(record).iter().filter(|doubt| !summary(record).contains(&doubt.to_string()))
}

fn limitations(record: &TaskRecord) -> &[String] {
    record.result.as_ref().map_or(&[], |result| &result.limitations)
}

fn hint(record: &TaskRecord) -> Option<&str> {
    record.result.as_ref()?.error.as_ref()?.hint.as_deref()
}

/// The error's own words, where the summary does not already have them.
fn detail(record: &TaskRecord) -> Option<&str> {
    let message = record.result.as_ref()?.error.as_ref()?.message.as_str();
    (!summary(record).contains(message)).then_some(message)
}

/// How a criterion came out, in the words of every view.
pub fn standing(assertion: &AssertionResult) -> &'static str {
    match (assertion.checked, assertion.passed) {
        (false, _) => "not checked",
        (true, true) => "met",
        (true, false) => "not met",
    }
}

fn duration_ms(record: &TaskRecord) -> u64 {
    record.result.as_ref().map_or(0, |result| result.metrics.duration_ms)
}

/// `NODE/ID` of each device that it had.
fn devices(record: &TaskRecord) -> String {
    let names = record.placements.iter().map(|placement| format!("{}/{}", placement.node, placement.device.id));
    names.collect::<Vec<_>>().join(", ")
}

/// From the first task's start to the last one's end, since tasks run side by side.
fn wall_ms(entries: &[Entry]) -> u64 {
    let attempts = entries.iter().flat_map(|entry| entry.earlier.iter().chain([&entry.record]));
    let results = attempts.filter_map(|record| record.result.as_ref());
    let (start, end) = (results.clone().map(|own| own.started_at).min(), results.map(|own| own.finished_at).max());
    start.zip(end).map_or(0, |(start, end)| end.duration_since(start).as_millis().max(0) as u64)
}

fn attention_first(entries: &[Entry]) -> Vec<&Entry> {
    let mut sorted: Vec<_> = entries.iter().collect();
    sorted.sort_by_key(|entry| entry.outcome());
    sorted
}
