//! `plan_task`.

use serde_json::json;

use super::{assistant::Assistant, with};
use crate::harness::{Lab, Line, Model, Provider, eventually, text};

#[test]
fn a_goal_needs_criteria_acts_once_for_a_key_and_comes_back_as_a_plan() {
    let proposal = json!({"reason": "it says so", "criteria": [{"kind": "text_present", "text": "Dark mode is On"}]});
    let script = [Line::Object(proposal), Line::tap("#home.settings"), Line::tap("#settings.dark_mode"), Line::done()];
    let model = Model::serve(Provider::OpenAi, script);
    let lab = Lab::new().with("planner.url", json!(model.url()));
    let mut assistant = Assistant::start(&mut lab.command(&["mcp", "--tools", "all"]), "2025-11-25", json!({}));
    let goal =
        |more| with(json!({"goal": "Turn on dark mode", "platform": "mock", "app_id": "dev.tapproof.demo"}), more);

    assert!(assistant.call("plan_task", goal(json!({}))).refusal().contains("dry_run"));
    assert!(assistant.call("plan_task", goal(json!({"secrets": ["BANK"]}))).refusal().contains("not offered"));
    let criteria = assistant.ok("plan_task", goal(json!({"dry_run": true})))["success_criteria"].take();
    assert!(lab.acts("mock-device-1").is_empty());

    let accepted = goal(json!({"success_criteria": criteria, "idempotency_key": "dark"}));
    let [verdict, again] = [(); 2].map(|()| assistant.ok("plan_task", accepted.clone()));
    assert_eq!((&verdict["verified"], &verdict["task_id"]), (&json!(true), &again["task_id"]));
    assert_eq!(lab.acts("mock-device-1").len(), 3);

    assistant.ok("run_task", json!({"platform": "mock", "steps": [{"wait": 1}], "release": true}));
    lab.write("dark.yaml", text(&verdict["plan"]));
    lab.run(&["run", "dark.yaml"]).exits(0);
}

#[test]
fn a_server_that_leaves_cancels_the_task_that_it_was_steering() {
    let model = Model::serve(Provider::OpenAi, [Line::Silence]);
    let lab = Lab::new().with("planner.url", json!(model.url()));
    let mut assistant = Assistant::start(&mut lab.command(&["mcp", "--tools", "all"]), "2025-11-25", json!({}));
    let goal = json!({
        "goal": "Turn on dark mode", "platform": "mock", "app_id": "dev.tapproof.demo", "wait_ms": 1,
        "success_criteria": [{"text_present": "Dark mode is On"}],
    });
    assistant.call("plan_task", goal);
    eventually("the model is asked", || model.requests().pop());
    assistant.leave();
    lab.await_task("cancelled");
}
