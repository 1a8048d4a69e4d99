//! What is done to the phone from outside its apps, read back, and undone.

use std::fs;

use serde_json::{Value, json};
use tapproof_driver::{Control, Primitive, Undelivered};
use tapproof_plan::Key;
use tapproof_types::error::Code;

use crate::{APP, Rig, by_id, has, launch, launched, not_sent, open, press, provider, state, tap};

fn launch_with(options: Value) -> Primitive {
    Primitive::Launch { app: APP.parse().unwrap(), options: serde_json::from_value(options).unwrap() }
}

#[tokio::test]
#[ignore = "needs mksh and Python"]
async fn permissions_are_set_after_the_data_is_cleared_and_put_back_by_a_later_driver() {
    let rig = Rig::start(&[]);
    let provider = provider(&rig, &[]);
    let mut driver = open(&provider).await;
    let options = json!({"clear_state": true, "permissions": {"all": true, "camera": false, "microphone": false}});
    driver.perform(&launch_with(options)).await.unwrap();
    assert_eq!(state(&rig, "granted"), "ohos.permission.APPROXIMATELY_LOCATION ohos.permission.READ_CALENDAR");
    driver.perform(&launch_with(json!({"permissions": {"all": false, "camera": true}}))).await.unwrap();
    assert_eq!(state(&rig, "granted"), "ohos.permission.CAMERA");
    drop(driver);
    open(&provider).await.tidy().await.unwrap();
    assert_eq!(state(&rig, "granted"), "");
}

#[tokio::test]
#[ignore = "needs mksh and Python"]
async fn the_app_does_not_start_if_a_permission_did_not_take() {
    let rig = Rig::start(&["atm-ignores"]);
    let mut driver = open(&provider(&rig, &[])).await;
    let launch = launch_with(json!({"permissions": {"camera": true}}));
    assert!(not_sent(driver.perform(&launch).await, Code::ActionFailed).message.contains("CAMERA did not change"));
    assert!(rig.calls("aa start").is_empty());
}

#[tokio::test]
#[ignore = "needs mksh and Python"]
async fn extras_keep_their_types_or_are_refused_before_the_app_is_stopped() {
    let rig = Rig::start(&[]);
    let mut driver = open(&provider(&rig, &[])).await;
    let extras = json!({"count": 3, "digits": "3", "empty": "", "on": true, "a';>ran": "$(>ran) 感冒"});
    driver.perform(&launch_with(json!({"extras": extras}))).await.unwrap();
    assert_eq!(serde_json::from_str::<Value>(&state(&rig, "want")).unwrap(), extras);
    for value in [json!(1.5), json!(1_i64 << 40), json!("-D"), json!("a\0b")] {
        not_sent(driver.perform(&launch_with(json!({"extras": {"key": value}}))).await, Code::UnsupportedAction);
    }
    assert_eq!(rig.calls("aa force-stop").len(), 1);
}

#[tokio::test]
#[ignore = "needs mksh and Python"]
async fn an_app_is_uninstalled_only_when_the_phone_no_longer_knows_it() {
    let rig = Rig::start(&["system-app"]);
    let mut driver = launched(&rig).await;
    let uninstall = Primitive::Control(Control::Uninstall { app: APP.parse().unwrap() });
    assert!(matches!(driver.perform(&uninstall).await, Err(Undelivered::Unknown(_))));
    rig.set("system-app", false);
    for _ in 0..2 {
        driver.perform(&uninstall).await.unwrap();
    }
    not_sent(driver.perform(&launch(APP)).await, Code::AppNotFound);
}

#[tokio::test]
#[ignore = "needs mksh and Python"]
async fn an_app_is_killed_in_the_background_and_that_is_no_crash() {
    let rig = Rig::start(&["slow-exit"]);
    let mut driver = launched(&rig).await;
    driver.observe().await.unwrap();
    driver.perform(&Primitive::Control(Control::Kill { app: APP.parse().unwrap() })).await.unwrap();
    assert_eq!(state(&rig, "stopped"), "in the background\n");
    assert_eq!(rig.calls("aa force-stop").pop().unwrap(), [APP, "-p", "4000", "-r", "RESOURCE_CONTROL"]);
    let screen = driver.observe().await.unwrap();
    assert_eq!((screen.crashes, screen.doubts), (vec![], vec![]));
}

#[tokio::test]
#[ignore = "needs mksh and Python"]
async fn media_is_added_under_its_own_name_and_removed_again() {
    let rig = Rig::start(&[]);
    let mut driver = open(&provider(&rig, &[])).await;
    let add = |names: &[&str]| {
        names.iter().for_each(|name| fs::write(rig.path(name), name).unwrap());
        Primitive::Control(Control::AddMedia { paths: names.iter().map(|name| rig.path(name)).collect() })
    };
    let count = |folder| fs::read_dir(rig.path(folder)).unwrap().count();
    driver.perform(&add(&["Mei's $(cat).jpg", "clip.mp4"])).await.unwrap();
    assert_eq!(state(&rig, "gallery/Mei's $(cat).jpg"), "Mei's $(cat).jpg");
    not_sent(driver.perform(&add(&["notes.txt"])).await, Code::ActionFailed);
    assert!(matches!(driver.perform(&add(&["b.png", "notes.txt"])).await, Err(Undelivered::Unknown(_))));
    assert_eq!((count("gallery"), count("tmp")), (3, 0));
    driver.tidy().await.unwrap();
    assert_eq!(count("gallery"), 0);
}

#[tokio::test]
#[ignore = "needs mksh and Python"]
async fn the_shade_is_open_only_when_a_read_shows_it() {
    let rig = Rig::start(&["no-shade"]);
    let mut driver = launched(&rig).await;
    let open = Primitive::Control(Control::OpenNotifications);
    assert!(matches!(driver.perform(&open).await, Err(Undelivered::Unknown(_))));
    rig.set("no-shade", false);
    driver.perform(&open).await.unwrap();
    assert!(!has(&driver.observe().await.unwrap(), "home.title"));
}

#[tokio::test]
#[ignore = "needs mksh and Python"]
async fn paste_fills_the_field_and_the_action_key_ends_the_typing() {
    let rig = Rig::start(&[]);
    let mut driver = launched(&rig).await;
    tap(&mut *driver, "home.settings").await.unwrap();
    tap(&mut *driver, "settings.search").await.unwrap();
    fs::write(rig.path("clipboard"), "copied").unwrap();
    for key in [Key::Paste, Key::Action, Key::Center] {
        press(&mut *driver, key).await;
    }
    let screen = driver.observe().await.unwrap();
    assert_eq!((by_id(&screen, "settings.search").value.as_deref(), screen.keyboard), (Some("copied"), None));
    assert_eq!(rig.calls("uitest uiInput keyEvent").pop().unwrap(), ["2016"]);
}

#[tokio::test]
#[ignore = "needs mksh and Python"]
async fn what_the_phone_cannot_do_is_refused_with_the_reason() {
    let rig = Rig::start(&["old"]);
    let mut driver = open(&provider(&rig, &[])).await;
    let controls = [
        Control::SetDarkMode { enabled: true },
        Control::SetAirplaneMode { enabled: true },
        Control::SetClipboard { text: String::new() },
        Control::AddMedia { paths: vec![] },
    ];
    for step in controls.map(Primitive::Control).into_iter().chain([launch_with(json!({"permissions": {"all": true}}))])
    {
        assert!(not_sent(driver.perform(&step).await, Code::UnsupportedAction).hint.is_some());
    }
}
