//! Each peer's live link and dialer, kept in step with the keyring, which other processes may change.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use super::{Notice, PeerStatus, Shared};
use crate::{
    Cause, Keyring, Link, LinkError, Peer,
    handshake::{Limits, Meeting},
    keyring::{Trust, revoked_by},
    token::Secret,
};

pub(super) struct Roster {
    states: BTreeMap<String, PeerState>,
    /// The keyring as it was last acted on.
    trust: Arc<Trust>,
    own_key: String,
    is_unreadable: bool,
}

struct PeerState {
    link: Option<Link>,
    dialer: Option<AbortOnDropHandle<Option<()>>>,
    /// The secret of the invite that this process joined with. It lets an ephemeral peer that was forgotten join again.
    secret: Option<Secret>,
    last_error: Option<LinkError>,
    away_since: Instant,
}

impl Roster {
    pub(super) fn new(keyring: &Keyring) -> Self {
        let trust = keyring.trust().unwrap_or_default();
        Self { states: BTreeMap::new(), trust, own_key: keyring.public_key(), is_unreadable: false }
    }

    pub(super) fn link(&self, name: &str) -> Option<Link> {
        self.states.get(name)?.link.clone().filter(|link| !link.is_closed())
    }

    pub(super) fn links(&self) -> impl Iterator<Item = &Link> {
        self.states.values().filter_map(|state| state.link.as_ref())
    }

    pub(super) fn last_failure(&self, name: &str) -> Option<Cause> {
        Some(self.states.get(name)?.last_error.as_ref()?.cause)
    }

    /// Also ends the dialer of an earlier pairing, which may be sitting out a long pause.
    pub(super) fn joined(&mut self, name: &str, secret: Secret) {
        let state = self.state(name);
        (state.dialer, state.secret) = (None, Some(secret));
    }

    /// The invite's secret, but only once the listener has said that it no longer knows us.
    pub(super) fn secret_to_rejoin(&self, name: &str) -> Option<Secret> {
        let state = self.states.get(name)?;
        state.secret.filter(|_| state.last_error.as_ref().is_some_and(|error| error.cause == Cause::UnknownKey))
    }

    /// Logs only what is new, since a dialer fails the same way for as long as its listener is away.
    pub(super) fn record_failure(&mut self, name: &str, error: LinkError) {
        let Some(state) = self.states.get_mut(name) else { return };
        match error.cause {
            _ if state.last_error.as_ref() == Some(&error) => {}
            Cause::Closed => tracing::info!("no link to {name}: {error}"),
            _ => tracing::warn!(hint = error.hint(), "no link to {name}: {error}"),
        }
        state.last_error = Some(error);
    }

    fn state(&mut self, name: &str) -> &mut PeerState {
        let empty =
            || PeerState { link: None, dialer: None, secret: None, last_error: None, away_since: Instant::now() };
        self.states.entry(name.to_owned()).or_insert_with(empty)
    }
}

impl Shared {
    /// Makes a link of a finished handshake, in place of any earlier one to that peer.
    pub(super) fn establish(self: &Arc<Self>, meeting: Meeting, peer: Peer, limits: Limits) -> Link {
        // First, so that a rotation of our own key ends only the links that were made before it. Nobody is
        // dialled yet: a dialer that started now could find no link, and make a second to replace this one.
        self.end_distrusted_links(&mut self.roster.lock());
        let (link, drive) = Link::new(meeting, peer, limits);
        let Peer { name, key, .. } = link.peer();
        tracing::info!(address = %link.remote_address(), "linked to {name} over {}", link.transport());
        let mut roster = self.roster.lock();
        for earlier in roster.links().filter(|earlier| earlier.peer().name == *name || earlier.peer().key == *key) {
            earlier.end(LinkError::new(Cause::Replaced, "a newer link from the same key replaced this one"));
        }
        let state = roster.state(name);
        (state.link, state.last_error) = (Some(link.clone()), None);
        drop(roster);
        // Again, in case the peer was revoked since it was admitted.
        self.reconcile();
        self.tasks.spawn(Arc::clone(self).attend(link.clone(), drive));
        link
    }

    /// Hands a link over and drives it to its end.
    async fn attend(self: Arc<Self>, link: Link, drive: impl Future<Output = LinkError>) {
        let hand_over = async {
            if let Some(links) = self.links.upgrade()
                && let Ok(place) = links.reserve().await
                && !link.is_closed()
            {
                place.send(link.clone());
            }
            std::future::pending().await
        };
        let stop = async {
            self.stopping.cancelled().await;
            link.close(&format!("{} is stopping", self.name));
            link.closed().await
        };
        let why = tokio::select! {
            biased;
            why = stop => why,
            why = hand_over => why,
            why = drive => why,
        };
        if matches!(why.cause, Cause::WrongRole | Cause::Oversized | Cause::Malformed) {
            self.notify_refused(link.remote_address(), Some(link.peer().key.clone()), &why);
        }
        let (mut roster, name) = (self.roster.lock(), &link.peer().name);
        if let Some(state) = roster.states.get_mut(name).filter(|state| state.link.as_ref() == Some(&link)) {
            (state.link, state.away_since) = (None, Instant::now());
            roster.record_failure(name, why);
        }
    }

    pub(super) async fn follow_keyring(self: Arc<Self>) {
        loop {
            self.reconcile();
            self.forget_ephemeral_peers().await;
            tokio::time::sleep(KEYRING_POLL).await;
        }
    }

    /// Ends the links that the keyring no longer allows, and dials the peers that it has an address for.
    pub(super) fn reconcile(self: &Arc<Self>) {
        let mut roster = self.roster.lock();
        self.end_distrusted_links(&mut roster);
        let (local, trust) = (self.keyring.local(), Arc::clone(&roster.trust));
        let peers: BTreeMap<_, _> = local.iter().chain(&trust.peers).map(|peer| (&peer.name, peer)).collect();
        roster.states.retain(|name, state| peers.contains_key(name) || state.link.is_some());
        for (name, peer) in peers {
            let dialer = &mut roster.state(name).dialer;
            if peer.addresses.is_empty() {
                *dialer = None;
            } else if dialer.is_none() {
                *dialer = Some(AbortOnDropHandle::new(self.spawn(Arc::clone(self).keep_dialling(name.clone()))));
            }
        }
    }

    /// The keyring is read under the roster's lock, so it is never older than a link that it is compared with.
    fn end_distrusted_links(&self, roster: &mut Roster) {
        let fresh = self.keyring.trust();
        if let (Err(error), false) = (&fresh, std::mem::replace(&mut roster.is_unreadable, fresh.is_err())) {
            tracing::error!("no peer can connect until this is mended: {error}");
        }
        if let Ok(fresh) = fresh
            && !Arc::ptr_eq(&fresh, &roster.trust)
        {
            for revoked in fresh.revoked.iter().filter(|revoked| !roster.trust.revoked.contains(revoked)) {
                self.notify(Notice::Revoked { name: revoked.name.clone(), key: revoked.key.clone() });
            }
            roster.trust = fresh;
        }

        let (local, trust) = (self.keyring.local(), Arc::clone(&roster.trust));
        let own_key = self.keyring.public_key();
        let has_rotated = std::mem::replace(&mut roster.own_key, own_key) != roster.own_key;
        for link in roster.links() {
            let Peer { name, key, .. } = link.peer();
            if !local.iter().chain(&trust.peers).any(|peer| peer.key == *key || peer.former_keys.contains(key)) {
                link.end(revoked_by(name, &self.name));
            } else if has_rotated {
                link.close(&format!("{} has a new key, which the next link will bring", self.name));
            }
        }
    }

    async fn forget_ephemeral_peers(&self) {
        let gone: Vec<_> = {
            let roster = self.roster.lock();
            let is_gone = |state: &PeerState| {
                state.link.is_none() && state.away_since.elapsed() >= self.settings.forget_ephemeral_after
            };
            let ephemeral = roster.trust.peers.iter().filter(|peer| peer.ephemeral);
            ephemeral.filter(|peer| roster.states.get(&peer.name).is_some_and(is_gone)).cloned().collect()
        };
        for peer in gone {
            let notice = Notice::Forgotten { name: peer.name.clone(), key: peer.key.clone() };
            let forget = move |trust: &mut Trust| Ok(trust.peers.extract_if(.., |kept| *kept == peer).count());
            match self.keyring.update_async(forget).await {
                Ok(0) => {}
                Ok(_) => self.notify(notice),
                Err(error) => tracing::debug!("an ephemeral peer is kept for now: {error}"),
            }
        }
    }

    pub(super) fn status(self: &Arc<Self>) -> Vec<PeerStatus> {
        self.reconcile();
        let roster = self.roster.lock();
        let status = |peer: Peer| {
            let link = roster.link(&peer.name);
            let last_error = roster.states.get(&peer.name).and_then(|state| state.last_error.as_ref());
            PeerStatus {
                connected: link.is_some(),
                transport: link.as_ref().map(Link::transport),
                round_trip: link.as_ref().map(Link::round_trip),
                last_error: last_error.filter(|_| link.is_none()).map(LinkError::to_string),
                peer,
            }
        };
        self.keyring.local().into_iter().chain(roster.trust.peers.iter().cloned()).map(status).collect()
    }
}

const KEYRING_POLL: Duration = Duration::from_millis(500);
