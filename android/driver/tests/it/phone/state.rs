//! What Android changes or takes back by itself, and what gets in a task's way.

use serde_json::{Value, json};
use tapproof_driver::Primitive;
use tapproof_plan::{Extra, Key, Launch, Orientation};
use tapproof_screen::{Screen, doubt::DoubtKind};
use tapproof_types::error::Code;

use super::{APP, BOTH_PATHS, Phone, launch};

fn permit(permission: &str, granted: bool) -> Primitive {
    Primitive::SetPermission { app: APP.parse().unwrap(), permission: permission.into(), granted }
}

fn afresh(permissions: &[(&str, bool)]) -> Primitive {
    let permissions = permissions.iter().map(|&(name, granted)| (name.to_owned(), granted)).collect();
    launch(APP, Launch { clear_state: true, permissions, ..Launch::default() })
}

fn granted(phone: &mut Phone) -> [Value; 3] {
    let all = phone.state("granted");
    ["CAMERA", "READ_CONTACTS", "POST_NOTIFICATIONS"].map(|name| all[format!("android.permission.{name}")].clone())
}

fn notes(screen: &Screen, words: &str) -> bool {
    screen.limitations.iter().any(|limitation| limitation.contains(words))
}

#[tokio::test]
#[ignore = "needs the Android rig"]
async fn a_fresh_start_has_the_tasks_grants_for_the_user_in_front_and_outlives_the_late_kill() {
    let mut phone = Phone::with(&["user 10"], &[("path", "stock")]).await;
    phone.act(permit("camera", true)).await;
    phone.act(afresh(&[])).await;
    assert_eq!((granted(&mut phone), phone.state("screen")), ([true, false, false].map(Value::from), json!("home")));
    phone.act(afresh(&[("all", true), ("camera", false)])).await;
    assert_eq!(granted(&mut phone), [false, true, true]);
    phone.driver.tidy().await.unwrap();
    assert_eq!(granted(&mut phone), [false; 3]);

    phone.act(permit("camera", true)).await;
    phone.driver.begin().await.unwrap();
    phone.act(afresh(&[])).await;
    assert_eq!(granted(&mut phone), [false; 3], "the next task starts clean");
    phone.rig.tell("fault grants_denied");
    assert_eq!(phone.refusal(permit("camera", true)).await.code, Code::PermissionDenied);
    phone.rig.tell("fault never_attaches");
    assert!(phone.doubtful(launch(APP, Launch::default())).await.message.contains("gave up waiting"));
}

#[tokio::test]
#[ignore = "needs the Android rig"]
async fn a_permission_that_this_android_lacks_needs_no_grant_and_cannot_be_denied() {
    let mut phone = Phone::with(&["api 28"], &[("path", "stock")]).await;
    phone.act(permit("notifications", true)).await;
    assert!(notes(&phone.screen().await, "no notifications permission"));
    assert_eq!(phone.refusal(permit("notifications", false)).await.code, Code::UnsupportedAction);
    phone.act(afresh(&[("all", true)])).await;
    assert_eq!(granted(&mut phone), [true, true, false]);

    let extras =
        [Extra::Bool(true), Extra::Integer(-7), Extra::Integer(1 << 40), Extra::Float(0.5), Extra::Text("1".into())];
    let extras = ["a", "b", "c", "d", "e"].map(str::to_owned).into_iter().zip(extras).collect();
    phone.act(launch(APP, Launch { extras, ..Launch::default() })).await;
    let start = phone.calls("am").pop().unwrap().join(" ");
    assert!(start.ends_with("--ez a true --ei b -7 --el c 1099511627776 --ef d 0.5 --es e 1"), "{start}");
}

#[tokio::test]
#[ignore = "needs the Android rig"]
async fn landscape_outlasts_the_launcher_and_a_screen_that_does_not_turn_is_noted() {
    for path in BOTH_PATHS {
        let mut phone = Phone::on(path).await;
        phone.act(Primitive::SetOrientation { orientation: Orientation::Landscape }).await;
        phone.act(launch(APP, Launch::default())).await;
        let screen = phone.screen().await;
        assert_eq!((screen.size.width, notes(&screen, "orientation")), (2400, false), "{path}");
        phone.rig.tell("fault portrait_only");
        phone.tap("home.about").await;
        assert!(notes(&phone.screen().await, "was not in landscape"), "{path}");
        phone.rig.tell("mend portrait_only");
        phone.tap("about.back").await;
        assert_eq!(phone.screen().await.size.width, 2400, "{path}");
    }
}

#[tokio::test]
#[ignore = "needs the Android rig"]
async fn another_apps_error_dialog_is_closed_and_the_apps_own_is_its_hang() {
    for path in BOTH_PATHS {
        let mut phone = Phone::with(&["anr dev.tapproof.demo"], &[("path", path)]).await;
        assert_eq!(phone.state("error"), Value::Null, "{path}: one from before the task is never its own");
        phone.rig.tell("anr com.android.systemui");
        let screen = phone.screen().await;
        assert!(notes(&screen, "about com.android.systemui") && screen.app.unwrap().app_id.as_str() == APP, "{path}");
        phone.rig.tell("anr dev.tapproof.demo:remote");
        phone.until(|screen| screen.crashes.iter().any(|crash| crash.hang && crash.app_id.as_str() == APP)).await;
        assert_eq!(phone.state("error"), "dev.tapproof.demo:remote", "{path}");
    }
}

#[tokio::test]
#[ignore = "needs the Android rig"]
async fn an_app_that_answers_no_two_reads_has_hung() {
    let mut phone = Phone::on("helper").await;
    for fault in ["frozen", "no_app_window", "no_app_window", "frozen"] {
        phone.rig.tell(&format!("fault {fault}"));
        assert_eq!(phone.screen().await.crashes, []);
        phone.rig.tell(&format!("mend {fault}"));
    }
    phone.rig.tell("fault frozen");
    let crash = phone.screen().await.crashes.remove(0);
    assert!(crash.hang && crash.app_id.as_str() == APP);
}

#[tokio::test]
#[ignore = "needs the Android rig"]
async fn a_link_that_no_person_could_follow_is_a_doubt_and_a_secure_window_has_no_baseline() {
    let mut phone = Phone::on("stock").await;
    let link = Primitive::OpenUrl { url: "tapproof-demo://about".into() };
    phone.act(link.clone()).await;
    assert_eq!(phone.screen().await.doubts, []);
    phone.driver.lossless_screenshot().await.unwrap();
    phone.rig.tell("fault link_not_browsable");
    phone.rig.tell("fault secure");
    phone.act(link).await;
    let screen = phone.screen().await;
    assert!(screen.doubts[0].kind == DoubtKind::Interference && screen.doubts[0].kind.outlasts_screen());
    assert!(notes(&screen, "may be black"));
    assert_eq!(phone.driver.lossless_screenshot().await.unwrap_err().code, Code::EvidenceUnavailable);
}

#[tokio::test]
#[ignore = "needs the Android rig"]
async fn without_hints_a_field_is_empty_only_if_its_cursor_says_so() {
    let mut phone = Phone::on("stock").await;
    phone.tap("home.settings").await;
    phone.tap("settings.search").await;
    assert_eq!(phone.element("settings.search").await.value.unwrap(), "Search settings");
    phone.act(Primitive::Clear { length: 15 }).await;
    assert_eq!(phone.element("settings.search").await.value.unwrap(), "");
    phone.act(Primitive::Type { text: "kept".into() }).await;
    phone.rig.tell("fault undeletable");
    phone.act(Primitive::Clear { length: 4 }).await;
    assert_eq!(phone.element("settings.search").await.value.unwrap(), "kept");
}

#[tokio::test]
#[ignore = "needs the Android rig"]
async fn text_can_be_set_past_a_keyboard_that_composes_and_its_action_key_is_no_key() {
    let mut phone = Phone::with(&["fault composing_keyboard"], &[("path", "helper"), ("typing", "set_text")]).await;
    phone.tap("home.settings").await;
    assert!(phone.refusal(Primitive::Press { key: Key::Action }).await.message.contains("focused text field"));
    phone.tap("settings.search").await;
    phone.act(Primitive::Type { text: "ni hao".into() }).await;
    phone.act(Primitive::Press { key: Key::Action }).await;
    phone.act(Primitive::Press { key: Key::Center }).await;
    assert_eq!(phone.state("fields")["settings.search"], "ni hao");
    assert_eq!((phone.state("keyboard"), phone.state("keys")), (json!(false), json!([23])));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the Android rig"]
async fn an_emulator_is_prepared_until_it_is_tidied_and_sleeps_again_once_its_driver_ends() {
    let mut phone = Phone::on("stock").await;
    let keys = ["stay_on_while_plugged_in", "hide_error_dialogs", "window_animation_scale", "animator_duration_scale"];
    let values = |globals: &Value| keys.map(|key| globals[key].as_str().unwrap().to_owned()).join(" ");
    assert_eq!(values(&phone.state("globals")), "7 1 0 0");
    phone.driver.tidy().await.unwrap();
    assert_eq!(values(&phone.state("globals")), "0 0 1 1");
    phone.driver.begin().await.unwrap();
    assert_eq!(values(&phone.state("globals")), "7 1 0 0");
    drop(phone.driver);
    phone.rig.wait_until(|phone| values(&phone["globals"]) == "0 1 0 0");
}
