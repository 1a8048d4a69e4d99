//! Who holds a device. These are plain decisions: time comes in as an argument, and nothing here touches a device.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tapproof_link::{Keyring, LOCAL, Peer};
use tapproof_types::{
    error::{Code, Error},
    ids::{Epoch, LeaseId},
};
use tokio::time::Instant;

/// A controller, as the holder of a lease or the owner of a spooled segment.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Controller {
    pub name: String,
    key: String,
}

/// One device's lease, if it has one.
#[derive(Debug, Default)]
pub(crate) struct LeaseState(Option<Lease>);

#[derive(Debug)]
pub(crate) struct Lease {
    pub id: LeaseId,
    pub controller: Controller,
    /// Whom the controller took it for.
    pub holder: String,
    epoch: Epoch,
    /// The link over which it was last asked for.
    link: u64,
    ttl: Duration,
    deadline: Instant,
    /// While a segment runs the lease cannot expire, however long a step takes; the segment's budget bounds it.
    running: bool,
    /// Whether the lease ends when the running segment does.
    released: bool,
}

/// A request for a lease.
pub(crate) struct Application {
    pub id: LeaseId,
    pub holder: String,
    pub ttl: Duration,
    /// The link that it came over. Later links have higher numbers.
    pub link: u64,
}

impl Controller {
    pub(crate) fn of(peer: &Peer) -> Self {
        Self { name: peer.name.clone(), key: peer.key.clone() }
    }

    /// The node itself, which is no peer.
    pub(crate) fn nobody() -> Self {
        Self { name: String::new(), key: String::new() }
    }

    /// Compares keys, so that a new controller which is given a revoked one's name inherits nothing.
    pub(crate) fn is(&self, peer: &Peer) -> bool {
        self.key == peer.key || peer.former_keys.contains(&self.key)
    }

    /// Whether it may still connect. A keyring that cannot be read rules out nobody.
    pub(crate) fn is_paired(&self, keyring: &Keyring) -> bool {
        self.name == LOCAL || keyring.peers().map_or(true, |peers| peers.iter().any(|peer| self.is(peer)))
    }
}

impl LeaseState {
    pub(crate) fn current(&self, now: Instant) -> Option<&Lease> {
        self.0.as_ref().filter(|lease| lease.running || now < lease.deadline)
    }

    /// The lease with this id, if this controller holds it.
    pub(crate) fn held(&mut self, id: &LeaseId, peer: &Peer, now: Instant) -> Option<&mut Lease> {
        self.current(now).filter(|lease| lease.id == *id && lease.controller.is(peer))?;
        self.0.as_mut()
    }

    /// Renews this lease, or takes the device if it is free and `admit` gives an epoch.
    pub(crate) fn take(
        &mut self,
        Application { id, holder, ttl, link }: Application,
        peer: &Peer,
        now: Instant,
        admit: impl FnOnce() -> Result<Epoch, Error>,
    ) -> Result<Epoch, Error> {
        let ttl = ttl.min(LONGEST);
        if let Some(lease) = self.held(&id, peer, now).filter(|lease| !lease.released) {
            (lease.ttl, lease.deadline, lease.holder, lease.link) = (ttl, now + ttl, holder, link);
            return Ok(lease.epoch);
        }
        // A controller keeps one lease on a device. If it comes back and asks for another, it has lost the first in a
        // restart. On one link, the request might only have been overtaken.
        let is_forgotten = |lease: &Lease| lease.controller.is(peer) && lease.link < link && !lease.running;
        if let Some(other) = self.current(now).filter(|lease| !is_forgotten(lease)) {
            return Err(other.busy());
        }
        let (controller, epoch) = (Controller::of(peer), admit()?);
        self.0 = Some(Lease {
            id,
            controller,
            holder,
            epoch,
            link,
            ttl,
            deadline: now + ttl,
            running: false,
            released: false,
        });
        Ok(epoch)
    }

    /// Marks a segment as running.
    pub(crate) fn start(&mut self, id: &LeaseId, epoch: Epoch, peer: &Peer, now: Instant) -> Result<(), Error> {
        match self.held(id, peer, now).filter(|lease| lease.epoch == epoch) {
            Some(lease) if lease.running => Err(lease.busy()),
            Some(lease) => {
                lease.running = true;
                Ok(())
            }
            None => Err(lapsed()),
        }
    }

    /// `release` ends the lease with the segment.
    pub(crate) fn finish(&mut self, now: Instant, release: bool) {
        if let Some(lease) = &mut self.0 {
            (lease.running, lease.deadline) = (false, now + lease.ttl);
        }
        self.0.take_if(|lease| release || lease.released);
    }

    /// Frees the device, at once or when the running segment has stopped.
    pub(crate) fn release(&mut self, id: &LeaseId, peer: &Peer, now: Instant) {
        let Some(lease) = self.held(id, peer, now) else { return };
        lease.released = true;
        self.0.take_if(|lease| !lease.running);
    }
}

impl Lease {
    pub(crate) fn held_by(&self) -> String {
        format!("held by {} for {}", self.controller.name, self.holder)
    }

    pub(crate) fn busy(&self) -> Error {
        Error::new(Code::DeviceBusy, format!("the device is {}", self.held_by()))
    }
}

pub(crate) fn lapsed() -> Error {
    Error::new(Code::DeviceUnavailable, "the lease has lapsed, or the node restarted since it was granted")
}

/// A controller that vanishes cannot keep a device for longer than this.
const LONGEST: Duration = Duration::from_secs(24 * 3600);
