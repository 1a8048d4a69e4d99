//! A server with OmniParser's two routes, which gives one answer and keeps the pictures that it is sent.

use std::{net::SocketAddr, sync::Arc};

use axum::{
    Json, Router,
    http::StatusCode,
    routing::{get, post},
    serve::Listener,
};
use image::{ImageFormat, RgbImage};
use parking_lot::Mutex;
use rustls::{ServerConfig, crypto::aws_lc_rs, pki_types::PrivateKeyDer};
use serde_json::{Value, json};
use tapproof_types::ids::Digest;
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::{TlsAcceptor, server::TlsStream};

pub(crate) struct Server {
    pub(crate) url: String,
    pictures: Arc<Mutex<Vec<RgbImage>>>,
}

struct Tls(TcpListener, TlsAcceptor);

impl Server {
    pub(crate) async fn answering(status: u16, body: &str) -> Self {
        Self::serve(TcpListener::bind("127.0.0.1:0").await.unwrap(), "http", status, body)
    }

    /// With the fingerprint of its certificate.
    pub(crate) async fn with_tls(body: &str) -> (Self, String) {
        let identity = rcgen::generate_simple_self_signed(["omniparser.invalid".to_owned()]).unwrap();
        let key = PrivateKeyDer::try_from(identity.signing_key.serialize_der()).unwrap();
        let config = ServerConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()));
        let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
        let config = config.with_single_cert(vec![identity.cert.der().clone()], key).unwrap();
        let listener = Tls(TcpListener::bind("127.0.0.1:0").await.unwrap(), Arc::new(config).into());
        (Self::serve(listener, "https", 200, body), Digest::of(identity.cert.der()).to_string())
    }

    pub(crate) fn pictures(&self) -> Vec<RgbImage> {
        self.pictures.lock().clone()
    }

    /// It ends with the test's runtime.
    fn serve(listener: impl Listener<Addr = SocketAddr>, scheme: &str, status: u16, body: &str) -> Self {
        let server = Self { url: format!("{scheme}://{}", listener.local_addr().unwrap()), pictures: Arc::default() };
        let (pictures, body) = (server.pictures.clone(), body.to_owned());
        let answer = (StatusCode::from_u16(status).unwrap(), [("location", "/parse/")], body.clone());
        let parse = move |Json(request): Json<Value>| {
            let png = data_encoding::BASE64.decode(request["base64_image"].as_str().unwrap().as_bytes()).unwrap();
            pictures.lock().push(image::load_from_memory_with_format(&png, ImageFormat::Png).unwrap().into());
            std::future::ready(answer.clone())
        };
        let probe = Json(json!({ "message": "Omniparser API ready" }));
        let routes = Router::new().route("/parse/", post(parse)).route("/probe/", get(probe)).route("/", get(body));
        tokio::spawn(axum::serve(listener, routes).into_future());
        server
    }
}

impl Listener for Tls {
    type Io = TlsStream<TcpStream>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, SocketAddr) {
        loop {
            let (stream, peer) = self.0.accept().await.unwrap();
            if let Ok(stream) = self.1.accept(stream).await {
                return (stream, peer);
            }
        }
    }

    fn local_addr(&self) -> std::io::Result<SocketAddr> {
        self.0.local_addr()
    }
}
