//! A server, a proxy with one leased listener, and a device that talks to the one through the other.

use std::{
    convert::Infallible,
    net::{Ipv4Addr, SocketAddr},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

use bytes::Bytes;
use http_body_util::{BodyExt, Empty, Full, combinators::UnsyncBoxBody};
use hyper::{Request, Response, body::Incoming, client::conn, service::service_fn};
use hyper_util::{
    rt::{TokioExecutor, TokioIo},
    server::conn::auto,
};
use parking_lot::Mutex;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::{
    ClientConfig, RootCertStore, ServerConfig,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use serde_json::{Value, json};
use tapproof_plan::traffic::Exchange;
use tapproof_proxy::{Lease, Listener, Proxy, ProxySettings};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    net::{TcpListener, TcpStream},
};
use tokio_rustls::{TlsAcceptor, TlsConnector, client::TlsStream};

pub(crate) type Body = UnsyncBoxBody<Bytes, Infallible>;
type Handler = Arc<dyn Fn(Request<Incoming>) -> Response<Body> + Send + Sync>;

pub(crate) struct World {
    pub(crate) proxy: Proxy,
    pub(crate) listener: Listener,
    pub(crate) lease: Lease,
    /// It speaks HTTP/1.1 and HTTP/2, with TLS and without, on one port.
    pub(crate) server: SocketAddr,
    pub(crate) server_ca: String,
    pub(crate) connections: Arc<AtomicUsize>,
    pub(crate) requests: Arc<AtomicUsize>,
    pub(crate) dir: tempfile::TempDir,
    handler: Arc<Mutex<Handler>>,
}

impl World {
    pub(crate) async fn new() -> Self {
        Self::with(false, |_| {}).await
    }

    pub(crate) async fn with(lent: bool, adjust: impl FnOnce(&mut ProxySettings)) -> Self {
        let (dir, (acceptor, server_ca)) = (tempfile::tempdir().unwrap(), certified());
        std::fs::write(dir.path().join("ca.pem"), &server_ca).unwrap();
        let mut settings = ProxySettings { extra_roots: vec![dir.path().join("ca.pem")], ..ProxySettings::default() };
        adjust(&mut settings);
        let proxy = Proxy::open(settings, dir.path(), lent).unwrap();
        let listener = proxy.listen((Ipv4Addr::LOCALHOST, 0).into(), Ipv4Addr::LOCALHOST.into()).await.unwrap();
        let socket = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let world = Self {
            lease: listener.lease(),
            server: socket.local_addr().unwrap(),
            connections: Arc::default(),
            requests: Arc::default(),
            handler: Arc::new(Mutex::new(Arc::new(|_| reply(&[], r#"{"a":1}"#)))),
            proxy,
            listener,
            server_ca,
            dir,
        };
        let (handler, connections, requests) =
            (world.handler.clone(), world.connections.clone(), world.requests.clone());
        let service = service_fn(move |request| {
            requests.fetch_add(1, Ordering::SeqCst);
            let handler = handler.lock().clone();
            std::future::ready(Ok::<_, Infallible>(handler(request)))
        });
        tokio::spawn(async move {
            while let Ok((stream, _)) = socket.accept().await {
                connections.fetch_add(1, Ordering::SeqCst);
                let (acceptor, service) = (acceptor.clone(), service.clone());
                tokio::spawn(async move {
                    let (mut first, server) = ([0], auto::Builder::new(TokioExecutor::new()));
                    stream.peek(&mut first).await?;
                    if first != [0x16] {
                        return server.serve_connection_with_upgrades(TokioIo::new(stream), service).await;
                    }
                    server.serve_connection_with_upgrades(TokioIo::new(acceptor.accept(stream).await?), service).await
                });
            }
        });
        world
    }

    pub(crate) fn serve(&self, handler: impl Fn(Request<Incoming>) -> Response<Body> + Send + Sync + 'static) {
        *self.handler.lock() = Arc::new(handler);
    }

    /// Sets a rule for `/api`, with these further fields.
    pub(crate) fn intercept(&self, step: usize, mut fields: Value) {
        fields.as_object_mut().unwrap().entry("url").or_insert(json!("127.0.0.1/api"));
        self.lease.intercept(step, &serde_json::from_value(fields).unwrap()).unwrap();
    }

    pub(crate) fn request(&self, scheme: &str, path: &str) -> Request<Empty<Bytes>> {
        let request = Request::get(format!("{scheme}://{}{path}", self.server));
        request.header("host", self.server.to_string()).body(Empty::new()).unwrap()
    }

    pub(crate) async fn dial(&self) -> TcpStream {
        TcpStream::connect(self.listener.address()).await.unwrap()
    }

    /// Over plain HTTP.
    pub(crate) async fn get(&self, path: &str) -> Response<Incoming> {
        send(self.dial().await, self.request("http", path)).await.unwrap()
    }

    pub(crate) async fn tunnel(&self, host: &str) -> TcpStream {
        let (mut stream, mut head) = (self.dial().await, Vec::new());
        stream.write_all(format!("CONNECT {host}:{} HTTP/1.1\r\n\r\n", self.server.port()).as_bytes()).await.unwrap();
        while !head.ends_with(b"\r\n\r\n") {
            head.push(stream.read_u8().await.unwrap());
        }
        assert!(head.starts_with(b"HTTP/1.1 200"), "{}", String::from_utf8_lossy(&head));
        stream
    }

    /// A handshake through a tunnel, by a device that trusts only this CA.
    pub(crate) async fn tls(&self, host: &str, ca: &str, protocol: &str) -> std::io::Result<TlsStream<TcpStream>> {
        let mut roots = RootCertStore::empty();
        roots.add(CertificateDer::from_pem_slice(ca.as_bytes()).unwrap()).unwrap();
        let builder =
            ClientConfig::builder_with_provider(cryptography()).with_safe_default_protocol_versions().unwrap();
        let mut config = builder.with_root_certificates(roots).with_no_client_auth();
        config.alpn_protocols = vec![protocol.into()];
        TlsConnector::from(Arc::new(config)).connect(host.to_owned().try_into().unwrap(), self.tunnel(host).await).await
    }

    pub(crate) async fn decrypted(&self, protocol: &str) -> TlsStream<TcpStream> {
        self.tls("127.0.0.1", self.proxy.certificate(), protocol).await.unwrap()
    }

    /// The next to be recorded, which must be the only one.
    pub(crate) async fn exchange(&self) -> Exchange {
        loop {
            let mut taken = self.lease.take();
            assert!(taken.len() <= 1, "{taken:?}");
            if let Some(recorded) = taken.pop() {
                return recorded.exchange;
            }
            tokio::time::timeout(std::time::Duration::from_secs(60), self.lease.news()).await.unwrap();
        }
    }
}

/// One request over HTTP/1.1.
pub(crate) async fn send(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    request: Request<Empty<Bytes>>,
) -> hyper::Result<Response<Incoming>> {
    let (mut sender, connection) = conn::http1::handshake(TokioIo::new(stream)).await?;
    tokio::spawn(connection.with_upgrades());
    sender.send_request(request).await
}

pub(crate) async fn text(response: Response<Incoming>) -> String {
    String::from_utf8_lossy(&response.collect().await.unwrap().to_bytes()).into_owned()
}

/// JSON, unless the headers say otherwise.
pub(crate) fn reply(headers: &[(&'static str, &str)], body: impl Into<Bytes>) -> Response<Body> {
    let mut response = Response::new(Full::new(body.into()).boxed_unsync());
    for (name, value) in [("content-type", "application/json")].iter().chain(headers) {
        response.headers_mut().insert(*name, value.parse().unwrap());
    }
    response
}

/// A server's side of TLS, and the CA behind it.
fn certified() -> (TlsAcceptor, String) {
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.distinguished_name.push(DnType::CommonName, "a test's CA");
    let authority = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
    let (names, key) = (["127.0.0.1", "localhost"].map(str::to_owned), KeyPair::generate().unwrap());
    let chain = vec![CertificateParams::new(names).unwrap().signed_by(&key, &authority).unwrap().der().clone()];
    let builder = ServerConfig::builder_with_provider(cryptography()).with_safe_default_protocol_versions().unwrap();
    let key = PrivateKeyDer::Pkcs8(key.serialize_der().into());
    let mut config = builder.with_no_client_auth().with_single_cert(chain, key).unwrap();
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    (Arc::new(config).into(), authority.pem())
}

fn cryptography() -> Arc<rustls::crypto::CryptoProvider> {
    Arc::new(rustls::crypto::aws_lc_rs::default_provider())
}
