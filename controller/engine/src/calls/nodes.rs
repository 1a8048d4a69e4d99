//! Calls about which nodes this controller trusts, and their entries in the audit log.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use futures_util::future::join_all;
use jiff::Timestamp;
use tapproof_client::api::{Invitation, InviteRequest, Node, NodeChecks};
use tapproof_link::{InviteOptions, Notice, PeerStatus, Token};
use tapproof_protocol::{Reply, Request};
use tapproof_screen::text::quote;
use tapproof_types::{
    device::Diagnosis,
    error::{Code, Error},
};
use tokio::{
    sync::broadcast::{self, error::RecvError},
    time::timeout,
};

use crate::{
    audit::Entry,
    channel::misanswered,
    engine::Core,
    fleet::{Presence, listing},
};

impl Core {
    pub(super) fn nodes(&self) -> Vec<Node> {
        self.network.status().into_iter().map(|status| self.describe(status)).collect()
    }

    fn describe(&self, PeerStatus { peer, connected, last_error, .. }: PeerStatus) -> Node {
        let remote = self.channel(&peer.name).map(|channel| channel.link.remote_address().to_string());
        let scheduler = self.scheduler();
        let standing = scheduler.fleet.standing(&peer.name);
        Node {
            connected,
            draining: standing.is_some_and(|standing| standing.presence == Presence::Draining),
            address: remote.or(peer.addresses.first().cloned()),
            labels: standing.map_or(peer.labels, |standing| standing.labels.clone()),
            devices: scheduler
                .fleet
                .slots()
                .filter(|(key, slot)| connected && key.node == peer.name && !slot.device.info.is_spare)
                .count(),
            note: last_error,
            fingerprint: peer.key,
            name: peer.name,
        }
    }

    pub(super) fn node(&self, name: &str) -> Result<Node, Error> {
        let nodes = self.nodes();
        nodes.iter().find(|node| node.name == name).cloned().ok_or_else(|| {
            let known = listing(nodes.iter().map(|node| node.name.clone()));
            Error::new(Code::InvalidRequest, format!("no node is named {}; the nodes here: {known}", quote(name)))
        })
    }

    pub(super) async fn doctor(&self) -> Vec<NodeChecks> {
        self.await_whole_fleet().await;
        let examine = async |Node { name, note, .. }| {
            let asked = self.ask(&name, &Request::Doctor {}).await.map_err(Error::from);
            let checks = match asked {
                Ok(Reply::Diagnoses { checks }) => checks,
                other => {
                    let detail = note.unwrap_or_else(|| other.err().unwrap_or_else(|| misanswered(&name)).message);
                    let remedy = format!("start `tapproof-agent` there, or forget it with `tapproof revoke {name}`");
                    vec![Diagnosis::problem("link", detail, remedy)]
                }
            };
            NodeChecks { node: name, checks }
        };
        join_all(self.nodes().into_iter().map(examine)).await
    }

    pub(super) async fn invite(&self, request: InviteRequest) -> Result<Invitation, Error> {
        let InviteRequest { name, addresses, labels, uses, ttl_ms, ephemeral } = request;
        if let Err(error) = self.listen_as_before().await {
            tracing::warn!("{error}");
        }
        let (uses, lifetime) = (uses.unwrap_or(1), ttl_ms.map_or(self.invite_lifetime, Duration::from_millis));
        let expires_at = Timestamp::now().checked_add(lifetime).unwrap_or(Timestamp::MAX);
        let entry = Entry::Invited { name: name.clone(), labels: labels.clone(), uses, expires_at };
        let name = Some(name).filter(|name| !name.is_empty());
        let options = InviteOptions { name, addresses, labels, uses, lifetime, ephemeral };
        let keyring = self.network.keyring().clone();
        let token = self.blocking(move || Ok(keyring.invite(options)?)).await?;
        self.audit(entry).await?;
        Ok(Invitation { token: token.to_string(), addresses: token.addresses().to_vec(), expires_at })
    }

    pub(super) async fn join(&self, token: &str, name: Option<&str>) -> Result<Node, Error> {
        let peer = self.network.join(&token.parse::<Token>()?, name).await?;
        let _ = timeout(INVENTORY_TIMEOUT, self.await_channel(&peer.name)).await;
        self.node(&peer.name)
    }

    /// The name may also be that of an invite that nobody has used.
    pub(super) async fn revoke(&self, name: String) -> Result<Node, Error> {
        let (node, network, own) = (self.node(&name), self.network.clone(), name.clone());
        self.blocking(move || Ok(network.revoke(&own)?)).await?;
        self.forget_node(&name);
        let note = Some("its invite was withdrawn".to_owned());
        let node = node.unwrap_or_else(|_| Node { name, note, ..Node::default() });
        Ok(Node { connected: false, ..node })
    }

    pub(super) async fn listen(&self, address: &str) -> Result<SocketAddr, Error> {
        let found = tokio::net::lookup_host(address).await.ok().and_then(|found| found.min_by_key(SocketAddr::is_ipv6));
        let unusable =
            || Error::new(Code::InvalidRequest, format!("{} is not an address: write HOST:PORT", quote(address)));
        self.listen_at(found.ok_or_else(unusable)?).await
    }

    pub(crate) async fn listen_as_before(&self) -> Result<(), Error> {
        let is_listening = !self.listening.lock().is_empty();
        match self.network.keyring().last_listening().filter(|_| !is_listening) {
            Some(address) => self.listen_at(address).await.map(drop),
            None => Ok(()),
        }
    }

    async fn listen_at(&self, address: SocketAddr) -> Result<SocketAddr, Error> {
        if self.listening.lock().contains(&address) {
            return Ok(address);
        }
        let bound = self.network.listen(address).await?;
        self.listening.lock().push(bound);
        Ok(bound)
    }

    pub(super) async fn rotate_key(&self) -> Result<String, Error> {
        let keyring = self.network.keyring().clone();
        let fingerprint = self.blocking(move || Ok(keyring.rotate()?)).await?;
        let _ = self.audit(Entry::KeyRotated { fingerprint: fingerprint.clone() }).await;
        Ok(fingerprint)
    }

    /// Trust also changes without a call: a node joins, or another process revokes one.
    pub(crate) async fn follow_trust(self: Arc<Self>, mut notices: broadcast::Receiver<Notice>) {
        loop {
            let entry = match notices.recv().await {
                Ok(Notice::Joined { name, key, address, .. }) => {
                    Entry::Joined { node: name, fingerprint: key, address: address.to_string() }
                }
                Ok(Notice::Revoked { name, key }) => Entry::Revoked { node: name, fingerprint: key },
                Ok(Notice::Forgotten { name, key }) => Entry::Forgotten { node: name, fingerprint: key },
                // Anyone can be refused any number of times, so that is for the rotating log.
                Ok(Notice::Refused { .. }) | Err(RecvError::Lagged(_)) => continue,
                Err(RecvError::Closed) => return,
            };
            if let Entry::Revoked { node, .. } | Entry::Forgotten { node, .. } = &entry {
                self.forget_node(node);
            }
            let _ = self.audit(entry).await;
        }
    }

    fn forget_node(&self, node: &str) {
        if self.channel(node).is_some_and(|channel| !channel.link.is_closed()) {
            // Another has joined under that name since.
            return;
        }
        let mut scheduler = self.scheduler();
        scheduler.fleet.forget(node);
        scheduler.refresh();
    }
}

const INVENTORY_TIMEOUT: Duration = Duration::from_secs(30);
