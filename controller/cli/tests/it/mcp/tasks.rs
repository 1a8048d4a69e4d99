//! Running, fetching and cancelling tasks.

use rustix::process::Signal;
use serde_json::json;

use super::{
    assistant::{Assistant, Reply, screen_of},
    endless, payment, task,
};
use crate::harness::{Dialer, Lab, items, signal, text};

#[test]
fn omnipilots_arguments_work_unchanged() {
    let lab = Lab::new();
    let (mut assistant, device) = (Assistant::of(&lab), "mock-device-1");
    assert_eq!(assistant.ok("list_devices", json!({}))["devices"][0]["id"], device);
    let capabilities = assistant.ok("get_capabilities", json!({"device_id": device}));
    assert!(items(&capabilities["capabilities"]).contains(&json!({"name": "tap", "support": "supported"})));

    let by_id = |id: &str| json!({"kind": "identifier", "value": id});
    let tap = |id: &str| json!({"type": "tap", "target": {"kind": "element", "selector": by_id(id)}});
    let arguments = json!({
        "goal": "Dark mode", "platform": null, "device_id": device, "app_id": "com.omnipilot.demo",
        "steps": [{"type": "launch_app", "app_id": "com.omnipilot.demo"}, tap("home.settings"), tap("settings.dark_mode")],
        "success_criteria": [{"type": "element_value_equals", "selector": by_id("settings.dark_mode"), "value": "On"}],
        "max_steps": 20, "max_duration_ms": 120_000, "approve_ui": true,
    });
    let task_id = assistant.ok("run_task", arguments)["task_id"].take();
    let record = assistant.ok("get_task", json!({"task_id": task_id}));
    assert_eq!((&record["status"], &record["result"]["verified"]), (&json!("completed"), &json!(true)));
    assert_eq!(assistant.ok("get_task", json!({"task_id": task_id, "full": true}))["spec"]["budgets"]["max_steps"], 20);

    let id = &record["result"]["evidence"][0]["id"];
    for include in [false, true] {
        let got =
            assistant.ok("get_evidence", json!({"task_id": task_id, "evidence_id": id, "include_content": include}));
        assert_eq!((&got["evidence"]["id"], got["content_base64"].is_string()), (id, include));
    }
    assert!(assistant.observe(json!({"device_id": device, "include_screenshot": false})).contains("Dark mode is On"));
    assert_eq!(items(&assistant.ok("get_logs", json!({"device_id": device, "limit": 1}))["entries"]).len(), 1);
    for over in [task_id, json!("00000000-0000-4000-8000-000000000000")] {
        assert_eq!(assistant.ok("cancel_task", json!({"task_id": over}))["cancelled"], false);
    }
}

#[test]
fn a_task_that_names_no_device_never_falls_to_the_mock() {
    let lab = Lab::new();
    Assistant::of(&lab).call("run_task", payment(json!({"platform": null}))).fails();
    assert_eq!(lab.acts("mock-device-1"), [""; 0]);
}

#[test]
fn one_failing_plan_has_the_same_verdict_through_the_cli_mcp_and_junit() {
    let lab = Lab::new();
    let plan = task(json!([{"tap": {"text": "Setings", "timeout_ms": 50}}]), json!({"goal": "Typo"}));
    lab.write("plan.json", &plan.to_string());
    let by_cli = lab.run(&["run", "plan.json", "--json"]).exits(1).json();
    let by_mcp = Assistant::of(&lab).call("run_task", plan).fails();
    for key in ["status", "verified", "summary"] {
        assert_eq!(by_mcp[key], by_cli[key]);
    }
    assert_eq!(by_mcp["error"]["code"], by_cli["error"]["code"]);
    assert_eq!(by_mcp["steps"], json!([{"index": 1, "action": "tap \"Setings\"", "status": "failed"}]));
    lab.run(&["report", text(&by_mcp["task_id"]), "--format", "junit"]).says("failures=\"1\"").says("type=\"failed\"");
}

#[test]
fn a_doubt_comes_with_its_hint_through_the_cli_and_mcp() {
    let lab = Lab::new().with("mock.faults", json!(["pending_work 60s after home.settings"]));
    let more = json!({"timeout_ms": 2000, "success_criteria": [{"text_present": "Dark mode"}]});
    let plan = task(json!([{"tap": {"id": "home.settings"}}]), more);
    lab.write("plan.json", &plan.to_string());
    let by_cli = lab.run(&["run", "plan.json", "--json"]).exits(3).json();
    // The phone of the next daemon is idle again.
    lab.run(&["stop"]).exits(0);
    let by_mcp = Assistant::of(&lab).ok("run_task", plan);
    for result in [by_cli, by_mcp] {
        assert_eq!((&result["status"], &result["verified"]), (&json!("completed"), &json!(false)), "{result}");
        let doubt = &result["doubts"][0];
        assert_eq!(doubt["kind"], "busy", "{result}");
        assert!(text(&doubt["message"]).contains("still busy"), "{result}");
        assert!(text(&doubt["hint"]).contains("`timeout_ms`"), "{result}");
    }
}

#[test]
fn steps_without_criteria_are_no_error_and_show_what_changed() {
    let lab = Lab::new();
    let mut assistant = Assistant::of(&lab);
    assistant.ok("run_task", task(json!([{"tap": "Settings"}]), json!({})));
    let verdict =
        assistant.ok("run_task", json!({"platform": "mock", "steps": [{"tap": {"id": "settings.dark_mode"}}]}));
    assert_eq!((&verdict["status"], &verdict["verified"]), (&json!("completed"), &json!(false)));
    let screen = screen_of(&verdict);
    assert!(screen.lines().any(|line| line.starts_with("+ ") && line.contains("Dark mode is On")), "{screen}");
    assert!(screen.lines().any(|line| line.starts_with("- ") && line.contains("Dark mode is Off")), "{screen}");
    assert!(!screen.contains("settings.back"), "{screen}");
}

#[test]
fn a_screen_that_comes_back_is_the_one_that_is_shown() {
    let lab = Lab::new();
    let verdict = Assistant::of(&lab).ok("run_task", task(json!([{"tap": "About"}, {"tap": "Back"}]), json!({})));
    assert!(screen_of(&verdict).contains("#home.about"), "{verdict}");
}

#[test]
fn the_same_key_never_runs_twice_whoever_sends_it() {
    let lab = Lab::new();
    let keyed = payment(json!({"idempotency_key": "order-7"}));
    let (mut first, mut second) = (Assistant::of(&lab), Assistant::of(&lab));
    let at_once = first.begin("tools/call", json!({"name": "run_task", "arguments": keyed}));
    let verdict = second.ok("run_task", keyed.clone());
    assert!(first.response(at_once).to_string().contains(text(&verdict["task_id"])));
    lab.run(&["stop"]).exits(0);
    let again = second.ok("run_task", keyed);
    assert_eq!((&again["task_id"], &again["verified"]), (&verdict["task_id"], &json!(true)));
    assert!(screen_of(&again).contains("Payments: 1"), "{again}");
    assert_eq!(lab.acts("mock-device-1").iter().filter(|act| *act == "tap pay.button").count(), 1);
    assert!(second.call("run_task", endless(json!({"idempotency_key": "order-7"}))).refusal().contains("another plan"));
}

#[test]
fn a_slow_task_gives_its_id_and_cancelling_it_reaches_a_remote_node() {
    let (lab, node) = (Lab::new(), Lab::new());
    let _agent = lab.pair(&node, "rack", Dialer::Node, &["--platform", "mock"]);
    let mut assistant = Assistant::of(&lab);
    let pending = assistant.ok("run_task", endless(json!({"device_id": "rack/mock-device-1", "wait_ms": 50})));
    assert!(text(&pending["next"]).contains("get_task") && pending["verified"].is_null(), "{pending}");
    let wait = json!({"name": "get_task", "arguments": {"task_id": pending["task_id"], "wait_ms": 100_000}});
    let waiting = assistant.begin("tools/call", wait);
    assistant.await_progress("step 2");
    assistant.send(json!({"method": "notifications/cancelled", "params": {"requestId": waiting}}));

    // Calling off a mere wait left it running.
    assert_eq!(assistant.ok("cancel_task", json!({"task_id": pending["task_id"]}))["cancelled"], true);
    assert_eq!(assistant.outcome(&pending["task_id"])["node"], "rack");
    assert_eq!(node.acts("mock-device-1"), ["launch_app"]);
    assert_eq!(assistant.ok("run_task", payment(json!({"device_id": "rack/mock-device-1"})))["verified"], true);
}

#[test]
fn cancelling_the_call_cancels_its_task() {
    let lab = Lab::new();
    let mut assistant = Assistant::of(&lab);
    let call = assistant.begin("tools/call", json!({"name": "run_task", "arguments": endless(json!({}))}));
    assistant.await_progress("step 2");
    assistant.send(json!({"method": "notifications/cancelled", "params": {"requestId": call}}));
    lab.await_task("cancelled");
    assert_eq!(lab.acts("mock-device-1"), ["launch_app"]);
}

#[test]
fn a_task_outlives_the_client_that_was_waiting_for_it() {
    let lab = Lab::new();
    let mut assistant = Assistant::of(&lab);
    assistant.begin("tools/call", json!({"name": "run_task", "arguments": endless(json!({}))}));
    assistant.await_progress("step 2");
    assistant.leave();
    let task = &lab.tasks()[0];
    assert_eq!(task["caller"], "tester");
    assert_eq!(Assistant::of(&lab).ok("cancel_task", json!({"task_id": task["task_id"]}))["cancelled"], true);
}

#[test]
fn a_task_that_is_lost_from_sight_is_named_so_that_it_is_not_sent_again() {
    let lab = Lab::new();
    let mut assistant = Assistant::of(&lab);
    let call = assistant.begin("tools/call", json!({"name": "run_task", "arguments": endless(json!({}))}));
    assistant.await_progress("step 2");
    let task_id = lab.await_task("running");
    lab.write("home/config.toml", "no daemon can start with this");
    signal(lab.daemon().unwrap(), Signal::KILL);
    let said = Reply(assistant.response(call)["result"].take()).refusal();
    assert!(said.contains(&task_id) && said.contains("do not send it again"), "{said}");
}

#[test]
fn click_and_assert_is_one_task_with_one_tap() {
    let lab = Lab::new().with("mock.faults", json!(["slow_redraw 700ms"]));
    let mut assistant = Assistant::of(&lab);
    assistant.ok("run_task", task(json!([]), json!({})));
    let click = json!({
        "platform": "mock", "target": {"text": "Settings"},
        "all": ["Dark mode", {"id": "settings.search"}], "any": ["Nonsense", "Back"], "absent": ["About"],
    });
    let verdict = assistant.ok("click_and_assert", click);
    assert_eq!((&verdict["verified"], items(&verdict["assertions"]).len()), (&json!(true), 4), "{verdict}");
    assert_eq!(lab.acts("mock-device-1"), ["launch_app", "tap home.settings"]);
    assert_eq!(lab.tasks().len(), 2);

    for unmet in ["all", "any", "absent"] {
        let wrong = if unmet == "absent" { "Dark mode" } else { "Nonsense" };
        let click =
            json!({"platform": "mock", "target": {"id": "settings.dark_mode"}, unmet: [wrong], "timeout_ms": 900});
        assert_eq!(assistant.call("click_and_assert", click).fails()["assertions"][0]["passed"], false, "{unmet}");
    }
}

#[test]
fn click_and_assert_never_takes_an_empty_read_for_an_absence() {
    let lab = Lab::new().with("mock.faults", json!(["no_windows after tap"]));
    let mut assistant = Assistant::of(&lab);
    assistant.ok("run_task", task(json!([]), json!({})));
    let click = json!({"platform": "mock", "target": "Settings", "absent": ["About"], "timeout_ms": 1000});
    let verdict = assistant.call("click_and_assert", click).fails();
    assert!(verdict["verified"] == false && screen_of(&verdict).contains("read empty"), "{verdict}");
    assert_eq!(lab.acts("mock-device-1"), ["launch_app", "tap home.settings"]);
}

#[test]
fn click_and_assert_looks_again_until_a_blank_screen_is_drawn() {
    let lab = Lab::new().with("mock.faults", json!(["slow_redraw 3s"]));
    let mut assistant = Assistant::of(&lab);
    // It ends at once, with the app launched and still blank.
    assistant.call("run_task", task(json!([{"tap": {"text": "Nothing", "timeout_ms": 1}}]), json!({}))).fails();
    let click = json!({"platform": "mock", "target": "Settings", "all": ["Dark mode"], "timeout_ms": 60_000});
    assert_eq!(assistant.ok("click_and_assert", click)["verified"], true);
}
