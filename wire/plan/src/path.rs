//! Where a step stands in its plan, and the ways to go through a plan's steps without running them.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};
use tapproof_types::words;

use crate::{Action, Plan, Step, StepKind};

/// Written as `3`, `3.1`, `setup 2` or `teardown 1.2`, with each list counted from 1. The `else` of an `if` is counted on
/// from its `then`, and a planner's moves from the plan's own steps.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct StepPath {
    pub section: Section,
    /// The positions, counted from 0.
    places: Vec<usize>,
}

words! {
    Section {
        Setup = "setup",
        Steps = "steps",
        Teardown = "teardown",
    }
}

impl StepPath {
    /// The step at this place in `steps`.
    pub fn top(place: usize) -> Self {
        Self::of(Section::Steps).child(place)
    }

    /// An event or a result leaves the path out where its `index` gives it, as in any flat plan.
    pub fn or_index(path: Option<&Self>, index: usize) -> Self {
        path.cloned().unwrap_or_else(|| Self::top(index))
    }

    /// The reverse of that.
    pub fn unless_index(&self, index: usize) -> Option<Self> {
        (*self != Self::top(index)).then(|| self.clone())
    }

    /// `step 3.1` or `setup step 2`, for a sentence.
    pub fn name(&self) -> String {
        match self.section {
            Section::Steps => format!("step {}", self.numbers()),
            section => format!("{section} step {}", self.numbers()),
        }
    }

    /// How many steps it is inside.
    pub fn depth(&self) -> usize {
        self.places.len().saturating_sub(1)
    }

    /// The step that it is inside and that is inside no other, or else itself.
    pub fn outermost(&self) -> Self {
        Self { section: self.section, places: self.places.iter().copied().take(1).collect() }
    }

    pub(crate) fn parent(&self) -> Self {
        Self { section: self.section, places: self.places[..self.depth()].to_vec() }
    }

    pub(crate) fn of(section: Section) -> Self {
        Self { section, places: Vec::new() }
    }

    pub(crate) fn child(&self, place: usize) -> Self {
        Self { section: self.section, places: [&self.places[..], &[place]].concat() }
    }

    fn numbers(&self) -> String {
        self.places.iter().map(|place| place.saturating_add(1).to_string()).collect::<Vec<_>>().join(".")
    }
}

impl Plan {
    pub fn section(&self, section: Section) -> &[Step] {
        match section {
            Section::Setup => &self.setup,
            Section::Steps => &self.steps,
            Section::Teardown => &self.teardown,
        }
    }

    /// `moves` are the steps that a planner has added so far.
    pub fn step_at<'p>(&'p self, path: &StepPath, moves: &'p [Step]) -> Option<&'p Step> {
        let ((&first, rest), steps) = (path.places.split_first()?, self.section(path.section));
        let chosen = || moves.get(first - steps.len()).filter(|_| path.section == Section::Steps);
        rest.iter().try_fold(steps.get(first).or_else(chosen)?, |step, &place| step.action.inner_steps().nth(place))
    }

    /// Every step in the order in which it is written, whichever branch it is in.
    pub fn outline(&self) -> Vec<(StepPath, &Step)> {
        fn add<'p>(all: &mut Vec<(StepPath, &'p Step)>, around: &StepPath, steps: impl Iterator<Item = &'p Step>) {
            for (place, step) in steps.enumerate() {
                all.push((around.child(place), step));
                add(all, &around.child(place), step.action.inner_steps());
            }
        }
        let mut all = Vec::new();
        Section::ALL.iter().for_each(|&section| add(&mut all, &StepPath::of(section), self.section(section).iter()));
        all
    }

    /// The same without their paths.
    pub fn all_steps(&self) -> impl Iterator<Item = &Step> {
        let mut open: Vec<&Step> = self.setup.iter().chain(&self.steps).chain(&self.teardown).rev().collect();
        std::iter::from_fn(move || {
            let step = open.pop()?;
            open.extend(step.action.inner_steps().rev());
            Some(step)
        })
    }

    /// Calls `change` on each step, in the order of [`Self::all_steps`].
    pub fn change_each_step(&mut self, change: &mut dyn FnMut(&mut Step)) {
        fn visit(steps: &mut [Step], change: &mut dyn FnMut(&mut Step)) {
            for step in steps {
                change(step);
                step.action.blocks_mut().into_iter().for_each(|block| visit(block, change));
            }
        }
        [&mut self.setup, &mut self.steps, &mut self.teardown].into_iter().for_each(|steps| visit(steps, change));
    }

    /// Calls `change` on each section, and on each list inside a step.
    pub fn change_each_list(&mut self, change: &mut dyn FnMut(&mut Vec<Step>)) {
        [&mut self.setup, &mut self.steps, &mut self.teardown].into_iter().for_each(&mut *change);
        self.change_each_step(&mut |step| step.action.blocks_mut().into_iter().for_each(&mut *change));
    }

    /// The steps that act on this device, or read it.
    pub fn steps_on<'p>(&'p self, device: Option<&str>) -> impl Iterator<Item = &'p Step> {
        self.all_steps().filter(move |step| step.action.needs_device() && step.device.as_deref() == device)
    }

    /// Whether the plan's steps run once each, in order, and it has no others.
    pub fn is_flat(&self) -> bool {
        self.all_steps().count() == self.steps.len()
    }

    /// Whether one node runs the whole plan, with no pause for the controller.
    pub fn is_one_segment(&self) -> bool {
        let is_alone = self.devices.is_empty() && self.given_steps.is_none() && self.teardown.is_empty();
        is_alone && !self.all_steps().any(Step::sends_requests)
    }

    /// Whether this step is a checkpoint that may be the last to check its device's screen, with no input after it.
    pub fn is_final_checkpoint(&self, path: &StepPath) -> bool {
        let Some(step) = self.step_at(path, &[]).filter(|step| is_checkpoint(step)) else { return false };
        // What a flow does after its last check is only listed.
        let is_checked_input = |other: &Step| other.action.is_input() && self.flow.is_none();
        let supersedes = |other: &Step| {
            !other.optional && (is_checked_input(other) || (is_checkpoint(other) && other.device == step.device))
        };
        let closing = self.success_criteria.iter().filter(|criterion| criterion.device == step.device);
        path.section != Section::Teardown
            && !closing.flat_map(|criterion| criterion.check.leaves()).any(|leaf| leaf.reads_screen())
            && !self.certain_after(path).any(supersedes)
    }

    /// Whether this step is an input after which there may be no other.
    pub(crate) fn may_be_last_input(&self, path: &StepPath) -> bool {
        let counts = |step: &Step| step.action.is_input() && !step.optional;
        path.section != Section::Teardown
            && self.step_at(path, &[]).is_some_and(counts)
            && (self.flow.is_some() || !self.certain_after(path).any(counts))
    }

    /// The steps that run between this one and the success criteria whatever branches are taken, unless the task stops.
    fn certain_after<'p>(&'p self, path: &StepPath) -> impl Iterator<Item = &'p Step> {
        let mut open: Vec<&[Step]> = Vec::from_iter((path.section == Section::Setup).then_some(&self.steps[..]));
        let mut blocks = [self.section(path.section), &[]];
        for &place in &path.places {
            let [first, second] = blocks;
            let (block, place) = if place < first.len() { (first, place) } else { (second, place - first.len()) };
            let Some((step, later)) = block.get(place..).and_then(<[Step]>::split_first) else { break };
            open.push(later);
            blocks = step.action.blocks();
        }
        std::iter::from_fn(move || {
            loop {
                let Some((step, later)) = open.pop()?.split_first() else { continue };
                open.push(later);
                match &step.action {
                    _ if step.forgives() => {}
                    Action::Retry { steps, .. } => open.push(steps),
                    Action::If { when, then, .. } if when.is_empty() => open.push(then),
                    _ => {}
                }
                if step.action.traits().kind != StepKind::Logic {
                    return Some(step);
                }
            }
        })
    }
}

fn is_checkpoint(step: &Step) -> bool {
    matches!(step.action, Action::Expect { .. })
}

impl fmt::Display for StepPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.section {
            Section::Steps => f.write_str(&self.numbers()),
            section => write!(f, "{section} {}", self.numbers()),
        }
    }
}

impl FromStr for StepPath {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (section, numbers) = text.split_once(' ').unwrap_or((Section::Steps.as_str(), text));
        let places = numbers.split('.').map(|number| number.parse::<usize>().ok()?.checked_sub(1));
        let places = places.collect::<Option<_>>().ok_or("a step's path is numbers from 1, with dots between")?;
        Ok(Self { section: section.parse()?, places })
    }
}

impl TryFrom<String> for StepPath {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<StepPath> for String {
    fn from(path: StepPath) -> Self {
        path.to_string()
    }
}
