//! Bad arguments, and what no argument can reach.

use serde_json::{Value, json};

use super::{assistant::Assistant, task};
use crate::harness::{Lab, text};

#[test]
fn a_bad_argument_is_a_tool_error_that_names_the_step_the_field_and_the_fix() {
    let lab = Lab::new();
    let mut assistant = Assistant::of(&lab);
    let steps = |step: Value| task(json!([step]), json!({}));
    let calls = [
        ("run_task", steps(json!({"tap": {"text": "OK", "times": "a"}}))),
        ("run_task", steps(json!({"input_text": {"text": "a", "clear_exisiting": true}}))),
        ("run_task", steps(json!({"type": "tapp", "target": "OK"}))),
        ("run_task", task(json!([]), json!({"success_criteria": [{"text_present": ""}]}))),
        ("run_task", task(json!([]), json!({"success_criterion": []}))),
        ("run_task", task(json!([]), json!({"wait_ms": -1}))),
        ("run_task", task(json!([]), json!({"max_steps": 0}))),
        ("run_task", json!({"goal": "Nothing"})),
        ("click_and_assert", json!({"all": ["Done"]})),
        ("click_and_assert", json!({"target": {"txt": "OK"}})),
        ("click_and_assert", json!({"target": "OK", "all": ["Done"], "absent": ["Busy", ""]})),
        ("click_and_assert", json!({"target": "OK", "all": ["Done"], "any": ["A", {"rol": "button"}]})),
        ("observe", json!({"platform": "iphone"})),
        ("observe", json!({"include_screenshot": "yes"})),
        ("get_task", json!({"task_id": 7})),
        ("list_devices", json!({"all": true})),
    ];
    let refusals = calls.map(|(tool, arguments)| assistant.call(tool, arguments).refusal());
    insta::assert_snapshot!("bad_arguments", refusals.join("\n"));
    let unknown = assistant.request("tools/call", json!({"name": "run_tasks"}));
    assert!(text(&unknown["error"]["message"]).contains("did you mean `run_task`"), "{unknown}");
    assert_eq!(lab.daemon(), None, "nothing was submitted");
}

#[test]
fn no_argument_names_a_path_outside_the_allowed_folders() {
    let lab = Lab::new();
    for folder in ["shared", "private"] {
        lab.write(&format!("{folder}/steps.yaml"), "- tap: About\n");
        lab.write(&format!("{folder}/app.apk"), "a build");
    }
    std::os::unix::fs::symlink(lab.path("private"), lab.path("shared/link")).unwrap();
    let uses = |folder: &str| {
        [json!({"include": format!("{folder}/steps.yaml")}), json!({"install_app": format!("{folder}/app.apk")})]
            .map(|step| task(json!([step]), json!({})))
    };
    let mut assistant = Assistant::of(&lab);
    for arguments in uses("shared") {
        assert!(assistant.call("run_task", arguments).refusal().contains("allows no folder"));
    }

    lab.set("mcp.folders", json!([lab.path("shared")]));
    let mut assistant = Assistant::of(&lab);
    for arguments in ["../private", "link", lab.path("private").to_str().unwrap()].into_iter().flat_map(uses) {
        assert!(assistant.call("run_task", arguments).refusal().contains("outside the folders"));
    }
    assert_eq!(lab.acts("mock-device-1"), [""; 0]);
    for arguments in uses(".") {
        assistant.ok("run_task", arguments);
    }
    assert_eq!(lab.acts("mock-device-1"), ["launch_app", "tap home.about", "launch_app", "install_app"]);
}

#[test]
fn only_the_listed_secrets_are_typed_and_none_comes_back() {
    let lab = Lab::new().with("mcp.secrets", json!(["PASSWORD", "UNSET"]));
    let mut command = lab.command(&["mcp"]);
    command.env("TAPPROOF_SECRET_PASSWORD", "open-sesame").env("TAPPROOF_SECRET_OTHER", "not-for-you");
    let mut assistant = Assistant::start(&mut command, "2025-11-25", json!({}));
    let log_in = |name: &str| {
        let fill = |id: &str| json!({"input_text": {"target": {"id": id}, "text": format!("${{secret.{name}}}")}});
        let submit = json!({"tap": {"id": "login.submit"}});
        let steps = json!([{"tap": {"id": "home.login"}}, fill("login.user"), fill("login.password"), submit]);
        task(steps, json!({"success_criteria": [{"element_present": {"id": "login.welcome"}}]}))
    };
    assert!(assistant.call("run_task", log_in("OTHER")).refusal().contains("`mcp.secrets`"));
    assert!(assistant.call("run_task", log_in("UNSET")).refusal().contains("TAPPROOF_SECRET_UNSET"));
    let verdict = assistant.ok("run_task", log_in("PASSWORD"));
    assert_eq!(verdict["verified"], true, "{verdict}");
    let record = assistant.ok("get_task", json!({"task_id": verdict["task_id"], "full": true}));
    let told = format!("{verdict}{record}{}{:?}", assistant.observe(json!({})), assistant.progress);
    assert!(told.contains("Welcome") && !told.contains("open-sesame"), "{told}");
}

#[test]
fn a_call_that_names_no_device_goes_to_the_one_of_the_ios_flags() {
    let lab = Lab::new();
    let mut assistant =
        Assistant::start(&mut lab.command(&["mcp", "--ios-device", "ABC-123"]), "2025-11-25", json!({}));
    let unnamed = assistant.call("get_capabilities", json!({})).0;
    assert!(unnamed["isError"] == true && unnamed.to_string().contains("ABC-123"), "{unnamed}");
    assert_eq!(assistant.ok("get_capabilities", json!({"platform": "mock"}))["device_id"], "mock-device-1");
}
