//! The tab in front, live. Chromium sends a frame when the page is drawn, and leaves frames out while earlier ones are
//! unacknowledged. So acknowledging sets the rate, and a burst that may have lost its last frame is asked for again.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use data_encoding::BASE64;
use serde_json::{Value, json};
use tapproof_driver::{Frames, Mirror};
use tokio::{sync::watch, time::sleep};

use crate::{
    cdp::{Cdp, Event, text},
    state::State,
};

/// The latest frame's event, and how many there have been.
#[derive(Clone, Default)]
pub(super) struct Screencast(Arc<watch::Sender<(u64, String, Value)>>);

struct Stream {
    cdp: Cdp,
    state: watch::Receiver<State>,
    source: Screencast,
    frames: watch::Receiver<(u64, String, Value)>,
    longest_side: u32,
    /// The tab's, once it has begun.
    session: Option<String>,
    acknowledged: u64,
    may_have_lost_one: bool,
}

impl Screencast {
    /// Gives back any event that is no frame.
    pub(super) fn take(&self, event: Event) -> Option<Event> {
        if event.method != "Page.screencastFrame" {
            return Some(event);
        }
        self.0.send_modify(|latest| *latest = (latest.0 + 1, event.session, event.params));
        None
    }

    pub(super) fn mirror(&self, cdp: Cdp, state: watch::Receiver<State>) -> Mirror {
        let source = self.clone();
        Arc::new(move |longest_side| {
            let (cdp, state, frames, source) = (cdp.clone(), state.clone(), source.0.subscribe(), source.clone());
            let (session, acknowledged, may_have_lost_one) = Default::default();
            Box::new(Stream { cdp, state, source, frames, longest_side, session, acknowledged, may_have_lost_one })
        })
    }
}

impl Stream {
    fn start(&mut self, session: &str) {
        let side = self.longest_side;
        (self.acknowledged, self.may_have_lost_one) = (self.frames.borrow().0, false);
        self.cdp.post(session, "Page.stopScreencast", json!({}));
        let params = json!({"format": "jpeg", "quality": 70, "maxWidth": side, "maxHeight": side});
        self.cdp.post(session, "Page.startScreencast", params);
    }
}

#[async_trait]
impl Frames for Stream {
    async fn next(&mut self) -> Option<Vec<u8>> {
        let session = shown_tab(&self.state.borrow())?.to_owned();
        match self.session.replace(session.clone()) {
            None => self.start(&session),
            Some(earlier) if earlier != session => {
                self.session = Some(earlier);
                return None;
            }
            Some(_) => {}
        }
        let owed = self.frames.borrow().0 - self.acknowledged;
        self.may_have_lost_one |= owed > 1;
        if owed > 0 {
            let id = json!({"sessionId": self.frames.borrow().2["sessionId"]});
            self.cdp.post(&session, "Page.screencastFrameAck", id);
            self.acknowledged += 1;
        }
        // A start that meets a page on its way is refused, or gives no frame.
        let mut is_starting = owed == 0;
        loop {
            let quiet = if self.may_have_lost_one { QUIET } else { PATIENCE };
            tokio::select! {
                biased;
                _ = async { self.state.wait_for(|state| shown_tab(state) != Some(&session)).await.map(drop) } => return None,
                _ = self.frames.changed() => {
                    let (_, from, frame) = &*self.frames.borrow_and_update();
                    if *from == session {
                        return BASE64.decode(text(&frame["data"]).as_bytes()).ok();
                    }
                }
                () = sleep(quiet) => match (self.may_have_lost_one, is_starting) {
                    _ if self.cdp.is_closed() => return None,
                    (true, _) => {
                        self.start(&session);
                        is_starting = true;
                    }
                    (false, true) => return None,
                    (false, false) => {}
                },
            }
        }
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        // A tab has one screencast, which a successor may have begun already.
        if let Some(session) = self.session.as_ref().filter(|_| self.source.0.receiver_count() == 1) {
            self.cdp.post(session, "Page.stopScreencast", json!({}));
        }
    }
}

/// The session of the tab in front, unless a prompt covers it, which the browser does not draw.
fn shown_tab(state: &State) -> Option<&str> {
    state.front().filter(|tab| !tab.crashed && state.prompts.is_empty()).map(|tab| tab.session.as_str())
}

const QUIET: Duration = Duration::from_millis(100);
const PATIENCE: Duration = Duration::from_secs(1);
