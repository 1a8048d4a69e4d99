//! `conformance` on the mock phone: here and on another node, under policy and leases, and replayed.

use serde_json::{Value, json};

use crate::harness::{Dialer, Lab, endless, items, passing, text};

const CHECK: &[&str] = &["conformance", "--platform", "mock"];

fn failures(report: &Value) -> Vec<&str> {
    items(&report["checks"])
        .iter()
        .filter(|check| check["outcome"] == "failed")
        .map(|check| text(&check["name"]))
        .collect()
}

#[test]
fn a_sound_device_is_certified_and_is_then_free() {
    let lab = Lab::new();
    lab.run(CHECK).exits(0).says("passed   a_tap_happens_once").says("0 failed, 0 skipped");
    lab.write("plan.yaml", &passing());
    lab.run(&["run", "plan.yaml", "--no-wait"]).exits(0);
}

#[test]
fn a_failed_check_exits_1_and_fails_again_from_its_transcript() {
    let lab = Lab::new().with("mock.faults", json!(["repeat on settings.dark_mode"]));
    let live = lab.run(&[CHECK, &["--transcript", "bug/phone.json", "--json"]].concat()).exits(1).json();
    assert_eq!((failures(&live), &live["passed"]), (vec!["a_tap_happens_once"], &json!(false)));
    let replayed = lab.run(&["conformance", "--replay", "bug/phone.json", "--json"]).exits(1).json();
    assert_eq!((failures(&replayed), &replayed["changed"]), (failures(&live), &json!([])));

    lab.write("newer.json", r#"{"format": 99}"#);
    lab.run(&["conformance", "--replay", "newer.json"]).exits(2).says("format 99");
}

#[test]
fn neither_the_controllers_policy_nor_the_owners_is_passed_by() {
    let (lab, node) = (Lab::new().with("policy.allowed_apps", json!(["dev.tapproof.*"])), Lab::new());
    lab.run(&[CHECK, &["--app", "com.example.bank"]].concat()).exits(4).says("the controller's policy");
    let _agent = lab.pair(&node, "rack", Dialer::Node, &["--platform", "mock", "--allow-app", "com.example.*"]);
    lab.run(&["conformance", "--device", "rack/mock-device-1"]).exits(4).says("the node's owner");
    assert_eq!([lab.acts("mock-device-1"), node.acts("mock-device-1")], [[""; 0]; 2]);
}

#[test]
fn a_control_with_a_risky_label_is_not_tapped() {
    let lab = Lab::new().with("policy.risky_labels", json!(["settings"]));
    lab.run(CHECK).exits(1).says("risky label");
    assert!(!lab.acts("mock-device-1").iter().any(|act| act.starts_with("tap")));
}

#[test]
fn a_device_in_use_is_left_alone() {
    let lab = Lab::new();
    lab.write("plan.yaml", &endless());
    let _run = lab.start(&["run", "plan.yaml"]);
    lab.await_task("running");
    lab.run(CHECK).exits(5).says("is busy");
}
