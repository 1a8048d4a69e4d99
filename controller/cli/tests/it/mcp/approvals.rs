//! Tasks that need a person's yes.

use serde_json::{Value, json};

use super::{
    STATELESS,
    assistant::{Assistant, Reply},
    task, with,
};
use crate::harness::{Lab, text};

fn risky(more: Value) -> Value {
    let steps = json!([{"tap": {"text": "Settings", "risk": "external_side_effect"}}]);
    task(steps, with(json!({"success_criteria": [{"text_present": "Dark mode"}]}), more))
}

fn risky_call() -> Value {
    json!({"name": "run_task", "arguments": risky(json!({}))})
}

fn with_forms(lab: &Lab, revision: &str) -> Assistant {
    Assistant::start(&mut lab.command(&["mcp"]), revision, json!({"elicitation": {}}))
}

fn eliciting() -> Lab {
    Lab::new().with("mcp.elicit_risks", json!(["external_side_effect"]))
}

fn yes() -> Value {
    json!({"action": "accept", "content": {"approve": true}})
}

/// Each answer, and the status that it leads to.
fn answers() -> [(Value, &'static str); 5] {
    [
        (json!({"action": "decline"}), "blocked"),
        (json!({"action": "accept", "content": {"approve": false}}), "blocked"),
        (json!({"action": "accept"}), "blocked"),
        (json!({"action": "cancel", "content": {"approve": true}}), "awaiting_approval"),
        (yes(), "completed"),
    ]
}

fn status_of(result: Value) -> Value {
    serde_json::from_str::<Value>(Reply(result).text()).unwrap()["status"].take()
}

#[test]
fn a_task_shows_its_steps_and_risks_and_waits_for_the_operator_whatever_its_arguments_say() {
    // The client could be asked, but the settings do not allow that for this risk.
    let lab = Lab::new().with("mcp.elicit_risks", json!(["privileged"]));
    let mut assistant = with_forms(&lab, "2025-11-25");
    for (command, status) in [("deny", "blocked"), ("approve", "completed")] {
        let asking = json!({"approved_risks": ["external_side_effect"], "approve_ui": true});
        let waiting = assistant.ok("run_task", risky(asking));
        assert_eq!(
            (&waiting["status"], &waiting["risks"]),
            (&json!("awaiting_approval"), &json!(["external_side_effect"]))
        );
        assert_eq!(waiting["steps"], json!(["1. launch_app", "2. tap \"Settings\" [external_side_effect]"]));
        assert_eq!(lab.acts("mock-device-1"), [""; 0]);
        lab.run(&[command, text(&waiting["task_id"])]).exits(0);
        assert_eq!(assistant.outcome(&waiting["task_id"])["status"], status);
    }
    assert_eq!(assistant.ok("run_task", risky(json!({})))["status"], "awaiting_approval", "an approval is for one use");
}

#[test]
fn with_no_answer_it_ends_blocked() {
    let lab = eliciting().with("queue.approval_timeout", json!("1s"));
    let mut without_forms = Assistant::of(&lab);
    without_forms.call("run_task", risky(json!({})));
    assert_eq!(without_forms.outcome(&lab.tasks()[0]["task_id"])["status"], "blocked");

    let mut ignoring = with_forms(&lab, "2025-11-25");
    let call = ignoring.begin("tools/call", risky_call());
    let mut response =
        ignoring.receive(|message| message["method"].is_null() || message["method"] == "elicitation/create");
    if response["result"].is_null() {
        response = ignoring.response(call);
    }
    assert_eq!(status_of(response["result"].take()), "blocked");
    assert_eq!(lab.acts("mock-device-1"), [""; 0]);
}

#[test]
fn the_person_is_asked_during_the_call_and_only_a_yes_approves() {
    let lab = eliciting();
    let mut assistant = with_forms(&lab, "2025-06-18");
    for (answer, status) in answers() {
        assert_eq!(lab.acts("mock-device-1"), [""; 0]);
        let call = assistant.begin("tools/call", risky_call());
        let question = assistant.receive(|message| message["method"] == "elicitation/create");
        assert!(text(&question["params"]["message"]).contains("2. tap \"Settings\" [external_side_effect]"));
        assistant.send(json!({"id": question["id"], "result": answer}));
        assert_eq!(status_of(assistant.response(call)["result"].take()), status, "{answer}");
    }
    let record = lab.json(&["report", text(&lab.tasks()[0]["task_id"])]);
    assert!(record["decisions"].to_string().contains(r#""ruling":"approved","by":"elicitation""#), "{record}");
}

#[test]
fn the_operator_can_answer_while_the_form_is_open() {
    let lab = eliciting();
    let mut assistant = with_forms(&lab, "2025-11-25");
    let call = assistant.begin("tools/call", risky_call());
    assistant.receive(|message| message["method"] == "elicitation/create");
    lab.run(&["approve", &lab.await_task("awaiting_approval")]).exits(0);
    assert_eq!(status_of(assistant.response(call)["result"].take()), "completed");
}

#[test]
fn on_the_stateless_revision_the_answer_comes_in_a_second_call_that_submits_nothing() {
    let lab = eliciting();
    let mut assistant = with_forms(&lab, STATELESS);
    for (answer, status) in answers() {
        assert_eq!(lab.acts("mock-device-1"), [""; 0]);
        let asked = assistant.result("tools/call", risky_call());
        assert_eq!(asked["inputRequests"]["approve"]["method"], "elicitation/create", "{asked}");
        let second =
            with(risky_call(), json!({"requestState": asked["requestState"], "inputResponses": {"approve": answer}}));
        assert_eq!(status_of(assistant.result("tools/call", second.clone())), status, "{answer}");
        assert!(
            Reply(assistant.result("tools/call", second)).refusal().contains("no open question"),
            "it is used once"
        );
    }
    assert_eq!(lab.tasks().len(), answers().len());
}

#[test]
fn a_yes_counts_only_for_the_call_that_was_asked() {
    let lab = eliciting();
    let mut assistant = with_forms(&lab, STATELESS);
    let agreeing = with(risky_call(), json!({"inputResponses": {"approve": yes()}}));
    let asked = assistant.result("tools/call", agreeing.clone());
    assert_eq!(asked["resultType"], "input_required", "an answer before the question is none");
    let made_up = json!({"requestState": lab.tasks()[0]["task_id"]});
    let for_another = json!({"requestState": asked["requestState"], "arguments": risky(json!({"goal": "Another"}))});
    for second in [made_up, for_another] {
        Reply(assistant.result("tools/call", with(agreeing.clone(), second))).fails();
    }
    assert_eq!(Vec::from_iter(lab.tasks().iter().map(|task| text(&task["status"]))), ["awaiting_approval"]);
}
