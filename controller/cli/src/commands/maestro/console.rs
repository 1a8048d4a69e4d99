//! What `maestro test` prints: Maestro's own lines, and after each flow that has passed, whether it is verified.

use std::{
    collections::BTreeMap,
    io::Write,
    path::{Path, PathBuf},
    time::Duration,
};

use tapproof_client::api::Update;
use tapproof_plan::{Section, StepPath, password};
use tapproof_protocol::{event::Fact, task::StepStatus};
use tapproof_screen::text::printable;
use tapproof_types::error::Code;

use super::{
    shards::{Job, Shard},
    test::Ran,
};

pub(super) struct Console {
    pub is_silent: bool,
    /// A single flow is shown command by command.
    pub lists_commands: bool,
    pub shards: usize,
}

/// Follows one flow, and prints each command as it ends.
pub(super) struct Commands<'c> {
    console: &'c Console,
    job: &'c Job,
    current: Option<StepPath>,
    section: Option<Section>,
    /// The commands that it is inside, the outermost first.
    open: Vec<Block>,
}

struct Block {
    path: StepPath,
    /// Empty for one that the loader made.
    description: String,
    forgives: bool,
    status: &'static str,
}

impl Console {
    pub(super) fn begin(&self, shards: &[Shard]) {
        for shard in shards.iter().filter(|_| self.lists_commands || self.shards > 1) {
            self.say(&format!("{}Running on {}", prefix(shard), shard.device.info.name));
        }
        if !self.lists_commands {
            self.say("");
            self.say("Waiting for flows to complete...");
        }
    }

    /// `pictures` are by step.
    pub(super) fn flow_ended(
        &self,
        shard: &Shard,
        ran: &Ran<'_>,
        pictures: &BTreeMap<usize, PathBuf>,
        breaks_order: bool,
    ) {
        let (name, took) = (&ran.job.about.name, time(ran.took));
        match failure(ran) {
            Some(why) if self.lists_commands => ["", &why].iter().for_each(|line| self.say(line)),
            Some(why) => self.say(&format!("{}[Failed] {name} ({took}) ({why})", prefix(shard))),
            None if self.lists_commands => {}
            None => self.say(&format!("{}[Passed] {name} ({took})", prefix(shard))),
        }
        let error = ran.record.as_ref().map_or_else(Some, |_| ran.result()?.error.as_ref());
        error.and_then(|error| error.hint.as_ref()).iter().for_each(|hint| self.say(&format!("  hint: {hint}")));
        for doubt in ran.result().filter(|_| ran.has_passed()).iter().flat_map(|result| &result.doubts) {
            self.say(&format!("  not verified: {doubt}"));
            doubt
                .step
                .and_then(|step| pictures.get(&step))
                .iter()
                .for_each(|path| self.say(&format!("    {}", path.display())));
        }
        for note in ran.result().filter(|_| self.lists_commands).iter().flat_map(|result| &result.limitations) {
            self.say(&format!("  note: {note}"));
        }
        if breaks_order {
            self.say(&format!(
                "Flow {name} failed and continueOnFailure is set to false, aborting running sequential Flows"
            ));
        }
    }

    pub(super) fn end(&self, all: &[&Ran<'_>], took: Duration, artifacts: &Path) {
        let share = |count: usize| format!("{count}/{} Flow{}", all.len(), if count == 1 { "" } else { "s" });
        let (failed, verified) =
            (all.iter().filter(|ran| !ran.has_passed()).count(), all.iter().filter(|ran| ran.is_verified()).count());
        self.say("");
        match failed {
            _ if self.lists_commands => {}
            0 => self.say(&format!("{} Passed in {}", share(all.len()), time(took))),
            _ => self.say(&format!("{} Failed", share(failed))),
        }
        self.say(&format!("{} Verified", share(verified)));
        if verified < all.len() {
            let lines = ["", "==== Debug output (logs & screenshots) ====", "", &artifacts.display().to_string()];
            lines.iter().for_each(|line| self.say(line));
        }
    }

    fn say(&self, line: &str) {
        if !self.is_silent {
            // A reader that has seen enough is no reason to stop.
            let _ = writeln!(std::io::stdout(), "{}", printable(line));
        }
    }
}

impl<'c> Commands<'c> {
    pub(super) fn new(console: &'c Console, job: &'c Job) -> Self {
        Self { console, job, current: None, section: None, open: Vec::new() }
    }

    pub(super) fn show(&mut self, update: &Update) {
        let fact = match update {
            Update::Event(event) if self.console.lists_commands => &event.fact,
            Update::ControllerEvent(event) if self.console.lists_commands => &event.fact,
            _ => return,
        };
        match fact {
            Fact::StepStarted { index, path } => self.current = Some(StepPath::or_index(path.as_ref(), *index)),
            Fact::StepFinished { status, message, .. } => {
                self.current.take().into_iter().for_each(|path| self.finish(path, *status, message));
            }
            _ => {}
        }
    }

    pub(super) fn end(&mut self) {
        self.close(None);
    }

    fn finish(&mut self, path: StepPath, status: StepStatus, message: &str) {
        let Some(step) = self.job.plan.step_at(&path, &[]) else { return };
        self.close(Some(&path));
        if self.section.replace(path.section) != Some(path.section) {
            self.console.say(&match path.section {
                Section::Setup => "  > On Flow Start".to_owned(),
                Section::Steps => format!(" > Flow {}", self.job.about.name),
                Section::Teardown => "  > On Flow Complete".to_owned(),
            });
        }
        let shown = password::hidden(&step.head(), message.contains(password::MARKER));
        let description = if step.command.as_deref() == Some("") { String::new() } else { shown.to_string() };
        let is_again = self.open.last().is_some_and(|block| block.path == path);
        let has_steps = step.action.inner_steps().any(|inner| inner.command.as_deref() != Some(""));
        let word = match status {
            StepStatus::Executed if is_again => return,
            StepStatus::Executed if !step.action.condition().is_empty() => "SKIPPED",
            StepStatus::Executed => "COMPLETED",
            StepStatus::Skipped => "SKIPPED",
            _ if step.forgives() => "WARNED",
            _ => "FAILED",
        };
        let mut outer = word;
        for block in self.open.iter_mut().rev() {
            block.status = match outer {
                "FAILED" if block.forgives => "WARNED",
                "FAILED" => "FAILED",
                _ => "COMPLETED",
            };
            outer = block.status;
        }
        if has_steps && !description.is_empty() {
            self.console.say(&format!("{}{description}...", self.indent()));
        }
        self.open.push(Block { path, description, forgives: step.forgives(), status: word });
        if step.action.inner_steps().next().is_none() {
            self.close_last();
        }
    }

    /// Ends the commands that the next step is not inside.
    fn close(&mut self, next: Option<&StepPath>) {
        while self
            .open
            .last()
            .is_some_and(|block| !next.is_some_and(|next| format!("{next}.").starts_with(&format!("{}.", block.path))))
        {
            self.close_last();
        }
    }

    fn close_last(&mut self) {
        if let Some(Block { description, status, .. }) = self.open.pop().filter(|block| !block.description.is_empty()) {
            self.console.say(&format!("{}{description}... {status}", self.indent()));
        }
    }

    fn indent(&self) -> String {
        "  ".repeat(self.open.iter().filter(|block| !block.description.is_empty()).count())
    }
}

/// Why a flow failed, in Maestro's words where it has some.
pub(super) fn failure(ran: &Ran<'_>) -> Option<String> {
    let Some(result) = ran.result() else {
        return Some(ran.record.as_ref().map_or_else(|error| error.message.clone(), |_| "it has no result".to_owned()));
    };
    let error = result.error.as_ref()?;
    let failed = result.steps.iter().find(|step| step.went_wrong());
    if let Some(why) = failed.filter(|step| step.action.action.asks_model()).and_then(|step| step.log.last()) {
        return Some(why.clone());
    }
    let claim = (failed.and_then(|step| step.action.command.as_deref()))
        .and_then(|command| command.strip_prefix("Assert that "))
        .filter(|_| error.code == Code::VerificationFailed);
    Some(claim.map_or_else(|| error.message.clone(), |claim| format!("Assertion is false: {claim}")))
}

fn prefix(shard: &Shard) -> String {
    if shard.number == 0 { String::new() } else { format!("[shard {}] ", shard.number) }
}

/// `850ms`, `7s`, `1m 3s`
fn time(took: Duration) -> String {
    let whole = if took.as_secs() == 0 {
        Duration::from_millis(took.subsec_millis().into())
    } else {
        Duration::from_secs(took.as_secs_f64().round() as u64)
    };
    humantime_serde::re::humantime::format_duration(whole).to_string()
}
