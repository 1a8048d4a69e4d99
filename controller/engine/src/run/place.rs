//! From admission to `running`: approval, a turn on each device, its builds and its lease.
//! Nothing has touched a device yet, so whatever goes wrong here can be tried again elsewhere.

use std::{collections::BTreeSet, time::Duration};

use jiff::Timestamp;
use tapproof_plan::{
    Plan,
    policy::{Denial, Grant},
};
use tapproof_protocol::task::{Placement, Ruling};
use tapproof_screen::text::printable;
use tapproof_types::{
    error::{Code, Error},
    status::Status,
};
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::{Run, cancelled};
use crate::{
    audit::Entry,
    authorize::Clearance,
    channel::Failure,
    clock::TICK,
    scheduler::{Assignment, Demand, Outlook},
    want::DeviceKey,
};

/// Why a task has left its queue.
enum Departure {
    Seated,
    Boot(DeviceKey),
    /// The kind of device that it would get has changed, so policy must rule again.
    RuleAgain,
    /// The task is still waiting, and devices that refused it may have recovered since.
    AskAgain,
}

/// A device that could not be leased.
struct DeviceRefusal {
    key: DeviceKey,
    failure: Failure,
}

impl Run {
    pub(super) async fn wait_for_assignments(&mut self, demand: &mut Demand) -> Result<Grant, Error> {
        let mut booted = BTreeSet::new();
        loop {
            let clearance = Box::pin(self.get_clearance(demand)).await?;
            match self.wait_in_queue(&clearance.restrict(demand)).await? {
                Departure::Seated => return Ok(clearance.grant),
                Departure::RuleAgain => {}
                Departure::AskAgain => {
                    self.keep_off(demand);
                    self.refusal = None;
                }
                Departure::Boot(key) if booted.insert(key.clone()) => {
                    self.live.waits_for(format!("{} to boot", printable(&key.to_string())));
                    let boot = Box::pin(self.core.power(&key, true));
                    self.live.cancel.run_until_cancelled(boot).await.ok_or_else(cancelled)??;
                }
                Departure::Boot(key) => {
                    return Err(Error::new(
                        Code::DeviceUnavailable,
                        format!("{key} was booted, and has stopped again"),
                    ));
                }
            }
        }
    }

    async fn get_clearance(&self, demand: &Demand) -> Result<Clearance, Error> {
        self.core.await_virtual_devices(&self.live.record(), demand).await;
        loop {
            let writing = self.live.writing.lock().await;
            let mut record = self.live.record();
            let was_waiting = record.status == Status::AwaitingApproval;
            let ruled = self.core.rule(&mut record, demand, self.options.wait_for_approval);
            if record.status == Status::AwaitingApproval && !was_waiting {
                self.live.save(&self.core, record.clone()).await?;
            } else {
                self.live.view.send_modify(|view| view.record = record.clone());
            }
            drop(writing);
            match ruled {
                Ok(clearance) => return Ok(clearance),
                Err(Denial::NeedsApproval { .. }) if self.options.wait_for_approval => self.await_answer().await?,
                Err(denial) => {
                    // A person's denial went on record when it was made.
                    if let Some(decision) = record.decisions.last().filter(|last| last.by == crate::authorize::POLICY) {
                        let _ = self.core.audit(Entry::of(&record, decision)).await;
                    }
                    return Err(denial.into_error());
                }
            }
        }
    }

    async fn await_answer(&self) -> Result<(), Error> {
        let time_limit = self.core.settings.approval_timeout;
        let is_answered = |view: &crate::live::View| view.record.status != Status::AwaitingApproval;
        let answer = self.live.cancel.run_until_cancelled(timeout(time_limit, self.live.until(is_answered)));
        if answer.await.ok_or_else(cancelled)?.is_ok() {
            return Ok(());
        }
        let verb = format!("not approved within {time_limit:?}");
        match self.core.decide(&self.live, Ruling::Denied, "timeout", &verb).await {
            Err(error) if !is_answered(&self.live.view.borrow()) => Err(error),
            _ => Ok(()),
        }
    }

    async fn wait_in_queue(&mut self, demand: &Demand) -> Result<Departure, Error> {
        let (core, live) = (&self.core, &self.live);
        let fleet = core.await_fleet(self.timeout, |scheduler| scheduler.could_meet(demand));
        live.cancel.run_until_cancelled(fleet).await.ok_or_else(cancelled)?;

        let holds = !self.hold_time().is_zero();
        let mut ticket = core.scheduler().enqueue(demand, live.order, self.task_id.clone(), holds);
        let ask_again_at = Instant::now() + ASK_AGAIN;
        let turn = loop {
            let outlook = ticket.outlook.borrow_and_update().clone();
            match outlook {
                _ if !ticket.assignments.is_empty() => break Ok(Departure::Seated),
                Outlook::Next => {}
                Outlook::Wait(_) if self.options.no_wait => break Err(core.scheduler().explain_busy(demand)),
                Outlook::Wait(what) => live.waits_for(what),
                Outlook::Reconnecting { absence, .. } if self.options.no_wait => {
                    break Err(self.refusal.clone().unwrap_or(absence));
                }
                Outlook::Reconnecting { nodes, .. } => live.waits_for(format!("{nodes} to reconnect")),
                Outlook::Never(error) if self.options.wait_for_nodes => {
                    live.waits_for(format!("a node to join: {error}"))
                }
                Outlook::Never(error) => break Err(self.refusal.clone().unwrap_or(error)),
                Outlook::Boot(key) => break Ok(Departure::Boot(key)),
                Outlook::OnlyPhysical => break Ok(Departure::RuleAgain),
            }
            tokio::select! {
                biased;
                () = live.cancel.cancelled() => break Err(cancelled()),
                Ok(assignments) = &mut ticket.assignments => {
                    self.assignments = assignments;
                    return Ok(Departure::Seated);
                }
                _ = ticket.outlook.changed() => {}
                () = sleep_until(ask_again_at), if self.refusal.is_some() => break Ok(Departure::AskAgain),
            }
        };
        core.scheduler().withdraw(demand, live.order);
        ticket.assignments.try_recv().map_or(turn, |assignments| {
            self.assignments = assignments;
            Ok(Departure::Seated)
        })
    }

    /// Leases every device and saves the task as running, or releases them all and returns `false`.
    pub(super) async fn take_assignments(&mut self, demand: &mut Demand, grant: Grant) -> Result<bool, Error> {
        let plan = self.live.record().spec;
        if !self.hold_time().is_zero() {
            self.core.save_holds().await;
        }
        if self.live.cancel.is_cancelled() {
            return Err(cancelled());
        }
        let leased = self.live.cancel.run_until_cancelled(self.lease_all(&plan)).await.ok_or_else(cancelled)?;
        let DeviceRefusal { key, failure } = match leased {
            Err(setback) => setback,
            Ok(placements) => {
                self.deadline = self.core.now() + Duration::from_millis(plan.budgets.max_duration_ms);
                let start = |record: &mut tapproof_protocol::task::TaskRecord| {
                    (record.status, record.waiting_for, record.started_at) =
                        (Status::Running, None, Some(Timestamp::now()));
                    (record.grant, record.placements) = (Some(grant), placements);
                };
                // Saved before a node hears of it: after a crash, this is the only sign that it may have run.
                return self.live.change(&self.core, start).await.map(|()| true);
            }
        };
        let is_connected = self.core.channel(&key.node).is_some_and(|channel| !channel.link.is_closed());
        self.core.give_back(std::mem::take(&mut self.assignments)).await;
        match failure {
            Failure::Refused(error) if error.code == Code::DeviceBusy => {}
            Failure::Unanswered(_) if !is_connected => sleep(TICK / 10).await,
            failure => self.avoid(demand, key, failure.into()),
        }
        Ok(false)
    }

    /// Builds go first, so that an upload uses up neither the task's budget nor another controller's turn.
    async fn lease_all(&self, plan: &Plan) -> Result<Vec<Placement>, DeviceRefusal> {
        let names = plan.device_requests().into_iter().map(|(name, _)| name);
        let mut assignments: Vec<(_, &Assignment)> = names.zip(&self.assignments).collect();
        // Every controller takes devices in one order, and keeps none while it waits for another.
        assignments.sort_by_key(|(_, assignment)| &assignment.key);
        let setback = |assignment: &Assignment, failure| DeviceRefusal { key: assignment.key.clone(), failure };
        for &(name, assignment) in &assignments {
            let sent = self.core.send_builds(&self.live, plan, name, &assignment.key.node).await;
            sent.map_err(|failure| setback(assignment, failure))?;
        }
        // A lease does not run out under a segment, so one that ends with its only segment needs no more.
        let outlasts = !plan.is_one_segment() || !self.hold_time().is_zero();
        let budget = Duration::from_millis(plan.budgets.max_duration_ms);
        let cover = if outlasts { budget + self.time_after_steps() } else { Duration::ZERO };
        let mut placements = Vec::new();
        for (name, assignment) in assignments {
            let may_go_by_hold = plan.is_one_segment() && !self.hold_time().is_zero();
            let leased = match self.core.held_lease(assignment, self.hold_time()).filter(|_| may_go_by_hold) {
                Some(held) => Ok(held),
                None => self.core.lease(assignment, cover, self.holder()).await,
            };
            let (epoch, device) = leased.map_err(|failure| setback(assignment, failure))?;
            let (name, node, lease) = (name.map(str::to_owned), assignment.key.node.clone(), assignment.lease.clone());
            placements.push(Placement { name, node, device, lease, epoch });
        }
        placements.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(placements)
    }

    /// Queues again after a node has said that it ran nothing.
    pub(super) async fn move_on(&mut self, demand: &mut Demand, key: DeviceKey, error: Error) -> Result<(), Error> {
        self.core.give_back(std::mem::take(&mut self.assignments)).await;
        self.avoid(demand, key, error);
        let requeue = |record: &mut tapproof_protocol::task::TaskRecord| {
            (record.status, record.started_at, record.grant) = (Status::Queued, None, None);
            record.placements.clear();
        };
        self.live.change(&self.core, requeue).await
    }

    /// Resets the demand to avoid only the devices that the task's caller named.
    pub(super) fn keep_off(&self, demand: &mut Demand) {
        let named: BTreeSet<_> = self.options.avoid.iter().filter_map(|name| DeviceKey::named(name)).collect();
        demand.wants.iter_mut().for_each(|want| want.avoid.clone_from(&named));
    }

    fn avoid(&mut self, demand: &mut Demand, key: DeviceKey, error: Error) {
        tracing::info!("{key} did not take the task: {error}");
        demand.wants.iter_mut().for_each(|want| _ = want.avoid.insert(key.clone()));
        self.refusal = Some(error);
    }

    /// What other controllers are told when they find the device busy.
    pub(super) fn holder(&self) -> String {
        match self.options.session.as_ref().filter(|session| session.hold_ms > 0) {
            Some(session) => session.name.clone(),
            None => format!("task {}", self.task_id),
        }
    }
}

const ASK_AGAIN: Duration = Duration::from_secs(10);
