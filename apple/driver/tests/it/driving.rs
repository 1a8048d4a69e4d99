//! Reading and acting on a device whose runner works.

use std::time::Duration;

use serde_json::json;
use tapproof_driver::{
    Primitive, Provider, Undelivered,
    conformance::{self, Outcome, Subject},
    picture,
    route::ProxyAccess,
};
use tapproof_plan::{BuildKind, Key, Launch, Orientation};
use tapproof_screen::Visibility;
use tapproof_types::{
    error::Code,
    geometry::{Point, Rect},
};

use crate::{
    Bench, aim, assert_has, demo, find, launch,
    mac::{PHONE, SIMULATOR},
    tap,
};

async fn conforms(device: &str, skipped: &[&str]) {
    let bench = Bench::new(&[]).await;
    bench.mac.set(device, json!({ "keyboard_exit": "bar" }));
    let checks = conformance::run(&mut *bench.open(device).await.unwrap(), &Subject::demo(demo())).await;
    let others: Vec<_> = checks.iter().filter(|check| check.outcome != Outcome::Passed).collect();
    assert!(others.iter().all(|check| !check.failed()), "{others:#?}");
    assert_eq!(Vec::from_iter(others.iter().map(|check| &*check.name)), skipped);
}

#[tokio::test]
#[ignore = "needs Python 3"]
async fn a_simulator_conforms() {
    conforms(SIMULATOR, &["back_returns"]).await;
}

#[tokio::test]
#[ignore = "needs Python 3"]
async fn a_usb_phone_conforms() {
    conforms(PHONE, &["logs_keep_to_their_limit", "back_returns"]).await;
}

#[tokio::test]
#[ignore = "needs Python 3"]
async fn every_corner_of_a_3x_screen_is_hit_before_and_after_it_turns() {
    let bench = Bench::new(&[]).await;
    let mut driver = bench.in_demo(SIMULATOR).await;
    for (orientation, pixels) in [(Orientation::Portrait, (1206, 2622)), (Orientation::Landscape, (2622, 1206))] {
        driver.perform(&Primitive::SetOrientation { orientation }).await.unwrap();
        let size = driver.observe().await.unwrap().size;
        let picture = picture::prepare(&driver.screenshot().await.unwrap(), size, &[], 3000).unwrap();
        assert_eq!((picture.width, picture.height), pixels);
        assert_eq!((size.width as u32 * 3, size.height as u32 * 3), pixels);
        for corner in ["nw", "ne", "sw", "se"] {
            tap(&mut *driver, corner).await;
        }
    }
    assert_eq!(bench.mac.acts(SIMULATOR), ["tap nw", "tap ne", "tap sw", "tap se"].repeat(2));
}

#[tokio::test]
#[ignore = "needs Python 3"]
async fn gestures_and_choices_arrive() {
    let bench = Bench::new(&[]).await;
    let mut driver = bench.in_demo(SIMULATOR).await;
    let Primitive::Tap { point, .. } = aim(&mut *driver, "nw").await else { unreachable!() };
    let duration = Duration::from_millis(200);
    driver.perform(&Primitive::Tap { point, times: 3, hold: None, key: None }).await.unwrap();
    driver.perform(&Primitive::Pinch { area: Rect::new(0, 0, 100, 100), scale: 2.0, duration }).await.unwrap();
    assert_eq!(bench.mac.acts(SIMULATOR), ["tap nw", "tap nw", "tap nw", "stroke 30,50 9,50", "stroke 70,50 90,50"]);

    tap(&mut *driver, "home.list").await;
    assert_eq!(find(&driver.observe().await.unwrap(), "Row 25").visibility, Visibility::OffScreen);
    driver.perform(&Primitive::Scroll { from: Point { x: 9, y: 700 }, to: Point { x: 9, y: 100 } }).await.unwrap();
    assert_eq!(find(&driver.observe().await.unwrap(), "Row 25").visibility, Visibility::Visible);

    bench.mac.set(SIMULATOR, json!({ "page": "settings" }));
    for (name, value) in [("settings.volume", "80%"), ("settings.size", "Large")] {
        let element = Box::new(find(&driver.observe().await.unwrap(), name).clone());
        driver.perform(&Primitive::Select { element, value: value.to_owned() }).await.unwrap();
        assert_eq!(find(&driver.observe().await.unwrap(), name).value.as_deref(), Some(value));
    }

    tap(&mut *driver, "settings.search").await;
    assert!(find(&driver.observe().await.unwrap(), "settings.search").focused);
    driver.perform(&Primitive::Press { key: Key::Enter }).await.unwrap();
    assert_eq!(driver.observe().await.unwrap().keyboard, None);
}

#[tokio::test]
#[ignore = "needs Python 3"]
async fn apps_are_installed_and_launched_with_their_options() {
    let bench = Bench::new(&[]).await;
    let path = bench.mac.path("New.app");
    std::fs::create_dir(&path).unwrap();
    let info = "<plist><dict><key>CFBundleIdentifier</key><string>com.example.new</string></dict></plist>";
    std::fs::write(path.join("Info.plist"), info).unwrap();
    for device in [SIMULATOR, PHONE] {
        let mut driver = bench.in_demo(device).await;
        driver.perform(&Primitive::Install { path: path.clone(), kind: BuildKind::App }).await.unwrap();
        let (args, env) = (vec!["--fast".to_owned()], [("MODE".to_owned(), "a b".to_owned())].into());
        let options = Launch { args, env, locale: Some("de-AT".to_owned()), ..Launch::default() };
        driver.perform(&Primitive::Launch { app: "com.example.new".parse().unwrap(), options }).await.unwrap();
        driver.perform(&Primitive::OpenUrl { url: "https://shop.test/a?b=c".to_owned() }).await.unwrap();
        driver.perform(&Primitive::SetLocation { latitude: -33.5, longitude: 151.25 }).await.unwrap();
        driver.tidy().await.unwrap();
        let acts = bench.mac.acts(device);
        assert_eq!(acts[0], "launch com.example.new --fast -AppleLanguages (de-AT) -AppleLocale de_AT MODE=a b");
        assert_has(&acts[1], &["url https://shop.test/a?b=c"]);
        assert_has(&acts[2], &["-33.5", "151.25"]);
        assert_eq!(acts[3], if device == PHONE { "DELETE /wda/simulatedLocation" } else { "location clear" });
    }
}

#[tokio::test]
#[ignore = "needs Python 3"]
async fn a_simulator_clears_state_sets_permissions_and_gives_logs_and_video() {
    let bench = Bench::new(&[]).await;
    let mut driver = bench.in_demo(SIMULATOR).await;
    driver.start_video().await.unwrap();
    bench.mac.set(SIMULATOR, json!({ "dark": true }));
    let permit = |name: &str| Primitive::SetPermission { app: demo(), permission: name.to_owned(), granted: true };
    driver.perform(&permit("photos")).await.unwrap();
    let refused = driver.perform(&permit("notifications")).await;
    assert!(matches!(refused, Err(Undelivered::NotSent(error)) if error.code == Code::UnsupportedAction));
    driver.perform(&launch(Launch { clear_state: true, ..Launch::default() })).await.unwrap();
    assert_eq!(bench.mac.acts(SIMULATOR), ["privacy grant photos dev.tapproof.demo", "launch dev.tapproof.demo"]);
    assert_eq!(bench.mac.get(SIMULATOR, "dark"), false);

    let logs = driver.logs(1).await.unwrap();
    assert_eq!(Vec::from_iter(logs.iter().map(|entry| (&*entry.level, &*entry.message))), [("error", "showing home")]);
    driver.finish_video(&bench.mac.path("video.mp4")).await.unwrap();
    assert_eq!(&std::fs::read(bench.mac.path("video.mp4")).unwrap()[4..8], b"ftyp");
}

#[tokio::test]
#[ignore = "needs Python 3"]
async fn a_crash_is_noticed_by_its_process_and_by_its_report() {
    let bench = Bench::new(&[]).await;
    let mut driver = bench.in_demo(SIMULATOR).await;
    for (front, running) in [("com.apple.springboard", json!([])), ("dev.tapproof.demo", json!([demo()]))] {
        bench.mac.set(SIMULATOR, json!({ "front": front, "running": running }));
        assert_eq!(driver.observe().await.unwrap().crashes, [], "it is still starting");
    }
    driver.perform(&Primitive::Press { key: Key::Home }).await.unwrap();
    assert_eq!(driver.observe().await.unwrap().crashes, []);
    bench.mac.set(SIMULATOR, json!({ "running": [] }));
    assert_eq!(driver.observe().await.unwrap().crashes[0].app_id, demo());

    let reports = [("ours", SIMULATOR, "2999"), ("earlier", SIMULATOR, "2020"), ("other", "C0000000", "2999")];
    for (name, device, year) in reports {
        let body = json!({
            "captureTime": format!("{year}-01-02 03:04:05.6789 +0100"),
            "coalitionName": format!("com.apple.CoreSimulator.SimDevice.{device}"),
            "exception": { "type": "EXC_BREAKPOINT", "signal": "SIGTRAP" },
            "faultingThread": 0,
            "threads": [{ "frames": [{ "symbol": name }] }],
        });
        let report = format!("{}\n{body:#}", json!({ "bug_type": "309", "bundleID": demo() }));
        std::fs::write(bench.mac.path(&format!("crashes/{name}.ips")), report).unwrap();
    }
    let crashes = driver.observe().await.unwrap().crashes;
    assert_eq!(Vec::from_iter(crashes.iter().map(|crash| &*crash.detail)), ["EXC_BREAKPOINT, SIGTRAP\n  at ours"]);
    assert_eq!(driver.observe().await.unwrap().crashes, []);
}

#[tokio::test]
#[ignore = "needs Python 3"]
async fn no_login_outlasts_clear_state_or_a_controller_and_the_ca_stays_only_while_it_is_needed() {
    let bench = Bench::new(&[]).await;
    let mut driver = bench.in_demo(SIMULATOR).await;
    let Ok(ProxyAccess::Commands(mut proxy)) = bench.provider.proxy_access(&crate::id(SIMULATOR)).await else {
        panic!("a simulator's proxy is set by commands")
    };
    bench.mac.set(SIMULATOR, json!({ "keychain": ["login"] }));
    proxy.trust("-----BEGIN CERTIFICATE-----").await.unwrap();
    driver.perform(&launch(Launch { clear_state: true, ..Launch::default() })).await.unwrap();
    assert_eq!(bench.mac.get(SIMULATOR, "keychain"), json!(["root certificate"]));
    driver.tidy().await.unwrap();
    assert_eq!(bench.mac.get(SIMULATOR, "keychain"), json!([]));
}

#[tokio::test]
#[ignore = "needs Python 3"]
async fn on_a_phone_an_app_that_dies_before_its_first_read_has_crashed() {
    let bench = Bench::new(&[]).await;
    let mut driver = bench.in_demo(PHONE).await;
    bench.mac.set(PHONE, json!({ "front": "com.apple.springboard", "running": [] }));
    assert_eq!(driver.observe().await.unwrap().crashes[0].app_id, demo());
}

#[tokio::test]
#[ignore = "needs Python 3"]
async fn an_ipad_is_tapped_by_the_route_that_knows_of_enlarged_iphone_apps() {
    let bench = Bench::new(&[]).await;
    bench.mac.set(SIMULATOR, json!({ "is_ipad": true }));
    tap(&mut *bench.in_demo(SIMULATOR).await, "home.list").await;
    assert_eq!(bench.mac.get(SIMULATOR, "requests").as_array().unwrap().last().unwrap(), "POST /wda/tap");
}
