//! One segment from its start to its seal: finding the task's place in its plan, and readying and freeing the device.

use std::{panic::AssertUnwindSafe, pin::pin, sync::Arc, time::Duration};

use futures_util::FutureExt;
use tapproof_judge::History;
use tapproof_link::Peer;
use tapproof_plan::{cursor::Cursor, policy::Guard};
use tapproof_protocol::LONGEST_START;
use tapproof_protocol::{
    Segment,
    event::{Fact, Span},
};
use tapproof_types::error::{Code, Error};
use tokio::time::{Instant, timeout};
use tracing::Instrument;

use super::{LONGEST_BUDGET, Run, Setting, StopSignal, TaskState, program::off_the_runtime};
use crate::{
    device::{Device, DeviceSession},
    node::{Open, Shared},
};

/// Runs a segment to its end, frees the device, and seals the evidence. `spooled` says whether it is on disk.
pub(crate) async fn segment(
    node: &Arc<Shared>,
    device: &Device,
    peer: &Peer,
    segment: Segment,
    open: &Open,
    spooled: Result<(), Error>,
) {
    let (info, spool) = (device.info(), &open.spool);
    let span = tracing::info_span!("segment", task_id = %segment.task_id, number = segment.number, device = %info.id);
    let deadline = Instant::now() + Duration::from_millis(segment.budget_ms).min(LONGEST_BUDGET);
    let stop_signal = StopSignal { cancel: open.cancel.clone(), node_stopping: node.stopping.clone(), deadline };
    let started = Fact::SegmentStarted {
        plan_digest: segment.plan.digest(),
        span: Span { device: segment.device.clone(), steps: None },
        device: Box::new(info),
        epoch: segment.epoch,
    };
    let started_ms = node.now_ms();
    spool.append(started_ms, started.clone());

    let mut cursor = catch_up(device, &segment, &started).await;
    let work = async {
        spooled?;
        let cursor = cursor.as_mut().map_err(|error| error.clone())?;
        let mut session = stop_signal.unless(device.session.lock()).await?;
        let setting = Setting { node, device, segment: &segment, spool };
        let running = in_session(node, setting, &mut session, cursor, peer, &stop_signal, (started_ms, &started));
        let ended = AssertUnwindSafe(running).catch_unwind().await.unwrap_or_else(|_| {
            // A driver that was stopped at any point of a call is not to be trusted with another.
            (session.driver, session.installed, session.task) = (None, None, None);
            Err(Error::new(Code::Internal, "the node failed; its log says where"))
        });
        cursor.end_segment(ended.is_err());
        session.task.take_if(|_| !cursor.needs(&segment.device));
        device.used(&mut session, ended.as_ref().err());
        ended.map_err(|error| session.masker.scrub_error(error))
    };
    device.note_running(true);
    let stop = work.instrument(span.clone()).await.err();
    device.note_running(false);
    span.in_scope(|| tracing::info!(stop = stop.as_ref().map(|error| error.code.as_str()), "segment finished"));
    // A device that has gone must be known to have before it is free, or the next task would be sent to it.
    if stop.as_ref().is_some_and(|error| error.code == Code::DeviceUnavailable) {
        node.lab.discover(&device.provider).await;
    }
    if spool.has_failed() {
        node.disk.check().await;
    }
    let cursor = cursor.ok().and_then(|mut cursor| {
        cursor.end_segment(stop.is_some());
        cursor.needs(&segment.device).then(|| (segment.task_id.clone(), cursor))
    });
    // The device is freed first, so that a controller which has seen the seal can lease it again at once.
    device.state.lock().lease_state.finish(Instant::now(), segment.release && cursor.is_none());
    *device.cursor.lock() = cursor;
    node.lab.changes.send_replace(());
    spool.seal(node.now_ms(), stop, &node.keyring);
    node.segments.send_modify(|_| {});
}

/// The task's cursor as this device's last segment left it, told of all that has happened since.
async fn catch_up(device: &Device, segment: &Segment, started: &Fact) -> Result<Cursor, Error> {
    let kept = device.cursor.lock().take().filter(|(task_id, _)| *task_id == segment.task_id);
    let mut cursor = match (segment.continues, kept) {
        (true, Some((_, cursor))) => cursor,
        (true, None) => return Err(Error::new(Code::Internal, "the node no longer has the task's earlier steps")),
        (false, _) => Cursor::new(Arc::new(segment.plan.clone()), &segment.task_id),
    };
    let facts: Vec<Fact> = segment.journal.iter().chain([started]).cloned().collect();
    let has_code = facts.iter().any(|fact| matches!(fact, Fact::Evaluated(_)));
    let follow = move |cursor: &mut Cursor| facts.iter().try_for_each(|fact| fact.steer(cursor));
    let followed = if has_code { off_the_runtime(&mut cursor, follow).await? } else { follow(&mut cursor) };
    followed.map_err(|why| Error::new(Code::InvalidRequest, format!("the segment is not one of its plan's: {why}")))?;
    Ok(cursor)
}

async fn in_session(
    node: &Arc<Shared>,
    setting: Setting<'_>,
    session: &mut DeviceSession,
    cursor: &mut Cursor,
    peer: &Peer,
    stop_signal: &StopSignal,
    (started_ms, started): (u64, &Fact),
) -> Result<(), Error> {
    let Setting { device, segment, spool, .. } = setting;
    let (info, settings) = (device.info(), &node.lab.settings);
    let (clock, news) = (node.clone(), spool.clone());
    let progress = move |message| news.append(clock.now_ms(), Fact::Progress { message });
    let starting = Instant::now();
    let meanwhile = StopSignal { deadline: starting + LONGEST_START, ..stop_signal.clone() };
    let prepared = meanwhile.unless(start_uncharged(setting, device.prepare(session, peer, settings, &progress))).await;
    prepared.map_err(|stop| match stop.code {
        Code::Timeout => Error::new(Code::AdapterUnavailable, format!("the driver did not start in {LONGEST_START:?}")),
        _ => stop,
    })??;
    let stop_signal = StopSignal { deadline: stop_signal.deadline + starting.elapsed(), ..meanwhile };
    let DeviceSession { driver: Some(driver), masker, eye, installed, task, .. } = session else {
        return Err(Error::new(Code::Internal, "the driver was not opened"));
    };
    let earlier = task.take().filter(|task| task.task_id == segment.task_id);
    let is_first = earlier.is_none();
    let task = task.insert(earlier.unwrap_or_else(|| {
        let history = History::new(Arc::new(segment.plan.clone()), segment.device.clone(), info.platform);
        TaskState::new(segment.task_id.clone(), history)
    }));
    let moves = segment.journal.iter().filter(|fact| matches!(fact, Fact::Chosen { .. }));
    moves.chain([started]).for_each(|fact| task.history.hear(started_ms, fact));

    let policies = settings.policies(&node.policy, peer);
    let guard = Guard::new(&segment.grant, &policies, info.kind);
    let tools = super::Tools { driver: &mut **driver, masker, eye, installed };
    Run::new(setting, tools, cursor, task, guard, stop_signal).run(is_first).await
}

/// Tells the controller of a start that takes a while, so that it allows for the time too.
async fn start_uncharged<T>(Setting { node, spool, .. }: Setting<'_>, start: impl Future<Output = T>) -> T {
    let mut start = pin!(start);
    if let Ok(outcome) = timeout(QUICK_START, &mut start).await {
        return outcome;
    }
    spool.append(node.now_ms(), Fact::DriverStarting {});
    let outcome = start.await;
    spool.append(node.now_ms(), Fact::DriverStarted {});
    outcome
}

const QUICK_START: Duration = Duration::from_secs(1);
