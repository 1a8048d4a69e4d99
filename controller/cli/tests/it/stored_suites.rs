//! Suites after their command has gone: `--detach`, `suite`, `--failed` and shards.

use serde_json::{Value, json};

use crate::harness::{Lab, endless, failing, items, passing, plan, text};

fn sources(list: &Value) -> Vec<&str> {
    items(list).iter().map(|own| text(&own["source"])).collect()
}

#[test]
fn a_detached_suite_is_listed_followed_reported_and_its_failures_run_again() {
    let lab = Lab::new();
    for (name, plan) in [("a", passing()), ("b", failing()), ("c", failing())] {
        lab.write(&format!("suite/{name}.yaml"), &plan);
    }
    let id = lab.run(&["run", "suite", "--detach"]).exits(0).stdout.trim().to_owned();
    std::fs::rename(lab.path("suite"), lab.path("away")).unwrap();
    lab.run(&["suite", "follow", &id]).exits(1).says("1 verified, 2 failed").says("2 tasks have one cause: tap");
    std::fs::rename(lab.path("away"), lab.path("suite")).unwrap();
    lab.run(&["stop"]).exits(0);
    lab.run(&["suite", "list"]).exits(0).says(&id).says("finished");
    lab.run(&["suite", "report", "--report", "out"]).exits(1);
    assert!(lab.read("out/summary.md").contains("Failures with one cause"));

    lab.write("suite/b.yaml", &passing());
    assert_eq!(
        sources(&lab.run(&["run", "--failed", "--json"]).exits(1).json()["tasks"]),
        ["suite/b.yaml", "suite/c.yaml"]
    );
    lab.run(&["run", "suite/a.yaml", "--failed"]).exits(2).says("none of these plans");
    lab.write("suite/c.yaml", &passing());
    assert_eq!(lab.json(&["run", "./suite", "--failed"])["source"], "./suite/c.yaml");
    lab.run(&["run", "--failed", "--report", "out"]).exits(0).says("every plan");
    assert!(lab.read("out/junit.xml").contains("tests=\"0\""));
    assert_eq!(lab.tasks().len(), 6);

    lab.json(&["gc", "--max-age", "0s"]);
    lab.run(&["suite", "report", &id]).exits(2).says("there is no suite");
}

#[test]
fn a_report_of_a_suite_that_is_running_or_cancelled_has_every_plan_and_does_not_pass() {
    let lab = Lab::new();
    lab.write("suite/a.yaml", &endless());
    lab.write("suite/b.yaml", &passing());
    lab.json(&["run", "suite", "--detach"]);
    lab.await_task("running");
    lab.run(&["suite", "report", "--junit", "junit.xml"]).exits(5).says("2 unfinished");
    assert_eq!(lab.read("junit.xml").matches("<failure ").count(), 2);
    lab.run(&["run", "--failed"]).exits(2).says("not a finished suite");
    lab.run(&["suite", "cancel", "latest"]).exits(0).says("is cancelled: 1 cancelled, 1 not run");
    assert_eq!(sources(&lab.run(&["suite", "report", "--json"]).exits(5).json()["not_run"]), ["suite/b.yaml"]);
}

#[test]
fn shards_from_other_homes_merge_into_one_report_and_a_missing_one_does_not_pass() {
    let (labs, merger) = ([Lab::new(), Lab::new(), Lab::new()], Lab::new());
    for (number, lab) in (1..).zip(&labs) {
        (1..=2).for_each(|plan| lab.write(&format!("suite/{plan}.yaml"), &passing()));
        let folder = merger.path(&number.to_string());
        lab.run(&["run", "suite", "--shard", &format!("{number}/3"), "--report", folder.to_str().unwrap()]).exits(0);
    }
    let merged = merger.json(&["suite", "merge", "3", "2", "1", "--report", "all"]);
    assert_eq!(sources(&merged["tasks"]), ["suite/1.yaml", "suite/2.yaml"]);
    assert_eq!(merger.read("all/junit.xml").matches("<testcase ").count(), 2);
    for task in items(&merged["tasks"]) {
        assert!(merger.read("all/report.html").contains(&format!("id=\"task-{}\"", text(&task["task_id"]))));
    }
    merger.run(&["suite", "merge", "1", "3", "--report", "all"]).exits(5).says("Shard 2/3");
    assert_eq!(merger.read("all/junit.xml").matches("<failure ").count(), 1);
    merger.run(&["suite", "merge", "1", "1", "--report", "all"]).exits(2).says("twice");
    assert!(!merger.path("all/junit.xml").exists());
    labs[1].run(&["run", "suite/1.yaml", "--shard", "2/3", "--report", merger.path("2").to_str().unwrap()]).exits(0);
    merger.run(&["suite", "merge", "1", "2"]).exits(2).says("different suites");
    labs[1].write("suite/2.yaml", &plan(&["input_text: {target: Password, text: hush, optional: true}"], "Settings"));
    labs[1].run(&["run", "suite", "--shard", "2/3", "--report", merger.path("2").to_str().unwrap()]);
    merger.run(&["suite", "merge", "1", "2"]).exits(2).says("different suites");
    assert!(merger.read("2/results.json").contains("Password") && !merger.read("2/results.json").contains("hush"));
    merger.run(&["run", "suite", "--shard", "4/3"]).exits(2);
}

#[test]
fn a_stored_suite_has_no_secret_and_no_password_of_a_url() {
    let lab = Lab::new().with("mock.devices", json!(1));
    let steps = [
        "open_url: {url: 'http://ann:hush-1@127.0.0.1:9/', optional: true}",
        "input_text: {target: Nope, text: '${secret.PIN}', optional: true}",
    ];
    lab.write("plan.yaml", &plan(&steps, "Settings"));
    for command in [&["run"][..], &["audit", "--run"], &["cases", "sweep"]] {
        let mut run = lab.command(&[command, &["plan.yaml"]].concat());
        crate::harness::Running::start(run.env("TAPPROOF_SECRET_PIN", "hush-2")).finish();
    }
    let stored = lab.files("home/suites");
    assert_eq!(stored.len(), 3, "{:?}", stored.keys());
    assert!(stored.values().all(|bytes| !String::from_utf8_lossy(bytes).contains("hush-")));
}

#[test]
fn a_suite_of_the_first_format_is_listed_and_reported() {
    let lab = crate::upkeep::first_format();
    std::fs::remove_dir_all(lab.path("home")).unwrap();
    std::fs::rename(lab.path("suite"), lab.path("home")).unwrap();
    lab.run(&["suite", "list"]).exits(0).says("20270102-083216489-fa99").says("1 verified, 1 inconclusive");
    let report = lab.run(&["suite", "report", "--json"]).exits(5).json();
    assert_eq!(sources(&report["tasks"]), ["plans/a.yaml", "plans/b.yaml"]);
    assert_eq!((&report["tasks"][0]["verified"], &report["tasks"][1]["verified"]), (&json!(true), &json!(false)));
}

#[test]
fn a_failed_row_that_cannot_be_found_again_is_not_taken_for_mended() {
    let lab = Lab::new();
    let rows = |goal: &str| format!("goal: {goal} \ndata: [{{n: 1}}, {{n: 2}}]\n{}", failing());
    lab.write("suite/a.yaml", &failing());
    lab.write("suite/b.yaml", &rows("Row"));
    lab.run(&["run", "suite"]).exits(1);
    lab.write("suite/a.yaml", &passing());
    lab.write("suite/b.yaml", &rows("Line"));
    lab.run(&["run", "--failed"]).exits(2).says("no longer in its file");
    lab.run(&["run", "suite/a.yaml", "--failed"]).exits(0);
}

#[test]
fn a_build_that_is_made_again_in_place_leaves_the_suites_own_alone() {
    let lab = Lab::new();
    lab.write("suite/a.yaml", &endless());
    lab.write("suite/b.yaml", &plan(&["install_app: app.apk"], "Settings"));
    lab.write("suite/app.apk", "first");
    lab.json(&["run", "suite", "--detach"]);
    let first = lab.await_task("running");
    lab.write("suite/app.apk", "second");
    lab.json(&["cancel", &first]);
    let report = lab.run(&["suite", "follow", "--json"]).json();
    assert_eq!(report["tasks"][1]["status"], "completed", "{report:#}");
}
