//! JUnit XML: one test case per plan, which passes only if it is verified.

use std::{
    collections::{HashMap, HashSet},
    time::Duration,
};

use quick_junit::{NonSuccessKind, Property, Report, TestCase, TestCaseStatus, TestRerun, TestSuite};
use tapproof_protocol::task::{StepResult, TaskRecord};
use tapproof_screen::text::printable;

use super::{
    Entry, Line, Outcome, assertions, detail, doubts, duration_ms, hint, limitations, standing, step_number,
    step_standing, steps, summary, untold_doubts, wall_ms,
};

/// Earlier attempts are Surefire's `flakyFailure` after a pass, and `rerunFailure` otherwise.
pub fn junit(entries: &[Entry]) -> String {
    let time = Duration::from_millis(wall_ms(entries.iter().map(|entry| &entry.line)));
    let mut suite = TestSuite::new("tapproof");
    suite.set_time(time).add_test_cases(entries.iter().zip(names(entries)).map(|(entry, name)| case(entry, &name)));
    let mut report = Report::new("tapproof");
    report.set_time(time).add_test_suite(suite);
    report.to_string().expect("writing to memory cannot fail")
}

/// Goals, told apart where they repeat, since CI systems fold cases of one name into one.
fn names(entries: &[Entry]) -> Vec<String> {
    let mut places = HashMap::<&str, HashSet<&str>>::new();
    for Entry { line, .. } in entries {
        places.entry(&line.goal).or_default().insert(&line.asked_for);
    }
    let mut seen = HashMap::<String, usize>::new();
    let name = |Entry { line: Line { goal, asked_for, .. }, .. }: &Entry| {
        let name = if places[goal.as_str()].len() > 1 { format!("{goal} [{asked_for}]") } else { goal.clone() };
        match *seen.entry(name.clone()).and_modify(|count| *count += 1).or_insert(1) {
            1 => name,
            count => format!("{name} ({count})"),
        }
    };
    entries.iter().map(name).collect()
}

fn case(entry: &Entry, name: &str) -> TestCase {
    let (about, record, outcome) = (&entry.line, entry.record(), entry.line.outcome);
    let mut status =
        if outcome.passed() { TestCaseStatus::success() } else { TestCaseStatus::non_success(NonSuccessKind::Failure) };
    let facts = about.facts.iter().map(|(name, value)| format!("{name}: {value}"));
    let told = lines(about.summary.lines().map(str::to_owned).chain(facts));
    status.set_message(line(&about.summary)).set_type(about.status.as_str());
    status.set_description(record.map_or_else(|| told.clone(), reason));
    status.add_reruns(entry.earlier().iter().filter(|attempt| !Outcome::of(attempt).passed()).map(rerun));
    status.add_reruns(record.into_iter().flat_map(steps).filter(|step| step.retried).map(retried));

    let mut case = TestCase::new(line(name), status);
    case.set_classname("tapproof.task").set_time(Duration::from_millis(about.duration_ms));
    // Some CI systems show neither reruns nor properties.
    let earlier = entry.earlier_inputs().into_iter().map(|inputs| line(&inputs.to_string()) + "\n");
    case.set_assertions(record.map_or(0, |record| assertions(record).len()));
    case.set_system_out(String::from_iter(earlier) + &record.map_or(told, transcript));
    case.extra.extend(about.source.as_deref().map(|source| ("file".into(), line(source).into())));
    let evidence = record.and_then(|record| record.result.as_ref()).map_or(0, |result| result.evidence.len());
    let properties = [
        ("task_id", about.task_ids.last().map(ToString::to_string).unwrap_or_default()),
        ("status", about.status.to_string()),
        ("verified", outcome.passed().to_string()),
        ("evidence_count", evidence.to_string()),
        ("device", about.devices.clone()),
        ("flaky", if outcome == Outcome::Flaky { "true" } else { "" }.to_owned()),
        ("cause", about.cause.as_ref().map(ToString::to_string).unwrap_or_default()),
    ];
    case.add_properties(
        properties.iter().filter(|(_, value)| !value.is_empty()).map(|(name, value)| Property::new(name, line(value))),
    );
    case
}

fn rerun(record: &TaskRecord) -> TestRerun {
    let mut rerun = TestRerun::new(NonSuccessKind::Failure);
    rerun.set_message(line(summary(record))).set_type(record.status.as_str()).set_stack_trace(reason(record));
    rerun.set_time(Duration::from_millis(duration_ms(record))).set_system_out(transcript(record));
    rerun
}

/// A step that failed inside a `retry`.
fn retried(step: &StepResult) -> TestRerun {
    let mut rerun = TestRerun::new(NonSuccessKind::Failure);
    rerun.set_message(line(&format!("{} ({}): {}", step.name(), step.action, step.message))).set_type("retried");
    rerun
}

fn reason(record: &TaskRecord) -> String {
    let told = [summary(record)].into_iter().chain(detail(record)).flat_map(str::lines).map(str::to_owned);
    let hint = hint(record).map(|hint| format!("hint: {hint}"));
    let doubts = untold_doubts(record).map(|doubt| format!("doubt: {doubt}"));
    lines(told.chain(hint).chain(doubts).chain([format!("evidence: tapproof report --task {}", record.task_id)]))
}

fn transcript(record: &TaskRecord) -> String {
    let head = summary(record).to_owned();
    let steps = steps(record).iter().flat_map(|step| {
        let mut line = format!("{} {}: {}", step.name(), step_standing(step), step.action);
        line.extend((!step.message.is_empty()).then(|| format!(": {}", step.message)));
        std::iter::once(line).chain(step.log.iter().map(|logged| format!("  log: {logged}")))
    });
    let criteria =
        assertions(record).iter().map(|own| format!("criterion {}: {}: {}", standing(own), own.assertion, own.message));
    let thoughts = record.planning.iter().flat_map(|planning| &planning.thoughts);
    let reasons =
        thoughts.filter_map(|own| Some(format!("reason for step {}: {}", step_number(record, own.step?), own.reason)));
    let limitations = limitations(record).iter().map(|limitation| format!("limitation: {limitation}"));
    let doubts = doubts(record).iter().map(|doubt| format!("doubt: {doubt}"));
    lines([head].into_iter().chain(steps).chain(reasons).chain(criteria).chain(doubts).chain(limitations))
}

fn lines(texts: impl Iterator<Item = String>) -> String {
    texts.map(|text| line(&text)).collect::<Vec<_>>().join("\n")
}

/// Spells out what XML cannot hold, and keeps a screen's text from reading as Jenkins's and GitLab's
/// `[[ATTACHMENT|path]]`, which would publish a file of the CI machine.
fn line(text: &str) -> String {
    printable(text).replace('\u{fffe}', "\\u{fffe}").replace('\u{ffff}', "\\u{ffff}").replace("[[ATT", "[ [ATT")
}
