//! Who is let in, as plain functions over the stored peers, invites and revocations. No files, sockets or clock.

use std::{collections::BTreeSet, net::SocketAddr};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use tapproof_screen::text::{nearest, quote};
use tapproof_types::ids::Digest;

use crate::{
    Cause, InviteOptions, LOCAL, LinkError, Peer, Role,
    key::{ProvenKey, short},
    peer::usable_name,
    token::Secret,
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Trust {
    pub(crate) peers: Vec<Peer>,
    /// Kept so that a revoked peer is told so, and cannot come back with the invite that it first used.
    pub(crate) revoked: Vec<Revocation>,
    invites: Vec<Invite>,
    pub(crate) listening: Option<SocketAddr>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Revocation {
    pub(crate) name: String,
    pub(crate) key: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Invite {
    /// Looking a hash up leaks nothing of the secret, however long the comparison takes.
    secret_sha256: Digest,
    name: Option<String>,
    labels: BTreeSet<String>,
    ephemeral: bool,
    expires: Timestamp,
    uses: u32,
    used_by: Vec<String>,
}

/// A dialer at the gate. Only `proven` is established; the rest is what it says.
pub(crate) struct Applicant {
    pub(crate) proven: ProvenKey,
    pub(crate) role: Role,
    pub(crate) name: String,
    pub(crate) secret: Option<Secret>,
}

#[derive(Debug)]
pub(crate) enum Admission {
    Known(Peer),
    Enrolled(Peer),
}

impl Trust {
    /// The first format kept with each invite who had used it, and nothing with the peer.
    pub(super) fn with_invite_names(mut self) -> Self {
        for peer in self.peers.iter_mut().filter(|peer| peer.invite.is_none()) {
            let is_its = |key: &String| *key == peer.key || peer.former_keys.contains(key);
            let last_used = self.invites.iter().rfind(|invite| invite.used_by.iter().any(is_its));
            peer.invite = last_used.and_then(|invite| invite.name.clone()).filter(|name| peer.name.starts_with(name));
        }
        self
    }

    pub(super) fn expects_dialers(&self, now: Timestamp) -> bool {
        let is_open = |invite: &Invite| now < invite.expires && invite.used_by.len() < invite.uses as usize;
        self.peers.iter().any(|peer| peer.addresses.is_empty()) || self.invites.iter().any(is_open)
    }

    pub(super) fn invite(&mut self, secret: &Secret, options: &InviteOptions, now: Timestamp) {
        self.invites.retain(|invite| now.duration_since(invite.expires) < EXPLAIN_EXPIRY_FOR);
        self.invites.push(Invite {
            secret_sha256: Digest::of(secret),
            name: options.name.clone(),
            labels: options.labels.clone(),
            ephemeral: options.ephemeral,
            expires: now.checked_add(options.lifetime).unwrap_or(Timestamp::MAX),
            uses: options.uses,
            used_by: vec![],
        });
    }

    /// `listener` is this party's name, for the refusal.
    pub(crate) fn admit(&mut self, who: &Applicant, listener: &str, now: Timestamp) -> Result<Admission, LinkError> {
        let known = self.recognise(&who.proven, listener);
        let Some(secret) = &who.secret else { return known.map(Admission::Known) };
        let refuse = |cause, fault: &str| Err(LinkError::new(cause, format!("{listener} refused the invite: {fault}")));
        let hash = Digest::of(secret);
        let Some(invite) = self.invites.iter_mut().find(|invite| invite.secret_sha256 == hash) else {
            // A runner that starts with `join` every time outlives its invite's record.
            let unknown = "it did not issue it, withdrew it, or it expired long ago";
            return known.map(Admission::Known).or_else(|_| refuse(Cause::InviteUnknown, unknown));
        };
        let is_repeat = invite.used_by.iter().any(|key| who.proven.is_or_succeeds(key));
        match known {
            // The welcome may have been lost, so the key that spent a use can always ask again.
            Ok(peer) if is_repeat => return Ok(Admission::Known(peer)),
            Err(refusal) if is_repeat && refusal.cause == Cause::Revoked => return Err(refusal),
            _ if invite.used_by.len() >= invite.uses as usize => {
                return refuse(Cause::InviteUsed, "it has already been used");
            }
            _ if now >= invite.expires => {
                return refuse(Cause::InviteExpired, &format!("it expired at {:.0}", invite.expires));
            }
            _ => invite.used_by.push(who.proven.key.clone()),
        }
        let name = invite.name.clone().unwrap_or_else(|| usable_name(&who.name));
        let (invite, labels, ephemeral) = (invite.name.clone(), invite.labels.clone(), invite.ephemeral);
        let peer = Peer { invite, labels, ephemeral, ..Peer::new(name, who.role, who.proven.key.clone()) };
        Ok(Admission::Enrolled(self.enrol(peer, &who.proven)))
    }

    /// The peer that holds this key, following it if it has rotated.
    pub(crate) fn recognise(&mut self, proven: &ProvenKey, own_name: &str) -> Result<Peer, LinkError> {
        if let Some(peer) = self.peers.iter_mut().find(|peer| proven.is_or_succeeds(&peer.key)) {
            return Ok(follow(peer, proven));
        }
        Err(match self.revoked.iter().find(|revoked| proven.is_or_succeeds(&revoked.key)) {
            Some(revoked) => revoked_by(&revoked.name, own_name),
            None => {
                LinkError::new(Cause::UnknownKey, format!("{own_name} does not know the key {}", short(&proven.key)))
            }
        })
    }

    /// Trusts a peer under a free name, in place of any earlier record of its key.
    pub(crate) fn enrol(&mut self, mut peer: Peer, proven: &ProvenKey) -> Peer {
        self.revoked.retain(|revoked| !proven.is_or_succeeds(&revoked.key));
        self.peers.retain(|earlier| !proven.is_or_succeeds(&earlier.key));
        let wanted = peer.name.clone();
        for number in 2.. {
            if self.named(&peer.name).is_none() && !peer.name.eq_ignore_ascii_case(LOCAL) {
                break;
            }
            peer.name = format!("{wanted}-{number}");
        }
        follow(&mut peer, proven);
        self.peers.push(peer.clone());
        peer
    }

    /// Case does not count, since a name may become a file name.
    pub(crate) fn named(&self, name: &str) -> Option<&Peer> {
        self.peers.iter().find(|peer| same_name(&peer.name, name))
    }

    pub(super) fn revoke(&mut self, name: &str) -> Result<(), LinkError> {
        let withdrawn = self.invites.extract_if(.., |invite| invite.name.as_ref().is_some_and(|n| same_name(n, name)));
        let withdrawn = withdrawn.count();
        let peer = self.peers.extract_if(.., |peer| same_name(&peer.name, name)).next();
        match peer {
            Some(Peer { name, key, .. }) => self.revoked.push(Revocation { name, key }),
            None if withdrawn > 0 => {}
            None => {
                let close = nearest(name, self.peers.iter().map(|peer| peer.name.as_str()));
                let advice = close.map(|close| format!("; did you mean {}?", quote(close))).unwrap_or_default();
                let message = format!("no paired peer or invite is called {}{advice}", quote(name));
                return Err(LinkError::new(Cause::BadInput, message));
            }
        }
        Ok(())
    }
}

/// Moves a peer on to the key that it has just proved.
pub(super) fn follow(peer: &mut Peer, proven: &ProvenKey) -> Peer {
    if peer.key != proven.key || peer.former_keys.is_empty() {
        peer.key.clone_from(&proven.key);
        peer.former_keys.clone_from(&proven.former);
    }
    peer.clone()
}

pub(crate) fn revoked_by(peer: &str, own_name: &str) -> LinkError {
    LinkError::new(Cause::Revoked, format!("{peer} was revoked by {own_name}"))
}

fn same_name(a: &str, b: &str) -> bool {
    a.to_lowercase() == b.to_lowercase()
}

/// How long an invite's record outlives it, so that a late joiner hears "expired" and not "unknown".
const EXPLAIN_EXPIRY_FOR: SignedDuration = SignedDuration::from_hours(30 * 24);
