//! A run's bundle: nine files and the screenshots, written whole when the run ends and again after each review.
//! The files have autodevice-mcp's names and fields, so that what reads its bundles reads these.

mod gate;
mod lines;
mod precheck;

use jiff::Timestamp;
use serde_json::{Value, json};
use tapproof_plan::traffic::{Address, Exchange};
use tapproof_types::{error::Error, ids::Digest};

pub use self::lines::junit;
pub(crate) use self::precheck::precheck;
use crate::{
    joined,
    ledger::{Folder, Ledger, Record},
};

pub(crate) const FILES: [&str; 9] = [
    "summary.json",
    "runs.json",
    "modified_responses.json",
    "trace.json",
    "mitmproxy_events.jsonl",
    "execution_events.jsonl",
    "report.md",
    "index.html",
    "manifest.json",
];

/// Puts the run through the integrity gate, writes its bundle, and saves it.
pub(crate) fn publish(ledger: &mut Ledger, folder: &Folder) -> Result<(), Error> {
    ledger.issues = gate::inspect(ledger, folder);
    let (summary, traffic) = (ledger.summary(), traffic(ledger));
    let runs: Vec<Value> = ledger.records.iter().map(|record| run(ledger, record)).collect();
    let events: Vec<Value> = ledger.events.iter().map(|event| of_run(ledger, json!(event))).collect();
    let (hits, responses): (Vec<Value>, Vec<Value>) =
        ledger.records.iter().flat_map(|record| hits(ledger, record, folder)).unzip();
    let trace = json!({"events": traffic, "execution_events": events, "hits": hits, "modified_responses": responses});
    let pretty = |value: Value| format!("{value:#}\n");
    let lines = |rows: &[Value]| rows.iter().map(|row| format!("{row}\n")).collect::<String>();
    let contents = [
        pretty(summary.clone()),
        pretty(runs.into()),
        pretty(responses.into()),
        pretty(trace),
        lines(&traffic),
        lines(&events),
        lines::markdown(ledger),
        lines::html(ledger, folder),
    ];
    let mut digests = json!({});
    for (file, content) in FILES.into_iter().zip(contents) {
        folder.put(file, content.as_bytes())?;
        digests[file] = json!(Digest::of(content.as_bytes()));
    }
    ledger.pictures().for_each(|picture| digests[&picture.file] = json!(picture.sha256));
    let reminder = ledger.reminder();
    let manifest = json!({
        "session_id": ledger.session_id, "generated_at": Timestamp::now(), "files": FILES,
        "screenshots": ledger.pictures().map(|picture| picture.file.as_str()).collect::<Value>(),
        "sha256": digests, "integrity": summary["integrity"],
        "manual_proxy_action": {"required": reminder.is_some(), "reminder": reminder, "devices": ledger.left_changed},
    });
    folder.put(FILES[8], pretty(manifest).as_bytes())?;
    // Last, so that whoever reads that the run is over finds its bundle.
    folder.save(ledger)
}

/// The JSON that the device got, or a marker with its size and hash.
fn body(exchange: &Exchange, folder: &Folder) -> Option<Value> {
    serde_json::from_slice(&folder.body(&exchange.body.as_ref()?.digest)?).ok()
}

fn run(ledger: &Ledger, record: &Record) -> Value {
    let (entry, review) = (&ledger.cases[record.case], record.reviews.last());
    let lane = ledger.lanes.iter().find(|lane| lane.lane_id == record.lane_id);
    let (target, task_id) = (lane.map(|lane| lane.target), record.evidence.as_ref().map(|own| &own.task_id));
    let baseline = lane.and_then(|lane| lane.baseline.as_ref()?.screenshot.as_ref());
    let mut gate = json!(record.gate);
    gate["hit"] = record.hits().next().is_some().into();
    gate["stage"] = if task_id.is_some() { "sealed" } else { "not_run" }.into();
    json!({
        "id": record.id, "session_id": ledger.session_id, "target": target, "rule_id": entry.rule_id,
        "case_name": entry.name, "api": record.request.path, "host": record.request.host,
        "method": record.request.method, "mutations": entry.mutations, "expected": entry.expected,
        "criteria": entry.criteria, "source_feature": entry.feature, "source_file": entry.source.file,
        "source_line": entry.source.line, "status": record.status, "reason": record.reason,
        "screenshot": record.screenshot().map(|picture| &picture.file),
        "screenshots": baseline.into_iter().chain(record.screenshot()).map(|own| own.file.as_str()).collect::<Value>(),
        "evidence": {
            "task_id": task_id, "doubts": record.evidence.as_ref().map(|own| &own.doubts),
            "limitations": record.evidence.as_ref().map(|own| &own.limitations),
        },
        "execution_gate": gate,
        "traceability": {
            "lane_id": record.lane_id, "target": target, "device": lane.and_then(|lane| lane.device.as_ref()),
            "rule_id": entry.rule_id, "case_id": entry.rule_id, "activation_id": task_id,
            "client_ip": record.hits().next().map(|hit| &hit.client),
        },
        "review_note": review.map_or("", |review| &review.review_note),
        "visual_precheck": {"final_decision": false, "comparisons": record.precheck},
        "visual_review": review, "reviews": record.reviews,
        "created_at": record.created_at, "reviewed_at": review.map(|review| review.reviewed_at),
    })
}

/// Each changed response of a record: its row among the hits, and its row among the responses.
fn hits(ledger: &Ledger, record: &Record, folder: &Folder) -> Vec<(Value, Value)> {
    let rows = |(sequence, exchange): (usize, &Exchange)| {
        let (id, shared) =
            (format!("{}-{sequence}", record.id), request(ledger, &record.lane_id, Some(record), exchange));
        let (patches, mutations): (Vec<_>, Vec<_>) = exchange.changes.iter().partition(|own| own.action.creates());
        let hit = json!({
            "api": record.request.path, "request_count": record.gate.request_count,
            "change_applied": record.gate.change_applied, "modified_response_id": id,
            "modified_response_sequence": sequence, "patch_evidence": patches, "mutation_evidence": mutations,
        });
        let response = json!({
            "id": id, "sequence": sequence, "server_status_code": exchange.server_status, "dropped": exchange.dropped,
            "delayed_ms": exchange.delayed_ms, "modified_response": body(exchange, folder),
            "recorded_at": record.created_at,
        });
        (joined(shared.clone(), hit), joined(shared, response))
    };
    (1..).zip(record.hits()).map(rows).collect()
}

/// Every request that was recorded, those of the unmodified runs first.
fn traffic(ledger: &Ledger) -> Vec<Value> {
    let baselines = ledger.lanes.iter().map(|lane| (&lane.lane_id, None, &lane.baseline));
    let cases = ledger.records.iter().map(|record| (&record.lane_id, Some(record), &record.evidence));
    let mut rows = Vec::new();
    for (lane_id, record, evidence) in baselines.chain(cases) {
        for exchange in evidence.iter().flat_map(|own| &own.exchanges) {
            let unapplied = exchange.changes.iter().find(|change| !change.applied).and_then(|change| change.reason);
            let reason = exchange.fault.as_ref().map(ToString::to_string).or(unapplied.map(|own| own.to_string()));
            let own = json!({
                "event": "response", "node_clock_ms": exchange.requested_ms, "mutated": exchange.is_changed(),
                "reason": reason,
            });
            rows.push(joined(own, request(ledger, lane_id, record, exchange)));
        }
    }
    rows
}

/// What ties a request to its lane, case and task.
fn request(ledger: &Ledger, lane_id: &str, record: Option<&Record>, exchange: &Exchange) -> Value {
    let row = json!({
        "lane_id": lane_id, "rule_id": record.map(|record| &ledger.cases[record.case].rule_id),
        "activation_id": record.and_then(|record| Some(&record.evidence.as_ref()?.task_id)),
        "client_ip": exchange.client, "method": exchange.method, "url": exchange.url,
        "path": Address::parse(&exchange.url).map(|address| address.path), "status_code": exchange.status,
    });
    of_run(ledger, row)
}

fn of_run(ledger: &Ledger, row: Value) -> Value {
    joined(json!({"session_id": ledger.session_id}), row)
}
