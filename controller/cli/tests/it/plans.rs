//! Bad input is found before a daemon is started or a device touched, and says where it is.

use serde_json::json;

use crate::harness::{Lab, Running, items, passing, plan};

#[test]
fn a_bad_plan_gives_file_line_cause_and_hint() {
    let lab = Lab::new();
    lab.write("login.yaml", &plan(&["input_text: {text: Ada, clear_exisiting: true}"], "Ada"));
    insta::assert_snapshot!("bad_plan", lab.run(&["run", "login.yaml"]).exits(2).stderr);
    let error = &lab.run(&["check", "login.yaml", "--json"]).exits(2).json()["error"];
    assert_eq!((&error["details"]["file"], &error["details"]["line"]), (&json!("login.yaml"), &json!(6)));
    assert_eq!(lab.daemon(), None);
}

#[test]
fn every_bad_plan_of_a_suite_is_named_and_none_runs() {
    let lab = Lab::new();
    lab.write("suite/a.yaml", &passing());
    lab.write("suite/b.yaml", &plan(&["tapp: Settings"], "Dark mode"));
    lab.write("suite/c.json", "{\"steps\": [");
    lab.run(&["run", "suite"]).exits(2).says("2 plans are bad").says("suite/b.yaml:6").says("suite/c.json:");
    assert_eq!(lab.daemon(), None);
}

#[test]
fn other_bad_input_names_its_cause() {
    let lab = Lab::new();
    lab.write("plan.yaml", &passing());
    lab.write("empty/notes.txt", "");
    lab.write("secret.yaml", &plan(&["input_text: ${secret.PIN}"], "Done"));
    for (arguments, cause) in [
        (&["run"][..], "nothing to run"),
        (&["run", "absent.yaml"], "absent.yaml: cannot read it"),
        (&["run", "empty"], "there is no plan in empty"),
        (&["run", "plan.yaml", "--tag", "smoke"], "no plan has the tag smoke"),
        (&["run", "plan.yaml", "--var", "name"], "NAME=VALUE"),
        (&["run", "plan.yaml", "--assert-text", ""], "--assert-text"),
        (&["run", "plan.yaml", "--max-steps", "1"], "max_steps"),
        (&["run", "plan.yaml", "--install", "absent.apk"], "absent.apk"),
        (&["run", "plan.yaml", "--junit", "plan.yaml/junit.xml"], "cannot write"),
        (
            &["run", "plan.yaml", "secret.yaml"],
            "secret.yaml: the plan uses the secret PIN, and TAPPROOF_SECRET_PIN is not set",
        ),
    ] {
        lab.run(arguments).exits(2).says(cause);
    }
    Running::start(lab.command(&["run", "secret.yaml"]).env("TAPPROOF_SECRET_PIN", ""))
        .finish()
        .exits(2)
        .says("is empty");
    lab.run(&["check", "secret.yaml"]).exits(0).says("needs TAPPROOF_SECRET_PIN");
    lab.set("limits.plan_bytes", json!(64));
    lab.run(&["run", "plan.yaml"]).exits(2).says("plan_bytes");
    assert_eq!(lab.daemon(), None);
}

#[test]
fn a_folder_holds_plans_in_any_case_and_depth_but_not_their_parts() {
    let lab = Lab::new();
    lab.write("suite/a.YAML", &plan(&["include: parts/open.yaml"], "Dark mode"));
    lab.write("suite/deep/er/b.yml", &passing());
    lab.write("suite/c.Json", r#"{"platform": "mock", "steps": ["screenshot"]}"#);
    lab.write("suite/parts/open.yaml", "steps:\n  - tap: Settings\n");
    lab.write("suite/parts/unused.yaml", "- tap: About\n");
    lab.write("suite/.cache/d.yaml", "not a plan");
    std::os::unix::fs::symlink("..", lab.path("suite/deep/loop")).unwrap();
    let checked = lab.json(&["check", "suite", "suite/deep"]);
    let sources: Vec<_> = items(&checked["plans"]).iter().map(|plan| &plan["source"]).collect();
    assert_eq!(sources, ["suite/a.YAML", "suite/c.Json", "suite/deep/er/b.yml"]);
    lab.run(&["check", "suite/parts/unused.yaml"]).exits(2).says("`steps:`");
}

#[test]
fn plans_that_include_each_other_do_not_vanish_from_a_suite() {
    let lab = Lab::new();
    lab.write("suite/good.yaml", &passing());
    lab.write("suite/a.yaml", "steps:\n  - include: b.yaml\n");
    lab.write("suite/b.yaml", "steps:\n  - include: a.yaml\n");
    lab.run(&["check", "suite"]).exits(2).says("2 plans are bad");
}

#[test]
fn a_line_break_that_was_pasted_with_a_secret_is_not_typed() {
    let lab = Lab::new();
    let steps = ["tap: {id: home.login}", "input_text: {target: {id: login.password}, text: '${secret.PIN}'}"];
    let steps = [&steps[..], &["input_text: {target: {id: login.user}, text: Ada}", "tap: {id: login.submit}"]];
    lab.write("plan.yaml", &plan(&steps.concat(), "Welcome, Ada"));
    Running::start(lab.command(&["run", "plan.yaml"]).env("TAPPROOF_SECRET_PIN", "open-sesame\r\n")).finish().exits(0);
}

#[test]
fn the_examples_are_valid() {
    let lab = Lab::new();
    // The JSON files there are what the example sites serve.
    let files = lab.files(&crate::harness::example(""));
    let plans = files.keys().map(String::as_str).filter(|name| name.ends_with(".yaml"));
    lab.run(&Vec::from_iter(["check"].into_iter().chain(plans))).exits(0).says("todomvc.yaml");
}
