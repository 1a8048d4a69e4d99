//! `report.md`: a row for each case, a column for each lane, and then whatever needs attention.

use tapproof_store::report::markdown_text as text;

use crate::ledger::{Ledger, Outcome, Record};

pub(super) fn report(ledger: &Ledger) -> String {
    let row = |cells: Vec<String>| format!("| {} |", cells.join(" | "));
    let lanes = ledger.lanes.iter().map(|lane| text(&lane.lane_id));
    let head: Vec<String> = ["#", "case", "change", "expected"]
        .map(str::to_owned)
        .into_iter()
        .chain(lanes)
        .chain(["status".into()])
        .collect();
    let mut table = vec![row(head.clone()), row(vec!["---".to_owned(); head.len()])];
    for (case, entry) in ledger.cases.iter().enumerate() {
        let change = format!("{}: {}", entry.request, entry.change);
        let cells =
            ledger.lanes.iter().filter_map(|lane| ledger.record(case, lane)).map(|own| match own.screenshot() {
                Some(picture) => format!("[{}]({})", own.status, picture.file),
                None => own.status.to_string(),
            });
        let about = [(case + 1).to_string(), text(&entry.name), text(&change), text(&entry.expected)];
        table.push(row(about.into_iter().chain(cells).chain([ledger.status_of(case).to_string()]).collect()));
    }
    let is_noted = |own: &&Record| !matches!(own.status, Outcome::Verified | Outcome::PendingReview);
    let notes = ledger.records.iter().filter(is_noted).map(|record| format!("{}: {}", record.id, record.said()));
    let issues = ledger.issues.iter().map(|issue| format!("{}: {}", issue.code, issue.message));
    let errors = ledger.not_ready().map(ToString::to_string);
    let blocks = [
        format!("# Response tests: {}", ledger.status()),
        format!("Run {} in the workspace {}: {}.", ledger.session_id, text(&ledger.workspace), ledger.tally()),
        table.join("\n"),
        section("Notes", errors.into_iter().chain(ledger.reminder()).chain(notes)),
        section("Integrity issues", issues),
    ];
    blocks.into_iter().filter(|block| !block.is_empty()).collect::<Vec<_>>().join("\n\n") + "\n"
}

fn section(title: &str, items: impl Iterator<Item = String>) -> String {
    let items: String = items.map(|item| format!("\n- {}", text(&item))).collect();
    if items.is_empty() { items } else { format!("## {title}\n{items}") }
}
