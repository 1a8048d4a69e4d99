//! The Chrome DevTools Protocol over a pipe: JSON messages, each ended by a zero byte.
//!
//! A call is sent when it is made, not when it is awaited, so calls can be pipelined and keep their order. Events
//! are handled in the reading task, so whoever has a reply has also seen every event that came before it.

use std::{collections::HashMap, sync::Arc, time::Duration};

use parking_lot::{Mutex, MutexGuard};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::unix::pipe,
    sync::{mpsc, oneshot},
    time::{sleep, timeout},
};

#[derive(Clone)]
pub(crate) struct Cdp {
    outbox: mpsc::Sender<Vec<u8>>,
    calls: Arc<Mutex<Calls>>,
}

#[derive(Default)]
struct Calls {
    count: i32,
    waiting: HashMap<i32, oneshot::Sender<Result<Value, Fault>>>,
    /// The methods of the calls whose refusal is to be an event.
    required: HashMap<i32, &'static str>,
    /// The browser has stopped answering, and is asked nothing more.
    is_frozen: bool,
}

/// Why a call has no answer.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub(crate) enum Fault {
    #[error("the browser is gone, or has stopped responding")]
    Gone,
    #[error("the browser refused: {0}")]
    Refused(String),
    #[error("the page did not answer in time")]
    Silent,
    /// It cannot answer for now: it shows a dialog, is being replaced, or has crashed.
    #[error("the page is busy with a dialog or a page load, or has crashed")]
    Interrupted,
}

pub(crate) struct Event {
    /// [`BROWSER`] for the browser's own.
    pub(crate) session: String,
    pub(crate) method: String,
    pub(crate) params: Value,
}

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase")]
struct Incoming {
    id: Option<i32>,
    session_id: String,
    method: String,
    params: Value,
    result: Value,
    error: Option<Value>,
}

impl Cdp {
    /// The future carries the messages, and ends when the browser does.
    pub(crate) fn connect(
        mut commands: pipe::Sender,
        replies: pipe::Receiver,
        on_event: impl FnMut(&Self, Event) + Send,
    ) -> (Self, impl Future<Output = ()> + Send) {
        let (outbox, mut queued) = mpsc::channel::<Vec<u8>>(OUTBOX);
        let cdp = Self { outbox, calls: Arc::default() };
        let reader = cdp.clone();
        let pump = async move {
            let write = async {
                while let Some(message) = queued.recv().await
                    && commands.write_all(&message).await.is_ok()
                {}
            };
            tokio::select! {
                () = write => {}
                () = reader.read(replies, on_event) => {}
            }
            queued.close();
            reader.calls().waiting.clear();
        };
        (cdp, pump)
    }

    pub(crate) fn call(
        &self,
        session: &str,
        method: &str,
        params: Value,
    ) -> impl Future<Output = Result<Value, Fault>> + Send + use<> {
        let answered = self.send(&mut self.calls(), session, method, params);
        async { answered.await.unwrap_or(Err(Fault::Gone)) }
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.outbox.is_closed()
    }

    /// A call whose answer does not matter.
    pub(crate) fn post(&self, session: &str, method: &str, params: Value) {
        drop(self.call(session, method, params));
    }

    /// A call that must not fail, and that nobody can wait for. Its refusal comes as the event [`REFUSED`].
    pub(crate) fn require(&self, session: &str, method: &'static str, params: Value) {
        let calls = &mut *self.calls();
        drop(self.send(calls, session, method, params));
        calls.required.insert(calls.count, method);
    }

    /// Asks the browser's own process for a sign of life while any call waits. Once it has given none for `time_limit`,
    /// every call fails as if it were gone. A page that hangs does not hold up that answer.
    pub(crate) async fn watch(self, time_limit: Duration) {
        let mut silence = Duration::ZERO;
        while silence < time_limit {
            sleep(PULSE).await;
            if self.calls().waiting.values().all(oneshot::Sender::is_closed) {
                continue;
            }
            let mut sign = std::pin::pin!(self.call(BROWSER, "Browser.getVersion", json!({})));
            // It is counted in pulses, so that time in which this process itself did not run is not held against it.
            silence = Duration::ZERO;
            while silence < time_limit && timeout(PULSE, &mut sign).await.is_err() {
                silence += PULSE;
            }
        }
        let mut calls = self.calls();
        calls.is_frozen = true;
        calls.waiting.clear();
    }

    fn send(
        &self,
        calls: &mut Calls,
        session: &str,
        method: &str,
        params: Value,
    ) -> oneshot::Receiver<Result<Value, Fault>> {
        let (answer, answered) = oneshot::channel();
        calls.count = calls.count % i32::MAX + 1;
        let id = calls.count;
        tracing::trace!(id, method, script = text(&params["expression"]).split('(').next(), "call");
        let mut message = json!({"id": id, "method": method, "params": params});
        if session != BROWSER {
            message["sessionId"] = session.into();
        }
        let mut bytes = message.to_string().into_bytes();
        bytes.push(0);
        // A closed tab never answers what it was asked.
        if calls.waiting.len() >= OUTBOX {
            calls.waiting.retain(|_, answer| !answer.is_closed());
            calls.required.retain(|&earlier, _| id.abs_diff(earlier) as usize <= OUTBOX);
        }
        if !calls.is_frozen && self.outbox.try_send(bytes).is_ok() {
            calls.waiting.insert(id, answer);
        }
        answered
    }

    async fn read(&self, replies: pipe::Receiver, mut on_event: impl FnMut(&Self, Event)) {
        let mut replies = BufReader::with_capacity(1 << 16, replies);
        loop {
            let mut bytes = Vec::new();
            if (&mut replies).take(MAX_MESSAGE).read_until(0, &mut bytes).await.is_err() || bytes.pop() != Some(0) {
                return;
            }
            let Some(incoming) = parse(bytes) else { continue };
            tracing::trace!(id = incoming.id, event = incoming.method, "heard");
            let Some(id) = incoming.id else {
                on_event(
                    self,
                    Event { session: incoming.session_id, method: incoming.method, params: incoming.params },
                );
                continue;
            };
            let required = self.calls().required.remove(&id);
            if let Some((method, error)) = required.zip(incoming.error.as_ref()) {
                let params = format!("the browser refused {method}: {}", text(&error["message"])).into();
                on_event(self, Event { session: incoming.session_id, method: REFUSED.to_owned(), params });
            }
            if let Some(answer) = self.calls().waiting.remove(&id) {
                let refusal = incoming.error.map(|error| Fault::Refused(text(&error["message"]).to_owned()));
                let _ = answer.send(refusal.map_or(Ok(incoming.result), Err));
            }
        }
    }

    fn calls(&self) -> MutexGuard<'_, Calls> {
        self.calls.lock()
    }
}

/// A string field, or nothing.
pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// A page's strings may hold half of a surrogate pair, which JSON allows and Rust does not.
fn parse(mut bytes: Vec<u8>) -> Option<Incoming> {
    if let Ok(incoming) = serde_json::from_slice(&bytes) {
        return Some(incoming);
    }
    let unit = |bytes: &[u8], at: usize| {
        let digits = bytes.get(at..at + 6)?.strip_prefix(b"\\u")?;
        u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
    };
    let mut at = 0;
    while let Some(&byte) = bytes.get(at) {
        at += match (unit(&bytes, at), unit(&bytes, at + 6)) {
            (Some(0xD800..0xDC00), Some(0xDC00..0xE000)) => 12,
            (Some(0xD800..0xE000), _) => {
                bytes[at + 2..at + 6].copy_from_slice(b"fffd");
                6
            }
            _ => 1 + usize::from(byte == b'\\'),
        };
    }
    serde_json::from_str(&String::from_utf8_lossy(&bytes))
        .inspect_err(|error| tracing::debug!(%error, "skipped a message from the browser"))
        .ok()
}

/// The session of the browser itself.
pub(crate) const BROWSER: &str = "";
/// An event of our own, whose parameters are a sentence.
pub(crate) const REFUSED: &str = "tapproof.refused";
const PULSE: Duration = Duration::from_secs(1);
const OUTBOX: usize = 4096;
const MAX_MESSAGE: u64 = 256 << 20;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn half_a_surrogate_pair_does_not_lose_the_message() {
        let incoming = parse(br#"{"id":1,"result":"\ud83d\udc4d \ud83d \\ud83d"}"#.to_vec()).unwrap();
        assert_eq!(incoming.result, "👍 \u{fffd} \\ud83d");
    }
}
