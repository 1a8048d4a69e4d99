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

use tapproof_model::screen::{self, FailedWrite, Request, WorkKind, WriteFailure};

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
    input_timers: HashSet<u64>,
    /// The addresses of writes that the page has sent with no input.
    unasked: HashSet<u64>,
    /// The long poll that was last answered, and when.
    long_poll: Option<(Source, Instant)>,
    /// The inputs' requests that ended before any read had listed them.
    unlisted: Vec<screen::Work>,
    /// Those of the last action, and how many of them reads have been given.
    failed_writes: (Vec<FailedWrite>, usize),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Cause {
    Input,
    Other,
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
    pub(crate) shown: screen::Work,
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
    /// Nothing for what no action is waiting for.
    cause: Option<Cause>,
    action: u64,
    began: Instant,
    /// The bytes still to come, where they are being counted.
    body: Option<u64>,
    is_long_poll: bool,
    is_answered: bool,
    is_listed: bool,
}

impl Pending {
    pub(crate) fn action_began(&mut self, cause: Cause) {
        self.polling.action_began();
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
            earlier.cause.take_if(|cause| *cause == Cause::Other);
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
        let repeats = work.source.is_some_and(|source| self.polling.repeats(source, self.acting.is_some(), now));
        // An input's handler may well send the very write that the page also sends by itself.
        let is_handler = is_write && self.acting == Some(Cause::Input) && work.caller == Caller::Unknown;
        let cause = self.cause_of(&work, now).filter(|_| is_handler || !(repeats || is_long_poll));
        let cause = self.work.get(id).and_then(|known| known.cause).filter(|known| *known == Cause::Input).or(cause);
        if let Some(source) = work.source.filter(|_| is_write && cause != Some(Cause::Input)) {
            self.unasked.extend((self.unasked.len() < MAX_TRACKED).then_some(source.address));
        }
        if let Some(tracked) = self.track(id, work, cause, now) {
            tracked.is_long_poll = is_long_poll;
        }
    }

    /// A timer that the page has set. It is an input's if the input, or its work, has only just run the page's code.
    pub(crate) fn timer_set(&mut self, id: u64, delay: Duration, source: u64, owner: &str, now: Instant) {
        self.expire(now);
        let follows_load = self.load_cause(owner) == Some(Cause::Input);
        let follows_input = self.is_after_input(now, JUST_AFTER) || follows_load;
        if !follows_input || (self.acting.is_none() && self.polling.has_fired(source)) {
            return;
        }
        let lingering = delay > WINDOW || follows_load;
        let work = Work {
            shown: screen::Work { kind: WorkKind::Timer, lingering, ..screen::Work::named("a timer") },
            owner: owner.to_owned(),
            // A tab that is not in front has its timers held back.
            expires: Some(now + delay + STALLED),
            source: Some(Source { exact: source, ..Source::default() }),
            ..Work::default()
        };
        self.track(&format!("timer {id}"), work, Some(Cause::Input), now);
    }

    /// Says whether it was an input's.
    pub(crate) fn timer_ended(&mut self, id: u64, has_fired: bool, now: Instant) -> bool {
        let Some(timer) = self.work.remove(&format!("timer {id}")) else { return false };
        if has_fired {
            self.polling.timer_fired(timer.work.source.unwrap_or_default().exact);
            if self.input_timers.len() >= MAX_TRACKED {
                self.input_timers.clear();
            }
            self.input_timers.insert(id);
            self.last_input = Some(now);
        }
        true
    }

    /// The head of a response has come. `may_stream` says that its body has no known length.
    pub(crate) fn answered(&mut self, id: &str, status: u16, may_stream: bool, now: Instant) {
        if status >= 400 {
            self.fail(id, WriteFailure::Status(status));
        }
        let Some(tracked) = self.work.get_mut(id) else { return };
        tracked.is_answered = true;
        tracked.work.fades = tracked.work.fades.or(may_stream.then(|| now + FADES_AFTER));
        let cause = tracked.cause;
        self.note(cause, now);
    }

    /// A request has failed, or is about to be told so.
    pub(crate) fn fail(&mut self, id: &str, failure: WriteFailure) {
        let Some(tracked) = self.work.get_mut(id).filter(|own| own.cause.is_some() && !own.is_answered) else { return };
        // A page that gives up its own request within one action has no use for the answer.
        if failure == WriteFailure::CutOff && tracked.action == self.action {
            return;
        }
        tracked.is_answered = true;
        if let (WriteFailure::Status(500..) | WriteFailure::Network(_), Some(source)) = (&failure, tracked.work.source)
        {
            self.polling.failed(source);
        }
        let is_ours = tracked.cause == Some(Cause::Input) && tracked.work.shown.is_write();
        let Some(request) = tracked.work.shown.request.clone().filter(|_| is_ours) else { return };
        let write = FailedWrite { request, failure, own_site: tracked.work.own_site };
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
            self.unlisted.push(screen::Work { kind: WorkKind::Answer, ..tracked.work.shown });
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
            self.fail(&id, WriteFailure::CutOff);
            self.work.remove(&id);
        }
    }

    /// Whether this request is an input's, or may turn out to be once the page has announced it.
    pub(crate) fn may_be_input(&self, id: &str, now: Instant) -> bool {
        self.work.get(id).map_or_else(|| self.is_after_input(now, WINDOW), |own| own.cause == Some(Cause::Input))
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
    pub(crate) fn read_began(&mut self, now: Instant) -> Vec<screen::Work> {
        let unlisted = std::mem::take(&mut self.unlisted).into_iter();
        unlisted.map(|work| screen::Work { lingering: true, ..work }).chain(self.going(now)).collect()
    }

    /// The work that a read reports. What ended while the page was being read may not have shown in it.
    pub(crate) fn read_ended(&mut self, before: Vec<screen::Work>, now: Instant) -> Vec<screen::Work> {
        let mut work = self.going(now);
        let answer = |ended: screen::Work| match ended.kind {
            WorkKind::Request | WorkKind::Answer => screen::Work { kind: WorkKind::Answer, ..ended },
            WorkKind::Timer => ended,
        };
        let ended: Vec<_> = before.into_iter().filter(|earlier| !work.contains(earlier)).map(answer).collect();
        work.extend(ended.into_iter().chain(std::mem::take(&mut self.unlisted)));
        work
    }

    pub(crate) fn take_failed_writes(&mut self) -> Vec<FailedWrite> {
        let (all, given) = &mut self.failed_writes;
        let first = std::mem::replace(given, all.len());
        all[first..].to_vec()
    }

    fn going(&mut self, now: Instant) -> Vec<screen::Work> {
        self.expire(now);
        let unanswered = self.work.values().filter(|own| own.cause.is_none() && !own.is_answered);
        let held: Vec<&Request> = unanswered.filter_map(|own| own.work.shown.request.as_ref()).collect();
        let show = |Tracked { work, cause, action, .. }: &Tracked| {
            // A server that is still holding back the same read from before the input is being long-polled.
            let is_twin = !work.shown.is_write() && work.shown.request.as_ref().is_some_and(|own| held.contains(&own));
            let has_faded = work.fades.is_some_and(|from| now >= from);
            screen::Work {
                background: work.shown.background || *cause == Some(Cause::Other) || is_twin || has_faded,
                lingering: work.shown.lingering || *action < self.action,
                ..work.shown.clone()
            }
        };
        let mut going: Vec<screen::Work> = self.work.values().filter(|own| own.cause.is_some()).map(show).collect();
        let rank = |work: &screen::Work| (work.background, work.lingering, work.name != PAGE_LOAD, work.name.clone());
        going.sort_by_cached_key(rank);
        going.dedup();
        if let Some(next) = going.get(MAX_SHOWN).cloned() {
            going.truncate(MAX_SHOWN);
            going.push(screen::Work { name: "further requests".to_owned(), request: None, ..next });
        }
        self.work.values_mut().for_each(|own| own.is_listed = true);
        going
    }

    fn cause_of(&self, work: &Work, now: Instant) -> Option<Cause> {
        // A loop that has never sent this write before is sending what the input queued.
        let is_queued = work.caller == Caller::Loop
            && work.shown.is_write()
            && work.source.is_some_and(|source| !self.unasked.contains(&source.address))
            && self.is_after_input(now, WINDOW);
        if is_queued || self.is_input(work.caller, now) {
            return Some(Cause::Input);
        }
        let is_other = self.acting == Some(Cause::Other) || is_within(self.last_other, now, WINDOW);
        let of_load =
            self.load_cause(&work.owner).filter(|cause| work.caller == Caller::Unknown || *cause == Cause::Other);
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
            Some(Cause::Other) => self.last_other = self.last_other.max(Some(at)),
            None => {}
        }
    }

    fn track(&mut self, id: &str, work: Work, cause: Option<Cause>, now: Instant) -> Option<&mut Tracked> {
        if self.work.len() >= MAX_TRACKED {
            self.work.retain(|_, own| own.cause.is_some());
        }
        let (action, is_long_poll, is_answered, is_listed) = (self.action, false, false, false);
        let tracked = Tracked { work, cause, action, began: now, body: None, is_long_poll, is_answered, is_listed };
        (self.work.len() < MAX_TRACKED).then(|| self.work.entry(id.to_owned()).insert_entry(tracked).into_mut())
    }

    fn expire(&mut self, now: Instant) {
        let ended: Vec<_> = self.work.extract_if(.., |_, own| own.work.expires.is_some_and(|end| end <= now)).collect();
        for (_, Tracked { work, cause, .. }) in ended {
            self.note(cause, work.expires.unwrap_or(now));
        }
    }
}

fn is_within(since: Option<Instant>, now: Instant, window: Duration) -> bool {
    since.is_some_and(|since| now.duration_since(since) <= window)
}

pub(crate) const PAGE_LOAD: &str = "page load";
/// After a document or the head of a response has come, how long the rest of it is still an input's work.
pub(crate) const FADES_AFTER: Duration = Duration::from_secs(2);
const WINDOW: Duration = Duration::from_millis(500);
const JUST_AFTER: Duration = Duration::from_millis(250);
/// A request from before the last action that is answered only after this long was being held back on purpose.
const LONG_POLL: Duration = Duration::from_secs(1);
const STALLED: Duration = Duration::from_secs(3);
const MAX_TRACKED: usize = 2000;
const MAX_SHOWN: usize = 32;
