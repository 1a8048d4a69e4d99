//! The final summary of a run: a single task's verdict in full, or for a suite which plans did not pass, where and why.

use std::{collections::BTreeMap, time::Duration};

use console::{StyledObject, style};
use serde_json::{Value, json};
use tapproof_protocol::task::{AssertionResult, TaskRecord, TaskResult};
use tapproof_screen::text::printable;
use tapproof_store::report::{Outcome, standing};
use tapproof_types::{
    error::{Code, Error},
    status::worst_exit_code,
};

use super::job::{Done, Job};
use crate::answer::{Answer, count, duration, explain, indented};

pub(super) fn answer(mut done: Vec<Done>, not_run: &[Job], took: Duration) -> Result<Answer, Error> {
    let interrupted = Error::new(Code::Cancelled, "interrupted before anything ran");
    let mut codes: Vec<u8> = done.iter().map(Done::exit_code).collect();
    // Plans that an interrupt held back must not let the rest pass for the whole.
    if !not_run.is_empty() && worst_exit_code(&codes) == 0 {
        codes.push(interrupted.exit_code());
    }
    let answer = match done.as_mut_slice() {
        [] => return Err(interrupted),
        [only] if not_run.is_empty() => match only.lost.take() {
            Some(error) => return Err(error),
            None => Answer::new(task_json(only), lone_text(only)),
        },
        done => {
            let tasks: Vec<Value> = done.iter().map(task_json).collect();
            let names = not_run.iter().map(|job| json!({ "source": job.source, "goal": job.plan.goal }));
            let json = json!({ "tasks": tasks, "not_run": names.collect::<Vec<_>>() });
            Answer::new(json, suite_text(done, not_run.len(), took))
        }
    };
    Ok(answer.exit_code(worst_exit_code(&codes)))
}

/// The document, the text and the exit code of a task that some other command ran.
pub(crate) fn verdict_of(record: TaskRecord) -> (Value, String, u8) {
    let job = Job { place: 0, source: None, is_row: false, plan: record.spec.clone() };
    let done = Done { job, entry: record.into(), lost: None };
    (task_json(&done), lone_text(&done), done.exit_code())
}

/// The task's result, and what only the suite knows.
fn task_json(Done { job, entry, lost }: &Done) -> Value {
    let mut json = match &entry.record.result {
        Some(result) => json!(result),
        None => json!({
            "task_id": null, "device_id": null, "status": entry.record.status, "verified": false,
            "goal": job.plan.goal, "summary": lost.as_ref().map(|error| &error.message), "error": lost,
        }),
    };
    json["source"] = json!(job.source);
    json["flaky"] = json!(entry.outcome() == Outcome::Flaky);
    json["earlier_attempts"] = entry.earlier.iter().map(|attempt| json!(attempt.task_id)).collect();
    json["earlier_inputs"] = json!(entry.earlier_inputs());
    json
}

fn lone_text(done: &Done) -> String {
    let Some(result) = &done.entry.record.result else { return verdict(done).to_string() };
    // The summary opens with the verdict.
    let mut lines = vec![coloured(done, indented(&result.summary, 4)).to_string()];
    if done.entry.outcome() == Outcome::Flaky {
        let failed = done.entry.earlier.len() + result.steps.iter().filter(|step| step.retried).count();
        lines.push(format!("  flaky: it passed after {}", count(failed, "failed attempt")));
    }
    lines.extend(done.entry.earlier_inputs().iter().map(|inputs| printable(&format!("  {inputs}"))));
    lines.extend(reasons(result, true));
    lines.push(format!("  {}; {}", duration(result.metrics.duration_ms), evidence(result)));
    lines.join("\n")
}

fn suite_text(done: &[Done], not_run: usize, took: Duration) -> String {
    let mut lines = Vec::new();
    let mut counts = BTreeMap::<Outcome, usize>::new();
    for done in done {
        let outcome = done.entry.outcome();
        *counts.entry(outcome).or_default() += 1;
        if outcome == Outcome::Verified {
            continue;
        }
        lines.push(format!("\n{} {}", verdict(done), place(done)));
        let telling = done.entry.earlier.last().filter(|_| outcome == Outcome::Flaky).unwrap_or(&done.entry.record);
        if let Some(result) = &telling.result {
            lines.push(format!("  {}", indented(&result.summary, 4)));
            lines.extend(reasons(result, false));
            lines.push(format!("  {}", evidence(result)));
        }
        lines.extend(done.entry.earlier_inputs().iter().map(|inputs| printable(&format!("  {inputs}"))));
        lines.extend(done.lost.iter().map(|error| format!("  {}", explain(error))));
    }
    let counts = counts.iter().rev().map(|(outcome, number)| format!("{number} {}", outcome.label().to_lowercase()));
    let counts: Vec<String> = counts.chain((not_run > 0).then(|| format!("{not_run} not run"))).collect();
    let (total, took) = (count(done.len() + not_run, "task"), duration(took.as_millis() as u64));
    lines.push(format!("\n{total} in {took}: {}", counts.join(", ")));
    lines.join("\n")
}

/// What was wanted and seen, what to try, and what could not be told.
fn reasons(result: &TaskResult, with_met: bool) -> Vec<String> {
    let mut lines = Vec::new();
    let error = result.error.as_ref();
    let is_told = |text: &str| result.summary.contains(text);
    let is_judged = error.is_some_and(|error| error.code == Code::VerificationFailed) && !result.assertions.is_empty();
    if let Some(error) = error.filter(|error| !is_told(&error.message) && !is_judged) {
        lines.push(format!("  {}", indented(&error.message, 4)));
    }
    let is_news = |own: &&AssertionResult| match own.passed {
        true => with_met,
        false => !own.checked || !is_told(&own.message),
    };
    for assertion in result.assertions.iter().filter(is_news) {
        let mark = match (assertion.passed, assertion.checked) {
            (true, _) => style(standing(assertion)).green(),
            (false, true) => style(standing(assertion)).red(),
            (false, false) => style(standing(assertion)).dim(),
        };
        let wanted = printable(&assertion.assertion.to_string());
        lines.push(format!("  {mark} {wanted}: {}", indented(&assertion.message, 4)));
    }
    let retried = result.steps.iter().filter(|step| step.retried);
    lines.extend(retried.map(|step| format!("  retried after {}: {}", step.name(), indented(&step.message, 4))));
    lines.extend(result.dismissed.iter().map(|own| format!("  dismissed: {}", printable(&own.action))));
    lines.extend(result.captured.iter().map(|(name, value)| printable(&format!("  captured: {name} = {value}"))));
    lines.extend(error.and_then(|error| error.hint.as_ref()).map(|hint| format!("  hint: {}", indented(hint, 8))));
    let doubts = result.doubts.iter().map(ToString::to_string).filter(|doubt| !is_told(doubt));
    lines.extend(doubts.map(|doubt| format!("  doubt: {}", indented(&doubt, 4))));
    let untold = result.limitations.iter().filter(|limitation| !is_told(limitation.as_str()));
    lines.extend(untold.map(|limitation| format!("  limitation: {}", indented(limitation, 4))));
    lines
}

fn evidence(result: &TaskResult) -> String {
    format!("evidence: tapproof report {:.8}", result.task_id)
}

pub(super) fn verdict(done: &Done) -> StyledObject<&'static str> {
    coloured(done, done.entry.outcome().label()).bold()
}

fn coloured<T>(done: &Done, text: T) -> StyledObject<T> {
    match done.entry.outcome() {
        Outcome::Verified => style(text).green(),
        Outcome::Flaky | Outcome::Unverified => style(text).yellow(),
        _ => style(text).red(),
    }
}

/// `login.yaml on rack-a/pixel-7 (3.2 s)`
pub(super) fn place(done: &Done) -> String {
    let record = &done.entry.record;
    let devices: Vec<String> = record.placements.iter().map(|own| format!("{}/{}", own.node, own.device.id)).collect();
    let on = if devices.is_empty() { String::new() } else { format!(" on {}", devices.join(" and ")) };
    let took = record.result.as_ref().map(|result| format!(" ({})", duration(result.metrics.duration_ms)));
    printable(&format!("{}{on}{}", done.job.name(), took.unwrap_or_default()))
}
