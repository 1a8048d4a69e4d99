//! `plan --repair`.

use std::fs;

use serde_json::json;

use crate::harness::{Finished, Lab, Line, Model, Provider, plan, text};

/// Runs `plan.yaml`, which fails, and has it repaired by a model that picks this line of the screen.
fn repair(lab: &Lab, element: Option<&str>, flags: &[&str]) -> Finished {
    let failed = lab.run(&["run", "plan.yaml", "--json"]).exits(1).json();
    let reply = json!({"reason": "it was renamed", "element": element, "success_criteria": []});
    let [provider, url] = Model::serve(Provider::Anthropic, [Line::Object(reply)]).flags();
    lab.run(&[&["plan", "--repair", text(&failed["task_id"]), &provider, &url], flags].concat())
}

#[test]
fn a_repair_is_a_diff_of_one_selector_and_is_applied_only_when_asked() {
    let lab = Lab::new();
    let written = format!(
        "\u{feff}# Dark is it\n{}",
        plan(&["tap: Settings", "tap: {text: Dark, timeout_ms: 50}  # flip"], "Dark mode is On")
    );
    let saved = |text: &str| Vec::from_iter(text.replace('\n', "\r\n").encode_utf16().flat_map(u16::to_le_bytes));
    fs::write(lab.path("plan.yaml"), saved(&written)).unwrap();
    let diff = repair(&lab, Some("#settings.dark_mode"), &[]).exits(0).says("it was renamed").stdout;
    let changed = Vec::from_iter(diff.lines().skip(2).filter(|line| line.starts_with(['-', '+'])));
    assert_eq!(
        changed,
        ["-  - tap: {text: Dark, timeout_ms: 50}  # flip", "+  - tap: {text: Dark mode, timeout_ms: 50}  # flip"]
    );
    assert_eq!(fs::read(lab.path("plan.yaml")).unwrap(), saved(&written));

    repair(&lab, Some("#settings.dark_mode"), &["--apply"]).exits(0);
    assert_eq!(fs::read(lab.path("plan.yaml")).unwrap(), saved(&written.replace("Dark,", "Dark mode,")));
}

#[test]
fn a_variable_that_the_criteria_share_is_left_alone_and_an_include_is_followed() {
    let lab = Lab::new();
    lab.write(
        "plan.yaml",
        &format!("vars: {{name: Dark mode}}\ntimeout_ms: 50\n{}", plan(&["include: open.yaml"], "${name}")),
    );
    lab.write("open.yaml", "- tap:\n    text: ${name}\n- screenshot\n");
    let before = lab.read("plan.yaml");
    repair(&lab, Some("#home.settings"), &["--apply"]).exits(0);
    assert_eq!(
        (lab.read("plan.yaml"), lab.read("open.yaml").as_str()),
        (before.clone(), "- tap: Settings\n- screenshot\n")
    );
    lab.write("plan.yaml", &before.replace("timeout_ms: 50\n", ""));
    lab.run(&["run", "plan.yaml"]).exits(0);
}

#[test]
fn unmet_criteria_are_not_repaired_and_nor_is_an_element_that_has_gone() {
    let lab = Lab::new();
    for (step, element, exit_code, said) in [
        ("expect: {element_present: Gone}", Some("#home.about"), 2, "nothing to repair"),
        ("tap: Gone", None, 1, "sees nothing"),
    ] {
        let written = format!("timeout_ms: 50\n{}", plan(&[step], "About"));
        lab.write("plan.yaml", &written);
        repair(&lab, element, &["--apply"]).exits(exit_code).says(said);
        assert_eq!(lab.read("plan.yaml"), written);
    }
}

#[test]
fn what_is_redacted_in_a_repair_reaches_neither_the_model_nor_the_plan() {
    let lab = Lab::new();
    lab.write("plan.yaml", &format!("timeout_ms: 50\n{}", plan(&["tap: Setings"], "About")));
    let failed = lab.run(&["run", "plan.yaml", "--json"]).exits(1).json();
    assert!(failed.to_string().contains("closest: button \\\"Settings"), "{failed}");
    for (flags, is_shown) in [(&[][..], true), (&["--redact", "Settings"][..], false)] {
        let reply = json!({"reason": "it was renamed", "element": "#home.settings"});
        let model = Model::serve(Provider::Anthropic, [Line::Object(reply)]);
        let [provider, url] = model.flags();
        let repaired =
            lab.run(&[&["plan", "--repair", text(&failed["task_id"]), &provider, &url], flags].concat()).exits(0);
        assert_eq!((model.heard("Settings"), repaired.stdout.contains("Settings")), (is_shown, is_shown), "{repaired}");
        assert!(model.heard("Log in"));
    }
}

#[test]
fn a_step_inside_a_branch_is_repaired_in_its_place() {
    let lab = Lab::new();
    let branch = "if: {when: 1 < 2, then: [tap: Settings, tap: {text: Dark, timeout_ms: 50}]}";
    let written = plan(&[branch], "Dark mode is On");
    lab.write("plan.yaml", &written);
    repair(&lab, Some("#settings.dark_mode"), &["--apply"]).exits(0).says("step 2.2");
    assert_eq!(lab.read("plan.yaml"), written.replace("Dark,", "Dark mode,"));
}
