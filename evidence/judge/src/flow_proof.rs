//! What a flow that has passed still lacks to be verified. A flow has no last criteria, so its last checks stand for them,
//! and what it does after those is only listed.

use tapproof_plan::{Action, flow::FlowAction};
use tapproof_protocol::task::{StepResult, StepStatus};
use tapproof_screen::doubt::{Doubt, DoubtKind};

use crate::{difference::Outcome, replay::Replay};

pub(crate) fn doubts(replay: &Replay<'_>, allows_unchanged: bool) -> Vec<Doubt> {
    let proofs = proofs(replay);
    let last_check = proofs.last().map(|outcome| outcome.step.unwrap_or(replay.steps.len()));
    let weak = |step: &StepResult, why: &str| Doubt {
        step: Some(step.index),
        ..Doubt::new(DoubtKind::WeakPass, format!("{} ({}): {why}", step.name(), step.action))
    };
    let taps = replay.weak_taps.iter().filter(|(step, _)| Some(*step) < last_check);
    let mut doubts: Vec<Doubt> = taps.map(|(step, why)| weak(&replay.steps[*step], why)).collect();
    for step in replay.steps.iter().filter(|step| !step.is_in_teardown()) {
        if step.retried {
            doubts.push(weak(step, "it failed, and `retry` hid that"));
        } else if step.status == StepStatus::Executed && step.action.action.asks_model() {
            doubts.push(weak(step, "a model's word proves nothing"));
        } else if let Some(failed) = hidden_failure(replay, step, last_check) {
            doubts.push(Doubt { step: Some(failed.index), ..weak(step, "it failed, and `optional` hid that") });
        }
    }
    doubts.extend(missing_effect(replay, &proofs, allows_unchanged));
    doubts
}

/// The check that failed here, or the step whose failure left an optional block before its check. Such a block on the
/// way is left to the checks after it, if there are any.
fn hidden_failure<'r>(
    replay: &'r Replay<'_>,
    step: &'r StepResult,
    last_check: Option<usize>,
) -> Option<&'r StepResult> {
    let has_failed = |own: &&StepResult| own.status == StepStatus::Skipped;
    if is_check(&step.action.action) {
        return Some(step).filter(has_failed);
    }
    replay.plan.step_at(&step.path(), &[]).filter(|block| block.forgives() && has_a_check(&block.action))?;
    let inner = replay.steps[step.index + 1..].iter().take_while(|own| own.path().depth() > step.path().depth());
    inner
        .filter(has_failed)
        .find(|own| Some(own.index) > last_check && !own.action.optional && !is_check(&own.action.action))
}

fn is_check(action: &Action) -> bool {
    matches!(
        action,
        Action::Expect { .. }
            | Action::Assert { .. }
            | Action::Flow(FlowAction::Compare { .. } | FlowAction::AssertDark { .. })
    )
}

fn has_a_check(action: &Action) -> bool {
    is_check(action) || action.inner_steps().any(|step| has_a_check(&step.action))
}

pub(crate) fn unchecked_inputs(replay: &Replay<'_>) -> Option<String> {
    let last_check = last_claim(replay, &proofs(replay))?.last()?.step?;
    let is_input = |step: &&StepResult| {
        step.action.action.is_input() && step.status == StepStatus::Executed && !step.is_in_teardown()
    };
    let names: Vec<String> =
        replay.steps.iter().skip(last_check).filter(is_input).map(|step| step.action.to_string()).collect();
    (!names.is_empty()).then(|| format!("no check follows these inputs: {}", names.join("; ")))
}

fn proofs<'r>(replay: &'r Replay<'_>) -> Vec<&'r Outcome> {
    replay.outcomes.iter().filter(|outcome| !outcome.met.is_empty()).collect()
}

fn missing_effect(replay: &Replay<'_>, proofs: &[&Outcome], allows_unchanged: bool) -> Option<Doubt> {
    let Some(last) = proofs.last() else {
        let doubt = Doubt::new(DoubtKind::NoEffect, "nothing on the screen was checked, so nothing was proved");
        return Some(doubt.hint("add an assertVisible for what the flow should lead to"));
    };
    let group = last_claim(replay, proofs)?;
    if !group.iter().any(|outcome| outcome.at_home) {
        let doubt = Doubt::new(DoubtKind::NoEffect, "the last checks held in another app than the flow's own");
        return Some(Doubt { step: last.step, ..doubt.hint("end the flow with a check in its own app") });
    }
    let input = &replay.steps[group.first()?.input.filter(|_| !allows_unchanged && !differs(group))?];
    let message =
        format!("the checks after {} ({}) held before it too, so they show nothing of it", input.name(), input.action);
    let unchanged = Doubt::new(DoubtKind::NoEffect, message).hint("check something that this input changes");
    let doubt = group.iter().find_map(|outcome| outcome.uncredited.clone()).unwrap_or(unchanged);
    Some(Doubt { step: group.last()?.step, ..doubt })
}

/// The last checks that follow one input. Waiting for a button that is tapped next is no claim about the input before.
fn last_claim<'p, 'o>(replay: &Replay<'_>, proofs: &'p [&'o Outcome]) -> Option<&'p [&'o Outcome]> {
    let groups = || proofs.chunk_by(|one, next| one.input == next.input).rev();
    let is_claim = |group: &&[&Outcome]| differs(group) || !group.iter().all(|outcome| is_wait(replay, outcome));
    groups().find(is_claim).or(groups().next())
}

fn differs(group: &[&Outcome]) -> bool {
    group.iter().any(|outcome| outcome.differs())
}

fn is_wait(replay: &Replay<'_>, outcome: &Outcome) -> bool {
    let next = outcome.step.and_then(|step| replay.steps.get(step + 1)).map(|next| &next.action.action);
    let tapped = next.filter(|next| next.is_input()).and_then(|next| next.of_flow()?.query());
    tapped.is_some() && outcome.met.iter().all(|met| met.leaf.query() == tapped.zip(Some(true)))
}
