//! What a new user gets from the binaries alone. `scripts/check-install` tries the packages themselves.

use std::fs;

use crate::harness::{Lab, items};

#[test]
fn init_writes_a_plan_that_is_verified_and_the_schema_that_it_names() {
    let lab = Lab::new();
    lab.run(&["init"]).exits(0).says("tapproof run plans/starter.yaml");
    assert_eq!(lab.json(&["run", "plans"])["verified"], true);
    let plan = lab.read("plans/starter.yaml");
    let (_, named) = plan.lines().next().unwrap().split_once("$schema=").unwrap();
    let schema: serde_json::Value = serde_json::from_str(&lab.read(&format!("plans/{named}"))).unwrap();
    assert_eq!(schema, lab.json(&["protocol", "schema"])["schemas"]["plan"]);
}

#[test]
fn init_overwrites_nothing() {
    let lab = Lab::new();
    lab.write("mine/starter.yaml", "my own");
    std::os::unix::fs::symlink("../elsewhere", lab.path("mine/tapproof.schema.json")).unwrap();
    assert!(items(&lab.json(&["init", "mine"])["files"]).iter().all(|file| file["written"] == false));
    assert_eq!((lab.read("mine/starter.yaml").as_str(), lab.path("elsewhere").exists()), ("my own", false));

    fs::remove_file(lab.path("mine/tapproof.schema.json")).unwrap();
    lab.run(&["init", "mine"]).exits(0).says("kept mine/starter.yaml").says("wrote mine/tapproof.schema.json");
    lab.run(&["init", "mine/starter.yaml"]).exits(2).says("cannot write mine/starter.yaml");
}

#[test]
fn both_programs_have_manual_pages_and_completions() {
    let lab = Lab::new();
    lab.run(&["manpages", "man1"]).exits(0);
    for (page, words) in [
        ("tapproof", r"tapproof\-run(1)"),
        ("tapproof-run", r"\-\-junit"),
        ("tapproof-store-check", "tapproof store check"),
        ("tapproof-agent-join", "reads it from stdin"),
    ] {
        assert!(lab.read(&format!("man1/{page}.1")).contains(words), "{page}");
    }
    assert!(!lab.path("man1/tapproof-daemon.1").exists());
    lab.agent(&["completions", "fish"]).finish().exits(0).says("complete -c tapproof-agent").says("exit-when-idle");
}
