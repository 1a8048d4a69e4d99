//! A home over time: finding tasks, collecting them, damage, and other versions' formats.

use std::{fs, path::Path};

use rustix::process::Signal;
use serde_json::json;

use crate::{
    evidence::ran,
    harness::{Lab, endless, eventually, failing, is_alive, items, passing, signal, text},
};

fn listed(lab: &Lab, flags: &[&str]) -> Vec<String> {
    let page = lab.json(&[&["tasks"], flags].concat());
    items(&page["tasks"]).iter().map(|task| text(&task["task_id"]).to_owned()).collect()
}

/// A home as version 0.1.0 wrote it, less its keys and its index. Later versions must read it; never write it again.
pub(crate) fn first_format() -> Lab {
    let (lab, fixture) = (Lab::new(), Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/format-1"));
    let copied = std::process::Command::new("cp").arg("-R").arg(fixture.join(".")).arg(lab.path("")).status();
    assert!(copied.unwrap().success());
    lab
}

#[test]
fn tasks_are_filtered_and_paged() {
    let lab = Lab::new();
    let (good, bad) = (ran(&lab, &format!("tags: [smoke]\n{}", passing()), 0), ran(&lab, &failing(), 1));
    let (good, bad) = (good.as_str(), bad.as_str());
    lab.json(&["pin", bad]);
    for (flags, wanted) in [
        (&["--verified"][..], &[good][..]),
        (&["--not-verified"], &[bad]),
        (&["--tag", "smoke"], &[good]),
        (&["--pinned"], &[bad]),
        (&["--status", "running"], &[]),
        (&["--device", "local/mock-device-1", "--search", "PLAN.yaml", "--since", "1day"], &[bad, good]),
        (&["--device", "mock-device-2"], &[]),
        (&["--since", "2999-01-31"], &[]),
        (&["--after", &bad[..8]], &[good]),
    ] {
        assert_eq!(listed(&lab, flags), wanted, "{flags:?}");
    }
    lab.run(&["tasks", "--limit", "1"]).says(&format!("--after {bad:.8}"));
    lab.run(&["tasks", "--since", "lately"]).exits(2);
}

#[test]
fn gc_spares_what_is_pinned_or_running_and_a_dry_run_spares_all() {
    let lab = Lab::new();
    let (pinned, old) = (ran(&lab, &failing(), 1), ran(&lab, &passing(), 0));
    lab.json(&["pin", &pinned]);
    lab.write("endless.yaml", &endless());
    let mut run = lab.start(&["run", "endless.yaml"]);
    run.await_text("ok 1/3");
    let running = lab.await_task("running");

    assert_eq!(lab.json(&["gc"])["removed_tasks"], 0);
    lab.run(&["gc", "--max-size", "0", "--dry-run"]).exits(0).says("would remove 1 task");
    lab.json(&["report", &old]);
    assert_eq!(lab.json(&["gc", "--max-age", "0s"])["removed_tasks"], 1);
    assert_eq!(listed(&lab, &[]), [running.as_str(), &pinned]);
    lab.json(&["unpin", &pinned]);
    assert_eq!(lab.json(&["gc", "--max-size", "1kB"])["removed_tasks"], 1);

    lab.json(&["cancel", &running]);
    run.finish().exits(5);
    lab.json(&["export", &running, "--output", "task.zip"]);
    assert_eq!(lab.json(&["store", "check"])["tasks"], 1);
}

#[test]
fn a_deleted_index_loses_no_task_and_check_names_what_is_damaged() {
    let lab = Lab::new();
    let (good, bad) = (ran(&lab, &passing(), 0), ran(&lab, &failing(), 1));
    fs::remove_dir_all(lab.path("home/index")).unwrap();
    let daemon = lab.daemon().unwrap();
    signal(daemon, Signal::KILL);
    eventually("the daemon is gone", || (!is_alive(daemon)).then_some(()));
    assert_eq!(listed(&lab, &[]), [bad.as_str(), &good]);
    lab.run(&["store", "check"]).exits(0).says("no damage in 2 tasks");

    let events = format!("home/evidence/traces/{bad}/events.jsonl");
    lab.write(&events, &lab.read(&events).replacen("Mock Phone", "Real Phone", 1));
    let damage = lab.run(&["store", "check", "--json"]).exits(1).json()["damage"].take();
    assert_eq!((items(&damage).len(), &damage[0]["task_id"]), (1, &json!(bad)));
    lab.run(&["report", &bad, "--format", "html"]).exits(5);
    lab.json(&["export", &good, "--output", "good.zip"]);
}

#[test]
fn a_home_and_a_bundle_of_the_first_format_are_still_read() {
    let lab = first_format();
    let [bad, good] = &listed(&lab, &[])[..] else { panic!("the fixture has two tasks") };
    assert_eq!(listed(&lab, &["--verified", "--pinned"]), [good.as_str()]);
    lab.run(&["store", "check"]).exits(0);
    lab.run(&["report", good, bad, "--format", "html"]).exits(0).says("data:image/jpeg");
    let result = lab.json(&["verify", "task.zip", "--any-signer"])["result"].take();
    assert!(result["verified"] == true && result["verdicts"].is_null(), "{result}");
}

#[test]
fn a_newer_format_is_refused_untouched() {
    for (file, guarded) in [("home/format-version", "home"), ("home/evidence/format", "home/evidence")] {
        let lab = first_format();
        lab.write(file, "2\n");
        let before = lab.files(guarded);
        let refused = lab.run(&["gc", "--max-age", "0s"]).says("format 2").says("upgrade tapproof");
        assert!(refused.code != Some(0) && lab.files(guarded) == before, "{file}");
    }
}
