//! One task from its admission to its verdict. Whatever happens on the way, it ends with a result.

mod finish;
mod follow;
mod own_steps;
mod place;
mod program;
mod progress;
mod states;
mod steer;

use std::{panic::AssertUnwindSafe, sync::Arc, time::Duration};

use futures_util::FutureExt;
use jiff::Timestamp;
use tapproof_plan::secret::{Secrets, credentials::has_marker};
use tapproof_protocol::{
    LONGEST_START,
    event::{ControllerEvent, Fact},
    task::TaskRecord,
};
use tapproof_types::{
    error::{Code, Error},
    ids::TaskId,
};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use self::{follow::SegmentError, progress::Progress};
use crate::{
    clock::Moment,
    engine::Core,
    live::Live,
    options::{Mark, SubmitOptions},
    scheduler::{Assignment, Claim, Demand, Reservation},
    want::DeviceKey,
};

pub(crate) struct Run {
    core: Arc<Core>,
    live: Arc<Live>,
    task_id: TaskId,
    options: SubmitOptions,
    /// The task's secrets. They are only in memory, so this is empty after a restart.
    secrets: Secrets,
    /// The credentials that were found in the task's HTTP answers.
    credentials: Secrets,
    has_lost_credentials: bool,
    /// Where the task stands in its plan, once it has begun. It is boxed so that a task that is only waiting stays
    /// small.
    progress: Option<Box<Progress>>,
    /// The task's own cancel token, until its teardown begins. No cancel stops the teardown.
    cancel: CancellationToken,
    /// The devices that the task has yet to release.
    assignments: Vec<Assignment>,
    /// When the task's time budget runs out.
    deadline: Moment,
    /// How long after the daemon's start the task still waits for its nodes.
    timeout: Moment,
    /// The reason given by the last device that refused the task.
    refusal: Option<Error>,
    /// How many of the task's segments a node may have run.
    segments_sent: u32,
    /// Whether a node may still be running one of the task's segments.
    is_unsettled: bool,
    /// Whether an earlier daemon may have sent the next segment.
    may_be_sent: bool,
    /// Whether the task was recovered from an earlier daemon.
    is_recovered: bool,
}

pub(crate) enum Origin {
    Submitted {
        demand: Demand,
        secrets: Secrets,
    },
    /// An earlier daemon left the task unfinished.
    Recovered,
}

impl Run {
    /// A task that already has devices claims them again.
    pub(crate) fn new(core: Arc<Core>, live: Arc<Live>, options: SubmitOptions) -> Self {
        let record = live.record();
        let session = options.session.as_ref().filter(|session| session.hold_ms > 0);
        let mut assignments = Vec::new();
        for placement in record.placements {
            let key = DeviceKey { node: placement.node, id: placement.device.id };
            let hold = session.map(|session| Reservation { session: session.name.clone(), until: Moment::ZERO });
            let claim = Claim { lease: placement.lease.clone(), task: Some(record.task_id.clone()), hold };
            core.scheduler().restore(key.clone(), claim);
            assignments.push(Assignment { key, lease: placement.lease });
        }
        let (task_id, timeout, deadline) = (record.task_id, core.settings.start_grace, Moment::ZERO);
        Self {
            cancel: live.cancel.clone(),
            core,
            live,
            task_id,
            options,
            secrets: Secrets::default(),
            credentials: Secrets::default(),
            has_lost_credentials: false,
            progress: None,
            assignments,
            deadline,
            timeout,
            refusal: None,
            segments_sent: 0,
            is_unsettled: false,
            may_be_sent: false,
            is_recovered: false,
        }
    }

    pub(crate) fn start(mut self, origin: Origin) {
        let (core, span) = (self.core.clone(), tracing::info_span!(parent: None, "task", task_id = %self.task_id));
        let whole = async move {
            let panicked = |_| Err(Error::new(Code::Internal, "the controller failed; its log says where"));
            let stopped = AssertUnwindSafe(self.drive(origin)).catch_unwind().await.unwrap_or_else(panicked).err();
            Box::pin(AssertUnwindSafe(self.wind_down(stopped.as_ref())).catch_unwind()).await.ok();
            Box::pin(self.leave_devices()).await;
            Box::pin(self.finish(stopped)).await;
        };
        core.spawn(whole.instrument(span));
    }

    /// An error is the controller's reason for stopping the task. What its nodes found is in its events.
    /// The stages are boxed so that a task that is only waiting takes little memory.
    async fn drive(&mut self, origin: Origin) -> Result<(), Error> {
        if matches!(origin, Origin::Recovered) {
            let view = self.live.view.borrow();
            let has_credentials = |event: &ControllerEvent| match &event.fact {
                Fact::Answered(answer) => answer.headers.values().chain([&answer.body]).any(|text| has_marker(text)),
                _ => false,
            };
            (self.is_recovered, self.has_lost_credentials) =
                (true, view.record.controller_events.iter().any(has_credentials));
        }
        let mut demand = match origin {
            Origin::Submitted { demand, secrets } => {
                self.secrets = secrets;
                demand
            }
            Origin::Recovered if self.assignments.is_empty() => Box::pin(self.requeue()).await?,
            Origin::Recovered => return Box::pin(self.resume()).await,
        };
        self.keep_off(&mut demand);
        loop {
            let grant = self.wait_for_assignments(&mut demand).await?;
            if !Box::pin(self.take_assignments(&mut demand, grant)).await? {
                continue;
            }
            match Box::pin(self.run_steps()).await {
                Err(SegmentError::Refused { segment: 0, key, error }) if is_about_the_device(&error) => {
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
        self.core.builds.open(&plan, &self.options.builds)?;
        self.timeout = self.core.settings.node_timeout;
        let demand = self.core.demand(&plan, &self.options, self.timeout);
        let demand = self.live.cancel.run_until_cancelled(demand).await.ok_or_else(cancelled)?;
        demand.map_err(|error| Error { code: Code::DeviceUnavailable, ..error })
    }

    async fn resume(&mut self) -> Result<(), Error> {
        let TaskRecord { spec, started_at, .. } = self.live.record();
        let used = started_at.and_then(|at| Duration::try_from(Timestamp::now().duration_since(at)).ok());
        let left = Duration::from_millis(spec.budgets.max_duration_ms).saturating_sub(used.unwrap_or_default());
        (self.deadline, self.timeout) = (self.core.now() + left, RECONNECT_TIMEOUT);
        self.core.load_events(&self.task_id, &self.live).await;
        let unread = {
            let view = self.live.view.borrow();
            view.fault.clone().filter(|_| !view.is_loaded)
        };
        if let Some(fault) = unread {
            // Nothing shows how far the earlier daemon got.
            (self.segments_sent, self.is_unsettled) = (u32::MAX, true);
            self.options.marks.insert(Mark::Ended);
            return Err(fault);
        }
        self.may_be_sent = true;
        Ok(self.run_steps().await?)
    }

    /// Fails if an earlier daemon marked the task as one that must not run.
    fn check_marks(&self) -> Result<(), Error> {
        match self.options.marks.first() {
            Some(Mark::Cancelled) => Err(cancelled()),
            Some(Mark::Ended) => {
                let message = "the task had ended when the controller restarted, but its result could not be stored";
                Err(Error::new(Code::EvidenceUnavailable, message))
            }
            None => Ok(()),
        }
    }

    fn time_left(&self) -> Duration {
        (self.deadline + self.uncharged_time()).saturating_sub(self.core.now())
    }

    /// How long its drivers took to start. One that is still starting may take as long as any may.
    fn uncharged_time(&self) -> Duration {
        let (mut total, mut since_ms) = (Duration::ZERO, None);
        for event in self.live.view.borrow().events.iter() {
            match (&event.fact, since_ms) {
                (Fact::DriverStarting {}, _) => since_ms = Some(event.at_ms),
                (Fact::DriverStarted {} | Fact::SegmentFinished { .. }, Some(start_ms)) => {
                    let took = Duration::from_millis(event.at_ms.saturating_sub(start_ms));
                    (total, since_ms) = (total.saturating_add(took), None);
                }
                _ => {}
            }
        }
        // The times are the node's word, so it must not be able to keep a task for ever.
        total.saturating_add(since_ms.map_or(Duration::ZERO, |_| LONGEST_START)).min(LONGEST_START * 4)
    }

    /// How long the task's leases must outlast its steps.
    fn time_after_steps(&self) -> Duration {
        let has_teardown = !self.live.view.borrow().record.spec.teardown.is_empty();
        self.hold_time() + if has_teardown { program::TEARDOWN_TIME } else { Duration::ZERO }
    }

    fn hold_time(&self) -> Duration {
        self.core.hold_time(self.options.session.as_ref()).unwrap_or(self.core.settings.max_hold)
    }

    /// A lease whose segment may still be running is never kept: giving it back is what stops that segment.
    async fn leave_devices(&mut self) {
        let (mut assignments, until) = (std::mem::take(&mut self.assignments), self.core.now() + self.hold_time());
        if !self.is_unsettled {
            assignments.retain(|assignment| !self.core.scheduler().pass_to_hold(assignment, until));
        }
        self.core.give_back(assignments).await;
        if self.options.session.is_some() {
            self.core.save_holds().await;
        }
    }
}

/// Whether another device might take a segment that was refused with this error. A node with a full disk cannot spool
/// it.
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

pub(crate) fn lost_secrets() -> Error {
    Error::new(Code::Internal, "the controller restarted, and the task's secrets were only in its memory")
        .hint("run the plan again")
}

/// However little is left of a task's budget, its node has this long to find a controller that has restarted.
const RECONNECT_TIMEOUT: Duration = Duration::from_secs(30);
