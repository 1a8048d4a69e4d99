//! Plans with logic, code and requests, from their files to their reports.

use std::{fs, process::Command};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::{Dialer, Lab, Running, Site, browser_turn, eventually, example, items, plan, signal, text};

const TO_PAY: [&str; 2] = ["tap: {id: home.more}", "tap: {id: more.pay}"];

/// Each step that ran, as `2.1`.
fn paths(result: &Value) -> Vec<String> {
    let path = |step: &Value| match step["path"].as_str() {
        Some(path) => path.to_owned(),
        None => (step["index"].as_u64().unwrap() + 1).to_string(),
    };
    items(&result["steps"]).iter().filter(|step| step["status"] == "executed").map(path).collect()
}

#[test]
#[ignore = "needs Chromium and Python"]
fn the_library_is_seeded_filled_checked_and_cleaned_up_through_a_remote_agent() {
    let (_turn, laptop, node) = (browser_turn(), Lab::new(), Lab::new().with("web.devices", json!(1)));
    let _agent = laptop.pair(&node, "rack", Dialer::Node, &["--platform", "web", "--allow-app", "http://127.0.0.1:*"]);
    let server = Running::start(Command::new("python3").args([&example("library/server.py"), "0"]));
    let site = eventually("it listens", || server.output().stdout.lines().next().map(|line| format!("site={line}")));
    let count = |request: &str| server.output().stderr.matches(request).count();
    let written = fs::read_to_string(example("library/library.yaml")).unwrap();
    for name in ["authors.csv", "totals.js", "library.yaml"] {
        fs::copy(example(&format!("library/{name}")), laptop.path(name)).unwrap();
    }

    let run = ["run", "library.yaml", "--var", &site, "--json"];
    let first = laptop.run(&[&run[..], &["--hold"]].concat()).exits(0).json();
    assert_eq!((&first["verified"], &first["node"]), (&json!(true), &json!("rack")));
    assert_eq!(paths(&first)[..6], ["setup 1", "1", "2", "2.1", "2.2", "3"]);
    assert_eq!((count("POST /authors"), count("DELETE /authors")), (4, 1));
    let logged_in = laptop.run(&run).exits(0).json();
    assert_eq!(paths(&logged_in)[..4], ["setup 1", "1", "2", "3"]);

    laptop.write("totals.js", "output.books = 49;");
    laptop.write("library.yaml", &written.replace("platform: web", "platform: web\ntimeout_ms: 3s"));
    assert_eq!(paths(&laptop.run(&run).exits(1).json()).last().unwrap(), "teardown 1");
    laptop.write("library.yaml", &written.replace("  - repeat:", "  - wait: 200s\n  - repeat:"));
    let mut cancelled = laptop.start(&run);
    cancelled.await_text("ok 2 if");
    signal(cancelled.pid(), Signal::INT);
    assert_eq!(cancelled.finish().exits(5).json()["status"], "cancelled");
    assert_eq!((count("POST /authors"), count("DELETE /authors")), (13, 4));

    let audit = laptop.json(&["export", text(&first["task_id"]), "--output", "task.zip"]);
    let (bundle, requests) = (laptop.path("task.zip").display().to_string(), count("HTTP/1.1"));
    let [controller, agent] = [&audit["signed_by"], &audit["sealed_by"][0]["key"]].map(text);
    assert_eq!(Lab::new().json(&["verify", &bundle, "--trust", controller, "--trust", agent])["verified"], true);
    assert_eq!(count("HTTP/1.1"), requests);
}

#[test]
fn every_report_shows_the_branch_the_rounds_the_log_and_the_retry() {
    let lab = Lab::new();
    let steps = [
        "if: {when: [text_present: Nothing], then: [tap: Never], else: [screenshot]}",
        "repeat: {each: [one, two], steps: [script: {code: 'console.log(`<b>${item}</b>`)'}]}",
        "retry: {steps: [tap: {id: pay.button}, expect: {criteria: [text_present: 'Payments: 2'], timeout_ms: 50}]}",
    ];
    lab.write("plan.yaml", &plan(&[&TO_PAY[..], &steps].concat(), "'Payments: 2'"));
    lab.run(&["check", "plan.yaml"]).exits(0).says("11 steps");
    let ran = lab.run(&["run", "plan.yaml", "--report", "out", "--junit", "out.xml"]).exits(0);
    ran.says("4.2 screenshot").says("log: <b>two</b>").says("flaky").says("retried after step 6.2");
    let task = lab.tasks()[0]["task_id"].clone();
    for format in ["json", "junit", "markdown", "html"] {
        lab.run(&["report", text(&task), "--format", format, "--output", "report"]).exits(0);
        let report = lab.read("report");
        for words in ["so `else` runs", "round 2 of 2", "attempt 2 of 2", "two"] {
            assert!(report.replace("\\`", "`").contains(words), "{format} lacks {words}");
        }
        assert!(format == "json" || !report.contains("<b>two</b>"), "{format}");
    }
    assert!(lab.read("out.xml").contains("<flaky"));
    lab.run(&["report", text(&task), "--format", "plan", "--output", "again.yaml"]).exits(0);
    assert_eq!(lab.json(&["run", "again.yaml"])["flaky"], true);
}

#[test]
fn each_row_of_data_is_a_task_that_is_named_after_it() {
    let lab = Lab::new();
    lab.write("rows.csv", "\u{feff}Page;Shows\r\nSettings;Dark mode\r\nMore;Nothing of the kind\r\n");
    lab.write("open.yaml", &format!("data: rows.csv\ntimeout_ms: 2s\n{}", plan(&["tap: ${page}"], "${shows}")));
    lab.run(&["check", "."]).exits(0).says("open [Settings]").says("open [More]");
    lab.run(&["run", ".", "--junit", "out.xml"]).exits(1).says("1 verified, 1 failed").says("open [More] on");
    assert!(lab.read("out.xml").contains("name=\"open [Settings]\""));
}

#[test]
fn a_script_that_would_never_end_or_fit_ends_its_task_and_says_where() {
    let lab = Lab::new();
    lab.write("plan.yaml", &plan(&["retry: {times: 9, steps: [script: bad.js]}", "tap: Settings"], "Dark mode"));
    for (code, says) in [
        ("\nfor (let n = 0; ; n++) { try { Math.abs(n) } catch {} }", "bad.js:2: it was stopped after running for 2 s"),
        ("\n\n/^(a+)+$/.test('a'.repeat(64) + '!')", "bad.js:3: it was stopped after running for 2 s"),
        ("const all = [];\nfor (;;) all.push('x'.repeat(1 << 20) + all.length)", "it used up its 64 MiB of memory"),
        ("Array.prototype.indexOf.call({length: 2 ** 52}, 1)", "it was stopped after running for 2 s"),
    ] {
        lab.write("bad.js", code);
        let result = lab.run(&["run", "plan.yaml", "--json"]).exits(1).json();
        let summary = text(&result["summary"]);
        assert!(summary.contains(says) && summary.contains("bad.js"), "{summary}");
        assert!(summary.contains("bad.js:") || summary.contains("plan.yaml:6"), "{summary}");
        assert_eq!(paths(&result), ["1", "2"], "it is not tried again");
    }
}

#[test]
fn text_from_a_screen_or_a_server_is_never_run() {
    const CODE: &str = "${(output.ran = 1)}'`);output.ran=1;//";
    let (lab, site) = (Lab::new(), Site::serve(None));
    site.put("/api/text", json!({"text": CODE}).to_string());
    let steps = [
        &format!("http: {{url: '{}/api/text', as: answer}}", site.origin()),
        "tap: {id: home.login}",
        "input_text: {id: login.user, text: '${answer.json.text}'}",
        "capture: {id: login.user, as: shown}",
        "set: {copy: '${shown}', both: '${shown + copy}'}",
        "repeat: {each: '${[copy]}', steps: [script: {code: 'output.item = `${item}`'}]}",
        "assert: output.item == answer.json.text && both == shown + shown && !('ran' in output)",
    ];
    lab.write("plan.yaml", &plan(&steps, "Sign in"));
    assert_eq!(lab.run(&["run", "plan.yaml", "--json"]).exits(3).json()["captured"]["shown"], CODE);
}

#[test]
fn a_request_carries_its_secret_to_the_server_and_to_nowhere_else() {
    const KEY: &str = "k-7c41d9e2b0a35f68";
    let (lab, site) = (Lab::new(), Site::serve(None));
    site.put("/api/echo", json!({"said": KEY}).to_string());
    let steps = [
        &format!("http: {{url: '{}/hit?name=${{secret.KEY}}', method: POST}}", site.origin()),
        &format!("http: {{url: '{}/api/echo', as: echo}}", site.origin()),
        "script: {code: 'console.log(echo.json.said)'}",
        &format!("http: '{}/missing/${{secret.KEY}}'", site.origin()),
    ];
    lab.write("plan.yaml", &plan(&steps, "Demo"));
    let mut run = lab.command(&["run", "plan.yaml", "--report", "out"]);
    let ran = Running::start(run.env("TAPPROOF_SECRET_KEY", KEY)).finish().exits(1).says("answered 404");
    assert_eq!(site.hits(), [KEY]);
    let files = lab.files("").into_iter().chain([("output".into(), (ran.stdout + &ran.stderr).into())]);
    let leaks = files.filter(|(_, content)| String::from_utf8_lossy(content).contains(KEY));
    assert_eq!(Vec::from_iter(leaks.map(|(name, _)| name)), [""; 0]);
}
