//! One device's port: who may connect, and what each request on it is asking for.

use std::{
    collections::VecDeque,
    io,
    net::{IpAddr, SocketAddr},
    pin::pin,
    sync::{Arc, Mutex},
    time::Duration,
};

use hyper::{
    Method, Request, Response, StatusCode, Uri,
    body::Incoming,
    header::{self, HeaderValue},
    http::uri::{Authority, Scheme},
    service::service_fn,
};
use hyper_util::{
    rt::{TokioExecutor, TokioIo, TokioTimer},
    server::conn::auto,
};
use tokio::{
    io::{AsyncRead, AsyncWrite, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    sync::{OwnedSemaphorePermit, Semaphore, watch},
    time::{sleep, timeout},
};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::{
    Core, Lease,
    body::{self, Body},
    exchange,
    lease::Rules,
    lock, tunnel,
};

/// Dropping it closes the port and every connection.
pub struct Listener {
    port: Arc<Port>,
    _open: DropGuard,
}

pub(crate) struct Port {
    pub core: Arc<Core>,
    pub rules: watch::Sender<Arc<Rules>>,
    address: SocketAddr,
    device: Mutex<IpAddr>,
    /// The latest paths under [`KNOCK`] that the device has asked for.
    knocks: watch::Sender<VecDeque<String>>,
    closed: CancellationToken,
}

/// One of the device's connections. It counts against the limit for as long as any clone lives.
#[derive(Clone)]
pub(crate) struct Caller {
    pub port: Arc<Port>,
    pub address: IpAddr,
    _counted: Arc<OwnedSemaphorePermit>,
}

impl Listener {
    pub(crate) async fn start(core: Arc<Core>, address: SocketAddr, device: IpAddr) -> io::Result<Self> {
        let socket = TcpListener::bind(address).await?;
        let (address, device, closed) = (socket.local_addr()?, Mutex::new(device), CancellationToken::new());
        let rules = watch::Sender::default();
        let port =
            Arc::new(Port { core, rules, address, device, knocks: watch::Sender::default(), closed: closed.clone() });
        port.spawn(accept(Arc::clone(&port), socket));
        Ok(Self { port, _open: closed.drop_guard() })
    }

    pub fn address(&self) -> SocketAddr {
        self.port.address
    }

    /// From now on it serves only connections from this address.
    pub fn serve_only(&self, device: IpAddr) {
        *lock(&self.port.device) = device;
    }

    /// Returns once the device has asked for this URL, which is `http://tapproof.invalid/knock/` and a fresh word.
    pub async fn heard(&self, url: &str) {
        let _ = self.port.knocks.subscribe().wait_for(|paths| paths.iter().any(|path| url.ends_with(path))).await;
    }

    /// Ends any earlier lease.
    pub fn lease(&self) -> Lease {
        Lease::new(self.port.rules.clone(), self.port.core.settings.recorded_exchanges)
    }
}

impl Port {
    /// The work ends with the listener.
    pub(crate) fn spawn(&self, work: impl Future<Output: Send> + Send + 'static) {
        tokio::spawn(self.closed.clone().run_until_cancelled_owned(work));
    }

    fn serves(&self, address: IpAddr) -> bool {
        *lock(&self.device) == address
    }
}

async fn accept(port: Arc<Port>, socket: TcpListener) {
    let room = Arc::new(Semaphore::new(port.core.settings.connections.min(Semaphore::MAX_PERMITS)));
    loop {
        let Ok((stream, from)) = socket.accept().await else {
            // Out of descriptors, most likely: asking again at once would spin.
            sleep(Duration::from_millis(100)).await;
            continue;
        };
        let address = from.ip().to_canonical();
        if !port.serves(address) {
            tracing::debug!(%address, "the proxy refused a client that is not its device");
            continue;
        }
        match Arc::clone(&room).try_acquire_owned() {
            Ok(counted) => {
                port.spawn(Caller { port: Arc::clone(&port), address, _counted: counted.into() }.greet(stream))
            }
            Err(_) => {
                let _ = timeout(Duration::from_millis(10), pin!(stream).write_all(FULL)).await;
            }
        }
    }
}

impl Caller {
    async fn greet(self, stream: TcpStream) {
        let _ = stream.set_nodelay(true);
        self.serve(stream, None, std::future::pending()).await;
    }

    /// Answers requests until the connection ends, or `enough` does and those under way are done. Inside a tunnel,
    /// `origin` is where that leads. Says whether there was any request.
    pub(crate) async fn serve(
        &self,
        stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
        origin: Option<(Scheme, Authority)>,
        enough: impl Future<Output = ()>,
    ) -> bool {
        let asked = std::sync::Once::new();
        let service = service_fn(|request| {
            asked.call_once(|| origin.iter().for_each(|(scheme, host)| tunnel::note_request(&self.port, scheme, host)));
            self.clone().answer(request, origin.clone())
        });
        let mut server = auto::Builder::new(TokioExecutor::new());
        server.http1().timer(TokioTimer::new()).header_read_timeout(IDLE).auto_date_header(false);
        let mut connection = pin!(server.serve_connection_with_upgrades(TokioIo::new(stream), service));
        tokio::select! {
            _ = &mut connection => {}
            () = enough => {
                connection.as_mut().graceful_shutdown();
                let _ = connection.await;
            }
        }
        asked.is_completed()
    }

    async fn answer(
        self,
        mut request: Request<Incoming>,
        origin: Option<(Scheme, Authority)>,
    ) -> io::Result<Response<Body>> {
        if !self.port.serves(self.address) {
            return Ok(body::plain(StatusCode::FORBIDDEN, "this port of the tapproof proxy serves one device"));
        }
        let uri = request.uri();
        let is_ours = |host: &Authority| host.host() == OWN_HOST || host.as_str().parse() == Ok(self.port.address);
        if origin.is_none() && request.method() != Method::CONNECT && uri.authority().is_none_or(is_ours) {
            return Ok(self.own_page(uri.path()));
        }
        if request.method() == Method::CONNECT && origin.is_none() {
            return Ok(tunnel::open(self, request).await);
        }
        if let Some((scheme, tunnelled)) = origin {
            let named = request.headers().get(header::HOST).and_then(|host| host.as_bytes().try_into().ok());
            let mut parts = uri.clone().into_parts();
            (parts.scheme, parts.authority) = (Some(scheme), parts.authority.or(named).or(Some(tunnelled)));
            *request.uri_mut() = Uri::from_parts(parts).map_err(io::Error::other)?;
        }
        if !matches!(request.uri().scheme_str(), Some("http" | "https")) {
            return Ok(body::plain(StatusCode::BAD_REQUEST, "the tapproof proxy serves http and https"));
        }
        exchange::serve(self, request).await
    }

    fn own_page(&self, path: &str) -> Response<Body> {
        if path.starts_with(KNOCK) {
            self.port.knocks.send_modify(|paths| {
                paths.truncate(15);
                paths.push_front(path.to_owned());
            });
            return body::plain(StatusCode::OK, "this device uses the tapproof proxy");
        }
        if path != CERTIFICATE_PATH {
            return body::plain(
                StatusCode::NOT_FOUND,
                format!("this is the tapproof proxy; its CA is at {CERTIFICATE_PATH}"),
            );
        }
        let mut page = body::plain(StatusCode::OK, self.port.core.authority.pem.clone());
        page.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static("application/x-x509-ca-cert"));
        page
    }
}

/// A host that exists nowhere, for which the proxy answers by itself.
const OWN_HOST: &str = "tapproof.invalid";
const KNOCK: &str = "/knock/";
/// Where a phone's browser can fetch the CA's certificate.
const CERTIFICATE_PATH: &str = "/ca.crt";
const IDLE: Duration = Duration::from_secs(120);
const FULL: &[u8] = b"HTTP/1.1 503 Over proxy.connections\r\ncontent-length: 0\r\nconnection: close\r\n\r\n";
