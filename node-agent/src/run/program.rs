//! Runs the steps that the interpreter asks for, for as long as they are this device's or need none.

use serde::{Serialize, de::DeserializeOwned};
use tapproof_plan::{
    Action, EvidenceLevel, Step, StepPath,
    cursor::{Cursor, Next, Runner, StepRun},
    template,
};
use tapproof_protocol::{Segment, event::Fact, task::StepStatus};
use tapproof_types::error::{Code, Error};

use super::{Ended, Run, StepState, unfilled};

impl Run<'_> {
    pub(super) async fn steps(&mut self) -> Result<(), Error> {
        let own = Runner::Device(self.segment.device.clone());
        while let Next::Step(path, runner) = self.cursor.next()
            && (runner == own || runner == Runner::Anyone)
        {
            self.stop_signal.check()?;
            match self.run_step(&path).await {
                // The interpreter has a `retry` for it.
                Err(error) if error.code.may_pass_next_time() && self.cursor.next() != Next::Stop => {}
                ended => ended?,
            }
        }
        Ok(())
    }

    async fn run_step(&mut self, path: &StepPath) -> Result<(), Error> {
        let plan = &self.segment.plan;
        if self.task.traffic.is_some() && plan.is_final_checkpoint(path) {
            self.await_traffic().await?;
        }
        self.record(Fact::step_started(self.cursor, path));
        let Some((index, run)) = self.cursor.current().map(|(index, run)| (index, run.clone())) else {
            return Err(Error::new(Code::Internal, "the interpreter did not begin its own next step"));
        };
        self.step = StepState::of(&run.step, plan);
        let ended = match self.step(index, &run).await {
            Err(error) if run.is_move && self.is_harmless(&error) => Ok(Ended::Skipped(error.message)),
            ended => ended,
        };
        let action = &run.step.action;
        if action.needs_device() && !matches!(ended, Ok(Ended::Done(_))) {
            self.keep()?;
        }
        let is_pictured = plan.evidence != EvidenceLevel::Final && action.needs_device() && action.requests().is_none();
        if (ended.is_err() || is_pictured) && !self.step.is_pictured {
            self.screen.pending_screenshot.get_or_insert_default().push(index);
        }
        self.finish_step(index, ended.as_ref());
        ended.map(drop)
    }

    async fn step(&mut self, index: usize, run: &StepRun) -> Result<Ended, Error> {
        let written: &Step = &run.step;
        self.evaluate().await?;
        if !written.action.needs_device() {
            return Ok(Ended::Done(String::new()));
        }
        self.learn_credentials(written)?;
        // Criteria are judged on the masked screen, so they keep their markers.
        let step = match &written.action {
            Action::If { .. } | Action::Repeat { .. } => {
                self.guard.check_step(written)?;
                let criteria = self.filled(&written.action.condition().to_vec())?;
                return self.decide(criteria).await.map(|()| Ended::Done(String::new()));
            }
            Action::Expect { .. } => self.filled(written)?,
            _ => self.revealed(&self.segment.secrets.with_url_passwords(written))?,
        };
        self.guard.check_step(&step)?;
        if step.command.is_some() {
            return Box::pin(self.flow_step(index, written, step)).await;
        }
        // These were not there to be checked when the task began.
        if run.is_move || self.task.is_closed {
            self.require(step.action.needs())?;
        }
        self.perform_step(index, written, &step).await
    }

    /// Runs the code of the step under way, or of the success criteria, if there is any.
    pub(super) async fn evaluate(&mut self) -> Result<(), Error> {
        if !self.cursor.needs_evaluation() {
            return Ok(());
        }
        let now_ms = jiff::Timestamp::now().as_millisecond();
        let evaluation = off_the_runtime(self.cursor, move |cursor| cursor.evaluate(now_ms)).await?;
        let (error, slept_ms) = (evaluation.error.clone(), evaluation.slept_ms);
        self.record(Fact::Evaluated(Box::new(evaluation)));
        if slept_ms > 0 {
            self.stop_signal.unless(tokio::time::sleep(std::time::Duration::from_millis(slept_ms))).await?;
        }
        error.map_or(Ok(()), Err)
    }

    /// Fills in values as the record has them, with markers where secrets go.
    pub(super) fn filled<T: Serialize + DeserializeOwned>(&self, written: &T) -> Result<T, Error> {
        self.task.history.fill(written).and_then(template::usable).map_err(unfilled)
    }

    /// The same with the real credentials of HTTP answers.
    fn revealed(&self, written: &Step) -> Result<Step, Error> {
        let value_of = |name: &str| Some(self.reveal(&self.cursor.values().text(name)?).0);
        template::fill(written, value_of).and_then(template::usable).map_err(unfilled)
    }

    /// A value with what its markers stand for, and the name of the first. A flow's code passes on those of secrets too.
    pub(super) fn reveal(&self, value: &str) -> (String, Option<String>) {
        let Segment { plan, credentials, secrets, .. } = self.segment;
        let (text, of_answers) = credentials.reveal(value);
        let (text, of_flow) = if plan.flow.is_some() { secrets.reveal(&text) } else { (text, Vec::new()) };
        (text, of_answers.iter().chain(&of_flow).next().map(|name| format!("secret.{name}")))
    }

    /// Masks the credentials of HTTP answers that this step or criterion uses, however short they are.
    pub(super) fn learn_credentials(&mut self, written: &impl Serialize) -> Result<(), Error> {
        let credentials = &self.segment.credentials;
        let names = if credentials.is_empty() { Vec::new() } else { template::names(written) };
        let texts = names.iter().filter_map(|name| self.cursor.values().text(name));
        for name in texts.flat_map(|text| credentials.reveal(&text).1) {
            if self.segment.plan.evidence == EvidenceLevel::Video {
                let message = "video cannot be masked, so it cannot go with a token from an HTTP answer";
                return Err(Error::new(Code::PolicyDenied, message));
            }
            self.masker.learn(&format!("secret.{name}"), credentials.get(name).unwrap_or_default());
        }
        Ok(())
    }

    /// The step could not be done and touched nothing, so its planner may choose another.
    fn is_harmless(&self, error: &Error) -> bool {
        use Code::{ActionFailed, ElementAmbiguous, ElementNotFound, ElementNotReady, UnsupportedAction, WrongApp};
        let is_miss = matches!(error.code, ElementNotFound | ElementAmbiguous | ElementNotReady | WrongApp);
        (is_miss || matches!(error.code, UnsupportedAction | ActionFailed))
            && !self.task.history.has_acted()
            && !self.step.is_unknown
    }

    pub(super) fn finish_step(&mut self, index: usize, ended: Result<&Ended, &Error>) {
        let (status, message) = match ended {
            Ok(Ended::Done(message)) => (StepStatus::Executed, message),
            Ok(Ended::Skipped(message)) => (StepStatus::Skipped, message),
            Err(error) if self.step.is_unknown => (StepStatus::Unknown, &error.message),
            Err(error) => (StepStatus::of_error(error), &error.message),
        };
        let (message, attempts) = (self.masker.scrub(message), self.step.attempts);
        self.record(Fact::StepFinished { index, status, message, attempts });
        self.step = StepState::default();
    }
}

/// Code can run for seconds, which must not hold up the node's other devices.
pub(super) async fn off_the_runtime<T: Send + 'static>(
    cursor: &mut Cursor,
    work: impl FnOnce(&mut Cursor) -> T + Send + 'static,
) -> Result<T, Error> {
    let mut taken = std::mem::replace(cursor, Cursor::finished());
    let working = tokio::task::spawn_blocking(move || (work(&mut taken), taken));
    let (output, taken) = working.await.map_err(|_| Error::new(Code::Internal, "the interpreter failed"))?;
    *cursor = taken;
    Ok(output)
}
