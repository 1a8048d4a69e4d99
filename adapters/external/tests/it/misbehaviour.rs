//! Adapters that lie, hang, flood or die once they are running.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};
use tapproof_driver::{Driver, Primitive, Undelivered};
use tapproof_screen::{MAX_ELEMENTS, Read};
use tapproof_types::error::{Code, Error};

use crate::stand_in::{Say, StandIn, assert_says, element, tap};

#[tokio::test]
async fn a_false_observation_ends_the_session() {
    let minute = Duration::from_secs(60);
    for (field, value, words) in [
        ("captured_at", json!(Timestamp::now() - minute), "sent a stale observation"),
        ("captured_at", json!(Timestamp::now() + minute * 60), "in the future"),
        ("device_id", json!("phone-2"), r#"of the device "phone-2", not of "phone-1""#),
        ("platform", json!("android"), r#"of the platform "android""#),
        ("screen", json!({ "width": 0, "height": 0 }), "a screen that has no size"),
        ("hierarchy_truncated", Value::Null, "malformed result"),
        ("elements", chain(300), "more than 256 elements deep"),
    ] {
        let adapter = StandIn::editing("observe", move |reply| reply["result"][field] = value.clone()).await;
        assert_ends(&adapter, &mut *adapter.driver().await, words).await;
    }
}

#[tokio::test]
async fn a_replayed_observation_is_known_by_its_id_even_when_it_is_dated_anew() {
    let mut ids = ["a", "b", "a"].into_iter();
    let adapter = StandIn::editing("observe", move |reply| reply["result"]["id"] = json!(ids.next())).await;
    let mut driver = adapter.driver().await;
    driver.observe().await.unwrap();
    driver.screenshot().await.unwrap();
    assert_ends(&adapter, &mut *driver, r#"replayed the observation "a""#).await;
}

#[tokio::test]
async fn a_cut_tree_says_so_whether_or_not_the_adapter_does() {
    let orphan = json!([element("row", "text", 0, json!({ "text": "Row", "parent_id": "list" }))]);
    let endless = json!(vec![element("row", "heading", 0, json!({ "text": "Row" })); MAX_ELEMENTS + 1]);
    for (field, value) in [("hierarchy_truncated", json!(true)), ("elements", orphan), ("elements", endless)] {
        let adapter = StandIn::editing("observe", move |reply| reply["result"][field] = value.clone()).await;
        let screen = adapter.driver().await.observe().await.unwrap();
        assert!(screen.truncated && screen.elements.len() <= MAX_ELEMENTS);
        assert_eq!(screen.doubts[0].kind.as_str(), "cut_short");
    }
}

#[tokio::test]
async fn an_adapter_can_say_what_is_busy_recycled_or_in_doubt_but_not_what_only_the_judge_can() {
    let adapter = StandIn::editing("observe", |reply| {
        reply["result"]["doubts"] = json!([{ "kind": "unread_area", "message": "a map" }]);
        reply["result"]["elements"] = json!([
            element("a", "list", 0, json!({ "busy": true })),
            element("b", "list", 100, json!({ "recycled": false })),
            element("c", "activity", 200, json!({ "value": "1" })),
            element("d", "activity", 300, json!({ "value": "0" })),
        ]);
    });
    let screen = adapter.await.driver().await.observe().await.unwrap();
    let [a, b, c, d] = &screen.elements[..] else { panic!("{screen:?}") };
    assert!(a.busy && a.scroll.unwrap().recycled && !b.busy && !b.scroll.unwrap().recycled);
    assert_eq!((c.role.as_str(), &c.value, d.role.as_str()), ("activity", &None, "image"));
    assert_eq!((&*screen.doubts[0].message, screen.doubts[0].area), ("a map", Some(screen.size.rect())));

    let doubts = json!([{ "kind": "no_effect", "message": "" }]);
    let adapter = StandIn::editing("observe", move |reply| reply["result"]["doubts"] = doubts.clone()).await;
    assert_ends(&adapter, &mut *adapter.driver().await, "not one about a screen").await;
}

#[tokio::test]
async fn an_empty_tree_and_a_failed_read_are_not_available() {
    let adapter = StandIn::editing("observe", |reply| reply["result"]["elements"] = json!([])).await;
    assert_eq!(adapter.driver().await.observe().await.unwrap().read, Read::Empty);
    let failure = json!({ "jsonrpc": "2.0", "id": 2, "error": { "code": -32000, "message": "no \x1b[2J tree" } });
    let adapter = StandIn::editing("observe", move |reply| *reply = failure.clone()).await;
    let screen = adapter.driver().await.observe().await.unwrap();
    assert_eq!(screen.read, Read::Unavailable);
    assert_eq!(screen.read_note.unwrap(), r"the adapter phone-1 says: no \u{1b}[2J tree");
}

type Misdeed = fn(Value) -> Say;

const BROKEN_REPLIES: [(Misdeed, &str); 8] = [
    (|reply| with(reply, "id", json!(1)), "the id 1 instead of 2"),
    (|reply| with(reply, "jsonrpc", json!("1.0")), "not JSON-RPC 2.0"),
    (|reply| with(reply, "error", json!({ "code": -32002, "message": "both" })), "either a result or an error"),
    (|reply| with(reply, "result", json!({})), "malformed result"),
    (|_| Say::Bytes(b"\xff\xfe\n".to_vec()), "no JSON-RPC reply"),
    (|_| Say::Flood(vec![b'x'; 4096]), "a line of more than 16777216 bytes"),
    (|_| Say::Flood(vec![b'\n'; 4096]), "a flood of blank lines"),
    (|_| Say::HangUp, "closed its connection without answering"),
];

#[tokio::test]
async fn a_broken_reply_to_a_read_ends_the_session() {
    for (misdeed, words) in BROKEN_REPLIES {
        let adapter = StandIn::saying("observe", misdeed).await;
        assert_ends(&adapter, &mut *adapter.driver().await, words).await;
    }
}

#[tokio::test]
async fn an_action_whose_answer_is_lost_is_unknown_and_is_sent_once() {
    let another: (Misdeed, _) =
        (|reply| with(reply, "result", json!({ "action_id": "7", "status": "executed" })), "for another action");
    let silence: (Misdeed, _) = (|_| Say::Nothing, "did not answer `act` within 120s");
    for (misdeed, words) in BROKEN_REPLIES.into_iter().chain([another, silence]) {
        let adapter = StandIn::saying("act", misdeed).await;
        let mut driver = adapter.driver().await;
        let touch = tap(1, 1);
        let outcome = match words.contains("within") {
            true => waited_out(&adapter, "act", driver.perform(&touch)).await,
            false => driver.perform(&touch).await,
        };
        let Err(Undelivered::Unknown(error)) = outcome else { panic!("{words}: {outcome:?}") };
        assert_says(&error, words);
        assert!(matches!(driver.perform(&touch).await, Err(Undelivered::NotSent(error)) if !error.retryable));
        assert_eq!(adapter.actions().len(), 1);
    }
}

#[tokio::test]
async fn a_read_that_hangs_ends_the_session_and_the_next_task_gets_a_new_one() {
    let mut is_first = true;
    let hang_once = move |reply| if std::mem::take(&mut is_first) { Say::Nothing } else { Say::Line(reply) };
    let adapter = StandIn::saying("observe", hang_once).await;
    let mut driver = adapter.driver().await;
    assert_says(&waited_out(&adapter, "observe", driver.observe()).await.unwrap_err(), "did not answer `observe`");
    driver.begin().await.unwrap();
    assert_eq!((driver.observe().await.unwrap().read, adapter.calls("initialize").len()), (Read::Available, 2));
}

#[tokio::test]
async fn no_action_is_sent_while_a_dropped_call_is_unanswered() {
    let adapter = StandIn::saying("observe", |_| Say::Nothing).await;
    let mut driver = adapter.driver().await;
    tokio::select! {
        _ = driver.observe() => panic!("it answered"),
        () = heard(&adapter, "observe") => {}
    }
    let outcome = waited_out(&adapter, "observe", driver.perform(&tap(1, 1))).await;
    assert!(matches!(outcome, Err(Undelivered::NotSent(_))) && adapter.actions().is_empty());
}

#[tokio::test]
async fn the_reply_to_a_dropped_call_is_not_taken_for_the_next() {
    let adapter = StandIn::honest().await;
    let mut driver = adapter.driver().await;
    tokio::select! {
        biased;
        _ = driver.observe() => panic!("it answered before it ran"),
        () = std::future::ready(()) => {}
    }
    driver.perform(&tap(1, 1)).await.unwrap();
    assert_eq!((adapter.calls("observe").len(), adapter.actions().len()), (1, 1));
}

#[tokio::test]
async fn what_it_printed_is_shown_until_it_has_been_given_text_to_type() {
    let adapter = StandIn::saying("observe", |_| Say::HangUp).await;
    assert_says(&adapter.driver().await.observe().await.unwrap_err(), "it last printed:\n  warming up");
    let mut driver = adapter.driver().await;
    driver.perform(&Primitive::Type { text: "hunter2".to_owned() }).await.unwrap();
    assert!(!driver.observe().await.unwrap_err().message.contains("warming up"));
}

/// The read fails, and nothing reaches the adapter afterwards.
async fn assert_ends(adapter: &StandIn, driver: &mut dyn Driver, words: &str) {
    let error: Error = driver.observe().await.unwrap_err();
    assert_says(&error, words);
    assert_eq!((error.code, error.retryable), (Code::AdapterUnavailable, false));
    assert_eq!(driver.perform(&tap(1, 1)).await, Err(Undelivered::NotSent(error)));
    assert!(adapter.actions().is_empty());
}

/// Lets the clock run ahead, once the adapter has been called.
async fn waited_out<T>(adapter: &StandIn, method: &str, call: impl Future<Output = T>) -> T {
    let skip = async {
        heard(adapter, method).await;
        tokio::time::pause();
    };
    let (outcome, ()) = tokio::join!(call, skip);
    tokio::time::resume();
    outcome
}

async fn heard(adapter: &StandIn, method: &str) {
    while adapter.calls(method).is_empty() {
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
}

fn with(mut reply: Value, field: &str, value: Value) -> Say {
    reply[field] = value;
    Say::Line(reply)
}

fn chain(length: i32) -> Value {
    (0..length).map(|at| element(&at.to_string(), "group", 0, json!({ "parent_id": (at - 1).to_string() }))).collect()
}
