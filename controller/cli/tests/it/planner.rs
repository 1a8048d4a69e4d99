//! `tapproof plan` against a scripted model: runs that work, and what they leave behind.

mod keys;
mod repair;
mod unruly;

use std::{
    io::Write,
    process::{Command, Stdio},
};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::{Finished, Lab, Line, Model, Provider, Running, eventually, items, signal, text};

const PROVIDERS: [Provider; 2] = [Provider::Anthropic, Provider::OpenAi];
const PHONE: &str = "mock-device-1";
const DARK: [&str; 2] = ["--assert-text", "Dark mode is On"];

/// `plan` on the mock's demo app.
fn command(lab: &Lab, model: &Model, flags: &[&str]) -> Command {
    let mut command = lab.command(&["plan", "Reach the goal", "--app", "dev.tapproof.demo", "--json"]);
    command.args(model.flags()).args(flags);
    command
}

fn plan(lab: &Lab, model: &Model, flags: &[&str]) -> Finished {
    Running::start(&mut command(lab, model, flags)).finish()
}

/// The same, with these lines on stdin.
fn answering(lab: &Lab, model: &Model, flags: &[&str], answers: &str) -> Value {
    let mut child =
        command(lab, model, flags).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(answers.as_bytes()).unwrap();
    serde_json::from_slice(&child.wait_with_output().unwrap().stdout).unwrap()
}

fn dark_mode() -> [Line; 3] {
    [Line::tap("#home.settings"), Line::tap("#settings.dark_mode"), Line::done()]
}

fn proposing(text: &str) -> Line {
    Line::Object(json!({"reason": "it says so", "criteria": [{"kind": "text_present", "text": text}]}))
}

#[test]
fn a_login_is_verified_without_the_model_seeing_the_password_and_replays_without_it() {
    for provider in PROVIDERS {
        let (lab, password) = (Lab::new(), ("TAPPROOF_SECRET_PASSWORD", "open-sesame"));
        let script = [
            Line::tap("#home.login"),
            Line::act("type", Some("#login.user"), Some("ada")),
            Line::act("type", Some("#login.password"), Some("${secret.PASSWORD}")),
            Line::tap("#login.submit"),
            Line::done(),
        ];
        let model = Model::serve(provider, script);
        let mut command =
            lab.command(&["plan", "Log in as ada with open-sesame", "--app", "dev.tapproof.demo", "--json"]);
        command.args(["--secret", "PASSWORD", "--assert-text", "Welcome, ada"]).args(model.flags()).envs([password]);
        let result = Running::start(&mut command).finish().exits(0).json();
        assert_eq!((&result["verified"], &result["metrics"]["model_calls"]), (&json!(true), &json!(5)));
        assert!(!model.heard(password.1) && model.heard("${secret.PASSWORD}"));
        for (name, content) in lab.files("") {
            assert!(!String::from_utf8_lossy(&content).contains(password.1), "{name} has the password");
        }

        let file = text(&result["plan_file"]);
        assert!(lab.read(file).contains("  - tap: {id: login.submit}\nsuccess_criteria:"), "{}", lab.read(file));
        let replay = Running::start(lab.command(&["run", file, "--json"]).envs([password])).finish().exits(0).json();
        assert_eq!((&replay["metrics"]["model_calls"], model.requests().len()), (&json!(0), 5));
    }
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs Xvfb and galculator"]
fn five_times_nine_is_verified_on_a_real_calculator_and_replays_with_no_model() {
    let lab = Lab::new().with("desktop.enabled", json!(true)).with("desktop.apps.calc", json!(["galculator"]));
    let key = |name: &str| Line::tap(&format!("button \"{name}\""));
    let keyboard = [Line::act("press_key", None, Some("*")), Line::act("press_key", None, Some("9"))];
    for (provider, times_nine) in PROVIDERS.into_iter().zip([[key("*"), key("9")], keyboard]) {
        let model = Model::serve(provider, [key("5")].into_iter().chain(times_nine).chain([key("="), Line::done()]));
        let mut command = lab.command(&["plan", "Compute 5 * 9", "-p", "desktop", "--app", "calc", "-o", "calc.yaml"]);
        Running::start(command.args(["--assert-text", "45"]).args(model.flags())).finish().exits(0);
        let replay = lab.json(&["run", "calc.yaml"]);
        assert_eq!((&replay["metrics"]["steps"], model.requests().len()), (&json!(5), 5));
    }
}

#[test]
fn a_run_is_one_task_whose_evidence_has_each_screen_and_reason_and_verifies_offline() {
    let (lab, model) = (Lab::new(), Model::serve(Provider::OpenAi, dark_mode()));
    lab.write("reach-the-goal.yaml", "mine");
    let result = plan(&lab, &model, &DARK).exits(0).json();
    assert_eq!(
        (lab.read("reach-the-goal.yaml").as_str(), text(&result["plan_file"])),
        ("mine", "reach-the-goal-2.yaml")
    );
    let (task, thought) = (text(&result["task_id"]), &result["planning"]["thoughts"][1]);
    assert_eq!((lab.tasks().len(), &thought["step"], &thought["input_tokens"]), (1, &json!(2), &json!(900)));
    let kind_of = |id: &Value| &items(&result["evidence"]).iter().find(|piece| piece["id"] == *id).unwrap()["kind"];
    assert_eq!(kind_of(&thought["observation"]), "hierarchy");
    assert_eq!(kind_of(&result["steps"][1]["screenshot"]), "screenshot");

    lab.run(&["report", task]).exits(0).says(r"\<b\>tap\</b\> gets closer");
    lab.run(&["report", task, "--format", "junit"]).exits(0).says("reason for step 3: &lt;b&gt;tap");
    assert!(!lab.run(&["report", task, "--format", "html"]).exits(0).says("gets closer").mentions("<b>tap"));
    lab.run(&["export", "--task", task, "--output", "run.zip"]).exits(0);
    assert_eq!(lab.json(&["verify", "run.zip"])["result"]["verified"], true);
}

#[test]
fn nothing_is_touched_until_proposed_criteria_are_accepted() {
    let lab = Lab::new();
    let model = || Model::serve(Provider::Anthropic, [proposing("Dark mode is On")].into_iter().chain(dark_mode()));
    plan(&lab, &model(), &[]).exits(2).says("--accept-criteria").says("text_present \"Dark mode is On\"");
    assert_eq!(answering(&lab, &model(), &["--confirm"], "n\n")["error"]["code"], "cancelled");
    assert_eq!(plan(&lab, &model(), &["--dry-run"]).exits(0).json()["step"]["type"], "launch_app");
    assert_eq!((lab.acts(PHONE).len(), lab.tasks().len()), (0, 0));

    plan(&lab, &model(), &["--accept-criteria"]).exits(0).says("nobody read them");
    let (before, model) = (lab.acts(PHONE), Model::serve(Provider::OpenAi, [Line::tap("#settings.back")]));
    let proposed = plan(&lab, &model, &["--dry-run", "--assert-text", "About"]).exits(0).json();
    assert_eq!((&proposed["step"]["target"]["id"], lab.acts(PHONE)), (&json!("settings.back"), before));
}

#[test]
fn with_confirm_only_the_steps_that_get_a_yes_are_done() {
    let (lab, flags) = (Lab::new(), ["--confirm", DARK[0], DARK[1]]);
    let model = || Model::serve(Provider::OpenAi, [Line::tap("#home.about")].into_iter().chain(dark_mode()));
    assert_eq!(answering(&lab, &model(), &flags, "n\ny\n\ny\n")["verified"], true);
    assert_eq!(answering(&lab, &model(), &flags, "")["status"], "cancelled");
    assert_eq!(lab.acts(PHONE), ["launch_app", "tap home.settings", "tap settings.dark_mode", "launch_app"]);
}

#[test]
fn a_step_that_touched_nothing_is_recovered_from_and_left_out_of_the_plan() {
    let lab = Lab::new();
    let strays = [Line::tap("no such line"), Line::act("scroll_to", None, Some("Nowhere"))];
    let model = Model::serve(
        Provider::Anthropic,
        [Line::tap("#home.settings")].into_iter().chain(strays).chain(dark_mode().into_iter().skip(1)),
    );
    let result = plan(&lab, &model, &[DARK[0], DARK[1], "-o", "plans/dark.yaml"]).exits(0).json();
    assert_eq!(result["steps"][2]["status"], "skipped");
    assert!(model.heard("NOT DONE: the screen has no element") && !lab.read("plans/dark.yaml").contains("Nowhere"));
    lab.run(&["run", "plans/dark.yaml"]).exits(0);
}

#[test]
fn a_task_ends_when_its_planner_is_interrupted_killed_or_loses_its_daemon() {
    let thinking = |lab: &Lab| {
        let model = Model::serve(Provider::OpenAi, [Line::Silence]);
        let running = Running::start(&mut command(lab, &model, &DARK));
        eventually("the model is asked", || model.requests().pop());
        running
    };
    let lab = Lab::new();
    let running = thinking(&lab);
    signal(running.pid(), Signal::INT);
    assert_eq!(running.finish().exits(5).json()["status"], "cancelled");
    let running = thinking(&lab);
    signal(lab.daemon().unwrap(), Signal::KILL);
    running.finish().exits(5).says("the controller restarted");

    let lab = Lab::new().with("queue.planner_timeout", json!("3s"));
    signal(thinking(&lab).pid(), Signal::KILL);
    lab.run(&["report", &lab.await_task("inconclusive")]).says("planner was not heard from");
    lab.run(&["demo"]).exits(0);
}

#[test]
fn a_second_interrupt_leaves_a_daemon_that_does_not_answer() {
    let (lab, model) = (Lab::new(), Model::serve(Provider::OpenAi, [Line::Silence]));
    let running = Running::start(&mut command(&lab, &model, &DARK));
    eventually("the model is asked", || model.requests().pop());
    lab.interrupt_twice(running);
}

#[test]
fn a_model_takes_over_from_given_steps_that_make_a_request_and_compute() {
    let (lab, site) = (Lab::new(), crate::harness::Site::serve(None));
    let given = format!("[launch_app, http: '{}/hit?name=seed', set: {{state: 'On'}}]", site.origin());
    let model = Model::serve(Provider::Anthropic, dark_mode());
    let result = plan(&lab, &model, &["--step", &given, "--assert-text", "Dark mode is ${state}"]).exits(0).json();
    lab.run(&["run", text(&result["plan_file"])]).exits(0);
    assert_eq!(site.hits(), ["seed", "seed"]);
}
