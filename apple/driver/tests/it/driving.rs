//! Reading and acting on a device whose runner works.

use std::time::Duration;

use serde_json::json;
use tapproof_driver::{
    Primitive, Provider, Undelivered,
    conformance::{self, Outcome, Subject},
    picture,
    route::ProxyAccess,
};
use tapproof_model::{
    error::Code,
    geometry::{Point, Rect},
    plan::{Answer, BuildKind, Key, Launch, Orientation},
    screen::Visibility,
};

use crate::{
    Bench, aim, assert_has, demo, find, launch,
    mac::{PHONE, SIMULATOR},
    tap,
};

async fn conforms(device: &str, skipped: &[&str]) {
    let bench = Bench::new(&[]).await;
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
async fn a_system_alert_is_seen_over_the_app_and_answered_in_any_language() {
    let bench = Bench::new(&[]).await;
    let mut driver = bench.in_demo(SIMULATOR).await;
    let cases: [(&[&str], _, _); 3] = [
        (&["Nicht erlauben", "Erlauben"], 1, 0),
        (&["1度だけ許可", "アプリの使用中は許可", "許可しない"], 1, 2),
        (&["Allow", "Allow in Scheduled Summary", "Don’t Allow"], 0, 2),
    ];
    for (buttons, allow, deny) in cases {
        for (answer, button) in [(Answer::Allow, allow), (Answer::Deny, deny)] {
            bench.mac.set(SIMULATOR, json!({ "alert": buttons, "acts": [] }));
            let screen = driver.observe().await.unwrap();
            assert!(screen.permission_prompt && screen.truncated && screen.crashes.is_empty());
            assert_eq!(screen.app.unwrap().app_id, demo());
            driver.perform(&Primitive::AnswerPrompt { answer }).await.unwrap();
            assert_eq!(bench.mac.acts(SIMULATOR), [format!("tap {}", buttons[button])]);
        }
    }
    bench.mac.set(SIMULATOR, json!({ "alert": ["Cancel", "Open"] }));
    assert!(!driver.observe().await.unwrap().permission_prompt);
    tap(&mut *driver, "Open").await;
    assert_eq!(bench.mac.get(SIMULATOR, "alert"), json!([]));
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
    bench.mac.set(SIMULATOR, json!({ "faults": ["no done key"] }));
    let stays = driver.perform(&Primitive::HideKeyboard).await;
    assert!(matches!(stays, Err(Undelivered::NotSent(error)) if error.code == Code::ActionFailed));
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
        driver.perform(&Primitive::OpenUrl { url: "demo://a?b=c".to_owned() }).await.unwrap();
        driver.perform(&Primitive::SetLocation { latitude: -33.5, longitude: 151.25 }).await.unwrap();
        driver.tidy().await.unwrap();
        let acts = bench.mac.acts(device);
        assert_eq!(acts[0], "launch com.example.new --fast -AppleLanguages (de-AT) -AppleLocale de_AT MODE=a b");
        assert_has(&acts[1], &["url demo://a?b=c"]);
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
