//! Adapters written for OmniPilot, which know none of the extensions.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::json;
use tapproof_driver::{Primitive, Undelivered};
use tapproof_plan::{Key, Launch};
use tapproof_screen::Read;
use tapproof_types::{error::Code, geometry::Point};

use crate::stand_in::{APP, StandIn, launch, tap};

#[tokio::test]
async fn they_are_sent_only_the_fields_that_they_know_and_targets_as_points() {
    let adapter = StandIn::honest().await;
    let mut driver = adapter.driver().await;
    let swipe =
        Primitive::Swipe { from: Point { x: 195, y: 633 }, to: Point { x: 195, y: 211 }, duration: Duration::ZERO };
    for primitive in [launch(APP), tap(195, 252), tap(-5, 9000), swipe, Primitive::Press { key: Key::Back }] {
        driver.perform(&primitive).await.unwrap();
    }
    driver.observe().await.unwrap();
    let expected = [
        json!({ "type": "launch_app", "app_id": APP }),
        json!({ "type": "tap", "target": { "kind": "point", "point": { "x": 500, "y": 299 } } }),
        json!({ "type": "tap", "target": { "kind": "point", "point": { "x": 0, "y": 1000 } } }),
        json!({ "type": "swipe", "direction": "up", "distance": 0.5, "duration_ms": 1 }),
        json!({ "type": "press_key", "key": "back" }),
    ];
    assert_eq!(adapter.actions(), expected);
    assert_eq!(adapter.calls("observe"), [json!({ "include_screenshot": false, "include_hierarchy": true })]);
}

#[tokio::test]
async fn what_they_would_silently_do_otherwise_is_unsupported() {
    let adapter = StandIn::honest().await;
    let mut driver = adapter.driver().await;
    let (from, to) = (Point { x: 300, y: 250 }, Point { x: 90, y: 250 });
    for primitive in [
        Primitive::Swipe { from, to, duration: Duration::ZERO },
        Primitive::Scroll { from, to },
        Primitive::Launch { app: APP.parse().unwrap(), options: Launch { clear_state: true, ..Launch::default() } },
        Primitive::Press { key: Key::Escape },
    ] {
        let refusal = driver.perform(&primitive).await;
        assert!(matches!(refusal, Err(Undelivered::NotSent(error)) if error.code == Code::UnsupportedAction));
    }
    assert!(adapter.actions().is_empty());
}

#[tokio::test]
async fn points_follow_a_screen_that_has_turned() {
    let turned = json!({ "width": 844, "height": 390 });
    let adapter = StandIn::editing("observe", move |reply| reply["result"]["screen"] = turned.clone()).await;
    let mut driver = adapter.driver().await;
    driver.observe().await.unwrap();
    driver.perform(&tap(422, 39)).await.unwrap();
    assert_eq!(adapter.actions()[0]["target"]["point"], json!({ "x": 500, "y": 100 }));
}

#[tokio::test]
async fn a_fields_caption_is_not_text_and_a_switch_is_checked_by_its_value() {
    let adapter = StandIn::honest().await;
    let screen = adapter.driver().await.observe().await.unwrap();
    let [_, switch, search] = &screen.elements[..] else { panic!("{screen:?}") };
    assert_eq!((screen.read, switch.checked), (Read::Available, Some(true)));
    assert_eq!((search.text.as_deref(), search.label.as_deref()), (None, Some("Search settings")));
    assert_eq!(Vec::from_iter(screen.doubts.iter().map(|doubt| doubt.kind.as_str())), ["unknown_visibility"]);
}

#[tokio::test]
async fn an_app_in_the_background_is_not_in_front() {
    let adapter = StandIn::editing("observe", |reply| reply["result"]["app"]["foreground"] = json!(false)).await;
    assert_eq!(adapter.driver().await.observe().await.unwrap().app, None);
}

#[tokio::test]
async fn swifts_whole_seconds_and_capital_uuids_are_accepted() {
    let whole_second = || json!(Timestamp::from_second(Timestamp::now().as_second()).unwrap());
    let adapter = StandIn::editing("observe", move |reply| reply["result"]["captured_at"] = whole_second()).await;
    adapter.driver().await.observe().await.unwrap();
    let adapter = StandIn::editing("act", |reply| {
        reply["result"]["action_id"] = json!(reply["result"]["action_id"].as_str().unwrap().to_uppercase());
    });
    adapter.await.driver().await.perform(&tap(1, 1)).await.unwrap();
}

#[tokio::test]
async fn both_shapes_of_error_data_are_read_and_no_refusal_invites_a_retry() {
    for (number, data, code, was_sent) in [
        (-32000, json!({ "kind": "app_not_found", "retryable": true }), Code::AppNotFound, false),
        (-32000, json!({ "code": "app_not_found", "message": "no", "retryable": true }), Code::AppNotFound, false),
        (-32002, json!(null), Code::UnsupportedAction, false),
        (-32001, json!(null), Code::PermissionDenied, false),
        (-32000, json!({ "kind": "timeout", "retryable": true }), Code::ActionFailed, true),
        (-32000, json!({ "code": "stale_observation", "retryable": true }), Code::ActionFailed, true),
        (-32603, json!("boom"), Code::ActionFailed, true),
    ] {
        let error = json!({ "code": number, "message": "no", "data": data });
        let refuse = move |reply: &mut _| *reply = json!({ "jsonrpc": "2.0", "id": 2, "error": error });
        let adapter = StandIn::editing("act", refuse).await;
        let seen = match adapter.driver().await.perform(&launch(APP)).await.unwrap_err() {
            Undelivered::NotSent(error) => (error.code, error.retryable, false),
            Undelivered::Unknown(error) => (error.code, error.retryable, true),
        };
        assert_eq!(seen, (code, false, was_sent));
    }
}

#[tokio::test]
async fn logs_are_those_of_this_task_and_keep_to_their_limit() {
    let adapter = StandIn::honest().await;
    let mut driver = adapter.driver().await;
    assert_eq!(driver.logs(10).await.unwrap().len(), 3);
    driver.begin().await.unwrap();
    assert_eq!((driver.logs(10).await.unwrap().len(), driver.logs(1).await.unwrap().len()), (2, 1));
}

#[tokio::test]
async fn the_next_controller_does_not_find_the_last_ones_app() {
    let adapter = StandIn::honest().await;
    let mut driver = adapter.driver().await;
    driver.perform(&launch(APP)).await.unwrap();
    driver.tidy().await.unwrap();
    assert_eq!(adapter.actions()[1..], [json!({ "type": "terminate_app", "app_id": APP })]);
}
