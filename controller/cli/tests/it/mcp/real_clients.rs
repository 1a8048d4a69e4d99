//! Other people's clients, which `controller/mcp/clients/setup` installs, and a real browser.

use std::{
    net::TcpStream,
    path::{Path, PathBuf},
    process::Command,
};

use serde_json::{Value, json};

use super::{
    assistant::{Assistant, evidence_of, screen_of},
    http::Served,
    payment,
};
use crate::harness::{Dialer, Finished, Lab, Running, eventually, free_address, items, text};

#[test]
#[ignore = "needs the MCP clients"]
fn the_example_client_gets_proof_with_the_python_sdk() {
    python(&Lab::new(), "docs/examples/mcp_client.py").exits(0).says("step 2 of 2: tap").says("\"verified\": true");
}

#[test]
#[ignore = "needs the MCP clients"]
fn the_python_sdk_answers_for_the_person_in_both_ways_of_asking() {
    let lab = Lab::new().with("mcp.elicit_risks", json!(["external_side_effect"]));
    assert_eq!(
        python(&lab, "controller/mcp/clients/approve.py").exits(0).stdout,
        "2025-11-25 False blocked\n2026-07-28 False blocked\n2025-11-25 True completed\n2026-07-28 True completed\n"
    );
}

#[test]
#[ignore = "needs the MCP clients"]
fn the_inspector_finds_the_schemas_portable_and_runs_a_task_with_the_printed_set_up() {
    let lab = Lab::new();
    lab.write("mcp.json", &lab.run(&["mcp", "config", "claude-code"]).exits(0).stdout);
    let inspect = |arguments: &[&str]| {
        let all =
            [&["--cli", "--config", "mcp.json", "--server", "tapproof", "--connect-timeout", "0"], arguments].concat();
        Running::start(&mut node(&lab, &tool("mcp-checkers/node_modules/.bin/mcp-inspector"), &all)).finish().exits(0)
    };
    let listing = inspect(&["--method", "tools/list", "--strict"]);
    assert_eq!(items(&listing.json()["tools"]).len(), 13);
    assert!(listing.stderr.lines().all(|line| line.starts_with("[mcp-inspector]")), "{}", listing.stderr);

    let arguments = payment(json!({"wait_ms": 50_000}));
    let pairs = Vec::from_iter(arguments.as_object().unwrap().iter().map(|(name, value)| format!("{name}={value}")));
    let call = ["--protocol-era", "modern", "--method", "tools/call", "--tool-name", "run_task", "--tool-arg"];
    let reply = inspect(&Vec::from_iter(call.into_iter().chain(pairs.iter().map(String::as_str)))).json();
    assert_eq!(serde_json::from_str::<Value>(text(&reply["content"][0]["text"])).unwrap()["verified"], true);
}

/// The other scenarios call tools, prompts and resources with fixed test names, or need features that are not offered.
#[test]
#[ignore = "needs the MCP clients"]
fn the_conformance_scenarios_that_apply_pass_over_http() {
    let front = free_address();
    let lab = Lab::new().with("mcp.allowed_origins", json!([format!("http://{front}")]));
    Assistant::of(&lab).ok("run_task", payment(json!({})));
    let served = Served::start(&lab);
    let ports = [&front, served.url.trim_end_matches("/mcp")].map(|address| address.rsplit(':').next().unwrap());
    let mut relay = node(&lab, &repository("controller/mcp/clients/with-token.mjs"), &ports);
    let mut relay = Running::start(relay.env("MCP_TOKEN", &served.token));
    relay.await_text("listening");

    let (suite, url) = (tool("mcp-checkers/node_modules/.bin/conformance"), format!("http://{front}/mcp"));
    for scenario in [
        "server-initialize",
        "ping",
        "tools-list",
        "resources-list",
        "server-sse-multiple-streams",
        "dns-rebinding-protection",
    ] {
        let mut check = node(&lab, &suite, &["server", "--url", &url, "--scenario", scenario]);
        let checked = Running::start(&mut check).finish().exits(0).says(" 0 failed");
        assert!(!checked.mentions("Passed: 0/"), "{checked}");
    }
}

#[test]
#[ignore = "needs Chromium and TodoMVC"]
fn the_todomvc_job_on_a_remote_agent_is_one_call_and_at_most_2_kb() {
    let (lab, address) = (Lab::new(), free_address());
    let (site, folder) = (format!("http://{address}"), tool("todomvc"));
    let serve =
        ["-m", "http.server", "-b", "127.0.0.1", "-d", folder.to_str().unwrap(), address.rsplit(':').next().unwrap()];
    let _site = Running::start(&mut lab.command_of("python3".as_ref(), &serve));
    eventually("the site is served", || TcpStream::connect(&address).ok());
    let node = Lab::new().with("web.devices", json!(1)).with("web.private_origins", json!([site]));
    let _agent = lab.pair(&node, "rack", Dialer::Controller, &["--platform", "web"]);

    let add = |todo: &str| {
        [json!({"input_text": {"target": {"role": "text_field"}, "text": todo}}), json!({"press_key": "enter"})]
    };
    let finish = [json!({"tap": {"role": "checkbox", "near": "Walk dog"}}), json!({"tap": "Active"})];
    let todos = ["Buy milk", "Walk dog", "Write report"].into_iter().flat_map(add);
    let job = json!({
        "platform": "web", "app_id": format!("{site}/react/index.html"), "timeout_ms": 60_000,
        "steps": Vec::from_iter([json!({"launch_app": {}})].into_iter().chain(todos).chain(finish)),
        "success_criteria": [{"text_absent": "Walk dog"}, {"text_present": "Buy milk"}, {"text_present": "2 items left"}],
    });
    let mut assistant = Assistant::of(&lab);
    let reply = assistant.call("run_task", job).succeeds();
    let verdict: Value = serde_json::from_str(reply.text()).unwrap();
    assert_eq!((&verdict["verified"], &verdict["node"]), (&json!(true), &json!("rack")), "{verdict}");
    assert_ne!(evidence_of(&verdict, "screenshot"), evidence_of(&verdict, "hierarchy"));
    assert!(screen_of(&verdict).contains("Write report"), "{verdict}");
    assert!(reply.0.to_string().len() <= 2000, "{} bytes: {}", reply.0.to_string().len(), reply.0);
    let screen = assistant.call("observe", json!({})).0.to_string();
    assert!(screen.len() <= 1000, "{} bytes: {screen}", screen.len());
}

fn python(lab: &Lab, script: &str) -> Finished {
    let mut command = lab.command_of(&tool("mcp-python/bin/python"), &[]);
    Running::start(command.arg(repository(script)).arg(env!("CARGO_BIN_EXE_tapproof"))).finish()
}

fn node(lab: &Lab, script: &Path, arguments: &[&str]) -> Command {
    let mut command = lab.command_of(&tool("mcp-node/bin/node"), &[script.to_str().unwrap()]);
    command.args(arguments).env("HOME", lab.path("")).env("NO_PROXY", "*").env("DO_NOT_TRACK", "1");
    // Otherwise the Inspector opens the keychain of whoever runs the tests.
    command.env("MCP_INSPECTOR_SECRET_STORE", "memory");
    command
}

fn tool(name: &str) -> PathBuf {
    let tools = std::env::var("TAPPROOF_TOOLS").unwrap_or_else(|_| "target/tools".to_owned());
    let path = repository(&tools).join(name);
    assert!(
        path.exists(),
        "there is no {}: run controller/mcp/clients/setup and scripts/tools/todomvc",
        path.display()
    );
    path
}

fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}
