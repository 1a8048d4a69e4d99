//! A plan's whole road to a HarmonyOS phone: controller, link, agent, the stand-in hdc and the real mksh.

#[path = "../../../../adapters/harmony/rig/rig.rs"]
pub(crate) mod rig;

use serde_json::{Value, json};

use self::rig::{APP, KEY, Rig};
use crate::harness::{Dialer, Lab, Running, eventually, items, text};

/// Its fields are dropped in this order.
struct Rack {
    lab: Lab,
    _agent: Running,
    _node: Lab,
    rig: Rig,
}

impl Rack {
    fn new() -> Self {
        let (rig, lab, node) = (Rig::start(&[]), Lab::new().with("mock.devices", json!(0)), Lab::new());
        for (key, value) in rig.settings().as_object().unwrap() {
            node.set(&format!("harmony.{key}"), value.clone());
        }
        // Every stand-in phone has the same serial.
        let rack = Self { _agent: lab.pair(&node, "rack", Dialer::Node, &[]), lab, _node: node, rig };
        rack.await_ready();
        rack
    }

    fn await_ready(&self) {
        let is_ready = || self.lab.json(&["devices"])["devices"][0]["status"] == "ready";
        eventually("the phone is ready", || is_ready().then_some(()));
    }

    #[track_caller]
    fn run(&self, steps: Value, criterion: Value, exit_code: i32) -> Value {
        let plan = json!({
            "platform": "harmony", "app_id": APP, "timeout_ms": 60_000, "steps": steps, "success_criteria": [criterion],
        });
        self.lab.write("plan.json", &plan.to_string());
        self.lab.run(&["run", "plan.json", "--json"]).exits(exit_code).json()
    }
}

#[test]
#[ignore = "needs mksh and Python"]
fn a_plan_is_verified_on_a_remote_phone_and_its_words_reach_the_shell_as_data() {
    let rack = Rack::new();
    let (typed, url) = ("שלום! 感冒 é 👍🏽 a'b\"c;$(>ran) %s `>ran`", "http://127.0.0.1/?a='&>ran;$(>ran)");
    let steps = json!([
        "launch_app", {"open_url": url}, {"tap": "Back"}, {"tap": "Settings"},
        {"input_text": {"target": "Search settings", "text": typed}}, "hide_keyboard", {"tap": {"role": "switch"}},
    ]);
    let result = rack.run(steps, json!({"text_present": "Dark mode is On"}), 0);
    assert_eq!(
        (&result["verified"], &result["node"], &result["device_id"]),
        (&json!(true), &json!("rack"), &json!(KEY))
    );
    assert!(items(&result["evidence"]).iter().any(|evidence| evidence["kind"] == "screenshot"), "{result}");
    assert_eq!(rack.rig.calls("uitest uiInput text"), [[typed]]);
    assert_eq!(
        rack.rig.calls("aa start -U"),
        [[url, "-A", "ohos.want.action.viewData", "-e", "entity.system.browsable"]]
    );

    let app = "a';>ran;'$(>ran)";
    let result = rack.run(json!([{"launch_app": app}]), json!({"text_present": "Settings"}), 1);
    assert_eq!(result["error"]["code"], "app_not_found");
    assert_eq!(rack.rig.calls("bm dump -n").pop().unwrap(), [app]);
    assert!(!rack.rig.path("ran").exists());
}

#[test]
#[ignore = "needs mksh and Python"]
fn unplugging_mid_step_is_inconclusive_and_the_phone_returns_by_itself() {
    let rack = Rack::new();
    let run = |exit_code| {
        rack.run(json!(["launch_app", {"tap": "Settings"}]), json!({"text_present": "Dark mode"}), exit_code)
    };
    rack.rig.set("unplug-on-click", true);
    let result = run(5);
    assert_eq!((&result["status"], &result["steps"][1]["status"]), (&json!("inconclusive"), &json!("unknown")));
    assert_eq!(rack.rig.calls("uitest uiInput click").len(), 1);

    let is_missed = || rack.lab.json(&["devices"])["devices"][0]["status"] == "unavailable";
    eventually("the phone is missed", || is_missed().then_some(()));
    rack.rig.set("offline", false);
    rack.await_ready();
    run(0);
}

#[test]
#[ignore = "needs mksh and Python"]
fn a_crash_fails_the_task_with_its_reason_and_hilog_as_evidence() {
    let rack = Rack::new();
    rack.rig.set("crash-on-click", true);
    let result = rack.run(json!(["launch_app", {"tap": "Settings"}]), json!({"text_absent": "About"}), 1);
    assert_eq!(result["error"]["code"], "app_crashed");
    assert!(text(&result["error"]["message"]).contains("TypeError"), "{result}");
    assert!(items(&result["evidence"]).iter().any(|evidence| evidence["kind"] == "logs"), "{result}");
    rack.lab.run(&["logs"]).exits(0).says("about to throw");
}

#[test]
#[ignore = "needs mksh and Python"]
fn a_remote_phone_is_certified_and_its_transcript_tells_nobody_whose_it_is() {
    let rack = Rack::new();
    let live = rack.lab.json(&["conformance", "--device", KEY, "--app", APP, "--transcript", "phone.json"]);
    let transcript = rack.lab.read("phone.json");
    for private in [KEY, "mei.lin", "Mei Lin"] {
        assert!(!transcript.contains(private), "{private}");
    }
    assert_eq!(rack.lab.json(&["conformance", "--replay", "phone.json"])["checks"], live["checks"]);
}

#[test]
#[ignore = "needs mksh and Python"]
fn only_a_real_deletion_is_verified() {
    let rack = Rack::new();
    crate::inbox::only_a_real_deletion_is_verified("harmony", |behaviour, plan| {
        std::fs::write(rack.rig.path("inbox"), behaviour).unwrap();
        rack.lab.write("plan.json", &plan.to_string());
        rack.lab.run(&["run", "plan.json", "--device", KEY, "--json"])
    });
}

#[test]
#[ignore = "needs mksh and Python"]
fn a_secret_that_would_stay_on_the_clipboard_is_not_typed() {
    let rack = Rack::new();
    let typing = "input_text: {target: Search settings, text: '${secret.WORD}'}";
    let steps = ["--step", "launch_app", "--step", "tap: Settings", "--step", typing];
    let mut run = rack.lab.command(&[&["run", "--device", KEY, "--app", APP], &steps[..]].concat());
    Running::start(run.env("TAPPROOF_SECRET_WORD", "芝麻开门 sesame")).finish().exits(4).says("clipboard");
    assert!(rack.rig.calls("uitest uiInput text").is_empty());
}

#[test]
#[ignore = "needs mksh and Python"]
fn the_recipes_pass_on_a_phone_that_takes_its_time() {
    crate::recipes::for_each_seed(|seed| {
        let rack = Rack::new();
        std::fs::write(rack.rig.path("seed"), seed.to_string()).unwrap();
        std::fs::write(rack.rig.path("inbox"), "announces").unwrap();
        // This rig has no login page.
        let login = "tap: Settings, input_text: {target: Search settings, text: '${secret.WORD}'}, hide_keyboard,
            tap: {role: switch}, expect: [text_present: Dark mode is On]";
        crate::recipes::assert_verified(&rack.lab, KEY, login);
    });
}
