//! Which page loads and requests the last action started, and whether they are still going. No clock, no I/O.
//!
//! Work belongs to an action when it begins soon after that action, or soon after other work of the action ended.
//! A request that keeps coming from one place in the page's code is polling, and belongs to no action.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    time::{Duration, Instant},
};

#[derive(Default)]
pub(crate) struct Pending {
    work: BTreeMap<String, Work>,
    /// While a primitive is being performed, everything that begins is its doing.
    acting: bool,
    /// The work that was going when it began.
    earlier: HashSet<String>,
    last_cause: Option<Instant>,
    repeats: HashMap<u64, Repeat>,
}

#[derive(Clone, Default)]
pub(crate) struct Work {
    /// As a screen shows it.
    pub(crate) name: String,
    /// The frame or session with whose document it ends.
    pub(crate) owner: String,
    pub(crate) loader: String,
    /// Set where the browser may never report an end.
    pub(crate) expires: Option<Instant>,
    /// The bytes still to come, where they are being counted.
    pub(crate) body: Option<u64>,
    /// Tells apart requests that are not repeats of each other.
    pub(crate) source: Option<u64>,
}

struct Repeat {
    count: u32,
    failures: u32,
    last: Instant,
    /// After this long without another, it has stopped repeating.
    patience: Duration,
}

impl Pending {
    pub(crate) fn action_began(&mut self) {
        self.earlier = self.work.keys().cloned().collect();
        self.repeats.retain(|_, repeat| repeat.count >= 2);
        self.acting = true;
    }

    /// After an action that was refused, the last action is still the one before it.
    pub(crate) fn action_ended(&mut self, happened: bool, now: Instant) {
        self.acting = false;
        let earlier = std::mem::take(&mut self.earlier);
        if happened {
            self.work.retain(|id, _| !earlier.contains(id));
            self.last_cause = Some(now);
        }
    }

    pub(crate) fn begin(&mut self, id: &str, work: Work, now: Instant) {
        self.expire(now);
        let is_polling = work.source.is_some_and(|source| self.repeats(source, now));
        let is_caused = self.acting || self.last_cause.is_some_and(|cause| now.duration_since(cause) <= WINDOW);
        let follows_load = self.work.values().any(|other| other.name == PAGE_LOAD && other.owner == work.owner);
        let is_ours = self.work.contains_key(id) || ((is_caused || follows_load) && !is_polling);
        if is_ours && self.work.len() < MAX_TRACKED {
            self.earlier.remove(id);
            self.work.insert(id.to_owned(), work);
        }
    }

    /// A short timer that an input set. The request that it may send is then the action's too.
    pub(crate) fn timer(&mut self, delay: Duration, now: Instant) {
        let expires = self.work.get(TIMER).and_then(|work| work.expires).max(Some(now + delay.min(WINDOW)));
        self.begin(TIMER, Work { name: TIMER.to_owned(), expires, ..Work::default() }, now);
    }

    pub(crate) fn end(&mut self, id: &str, now: Instant) {
        if self.work.remove(id).is_some() {
            self.last_cause = Some(now);
        }
    }

    /// What follows a failure is a retry and not polling, the first few times.
    pub(crate) fn failed(&mut self, id: &str) {
        let repeat = self.work.get(id).and_then(|work| self.repeats.get_mut(&work.source?));
        if let Some(repeat) = repeat.filter(|repeat| repeat.failures < MOST_RETRIES) {
            (repeat.count, repeat.failures) = (0, repeat.failures + 1);
        }
    }

    /// For a request whose end may go unreported: it ends with its last byte, or when its bytes stop coming.
    pub(crate) fn count_body(&mut self, id: &str, length: Option<u64>, now: Instant) {
        if length == Some(0) {
            self.end(id, now);
        } else if let Some(work) = self.work.get_mut(id) {
            work.body = Some(length.unwrap_or(u64::MAX));
        }
    }

    pub(crate) fn received(&mut self, id: &str, bytes: u64, now: Instant) {
        if let Some(Work { body: Some(left), expires, .. }) = self.work.get_mut(id) {
            *left = left.saturating_sub(bytes);
            *expires = Some(if *left == 0 { now } else { now + STALLED });
        }
    }

    /// Ends the work of a document that is gone, sparing that of the one which `loader` brought.
    pub(crate) fn abandon(&mut self, owner: &str, loader: Option<&str>) {
        self.work.retain(|_, work| work.owner != owner || Some(work.loader.as_str()) == loader);
    }

    pub(crate) fn names(&self, now: Instant) -> Vec<String> {
        let going = self.work.values().filter(|work| work.expires.is_none_or(|end| now < end));
        let mut names: Vec<String> = going.map(|work| work.name.clone()).collect();
        names.sort_by(|a, b| (a != PAGE_LOAD, a).cmp(&(b != PAGE_LOAD, b)));
        names.dedup();
        names.truncate(MAX_SHOWN);
        names
    }

    fn expire(&mut self, now: Instant) {
        let ends = self.work.values().filter_map(|work| work.expires.filter(|&end| end <= now));
        self.last_cause = self.last_cause.max(ends.max());
        self.work.retain(|_, work| work.expires.is_none_or(|end| now < end));
    }

    /// Counts a request, and says whether it is at least the third of a series.
    fn repeats(&mut self, source: u64, now: Instant) -> bool {
        if self.repeats.len() >= MAX_TRACKED {
            self.repeats.retain(|_, repeat| repeat.count >= 2 && now.duration_since(repeat.last) <= repeat.patience);
        }
        let fresh = || Repeat { count: 0, failures: 0, last: now, patience: Duration::MAX };
        let repeat = self.repeats.entry(source).or_insert_with(fresh);
        let gap = now.duration_since(repeat.last);
        if gap > repeat.patience {
            *repeat = fresh();
        }
        // What an action sends at once, or a burst of the same request, starts no series.
        if self.acting || (repeat.count > 0 && gap < BURST) {
            return repeat.count >= 2 + u32::from(!self.acting);
        }
        if repeat.count > 0 {
            repeat.patience = gap * 3 + WINDOW;
        }
        (repeat.count, repeat.last) = (repeat.count.saturating_add(1), now);
        repeat.count >= 3
    }
}

pub(crate) const PAGE_LOAD: &str = "page load";
const TIMER: &str = "a timer";
const WINDOW: Duration = Duration::from_millis(500);
const STALLED: Duration = Duration::from_secs(3);
const BURST: Duration = Duration::from_millis(3);
const MOST_RETRIES: u32 = 5;
const MAX_TRACKED: usize = 2000;
const MAX_SHOWN: usize = 8;

#[cfg(test)]
mod tests {
    use super::*;

    struct Story(Pending, Instant);

    impl Story {
        fn new() -> Self {
            Self(Pending::default(), Instant::now())
        }

        fn wait(&mut self, millis: u64) -> &mut Self {
            self.1 += Duration::from_millis(millis);
            self
        }

        fn tap(&mut self) -> &mut Self {
            self.0.action_began();
            self.0.action_ended(true, self.1);
            self
        }

        fn ask(&mut self, name: &str, source: u64) -> &mut Self {
            self.0.begin(name, Work { name: name.to_owned(), source: Some(source), ..Work::default() }, self.1);
            self
        }

        fn answer(&mut self, name: &str) -> &mut Self {
            self.0.end(name, self.1);
            self
        }

        fn pending(&self) -> Vec<String> {
            self.0.names(self.1)
        }
    }

    #[test]
    fn only_what_begins_soon_after_the_action_is_its_work() {
        assert_eq!(
            Story::new().tap().ask("old", 1).tap().wait(400).ask("soon", 2).wait(200).ask("late", 3).pending(),
            ["soon"]
        );
    }

    #[test]
    fn work_that_follows_work_is_pending_too() {
        assert_eq!(
            Story::new().tap().ask("save", 1).wait(3000).answer("save").wait(100).ask("list", 2).pending(),
            ["list"]
        );
    }

    #[test]
    fn a_debounced_request_is_waited_for_from_its_timer_on() {
        let mut story = Story::new();
        story.tap();
        story.0.timer(Duration::from_millis(500), story.1);
        story.0.timer(Duration::from_millis(100), story.1);
        assert_eq!(story.wait(400).pending(), [TIMER]);
        assert_eq!(story.wait(200).ask("save", 1).pending(), ["save"]);
    }

    #[test]
    fn retries_are_not_polling_until_they_go_on_for_ever() {
        let mut story = Story::new();
        story.tap();
        let mut is_awaited = || {
            let pending = story.wait(100).ask("save", 1).pending();
            story.0.failed("save");
            story.answer("save");
            !pending.is_empty()
        };
        assert_eq!((0..20).filter(|_| is_awaited()).count(), 7);
    }

    #[test]
    fn a_third_repeat_is_polling() {
        let mut story = Story::new();
        assert_eq!(story.tap().ask("poll", 1).wait(100).answer("poll").ask("poll", 1).pending(), ["poll"]);
        assert!(story.wait(100).answer("poll").ask("poll", 1).pending().is_empty());
    }

    #[test]
    fn what_was_already_repeating_is_polling_until_it_stops() {
        let mut story = Story::new();
        assert!(story.ask("poll", 1).wait(300).ask("poll", 1).tap().wait(300).ask("poll", 1).pending().is_empty());
        assert_eq!(story.wait(5000).tap().ask("poll", 1).pending(), ["poll"]);
    }

    #[test]
    fn the_same_request_after_each_of_several_taps_is_not_polling() {
        let mut story = Story::new();
        for _ in 0..4 {
            assert_eq!(story.tap().wait(50).ask("add", 1).pending(), ["add"]);
        }
    }
}
