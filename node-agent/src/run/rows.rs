//! How much of a long list each read must have. The judge knows a read that left rows out, so a wrong choice here can cost
//! a verdict but never give one.

use tapproof_driver::Rows;
use tapproof_judge::{Condition, Watch};
use tapproof_plan::{Action, Check, Plan, Step, StepKind};
use tapproof_screen::selector::Selector;

use super::Run;

impl Run<'_> {
    pub(super) fn rows(&self) -> Rows {
        let (history, step) = (&self.task.history, &self.step);
        let needs_all = step.needs_every_row
            || step.watch.as_ref().is_some_and(Watch::needs_every_row)
            || step.condition.as_ref().is_some_and(Condition::needs_every_row)
            || is_judged_out_of_view(&self.segment.plan);
        let words = |check: &Check| {
            // One whose values are yet to come may be about any row.
            let check = history.fill(check).ok()?;
            Some(check.words()?.into_iter().map(str::to_owned).collect::<Vec<_>>())
        };
        let of_criteria = (!needs_all).then(|| history.checks().map(words).collect::<Option<Vec<_>>>()).flatten();
        of_criteria.map_or(Rows::All, |all| Rows::With([all.concat(), step.words.clone()].concat()))
    }

    /// The step under way is about to look for its targets.
    pub(super) fn look_for(&mut self, step: &Step) {
        let words = step.action.traits().targets.into_iter().map(Selector::words).collect::<Option<Vec<_>>>();
        self.step.needs_every_row = words.is_none() || step.optional || matches!(step.action, Action::Select { .. });
        self.step.words = words.into_iter().flatten().flatten().map(str::to_owned).collect();
    }
}

/// Whether what lay out of view before the last input may come to matter, since the plan can bring it in afterwards.
fn is_judged_out_of_view(plan: &Plan) -> bool {
    let steps: Vec<&Step> = plan.steps.iter().flat_map(with_inner).collect();
    let mut after_inputs = steps.iter().rev().take_while(|step| !step.action.is_input() || step.optional);
    let may_move = |step: &&Step| match step.action.traits().kind {
        StepKind::Read => matches!(step.action, Action::Capture { .. }),
        StepKind::Aid => !matches!(step.action, Action::Wait { .. }),
        StepKind::Input | StepKind::Restart | StepKind::Setting => true,
        StepKind::Traffic | StepKind::Logic | StepKind::Http => false,
    };
    let scrolls_to_presence = |check: &Check| check.scrolls() && !check.traits().is_absence;
    plan.vision
        || steps.iter().any(|step| step.command.is_some() && step.action.name() == "scroll_to")
        || plan.given_steps.is_some()
        || !(plan.dismiss.is_empty() && plan.redact.is_empty())
        || (steps.iter().any(|step| step.action.is_input()) && after_inputs.any(may_move))
        || plan.criteria().flat_map(|criterion| criterion.check.leaves()).any(scrolls_to_presence)
}

fn with_inner(step: &Step) -> Vec<&Step> {
    std::iter::once(step).chain(step.action.inner_steps().flat_map(with_inner)).collect()
}
