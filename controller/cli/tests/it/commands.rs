//! What every command has in common, and the commands that only look.

use std::process::Stdio;

use serde_json::json;

use crate::harness::{Lab, items, passing, text};

#[test]
fn help_lists_every_command_and_flag() {
    let lab = Lab::new();
    let help = |arguments: &[&str]| {
        let output = lab.command(arguments).env("COLUMNS", "120").output().unwrap();
        String::from_utf8(output.stdout).unwrap()
    };
    insta::assert_snapshot!("help", help(&["--help"]));
    insta::assert_snapshot!("run_help", help(&["run", "--help"]));
}

#[test]
fn the_manual_has_every_command() {
    let manual = include_str!("../../../../docs/commands.md");
    let help = Lab::new().run(&["--help"]).stdout;
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let names: Vec<&str> =
        listed.filter(|line| !line.starts_with("   ")).filter_map(|line| line.split_whitespace().next()).collect();
    assert!(names.contains(&"demo"));
    for name in names.into_iter().filter(|name| *name != "help") {
        assert!(manual.contains(&format!("`{name}")), "docs/commands.md lacks `{name}`");
    }
}

#[test]
fn under_json_a_usage_error_is_a_document_too() {
    let lab = Lab::new();
    for arguments in
        [&["--json", "rnu"][..], &["run", "--platform", "symbian", "--json"], &["report", "--json"], &["--json"]]
    {
        assert_eq!(lab.run(arguments).exits(2).json()["error"]["code"], "invalid_request");
    }
    assert_eq!(lab.json(&["--version"])["version"], env!("CARGO_PKG_VERSION"));
    assert_eq!(lab.run(&["devcies"]).exits(2).says("'devices'").stdout, "");
}

#[test]
fn a_closed_stdout_is_no_failure() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let lab = Lab::new();
    let output = lab.command(&["completions", "bash"]).stdout(writer).stderr(Stdio::piped()).output().unwrap();
    assert_eq!((output.status.code(), output.stderr), (Some(0), Vec::new()));
    lab.run(&["completions", "zsh"]).exits(0).says("rotate-key");
}

#[test]
fn devices_are_listed_with_their_node_and_can_be_narrowed() {
    let lab = Lab::new().with("mock.devices", json!(2));
    let devices = lab.json(&["devices", "--platform", "mock"]);
    let [first, _] = items(&devices["devices"]) else { panic!("{devices}") };
    for (key, value) in [("id", "mock-device-1"), ("node", "local"), ("platform", "mock"), ("status", "ready")] {
        assert_eq!(first[key], value);
    }
    assert!(!lab.run(&["devices", "-d", "mock-device-2"]).says("local/mock-device-2").mentions("mock-device-1"));
    assert_eq!(lab.json(&["boot", "mock-device-1"])["changed"], false);
    lab.run(&["shutdown", "--device", "pixel-99"]).exits(5).says("pixel-99");
}

#[test]
fn observe_gives_every_element_the_same_keys_and_saves_a_picture() {
    let lab = Lab::new();
    lab.write("plan.yaml", &passing());
    lab.json(&["run", "plan.yaml"]);
    let screen = lab.json(&["observe", "--device", "mock-device-1", "--screenshot", "out/now.jpg"]);
    for element in items(&screen["elements"]) {
        for key in ["ref", "role", "text", "label", "value", "identifier", "bounds", "enabled"] {
            assert!(element.get(key).is_some(), "{element} lacks {key}");
        }
    }
    let switch = items(&screen["elements"]).iter().find(|own| own["identifier"] == "settings.dark_mode").unwrap();
    assert_eq!((text(&switch["role"]), text(&switch["value"])), ("switch", "Off"));
    assert!(std::fs::read(lab.path("out/now.jpg")).unwrap().starts_with(&[0xff, 0xd8]));
    lab.run(&["observe", "-p", "mock"]).exits(0).says("Dark mode").says(text(&switch["ref"]));
    assert!(!items(&lab.json(&["logs", "-p", "mock"])["entries"]).is_empty());
}

#[test]
fn doctor_reports_broken_settings_as_a_finding() {
    let lab = Lab::new();
    let is_ok = |name: &str| {
        let report = lab.json(&["doctor"]);
        items(&report["checks"]).iter().find(|check| check["name"] == name).unwrap()["ok"] == true
    };
    assert!(is_ok("home") && is_ok("daemon") && is_ok("mock"));
    lab.set("mock.devcies", json!(2));
    assert!(!is_ok("home"));
    lab.run(&["devices"]).exits(2).says("config.toml:").says("devices");
    assert_eq!(lab.json(&["stop"])["stopped"], true);
}

#[test]
fn a_report_comes_in_each_format_and_makes_its_folders() {
    let lab = Lab::new();
    let result = lab.json(&["demo"]);
    let task = text(&result["task_id"]);
    lab.run(&["report", &task[..8]]).exits(0).says("Turn on dark mode").says("Verified");
    lab.run(&["report", "--task", task, "--format", "junit", "--output", "a/b/junit.xml"]).exits(0);
    assert!(lab.read("a/b/junit.xml").contains("failures=\"0\""));
    assert_eq!(lab.json(&["report", "--task", task])["result"]["assertions"], result["assertions"]);
    lab.run(&["report", "--task", "0000000"]).exits(2).says("tapproof tasks");
}

#[test]
fn a_verdict_that_was_edited_is_shown_beside_the_true_one_and_is_verified_nowhere() {
    let lab = Lab::new();
    lab.write("plan.yaml", &crate::harness::failing());
    let task = text(&lab.run(&["run", "plan.yaml", "--json"]).exits(1).json()["task_id"]).to_owned();
    let file = format!("home/evidence/traces/{task}/task.json");
    let mut record: serde_json::Value = serde_json::from_str(&lab.read(&file)).unwrap();
    record["status"] = json!("completed");
    record["result"]["status"] = json!("completed");
    record["result"]["verified"] = json!(true);
    lab.write(&file, &record.to_string());
    let result = lab.json(&["report", &task])["result"].take();
    assert_eq!([&result["verified"], &result["verdicts"]["stored"]["verified"]], [false, true]);
    lab.run(&["report", &task, "--format", "markdown"]).exits(0).says("Failed").says("the stored verdict (verified");
    lab.run(&["store", "check"]).exits(1).says("does not follow from its evidence");
    assert_eq!((&lab.tasks()[0]["verified"], &lab.tasks()[0]["status"]), (&json!(false), &json!("failed")));
    lab.run(&["tasks", "--verified"]).says("No tasks");
    lab.run(&["tasks", "--not-verified"]).says(&task[..8]);
}
