//! The way to the real servers: pooled connections, verified certificates, and the owner's limit on private origins.

use std::{
    io,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use futures_util::future::BoxFuture;
use hyper::{Request, Response, Uri, body::Incoming, header};
use hyper_util::{
    client::legacy::{
        Client,
        connect::{Connected, Connection},
    },
    rt::{TokioExecutor, TokioIo, TokioTimer},
};
use rustls::{ClientConfig, RootCertStore, client::WantsClientCert, pki_types::ServerName};
use tapproof_driver::{
    origins,
    trust::{self, OrListed},
};
use tapproof_plan::traffic::{Fault, FaultKind};
use tapproof_types::error::{Code, Error, innermost_cause};
use tokio::{net::TcpStream, time::timeout};
use tokio_rustls::{TlsConnector, client::TlsStream};
use tokio_util::either::Either;

use crate::{ProxySettings, body::Body, cryptography};

pub(crate) struct Upstream {
    pooled: Client<Dialer, Body>,
    /// A WebSocket needs HTTP/1.1.
    upgrading: Client<Dialer, Body>,
    dialer: Dialer,
}

#[derive(Clone)]
struct Dialer {
    tls: TlsConnector,
    /// Only for a proxy that is lent.
    private_origins: Option<Arc<[String]>>,
    time_limit: Duration,
}

struct Stream(TokioIo<Either<TcpStream, Box<TlsStream<TcpStream>>>>);

impl Upstream {
    pub(crate) fn new(settings: &ProxySettings, lent: bool) -> Result<Self, Error> {
        let config = verifying(settings)?.with_no_client_auth();
        let dialer = |protocols: &[&str]| {
            let mut config = config.clone();
            config.alpn_protocols = protocols.iter().map(|name| name.as_bytes().to_vec()).collect();
            let private_origins = lent.then(|| settings.private_origins.as_slice().into());
            Dialer { tls: Arc::new(config).into(), private_origins, time_limit: settings.server_timeout }
        };
        let mut client = Client::builder(TokioExecutor::new());
        client.pool_timer(TokioTimer::new()).pool_idle_timeout(IDLE).pool_max_idle_per_host(settings.connections);
        let (pooled, upgrading) = (client.build(dialer(&["h2", "http/1.1"])), client.build(dialer(&["http/1.1"])));
        Ok(Self { pooled, upgrading, dialer: dialer(&[]) })
    }

    /// Sends it at most once.
    pub(crate) async fn send(&self, request: Request<Body>) -> Result<Response<Incoming>, Fault> {
        let client = if request.headers().contains_key(header::UPGRADE) { &self.upgrading } else { &self.pooled };
        let authority = request.uri().authority().cloned();
        let place = || authority.as_ref().map_or("the server", |authority| authority.as_str());
        client.request(request).await.map_err(|error| fault(place(), &error))
    }

    pub(crate) async fn connect(&self, host: &str, port: u16) -> Result<TcpStream, Fault> {
        self.dialer.connect(host, port).await.map_err(|error| fault(&format!("{host}:{port}"), &error))
    }
}

impl Dialer {
    async fn connect(&self, host: &str, port: u16) -> io::Result<TcpStream> {
        timeout(self.time_limit, origins::dial(host, port, self.private_origins.as_deref())).await?
    }

    async fn open(self, uri: Uri) -> io::Result<Stream> {
        let (secure, host) = (uri.scheme_str() == Some("https"), uri.host().unwrap_or_default());
        let stream = self.connect(host, uri.port_u16().unwrap_or(if secure { 443 } else { 80 })).await?;
        if !secure {
            return Ok(Stream(TokioIo::new(Either::Left(stream))));
        }
        let name = ServerName::try_from(host.trim_matches(['[', ']']).to_owned()).map_err(io::Error::other)?;
        let stream = timeout(self.time_limit, self.tls.connect(name, stream)).await??;
        Ok(Stream(TokioIo::new(Either::Right(Box::new(stream)))))
    }
}

/// The system's roots, and those that the settings add.
fn verifying(settings: &ProxySettings) -> Result<rustls::ConfigBuilder<ClientConfig, WantsClientCert>, Error> {
    let listed = trust::read(&settings.extra_roots)?;
    let builder = ClientConfig::builder_with_provider(cryptography()).with_safe_default_protocol_versions();
    let builder = builder.map_err(|error| Error::new(Code::Internal, error.to_string()))?;
    Ok(match rustls_platform_verifier::Verifier::new_with_extra_roots(listed.clone(), cryptography()) {
        Ok(verifier) => builder
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(OrListed { listed, otherwise: Arc::new(verifier) })),
        // A bare container has no roots at all. Plain HTTP still works there, and no certificate passes.
        Err(error) => {
            tracing::warn!(%error, "the proxy can verify no server");
            builder.with_root_certificates(RootCertStore::empty())
        }
    })
}

fn fault(place: &str, error: &(dyn std::error::Error + 'static)) -> Fault {
    let cause = innermost_cause(error);
    let io = cause.downcast_ref::<io::Error>();
    let (kind, message) = match io.and_then(|io| io.get_ref()?.downcast_ref()) {
        Some(rustls::Error::InvalidCertificate(why)) => (
            FaultKind::ServerCertificate,
            format!("the certificate of {place} does not verify ({why}); a private CA goes in `proxy.extra_roots`"),
        ),
        _ if io.is_some_and(origins::is_denial) => (
            FaultKind::OriginDenied,
            format!(
                "a shared proxy may not reach {place}, which is a private address; its owner can list it in \
                 `proxy.private_origins`"
            ),
        ),
        _ => (FaultKind::ServerUnreachable, format!("the node got no answer from {place}: {cause}")),
    };
    Fault { kind, message }
}

impl tower_service::Service<Uri> for Dialer {
    type Response = Stream;
    type Error = io::Error;
    type Future = BoxFuture<'static, io::Result<Stream>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, uri: Uri) -> Self::Future {
        Box::pin(self.clone().open(uri))
    }
}

impl Connection for Stream {
    fn connected(&self) -> Connected {
        match self.0.inner() {
            Either::Right(tls) if tls.get_ref().1.alpn_protocol() == Some(b"h2") => Connected::new().negotiated_h2(),
            _ => Connected::new(),
        }
    }
}

impl hyper::rt::Read for Stream {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: hyper::rt::ReadBufCursor<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_read(cx, buffer)
    }
}

impl hyper::rt::Write for Stream {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0).poll_write(cx, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_shutdown(cx)
    }
}

/// Less than the 5 s after which Node and Apache close an idle connection, so that a request never races that.
const IDLE: Duration = Duration::from_secs(4);
