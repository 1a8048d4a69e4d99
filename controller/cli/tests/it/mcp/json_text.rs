//! Lists, objects, numbers and flags that arrive as JSON text.

use serde_json::{Value, json};

use super::{assistant::Assistant, task, with};
use crate::harness::Lab;

/// Opening Settings shows "Dark mode" and "Dark mode is Off".
fn click(more: Value) -> (&'static str, Value) {
    let arguments = json!({"platform": "mock", "target": "Settings", "all": ["Dark mode"], "timeout_ms": 1500});
    ("click_and_assert", with(arguments, more))
}

fn run(steps: Value, criteria: Value) -> (&'static str, Value) {
    let arguments = task(json!([]), json!({"timeout_ms": 1500}));
    ("run_task", with(arguments, json!({"steps": steps, "success_criteria": criteria})))
}

fn spelt(value: Value) -> Value {
    value.to_string().into()
}

#[test]
fn json_text_gives_the_plan_that_it_spells_at_any_depth() {
    let lab = Lab::new();
    let mut assistant = Assistant::of(&lab);
    let mut plan_of = |(tool, arguments): (&str, Value)| {
        let task = assistant.ok(tool, with(arguments, json!({"wait_ms": "0"})))["task_id"].take();
        assistant.ok("cancel_task", json!({"task_id": task}));
        assistant.ok("get_task", json!({"task_id": task, "full": "true"}))["spec"].take()
    };
    let calls = |as_sent: fn(Value) -> Value| {
        let (tap, absent) =
            (json!({"tap": as_sent(json!({"id": "a", "near": as_sent(json!({"id": "b"}))}))}), json!(["A"]));
        let launch =
            json!({"launch_app": {"args": as_sent(json!([r#"{"a": 1}"#])), "env": as_sent(json!({"A": "[\"b\"]"}))}});
        let typing = json!({"input_text": {"text": r#"{"a": 1}"#, "clear_existing": as_sent(json!(true))}});
        let criterion = json!({"any_of": as_sent(json!([{"text_absent": as_sent(json!({"text": "[\"A\"]"}))}]))});
        let (tool, plan) = run(as_sent(json!([as_sent(tap), launch, typing])), json!([as_sent(criterion)]));
        let more = json!({"tags": as_sent(json!([2024])), "budgets": as_sent(json!({"max_steps": as_sent(json!(9))}))});
        [
            (tool, with(plan, more)),
            click(json!({"target": as_sent(json!({"id": "a"})), "absent": as_sent(as_sent(absent))})),
            click(json!({"absent": ["[Draft]", as_sent(json!({"id": "a"}))], "any": as_sent(json!(["A", "B"]))})),
        ]
    };
    for (plain, as_text) in calls(|value| value).into_iter().zip(calls(spelt)) {
        let plan = plan_of(plain);
        assert!(plan["steps"].is_array(), "{plan}");
        assert_eq!(plan_of(as_text), plan);
    }
}

#[test]
fn what_must_be_absent_is_looked_for_however_it_was_sent() {
    let lab = Lab::new();
    let mut assistant = Assistant::of(&lab);
    let patient = |(tool, arguments)| (tool, with(arguments, json!({"timeout_ms": "60000", "wait_ms": "120000"})));
    for ((tool, arguments), verified) in [
        (patient(click(json!({"target": spelt(json!({"text": "Settings"}))}))), true),
        (patient(run(spelt(json!([{"tap": "Settings"}])), spelt(json!([{"text_present": "Dark mode"}])))), true),
        (click(json!({"absent": ["Dark mode is Off"]})), false),
        (click(json!({"absent": spelt(json!(["Dark mode is Off"]))})), false),
    ] {
        assistant.ok("run_task", task(json!([]), json!({})));
        let verdict: Value = serde_json::from_str(assistant.call(tool, arguments).text()).unwrap();
        assert_eq!(verdict["verified"], verified, "{verdict}");
    }
}

#[test]
fn text_that_only_looks_like_json_is_refused_by_its_place() {
    let lab = Lab::new();
    let mut assistant = Assistant::start(&mut lab.command(&["mcp", "--tools", "all"]), "2025-11-25", json!({}));
    let lane = json!({"devices": [spelt(json!({"platform": "mock", "navigation_path": "[{'tap': 'A'}]"}))]});
    for ((tool, arguments), place) in [
        (click(json!({"absent": "['Busy']"})), "absent"),
        (click(json!({"absent": "[Busy]"})), "absent"),
        (click(json!({"absent": ["{id: busy}"]})), "absent[0]"),
        (run(json!("[{\"tap\": \"A\"}"), json!([])), "steps"),
        (run(json!([]), json!([{"element_absent": "{\"id\": "}])), "success_criteria[0].element_absent"),
        (("preflight", lane), "devices[0].navigation_path"),
        (("submit_review", json!({"session_id": "latest", "reviews": ["{\"id\""]})), "reviews[0]"),
    ] {
        let refusal = assistant.call(tool, arguments).refusal();
        assert!(refusal.starts_with(&format!("{place}: ")) && refusal.contains("looks like JSON"), "{refusal}");
    }
    let (tool, list_for_text) = run(json!([]), json!([{"text_absent": spelt(json!(["Busy"]))}]));
    assert!(assistant.call(tool, list_for_text).refusal().contains("found a list"));
    assert_eq!(lab.daemon(), None, "nothing was submitted");
}
