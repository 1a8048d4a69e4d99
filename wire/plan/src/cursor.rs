//! The interpreter: says what a task does next, given what it has done. It has no I/O and no clock.
//!
//! A node asks it what to do, the controller asks it who is to go on, and the judge feeds it the stored events and refuses
//! any that it would not have asked for. A screen's answer, an HTTP answer and a planner's move are all outside input.

mod blocks;
mod evaluate;

use std::{
    collections::{BTreeSet, HashMap, VecDeque},
    sync::Arc,
};

use serde_json::Value;
use tapproof_types::ids::TaskId;

use self::blocks::Frame;
pub use self::evaluate::Evaluation;
use crate::{
    Action, HttpAnswer, Plan, Section, Step, StepKind, StepPath, policy::Risk, script::Sandbox, values::Values,
};

pub struct Cursor {
    plan: Arc<Plan>,
    /// The steps that a planner has added.
    moves: Vec<Step>,
    /// The planner may add another.
    takes_moves: bool,
    /// The lists of steps that it is in, the innermost last.
    frames: Vec<Frame>,
    /// The devices whose success criteria are still to be waited for.
    unverified: VecDeque<DeviceName>,
    /// The devices whose screens have not been read for the record since the last step on any device.
    unread: BTreeSet<DeviceName>,
    runs: Vec<StepRun>,
    /// The index of each step's latest run.
    latest: HashMap<StepPath, usize>,
    /// How many more steps may run.
    budget: usize,
    /// The device whose node is at work. With none, the controller is.
    segment: Option<DeviceName>,
    state: State,
    is_in_teardown: bool,
    has_stopped: bool,
    values: Values,
    sandbox: Sandbox,
}

/// A device's name in its plan. A plain plan's one device has none.
pub type DeviceName = Option<String>;

#[derive(Clone, Debug, PartialEq)]
pub enum Next {
    Step(StepPath, Runner),
    /// A read of this device's screen, for the record.
    Read(DeviceName),
    /// A planner's next move.
    Move,
    /// The wait for this device's success criteria.
    Verify(DeviceName),
    /// A step has failed, and nothing but [`Cursor::stop`] can follow.
    Stop,
    Done,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Runner {
    Device(DeviceName),
    Controller,
    /// It only computes, so it is run by whoever is at work.
    Anyone,
}

/// One run of one step, or a step that was left out because the task had stopped.
#[derive(Clone, Debug)]
pub struct StepRun {
    pub path: StepPath,
    /// How many times the step had run before.
    pub run: u32,
    /// Without the steps inside it.
    pub step: Arc<Step>,
    /// As a result lists it: without a table or a script's code either, which every round would repeat.
    pub shown: Arc<Step>,
    pub is_move: bool,
    /// What the interpreter made of it: the branch taken, the round, the values set.
    pub note: Option<String>,
    pub log: Vec<String>,
    /// It failed, and a `retry` began again.
    pub was_retried: bool,
    /// It failed, and it or a step around it is optional in a flow.
    pub was_forgiven: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Done,
    Skipped,
    /// In a way that is known, so that a `retry` may follow.
    Failed,
    /// Nothing may follow: it may have reached the device, or was refused.
    Stopped,
}

/// Something that the plan would not have asked for.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct Violation(String);

enum State {
    Between,
    Running(Running),
    /// The success criteria's expressions have been worked out, and with `true` the wait for them has begun.
    Verifying(Evaluation, bool),
    Failed,
}

#[derive(Default)]
struct Running {
    index: usize,
    /// It is a further round or attempt of the innermost block.
    is_again: bool,
    /// A node names it as the reason why it will not begin.
    is_refusal: bool,
    evaluation: Option<Evaluation>,
    /// Whether its condition holds, if it has one.
    holds: Option<bool>,
    /// What a `repeat` goes through.
    rounds: Option<blocks::Rounds>,
    status: Option<u16>,
    /// The answers to its code's requests that the code has yet to be given.
    answers: VecDeque<HttpAnswer>,
    has_captured: bool,
}

impl Cursor {
    /// The task's id decides its scripts' random numbers.
    pub fn new(plan: Arc<Plan>, task_id: &TaskId) -> Self {
        let devices = || plan.device_requests().into_iter().map(|(name, _)| name.map(str::to_owned));
        let mut cursor = Self {
            moves: Vec::new(),
            takes_moves: plan.given_steps.is_some(),
            frames: [Section::Steps, Section::Setup].map(|section| Frame::section(&plan, section)).into(),
            unverified: devices().collect(),
            unread: devices().collect(),
            runs: Vec::new(),
            latest: HashMap::new(),
            budget: budget_of(&plan),
            segment: None,
            state: State::Between,
            is_in_teardown: false,
            has_stopped: false,
            values: Values::default(),
            sandbox: Sandbox::new(task_id.as_str(), plan.flow.is_some()),
            plan,
        };
        cursor.leave_finished_blocks();
        cursor
    }

    /// One with nothing left to do, to stand in for another for a moment.
    pub fn finished() -> Self {
        let mut cursor = Self::new(Arc::default(), &"none".parse().expect("letters make a task id"));
        cursor.stop();
        cursor
    }

    /// What comes after the step that is under way, if one is, depends on how that ends.
    pub fn next(&self) -> Next {
        if matches!(self.state, State::Failed) {
            return Next::Stop;
        }
        let Some((path, step)) = self.upcoming() else {
            return match (self.takes_moves, self.unread.first(), self.unverified.front()) {
                (true, Some(device), _) => Next::Read(device.clone()),
                (true, None, _) => Next::Move,
                (false, _, Some(device)) => Next::Verify(device.clone()),
                (false, _, None) => Next::Done,
            };
        };
        // The last input may make its difference on another device, so the judge needs each one's screen before it.
        match self.unread.iter().find(|&other| *other != step.device) {
            Some(other) if self.plan.may_be_last_input(&path) => Next::Read(other.clone()),
            _ => Next::Step(path, step.runner()),
        }
    }

    /// By their `index`, which is the order in which they were reached.
    pub fn runs(&self) -> &[StepRun] {
        &self.runs
    }

    /// The step that is under way, and its index.
    pub fn current(&self) -> Option<(usize, &StepRun)> {
        let State::Running(Running { index, .. }) = self.state else { return None };
        Some((index, &self.runs[index]))
    }

    pub fn values(&self) -> &Values {
        &self.values
    }

    /// The device whose segment is open.
    pub fn segment(&self) -> Option<&DeviceName> {
        self.segment.as_ref()
    }

    /// The steps and the wait for the criteria are over, one way or the other.
    pub fn is_in_teardown(&self) -> bool {
        self.is_in_teardown
    }

    /// Something kept the task from running all that it would have.
    pub fn has_stopped(&self) -> bool {
        self.has_stopped
    }

    /// Whether this device's success criteria are still to be waited for.
    pub fn is_to_verify(&self, device: &DeviceName) -> bool {
        self.unverified.contains(device)
    }

    /// Whether this device may yet have a step to run, or criteria to wait for.
    pub fn needs(&self, device: &DeviceName) -> bool {
        let from = self.upcoming().map(|(path, _)| path.outermost());
        let is_left = |(path, step): (StepPath, &Step)| {
            path.section == Section::Teardown
                && step.runner() == Runner::Device(device.clone())
                && from.as_ref().map_or(!self.is_in_teardown, |from| path >= *from)
        };
        self.is_to_verify(device) || (!self.plan.teardown.is_empty() && self.plan.outline().into_iter().any(is_left))
    }

    pub fn begin_segment(&mut self, device: &DeviceName) -> Result<(), Violation> {
        if self.segment.is_some() || self.current().is_some() {
            return violation("a segment begins before the last has ended");
        }
        self.segment = Some(device.clone());
        Ok(())
    }

    /// A segment ends with a read of its device's screen, unless it `was_stopped`.
    pub fn end_segment(&mut self, was_stopped: bool) {
        let Some(device) = self.segment.take() else { return };
        self.unread.remove(&device);
        if matches!(self.state, State::Verifying(_, true)) && !was_stopped {
            self.state = State::Between;
            self.unverified.pop_front();
            if self.unverified.is_empty() {
                self.begin_teardown();
            }
        } else if (was_stopped && !self.is_in_teardown) || !matches!(self.state, State::Between) {
            self.stop();
        }
    }

    /// Begins the next step, which must be this one.
    pub fn start(&mut self, index: usize, path: &StepPath) -> Result<(), Violation> {
        if index > self.runs.len() {
            return self.start_refusal(index, path);
        }
        let runner = match (self.next(), &self.state) {
            (Next::Step(next, runner), State::Between) if next == *path && index == self.runs.len() => runner,
            _ => return violation("a step is not the plan's next, or ran twice"),
        };
        let is_theirs = match runner {
            Runner::Device(device) => self.segment == Some(device),
            Runner::Controller => self.segment.is_none(),
            Runner::Anyone => true,
        };
        if !is_theirs {
            return violation(format!("{} was run in the wrong place", path.name()));
        }
        let is_again = self.enter_step();
        let is_attempt = is_again && self.step_at(path).is_some_and(|step| matches!(step.action, Action::Retry { .. }));
        self.runs.last_mut().into_iter().for_each(|failed| failed.was_retried = is_attempt);
        self.add_run(path.clone());
        self.state = State::Running(Running { index, is_again, ..Running::default() });
        Ok(())
    }

    /// The index that a step would be listed under if the task stopped now, if it would be listed.
    pub fn index_if_stopped(&self, path: &StepPath) -> Option<usize> {
        self.remaining().position(|remaining| remaining == *path).map(|place| self.runs.len() + place)
    }

    /// A node that cannot run a later step says so before it touches its device.
    fn start_refusal(&mut self, index: usize, path: &StepPath) -> Result<(), Violation> {
        let is_free = matches!(self.state, State::Between) && self.segment.is_some() && !self.is_in_teardown;
        if !is_free || self.index_if_stopped(path) != Some(index) {
            return violation("a step is not the plan's next, or ran twice");
        }
        self.list_remaining();
        self.state = State::Running(Running { index, is_refusal: true, ..Running::default() });
        Ok(())
    }

    /// The step under way is about to act. Whoever runs it may know it for a side effect, where its plan does not.
    pub fn note_action(&mut self, is_side_effect: bool) -> Result<(), Violation> {
        let State::Running(running) = &self.state else { return Ok(()) };
        let step = &self.runs[running.index].step;
        let is_unready = (self.needs_evaluation() && !step.has_requesting_code())
            || running.evaluation.as_ref().is_some_and(|own| own.error.is_some());
        if running.is_refusal || is_unready {
            return violation("a step acted that could not run");
        }
        if is_side_effect || step.is_side_effect() {
            self.forbid_retries();
        }
        Ok(())
    }

    /// Whether the value is on the screen is for the judge to check.
    pub fn capture(&mut self, name: &str, value: &str) {
        self.values.set(name, value.into());
        if let State::Running(running) = &mut self.state {
            running.has_captured = true;
        }
    }

    /// Says whether the condition of the step under way holds on the screen.
    pub fn decide(&mut self, holds: bool) -> Result<(), Violation> {
        let reads_screen = self.current().is_some_and(|(_, run)| run.step.action.condition_reads_screen());
        match &mut self.state {
            State::Running(Running { holds: open @ None, .. }) if reads_screen => *open = Some(holds),
            _ => return violation("a condition is decided that the plan does not have"),
        }
        Ok(())
    }

    pub fn answer(&mut self, answer: &HttpAnswer) -> Result<(), Violation> {
        let State::Running(running) = &mut self.state else { return violation("an HTTP answer has no request") };
        if self.runs[running.index].step.has_requesting_code() && running.evaluation.is_none() {
            running.answers.push_back(answer.clone());
            return Ok(());
        }
        let Action::Http(http) = &self.runs[running.index].step.action else {
            return violation("an HTTP answer has no request");
        };
        running.status = Some(answer.status);
        http.name.iter().for_each(|name| self.values.set(name, answer.to_value()));
        Ok(())
    }

    /// A planner's move: one more step, or with none, the wait for the criteria.
    pub fn choose(&mut self, step: Option<&Step>) -> Result<(), Violation> {
        if self.next() != Next::Move || self.segment.is_some() || step.is_some_and(|step| !step.may_be_chosen()) {
            return violation("a step was chosen that the plan has no place for");
        }
        self.takes_moves = step.is_some();
        self.frames.extend(step.map(|_| Frame::one_move(self.plan.given().len() + self.moves.len())));
        self.moves.extend(step.cloned());
        Ok(())
    }

    /// Whether the task may run one more step.
    pub fn has_budget(&self) -> bool {
        self.budget > 0
    }

    pub fn finish(&mut self, index: usize, ending: Ending) -> Result<(), Violation> {
        let is_unevaluated = self.needs_evaluation();
        let State::Running(running) = &mut self.state else { return violation("a step ends that never began") };
        if running.index != index {
            return violation("a step ends that never began");
        }
        let (run, running) = (self.runs[index].clone(), std::mem::take(running));
        let has_error = running.evaluation.as_ref().is_some_and(|evaluation| evaluation.error.is_some());
        let is_answered = match &run.step.action {
            Action::Http(http) => running.status.is_some_and(|status| http.accepts(status)),
            Action::Capture { .. } => running.has_captured,
            action => action.condition().is_empty() || running.holds.is_some(),
        };
        let is_borne_out = match ending {
            Ending::Done => !(running.is_refusal || is_unevaluated || has_error) && is_answered,
            Ending::Skipped => !(running.is_refusal || is_unevaluated || has_error || run.step.is_logic_or_http()),
            Ending::Failed | Ending::Stopped => true,
        };
        if !is_borne_out {
            self.state = State::Running(running);
            return violation(format!("nothing bears out how {} is said to have ended", run.path.name()));
        }
        self.state = State::Between;
        if run.step.action.needs_device() {
            self.unread = self.unverified.iter().cloned().collect();
        }
        let is_final = running.is_refusal || running.evaluation.as_ref().is_some_and(Evaluation::ends_the_task);
        // Code that was left waiting for an answer has run only on the controller.
        if is_unevaluated && run.step.has_requesting_code() {
            self.sandbox.restart();
        }
        match ending {
            Ending::Done => self.enter_block(running),
            Ending::Skipped => self.budget = self.budget.saturating_sub(1),
            Ending::Failed if !is_final && self.recover(index) => {}
            Ending::Failed | Ending::Stopped => self.state = State::Failed,
        }
        if matches!(self.state, State::Between) {
            self.leave_finished_blocks();
        }
        Ok(())
    }

    /// The wait for the success criteria of the device whose segment is open.
    pub fn verify(&mut self) -> Result<(), Violation> {
        let is_due = matches!(self.next(), Next::Verify(device) if self.segment.as_ref() == Some(&device));
        match &mut self.state {
            State::Between if is_due && self.plan.scope.is_none() => {
                self.state = State::Verifying(Evaluation::default(), true);
            }
            State::Verifying(Evaluation { error: None, .. }, has_begun @ false) if is_due => *has_begun = true,
            _ => return violation("the evidence ends before the plan does"),
        }
        Ok(())
    }

    /// Nothing but [`Self::stop`] can follow.
    pub fn fail(&mut self) {
        self.state = State::Failed;
    }

    /// Gives up the steps, and goes on to the teardown. There, it gives up one step and goes on to the next.
    pub fn stop(&mut self) {
        let is_between = matches!(self.state, State::Between);
        (self.state, self.segment, self.has_stopped) = (State::Between, None, true);
        if self.is_in_teardown {
            self.give_up_teardown_step(is_between);
        } else {
            self.list_remaining();
            self.begin_teardown();
        }
        self.leave_finished_blocks();
    }

    fn begin_teardown(&mut self) {
        (self.is_in_teardown, self.takes_moves, self.budget) = (true, false, budget_of(&self.plan));
        self.unverified.clear();
        self.frames = vec![Frame::section(&self.plan, Section::Teardown)];
        self.leave_finished_blocks();
    }

    fn step_at(&self, path: &StepPath) -> Option<&Step> {
        self.plan.step_at(path, &self.moves)
    }

    fn add_run(&mut self, path: StepPath) {
        let (run, step, shown) = match self.latest.get(&path).map(|&index| &self.runs[index]) {
            Some(StepRun { run, step, shown, .. }) => (run + 1, step.clone(), shown.clone()),
            None => {
                let Some(step) = self.step_at(&path).map(Step::head) else { return };
                (0, Arc::new(step.clone()), Arc::new(step.without_bulk()))
            }
        };
        self.latest.insert(path.clone(), self.runs.len());
        let is_move = path.section == Section::Steps && path >= StepPath::top(self.plan.given().len());
        self.runs.push(StepRun {
            path,
            run,
            step,
            shown,
            is_move,
            note: None,
            log: Vec::new(),
            was_retried: false,
            was_forgiven: false,
        });
    }
}

impl Step {
    pub fn runner(&self) -> Runner {
        match () {
            () if self.action.needs_device() => Runner::Device(self.device.clone()),
            () if self.sends_requests() => Runner::Controller,
            () => Runner::Anyone,
        }
    }

    fn has_requesting_code(&self) -> bool {
        self.runner() == Runner::Controller && !matches!(self.action, Action::Http(_))
    }

    /// A planner only does what a person does inside an app. It opens, installs and grants nothing, sets no criteria,
    /// runs no code, and has no optional step, whose effect would not have to show.
    pub fn may_be_chosen(&self) -> bool {
        matches!(self.action.traits().kind, StepKind::Input | StepKind::Aid)
            && !self.optional
            && self.device.is_none()
            && self.scope.is_none()
            && self.command.is_none()
            && self.action.of_flow().is_none()
    }

    /// By its plan's word, it does something that must not be done twice.
    pub fn is_side_effect(&self) -> bool {
        self.risk == Some(Risk::ExternalSideEffect) || matches!(&self.action, Action::Http(http) if http.is_write())
    }

    fn without_bulk(mut self) -> Self {
        match &mut self.action {
            Action::Repeat { each: Some(Value::Array(items)), .. } => *items = Vec::new(),
            Action::Script { code, .. } if code.len() > LONGEST_SHOWN_CODE => *code = String::new(),
            _ => {}
        }
        self
    }

    pub fn is_logic_or_http(&self) -> bool {
        matches!(self.action.traits().kind, StepKind::Logic | StepKind::Http)
    }
}

/// Only loops and a planner can run out of it.
fn budget_of(plan: &Plan) -> usize {
    plan.budgets.max_steps.max(plan.all_steps().count())
}

fn violation<T>(message: impl Into<String>) -> Result<T, Violation> {
    Err(Violation(message.into()))
}

const LONGEST_SHOWN_CODE: usize = 200;
