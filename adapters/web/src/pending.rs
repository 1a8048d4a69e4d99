//! Which page loads, requests and timers a task's actions started, whether they are still going, and which of the
//! inputs' writes failed. No clock, no I/O.
//!
//! Work belongs to an action when it begins soon after that action, or soon after other work of the action ended.
//! An input's work is followed to its end. That of a launch or a scroll is forgotten at the next action.

mod polling;
#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeMap, HashSet},
    time::{Duration, Instant},
};

use tapproof_screen::{FailedRequest, Request, RequestFailure, WorkKind};

use self::polling::Polling;
pub(crate) use self::polling::Source;

#[derive(Default)]
pub(crate) struct Pending {
    work: BTreeMap<String, Tracked>,
    /// While a primitive is being performed, everything that begins is its doing.
    acting: Option<Cause>,
    /// How many primitives have been begun.
    action: u64,
    /// When an input, or some of its work, last gave the page something to react to; and the same for other actions.
    last_input: Option<Instant>,
    last_other: Option<Instant>,
    polling: Polling,
    /// There has been an input since the app was launched.
    has_input: bool,
    input_timers: HashSet<u64>,
    /// The timers that the page set of its own accord before any input.
    early_timers: HashSet<u64>,
    /// The writes that the page sends with no input, by [`Source::habit`].
    habits: HashSet<u64>,
    /// Writes that the page gave up since the last read, by address. One that it sends anew was only superseded.
    aborted: Vec<(u64, FailedRequest)>,
    /// The long poll that was last answered, and when.
    long_poll: Option<(Source, Instant)>,
    /// The inputs' requests that ended before any read had listed them.
    unlisted: Vec<tapproof_screen::Work>,
    /// The failed writes of the last action, and how many of them reads have been given.
    failed_writes: (Vec<FailedRequest>, usize),
    /// The actions' reads that have failed since the screen was last read.
    failed_reads: Vec<FailedRequest>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Cause {
    Input,
    /// It starts the app, or a page of it, afresh.
    Launch,
    Other,
}

/// What `timers.js` says of a timer that the page has set.
#[derive(Clone, Copy)]
pub(crate) struct Timer {
    pub(crate) id: u64,
    /// The timer whose callback set it.
    pub(crate) parent: Option<u64>,
    pub(crate) delay: Duration,
    /// Its place in the code.
    pub(crate) source: u64,
}

/// What a stack says of the code that is running. `timers.js` names the frames.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Caller {
    #[default]
    Unknown,
    Timer(u64),
    /// An interval, or a timer that keeps setting itself.
    Loop,
}

#[derive(Clone, Default)]
pub(crate) struct Work {
    pub(crate) shown: tapproof_screen::Work,
    /// The frame or session with whose document it ends.
    pub(crate) owner: String,
    pub(crate) loader: String,
    /// Set where the browser may never report an end.
    pub(crate) expires: Option<Instant>,
    /// From then on it is in the background: what is left of it is pictures, or a stream.
    pub(crate) fades: Option<Instant>,
    pub(crate) source: Option<Source>,
    pub(crate) caller: Caller,
    pub(crate) own_site: bool,
}

struct Tracked {
    work: Work,
    /// `None` if no action is waiting for this work.
    cause: Option<Cause>,
    action: u64,
    began: Instant,
    /// The bytes still to come, where they are being counted.
    body: Option<u64>,
    /// It is a write whose failure is laid at an input's door, whether or not it is waited for.
    is_blamed: bool,
    is_long_poll: bool,
    is_answered: bool,
    is_listed: bool,
}

impl Pending {
    pub(crate) fn action_began(&mut self, cause: Cause) {
        self.polling.action_began();
        self.has_input = cause == Cause::Input || (self.has_input && cause != Cause::Launch);
        (self.acting, self.action) = (Some(cause), self.action + 1);
        self.failed_writes.0.drain(..std::mem::take(&mut self.failed_writes.1));
    }

    /// After an action that was refused, the last action is still the one before it.
    pub(crate) fn action_ended(&mut self, happened: bool, now: Instant) {
        let (Some(cause), action) = (self.acting.take(), self.action) else { return };
        if !happened {
            self.action -= 1;
            return;
        }
        for earlier in self.work.values_mut().filter(|own| own.action < action) {
            earlier.cause.take_if(|cause| *cause != Cause::Input);
        }
        self.polling.action_ended();
        (self.last_input, self.last_other) = (None, None);
        self.note(Some(cause), now);
    }

    pub(crate) fn begin(&mut self, id: &str, work: Work, now: Instant) {
        self.expire(now);
        let is_write = work.shown.is_write();
        let is_long_poll = work.source.zip(self.long_poll).is_some_and(|(own, (last, answered))| {
            let is_same = if is_write { own.loose == last.loose } else { own.address == last.address };
            is_same && now.duration_since(answered) <= JUST_AFTER
        });
        let (exact, loose) = work.source.map_or((0, 0), |own| self.polling.count(own, self.acting.is_some(), now));
        let chained = self.cause_of(&work, now);
        let is_blamed = is_write && self.blames_input(&work, chained == Some(Cause::Input), exact >= 3);
        let cause = match (is_blamed, chained) {
            // An input's handler may well send the very write that the page also sends by itself.
            (true, Some(Cause::Input)) if self.acting.is_some() => chained,
            _ if is_long_poll || exact >= 3 => None,
            // A batch of writes differs only in its numbers, and so do pages that are fetched in turn.
            (true, Some(Cause::Input)) => chained,
            (true, _) => (loose < 3).then_some(Cause::Input),
            (false, Some(Cause::Input)) if is_write => None,
            (false, _) => chained.filter(|_| loose < 10),
        };
        let cause = self.work.get(id).and_then(|known| known.cause).filter(|known| *known == Cause::Input).or(cause);
        if let Some(source) = work.source.filter(|_| is_write) {
            self.aborted.retain(|(address, _)| *address != source.address);
        }
        if let Some(tracked) = self.track(id, work, cause, now) {
            (tracked.is_blamed, tracked.is_long_poll) = (is_blamed, is_long_poll);
        }
    }

    /// After an input, each write to the app's own site is an input's, however long the way from one to the other,
    /// unless the page also sends it by itself.
    fn blames_input(&mut self, work: &Work, is_chained: bool, repeats: bool) -> bool {
        let habit = work.source.unwrap_or_default().habit;
        if !self.has_input || matches!(work.caller, Caller::Timer(id) if self.early_timers.contains(&id)) {
            remember(&mut self.habits, habit);
            return false;
        }
        let is_handler = is_chained && !repeats && (self.acting.is_some() || work.caller != Caller::Unknown);
        is_handler || ((is_chained || work.own_site) && !self.habits.contains(&habit))
    }

    /// A timer is an input's if the input, or its work, has only just run the page's code.
    pub(crate) fn timer_set(&mut self, Timer { id, parent, delay, source }: Timer, owner: &str, now: Instant) {
        self.expire(now);
        if !self.has_input && parent.is_none() {
            remember(&mut self.early_timers, id);
        }
        let follows_load = self.load_cause(owner) == Some(Cause::Input);
        let follows_input = || self.is_after_input(now, JUST_AFTER) || follows_load;
        if !parent.map_or_else(follows_input, |parent| self.input_timers.contains(&parent)) {
            return;
        }
        let ticking = if self.acting.is_some() { Duration::ZERO } else { self.polling.ticking_for(source, now) };
        if !ticking.is_zero() && ticking.saturating_add(delay) > LONGEST_TICKING {
            return;
        }
        remember(&mut self.input_timers, id);
        if delay > LONGEST_TIMER {
            return;
        }
        let lingering = ticking + delay > WINDOW || follows_load;
        let work = Work {
            shown: tapproof_screen::Work {
                kind: WorkKind::Timer,
                lingering,
                ..tapproof_screen::Work::named("a timer")
            },
            owner: owner.to_owned(),
            // A tab that is not in front has its timers held back.
            expires: Some(now + delay + STALLED),
            ..Work::default()
        };
        self.track(&format!("timer {id}"), work, Some(Cause::Input), now);
    }

    /// Says whether it was being waited for.
    pub(crate) fn timer_ended(&mut self, id: u64, has_fired: bool, now: Instant) -> bool {
        let was_awaited = self.work.remove(&format!("timer {id}")).is_some();
        self.note((was_awaited && has_fired).then_some(Cause::Input), now);
        was_awaited
    }

    /// The head of a response has come. `may_stream` says that its body has no known length.
    pub(crate) fn answered(&mut self, id: &str, status: u16, may_stream: bool, now: Instant) {
        if status >= 400 {
            self.fail(id, RequestFailure::Status(status), false);
        }
        let Some(tracked) = self.work.get_mut(id) else { return };
        tracked.is_answered = true;
        tracked.work.fades = tracked.work.fades.or(may_stream.then(|| now + FADES_AFTER));
        let cause = tracked.cause;
        self.note(cause, now);
    }

    /// A request has failed, or is about to be told so. `page_left` says that its page was on its way out by then.
    pub(crate) fn fail(&mut self, id: &str, failure: RequestFailure, page_left: bool) {
        let Some(tracked) = self.work.get_mut(id).filter(|own| !own.is_answered) else { return };
        tracked.is_answered = true;
        let source = tracked.work.source.unwrap_or_default();
        if tracked.cause.is_some() && matches!(failure, RequestFailure::Status(500..) | RequestFailure::Network(_)) {
            self.polling.failed(source);
        }
        let Some(request) = tracked.work.shown.request.clone() else { return };
        let write = FailedRequest { request, failure, own_site: tracked.work.own_site, page_left };
        if !tracked.work.shown.is_write() {
            let matters =
                tracked.cause.is_some() && !tracked.work.shown.background && write.failure != RequestFailure::Aborted;
            return self.failed_reads.extend((matters && self.failed_reads.len() < MAX_SHOWN).then_some(write));
        }
        if !tracked.is_blamed {
            return;
        }
        if write.failure == RequestFailure::Aborted && !page_left {
            return self.aborted.push((source.address, write));
        }
        self.report(write);
    }

    /// Whether an input's write has yet to be answered, which leaving its page would cut off.
    pub(crate) fn is_writing(&self, except: &str) -> bool {
        let is_open = |own: &Tracked| own.cause == Some(Cause::Input) && own.work.shown.is_write() && !own.is_answered;
        self.work.iter().any(|(id, own)| id != except && own.work.own_site && is_open(own))
    }

    fn report(&mut self, write: FailedRequest) {
        // A service worker passes on the refusal that it got.
        if !self.failed_writes.0.contains(&write) && self.failed_writes.0.len() < MAX_TRACKED {
            self.failed_writes.0.push(write);
        }
    }

    pub(crate) fn end(&mut self, id: &str, now: Instant) {
        let Some(tracked) = self.work.remove(id) else { return };
        let was_held = tracked.action < self.action && now.duration_since(tracked.began) >= LONG_POLL;
        if tracked.cause.is_none() && (was_held || tracked.is_long_poll) {
            self.long_poll = tracked.work.source.map(|source| (source, now));
        }
        let is_news = tracked.cause == Some(Cause::Input) && !tracked.is_listed && !tracked.work.shown.background;
        if is_news && tracked.work.shown.kind == WorkKind::Request && self.unlisted.len() < MAX_SHOWN {
            self.unlisted.push(tapproof_screen::Work { kind: WorkKind::Answer, ..tracked.work.shown });
        }
        self.note(tracked.cause, now);
    }

    /// For a request whose end may go unreported: it ends with its last byte, or when its bytes stop coming.
    pub(crate) fn count_body(&mut self, id: &str, length: Option<u64>, now: Instant) {
        if length == Some(0) {
            self.end(id, now);
        } else if let Some(tracked) = self.work.get_mut(id) {
            tracked.body = Some(length.unwrap_or(u64::MAX));
        }
    }

    pub(crate) fn received(&mut self, id: &str, bytes: u64, now: Instant) {
        let Some(Tracked { body: Some(left), work, .. }) = self.work.get_mut(id) else { return };
        *left = left.saturating_sub(bytes);
        work.expires = Some(now + STALLED);
        if *left == 0 {
            self.end(id, now);
        }
    }

    /// A redirect may turn a write into a read.
    pub(crate) fn redirected(&mut self, id: &str, request: Request) {
        if let Some(tracked) = self.work.get_mut(id) {
            tracked.work.shown.request = Some(request);
        }
    }

    /// Ends the work of a document that is gone, sparing that of the one which `loader` brought.
    pub(crate) fn abandon(&mut self, owner: &str, loader: Option<&str>) {
        let is_gone = |own: &Tracked| own.work.owner == owner && Some(own.work.loader.as_str()) != loader;
        let gone: Vec<String> = self.work.iter().filter(|(_, own)| is_gone(own)).map(|(id, _)| id.clone()).collect();
        for id in gone {
            self.fail(&id, RequestFailure::Aborted, true);
            self.work.remove(&id);
        }
    }

    /// Whether this write is an input's, or may turn out to be once the page has announced it.
    pub(crate) fn may_be_blamed(&self, id: &str) -> bool {
        self.work.get(id).map_or(self.has_input, |own| own.is_blamed)
    }

    /// Whether the code that is running now was set going by an input.
    pub(crate) fn is_input(&self, caller: Caller, now: Instant) -> bool {
        match caller {
            Caller::Unknown => self.is_after_input(now, WINDOW),
            Caller::Timer(id) => self.input_timers.contains(&id),
            Caller::Loop => false,
        }
    }

    /// What is going as a read begins, and what has come and gone since the last one.
    pub(crate) fn read_began(&mut self, now: Instant) -> Vec<tapproof_screen::Work> {
        let unlisted = std::mem::take(&mut self.unlisted).into_iter();
        unlisted.map(|work| tapproof_screen::Work { lingering: true, ..work }).chain(self.going(now)).collect()
    }

    /// The work that a read reports. What ended while the page was being read may not have shown in it.
    pub(crate) fn read_ended(
        &mut self,
        before: Vec<tapproof_screen::Work>,
        now: Instant,
    ) -> Vec<tapproof_screen::Work> {
        let mut work = self.going(now);
        let answer = |ended: tapproof_screen::Work| match ended.kind {
            WorkKind::Request | WorkKind::Answer => tapproof_screen::Work { kind: WorkKind::Answer, ..ended },
            WorkKind::Timer => ended,
        };
        let ended: Vec<_> = before.into_iter().filter(|earlier| !work.contains(earlier)).map(answer).collect();
        work.extend(ended.into_iter().chain(std::mem::take(&mut self.unlisted)));
        work
    }

    pub(crate) fn take_failed_writes(&mut self) -> Vec<FailedRequest> {
        std::mem::take(&mut self.aborted).into_iter().for_each(|(_, write)| self.report(write));
        let (all, given) = &mut self.failed_writes;
        let first = std::mem::replace(given, all.len());
        all[first..].to_vec()
    }

    pub(crate) fn take_failed_reads(&mut self) -> Vec<FailedRequest> {
        std::mem::take(&mut self.failed_reads)
    }

    fn going(&mut self, now: Instant) -> Vec<tapproof_screen::Work> {
        self.expire(now);
        let unanswered = self.work.values().filter(|own| own.cause.is_none() && !own.is_answered);
        let held: Vec<&Request> = unanswered.filter_map(|own| own.work.shown.request.as_ref()).collect();
        let show = |Tracked { work, cause, action, .. }: &Tracked| {
            // A server that is still holding back the same read from before the input is being long-polled.
            let is_twin = !work.shown.is_write() && work.shown.request.as_ref().is_some_and(|own| held.contains(&own));
            let has_faded = work.fades.is_some_and(|from| now >= from);
            tapproof_screen::Work {
                background: work.shown.background || *cause != Some(Cause::Input) || is_twin || has_faded,
                lingering: work.shown.lingering || *action < self.action,
                ..work.shown.clone()
            }
        };
        let mut going: Vec<tapproof_screen::Work> =
            self.work.values().filter(|own| own.cause.is_some()).map(show).collect();
        let rank =
            |work: &tapproof_screen::Work| (work.background, work.lingering, work.name != PAGE_LOAD, work.name.clone());
        going.sort_by_cached_key(rank);
        going.dedup();
        if let Some(next) = going.get(MAX_SHOWN).cloned() {
            going.truncate(MAX_SHOWN);
            going.push(tapproof_screen::Work { name: "further requests".to_owned(), request: None, ..next });
        }
        self.work.values_mut().for_each(|own| own.is_listed = true);
        going
    }

    fn cause_of(&self, work: &Work, now: Instant) -> Option<Cause> {
        if self.is_input(work.caller, now) {
            return Some(Cause::Input);
        }
        let is_other =
            self.acting.is_some_and(|cause| cause != Cause::Input) || is_within(self.last_other, now, WINDOW);
        let of_load =
            self.load_cause(&work.owner).filter(|cause| work.caller == Caller::Unknown || *cause != Cause::Input);
        of_load.or(is_other.then_some(Cause::Other)).filter(|_| work.caller != Caller::Loop)
    }

    /// What started the load of this frame, while that is going.
    fn load_cause(&self, frame: &str) -> Option<Cause> {
        self.work.get(frame)?.cause
    }

    fn is_after_input(&self, now: Instant, window: Duration) -> bool {
        self.acting.map_or_else(|| is_within(self.last_input, now, window), |cause| cause == Cause::Input)
    }

    fn note(&mut self, cause: Option<Cause>, at: Instant) {
        match cause {
            Some(Cause::Input) => self.last_input = self.last_input.max(Some(at)),
            Some(Cause::Launch | Cause::Other) => self.last_other = self.last_other.max(Some(at)),
            None => {}
        }
    }

    fn track(&mut self, id: &str, work: Work, cause: Option<Cause>, now: Instant) -> Option<&mut Tracked> {
        if self.work.len() >= MAX_TRACKED {
            self.work.retain(|_, own| own.cause.is_some());
        }
        let tracked = Tracked {
            work,
            cause,
            action: self.action,
            began: now,
            body: None,
            is_blamed: false,
            is_long_poll: false,
            is_answered: false,
            is_listed: false,
        };
        (self.work.len() < MAX_TRACKED).then(|| self.work.entry(id.to_owned()).insert_entry(tracked).into_mut())
    }

    fn expire(&mut self, now: Instant) {
        let ended: Vec<_> = self.work.extract_if(.., |_, own| own.work.expires.is_some_and(|end| end <= now)).collect();
        for (_, Tracked { work, cause, .. }) in ended {
            self.note(cause, work.expires.unwrap_or(now));
        }
    }
}

fn remember(set: &mut HashSet<u64>, item: u64) {
    if set.len() >= MAX_TRACKED {
        set.clear();
    }
    set.insert(item);
}

fn is_within(since: Option<Instant>, now: Instant, window: Duration) -> bool {
    since.is_some_and(|since| now.duration_since(since) <= window)
}

pub(crate) const PAGE_LOAD: &str = "page load";
/// After a document or the head of a response has come, how long the rest of it is still an input's work.
pub(crate) const FADES_AFTER: Duration = Duration::from_secs(2);
const LONGEST_TIMER: Duration = Duration::from_secs(2);
/// A place in the code that has been setting timers for longer is a clock or a poll.
const LONGEST_TICKING: Duration = Duration::from_secs(3);
const WINDOW: Duration = Duration::from_millis(500);
const JUST_AFTER: Duration = Duration::from_millis(250);
/// A request from before the last action that is answered only after this long was being held back on purpose.
const LONG_POLL: Duration = Duration::from_secs(1);
const STALLED: Duration = Duration::from_secs(3);
const MAX_TRACKED: usize = 2000;
const MAX_SHOWN: usize = 32;
