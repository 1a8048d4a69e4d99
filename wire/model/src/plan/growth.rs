//! A plan that grows while it runs: a planner adds one step at a time, and nothing else about it can change.

use super::{Plan, Span, Step, StepKind};
use crate::ids::Digest;

impl Plan {
    /// Whether the step at this place is a planner's choice, rather than one that the plan came with.
    pub fn is_chosen(&self, index: usize) -> bool {
        self.given_steps.is_some_and(|given| index >= given)
    }

    /// Its digest when it had this many steps. Each segment is sealed with the digest of its own time, so the first
    /// seal already fixes the criteria. A plan that does not grow has only one.
    pub fn digest_at(&self, steps: usize) -> Digest {
        match self.given_steps.and(self.steps.get(..steps)) {
            Some(steps) => Self { steps: steps.to_vec(), ..self.clone() }.digest(),
            None => self.digest(),
        }
    }

    /// The given steps together, each chosen one alone, then the wait for the criteria.
    pub(super) fn growing_spans(&self, given: usize) -> Vec<Span> {
        let (given, end) = (given.min(self.steps.len()), self.steps.len());
        let span = |steps, closing| Span { device: None, steps, closing };
        let chosen = (given..end).map(|index| span(index..index + 1, false));
        [span(0..given, false)].into_iter().chain(chosen).chain([span(end..end, true)]).collect()
    }
}

impl Step {
    /// A planner only does what a person does inside an app. It opens, installs and grants nothing, sets no criteria,
    /// and has no optional step, whose effect would not have to show.
    pub fn may_be_chosen(&self) -> bool {
        matches!(self.action.traits().kind, StepKind::Input | StepKind::Aid) && !self.optional && self.device.is_none()
    }
}
