//! What a client gets before and around its tasks: the list of tools, each revision, and its own set-up.

use serde_json::{Value, json};

use super::{
    REVISIONS,
    assistant::{Assistant, MAX_WAIT, evidence_of},
    endless, payment, task,
};
use crate::harness::{Lab, Running, items, text};

#[test]
fn the_usual_tools_are_listed_in_14_kb_without_a_daemon() {
    let lab = Lab::new();
    let mut assistant = Assistant::of(&lab);
    let listing = assistant.request("tools/list", json!({}));
    let names = Vec::from_iter(items(&listing["result"]["tools"]).iter().map(|tool| text(&tool["name"]))).join(" ");
    assert_eq!(
        names,
        "list_devices get_capabilities observe get_logs run_task get_plan_reference get_task run_suite get_suite cancel_task get_evidence click_and_assert doctor"
    );
    assert!(listing.to_string().len() <= 14_000, "{}", listing.to_string().len());
    assert!(listing.to_string().contains("scroll_to{target*"), "it teaches the language");
    assert!(listing.to_string().contains("element_count{selector*,count!"));
    for (arguments, says) in [(json!({}), "${secret.NAME}"), (json!({"name": "selector"}), "text_field")] {
        assert!(assistant.call("get_plan_reference", arguments).succeeds().text().contains(says));
    }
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
        assert_eq!(items(&assistant.result("tools/list", json!({}))["tools"]).len(), 13);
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
fn a_call_is_answered_before_a_client_would_give_up_on_it() {
    let defaults: toml_edit::DocumentMut = tapproof_config::DEFAULT_TOML.parse().unwrap();
    let longest = humantime_serde::re::humantime::parse_duration(defaults["mcp"]["max_wait"].as_str().unwrap());
    assert!(longest.unwrap().as_secs() < 60, "the TypeScript SDK cancels a call after a minute");

    let lab = Lab::new();
    let mut assistant = Assistant::start(lab.command(&["mcp"]).env(MAX_WAIT, "100ms"), "2025-11-25", json!({}));
    let pending = assistant.ok("run_task", endless(json!({"wait_ms": 600_000})));
    assert_eq!(lab.await_task("running"), text(&pending["task_id"]));
}

#[test]
fn the_set_up_carries_the_home_and_tools_and_names_secrets_without_their_values() {
    let lab = Lab::new();
    for folder in ["user/data/tapproof", "user/Library/Application Support/tapproof"] {
        lab.write(&format!("{folder}/config.toml"), "mcp.secrets = ['PIN']");
    }
    let entry = |client: &str| {
        let mut command = lab.command(&["mcp", "config", client, "--tools", "all"]);
        command.env_remove("TAPPROOF_HOME").env("HOME", lab.path("user")).env("XDG_DATA_HOME", lab.path("user/data"));
        command.envs([("ANDROID_HOME", "/sdk"), ("TAPPROOF_SECRET_PIN", "sesame"), ("TAPPROOF_MCP__WAIT", "5s")]);
        let printed = Running::start(&mut command).finish().exits(0).says("TAPPROOF_SECRET_PIN").says("OPENAI_API_KEY");
        assert!(!printed.mentions("sesame"), "{printed}");
        printed
    };
    let env = entry("cursor").json()["mcpServers"]["tapproof"]["env"].take();
    assert!(text(&env["TAPPROOF_HOME"]).starts_with(lab.path("user").to_str().unwrap()), "{env}");
    let codex: toml_edit::DocumentMut = entry("codex").stdout.parse().unwrap();
    let codex = &codex["mcp_servers"]["tapproof"];
    assert_eq!([env["ANDROID_HOME"].as_str(), codex["env"]["ANDROID_HOME"].as_str()], [Some("/sdk"); 2]);
    let passed = Vec::from_iter(codex["env_vars"].as_array().unwrap().iter().filter_map(|name| name.as_str()));
    assert!(["TAPPROOF_SECRET_PIN", "TAPPROOF_MCP__WAIT"].iter().all(|name| passed.contains(name)), "{passed:?}");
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
