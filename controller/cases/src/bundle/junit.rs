//! A run as JUnit: a test case for each record, which passes only if the record is verified.
//!
//! A record's own task cannot speak for it, since that is verified also where the case still needs a review. So each
//! record is given to the report as a task that stands in for it.

use jiff::Timestamp;
use tapproof_plan::Plan;
use tapproof_protocol::task::{Metrics, TaskRecord, TaskResult};
use tapproof_store::report::{self, Entry};
use tapproof_types::{ids::TaskId, status::Status};

use crate::ledger::{self, Ledger, Outcome, Record};

pub fn junit(ledger: &Ledger) -> String {
    let mut tasks: Vec<TaskRecord> = ledger.records.iter().map(|record| of_record(ledger, record)).collect();
    // The file must not be all green where the run is not.
    let status = ledger.status();
    if status != ledger::Status::Verified && ledger.records.iter().all(|record| record.status == Outcome::Verified) {
        let halts =
            ledger.lanes.iter().flat_map(|lane| &lane.halted).chain(ledger.not_ready()).map(|error| &error.message);
        let reasons = halts.chain(ledger.issues.iter().map(|issue| &issue.message));
        let summary = reasons.fold(status.to_string(), |said, reason| format!("{said}; {reason}"));
        tasks.push(stand_in(ledger, None, "The run as a whole", Status::Blocked, false, summary));
    }
    report::junit(&tasks.into_iter().map(Entry::from).collect::<Vec<_>>())
}

fn of_record(ledger: &Ledger, record: &Record) -> TaskRecord {
    let (status, verified) = match record.status {
        Outcome::Verified => (Status::Completed, true),
        Outcome::Passed | Outcome::PendingReview | Outcome::NeedsCheck => (Status::Completed, false),
        Outcome::Failed => (Status::Failed, false),
        Outcome::InvalidExecution => (Status::Blocked, false),
    };
    let (case, task_id) = (&ledger.cases[record.case], record.evidence.as_ref().map(|own| &own.task_id));
    let summary = format!("{} {}: {}", record.id, record.status, record.said());
    let mut task = stand_in(ledger, task_id, &case.name, status, verified, summary);
    if let Some((result, evidence)) = task.result.as_mut().zip(record.evidence.as_ref()) {
        result.doubts.clone_from(&evidence.doubts);
    }
    // The report tells cases of one name apart by this.
    task.spec.device_id = Some(record.lane_id.clone());
    task.source = Some(case.source.file.clone());
    task
}

/// What had no task of its own names the one that prepared the lanes, or failing that the run.
fn stand_in(
    ledger: &Ledger,
    own: Option<&TaskId>,
    name: &str,
    status: Status,
    verified: bool,
    summary: String,
) -> TaskRecord {
    let first = ledger.events.iter().find_map(|event| event.task_id.as_ref());
    let task_id: TaskId =
        own.or(first).cloned().unwrap_or_else(|| ledger.session_id.parse().expect("a run's id is a token"));
    let events = ledger.events.iter().filter(|event| own.is_some() && event.task_id.as_ref() == own);
    let times: Vec<Timestamp> = events.map(|event| event.event_at).collect();
    let [started_at, finished_at] = [times.first(), times.last()].map(|at| at.copied().unwrap_or(ledger.created_at));
    let duration_ms = u64::try_from(finished_at.duration_since(started_at).as_millis()).unwrap_or(0);
    let result = TaskResult {
        task_id: task_id.clone(),
        device_id: None,
        node: None,
        platform: None,
        status,
        verified,
        retried: false,
        goal: name.to_owned(),
        summary,
        steps: Vec::new(),
        assertions: Vec::new(),
        evidence: Vec::new(),
        doubts: Vec::new(),
        limitations: Vec::new(),
        error: None,
        dismissed: Vec::new(),
        captured: Default::default(),
        exchanges: Vec::new(),
        builds: Vec::new(),
        started_at,
        finished_at,
        metrics: Metrics { duration_ms, ..Metrics::default() },
        judge_version: 0,
        verdicts: None,
    };
    let plan = Plan { goal: name.to_owned(), ..Plan::default() };
    TaskRecord { status, result: Some(result), ..TaskRecord::new(task_id, plan, started_at) }
}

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
