//! A controller and an agent as two processes with homes of their own, and refusals as their users see them.

use std::time::Duration;

use serde_json::{Value, json};

use crate::harness::{Dialer, Lab, eventually, free_address, items, passing, text};

pub(crate) const LEND_MOCK: &[&str] = &["--platform", "mock"];

/// A controller with no device of its own, and a plan to run.
pub(crate) fn controller() -> Lab {
    let lab = Lab::new().with("mock.devices", json!(0));
    lab.write("plan.yaml", &passing());
    lab
}

fn node_named(lab: &Lab, name: &str) -> Option<Value> {
    items(&lab.json(&["nodes"])["nodes"]).iter().find(|node| node["name"] == name).cloned()
}

fn runs_remotely_across_a_restart_and_a_new_key(dialer: Dialer) {
    let (lab, node) = (controller(), Lab::new());
    let _agent = lab.pair(&node, "rack", dialer, LEND_MOCK);
    let result = lab.json(&["run", "plan.yaml", "--device", "rack/mock-device-1", "--junit", "junit.xml"]);
    assert_eq!((&result["verified"], &result["node"]), (&json!(true), &json!("rack")));
    for kind in ["screenshot", "hierarchy"] {
        assert!(items(&result["evidence"]).iter().any(|evidence| evidence["kind"] == kind), "{result}");
    }
    assert_eq!(node.acts("mock-device-1"), ["launch_app", "tap home.settings"]);
    lab.run(&["report", text(&result["task_id"])]).exits(0);

    assert_ne!(lab.json(&["rotate-key"])["fingerprint"], lab.json(&["rotate-key"])["fingerprint"]);
    lab.json(&["stop"]);
    lab.run(&["run", "plan.yaml", "--wait-for-nodes"]).exits(0);
}

#[test]
fn a_node_dials_its_controller() {
    runs_remotely_across_a_restart_and_a_new_key(Dialer::Node);
}

#[test]
fn a_controller_dials_its_node() {
    runs_remotely_across_a_restart_and_a_new_key(Dialer::Controller);
}

#[test]
fn an_invite_starts_the_daemon_listening_and_outlives_a_restart() {
    let (lab, node) = (controller().with("daemon.invite_address", json!(free_address())), Lab::new());
    let invite = lab.run(&["invite", "--name", "rack"]).exits(0);
    assert_eq!(invite.stdout.split_whitespace().count(), 1, "{invite}");
    lab.json(&["stop"]);
    lab.json(&["nodes"]);
    let _agent = node.agent(&["join", invite.stdout.trim(), "--platform", "mock"]);
    lab.await_devices_of("rack");
}

#[test]
fn a_used_expired_or_altered_invite_is_refused_to_whoever_holds_it() {
    let (lab, first, second) = (controller(), Lab::new(), Lab::new());
    let refused = |token: &str, cause: &str| {
        assert_ne!(second.agent(&["join", token, "--platform", "mock"]).finish().says(cause).code, Some(0));
    };
    let token = lab.invite("first", &[]);
    let _agent = first.agent(&["join", &token, "--platform", "mock"]);
    lab.await_devices_of("first");
    refused(&token, "used");

    let expired = lab.invite("second", &["--ttl", "1s"]);
    std::thread::sleep(Duration::from_secs(2));
    refused(&expired, "expired");

    let mut altered = lab.invite("second", &[]);
    altered.remove(altered.len() / 2);
    refused(&altered, "token");
    assert_eq!(node_named(&lab, "second"), None);
}

#[test]
fn a_listener_with_another_key_is_not_given_the_secret() {
    let (lab, node) = (controller(), Lab::new());
    let (agent, token) = node.listening_agent(LEND_MOCK);
    drop(agent);
    std::fs::remove_dir_all(node.path("home/agent")).unwrap();
    let _set_up_afresh = node.listening_agent(LEND_MOCK);
    lab.run(&["join", &token]).exits(4).says("wrong fingerprint").says("pair with it again");
}

#[test]
fn a_token_for_a_node_does_not_make_a_controller() {
    let (lab, other) = (controller(), controller());
    let token = lab.invite("runner", &[]);
    other.run(&["join", &token]).exits(4).says("one `tapproof` to one `tapproof-agent`");
    other.run(&["join", "not-a-token"]).exits(2).says("not an invite");
}

#[test]
fn a_revoked_node_loses_its_link_and_is_told() {
    let (lab, node) = (controller(), Lab::new());
    let mut agent = lab.pair(&node, "rack", Dialer::Node, LEND_MOCK);
    assert_eq!(lab.json(&["revoke", "rack"])["revoked"]["name"], "rack");
    agent.await_text("revoked");
    lab.run(&["run", "plan.yaml"]).exits(5);
    lab.run(&["revoke", "shelf"]).exits(2).says("shelf");
}

#[test]
fn a_reusable_invite_brings_labelled_runners_to_a_task_that_waits_for_them() {
    let lab = controller().with("link.forget_ephemeral_after", json!("0s"));
    let token = lab.invite("runner", &["--reusable", "--ephemeral", "--label", "pool=ci"]);
    let mut run = lab.start(&["run", "plan.yaml", "--label", "pool=ci", "--wait-for-nodes"]);
    run.await_text("waiting for");
    let runners = [Lab::new(), Lab::new()];
    let agents = runners.each_ref().map(|runner| runner.agent(&["join", &token, "--platform", "mock"]));
    run.finish().exits(0);

    let labelled = || items(&lab.json(&["devices", "--label", "pool=ci"])["devices"]).len();
    eventually("both runners have joined", || (labelled() == 2).then_some(()));
    drop(agents);
    let is_runner = |node: &Value| text(&node["name"]).starts_with("runner");
    eventually("they are forgotten", || (!items(&lab.json(&["nodes"])["nodes"]).iter().any(is_runner)).then_some(()));
}
