//! The cursor's place among lists of steps, and what `if`, `repeat` and `retry` do to it.

use std::ops::Range;

use serde_json::Value;

use super::{Cursor, Running};
use crate::{Action, Plan, Section, Step, StepPath, values::brief};

/// One list of steps that is being run.
pub(super) struct Frame {
    /// Of the step that has the list, or of the section.
    path: StepPath,
    /// The places in it that are still to run.
    left: Range<usize>,
    block: Block,
    /// A test failure inside it only ends it.
    forgives: bool,
}

enum Block {
    /// A section, a branch or a planner's move.
    Once,
    Loop {
        done: usize,
        rounds: Rounds,
    },
    Retry {
        attempts: u32,
        most: u32,
        has_failed: bool,
    },
}

#[derive(Default)]
pub(super) enum Rounds {
    /// For as long as its condition holds.
    #[default]
    Open,
    Times(usize),
    Each(Vec<Value>),
}

impl Frame {
    pub(super) fn section(plan: &Plan, section: Section) -> Self {
        let steps = if section == Section::Steps { plan.given() } else { plan.section(section) };
        Self { path: StepPath::of(section), left: 0..steps.len(), block: Block::Once, forgives: false }
    }

    pub(super) fn one_move(place: usize) -> Self {
        Self { path: StepPath::of(Section::Steps), left: place..place + 1, block: Block::Once, forgives: false }
    }

    /// Whether the step that has the list runs again once the list is through.
    fn goes_again(&self) -> bool {
        match &self.block {
            Block::Once => false,
            Block::Loop { done, rounds } => rounds.count().is_none_or(|count| *done < count),
            Block::Retry { has_failed, .. } => *has_failed,
        }
    }
}

impl Rounds {
    fn count(&self) -> Option<usize> {
        match self {
            Self::Open => None,
            Self::Times(times) => Some(*times),
            Self::Each(items) => Some(items.len()),
        }
    }
}

impl Cursor {
    pub(super) fn upcoming(&self) -> Option<(StepPath, &Step)> {
        let frame = self.frames.last()?;
        let path = if frame.left.is_empty() { frame.path.clone() } else { frame.path.child(frame.left.start) };
        self.step_at(&path).map(|step| (path, step))
    }

    /// Moves past the upcoming step, and says whether it is a further round or attempt.
    pub(super) fn enter_step(&mut self) -> bool {
        self.frames.last_mut().is_some_and(|frame| frame.left.next().is_none())
    }

    pub(super) fn leave_finished_blocks(&mut self) {
        while self.frames.pop_if(|frame| frame.left.is_empty() && !frame.goes_again()).is_some() {}
    }

    /// A step has run. If it has steps of its own, they come next.
    pub(super) fn enter_block(&mut self, Running { index, is_again, holds, rounds, .. }: Running) {
        let (path, step, holds) = (self.runs[index].path.clone(), self.runs[index].step.clone(), holds.unwrap_or(true));
        let [first, second] = self.step_at(&path).map_or([0; 2], |step| step.action.blocks().map(<[Step]>::len));
        let earlier = self.frames.pop_if(|_| is_again).map(|frame| frame.block);
        // Each round has a step that counts, so a further round does not count itself.
        if !is_again || first == 0 {
            self.budget = self.budget.saturating_sub(1);
        }
        let (left, block, note) = match (&step.action, earlier) {
            (Action::If { when, .. }, _) if when.is_empty() => (0..first, Block::Once, String::new()),
            (Action::If { .. }, _) if holds => (0..first, Block::Once, "it holds, so `then` runs".to_owned()),
            (Action::If { .. }, _) => {
                let note =
                    if second == 0 { "it does not hold, so nothing runs" } else { "it does not hold, so `else` runs" };
                (first..first + second, Block::Once, note.to_owned())
            }
            (Action::Repeat { name, .. }, earlier) => {
                let (done, rounds) = match earlier {
                    Some(Block::Loop { done, rounds }) => (done, rounds),
                    _ => (0, rounds.unwrap_or_default()),
                };
                if !holds || rounds.count() == Some(done) {
                    let note = format!("it ends after {done} {}", if done == 1 { "round" } else { "rounds" });
                    (0..0, Block::Once, note)
                } else {
                    let mut note = format!("round {}", done + 1);
                    note.extend(rounds.count().map(|count| format!(" of {count}")));
                    let item = if let Rounds::Each(items) = &rounds { items.get(done).cloned() } else { None };
                    note.extend(item.as_ref().map(|item| format!(": {}", brief(item))));
                    name.iter().for_each(|name| self.values.set(name, item.clone().unwrap_or((done + 1).into())));
                    (0..first, Block::Loop { done: done + 1, rounds }, note)
                }
            }
            (Action::Retry { times, .. }, earlier) => {
                let attempts = if let Some(Block::Retry { attempts, .. }) = earlier { attempts + 1 } else { 1 };
                let worked_out = rounds.and_then(|rounds| rounds.count()?.try_into().ok());
                let most = worked_out.unwrap_or(times.saturating_add(1));
                (
                    0..if most == 0 { 0 } else { first },
                    Block::Retry { attempts, most, has_failed: false },
                    format!("attempt {attempts} of {most}"),
                )
            }
            _ => return,
        };
        self.runs[index].note = Some(note);
        self.frames.push(Frame { path, left, block, forgives: step.forgives() });
    }

    /// After a step has failed, leaves the blocks inside the nearest `retry` that may begin again, or the nearest optional
    /// command of a flow. It says whether there is one.
    pub(super) fn recover(&mut self, index: usize) -> bool {
        let may_retry = |frame: &Frame| matches!(frame.block, Block::Retry { attempts, most, .. } if attempts < most);
        let own = self.runs[index].step.forgives().then_some(self.frames.len());
        let Some(at) = own.or(self.frames.iter().rposition(|frame| may_retry(frame) || frame.forgives)) else {
            return false;
        };
        if !self.frames.get(at).is_some_and(may_retry) {
            self.frames.truncate(at);
            // A loop whose own condition failed does not go round again.
            self.frames.pop_if(|frame| frame.path == self.runs[index].path);
            (self.runs[index].was_forgiven, self.budget) = (true, self.budget.saturating_sub(1));
            return true;
        }
        self.frames.truncate(at + 1);
        if let Some(Frame { left, block: Block::Retry { has_failed, .. }, .. }) = self.frames.last_mut() {
            (*left, *has_failed) = (0..0, true);
        }
        self.budget = self.budget.saturating_sub(1);
        true
    }

    /// After a side effect, no `retry` around it begins again.
    pub(super) fn forbid_retries(&mut self) {
        for frame in &mut self.frames {
            if let Block::Retry { attempts, most, .. } = &mut frame.block {
                *most = *attempts;
            }
        }
    }

    /// The steps that are still to come in each list that it is in.
    pub(super) fn remaining(&self) -> impl Iterator<Item = StepPath> {
        self.frames.iter().rev().flat_map(|frame| frame.left.clone().map(|place| frame.path.child(place)))
    }

    /// Lists them as not run.
    pub(super) fn list_remaining(&mut self) {
        self.remaining().collect::<Vec<_>>().into_iter().for_each(|path| self.add_run(path));
        self.frames.clear();
    }

    /// After a step that failed, the teardown goes on with the next one, also inside a branch or a counted loop. Where no
    /// step could begin, or a loop might never end, the whole outer step is given up.
    pub(super) fn give_up_teardown_step(&mut self, is_between_steps: bool) {
        let is_endless = |frame: &Frame| matches!(frame.block, Block::Loop { rounds: Rounds::Open, .. });
        let failed = self.runs.last().filter(|_| !is_between_steps).map(|run| &run.path);
        let is_inside = |frame: &Frame| failed.is_some_and(|path| *path != frame.path) && !is_endless(frame);
        if self.has_budget() && self.frames.iter().all(is_inside) {
            self.budget -= 1;
            return;
        }
        if self.frames.is_empty() {
            return;
        }
        let mut section = self.frames.remove(0);
        let next = (is_between_steps && self.frames.is_empty()).then(|| section.left.next()).flatten();
        self.list_remaining();
        next.into_iter().for_each(|place| self.add_run(section.path.child(place)));
        self.frames.push(section);
    }
}
