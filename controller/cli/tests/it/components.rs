//! Real Chromium, on apps that are made with real component libraries.

use std::{net::TcpStream, process::Command};

use serde_json::json;

use crate::harness::{Lab, Running, Site, browser_turn, eventually, free_address};

/// The plans of one app that are not verified.
fn faults(app: &str, url: &str) -> Vec<String> {
    let (_turn, lab) = (browser_turn(), Lab::new().with("web.devices", json!(1)));
    lab.write("passport.txt", "Ada");
    let plans = include_str!("../apps/plans.txt").lines().filter_map(|line| line.strip_prefix(app)?.strip_prefix(": "));
    let plans: Vec<(&str, &str)> = plans.map(|plan| plan.split_once(" => ").unwrap()).collect();
    assert!(plans.len() > 5);
    let fault = |(steps, shows): (&str, &str)| {
        let head = format!(
            "platform: web\napp_id: {url}\ntimeout_ms: 60s\nsuccess_criteria: [text_present: {}]",
            json!(shows)
        );
        lab.write("plan.yaml", &format!("{head}\nsteps: [launch_app, {steps}]"));
        let result = lab.run(&["run", "plan.yaml", "--json"]).json();
        (result["verified"] != true).then(|| format!("{steps}: {}", result["summary"]))
    };
    plans.into_iter().filter_map(fault).collect()
}

fn faults_of_page(app: &str) -> Vec<String> {
    faults(app, &format!("{}/{app}.html", Site::fetched("apps/site").origin()))
}

#[test]
#[ignore = "needs Chromium and Ionic"]
fn ionic() {
    assert_eq!(faults_of_page("ionic"), [""; 0]);
}

#[test]
#[ignore = "needs Chromium and MUI"]
fn mui() {
    assert_eq!(faults_of_page("mui"), [""; 0]);
}

#[test]
#[ignore = "needs Chromium and React Native Web"]
fn react_native_web() {
    assert_eq!(faults_of_page("native"), [""; 0]);
}

#[test]
#[ignore = "needs Chromium, Quill and CodeMirror"]
fn editors() {
    assert_eq!(faults_of_page("editors"), [""; 0]);
}

#[test]
#[ignore = "needs Chromium and Flet"]
fn flutter() {
    let (address, mut command) = (free_address(), Command::new(Site::tool("apps").join("python/bin/python")));
    command.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/apps/flutter.py")).arg(address.rsplit(':').next().unwrap());
    let _server = Running::start(&mut command);
    eventually("Flet listens", || TcpStream::connect(&address).ok());
    assert_eq!(faults("flutter", &format!("http://{address}/")), [""; 0]);
}
