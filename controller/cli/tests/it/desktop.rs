//! Real desktop apps under Xvfb, from the command line and through a remote agent.

#![cfg(target_os = "linux")]

use std::{fs, path::Path};

use rustix::process::Signal;
use serde_json::json;

use crate::harness::{Dialer, Lab, eventually, example, is_alive, signal, text};

fn with_desktop() -> Lab {
    let home = concat!(env!("CARGO_MANIFEST_DIR"), "/../../adapters/desktop/tests/home");
    Lab::new()
        .with("desktop.enabled", json!(true))
        .with("desktop.seed_home", json!(home))
        .with("desktop.start_timeout", json!("2m"))
        .with("desktop.hang_timeout", json!("25s"))
        .with("desktop.apps.calc", json!(["galculator"]))
        .with("desktop.apps.gnome", json!(["gnome-calculator"]))
        .with("desktop.apps.editor", json!(["mousepad"]))
}

#[test]
fn the_demo_says_how_to_turn_the_desktop_on() {
    let refused = Lab::new().run(&["demo", "--platform", "desktop"]).exits(5);
    assert!(refused.mentions("desktop = { enabled = true"), "{refused}");
}

#[test]
#[ignore = "needs Xvfb, two calculators and mousepad"]
fn real_apps_are_verified_through_a_remote_agent_and_a_wrong_result_is_not() {
    let (laptop, node) = (Lab::new(), with_desktop());
    let _agent = laptop.pair(&node, "rack", Dialer::Node, &["--platform", "desktop"]);
    for app in ["calc", "gnome"] {
        let result = laptop.json(&["demo", "--platform", "desktop", "--app", app]);
        assert_eq!(result["verified"], true, "{result}");
        assert!(result["assertions"].to_string().contains("45"), "{result}");
    }

    let plan = fs::read_to_string(example("desktop/calculator.yaml")).unwrap();
    let (steps, _) = plan.split_once("success_criteria:").unwrap();
    laptop.write("wrong.yaml", &format!("{steps}  - expect: {{criteria: [text_present: 54], timeout_ms: 1s}}\n"));
    let wrong = laptop.run(&["run", "wrong.yaml", "--json"]).exits(1).json();
    assert!(wrong["verified"] == false && text(&wrong["summary"]).contains("54"), "{wrong}");

    assert_eq!(laptop.json(&["run", &example("desktop/editor.yaml")])["verified"], true);
}

#[test]
#[ignore = "needs Xvfb and mousepad"]
fn select_reaches_an_option_that_the_screens_edge_cuts_off() {
    let (lab, picker) = (with_desktop(), json!({ "role": "picker", "label": "Select which types of files are shown" }));
    let plan = json!({
        "goal": "The file chooser shows all files",
        "platform": "desktop",
        "app_id": "editor",
        "timeout_ms": 60_000,
        "steps": ["launch_app", { "press_key": "ctrl+o" }, { "select": { "target": picker, "value": "All Files" } }],
        "success_criteria": [{ "element_value_equals": { "selector": picker, "value": "All Files" } }],
    });
    lab.write("select.json", &plan.to_string());
    assert_eq!(lab.json(&["run", "select.json"])["verified"], true);
}

#[test]
#[ignore = "needs Xvfb and galculator"]
fn a_killed_agent_leaves_no_desktop_behind() {
    let (laptop, node) = (Lab::new(), with_desktop());
    node.set("desktop.apps.calc", json!(["sh", "-c", "echo $XDG_RUNTIME_DIR $DISPLAY; exec galculator"]));
    let agent = laptop.pair(&node, "rack", Dialer::Node, &["--platform", "desktop"]);
    assert_eq!(laptop.json(&["run", &example("desktop/calculator.yaml")])["verified"], true);
    let logs = laptop.run(&["logs", "--platform", "desktop"]).exits(0).stdout;
    let mut words = logs.split_whitespace().skip_while(|word| !word.contains("tapproof-desktop-"));
    let (folder, display) = words.next().zip(words.next()).unwrap_or_else(|| panic!("{logs}"));
    let socket = display.replace(':', "/tmp/.X11-unix/X");

    let is_part_of_it = |pid: &u32| {
        fs::read(format!("/proc/{pid}/environ")).is_ok_and(|all| String::from_utf8_lossy(&all).contains(folder))
    };
    let pids = fs::read_dir("/proc").unwrap().filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    let processes: Vec<u32> = pids.filter(is_part_of_it).collect();
    assert!(processes.len() >= 4, "Xvfb, the bus, its registry and the app: {processes:?}");
    let files = [Path::new(folder), Path::new(&socket)];
    assert!(files.iter().all(|file| file.exists()));
    signal(agent.pid(), Signal::KILL);
    eventually("the processes are gone", || (!processes.iter().any(|&pid| is_alive(pid))).then_some(()));
    eventually("the files are gone", || (!files.iter().any(|file| file.exists())).then_some(()));
}
