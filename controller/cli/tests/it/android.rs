//! Plans on the Android rig: from a controller, through an agent of its own, the real adb server and the real adbd.

#[path = "../../../../android/rig/rig.rs"]
pub(crate) mod rig;

use serde_json::{Value, json};

use self::rig::{APP, AVD, Rig};
use crate::harness::{Dialer, Lab, Running, eventually, items, text};

/// Dropped from the top.
pub(crate) struct Bench {
    _agent: Running,
    _node: Lab,
    pub(crate) lab: Lab,
    rig: Rig,
}

impl Bench {
    pub(crate) fn new(path: &str, commands: &[&str]) -> Self {
        let (rig, lab) = (Rig::start(commands), Lab::new().with("mock.devices", json!(0)));
        let node = Lab::new().with("android.enabled", json!(true)).with("android.path", json!(path));
        // Every rig's AVD has the same name.
        for (key, value) in rig.settings() {
            node.set(&format!("android.{key}"), json!(value));
        }
        Self { _agent: lab.pair(&node, "rack", Dialer::Node, &[]), _node: node, lab, rig }
    }

    /// Launches the demo app, takes these steps and expects these criteria.
    fn start(&self, steps: Value, criteria: Value) -> Running {
        let steps = [&[json!("launch_app")], items(&steps)].concat();
        let plan = json!({"app_id": APP, "timeout_ms": 60_000, "steps": steps, "success_criteria": criteria});
        self.lab.write("plan.json", &plan.to_string());
        self.lab.start(&["run", "plan.json", "--device", &format!("rack/{AVD}"), "--json"])
    }

    pub(crate) fn await_status(&self, status: &str) {
        let listed = || self.lab.json(&["devices"])["devices"][0]["status"] == status;
        eventually(&format!("the phone is {status}"), || listed().then_some(()));
    }

    fn touches(&mut self) -> usize {
        items(&self.rig.tell("state")["touches"]).len()
    }
}

fn a_plan_is_verified(path: &str, typed: &str) {
    let mut bench = Bench::new(path, &["serve", "plug"]);
    bench.await_status("ready");
    let steps = json!([
        {"tap": "Camera"},
        {"system_dialog": "allow"},
        {"tap": "Settings"},
        {"input_text": {"target": "Search settings", "text": typed}},
        "hide_keyboard",
        {"tap": {"id": "settings.dark_mode"}},
    ]);
    let criteria = json!([
        {"text_present": "Dark mode is On"},
        {"element_value_equals": {"selector": {"id": "settings.search"}, "value": typed}},
    ]);
    let result = bench.start(steps, criteria).finish().exits(0).json();
    assert_eq!((&result["verified"], &result["node"]), (&json!(true), &json!("rack")));
    for kind in ["screenshot", "hierarchy"] {
        assert!(items(&result["evidence"]).iter().any(|evidence| evidence["kind"] == kind), "{result}");
    }
    assert_eq!(items(&result["limitations"]).iter().any(|it| text(it).contains("uiautomator")), path == "stock");
    assert_eq!((bench.touches(), &bench.rig.tell("state")["fields"]["settings.search"]), (5, &json!(typed)));

    let crashed = bench.start(json!([{"tap": "Crash"}]), json!([{"text_absent": "Crash"}])).finish().exits(1);
    assert_eq!(crashed.says("DemoActivity.java:70").json()["error"]["code"], "app_crashed");
}

#[test]
#[ignore = "needs the Android rig"]
fn the_helper_path_verifies_a_plan_and_fails_a_crash() {
    a_plan_is_verified("helper", "שלום! 感冒 é 👍🏽");
}

#[test]
#[ignore = "needs the Android rig"]
fn clicks_in_the_console_become_a_plan_that_verifies_unedited() {
    let bench = Bench::new("helper", &["serve", "plug"]);
    bench.await_status("ready");
    let saved = crate::console::live::record_dark_mode(&bench.lab, &format!("rack/{AVD}"), APP);
    assert!(saved.contains("settings.dark_mode") && !saved.contains("point"), "{saved}");
}

#[test]
#[ignore = "needs the Android rig"]
fn the_stock_path_verifies_a_plan_and_fails_a_crash() {
    a_plan_is_verified("stock", "a'b\"c;$(id) %s");
}

#[test]
#[ignore = "needs the Android rig"]
fn unplugging_mid_step_is_inconclusive_and_the_device_returns_by_itself() {
    for path in ["helper", "stock"] {
        let mut bench = Bench::new(path, &["serve", "plug", "fault tap_hangs"]);
        bench.await_status("ready");
        let about = |bench: &Bench| bench.start(json!([{"tap": "About"}]), json!([{"text_present": "About tapproof"}]));
        let run = about(&bench);
        bench.rig.wait_until(|phone| phone["screen"] == "about");
        bench.rig.tell("unplug");
        let result = run.finish().exits(5).json();
        assert_eq!((&result["status"], &result["steps"][1]["status"]), (&json!("inconclusive"), &json!("unknown")));
        assert_eq!(bench.touches(), 1);

        bench.rig.tell("mend tap_hangs");
        bench.rig.tell("plug");
        bench.await_status("ready");
        about(&bench).finish().exits(0);
    }
}

#[test]
#[ignore = "needs the Android rig"]
fn a_task_that_names_a_stopped_emulator_starts_adb_and_boots_it() {
    let bench = Bench::new("auto", &[]);
    bench.await_status("stopped");
    bench.start(json!([{"tap": "Save"}]), json!([{"text_seen": "Saved"}])).finish().exits(0);
    bench.lab.json(&["shutdown", AVD]);
    bench.await_status("stopped");
}

fn only_a_real_deletion_is_verified(path: &str) {
    let mut bench = Bench::new(path, &["serve", "plug"]);
    bench.await_status("ready");
    crate::inbox::only_a_real_deletion_is_verified(&format!("android, {path}"), |behaviour, plan| {
        bench.rig.tell(&format!("inbox {behaviour}"));
        bench.lab.write("plan.json", &plan.to_string());
        bench.lab.run(&["run", "plan.json", "--device", &format!("rack/{AVD}"), "--json"])
    });
}

#[test]
#[ignore = "needs the Android rig"]
fn the_helper_path_verifies_only_a_real_deletion() {
    only_a_real_deletion_is_verified("helper");
}

#[test]
#[ignore = "needs the Android rig"]
fn the_stock_path_verifies_only_a_real_deletion() {
    only_a_real_deletion_is_verified("stock");
}

#[test]
#[ignore = "needs the Android rig"]
fn each_device_control_is_one_step() {
    let bench = Bench::new("helper", &["serve", "plug"]);
    bench.await_status("ready");
    bench.lab.write("cat.png", "cat");
    let steps = json!([
        {"add_media": "cat.png"}, {"set_dark_mode": true}, {"set_airplane_mode": true}, {"set_clipboard": "Tea"},
        {"launch_app": {"permissions": {"all": "allow"}, "extras": {"tour": false}}}, "kill_app", {"launch_app": {"resume": true}},
        "open_notifications", {"press_key": "back"}, {"tap": "Settings"}, {"tap": {"id": "settings.search"}}, {"press_key": "paste"},
    ]);
    let criteria =
        json!([{"clipboard_equals": "Tea"}, {"element_value_equals": {"id": "settings.search", "value": "Tea"}}]);
    bench.start(steps, criteria).finish().exits(0);
}

#[test]
#[ignore = "needs the Android rig"]
fn the_recipes_pass_on_a_phone_that_takes_its_time() {
    crate::recipes::for_each_seed(|seed| {
        let bench = Bench::new("helper", &["serve", "plug", "login", "inbox announces", &format!("delays {seed}")]);
        bench.await_status("ready");
        let login =
            "tap: Account, input_text: {target: Email, text: ada}, input_text: {target: PIN, text: '${secret.WORD}'},
            hide_keyboard, tap: Log in, expect: [text_present: 'Welcome, ada']";
        crate::recipes::assert_verified(&bench.lab, &format!("rack/{AVD}"), login);
    });
}
