//! Reading, touching and typing.

use std::time::Duration;

use serde_json::json;
use tapproof_driver::{
    Primitive,
    conformance::{self, Outcome, Subject},
};
use tapproof_plan::Orientation;
use tapproof_types::{
    error::Code,
    geometry::{Point, Rect},
};

use super::{APP, BOTH_PATHS, Phone};

async fn unpassed(path: &str) -> Vec<String> {
    let mut phone = Phone::on(path).await;
    let checks = conformance::run(&mut *phone.driver, &Subject::demo(APP.parse().unwrap())).await;
    checks.iter().filter(|check| check.outcome != Outcome::Passed).map(ToString::to_string).collect()
}

#[tokio::test]
#[ignore = "needs the Android rig"]
async fn the_helper_path_conforms() {
    assert_eq!(unpassed("helper").await, [""; 0]);
}

#[tokio::test]
#[ignore = "needs the Android rig"]
async fn the_stock_path_conforms_but_for_unicode() {
    assert_eq!(unpassed("stock").await, ["skipped  unicode_reads_back: `input_text.unicode` is unsupported"]);
}

#[tokio::test]
#[ignore = "needs the Android rig"]
async fn typed_text_is_data_and_goes_at_the_end() {
    let text = "a'b\"c;$(touch /data/x) `touch /data/y` %s 100% \\ -d\n'; touch /data/z; '";
    for path in BOTH_PATHS {
        let mut phone = Phone::on(path).await;
        phone.tap("home.settings").await;
        for part in ["start ", text] {
            phone.tap("settings.search").await;
            phone.act(Primitive::Type { text: part.into() }).await;
        }
        assert_eq!(phone.element("settings.search").await.value.unwrap(), format!("start {text}"));
        assert!(
            phone.state("files").as_array().unwrap().iter().all(|file| file.as_str().unwrap().contains("/tapproof/"))
        );
    }
}

#[tokio::test]
#[ignore = "needs the Android rig"]
async fn text_that_cannot_be_typed_whole_is_not_begun() {
    for (path, code) in [("helper", Code::ActionFailed), ("stock", Code::UnsupportedAction)] {
        let mut phone = Phone::on(path).await;
        phone.tap("home.settings").await;
        phone.tap("settings.pin").await;
        phone.act(Primitive::Type { text: "12".into() }).await;
        let refusal = phone.refusal(Primitive::Type { text: "34é".into() }).await;
        assert_eq!((refusal.code, refusal.message.contains("34")), (code, false));
        assert_eq!(phone.state("fields")["settings.pin"], "12");
    }
}

#[tokio::test]
#[ignore = "needs the Android rig"]
async fn back_is_never_sent_to_hide_a_keyboard_that_has_gone() {
    for path in BOTH_PATHS {
        let mut phone = Phone::on(path).await;
        phone.tap("home.settings").await;
        phone.tap("settings.search").await;
        assert_eq!(phone.screen().await.keyboard, Some(Rect::new(0, 1600, 1080, 800)));
        phone.act(Primitive::HideKeyboard).await;
        phone.act(Primitive::HideKeyboard).await;
        assert_eq!(phone.state("keys"), json!([4]));
    }
}

#[tokio::test]
#[ignore = "needs the Android rig"]
async fn taps_land_in_all_four_corners_of_a_turned_screen_and_tidying_turns_it_back() {
    for path in BOTH_PATHS {
        let mut phone = Phone::on(path).await;
        for orientation in [Orientation::Portrait, Orientation::Landscape] {
            phone.act(Primitive::SetOrientation { orientation }).await;
        }
        let whole = phone.screen().await.size.rect();
        for (across, down) in [(0.0, 0.0), (1.0, 0.0), (0.0, 1.0), (1.0, 1.0)] {
            phone.act(Primitive::Tap { point: whole.at(across, down), times: 1, hold: None, key: None }).await;
        }
        assert_eq!(phone.state("touches"), json!([[0, 0], [2399, 0], [0, 1079], [2399, 1079]]));
        phone.driver.tidy().await.unwrap();
        assert_eq!(phone.state("settings"), json!({"accelerometer_rotation": "1", "user_rotation": "0"}));
    }
}

#[tokio::test]
#[ignore = "needs the Android rig"]
async fn the_helper_flings_rests_holds_pinches_and_slides() {
    let mut phone = Phone::on("helper").await;
    let (from, to, duration) = (Point { x: 500, y: 1500 }, Point { x: 500, y: 500 }, Duration::from_millis(200));
    phone.act(Primitive::Swipe { from, to, duration }).await;
    phone.act(Primitive::Scroll { from, to }).await;
    phone.act(Primitive::Drag { from, to, duration }).await;
    phone.act(Primitive::Pinch { area: Rect::new(0, 0, 1000, 1000), scale: 2.0, duration }).await;
    let strokes = phone.state("strokes");
    let lasted = |at: usize| (strokes[at]["held"].as_u64() >= Some(500), strokes[at]["rested"].as_u64() >= Some(100));
    assert_eq!([0, 1, 2].map(lasted), [(false, false), (false, true), (true, true)]);
    assert_eq!((&strokes[1]["from"], &strokes[1]["to"]), (&json!([500, 1500]), &json!([500, 500])));
    assert_eq!((&strokes[3]["from"], &strokes[3]["to"]), (&json!([300, 300, 700, 700]), &json!([99, 99, 900, 900])));

    phone.tap("home.settings").await;
    let element = Box::new(phone.element("settings.volume").await);
    let select = |value: &str| Primitive::Select { element: element.clone(), value: value.into() };
    assert!(phone.refusal(select("11")).await.message.contains("from 0.0 to 10.0"));
    phone.act(select("70%")).await;
    assert_eq!(phone.element("settings.volume").await.value.unwrap(), "7");
}

#[tokio::test]
#[ignore = "needs the Android rig"]
async fn a_tap_on_an_element_that_has_moved_is_refused() {
    let mut phone = Phone::on("helper").await;
    let tap = phone.aim("home.save").await;
    phone.rig.tell("fault shifted");
    assert_eq!(phone.refusal(tap).await.code, Code::StaleObservation);
    assert_eq!(phone.state("touches"), json!([]));
}

#[tokio::test]
#[ignore = "needs the Android rig"]
async fn a_toast_is_reported_once_and_a_notification_never() {
    let mut phone = Phone::on("helper").await;
    phone.tap("home.save").await;
    assert_eq!(phone.until(|screen| !screen.toasts.is_empty()).await.toasts, ["Saved"]);
    assert!(phone.screen().await.toasts.is_empty());
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the Android rig"]
async fn the_helper_connects_once_and_ends_with_its_driver() {
    let mut phone = Phone::on("helper").await;
    assert_eq!(phone.calls("connect"), [["1"]], "one connection, which leaves TalkBack running");
    drop(phone.driver);
    phone.rig.wait_until(|phone| phone["automation_held"] == false);
}
