//! A task that a planner steers: between two segments it waits for the next move, and has policy rule on it.

use jiff::Timestamp;
use tapproof_client::api::{Move, Turn};
use tapproof_plan::{HttpAnswer, Step, flow::Inquiry};
use tapproof_protocol::{event::Fact, task::TaskRecord};
use tapproof_types::error::{Code, Error};
use tokio::time::sleep;

use super::{Run, cancelled, out_of_time};
use crate::{audit::Entry, authorize, clock::TICK, live::View};

impl Run {
    /// Returns when the record has the move: one more step, or none if the criteria come next.
    pub(super) async fn follow_planner(&mut self) -> Result<(), Error> {
        if self.is_recovered {
            return Err(lost_planner());
        }
        self.save_progress(None).await?;
        let number = self.progress().segments;
        let Turn { thoughts, next, .. } = self.await_turn(number).await?;
        let mut ruled = self.live.record();
        let outcome = match next {
            Move::Step(step) => self.add_step(&mut ruled, step).await,
            Move::Conclude => self.note(Fact::Chosen { step: None }),
            Move::Answer(_) => Err(Error::new(Code::InvalidRequest, "a planner answered where nothing was asked")),
            Move::Abandon(error) => Err(error),
        };
        let chosen = self.progress().unsaved.clone();
        let add = |record: &mut TaskRecord| {
            record.planning.iter_mut().for_each(|planning| planning.thoughts.extend(thoughts.iter().cloned()));
            record.controller_events.extend(chosen);
            record.decisions = ruled.decisions;
        };
        self.live.change(&self.core, add).await?;
        self.progress().unsaved.clear();
        outcome
    }

    /// A flow's AI command. The model and its key are the caller's.
    pub(super) async fn ask_model(&mut self, inquiry: Inquiry) -> Result<(), Error> {
        let segment = self.progress().segments;
        self.note(Fact::Asked { segment, inquiry })?;
        self.save_progress(None).await?;
        let (status, body) = match self.await_turn(segment).await?.next {
            Move::Answer(text) => (200, text),
            Move::Abandon(error) => (0, error.message),
            Move::Step(_) | Move::Conclude => (0, "the model's answer is missing".to_owned()),
        };
        self.note(Fact::Answered(Box::new(HttpAnswer { status, body, ..HttpAnswer::default() })))
    }

    async fn await_turn(&self, number: u32) -> Result<Turn, Error> {
        let (began, timeout) = (self.core.now(), self.core.settings.planner_timeout);
        let turn_in = |view: &View| view.turn.clone().filter(|turn| turn.segment == number);
        loop {
            if let Some(turn) = turn_in(&self.live.view.borrow()) {
                return Ok(turn);
            }
            if self.time_left().is_zero() {
                return Err(out_of_time());
            }
            if self.core.now() >= self.live.view.borrow().steered_at.max(began) + timeout {
                let message = format!("its planner was not heard from for {timeout:?} (queue.planner_timeout)");
                return Err(Error::new(Code::ModelUnavailable, message));
            }
            tokio::select! {
                () = self.live.cancel.cancelled() => return Err(cancelled()),
                () = self.live.until(|view| turn_in(view).is_some()) => {}
                () = sleep(TICK) => {}
            }
        }
    }

    /// A step that policy refuses stays in the record, and never runs. `ruled` takes the decision.
    async fn add_step(&mut self, ruled: &mut TaskRecord, step: Box<Step>) -> Result<(), Error> {
        if !step.may_be_chosen() {
            return Err(Error::new(Code::PolicyDenied, format!("a planner may not choose the step `{step}`")));
        }
        let Some(kind) = ruled.placements.first().map(|placement| placement.device.kind) else {
            return Err(Error::new(Code::Internal, "the task's record names no device"));
        };
        if !self.progress().cursor.has_budget() {
            let most = ruled.spec.budgets.max_steps;
            return Err(Error::new(Code::Timeout, format!("the task has used up its {most} steps")));
        }
        let moves = ruled.moves();
        ruled.spec.steps.extend(moves.into_iter().chain([(*step).clone()]));
        self.note(Fact::Chosen { step: Some(step) })?;
        let Err(denial) = authorize::rule(&self.core.policy, ruled, kind, Timestamp::now()) else { return Ok(()) };
        if let Some(decision) = ruled.decisions.last() {
            let _ = self.core.audit(Entry::of(ruled, decision)).await;
        }
        Err(denial.into_error())
    }
}

/// A move that was on its way when the controller stopped is lost, and its planner cannot tell.
pub(super) fn lost_planner() -> Error {
    Error::new(Code::Internal, "the controller restarted while a planner was choosing the steps").hint("plan it again")
}
