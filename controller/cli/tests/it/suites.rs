//! Folders of plans over several devices: order, retries, and one account of it all.

use std::collections::BTreeSet;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::{Lab, endless, eventually, failing, items, passing, plan, signal, text};

fn column<'a>(tasks: &'a [Value], key: &str) -> Vec<&'a str> {
    tasks.iter().map(|task| text(&task[key])).collect()
}

#[test]
fn one_failure_among_twenty_is_named_with_its_device_and_reason() {
    let lab = Lab::new().with("mock.devices", json!(3));
    for number in 1..=20 {
        lab.write(&format!("suite/{number:02}.yaml"), &if number == 13 { failing() } else { passing() });
    }
    let run = lab.run(&["run", "suite", "--junit", "out/junit.xml"]).exits(1).says("[20/20]");
    for wanted in ["Failed suite/13.yaml on local/mock-device-", "Setings", "20 tasks", "19 verified, 1 failed"] {
        assert!(run.stdout.contains(wanted), "{wanted}\n{run}");
    }
    assert!(!run.stdout.contains("12.yaml"), "{run}");
    let junit = lab.read("out/junit.xml");
    assert_eq!((junit.matches("<testcase ").count(), junit.matches("<failure ").count()), (20, 1));
    assert_eq!(BTreeSet::from_iter(column(&lab.tasks(), "device_id")).len(), 3);
}

#[test]
fn the_longest_plan_goes_first_and_results_keep_their_order() {
    let lab = Lab::new();
    lab.write("suite/a.yaml", &passing());
    lab.write("suite/b.yaml", &plan(&["wait: 200", "tap: {id: home.settings}"], "Dark mode"));
    assert_eq!(column(items(&lab.json(&["run", "suite"])["tasks"]), "source"), ["suite/a.yaml", "suite/b.yaml"]);
    assert_eq!(column(&lab.tasks(), "source"), ["suite/a.yaml", "suite/b.yaml"], "newest first");
}

#[test]
fn tags_choose_plans_and_each_device_runs_them_everywhere() {
    let lab = Lab::new().with("mock.devices", json!(2));
    lab.write("suite/a.yaml", &format!("tags: [smoke]\n{}", passing()));
    lab.write("suite/b.yaml", &failing());
    let suite = lab.json(&["run", "suite", "--tag", "smoke", "--each-device"]);
    assert_eq!(column(items(&suite["tasks"]), "device_id"), ["mock-device-1", "mock-device-2"]);
}

#[test]
fn fail_fast_starts_no_more_plans() {
    let lab = Lab::new();
    lab.write("suite/a.yaml", &failing());
    lab.write("suite/b.yaml", &passing());
    let suite = lab.run(&["run", "suite", "--fail-fast", "--json", "--report", "out"]).exits(1).json();
    let junit = lab.read("out/junit.xml");
    assert_eq!((junit.matches("<testcase ").count(), junit.matches("<failure ").count()), (2, 2));
    for report in ["junit.xml", "summary.md", "report.html"] {
        assert!(lab.read(&format!("out/{report}")).contains("stopped before this plan started"), "{report}");
    }
    assert_eq!(column(items(&suite["not_run"]), "source"), ["suite/b.yaml"]);
    assert_eq!(lab.tasks().len(), 1);
}

#[test]
fn no_wait_does_not_trip_over_the_suites_own_tasks() {
    let lab = Lab::new();
    lab.write("plan.yaml", &passing());
    lab.run(&["run", "plan.yaml", "plan.yaml", "plan.yaml", "--no-wait"]).exits(0).says("3 verified");
}

#[test]
fn a_pass_on_retry_is_flaky() {
    // The first attempt is turned down twice, which is all that its budget allows.
    let lab = Lab::new().with("mock.faults", json!(["refuse 2 on launch_app"]));
    lab.write("plan.yaml", &passing());
    let result = lab.json(&["run", "plan.yaml", "--retries", "3", "--junit", "junit.xml"]);
    assert_eq!((&result["flaky"], items(&result["earlier_attempts"]).len()), (&json!(true), 1));
    assert!(lab.read("junit.xml").contains("<flakyFailure"));

    lab.write("plan.yaml", &failing());
    assert_eq!(
        items(&lab.run(&["run", "plan.yaml", "--retries", "2", "--json"]).exits(1).json()["earlier_attempts"]).len(),
        2
    );
}

#[test]
fn a_tap_that_may_have_landed_is_never_retried() {
    let lab = Lab::new().with("mock.faults", json!(["lose_reply on home.settings"]));
    lab.write("plan.yaml", &passing());
    lab.run(&["run", "plan.yaml", "--retries", "3"]).exits(5).says("unknown 2/2");
    assert_eq!(lab.acts("mock-device-1"), ["launch_app", "tap home.settings"]);
}

#[test]
fn a_task_that_may_have_had_an_outside_effect_is_never_retried() {
    let lab = Lab::new();
    let steps = ["tap: {id: home.settings, risk: external_side_effect}", "tap: {text: Receipt, timeout_ms: 50}"];
    lab.write("plan.yaml", &plan(&steps, "Paid"));
    lab.run(&["run", "plan.yaml", "--retries", "3", "--approve", "external_side_effect"]).exits(1);

    let run = lab.start(&["run", "plan.yaml", "--retries", "3", "--wait-for-approval"]);
    lab.json(&["approve", &lab.await_task("awaiting_approval")]);
    run.finish().exits(1);
    assert_eq!(lab.acts("mock-device-1"), ["launch_app", "tap home.settings"].repeat(2));
}

#[test]
fn an_interrupted_suite_cancels_what_runs_and_starts_no_more() {
    let lab = Lab::new();
    lab.write("suite/a.yaml", &endless());
    lab.write("suite/b.yaml", &passing());
    let run = lab.start(&["run", "suite", "--retries", "2"]);
    lab.await_task("running");
    signal(run.pid(), Signal::INT);
    run.finish().exits(5).says("1 cancelled, 1 not run");
}

#[test]
fn when_one_of_three_devices_dies_every_plan_ends_and_the_rest_move() {
    let faults = json!(["mock-device-2: unplugged after launch_app"]);
    let lab = Lab::new().with("mock.devices", json!(3)).with("mock.faults", faults);
    (1..=9).for_each(|number| lab.write(&format!("suite/{number}.yaml"), &passing()));
    lab.run(&["run", "suite"]).exits(5).says("8 verified, 1 inconclusive").says("Inconclusive suite/");
}

#[test]
fn a_run_that_cannot_start_leaves_no_old_report() {
    let lab = Lab::new();
    lab.write("misspelt.yaml", &plan(&["tapp: Settings"], "Dark mode"));
    lab.write("secret.yaml", &plan(&["input_text: '${secret.PIN}'"], "Dark mode"));
    let leaves_none = |command: &[&str]| {
        lab.write("junit.xml", "<testsuites failures=\"0\"/>");
        lab.run(&[command, &["--junit", "junit.xml"]].concat()).exits(2);
        assert!(!lab.path("junit.xml").exists(), "{command:?}");
    };
    ["misspelt.yaml", "secret.yaml", "missing.yaml"].into_iter().for_each(|path| leaves_none(&["run", path]));
    lab.set("queue.no_such_setting", json!(1));
    leaves_none(&["run", "secret.yaml"]);
    leaves_none(&["demo"]);
    leaves_none(&["cases", "run"]);
}

#[test]
fn a_retry_says_which_inputs_each_earlier_attempt_made() {
    let lab = Lab::new();
    lab.write("plan.yaml", &plan(&["tap: {id: home.settings}", "tap: {text: Receipt, timeout_ms: 50}"], "Paid"));
    let result = lab.run(&["run", "plan.yaml", "--retries", "1", "--junit", "junit.xml", "--json"]).exits(1).json();
    let inputs = json!([{"index": 1, "action": "tap {id: \"home.settings\"}", "status": "executed"}]);
    let attempt = json!({"attempt": 1, "task_id": result["earlier_attempts"][0], "inputs": inputs});
    assert_eq!(result["earlier_inputs"], json!([attempt]));
    assert!(lab.read("junit.xml").contains("<system-out>attempt 1 made these inputs: tap {id: "));
    lab.run(&["run", "plan.yaml", "--retries", "1"]).says("attempt 1 made these inputs: tap {id: \"home.settings\"}\n");
}

#[test]
fn a_retry_that_gets_no_device_does_not_hide_the_attempt_that_ran() {
    let lab = Lab::new().with("mock.faults", json!(["unplugged after home.settings"]));
    lab.write("plan.yaml", &passing());
    let result = lab.run(&["run", "plan.yaml", "--retries", "1", "--json"]).exits(5).json();
    assert_eq!((&result["steps"][1]["status"], lab.tasks().len()), (&json!("executed"), 2), "{result}");
    assert!(result["limitations"].to_string().contains("a later attempt ran no step"), "{result}");
}

#[test]
fn a_retry_that_is_refused_does_not_hide_the_attempt_that_ran() {
    let lab = Lab::new();
    lab.write("plan.yaml", &plan(&["tap: {id: home.settings}", "tap: {text: Receipt, timeout_ms: 3000}"], "Paid"));
    lab.json(&["devices"]);
    // A file in the place of the folder in which a new task's terms go.
    let (queue, run) = (lab.path("home/queue"), lab.start(&["run", "plan.yaml", "--retries", "1", "--json"]));
    eventually("the plan has begun", || lab.acts("mock-device-1").pop());
    std::fs::remove_dir_all(&queue).and_then(|()| std::fs::write(&queue, "")).unwrap();
    let result = run.finish().exits(1).json();
    assert_eq!(result["steps"][1]["status"], "executed", "{result}");
    assert!(result["limitations"].to_string().contains("a later attempt gave no result: cannot write"), "{result}");
}

#[test]
fn plans_that_a_device_fails_before_they_touch_it_move_to_another() {
    let lab =
        Lab::new().with("mock.devices", json!(2)).with("mock.faults", json!(["mock-device-1: unavailable_reads"]));
    let steps = "platform: mock\ntimeout_ms: 200\nstable_ms: 0\nsteps: [expect: {text_absent: Paid}]\n";
    (1..=4).for_each(|number| lab.write(&format!("suite/{number}.yaml"), steps));
    let suite = lab.run(&["run", "suite", "--json"]).says("retrying").json();
    assert_eq!(column(items(&suite["tasks"]), "device_id"), ["mock-device-2"; 4]);
}

#[test]
fn a_plan_that_has_sent_a_request_does_not_move() {
    let lab =
        Lab::new().with("mock.devices", json!(2)).with("mock.faults", json!(["mock-device-1: unavailable_reads"]));
    let site = crate::harness::Site::serve(None);
    for number in 1..=4 {
        let setup = format!("setup: [http: {{method: POST, url: '{}/hit?name={number}'}}]", site.origin());
        let steps = "platform: mock\ntimeout_ms: 200\nstable_ms: 0\nsteps: [expect: {text_absent: Paid}]";
        lab.write(&format!("suite/{number}.yaml"), &format!("{setup}\n{steps}"));
    }
    lab.run(&["run", "suite"]).says("Inconclusive");
    let mut hits = site.hits();
    hits.sort();
    assert_eq!(hits, ["1", "2", "3", "4"]);
}
