//! A run as JSON, for `--json`, the tools, the console and the bundle.

use serde_json::{Value, json};
use tapproof_types::ids::TaskId;

use super::{Ledger, Outcome, Phase, Picture, Record, Status};

impl Ledger {
    /// The whole run, with a row for each case and in it a cell for each lane. Responses are left to the bundle.
    pub fn view(&self) -> Value {
        let lanes = self.lanes.iter().map(|lane| {
            let baseline = lane.baseline.as_ref();
            json!({
                "lane_id": lane.lane_id, "target": lane.target, "device": lane.device, "app_id": lane.app_id,
                "task_id": baseline.map(|own| &own.task_id),
                "screenshot": baseline.and_then(|own| Some(&own.screenshot.as_ref()?.file)),
                "halted": lane.halted,
            })
        });
        let cases = self.cases.iter().enumerate().map(|(case, entry)| {
            json!({
                "rule_id": entry.rule_id, "case_name": entry.name, "status": self.status_of(case),
                "request": entry.request.to_string(), "change": entry.change, "expected": entry.expected,
                "criteria": entry.criteria, "source": format!("{}:{}", entry.source.file, entry.source.line),
                "runs": self.lanes.iter().filter_map(|lane| self.record(case, lane)).map(cell).collect::<Value>(),
            })
        });
        let status = self.status();
        json!({
            "ok": matches!(status, Status::Verified | Status::Reviewed),
            "status": status,
            "verified": status == Status::Verified,
            "execution_ok": self.phase == Phase::Finished && self.count(Outcome::InvalidExecution) == 0,
            "session_id": self.session_id,
            "workspace": self.workspace,
            "created_at": self.created_at,
            "error": self.not_ready(),
            "next": self.next(),
            "active_tasks": self.active_tasks(),
            "summary": self.summary(),
            "lanes": lanes.collect::<Value>(),
            "cases": cases.collect::<Value>(),
            "warnings": self.warnings,
            "proxy_reminder": self.reminder(),
        })
    }

    /// `summary.json`
    pub fn summary(&self) -> Value {
        let integrity = self.is_over().then(|| {
            json!({
                "status": if self.issues.is_empty() && self.phase == Phase::Finished { "passed" } else { "failed" },
                "issues": self.issues,
                "execution_event_count": self.events.len(),
                "modified_response_count": self.records.iter().flat_map(Record::hits).count(),
            })
        });
        let mut summary =
            json!({"session_id": self.session_id, "status": self.status(), "records": self.records.len()});
        for outcome in OUTCOMES {
            summary[outcome.to_string()] = self.count(outcome).into();
        }
        (summary["screenshots"], summary["integrity"]) = (self.pictures().count().into(), json!(integrity));
        summary
    }

    /// `2 verified, 1 failed`
    pub fn tally(&self) -> String {
        let counts = OUTCOMES.into_iter().map(|outcome| (self.count(outcome), outcome)).filter(|(count, _)| *count > 0);
        counts.map(|(count, outcome)| format!("{count} {outcome}")).collect::<Vec<_>>().join(", ")
    }

    pub(crate) fn pictures(&self) -> impl Iterator<Item = &Picture> {
        let baselines = self.lanes.iter().filter_map(|lane| lane.baseline.as_ref()?.screenshot.as_ref());
        baselines.chain(self.records.iter().filter_map(Record::screenshot))
    }

    fn count(&self, outcome: Outcome) -> usize {
        self.records.iter().filter(|record| record.status == outcome).count()
    }

    fn active_tasks(&self) -> Vec<&TaskId> {
        let mut active = Vec::new();
        for (event, task) in self.events.iter().filter_map(|own| Some((&own.event, own.task_id.as_ref()?))) {
            active.retain(|other| *other != task);
            active.extend((event == "stage_started" && !self.is_over()).then_some(task));
        }
        active
    }

    /// What the run is waiting for somebody to do.
    fn next(&self) -> Option<String> {
        let Phase::AwaitingApproval(task) = &self.phase else { return None };
        Some(format!("the operator answers with `tapproof approve {task}` or in the console, once for the whole run"))
    }
}

fn cell(record: &Record) -> Value {
    json!({
        "id": record.id, "lane_id": record.lane_id, "status": record.status, "said": record.said(),
        "failure": record.gate.failure,
        "request": record.request.to_string(),
        "reviewable": record.is_reviewable(),
        "task_id": record.evidence.as_ref().map(|own| &own.task_id),
        "screenshot": record.screenshot().map(|picture| &picture.file),
        "hit": record.hits().next().map(ToString::to_string),
        "visual_precheck": record.precheck.iter().map(ToString::to_string).collect::<Value>(),
    })
}

const OUTCOMES: [Outcome; 6] = [
    Outcome::Verified,
    Outcome::Passed,
    Outcome::Failed,
    Outcome::PendingReview,
    Outcome::NeedsCheck,
    Outcome::InvalidExecution,
];
