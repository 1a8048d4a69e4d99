//! What goes wrong behind the screen: refused writes, and uncaught errors.
//!
//! Whether "Saved" showed before a refusal or only after it decides a verdict, and a near server answers sooner than
//! any read. So the browser holds such an answer back from the page until the screen has been read once.

use std::{
    collections::HashSet,
    time::{Duration, Instant},
};

use serde_json::{Value, json};
use tapproof_model::{
    screen::{ErrorSource, Screen, ScriptError, WriteFailure, is_write},
    text::shorten,
};

use super::{
    State,
    console::shown,
    network::{caller, is_same_site},
};
use crate::cdp::{Cdp, text};

#[derive(Default)]
pub(crate) struct Faults {
    held: Vec<Held>,
    /// Each with the browser's id for it, until a read takes them.
    errors: Vec<(Value, ScriptError)>,
    /// Every error of this task. One that the page also throws by itself is not an input's.
    thrown: HashSet<(String, ErrorSource)>,
    /// The page in front is one that has come since the last action began.
    pub(crate) is_new_page: bool,
    /// When a keep-alive request last failed.
    pub(super) beacon_failed: Option<Instant>,
}

struct Held {
    session: String,
    pause: Value,
    request: String,
    failure: WriteFailure,
    since: Instant,
}

impl State {
    /// A response has come, and the page has not been told yet.
    pub(super) fn paused(&mut self, cdp: &Cdp, session: &str, params: &Value, now: Instant) {
        let (pause, request) = (json!({"requestId": params["requestId"]}), text(&params["networkId"]));
        let failure = match (params["responseStatusCode"].as_u64(), params["responseErrorReason"].as_str()) {
            (Some(status @ 400..500), _) => Some(WriteFailure::Status(status as u16)),
            (_, Some(reason)) if reason != "Aborted" => Some(WriteFailure::Network(reason.to_owned())),
            _ => None,
        };
        let matters = is_write(text(&params["request"]["method"])) && self.pending.may_be_input(request, now);
        self.faults.held.retain(|held| now < held.since + LONGEST_HOLD);
        let Some(failure) = failure.filter(|_| matters && self.faults.held.len() < MOST_HELD) else {
            return cdp.post(session, RELEASE, pause);
        };
        let (session, request) = (session.to_owned(), request.to_owned());
        self.faults.held.push(Held { session: session.clone(), pause: pause.clone(), request, failure, since: now });
        // No read may come, and a page that waits for its answer without yielding cannot be read.
        let cdp = cdp.clone();
        tokio::spawn(async move {
            tokio::time::sleep(LONGEST_HOLD).await;
            cdp.post(&session, RELEASE, pause);
        });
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
        let is_habit = self.faults.thrown.contains(&(message.clone(), ErrorSource::Other));
        let is_input = self.pending.is_input(caller(&details["stackTrace"]), now);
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
        for held in self.faults.held.extract_if(.., |held| began >= held.since + SETTLES_IN) {
            self.pending.fail(&held.request, held.failure);
            cdp.post(&held.session, RELEASE, held.pause);
        }
        screen.crashes = std::mem::take(&mut self.crashes);
        screen.failed_writes = self.pending.take_failed_writes();
        screen.errors = self.faults.errors.drain(..).map(|(_, error)| error).collect();
    }
}

const RELEASE: &str = "Fetch.continueRequest";
/// A page may draw its hopeful answer a few frames after it has sent the request.
const SETTLES_IN: Duration = Duration::from_millis(80);
const LONGEST_HOLD: Duration = Duration::from_secs(3);
const MOST_HELD: usize = 64;
/// Of each source.
const MOST_ERRORS: usize = 50;
const LONGEST_MESSAGE: usize = 300;
