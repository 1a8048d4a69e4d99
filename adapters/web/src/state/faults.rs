//! What goes wrong behind the screen: refused writes, and uncaught errors.
//!
//! Whether "Saved" showed before a refusal or only after it decides a verdict, and a near server answers sooner than
//! any read. So the browser holds such an answer back from the page until the screen has been read once. It holds the next
//! page back too while a write is unanswered, since that page would cut it off with its outcome unknown.

use std::{
    collections::HashSet,
    time::{Duration, Instant},
};

use serde_json::{Value, json};
use tapproof_screen::{ErrorSource, RequestFailure, Screen, ScriptError, is_write, text::shorten};

use super::{
    State,
    console::shown,
    network::{caller, digest, is_same_site, places},
};
use crate::cdp::{Cdp, text};

#[derive(Default)]
pub(crate) struct Faults {
    refusals: Vec<(Held, RequestFailure)>,
    documents: Vec<Held>,
    /// Each with the browser's id for it, until a read takes them.
    errors: Vec<(Value, ScriptError)>,
    /// Every error of this task.
    thrown: HashSet<(String, ErrorSource)>,
    /// Those that the page throws by itself, with their stacks. They are not an input's just for coming soon after one.
    habits: HashSet<u64>,
    /// The page in front is one that has come since the last action began.
    pub(crate) is_new_page: bool,
    /// When a keep-alive request last failed.
    pub(super) beacon_failed: Option<Instant>,
}

struct Held {
    session: String,
    pause: Value,
    request: String,
    since: Instant,
}

impl State {
    /// A response has come, and the page has not been told yet.
    pub(super) fn paused(&mut self, cdp: &Cdp, session: &str, params: &Value, now: Instant) {
        let (pause, request) = (json!({"requestId": params["requestId"]}), text(&params["networkId"]));
        let failure = match (params["responseStatusCode"].as_u64(), params["responseErrorReason"].as_str()) {
            (Some(status @ 400..500), _) => Some(RequestFailure::Status(status as u16)),
            (_, Some(reason)) if reason != "Aborted" => Some(RequestFailure::Network(reason.to_owned())),
            _ => None,
        };
        let matters = is_write(text(&params["request"]["method"])) && self.pending.may_be_blamed(request);
        let is_document = params["resourceType"] == "Document";
        // The browser cancels a form that is answered with a download or with nothing.
        if let Some(status @ 200..300) = params["responseStatusCode"].as_u64().filter(|_| is_document) {
            self.pending.answered(request, status as u16, false, now);
        }
        let is_next_page = is_document && self.front().is_some_and(|tab| params["frameId"] == tab.id.as_str());
        let Faults { refusals, documents, .. } = &mut self.faults;
        refusals.retain(|(held, _)| now < held.since + LONGEST_HOLD);
        documents.retain(|held| now < held.since + LONGEST_HOLD);
        let held = Held { session: session.to_owned(), pause: pause.clone(), request: request.to_owned(), since: now };
        match failure.filter(|_| matters) {
            Some(failure) if refusals.len() < MOST_HELD => refusals.push((held, failure)),
            None if is_next_page && self.pending.is_writing(request) => documents.push(held),
            _ => return cdp.post(session, RELEASE, pause),
        }
        // No read or answer may come, and a page that waits for its answer without yielding cannot be read.
        let (cdp, session) = (cdp.clone(), session.to_owned());
        tokio::spawn(async move {
            tokio::time::sleep(LONGEST_HOLD).await;
            cdp.post(&session, RELEASE, pause);
        });
    }

    pub(super) fn release_documents(&mut self, cdp: &Cdp) {
        for held in self.faults.documents.extract_if(.., |held| !self.pending.is_writing(&held.request)) {
            cdp.post(&held.session, RELEASE, held.pause);
        }
    }

    /// Whether the tab in front is on its way to another page than the one that this request brings.
    pub(super) fn is_leaving(&self, request: &str) -> bool {
        let loader = self.front().and_then(|tab| self.frames.get(&tab.id)?.navigating.as_ref());
        loader.is_some_and(|loader| loader != request)
    }

    pub(super) fn thrown(&mut self, details: &Value, now: Instant) {
        let what = details.get("exception").map_or_else(|| text(&details["text"]).to_owned(), shown);
        let message = shorten(what.lines().next().unwrap_or_default(), LONGEST_MESSAGE);
        let frames = details["stackTrace"]["callFrames"].as_array().into_iter().flatten();
        let scripts: Vec<&str> = frames.chain([details]).map(|frame| text(&frame["url"])).collect();
        let mut scripts = scripts.into_iter().filter(|url| url.starts_with("http")).peekable();
        let page = self.front().map_or("", |tab| &tab.url);
        let is_own = scripts.peek().is_none() || scripts.any(|script| is_same_site(script, page));
        let is_of_beacon = message.ends_with("Failed to fetch")
            && self.faults.beacon_failed.is_some_and(|failed| now < failed + SETTLES_IN * 4);
        let (stack, habits) = (&details["stackTrace"], &mut self.faults.habits);
        let (is_input, habit) = (self.pending.is_input(caller(stack), now), digest((&message, places(stack))));
        habits.extend((!is_input && habits.len() < MOST_ERRORS).then_some(habit));
        let is_habit = habits.contains(&habit);
        let source = match is_own && is_input && !is_of_beacon && !is_habit {
            true if self.faults.is_new_page => ErrorSource::PageLoad,
            true => ErrorSource::Input,
            false => ErrorSource::Other,
        };
        let has_room = self.faults.thrown.iter().filter(|(_, own)| *own == source).count() < MOST_ERRORS;
        if has_room && self.faults.thrown.insert((message.clone(), source)) {
            self.faults.errors.push((details["exceptionId"].clone(), ScriptError { message, source }));
        }
    }

    /// A rejection was handled after all.
    pub(super) fn revoked(&mut self, id: &Value) {
        for (_, ScriptError { message, source }) in self.faults.errors.extract_if(.., |(own, _)| own == id) {
            self.faults.thrown.remove(&(message, source));
        }
    }

    /// Adds the faults since the last read to one that began at this time, and lets the page have what was held for it.
    pub(crate) fn report_faults(&mut self, cdp: &Cdp, screen: &mut Screen, began: Instant) {
        let is_due = |(held, _): &mut (Held, _)| began >= held.since + SETTLES_IN;
        for (held, failure) in self.faults.refusals.extract_if(.., is_due).collect::<Vec<_>>() {
            self.pending.fail(&held.request, failure, self.is_leaving(&held.request));
            cdp.post(&held.session, RELEASE, held.pause);
        }
        screen.crashes = std::mem::take(&mut self.crashes);
        screen.failed_writes = self.pending.take_failed_writes();
        screen.failed_reads = self.pending.take_failed_reads();
        screen.errors = self.faults.errors.drain(..).map(|(_, error)| error).collect();
    }
}

const RELEASE: &str = "Fetch.continueRequest";
/// A page may draw its hopeful answer a few frames after it has sent the request.
const SETTLES_IN: Duration = Duration::from_millis(80);
const LONGEST_HOLD: Duration = Duration::from_secs(2);
const MOST_HELD: usize = 64;
/// The most errors that are kept from each source.
const MOST_ERRORS: usize = 50;
const LONGEST_MESSAGE: usize = 300;
