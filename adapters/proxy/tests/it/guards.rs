//! What the proxy must not decrypt, trust, serve or reach, and how it explains a device that will not trust it.

use std::{os::unix::fs::PermissionsExt, sync::atomic::Ordering};

use serde_json::json;
use tapproof_driver::route::Carrier;
use tapproof_plan::traffic::{FaultKind, TUNNEL};
use tapproof_proxy::{Proxy, ProxySettings, Recognition};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::world::{World, send, text};

#[tokio::test]
async fn a_host_is_decrypted_only_while_a_rule_names_it() {
    let mut world = World::new().await;
    world.intercept(0, json!({"url": "localhost/api", "status": 500}));
    // Only the server itself can give a certificate under its own CA.
    let mut unread = world.tls("127.0.0.1", &world.server_ca, "http/1.1").await.unwrap();
    world.intercept(1, json!({"status": 500}));
    assert!(unread.read_u8().await.is_err());
    let mut decrypted = world.decrypted("http/1.1").await;

    world.lease = world.listener.lease();
    assert!(decrypted.read_u8().await.is_err());
    let direct = world.tls("127.0.0.1", &world.server_ca, "http/1.1").await.unwrap();
    assert_eq!(send(direct, world.request("https", "/api")).await.unwrap().status(), 200);
}

#[tokio::test]
async fn a_server_whose_certificate_does_not_verify_gets_no_request() {
    let world = World::with(false, |settings| settings.extra_roots.clear()).await;
    world.intercept(0, json!({"status": 200, "body": {}}));
    let response = send(world.decrypted("http/1.1").await, world.request("https", "/api")).await.unwrap();
    assert_eq!((response.status().as_u16(), world.requests.load(Ordering::SeqCst)), (502, 0));
    let exchange = world.exchange().await;
    assert_eq!((exchange.is_changed(), exchange.fault.unwrap().kind), (false, FaultKind::ServerCertificate));

    // The app is failed just as much in a request that no rule names.
    send(world.decrypted("http/1.1").await, world.request("https", "/other")).await.unwrap();
    let exchange = world.exchange().await;
    assert_eq!((exchange.method.as_str(), exchange.fault.unwrap().kind), (TUNNEL, FaultKind::ServerCertificate));
}

#[tokio::test]
async fn a_client_that_is_not_the_device_is_not_served() {
    let world = World::new().await;
    let knocked = world.listener.await_knock("/knock/abc");
    let device = tokio::net::TcpSocket::new_v4().unwrap();
    device.bind("127.0.0.2:0".parse().unwrap()).unwrap();
    let mut device = device.connect(world.listener.address()).await.unwrap();
    let mut ask = async |url: &str| {
        device.write_all(format!("GET {url} HTTP/1.1\r\nHost: any\r\n\r\n").as_bytes()).await.unwrap();
        let mut answer = String::new();
        while !answer.contains("tapproof proxy") {
            answer.push(device.read_u8().await.unwrap().into());
        }
        answer
    };
    assert!(ask(&format!("http://{}/api", world.server)).await.contains("HTTP/1.1 403"));
    assert!(ask("/knock/guess").await.contains("HTTP/1.1 403"));
    assert!(ask("/knock/abc").await.contains("HTTP/1.1 200"));
    knocked.await.unwrap();
    assert!(send(world.dial().await, world.request("http", "/api")).await.is_err());
    assert_eq!(world.connections.load(Ordering::SeqCst), 0);
}

#[tokio::test]
async fn a_lent_proxy_reaches_only_the_private_origins_that_are_listed() {
    for (listed, status) in [("http://localhost:*", 403), ("http://127.0.0.1:*", 200)] {
        let world = World::with(true, |settings| settings.private_origins.push(listed.to_owned())).await;
        let mut connect = world.request("http", "");
        (*connect.method_mut(), *connect.uri_mut()) =
            (hyper::Method::CONNECT, world.server.to_string().parse().unwrap());
        assert_eq!(send(world.dial().await, connect).await.unwrap().status(), status);
        assert_eq!(world.get("/api").await.status(), status);
    }
}

#[tokio::test]
async fn a_distrusted_ca_and_a_pinned_app_are_told_apart() {
    let mut world = World::new().await;
    world.lease.watch(Some(0), "*", None).unwrap();
    assert!(world.tls("localhost", &world.server_ca, "h2").await.is_err());
    assert_eq!(world.exchange().await.fault.unwrap().kind, FaultKind::CaDistrusted);
    // No rule asked for that host by name, so it is let through from then on.
    world.tls("localhost", &world.server_ca, "h2").await.unwrap();

    world.lease = world.listener.lease();
    world.lease.watch(Some(0), "*", None).unwrap();
    send(world.decrypted("http/1.1").await, world.request("https", "/api")).await.unwrap();
    world.lease.take();
    assert!(world.tls("localhost", &world.server_ca, "h2").await.is_err());
    assert_eq!(world.exchange().await.fault.unwrap().kind, FaultKind::CertificatePinned);
}

#[tokio::test]
async fn an_app_that_checks_its_pin_after_the_handshake_is_called_pinned() {
    let world = World::new().await;
    world.lease.watch(Some(0), "127.0.0.1", None).unwrap();
    drop(world.decrypted("h2").await);
    assert_eq!(world.exchange().await.fault.unwrap().kind, FaultKind::CertificatePinned);
}

#[tokio::test]
async fn the_ca_lasts_its_key_stays_private_and_a_device_can_fetch_it() {
    let world = World::new().await;
    let again = Proxy::open(ProxySettings::default(), world.dir.path(), false).unwrap();
    let file = world.dir.path().join("authority.pem");
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let ask = async |url: &str| {
        let mut request = world.request("http", "");
        *request.uri_mut() = url.parse().unwrap();
        text(send(world.dial().await, request).await.unwrap()).await
    };
    let served = ask("http://tapproof.invalid/ca.crt").await;
    assert!(served == again.certificate() && !served.contains("PRIVATE"));

    std::fs::write(&file, "torn").unwrap();
    let error = Proxy::open(ProxySettings::default(), world.dir.path(), false).err().unwrap();
    assert!(error.message.contains("authority.pem") && std::fs::read(&file).unwrap() == b"torn");
}

#[tokio::test]
async fn without_the_devices_credentials_nothing_is_recorded_or_decrypted() {
    let world = World::new().await;
    world.listener.recognize_by(Recognition::Credentials { key: None });
    world.lease.watch(None, "127.0.0.1", None).unwrap();
    for (credentials, recorded) in [("Bearer guess", 0), (world.listener.credentials(), 1)] {
        let mut request = world.request("http", "/api");
        request.headers_mut().insert("proxy-authorization", credentials.parse().unwrap());
        assert_eq!(send(world.dial().await, request).await.unwrap().status(), 200);
        assert_eq!((world.lease.take().len(), world.listener.requests()), (recorded, recorded as u64));
    }
    world.tls("127.0.0.1", &world.server_ca, "http/1.1").await.unwrap();
    assert_eq!(world.lease.tally().from_strangers, 1);
}

#[tokio::test]
async fn on_loopback_only_the_program_that_carries_the_devices_traffic_counts() {
    let world = World::new().await;
    world.lease.watch(None, "*", None).unwrap();
    let this = std::env::args().next().unwrap().rsplit('/').next().unwrap().to_owned().leak();
    let recorded = async || {
        assert_eq!(world.get("/api").await.status(), 200);
        world.lease.take().len()
    };
    for (program, mentions, wanted) in [(&*this, None, 1), (this, Some("another device"), 0), ("no-such-adb", None, 0)]
    {
        world.listener.recognize_by(Recognition::Carrier(Carrier { program, mentions: mentions.map(str::to_owned) }));
        assert_eq!(recorded().await, wanted, "{program}");
    }

    // Whatever brings the device's knock brings its requests too.
    let (_knocked, mut knock) = (world.listener.await_knock("/knock/abc"), world.request("http", ""));
    *knock.uri_mut() = "/knock/abc".parse().unwrap();
    send(world.dial().await, knock).await.unwrap();
    assert_eq!((recorded().await, world.lease.tally().from_unknown), (1, 0));
}
