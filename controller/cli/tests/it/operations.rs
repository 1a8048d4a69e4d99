//! What a team needs to leave a lab running: services, metrics, logs, the audit log, CI runners and new keys.

use std::{
    io::{Read, Write},
    net::TcpStream,
    process::Command,
};

use serde_json::{Value, json};

use crate::{
    harness::{Dialer, Lab, Running, eventually, failing, items, passing, plan, text},
    pairing::{LEND_MOCK, controller},
};

/// With all that a unit file or XML could take for its own.
const AWKWARD_LABEL: &str = r#"rack "a" <&> 100% $HOME \n"#;

fn json_lines(lab: &Lab, name: &str) -> Vec<Value> {
    lab.read(name).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn print_service(lab: &Lab, manager: &str) -> String {
    let arguments = ["service", "install", "--manager", manager, "--print", "--", "--label", AWKWARD_LABEL];
    lab.agent(&arguments).finish().exits(0).stdout
}

#[test]
fn a_service_is_written_for_its_user_unless_its_flags_are_wrong() {
    let lab = Lab::new();
    let install = |flag| {
        let mut command = lab.agent_command(&["service", "install", "--manager", "systemd", "--", flag]);
        Running::start(command.env("HOME", lab.path("user"))).finish()
    };
    install("--lisen").exits(2).says("--listen");
    assert!(!lab.path("user").exists());
    install("--platform=mock").exits(0).says("systemctl --user enable --now tapproof-agent");
    let unit = lab.read("user/.config/systemd/user/tapproof-agent.service");
    assert!(unit.contains(r#"tapproof-agent" "run" "--platform=mock""#) && unit.contains("TAPPROOF_HOME="), "{unit}");
}

#[test]
fn a_service_keeps_the_variables_of_the_tools_and_drops_no_setting_silently() {
    let lab = Lab::new();
    let install =
        |name, value| Running::start(lab.agent_command(&["service", "install", "--print"]).env(name, value)).finish();
    for name in ["ADB_SERVER_SOCKET", "ANDROID_AVD_HOME", "DEVECO_SDK_HOME"] {
        install(name, "/somewhere").exits(0).says(name);
    }
    install("TAPPROOF_NODE__KEEP_WARM", "1m").exits(2).says("TAPPROOF_NODE__KEEP_WARM").says("config.toml");
}

#[test]
fn a_drain_stops_the_tasks_that_outlast_its_timeout() {
    let (lab, node) = (controller(), Lab::new());
    let agent = lab.pair(&node, "rack", Dialer::Node, &[LEND_MOCK, &["--drain-timeout", "1ms"]].concat());
    lab.write("plan.yaml", &crate::harness::endless());
    let run = lab.start(&["run", "plan.yaml"]);
    eventually("the task has begun", || node.acts("mock-device-1").pop());
    crate::harness::signal(agent.pid(), rustix::process::Signal::TERM);
    agent.finish().exits(0);
    assert_ne!(run.finish().code, Some(0));
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs systemd-analyze"]
fn systemd_takes_the_unit_without_complaint() {
    let lab = Lab::new();
    let unit = print_service(&lab, "systemd");
    assert!(unit.contains(r#""rack \"a\" <&> 100%% $$HOME \\n""#), "{unit}");
    lab.write("tapproof-agent.service", &unit);
    let mut verify = Command::new("systemd-analyze");
    let verified = Running::start(verify.arg("verify").arg(lab.path("tapproof-agent.service"))).finish().exits(0);
    assert!(!verified.mentions("tapproof-agent"), "{verified}");
}

#[test]
#[ignore = "needs Python"]
fn the_launchd_job_reads_back_with_the_very_flags_that_it_was_given() {
    let lab = Lab::new();
    lab.write("job.plist", &print_service(&lab, "launchd"));
    let read = "import json, plistlib, sys; print(json.dumps(plistlib.load(open(sys.argv[1], 'rb'))))";
    let job = Running::start(Command::new("python3").args(["-c", read]).arg(lab.path("job.plist"))).finish().json();
    assert_eq!(items(&job["ProgramArguments"])[1..], ["run", "--label", AWKWARD_LABEL, "--drain-timeout=45s"]);
    assert_eq!(job["ExitTimeOut"], 60, "launchd waits no longer than that");
    assert!(text(&job["EnvironmentVariables"]["TAPPROOF_HOME"]).ends_with("/home"));
    assert_eq!(job["KeepAlive"], json!({"SuccessfulExit": false}));
}

#[test]
fn metrics_count_what_ran() {
    let lab = Lab::new();
    let mut serve = lab.start(&["serve", "--json", "--metrics", "127.0.0.1:0"]);
    let ready = serve.await_json();
    lab.write("suite/a.yaml", &passing());
    lab.write("suite/b.yaml", &failing());
    lab.run(&["run", "suite"]).exits(1);

    let address = text(&ready["metrics"]).trim_start_matches("http://").trim_end_matches("/metrics");
    let (mut scrape, mut page) = (TcpStream::connect(address).unwrap(), String::new());
    scrape.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").unwrap();
    scrape.read_to_string(&mut page).unwrap();
    for sample in [
        "tasks_submitted_total 2",
        "tasks_verified_total 1",
        "tasks_finished_total{status=\"failed\"} 1",
        "tasks{status=\"running\"} 0",
        "leases 0",
        "devices{status=\"ready\"} 1",
        "task_run_seconds_bucket{le=\"+Inf\"} 2",
    ] {
        assert!(page.contains(&format!("\ntapproof_{sample}\n")), "{sample}\n{page}");
    }
}

#[test]
fn json_logs_carry_the_task_id_on_both_sides() {
    let (lab, node) = (controller().with("log.format", json!("json")), Lab::new().with("log.format", json!("json")));
    let _agent = lab.pair(&node, "rack", Dialer::Node, LEND_MOCK);
    let result = lab.json(&["run", "plan.yaml"]);
    for lines in [json_lines(&lab, "home/logs/daemon.log"), json_lines(&node, "home/logs/agent.log")] {
        assert!(lines.iter().any(|line| line["span"]["task_id"] == result["task_id"]), "{lines:?}");
    }
}

#[test]
fn the_audit_log_has_joins_approvals_denials_and_revocations_and_no_token() {
    let (lab, node) = (controller(), Lab::new());
    let token = lab.invite("rack", &[]);
    let _agent = node.agent(&["join", &token, "--platform", "mock"]);
    lab.await_devices_of("rack");
    let await_entries = |count| {
        eventually("it is on record", || (lab.read("home/audit.jsonl").matches('\n').count() >= count).then_some(()))
    };
    await_entries(2);
    lab.write("risky.yaml", &plan(&["tap: {id: home.settings, risk: external_side_effect}"], "Dark mode"));
    let approved = lab.json(&["run", "risky.yaml", "--approve", "external_side_effect"]);
    let run = lab.start(&["run", "risky.yaml", "--wait-for-approval"]);
    let denied = lab.await_task("awaiting_approval");
    lab.json(&["deny", &denied]);
    run.finish().exits(4);
    lab.json(&["revoke", "rack"]);
    await_entries(5);

    let log = json_lines(&lab, "home/audit.jsonl");
    let events: Vec<_> = log.iter().map(|entry| text(&entry["event"])).collect();
    assert_eq!(events, ["invited", "joined", "approved", "denied", "revoked"]);
    assert_eq!((&log[2]["task_id"], text(&log[3]["task_id"])), (&approved["task_id"], denied.as_str()));
    assert_eq!(text(&log[1]["fingerprint"]), text(&log[4]["fingerprint"]));
    assert!(!lab.read("home/audit.jsonl").contains(&token));
}

#[test]
fn runners_join_by_the_environments_token_work_and_leave_when_idle() {
    let lab = controller().with("link.forget_ephemeral_after", json!("0s"));
    let token = lab.invite("runner", &["--reusable", "--ephemeral", "--label", "pool=ci"]);
    for runner in [Lab::new(), Lab::new()] {
        let mut run = lab.start(&["run", "plan.yaml", "--label", "pool=ci", "--wait-for-nodes"]);
        run.await_text("waiting for");
        let mut join = runner.agent_command(&["join", "--platform", "mock", "--exit-when-idle", "5s", "--json"]);
        let agent = Running::start(join.env("TAPPROOF_JOIN_TOKEN", &token));
        run.finish().exits(0);
        let left = agent.finish().exits(0);
        assert_eq!((left.json(), left.mentions(&token)), (json!({"stopped": "idle"}), false));
        assert_eq!(runner.acts("mock-device-1"), ["launch_app", "tap home.settings"]);
        eventually("the runner is forgotten", || (items(&lab.json(&["nodes"])["nodes"]).len() == 1).then_some(()));
    }
}

#[test]
fn both_sides_change_their_keys_and_go_on_without_pairing_again() {
    let (lab, node) = (controller(), Lab::new());
    let agent = lab.pair(&node, "rack", Dialer::Node, LEND_MOCK);
    let node_key = node.agent(&["rotate-key", "--json"]).finish().exits(0).json()["key"].clone();
    let controller_key = lab.json(&["rotate-key"])["fingerprint"].clone();
    drop(agent);
    let _agent = node.agent(&["run", "--platform", "mock"]);
    lab.run(&["run", "plan.yaml", "--wait-for-nodes"]).exits(0);

    let nodes = lab.json(&["nodes"]);
    assert!(items(&nodes["nodes"]).iter().any(|node| node["name"] == "rack" && node["fingerprint"] == node_key));
    assert_eq!(node.agent(&["controllers", "--json"]).finish().json()["controllers"][0]["key"], controller_key);
}
