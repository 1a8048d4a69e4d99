//! One segment on its node: getting it there through broken links, cancelling it, and knowing when to give up.

use std::{convert::Infallible, sync::atomic::Ordering, time::Duration};

use tapproof_client::api::LOCAL_NODE;
use tapproof_protocol::{Reply, Request, Segment};
use tapproof_types::error::Error;
use tokio::time::sleep;

use super::{Run, cancelled};
use crate::{
    channel::{Channel, Failure, misanswered, out_of_reach},
    clock::{Moment, TICK},
    settings::QueueSettings,
    want::DeviceKey,
};

pub(super) struct Dispatch<'a> {
    pub(super) number: u32,
    pub(super) key: &'a DeviceKey,
    /// The segment, or why it must not be started. Even then it is followed if the node turns out to have it.
    pub(super) segment: Result<Segment, Error>,
    /// Whether the node may have the segment already.
    pub(super) may_be_sent: bool,
}

/// Why a segment did not reach its seal.
pub(super) enum SegmentError {
    /// The node refused the segment, and ran none of it.
    Refused { segment: u32, key: DeviceKey, error: Error },
    /// The segment has not started and never will.
    Withheld(Error),
    /// The segment may have run, or may still be running.
    GivenUp(Error),
}

/// The times that decide when to give up on a segment's node, counted while the controller is awake.
#[derive(Default)]
struct Watchdog {
    away_since: Option<Moment>,
    /// When the task was cancelled, for as long as the node has not confirmed the cancel.
    cancelled_at: Option<Moment>,
    /// When an event or a blob last came.
    news_at: Moment,
    /// The end of the task's budget.
    deadline: Moment,
}

impl Run {
    /// Returns once the segment is stored up to its seal.
    pub(super) async fn follow(&self, dispatch: Dispatch<'_>) -> Result<(), SegmentError> {
        let (number, key) = (dispatch.number, dispatch.key);
        tokio::select! {
            biased;
            () = self.live.until(|view| view.segments_stored > number || view.fault.is_some()) => {
                let view = self.live.view.borrow();
                view.fault.clone().filter(|_| view.segments_stored <= number).map_or(Ok(()), |fault| Err(SegmentError::GivenUp(fault)))
            }
            error = self.deliver(dispatch) => Err(error),
            error = self.watch_for_node_timeout(number, &key.node) => Err(SegmentError::GivenUp(error)),
            never = self.renew_other_leases(key) => match never {},
        }
    }

    /// Sends the node what it still needs, again on each new link. It returns only if the segment will never run.
    async fn deliver(&self, mut dispatch: Dispatch<'_>) -> SegmentError {
        let mut is_known = false;
        loop {
            let next = self.core.await_channel(&dispatch.key.node);
            let channel = match (dispatch.may_be_sent, &dispatch.segment) {
                (true, _) => next.await,
                (false, Err(error)) => return SegmentError::Withheld(error.clone()),
                (false, Ok(_)) => tokio::select! {
                    biased;
                    () = self.cancel.cancelled() => return SegmentError::Withheld(cancelled()),
                    channel = next => channel,
                },
            };
            if !is_known {
                match self.hand_over(&channel, &mut dispatch).await {
                    Ok(known) => is_known = known,
                    Err(error) => return error,
                }
            }
            if !is_known {
                sleep(TICK).await;
                continue;
            }
            let cancel = async {
                self.cancel.cancelled().await;
                let cancel = Request::Cancel { task_id: self.task_id.clone() };
                let _ = channel.ask(&cancel, self.core.settings.request_timeout).await;
                std::future::pending::<()>().await;
            };
            channel.ended.run_until_cancelled(cancel).await;
        }
    }

    /// Whether the node is now known to have the segment.
    async fn hand_over(&self, channel: &Channel, dispatch: &mut Dispatch<'_>) -> Result<bool, SegmentError> {
        let timeout = self.core.settings.request_timeout;
        let unless_known = match &dispatch.segment {
            Err(error) => SegmentError::Withheld(error.clone()),
            Ok(_) if self.cancel.is_cancelled() => SegmentError::Withheld(cancelled()),
            Ok(segment) => {
                let was_sent = std::mem::replace(&mut dispatch.may_be_sent, true);
                let segment = Segment { budget_ms: crate::clock::millis(self.time_left()).max(1), ..segment.clone() };
                let refused =
                    |error| SegmentError::Refused { segment: dispatch.number, key: dispatch.key.clone(), error };
                match channel.ask(&Request::Run(Box::new(segment)), timeout).await {
                    Ok(_) => return Ok(true),
                    Err(Failure::Unanswered(_)) => return Ok(false),
                    // This copy was refused, which says nothing of the one before it.
                    Err(Failure::Refused(error)) if was_sent => refused(error),
                    Err(Failure::Refused(error)) => return Err(refused(error)),
                }
            }
        };
        match channel.ask(&Request::Recall { task_id: self.task_id.clone(), segment: dispatch.number }, timeout).await {
            Ok(Reply::Known { known: true }) => Ok(true),
            // A node forgets a segment once it is acknowledged, so events in the store outweigh its word.
            Ok(Reply::Known { known: false }) if self.has_heard_of(dispatch.number) => Ok(true),
            Ok(Reply::Known { known: false }) => Err(unless_known),
            Ok(_) => Err(SegmentError::GivenUp(misanswered(channel.node()))),
            Err(Failure::Refused(error)) => {
                Err(SegmentError::GivenUp(Error { code: tapproof_types::error::Code::OutcomeUnknown, ..error }))
            }
            Err(Failure::Unanswered(_)) => Ok(false),
        }
    }

    fn has_heard_of(&self, segment: u32) -> bool {
        self.live.view.borrow().events.last().is_some_and(|event| event.segment >= segment)
    }

    /// Returns when it is time to give up.
    async fn watch_for_node_timeout(&self, number: u32, node: &str) -> Error {
        let mut watchdog = Watchdog { news_at: self.core.now(), ..Watchdog::default() };
        let mut events_seen = 0;
        loop {
            sleep(TICK).await;
            let (now, channel) = (self.core.now(), self.core.channel(node));
            watchdog.deadline = (self.deadline + self.uncharged_time()).max(self.timeout);
            let (events, has_ended) = {
                let view = self.live.view.borrow();
                (view.events.len(), view.segments_ended > number)
            };
            let is_receiving = channel.as_ref().is_some_and(|channel| channel.receiving.load(Ordering::Relaxed) > 0);
            if std::mem::replace(&mut events_seen, events) != events || (has_ended && is_receiving) {
                watchdog.news_at = now;
            }
            watchdog.away_since = channel.is_none().then(|| watchdog.away_since.unwrap_or(now));
            watchdog.cancelled_at =
                (self.cancel.is_cancelled() && !has_ended).then(|| watchdog.cancelled_at.unwrap_or(now));
            let is_trusted =
                || self.core.network.keyring().peers().map_or(true, |peers| peers.iter().any(|peer| peer.name == node));
            if channel.is_none() && node != LOCAL_NODE && !is_trusted() {
                return out_of_reach(node, "is no longer trusted");
            }
            if channel.is_none() && self.core.is_revoked_by(node) {
                return out_of_reach(node, "has revoked this controller");
            }
            if let Some(why) = watchdog.reason_to_give_up(now, &self.core.settings) {
                return out_of_reach(node, &why);
            }
        }
    }

    /// The devices that are waiting for their part keep their leases, also if the controller has slept.
    async fn renew_other_leases(&self, running: &DeviceKey) -> Infallible {
        loop {
            sleep(RENEW_EVERY).await;
            for assignment in self.assignments.iter().filter(|assignment| assignment.key != *running) {
                // A lease that was lost shows when its next segment is refused.
                let _ = self.core.lease(assignment, self.time_left() + self.time_after_steps(), self.holder()).await;
            }
        }
    }
}

impl Watchdog {
    fn reason_to_give_up(&self, now: Moment, settings: &QueueSettings) -> Option<String> {
        let QueueSettings { node_timeout, cancel_timeout, .. } = *settings;
        match (self.cancelled_at, self.away_since) {
            (Some(at), _) if now >= at + cancel_timeout => {
                Some(format!("did not confirm the cancel within {cancel_timeout:?}, so the task may have gone on"))
            }
            (_, Some(since)) if now >= since + node_timeout => {
                Some(format!("has been out of reach for {node_timeout:?}"))
            }
            (_, Some(_)) if now >= self.deadline => Some("was out of reach when the task's time ran out".to_owned()),
            (_, None) if now >= self.deadline.max(self.news_at) + node_timeout => {
                Some(format!("had not finished {node_timeout:?} after the task's time ran out"))
            }
            _ => None,
        }
    }
}

impl From<Error> for SegmentError {
    fn from(error: Error) -> Self {
        Self::Withheld(error)
    }
}

impl From<SegmentError> for Error {
    fn from(error: SegmentError) -> Self {
        match error {
            SegmentError::Refused { error, .. } | SegmentError::Withheld(error) | SegmentError::GivenUp(error) => error,
        }
    }
}

const RENEW_EVERY: Duration = Duration::from_secs(10);
