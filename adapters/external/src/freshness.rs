//! Whether an observation is a new read of the right device, as far as its own stamps can tell.

use std::{
    collections::{HashSet, VecDeque},
    hash::{BuildHasher, RandomState},
    time::Duration,
};

use jiff::{SignedDuration, Timestamp};
use tapproof_screen::text::quote;

use crate::{
    connection::Breach,
    message::{Device, Observation},
};

pub(crate) struct Freshness {
    skew: SignedDuration,
    hasher: RandomState,
    /// The hashes of the latest ids, which may be of any length. Older observations fail by their time.
    seen: HashSet<u64>,
    order: VecDeque<u64>,
}

impl Freshness {
    pub(crate) fn new(skew: Duration) -> Self {
        let skew = skew.try_into().unwrap_or(SignedDuration::MAX);
        Self { skew, hasher: RandomState::new(), seen: HashSet::new(), order: VecDeque::new() }
    }

    /// `asked` and `answered` are on this host's clock.
    pub(crate) fn check(
        &mut self,
        seen: &Observation,
        device: &Device,
        (asked, answered): (Timestamp, Timestamp),
    ) -> Result<(), Breach> {
        // Some adapters give whole seconds; and the host's clock may have been set back in between.
        let grain = if seen.captured_at.subsec_nanosecond() == 0 { SECOND } else { MILLISECOND };
        let slack = self.skew.saturating_add(grain);
        let age = asked.min(answered).duration_since(seen.captured_at);
        let lead = seen.captured_at.duration_since(asked.max(answered));
        Err(Breach(if let Some(other) = seen.device_id.as_ref().filter(|id| **id != device.id) {
            format!("sent an observation of the device {}, not of {}", quote(other), quote(&device.id))
        } else if seen.platform != device.platform {
            format!("sent an observation of the platform {}, not of {}", quote(&seen.platform), quote(&device.platform))
        } else if !self.is_new(&seen.id) {
            format!("replayed the observation {}", quote(&seen.id))
        } else if age > slack {
            format!("sent a stale observation, captured {:.1} s before it was asked for", age.as_secs_f64())
        } else if lead > slack {
            format!("sent an observation dated {:.1} s in the future", lead.as_secs_f64())
        } else {
            return Ok(());
        }))
    }

    fn is_new(&mut self, id: &str) -> bool {
        if self.order.len() == REMEMBERED
            && let Some(oldest) = self.order.pop_front()
        {
            self.seen.remove(&oldest);
        }
        let hash = self.hasher.hash_one(id);
        self.order.push_back(hash);
        self.seen.insert(hash)
    }
}

const REMEMBERED: usize = 10_000;
const SECOND: SignedDuration = SignedDuration::from_secs(1);
const MILLISECOND: SignedDuration = SignedDuration::from_millis(1);
