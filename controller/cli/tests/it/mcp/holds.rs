//! Keeping a device between calls, and turning that time into a plan.

use serde_json::json;

use super::{
    assistant::{Assistant, ref_of, screen_of},
    payment, task,
};
use crate::harness::{Lab, Running, eventually, passing, text};

fn holding_long() -> Lab {
    Lab::new().with("mcp.hold", json!("1h"))
}

#[test]
fn nobody_changes_the_screen_under_an_assistant_until_it_leaves() {
    let lab = holding_long();
    lab.write("plan.yaml", &passing());
    let (mut holder, mut other) = (Assistant::of(&lab), Assistant::of(&lab));
    holder.observe(json!({"platform": "mock"}));
    assert_eq!(holder.ok("list_devices", json!({}))["devices"][0]["note"], "held by you");
    lab.run(&["run", "plan.yaml", "--no-wait"]).exits(5).says("held by \"mcp-");
    let queued = other.ok("run_task", payment(json!({"wait_ms": 200})));
    assert_eq!(queued["status"], "queued");

    holder.ok("run_task", task(json!([{"tap": "About"}]), json!({})));
    assert_eq!(lab.acts("mock-device-1"), ["launch_app", "tap home.about"]);
    holder.leave();
    assert_eq!(other.outcome(&queued["task_id"])["verified"], true);
}

#[test]
fn a_hold_ends_when_it_is_released_or_runs_out() {
    let lab = holding_long();
    let is_ready = || lab.json(&["devices"])["devices"][0]["status"] == "ready";
    let mut assistant = Assistant::of(&lab);
    assistant.ok("run_task", task(json!([]), json!({})));
    assert!(!is_ready());
    assistant.ok("run_task", task(json!([]), json!({"release": true})));
    eventually("it is released", || is_ready().then_some(()));

    lab.set("mcp.hold", json!("300ms"));
    let mut idle = Assistant::of(&lab);
    idle.observe(json!({"platform": "mock"}));
    eventually("the hold runs out", || is_ready().then_some(()));
}

#[test]
fn a_named_session_keeps_its_device_through_a_restart() {
    let lab = holding_long();
    let start = || Assistant::start(&mut lab.command(&["mcp", "--session", "desk"]), "2025-11-25", json!({}));
    let mut before = start();
    before.ok("run_task", task(json!([{"tap": "About"}]), json!({})));
    before.leave();
    assert_eq!(lab.json(&["devices"])["devices"][0]["note"], "held by \"desk\"");
    assert!(start().observe(json!({})).contains("#about.body"));
}

#[test]
fn what_an_assistant_did_becomes_a_plan_without_refs_that_is_verified_elsewhere() {
    let lab = holding_long();
    lab.write("earlier.yaml", &passing());
    lab.run(&["run", "earlier.yaml"]).exits(0);
    let mut assistant = Assistant::of(&lab);
    let first = assistant.ok("run_task", task(json!([]), json!({})));
    let settings = ref_of(&screen_of(&first), "#home.settings");
    let click =
        json!({"platform": "mock", "target": {"ref": settings}, "all": ["Dark mode"], "absent": [{"ref": settings}]});
    let screen = screen_of(&assistant.ok("click_and_assert", click));
    let (switch, search) = (ref_of(&screen, "switch"), ref_of(&screen, "#settings.search"));
    assistant.call("click_and_assert", json!({"platform": "mock", "target": "Darkness", "timeout_ms": 50})).fails();
    assistant.ok(
        "run_task",
        json!({
            "goal": "Dark mode turns on", "platform": "mock",
            "steps": [{"tap": {"role": "switch", "above": {"ref": search}}}],
            "success_criteria": [{"element_value_equals": {"ref": switch, "value": "On"}}],
        }),
    );

    let plan = lab.run(&["report", "--task", text(&first["task_id"]), "--format", "plan"]).exits(0).stdout;
    insta::assert_snapshot!("transcript", plan);
    let elsewhere = Lab::new();
    elsewhere.write("plan.yaml", &plan);
    elsewhere.run(&["run", "plan.yaml"]).exits(0);
    assert_eq!(elsewhere.acts("mock-device-1"), lab.acts("mock-device-1")[2..]);
}

#[test]
fn a_saved_plan_opens_what_the_work_began_on_and_names_what_was_tapped_by_its_place() {
    let lab = holding_long();
    lab.run(&["run", "--platform", "mock", "--app", "dev.tapproof.demo", "--step", "launch_app"]).exits(3);
    let screen = lab.json(&["observe", "--platform", "mock"]);
    let mut elements = screen["elements"].as_array().unwrap().iter();
    let point = &elements.find(|own| own["identifier"] == "home.settings").unwrap()["point"];
    let click = json!({"platform": "mock", "target": {"point": point}, "all": ["Dark mode"]});
    let tapped = Assistant::of(&lab).ok("click_and_assert", click);
    let saved = lab.run(&["report", text(&tapped["task_id"]), "--format", "plan"]).exits(0);
    let elsewhere = Lab::new();
    elsewhere.write("plan.yaml", &saved.says("- launch_app").says("tap: {id: home.settings}").stdout);
    elsewhere.run(&["run", "plan.yaml"]).exits(0);
}

#[test]
fn a_plan_made_from_mere_exploring_says_what_it_lacks() {
    let lab = Lab::new().with("mcp.hold", json!("0s"));
    let mut assistant = Assistant::of(&lab);
    assistant.ok("run_task", task(json!([]), json!({})));
    let tapped = assistant.ok("click_and_assert", json!({"platform": "mock", "target": "About"}));
    let report = |verdict: &serde_json::Value| lab.run(&["report", text(&verdict["task_id"]), "--format", "plan"]);
    report(&tapped).exits(0).says("the plan restarts it").says("add `success_criteria`");
    let missed =
        assistant.call("click_and_assert", json!({"platform": "mock", "target": "No", "timeout_ms": 50})).fails();
    report(&missed).exits(2).says("no step ran");
}

#[test]
fn the_skill_files_commands_end_in_proof() {
    let skill = include_str!("../../../../../docs/examples/skill/tapproof/SKILL.md");
    let commands = skill.lines().skip_while(|line| *line != "```sh").skip(1).take_while(|line| *line != "```");
    let lab = Lab::new();
    let run = |line: &str| {
        let script = line.replacen("tapproof", "\"$0\"", 1);
        Running::start(&mut lab.command_of("sh".as_ref(), &["-c", &script, env!("CARGO_BIN_EXE_tapproof")]))
            .finish()
            .code
    };
    assert_eq!(Vec::from_iter(commands.map(run)), [0, 3, 0, 0, 0].map(Some));
}
