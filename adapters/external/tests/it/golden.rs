//! The session that the Swift runner's tests play from the other side: requests and replies by turns.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};
use tapproof_driver::{Primitive, Undelivered};
use tapproof_plan::{Key, Launch, Orientation};
use tapproof_screen::{TextSource, Visibility};
use tapproof_types::{
    error::Code,
    geometry::{Point, Rect},
};
use tokio::sync::mpsc;

use crate::stand_in::{APP, Say, StandIn, launch, tap};

const SESSION: &str = include_str!("../../golden/session.jsonl");

#[tokio::test]
async fn the_driver_sends_the_golden_requests_and_understands_the_golden_replies() {
    let messages: Vec<Value> = SESSION.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let mut replies = messages.clone().into_iter().skip(1).step_by(2);
    let (heard, mut requests) = mpsc::channel(messages.len());
    let adapter = StandIn::new(move |request, _| {
        let mut reply = replies.next().unwrap();
        set(&mut reply, "/result/captured_at", json!(Timestamp::now()));
        set(&mut reply, "/result/action_id", request["params"]["action_id"].clone());
        heard.try_send(request.clone()).unwrap();
        Say::Line(reply)
    });
    let adapter = adapter.await.on_ios();
    let (mut driver, app) = (adapter.driver().await, || APP.parse().unwrap());

    driver.perform(&launch(APP)).await.unwrap();
    driver
        .perform(&Primitive::Launch { app: app(), options: Launch { resume: true, ..Launch::default() } })
        .await
        .unwrap();
    let screen = driver.observe().await.unwrap();
    let [_, state, switch, search, note, send] = &screen.elements[..] else { panic!("{screen:?}") };
    assert_eq!((state.text.as_deref(), state.text_source), (Some("Dark mode is On"), TextSource::Label));
    assert_eq!((state.parent, state.bounds), (Some(0), Rect::new(20, 101, 360, 30)));
    assert_eq!((search.value.as_deref(), search.hint.as_deref()), (Some(""), Some("Search settings")));
    assert_eq!((switch.checked, note.value.as_deref()), (Some(true), Some("感冒 👍🏽")));
    assert_eq!((send.enabled, send.visibility), (false, Visibility::Covered));
    assert_eq!(driver.screenshot().await.unwrap(), [0xff, 0xd8, 0xff]);

    let (toggle, second) = (switch.touch.unwrap(), Duration::from_secs(1));
    let (from, to) = (Point { x: 200, y: 400 }, Point { x: 100, y: 400 });
    for primitive in [
        tap(toggle.x, toggle.y),
        Primitive::Tap { point: from, times: 2, hold: None, key: None },
        Primitive::Tap { point: from, times: 1, hold: Some(second), key: None },
        Primitive::Type { text: "a\"b\n感".to_owned() },
        Primitive::Clear { length: 4 },
        Primitive::Press { key: Key::Enter },
        Primitive::Swipe { from, to, duration: second / 5 },
        Primitive::Drag { from, to, duration: second },
        Primitive::Scroll { from, to },
        Primitive::SetOrientation { orientation: Orientation::Landscape },
    ] {
        driver.perform(&primitive).await.unwrap();
    }
    let stuck = driver.perform(&Primitive::Press { key: Key::Home }).await;
    assert!(matches!(stuck, Err(Undelivered::Unknown(error)) if error.message.ends_with("the button is stuck")));
    let missing = driver.perform(&launch("dev.tapproof.missing")).await;
    assert!(matches!(missing, Err(Undelivered::NotSent(error)) if error.code == Code::AppNotFound));
    driver.perform(&Primitive::Terminate { app: app() }).await.unwrap();
    drop(driver);

    for golden in messages.iter().step_by(2) {
        let mut request = requests.recv().await.unwrap();
        for varying in ["/params/session_id", "/params/action_id", "/params/client/version"] {
            set(&mut request, varying, golden.pointer(varying).cloned().unwrap_or_default());
        }
        assert_eq!(request, *golden);
    }
}

/// Only what is there already.
fn set(message: &mut Value, pointer: &str, value: Value) {
    if let Some(field) = message.pointer_mut(pointer) {
        *field = value;
    }
}
