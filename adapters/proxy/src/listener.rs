//! One device's port: who may connect, and what each request on it is asking for.

use std::{
    io,
    net::{IpAddr, SocketAddr},
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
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
use parking_lot::Mutex;
use tapproof_os::{process, process::Process};
use tapproof_plan::traffic::{Address, Exchange, Fault, FaultKind, TUNNEL};
use tokio::{
    io::{AsyncRead, AsyncWrite, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    sync::{OwnedSemaphorePermit, Semaphore, oneshot, watch},
    time::{Instant, sleep, timeout},
};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::{
    Core, Lease, Recorded,
    body::{self, Body},
    cryptography, exchange,
    lease::{Log, Rules},
    sender::{Recognition, Recognizer, Sender},
    tunnel,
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
    recognizer: Mutex<Recognizer>,
    credentials: String,
    /// The path of the request that will show where the device is.
    knock: Mutex<Option<(String, oneshot::Sender<()>)>>,
    requests: AtomicU64,
    closed: CancellationToken,
}

/// One connection. It counts against the limit for as long as any clone lives.
#[derive(Clone)]
pub(crate) struct Caller {
    pub port: Arc<Port>,
    pub address: IpAddr,
    /// The sender of the request that is being answered, or of the one that opened the tunnel that it came through.
    pub sender: Sender,
    lineage: Arc<[Process]>,
    _counted: Arc<OwnedSemaphorePermit>,
}

impl Listener {
    pub(crate) async fn start(core: Arc<Core>, address: SocketAddr, device: IpAddr) -> io::Result<Self> {
        let socket = TcpListener::bind(address).await?;
        let (address, device, closed) = (socket.local_addr()?, Mutex::new(device), CancellationToken::new());
        let (rules, mut random) = (watch::Sender::default(), [0; 16]);
        cryptography().secure_random.fill(&mut random).map_err(|_| io::Error::other("no random numbers"))?;
        let port = Arc::new(Port {
            core,
            rules,
            address,
            device,
            recognizer: Mutex::default(),
            credentials: format!("Bearer {:032x}", u128::from_ne_bytes(random)),
            knock: Mutex::default(),
            requests: AtomicU64::new(0),
            closed: closed.clone(),
        });
        port.spawn(accept(Arc::clone(&port), socket));
        Ok(Self { port, _open: closed.drop_guard() })
    }

    pub fn address(&self) -> SocketAddr {
        self.port.address
    }

    pub fn recognize_by(&self, recognition: Recognition) {
        *self.port.recognizer.lock() = Recognizer { recognition, knocker: None };
    }

    /// A value for `Proxy-Authorization`, which only the device's driver is to be given.
    pub fn credentials(&self) -> &str {
        &self.port.credentials
    }

    /// Whoever next asks the proxy itself for `path`, which must be too hard to guess, is the device from then on.
    /// Until that comes, or the receiver is dropped, others may connect, and may ask for nothing else.
    pub fn await_knock(&self, path: &str) -> oneshot::Receiver<()> {
        let (sender, receiver) = oneshot::channel();
        *self.port.knock.lock() = Some((path.to_owned(), sender));
        receiver
    }

    /// How many requests the device has sent through it, to any server.
    pub fn requests(&self) -> u64 {
        self.port.requests.load(Ordering::Relaxed)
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

    /// The key that the device accepts in place of the CA, if it has one.
    pub(crate) fn device_key(&self) -> Option<Vec<u8>> {
        match &self.recognizer.lock().recognition {
            Recognition::Credentials { key } => key.clone(),
            Recognition::Address | Recognition::Carrier(_) => None,
        }
    }

    fn serves(&self, address: IpAddr) -> bool {
        *self.device.lock() == address
    }

    fn awaits_knock(&self) -> bool {
        self.knock.lock().as_ref().is_some_and(|(_, sender)| !sender.is_closed())
    }

    /// Whether this is the knock that is awaited.
    fn hears_knock(&self, path: &str, from: &Caller) -> bool {
        let awaited = self.knock.lock().take_if(|(own, sender)| own == path && !sender.is_closed());
        let Some((_, sender)) = awaited else { return false };
        *self.device.lock() = from.address;
        self.recognizer.lock().knocker = from.lineage.first().map(|process| process.id);
        sender.send(()).is_ok()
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
        if !port.serves(address) && !port.awaits_knock() {
            tracing::debug!(%address, "the proxy refused a client that is not its device");
            continue;
        }
        match Arc::clone(&room).try_acquire_owned() {
            Ok(counted) => {
                let (sender, lineage) = (Sender::Stranger, Arc::default());
                let caller = Caller { port: Arc::clone(&port), address, sender, lineage, _counted: counted.into() };
                port.spawn(caller.greet(stream, from));
            }
            Err(_) => {
                let _ = timeout(Duration::from_millis(10), pin!(stream).write_all(FULL)).await;
            }
        }
    }
}

impl Caller {
    async fn greet(mut self, stream: TcpStream, from: SocketAddr) {
        let _ = stream.set_nodelay(true);
        let has_carrier = matches!(self.port.recognizer.lock().recognition, Recognition::Carrier(_));
        if has_carrier {
            self.lineage = process::behind(from, self.port.address).await.into();
        }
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
        mut self,
        mut request: Request<Incoming>,
        origin: Option<(Scheme, Authority)>,
    ) -> io::Result<Response<Body>> {
        let uri = request.uri();
        let is_ours = |host: &Authority| host.host() == OWN_HOST || host.as_str().parse() == Ok(self.port.address);
        let is_for_us = origin.is_none() && request.method() != Method::CONNECT && uri.authority().is_none_or(is_ours);
        if is_for_us && self.port.hears_knock(uri.path(), &self) {
            return Ok(body::plain(StatusCode::OK, "this device has reached the tapproof proxy"));
        }
        if !self.port.serves(self.address) {
            return Ok(body::plain(StatusCode::FORBIDDEN, "this port of the tapproof proxy serves one device"));
        }
        if is_for_us {
            return Ok(self.own_page(uri.path()));
        }
        if origin.is_none() {
            self.sender = self.port.recognizer.lock().sender(&self.lineage, request.headers(), &self.port.credentials);
        }
        if self.sender != Sender::Stranger {
            self.port.requests.fetch_add(1, Ordering::Relaxed);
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

    /// The answer to a request that no rule names, and that failed. One that the proxy itself refused is recorded,
    /// without its path, since the app would not have met that refusal otherwise.
    pub(crate) fn failure(&self, address: &Address<'_>, fault: Fault) -> Response<Body> {
        let response = body::failure(&fault);
        if fault.kind != FaultKind::ServerUnreachable
            && let Some(log) = &self.port.rules.borrow().log
        {
            self.record_fault(log, address, fault, Instant::now());
        }
        response
    }

    pub(crate) fn record_fault(&self, log: &Log, address: &Address<'_>, fault: Fault, requested: Instant) {
        let (method, url, client) = (TUNNEL.to_owned(), address.origin(), self.address.to_string());
        let exchange = Exchange { method, url, client, fault: Some(fault), ..Exchange::default() };
        log.add(Recorded { exchange, requested, body: None }, self.sender);
    }

    fn own_page(&self, path: &str) -> Response<Body> {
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
pub const OWN_HOST: &str = "tapproof.invalid";
/// Where a phone's browser can fetch the CA's certificate.
const CERTIFICATE_PATH: &str = "/ca.crt";
const IDLE: Duration = Duration::from_secs(120);
const FULL: &[u8] = b"HTTP/1.1 503 Over proxy.connections\r\ncontent-length: 0\r\nconnection: close\r\n\r\n";
