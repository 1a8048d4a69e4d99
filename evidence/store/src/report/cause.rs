//! Why a task did not pass, in words that are the same for any other task that failed in that way, and what that
//! points at.

use std::{cmp::Reverse, collections::BTreeMap};

use serde::{Deserialize, Serialize};
use tapproof_protocol::task::{TaskRecord, TaskResult};
use tapproof_screen::{FailedRequest, RequestFailure, act::was_moving, doubt::DoubtKind};
use tapproof_types::{error::Code, status::Status, words};

use super::{Line, devices};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Cause {
    pub points_at: Blame,
    pub what: String,
}

words! {
    Blame {
        /// A refused or slow request, a crash, an uncaught error.
        App = "app",
        /// An ambiguous or moving target.
        Plan = "plan",
        /// A device or a node.
        Lab = "lab",
        /// The evidence shows what went wrong, and not why.
        Unknown = "unknown",
    }
}

impl Cause {
    /// `passes` are runs of the same plan that passed. What they show too is no cause.
    pub fn of(record: &TaskRecord, passes: &[&TaskResult]) -> Option<Self> {
        let result = record.result.as_ref().filter(|result| !result.verified && result.status != Status::Cancelled)?;
        let (points_at, what) = of_lab(record, result)
            .map(|what| (Blame::Lab, what))
            .or_else(|| of_plan(result).map(|what| (Blame::Plan, what)))
            .or_else(|| of_app(result, passes).map(|what| (Blame::App, what)))
            .unwrap_or_else(|| (Blame::Unknown, symptom(result)));
        Some(Self { points_at, what: what.lines().next().unwrap_or_default().to_owned() })
    }
}

/// Each cause that several of these lines have, with those lines. The commonest is first.
pub fn shared_causes<'l>(lines: impl IntoIterator<Item = &'l Line>) -> Vec<(&'l Cause, Vec<&'l Line>)> {
    let mut groups = BTreeMap::<&Cause, Vec<&Line>>::new();
    for line in lines {
        line.cause.iter().for_each(|cause| groups.entry(cause).or_default().push(line));
    }
    let mut shared: Vec<_> = groups.into_iter().filter(|(_, lines)| lines.len() > 1).collect();
    shared.sort_by_key(|(_, lines)| Reverse(lines.len()));
    shared
}

fn of_lab(record: &TaskRecord, result: &TaskResult) -> Option<String> {
    let error = result.error.as_ref().filter(|_| result.status == Status::Inconclusive)?;
    // A request of the plan's own, or its model, can be lost too.
    let is_off_device = result.steps.iter().any(|step| step.went_wrong() && !step.action.action.needs_device());
    match record.placements.is_empty() {
        _ if is_off_device || error.code == Code::ModelUnavailable => None,
        true => Some(error.message.clone()),
        false => Some(format!("{} gave {}", devices(record), error.code)),
    }
}

fn of_plan(result: &TaskResult) -> Option<String> {
    let (error, step) = result.error.as_ref().zip(result.steps.iter().find(|step| step.went_wrong()))?;
    match error.code {
        Code::ElementAmbiguous => Some(format!("{}: more than one element matches", step.action)),
        _ if was_moving(error) => Some(format!("{}: its target keeps moving", step.action)),
        _ => None,
    }
}

fn of_app(result: &TaskResult, passes: &[&TaskResult]) -> Option<String> {
    if let Some(crash) = result.error.as_ref().filter(|error| error.code == Code::AppCrashed) {
        return Some(crash.message.clone());
    }
    // With nothing to compare, a 404 or a long poll may be part of every run.
    let is_unusual = |request: &&FailedRequest| match passes {
        [] => !matches!(request.failure, RequestFailure::Status(..500)),
        passes => passes.iter().all(|pass| !pass.failed_requests.contains(request)),
    };
    let is_late = |name: &&String| passes.iter().all(|pass| !pass.unanswered_requests.contains(name));
    let doubted = |kinds: &[DoubtKind]| {
        let mut doubts = result.doubts.iter().filter(|doubt| kinds.contains(&doubt.kind));
        doubts.find(|doubt| passes.iter().all(|pass| !pass.doubts.contains(doubt))).map(|doubt| doubt.message.clone())
    };
    let late = result.unanswered_requests.iter().filter(|_| !passes.is_empty()).find(is_late);
    (result.failed_requests.iter().find(is_unusual).map(ToString::to_string))
        .or_else(|| doubted(&[DoubtKind::WriteRefused, DoubtKind::AppError, DoubtKind::ErrorPage]))
        .or_else(|| late.map(|name| format!("{name} had not been answered in time")))
        .or_else(|| doubted(&[DoubtKind::Busy]))
}

fn symptom(result: &TaskResult) -> String {
    let step = result.steps.iter().find(|step| step.went_wrong());
    let unmet = result.assertions.iter().rfind(|own| own.checked && !own.passed);
    match (&result.error, step, unmet) {
        (Some(error), _, Some(unmet)) if error.code == Code::VerificationFailed => {
            format!("{} is not met", unmet.assertion)
        }
        (Some(error), Some(step), _) => format!("{}: {}", step.action, error.code),
        (Some(error), None, _) => error.message.clone(),
        (None, ..) => result.doubts.first().map_or(&result.summary, |doubt| &doubt.message).clone(),
    }
}

impl std::fmt::Display for Cause {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.points_at {
            Blame::Unknown => f.write_str(&self.what),
            blame => write!(f, "{} (the {blame})", self.what),
        }
    }
}
