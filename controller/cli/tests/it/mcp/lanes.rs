//! The tools that run and review response tests.

use serde_json::{Value, json};

use super::{assistant::Assistant, with};
use crate::{
    harness::{items, text},
    lanes::{FOR_REVIEW, HOLDS, Shop, records},
};

fn assistant(shop: &Shop) -> Assistant {
    Assistant::start(&mut shop.lab.command(&["mcp", "--tools", "all", "--allow-dir", "."]), "2025-11-25", json!({}))
}

/// As a client of autodevice-mcp would write them, but for the step that opens the page.
fn arguments(shop: &Shop, more: Value) -> Value {
    let own = json!({
        "app_id": "shop", "case_file": "cases.md", "target": "mock", "target_app_package": "dev.tapproof.demo",
        "navigation_path": [{"action": "launch_app"}, {"open_url": shop.url()}], "target_page_assertions": ["Basket"],
        "request_trigger_path": [{"locator": {"resource_id": "data.reload"}}], "ios_udid": "",
    });
    with(own, more)
}

#[test]
fn an_assistant_prepares_runs_looks_and_reviews_but_only_the_operator_approves() {
    let shop = Shop::new(1, &[HOLDS, FOR_REVIEW]);
    shop.lab.set("policy.privileged", json!("approve"));
    let mut assistant = assistant(&shop);
    assert_eq!(assistant.ok("preflight", json!({"targets": ["mock"]}))["ok"], true);
    assert_eq!(assistant.ok("preflight", json!({"targets": ["mock", "ios"]}))["ok"], false);
    assert_eq!(assistant.ok("prepare_run", arguments(&shop, json!({})))["ready"], true);
    for (more, why) in [
        (json!({"targets": ["web"]}), "conflict"),
        (json!({"vision_command": "ls"}), "has no argument"),
        (json!({"request_trigger_path": [{"action": "shake"}]}), "unknown action"),
    ] {
        let refusal = assistant.call("run_cases", arguments(&shop, more)).refusal();
        assert!(refusal.contains(why), "{refusal}");
    }
    assert!(shop.lab.tasks().is_empty() && shop.lab.acts("mock-device-1").is_empty());

    let run = assistant.ok("run_cases", arguments(&shop, json!({})));
    assert_eq!(run["status"], "awaiting_approval");
    shop.lab.json(&["approve", text(&run["active_tasks"][0])]);
    let id = &run["session_id"];
    let run = assistant.ok("runtime_status", json!({"session_id": id, "wait_ms": 120_000}));
    assert_eq!(records(&run), ["1-mock verified", "2-mock pending_review"]);
    let look = assistant.call("runtime_status", json!({"session_id": id, "id": "2-mock"})).succeeds();
    assert_eq!(items(&look.0["content"]).iter().filter(|block| block["type"] == "image").count(), 2);

    let review = |status: &str| json!({"session_id": id, "reviews": [{"run_id": "2-mock", "status": status}]});
    assert!(assistant.call("submit_review", review("verified")).refusal().contains("cannot say `verified`"));
    assert_eq!(assistant.ok("submit_review", review("passed"))["status"], "reviewed");
    assert_eq!(assistant.ok("runtime_status", json!({}))["runs"][0]["tally"], "1 verified, 1 passed");
}

#[test]
fn a_run_outlives_its_server_and_gives_its_device_back_when_cancelled() {
    let shop = Shop::new(1, &[HOLDS]);
    let mut assistant = assistant(&shop);
    let endless = json!({"request_trigger_path": [{"action": "sleep", "seconds": 280}], "wait_ms": 0});
    assert_eq!(assistant.ok("run_cases", arguments(&shop, endless))["status"], "running");
    crate::harness::eventually("the lane is on its way", || (shop.lab.acts("mock-device-1").len() > 2).then_some(()));
    assistant.leave();
    assert_eq!(shop.lab.run(&["cases", "review", "--json"]).exits(5).json()["status"], "running");
    shop.lab.json(&["suite", "cancel", "latest"]);
    assert_eq!(shop.lab.run(&["cases", "review", "--json"]).exits(5).json()["status"], "interrupted");
    crate::harness::eventually("the device is free", || {
        (shop.lab.json(&["devices"])["devices"][0]["status"] == "ready").then_some(())
    });
}
