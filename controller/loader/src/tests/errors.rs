//! What people read when a plan is wrong.

use tapproof_types::error::{Code, Error};

use super::*;

#[test]
fn the_main_errors_say_where_why_and_what_to_try() {
    let files = [
        ("login.yaml", "- launch_app\n- input_text: ${usr}\n"),
        ("loop.yaml", "- include: plan.yaml"),
        ("plan.yaml", ""),
    ];
    let mut errors: Vec<PlanError> = [
        "steps: [launch_app]\nsuccess_criterion:\n  - text_present: Hi",
        "steps:\n  - input_text: {text: Al, clear_exisiting: true}",
        "steps:\n  - click: Save",
        "steps:\n  - text_present: Saved",
        "steps:\n  - tap: Save\n    wait: 500",
        "steps:\n  - tap: {role: buton}",
        "steps:\n  - tap: {text: Save, times: twice}",
        "steps:\n  - select: Size",
        "success_criteria:\n  - text_present: ''",
        "success_criteria:\n  - text_present: #1 seller",
        "steps:\n  - tap: {text: ${name}}",
        "steps:\n\t- tap: Save",
        "vars: {user: Al}\nsteps:\n  - include: login.yaml",
        "steps:\n  - include: loop.yaml",
        "app_id: {android: a.b, ios: c.d}\nsteps: [launch_app]",
        "steps:\n  - \"\\e[2J\u{202e}\"",
    ]
    .map(|text| read_with(text, &Options::default(), &files).expect_err(text))
    .into();
    let flags = Options { steps: vec!["swipe: sideways".to_owned()], ..Options::default() };
    let others = [
        load("plan.json", b"{\n  \"steps\": [\"launch_app\",]\n}", &Options::default(), &NoFiles),
        load_value(&json!({"steps": ["launch_app", {"tap": {"lable": "Save"}}]}), &Options::default(), &NoFiles),
        load_value(&json!({}), &flags, &NoFiles),
    ];
    errors.extend(others.map(Result::unwrap_err));
    insta::assert_snapshot!(errors.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n\n"));
}

#[test]
fn it_becomes_an_invalid_request_with_its_place_in_the_details() {
    let error = Error::from(refusal("steps:\n  - tpa: Save"));
    assert_eq!(
        (error.code, error.message.as_str()),
        (Code::InvalidRequest, "plan.yaml:2:5: steps[0]: unknown step `tpa`")
    );
    let details = error.details.unwrap();
    assert_eq!(
        json!([details["kind"], details["file"], details["line"], details["column"]]),
        json!(["invalid", "plan.yaml", 2, 5])
    );
    assert_eq!(error.hint.as_deref(), Some("did you mean `tap`?"));
}

#[test]
fn changes_to_the_answer_of_a_write_that_is_never_sent_are_refused() {
    let step = "intercept: {url: /pay, method: post, status: 500, changes: [{path: a, action: empty}]}";
    let error = Error::from(refusal(&format!("steps:\n  - {step}")));
    assert!(error.hint.unwrap().contains("forward: true"), "{}", error.message);
}

#[test]
fn a_plan_that_asks_pixels_for_an_absence_is_refused() {
    let load = |rest: &str| {
        crate::load("plan.yaml", format!("vision: true\n{rest}").as_bytes(), &Default::default(), &crate::NoFiles)
    };
    for rest in ["success_criteria: [{text_absent: Lost}]", "steps: [{expect: [{element_absent: Lost}]}]"] {
        assert!(load(rest).unwrap_err().to_string().contains("can never hold with `vision`"));
    }
    load("success_criteria: [{any_of: [{text_absent: Lost}, {text_present: Won}]}]").unwrap();
}
