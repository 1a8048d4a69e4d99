//! Stores what nodes say about a task, and acknowledges it.
//!
//! Each task whose events are arriving has one recorder, whether it is running or long finished. A line is checked as
//! it comes, stored once its blob is, and acknowledged once it is stored. So what the store holds is always whole, and
//! a node forgets nothing that a crash here could lose. A disk that fails ends the task, and the recorder keeps trying.

use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use serde::Deserialize;
use tapproof_link::{Message, Peer};
use tapproof_protocol::{
    event::{Chain, Event, Fact, seal_message},
    task::{Placement, TaskRecord},
};
use tapproof_store::StoreError;
use tapproof_types::{
    error::{Code, Error},
    ids::TaskId,
    status::Status,
};
use tokio::{sync::mpsc, time::sleep};
use tracing::Instrument;

use crate::{
    blobs::Missing,
    channel::Channel,
    clock::{Moment, TICK},
    engine::Core,
    live::{Live, View},
};

#[derive(Default)]
pub(crate) struct Recorders(Mutex<HashMap<TaskId, mpsc::Sender<Heard>>>);

struct Heard {
    from: Arc<Channel>,
    segment: u32,
    seq: u64,
    line: String,
}

struct Recorder {
    core: Arc<Core>,
    task_id: TaskId,
    /// The record of a task that has finished. `None` for a task that is live or unknown.
    finished: Option<TaskRecord>,
    live: Option<Arc<Live>>,
    /// The segment whose events are arriving, and the end of what has been accepted of it.
    segment: u32,
    chain: Chain,
    bytes: usize,
    /// The events that are accepted and not yet stored, with the link that last sent them.
    pending: VecDeque<(String, Event)>,
    speaker: Option<Arc<Channel>>,
    heard_at: Moment,
    /// When to ask for the missing blob that is blocking storage, if it is still not on its way by then.
    ask_at: Moment,
    /// The store has failed, and the task has been told.
    has_store_failed: bool,
}

impl Core {
    pub(crate) async fn take_event(self: &Arc<Self>, from: &Arc<Channel>, line: String) {
        #[derive(Deserialize)]
        struct Address {
            task_id: TaskId,
            segment: u32,
            seq: u64,
        }
        let Ok(Address { task_id, segment, seq }) = serde_json::from_str(&line) else {
            return tracing::warn!("dropped an event that names no task");
        };
        let _ = self.recorder(&task_id).send(Heard { from: from.clone(), segment, seq, line }).await;
    }

    /// Waits until a task from before a restart shows the events that the store has of it.
    pub(crate) async fn load_events(self: &Arc<Self>, task_id: &TaskId, live: &Live) {
        self.recorder(task_id);
        live.until(|view| view.is_loaded || view.fault.is_some()).await;
    }

    fn recorder(self: &Arc<Self>, task_id: &TaskId) -> mpsc::Sender<Heard> {
        let start = || {
            let (sender, inbox) = mpsc::channel(BATCH);
            self.spawn(record(self.clone(), task_id.clone(), inbox).instrument(tracing::info_span!("task", %task_id)));
            sender
        };
        self.recorders.0.lock().entry(task_id.clone()).or_insert_with(start).clone()
    }
}

async fn record(core: Arc<Core>, task_id: TaskId, mut inbox: mpsc::Receiver<Heard>) {
    let mut recorder = Recorder {
        live: core.live(&task_id),
        finished: None,
        segment: 0,
        chain: Chain::new(task_id.clone(), 0),
        bytes: 0,
        pending: VecDeque::new(),
        speaker: None,
        heard_at: core.now(),
        ask_at: Moment::ZERO,
        has_store_failed: false,
        task_id,
        core,
    };
    let Err(fault) = recorder.run(&mut inbox).await else { return };
    tracing::error!("no more evidence is stored: {fault}");
    recorder.show(|view| view.fault = Some(fault));
    // Nothing more is acknowledged, so the node keeps it all and sends it again on its next link.
    recorder.pending.clear();
    while tokio::time::timeout(TICK, inbox.recv()).await.is_ok() || !recorder.retire(&inbox) {}
}

impl Recorder {
    async fn run(&mut self, inbox: &mut mpsc::Receiver<Heard>) -> Result<(), Error> {
        self.load().await?;
        let (mut batch, mut missing) = (Vec::new(), None);
        loop {
            tokio::select! {
                _ = inbox.recv_many(&mut batch, BATCH) => self.heard_at = self.core.now(),
                outcome = arrival(&mut missing) => if let Err(error) = outcome {
                    self.note_store_failure(error);
                },
                () = sleep(TICK) => if self.retire(inbox) {
                    return Ok(());
                },
            }
            let mut taken = Ok(());
            for heard in batch.drain(..) {
                if taken.is_ok() {
                    taken = self.take(heard).await;
                }
            }
            // What came before a bad line is as good as ever.
            missing = self.store().await.unwrap_or_else(|error| {
                self.note_store_failure(error);
                None
            });
            taken?;
            self.ask_for(missing.as_ref()).await;
        }
    }

    fn note_store_failure(&mut self, error: Error) {
        if !std::mem::replace(&mut self.has_store_failed, true) {
            tracing::error!("evidence cannot be stored, and stays on its node until it can: {error}");
            self.show(|view| view.fault = Some(error));
        }
    }

    async fn load(&mut self) -> Result<(), Error> {
        let (task_id, is_live) = (self.task_id.clone(), self.live.is_some());
        let read = move |store: &tapproof_store::Store| {
            let finished = match (!is_live).then(|| store.load(&task_id)) {
                Some(Err(StoreError::NoSuchTask(_))) | None => None,
                Some(record) => Some(record?),
            };
            Ok((finished, store.event_lines(&task_id)?))
        };
        let (finished, lines) = self.core.in_store(read).await?;
        self.finished = finished;
        let events = lines.iter().map(|line| self.accept(line)).collect::<Result<_, _>>()?;
        self.show_stored(events);
        self.show(|view| view.is_loaded = true);
        Ok(())
    }

    async fn take(&mut self, Heard { from, segment, seq, line }: Heard) -> Result<(), Error> {
        let is_stored = (segment, seq) <= (self.segment, self.chain.seq() - self.pending.len() as u64);
        if is_stored || !self.is_running_on(segment, from.node()) {
            self.acknowledge(&from, segment, seq).await;
            return Ok(());
        }
        self.speaker = Some(from.clone());
        if (segment, seq) <= (self.segment, self.chain.seq()) {
            return Ok(());
        }
        let event = self.accept(&line)?;
        check_seal(&event, from.link.peer())?;
        if matches!(event.fact, Fact::SegmentFinished { .. }) {
            self.show(|view| view.segments_ended = segment + 1);
        }
        if self.pending.is_empty() {
            self.ask_at = self.core.now() + TICK;
        }
        self.pending.push_back((line, event));
        Ok(())
    }

    fn accept(&mut self, line: &str) -> Result<Event, Error> {
        if self.chain.is_sealed() && self.pending.is_empty() {
            self.segment += 1;
            self.chain = Chain::new(self.task_id.clone(), self.segment);
        }
        self.bytes += line.len();
        if self.bytes > MAX_BYTES {
            return Err(bad_evidence(format!("its events are over the limit of {} MiB", MAX_BYTES >> 20)));
        }
        self.chain.accept(line).map_err(|error| bad_evidence(error.to_string()))
    }

    /// Whether this segment was given to this node. Its events are accepted from no other node.
    fn is_running_on(&self, segment: u32, node: &str) -> bool {
        let is_placed = |record: &TaskRecord| {
            let named = record.segment_devices.get(segment as usize);
            let is_its = |on: &&Placement| record.segment_devices.is_empty() || on.name.as_ref() == named;
            record.placements.iter().filter(is_its).any(|on| on.node == node)
        };
        match &self.live {
            Some(live) => is_placed(&live.view.borrow().record),
            None => self.finished.as_ref().is_some_and(is_placed),
        }
    }

    /// Stores the pending lines up to the first whose blob is missing.
    async fn store(&mut self) -> Result<Option<Missing>, Error> {
        let mut blobs = self.pending.iter().enumerate().filter_map(|(at, (_, event))| Some((at, event.fact.blob()?)));
        let (ready, missing) = blobs.find_map(|(at, blob)| Some((at, self.core.missing_blob(&blob.digest)?))).unzip();
        let ready = ready.unwrap_or(self.pending.len());
        let Some(&(_, Event { segment, seq, .. })) = self.pending.range(..ready).last() else { return Ok(missing) };
        let lines: Vec<_> = self.pending.range(..ready).map(|(line, _)| line.clone()).collect();
        {
            let live = self.live.clone();
            let _writing = match &live {
                Some(live) => Some(live.writing.lock().await),
                None => None,
            };
            let task_id = self.task_id.clone();
            self.core.in_store(move |store| store.append_events(&task_id, &lines)).await?;
            let events = self.pending.drain(..ready).map(|(_, event)| event).collect();
            self.show_stored(events);
        }
        self.ask_at = self.core.now() + TICK;
        if let Some(speaker) = &self.speaker {
            self.acknowledge(speaker, segment, seq).await;
        }
        Ok(missing)
    }

    /// A link sends each blob once, and does not know that this one was lost or has been collected since.
    async fn ask_for(&mut self, missing: Option<&Missing>) {
        let blob = self.pending.front().and_then(|(_, event)| event.fact.blob());
        let is_due = missing.is_some_and(|missing| !missing.is_under_way) && self.core.now() >= self.ask_at;
        if let (Some(blob), Some(speaker), true) = (blob, &self.speaker, is_due) {
            let _ = speaker.link.send(Message::WantBlob { digest: blob.digest.clone() }).await;
            self.ask_at = self.core.now() + ASK_AGAIN;
        }
    }

    async fn acknowledge(&self, to: &Channel, segment: u32, seq: u64) {
        let _ = to.link.send(Message::Ack { task_id: self.task_id.clone(), segment, seq }).await;
    }

    fn show_stored(&self, events: Vec<Event>) {
        self.show(|view| {
            for event in events {
                match event.fact {
                    Fact::SegmentStarted { .. } => view.record.status = Status::Running,
                    Fact::Verifying {} => view.record.status = Status::Verifying,
                    Fact::SegmentFinished { .. } => view.segments_ended = event.segment + 1,
                    Fact::Sealed { .. } => view.segments_stored = event.segment + 1,
                    _ => {}
                }
                view.events.push(event);
            }
        });
    }

    /// Evidence that comes after the verdict is shown to nobody.
    fn show(&self, change: impl FnOnce(&mut View)) {
        let Some(live) = &self.live else { return };
        live.view.send_if_modified(|view| (!view.record.status.is_final()).then(|| change(view)).is_some());
    }

    /// Ends the recorder, if the task has ended and nothing is on its way here. Senders are made only under this lock.
    fn retire(&self, inbox: &mpsc::Receiver<Heard>) -> bool {
        let has_ended = self.live.as_ref().is_none_or(|live| live.view.borrow().record.status.is_final());
        let is_expecting = !self.pending.is_empty()
            && self.speaker.as_ref().is_some_and(|speaker| !speaker.ended.is_cancelled())
            && self.core.now() < self.heard_at + LATE_BLOB_TIMEOUT;
        let mut recorders = self.core.recorders.0.lock();
        let is_done = has_ended && !is_expecting && inbox.sender_strong_count() == 1 && inbox.is_empty();
        is_done && recorders.remove(&self.task_id).is_some()
    }
}

async fn arrival(missing: &mut Option<Missing>) -> Result<(), Error> {
    let Some(missing) = missing else { return std::future::pending().await };
    let outcome = missing.outcome.wait_for(Option::is_some).await;
    outcome.ok().and_then(|outcome| outcome.clone()).unwrap_or(Ok(()))
}

fn check_seal(event: &Event, peer: &Peer) -> Result<(), Error> {
    let Fact::Sealed { key, signature } = &event.fact else { return Ok(()) };
    match event.prev.as_ref().and_then(|head| peer.signing_key(&seal_message(head), signature)) {
        Some(signer) if signer == key => Ok(()),
        _ => Err(bad_evidence(format!("segment {} is not sealed with the key of {}", event.segment, peer.name))),
    }
}

fn bad_evidence(why: String) -> Error {
    Error::new(Code::EvidenceUnavailable, format!("the node's evidence was refused: {why}"))
}

const BATCH: usize = 256;
const MAX_BYTES: usize = 64 << 20;
const ASK_AGAIN: Duration = Duration::from_secs(10);
const LATE_BLOB_TIMEOUT: Duration = Duration::from_secs(30 * 60);
