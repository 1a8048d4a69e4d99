//! CONNECT: a host that no rule names gets its bytes relayed unread, and one that is named gets decrypted. This is
//! also where a device that will not take our certificate is told from an app that pins its own.

use std::{io, sync::Arc, time::Duration};

use futures_util::future::BoxFuture;
use hyper::{
    Request, Response, StatusCode,
    body::Incoming,
    http::uri::{Authority, Scheme},
    upgrade::{OnUpgrade, Upgraded},
};
use hyper_util::rt::TokioIo;
use tapproof_plan::traffic::{Address, Fault, FaultKind};
use tokio::{
    io::{AsyncBufReadExt, BufReader, copy_bidirectional},
    net::TcpStream,
    time::{Instant, sleep, timeout},
};
use tokio_rustls::TlsAcceptor;

use crate::{
    body::{self, Body},
    lease::{Log, Rules},
    listener::{Caller, Port},
    sender::Sender,
};

struct Tunnel {
    caller: Caller,
    target: Authority,
    port: u16,
    /// The log of the lease under which the device began to send.
    log: Option<Arc<Log>>,
    opened: Instant,
}

type Stream = BufReader<TokioIo<Upgraded>>;

/// Boxed, since serving a tunnel leads back to the code that opens one.
pub(crate) fn open(caller: Caller, request: Request<Incoming>) -> BoxFuture<'static, Response<Body>> {
    Box::pin(answer(caller, request))
}

async fn answer(caller: Caller, mut request: Request<Incoming>) -> Response<Body> {
    let Some((target, port)) = request.uri().authority().cloned().zip(request.uri().port_u16()) else {
        return body::plain(StatusCode::BAD_REQUEST, "CONNECT needs a host and a port");
    };
    let mut server = None;
    let is_named = caller.sender != Sender::Stranger && caller.port.rules.borrow().concern(target.host(), port);
    if !is_named {
        match caller.port.core.upstream.connect(target.host(), port).await {
            Ok(stream) => server = Some(stream),
            Err(fault) => {
                let address = Address { secure: port != 80, host: target.host(), port, path: "", query: "" };
                return caller.failure(&address, fault);
            }
        }
    }
    let tunnel = Tunnel { caller: caller.clone(), target, port, log: None, opened: Instant::now() };
    caller.port.spawn(tunnel.run(hyper::upgrade::on(&mut request), server));
    Response::new(body::whole(""))
}

/// A request came inside a tunnel, so if that has TLS, the device accepts our certificate for the host.
pub(crate) fn note_request(port: &Port, scheme: &Scheme, target: &Authority) {
    if let Some(log) = port.rules.borrow().log.as_ref().filter(|_| *scheme == Scheme::HTTPS) {
        log.handshakes.lock().served.insert(target.to_string());
    }
}

impl Tunnel {
    async fn run(mut self, upgrade: OnUpgrade, server: Option<TcpStream>) -> io::Result<()> {
        let mut stream = BufReader::new(TokioIo::new(upgrade.await.map_err(io::Error::other)?));
        let (host, port) = (self.target.host(), self.port);
        if let Some(server) = server {
            let is_device = self.caller.sender != Sender::Stranger;
            return self.relay(stream, server, |rules| is_device && rules.concern(host, port)).await;
        }
        let (decrypts, is_tls, is_http) = match timeout(FIRST_BYTES, stream.fill_buf()).await {
            Ok(Ok([]) | Err(_)) => return Ok(()),
            Ok(Ok(start)) => {
                (self.caller.port.rules.borrow().decrypt(host, port), start[0] == TLS_HANDSHAKE, is_request(start))
            }
            // A browser's spare connection is silent too, and must not become a way round the rules.
            Err(_) => return Ok(()),
        };
        if is_tls && decrypts {
            self.log.clone_from(&self.caller.port.rules.borrow().log);
            return self.decrypt(stream).await;
        }
        if is_http {
            self.caller.serve(stream, Some((Scheme::HTTP, self.target.clone())), std::future::pending()).await;
            return Ok(());
        }
        let server = self.caller.port.core.upstream.connect(host, port).await;
        let server = server.map_err(|fault| io::Error::other(fault.message))?;
        self.relay(stream, server, |rules| is_tls && rules.decrypt(host, port)).await
    }

    /// It is broken off if a rule comes to need what is inside, so that the app connects anew.
    async fn relay(
        &self,
        mut device: Stream,
        mut server: TcpStream,
        is_needed: impl Fn(&Rules) -> bool,
    ) -> io::Result<()> {
        tokio::select! {
            biased;
            () = self.until(is_needed) => Ok(()),
            copied = copy_bidirectional(&mut device, &mut server) => copied.map(drop),
        }
    }

    async fn until(&self, holds: impl Fn(&Rules) -> bool) {
        let _ = self.caller.port.rules.subscribe().wait_for(|rules| holds(rules)).await;
    }

    async fn decrypt(&self, stream: Stream) -> io::Result<()> {
        let (host, core) = (self.target.host(), &self.caller.port.core);
        let posing = core.authority.posing_as(host, self.caller.port.device_key());
        let acceptor = TlsAcceptor::from(posing.map_err(io::Error::other)?);
        let stream = match timeout(core.settings.server_timeout, acceptor.accept(stream)).await? {
            Ok(stream) => stream,
            Err(error) => {
                self.refused(Some(&error)).await;
                return Err(error);
            }
        };
        let (origin, shaken) = (Some((Scheme::HTTPS, self.target.clone())), Instant::now());
        let lease_is_over = self.until(|rules| !self.log.as_ref().is_some_and(|log| rules.is_of(log)));
        // OkHttp and TrustKit check their pins once the handshake is done, and hang up at once.
        if !self.caller.serve(stream, origin, lease_is_over).await && shaken.elapsed() < AT_ONCE {
            self.refused(None).await;
        }
        Ok(())
    }

    /// Records why the device would not talk to us, given how the handshake failed, if it did.
    async fn refused(&self, handshake: Option<&io::Error>) {
        // A browser takes its own key whatever else it pins, and hangs up only on connections that it has no use for.
        let Some(log) = self.log.as_ref().filter(|_| self.caller.port.device_key().is_none()) else { return };
        let alert = match handshake.and_then(|error| error.get_ref()?.downcast_ref()) {
            Some(rustls::Error::AlertReceived(alert)) => format!(" with the alert {alert:?}"),
            // OpenSSL sends its alert before it has switched keys, so that it cannot be read.
            None | Some(rustls::Error::DecryptError) => String::new(),
            Some(error) => return tracing::debug!(%error, "a handshake with the device failed"),
        };
        if alert.is_empty() {
            // Browsers also drop connections that they turn out not to need, while another one is served.
            sleep(AT_ONCE).await;
        }
        let target = self.target.to_string();
        let trusts_us_elsewhere = {
            let mut handshakes = log.handshakes.lock();
            if handshakes.served.contains(&target) || !handshakes.refused.insert(target.clone()) {
                return;
            }
            !handshakes.served.is_empty()
        };
        let (kind, what) = match handshake {
            None => (FaultKind::CertificatePinned, format!("took the proxy's certificate for {target} and hung up")),
            Some(_) if trusts_us_elsewhere => (
                FaultKind::CertificatePinned,
                format!("accepts the node's CA for other hosts, and refused it for {target}{alert}"),
            ),
            Some(_) => (FaultKind::CaDistrusted, format!("refused the proxy's certificate for {target}{alert}")),
        };
        let advice = if kind == FaultKind::CertificatePinned { PINNED } else { DISTRUSTED };
        let address = Address { secure: true, host: self.target.host(), port: self.port, path: "", query: "" };
        let fault = Fault { kind, message: format!("the device {what}; {advice}") };
        self.caller.record_fault(log, &address, fault, self.opened);
    }
}

/// `GET /...`
fn is_request(start: &[u8]) -> bool {
    let method = start.iter().take_while(|byte| byte.is_ascii_uppercase()).count();
    method >= 3 && matches!(start[method..], [] | [b' '] | [b' ', b'/' | b'*', ..])
}

const TLS_HANDSHAKE: u8 = 0x16;
const FIRST_BYTES: Duration = Duration::from_secs(120);
const AT_ONCE: Duration = Duration::from_millis(500);
const PINNED: &str = "the app seems to pin its server's certificate, so test a build with pinning switched off";
const DISTRUSTED: &str = "install the node's CA on it and trust it; an Android app must also allow user CAs in its \
                          network security configuration, and one that pins its certificate needs a build that does not";
