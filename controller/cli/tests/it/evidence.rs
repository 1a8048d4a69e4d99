//! Reports, bundles and diffs of tasks that really ran.

use std::{
    fs::{self, File},
    io::{Read, Write},
    path::Path,
};

use serde_json::json;
use zip::{ZipArchive, ZipWriter, write::SimpleFileOptions};

use crate::harness::{Dialer, Lab, Running, Site, browser_turn, failing, items, passing, plan, text};

/// The id of a task that ran this plan and exited with this code.
pub(crate) fn ran(lab: &Lab, plan: &str, code: i32) -> String {
    lab.write("plan.yaml", plan);
    text(&lab.run(&["run", "plan.yaml", "--json"]).exits(code).json()["task_id"]).to_owned()
}

fn unzip(path: &Path) -> Vec<(String, Vec<u8>)> {
    let mut zip = ZipArchive::new(File::open(path).unwrap()).unwrap();
    let read = |at| {
        let (mut file, mut content) = (zip.by_index(at).ok()?, Vec::new());
        file.read_to_end(&mut content).unwrap();
        Some((file.enclosed_name()?.display().to_string(), content))
    };
    (0..).map_while(read).collect()
}

/// A suite of a plan that passes and one that fails, with its reports in `out`.
fn reported_suite() -> Lab {
    let lab = Lab::new();
    lab.write("suite/good.yaml", &format!("goal: Settings open\n{}", passing()));
    lab.write("suite/bad.yaml", &format!("goal: A <b>typo</b> fails\n{}", failing()));
    lab.run(&["run", "suite", "--report", "out"]).exits(1).says("out/report.html");
    lab
}

#[test]
fn a_run_leaves_three_reports_and_report_draws_the_same_page_later() {
    let lab = reported_suite();
    assert!(lab.read("out/junit.xml").contains(r#"tests="2""#) && lab.read("out/summary.md").contains("Setings"));
    let page = lab.read("out/report.html");
    assert!(page.contains("data:image/jpeg;base64,") && !page.contains("<b>typo"));

    let mut tasks = lab.tasks();
    tasks.sort_by_key(|task| task["source"].to_string());
    let (bad, good) = (text(&tasks[0]["task_id"]), text(&tasks[1]["task_id"]));
    lab.run(&["report", bad, good, "--output", "again.html"]).exits(0);
    assert!(lab.read("again.html") == page);
    let alone = lab.run(&["report", "--task", &good[..8], "--format", "html"]).exits(0).stdout;
    assert!(alone.starts_with("<!doctype html>") && alone.contains(good) && !alone.contains(bad));
    assert_eq!(fs::read_dir(lab.path("home/evidence/scratch")).unwrap().count(), 0);
}

#[test]
#[ignore = "needs Chromium"]
fn a_reader_gets_from_a_suite_to_the_failure_and_to_a_selector_on_a_phone() {
    let (lab, _turn, site) = (reported_suite(), browser_turn(), Site::serve(None));
    site.put("/", lab.read("out/report.html"));
    let plan = json!({
        "platform": "web", "app_id": site.origin(), "timeout_ms": 30_000,
        "steps": [
            "launch_app",
            {"expect": [{"text_present": "1 of 2 tasks verified"}, {"text_present": "Needs attention"}]},
            {"tap": {"role": "link", "text": "A <b>typo</b> fails"}},
            {"expect": [{"text_present": "At step 2 of 2"}, {"text_present": "Last seen"}]},
            {"scroll_to": "Elements"},
            {"tap": "Elements"},
            {"scroll_to": {"label": "Copy the selector"}},
        ],
        // The failure's hint has the same selector, so only the button shows that the tap did anything.
        "success_criteria": [
            {"text_present": "{id: \"home.settings\"}"},
            {"element_present": {"label": "Copy the selector"}},
        ],
    });
    ran(&Lab::new().with("web.devices", json!(1)), &plan.to_string(), 0);
}

#[test]
fn a_bundle_is_checked_with_no_home_and_only_a_trusted_pass_exits_0() {
    let (lab, stranger) = (Lab::new(), "ab".repeat(32));
    let audit = lab.json(&["export", "--task", &ran(&lab, &passing(), 0), "--output", "out/good.zip"]);
    lab.json(&["export", &ran(&lab, &failing(), 1), "-o", "out/bad.zip"]);
    let verify = |arguments: &[&str]| {
        Running::start(lab.command(&[&["verify"], arguments].concat()).env("TAPPROOF_HOME", lab.path("none"))).finish()
    };
    let (controller, node) = (text(&audit["signed_by"]), text(&audit["sealed_by"][0]["key"]));
    verify(&["out/good.zip"]).exits(1).says("NOT from known signers").says(controller).says(node).says("--trust");
    let unknown = verify(&["out/good.zip", "--json"]).exits(1).json();
    assert_eq!([&unknown["trusted"], &unknown["verified"]], [false, true]);
    verify(&["out/good.zip", "--any-signer"]).exits(0);
    lab.run(&["verify", "out/good.zip"]).exits(0).says("Every signer is trusted");
    let trusted = verify(&["out/good.zip", "--trust", controller, "--trust", node, "--json"]).exits(0).json();
    assert_eq!([&trusted["trusted"], &trusted["verified"]], [true, true]);
    verify(&["out/good.zip", "--trust", controller]).exits(1).says(&format!("{node} is not a trusted key"));
    verify(&["out/good.zip", "--trust", &stranger, "--trust", node]).exits(1).says("not a trusted key");
    verify(&["out/bad.zip", "--any-signer"]).exits(3).says("sound, but its task is NOT verified").says("Setings");
    verify(&["out/missing.zip"]).exits(2);

    let mut forged = ZipWriter::new(File::create(lab.path("forged.zip")).unwrap());
    for (name, content) in unzip(&lab.path("out/good.zip")) {
        forged.start_file(&name, SimpleFileOptions::default()).unwrap();
        forged.write_all(if name.ends_with(".jpg") { b"another picture" } else { &content }).unwrap();
    }
    forged.finish().unwrap();
    verify(&["forged.zip"]).exits(1).says(".jpg: it is not the file that the node recorded");
    assert!(!lab.path("none").exists());
    lab.run(&["export", text(&audit["task_id"]), "-o", "out"]).exits(2).says("not a regular file");
}

#[test]
fn a_diff_starts_from_the_run_that_passed() {
    let lab = Lab::new();
    let good = ran(&lab, &passing(), 0);
    let bad = ran(&lab, &failing(), 1);
    lab.run(&["diff", &bad, &good]).exits(0).says("They part at step 2");
    assert_eq!(lab.json(&["diff", &bad[..8], &good])["baseline"]["task_id"], good);
}

#[test]
fn one_plan_on_two_devices_is_the_same_plan_to_a_diff() {
    let lab = Lab::new().with("mock.devices", json!(2));
    lab.write("plan.yaml", &passing());
    let suite = lab.json(&["run", "plan.yaml", "--each-device"]);
    let [one, other] = [0, 1].map(|place| text(&suite["tasks"][place]["task_id"]));
    assert_eq!(lab.json(&["diff", one, other])["same_plan"], true);
}

#[test]
fn a_secret_that_the_app_echoes_is_in_neither_home_nor_any_report_or_bundle() {
    const SECRET: &str = "zq7-marmalade";
    let (laptop, node) = (Lab::new().with("log.level", json!("debug")), Lab::new().with("log.level", json!("debug")));
    let _agent = laptop.pair(&node, "rack", Dialer::Node, &["--platform", "mock"]);
    let steps = [
        "tap: {id: home.login}",
        "input_text: {target: {id: login.user}, text: '${secret.USER}'}",
        "input_text: {target: {id: login.password}, text: open-sesame}",
        "hide_keyboard",
        "tap: {id: login.submit}",
    ];
    laptop.write("plan.yaml", &plan(&steps, "Welcome, ${secret.USER}"));
    let mut run = laptop.command(&["run", "plan.yaml", "-d", "rack/mock-device-1", "--report", "out", "--json"]);
    let result = Running::start(run.env("TAPPROOF_SECRET_USER", SECRET)).finish().exits(0).json();
    let task = text(&result["task_id"]);
    laptop.json(&["report", task, "--format", "json", "--output", "out/task.json"]);
    let audit = laptop.json(&["export", task, "--output", "task.zip"]);
    let rack = items(&laptop.json(&["nodes"])["nodes"]).iter().find(|own| own["name"] == "rack").cloned().unwrap();
    assert_eq!(audit["sealed_by"], json!([{"node": "rack", "key": rack["fingerprint"]}]));

    laptop.run(&["verify", "task.zip"]).exits(0);

    assert!(laptop.read("out/report.html").contains("Welcome, "));
    let on_disk = [&laptop, &node].into_iter().flat_map(|lab| lab.files(""));
    for (name, content) in on_disk.chain(unzip(&laptop.path("task.zip"))) {
        assert!(!String::from_utf8_lossy(&content).contains(SECRET), "{name}");
    }
}

#[test]
fn a_password_that_a_plan_spells_out_is_in_no_list_of_steps() {
    let lab = Lab::new();
    let steps = [
        "tap: {id: home.login}",
        "input_text: {target: {id: login.user}, text: ann}",
        "tap: {id: login.password}",
        "input_text: open-sesame",
        "tap: {text: Nowhere, timeout_ms: 100}",
        "input_text: {target: New password, text: never-typed}",
    ];
    lab.write("plan.yaml", &format!("goal: Log in\n{}", plan(&steps, "Welcome")));
    let run = lab.run(&["run", "plan.yaml", "--report", "out"]).exits(1).says("\"ann\"").says("not checked");
    let result = lab.json(&["report", text(&lab.tasks()[0]["task_id"])])["result"].to_string();
    let files = ["out/report.html", "out/summary.md", "out/junit.xml"].map(|name| lab.read(name));
    for shown in files.into_iter().chain([run.to_string(), result]) {
        assert!(shown.contains("⟦password⟧") && !shown.contains("open-sesame") && !shown.contains("never-typed"));
    }
}
