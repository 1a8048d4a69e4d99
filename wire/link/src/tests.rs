//! Whole parties talking to each other, on the simulated network under paused time unless a test says otherwise.
//! These live inside the crate because some need a peer that breaks the rules, which the public API cannot make.

mod keyring;
mod loopback;
mod pairing;
mod recovery;
mod refusals;
mod traffic;

use std::{net::SocketAddr, time::Duration};

use tapproof_types::ids::{Blob, Digest};
use tempfile::TempDir;
use tokio::{
    sync::broadcast,
    time::{sleep, timeout},
};

use crate::{
    sim::{Conditions, SimNetwork},
    *,
};

const ONE_WAY: Duration = Duration::from_millis(50);

pub(crate) fn network() -> SimNetwork {
    SimNetwork::new(1, Conditions { delay: ONE_WAY, ..Conditions::default() })
}

/// In a range kept for documentation; nothing is ever sent to it.
pub(crate) fn host(number: u8) -> SocketAddr {
    ([192, 0, 2, number], 7443).into()
}

pub(crate) struct Party {
    home: TempDir,
    network: Network,
    links: Links,
    notices: broadcast::Receiver<Notice>,
}

impl Party {
    fn new(net: &SimNetwork, number: u8, role: Role) -> Self {
        Self::with(net, number, role, LinkSettings::default())
    }

    fn with(net: &SimNetwork, number: u8, role: Role, settings: LinkSettings) -> Self {
        Self::start(TempDir::new().unwrap(), role, |keyring| {
            Network::start_on(keyring, format!("host{number}"), settings, net.socket(host(number))).unwrap()
        })
    }

    fn start(home: TempDir, role: Role, start: impl FnOnce(Keyring) -> (Network, Links)) -> Self {
        let (network, links) = start(Keyring::open(home.path(), role).unwrap());
        Self { home, notices: network.notices(), network, links }
    }

    pub(crate) async fn listening(net: &SimNetwork, number: u8, role: Role) -> Self {
        let party = Self::new(net, number, role);
        party.network.listen(host(number)).await.unwrap();
        party
    }

    /// As after `kill -9`: the peers are told nothing.
    fn restart(self, net: &SimNetwork, from: u8, to: u8) -> Self {
        net.unplug(host(from));
        let role = self.network.keyring().role();
        Self::start(self.home, role, |keyring| {
            Network::start_on(keyring, format!("host{to}"), LinkSettings::default(), net.socket(host(to))).unwrap()
        })
    }

    /// The keyring as a separate command sees it.
    pub(crate) fn command(&self) -> Keyring {
        Keyring::open(self.home.path(), self.network.keyring().role()).unwrap()
    }

    fn invite(&self, options: InviteOptions) -> Token {
        self.command().invite(options).unwrap().to_string().parse().unwrap()
    }

    async fn link(&mut self) -> Link {
        soon(self.links.recv()).await.unwrap()
    }

    pub(crate) async fn refusal(&mut self) -> (Cause, String) {
        loop {
            if let Notice::Refused { cause, message, .. } = soon(self.notices.recv()).await.unwrap() {
                return (cause, message);
            }
        }
    }

    async fn reports(&self, wanted: &str) {
        let has_it = |status: &PeerStatus| status.last_error.as_ref().is_some_and(|error| error.contains(wanted));
        until(|| self.network.status().iter().any(has_it)).await;
    }

    fn peer_names(&self) -> Vec<String> {
        self.command().peers().unwrap().into_iter().map(|peer| peer.name).collect()
    }
}

/// A listening controller on host 1, and the node on host 2 that has joined it as `rack`.
struct Lab {
    net: SimNetwork,
    controller: Party,
    node: Party,
    to_node: Link,
    to_controller: Link,
    token: Token,
}

impl Lab {
    async fn new() -> Self {
        Self::with(network(), LinkSettings::default()).await
    }

    async fn with(net: SimNetwork, controller: LinkSettings) -> Self {
        let mut controller = Party::with(&net, 1, Role::Controller, controller);
        controller.network.listen(host(1)).await.unwrap();
        let mut node = Party::new(&net, 2, Role::Node);
        let token = controller.invite(named("rack"));
        node.network.join(&token, None).await.unwrap();
        Self { net, to_node: controller.link().await, to_controller: node.link().await, controller, node, token }
    }
}

fn named(name: &str) -> InviteOptions {
    InviteOptions { name: Some(name.into()), ..InviteOptions::default() }
}

async fn soon<T>(future: impl Future<Output = T>) -> T {
    timeout(Duration::from_secs(120), future).await.expect("it never happened")
}

async fn until(holds: impl Fn() -> bool) {
    soon(async {
        while !holds() {
            sleep(Duration::from_millis(50)).await;
        }
    })
    .await;
}

async fn assert_carries(to_controller: &Link, to_node: &Link) {
    let (up, down) = (Message::Event { line: "up".into() }, Message::Request { id: 1, json: "down".into() });
    to_controller.send(up.clone()).await.unwrap();
    to_node.send(down.clone()).await.unwrap();
    assert_eq!((soon(to_node.recv()).await, soon(to_controller.recv()).await), (Ok(up), Ok(down)));
}

fn content(seed: u8, length: usize) -> (Blob, Vec<u8>) {
    let bytes = vec![seed; length];
    (Blob { digest: Digest::of(&bytes), bytes: length as u64 }, bytes)
}
