//! A party's presence on the network: it listens, dials, and keeps at most one live link to each trusted peer.

mod dial;
mod listen;
mod roster;

use std::{
    net::{Ipv4Addr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use futures_util::future::join_all;
use parking_lot::Mutex;
use quinn::AsyncUdpSocket;
use serde::{Deserialize, Serialize};
use tokio::{
    sync::{Semaphore, broadcast, mpsc},
    task::JoinHandle,
};
use tokio_util::{
    sync::{CancellationToken, DropGuard},
    task::TaskTracker,
};

use self::roster::Roster;
use crate::{
    Cause, Keyring, LOCAL, Link, LinkError, LinkSettings, Peer, Role, Token, Transport, peer::usable_name,
    transport::Path,
};

/// Cheap to clone. Dropping the last clone stops it; [`Network::shutdown`] also waits for peers to be told.
#[derive(Clone)]
pub struct Network {
    shared: Arc<Shared>,
    _running: Arc<DropGuard>,
}

/// Each link as it is established, in either dial direction. An earlier link to the same peer has ended by then.
/// It ends when the network stops.
pub type Links = mpsc::Receiver<Link>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PeerStatus {
    pub peer: Peer,
    pub connected: bool,
    pub transport: Option<Transport>,
    #[serde(with = "humantime_serde")]
    pub round_trip: Option<Duration>,
    /// Why it is not connected, once there is a reason.
    pub last_error: Option<String>,
}

/// A change of trust or a refusal, for an audit log.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Notice {
    Joined {
        name: String,
        role: Role,
        key: String,
        address: SocketAddr,
    },
    /// `key` is there when the other side got as far as proving one.
    Refused {
        address: SocketAddr,
        key: Option<String>,
        cause: Cause,
        message: String,
    },
    Revoked {
        name: String,
        key: String,
    },
    /// An ephemeral peer stayed away.
    Forgotten {
        name: String,
        key: String,
    },
}

struct Shared {
    keyring: Keyring,
    name: String,
    settings: LinkSettings,
    /// When the caller supplied a socket, the only one that this network uses.
    supplied: Option<Path>,
    listeners: Mutex<Vec<Path>>,
    roster: Mutex<Roster>,
    untrusted: Arc<Semaphore>,
    /// Weak, so that [`Links`] ends when the network stops.
    links: mpsc::WeakSender<Link>,
    notices: broadcast::Sender<Notice>,
    tasks: TaskTracker,
    stopping: CancellationToken,
}

impl Network {
    /// Starts dialling every stored peer that has an address. `name` is what this party announces, usually
    /// [`host_name`](crate::host_name). Needs a tokio runtime.
    pub fn start(keyring: Keyring, name: impl AsRef<str>, settings: LinkSettings) -> (Self, Links) {
        Self::launch(keyring, name.as_ref(), settings, None)
    }

    /// Like [`Self::start`], but all listening and dialling uses this socket, and never TCP.
    pub fn start_on(
        keyring: Keyring,
        name: impl AsRef<str>,
        settings: LinkSettings,
        socket: Arc<dyn AsyncUdpSocket>,
    ) -> Result<(Self, Links), LinkError> {
        let path =
            Path::lasting(socket, &keyring.identity()).map_err(|error| LinkError::io("use the socket", error))?;
        Ok(Self::launch(keyring, name.as_ref(), LinkSettings { tcp_fallback: false, ..settings }, Some(path)))
    }

    fn launch(keyring: Keyring, name: &str, settings: LinkSettings, supplied: Option<Path>) -> (Self, Links) {
        let (links, established) = mpsc::channel(WAITING_LINKS);
        let shared = Arc::new(Shared {
            name: usable_name(name),
            supplied,
            listeners: Mutex::default(),
            roster: Mutex::new(Roster::new(&keyring)),
            untrusted: Arc::new(Semaphore::new(settings.max_untrusted.into())),
            links: links.downgrade(),
            notices: broadcast::Sender::new(WAITING_NOTICES),
            tasks: TaskTracker::new(),
            stopping: CancellationToken::new(),
            keyring,
            settings,
        });
        let following = Arc::clone(&shared).follow_keyring();
        shared.spawn(async move {
            let _open = links;
            following.await;
        });
        (Self { _running: Arc::new(shared.stopping.clone().drop_guard()), shared }, established)
    }

    pub fn keyring(&self) -> &Keyring {
        &self.shared.keyring
    }

    /// Listens on UDP and on the same TCP port, and returns the address bound. Invites default to it from now on.
    pub async fn listen(&self, address: SocketAddr) -> Result<SocketAddr, LinkError> {
        let bound = self.shared.listen(address, self.shared.settings.tcp_fallback).await?;
        self.shared.keyring.remember_listening(bound).await?;
        Ok(bound)
    }

    /// Enrols with the token's listener, then stays connected to it. It is stored as `name`, else under the name that
    /// it announces. The link arrives on [`Links`] like any other.
    pub async fn join(&self, token: &Token, name: Option<&str>) -> Result<Peer, LinkError> {
        self.shared.join(token, name).await
    }

    /// Links a controller to the node in the same process, over loopback. Each calls the other [`LOCAL`], and nothing
    /// is written to disk.
    pub async fn pair_local(controller: &Self, node: &Self) -> Result<(), LinkError> {
        let (controller, node) = (&controller.shared, &node.shared);
        let as_peer = |party: &Shared| Peer::new(LOCAL.into(), party.keyring.role(), party.keyring.public_key());
        let bound = controller.listen((Ipv4Addr::LOCALHOST, 0).into(), false).await?;
        controller.keyring.set_local(as_peer(node));
        let listener = Peer { addresses: vec![bound.to_string()], ..as_peer(controller) };
        node.dial_local(listener).await
    }

    /// Every trusted peer, the co-located one first.
    pub fn status(&self) -> Vec<PeerStatus> {
        self.shared.status()
    }

    /// Why this peer has no link, once one has ended or a dial has failed.
    pub fn last_failure(&self, name: &str) -> Option<Cause> {
        self.shared.roster.lock().last_failure(name)
    }

    /// [`Keyring::revoke`], with the peer's link closed before it returns.
    pub fn revoke(&self, name: &str) -> Result<(), LinkError> {
        self.shared.keyring.revoke(name)?;
        self.shared.reconcile();
        Ok(())
    }

    /// Notices from now on.
    pub fn notices(&self) -> broadcast::Receiver<Notice> {
        self.shared.notices.subscribe()
    }

    /// Stops listening and dialling, closes every link, and gives the peers a moment to hear of it.
    pub async fn shutdown(&self) {
        let shared = &self.shared;
        let mut paths: Vec<_> = shared.roster.lock().links().map(|link| link.path().clone()).collect();
        paths.append(&mut shared.listeners.lock());
        shared.stopping.cancel();
        shared.tasks.close();
        shared.tasks.wait().await;
        tokio::time::timeout(FAREWELL, join_all(paths.iter().map(|path| path.endpoint.wait_idle()))).await.ok();
    }
}

impl Shared {
    /// Runs a task for no longer than the network does.
    fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) -> JoinHandle<Option<()>> {
        self.tasks.spawn(self.stopping.clone().run_until_cancelled_owned(task))
    }

    fn notify(&self, notice: Notice) {
        match &notice {
            Notice::Joined { name, role, address, .. } => tracing::info!(%address, "paired with {role} {name}"),
            Notice::Refused { address, message, .. } => tracing::warn!(%address, "refused: {message}"),
            Notice::Revoked { name, .. } => tracing::info!("revoked {name}"),
            Notice::Forgotten { name, .. } => tracing::info!("forgot the ephemeral peer {name}"),
        }
        self.notices.send(notice).ok();
    }

    fn notify_joined(&self, peer: &Peer, address: SocketAddr) {
        self.notify(Notice::Joined { name: peer.name.clone(), role: peer.role, key: peer.key.clone(), address });
    }

    fn notify_refused(&self, address: SocketAddr, key: Option<String>, refusal: &LinkError) {
        self.notify(Notice::Refused { address, key, cause: refusal.cause, message: refusal.message.clone() });
    }

    /// Gives one stage of a handshake its deadline.
    async fn in_time<T>(&self, stage: impl Future<Output = Result<T, LinkError>>) -> Result<T, LinkError> {
        let limit = self.settings.handshake_timeout;
        let late = |_| LinkError::new(Cause::Unreachable, format!("no answer within {limit:?}"));
        tokio::time::timeout(limit, stage).await.map_err(late)?
    }
}

const WAITING_LINKS: usize = 64;
const WAITING_NOTICES: usize = 256;
const FAREWELL: Duration = Duration::from_millis(500);
