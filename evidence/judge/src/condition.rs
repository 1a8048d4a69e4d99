//! The condition of an `if` or a `repeat`, on the screen. It does not wait to come true: it is decided, either way, once
//! the app is idle and the answer has lasted for `stable_ms`.

use tapproof_plan::{
    Check, Criterion,
    flow::{ABSENCE_MS, OPTIONAL_LOOKUP_MS},
};
use tapproof_protocol::event::Fact;
use tapproof_screen::{
    Read,
    act::unread,
    doubt::{Doubt, DoubtKind},
};
use tapproof_types::error::{Code, Error};

use crate::{
    finding::Holds,
    history::{History, ScreenRead},
    watch::{Dismiss, Watch},
};

pub struct Condition {
    watch: Watch,
    /// A flow's queries, which Maestro's rules alone decide.
    queries: Vec<Criterion>,
    /// The condition does not count as false before this time on the node's clock.
    not_false_before_ms: u64,
    last: Option<ScreenRead>,
    /// The answer on the latest reads of an idle app, and when the first of them came.
    answer: Option<(Answer, u64)>,
}

#[derive(Clone, Copy, PartialEq)]
struct Answer {
    holds: bool,
    /// The app has just started and is still loading, and the answer rests on what is not there yet.
    is_early: bool,
}

pub struct Decision {
    pub holds: bool,
    /// What the screen showed.
    pub why: String,
    /// The screen could not settle it.
    pub doubt: Option<Doubt>,
}

impl Condition {
    /// Starts on the condition of the current step. `criteria` have been [filled in](History::fill).
    pub fn new(mut criteria: Vec<Criterion>, history: &History) -> Self {
        criteria.iter_mut().for_each(|criterion| keep_in_view(&mut criterion.check));
        let wait_ms = history.current_step().and_then(|step| step.timeout_ms).unwrap_or(0);
        let queries: Vec<Criterion> = criteria.iter().filter(|own| own.check.query().is_some()).cloned().collect();
        let watch = Watch::new(criteria, history);
        let not_false_before_ms = match queries.is_empty() || watch.is_hopeless(history) {
            true => history.step_began_ms.saturating_add(wait_ms),
            false => history.interacted_ms.saturating_add(OPTIONAL_LOOKUP_MS),
        };
        Self { watch, queries, not_false_before_ms, last: None, answer: None }
    }

    /// Takes the read of an `observed` event, after the history has.
    pub fn see(&mut self, history: &History, read: &ScreenRead) {
        let continues = self.last.as_ref().is_some_and(|last| last.number + 1 == read.number);
        let earlier = self.answer.filter(|_| continues);
        self.answer = self.is_ready(history, read).then(|| {
            let holds = self.examine(history, read, false).holds;
            let is_shown = holds && !self.watch.leaves().any(|leaf| leaf.traits().is_absence);
            let answer = Answer { holds, is_early: !is_shown && history.is_starting(&read.screen) };
            earlier.filter(|(before, _)| *before == answer).unwrap_or((answer, read.at_ms))
        });
        self.last = Some(read.clone());
    }

    /// Takes any other event.
    pub fn hear(&mut self, fact: &Fact) {
        if matches!(fact, Fact::Intent(_)) {
            (self.answer, self.last) = (None, None);
        }
    }

    pub fn needs_every_row(&self) -> bool {
        self.watch.needs_every_row()
    }

    /// Whether this read can count. A node need not keep one that cannot.
    pub fn is_ready(&self, history: &History, read: &ScreenRead) -> bool {
        // A flow may ask about a spinner, or about anything else that shows while the app works.
        let is_shown = || {
            !self.queries.iter().any(|own| own.check.traits().is_absence) && crate::passes(&self.queries, &read.screen)
        };
        history.is_fresh(read)
            && self.is_read(read)
            && !self.is_elsewhere(history, read)
            && (is_shown() || self.work(history, read).is_empty())
    }

    fn is_read(&self, read: &ScreenRead) -> bool {
        read.screen.read == Read::Available || (read.screen.read == Read::Empty && !self.queries.is_empty())
    }

    /// When, on the node's clock, a read that gives the present answer will decide it.
    pub fn decided_at_ms(&self, history: &History) -> Option<u64> {
        let (Answer { holds, is_early }, since_ms) = self.answer?;
        let stable_ms = match self.queries.iter().any(|own| own.check.traits().is_absence) {
            _ if self.last.as_ref().is_some_and(|last| history.is_idle(last)) => 0,
            _ if self.queries.is_empty() => history.plan.stable_ms(),
            true => ABSENCE_MS,
            false => 0,
        };
        let lasted_ms = if stable_ms == 0 { 0 } else { since_ms.saturating_add(stable_ms) };
        // What is still loading after the plan's timeout is taken for a long poll.
        let loaded_ms = if is_early { history.step_began_ms.saturating_add(history.plan.timeout_ms) } else { 0 };
        let lasted_ms = lasted_ms.max(loaded_ms);
        let is_asleep = !self.queries.is_empty() && self.last.as_ref().is_some_and(|last| last.screen.is_asleep());
        Some(if holds || is_asleep { lasted_ms } else { lasted_ms.max(self.not_false_before_ms) })
    }

    pub fn is_decided(&self, history: &History) -> bool {
        self.decided_at_ms(history).zip(self.last.as_ref()).is_some_and(|(at_ms, last)| last.requested_ms >= at_ms)
    }

    /// Whether what the plan's `dismiss` names may be all that keeps it from holding.
    pub fn may_dismiss(&self, history: &History, read: &ScreenRead) -> bool {
        !self.examine(history, read, false).holds && self.watch.may_dismiss(history, read) != Dismiss::Never
    }

    /// The condition's value on the last read. A condition that is not yet decided has a doubt.
    pub fn decision(&self, history: &History) -> Result<Decision, Error> {
        let unseen = || Error::new(Code::EvidenceUnavailable, "the screen was not read for the condition");
        let read = self.last.as_ref().filter(|read| history.is_fresh(read)).ok_or_else(unseen)?;
        if !self.is_read(read) {
            return Err(unread(&read.screen));
        }
        if self.is_elsewhere(history, read) {
            return Err(crate::wrong_app(history, &read.screen));
        }
        let decision = self.examine(history, read, true);
        let unsettled = (!self.is_decided(history)).then(|| match self.work(history, read).join(", ").as_str() {
            "" => Doubt::new(DoubtKind::Busy, "a condition was decided while its answer was still changing"),
            work => Doubt::new(DoubtKind::Busy, format!("a condition was decided while the app was busy: {work}")),
        });
        Ok(Decision { doubt: decision.doubt.or(unsettled), ..decision })
    }

    fn examine(&self, history: &History, read: &ScreenRead, explain: bool) -> Decision {
        if !self.queries.is_empty() {
            let holds = !self.watch.is_hopeless(history) && crate::passes(&self.queries, &read.screen);
            return Decision { holds, why: "by Maestro's rules".to_owned(), doubt: None };
        }
        let judged = self.watch.judge_once(history, read, explain);
        // One that is false beyond doubt settles it.
        let telling = judged.iter().min_by_key(|own| match own.finding.holds {
            Holds::No => 0,
            Holds::Undecided => 1,
            Holds::Yes => 2,
        });
        let Some(telling) = telling else { return Decision { holds: true, why: String::new(), doubt: None } };
        let (finding, why) = (&telling.finding, format!("{}: {}", telling.leaf, telling.finding.message));
        let doubt = (finding.holds == Holds::Undecided).then(|| {
            let message = format!("a condition could not be decided, and was taken for false: {why}");
            let own = Doubt::new(DoubtKind::UnprovedSkip, &message).hint("make it about something that is present");
            finding.doubt.clone().map_or(own, |doubt| Doubt { message, ..doubt })
        });
        Decision { holds: finding.holds == Holds::Yes, why, doubt }
    }

    fn work(&self, history: &History, read: &ScreenRead) -> Vec<String> {
        self.watch.unfinished_work(history, read)
    }

    /// A permission prompt is another app's window, and is often what a condition asks about.
    fn is_elsewhere(&self, history: &History, read: &ScreenRead) -> bool {
        let asks_which = self.watch.leaves().any(|leaf| matches!(leaf, Check::AppForeground { .. }));
        self.queries.is_empty()
            && !asks_which
            && !read.screen.permission_prompt
            && self.watch.wrong_app(history, &read.screen).is_some()
    }
}

/// Deciding a condition touches nothing, so it searches no list.
fn keep_in_view(check: &mut Check) {
    match check {
        Check::TextAbsent { scroll, .. } | Check::ElementAbsent { scroll, .. } | Check::ElementCount { scroll, .. } => {
            *scroll = Some(false);
        }
        Check::TextPresent { scroll, .. }
        | Check::ElementPresent { scroll, .. }
        | Check::ElementEnabled { scroll, .. }
        | Check::ElementValueEquals { scroll, .. } => *scroll = false,
        Check::AnyOf { criteria } => criteria.iter_mut().for_each(|criterion| keep_in_view(&mut criterion.check)),
        _ => {}
    }
}
