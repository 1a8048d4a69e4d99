//! Starting, checking, recovering and ending WebDriverAgent.

use serde_json::{Value, json};
use tapproof_apple::repair;
use tapproof_driver::{Provider, Undelivered};
use tapproof_screen::{Read, doubt::DoubtKind};

use crate::{
    Bench, aim, assert_has, demo, eventually, find,
    mac::{PHONE, SIMULATOR, STOPPED},
    provider, said, tap,
};

#[tokio::test]
#[ignore = "needs Python 3"]
async fn a_port_that_is_held_or_answered_by_another_runner_is_given_up() {
    let bench = Bench::new(&[]).await;
    bench.mac.set(STOPPED, json!({ "booted": true, "faults": ["port held", "port answered by another"] }));
    tap(&mut *bench.in_demo(STOPPED).await, "home.settings").await;
    assert_eq!(bench.mac.acts(STOPPED), ["tap home.settings"]);
    assert_eq!((bench.mac.acts(SIMULATOR).len(), bench.calls("test-without-building")), (0, 3));

    bench.mac.set(STOPPED, json!({ "faults": vec!["port answered by another"; 3] }));
    assert_has(&bench.refusal_to_open(STOPPED).await, &["another device's runner"]);
}

#[tokio::test]
#[ignore = "needs Python 3"]
async fn a_runner_that_takes_over_the_port_later_gets_no_tap() {
    let bench = Bench::new(&[("ios.reconnect_timeout", json!("0s"))]).await;
    bench.mac.set(STOPPED, json!({ "booted": true }));
    let port = bench.mac.set(STOPPED, json!({ "runner": 0 }))["runner_port"].take();
    let urls = [("ios.wda_url", json!(format!("http://127.0.0.1:{port}"))), ("ios.reconnect_timeout", json!("0s"))];
    let mut driver = provider(&bench.mac, &urls).open(&crate::id("wda"), &|_| {}).await.unwrap();
    let tap = aim(&mut *driver, "Safari").await;

    bench.mac.set(STOPPED, json!({ "runner": null }));
    bench.mac.set(SIMULATOR, json!({ "runner": port }));
    let Err(Undelivered::NotSent(error)) = driver.perform(&tap).await else { panic!("the tap was sent") };
    assert_has(&error.message, &["belongs to another device"]);
    assert_eq!(bench.mac.acts(SIMULATOR).len(), 0);

    let wrong = provider(&bench.mac, &[("ios.wda_urls", json!({ STOPPED: urls[0].1 }))]);
    assert_has(&said(wrong.open(&crate::id(STOPPED), &|_| {}).await.err().unwrap()), &["belongs to another device"]);
}

#[tokio::test]
#[ignore = "needs Python 3"]
async fn a_phone_is_driven_through_usbmuxd_on_a_host_with_no_xcode() {
    let bench = Bench::bare(&[]);
    bench.mac.set(PHONE, json!({ "runner": 8100 }));
    let settings = [("ios.xcrun", json!(bench.mac.path("none"))), ("ios.wda_urls", json!({ PHONE: "usbmux:8100" }))];
    assert_has(&provider(&bench.mac, &settings[..1]).devices().await[0].note.clone().unwrap(), &["usbmux:8100"]);
    let bench = Bench { provider: provider(&bench.mac, &settings), ..bench };
    let mut driver = bench.in_demo(PHONE).await;
    tap(&mut *driver, "home.settings").await;
    assert_eq!((bench.mac.acts(PHONE), bench.calls("")), (vec!["tap home.settings".to_owned()], 0));
    assert!(driver.capabilities().iter().any(|listed| listed.name == "install_app" && !listed.is_usable()));
}

#[tokio::test]
#[ignore = "needs Python 3"]
async fn a_runner_that_does_not_start_gives_its_log_and_a_remedy() {
    let bench = Bench::new(&[]).await;
    bench.mac.set(PHONE, json!({ "faults": ["untrusted"] }));
    assert_has(&bench.refusal_to_open(PHONE).await, &["Certificate is not trusted", "VPN & Device Management"]);

    bench.mac.set(PHONE, json!({ "faults": ["passcode"] }));
    assert_has(&bench.refusal_to_open(PHONE).await, &["enter the passcode on the phone"]);

    bench.mac.set(SIMULATOR, json!({ "faults": ["never ready"] }));
    let bench = Bench { provider: provider(&bench.mac, &[("ios.start_timeout", json!("1s"))]), ..bench };
    assert_has(&bench.refusal_to_open(SIMULATOR).await, &["not ready within 1s; its log: ", "ios.start_timeout"]);
}

#[tokio::test]
#[ignore = "needs Python 3"]
async fn a_runner_that_dies_with_a_tap_is_restarted_and_the_tap_is_not_repeated() {
    let bench = Bench::new(&[("ios.reconnect_timeout", json!("0s"))]).await;
    for device in [SIMULATOR, PHONE] {
        let mut driver = bench.in_demo(device).await;
        let tap = aim(&mut *driver, "home.settings").await;
        bench.mac.set(device, json!({ "faults": ["die after POST /actions"] }));
        assert!(matches!(driver.perform(&tap).await, Err(Undelivered::Unknown(_))));
        assert!(matches!(driver.perform(&tap).await, Err(Undelivered::NotSent(error)) if error.retryable));

        let screen = driver.observe().await.unwrap();
        find(&screen, "settings.dark_mode");
        assert_eq!(screen.doubts[0].kind, DoubtKind::Interference);
        assert_eq!(bench.mac.acts(device), ["tap home.settings", &format!("launch {}", demo())]);
    }
}

#[tokio::test]
#[ignore = "needs Python 3"]
async fn a_loose_cable_is_waited_out_with_one_tap() {
    let bench = Bench::new(&[("ios.reconnect_timeout", json!("60s"))]).await;
    let mut driver = bench.in_demo(PHONE).await;
    let tap = aim(&mut *driver, "home.settings").await;
    bench.mac.set(PHONE, json!({ "faults": vec!["loose cable"; 5] }));
    driver.perform(&tap).await.unwrap();
    assert_eq!((bench.mac.acts(PHONE).len(), bench.mac.get(PHONE, "runner_starts")), (1, json!(1)));
}

#[tokio::test]
#[ignore = "needs Python 3"]
async fn repair_ends_a_stuck_runner_and_no_other() {
    let bench = Bench::new(&[("ios.reply_timeout", json!("4s")), ("ios.reconnect_timeout", json!("0s"))]).await;
    let stuck_on = async |device: &str| {
        let mut driver = bench.in_demo(device).await;
        bench.mac.set(device, json!({ "faults": ["hang on GET /source"] }));
        assert_eq!(driver.observe().await.unwrap().read, Read::Timeout);
        driver
    };
    bench.mac.set(STOPPED, json!({ "booted": true }));
    let (simulator, phone, _sound) = tokio::join!(stuck_on(SIMULATOR), stuck_on(PHONE), bench.in_demo(STOPPED));
    let repaired = repair(&bench.provider).await;
    assert_eq!(Vec::from_iter(repaired.iter().map(|done| done.ok)), [true, true], "{repaired:?}");
    for mut driver in [simulator, phone] {
        assert_eq!(driver.observe().await.unwrap().read, Read::Available);
    }
    assert_ne!(bench.mac.get(STOPPED, "runner_port"), Value::Null);
}

#[tokio::test]
#[ignore = "needs Python 3"]
async fn one_runner_stays_warm_and_none_is_left_behind() {
    let bench = Bench::new(&[]).await;
    for device in [SIMULATOR, PHONE] {
        let mut driver = bench.in_demo(device).await;
        driver.begin().await.unwrap();
        assert_eq!(bench.mac.get(device, "runner_starts"), 1);
        drop(driver);
        eventually("the runner has ended", || bench.mac.get(device, "runner_port").is_null()).await;
        eventually("its logs are gone", || !bench.mac.path(&format!("state/runners/{device}.results")).exists()).await;
    }
}

#[tokio::test]
#[ignore = "needs Python 3"]
async fn a_later_runner_brings_the_app_back_unless_the_device_was_tidied() {
    let bench = Bench::new(&[]).await;
    tap(&mut *bench.in_demo(SIMULATOR).await, "home.settings").await;
    let mut driver = bench.open(SIMULATOR).await.unwrap();
    find(&driver.observe().await.unwrap(), "settings.dark_mode");
    driver.tidy().await.unwrap();
    drop(driver);
    find(&bench.open(SIMULATOR).await.unwrap().observe().await.unwrap(), "Safari");
}
