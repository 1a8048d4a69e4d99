//! What the browser's events have said: its tabs, frames, dialogs, logs and crashes.
//!
//! The driver only reads this, or waits for it to change, so a call that is dropped midway leaves it right.

mod console;
mod faults;
mod files;
mod logins;
mod network;
mod setup;

use std::{
    collections::{HashMap, HashSet, VecDeque},
    time::{Duration, Instant},
};

use serde_json::{Value, json};
use tapproof_screen::Crash;
use tapproof_types::{device::LogEntry, ids::AppId};

pub(crate) use self::{
    files::Files,
    setup::{Emulation, WORLD_NAME, WORLD_SCRIPT},
};
use crate::{
    cdp::{Cdp, Event, text},
    pending::{Pending, Timer},
    prompt::{Prompt, Question},
};

#[derive(Default)]
pub(crate) struct State {
    /// The browser context that holds the cookies, storage and tabs in use.
    pub(crate) context: String,
    pub(crate) emulation: Emulation,
    /// The last is in front.
    pub(crate) tabs: Vec<Tab>,
    pub(crate) frames: HashMap<String, Frame>,
    /// The first is shown.
    pub(crate) prompts: Vec<Prompt>,
    pub(crate) pending: Pending,
    pub(crate) faults: faults::Faults,
    pub(crate) files: Files,
    pub(crate) logins: logins::Logins,
    /// Every request, stream and socket that is open, and every worker, by id.
    open: HashSet<String>,
    /// A page has been opened in this context.
    pub(crate) has_loaded: bool,
    /// Why the page in front could not be loaded.
    pub(crate) load_error: Option<String>,
    /// The latest keep-alive requests: by URL when the page has announced one, and by id once it has been sent.
    keepalive: VecDeque<String>,
    pub(crate) logs: VecDeque<LogEntry>,
    pub(crate) crashes: Vec<Crash>,
    /// Rises whenever the screen may have changed.
    pub(crate) changes: u64,
    /// Rises when a document has handled a tap.
    pub(crate) taps: u64,
    /// What an HTML drag that has just begun carries.
    pub(crate) drag: Option<Value>,
    /// The tab that each session belongs to. Shared workers have none.
    sessions: HashMap<String, String>,
    serial: u64,
}

#[derive(Clone)]
pub(crate) struct Tab {
    /// Also the id of its main frame.
    pub(crate) id: String,
    pub(crate) session: String,
    pub(crate) url: String,
    pub(crate) crashed: bool,
    /// Why its set-up, or that of one of its frames, is not whole.
    pub(crate) refusal: Option<String>,
}

#[derive(Default)]
pub(crate) struct Frame {
    pub(crate) parent: Option<String>,
    pub(crate) session: String,
    pub(crate) world: Option<World>,
    /// The loader of a navigation that has not arrived yet. Until it does, the browser holds back calls to the frame.
    pub(crate) navigating: Option<String>,
    /// When its document arrived, until that has loaded.
    pub(crate) loading: Option<Instant>,
    /// The loader of its document, if that is the refusal of a lent proxy and not the app.
    pub(crate) denied: Option<String>,
}

/// Our own JavaScript context in one document.
#[derive(Clone, PartialEq)]
pub(crate) struct World {
    pub(crate) frame: String,
    pub(crate) session: String,
    pub(crate) id: i64,
    pub(crate) unique_id: String,
    /// Never used twice, so it keeps the keys of different documents apart.
    pub(crate) serial: u64,
}

impl State {
    pub(crate) fn front(&self) -> Option<&Tab> {
        self.tabs.last()
    }

    pub(crate) fn world(&self, frame: &str) -> Option<World> {
        self.frames.get(frame)?.world.clone()
    }

    pub(crate) fn is_denied(&self, frame: &str) -> bool {
        self.frames.get(frame).is_some_and(|frame| frame.denied.is_some())
    }

    /// A JavaScript dialog stops its whole renderer.
    pub(crate) fn has_dialog(&self) -> bool {
        self.prompts.iter().any(|prompt| matches!(prompt.question, Question::Dialog { .. }))
    }

    /// Whether the frame would answer a call now.
    pub(crate) fn answers(&self, frame: &str) -> bool {
        let is_up = |frame: &Frame| frame.navigating.is_none() && self.sessions.contains_key(&frame.session);
        !self.has_dialog() && self.frames.get(frame).is_some_and(is_up) && !self.front().is_some_and(|tab| tab.crashed)
    }

    /// Nothing outside the documents can be about to change them.
    pub(crate) fn is_quiet(&self) -> bool {
        self.open.is_empty() && self.tabs.len() == 1 && self.prompts.is_empty()
    }

    pub(crate) fn note_crash(&mut self, hang: bool, detail: String) {
        let app_id = self.front().and_then(|tab| app_of(&tab.url));
        if let Some(app_id) = app_id.filter(|_| self.crashes.iter().all(|crash| crash.hang != hang)) {
            self.crashes.push(Crash { app_id, hang, detail });
        }
    }

    pub(crate) fn handle(&mut self, cdp: &Cdp, Event { session, method, params }: Event, now: Instant) {
        let frame = text(&params["frameId"]);
        match method.as_str() {
            "Target.attachedToTarget" => self.attached(cdp, &session, &params),
            "Target.detachedFromTarget" => self.detached(cdp, text(&params["sessionId"])),
            "Fetch.requestPaused" => return self.paused(cdp, &session, &params, now),
            "Fetch.authRequired" => return self.logins.answer(cdp, &session, &params),
            "Browser.downloadWillBegin" | "Browser.downloadProgress" => self.downloading(cdp, &params, now),
            _ if !self.sessions.contains_key(&session) => return,
            crate::cdp::REFUSED => self.setup_refused(&session, text(&params)),
            "Inspector.targetCrashed" => self.crashed(&session),
            "Runtime.executionContextCreated" => self.world_created(&session, &params["context"]),
            "Runtime.executionContextDestroyed" => {
                self.forget_worlds(|world| world.unique_id == text(&params["executionContextUniqueId"]));
            }
            "Runtime.executionContextsCleared" => self.forget_worlds(|world| world.session == session),
            "Runtime.bindingCalled" if self.signalled(&session, &params, now) => {}
            "Runtime.consoleAPICalled" | "Log.entryAdded" => return self.log(&params),
            "Runtime.exceptionThrown" => {
                self.thrown(&params["exceptionDetails"], now);
                return self.log(&params);
            }
            "Runtime.exceptionRevoked" => return self.revoked(&params["exceptionId"]),
            "Page.frameAttached" => {
                self.frame(frame, &session).parent = Some(text(&params["parentFrameId"]).to_owned());
            }
            "Page.frameDetached" if params["reason"] != "swap" => {
                self.frames.remove(frame);
                self.pending.abandon(frame, None);
            }
            "Page.javascriptDialogOpening" => {
                self.serial += 1;
                self.prompts.insert(0, Prompt::dialog(self.serial, &session, &params));
            }
            "Page.javascriptDialogClosed" => self.prompts.retain(|prompt| !prompt.is_dialog_of(&session)),
            "Page.fileChooserOpened" => self.files.opened(&session, &params),
            "Network.webSocketCreated" | "Network.webTransportCreated" => self.note_open(&params),
            "Input.dragIntercepted" => self.drag = Some(params["data"].clone()),
            _ if self.load_event(&session, &method, &params, now) => self.release_documents(cdp),
            _ => return,
        }
        self.changes += 1;
    }

    /// Closes tabs without waiting, and hears no more from them.
    pub(crate) fn close_tabs(&mut self, cdp: &Cdp, which: impl Fn(&Tab) -> bool) {
        while let Some(tab) = self.tabs.iter().find(|tab| which(tab)).cloned() {
            cdp.post(crate::cdp::BROWSER, "Target.closeTarget", json!({"targetId": tab.id}));
            self.detached(cdp, &tab.session);
        }
    }

    fn attached(&mut self, cdp: &Cdp, parent: &str, params: &Value) {
        let (session, target) = (text(&params["sessionId"]), &params["targetInfo"]);
        let (id, kind) = (text(&target["targetId"]), text(&target["type"]));
        if target["browserContextId"] == self.context.as_str() {
            let tab =
                if kind == "page" { id.to_owned() } else { self.sessions.get(parent).cloned().unwrap_or_default() };
            self.sessions.insert(session.to_owned(), tab);
            if kind == "page" {
                let url = "about:blank".to_owned();
                self.tabs.push(Tab {
                    id: id.to_owned(),
                    session: session.to_owned(),
                    url,
                    crashed: false,
                    refusal: None,
                });
            }
            if kind == "page" || kind == "iframe" {
                let frame = self.frame(id, session);
                frame.session = session.to_owned();
                frame.parent = frame.parent.take().or(target["parentFrameId"].as_str().map(str::to_owned));
            }
            self.open.extend(kind.ends_with("worker").then(|| session.to_owned()));
            setup::prepare(cdp, session, kind, &self.emulation);
        }
        cdp.post(session, "Runtime.runIfWaitingForDebugger", json!({}));
    }

    fn detached(&mut self, cdp: &Cdp, session: &str) {
        self.sessions.remove(session);
        self.open.remove(session);
        self.files.chooser.take_if(|chooser| chooser.session == session);
        self.pending.abandon(session, None);
        self.forget_worlds(|world| world.session == session);
        let Some(place) = self.tabs.iter().position(|tab| tab.session == session) else { return };
        let closed = self.tabs.remove(place);
        self.sessions.retain(|_, tab| *tab != closed.id);
        for (id, _) in self.frames.extract_if(|_, frame| !self.sessions.contains_key(&frame.session)) {
            self.pending.abandon(&id, None);
        }
        self.prompts.retain(|prompt| self.sessions.contains_key(&prompt.session));
        if let Some(front) = self.front() {
            cdp.post(&front.session, "Page.bringToFront", json!({}));
        }
    }

    fn crashed(&mut self, session: &str) {
        let is_frame = self.frames.values().any(|frame| frame.session == session);
        if is_frame && self.sessions.get(session) == self.front().map(|tab| &tab.id) {
            self.note_crash(false, "the page's renderer process crashed".to_owned());
        }
        self.forget_worlds(|world| world.session == session);
        self.prompts.retain(|prompt| prompt.session != session);
        if let Some(tab) = self.tabs.iter_mut().find(|tab| tab.session == session) {
            tab.crashed = true;
        }
    }

    fn world_created(&mut self, session: &str, context: &Value) {
        if context["name"] != WORLD_NAME {
            return;
        }
        self.serial += 1;
        let world = World {
            frame: text(&context["auxData"]["frameId"]).to_owned(),
            session: session.to_owned(),
            id: context["id"].as_i64().unwrap_or_default(),
            unique_id: text(&context["uniqueId"]).to_owned(),
            serial: self.serial,
        };
        let frame = self.frame(&world.frame, session);
        (frame.session, frame.world) = (session.to_owned(), Some(world));
    }

    fn forget_worlds(&mut self, is_gone: impl Fn(&World) -> bool) {
        for world in self.frames.values_mut().filter_map(|frame| frame.world.take_if(|world| is_gone(world))) {
            self.prompts.retain(|prompt| !prompt.is_asked_in(&world));
        }
    }

    /// Says whether the screen may have changed.
    fn signalled(&mut self, session: &str, params: &Value, now: Instant) -> bool {
        let signal: Value = serde_json::from_str(text(&params["payload"])).unwrap_or_default();
        let is_sender = |world: &&World| world.session == session && params["executionContextId"] == world.id;
        let world = self.frames.values().filter_map(|frame| frame.world.as_ref()).find(is_sender);
        let detail = text(&signal["detail"]);
        match text(&signal["kind"]) {
            "tapped" => self.taps += 1,
            "timer" => {
                let timer: Value = serde_json::from_str(detail).unwrap_or_default();
                if let (Some(id), Some(world)) = (timer["set"].as_u64(), world) {
                    let delay = Duration::from_millis(timer["delay"].as_u64().unwrap_or_default());
                    let (parent, source) = (timer["parent"].as_u64(), network::digest(text(&timer["source"])));
                    self.pending.timer_set(Timer { id, parent, delay, source }, &world.frame, now);
                }
                let ended = timer["fired"].as_u64().or(timer["cleared"].as_u64());
                return ended.is_some_and(|id| self.pending.timer_ended(id, timer["fired"].is_u64(), now));
            }
            "keepalive" => {
                self.keepalive.truncate(MOST_KEEPALIVE - 1);
                self.keepalive.push_front(detail.to_owned());
            }
            "permission" => {
                self.serial += 1;
                let prompt = world.and_then(|world| Prompt::permission(self.serial, world, detail));
                self.prompts.extend(prompt.filter(|new| self.prompts.iter().all(|old| old.question != new.question)));
            }
            _ => {}
        }
        true
    }

    fn note_open(&mut self, params: &Value) {
        if self.open.len() < MOST_OPEN {
            self.open.insert(params["requestId"].as_str().unwrap_or(text(&params["transportId"])).to_owned());
        }
    }

    fn frame(&mut self, id: &str, session: &str) -> &mut Frame {
        self.frames.entry(id.to_owned()).or_insert_with(|| Frame { session: session.to_owned(), ..Frame::default() })
    }
}

/// A page's origin. One without, such as the browser's error page, goes by its scheme.
pub(crate) fn app_of(url: &str) -> Option<AppId> {
    let url = url::Url::parse(url).ok()?;
    let origin = url.origin();
    let name = match url.scheme() {
        _ if origin.is_tuple() => origin.ascii_serialization(),
        "about" => format!("about:{}", url.path()),
        scheme => format!("{scheme}:"),
    };
    name.parse().ok()
}

const MOST_KEEPALIVE: usize = 64;
const MOST_OPEN: usize = 10_000;
