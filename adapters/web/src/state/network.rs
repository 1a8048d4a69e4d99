//! Follows navigations and requests, and tells [`Pending`](crate::pending::Pending) of their starts and ends.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    time::{Duration, Instant},
};

use serde_json::Value;
use tapproof_driver::origins::DENIAL_HEADER;
use tapproof_screen::{Request, RequestFailure, is_write, text::shorten};
use url::{Host, Position, Url};

use super::State;
use crate::{
    cdp::text,
    pending::{Caller, FADES_AFTER, PAGE_LOAD, Source, Work},
};

impl State {
    /// Says whether the event was one of these.
    pub(super) fn load_event(&mut self, session: &str, method: &str, params: &Value, now: Instant) -> bool {
        let (frame, request) = (text(&params["frameId"]), text(&params["requestId"]));
        match method {
            "Network.requestWillBeSent" => self.note_open(params),
            "Network.loadingFinished" | "Network.loadingFailed" | "Network.webSocketClosed" => {
                self.open.remove(request);
            }
            _ => {}
        }
        match method {
            // These two come at once from the page, and a load may or may not follow them.
            "Page.windowOpen" => {
                self.pending.begin(NEW_TAB, Work { expires: Some(now + ANNOUNCED), ..load(NEW_TAB, params) }, now);
            }
            "Page.frameRequestedNavigation" if params["disposition"] == "currentTab" => {
                self.pending.begin(frame, Work { expires: Some(now + ANNOUNCED), ..load(frame, params) }, now);
            }
            // A page that only says "One moment" and then refreshes is still on its way.
            "Page.frameScheduledNavigation" if text(&params["reason"]).ends_with("Refresh") => {
                let delay = params["delay"].as_f64().and_then(|delay| Duration::try_from_secs_f64(delay).ok());
                if let Some(delay) = delay.filter(|delay| *delay <= LONGEST_REDIRECT) {
                    let work = Work { expires: Some(now + delay + ANNOUNCED), ..load(frame, params) };
                    self.pending.begin(&format!("refresh {frame}"), work, now);
                }
            }
            "Page.frameStartedNavigating" if !text(&params["navigationType"]).ends_with("ameDocument") => {
                let loader = text(&params["loaderId"]);
                self.frame(frame, session).navigating = Some(loader.to_owned());
                self.pending.begin(frame, load(frame, params), now);
            }
            "Page.frameNavigated" => self.navigated(session, &params["frame"], now),
            "Page.navigatedWithinDocument" => {
                if self.frames.get(frame).is_some_and(|frame| frame.loading.is_none() && frame.navigating.is_none()) {
                    self.pending.end(frame, now);
                }
            }
            "Page.frameStoppedLoading" => {
                if let Some(frame) = self.frames.get_mut(frame) {
                    (frame.navigating, frame.loading) = (None, None);
                }
                self.pending.end(frame, now);
            }
            "Network.requestWillBeSent" => self.requested(session, params, now),
            "Network.responseReceived" => self.responded(session, params, now),
            "Network.dataReceived" => {
                self.pending.received(request, params["dataLength"].as_u64().unwrap_or_default(), now);
            }
            "Network.loadingFinished" => self.pending.end(request, now),
            "Network.loadingFailed" => {
                if params["type"] == "Document"
                    && self.front().and_then(|tab| self.frames.get(&tab.id)?.navigating.as_deref()) == Some(request)
                {
                    self.load_error = Some(text(&params["errorText"]).to_owned());
                }
                let why = RequestFailure::Network(text(&params["errorText"]).to_owned());
                let failure = if params["canceled"] == true { RequestFailure::Aborted } else { why };
                self.pending.fail(request, failure, self.is_leaving(request));
                if self.keepalive.iter().any(|own| own == request) {
                    self.faults.beacon_failed = Some(now);
                }
                self.pending.end(request, now);
                // A download or an empty answer leaves the old page in place.
                for frame in self.frames.values_mut().filter(|_| params["canceled"] == true) {
                    frame.navigating.take_if(|loader| loader == request);
                }
            }
            _ => return false,
        }
        true
    }

    fn navigated(&mut self, session: &str, described: &Value, now: Instant) {
        let (id, loader) = (text(&described["id"]), text(&described["loaderId"]));
        let frame = self.frame(id, session);
        frame.navigating.take_if(|awaited| awaited == loader);
        frame.denied.take_if(|denied| denied != loader);
        (frame.session, frame.loading) = (session.to_owned(), Some(now));
        if let Some(tab) = self.tabs.iter_mut().find(|tab| tab.id == id) {
            (tab.url, tab.crashed) = (text(&described["url"]).to_owned(), false);
            self.faults.is_new_page = true;
            // The browser reports no end for what the last page left open.
            self.open.retain(|own| own == loader || self.sessions.contains_key(own));
            self.files.chooser = None;
            self.pending.end(NEW_TAB, now);
        }
        self.pending.begin(
            id,
            Work { loader: loader.to_owned(), fades: Some(now + FADES_AFTER), ..load(id, described) },
            now,
        );
        self.pending.abandon(id, Some(loader));
    }

    fn responded(&mut self, session: &str, params: &Value, now: Instant) {
        let (request, response) = (text(&params["requestId"]), &params["response"]);
        let header = |wanted| header(response, wanted);
        let status = response["status"].as_u64().and_then(|status| status.try_into().ok()).unwrap_or_default();
        let length = header("content-length").and_then(|length| length.parse().ok());
        self.pending.answered(request, status, length.is_none(), now);
        if params["type"] == "Document" {
            let is_denial = header(DENIAL_HEADER.0) == Some(DENIAL_HEADER.1);
            let frame = self.frame(text(&params["frameId"]), session);
            frame.denied = is_denial.then(|| text(&params["loaderId"]).to_owned());
            self.pending.end(request, now);
        } else if is_endless(text(&response["mimeType"])) {
            self.pending.end(request, now);
        } else if params["type"] == "Fetch" && header("cache-control").is_some_and(|rules| rules.contains("no-store")) {
            // Chromium never reports the end of a `no-store` answer whose body the page does not read.
            self.pending.count_body(request, length.filter(|_| header("content-encoding").is_none()), now);
        }
    }

    fn requested(&mut self, session: &str, params: &Value, now: Instant) {
        let (id, kind, sent) = (text(&params["requestId"]), text(&params["type"]), &params["request"]);
        let (method, address) = (text(&sent["method"]), text(&sent["url"]));
        let Some((request, path)) = request(method, address) else { return };
        if params.get("redirectResponse").is_some() {
            return self.pending.redirected(id, request);
        }
        if let Some(announced) = self.keepalive.iter_mut().find(|own| own.split('#').next() == Some(address)) {
            return id.clone_into(announced);
        }
        // A document's own request is its frame's page load, unless it also submits a form.
        if NOT_AWAITED.contains(&kind) || path == "/favicon.ico" || (kind == "Document" && !is_write(method)) {
            return;
        }
        let (name, background) = (format!("{method} {path}"), ["Image", "Font", "Manifest"].contains(&kind));
        let work = Work {
            shown: tapproof_screen::Work { request: Some(request), background, ..tapproof_screen::Work::named(name) },
            owner: params["frameId"].as_str().unwrap_or(session).to_owned(),
            loader: text(&params["loaderId"]).to_owned(),
            // A picture brings no text, so not even an absence waits long for it.
            expires: background.then(|| now + FADES_AFTER),
            source: Some(source(sent, &params["initiator"])),
            caller: caller(&params["initiator"]["stack"]),
            own_site: self.front().is_some_and(|tab| is_same_site(address, &tab.url)),
            ..Work::default()
        };
        self.pending.begin(id, work, now);
    }
}

/// The load of a frame, from an event that may give its URL and its loader.
fn load(frame: &str, params: &Value) -> Work {
    let request = request("GET", text(&params["url"])).map(|(request, _)| request);
    let shown = tapproof_screen::Work { request, ..tapproof_screen::Work::named(PAGE_LOAD) };
    Work { shown, owner: frame.to_owned(), loader: text(&params["loaderId"]).to_owned(), ..Work::default() }
}

/// The request and its path. `None` unless it goes to a server.
fn request(method: &str, address: &str) -> Option<(Request, String)> {
    let url = Url::parse(address).ok().filter(|url| url.scheme().starts_with("http"))?;
    let path = shorten(url.path(), LONGEST_PATH);
    let request = Request {
        method: method.to_owned(),
        url: format!("{}://{}{path}", url.scheme(), &url[Position::BeforeHost..Position::BeforePath]),
        query: url.query().unwrap_or_default().to_owned(),
    };
    Some((request, path))
}

/// Whether two URLs have one registered domain, or else one host.
pub(super) fn is_same_site(one: &str, other: &str) -> bool {
    let site = |address: &str| match Url::parse(address).ok()?.host()? {
        Host::Domain(name) => Some(psl::domain_str(name).unwrap_or(name).to_owned()),
        number => Some(number.to_string()),
    };
    site(one).is_some_and(|own| Some(own) == site(other))
}

pub(super) fn caller(stack: &Value) -> Caller {
    let named = |frame: &Value| match text(&frame["functionName"]).strip_prefix("tapproof")? {
        "Loop" => Some(Caller::Loop),
        timer => timer.strip_prefix("Timer")?.parse().ok().map(Caller::Timer),
    };
    stack["callFrames"].as_array().into_iter().flatten().find_map(named).unwrap_or_default()
}

/// Where each call of a stack is, innermost first.
pub(super) fn places(stack: &Value) -> Vec<u64> {
    let place =
        |call: &Value| digest((text(&call["scriptId"]), call["lineNumber"].as_i64(), call["columnNumber"].as_i64()));
    stack["callFrames"].as_array().into_iter().flatten().map(place).collect()
}

pub(super) fn digest(of: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    of.hash(&mut hasher);
    hasher.finish()
}

fn header<'a>(response: &'a Value, wanted: &str) -> Option<&'a str> {
    response["headers"].as_object()?.iter().find(|(name, _)| name.eq_ignore_ascii_case(wanted))?.1.as_str()
}

/// The place in the code counts, so that a Refresh button is not taken for the timer that polls the same address.
/// So does the body, since every GraphQL request has the same address.
fn source(request: &Value, initiator: &Value) -> Source {
    let (path, query) = text(&request["url"]).split_once('?').unwrap_or((text(&request["url"]), ""));
    let address = digest((text(&request["method"]), path));
    let places = places(&initiator["stack"]);
    // The words of the query and body that have no longer run of digits than this.
    let words = |longest: usize| {
        let words = [query, text(&request["postData"])].into_iter().flat_map(|part| part.split(['&', ',']));
        let is_kept = |word: &&str| word.split(|own: char| !own.is_ascii_digit()).all(|run| run.len() <= longest);
        digest((address, words.filter(is_kept).collect::<Vec<_>>()))
    };
    // Ids have runs of digits too, but a write's must be told apart.
    let stamp_digits = if is_write(text(&request["method"])) { 13 } else { 10 };
    let (exact, loose) = (words(stamp_digits - 1), words(0));
    let habit = digest((loose, &places[..places.len().min(3)]));
    Source { address, exact: digest((exact, &places)), loose: digest((loose, &places)), habit }
}

fn is_endless(mime_type: &str) -> bool {
    ["text/event-stream", "multipart/x-mixed-replace", "application/x-ndjson", "audio/", "video/"]
        .iter()
        .any(|kind| mime_type.starts_with(kind))
}

const LONGEST_PATH: usize = 500;
const NOT_AWAITED: &[&str] =
    &["Ping", "CSPViolationReport", "EventSource", "WebSocket", "Media", "Prefetch", "Preflight"];
const NEW_TAB: &str = "new tab";
const LONGEST_REDIRECT: Duration = Duration::from_secs(3);
const ANNOUNCED: Duration = Duration::from_millis(1500);
