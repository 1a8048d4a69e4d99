//! One task, from the command line to its verdict and exit code.

use std::{fs, path::Path};

use rustix::process::Signal;
use serde_json::json;

use crate::harness::{Lab, Running, endless, failing, items, passing, plan, signal, text};

#[test]
fn the_demo_is_verified_again_and_again_and_shows_its_steps() {
    let lab = Lab::new();
    let first = lab.run(&["demo"]).exits(0);
    assert!(first.stdout.starts_with("verified") && first.stdout.contains("mock"), "{first}");
    assert!(first.stderr.contains("ok 3/3 tap"), "{first}");
    assert_eq!(lab.json(&["demo"])["verified"], true);
    assert_eq!(lab.acts("mock-device-1")[..3], ["launch_app", "tap home.settings", "tap settings.dark_mode"]);
}

#[test]
fn omnipilots_command_line_works_as_written() {
    let lab = Lab::new();
    let tap =
        |id| json!({"type": "tap", "target": {"kind": "element", "selector": {"kind": "identifier", "value": id}}});
    let (settings, dark_mode) = (tap("home.settings").to_string(), tap("settings.dark_mode").to_string());
    let line = [
        ["run", "--approve-ui"],
        ["--goal", "Enable dark mode"],
        ["--app", "com.omnipilot.demo"],
        ["--step", r#"{"type":"launch_app","app_id":"com.omnipilot.demo"}"#],
        ["--step", &settings],
        ["--step", &dark_mode],
        ["--assert-text", "Dark mode is On"],
        ["--assert", r#"{"type":"text_absent","text":"Dark mode is Off"}"#],
        ["--max-steps", "20"],
        ["--timeout-secs", "120"],
        ["--junit", "artifacts/junit.xml"],
    ];
    lab.run(line.as_flattened()).exits(0);
    let junit = lab.read("artifacts/junit.xml");
    assert!(junit.contains("name=\"Enable dark mode\"") && junit.contains("failures=\"0\""), "{junit}");

    lab.set("policy.ui_mutation", json!("approve"));
    lab.run(line.as_flattened()).exits(4).says("--approve ui_mutation");
}

#[test]
fn nothing_else_falls_back_to_the_mock() {
    let lab = Lab::new();
    lab.write("plan.yaml", &passing().replace("platform: mock\n", ""));
    lab.run(&["run", "plan.yaml"]).exits(2).says("--platform");
    lab.run(&["run", "--app", "com.example.shop", "--step", "launch_app", "--assert-text", "Settings"]).exits(2);
    assert_eq!(lab.acts("mock-device-1"), [""; 0]);
    lab.run(&["run", "plan.yaml", "--device", "mock-device-1"]).exits(0);
}

#[test]
fn a_plan_that_differs_by_platform_takes_that_of_its_device() {
    let lab = Lab::new();
    let by_platform = "app_id: {mock: dev.tapproof.demo, android: com.example.shop}\n";
    lab.write("plan.yaml", &passing().replace("platform: mock\napp_id: dev.tapproof.demo\n", by_platform));
    assert_eq!(items(&lab.json(&["check", "plan.yaml"])["plans"]).len(), 2);
    lab.run(&["run", "plan.yaml"]).exits(2).says("--platform");
    lab.run(&["run", "plan.yaml", "--device", "mock-device-1"]).exits(0);
}

#[test]
fn each_ending_has_its_exit_code_and_says_why() {
    let lab = Lab::new();
    lab.write("fails.yaml", &failing());
    lab.write("proves-nothing.yaml", &plan(&["tap: {id: home.title}"], "Settings"));
    lab.write("slow.yaml", &plan(&["wait: 900", "wait: 900"], "Settings"));
    lab.run(&["run", "fails.yaml"]).exits(1).says("failed 2/2").says("Setings").says("\"Settings\"").says("hint:");
    let unproved = lab.run(&["run", "proves-nothing.yaml"]).exits(3);
    assert_eq!(unproved.stdout.matches("no criterion").count(), 1, "{unproved}");
    unproved.says("not verified").says("limitation:");
    assert_eq!(lab.run(&["run", "slow.yaml", "--timeout-secs", "1", "--json"]).exits(5).json()["status"], "timed_out");
    lab.run(&["run", "fails.yaml", "--device", "pixel-99", "--junit", "junit.xml"]).exits(5).says("pixel-99");
    assert!(lab.read("junit.xml").contains("failures=\"1\""));
}

#[test]
fn a_plans_text_cannot_drive_the_terminal() {
    let lab = Lab::new();
    let step = r#"{"tap": {"text": "a\u001b[2Jb", "timeout_ms": 50}}"#;
    let run = lab.run(&[
        "run",
        "--app",
        "dev.tapproof.demo",
        "--goal",
        "x\x1b]0;title\x07",
        "--step",
        "launch_app",
        "--step",
        step,
    ]);
    for output in [run.exits(1), lab.run(&["tasks"]).says("title")] {
        assert!(!output.mentions("\x1b") && !output.mentions("\x07"), "{output}");
    }
}

#[test]
fn an_interrupt_cancels_the_task_and_waits_for_the_confirmation() {
    let lab = Lab::new();
    lab.write("plan.yaml", &endless());
    for interrupt in [Signal::INT, Signal::TERM] {
        let mut run = lab.start(&["run", "plan.yaml", "--json"]);
        run.await_text("ok 1/3");
        signal(run.pid(), interrupt);
        assert_eq!(run.finish().exits(5).json()["status"], "cancelled");
    }
    assert_eq!(lab.acts("mock-device-1"), ["launch_app", "launch_app"]);
}

#[test]
fn a_second_interrupt_leaves_without_the_confirmation() {
    let lab = Lab::new();
    lab.write("plan.yaml", &endless());
    let mut run = lab.start(&["run", "plan.yaml", "--json"]);
    run.await_text("ok 1/3");
    lab.interrupt_twice(run);
}

#[test]
fn a_busy_device_is_waited_for_unless_told_otherwise() {
    let lab = Lab::new();
    lab.write("long.yaml", &endless());
    lab.write("short.yaml", &passing());
    let long = lab.start(&["run", "long.yaml"]);
    let holder = lab.await_task("running");
    let refused = lab.run(&["run", "short.yaml", "--no-wait", "--json"]).exits(5).says(&holder[..8]).json();
    assert_eq!(refused["error"]["code"], "device_busy");

    let mut short = lab.start(&["run", "short.yaml"]);
    short.await_text("waiting for");
    assert_eq!(lab.json(&["cancel", &holder[..8]])["status"], "cancelled");
    long.finish().exits(5);
    short.finish().exits(0);
}

#[test]
fn a_risk_is_blocked_until_the_operator_approves_it() {
    let lab = Lab::new();
    lab.write("plan.yaml", &plan(&["tap: {id: home.settings, risk: external_side_effect}"], "Dark mode"));
    lab.run(&["run", "plan.yaml"]).exits(4).says("--approve external_side_effect");

    let mut run = lab.start(&["run", "plan.yaml", "--wait-for-approval"]);
    run.await_text("tapproof approve");
    lab.run(&["deny", &lab.await_task("awaiting_approval")]).exits(0).says("blocked");
    run.finish().exits(4);
    assert_eq!(lab.acts("mock-device-1"), [""; 0]);

    let run = lab.start(&["run", "plan.yaml", "--wait-for-approval"]);
    lab.run(&["approve", "--task", &lab.await_task("awaiting_approval")]).exits(0).says("[external_side_effect]");
    run.finish().exits(0);
    lab.run(&["run", "plan.yaml", "--approve", "external_side_effect"]).exits(0);
}

#[test]
fn a_held_device_is_its_sessions_until_released() {
    let lab = Lab::new();
    lab.write("plan.yaml", &passing());
    lab.run(&["run", "--hold", "plan.yaml"]).exits(0);
    lab.run(&["run", "plan.yaml", "--session", "other", "--no-wait"]).exits(5);
    lab.json(&["observe", "-p", "mock"]);
    lab.run(&["run", "-p", "mock", "--hold=1h", "--step", "tap: Dark mode", "--assert-text", "Dark mode is On"])
        .exits(0);
    assert_eq!(lab.json(&["release", "--session", "other"])["released"], json!([]));
    assert_eq!(lab.json(&["release"])["released"][0]["id"], "mock-device-1");
    lab.run(&["run", "plan.yaml", "--session", "other", "--no-wait"]).exits(0);
}

#[test]
fn a_build_is_installed_before_the_first_step() {
    let lab = Lab::new();
    lab.write("plan.yaml", &passing());
    lab.write("out/app.apk", "a build");
    let result = lab.json(&["run", "plan.yaml", "--install", "out/app.apk"]);
    assert_eq!(text(&result["builds"][0]["digest"]), tapproof_types::ids::Digest::of(b"a build").as_str());
    assert_eq!(lab.acts("mock-device-1")[..2], ["install_app", "launch_app"]);
}

#[test]
fn a_secret_is_typed_and_then_found_nowhere() {
    const SECRET: &str = "zq7-marmalade";
    let lab = Lab::new().with("log.level", json!("debug"));
    let steps = ["tap: {id: home.settings}", "input_text: {target: {id: settings.search}, text: '${secret.WORD}'}"];
    lab.write("plan.yaml", &format!("allow_unchanged: true\n{}", plan(&steps, "Dark mode")));
    let run = Running::start(lab.command(&["run", "plan.yaml", "--json"]).env("TAPPROOF_SECRET_WORD", SECRET));
    assert!(!run.finish().exits(0).mentions(SECRET));
    assert!(lab.acts("mock-device-1").contains(&"input_text settings.search".to_owned()));
    lab.json(&["stop"]);
    assert_nowhere(&lab.path("home"), SECRET);
}

fn assert_nowhere(path: &Path, secret: &str) {
    match fs::read_dir(path) {
        Ok(entries) => entries.for_each(|entry| assert_nowhere(&entry.unwrap().path(), secret)),
        Err(_) => assert!(!String::from_utf8_lossy(&fs::read(path).unwrap()).contains(secret), "{}", path.display()),
    }
}
