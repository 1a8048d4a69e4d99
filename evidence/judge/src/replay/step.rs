//! The step that is under way: its wait for criteria, its actions, and whether the evidence bears out how it ended.

use tapproof_plan::{Action, flow::FlowAction};
use tapproof_protocol::{
    event::{Delivery, Purpose},
    task::{Dismissal, StepStatus},
};
use tapproof_screen::{
    Tree,
    doubt::{Doubt, DoubtKind},
};
use tapproof_types::error::{Code, Error};

use super::Replay;
use crate::{
    claims,
    condition::Condition,
    difference::{Before, Input, Outcome, Place},
    watch::Watch,
};

impl Replay<'_> {
    /// For a checkpoint or a condition, once its values are known.
    pub(super) fn start_wait(&mut self) {
        let (Some((_, run)), Some(history)) = (self.cursor.current(), self.history()) else { return };
        let action = &run.step.action;
        if action.criteria().is_empty() || !action.needs_device() || self.cursor.needs_evaluation() {
            return;
        }
        // Criteria that use a value which was never set get no watch, and so are never met.
        let Ok(criteria) = history.fill(&action.criteria().to_vec()) else { return };
        match action {
            Action::Expect { .. } => self.watch = Some(Watch::new(criteria, history)),
            _ => self.condition = Some(Condition::new(criteria, history)),
        }
    }

    pub(super) fn decide(&mut self, holds: bool) -> Result<(), String> {
        let decision = self.condition.take().zip(self.history()).and_then(|(own, history)| own.decision(history).ok());
        let Some(decision) = decision.filter(|decision| decision.holds == holds) else {
            let step = self.step.map_or("a step".to_owned(), |step| self.steps[step].name());
            return Err(format!("the condition of {step} is said to be {holds}, which its screen does not show"));
        };
        self.doubts.extend(decision.doubt.filter(|_| !self.cursor.is_in_teardown()));
        self.decided_by = Some(decision.why);
        Ok(())
    }

    pub(super) fn capture(&mut self, name: &str, value: &str) -> Result<(), String> {
        let (step, read) = (self.step.map(|step| &self.steps[step].action.action), self.fresh_read());
        let shown = self.history().zip(step.zip(read));
        if !shown.is_some_and(|(history, (step, read))| claims::shows_capture(history, step, read, name, value)) {
            return Err(format!("the value that it captured as {name} is not what its screen shows"));
        }
        self.captured.insert(name.to_owned(), value.to_owned());
        Ok(())
    }

    pub(super) fn receive(&mut self, delivery: Delivery) -> Result<(), String> {
        let intent = self.open_intent.take().ok_or("a receipt has no intent")?;
        match delivery {
            Delivery::NotSent => return Ok(()),
            Delivery::Unknown => self.open_intent = Some(intent.clone()),
            Delivery::Sent => {}
        }
        if intent.purpose == Purpose::Dismiss {
            self.dismissed.push(Dismissal { step: self.step, action: intent.action.clone() });
        }
        let Some(index) = self.step.filter(|_| intent.purpose == Purpose::Step) else {
            self.input.iter_mut().for_each(|input| input.note_other_touch(&self.current));
            return Ok(());
        };
        let (was_sent, step) = (std::mem::replace(&mut self.is_sent, true), &self.steps[index].action);
        if step.sends_requests() {
            let is_write = if let Action::Http(http) = &step.action { http.is_write() } else { intent.side_effect };
            let changes_the_app = is_write && !self.cursor.is_in_teardown();
            let histories = self.devices.values_mut().filter(|_| changes_the_app).map(|device| &mut device.history);
            histories.for_each(|history| history.note_write(&intent.action));
            return Ok(());
        }
        if was_sent {
            return Ok(());
        }
        self.weak_taps.extend(self.weakness_of_tap(index).map(|why| (index, why)));
        if let Some(history) = self.history().filter(|_| self.outset.is_none() && self.cursor.runs()[index].is_move) {
            let before = history.last.clone().map(|read| (None, Before::of(history, read, history.acted_ms)));
            self.outset = Some(Input::new(index, before.into_iter().collect()));
        }
        let step = &mut self.steps[index];
        (step.element, step.point, step.to, step.selector) = (intent.element, intent.point, intent.to, intent.selector);
        if step.is_in_teardown() {
            return Ok(());
        }
        if step.action.action.is_input() {
            self.last_input_step = Some(index);
        }
        if step.action.action.is_input() && !step.action.optional {
            let before = self.devices.iter().filter_map(|(name, device)| {
                let before = if *name == self.current { Before::acted_on } else { Before::untouched };
                Some((name.clone(), before(&device.history)?))
            });
            self.input = Some(Input::new(index, before.collect()));
        } else {
            self.input.iter_mut().for_each(|input| input.note_other_touch(&self.current));
        }
        Ok(())
    }

    fn weakness_of_tap(&self, index: usize) -> Option<String> {
        let (history, tap) = (self.history()?, self.steps[index].action.action.of_flow()?);
        let query = history.fill(tap.query().filter(|_| matches!(tap, FlowAction::Tap { .. }))?).ok()?;
        crate::weakness_of_tap(&Tree::new(&history.before_action.as_ref()?.screen), &query)
    }

    /// Holds the node's word for a step against the evidence.
    pub(super) fn finish_step(&mut self, index: usize) -> Result<(), String> {
        let failure = self.end_watch();
        let step = &mut self.steps[index];
        (self.step, self.condition) = (None, None);
        if self.open_intent.take().is_some() {
            step.status = StepStatus::Unknown;
        }
        if step.status == StepStatus::Skipped {
            return self.check_skip(index, failure.is_some());
        }
        if step.status != StepStatus::Executed {
            return Ok(());
        }
        // A flow may type nothing, or erase an empty field.
        let may_do_nothing = matches!(step.action.action, Action::Select { .. })
            || (step.action.command.is_some() && step.action.action.name() == "input_text");
        if step.action.action.is_input() && !self.is_sent && !may_do_nothing {
            return Err(format!("{} is said to have run, and has no receipt", step.name()));
        }
        if let (Action::Expect { .. }, Some(failure)) = (&step.action.action, failure) {
            (step.status, step.message) = (StepStatus::Failed, failure.message.clone());
            let is_in_teardown = step.is_in_teardown();
            self.note_stop(Some(failure), is_in_teardown);
        }
        Ok(())
    }

    /// An optional step may be skipped only for want of what it waits for, and no step once it has touched the device.
    fn check_skip(&mut self, index: usize, is_unmet: bool) -> Result<(), String> {
        let (step, name) = (&self.steps[index].action, self.steps[index].name());
        let lie = |why: &str| Err(format!("{name} is said to have been skipped, and {why}"));
        if self.is_sent {
            return lie("reached the device");
        }
        match (&step.action, self.history().zip(self.fresh_read())) {
            _ if self.cursor.runs()[index].is_move => {}
            _ if !step.optional => self.has_gap = true,
            (Action::Expect { .. }, Some(_)) if is_unmet => {}
            (Action::Expect { .. }, Some(_)) => return lie("its criteria were met"),
            (action, Some((history, read))) if claims::shows_absence(history, action, read) => {}
            _ => {
                let message = format!("{name} ({step}) was skipped, and no screen shows its target absent");
                self.doubts.push(Doubt::new(DoubtKind::UnprovedSkip, message));
            }
        }
        Ok(())
    }

    /// Closes the wait for criteria that is under way, and says why they were not met.
    fn end_watch(&mut self) -> Option<Error> {
        let (Some(watch), Some(device)) = (self.watch.take(), self.devices.get(&self.current)) else {
            return Some(Error::new(Code::VerificationFailed, "its criteria were never looked for"));
        };
        let (name, step, exchanges_before) = (&self.current, self.step, self.exchanges_before);
        let place = Place { name, device: &device.id, step, exchanges_before };
        let since = |input| Outcome::of(&watch, &device.history, input, place);
        let outcome = since(self.input.as_ref());
        self.differs_from_outset |= self.outset.is_some() && since(self.outset.as_ref()).differs();
        let failure = outcome.failure.clone();
        if self.step.is_none_or(|step| !self.steps[step].is_in_teardown()) {
            self.outcomes.push(outcome);
        }
        failure
    }

    /// The events end, or a segment does, perhaps in the middle of a step. `goes_on`: its node may be running still.
    pub(super) fn break_off(&mut self, goes_on: bool) {
        self.end_watch();
        self.condition = None;
        let Some(step) = self.step.take() else { return };
        let (status, message) = match (self.open_intent.take().is_some(), self.is_sent, goes_on) {
            (true, ..) => (StepStatus::Unknown, "it was interrupted, and may have reached the device"),
            (_, true, _) => (StepStatus::Unknown, "it reached the device, and was then interrupted"),
            (.., true) if self.steps[step].action.action.is_input() => {
                (StepStatus::Unknown, "nothing more was heard of it")
            }
            _ => (StepStatus::Skipped, "it was interrupted before it touched the device"),
        };
        (self.steps[step].status, self.steps[step].message) = (status, message.to_owned());
    }

    /// Criteria that were holding when the task was stopped had no time to last, which is not the app's doing.
    pub(super) fn interrupt_watch(&mut self) {
        let is_holding = |watch: &Watch| matches!(watch.standing(), crate::Standing::Holding { .. });
        let is_in_teardown = self.step.is_some_and(|step| self.steps[step].is_in_teardown());
        if is_in_teardown || !self.watch.as_ref().is_some_and(is_holding) {
            return;
        }
        self.end_watch();
        let message = format!("it held, but the task was stopped before it had held for {} ms", self.plan.stable_ms());
        for assertion in self.outcomes.last_mut().into_iter().flat_map(|outcome| &mut outcome.assertions) {
            assertion.message.clone_from(&message);
        }
    }
}
