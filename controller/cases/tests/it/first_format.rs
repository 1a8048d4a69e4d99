//! A workspace and a run as version 0.1.0 wrote them. Later versions must read them; never write them again.

use std::{fs, path::Path, process::Command};

use serde_json::{Value, json};
use tapproof_cases::{
    case::Case,
    ledger::{Runs, Status},
    workspace::Workspace,
};
use tapproof_config::Home;

use crate::{extract, home};

fn first_format() -> (tempfile::TempDir, Home) {
    let ((scratch, home), stored) = (home(), Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/format-1"));
    let mut copy = Command::new("cp");
    copy.arg("-R").args([stored.join("workspaces"), stored.join("runs")]).arg(home.path());
    assert!(copy.status().unwrap().success());
    (scratch, home)
}

/// Only the folder of its case file was changed.
#[test]
fn a_workspace_of_the_first_format_keeps_its_ids_and_overrides_when_its_file_is_read_again() {
    let (_scratch, home) = first_format();
    let workspace = Workspace::open(&home, "shop").unwrap();
    let stored = workspace.cases().unwrap();
    let line = |case: &Case| format!("{} {}, criteria: {}", case.id, case.effects, case.criteria.len());
    assert_eq!(
        Vec::from_iter(stored.iter().map(line)),
        [
            "d41093f5037d total null, criteria: 1",
            "a0099aa97006 title missing, criteria: 0",
            "d9496b570c6a status 503, criteria: 0",
            "8e245a1e8947 price set 0, criteria: 1",
        ]
    );
    assert_eq!(
        json!(stored[0].intercept(&stored[0].request)),
        json!({"url": "shop.test/cart.json", "method": "GET", "body": {"data": {}}, "changes": [
            {"path": "data", "action": "merge", "value": {"n": 1}},
            {"path": "total", "action": "upsert", "value": 1},
            {"path": "total", "action": "null"},
        ]})
    );

    workspace.import(&extract("cart.md", include_str!("../format-1/cart.md"))).unwrap();
    assert_eq!(workspace.cases().unwrap(), stored);
    let known = workspace.knowledge().unwrap();
    assert_eq!((known.paths[0].page.name.as_str(), known.paths[0].steps.len()), ("Cart", 1));
    assert_eq!((known.aliases[0].alias.as_str(), known.aliases[0].field.as_str()), ("price", "data.price"));
}

/// Of its bundle, two files and the records' screenshots are kept.
#[test]
fn a_run_of_the_first_format_keeps_its_review_and_gives_its_bundle_again() {
    let (_scratch, home) = first_format();
    let runs = Runs::of(&home);
    let run = runs.read("latest").unwrap();
    assert_eq!((run.status(), run.tally().as_str()), (Status::Reviewed, "1 verified, 1 passed"));
    assert_eq!(run.records[1].said(), "passed by cli: only the title is gone");
    runs.screenshot(&run, "screenshots/2-mock.jpg").unwrap();

    let read =
        |file: &str| -> Value { serde_json::from_slice(&fs::read(runs.report_dir(&run).join(file)).unwrap()).unwrap() };
    let bundle = || [read("summary.json"), read("modified_responses.json")[1].take()];
    let stored = bundle();
    assert_eq!(runs.review("latest", &[], "cli").unwrap().status(), Status::Reviewed);
    for (then, now) in stored.iter().zip(bundle()) {
        for (field, value) in then.as_object().unwrap() {
            assert_eq!(now.get(field), Some(value), "{field}");
        }
    }
}
