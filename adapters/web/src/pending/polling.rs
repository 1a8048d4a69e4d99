//! Tells polling from an input's work, by what repeats.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use super::{MAX_TRACKED, WINDOW};

/// Digests that tell a request from those that are not repeats of it.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Source {
    /// A hash of the request's method and its URL without the query.
    pub(crate) address: u64,
    /// A hash of those, the query, the body and the place in the code, whatever time stamp defeats the cache.
    pub(crate) exact: u64,
    /// The same, whatever numbers it has.
    pub(crate) loose: u64,
    /// The same, whoever called the function that sends it.
    pub(crate) habit: u64,
}

#[derive(Default)]
pub(super) struct Polling {
    series: HashMap<u64, Series>,
    /// When each place in the code first set a timer since the last action or failure.
    first_set: HashMap<u64, Instant>,
    /// Since the last action. What follows a failure is a retry and not polling, the first few times.
    failures: u32,
}

struct Series {
    count: u32,
    last: Instant,
    /// After this long without another, it has stopped repeating.
    timeout: Duration,
}

impl Polling {
    pub(super) fn action_began(&mut self) {
        self.series.retain(|_, series| series.count >= 2);
    }

    pub(super) fn action_ended(&mut self) {
        (self.first_set, self.failures) = Default::default();
    }

    pub(super) fn failed(&mut self, source: Source) {
        self.failures += 1;
        if self.failures <= MOST_RETRIES {
            self.first_set.clear();
            self.series.retain(|digest, _| ![source.exact, source.loose].contains(digest));
        }
    }

    /// For how long this place in the code has been setting timers.
    pub(super) fn ticking_for(&mut self, source: u64, now: Instant) -> Duration {
        if self.first_set.len() >= MAX_TRACKED {
            self.first_set.clear();
        }
        now.duration_since(*self.first_set.entry(source).or_insert(now))
    }

    /// Counts a request. Gives its place among exact repeats, and among those that differ only in their numbers.
    pub(super) fn count(&mut self, source: Source, acting: bool, now: Instant) -> (u32, u32) {
        let exact = self.place_in_series(source.exact, acting, now);
        (exact, if source.loose == source.exact { exact } else { self.place_in_series(source.loose, acting, now) })
    }

    fn place_in_series(&mut self, digest: u64, acting: bool, now: Instant) -> u32 {
        if self.series.len() >= MAX_TRACKED {
            self.series.retain(|_, series| series.count >= 2 && now.duration_since(series.last) <= series.timeout);
        }
        let fresh = || Series { count: 0, last: now, timeout: Duration::MAX };
        let series = self.series.entry(digest).or_insert_with(fresh);
        let gap = now.duration_since(series.last);
        if gap > series.timeout {
            *series = fresh();
        }
        // What an action sends at once, or a burst of the same request, starts no series.
        if acting || (series.count > 0 && gap < BURST) {
            return series.count + u32::from(acting);
        }
        if series.count > 0 {
            series.timeout = gap * 3 + WINDOW;
        }
        (series.count, series.last) = (series.count.saturating_add(1), now);
        series.count
    }
}

const BURST: Duration = Duration::from_millis(3);
const MOST_RETRIES: u32 = 5;
