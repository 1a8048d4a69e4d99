//! A run in the words of any suite's reports: a line for each record, which passes only if the record is verified.
//!
//! A record's own task cannot speak for it, since that is verified also where the case still needs a review.

use std::collections::BTreeSet;

use serde_json::Value;
use tapproof_plan::traffic::{Exchange, redact::bounded};
use tapproof_store::report::{self, Entry, Line, markdown_text};
use tapproof_types::status::Status;

use crate::ledger::{self, Folder, Ledger, Outcome, Record};

pub fn junit(ledger: &Ledger) -> String {
    report::junit(&entries(ledger))
}

pub(super) fn markdown(ledger: &Ledger) -> String {
    let notes: String = notes(ledger).iter().map(|note| format!("- {}\n", markdown_text(note))).collect();
    format!("{}\n## The run\n\n{notes}", report::markdown(&entries(ledger)))
}

pub(super) fn html(ledger: &Ledger, folder: &Folder) -> String {
    let mut lines = lines(ledger);
    for (line, record) in lines.iter_mut().zip(&ledger.records) {
        line.facts.extend(record.hits().take(MOST_RESPONSES).flat_map(|hit| response(hit, folder)));
    }
    report::html_without_tasks(&lines, &notes(ledger))
}

fn entries(ledger: &Ledger) -> Vec<Entry> {
    lines(ledger).into_iter().map(Entry::from).collect()
}

fn lines(ledger: &Ledger) -> Vec<Line> {
    let mut lines = Vec::from_iter(ledger.records.iter().map(|record| line(ledger, record)));
    // A report must not be all green where the run is not.
    let status = ledger.status();
    if status != ledger::Status::Verified && lines.iter().all(|line| line.outcome.passed()) {
        let summary = troubles(ledger).fold(status.to_string(), |said, trouble| format!("{said}; {trouble}"));
        lines.push(Line::new("The run as a whole".to_owned(), Status::Blocked, summary));
    }
    lines
}

fn line(ledger: &Ledger, record: &Record) -> Line {
    let status = match record.status {
        Outcome::Verified | Outcome::Passed | Outcome::PendingReview | Outcome::NeedsCheck => Status::Completed,
        Outcome::Failed => Status::Failed,
        Outcome::InvalidExecution => Status::Blocked,
    };
    let (case, evidence) = (&ledger.cases[record.case], record.evidence.as_ref());
    let lane = ledger.lanes.iter().find(|lane| lane.lane_id == record.lane_id);
    let facts = [
        ("Request", record.request.to_string()),
        ("Change", case.change.clone()),
        ("Expected", case.expected.clone()),
        ("Criteria", case.criteria.join(", ")),
        ("Source", format!("{}:{}", case.source.file, case.source.line)),
    ];
    let facts = (facts.into_iter().filter(|(_, value)| !value.is_empty()))
        .chain(evidence.iter().flat_map(|own| &own.doubts).map(|doubt| ("Doubt", doubt.to_string())))
        .chain(record.precheck.iter().map(|comparison| ("Screenshot", comparison.to_string())))
        .chain(evidence.map(|own| ("Task", own.task_id.to_string())));
    let unmodified = lane.and_then(|lane| lane.baseline.as_ref()?.screenshot.as_ref());
    let pictures = [("Unmodified", unmodified), ("Changed", record.screenshot())].into_iter();
    let span = evidence.and_then(|own| own.span);
    let line = Line::new(case.name.clone(), status, format!("{} {}: {}", record.id, record.status, record.said()));
    Line {
        outcome: if record.status == Outcome::Verified { report::Outcome::Verified } else { line.outcome },
        source: Some(case.source.file.clone()),
        asked_for: record.lane_id.clone(),
        devices: lane.and_then(|lane| lane.device.clone()).unwrap_or_default(),
        task_ids: Vec::from_iter(evidence.map(|own| own.task_id.clone())),
        duration_ms: span.and_then(|(start, end)| end.duration_since(start).as_millis().try_into().ok()).unwrap_or(0),
        span,
        facts: facts.map(|(name, value)| (name.to_owned(), value)).collect(),
        pictures: pictures.filter_map(|(caption, own)| Some((caption.to_owned(), own?.file.clone()))).collect(),
        ..line
    }
}

fn response(hit: &Exchange, folder: &Folder) -> Vec<(String, String)> {
    let shown = |value: &Option<Value>| value.as_ref().map_or("(none)".to_owned(), Value::to_string);
    let changes =
        hit.changes.iter().map(|own| (own.path.clone(), format!("{} → {}", shown(&own.before), shown(&own.after))));
    let body = super::body(hit, folder).map(|body| ("Body".to_owned(), bounded(body, LONGEST_BODY).to_string()));
    [("Changed response".to_owned(), hit.to_string())].into_iter().chain(changes).chain(body).collect()
}

fn notes(ledger: &Ledger) -> Vec<String> {
    let (id, workspace, status) = (&ledger.session_id, &ledger.workspace, ledger.status());
    let gate = if ledger.issues.is_empty() { "passed" } else { "not passed" };
    let first = format!("{status}: {} (run {id}, workspace {workspace}, integrity gate {gate})", ledger.tally());
    let evidence = ledger.records.iter().flat_map(|record| &record.evidence);
    let limitations: BTreeSet<String> = evidence.flat_map(|own| own.limitations.clone()).collect();
    let warnings = ledger.reminder().into_iter().chain(ledger.warnings.iter().cloned());
    [first].into_iter().chain(troubles(ledger)).chain(warnings).chain(limitations).collect()
}

fn troubles(ledger: &Ledger) -> impl Iterator<Item = String> {
    let halts = ledger.lanes.iter().flat_map(|lane| &lane.halted).chain(ledger.not_ready());
    let issues = ledger.issues.iter().map(|issue| format!("{}: {}", issue.code, issue.message));
    halts.map(|error| error.message.clone()).chain(issues)
}

/// The page shows this much; `modified_responses.json` has all.
const MOST_RESPONSES: usize = 3;
const LONGEST_BODY: usize = 32 << 10;

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::ledger::Phase;

    /// How many test cases there are, and how many of them fail.
    fn counts(status: Outcome, phase: Phase) -> (usize, usize) {
        let case = json!({
            "rule_id": "1", "name": "n", "feature": "", "request": {"path": "/cart"}, "change": "", "mutations": [],
            "expected": "", "criteria": [], "source": {"file": "cases.md", "line": 1, "quote": ""},
        });
        let case: ledger::Entry = serde_json::from_value(case).unwrap();
        let xml = junit(&Ledger {
            session_id: "20260101-000000000-0000".to_owned(),
            phase,
            lanes: serde_json::from_value(json!([{"lane_id": "mock", "target": "mock", "app_id": "a.b"}])).unwrap(),
            records: vec![Record { status, ..Record::invalid(0, "mock", &case.request, "", String::new()) }],
            cases: vec![case],
            ..Ledger::default()
        });
        (xml.matches("<testcase ").count(), xml.matches("<failure ").count())
    }

    #[test]
    fn only_a_verified_record_passes_and_a_run_that_is_not_verified_has_a_failure() {
        use Outcome::{Failed, InvalidExecution, NeedsCheck, Passed, PendingReview, Verified};
        assert_eq!(counts(Verified, Phase::Finished), (1, 0));
        assert_eq!(counts(Verified, Phase::Interrupted), (2, 1));
        for status in [Passed, Failed, PendingReview, NeedsCheck, InvalidExecution] {
            assert_eq!(counts(status, Phase::Finished), (1, 1), "{status}");
        }
    }
}
