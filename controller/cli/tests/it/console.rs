//! The web console: whom it answers, and what an operator does in it.

pub(crate) mod live;

use std::{
    io::{Read, Write},
    net::TcpStream,
};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::{
    evidence::ran,
    harness::{Lab, Running, browser_turn, failing, items, passing, plan, signal, text},
};

struct Console {
    process: Running,
    ready: Value,
}

impl Console {
    fn open(lab: &Lab, flags: &[&str]) -> Self {
        let mut process = lab.start(&[&["console", "--json"], flags].concat());
        Self { ready: process.await_json(), process }
    }

    /// The whole response. `TOKEN` and `ADDRESS` stand for this console's.
    fn ask(&self, request: &str, headers: &[&str]) -> String {
        let (address, mut response) = (text(&self.ready["listening"]), Vec::new());
        let head = format!("{request} HTTP/1.1\r\nConnection: close\r\n{}\r\n\r\n", headers.join("\r\n"));
        let head = head.replace("TOKEN", text(&self.ready["token"])).replace("ADDRESS", address);
        let mut stream = TcpStream::connect(address).unwrap();
        stream.write_all(head.as_bytes()).unwrap();
        stream.read_to_end(&mut response).unwrap();
        String::from_utf8_lossy(&response).into_owned()
    }

    fn json(&self, request: &str) -> Value {
        let response = self.ask(request, &[HOST, BEARER]);
        serde_json::from_str(response.split_once("\r\n\r\n").unwrap().1).expect(&response)
    }
}

const HOST: &str = "Host: ADDRESS";
const BEARER: &str = "Authorization: Bearer TOKEN";

/// A run that waits for approval to pay, and its task.
fn asking(lab: &Lab) -> (Running, String) {
    let steps = ["tap: {id: home.more}", "tap: {id: more.pay}", "tap: {id: pay.button, risk: external_side_effect}"];
    lab.write("pay.yaml", &format!("goal: Pay <i>once</i>\n{}", plan(&steps, "'Payments: 1'")));
    (lab.start(&["run", "pay.yaml", "--wait-for-approval"]), lab.await_task("awaiting_approval"))
}

#[test]
fn only_its_own_page_with_its_token_is_answered() {
    let lab = Lab::new();
    let (console, (run, task)) = (Console::open(&lab, &["--allow-host", "lab.test"]), asking(&lab));
    assert!(text(&console.ready["url"]).starts_with("http://127.0.0.1:"));
    let approve = format!("POST /api/tasks/{task}/approve");
    for (request, headers, status) in [
        ("GET /", &[HOST][..], "401"),
        ("GET /?token=", &[HOST], "401"),
        ("GET /api/now", &[HOST, "Authorization: Bearer TOKEN0"], "401"),
        ("GET /nothing", &[HOST], "401"),
        ("GET /?token=TOKEN", &["Host: elsewhere.test"], "403"),
        ("GET /?token=TOKEN", &["Host: localhost.elsewhere.test"], "403"),
        (&approve, &[HOST], "401"),
        (&format!("{approve}?token=TOKEN"), &[HOST], "401"),
        (&approve, &[HOST, BEARER, "Origin: http://127.0.0.1:1"], "403"),
        (&approve, &[HOST, BEARER, "Origin: null"], "403"),
        (&approve.replace("POST", "GET"), &[HOST, BEARER], "405"),
        ("GET /?token=TOKEN", &["Host: LAB.test:8443"], "200"),
        ("GET /api/now", &[HOST, BEARER, "Origin: http://ADDRESS"], "200"),
    ] {
        let response = console.ask(request, headers);
        assert_eq!(&response[9..12], status, "{request} {headers:?}");
        assert!(response.contains("default-src 'none'; script-src 'sha256-") && response.contains("frame-ancestors"));
    }
    assert_eq!(console.json("GET /api/now")["approvals"][0]["steps"][3]["risks"][1], "external_side_effect");
    assert_eq!(console.json(&format!("POST /api/tasks/{task}/deny"))["status"], "blocked");
    run.finish().exits(4);
    assert_eq!(console.json(&approve)["error"]["code"], "invalid_request");
    assert_eq!(lab.acts("mock-device-1"), [""; 0]);
    signal(console.process.pid(), Signal::INT);
    console.process.finish().exits(0);
}

#[test]
fn it_serves_the_views_of_a_report_and_outlives_the_daemon() {
    let lab = Lab::new();
    let (task, console) = (ran(&lab, &passing(), 0), Console::open(&lab, &[]));
    lab.json(&["stop"]);
    assert_eq!(console.json("GET /api/results")["cards"][0]["outcome"], "verified");
    assert_eq!(items(&console.json("GET /api/tasks?status=failed")["tasks"]).len(), 0);
    let before = console.json(&format!("GET /api/tasks/{task}"))["stops"][1]["before"].take();
    let screen = console.json(&format!("GET /api/tasks/{task}/screens/{}", text(&before["screen"])));
    assert!(items(&screen["selectors"]).contains(&json!("{id: \"home.settings\"}")));
    let picture = format!("GET /api/tasks/{task}/evidence/{}?token=TOKEN", text(&before["picture"]));
    assert!(console.ask(&picture, &[HOST]).contains("content-type: image/jpeg"));
}

#[test]
fn history_finds_words_and_reasons_and_results_has_each_plans_latest_run() {
    let lab = Lab::new();
    let console = Console::open(&lab, &[]);
    ran(&lab, &format!("goal: Open the settings\n{}", failing()), 1);
    ran(&lab, &format!("goal: Open the settings\n{}", passing()), 0);
    let found = |query: &str| items(&console.json(&format!("GET /api/tasks?{query}"))["tasks"]).len();
    assert_eq!(
        ["text=settings+open", "text=nothing+matches", "verified=false", "text=open+cart"].map(found),
        [2, 1, 1, 0]
    );
    let results = console.json("GET /api/results");
    assert_eq!(Vec::from_iter(items(&results["cards"]).iter().map(|card| text(&card["outcome"]))), ["verified"]);
    let suites = console.json("GET /api/suites");
    assert_eq!(
        console.json(&format!("GET /api/suites/{}", text(&suites[1]["suite_id"])))["cards"][0]["outcome"],
        "failed"
    );
}

#[test]
#[ignore = "needs Chromium"]
fn an_operator_approves_in_a_browser_and_sees_the_task_verified() {
    let (_turn, lab) = (browser_turn(), Lab::new());
    let (console, (run, _)) = (Console::open(&lab, &[]), asking(&lab));
    let plan = json!({
        "platform": "web", "app_id": console.ready["url"], "timeout_ms": 60_000,
        "steps": [
            "launch_app",
            {"expect": [{"text_present": "1 awaiting approval"}, {"text_present": "Pay <i>once</i>"}]},
            {"tap": "Approve"},
            {"expect": [{"text_present": "Nothing is running"}, {"text_present": "local/mock-device-1"}]},
            {"tap": "Results"},
            {"expect": [{"text_present": "1 of 1 task verified"}]},
            {"tap": "History"},
            {"tap": {"role": "link", "text": "Pay <i>once</i>"}},
        ],
        "success_criteria": [{"text_present": "Verified"}, {"text_present": "Final screen"}],
    });
    ran(&Lab::new().with("web.devices", json!(1)), &plan.to_string(), 0);
    run.finish().exits(0);
    assert_eq!(lab.acts("mock-device-1").iter().filter(|act| *act == "tap pay.button").count(), 1);
}
