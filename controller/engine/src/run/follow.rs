//! One segment on its node: getting it there through broken links, cancelling it, and knowing when to give up.

use std::{convert::Infallible, sync::atomic::Ordering, time::Duration};

use tapproof_model::{
    error::Error,
    protocol::{Reply, Request, Segment},
};
use tokio::time::sleep;

use super::{Run, cancelled};
use crate::{
    api::LOCAL_NODE,
    channel::{Channel, Failure, misanswered, out_of_reach},
    clock::{Moment, TICK},
    settings::QueueSettings,
    want::DeviceKey,
};

pub(super) struct Errand<'a> {
    pub(super) number: u32,
    pub(super) key: &'a DeviceKey,
    /// An error says why it must not be started. It is still followed if the node turns out to have it.
    pub(super) segment: Result<Segment, Error>,
    /// The node may have it already.
    pub(super) may_be_sent: bool,
}

/// Why a segment did not come to its seal.
pub(super) enum Halt {
    /// The node turned it down, and ran none of it.
    Refused { segment: u32, key: DeviceKey, error: Error },
    /// It has not started and never will.
    Withheld(Error),
    /// It may have run, or be running still.
    GivenUp(Error),
}

/// How things stand with a segment's node, in awake time.
#[derive(Default)]
struct Vigil {
    away_since: Option<Moment>,
    /// While the node has not confirmed it.
    cancelled_at: Option<Moment>,
    /// When an event or a blob last came.
    news_at: Moment,
    /// The end of the task's budget.
    deadline: Moment,
}

impl Run {
    /// Returns once the segment is stored up to its seal.
    pub(super) async fn follow(&self, errand: Errand<'_>) -> Result<(), Halt> {
        let (number, key) = (errand.number, errand.key);
        tokio::select! {
            biased;
            () = self.live.until(|view| view.segments_stored > number || view.fault.is_some()) => {
                let view = self.live.view.borrow();
                view.fault.clone().filter(|_| view.segments_stored <= number).map_or(Ok(()), |fault| Err(Halt::GivenUp(fault)))
            }
            halt = self.deliver(errand) => Err(halt),
            error = self.keep_vigil(number, &key.node) => Err(Halt::GivenUp(error)),
            never = self.renew_other_leases(key) => match never {},
        }
    }

    /// Says what there is to say on each link to the node in turn. It returns only if the segment will never run.
    async fn deliver(&self, mut errand: Errand<'_>) -> Halt {
        let mut is_known = false;
        loop {
            let next = self.core.await_channel(&errand.key.node);
            let channel = match (errand.may_be_sent, &errand.segment) {
                (true, _) => next.await,
                (false, Err(error)) => return Halt::Withheld(error.clone()),
                (false, Ok(_)) => tokio::select! {
                    biased;
                    () = self.live.cancel.cancelled() => return Halt::Withheld(cancelled()),
                    channel = next => channel,
                },
            };
            if !is_known {
                match self.hand_over(&channel, &mut errand).await {
                    Ok(known) => is_known = known,
                    Err(halt) => return halt,
                }
            }
            if !is_known {
                sleep(TICK).await;
                continue;
            }
            let cancel = async {
                self.live.cancel.cancelled().await;
                let cancel = Request::Cancel { task_id: self.task_id.clone() };
                let _ = channel.ask(&cancel, self.core.settings.request_timeout).await;
                std::future::pending::<()>().await;
            };
            channel.ended.run_until_cancelled(cancel).await;
        }
    }

    /// Whether the node is now known to have the segment.
    async fn hand_over(&self, channel: &Channel, errand: &mut Errand<'_>) -> Result<bool, Halt> {
        let patience = self.core.settings.request_timeout;
        let unless_known = match &errand.segment {
            Err(error) => Halt::Withheld(error.clone()),
            Ok(_) if self.live.cancel.is_cancelled() => Halt::Withheld(cancelled()),
            Ok(segment) => {
                let was_sent = std::mem::replace(&mut errand.may_be_sent, true);
                let segment = Segment { budget_ms: crate::clock::millis(self.time_left()).max(1), ..segment.clone() };
                let refused = |error| Halt::Refused { segment: errand.number, key: errand.key.clone(), error };
                match channel.ask(&Request::Run(Box::new(segment)), patience).await {
                    Ok(_) => return Ok(true),
                    Err(Failure::Unanswered(_)) => return Ok(false),
                    // This copy was refused, which says nothing of the one before it.
                    Err(Failure::Refused(error)) if was_sent => refused(error),
                    Err(Failure::Refused(error)) => return Err(refused(error)),
                }
            }
        };
        match channel.ask(&Request::Recall { task_id: self.task_id.clone(), segment: errand.number }, patience).await {
            Ok(Reply::Known { known: true }) => Ok(true),
            // A node forgets a segment once it is acknowledged, so events in the store outweigh its word.
            Ok(Reply::Known { known: false }) if self.has_heard_of(errand.number) => Ok(true),
            Ok(Reply::Known { known: false }) => Err(unless_known),
            Ok(_) => Err(Halt::GivenUp(misanswered(channel.node()))),
            Err(Failure::Refused(error)) => {
                Err(Halt::GivenUp(Error { code: tapproof_model::error::Code::OutcomeUnknown, ..error }))
            }
            Err(Failure::Unanswered(_)) => Ok(false),
        }
    }

    fn has_heard_of(&self, segment: u32) -> bool {
        self.live.view.borrow().events.last().is_some_and(|event| event.segment >= segment)
    }

    /// Returns when it is time to give up.
    async fn keep_vigil(&self, number: u32, node: &str) -> Error {
        let mut vigil =
            Vigil { deadline: self.deadline.max(self.patience), news_at: self.core.now(), ..Vigil::default() };
        let mut events_seen = 0;
        loop {
            sleep(TICK).await;
            let (now, channel) = (self.core.now(), self.core.channel(node));
            let (events, has_ended) = {
                let view = self.live.view.borrow();
                (view.events.len(), view.segments_ended > number)
            };
            let is_receiving = channel.as_ref().is_some_and(|channel| channel.receiving.load(Ordering::Relaxed) > 0);
            if std::mem::replace(&mut events_seen, events) != events || (has_ended && is_receiving) {
                vigil.news_at = now;
            }
            vigil.away_since = channel.is_none().then(|| vigil.away_since.unwrap_or(now));
            vigil.cancelled_at =
                (self.live.cancel.is_cancelled() && !has_ended).then(|| vigil.cancelled_at.unwrap_or(now));
            let is_trusted =
                || self.core.network.keyring().peers().map_or(true, |peers| peers.iter().any(|peer| peer.name == node));
            if channel.is_none() && node != LOCAL_NODE && !is_trusted() {
                return out_of_reach(node, "is no longer trusted");
            }
            if channel.is_none() && self.core.is_revoked_by(node) {
                return out_of_reach(node, "has revoked this controller");
            }
            if let Some(why) = vigil.reason_to_give_up(now, &self.core.settings) {
                return out_of_reach(node, &why);
            }
        }
    }

    /// The devices that are waiting for their part keep their leases, also if the controller has slept.
    async fn renew_other_leases(&self, running: &DeviceKey) -> Infallible {
        loop {
            sleep(RENEW_EVERY).await;
            for seat in self.seats.iter().filter(|seat| seat.key != *running) {
                // A lease that was lost shows when its next segment is refused.
                let _ = self.core.lease(seat, self.time_left() + self.hold_time(), self.holder()).await;
            }
        }
    }
}

impl Vigil {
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

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        Self::Withheld(error)
    }
}

impl From<Halt> for Error {
    fn from(halt: Halt) -> Self {
        match halt {
            Halt::Refused { error, .. } | Halt::Withheld(error) | Halt::GivenUp(error) => error,
        }
    }
}

const RENEW_EVERY: Duration = Duration::from_secs(10);
