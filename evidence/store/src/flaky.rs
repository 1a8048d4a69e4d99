//! The history of each plan, and for one that both passes and fails, where its runs part and what that points at.
//!
//! A history is the runs of one file's plan since it last changed, so a plan that was mended is not called flaky.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashMap},
    path::{Component, Path, PathBuf},
};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tapproof_protocol::task::{StepResult, TaskRecord, TaskResult};
use tapproof_screen::text::quote;
use tapproof_types::{
    ids::{SuiteId, TaskId},
    status::Status,
};

use crate::{
    Filter, Page, Store, StoreError, TaskRow,
    diff::{Divergence, diff},
    report::{Blame, Cause},
};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Question {
    /// Only plans in these files and folders, each with its history even if it is steady.
    pub paths: Vec<PathBuf>,
    pub since: Option<Timestamp>,
    /// Only the runs of this suite.
    pub suite_id: Option<SuiteId>,
    pub limit: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct History {
    pub source: String,
    pub goal: String,
    /// Oldest first.
    pub runs: Vec<PastRun>,
    pub failures: usize,
    /// How often a run came out otherwise than the one before.
    pub flips: usize,
    pub explanation: Option<Explanation>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PastRun {
    pub task_id: TaskId,
    pub passed: bool,
    pub status: Status,
    pub node: Option<String>,
    /// `NODE/ID`
    pub device: Option<String>,
    pub created_at: Timestamp,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Explanation {
    pub points_at: Blame,
    /// What was seen, the commonest first.
    pub evidence: Vec<String>,
    /// Where this failing run left this passing one.
    pub parted: Option<Divergence>,
    pub passing: TaskId,
    pub failing: TaskId,
}

/// The flakiest first.
pub fn histories(store: &Store, question: &Question) -> Result<Vec<History>, StoreError> {
    let filter = Filter { since: question.since, ..Filter::default() };
    let mut plans = HashMap::<(String, String), Vec<TaskRow>>::new();
    for row in store.list(&filter, &Page { limit: MOST_TASKS, before: None })?.tasks {
        let Some(source) = row.source.clone().filter(|source| question.covers(&row, source)) else { continue };
        let newer = plans.entry((source, row.goal.clone())).or_default();
        // Each platform has its own reading of a file.
        let is_current = |newer: &TaskRow| newer.plan_version == row.plan_version;
        if newer.iter().find(|newer| newer.platform == row.platform).is_none_or(is_current) {
            newer.push(row);
        }
    }
    let mut histories = Vec::new();
    for ((source, goal), mut rows) in plans {
        rows.reverse();
        rows.sort_by(|a, b| a.plan_version.cmp(&b.plan_version));
        let versions = rows.chunk_by(|a, b| a.plan_version == b.plan_version);
        histories.extend(versions.map(|rows| History::of(source.clone(), goal.clone(), rows)));
    }
    histories.retain(|history| history.flips > 0 || !question.paths.is_empty());
    // The five runs that are added keep a pass and a failure from outranking a long record of both.
    let rate = |history: &History| Reverse(1000 * history.flips / (history.runs.len() + 5));
    histories.sort_by_cached_key(|own| (rate(own), Reverse(own.failures), own.source.clone(), own.goal.clone()));
    histories.truncate(question.limit);
    histories.iter_mut().for_each(|history| history.explanation = explain(store, &history.runs));
    Ok(histories)
}

impl Question {
    fn covers(&self, row: &TaskRow, source: &str) -> bool {
        let plain = |path: &Path| PathBuf::from_iter(path.components().filter(|part| *part != Component::CurDir));
        let has_run =
            matches!(row.status, Status::Completed | Status::Failed | Status::TimedOut | Status::Inconclusive);
        has_run
            && row.device_id.is_some()
            && !row.tags.contains(CHANGED_ON_PURPOSE)
            // The first format had no suites, and this tag alone.
            && !(row.suite_id.is_none() && row.tags.contains("sweep"))
            && (self.suite_id.is_none() || row.suite_id == self.suite_id)
            && (self.paths.is_empty()
                || self.paths.iter().any(|path| plain(Path::new(source)).starts_with(plain(path))))
    }
}

impl History {
    fn of(source: String, goal: String, rows: &[TaskRow]) -> Self {
        // A flow may pass for ever and prove nothing.
        let can_be_verified = rows.iter().any(|row| row.verified);
        let run = |row: &TaskRow| PastRun {
            task_id: row.task_id.clone(),
            passed: if can_be_verified { row.verified } else { row.status == Status::Completed },
            status: row.status,
            device: row.node.as_ref().zip(row.device_id.as_ref()).map(|(node, id)| format!("{node}/{id}")),
            node: row.node.clone(),
            created_at: row.created_at,
        };
        let runs: Vec<PastRun> = rows.iter().map(run).collect();
        let flips = runs.windows(2).filter(|pair| pair[0].passed != pair[1].passed).count();
        Self { source, goal, failures: runs.iter().filter(|run| !run.passed).count(), flips, runs, explanation: None }
    }
}

fn explain(store: &Store, runs: &[PastRun]) -> Option<Explanation> {
    let latest = |passed: bool| -> Vec<TaskRecord> {
        let alike = runs.iter().rev().filter(|run| run.passed == passed);
        alike.filter_map(|run| store.checked(&run.task_id).ok()).take(MOST_READ).collect()
    };
    let (passing, failing) = (latest(true), latest(false));
    let passes: Vec<&TaskResult> = passing.iter().filter_map(|record| record.result.as_ref()).collect();
    let mut causes = BTreeMap::<Cause, Vec<&TaskId>>::new();
    for record in &failing {
        let cause = Cause::of(record, &passes).map(|cause| match cause.points_at {
            Blame::Unknown => other_target(store, record, &passes).unwrap_or(cause),
            _ => cause,
        });
        cause.into_iter().for_each(|cause| causes.entry(cause).or_default().push(&record.task_id));
    }
    let mut causes = Vec::from_iter(causes);
    causes.sort_by_key(|(_, tasks)| Reverse(tasks.len()));

    let count = |blame: Blame| -> usize {
        causes.iter().filter(|(cause, _)| cause.points_at == blame).map(|(_, tasks)| tasks.len()).sum()
    };
    let of_most = Blame::ALL.iter().copied().find(|&blame| 2 * count(blame) > failing.len());
    let place = one_place(runs, |run| &run.device).or_else(|| one_place(runs, |run| &run.node));
    let points_at = if place.is_some() { Blame::Lab } else { of_most.unwrap_or(Blame::Unknown) };
    let seen = causes
        .iter()
        .take(MOST_TOLD)
        .map(|(cause, tasks)| format!("in {} of {} failures: {}", tasks.len(), failing.len(), cause.what));
    let (passing, failing) = (passing.first()?.task_id.clone(), causes.first()?.1[0].clone());
    let parted = diff(store, &passing, &failing).ok().and_then(|diff| diff.parted);
    Some(Explanation { points_at, evidence: place.into_iter().chain(seen).collect(), parted, passing, failing })
}

/// The one device or node that has every failure, if chance would seldom have put them all on one.
fn one_place(runs: &[PastRun], place_of: impl Fn(&PastRun) -> &Option<String>) -> Option<String> {
    let failures: Vec<&PastRun> = runs.iter().filter(|run| !run.passed).collect();
    let place = place_of(failures.first()?).as_ref()?;
    let mut counts = HashMap::<&Option<String>, usize>::new();
    runs.iter().for_each(|run| *counts.entry(place_of(run)).or_default() += 1);
    let all_among = |count: usize| -> f64 {
        (0..failures.len()).map(|drawn| count.saturating_sub(drawn) as f64 / (runs.len() - drawn) as f64).product()
    };
    let chance: f64 = counts.values().map(|&count| all_among(count)).sum();
    let there = counts[place_of(failures[0])];
    (chance <= SELDOM && failures.iter().all(|run| place_of(run).as_ref() == Some(place))).then(|| {
        let elsewhere = runs.len() - there;
        format!("it failed {} of {there} runs on {place}, and none of {elsewhere} elsewhere", failures.len())
    })
}

/// A step that touched one element in every pass, and another in this failure.
fn other_target(store: &Store, failure: &TaskRecord, passes: &[&TaskResult]) -> Option<Cause> {
    let touched = |result: &TaskResult, step: &StepResult| {
        let screen = store.screen(result, step.observation.as_ref()?)?;
        screen.elements.get(step.element?)?.name().map(quote)
    };
    let is_by_place = |step: &&StepResult| {
        let selectors = step.action.action.traits().targets;
        // A flow takes the first of several matches, and a point has no selector.
        step.action.action.is_input() && selectors.iter().all(|selector| selector.nth.is_some())
    };
    let result = failure.result.as_ref()?;
    result.steps.iter().filter(is_by_place).find_map(|step| {
        let is_same = |own: &&StepResult| own.path() == step.path() && own.run == step.run;
        let mut usual = passes.iter().map(|pass| touched(pass, pass.steps.iter().find(is_same)?));
        let (wanted, got) = (usual.next()??, touched(result, step)?);
        (wanted != got && usual.all(|other| other.as_ref() == Some(&wanted))).then(|| Cause {
            points_at: Blame::Plan,
            what: format!("{} touched {got}, and in every pass {wanted}", step.action),
        })
    })
}

/// The tag of a sweep's or an audit's runs, which are no part of their plan's history.
pub const CHANGED_ON_PURPOSE: &str = "trial_run";
const MOST_TASKS: usize = 50_000;
/// How many of a plan's latest passes are read, and how many of its failures.
const MOST_READ: usize = 20;
const MOST_TOLD: usize = 5;
const SELDOM: f64 = 0.05;
