//! The dialling side: finding a way to a listener, joining it, and dialling again for as long as it is a peer.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use futures_util::{StreamExt as _, stream::FuturesUnordered};
use tapproof_screen::text::{printable, quote};
use tokio::{
    net::{TcpStream, lookup_host},
    time::{Instant, sleep},
};

use super::Shared;
use crate::{
    Cause, LOCAL, Link, LinkError, Peer, Token,
    handshake::{Hello, Limits, Meeting},
    key::Identity,
    peer::{check_name, usable_name},
    token::Secret,
    transport::{self, Path},
};

/// One attempt to reach one listener.
struct Dial<'a> {
    network: &'a Shared,
    identity: Arc<Identity>,
    expected_key: &'a str,
}

/// A listener that has welcomed us.
struct Welcomed {
    meeting: Meeting,
    announced_name: String,
    limits: Limits,
}

impl Shared {
    pub(super) async fn join(self: &Arc<Self>, token: &Token, name: Option<&str>) -> Result<Peer, LinkError> {
        let (role, key) = (self.keyring.role(), token.listener_key());
        if token.0.joiner != role {
            let message = format!("this invite is for a {}, and a {role} cannot use it", token.0.joiner);
            return Err(LinkError::new(Cause::WrongRole, message));
        }
        if let Some(name) = name {
            check_name(name)?;
            if self.keyring.trust()?.named(name).is_some_and(|peer| peer.key != key) {
                let message = format!("another peer is called {}: revoke it, or choose another name", quote(name));
                return Err(LinkError::new(Cause::BadInput, message));
            }
        }
        let Welcomed { meeting, announced_name, limits } =
            self.dial(token.addresses(), &key, Some(token.0.secret)).await?;
        let (proven, name, addresses) = (meeting.proven.clone(), name.map(str::to_owned), token.addresses().to_vec());
        let enrolled = self.keyring.update_async(move |trust| {
            let earlier = trust.peers.iter().find(|peer| proven.is_or_succeeds(&peer.key)).cloned();
            let mut peer =
                earlier.unwrap_or_else(|| Peer::new(usable_name(&announced_name), role.opposite(), key.clone()));
            peer.name = name.clone().unwrap_or(peer.name);
            peer.addresses.clone_from(&addresses);
            Ok(trust.enrol(peer, &proven))
        });
        let peer = enrolled.await?;
        self.notify_joined(&peer, meeting.connection.remote_address());
        self.roster.lock().joined(&peer.name, token.0.secret);
        self.establish(meeting, peer.clone(), limits);
        Ok(peer)
    }

    pub(super) async fn dial_local(self: &Arc<Self>, listener: Peer) -> Result<(), LinkError> {
        let Welcomed { meeting, limits, .. } = self.dial(&listener.addresses, &listener.key, None).await?;
        self.keyring.set_local(listener.clone());
        self.establish(meeting, listener, limits);
        Ok(())
    }

    /// Dials whenever there is no link to this peer. The roster ends it.
    pub(super) async fn keep_dialling(self: Arc<Self>, name: String) {
        let (shortest, longest) = (self.settings.backoff_min, self.settings.backoff_max);
        let mut pause = shortest;
        loop {
            let link = self.roster.lock().link(&name);
            let linked = match link {
                Some(link) => Ok(link),
                None => self.redial(&name).await,
            };
            match linked {
                Ok(link) => {
                    let since = Instant::now();
                    link.closed().await;
                    // A link that is dropped as soon as it is made must not reset the back-off.
                    if since.elapsed() >= STEADY {
                        pause = shortest;
                    }
                }
                Err(error) => {
                    if error.cause == Cause::Revoked {
                        pause = longest * REVOKED_TIMEOUT;
                    }
                    self.roster.lock().record_failure(&name, error);
                }
            }
            // The random part keeps a lab's nodes from all coming back at the same instant.
            sleep(pause.mul_f64(0.5 + fastrand::f64() / 2.0)).await;
            pause = longest.min(pause * 2);
        }
    }

    async fn redial(self: &Arc<Self>, name: &str) -> Result<Link, LinkError> {
        let stored = if name == LOCAL { self.keyring.local() } else { self.keyring.trust()?.named(name).cloned() };
        let stored = stored.ok_or_else(|| LinkError::new(Cause::UnknownKey, format!("{name} is no longer a peer")))?;
        let secret = self.roster.lock().secret_to_rejoin(name);
        let Welcomed { meeting, limits, .. } = self.dial(&stored.addresses, &stored.key, secret).await?;
        let (proven, own_name) = (meeting.proven.clone(), self.name.clone());
        let peer = match self.keyring.recognise_local(&proven) {
            Some(peer) => peer,
            None => self.keyring.update_async(move |trust| trust.recognise(&proven, &own_name)).await?,
        };
        Ok(self.establish(meeting, peer, limits))
    }

    async fn dial(
        &self,
        addresses: &[String],
        expected_key: &str,
        secret: Option<Secret>,
    ) -> Result<Welcomed, LinkError> {
        let dial = Dial { network: self, identity: self.keyring.identity(), expected_key };
        let mut meeting = first_to_succeed(addresses.iter().map(|address| dial.host(address))).await?;
        let (limits, lineage) = (Limits::of(&self.settings), dial.identity.lineage.clone());
        let hello = Hello { name: self.name.clone(), role: self.keyring.role(), limits, lineage, secret };
        let welcome = self.in_time(meeting.hello(hello)).await?;
        Ok(Welcomed { meeting, announced_name: welcome.name, limits: limits.stricter(welcome.limits) })
    }
}

impl Dial<'_> {
    /// Resolves the name anew, since it may lead elsewhere by now.
    async fn host(&self, address: &str) -> Result<Meeting, LinkError> {
        let resolved = self.network.in_time(async { lookup_host(address).await.map_err(unreachable) }).await;
        let resolved = resolved.map(Vec::from_iter);
        let hint =
            resolved.iter().flatten().find_map(|remote| crate::local_network::hint(std::env::consts::OS, remote.ip()));
        let hint = hint.map(|hint| format!("; {hint}")).unwrap_or_default();
        let reached = match resolved {
            Ok(resolved) => first_to_succeed(resolved.into_iter().map(|remote| self.udp_or_tcp(remote))).await,
            Err(error) => Err(error),
        };
        reached.map_err(|error| match error.cause {
            Cause::Unreachable => unreachable(format!("cannot reach {}: {error}{hint}", printable(address))),
            _ => error,
        })
    }

    async fn udp_or_tcp(&self, remote: SocketAddr) -> Result<Meeting, LinkError> {
        let Shared { settings, supplied, .. } = self.network;
        let udp = self.network.in_time(async {
            let path = supplied.clone().map_or_else(|| Path::udp_towards(remote), Ok);
            self.meet(path.map_err(unreachable)?, remote).await
        });
        if !settings.tcp_fallback {
            return udp.await;
        }
        let tcp = async {
            sleep(settings.tcp_fallback_after).await;
            let tunnelled = async {
                let stream = TcpStream::connect(remote).await.map_err(unreachable)?;
                self.meet(Path::tcp(stream, None).map_err(unreachable)?, remote).await
            };
            self.network.in_time(tunnelled).await
        };
        let is_silence =
            |outcome: &Result<_, LinkError>| outcome.as_ref().is_err_and(|e| e.cause == Cause::Unreachable);
        tokio::pin!(udp, tcp);
        let (udp, tcp) = tokio::select! {
            biased;
            first = &mut udp => if is_silence(&first) { (first, tcp.await) } else { return first },
            first = &mut tcp => if is_silence(&first) { (udp.await, first) } else { return first },
        };
        match (udp, tcp) {
            (Err(udp), Err(tcp)) if udp.cause == tcp.cause => Err(unreachable(format!("UDP: {udp}; TCP: {tcp}"))),
            (udp, tcp) if is_silence(&udp) => tcp,
            (udp, _) => udp,
        }
    }

    async fn meet(&self, path: Path, remote: SocketAddr) -> Result<Meeting, LinkError> {
        let config = transport::client_config(transport::presented_by(&self.identity), &self.network.settings)?;
        let connection = path.endpoint.connect_with(config, remote, "tapproof").map_err(unreachable)?.await?;
        Meeting::with_listener(path, connection, self.expected_key).await
    }
}

/// Starts the attempts a moment apart. A wrong listener at one address does not stop the others, but if all fail it is
/// the more useful thing to report.
async fn first_to_succeed<T>(
    attempts: impl Iterator<Item = impl Future<Output = Result<T, LinkError>>>,
) -> Result<T, LinkError> {
    let mut running = FuturesUnordered::new();
    for (attempt, place) in attempts.zip(0..) {
        running.push(after(HEAD_START * place, attempt));
    }
    let (mut refusal, mut silences) = (None, Vec::new());
    while let Some(outcome) = running.next().await {
        match outcome {
            Ok(reached) => return Ok(reached),
            Err(error) if error.cause == Cause::Unreachable => silences.push(error.message),
            Err(error) => refusal = refusal.or(Some(error)),
        }
    }
    silences.dedup();
    Err(refusal.unwrap_or_else(|| unreachable(silences.join("; "))))
}

async fn after<T>(delay: Duration, attempt: impl Future<Output = T>) -> T {
    if !delay.is_zero() {
        sleep(delay).await;
    }
    attempt.await
}

fn unreachable(why: impl ToString) -> LinkError {
    LinkError::new(Cause::Unreachable, why.to_string())
}

const HEAD_START: Duration = Duration::from_millis(200);
const STEADY: Duration = Duration::from_secs(5);
/// A revoked peer asks this many times less often, which keeps it from filling the listener's audit log.
const REVOKED_TIMEOUT: u32 = 20;
