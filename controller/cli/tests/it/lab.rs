//! Several agents under one controller: plans across them, one that has stopped, and video from afar.

use std::process::Command;

use rustix::process::Signal;
use serde_json::json;

use crate::{
    harness::{Dialer, Lab, Running, endless, eventually, items, passing, signal, text},
    pairing::{LEND_MOCK, controller},
};

const EXAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/examples");

#[test]
fn a_node_that_was_stopped_gets_none_of_the_work_that_comes_after() {
    let (lab, stopped, running) = (controller(), Lab::new(), Lab::new());
    let agent = lab.pair(&stopped, "first", Dialer::Node, LEND_MOCK);
    let _other = lab.pair(&running, "second", Dialer::Node, LEND_MOCK);
    signal(agent.pid(), Signal::TERM);
    agent.finish().exits(0);

    (1..=4).for_each(|number| lab.write(&format!("suite/{number}.yaml"), &passing()));
    lab.run(&["run", "suite"]).exits(0).says("4 verified");
    lab.run(&["run", "suite/1.yaml", "--device", "first/mock-device-1"]).exits(5);
    assert_eq!((stopped.acts("mock-device-1").len(), running.acts("mock-device-1").len()), (0, 8));
}

#[test]
fn a_dead_agent_holds_up_only_its_own_task() {
    let lab = controller().with("link.idle_timeout", json!("6s")).with("queue.node_timeout", json!("1h"));
    let (doomed, healthy) = (Lab::new(), Lab::new());
    let agent = lab.pair(&doomed, "first", Dialer::Node, LEND_MOCK);
    lab.write("suite/0.yaml", &endless());
    (1..=3).for_each(|number| lab.write(&format!("suite/{number}.yaml"), &passing()));
    let mut run = lab.start(&["run", "suite"]);
    eventually("the long plan has begun", || doomed.acts("mock-device-1").pop());
    signal(agent.pid(), Signal::KILL);
    eventually("the agent is missed", || items(&lab.json(&["devices"])["devices"]).is_empty().then_some(()));

    let _other = lab.pair(&healthy, "second", Dialer::Node, LEND_MOCK);
    run.await_text("[3/4]");
    lab.json(&["revoke", "first"]);
    run.finish().exits(5).says("3 verified, 1 inconclusive");
}

#[test]
fn an_idle_agent_waits_for_its_evidence_to_be_collected_and_then_names_what_was_not() {
    let (lab, node) = (controller(), Lab::new().with("node.delivery_timeout", json!("1s")));
    let agent = lab.pair(&node, "rack", Dialer::Node, LEND_MOCK);
    let steps = ["wait: 2000", "tap: {id: home.settings}"];
    lab.write("plan.yaml", &crate::harness::plan(&steps, "Dark mode"));
    let run = lab.start(&["run", "plan.yaml", "--json"]);
    eventually("the plan has begun", || node.acts("mock-device-1").pop());
    let daemon = lab.daemon().unwrap();
    signal(daemon, Signal::STOP);
    signal(agent.pid(), Signal::TERM);
    let stopped = agent.finish();
    let idle = [&["run", "--exit-when-idle", "0s", "--json"], LEND_MOCK].concat();
    let left = node.agent(&idle).finish();
    signal(daemon, Signal::CONT);
    stopped.exits(0).says("no controller has collected");
    let undelivered = left.exits(5).json()["error"]["details"]["undelivered"].clone();

    node.set("node.delivery_timeout", json!("1h"));
    node.agent(&idle).finish().exits(0);
    assert_eq!(undelivered, json!([run.finish().exits(0).json()["task_id"]]));
}

#[test]
fn an_agent_that_is_already_paired_can_start_with_join_while_its_controller_is_away() {
    let (lab, node) = (controller(), Lab::new().with("link.backoff_max", json!("1s")));
    let join = [&["join", &lab.invite("rack", &[])], LEND_MOCK].concat().join(" ");
    let join: Vec<_> = join.split(' ').collect();
    let first = node.agent(&join);
    lab.await_devices_of("rack");
    drop(first);
    lab.json(&["stop"]);

    let mut again = node.agent(&join);
    Lab::new().agent(&join).finish().exits(5).says("cannot reach");
    again.await_text("cannot reach");
    lab.run(&["run", "plan.yaml"]).exits(0);
    again.await_text("joined");
}

#[test]
fn a_video_comes_whole_from_another_machine() {
    let (lab, node) = (controller(), Lab::new().with("mock.video_bytes", json!(1_500_000)));
    let _agent = lab.pair(&node, "rack", Dialer::Node, LEND_MOCK);
    lab.write("plan.yaml", &format!("evidence: video\n{}", passing()));
    let result = lab.json(&["run", "plan.yaml"]);
    let video = items(&result["evidence"]).iter().find(|evidence| evidence["kind"] == "video").unwrap();
    let digest = text(&video["sha256"]);
    let stored = std::fs::read(lab.path(&format!("home/evidence/blobs/{}/{digest}", &digest[..2]))).unwrap();
    assert_eq!((stored.len(), &stored[4..8]), (1_500_000, &b"ftyp"[..]));
}

#[test]
#[ignore = "needs Chromium and Python"]
fn one_browser_shows_an_invite_code_and_sees_another_join_with_it_from_behind_another_agent() {
    let mut server = Running::start(Command::new("python3").args([&format!("{EXAMPLES}/invite_site.py"), "0"]));
    let site = format!("site={}", text(&server.await_json()["site"]));
    let (lab, nodes) = (controller(), [(); 2].map(|()| Lab::new().with("web.devices", json!(1))));
    let lend = ["--platform", "web", "--allow-app", "http://127.0.0.1:*"];
    let _east = lab.pair(&nodes[0], "east", Dialer::Node, &lend);
    let _west = lab.pair(&nodes[1], "west", Dialer::Controller, &lend);

    let result = lab.json(&["run", &format!("{EXAMPLES}/invite.yaml"), "--var", &site]);
    assert_eq!(result["verified"], true, "{result}");
    server.await_text(&format!("Bob joined room {}", text(&result["captured"]["code"])));
    let record = lab.json(&["report", text(&result["task_id"]), "--format", "json"]);
    let mut used: Vec<_> = items(&record["placements"]).iter().map(|placement| text(&placement["node"])).collect();
    used.sort_unstable();
    assert_eq!((used, lab.tasks().len()), (vec!["east", "west"], 1));
}
