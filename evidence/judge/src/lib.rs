//! From a task's record, events and screens to its result.
//!
//! The judge never takes a node's word that criteria held: it works that out again from the screens. A node runs
//! the same [`Watch`] only to know when to stop looking.

mod blind_spot;
mod busy;
mod claims;
mod condition;
mod difference;
mod download;
mod faults;
mod finding;
mod flow;
mod flow_proof;
mod history;
mod lists;
mod noise;
mod passwords;
mod picture;
mod pixels;
mod replay;
mod requests;
mod scan;
mod timeline;
mod toast;
mod traffic;
mod watch;

use std::{collections::HashSet, sync::Arc};

use jiff::Timestamp;
use tapproof_plan::{Action, Criterion};
use tapproof_protocol::{
    event::Event,
    planning::CriteriaSource,
    task::{AssertionResult, Metrics, StepResult, StepStatus, TaskRecord, TaskResult},
};
use tapproof_screen::{
    Crash, Screen,
    doubt::{Doubt, DoubtKind},
};
use tapproof_types::{
    device::Platform,
    error::{Code, Error},
    ids::Digest,
    status::Status,
};

pub use self::{
    condition::{Condition, Decision},
    flow::{passes, weakness_of_tap},
    history::{History, ScreenRead},
    picture::{Comparison, crop, difference, likeness},
    timeline::{Entry, timeline},
    traffic::unapplied,
    watch::{Dismiss, PENDING_GRACE_MS, Standing, Watch, wrong_app},
};
use self::{difference::Outcome, replay::Replay};

/// Rises whenever the same evidence could get another verdict.
pub const JUDGE_VERSION: u32 = 4;

/// Gives the screen of an `observed` event, parsed from its blob.
type Screens<'a> = dyn FnMut(&Digest) -> Option<Arc<Screen>> + 'a;

/// Gives any other blob.
type Blobs<'a> = dyn Fn(&Digest) -> Option<Vec<u8>> + 'a;

/// Judges a task that has ended.
pub fn judge(
    record: &TaskRecord,
    events: &[Event],
    screens: &mut Screens<'_>,
    blobs: &Blobs<'_>,
    finished_at: Timestamp,
) -> TaskResult {
    let entries = timeline(record, events);
    let mut replay = Replay::of(record, &entries, screens, blobs);
    passwords::hide_all(&mut replay.steps, &entries, screens);
    let (error, of_teardown) = (first_error(record, &replay), teardown_error(&replay));
    let doubts = doubts(record, &replay, error.is_none());
    let (error, is_of_teardown) = match (error, of_teardown) {
        (Some(error), Some(also)) => {
            replay.limitations.push(format!("the teardown was not completed: {also}"));
            (Some(error), false)
        }
        (None, Some(error)) => (Some(error), true),
        (error, None) => (error, false),
    };
    let culprit = replay.steps.iter().find(|step| step.went_wrong() && step.is_in_teardown() == is_of_teardown);
    let (status, verified) =
        (error.as_ref().map_or(Status::Completed, |error| error.code.status()), error.is_none() && doubts.is_empty());
    let assertions = assertions(record, &replay);
    let summary = match (&error, doubts.first()) {
        (Some(error), Some(doubt)) if status == Status::Failed => {
            format!("{}; also, {}", summary_of(error, culprit, &replay.steps), doubt.message)
        }
        (Some(error), _) => summary_of(error, culprit, &replay.steps),
        (None, Some(doubt)) => format!("completed, but not verified: {doubt}"),
        (None, None) => {
            let held = assertions.iter().filter(|assertion| assertion.passed).count();
            format!(
                "verified: {held} {} on fresh evidence",
                if held == 1 { "criterion holds" } else { "criteria hold" }
            )
        }
    };

    let unmet = assertions.iter().rfind(|assertion| !assertion.passed).filter(|_| error.is_some());
    let deciding =
        unmet.and_then(|own| own.observation.as_deref()).or(culprit.and_then(|step| step.observation.as_deref()));
    let (failed_requests, unanswered_requests) =
        requests::troubled(&record.spec, &entries, &replay.exchanges, deciding, screens);

    let planning = record.planning.as_ref();
    let model_calls = planning.map_or(0, |planning| planning.thoughts.len().try_into().unwrap_or(u32::MAX));
    let on_mock = record.placements.iter().any(|placement| placement.device.platform == Platform::Mock);
    let of_criteria = replay
        .outcomes
        .iter()
        .filter(|outcome| outcome.failure.is_none())
        .flat_map(|outcome| outcome.limitations.clone());
    let mut limitations: Vec<String> = on_mock
        .then(|| ON_MOCK.to_owned())
        .into_iter()
        .chain(planning.filter(|own| own.criteria == CriteriaSource::Unreviewed).map(|_| UNREVIEWED.to_owned()))
        .chain(of_criteria)
        .chain(record.spec.flow.as_ref().and_then(|_| flow_proof::unchecked_inputs(&replay)))
        .chain(traffic::faults(&replay.exchanges))
        .chain(replay.limitations)
        .collect();
    let mut said = HashSet::new();
    limitations.retain(|limitation| said.insert(limitation.clone()));

    let executed = || replay.steps.iter().filter(|step| step.status == StepStatus::Executed);
    let builds = executed().filter_map(|step| match &step.action.action {
        Action::InstallApp(build) => Some(build.clone()),
        _ => None,
    });
    let started_at = record.started_at.unwrap_or(record.created_at);
    let duration_ms = finished_at.duration_since(started_at).as_millis().try_into().unwrap_or(0);
    let first = record.placements.first();
    TaskResult {
        task_id: record.task_id.clone(),
        device_id: first.map(|placement| placement.device.id.clone()),
        node: first.map(|placement| placement.node.clone()),
        platform: first.map(|placement| placement.device.platform),
        status,
        verified,
        retried: replay.steps.iter().any(|step| step.retried),
        goal: record.spec.goal.clone(),
        summary,
        metrics: Metrics { steps: executed().count(), retries: replay.retries, model_calls, duration_ms },
        builds: builds.collect(),
        steps: replay.steps,
        assertions,
        evidence: replay.evidence,
        doubts,
        limitations,
        error,
        dismissed: replay.dismissed,
        captured: replay.captured,
        exchanges: replay.exchanges,
        failed_requests,
        unanswered_requests,
        started_at,
        finished_at,
        judge_version: JUDGE_VERSION,
        verdicts: None,
    }
}

/// The error for an app that crashed or hung.
pub fn crashed(crash: &Crash) -> Error {
    let what = if crash.hang { "stopped responding" } else { "crashed" };
    let message = format!("{} {what}: {}", crash.app_id, crash.detail.lines().next().unwrap_or_default());
    Error::new(Code::AppCrashed, message).details(serde_json::json!({ "stack": crash.detail }))
}

/// Why the task did not complete.
fn first_error(record: &TaskRecord, replay: &Replay<'_>) -> Option<Error> {
    // Where the controller refused the evidence or could not store it, the node's reason rests on nothing.
    let unkept = record.stopped.clone().filter(|error| error.code == Code::EvidenceUnavailable);
    let stop = unkept.or(replay.stop.clone()).or(record.stopped.clone());
    if let Some(step) = replay.steps.iter().find(|step| step.status == StepStatus::Unknown && !step.is_in_teardown()) {
        return Some(unknown_outcome(step, stop));
    }
    let unjudged =
        |criterion: &Criterion| closing(replay, criterion).is_none_or(|outcome| outcome.assertions.is_empty());
    let closings = replay.outcomes.iter().filter(|outcome| outcome.step.is_none() && !outcome.assertions.is_empty());
    let unmet = closings.filter_map(|outcome| outcome.failure.clone()).next();
    stop.or_else(|| {
        (!replay.is_whole).then(|| Error::new(Code::EvidenceUnavailable, "the evidence ends before the plan does"))
    })
    .or(unmet)
    .or_else(|| {
        record
            .spec
            .success_criteria
            .iter()
            .any(unjudged)
            .then(|| Error::new(Code::EvidenceUnavailable, "the success criteria were never looked for"))
    })
}

/// Why the teardown was not completed, in a task that had begun.
fn teardown_error(replay: &Replay<'_>) -> Option<Error> {
    let unknown = replay.steps.iter().find(|step| step.status == StepStatus::Unknown && step.is_in_teardown());
    let stop = replay.teardown_stop.clone().filter(|_| replay.steps.iter().any(StepResult::is_in_teardown));
    unknown.map(|step| unknown_outcome(step, stop.clone())).or(stop)
}

fn unknown_outcome(step: &StepResult, stop: Option<Error>) -> Error {
    match stop {
        Some(stop) if stop.code.status() == Status::Inconclusive => Error { retryable: false, ..stop },
        Some(stop) => Error::new(Code::OutcomeUnknown, format!("{stop}, while the step may have reached the device")),
        None => Error::new(Code::OutcomeUnknown, step.message.clone()),
    }
}

/// Lists each doubt once, starting with those that name a fault of the app.
fn doubts(record: &TaskRecord, replay: &Replay<'_>, has_completed: bool) -> Vec<Doubt> {
    let of_criteria = replay.outcomes.iter().flat_map(|outcome| &outcome.doubts);
    let mut doubts: Vec<Doubt> = replay.doubts.iter().chain(of_criteria).cloned().collect();
    match &record.spec.flow {
        _ if !has_completed => {}
        Some(_) => {
            doubts.extend(flow_proof::doubts(replay, record.spec.allow_unchanged));
            doubts.extend(unproved_intercepts(replay, None));
        }
        None => doubts.extend(missing_proof(record, replay)),
    }
    doubts.sort_by_key(|doubt| !matches!(doubt.kind, DoubtKind::WriteRefused | DoubtKind::AppError));
    let mut said = HashSet::new();
    doubts.retain(|doubt| said.insert(doubt.message.clone()));
    doubts.truncate(MOST_DOUBTS);
    doubts
}

/// Why a task in which everything ran and held has not shown that its steps did anything.
fn missing_proof(record: &TaskRecord, replay: &Replay<'_>) -> Option<Doubt> {
    let no_effect = |message: &str, hint: &str| Some(Doubt::new(DoubtKind::NoEffect, message).hint(hint));
    let ends_at_home = |device: &Option<String>| {
        replay.outcomes.iter().any(|end| end.step.is_none() && end.device == *device && end.at_home)
    };
    let proofs = |after: Option<usize>| proofs_after(replay, after);
    if proofs(replay.last_input_step).next().is_none() {
        let message =
            "no criterion other than screen_changed or assert was checked after the last input, so nothing was proved";
        return no_effect(message, "add one to `success_criteria`");
    }
    if !proofs(replay.last_input_step).any(|outcome| outcome.at_home || ends_at_home(&outcome.device)) {
        let message = "the last checkpoint held in another app, and the plan's own was not in front at the end";
        return no_effect(message, "go back to it, or name the other in an app_foreground criterion");
    }
    if let Some(doubt) = unproved_intercepts(replay, replay.last_input_step) {
        return Some(doubt);
    }
    // A planner could otherwise leave a screen on which they held and come back, and call that its doing.
    if record.spec.given_steps.is_some() && !record.spec.allow_unchanged && !replay.differs_from_outset {
        let message = "could not show that the planner reached the goal: no criterion was seen to be false \
                       before the planner's first step";
        return no_effect(message, "add a criterion that is false at the start, or pass --allow-unchanged");
    }
    let input = replay.input.as_ref().filter(|_| !record.spec.allow_unchanged)?;
    if proofs(Some(input.step)).any(Outcome::differs) {
        return None;
    }
    let message = format!(
        "could not show that the last input changed anything: no criterion was seen to be false before {} ({})",
        replay.steps[input.step].name(),
        replay.steps[input.step].action
    );
    let uncredited = proofs(Some(input.step)).find_map(|outcome| outcome.uncredited.clone());
    uncredited.or_else(|| no_effect(&message, "add one that it changes, or set `allow_unchanged: true`"))
}

fn proofs_after<'r>(replay: &'r Replay<'_>, after: Option<usize>) -> impl Iterator<Item = &'r Outcome> {
    let met = replay.outcomes.iter().filter(|outcome| !outcome.met.is_empty());
    met.filter(move |outcome| outcome.step.is_none_or(|step| Some(step) > after))
}

/// Only what was judged after the step `last_input` counts.
fn unproved_intercepts(replay: &Replay<'_>, last_input: Option<usize>) -> Option<Doubt> {
    // Where the screen was judged after an `intercept` step, it is that judgement which must follow the response.
    let judged_after = |step: &StepResult| {
        let later = proofs_after(replay, last_input.max(Some(step.index)));
        later.map(|outcome| (outcome.reads_screen(), outcome.exchanges_before)).max().map_or(0, |(_, before)| before)
    };
    let mut steps = replay.steps.iter().filter(|step| !step.is_in_teardown());
    let why = steps.find_map(|step| unproved_intercept(step, replay, judged_after(step)))?;
    Some(Doubt::new(DoubtKind::Traffic, why))
}

/// Why this step, if it is an `intercept`, had no part in what the criteria saw after so many exchanges.
fn unproved_intercept(step: &StepResult, replay: &Replay<'_>, judged_after: usize) -> Option<String> {
    let Action::Intercept(intercept) = &step.action.action else { return None };
    let name = format!("{} ({})", step.name(), step.action);
    match traffic::unapplied(step.index, intercept, &replay.exchanges) {
        Some(why) => Some(format!("{name} was never applied: {why}")),
        None => traffic::unapplied(step.index, intercept, &replay.exchanges[..judged_after])
            .map(|_| format!("{name} was applied only after the criteria had come to hold")),
    }
}

fn closing<'o>(replay: &'o Replay<'_>, criterion: &Criterion) -> Option<&'o Outcome> {
    replay.outcomes.iter().find(|outcome| outcome.step.is_none() && outcome.device == criterion.device)
}

/// The checkpoints that were reached, then every success criterion in the plan's order and spelling.
fn assertions(record: &TaskRecord, replay: &Replay<'_>) -> Vec<AssertionResult> {
    let was_skipped = |step: usize| replay.steps[step].status == StepStatus::Skipped;
    let checkpoints = replay.outcomes.iter().filter(|outcome| outcome.step.is_some_and(|step| !was_skipped(step)));
    let criteria = &record.spec.success_criteria;
    let at_the_end = criteria.iter().enumerate().map(|(index, criterion)| {
        let place = criteria[..index].iter().filter(|earlier| earlier.device == criterion.device).count();
        match closing(replay, criterion).and_then(|outcome| outcome.assertions.get(place)) {
            Some(judged) => AssertionResult { assertion: criterion.clone(), ..judged.clone() },
            None => AssertionResult {
                assertion: criterion.clone(),
                passed: false,
                checked: false,
                observed: None,
                message: "it was not checked, because the task stopped first".to_owned(),
                device_id: None,
                step: None,
                observation: None,
                elements: Vec::new(),
                pictures: None,
            },
        }
    });
    checkpoints.flat_map(|outcome| outcome.assertions.clone()).chain(at_the_end).collect()
}

fn summary_of(error: &Error, culprit: Option<&StepResult>, steps: &[StepResult]) -> String {
    let status = error.code.status();
    match culprit {
        Some(step) => {
            let doubt = if step.status == StepStatus::Unknown { ", which may have happened" } else { "" };
            let is_flat = steps.iter().all(|step| step.path.is_none());
            let of = if is_flat { format!(" of {}", steps.len()) } else { String::new() };
            format!("{status} at {}{of} ({}{doubt}): {error}", step.name(), step.action)
        }
        None => format!("{status}: {error}"),
    }
}

const MOST_DOUBTS: usize = 20;
const UNREVIEWED: &str =
    "a model proposed the criteria and nobody read them first; they may not mean what the goal does";
const ON_MOCK: &str = "this ran on the mock phone, a simulation: it says nothing about a real app or device";
