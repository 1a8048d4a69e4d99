//! Phones that refuse, sleep, drop out or turn into other phones.

use serde_json::json;
use tapproof_driver::{Primitive, Provider, Undelivered};
use tapproof_screen::{Read, doubt::DoubtKind};
use tapproof_types::error::Code;

use super::{BOTH_PATHS, Phone, open};
use crate::{provider, rig::Rig};

#[tokio::test]
#[ignore = "needs the Android rig"]
async fn the_self_test_picks_the_path_and_capabilities_say_why() {
    let note =
        |phone: &Phone| phone.driver.capabilities().into_iter().find(|it| it.name == "observe").unwrap().note.unwrap();
    assert!(note(&Phone::on("auto").await).starts_with("helper path"));

    let mut phone = Phone::with(&["fault helper_broken", "fault user_build", "api 28"], &[]).await;
    assert!(note(&phone).starts_with("stock path") && note(&phone).ends_with("status 134: Aborted"));
    let lacking: Vec<_> =
        phone.driver.capabilities().into_iter().filter(|it| !it.is_usable()).map(|it| it.name).collect();
    assert_eq!(
        lacking.join(" "),
        "input_text.unicode tap.times pinch launch_app.locale set_location launch_app.env clear_keychain clipboard \
         set_clipboard push_notification biometric press_key.action"
    );
    assert!(phone.driver.check_secret("1234").unwrap_err().message.contains("command line"));
    assert_eq!(open(&phone.rig, &[("path", "stock")]).await.unwrap().check_secret("1234"), Ok(()));
    assert_eq!(phone.screen().await.app.unwrap().activity.unwrap(), ".DemoActivity");
    assert_eq!(open(&phone.rig, &[("path", "helper")]).await.err().unwrap().code, Code::AdapterUnavailable);
}

#[tokio::test]
#[ignore = "needs the Android rig"]
async fn another_tool_that_holds_uiautomation_is_named() {
    let rig = Rig::start(&["serve", "plug", "fault other_tool"]);
    let error = open(&rig, &[("reconnect_timeout", "1s")]).await.err().unwrap();
    assert!(error.code == Code::DeviceBusy && error.hint.unwrap().contains("Appium"));
}

#[tokio::test]
#[ignore = "needs the Android rig"]
async fn a_failed_dump_is_never_mistaken_for_the_previous_one() {
    let mut phone = Phone::on("stock").await;
    for (fault, read, why) in [
        ("never_idle", Read::Timeout, "still for a second"),
        ("no_app_window", Read::Unavailable, "null root node"),
        ("dump_unwritten", Read::Unavailable, "no whole dump"),
        ("dump_cut", Read::Unavailable, "no whole dump"),
        ("other_tool", Read::Unavailable, "Appium"),
    ] {
        assert_eq!(phone.screen().await.read, Read::Available);
        phone.rig.tell(&format!("fault {fault}"));
        let screen = phone.screen().await;
        assert!(
            screen.read == read && screen.elements.is_empty() && screen.read_note.unwrap().contains(why),
            "{fault}"
        );
        phone.rig.tell(&format!("mend {fault}"));
    }
}

#[tokio::test]
#[ignore = "needs the Android rig"]
async fn a_screenshot_survives_a_null_bitmap_and_a_foldables_warning() {
    let mut phone = Phone::with(&["fault no_bitmap", "fault foldable"], &[("path", "helper")]).await;
    assert!(phone.driver.screenshot().await.unwrap().starts_with(b"\x89PNG"));
    assert_eq!(phone.calls("screencap")[1], ["-p", "-d", "4619827259835644673"]);
}

#[tokio::test]
#[ignore = "needs the Android rig"]
async fn a_vendors_lock_on_input_is_reported_with_its_switch() {
    for path in BOTH_PATHS {
        let mut phone = Phone::with(&["fault injection_denied"], &[("path", path)]).await;
        let tap = phone.aim("home.about").await;
        let error = phone.refusal(tap).await;
        assert!(error.code == Code::PermissionDenied && error.hint.unwrap().contains("Security settings"));
    }
}

#[tokio::test]
#[ignore = "needs the Android rig"]
async fn a_sleeping_screen_is_woken_and_a_locked_one_is_reported() {
    let mut phone =
        Phone::with(&["fault asleep", "fault keyguard"], &[("path", "stock"), ("reconnect_timeout", "1s")]).await;
    assert_eq!(phone.state("keys"), json!([224]));
    phone.rig.tell("fault asleep");
    phone.rig.tell("fault injection_denied");
    assert!(phone.driver.begin().await.unwrap_err().hint.unwrap().contains("Security settings"));
    phone.rig.tell("mend injection_denied");
    phone.rig.tell("fault locked");
    assert!(phone.driver.begin().await.unwrap_err().message.ends_with("is locked"));
    assert!(
        provider(phone.rig.settings()).doctor().await.iter().any(|check| !check.ok && check.detail.ends_with("locked"))
    );
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the Android rig"]
async fn a_tap_waits_out_a_moment_offline_and_happens_once() {
    for path in BOTH_PATHS {
        let mut phone = Phone::on(path).await;
        let point = phone.element("home.about").await.bounds.centre();
        let tap = Primitive::Tap { point, times: 1, hold: None, key: None };
        let Phone { mut driver, mut rig } = phone;
        rig.tell("unplug");
        let tapping = tokio::spawn(async move { (driver.perform(&tap).await, driver) });
        tokio::time::sleep(std::time::Duration::from_secs(1)).await;
        rig.tell("plug");
        let (outcome, driver) = tapping.await.unwrap();
        let mut phone = Phone { driver, rig };
        assert_eq!(outcome, Ok(()));
        phone.element("about.title").await;
        assert_eq!(phone.state("touches").as_array().unwrap().len(), 1);
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the Android rig"]
async fn a_tap_whose_reply_is_lost_is_unknown_and_never_repeated() {
    for path in BOTH_PATHS {
        let mut phone = Phone::on(path).await;
        let tap = phone.aim("home.about").await;
        let Phone { mut driver, mut rig } = phone;
        rig.tell("fault tap_hangs");
        let tapping = tokio::spawn(async move { driver.perform(&tap).await });
        rig.wait_until(|phone| phone["screen"] == "about");
        for command in ["unplug", "mend tap_hangs", "plug"] {
            rig.tell(command);
        }
        assert!(
            matches!(tapping.await.unwrap(), Err(Undelivered::Unknown(error)) if error.code == Code::DeviceUnavailable)
        );
        assert_eq!(rig.tell("state")["touches"].as_array().unwrap().len(), 1);
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the Android rig"]
async fn another_emulator_on_the_same_port_is_refused() {
    for path in BOTH_PATHS {
        let mut phone = Phone::on(path).await;
        for command in ["unplug", "avd Other", "plug"] {
            phone.rig.tell(command);
        }
        assert!(phone.driver.begin().await.unwrap_err().message.contains("another device"));
    }
}

#[tokio::test]
#[ignore = "needs the Android rig"]
async fn a_crash_while_logcat_is_down_is_a_doubt_until_the_log_is_read_back() {
    let mut phone = Phone::on("stock").await;
    phone.rig.tell("fault logd_down");
    phone.until(|screen| screen.doubts.iter().any(|doubt| doubt.kind == DoubtKind::UnseenCrash)).await;
    phone.tap("home.crash").await;
    phone.rig.tell("mend logd_down");
    let screen = phone.screen().await;
    assert_eq!((screen.crashes.len(), screen.doubts), (1, vec![]));
}

#[tokio::test]
#[ignore = "needs the Android rig"]
async fn the_keyboard_hides_part_of_the_tree_only_on_the_stock_path() {
    for path in BOTH_PATHS {
        let mut phone = Phone::on(path).await;
        phone.tap("home.settings").await;
        phone.tap("settings.search").await;
        let screen = phone.until(|screen| screen.keyboard.is_some()).await;
        let hidden = (path == "stock").then_some((DoubtKind::HiddenTree, screen.keyboard));
        assert_eq!(Vec::from_iter(screen.doubts.iter().map(|doubt| (doubt.kind, doubt.area))), Vec::from_iter(hidden));
    }
}
