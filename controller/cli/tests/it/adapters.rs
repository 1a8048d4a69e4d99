//! Devices behind adapters, from the settings to a verdict.

use serde_json::{Value, json};

use crate::harness::{Dialer, Lab, items, text};

const EXAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/examples");
const FAULTY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/it/adapters/faulty.py");
const RUN: &[&str] = &["run", "--device", "example-1", "--app", "dev.tapproof.demo", "--step", "launch_app"];

pub(crate) fn with_adapter(command: Value) -> Lab {
    let lab = Lab::new().with("mock.devices", json!(0));
    for (key, value) in [
        ("command", command),
        ("platform", json!("mock")),
        ("dir", json!(lab.path(""))),
        ("env.PYTHONPATH", json!(EXAMPLES)),
    ] {
        lab.set(&format!("external.adapters.example-1.{key}"), value);
    }
    lab
}

fn with_fault(fault: &str) -> Lab {
    with_adapter(json!(["python3", "-B", FAULTY, fault]))
}

/// A task that an honest adapter would get verified.
fn leave_home(lab: &Lab, exit_code: i32) -> Value {
    let rest = ["--step", "tap: Settings", "--assert", "text_absent: Demo", "--json"];
    let result = lab.run(&[RUN, &rest].concat()).exits(exit_code).json();
    assert_eq!((&result["verified"], &*lab.read("acts")), (&json!(exit_code == 0), "launch_app\ntap\n"), "{result}");
    result
}

#[test]
#[ignore = "needs python3"]
fn the_example_joins_a_lab_through_a_remote_agent() {
    let node = with_adapter(json!(["python3", format!("{EXAMPLES}/adapter.py")]));
    let lab = Lab::new().with("mock.devices", json!(0));
    let _agent = lab.pair(&node, "rack", Dialer::Node, &["--platform", "mock"]);
    let rest = ["--step", "tap: Settings", "--step", "tap: Dark mode", "--assert-text", "Dark mode is On"];
    let result = lab.json(&[RUN, &rest].concat());
    assert_eq!((&result["verified"], &result["node"]), (&json!(true), &json!("rack")));
    assert!(items(&result["evidence"]).iter().any(|evidence| evidence["kind"] == "screenshot"), "{result}");
}

#[test]
#[ignore = "needs python3"]
fn an_adapter_that_never_tells_of_the_focus_can_still_type() {
    let typing = "input_text: {target: {id: settings.search}, text: 感冒}";
    let holds = "element_value_equals: {id: settings.search, value: 感冒}";
    let rest = ["--step", "tap: Settings", "--step", typing, "--assert", holds];
    assert_eq!(with_fault("knows no focus").json(&[RUN, &rest].concat())["verified"], true);
}

#[test]
#[ignore = "needs python3"]
fn an_adapter_that_lies_gets_no_task_verified() {
    leave_home(&with_fault("none"), 0);
    for (fault, words) in [
        ("replays", "replayed the observation"),
        ("is stale", "stale observation"),
        ("reads another device", "example-2"),
    ] {
        let result = leave_home(&with_fault(fault), 5);
        assert!(text(&result["error"]["message"]).contains(words), "{result}");
    }
}

#[test]
#[ignore = "needs python3"]
fn a_tree_that_is_cut_on_the_quiet_proves_no_absence() {
    let result = leave_home(&with_fault("cuts its tree"), 3);
    assert!(result["doubts"].to_string().contains("parents are missing"), "{result}");
}

#[test]
#[ignore = "needs python3"]
fn a_tap_whose_answer_is_lost_is_unknown_and_not_repeated() {
    for (fault, words) in [("dies", "closed its connection"), ("floods", "max_line_bytes"), ("hangs", "did not answer")]
    {
        let timeout = if fault == "hangs" { "8s" } else { "100s" };
        let result = leave_home(&with_fault(fault).with("external.action_timeout", json!(timeout)), 5);
        assert_eq!((&result["status"], &result["steps"][1]["status"]), (&json!("inconclusive"), &json!("unknown")));
        assert!(text(&result["error"]["message"]).contains(words), "{result}");
    }
}

#[test]
fn the_schema_has_every_methods_messages_and_the_plans() {
    let lab = Lab::new();
    lab.run(&["protocol", "schema"]).exits(0).says("methods: initialize, observe, act, logs, shutdown");
    let protocol = lab.json(&["protocol", "schema"]);
    assert_eq!(protocol["protocol_version"], "omnipilot.adapter/1");
    let messages = items(&protocol["methods"]).iter().flat_map(|method| [&method["params"], &method["result"]]);
    for name in messages.map(text).chain(["plan"]) {
        assert_eq!(protocol["schemas"][name]["type"], "object", "{name}");
    }
}
