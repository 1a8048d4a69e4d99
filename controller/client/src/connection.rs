//! One connection to the daemon, which pairs each answer with its call.

use std::{
    collections::HashMap,
    sync::atomic::{AtomicU64, Ordering},
};

use futures_util::{SinkExt, StreamExt};
use tapproof_types::error::{Code, Error};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    sync::{mpsc, oneshot},
};
use tokio_util::{codec::Framed, task::AbortOnDropHandle};

use crate::socket::{Answer, Call, MAX_LINE_BYTES, Numbered, lines};

pub(super) struct Connection {
    calls: mpsc::Sender<Outgoing>,
    next_id: AtomicU64,
    _pump: AbortOnDropHandle<()>,
}

struct Outgoing {
    id: u64,
    line: String,
    answer: oneshot::Sender<Answer>,
}

impl Connection {
    pub(super) fn new(stream: impl AsyncRead + AsyncWrite + Send + 'static) -> Self {
        let (calls, outgoing) = mpsc::channel(64);
        Self { calls, next_id: AtomicU64::new(0), _pump: AbortOnDropHandle::new(tokio::spawn(pump(stream, outgoing))) }
    }

    pub(super) fn is_open(&self) -> bool {
        !self.calls.is_closed()
    }

    /// `None` if the connection was lost first.
    pub(super) async fn ask(&self, call: &Call) -> Option<Answer> {
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        let refuse = |why: String| Some(Err(Error::new(Code::InvalidRequest, format!("the request {why}"))));
        let line = match serde_json::to_string(&Numbered { id, body: call }) {
            Ok(line) if line.len() <= MAX_LINE_BYTES => line,
            Ok(_) => return refuse(format!("is over the limit of {} MiB", MAX_LINE_BYTES >> 20)),
            Err(error) => return refuse(format!("cannot be sent: {error}")),
        };
        let (answer, answered) = oneshot::channel();
        self.calls.send(Outgoing { id, line, answer }).await.ok()?;
        answered.await.ok()
    }
}

async fn pump(stream: impl AsyncRead + AsyncWrite, outgoing: mpsc::Receiver<Outgoing>) {
    let waiting = parking_lot::Mutex::new(HashMap::<u64, oneshot::Sender<Answer>>::new());
    let waiting = || waiting.lock();
    // Declared after `waiting` so that it closes first: a caller who is told of the loss must not find it open.
    let mut outgoing = outgoing;
    let (mut sink, mut answers) = Framed::new(stream, lines()).split::<String>();
    let write = async {
        while let Some(Outgoing { id, line, answer }) = outgoing.recv().await {
            waiting().insert(id, answer);
            if sink.send(line).await.is_err() {
                return;
            }
        }
    };
    let read = async {
        while let Some(Ok(line)) = answers.next().await {
            let Ok(Numbered { id, body }) = serde_json::from_str::<Numbered<Answer>>(&line) else { return };
            if let Some(answer) = waiting().remove(&id) {
                let _ = answer.send(body);
            }
        }
    };
    tokio::select! {
        () = write => {}
        () = read => {}
    }
}
