//! The listening side, and its gate: the one place where a connection from anybody becomes a link to a peer.

use std::{io, net::SocketAddr, sync::Arc, time::Duration};

use jiff::Timestamp;
use quinn::{Incoming, ServerConfig};
use tokio::{
    net::{TcpListener, TcpStream},
    sync::OwnedSemaphorePermit,
};

use super::Shared;
use crate::{
    Cause, LinkError, Peer,
    handshake::{Hello, Limits, Meeting, Welcome},
    key::Identity,
    keyring::{Admission, Applicant},
    transport::{self, Path},
};

impl Shared {
    pub(super) async fn listen(self: &Arc<Self>, address: SocketAddr, tcp: bool) -> Result<SocketAddr, LinkError> {
        let config = transport::server_config(&self.keyring, &self.settings)?;
        let failed = |error| LinkError::io(format!("listen on {address}"), error);
        let (path, tcp) = match &self.supplied {
            Some(path) => (path.clone(), None),
            None => bind(address, tcp, &self.keyring.identity()).await.map_err(failed)?,
        };
        path.endpoint.set_server_config(Some(config.clone()));
        let bound = path.endpoint.local_addr().map_err(failed)?;
        self.listeners.lock().push(path.clone());
        self.spawn(Arc::clone(self).accept_udp(path));
        if let Some(listener) = tcp {
            self.spawn(Arc::clone(self).accept_tcp(listener, config));
        }
        Ok(bound)
    }

    async fn accept_udp(self: Arc<Self>, path: Path) {
        while let Some(incoming) = path.endpoint.accept().await {
            // Under pressure, a dialer first shows that it can be answered, so forged addresses cannot take every place.
            let is_pressed = self.untrusted.available_permits() < usize::from(self.settings.max_untrusted / 2);
            if is_pressed && !incoming.remote_address_validated() {
                incoming.retry().ok();
            } else if let Some(place) = self.place_for(incoming.remote_address()) {
                let path = path.clone();
                self.spawn(Arc::clone(&self).gate(incoming.remote_address(), place, async { Ok((path, incoming)) }));
            } else {
                incoming.refuse();
            }
        }
    }

    async fn accept_tcp(self: Arc<Self>, listener: TcpListener, config: ServerConfig) {
        loop {
            match listener.accept().await {
                Ok((stream, address)) => {
                    if let Some(place) = self.place_for(address) {
                        self.spawn(Arc::clone(&self).gate(address, place, first_in_tunnel(stream, config.clone())));
                    }
                }
                Err(error) => {
                    tracing::warn!("cannot accept a TCP connection: {error}");
                    tokio::time::sleep(AFTER_FAILED_ACCEPT).await;
                }
            }
        }
    }

    fn place_for(&self, address: SocketAddr) -> Option<OwnedSemaphorePermit> {
        let place = Arc::clone(&self.untrusted).try_acquire_owned();
        place.inspect_err(|_| tracing::debug!(%address, "turned away: link.max_untrusted is reached")).ok()
    }

    async fn gate(
        self: Arc<Self>,
        address: SocketAddr,
        place: OwnedSemaphorePermit,
        arrival: impl Future<Output = Result<(Path, Incoming), LinkError>>,
    ) {
        let greeting = self.in_time(async {
            let (path, incoming) = arrival.await?;
            Meeting::with_dialer(path, incoming.await?, &self.keyring.identity().lineage).await
        });
        let (mut meeting, hello) = match greeting.await {
            Ok(greeted) => greeted,
            // A dialer that tries several addresses drops all but one.
            Err(error) if matches!(error.cause, Cause::Closed | Cause::Unreachable) => return,
            Err(refusal) => return self.notify_refused(address, None, &refusal),
        };
        let limits = Limits::of(&self.settings);
        let agreed = limits.stricter(hello.limits);
        let peer = match self.admit(&meeting, hello).await {
            Ok(peer) => peer,
            Err(refusal) => {
                self.notify_refused(address, Some(meeting.proven.key), &refusal);
                // A local fault's message holds paths, which a stranger has no need of.
                let told = match refusal.cause {
                    Cause::Io => {
                        LinkError::new(Cause::Io, format!("{} cannot use its keyring: see its log", self.name))
                    }
                    _ => refusal,
                };
                return told.close(&meeting.connection);
            }
        };
        if self.in_time(meeting.welcome(&Welcome { name: self.name.clone(), limits })).await.is_ok() {
            drop(place);
            self.establish(meeting, peer, agreed);
        }
    }

    async fn admit(&self, meeting: &Meeting, Hello { name, role, secret, .. }: Hello) -> Result<Peer, LinkError> {
        // All of a party's peers have the role opposite to its own, and this comes before an invite is spent.
        if role == self.keyring.role() {
            let message = format!("{} is a {role}, and does not link to another {role}", self.name);
            return Err(LinkError::new(Cause::WrongRole, message));
        }
        if let Some(peer) = self.keyring.recognise_local(&meeting.proven) {
            return Ok(peer);
        }
        let (applicant, listener) =
            (Applicant { proven: meeting.proven.clone(), role, name, secret }, self.name.clone());
        match self.keyring.update_async(move |trust| trust.admit(&applicant, &listener, Timestamp::now())).await? {
            Admission::Known(peer) => Ok(peer),
            Admission::Enrolled(peer) => {
                self.notify_joined(&peer, meeting.connection.remote_address());
                Ok(peer)
            }
        }
    }
}

/// When any port will do, looks for one that is free for both protocols.
async fn bind(address: SocketAddr, tcp: bool, identity: &Identity) -> io::Result<(Path, Option<TcpListener>)> {
    let mut spare_tries = if address.port() == 0 { 16 } else { 0 };
    loop {
        let path = Path::lasting(transport::udp_socket(address)?, identity)?;
        if !tcp {
            return Ok((path, None));
        }
        match TcpListener::bind(path.endpoint.local_addr()?).await {
            Err(error) if error.kind() == io::ErrorKind::AddrInUse && spare_tries > 0 => spare_tries -= 1,
            listener => return Ok((path, Some(listener?))),
        }
    }
}

/// A tunnel carries one QUIC connection.
async fn first_in_tunnel(stream: TcpStream, mut config: ServerConfig) -> Result<(Path, Incoming), LinkError> {
    config.max_incoming(1);
    let gone = || LinkError::new(Cause::Closed, "the TCP connection ended");
    let path = Path::tcp(stream, Some(config)).map_err(|_| gone())?;
    let incoming = path.endpoint.accept().await.ok_or_else(gone)?;
    Ok((path, incoming))
}

/// Accepting fails at once for as long as the process is out of file descriptors.
const AFTER_FAILED_ACCEPT: Duration = Duration::from_secs(1);
