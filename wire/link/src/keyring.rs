//! Who this party is and whom it trusts, kept in a private folder that several processes may share.
//!
//! Every question is answered from the files as they are now, so an `invite` or `revoke` in another process counts at
//! once. The decisions themselves are in [`trust`].

mod folder;
mod trust;

use std::{collections::BTreeSet, fmt, net::SocketAddr, path::Path, sync::Arc, time::Duration};

use data_encoding::HEXLOWER;
use jiff::Timestamp;
use parking_lot::Mutex;

use self::folder::{Cached, Folder};
pub(crate) use self::trust::{Admission, Applicant, Trust, revoked_by};
use crate::{
    Cause, LinkError, LinkSettings, Peer, Role, Token, address,
    key::{Identity, KeyFile, ProvenKey, random},
    peer::check_name,
    token::Contents,
};

#[derive(Clone)]
pub struct Keyring(Arc<Inner>);

struct Inner {
    folder: Folder,
    role: Role,
    identity: Mutex<Cached<Identity>>,
    trust: Mutex<Cached<Trust>>,
    /// The co-located peer. It is paired anew at each start, so it is never written down.
    local: Mutex<Option<Peer>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct InviteOptions {
    /// What the joiner will be called; else the name that it announces. One that is taken becomes `NAME-2`.
    pub name: Option<String>,
    /// `HOST:PORT` or `HOST`. When empty, those of the address that this party last listened on.
    pub addresses: Vec<String>,
    pub labels: BTreeSet<String>,
    /// How many different keys may join with it.
    pub uses: u32,
    pub lifetime: Duration,
    pub ephemeral: bool,
}

impl Default for InviteOptions {
    fn default() -> Self {
        let lifetime = LinkSettings::default().invite_lifetime;
        Self { name: None, addresses: vec![], labels: BTreeSet::new(), uses: 1, lifetime, ephemeral: false }
    }
}

impl Keyring {
    /// Makes the folder and the key on first use. One folder serves one role.
    pub fn open(dir: impl AsRef<Path>, role: Role) -> Result<Self, LinkError> {
        let folder = Folder::create(dir.as_ref())?;
        if folder.read(KEY)?.is_none() {
            let held = folder.lock()?;
            if folder.read(KEY)?.is_none() {
                // The folder is not synced: losing a key matters only once it has a peer, and storing one syncs it.
                held.replace(KEY, &KeyFile::generate(role)?)?;
            }
        }
        let identity = Mutex::new(Cached::load(&folder, KEY, |bytes| read_key(&folder, bytes, role)?.identity())?);
        let trust = Mutex::new(Cached::load(&folder, TRUST, |bytes| read_trust(&folder, bytes))?);
        Ok(Self(Arc::new(Inner { folder, role, identity, trust, local: Mutex::default() })))
    }

    /// Returns `None`, and creates nothing, if the folder has no key.
    pub fn existing(dir: impl AsRef<Path>, role: Role) -> Result<Option<Self>, LinkError> {
        dir.as_ref().join(KEY).exists().then(|| Self::open(dir, role)).transpose()
    }

    /// Its key and those that it was rotated from, in hex.
    pub fn own_keys(&self) -> Vec<String> {
        let identity = self.identity();
        let ProvenKey { key, former } = ProvenKey::new(identity.public.clone(), &identity.lineage);
        std::iter::once(key).chain(former).collect()
    }

    pub fn role(&self) -> Role {
        self.0.role
    }

    /// In hex.
    pub fn public_key(&self) -> String {
        self.identity().public.clone()
    }

    /// The signature, in hex. [`Peer::signing_key`] checks it.
    pub fn sign(&self, message: &[u8]) -> String {
        self.identity().sign(message)
    }

    /// The stored peers, which leaves out the co-located one.
    pub fn peers(&self) -> Result<Vec<Peer>, LinkError> {
        Ok(self.trust()?.peers.clone())
    }

    /// The address that this party last listened on, in any process.
    pub fn last_listening(&self) -> Option<SocketAddr> {
        self.trust().ok()?.listening
    }

    /// Whether a peer can reach this party only by dialling it, or an invite can still be used.
    pub fn expects_dialers(&self) -> bool {
        self.trust().is_ok_and(|trust| trust.expects_dialers(Timestamp::now()))
    }

    pub fn invite(&self, options: InviteOptions) -> Result<Token, LinkError> {
        let bad = |message| Err(LinkError::new(Cause::BadInput, message));
        options.name.as_deref().map(check_name).transpose()?;
        if options.uses == 0 {
            return bad("an invite needs at least one use");
        }
        let listening = self.trust()?.listening;
        let given = options.addresses.iter().map(|given| address::complete(given, listening));
        let addresses = match (given.collect::<Result<Vec<_>, _>>()?.concat(), listening) {
            (given, _) if !given.is_empty() => given,
            (_, Some(bound)) => address::reachable_at(bound),
            (_, None) => return bad("an invite needs an address: start listening with --listen first, or give --addr"),
        };
        let mut fingerprint = [0; 32];
        HEXLOWER
            .decode_mut(self.public_key().as_bytes(), &mut fingerprint)
            .map_err(|partial| LinkError::io("read this party's key", partial.error))?;
        let secret = random()?;
        self.update(|trust| {
            trust.invite(&secret, &options, Timestamp::now());
            Ok(())
        })?;
        Ok(Token(Contents { joiner: self.role().opposite(), fingerprint, secret, addresses }))
    }

    /// Stops trusting the peer of this name, and withdraws the invites of this name.
    pub fn revoke(&self, name: &str) -> Result<(), LinkError> {
        self.update(|trust| trust.revoke(name))
    }

    /// Replaces this party's key, and returns the new public one. The old key vouches for it, so each peer follows
    /// the next time that it connects.
    pub fn rotate(&self) -> Result<String, LinkError> {
        let folder = &self.0.folder;
        let held = folder.lock()?;
        held.replace(KEY, &read_key(folder, folder.read(KEY)?.as_deref(), self.role())?.successor()?)?;
        held.sync()?;
        Ok(self.public_key())
    }

    /// The last readable one, so that a damaged file does not stop a running party from sealing its work.
    pub(crate) fn identity(&self) -> Arc<Identity> {
        let Inner { folder, role, identity, .. } = &*self.0;
        let mut cached = identity.lock();
        let fresh = cached.refresh(folder, KEY, |bytes| read_key(folder, bytes, *role)?.identity());
        fresh.unwrap_or_else(|_| cached.last())
    }

    pub(crate) fn trust(&self) -> Result<Arc<Trust>, LinkError> {
        let folder = &self.0.folder;
        self.0.trust.lock().refresh(folder, TRUST, |bytes| read_trust(folder, bytes))
    }

    /// Applies a change to the stored trust, all or nothing. It runs twice when it changes something, so that the
    /// usual case, in which it does not, takes no lock and works on a full disk.
    pub(crate) fn update<T>(&self, change: impl Fn(&mut Trust) -> Result<T, LinkError>) -> Result<T, LinkError> {
        let attempt = || {
            let before = self.trust()?;
            let mut after = Trust::clone(&before);
            change(&mut after).map(|outcome| (outcome, (after != *before).then_some(after)))
        };
        if let (outcome, None) = attempt()? {
            return Ok(outcome);
        }
        let held = self.0.folder.lock()?;
        let (outcome, changed) = attempt()?;
        if let Some(trust) = changed {
            held.replace(TRUST, &trust)?;
            held.sync()?;
        }
        Ok(outcome)
    }

    /// [`Self::update`], off the async threads: it may wait for the lock and for the disk.
    pub(crate) async fn update_async<T: Send + 'static>(
        &self,
        change: impl Fn(&mut Trust) -> Result<T, LinkError> + Send + 'static,
    ) -> Result<T, LinkError> {
        let keyring = self.clone();
        let done = tokio::task::spawn_blocking(move || keyring.update(change)).await;
        done.map_err(|error| LinkError::io("update the keyring", error))?
    }

    pub(crate) async fn remember_listening(&self, bound: SocketAddr) -> Result<(), LinkError> {
        self.update_async(move |trust| {
            trust.listening = Some(bound);
            Ok(())
        })
        .await
    }

    pub(crate) fn local(&self) -> Option<Peer> {
        self.0.local.lock().clone()
    }

    pub(crate) fn set_local(&self, peer: Peer) {
        *self.0.local.lock() = Some(peer);
    }

    /// The co-located peer, if this is its key.
    pub(crate) fn recognise_local(&self, proven: &ProvenKey) -> Option<Peer> {
        let mut local = self.0.local.lock();
        local.as_mut().filter(|peer| proven.is_or_succeeds(&peer.key)).map(|peer| trust::follow(peer, proven))
    }
}

impl fmt::Debug for Keyring {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Keyring").field("role", &self.0.role).finish_non_exhaustive()
    }
}

fn read_key(folder: &Folder, bytes: Option<&[u8]>, role: Role) -> Result<KeyFile, LinkError> {
    let file: KeyFile = folder.parse(KEY, bytes.unwrap_or_default())?;
    if file.role != role {
        let message = format!("{} is a {}'s key, and a {role} needs its own", folder.path(KEY).display(), file.role);
        return Err(LinkError::new(Cause::WrongRole, message));
    }
    Ok(file)
}

fn read_trust(folder: &Folder, bytes: Option<&[u8]>) -> Result<Trust, LinkError> {
    bytes.map_or_else(|| Ok(Trust::default()), |bytes| folder.parse(TRUST, bytes).map(Trust::with_invite_names))
}

const KEY: &str = "key.json";
const TRUST: &str = "peers.json";
