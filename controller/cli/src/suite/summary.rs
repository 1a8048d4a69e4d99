//! The final summary of a run: a single task's verdict in full, or for a suite which plans did not pass, where and why.

use std::{collections::BTreeMap, time::Duration};

use console::{StyledObject, style};
use serde_json::{Value, json};
use tapproof_client::suite::JobResult;
use tapproof_protocol::task::{AssertionResult, TaskRecord, TaskResult};
use tapproof_screen::text::printable;
use tapproof_store::{
    flaky::History,
    report::{Outcome, shared_causes, standing, tally},
};
use tapproof_types::{
    error::{Code, Error},
    ids::SuiteId,
    status::worst_exit_code,
};

use crate::{
    answer::{Answer, count, duration, explain, indented},
    commands::flaky::explanation,
};

pub(super) fn answer(
    results: &[JobResult],
    suite_id: Option<&SuiteId>,
    flaky: &[History],
    took: Duration,
) -> Result<Answer, Error> {
    let (not_run, ran): (Vec<_>, Vec<_>) = results.iter().partition(|own| own.entry.line.outcome == Outcome::NotRun);
    // Plans that were held back must not let the rest pass for the whole, nor hide why they were held back.
    let worst = |results: &[&JobResult]| worst_exit_code(&Vec::from_iter(results.iter().map(|own| own.exit_code())));
    let exit_code = if worst(&ran) == 0 { worst(&not_run) } else { worst(&ran) };
    let (mut json, text) = match results {
        [JobResult { error: Some(error), .. }] if suite_id.is_some() => return Err(error.clone()),
        [only] if suite_id.is_some() && only.entry.line.status.is_final() => (task_json(only), lone_text(only)),
        _ => {
            let name = |own: &&JobResult| json!({"source": own.entry.line.source, "goal": own.entry.line.goal});
            let causes = shared_causes(results.iter().map(|own| &own.entry.line)).into_iter().map(|(cause, lines)| {
                let task_ids = Vec::from_iter(lines.iter().filter_map(|line| line.task_ids.last()));
                json!({"points_at": cause.points_at, "what": cause.what, "task_ids": task_ids})
            });
            let json = json!({
                "tasks": Value::from_iter(ran.iter().map(|own| task_json(own))),
                "not_run": Value::from_iter(not_run.iter().map(name)),
                "causes": Value::from_iter(causes), "flaky_plans": flaky,
            });
            (json, suite_text(results, flaky, took))
        }
    };
    json["suite_id"] = json!(suite_id);
    Ok(Answer::new(json, text).exit_code(exit_code))
}

/// The document, the text and the exit code of a task that some other command ran.
pub(crate) fn verdict_of(record: TaskRecord) -> (Value, String, u8) {
    let done = JobResult { place: 0, is_row: false, entry: record.into(), error: None };
    (task_json(&done), lone_text(&done), done.exit_code())
}

/// The task's result, and what only the suite knows.
fn task_json(JobResult { entry, error, .. }: &JobResult) -> Value {
    let line = &entry.line;
    let mut json = match entry.record().and_then(|record| record.result.as_ref()) {
        Some(result) => json!(result),
        None => json!({
            "task_id": line.task_ids.last(), "device_id": null, "status": line.status, "verified": false,
            "goal": line.goal, "summary": line.summary, "error": error,
        }),
    };
    json["source"] = json!(line.source);
    json["flaky"] = json!(line.outcome == Outcome::Flaky);
    json["earlier_attempts"] = entry.earlier().iter().map(|attempt| json!(attempt.task_id)).collect();
    json["earlier_inputs"] = json!(entry.earlier_inputs());
    json
}

fn lone_text(JobResult { entry, .. }: &JobResult) -> String {
    let outcome = entry.line.outcome;
    let Some(result) = entry.record().and_then(|record| record.result.as_ref()) else {
        return verdict(outcome).to_string();
    };
    // The summary opens with the verdict.
    let mut lines = vec![coloured(outcome, indented(&result.summary, 4)).to_string()];
    if outcome == Outcome::Flaky {
        let failed = entry.earlier().len() + result.steps.iter().filter(|step| step.retried).count();
        lines.push(format!("  flaky: it passed after {}", count(failed, "failed attempt")));
    }
    lines.extend(entry.earlier_inputs().iter().map(|inputs| printable(&format!("  {inputs}"))));
    lines.extend(reasons(result, true));
    lines.push(format!("  {}; {}", duration(result.metrics.duration_ms), evidence(result)));
    lines.join("\n")
}

fn suite_text(results: &[JobResult], flaky: &[History], took: Duration) -> String {
    let (mut lines, mut counts) = (Vec::new(), BTreeMap::<Outcome, usize>::new());
    for own @ JobResult { entry, error, .. } in results {
        let (line, outcome) = (&entry.line, entry.line.outcome);
        *counts.entry(outcome).or_default() += 1;
        let is_held_back = outcome == Outcome::NotRun && error.as_ref().is_some_and(|error| error.hint.is_none());
        if is_held_back || matches!(outcome, Outcome::Verified | Outcome::Unfinished) {
            continue;
        }
        lines.push(format!(
            "\n{} {}",
            verdict(outcome),
            place(own.name(), &line.devices, line.span.map(|_| line.duration_ms))
        ));
        let telling = entry.earlier().last().filter(|_| outcome == Outcome::Flaky).or(entry.record());
        match (telling.and_then(|record| record.result.as_ref()), error) {
            (Some(result), _) => {
                lines.push(format!("  {}", indented(&result.summary, 4)));
                lines.extend(reasons(result, false));
                lines.push(format!("  {}", evidence(result)));
            }
            (None, Some(error)) => lines.push(format!("  {}", explain(error))),
            (None, None) => lines.push(format!("  {}", indented(&line.summary, 4))),
        }
        lines.extend(entry.earlier_inputs().iter().map(|inputs| printable(&format!("  {inputs}"))));
    }
    for (cause, alike) in shared_causes(results.iter().map(|own| &own.entry.line)).into_iter().take(MOST_CAUSES) {
        lines.push(format!("\n{} have one cause: {}", count(alike.len(), "task"), printable(&cause.to_string())));
    }
    lines.extend(flaky.iter().map(|history| format!("\n{}", explanation(history))));
    let (total, took) = (count(results.len(), "task"), duration(took.as_millis() as u64));
    lines.push(format!(
        "\n{total} in {took}: {}",
        if results.is_empty() { "nothing to run".to_owned() } else { tally(&counts) }
    ));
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

pub(super) fn verdict(outcome: Outcome) -> StyledObject<&'static str> {
    coloured(outcome, outcome.label()).bold()
}

fn coloured<T>(outcome: Outcome, text: T) -> StyledObject<T> {
    match outcome {
        Outcome::Verified => style(text).green(),
        Outcome::Flaky | Outcome::Unverified => style(text).yellow(),
        _ => style(text).red(),
    }
}

/// `login.yaml on rack-a/pixel-7 (3.2 s)`
pub(super) fn place(name: &str, devices: &str, duration_ms: Option<u64>) -> String {
    let on = if devices.is_empty() { String::new() } else { format!(" on {}", devices.replace(", ", " and ")) };
    let took = duration_ms.map(|ms| format!(" ({})", duration(ms)));
    printable(&format!("{name}{on}{}", took.unwrap_or_default()))
}

const MOST_CAUSES: usize = 10;
