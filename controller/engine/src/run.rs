//! One task from its admission to its verdict. Whatever happens on the way, it ends with a result.

mod finish;
mod follow;
mod gather;
mod place;
mod steer;

use std::{collections::BTreeMap, panic::AssertUnwindSafe, sync::Arc, time::Duration};

use futures_util::FutureExt;
use jiff::Timestamp;
use tapproof_model::{
    error::{Code, Error},
    event::Fact,
    ids::TaskId,
    protocol::Segment,
    secret::Secrets,
    task::TaskRecord,
};
use tracing::Instrument;

use self::follow::{Errand, Halt};
use crate::{
    clock::{Moment, millis},
    engine::Core,
    live::Live,
    scheduler::{Claim, Demand, Hold, Seat},
    terms::{Mark, Terms},
    want::DeviceKey,
};

pub(crate) struct Run {
    core: Arc<Core>,
    live: Arc<Live>,
    task_id: TaskId,
    terms: Terms,
    /// Nothing, if the plan has some and they were lost in a restart.
    secrets: Option<Secrets>,
    /// The devices that it has yet to give back.
    seats: Vec<Seat>,
    /// When its budget runs out.
    deadline: Moment,
    /// Until when after the start its nodes are waited for.
    patience: Moment,
    /// Why the last device that turned it down did so.
    refusal: Option<Error>,
    /// How many of its segments a node may have run.
    segments_sent: u32,
    /// A node may still be running one of its segments.
    is_unsettled: bool,
    /// Its plan grows, and an earlier daemon had its planner.
    has_lost_planner: bool,
}

pub(crate) enum Origin {
    Submitted {
        demand: Demand,
        secrets: Secrets,
    },
    /// An earlier daemon left it unfinished.
    Recovered,
}

impl Run {
    /// A task that already has devices claims them again.
    pub(crate) fn new(core: Arc<Core>, live: Arc<Live>, terms: Terms) -> Self {
        let record = live.record();
        let session = terms.session.as_ref().filter(|session| session.hold_ms > 0);
        let mut seats = Vec::new();
        for placement in record.placements {
            let key = DeviceKey { node: placement.node, id: placement.device.id };
            let hold = session.map(|session| Hold { session: session.name.clone(), until: Moment::ZERO });
            let claim = Claim { lease: placement.lease.clone(), task: Some(record.task_id.clone()), hold };
            core.scheduler().restore(key.clone(), claim);
            seats.push(Seat { key, lease: placement.lease });
        }
        let (task_id, patience, deadline) = (record.task_id, core.settings.start_grace, Moment::ZERO);
        Self {
            core,
            live,
            task_id,
            terms,
            secrets: None,
            seats,
            deadline,
            patience,
            refusal: None,
            segments_sent: 0,
            is_unsettled: false,
            has_lost_planner: false,
        }
    }

    pub(crate) fn start(mut self, origin: Origin) {
        let (core, span) = (self.core.clone(), tracing::info_span!(parent: None, "task", task_id = %self.task_id));
        let whole = async move {
            let panicked = |_| Err(Error::new(Code::Internal, "the controller failed; its log says where"));
            let stopped = AssertUnwindSafe(self.drive(origin)).catch_unwind().await.unwrap_or_else(panicked).err();
            Box::pin(self.gather_from_other_devices(stopped.as_ref())).await;
            Box::pin(self.leave_devices()).await;
            Box::pin(self.finish(stopped)).await;
        };
        core.spawn(whole.instrument(span));
    }

    /// An error is the controller's reason for stopping the task. What its nodes found is in its events.
    /// The stages are boxed so that a task that is only waiting takes little memory.
    async fn drive(&mut self, origin: Origin) -> Result<(), Error> {
        let mut demand = match origin {
            Origin::Submitted { demand, secrets } => {
                self.secrets = Some(secrets);
                demand
            }
            Origin::Recovered if self.seats.is_empty() => Box::pin(self.requeue()).await?,
            Origin::Recovered => return Box::pin(self.resume()).await,
        };
        self.keep_off(&mut demand);
        loop {
            let grant = self.wait_for_seats(&mut demand).await?;
            if !Box::pin(self.take_seats(&mut demand, grant)).await? {
                continue;
            }
            match Box::pin(self.run_segments(false)).await {
                Err(Halt::Refused { segment: 0, key, error }) if is_about_the_device(&error) => {
                    Box::pin(self.move_on(&mut demand, key, error)).await?;
                }
                ran => return Ok(ran?),
            }
        }
    }

    async fn requeue(&mut self) -> Result<Demand, Error> {
        self.check_marks()?;
        let plan = self.live.record().spec;
        if plan.given_steps.is_some() {
            return Err(steer::lost_planner());
        }
        if !Secrets::needed_by(&plan).is_empty() {
            return Err(lost_secrets());
        }
        self.core.builds.open(&plan, &self.terms.builds)?;
        (self.secrets, self.patience) = (Some(Secrets::default()), self.core.settings.node_timeout);
        let demand = self.core.demand(&plan, self.terms.session.as_ref(), self.patience);
        let demand = self.live.cancel.run_until_cancelled(demand).await.ok_or_else(cancelled)?;
        demand.map_err(|error| Error { code: Code::DeviceUnavailable, ..error })
    }

    async fn resume(&mut self) -> Result<(), Error> {
        let TaskRecord { spec, started_at, .. } = self.live.record();
        let used = started_at.and_then(|at| Duration::try_from(Timestamp::now().duration_since(at)).ok());
        let left = Duration::from_millis(spec.budgets.max_duration_ms).saturating_sub(used.unwrap_or_default());
        (self.deadline, self.patience) = (self.core.now() + left, RECONNECT_PATIENCE);
        self.secrets = Secrets::needed_by(&spec).is_empty().then(Secrets::default);
        self.is_unsettled = true;
        self.core.load_events(&self.task_id, &self.live).await;
        let unread = {
            let view = self.live.view.borrow();
            view.fault.clone().filter(|_| !view.is_loaded)
        };
        if let Some(fault) = unread {
            // Nothing shows how far the earlier daemon got.
            self.segments_sent = spec.spans().len() as u32;
            return Err(fault);
        }
        self.has_lost_planner = spec.given_steps.is_some();
        Ok(self.run_segments(true).await?)
    }

    /// `is_resumed`: the first segment that is not yet stored may have been sent by an earlier daemon.
    async fn run_segments(&mut self, mut is_resumed: bool) -> Result<(), Halt> {
        for number in 0.. {
            if self.is_planners_turn(number) {
                self.follow_planner(number).await?;
            }
            let TaskRecord { spec: plan, placements, grant, .. } = self.live.record();
            let spans = plan.spans();
            let Some(span) = spans.get(number as usize) else { break };
            let placement = placements.iter().find(|placement| placement.name == span.device);
            let (Some(placement), Some(grant)) = (placement, &grant) else {
                return Err(Error::new(Code::Internal, "the task's record names no device for a step").into());
            };
            let key = DeviceKey { node: placement.node.clone(), id: placement.device.id.clone() };
            let is_last_here = spans[number as usize + 1..].iter().all(|later| later.device != span.device);
            let release = is_last_here && self.hold_time().is_zero();
            self.segments_sent = number + 1;
            if self.live.view.borrow().segments_stored <= number {
                let may_be_sent = std::mem::take(&mut is_resumed);
                let segment = |secrets| Segment {
                    task_id: self.task_id.clone(),
                    number,
                    lease: placement.lease.clone(),
                    epoch: placement.epoch,
                    plan: plan.clone(),
                    span: span.clone(),
                    grant: grant.clone(),
                    budget_ms: millis(self.time_left()),
                    captured: self.captured(),
                    secrets,
                    release,
                    stop: None,
                };
                let segment = self.may_send(number, may_be_sent).map(segment);
                self.is_unsettled = true;
                let followed = self.follow(Errand { number, key: &key, segment, may_be_sent }).await;
                self.is_unsettled = matches!(followed, Err(Halt::GivenUp(_)));
                if let Err(Halt::Refused { .. } | Halt::Withheld(_)) = followed {
                    self.segments_sent = number;
                }
                followed?;
            }
            if release && let Some(at) = self.seats.iter().position(|seat| seat.key == key) {
                self.core.note_released(&self.seats.remove(at));
            }
            if self.was_stopped_in(number) {
                break;
            }
        }
        self.is_unsettled = false;
        Ok(())
    }

    /// The secrets to send with a segment, or why it must not start if it has not already.
    fn may_send(&self, number: u32, may_be_sent: bool) -> Result<Secrets, Error> {
        self.check_marks()?;
        if may_be_sent && number == 0 {
            let message = "the controller restarted before the node had the task; the device was not touched";
            return Err(Error::new(Code::Internal, message).hint("run the plan again"));
        }
        if self.has_lost_planner {
            return Err(steer::lost_planner());
        }
        if self.time_left().is_zero() {
            return Err(out_of_time());
        }
        self.secrets.clone().ok_or_else(lost_secrets)
    }

    /// What an earlier daemon said would not run does not.
    fn check_marks(&self) -> Result<(), Error> {
        match self.terms.marks.first() {
            Some(Mark::Cancelled) => Err(cancelled()),
            Some(Mark::Ended) => {
                let message = "the task had ended when the controller restarted, but its result could not be stored";
                Err(Error::new(Code::EvidenceUnavailable, message))
            }
            None => Ok(()),
        }
    }

    fn captured(&self) -> BTreeMap<String, String> {
        let view = self.live.view.borrow();
        let captured = view.events.iter().filter_map(|event| match &event.fact {
            Fact::Captured { name, value } => Some((name.clone(), value.clone())),
            _ => None,
        });
        captured.collect()
    }

    fn was_stopped_in(&self, segment: u32) -> bool {
        let view = self.live.view.borrow();
        let mut events = view.events.iter().filter(|event| event.segment == segment);
        !events.any(|event| matches!(event.fact, Fact::SegmentFinished { stop: None }))
    }

    fn time_left(&self) -> Duration {
        self.deadline.saturating_sub(self.core.now())
    }

    fn hold_time(&self) -> Duration {
        self.core.hold_time(self.terms.session.as_ref()).unwrap_or(self.core.settings.max_hold)
    }

    /// A lease whose segment may still be running is never kept: giving it back is what stops that segment.
    async fn leave_devices(&mut self) {
        let (mut seats, until) = (std::mem::take(&mut self.seats), self.core.now() + self.hold_time());
        if !self.is_unsettled {
            seats.retain(|seat| !self.core.scheduler().pass_to_hold(seat, until));
        }
        self.core.give_back(seats).await;
        if self.terms.session.is_some() {
            self.core.save_holds().await;
        }
    }
}

/// Whether another device might take a segment that was turned down like this. A node with a full disk cannot spool it.
fn is_about_the_device(error: &Error) -> bool {
    matches!(
        error.code,
        Code::DeviceUnavailable | Code::DeviceBusy | Code::AdapterUnavailable | Code::EvidenceUnavailable
    )
}

fn cancelled() -> Error {
    Error::new(Code::Cancelled, "the task was cancelled")
}

fn out_of_time() -> Error {
    Error::new(Code::Timeout, "the task ran out of its `max_duration_ms`")
}

fn lost_secrets() -> Error {
    Error::new(Code::Internal, "the controller restarted, and the task's secrets were only in its memory")
        .hint("run the plan again")
}

/// However little is left of a task's budget, its node has this long to find a controller that has restarted.
const RECONNECT_PATIENCE: Duration = Duration::from_secs(30);
