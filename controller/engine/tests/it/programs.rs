//! Plans with logic and requests, on the real node agent, held against the phone's and the server's own records.

use std::time::Duration;

use serde_json::{Value, json};
use tapproof_client::api::{Move, Submission, Turn, Update};
use tapproof_mock::{APP_ID, Fault, MockProvider, MockSettings, Phone};
use tapproof_plan::policy::Risk;
use tapproof_protocol::{
    event::Fact,
    task::{StepStatus, TaskRecord},
};
use tapproof_types::{error::Code, status::Status};
use tokio::time::{Instant, sleep};

use crate::{
    lab::{Lab, assert_ended, assert_verified, until},
    server::TOKEN,
};

pub(crate) async fn lab_with_phones(config: &str, devices: u16) -> (Lab, Phone, tapproof_agent::Node) {
    let (mut lab, _) = Lab::configured(config, &[]).await;
    let phones = MockProvider::new(MockSettings { devices, ..MockSettings::default() });
    let agent = lab.add_agent("mac", &phones).await;
    (lab, phones.phone("mock-device-1"), agent)
}

/// It goes to the page that counts payments and takes these steps, after which there must have been this many.
pub(crate) fn paying(lab: &Lab, steps: Value, payments: usize, keys: Value) -> Submission {
    let mut all = vec![json!("launch_app"), json!({"tap": {"id": "home.more"}}), json!({"tap": {"id": "more.pay"}})];
    all.extend(steps.as_array().unwrap().clone());
    let mut plan = json!({
        "platform": "mock", "app_id": APP_ID, "evidence": "final", "timeout_ms": 1000, "steps": all,
        "success_criteria": [paid(payments)],
    });
    plan.as_object_mut().unwrap().extend(keys.as_object().unwrap().clone());
    Submission { is_operators: true, ..lab.plan(plan) }
}

pub(crate) fn pay() -> Value {
    json!({"tap": {"id": "pay.button"}})
}

pub(crate) fn paid(count: impl std::fmt::Display) -> Value {
    json!({"text_present": {"text": format!("Payments: {count}"), "exact": true}})
}

pub(crate) fn post(path: &str) -> Value {
    json!({"http": {"method": "POST", "url": format!("http://api.test{path}")}})
}

pub(crate) fn payments(phone: &Phone) -> usize {
    phone.record().iter().filter(|act| act.hits.first().is_some_and(|id| id == "pay.button")).count()
}

fn with_clean_up() -> Value {
    json!({"setup": [post("/seed")], "teardown": [post("/clean")]})
}

fn segments(lab: &Lab, record: &TaskRecord) -> usize {
    let events = lab.store.events(&record.task_id).unwrap();
    events.iter().filter(|event| matches!(event.fact, Fact::SegmentStarted { .. })).count()
}

#[tokio::test(start_paused = true)]
async fn branches_and_rounds_need_no_word_from_the_controller() {
    let (mut lab, phone, _agent) = lab_with_phones("", 1).await;
    let round = json!([{"if": {"when": "round % 2 == 0", "then": [pay()]}}]);
    let steps = json!([
        {"wait": 1000},
        {"repeat": {"times": 6, "as": "round", "steps": round}},
        {"if": {"when": [paid(3)], "then": [pay()]}},
    ]);
    let task_id = lab.submit(paying(&lab, steps, 4, json!({}))).await;
    lab.started(&task_id).await;
    lab.kill().await;
    until(|| payments(&phone) == 4).await;
    lab.start().await;
    let record = lab.end_of(&task_id).await;
    assert_verified(&record);
    assert_eq!(segments(&lab, &record), 1);
}

#[tokio::test(start_paused = true)]
async fn the_teardown_runs_after_a_pass_a_failure_a_cancel_and_a_timeout() {
    let (lab, _, _agent) = lab_with_phones("", 1).await;
    assert_verified(&lab.run(paying(&lab, json!([pay()]), 1, with_clean_up())).await);
    let failed = lab.run(paying(&lab, json!([{"tap": "Nothing"}, post("/never")]), 1, with_clean_up())).await;
    assert_ended(&failed, Status::Failed, Code::ElementNotFound, "Nothing");

    let mut slow = paying(&lab, json!([{"wait": 60_000}]), 1, with_clean_up());
    let task_id = lab.submit(slow.clone()).await;
    lab.started(&task_id).await;
    lab.client.cancel(&task_id).await.unwrap();
    assert_ended(&lab.end_of(&task_id).await, Status::Cancelled, Code::Cancelled, "");
    slow.plan.budgets.max_duration_ms = 5_000;
    assert_ended(&lab.run(slow).await, Status::TimedOut, Code::Timeout, "");
    assert_eq!(lab.server.requests(), ["POST /seed", "POST /clean"].repeat(4));
}

#[tokio::test(start_paused = true)]
async fn each_step_of_the_teardown_is_tried_and_one_that_fails_is_no_pass() {
    let (lab, phone, _agent) = lab_with_phones("", 1).await;
    let teardown = json!({"teardown": [post("/broken"), {"tap": "Nothing"}, pay(), post("/clean")]});
    let record = lab.run(paying(&lab, json!([pay()]), 1, teardown)).await;
    assert_ended(&record, Status::Failed, Code::ActionFailed, "500");
    assert_eq!((lab.server.requests(), payments(&phone)), (vec!["POST /broken".into(), "POST /clean".into()], 2));
}

#[tokio::test(start_paused = true)]
async fn what_the_teardown_does_proves_nothing() {
    let (lab, _, _agent) = lab_with_phones("", 1).await;
    let keys = json!({"success_criteria": null, "teardown": [pay(), {"expect": [paid(1)]}]});
    let result = lab.run(paying(&lab, json!([]), 0, keys)).await.result.unwrap();
    assert_eq!((result.status, result.verified), (Status::Completed, false), "{}", result.summary);
}

#[tokio::test(start_paused = true)]
async fn a_request_that_a_restart_cuts_off_is_unknown_and_not_sent_again() {
    let (mut lab, phone, _agent) = lab_with_phones("", 1).await;
    let keys = json!({"setup": [post("/slow")], "teardown": [post("/clean")]});
    let task_id = lab.submit(paying(&lab, json!([pay()]), 1, keys)).await;
    until(|| !lab.server.requests().is_empty()).await;
    lab.restart().await;
    let record = lab.end_of(&task_id).await;
    assert_ended(&record, Status::Inconclusive, Code::OutcomeUnknown, "not repeated");
    assert_eq!(record.result.unwrap().steps[0].status, StepStatus::Unknown);
    assert_eq!((lab.server.requests(), payments(&phone)), (vec!["POST /slow".into(), "POST /clean".into()], 0));
}

#[tokio::test(start_paused = true)]
async fn a_retry_follows_no_unknown_step_no_side_effect_and_no_write() {
    let (lab, phone, _agent) = lab_with_phones("", 1).await;
    let retrying = |first: Value| {
        let steps = json!([{"retry": {"times": 3, "steps": [first, {"expect": [paid(2)]}]}}]);
        Submission { approved: [Risk::ExternalSideEffect].into(), ..paying(&lab, steps, 2, json!({})) }
    };
    let flaky = lab.run(retrying(pay())).await;
    assert_verified(&flaky);
    assert!(flaky.result.unwrap().retried && payments(&phone) == 2);

    let marked = json!({"tap": {"id": "pay.button"}, "risk": "external_side_effect"});
    assert_ended(&lab.run(retrying(marked)).await, Status::Failed, Code::VerificationFailed, "");
    assert_ended(&lab.run(retrying(post("/order"))).await, Status::Failed, Code::VerificationFailed, "");
    assert_ended(&lab.run(retrying(post("/lost"))).await, Status::Inconclusive, Code::OutcomeUnknown, "reset");
    phone.misbehave(Fault::LoseReply("pay.button".into()));
    assert_eq!(lab.run(retrying(pay())).await.status, Status::Inconclusive);
    assert_eq!((lab.server.requests(), payments(&phone)), (vec!["POST /order".into(), "POST /lost".into()], 4));
}

#[tokio::test(start_paused = true)]
async fn a_loop_that_never_ends_uses_up_the_plans_steps() {
    let (lab, phone, _agent) = lab_with_phones("", 1).await;
    let steps = json!([{"retry": {"steps": [{"repeat": {"while": "true", "steps": [pay()]}}]}}]);
    let record = lab.run(paying(&lab, steps, 1, json!({"budgets": {"max_steps": 10}}))).await;
    assert_ended(&record, Status::TimedOut, Code::Timeout, "used up its 10 steps");
    assert_eq!(payments(&phone), 5);
}

#[tokio::test(start_paused = true)]
async fn policy_rules_on_a_branch_that_is_not_taken() {
    let (lab, phone, _agent) = lab_with_phones("", 1).await;
    let marked = json!({"tap": {"id": "pay.button"}, "risk": "external_side_effect"});
    let steps = json!([{"if": {"when": "false", "then": [marked]}}]);
    assert_eq!(lab.run(paying(&lab, steps, 0, with_clean_up())).await.status, Status::Blocked);
    assert!(phone.record().is_empty() && lab.server.requests().is_empty());
}

#[tokio::test(start_paused = true)]
async fn an_assistant_reaches_only_the_origins_that_policy_lists() {
    let (lab, _, _agent) = lab_with_phones("policy.http_origins = ['http://api.test']", 1).await;
    let asking = |url: &str| {
        let steps = json!([{"set": {"host": "other.test"}}, {"http": url}, pay()]);
        Submission { is_operators: false, ..paying(&lab, steps, 1, json!({})) }
    };
    for url in ["http://other.test/", "http://api.test:81/", "http://api.test@other.test/"] {
        assert_eq!(lab.client.submit(asking(url)).await.unwrap_err().code, Code::PolicyDenied);
    }
    let computed = lab.run(asking("http://${host}/")).await;
    assert_ended(&computed, Status::Blocked, Code::PolicyDenied, "policy.http_origins");
    assert_verified(&lab.run(asking("http://api.test/${host}")).await);
    assert_eq!(lab.server.requests(), ["GET /other.test"]);
}

#[tokio::test(start_paused = true)]
async fn a_token_in_an_answer_is_sent_on_and_never_stored() {
    let (lab, _, _agent) = lab_with_phones("", 1).await;
    let headers = json!({"Authorization": "Bearer ${login.json.access_token}"});
    let setup = json!([
        {"http": {"method": "POST", "url": "http://api.test/login", "as": "login"}},
        {"script": {"code": "console.log(login.body)"}},
        {"http": {"url": "http://api.test/me", "headers": headers}},
    ]);
    let record = lab.run(paying(&lab, json!([pay()]), 1, json!({"setup": setup}))).await;
    assert_verified(&record);
    assert_eq!(lab.server.last_header("authorization"), format!("Bearer {TOKEN}"));
    let stored = json!([record, lab.store.events(&record.task_id).unwrap()]).to_string();
    assert!(!stored.contains(TOKEN) && stored.contains("access_token"));
}

#[tokio::test(start_paused = true)]
async fn a_loop_runs_across_devices_and_each_knows_what_the_other_read() {
    let (lab, _, _agent) = lab_with_phones("", 2).await;
    let on = |device: &str, mut step: Value| {
        step["device"] = device.into();
        step
    };
    let opening = [json!({"launch_app": {}}), json!({"tap": {"id": "home.more"}}), json!({"tap": {"id": "more.pay"}})];
    let mut steps: Vec<_> = ["ann", "bob"].iter().flat_map(|name| opening.clone().map(|step| on(name, step))).collect();
    steps.push(json!({"repeat": {"times": 3, "steps": [
        on("ann", pay()),
        on("ann", json!({"capture": {"contains": "Payments:", "pattern": "(\\d+)", "as": "count"}})),
        post("/${count}"),
        {"if": {"when": "Number(count) > 1", "then": [on("bob", pay())]}},
    ]}}));
    let keys = json!({
        "platform": null, "steps": steps, "devices": {"ann": {"platform": "mock"}, "bob": {"platform": "mock"}},
        "success_criteria": [on("ann", paid(3)), on("bob", paid("${count - 1}"))],
        "teardown": [on("ann", json!({"terminate_app": {}}))],
    });
    assert_verified(&lab.run(paying(&lab, json!([]), 0, keys)).await);
    assert_eq!(lab.server.requests(), ["POST /1", "POST /2", "POST /3"]);
    assert!(lab.engine().status().leases.is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_watcher_hears_of_each_step_once_and_in_order_while_it_runs_and_afterwards() {
    let (lab, _, _agent) = lab_with_phones("", 1).await;
    let task_id = lab.submit(paying(&lab, json!([post("/half"), pay()]), 1, with_clean_up())).await;
    for _ in 0..2 {
        let (mut watch, mut indexes) = (lab.client.watch(&task_id), Vec::new());
        loop {
            match watch.next().await.unwrap() {
                Update::Finished(_) => break,
                update => indexes.extend(update.fact().and_then(|(_, fact)| match fact {
                    Fact::StepStarted { index, .. } => Some(*index),
                    _ => None,
                })),
            }
        }
        assert_eq!(indexes, Vec::from_iter(0..7));
    }
}

#[tokio::test(start_paused = true)]
async fn a_planner_takes_over_from_a_program_whose_teardown_still_runs() {
    let (lab, phone, _agent) = lab_with_phones("", 1).await;
    let mut submission = paying(&lab, json!([]), 1, with_clean_up());
    submission.plan.given_steps = Some(3);
    let task_id = lab.submit(submission).await;
    let step = serde_json::from_value(json!({"type": "tap", "target": {"id": "pay.button"}})).unwrap();
    for (segment, next) in [(1, Move::Step(step)), (2, Move::Conclude)] {
        sleep(Duration::from_secs(5)).await;
        lab.client.steer(&task_id, Some(Turn { segment, thoughts: Vec::new(), next })).await.unwrap();
    }
    assert_verified(&lab.end_of(&task_id).await);
    assert_eq!((lab.server.requests().len(), payments(&phone)), (2, 1));
}

#[tokio::test(start_paused = true)]
async fn the_server_is_cleaned_up_when_the_node_is_lost() {
    let (lab, _, _agent) = lab_with_phones("queue.node_timeout = '20s'", 1).await;
    let keys = json!({"setup": [post("/seed")], "teardown": ["terminate_app", "terminate_app", post("/clean")]});
    let task_id = lab.submit(paying(&lab, json!([{"wait": 5000}, pay()]), 1, keys)).await;
    lab.started(&task_id).await;
    lab.cut("mac");
    let cut_at = Instant::now();
    assert_ended(&lab.end_of(&task_id).await, Status::Inconclusive, Code::NodeUnreachable, "");
    assert_eq!(lab.server.requests(), ["POST /seed", "POST /clean"]);
    assert!(cut_at.elapsed() < Duration::from_secs(40), "the node is waited for once");
}

#[tokio::test(start_paused = true)]
async fn a_loop_in_the_teardown_goes_on_after_a_failure_and_knows_the_output_from_before_a_script_was_stopped() {
    let (lab, _, _agent) = lab_with_phones("", 1).await;
    let bomb = json!({"script": {"code": "const all = []; for (;;) all.push(new ArrayBuffer(1 << 24))"}});
    let keys = json!({
        "setup": [{"script": {"code": "output.made = ['one', 'broken', 'two']"}}],
        "teardown": [
            {"repeat": {"each": "${output.made}", "steps": [post("/${item}")]}},
            {"repeat": {"while": "true", "steps": [post("/broken")]}},
            post("/clean"),
        ],
    });
    assert_ended(&lab.run(paying(&lab, json!([bomb]), 1, keys)).await, Status::Failed, Code::ActionFailed, "memory");
    assert_eq!(lab.server.requests(), ["one", "broken", "two", "broken", "clean"].map(|path| format!("POST /{path}")));
}

#[tokio::test(start_paused = true)]
async fn values_that_grow_without_end_fail_their_step() {
    let (lab, _, _agent) = lab_with_phones("", 1).await;
    let large = json!({"set": {"a": "${'x'.repeat(4e6)}"}});
    let copies: serde_json::Map<_, _> = (0..20).map(|number| (format!("copy{number}"), json!("${a}"))).collect();
    for steps in [
        json!([{"set": {"a": 1}}, {"repeat": {"times": 100, "steps": [{"set": {"a": [["${a}"]]}}]}}]),
        json!([large, {"set": {"b": vec!["${a}"; 5000]}}]),
        json!([large, {"tap": "${a}".repeat(5000)}]),
        json!([large, {"set": copies}]),
    ] {
        let summary = lab.run(paying(&lab, steps, 0, json!({}))).await.result.unwrap().summary;
        assert!(summary.contains("the values are too large"), "{summary:.300}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_result_has_neither_a_loops_table_nor_its_passwords() {
    let (lab, _, _agent) = lab_with_phones("", 1).await;
    let rows = json!([{"user": "ada", "password": "hunter2"}, {"user": "bob", "password": "letmein"}]);
    let round = json!([{"set": {"pin": "${item.password}"}}, {"assert": "item.password != ''"}]);
    let steps = json!([{"repeat": {"each": rows, "steps": round}}, pay()]);
    let record = lab.run(paying(&lab, steps, 1, json!({}))).await;
    assert_verified(&record);
    let result = json!(record.result).to_string();
    assert!(!result.contains("hunter2") && result.matches("ada").count() == 1, "{result}");
}

#[tokio::test(start_paused = true)]
async fn each_unique_in_one_step_is_another() {
    let (lab, _, _agent) = lab_with_phones("", 1).await;
    let steps = json!([{"repeat": {"each": vec!["${unique()}"; 3], "steps": [post("/${item}")]}}, pay()]);
    assert_verified(&lab.run(paying(&lab, steps, 1, json!({}))).await);
    assert_eq!(std::collections::BTreeSet::from_iter(lab.server.requests()).len(), 3);
}

#[tokio::test(start_paused = true)]
async fn a_token_that_a_restart_lost_stops_only_the_steps_that_need_it() {
    let (mut lab, phone, _agent) = lab_with_phones("", 1).await;
    let keys = json!({
        "setup": [{"http": {"url": "http://api.test/login", "as": "login"}}],
        "teardown": [post("/${login.json.access_token}"), pay(), post("/clean")],
    });
    let task_id = lab.submit(paying(&lab, json!([{"wait": 5000}, pay()]), 1, keys)).await;
    lab.started(&task_id).await;
    lab.restart().await;
    assert!(!lab.end_of(&task_id).await.result.unwrap().verified);
    assert_eq!((lab.server.requests(), payments(&phone)), (vec!["GET /login".into(), "POST /clean".into()], 2));
}
