//! `kill -9` of the caller, of the daemon and of an agent, as each task of a suite, a response test and a sweep begins.

use std::collections::BTreeSet;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::{
    harness::{Dialer, Lab, Running, eventually, items, passing, signal, text},
    lanes::{HOLDS, Shop, records},
};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Victim {
    Caller,
    Daemon,
    Agent,
}

/// `tasks` is how many a whole run has. `check` gets the final document, and whether every task had to succeed.
fn kill_at_each_stage(tasks: usize, start: impl Fn(&Shop) -> Running, check: impl Fn(&Value, bool)) {
    let node = Lab::new().with("proxy.private_origins", json!(["http://127.0.0.1:*"]));
    let shop = Shop::new(0, &[HOLDS, &HOLDS.replace("`total` is null", "`total` is null and `note` is missing")]);
    let (lab, flags) = (&shop.lab, ["--platform", "mock"]);
    let mut agent = lab.pair(&node, "far", Dialer::Node, &flags);
    let suites = || items(&lab.json(&["suite", "list", "-n", "100"])["suites"]).len();
    let stored = || std::fs::read_dir(lab.path("home/evidence/traces")).map_or(0, Iterator::count);
    for victim in [Victim::Caller, Victim::Daemon, Victim::Agent] {
        for stage in 0..=tasks {
            let (suites_before, tasks_before, acts_before) = (suites(), stored(), node.acts("mock-device-1").len());
            let caller = start(&shop);
            let has_begun = || if stage == 0 { suites() > suites_before } else { stored() >= tasks_before + stage };
            eventually("the stage is reached", || has_begun().then_some(()));
            match victim {
                Victim::Caller => signal(caller.pid(), Signal::KILL),
                Victim::Daemon => signal(lab.daemon().unwrap(), Signal::KILL),
                Victim::Agent => {
                    signal(agent.pid(), Signal::KILL);
                    agent.finish();
                    agent = node.agent(&[&["run"][..], &flags].concat());
                }
            }
            let own = caller.finish();
            let ended = if victim == Victim::Caller { lab.run(&["suite", "follow", "--json"]) } else { own };
            println!("{victim:?} at {stage}\n{ended}");

            let all = lab.tasks();
            let own = &all[..all.len() - tasks_before];
            assert!(own.iter().all(|task| !task["duration_ms"].is_null()), "{own:?}");
            let began = own.iter().filter(|task| !task["device_id"].is_null());
            let names = Vec::from_iter(began.map(|task| (text(&task["source"]), text(&task["goal"]))));
            let plans = Vec::from_iter(own.iter().map(|task| &task["plan_digest"]).map(Value::to_string));
            assert!(
                BTreeSet::from_iter(names.iter().zip(&plans)).len() == names.len() && own.len() <= tasks,
                "{own:?}"
            );
            let launches = node.acts("mock-device-1")[acts_before..].iter().filter(|act| *act == "launch_app").count();
            assert!(launches <= names.len(), "{launches} launches for {names:?}");
            check(&ended.json(), own.len() == tasks && own.iter().all(|task| task["status"] != "inconclusive"));
            assert!(victim != Victim::Caller || own.len() == tasks);
            lab.await_devices_of("far");
        }
    }
}

#[test]
fn each_plan_of_a_suite_ends_once() {
    let start = |shop: &Shop| {
        (1..=3).for_each(|number| shop.lab.write(&format!("suite/{number}.yaml"), &passing()));
        shop.lab.start(&["run", "suite", "--json"])
    };
    kill_at_each_stage(3, start, |suite, is_whole| {
        let verified = items(&suite["tasks"]).iter().filter(|task| task["verified"] == true).count();
        assert_eq!((items(&suite["tasks"]).len(), verified == 3, verified >= 2), (3, is_whole, true));
    });
}

#[test]
fn each_case_of_a_response_test_has_one_record() {
    kill_at_each_stage(
        4,
        |shop| shop.start("cases.md -p mock"),
        |run, is_whole| {
            assert_eq!((records(run).len(), run["status"] == "verified"), (2, is_whole));
            assert!(std::path::Path::new(text(&run["report"])).join("manifest.json").exists());
        },
    );
}

#[test]
fn each_trial_of_a_sweep_has_one_outcome() {
    let start = |shop: &Shop| {
        let steps = json!(["launch_app", {"open_url": shop.url()}]);
        let plan = json!({"platform": "mock", "app_id": "dev.tapproof.demo", "stable_ms": 0, "steps": steps, "success_criteria": [{"text_present": "Basket"}]});
        shop.lab.write("cart.json", &plan.to_string());
        shop.lab.start(&["cases", "sweep", "cart.json", "--field", "total", "--change", "null,wrong_type", "--json"])
    };
    kill_at_each_stage(3, start, |sweep, is_whole| match sweep.get("error") {
        Some(error) => assert!(!is_whole && text(&error["message"]).starts_with("with nothing changed"), "{error}"),
        None if is_whole => assert_eq!(sweep["counts"], json!({"garbled": 1, "sound": 1})),
        None => assert_eq!(items(&sweep["faults"]).len() + items(&sweep["others"]).len(), 2),
    });
}
