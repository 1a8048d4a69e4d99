//! From an entry in the settings to a handshake, and what goes wrong on the way.

use std::time::Duration;

use serde_json::json;
use tapproof_os::child;
use tapproof_types::device::{DeviceKind, DeviceStatus};

use crate::stand_in::{StandIn, TOKEN, assert_says, open, provider, settings};

#[tokio::test]
async fn a_device_is_listed_without_starting_its_adapter_and_is_physical_unless_the_owner_says() {
    let adapter = StandIn::honest().await;
    let provider = provider(&adapter.settings).unwrap();
    let listed = provider.devices().await.remove(0);
    assert_eq!(
        (listed.id.as_str(), listed.status, listed.kind),
        ("phone-1", DeviceStatus::Ready, DeviceKind::Physical)
    );
    assert!(adapter.calls("initialize").is_empty());
    provider.open(&listed.id, &|_| {}).await.unwrap();
    assert_eq!(adapter.calls("initialize")[0]["token"], TOKEN);
    assert_eq!(provider.devices().await[0].name, "Mock Phone");
}

#[tokio::test]
async fn a_command_that_cannot_run_is_reported_before_any_task() {
    assert_says(&provider(&settings(&[])).err().unwrap(), "`external.adapters.phone-1.command` is empty");
    let provider = provider(&settings(&["/no/such/adapter"])).unwrap();
    assert_eq!(provider.devices().await[0].status, DeviceStatus::Unavailable);
    assert_eq!(provider.doctor().await[0].detail, "its program, /no/such/adapter, cannot be run");
}

#[tokio::test]
async fn a_handshake_for_something_else_is_refused() {
    for (pointer, value, words) in [
        ("/result/device/id", "phone-2", r#"drives the device "phone-2", not "phone-1""#),
        ("/result/device/platform", "ios", r#"of the platform "ios", not mock"#),
        ("/result/device/status", "unavailable", "its device is unavailable"),
        ("/result/protocol_version", "omnipilot.adapter/2", r#"speaks "omnipilot.adapter/2""#),
        ("/result/protocol_version", TOKEN, r#"speaks "[token]""#),
    ] {
        let lie = move |reply: &mut serde_json::Value| *reply.pointer_mut(pointer).unwrap() = json!(value);
        assert_says(&open(&StandIn::editing("initialize", lie).await.settings).await.err().unwrap(), words);
    }
}

#[tokio::test]
async fn the_owner_may_name_the_id_that_the_adapter_reports() {
    let mut adapter = StandIn::editing("initialize", |reply| reply["result"]["device"]["id"] = json!("sn-42")).await;
    adapter.settings["adapters"]["phone-1"]["device_id"] = json!("sn-*");
    adapter.driver().await.observe().await.unwrap();
}

#[tokio::test]
async fn a_failed_start_is_told_with_its_output_and_doctor_remembers_it() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("why"), "no cable").unwrap();
    let mut settings = settings(&["sh", "-c", r#"echo "$WHO: $(cat why)"; exit 3"#]);
    settings["adapters"]["phone-1"]["dir"] = json!(folder.path());
    settings["adapters"]["phone-1"]["env"] = json!({ "WHO": "kiosk" });
    let provider = provider(&settings).unwrap();
    let error = provider.open(&"phone-1".parse().unwrap(), &|_| {}).await.err().unwrap();
    assert_says(&error, "ended its output before it was ready");
    assert_says(&error, "kiosk: no cable");
    assert!(provider.doctor().await[0].detail.contains("kiosk: no cable"));
}

#[tokio::test]
async fn a_bad_ready_line_is_refused_and_not_repeated() {
    let script = "echo OMNIPILOT_ADAPTER_READY port=70000 token=hush";
    let error = open(&settings(&["sh", "-c", script])).await.err().unwrap();
    assert_says(&error, "printed a ready line that is not");
    assert!(!error.message.contains("hush"));
}

#[tokio::test]
async fn one_that_is_never_ready_is_given_up_however_much_it_prints() {
    for script in ["exec sleep 600", "exec yes", "exec cat /dev/zero"] {
        let mut settings = settings(&["sh", "-c", script]);
        settings["start_timeout"] = json!("300ms");
        let error = open(&settings).await.err().unwrap();
        assert_says(&error, "did not print its ready line within 300ms");
        assert!(error.message.len() < 10_000);
    }
}

#[tokio::test]
async fn a_dropped_driver_asks_its_adapter_to_leave_and_ends_one_that_stays() {
    let (mut adapter, folder) = (StandIn::honest().await, tempfile::tempdir().unwrap());
    let entry = &mut adapter.settings["adapters"]["phone-1"];
    entry["command"][2] = json!(format!("echo $$ >pid; {}", entry["command"][2].as_str().unwrap()));
    entry["dir"] = json!(folder.path());
    drop(adapter.driver().await);
    let is_running = || async {
        let mut probe = child::command("sh");
        probe.args(["-c", r#"ps -o stat= -p "$(cat pid)" | grep -qv Z"#]).current_dir(folder.path());
        child::run(probe, Duration::from_secs(60)).await.unwrap().status.success()
    };
    while is_running().await {
        tokio::time::sleep(Duration::from_millis(250)).await;
    }
    assert_eq!(adapter.calls("shutdown").len(), 1);
}
