//! Follows navigations and requests, and tells [`Pending`](crate::pending::Pending) of their starts and ends.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    time::{Duration, Instant},
};

use serde_json::Value;
use tapproof_driver::origins::DENIAL_HEADER;

use super::State;
use crate::{
    cdp::text,
    pending::{PAGE_LOAD, Work},
};

impl State {
    /// Says whether the event was one of these.
    pub(super) fn load_event(&mut self, session: &str, method: &str, params: &Value, now: Instant) -> bool {
        let (frame, request) = (text(&params["frameId"]), text(&params["requestId"]));
        if method == "Network.loadingFailed" || params["response"]["status"].as_u64() >= Some(500) {
            self.pending.failed(request);
        }
        match method {
            // These two come at once from the page, and a load may or may not follow them.
            "Page.windowOpen" => self.begin_load(NEW_TAB, "", Some(now + ANNOUNCED), now),
            "Page.frameRequestedNavigation" if params["disposition"] == "currentTab" => {
                self.begin_load(frame, "", Some(now + ANNOUNCED), now);
            }
            // A page that only says "One moment" and then refreshes is still on its way.
            "Page.frameScheduledNavigation" if text(&params["reason"]).ends_with("Refresh") => {
                let delay = params["delay"].as_f64().and_then(|delay| Duration::try_from_secs_f64(delay).ok());
                if let Some(delay) = delay.filter(|delay| *delay <= LONGEST_REDIRECT) {
                    let (name, owner, expires) =
                        (PAGE_LOAD.to_owned(), frame.to_owned(), Some(now + delay + ANNOUNCED));
                    let work = Work { name, owner, expires, ..Work::default() };
                    self.pending.begin(&format!("refresh {frame}"), work, now);
                }
            }
            "Page.frameStartedNavigating" if !text(&params["navigationType"]).ends_with("ameDocument") => {
                let loader = text(&params["loaderId"]);
                self.frame(frame, session).navigating = Some(loader.to_owned());
                self.begin_load(frame, loader, None, now);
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
            "Network.responseReceived" if is_endless(text(&params["response"]["mimeType"])) => {
                self.pending.end(request, now);
            }
            "Network.responseReceived" if params["type"] == "Document" => {
                let is_denial = header(&params["response"], DENIAL_HEADER.0) == Some(DENIAL_HEADER.1);
                self.frame(frame, session).denied = is_denial.then(|| text(&params["loaderId"]).to_owned());
            }
            "Network.responseReceived" if params["type"] == "Fetch" => self.fetched(request, &params["response"], now),
            "Network.dataReceived" => {
                self.pending.received(request, params["dataLength"].as_u64().unwrap_or_default(), now);
            }
            "Network.loadingFinished" => self.pending.end(request, now),
            "Network.loadingFailed" => {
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
            self.pending.end(NEW_TAB, now);
        }
        self.begin_load(id, loader, None, now);
        self.pending.abandon(id, Some(loader));
    }

    /// Chromium never reports the end of a `no-store` answer whose body the page does not read.
    fn fetched(&mut self, request: &str, response: &Value, now: Instant) {
        let header = |wanted| header(response, wanted);
        if header("cache-control").is_some_and(|rules| rules.contains("no-store")) {
            let length = header("content-length").filter(|_| header("content-encoding").is_none());
            self.pending.count_body(request, length.and_then(|length| length.parse().ok()), now);
        }
    }

    fn begin_load(&mut self, frame: &str, loader: &str, expires: Option<Instant>, now: Instant) {
        let work = Work {
            name: PAGE_LOAD.to_owned(),
            owner: frame.to_owned(),
            loader: loader.to_owned(),
            expires,
            ..Work::default()
        };
        self.pending.begin(frame, work, now);
    }

    fn requested(&mut self, session: &str, params: &Value, now: Instant) {
        let (id, request) = (text(&params["requestId"]), &params["request"]);
        let Ok(url) = url::Url::parse(text(&request["url"])) else { return };
        let is_awaited = !NOT_AWAITED.contains(&text(&params["type"])) && url.path() != "/favicon.ico";
        if !is_awaited || !url.scheme().starts_with("http") || params.get("redirectResponse").is_some() {
            return;
        }
        let work = Work {
            name: format!("{} {}", text(&request["method"]), url.path()),
            owner: params["frameId"].as_str().unwrap_or(session).to_owned(),
            loader: text(&params["loaderId"]).to_owned(),
            source: Some(source(request, &params["initiator"])),
            ..Work::default()
        };
        self.pending.begin(id, work, now);
    }
}

fn header<'a>(response: &'a Value, wanted: &str) -> Option<&'a str> {
    response["headers"].as_object()?.iter().find(|(name, _)| name.eq_ignore_ascii_case(wanted))?.1.as_str()
}

/// The same for requests that one place in the code makes to one URL, whatever time stamp defeats the cache.
/// So a Refresh button is not taken for the timer that polls the same address.
fn source(request: &Value, initiator: &Value) -> u64 {
    let mut hasher = DefaultHasher::new();
    text(&request["method"]).hash(&mut hasher);
    let (path, query) = text(&request["url"]).split_once('?').unwrap_or((text(&request["url"]), ""));
    path.hash(&mut hasher);
    let is_stamp = |pair: &&str| pair.bytes().filter(u8::is_ascii_digit).count() >= 10;
    query.split('&').filter(|pair| !is_stamp(pair)).for_each(|pair| pair.hash(&mut hasher));
    for call in initiator["stack"]["callFrames"].as_array().into_iter().flatten() {
        (text(&call["scriptId"]), call["lineNumber"].as_i64(), call["columnNumber"].as_i64()).hash(&mut hasher);
    }
    hasher.finish()
}

fn is_endless(mime_type: &str) -> bool {
    ["text/event-stream", "multipart/x-mixed-replace", "audio/", "video/"]
        .iter()
        .any(|kind| mime_type.starts_with(kind))
}

/// A document's own request is its frame's page load.
const NOT_AWAITED: &[&str] =
    &["Document", "Ping", "CSPViolationReport", "EventSource", "WebSocket", "Media", "Prefetch", "Preflight"];
const NEW_TAB: &str = "new tab";
const LONGEST_REDIRECT: Duration = Duration::from_secs(3);
const ANNOUNCED: Duration = Duration::from_millis(1500);
