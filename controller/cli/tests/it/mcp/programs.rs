//! Logic, requests and rows of data in `run_task`.

use serde_json::json;

use super::{assistant::Assistant, payment, task};
use crate::harness::{Lab, Site, items, text};

#[test]
fn the_answer_tells_of_each_branch_round_and_log() {
    let lab = Lab::new();
    let steps = json!([
        {"repeat": {"times": 2, "as": "round", "steps": [{"script": {"code": "console.log(round)"}}]}},
        {"if": {"when": [{"text_present": "Settings"}], "then": [{"tap": "Settings"}]}},
    ]);
    let mut assistant = Assistant::of(&lab);
    let answer = assistant.ok("run_task", task(steps, json!({"success_criteria": [{"text_present": "Dark mode"}]})));
    let told = items(&answer["steps"]);
    assert_eq!((&answer["verified"], &told[3]["path"], &told[3]["log"]), (&json!(true), &json!("2.1"), &json!(["2"])));
    assert!(told[2]["message"] == "round 2 of 2" && text(&told[4]["message"]).contains("`then` runs"), "{answer}");
    assert!(assistant.progress.iter().any(|news| text(&news["message"]).starts_with("step 3.1: tap")));
}

#[test]
fn a_request_needs_its_origin_in_policy_and_a_script_names_no_other_file() {
    let (lab, site) = (Lab::new(), Site::serve(None));
    let request = |name: &str| json!([{"http": format!("{}/hit?name={name}", site.origin())}]);
    let seeding = payment(json!({"setup": request("seed"), "teardown": request("clean")}));
    assert!(Assistant::of(&lab).call("run_task", seeding.clone()).fails().to_string().contains("policy.http_origins"));
    lab.set("policy.http_origins", json!([site.origin()]));
    let mut assistant = Assistant::of(&lab);
    assert_eq!(assistant.ok("run_task", seeding)["verified"], true);
    assert_eq!(site.hits(), ["seed", "clean"]);

    let elsewhere = Lab::new();
    elsewhere.write("private.csv", "name\nAda\n");
    let path = elsewhere.path("private.csv");
    for keys in [json!({"setup": [{"script": path}]}), json!({"data": path})] {
        assistant.call("run_task", payment(keys)).fails();
    }
}

#[test]
fn each_row_is_a_task_and_a_repeated_call_runs_none_again() {
    let lab = Lab::new();
    let data = json!([{"page": "Settings", "shows": "Dark mode"}, {"page": "More", "shows": "Nothing of the kind"}]);
    let keys = json!({
        "goal": "Open", "data": data, "success_criteria": [{"text_present": "${shows}"}], "timeout_ms": 2000,
        "idempotency_key": "rows",
    });
    let mut assistant = Assistant::of(&lab);
    for _ in 0..2 {
        let answer = assistant.call("run_task", task(json!([{"tap": "${page}"}]), keys.clone())).fails();
        let rows = items(&answer["tasks"]).iter().map(|row| format!("{} {}", text(&row["goal"]), row["verified"]));
        assert_eq!(Vec::from_iter(rows), ["Open [Settings] true", "Open [More] false"]);
        assert_eq!(answer["verified"], false);
    }
    assert_eq!(lab.tasks().len(), 2);
}

#[test]
fn a_maestro_flow_runs_as_a_plan_does_and_its_scripts_keep_to_the_origins_of_policy() {
    let (lab, site) = (Lab::new(), Site::serve(None));
    let flow = |more: &str| {
        let text = format!(
            "appId: dev.tapproof.demo\n---\n- launchApp\n- tapOn: ${{WHERE}}\n- assertVisible: {{id: settings.search}}\n{more}"
        );
        json!({"flow": text, "platform": "mock", "vars": {"WHERE": "Settings"}})
    };
    let mut assistant = Assistant::of(&lab);
    assert_eq!(assistant.ok("run_task", flow(""))["verified"], true);
    let request = format!("- evalScript: ${{http.get('{}/hit?name=a')}}\n", site.origin());
    assistant.call("run_task", flow(&request));
    assert!(lab.tasks()[0]["status"] == "blocked" && site.hits().is_empty());
}
