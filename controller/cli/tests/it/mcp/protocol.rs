//! What a client gets before and around its tasks: the list of tools, each revision, and its own set-up.

use serde_json::{Value, json};

use super::{
    REVISIONS,
    assistant::{Assistant, evidence_of},
    endless, payment, task,
};
use crate::harness::{Lab, items, text};

#[test]
fn the_ten_tools_are_listed_in_14_kb_without_a_daemon() {
    let lab = Lab::new();
    let mut assistant = Assistant::of(&lab);
    let listing = assistant.request("tools/list", json!({}));
    let names = Vec::from_iter(items(&listing["result"]["tools"]).iter().map(|tool| text(&tool["name"]))).join(" ");
    assert_eq!(
        names,
        "list_devices get_capabilities observe get_logs run_task get_task cancel_task get_evidence click_and_assert doctor"
    );
    assert!(listing.to_string().len() <= 14_000, "{}", listing.to_string().len());
    assert!(listing.to_string().contains("scroll_to{target*"), "it teaches the language");
    assistant.leave();
    assert_eq!(lab.daemon(), None);

    let mut all = Assistant::start(&mut lab.command(&["mcp", "--tools", "all"]), "2025-11-25", json!({}));
    let all = all.result("tools/list", json!({}));
    assert!(items(&listing["result"]["tools"]).iter().all(|tool| items(&all["tools"]).contains(tool)));
}

#[test]
fn schemas_have_no_references_no_unions_and_a_type_everywhere() {
    fn check(schema: &Value, place: &str) {
        let plain = ["type", "description", "enum", "items", "properties", "required", "additionalProperties"];
        assert!(schema.as_object().unwrap().keys().all(|key| plain.contains(&&**key)), "{place}: {schema}");
        assert!(schema["type"].is_string(), "{place} has no one type");
        if schema["type"] == "array" {
            check(&schema["items"], place);
        }
        schema["properties"].as_object().into_iter().flatten().for_each(|(name, inner)| check(inner, name));
    }
    let lab = Lab::new();
    for tool in items(&Assistant::of(&lab).result("tools/list", json!({}))["tools"]) {
        assert_eq!(tool["inputSchema"]["type"], "object");
        check(&tool["inputSchema"], text(&tool["name"]));
    }
}

#[test]
fn every_revision_runs_a_task_with_progress_and_reads_its_evidence() {
    let lab = Lab::new();
    for revision in REVISIONS {
        let mut assistant = Assistant::start(&mut lab.command(&["mcp"]), revision, json!({}));
        assert_eq!(items(&assistant.result("tools/list", json!({}))["tools"]).len(), 10);
        let verdict = assistant.ok("run_task", payment(json!({})));
        assert_eq!(verdict["verified"], true, "{revision}: {verdict}");
        let told = &assistant.progress;
        assert!(told.iter().any(|progress| text(&progress["message"]).starts_with("step 4 of 4: tap")), "{told:?}");
        assert!(told.is_sorted_by(|a, b| a["progress"].as_f64() < b["progress"].as_f64()));

        for (kind, field, content) in [("screenshot", "blob", "/9j/"), ("hierarchy", "text", "Payments: 1")] {
            let evidence = evidence_of(&verdict, kind);
            let uri = format!("tapproof://tasks/{}/evidence/{}", text(&verdict["task_id"]), evidence);
            let contents = &assistant.result("resources/read", json!({"uri": uri}))["contents"][0];
            assert!(text(&contents[field]).contains(content), "{contents}");
        }
        assistant.leave();
    }
}

#[test]
fn every_listed_resource_can_be_read_and_no_other_address_can() {
    let lab = Lab::new();
    let mut assistant = Assistant::of(&lab);
    let task_id = assistant.ok("run_task", task(json!([]), json!({})))["task_id"].take();
    let listed = assistant.result("resources/list", json!({}));
    assert!(items(&listed["resources"]).len() >= 3, "{listed}");
    for resource in items(&listed["resources"]) {
        let read = assistant.result("resources/read", json!({"uri": resource["uri"]}));
        assert_eq!(read["contents"][0]["mimeType"], resource["mimeType"]);
    }
    assert_eq!(items(&assistant.result("resources/templates/list", json!({}))["resourceTemplates"]).len(), 2);
    let own_file = format!("file://{}", lab.path("home/config.toml").display());
    let climbing = format!("tapproof://tasks/{}/evidence/../task.json", text(&task_id));
    for uri in [&own_file, &climbing, "tapproof://tasks/", "tapproof://tasks/../config.toml"] {
        assert_eq!(assistant.request("resources/read", json!({"uri": uri}))["error"]["code"], -32002, "{uri}");
    }
}

#[test]
fn a_request_past_a_limit_is_refused_and_the_next_is_served() {
    let lab = Lab::new().with("mcp.max_request_bytes", json!(4000)).with("mcp.max_calls", json!(1));
    let mut assistant = Assistant::of(&lab);
    let long = json!({"name": "run_task", "arguments": {"goal": "x".repeat(5000)}});
    assert_eq!(assistant.request("tools/call", long)["error"]["code"], -32600);
    assistant.begin("tools/call", json!({"name": "run_task", "arguments": endless(json!({}))}));
    assistant.await_progress("step 2");
    assert!(assistant.call("list_devices", json!({})).refusal().contains("mcp.max_calls"));
}

#[test]
fn doctor_reports_a_daemon_that_cannot_start_and_sees_it_mended() {
    let lab = Lab::new();
    let mut assistant = Assistant::of(&lab);
    lab.set("queue.max_tasks", json!("many"));
    let daemon = &assistant.ok("doctor", json!({}))["checks"][0];
    assert!(daemon["ok"] == false && text(&daemon["detail"]).contains("max_tasks"), "{daemon}");
    lab.set("queue.max_tasks", json!(5));
    assert_eq!(assistant.ok("doctor", json!({}))["checks"][0]["ok"], true);
}

#[test]
fn the_set_up_for_each_client_starts_this_server_in_this_home() {
    let lab = Lab::new();
    lab.write("my \"builds\"/steps.yaml", "- launch_app\n");
    let tables = ["mcpServers", "mcpServers", "mcpServers", "mcp_servers", "servers"];
    for (client, table) in ["claude-code", "claude-desktop", "cursor", "codex", "vscode"].into_iter().zip(tables) {
        let arguments = ["mcp", "config", client, "--allow-dir", "my \"builds\""];
        let server = &lab.json(&arguments)[table]["tapproof"];
        let printed = lab.run(&arguments).exits(0);
        if client == "codex" {
            let printed: toml_edit::DocumentMut = printed.stdout.parse().unwrap();
            assert_eq!(printed[table]["tapproof"]["args"][2].as_str(), server["args"][2].as_str());
        } else {
            assert_eq!(printed.json()[table]["tapproof"], *server);
        }

        let mut command = std::process::Command::new(text(&server["command"]));
        command.args(items(&server["args"]).iter().map(text)).current_dir("/").env_clear();
        command.env("TAPPROOF_HOME", text(&server["env"]["TAPPROOF_HOME"]));
        let mut assistant = Assistant::start(&mut command, "2025-11-25", json!({}));
        assistant.ok("run_task", task(json!([{"include": "steps.yaml"}]), json!({"release": true})));
    }
    assert_eq!(lab.tasks().len(), 5);
}
