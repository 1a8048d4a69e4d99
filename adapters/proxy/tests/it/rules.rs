//! Which rule a request meets, and what `status`, `body`, `delay_ms` and `drop` do.

use std::sync::atomic::Ordering;

use bytes::Bytes;
use futures_util::stream;
use http_body_util::{BodyExt, StreamBody};
use hyper::{Method, body::Frame};
use parking_lot::Mutex;
use serde_json::json;
use tapproof_plan::traffic::FaultKind;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    sync::oneshot,
};

use crate::world::{World, reply, send, text};

#[tokio::test]
async fn a_status_or_body_counts_only_where_it_differs_from_the_servers() {
    let world = World::new().await;
    world.serve(|_| reply(&[("etag", "\"1\""), ("cache-control", "max-age=600")], r#"{"a": 1}"#));
    for (step, (rule, status, body, is_changed)) in [
        (json!({"status": 500}), 500, r#"{"a": 1}"#, true),
        (json!({"status": 200}), 200, r#"{"a": 1}"#, false),
        (json!({"status": 204}), 204, "", true),
        (json!({"body": "{broken"}), 200, "{broken", true),
        (json!({"body": {"a": 1}}), 200, r#"{"a":1}"#, false),
        (json!({"body": {"b": [1]}, "changes": [{"path": "b", "action": "null"}]}), 200, r#"{"b":null}"#, true),
    ]
    .into_iter()
    .enumerate()
    {
        world.intercept(step, rule);
        let response = world.get("/api").await;
        assert!(response.headers()["cache-control"] == "no-store" && !response.headers().contains_key("etag"));
        assert_eq!((response.status().as_u16(), text(response).await.as_str()), (status, body));
        let exchange = world.exchange().await;
        assert_eq!((exchange.step, exchange.is_changed()), (Some(step), is_changed), "{exchange}");
    }
    world.lease.watch(Some(9), "127.0.0.1/api", None).unwrap();
    assert_eq!(text(world.get("/api").await).await, r#"{"a": 1}"#);
    assert_eq!(world.lease.take()[0].body.as_deref(), Some(&br#"{"a": 1}"#[..]));
}

#[tokio::test]
async fn a_dropped_request_never_reaches_the_server_and_others_meet_no_rule() {
    let world = World::new().await;
    world.intercept(0, json!({"drop": true}));
    assert!(send(world.dial().await, world.request("http", "/api")).await.is_err());
    assert!(world.exchange().await.dropped && world.requests.load(Ordering::SeqCst) == 0);

    let mut preflight = world.request("http", "/api");
    *preflight.method_mut() = Method::OPTIONS;
    preflight.headers_mut().insert("access-control-request-method", "PUT".parse().unwrap());
    assert_eq!(send(world.dial().await, preflight).await.unwrap().status(), 200);
    world.intercept(1, json!({"url": "/other", "method": "POST", "drop": true}));
    for path in ["/api/2", "/other"] {
        assert_eq!(world.get(path).await.status(), 200);
    }
    assert!(world.lease.take().is_empty());
}

#[tokio::test]
async fn a_request_keeps_the_rule_that_was_in_force_when_it_was_sent() {
    let (world, (release, released), (arrive, arrived)) = (World::new().await, oneshot::channel(), oneshot::channel());
    let once = Mutex::new(Some((arrive, released)));
    world.serve(move |_| {
        let (arrive, released) = once.lock().take().unwrap();
        arrive.send(()).unwrap();
        let late = stream::once(async { Ok(Frame::data(Bytes::from_static(released.await.unwrap()))) });
        reply(&[], "").map(|_| StreamBody::new(late).boxed_unsync())
    });
    world.intercept(0, json!({"changes": [{"path": "a", "action": "null"}]}));
    let (response, ()) = tokio::join!(world.get("/api"), async {
        arrived.await.unwrap();
        world.intercept(1, json!({"status": 500}));
        release.send(&br#"{"a":1}"#[..]).unwrap();
    });
    assert_eq!((text(response).await.as_str(), world.exchange().await.step), (r#"{"a":null}"#, Some(0)));
}

#[tokio::test]
async fn a_change_that_the_device_did_not_wait_for_is_not_applied() {
    let world = World::new().await;
    let request = format!("GET http://{}/api HTTP/1.1\r\n\r\n", world.server);
    world.intercept(0, json!({"delay_ms": 3_600_000}));
    let mut waiting = world.dial().await;
    waiting.write_all(request.as_bytes()).await.unwrap();
    assert!(world.exchange().await.is_changed());

    world.intercept(1, json!({"delay_ms": 3_600_000, "status": 500}));
    let mut leaving = world.dial().await;
    leaving.write_all(request.as_bytes()).await.unwrap();
    while world.requests.load(Ordering::SeqCst) < 2 {
        tokio::task::yield_now().await;
    }
    drop(leaving);
    let exchange = world.exchange().await;
    assert_eq!((exchange.is_changed(), exchange.fault.unwrap().kind), (false, FaultKind::Abandoned));
}

#[tokio::test]
async fn a_polling_app_is_served_past_the_end_of_the_log_and_rules_end_with_their_lease() {
    let mut world = World::with(false, |settings| settings.recorded_exchanges = 2).await;
    world.lease.watch(None, "*", None).unwrap();
    world.intercept(0, json!({"status": 500}));
    for (path, status) in [("/a", 200), ("/b", 200), ("/c", 200), ("/api", 500), ("/api", 500)] {
        assert_eq!(world.get(path).await.status(), status);
    }
    let statuses: Vec<_> = world.lease.take().iter().filter_map(|recorded| recorded.exchange.status).collect();
    assert_eq!((statuses, world.lease.tally().overflow), (vec![200, 200, 500], 2));
    world.lease = world.listener.lease();
    assert_eq!(world.get("/api").await.status(), 200);
}

#[tokio::test]
async fn a_body_on_a_redirect_is_not_applied() {
    let world = World::new().await;
    world.serve(|_| {
        let mut response = reply(&[("location", "/api/")], "");
        *response.status_mut() = hyper::StatusCode::TEMPORARY_REDIRECT;
        response
    });
    world.intercept(0, json!({"body": {"a": null}}));
    assert_eq!(world.get("/api").await.status(), 307);
    assert!(!world.exchange().await.is_changed());
}

#[tokio::test]
async fn a_forged_response_that_is_held_back_does_not_outlive_its_task() {
    let world = World::new().await;
    world.intercept(0, json!({"delay_ms": 3_600_000, "status": 500}));
    let (response, _next) = tokio::join!(send(world.dial().await, world.request("http", "/api")), async {
        while world.requests.load(Ordering::SeqCst) == 0 {
            tokio::task::yield_now().await;
        }
        world.listener.lease()
    });
    assert!(!response.is_ok_and(|response| response.status() == 500));
}

#[tokio::test]
async fn a_write_whose_answer_is_faked_reaches_the_server_only_if_the_step_says_so() {
    let (world, upload) = (World::new().await, "x".repeat(4 << 20));
    for (step, (rule, method, status, reaches)) in [
        (json!({"status": 500}), "POST", 500, false),
        (json!({"body": {"error": "declined"}}), "DELETE", 200, false),
        (json!({"status": 500, "forward": true}), "POST", 500, true),
        (json!({"status": 500}), "GET", 500, true),
        (json!({"changes": [{"path": "a", "action": "null"}]}), "POST", 200, true),
    ]
    .into_iter()
    .enumerate()
    {
        world.intercept(step, rule.clone());
        let (mut stream, before) = (world.dial().await, world.requests.load(Ordering::SeqCst));
        let (body, mut answer) = (if reaches { "" } else { &upload }, String::new());
        let head = format!("{method} http://{}/api HTTP/1.1\r\ncontent-length: {}", world.server, body.len());
        stream.write_all(format!("{head}\r\nconnection: close\r\n\r\n{body}").as_bytes()).await.unwrap();
        stream.read_to_string(&mut answer).await.unwrap();
        assert!(answer.starts_with(&format!("HTTP/1.1 {status}")), "{answer}");

        let (exchange, sent) = (world.exchange().await, world.requests.load(Ordering::SeqCst) - before);
        assert_eq!((sent, exchange.not_forwarded), (usize::from(reaches), !reaches), "{rule}");
        assert_eq!(exchange.server_status.is_some(), reaches);
        let mut intercept = rule;
        intercept["url"] = "/api".into();
        let intercept = serde_json::from_value(intercept).unwrap();
        assert_eq!(tapproof_judge::unapplied(step, &intercept, &[exchange]), None);
    }
}

#[tokio::test]
async fn a_request_that_was_left_out_as_a_repeat_is_recorded_again_after_an_input() {
    let world = World::new().await;
    world.lease.watch(None, "*", None).unwrap();
    for _ in 0..21 {
        world.get("/api").await;
    }
    assert_eq!((world.lease.take().len(), world.lease.tally().repeats), (20, 1));
    world.lease.note_input();
    world.get("/api").await;
    assert_eq!(world.lease.take().len(), 1);
}

#[tokio::test]
async fn json_is_changed_in_the_charset_that_it_declares() {
    let world = World::new().await;
    world.intercept(0, json!({"changes": [{"path": "b", "action": "set", "value": "茶"}]}));
    let utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    for (kind, sent, got) in [
        (
            "application/json; charset=ISO-8859-1",
            b"{\"a\":\"\xe9\",\"b\":1}".to_vec(),
            br#"{"a":"\u00e9","b":"\u8336"}"#.to_vec(),
        ),
        (
            "text/json;charset=\"gbk\"",
            b"{\"a\":\"\xb2\xe8\",\"b\":1}".to_vec(),
            br#"{"a":"\u8336","b":"\u8336"}"#.to_vec(),
        ),
        ("application/json; charset=utf-16", utf16(r#"{"b":1}"#), utf16(r#"{"b":"\u8336"}"#)),
        ("application/json; charset=ISO-8859-1", r#"{"a":"é","b":1}"#.into(), r#"{"a":"é","b":"茶"}"#.into()),
    ] {
        world.serve(move |_| reply(&[("content-type", kind)], sent.clone()));
        assert_eq!(world.get("/api").await.collect().await.unwrap().to_bytes(), got, "{kind}");
        assert!(world.exchange().await.is_changed());
    }
}
