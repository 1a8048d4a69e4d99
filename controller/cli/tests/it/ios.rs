//! iOS from a laptop: a controller, an agent in a process of its own, and the stand-in Mac of `apple/rig`.

#[path = "../../../../apple/rig/mac.rs"]
pub(crate) mod mac;

use std::collections::BTreeSet;

use rustix::process::Signal;
use serde_json::{Value, json};

use self::mac::{Mac, PHONE, SIMULATOR, STOPPED, TEAM};
use crate::harness::{Dialer, Lab, Running, eventually, items, signal, text};

const PLAN: &str = r#"
platform: ios
app_id: dev.tapproof.demo
timeout_ms: 60000
steps:
  - launch_app
  - tap: Settings
  - input_text: {target: Search settings, text: "שלום! 感冒 é 👍🏽 a'b\"c;$(id) %s"}
  - tap: {role: switch}
success_criteria:
  - text_present: Dark mode is On
  - element_value_equals: {selector: {id: settings.search}, value: "שלום! 感冒 é 👍🏽 a'b\"c;$(id) %s"}
"#;
const ACTS: [&str; 4] = ["launch dev.tapproof.demo", "tap home.settings", "tap settings.search", "tap Switch"];

/// A machine whose Xcode is the stand-in, after `setup ios`.
fn prepared(mac: &Mac) -> Lab {
    let lab = Lab::new();
    mac.settings().into_iter().for_each(|(key, value)| lab.set(key, value));
    lab.run(&["setup", "ios", "--team", TEAM]).exits(0).says("building WebDriverAgent");
    lab
}

/// A laptop, and the Mac's agent with its home.
pub(crate) fn laptop_of(mac: &Mac) -> (Lab, Running, Lab) {
    let (laptop, node) = (Lab::new(), prepared(mac));
    laptop.write("plan.yaml", PLAN);
    let agent = laptop.pair(&node, "mac", Dialer::Controller, &["--platform", "ios"]);
    (laptop, agent, node)
}

#[test]
#[ignore = "needs Python 3"]
fn a_plan_is_verified_on_a_remote_simulator_and_a_remote_usb_phone() {
    let mac = Mac::start();
    let (laptop, _agent, _node) = laptop_of(&mac);
    for device in [SIMULATOR, PHONE] {
        let result = laptop.json(&["run", "plan.yaml", "--device", &format!("mac/{device}")]);
        assert_eq!((&result["verified"], &result["node"]), (&json!(true), &json!("mac")));
        assert!(items(&result["evidence"]).iter().any(|evidence| evidence["kind"] == "screenshot"), "{result}");
        assert_eq!(mac.acts(device), ACTS);
    }
}

#[test]
#[ignore = "needs Python 3"]
fn two_simulators_run_at_once_and_a_killed_agent_leaves_no_runner() {
    let mac = Mac::start();
    let (laptop, agent, _node) = laptop_of(&mac);
    let runs = [SIMULATOR, STOPPED].map(|device| laptop.start(&["run", "plan.yaml", "--device", device]));
    for run in runs {
        run.finish().exits(0);
    }
    let ports = || [SIMULATOR, STOPPED].map(|device| mac.get(device, "runner_port"));
    assert!(matches!(ports(), [first, second] if first.is_u64() && second.is_u64() && first != second));
    assert_eq!([mac.acts(SIMULATOR), mac.acts(STOPPED)], [ACTS; 2]);

    signal(agent.pid(), Signal::KILL);
    eventually("both runners have ended", || ports().iter().all(Value::is_null).then_some(()));
}

#[test]
#[ignore = "needs Python 3"]
fn the_demo_and_omnipilots_commands_work_on_the_mac_itself() {
    let mac = Mac::start();
    let lab = prepared(&mac);
    let listed = lab.json(&["ios-devices"]);
    let states = items(&listed["devices"]).iter().map(|device| [&device["state"], &device["status"]]);
    assert_eq!(json!(Vec::from_iter(states)), json!([["Booted", "ready"], ["Shutdown", "shutdown"]]));

    let result = lab.json(&["demo", "--platform", "ios"]);
    assert_eq!((&result["verified"], &result["device_id"]), (&json!(true), &json!(SIMULATOR)));
    assert_eq!(mac.acts(SIMULATOR)[1..], ["tap General", "tap About"]);

    let destination = "--ios-destination=platform=iOS Simulator,name=iPhone SE";
    let result = lab.json(&["ios-demo", "--app", "dev.tapproof.demo", destination]);
    assert_eq!((&result["verified"], &result["device_id"]), (&json!(true), &json!(STOPPED)));
    lab.run(&["ios-demo", "--ios-destination", "name=iPhone 3G"]).exits(5).says("no iOS device fits");

    for (command, state, changed) in [("ios-boot", "Booted", false), ("ios-shutdown", "Shutdown", true)] {
        let answer = lab.json(&[command, "--device", STOPPED]);
        assert_eq!((&answer["state"], &answer["changed"]), (&json!(state), &json!(changed)));
    }
    lab.run(&["doctor", "--repair"]).exits(0).says("its WebDriverAgent answers");
}

#[test]
#[ignore = "needs Python 3"]
fn only_a_real_deletion_is_verified() {
    let mac = Mac::start();
    let (laptop, _agent, _node) = laptop_of(&mac);
    crate::inbox::only_a_real_deletion_is_verified("ios", |behaviour, plan| {
        mac.set(&format!("{SIMULATOR}.inbox"), json!({ "behaviour": behaviour, "toast": "" }));
        laptop.write("plan.json", &plan.to_string());
        laptop.run(&["run", "plan.json", "--device", SIMULATOR, "--json"])
    });
}

#[test]
#[ignore = "needs Python 3"]
fn a_suite_runs_on_a_pool_of_copies_with_no_set_up() {
    let mac = Mac::start();
    let lab = prepared(&mac);
    for (key, value) in [("platform", json!("ios")), ("template", json!(STOPPED)), ("size", json!(2))] {
        lab.set(&format!("node.pools.phones.{key}"), value);
    }
    // The plans of one suite share a copy, so this one leaves nothing behind.
    let plan = "{app_id: dev.tapproof.demo, timeout_ms: 60s, steps: [launch_app, tap: Settings],
        success_criteria: [text_present: Dark mode is Off]}";
    for name in ["a", "b", "c", "d"] {
        lab.write(&format!("plans/{name}.yaml"), plan);
    }
    eventually("both copies are ready", || {
        let listed = lab.json(&["devices", "--label", "pool=phones"]);
        (items(&listed["devices"]).iter().filter(|device| device["status"] == "ready").count() == 2).then_some(())
    });
    let suite = lab.json(&["run", "plans", "--label", "pool=phones"]);
    let used: BTreeSet<&str> = items(&suite["tasks"]).iter().map(|task| text(&task["device_id"])).collect();
    assert_eq!(Vec::from_iter(used), [1, 2].map(|number| format!("{STOPPED}-copy-{number}")));
    assert!(mac.acts(STOPPED).is_empty());
}

#[test]
#[ignore = "needs Python 3"]
fn the_demo_boots_no_simulator_for_a_runner_that_was_never_built() {
    let (mac, lab) = (Mac::start(), Lab::new());
    mac.settings().into_iter().for_each(|(key, value)| lab.set(key, value));
    lab.json(&["shutdown", SIMULATOR]);
    lab.run(&["demo", "--platform", "ios"]).exits(5).says("setup ios");
    assert!(items(&lab.json(&["ios-devices"])["devices"]).iter().all(|device| device["state"] == "Shutdown"));
}

#[test]
#[ignore = "needs Python 3"]
fn each_device_control_is_one_step_on_a_remote_simulator() {
    let mac = Mac::start();
    let (laptop, _agent, _node) = laptop_of(&mac);
    laptop.write("cat.png", "cat");
    laptop.write(
        "plan.yaml",
        "{app_id: dev.tapproof.demo, timeout_ms: 60s, steps: [clear_keychain, add_media: cat.png, set_dark_mode: on, set_clipboard: Tea,
           launch_app: {permissions: [photos], extras: {tour: false}}, biometric: match, push_notification: Hello, kill_app,
           launch_app: {resume: true}, tap: Settings, tap: {id: settings.search}, press_key: paste],
         success_criteria: [clipboard_equals: Tea, element_value_equals: {id: settings.search, value: Tea}]}",
    );
    laptop.run(&["run", "plan.yaml", "--device", SIMULATOR]).exits(0);
    laptop.run(&["run", "--device", SIMULATOR, "--step", "set_airplane_mode: on"]).says("a simulator has no radios");
}

#[test]
#[ignore = "needs Python 3"]
fn the_recipes_pass_on_a_simulator_that_takes_its_time() {
    crate::recipes::for_each_seed(|seed| {
        let mac = Mac::with_delays(Some(seed));
        mac.set(&format!("{SIMULATOR}.inbox"), json!({ "behaviour": "announces", "toast": "" }));
        let login = "tap: Log in, input_text: {target: User name, text: ada},
            input_text: {target: Password, text: '${secret.WORD}'}, tap: Sign in, expect: [text_present: 'Welcome, ada']";
        crate::recipes::assert_verified(&prepared(&mac), SIMULATOR, login);
    });
}
