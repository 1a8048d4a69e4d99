//! What is happening now, on stderr: a line for each step of a lone task, or for each task of a suite.
//! A terminal also gets a moving line for whatever is under way.

use std::{io::IsTerminal, sync::OnceLock, time::Duration};

use console::style;
use indicatif::{MultiProgress, ProgressBar, ProgressDrawTarget, ProgressStyle};
use tapproof_client::{
    api::{TaskState, Update, Upload},
    suite::Job,
};
use tapproof_plan::{Step, StepPath, password};
use tapproof_protocol::{
    event::{Fact, Purpose},
    task::StepStatus,
};
use tapproof_screen::text::printable;
use tapproof_store::{ByteSize, report::Outcome};
use tapproof_types::{
    ids::{SuiteId, TaskId},
    status::Status,
};

use super::summary;
use crate::answer::{duration, tell};

pub(super) struct Progress {
    lines: MultiProgress,
    /// The bar of a whole suite. A lone task has none.
    overall: OnceLock<ProgressBar>,
}

/// The display of one attempt. Its progress line is removed when this is dropped.
pub(super) struct TaskView<'a> {
    progress: &'a Progress,
    job: &'a Job,
    task_id: TaskId,
    line: ProgressBar,
    waiting_for: Option<String>,
    placed: bool,
    /// How many steps the plan has, if it is flat.
    step_count: Option<usize>,
    /// The path of the step that is running.
    path: StepPath,
    step_started_ms: u64,
    /// The node has hidden what the step under way types.
    types_password: bool,
    quarters_sent: Option<u64>,
}

impl Progress {
    pub(super) fn new() -> Self {
        let is_terminal = std::io::stderr().is_terminal();
        let target = if is_terminal { ProgressDrawTarget::stderr() } else { ProgressDrawTarget::hidden() };
        Self { lines: MultiProgress::with_draw_target(target), overall: OnceLock::new() }
    }

    pub(super) fn has_terminal(&self) -> bool {
        !self.lines.is_hidden()
    }

    pub(super) fn begin(&self, suite_id: &SuiteId, jobs: usize) {
        self.say(&format!("suite {suite_id}"));
        let bar = ProgressBar::new(jobs as u64).with_style(template("{bar:30} {pos}/{len} {elapsed}"));
        self.overall.get_or_init(|| self.lines.add(bar)).tick();
    }

    pub(super) fn end(&self) {
        self.overall.get().inspect(|bar| bar.finish_and_clear());
    }

    pub(super) fn say(&self, line: &str) {
        self.lines.suspend(|| tell(line));
    }

    pub(super) fn task<'a>(&'a self, job: &'a Job, task_id: &TaskId) -> TaskView<'a> {
        let line = self.lines.add(ProgressBar::new_spinner().with_style(template("  {spinner} {prefix}{wide_msg}")));
        if !line.is_hidden() {
            line.enable_steady_tick(Duration::from_millis(100));
        }
        match self.overall.get() {
            Some(_) => line.set_prefix(format!("{}: ", printable(job.name()))),
            None => self.say(&style(printable(&job.plan.goal)).for_stderr().bold().to_string()),
        }
        let task_id = task_id.clone();
        TaskView {
            progress: self,
            job,
            task_id,
            line,
            waiting_for: None,
            placed: false,
            types_password: false,
            step_count: job.plan.is_flat().then_some(job.plan.steps.len()),
            path: StepPath::top(0),
            step_started_ms: 0,
            quarters_sent: None,
        }
    }

    pub(super) fn asking(&self, name: &str, task_id: &TaskId, question: &str) {
        self.say(&printable(&format!("  {name} is waiting for {question}")));
        self.say(&format!("  answer with `tapproof approve {task_id:.8}` or `tapproof deny {task_id:.8}`"));
    }

    pub(super) fn finished(&self, number: usize, outcome: Outcome, place: &str) {
        let Some(overall) = self.overall.get() else { return };
        overall.set_position(number as u64);
        let total = overall.length().unwrap_or_default();
        self.say(&format!("[{number}/{total}] {} {place}", summary::verdict(outcome).for_stderr()));
    }
}

impl TaskView<'_> {
    pub(super) fn show(&mut self, update: &Update) {
        match update {
            Update::State(state) => self.show_state(state),
            Update::Upload(upload) => self.show_upload(upload),
            Update::Event(event) => self.show_fact(event.at_ms, &event.fact),
            Update::ControllerEvent(event) => self.show_fact(event.at_ms, &event.fact),
            Update::Finished(_) => {}
        }
    }

    fn show_state(&mut self, TaskState { status, waiting_for, .. }: &TaskState) {
        let Some(what) = waiting_for.as_ref().filter(|_| *waiting_for != self.waiting_for) else { return };
        self.waiting_for = waiting_for.clone();
        self.line.set_message(printable(what));
        if *status != Status::AwaitingApproval {
            self.detail(&format!("  waiting for {}", printable(what)));
        } else if self.progress.overall.get().is_none() {
            self.progress.asking(self.job.name(), &self.task_id, what);
        }
    }

    fn show_upload(&mut self, Upload { path, node, sent, total }: &Upload) {
        let news = printable(&format!("sending {path} to {node}: {} of {}", ByteSize(*sent), ByteSize(*total)));
        let quarters = sent.saturating_mul(4).checked_div(*total);
        if self.line.is_hidden() && std::mem::replace(&mut self.quarters_sent, quarters) != quarters {
            self.detail(&format!("  {news}"));
        }
        self.line.set_message(news);
    }

    fn show_fact(&mut self, at_ms: u64, fact: &Fact) {
        match fact {
            Fact::SegmentStarted { device, .. } if !std::mem::replace(&mut self.placed, true) => {
                self.detail(&printable(&format!("  on {} ({}), task {:.8}", device.id, device.name, self.task_id)));
            }
            Fact::StepStarted { index, path } => {
                self.path = StepPath::or_index(path.as_ref(), *index);
                (self.step_started_ms, self.types_password) = (at_ms, false);
                self.line.set_message(self.step());
            }
            Fact::Evaluated(evaluation) => {
                evaluation.log.iter().for_each(|line| self.detail(&format!("  log: {}", printable(line))));
            }
            Fact::StepFinished { status, .. } => {
                let mark = match status {
                    StepStatus::Executed => style("ok").green(),
                    StepStatus::Skipped => style("skipped").dim(),
                    trouble => style(trouble.as_str()).red(),
                };
                let took = style(duration(at_ms.saturating_sub(self.step_started_ms))).dim();
                let indent = "  ".repeat(self.path.depth().min(DEEPEST_INDENT));
                self.detail(&format!("  {} {indent}{}  {}", mark.for_stderr(), self.step(), took.for_stderr()));
            }
            Fact::Intent(intent) if intent.purpose == Purpose::Dismiss => {
                self.detail(&format!("  dismissing: {}", printable(&intent.action)));
            }
            Fact::Intent(intent) => self.types_password |= intent.action.contains(password::MARKER),
            Fact::Progress { message } => self.detail(&format!("  {}", printable(message))),
            Fact::Verifying {} => self.line.set_message("checking the criteria"),
            _ => {}
        }
    }

    /// `2/5 tap "Save"`. The path comes from a node, and may be anything.
    fn step(&self) -> String {
        let step = match self.job.plan.step_at(&self.path, &[]) {
            Some(step) if password::typed_by(step).is_some() => password::hidden(step, self.types_password).to_string(),
            step => step.map(Step::to_string).unwrap_or_default(),
        };
        let count = self.step_count.map(|count| format!("/{count}")).unwrap_or_default();
        format!("{}{count} {}", self.path, printable(&step))
    }

    /// A line that a suite leaves out.
    fn detail(&self, line: &str) {
        if self.progress.overall.get().is_none() {
            self.progress.say(line);
        }
    }
}

impl Drop for TaskView<'_> {
    fn drop(&mut self) {
        self.line.finish_and_clear();
        self.progress.lines.remove(&self.line);
    }
}

fn template(text: &str) -> ProgressStyle {
    ProgressStyle::with_template(text).expect("the templates above are well formed")
}

const DEEPEST_INDENT: usize = 16;
