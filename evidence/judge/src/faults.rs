//! What went wrong behind one device's screen, and whether it leaves the task in doubt: writes that were refused, and
//! errors that the app threw.

use std::collections::HashMap;

use tapproof_plan::traffic::{Exchange, FaultKind, TUNNEL};
use tapproof_screen::{
    ErrorSource, FailedRequest, Request, RequestFailure, ScriptError,
    doubt::{Doubt, DoubtKind},
    is_write,
};

use crate::{
    difference::{Met, Outcome},
    history::{History, ScreenRead},
};

#[derive(Default)]
pub(crate) struct Faults {
    refusals: Vec<Refusal>,
    errors: Vec<ScriptError>,
    /// For each write under way, how many inputs there had been when it was first seen.
    sent_after: HashMap<(String, String), usize>,
    /// Refusals that the proxy saw before any read of the input's effect.
    unplaced: Vec<FailedRequest>,
}

struct Refusal {
    write: FailedRequest,
    /// The screen as it was before the app learnt of it, or else the first one after.
    read: ScreenRead,
    /// How many inputs there had been when it was sent.
    inputs: usize,
}

impl Faults {
    pub(crate) fn see(&mut self, history: &History, read: &ScreenRead) {
        let key = |request: &Request| (request.method.clone(), request.url.clone());
        let sent_after = |request: &Request| self.sent_after.get(&key(request)).copied().unwrap_or(history.inputs);
        for write in std::mem::take(&mut self.unplaced).into_iter().chain(read.screen.failed_writes.iter().cloned()) {
            self.refusals.push(Refusal { inputs: sent_after(&write.request), write, read: read.clone() });
        }
        let writes = read.screen.pending.iter().filter(|work| work.is_write()).filter_map(|work| work.request.as_ref());
        self.sent_after = writes.map(|request| (key(request), sent_after(request))).collect();
        self.errors.extend(read.screen.errors.iter().cloned());
    }

    /// Where the driver cannot see requests, those that the plan has the proxy record are all that is known of them.
    pub(crate) fn hear(&mut self, history: &History, exchange: &Exchange) {
        let is_after_input = history.first_input_ms.is_some_and(|first| exchange.requested_ms >= first);
        if history.shows_requests() || !is_after_input || !is_write(&exchange.method) || exchange.method == TUNNEL {
            return;
        }
        let failure = match (exchange.status, &exchange.fault) {
            (Some(status @ 400..), _) => RequestFailure::Status(status),
            (None, Some(fault)) if fault.kind != FaultKind::Abandoned => {
                RequestFailure::Network(fault.kind.to_string())
            }
            _ => return,
        };
        let request = Request { method: exchange.method.clone(), url: exchange.url.clone(), query: String::new() };
        let write = FailedRequest { request, failure, own_site: true, page_left: false };
        match history.fresh_read() {
            Some(read) => self.refusals.push(Refusal { write, read: read.clone(), inputs: history.inputs }),
            None => self.unplaced.push(write),
        }
    }

    /// The doubts, and notes on the rest. `outcomes` are this device's, in order.
    pub(crate) fn weigh(&self, history: &History, outcomes: &[&Outcome]) -> (Vec<Doubt>, Vec<String>) {
        let (mut doubts, mut notes) = (Vec::new(), Vec::new());
        let placed = self.refusals.iter().map(|refusal| (&refusal.write, Some(refusal)));
        let writes = placed.chain(self.unplaced.iter().map(|write| (write, None)));
        for (write, refusal) in writes.filter(|(write, _)| !history.noise.has_write(write)) {
            let mut doubt = |message| doubts.push(Doubt::new(DoubtKind::WriteRefused, message));
            match write.failure {
                RequestFailure::Status(500..) => doubt(write.to_string()),
                _ if !write.own_site => notes.push(format!("{write}, on another site")),
                _ if write.page_left => doubt(format!("{write}, and its page had moved on")),
                _ if refusal.is_some_and(|refusal| refusal.is_tested(history, outcomes)) => {
                    notes.push(format!("{write}, and the criteria came true only after that"));
                }
                RequestFailure::Status(_) | RequestFailure::Network(_) | RequestFailure::Aborted => {
                    doubt(format!("{write}, and no criterion shows it"))
                }
            }
        }
        let last = outcomes.iter().rfind(|outcome| !outcome.met.is_empty());
        let ends_on_absence = last.is_some_and(|last| last.met.iter().any(|met| met.leaf.traits().is_absence));
        for ScriptError { message, source } in self.errors.iter().filter(|own| !history.noise.has_error(&own.message)) {
            let mut doubt =
                |when| doubts.push(Doubt::new(DoubtKind::AppError, format!("{when}, the app threw {message}")));
            match source {
                ErrorSource::Input => doubt("in handling an input"),
                ErrorSource::PageLoad if ends_on_absence => doubt("as the page loaded"),
                ErrorSource::PageLoad | ErrorSource::Other => {
                    notes.push(format!("apart from any input, a script threw {message}"))
                }
            }
        }
        notes.truncate(MOST_NOTES);
        (doubts, notes)
    }
}

impl Refusal {
    /// Whether the criteria that check its input came true only after it, so that it is what the plan tests.
    fn is_tested(&self, history: &History, outcomes: &[&Outcome]) -> bool {
        let later: Vec<&&Outcome> =
            outcomes.iter().filter(|outcome| outcome.inputs >= self.inputs && !outcome.met.is_empty()).collect();
        // Of several waits in a row, the earlier ones may be about the app's "Please wait".
        let nearest = later.iter().find(|outcome| outcome.differs()).or(later.last()).map(|outcome| outcome.inputs);
        let Some(outcome) = later.iter().rfind(|outcome| Some(outcome.inputs) == nearest) else { return false };
        let came_after = |met: &Met| met.read > self.read.number && !history.held_on(&met.leaf, &self.read);
        let (after, before): (Vec<&Met>, Vec<&Met>) = outcome.met.iter().partition(|met| came_after(met));
        // That "Saving" went away afterwards does not excuse a "Saved" that came too soon.
        after.iter().any(|met| met.leaf.traits().is_presence)
            || (!after.is_empty() && !before.iter().any(|met| met.differs))
    }
}

const MOST_NOTES: usize = 10;
