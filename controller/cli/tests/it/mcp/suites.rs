//! The tools that start a suite and read its summary.

use serde_json::json;

use super::assistant::Assistant;
use crate::harness::{Lab, endless, failing, items, passing, plan, text};

fn assistant(lab: &Lab) -> Assistant {
    Assistant::start(&mut lab.command(&["mcp", "--allow-dir", "plans"]), "2025-11-25", json!({}))
}

#[test]
fn a_suite_outlives_its_assistant_and_its_summary_groups_the_failures() {
    let lab = Lab::new();
    for (name, plan) in [("a", passing()), ("b", failing()), ("c", failing())] {
        lab.write(&format!("plans/smoke/{name}.yaml"), &plan);
    }
    let mut first = assistant(&lab);
    let started = first.ok("run_suite", json!({"paths": ["smoke"], "wait_ms": 0, "idempotency_key": "k"}));
    first.leave();
    let mut second = assistant(&lab);
    let suite = second.ok("get_suite", json!({"suite_id": started["suite_id"], "wait_ms": 40_000}));
    assert_eq!(
        (&suite["verified"], &suite["counts"]),
        (&json!(false), &json!({"failed": 2, "verified": 1})),
        "{suite}"
    );
    assert_eq!(
        Vec::from_iter(items(&suite["need_attention"]).iter().map(|own| text(&own["source"]))),
        ["smoke/b.yaml", "smoke/c.yaml"]
    );
    assert_eq!(suite["causes"][0]["plans"], 2);

    let again = second.ok("run_suite", json!({"paths": ["smoke"], "wait_ms": 40_000, "idempotency_key": "k"}));
    assert_eq!((&again["counts"], lab.tasks().len()), (&suite["counts"], 3), "{again}");
    assert_eq!(second.ok("run_suite", json!({"paths": ["smoke/a.yaml"], "wait_ms": 40_000}))["verified"], true);
}

#[test]
fn an_assistant_reads_only_the_allowed_folders_approves_nothing_and_can_cancel() {
    let lab = Lab::new();
    lab.write("outside/a.yaml", &passing());
    lab.write("plans/pay.yaml", &plan(&["tap: {id: home.settings, risk: external_side_effect}"], "Dark mode"));
    lab.write("plans/long.yaml", &endless());
    std::fs::create_dir(lab.path("plans/linked")).unwrap();
    std::os::unix::fs::symlink(lab.path("outside/a.yaml"), lab.path("plans/linked/a.yaml")).unwrap();
    let mut assistant = assistant(&lab);
    for path in ["../outside", "../outside/a.yaml", "linked"] {
        let refusal = assistant.call("run_suite", json!({"paths": [path]})).refusal();
        assert!(refusal.contains("outside the folders"), "{refusal}");
    }
    let asking = assistant.ok("run_suite", json!({"paths": ["pay.yaml"], "wait_ms": 40_000}));
    assert_eq!(asking["need_attention"][0]["status"], "awaiting_approval", "{asking}");
    assert_eq!(assistant.ok("cancel_task", json!({"task_id": asking["suite_id"]}))["cancelled"], true);
    assert!(lab.acts("mock-device-1").is_empty());
}
