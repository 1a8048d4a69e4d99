//! Calls to the browser and into our world in each document, each with a deadline, and none left waiting on a page
//! that has stopped to show a dialog or to load another.

use std::{sync::Arc, time::Duration};

use serde_json::{Value, json};
use tapproof_driver::Undelivered;
use tapproof_types::error::{Code, Error};
use tokio::sync::watch;

use crate::{
    cdp::{BROWSER, Cdp, Fault, text},
    state::{State, Tab, WORLD_NAME, WORLD_SCRIPT, World},
};

pub(crate) struct Pages {
    pub(crate) cdp: Cdp,
    pub(crate) state: Arc<watch::Sender<State>>,
    /// How long a page may take to answer.
    pub(crate) timeout: Duration,
    /// How long a page that is still starting may be silent.
    pub(crate) load_timeout: Duration,
}

impl Pages {
    pub(crate) fn state(&self) -> watch::Ref<'_, State> {
        self.state.borrow()
    }

    /// Says whether the condition came to hold in time.
    pub(crate) async fn until(&self, at_most: Duration, holds: impl FnMut(&State) -> bool) -> bool {
        let mut state = self.state.subscribe();
        tokio::time::timeout(at_most, async { state.wait_for(holds).await.is_ok() }).await.unwrap_or(false)
    }

    pub(crate) async fn browser(&self, method: &str, params: Value) -> Result<Value, Fault> {
        self.call(BROWSER, method, params).await
    }

    /// A call that the browser process answers, whatever the page is doing.
    pub(crate) async fn call(&self, session: &str, method: &str, params: Value) -> Result<Value, Fault> {
        tokio::time::timeout(BROWSER_TIMEOUT, self.cdp.call(session, method, params)).await.unwrap_or(Err(Fault::Gone))
    }

    /// Waits for the answer to a call that the frame's renderer has to give.
    pub(crate) async fn answer<T>(
        &self,
        frame: &str,
        call: impl Future<Output = Result<T, Fault>>,
    ) -> Result<T, Fault> {
        let why_not = async {
            if self.until(self.timeout, |state| !state.answers(frame)).await {
                return Fault::Interrupted;
            }
            // The page is to blame only if the browser, which carries its answers, is not.
            self.check_alive().await.err().unwrap_or(Fault::Silent)
        };
        tokio::select! {
            biased;
            answer = call => answer,
            fault = why_not => Err(fault),
        }
    }

    pub(crate) async fn check_alive(&self) -> Result<(), Fault> {
        self.browser("Browser.getVersion", json!({})).await.map(drop)
    }

    pub(crate) async fn ask(&self, world: &World, method: &str, params: Value) -> Result<Value, Fault> {
        if !self.state().answers(&world.frame) {
            return Err(Fault::Interrupted);
        }
        self.answer(&world.frame, self.cdp.call(&world.session, method, params)).await
    }

    /// Calls a function of `world/act.js`. `arguments` is an array.
    pub(crate) async fn run(&self, world: &World, function: &str, arguments: Value) -> Result<Value, Fault> {
        let params = json!({
            "expression": format!("tapproof.{function}(...{arguments})"),
            "uniqueContextId": world.unique_id, "returnByValue": true, "awaitPromise": true, "silent": true,
        });
        let mut reply = self.ask(world, "Runtime.evaluate", params).await?;
        match reply.get("exceptionDetails") {
            Some(thrown) => Err(Fault::Refused(text(&thrown["exception"]["description"]).to_owned())),
            None => Ok(reply["result"]["value"].take()),
        }
    }

    /// Our world in the frame's document. One that has run no script has none until it is asked for.
    pub(crate) async fn world(&self, frame: &str) -> Result<World, Fault> {
        let session = {
            let state = self.state();
            if let Some(world) = state.world(frame) {
                return Ok(world);
            }
            state.frames.get(frame).filter(|_| state.answers(frame)).ok_or(Fault::Interrupted)?.session.clone()
        };
        let create = json!({"frameId": frame, "worldName": WORLD_NAME});
        self.answer(frame, self.cdp.call(&session, "Page.createIsolatedWorld", create)).await?;
        let world = self.state().world(frame).ok_or(Fault::Interrupted)?;
        self.ask(&world, "Runtime.evaluate", json!({"expression": WORLD_SCRIPT, "uniqueContextId": world.unique_id}))
            .await?;
        Ok(world)
    }

    /// The tab in front, for a primitive that needs one.
    pub(crate) fn front(&self) -> Result<Tab, Undelivered> {
        let error = || Error::new(Code::ActionFailed, "no page is open").hint("begin with `launch_app`");
        self.state().front().cloned().ok_or_else(|| Undelivered::NotSent(error()))
    }

    /// Sends input events in one go, and waits until the page has taken them or has stopped because of them.
    pub(crate) async fn input(&self, tab: &Tab, method: &str, events: Vec<Value>) -> Result<(), Undelivered> {
        let calls: Vec<_> = events.into_iter().map(|event| self.cdp.call(&tab.session, method, event)).collect();
        let taken = self.answer(&tab.id, futures_util::future::try_join_all(calls)).await;
        self.landed(tab, taken.map(drop))
    }

    /// What a fault means once input has been sent: a page that left, closed or hung over it had received it.
    pub(crate) fn landed(&self, tab: &Tab, outcome: Result<(), Fault>) -> Result<(), Undelivered> {
        match outcome {
            Err(Fault::Silent) => self.note_hang(),
            Err(Fault::Refused(_)) if !self.state().answers(&tab.id) => {}
            Ok(()) | Err(Fault::Interrupted) => {}
            Err(fault) => return Err(fault.unknown()),
        }
        Ok(())
    }

    /// Returns once the handlers that are running in the document have finished, and their requests are known.
    pub(crate) async fn flush(&self, tab: &Tab, world: &World) -> Result<(), Undelivered> {
        match self.run(world, "flush", json!([])).await {
            // The document has been replaced.
            Err(Fault::Refused(_)) => Ok(()),
            outcome => self.landed(tab, outcome.map(drop)),
        }
    }

    /// A big app keeps a slow machine busy for a long time as it starts, and that is no hang.
    pub(crate) fn is_starting(&self, tab: &Tab) -> bool {
        let since = self.state().frames.get(&tab.id).and_then(|frame| frame.loading);
        since.is_some_and(|since| since.elapsed() < self.load_timeout)
    }

    pub(crate) fn note_hang(&self) {
        let detail = format!("the page did not respond for {:?}", self.timeout);
        self.state.send_modify(|state| state.note_crash(true, detail));
    }
}

impl Fault {
    pub(crate) fn error(self) -> Error {
        let code = match self {
            Self::Gone => Code::DeviceUnavailable,
            Self::Refused(_) => Code::ActionFailed,
            Self::Silent => Code::AppCrashed,
            Self::Interrupted => Code::StaleObservation,
        };
        Error::new(code, self.to_string())
    }

    /// This is for reading the page before acting. It is refused when the document has just been replaced.
    pub(crate) fn not_sent(self) -> Undelivered {
        match self {
            Self::Refused(why) => Undelivered::refused(Code::StaleObservation, format!("the page changed: {why}")),
            other => Undelivered::NotSent(other.error()),
        }
    }

    pub(crate) fn unknown(self) -> Undelivered {
        Undelivered::Unknown(self.error())
    }

    /// For a call that either takes effect or is refused.
    pub(crate) fn undelivered(self) -> Undelivered {
        match self {
            Self::Refused(_) => Undelivered::NotSent(self.error()),
            Self::Gone | Self::Silent | Self::Interrupted => self.unknown(),
        }
    }
}

const BROWSER_TIMEOUT: Duration = Duration::from_secs(60);
