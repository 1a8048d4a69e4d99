//! A phone's traffic through the node's proxy, and its setting put back whatever happens: on the Android rig, and on
//! the stand-ins for HarmonyOS and iOS. Each one's demo app loads an order over real HTTP.

mod bench;

use std::fs;

use rustix::process::Signal;
use serde_json::{Value, json};
use tapproof_types::ids::Digest;

use self::bench::Bench;
use crate::{
    android::rig::{self as android, AVD},
    harmony::rig::KEY,
    harness::{Lab, eventually, items, signal, text},
    ios::mac::{PHONE, SIMULATOR},
    mcp::assistant::Assistant,
};

#[test]
fn a_node_gives_the_same_certificate_each_time_and_says_how_to_trust_it() {
    let lab = Lab::new();
    lab.run(&["proxy", "status"]).exits(0).says("the proxy is not running");
    let printed = lab.run(&["proxy", "certificate"]).exits(0).says("Certificate Trust Settings").stdout;
    assert!(printed.starts_with("-----BEGIN CERTIFICATE-----") && !printed.contains("KEY-----"), "{printed}");
    lab.json(&["stop"]);
    lab.json(&["proxy", "certificate", "--output", "ca/tapproof.crt"]);
    assert_eq!(lab.read("ca/tapproof.crt"), printed);
    lab.run(&["proxy", "restore", "--device", "nowhere/pixel"]).exits(2).says("no node is named");
}

#[test]
fn the_record_of_a_phone_that_is_gone_is_dropped_only_by_name() {
    let lab = Lab::new();
    let record = format!("home/local-node/device-proxy/{}.json", Digest::of(b"gone").short());
    let entry = json!({
        "format": 1, "device": "gone", "since": "2026-01-01T00:00:00Z", "reach": "lan", "proxy": "127.0.0.1:13000",
        "by_hand": "switch it off in Settings", "is_restoring": false,
    });
    lab.write(&record, &entry.to_string());
    lab.run(&["proxy", "restore"]).exits(5).says("switch it off in Settings");
    lab.run(&["proxy", "restore", "--forget"]).exits(2);
    lab.run(&["proxy", "restore", "--device", "other", "--forget"]).exits(0);
    assert!(lab.path(&record).exists());
    lab.run(&["proxy", "restore", "--device", "gone", "--forget"]).exits(0).says("its record was dropped");
    assert!(!lab.path(&record).exists());
}

#[test]
#[ignore = "needs the Android rig"]
fn android_is_routed_for_the_task_alone_and_a_proxy_of_its_owner_is_left_alone() {
    let mut bench = Bench::new();
    let mut phone = bench.android();
    let untouched = phone.tell("state")["settings"].take();
    bench.start(&[AVD]);
    let result = bench.verify(AVD);
    assert!(!result["limitations"].to_string().contains("proxy"), "{result}");
    let state = phone.tell("state");
    assert_eq!((&state["settings"], &state["tunnels"]), (&untouched, &json!([])));
    bench.lab.run(&["proxy", "status"]).exits(0).says("listening for Rig_Phone").says("no device's setting is changed");

    // A write that went round the proxy and was refused would look just like this.
    let steps = ["--step", "watch_traffic: /order.json", "--step", "launch_app", "--assert-text", "Order"];
    let device = ["run", "--device", &format!("rack/{AVD}"), "--app", android::APP, "--approve", "privileged"];
    bench.lab.run(&[&device[..], &steps].concat()).exits(3).says("no request from the device came through");

    phone.tell("fault settings_denied");
    bench.run(AVD).finish().exits(4).says("USB debugging (Security settings)");
    assert_eq!((&phone.tell("mend settings_denied")["tunnels"], bench.changed()), (&json!([]), vec![]));

    let theirs = phone.tell("proxy 192.0.2.7:8888")["settings"].take();
    bench.run(AVD).finish().exits(4).says("already uses the proxy 192.0.2.7:8888");
    assert_eq!(phone.tell("state")["settings"], theirs);
}

#[test]
#[ignore = "needs the Android rig"]
fn android_is_put_back_after_a_kill_at_each_stage_and_after_it_was_unplugged() {
    let mut bench = Bench::new();
    let mut phone = bench.android();
    let untouched = phone.tell("state")["settings"].take();
    let await_restored = |bench: &Bench, phone: &mut android::Rig| {
        phone.wait_until(|state| state["settings"] == untouched && state["tunnels"] == json!([]));
        bench.await_nothing_changed();
    };
    bench.start(&[AVD]);
    // With only the tunnel open; with the proxy on; with it off, and its keys still to be put back.
    for changes in [0, 1, 3] {
        phone.tell(&format!("hold {changes}"));
        let _run = bench.run(AVD);
        phone.wait_until(|state| state["held"] == true);
        bench.kill();
        assert_eq!(items(&phone.tell("hold -1")["tunnels"]).len(), 1);
        bench.start(&[AVD]);
        await_restored(&bench, &mut phone);
    }

    let run = bench.run_endlessly(AVD);
    phone.wait_until(|state| state["screen"] == "about");
    phone.tell("unplug");
    run.finish().exits(5).says("proxy may still be 127.0.0.1:13000");
    bench.lab.run(&["proxy", "restore"]).exits(5).says("settings put global http_proxy :0");
    bench.lab.run(&["doctor"]).says("proxy of Rig_Phone");
    phone.tell("plug");
    await_restored(&bench, &mut phone);
    assert!(!bench.lab.run(&["doctor"]).stdout.contains("proxy of"));
}

#[test]
#[ignore = "needs mksh and Python"]
fn harmony_is_routed_only_on_its_owners_word_and_is_put_back_after_a_kill_at_each_stage() {
    let mut bench = Bench::new();
    let phone = bench.harmony();
    let content = |name: &str| fs::read_to_string(phone.path(name)).unwrap_or_default();
    bench.node.set("node.device_proxy.no_own_proxy", json!([]));
    bench.start(&[KEY]);
    bench.run(KEY).finish().exits(4).says("no_own_proxy");
    assert_eq!((phone.calls("network-cfg").len(), content("tunnels")), (0, String::new()));

    bench.node.set("node.device_proxy.no_own_proxy", json!([KEY]));
    bench.kill();
    bench.start(&[KEY]);
    assert!(bench.verify(KEY)["limitations"].to_string().contains("not read back"));
    assert_eq!(phone.calls("network-cfg set http_proxy"), [["127.0.0.1:13000"], ["0"]]);
    assert_eq!(content("tunnels"), "");

    for value in ["127.0.0.1:13000", "0"] {
        fs::write(phone.path("hold-proxy"), value).unwrap();
        let _run = bench.run(KEY);
        eventually("the change is under way", || fs::remove_file(phone.path("held")).ok());
        bench.kill();
        phone.set("hold-proxy", false);
        eventually("the change has landed", || (content("proxy-Lab").is_empty() == (value == "0")).then_some(()));
        bench.start(&[KEY]);
        bench.await_nothing_changed();
        assert_eq!([content("proxy-Lab"), content("tunnels")], ["", ""]);
    }

    let _run = bench.run_endlessly(KEY);
    eventually("the proxy is on", || (!content("proxy-Lab").is_empty()).then_some(()));
    bench.kill();
    phone.set("other-wifi", true);
    bench.start(&[KEY]);
    bench.lab.run(&["proxy", "restore"]).exits(5).says("the network \"Lab\"");
    phone.set("other-wifi", false);
    bench.lab.run(&["proxy", "restore", "--device", &format!("rack/{KEY}")]).exits(0);
    assert_eq!([content("proxy-Lab"), content("tunnels")], ["", ""]);
}

#[test]
#[ignore = "needs Python 3"]
fn an_iphone_is_set_in_settings_kept_for_the_next_task_and_put_back_on_request() {
    let mut bench = Bench::new();
    let (mac, wifi) = (bench.mac(), format!("{PHONE}.wifi"));
    let saves = || mac.acts(PHONE).iter().filter(|act| ["tap Save", "tap 存储"].contains(&act.as_str())).count();
    mac.set(&wifi, json!({"address": "127.0.0.2"}));
    bench.start(&[PHONE]);
    assert!(bench.verify(PHONE)["limitations"].to_string().contains("tapproof proxy restore"));
    bench.verify(PHONE);
    assert_eq!((saves(), &bench.changed()[0]["state"]), (1, &json!("kept")));

    let mut assistant = Assistant::start(&mut bench.lab.command(&["mcp", "--tools", "all"]), "2025-11-25", json!({}));
    assert_eq!(assistant.ok("proxy_runtime_status", json!({}))["all_restored"], false);
    assert_eq!(assistant.ok("restore_retained_proxy", json!({"device_id": PHONE}))["all_restored"], true);
    assert_eq!((saves(), mac.get(&wifi, "proxies")), (2, json!({})));
    let stopped = assistant.ok("stop_proxy_runtime", json!({"node": "rack"}));
    assert_eq!(stopped["nodes"][0]["listeners"], json!([]));

    // In Chinese, and with an agent that is killed while the setting is kept.
    mac.set(&wifi, json!({"language": "zh"}));
    bench.verify(PHONE);
    bench.kill();
    assert_eq!(mac.get(&wifi, "proxies")["Lab"]["mode"], "Manual");
    bench.start(&[PHONE]);
    bench.await_nothing_changed();
    assert_eq!((saves(), mac.get(&wifi, "proxies")), (4, json!({})));

    // Killed while it types the server.
    mac.set(PHONE, json!({"faults": ["hang on POST /wda/keys"]}));
    let _run = bench.run(PHONE);
    eventually("the server is being typed", || (mac.get(PHONE, "faults") == json!([])).then_some(()));
    bench.kill();
    bench.start(&[PHONE]);
    bench.await_nothing_changed();
    assert_eq!((saves(), mac.get(&wifi, "proxies")), (4, json!({})));

    // An agent that is asked to stop leaves no phone pointing at it.
    bench.verify(PHONE);
    let agent = bench.agent.take().unwrap();
    signal(agent.pid(), Signal::TERM);
    agent.finish().exits(0);
    assert_eq!(mac.get(&wifi, "proxies"), json!({}));
}

#[test]
#[ignore = "needs Python 3"]
fn an_iphone_that_cannot_be_set_is_left_as_it_is_and_its_operator_is_told_what_to_do() {
    let mut bench = Bench::new();
    let (mac, wifi) = (bench.mac(), format!("{PHONE}.wifi"));
    let manual = |server: &str, port: &str| json!({"Lab": {"mode": "Manual", "Server": server, "Port": port}});
    bench.node.set("node.device_proxy.proof_timeout", json!("1s"));
    bench.start(&[PHONE]);
    mac.set(&wifi, json!({"proxies": manual("192.0.2.7", "8888")}));
    bench.run(PHONE).finish().exits(4).says("already uses the proxy 192.0.2.7:8888");
    assert_eq!(mac.get(&wifi, "proxies"), manual("192.0.2.7", "8888"));

    mac.set(&wifi, json!({"proxies": {}, "is_isolated": true}));
    bench.run(PHONE).finish().exits(5).says("did not reach its node at 127.0.0.1");
    assert_eq!((mac.get(&wifi, "proxies"), bench.changed()), (json!({}), vec![]));

    mac.set(&wifi, json!({"is_isolated": false, "language": "unknown"}));
    bench.node.set("node.device_proxy.by_hand", json!([PHONE]));
    bench.kill();
    bench.start(&[PHONE]);
    let refused = bench.run(PHONE).finish().exits(5).says("Configure Proxy, choose Manual").json();
    let port: String = text(&refused["error"]["hint"]).split("port ").last().unwrap().chars().take(5).collect();
    mac.set(&wifi, json!({"proxies": manual("127.0.0.1", &port)}));
    bench.verify(PHONE);
    assert_eq!(bench.changed(), [] as [Value; 0]);
}

#[test]
#[ignore = "needs Python 3"]
fn a_simulator_uses_the_macs_proxy_only_if_its_owner_agrees_and_gives_it_back_after_a_kill_at_each_stage() {
    let mut bench = Bench::new();
    let mac = bench.mac();
    let mut untouched = mac.get("xcode.network", "proxies");
    untouched["webproxy Wi-Fi"] = json!(["No", "proxy.example.com", "3128"]);
    mac.set("xcode.network", json!({"proxies": untouched}));
    bench.start(&[SIMULATOR]);
    bench.run(SIMULATOR).finish().exits(4).says("node.device_proxy.simulators");

    bench.node.set("node.device_proxy.simulators", json!(true));
    bench.kill();
    bench.start(&[SIMULATOR]);
    bench.verify(SIMULATOR);
    assert_eq!(mac.get("xcode.network", "proxies"), untouched);
    assert!(mac.acts(SIMULATOR).contains(&"trust a root certificate".to_owned()));

    // Half of it set; and the owner's old server just switched on, on the way to being off again.
    for changes in [2, 5] {
        mac.set("xcode.network", json!({"changes_left": changes, "held": false}));
        let _run = bench.run(SIMULATOR);
        eventually("the change is under way", || (mac.get("xcode.network", "held") == true).then_some(()));
        bench.kill();
        assert_ne!(mac.set("xcode.network", json!({"changes_left": -1}))["proxies"], untouched);
        bench.start(&[SIMULATOR]);
        bench.await_nothing_changed();
        assert_eq!(mac.get("xcode.network", "proxies"), untouched);
    }
}

#[test]
#[ignore = "needs the Android rig"]
fn one_case_is_verified_on_three_lanes_and_every_setting_is_put_back() {
    let mut bench = Bench::new();
    let (mut android, harmony, mac) = (bench.android(), bench.harmony(), bench.mac());
    let untouched = android.tell("state")["settings"].take();
    bench.start(&[AVD, KEY, PHONE]);
    let case = format!("GET {}\n\n- `total` is null, expected: shows \"total: null\"\n", bench.url());
    bench.lab.write("cases.md", &case);
    let lanes = ["--device", AVD, "--device", KEY, "--device", PHONE, "--app", android::APP];
    let way = ["--step", "tap: Order", "--assert-text", "item: Teapot", "--approve", "privileged", "--output", "out"];
    assert_eq!(bench.lab.json(&[&["cases", "run", "cases.md"][..], &lanes, &way].concat())["status"], "verified");
    let responses: Value = serde_json::from_str(&bench.lab.read("out/modified_responses.json")).unwrap();
    assert_eq!(items(&responses).len(), 3, "{responses}");

    bench.lab.run(&["proxy", "stop"]).exits(0).says("the proxy is not running");
    assert_eq!(android.tell("state")["settings"], untouched);
    assert_eq!(fs::read_to_string(harmony.path("proxy-Lab")).unwrap(), "");
    assert_eq!(mac.get(&format!("{PHONE}.wifi"), "proxies"), json!({}));
}
