//! The ways in which a phone's screen can hide that a deletion failed, each beside its honest twin. Every rig has the
//! page, which `adapters/driver/rig/inbox.py` describes.

use serde_json::{Value, json};

use crate::harness::{Finished, items};

/// `run` gives the rig's Inbox a behaviour, and runs the plan with `--json`.
pub(crate) fn only_a_real_deletion_is_verified(platform: &str, mut run: impl FnMut(&str, Value) -> Finished) {
    let (gone, told) = (json!({"text_absent": "Invoice 2"}), json!({"text_seen": "Deleted"}));
    for (behaviour, confirms, criterion, outcome) in [
        ("spinning", false, &gone, "busy"),
        ("spins", false, &gone, "verified"),
        ("asks", false, &gone, "hidden_tree"),
        ("asks", true, &gone, "verified"),
        ("blank", false, &gone, "unread_area"),
        ("page", false, &gone, "verified"),
        ("moves", false, &gone, "failed"),
        ("deletes", false, &gone, "verified"),
        ("overhears", false, &told, "failed"),
        ("announces", false, &told, "verified"),
    ] {
        // The stock path sees no toasts at all.
        if platform == "android, stock" && behaviour == "announces" {
            continue;
        }
        let mut steps = vec![json!("launch_app"), json!({"tap": "Inbox"}), json!({"tap": "Delete"})];
        steps.extend(confirms.then(|| json!({"tap": "Confirm"})));
        // What never comes true is waited for to the end.
        let timeout_ms = if outcome == "verified" { 60_000 } else { 2_000 };
        steps.push(json!({"expect": {"criteria": [criterion], "timeout_ms": timeout_ms}}));
        let finished = run(behaviour, json!({"app_id": "dev.tapproof.demo", "timeout_ms": 60_000, "steps": steps}));
        let result = finished.json();
        let got = match result["status"].as_str() {
            _ if result["verified"] == true => &json!("verified"),
            Some("completed") => &items(&result["doubts"])[0]["kind"],
            _ => &result["status"],
        };
        assert_eq!(got, outcome, "{platform}, {behaviour}: {result}");
        assert_eq!(result["steps"][2]["status"], "executed", "{platform}, {behaviour}: {result}");
    }
}
