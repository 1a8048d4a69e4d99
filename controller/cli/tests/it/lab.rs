//! Several agents under one controller: plans across them, one that has stopped, and video from afar.

use std::process::Command;

use rustix::process::Signal;
use serde_json::json;

use crate::{
    harness::{Dialer, Lab, Running, items, passing, signal, text},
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
