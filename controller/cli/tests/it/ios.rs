//! iOS from a laptop: a controller, an agent in a process of its own, and the stand-in Mac of `apple/rig`.

#[path = "../../../../apple/rig/mac.rs"]
pub(crate) mod mac;

use rustix::process::Signal;
use serde_json::{Value, json};

use self::mac::{Mac, PHONE, SIMULATOR, STOPPED, TEAM};
use crate::harness::{Dialer, Lab, Running, eventually, items, signal};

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
    lab.agent(&["setup", "ios", "--team", TEAM]).finish().exits(0).says("building WebDriverAgent");
    lab
}

/// A laptop, and the Mac's agent with its home.
fn laptop_of(mac: &Mac) -> (Lab, Running, Lab) {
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
