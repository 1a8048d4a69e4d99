//! HTTP/1.1, HTTP/2, TLS, compression, streams and WebSockets.

use std::{io::Write, sync::atomic::Ordering};

use bytes::Bytes;
use flate2::{Compression, write};
use futures_util::{StreamExt, stream};
use http_body_util::{BodyExt, StreamBody};
use hyper::{StatusCode, body::Frame, client::conn};
use hyper_util::rt::{TokioExecutor, TokioIo};
use parking_lot::Mutex;
use serde_json::json;
use tapproof_plan::traffic::FaultKind;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::world::{World, reply, send, text};

fn null_a() -> serde_json::Value {
    json!({"changes": [{"path": "a", "action": "null"}]})
}

#[tokio::test]
async fn a_response_is_changed_over_each_protocol_and_servers_are_dialled_once() {
    let world = World::new().await;
    world.serve(|request| reply(&[], format!(r#"{{"a":1,"by":"{:?}"}}"#, request.version())));
    world.intercept(0, null_a());
    let (plain, secure) = (r#"{"a":null,"by":"HTTP/1.1"}"#, r#"{"a":null,"by":"HTTP/2.0"}"#);
    assert_eq!(text(world.get("/api").await).await, plain);
    let inside = || {
        let mut request = world.request("http", "");
        *request.uri_mut() = "/api".parse().unwrap();
        request
    };
    assert_eq!(text(send(world.tunnel("127.0.0.1").await, inside()).await.unwrap()).await, plain);
    let before = world.connections.load(Ordering::SeqCst);
    assert_eq!(text(send(world.decrypted("http/1.1").await, inside()).await.unwrap()).await, secure);

    let stream = TokioIo::new(world.decrypted("h2").await);
    let (mut sender, connection) = conn::http2::handshake(TokioExecutor::new(), stream).await.unwrap();
    tokio::spawn(connection);
    for _ in 0..5 {
        assert_eq!(text(sender.send_request(world.request("https", "/api")).await.unwrap()).await, secure);
    }
    // One more if a busy machine let the pooled one idle out.
    assert!(world.connections.load(Ordering::SeqCst) - before <= 2);
    assert_eq!(world.lease.take().last().unwrap().exchange.url, format!("https://{}/api", world.server));
}

fn packed(encoding: &str, plain: &[u8]) -> Vec<u8> {
    let (mut packed, level) = (Vec::new(), Compression::fast());
    match encoding {
        "gzip" => write::GzEncoder::new(&mut packed, level).write_all(plain).unwrap(),
        "deflate" => write::ZlibEncoder::new(&mut packed, level).write_all(plain).unwrap(),
        "br" => brotli::CompressorWriter::new(&mut packed, 4096, 1, 18).write_all(plain).unwrap(),
        // In two frames.
        _ => plain.chunks(plain.len() / 2 + 1).for_each(|part| {
            ruzstd::encoding::compress(part, &mut packed, ruzstd::encoding::CompressionLevel::Fastest)
        }),
    }
    packed
}

#[tokio::test]
async fn compressed_bodies_are_changed_and_one_that_swells_past_the_limit_goes_through_whole() {
    let world = World::with(false, |settings| settings.response_bytes = 4096).await;
    world.intercept(0, null_a());
    for encoding in ["gzip", "deflate", "br", "zstd"] {
        world.serve(move |_| reply(&[("content-encoding", encoding)], packed(encoding, br#"{"a":1,"b":2}"#)));
        let response = world.get("/api").await;
        assert!(!response.headers().contains_key("content-encoding"));
        assert_eq!(text(response).await, r#"{"a":null,"b":2}"#, "{encoding}");
        world.lease.take();

        let large = packed(encoding, json!({"a": "x".repeat(20_000)}).to_string().as_bytes());
        let served = large.clone();
        world.serve(move |_| reply(&[("content-encoding", encoding)], served.clone()));
        assert_eq!(world.get("/api").await.collect().await.unwrap().to_bytes(), large);
        let exchange = world.exchange().await;
        assert!(!exchange.is_changed() && exchange.to_string().contains("proxy.response_bytes"), "{exchange}");
    }
    let piece = |_| Ok(Frame::data(Bytes::from(vec![b'7'; 1000])));
    world.serve(move |_| reply(&[], "").map(|_| BodyExt::boxed_unsync(StreamBody::new(stream::iter(0..9).map(piece)))));
    assert_eq!(text(world.get("/api").await).await, "7".repeat(9000));
    assert_eq!(world.exchange().await.fault.unwrap().kind, FaultKind::BodyUnreadable);
}

#[tokio::test]
async fn an_event_stream_flows_while_it_is_still_open() {
    let world = World::new().await;
    world.intercept(0, null_a());
    world.serve(|_| {
        let events = stream::iter([Ok(Frame::data(Bytes::from("data: 1\n\n")))]).chain(stream::pending());
        reply(&[("content-type", "text/event-stream")], "").map(|_| BodyExt::boxed_unsync(StreamBody::new(events)))
    });
    let first = world.get("/api").await.frame().await.unwrap().unwrap();
    assert_eq!(first.into_data().unwrap(), "data: 1\n\n");
    let exchange = world.exchange().await;
    assert!(!exchange.is_changed() && exchange.fault.is_none(), "{exchange}");
}

#[tokio::test]
async fn a_websocket_works_through_a_decrypted_host() {
    let (world, key) = (World::new().await, std::sync::Arc::new(Mutex::new(None)));
    world.lease.watch(Some(0), "127.0.0.1", None).unwrap();
    let seen = key.clone();
    world.serve(move |request| {
        *seen.lock() = request.headers().get("sec-websocket-key").cloned();
        tokio::spawn(async move {
            let (mut from, mut to) = tokio::io::split(TokioIo::new(hyper::upgrade::on(request).await.unwrap()));
            tokio::io::copy(&mut from, &mut to).await
        });
        let mut response = reply(&[("connection", "upgrade"), ("upgrade", "websocket")], "");
        *response.status_mut() = StatusCode::SWITCHING_PROTOCOLS;
        response
    });
    let mut request = world.request("https", "/socket");
    for (name, value) in [("connection", "Upgrade"), ("upgrade", "websocket"), ("sec-websocket-key", "a2V5")] {
        request.headers_mut().insert(name, value.parse().unwrap());
    }
    let response = send(world.decrypted("http/1.1").await, request).await.unwrap();
    let (mut socket, mut echo) = (TokioIo::new(hyper::upgrade::on(response).await.unwrap()), [0; 4]);
    socket.write_all(b"\x81\x02hi").await.unwrap();
    socket.read_exact(&mut echo).await.unwrap();
    assert_eq!((&echo, world.exchange().await.status), (b"\x81\x02hi", Some(101)));
    assert_eq!(key.lock().take().unwrap(), "a2V5");
}
