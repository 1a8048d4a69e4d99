//! The device controls: each is done, read back, and undone for the next controller.

use serde_json::json;
use tapproof_driver::{Control, Driver, Primitive, Undelivered};
use tapproof_plan::{Extra, Key, Launch, Notification};
use tapproof_types::error::Code;

use crate::{
    Bench, assert_has, demo, eventually, find, launch,
    mac::{PHONE, SIMULATOR},
    provider, tap,
};

async fn control(driver: &mut dyn Driver, control: Control) -> Result<(), Undelivered> {
    driver.perform(&Primitive::Control(control)).await
}

fn is_unsupported(outcome: &Result<(), Undelivered>) -> bool {
    matches!(outcome, Err(Undelivered::NotSent(error)) if error.code == Code::UnsupportedAction && error.hint.is_some())
}

#[tokio::test]
#[ignore = "needs Python 3"]
async fn a_launch_sets_permissions_after_clearing_and_passes_typed_extras() {
    let bench = Bench::new(&[]).await;
    let mut driver = bench.in_demo(SIMULATOR).await;
    bench.mac.set(SIMULATOR, json!({ "permissions": { "dev.tapproof.demo siri": true, "other siri": true } }));
    let permit = |all: &[(&str, bool)]| Launch {
        clear_state: true,
        permissions: all.iter().map(|&(name, is_granted)| (name.to_owned(), is_granted)).collect(),
        ..Launch::default()
    };
    assert!(is_unsupported(&driver.perform(&launch(permit(&[("notifications", true)]))).await));
    assert_eq!(bench.calls("uninstall"), 0);

    let texts = ["eu", "(a & b)"].map(|text| Extra::Text(text.to_owned()));
    let values = [Extra::Bool(false), Extra::Integer(-3), Extra::Float(0.5)].into_iter().chain(texts);
    let extras = ["a", "b", "c", "d", "e"].map(str::to_owned).into_iter().zip(values).collect();
    driver.perform(&launch(Launch { extras, ..permit(&[("photos", false), ("all", true)]) })).await.unwrap();
    let started = "launch dev.tapproof.demo -a <false/> -b <integer>-3</integer> -c <real>0.5</real> -d eu \
        -e <string>(a &amp; b)</string>";
    let set = ["privacy grant all dev.tapproof.demo", "privacy revoke photos dev.tapproof.demo", started];
    assert_eq!(bench.mac.acts(SIMULATOR), set);
    assert_eq!(bench.mac.get(SIMULATOR, "permissions").get("dev.tapproof.demo siri"), None);
    driver.tidy().await.unwrap();
    assert_eq!(bench.mac.get(SIMULATOR, "permissions"), json!({ "other siri": true }));
}

#[tokio::test]
#[ignore = "needs Python 3"]
async fn an_app_is_killed_or_uninstalled_with_no_crash() {
    let bench = Bench::new(&[]).await;
    for device in [SIMULATOR, PHONE] {
        let mut driver = bench.in_demo(device).await;
        driver.observe().await.unwrap();
        control(&mut *driver, Control::Kill { app: demo() }).await.unwrap();
        assert_has(&bench.mac.get(device, "requests").to_string(), &["/wda/homescreen"]);
        assert_eq!((bench.mac.get(device, "running"), driver.observe().await.unwrap().crashes), (json!([]), vec![]));

        driver.perform(&launch(Launch::default())).await.unwrap();
        driver.observe().await.unwrap();
        bench.mac.set(device, json!({ "faults": ["deaf"] }));
        let uninstall = Control::Uninstall { app: demo() };
        assert!(matches!(control(&mut *driver, uninstall.clone()).await, Err(Undelivered::Unknown(_))));
        for _ in 0..2 {
            control(&mut *driver, uninstall.clone()).await.unwrap();
        }
        assert!(!bench.mac.get(device, "installed").to_string().contains("demo"));
        assert_eq!(driver.observe().await.unwrap().crashes, []);
    }
}

#[tokio::test]
#[ignore = "needs Python 3"]
async fn dark_mode_is_read_back_and_is_undone_by_a_later_driver() {
    let bench = Bench::new(&[]).await;
    for device in [SIMULATOR, PHONE] {
        let mut driver = bench.in_demo(device).await;
        bench.mac.set(device, json!({ "faults": ["deaf"] }));
        let dark = Control::SetDarkMode { enabled: true };
        assert!(matches!(control(&mut *driver, dark.clone()).await, Err(Undelivered::Unknown(_))));
        for _ in 0..2 {
            control(&mut *driver, dark.clone()).await.unwrap();
        }
        assert_eq!(bench.mac.get(device, "appearance"), "dark");
        drop(driver);
        bench.open(device).await.unwrap().tidy().await.unwrap();
        assert_eq!(bench.mac.get(device, "appearance"), "light");
    }
}

#[tokio::test]
#[ignore = "needs Python 3"]
async fn the_clipboard_is_set_read_pasted_and_emptied_and_is_on_no_command_line() {
    let bench = Bench::new(&[]).await;
    let mut driver = bench.in_demo(SIMULATOR).await;
    let (text, paste) = (" hunter2 é $(id) ".to_owned(), Primitive::Press { key: Key::Paste });
    bench.mac.set(SIMULATOR, json!({ "faults": ["deaf"] }));
    assert!(control(&mut *driver, Control::SetClipboard { text: text.clone() }).await.is_err());
    control(&mut *driver, Control::SetClipboard { text: text.clone() }).await.unwrap();
    assert_eq!((driver.clipboard().await.unwrap(), bench.calls("hunter2")), (text.clone(), 0));

    tap(&mut *driver, "Settings").await;
    assert!(matches!(driver.perform(&paste).await, Err(Undelivered::NotSent(_))));
    tap(&mut *driver, "settings.search").await;
    bench.mac.set(SIMULATOR, json!({ "faults": ["deaf"] }));
    assert!(matches!(driver.perform(&paste).await, Err(Undelivered::Unknown(_))));
    driver.perform(&paste).await.unwrap();
    assert_eq!(find(&driver.observe().await.unwrap(), "settings.search").value, Some(text));
    driver.perform(&Primitive::Press { key: Key::Action }).await.unwrap();
    assert_eq!(bench.mac.acts(SIMULATOR).last().unwrap(), "submit settings.search");
    driver.tidy().await.unwrap();
    assert_eq!(driver.clipboard().await.unwrap(), "");
}

#[tokio::test]
#[ignore = "needs Python 3"]
async fn a_simulator_takes_media_pushes_and_faces_and_a_phone_says_why_not() {
    let bench = Bench::new(&[]).await;
    let picture = bench.mac.path("cat.png");
    std::fs::write(&picture, "").unwrap();
    let data = json!({ "order": 7, "aps": { "badge": 2 } }).as_object().unwrap().clone();
    let shown = Notification { title: Some("Shipped".to_owned()), data, ..Notification::default() };
    let controls = [
        Control::AddMedia { paths: vec![picture] },
        Control::Push { app: demo(), notification: shown },
        Control::Push { app: demo(), notification: Notification::default() },
        Control::Biometric { matches: false },
        Control::Biometric { matches: true },
        Control::ClearKeychain,
    ];
    let (mut simulator, mut phone) = tokio::join!(bench.in_demo(SIMULATOR), bench.in_demo(PHONE));
    bench.mac.set(SIMULATOR, json!({ "keychain": ["login"] }));
    for each in controls {
        control(&mut *simulator, each.clone()).await.unwrap();
        assert!(is_unsupported(&control(&mut *phone, each).await));
    }
    let done = [
        "addmedia cat.png",
        r#"push dev.tapproof.demo {"aps": {"alert": {"title": "Shipped"}, "badge": 2}, "order": 7}"#,
        r#"push dev.tapproof.demo {"aps": {"content-available": 1}}"#,
        "face nomatch",
        "face match",
    ];
    assert_eq!(
        (bench.mac.acts(SIMULATOR), bench.mac.get(SIMULATOR, "keychain")),
        (done.map(String::from).into(), json!([]))
    );

    for driver in [&mut simulator, &mut phone] {
        assert!(is_unsupported(&control(&mut **driver, Control::SetAirplaneMode { enabled: true }).await));
        control(&mut **driver, Control::OpenNotifications).await.unwrap();
        assert_eq!(driver.observe().await.unwrap().app.unwrap().app_id.as_str(), "com.apple.springboard");
    }
    simulator.tidy().await.unwrap();
    assert_eq!(bench.mac.get(SIMULATOR, "enrolled"), false);
}

#[tokio::test]
#[ignore = "needs Python 3"]
async fn motion_is_reduced_only_while_a_simulator_is_driven_and_the_owners_choice_stays() {
    const KEY: &str = "com.apple.Accessibility ReduceMotionEnabled";
    let bench = Bench::new(&[]).await;
    let reduced = |bench: &Bench| bench.mac.get(SIMULATOR, "defaults")[KEY].clone();
    let driver = bench.open(SIMULATOR).await.unwrap();
    assert_eq!(reduced(&bench), "1");
    drop(driver);
    eventually("it is undone", || reduced(&bench) == "0").await;

    bench.mac.set(SIMULATOR, json!({ "defaults": { KEY: "1" } }));
    drop(bench.open(SIMULATOR).await.unwrap());
    bench.open(SIMULATOR).await.unwrap();
    assert_eq!((reduced(&bench), bench.calls("defaults write")), (json!("1"), 2));

    bench.mac.set(SIMULATOR, json!({ "defaults": {} }));
    let bench = Bench { provider: provider(&bench.mac, &[("ios.animations", json!(true))]), ..bench };
    let _driver = bench.open(SIMULATOR).await.unwrap();
    assert!(reduced(&bench).is_null());
}
