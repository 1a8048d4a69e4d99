//! A task whose plan grows: between two segments it waits for its planner's next move, and has policy rule on it.

use jiff::Timestamp;
use tapproof_model::{
    error::{Code, Error},
    plan::Step,
    task::TaskRecord,
};
use tokio::time::sleep;

use super::{Run, cancelled, out_of_time};
use crate::{
    api::{Move, Turn},
    audit::Entry,
    authorize,
    clock::TICK,
    live::View,
};

impl Run {
    /// Every step so far has run, so what comes next is the planner's to say.
    pub(super) fn is_planners_turn(&self, number: u32) -> bool {
        let plan = &self.live.view.borrow().record.spec;
        plan.given_steps.is_some() && plan.spans().len() == number as usize + 1 && !self.has_lost_planner
    }

    /// Returns when the record has what segment `number` is to run: one more step, or none if it is to close the task.
    pub(super) async fn follow_planner(&self, number: u32) -> Result<(), Error> {
        let Turn { thoughts, next, .. } = self.await_turn(number).await?;
        let _writing = self.live.writing.lock().await;
        let mut record = self.live.record();
        if let Some(planning) = &mut record.planning {
            planning.thoughts.extend(thoughts);
        }
        let outcome = match next {
            Move::Step(step) => self.add_step(&mut record, *step).await,
            Move::Conclude => Ok(()),
            Move::Abandon(error) => Err(error),
        };
        self.live.save(&self.core, record).await?;
        outcome
    }

    async fn await_turn(&self, number: u32) -> Result<Turn, Error> {
        let (began, patience) = (self.core.now(), self.core.settings.planner_timeout);
        let turn_in = |view: &View| view.turn.clone().filter(|turn| turn.segment == number);
        loop {
            if let Some(turn) = turn_in(&self.live.view.borrow()) {
                return Ok(turn);
            }
            if self.time_left().is_zero() {
                return Err(out_of_time());
            }
            if self.core.now() >= self.live.view.borrow().steered_at.max(began) + patience {
                let message = format!("its planner was not heard from for {patience:?} (queue.planner_timeout)");
                return Err(Error::new(Code::ModelUnavailable, message));
            }
            tokio::select! {
                () = self.live.cancel.cancelled() => return Err(cancelled()),
                () = self.live.until(|view| turn_in(view).is_some()) => {}
                () = sleep(TICK) => {}
            }
        }
    }

    /// A step that policy refuses stays in the record, and never runs: the grant is still the last plan's.
    async fn add_step(&self, record: &mut TaskRecord, step: Step) -> Result<(), Error> {
        if !step.may_be_chosen() {
            return Err(Error::new(Code::PolicyDenied, format!("a planner may not choose the step `{step}`")));
        }
        let (most, Some(placement)) = (record.spec.budgets.max_steps, record.placements.first()) else {
            return Err(Error::new(Code::Internal, "the task's record names no device"));
        };
        if record.spec.steps.len() >= most {
            return Err(Error::new(Code::Timeout, format!("the task has used up its {most} steps")));
        }
        let kind = placement.device.kind;
        record.spec.steps.push(step);
        record.plan_digest = record.spec.digest();
        match authorize::rule(&self.core.policy, record, kind, Timestamp::now()) {
            Ok(clearance) => record.grant = Some(clearance.grant),
            Err(denial) => {
                if let Some(decision) = record.decisions.last() {
                    let _ = self.core.audit(Entry::of(record, decision)).await;
                }
                return Err(denial.into_error());
            }
        }
        Ok(())
    }
}

/// A move that was on its way when the controller stopped is lost, and its planner cannot tell.
pub(super) fn lost_planner() -> Error {
    Error::new(Code::Internal, "the controller restarted while a planner was choosing the steps").hint("plan it again")
}
