//! Finding phones, and losing them.

use std::{io::Write, net::TcpListener, time::Duration};

use serde_json::json;
use tapproof_driver::{Provider, Undelivered};
use tapproof_harmony::HarmonyProvider;
use tapproof_screen::Read;
use tapproof_types::{
    device::{DeviceKind, DeviceStatus},
    error::Code,
};

use crate::{KEY, Rig, launched, not_sent, open, provider, tap, tap_on, until};

#[tokio::test]
async fn without_hdc_there_are_no_devices_and_no_port_is_tried() {
    let port = TcpListener::bind("127.0.0.1:0").unwrap();
    port.set_nonblocking(true).unwrap();
    for (enabled, hdc) in [(true, "/no/such/hdc"), (false, "/bin/sh")] {
        let settings = json!({
            "enabled": enabled, "hdc": hdc, "server_port": port.local_addr().unwrap().port(),
            "command_timeout": "1s", "install_timeout": "1s", "reconnect_timeout": "1s",
        });
        let provider = HarmonyProvider::new(serde_json::from_value(settings).unwrap());
        assert_eq!(provider.devices().await, []);
        let [check] = &provider.doctor().await[..] else { panic!("one finding is enough") };
        assert_eq!((check.ok, check.remedy.is_some()), (!enabled, enabled));
    }
    assert!(port.accept().is_err());
}

#[tokio::test]
#[ignore = "needs mksh and Python"]
async fn a_phone_is_described_once_however_often_it_is_listed() {
    let rig = Rig::start(&["versioned", "never-closes"]);
    let provider = provider(&rig, &[]);
    open(&provider).await;
    while provider.devices().await[0].status != DeviceStatus::Ready {}
    let asked = rig.calls("param").len();
    let [phone] = &provider.devices().await[..] else { panic!("the host's serial port is no phone") };
    assert_eq!((phone.id.as_str(), phone.kind, phone.screen.width), (KEY, DeviceKind::Physical, 1260));
    assert_eq!((phone.name.as_str(), phone.model.as_deref()), ("HUAWEI Mate 60 Pro", Some("ALN-AL00")));
    assert_eq!(rig.calls("param").len(), asked);
    assert!(provider.doctor().await.iter().all(|check| check.ok));
}

#[tokio::test]
#[ignore = "needs mksh and Python"]
async fn the_server_is_started_and_outlives_the_program_that_started_it() {
    let mut rig = Rig::start(&[]);
    rig.stop_server();
    let provider = provider(&rig, &[]);
    assert_eq!(provider.devices().await.len(), 1);
    assert_eq!(open(&provider).await.observe().await.unwrap().read, Read::Available);
}

#[tokio::test]
#[ignore = "needs mksh and Python"]
async fn a_stranger_on_the_servers_port_is_named_by_doctor() {
    let (rig, stranger) = (Rig::start(&[]), TcpListener::bind("127.0.0.1:0").unwrap());
    let provider = provider(&rig, &[("server_port", json!(stranger.local_addr().unwrap().port()))]);
    let greeter = std::thread::spawn(move || stranger.accept().unwrap().0.write_all(b"SSH-2.0-other\r\n").unwrap());
    let check = provider.doctor().await.pop().unwrap();
    assert!(check.detail.contains("not hdc's server") && check.remedy.unwrap().contains("server_port"));
    greeter.join().unwrap();
}

#[tokio::test]
#[ignore = "needs mksh and Python"]
async fn an_unauthorized_phone_is_listed_with_the_remedy() {
    let rig = Rig::start(&["unauthorized"]);
    let provider = provider(&rig, &[]);
    let phone = provider.devices().await.remove(0);
    assert_eq!(phone.status, DeviceStatus::Unavailable);
    assert!(phone.note.unwrap().contains("allow debugging"));
    assert!(provider.doctor().await.pop().unwrap().remedy.unwrap().contains("allow debugging"));
}

#[tokio::test]
#[ignore = "needs mksh and Python"]
async fn a_phone_that_is_offline_for_a_moment_is_waited_for_and_tapped_once() {
    let rig = Rig::start(&[]);
    launched(&rig).await;
    let mut driver = open(&provider(&rig, &[("reconnect_timeout", json!("2m"))])).await;
    let tap = tap_on(&mut *driver, "home.settings").await;
    rig.set("offline", true);
    rig.set("establishing", true);
    let mut tapping = driver.perform(&tap);
    assert!(tokio::time::timeout(Duration::from_millis(300), &mut tapping).await.is_err());
    rig.set("offline", false);
    tapping.await.unwrap();
    assert_eq!(rig.calls("uitest uiInput click").len(), 1);
}

#[tokio::test]
#[ignore = "needs mksh and Python"]
async fn a_tap_whose_answer_is_lost_is_unknown_and_one_that_never_left_is_not() {
    let rig = Rig::start(&["unplug-on-click"]);
    let mut driver = launched(&rig).await;
    let again = tap_on(&mut *driver, "home.about").await;
    assert!(matches!(tap(&mut *driver, "home.settings").await, Err(Undelivered::Unknown(_))));
    not_sent(driver.perform(&again).await, Code::DeviceUnavailable);
    assert_eq!(driver.observe().await.unwrap_err().code, Code::DeviceUnavailable);
    assert_eq!(rig.calls("uitest uiInput click").len(), 1);
}

#[tokio::test]
#[ignore = "needs mksh and Python"]
async fn a_command_waits_for_one_that_was_abandoned_even_by_another_driver() {
    let rig = Rig::start(&[]);
    let provider = provider(&rig, &[]);
    let (mut first, mut second) = (open(&provider).await, open(&provider).await);
    rig.set("dump-stalls", true);
    tokio::select! {
        _ = first.observe() => panic!("the dump has stalled"),
        () = until(|| rig.calls("uitest dumpLayout").len() == 1) => {}
    }
    let mut next = second.observe();
    assert!(tokio::time::timeout(Duration::from_millis(500), &mut next).await.is_err());
    rig.set("dump-stalls", false);
    assert_eq!(next.await.unwrap().read, Read::Available);
    assert!(!rig.path("collided").exists());
}
