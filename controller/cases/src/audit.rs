//! Can a green plan go red? It is run as it is, then with each input left out and with each of its writes refused.
//!
//! Every run is an ordinary task. `trial` makes the changes, `seen` reads a run, and `suggest` offers criteria.

mod seen;
mod suggest;
mod trial;

use std::{fmt::Display, path::PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tapproof_client::suite::{Generation, Job, approved_by_the_operator};
use tapproof_loader::audit::inputs_to_prove;
use tapproof_plan::{Plan, Step, StepPath, secret::Secrets};
use tapproof_protocol::task::{StepStatus, TaskResult};
use tapproof_types::{
    error::{Code, Error},
    ids::{Digest, TaskId},
    status::Status,
};

use self::seen::Seen;
pub use self::{
    suggest::{Suggestion, differences},
    trial::Trial,
};
use crate::{
    bad_input,
    variant::{led_by, urls_to_watch, watches},
};

/// The input of its suite.
#[derive(Serialize, Deserialize)]
pub struct Audit {
    pub subjects: Vec<Subject>,
    /// The requests to watch, in place of a web app's own site.
    pub urls: Vec<String>,
    /// For each plan.
    pub max_trials: usize,
    /// Where whoever reads its conclusion saves the screens.
    pub folder: PathBuf,
}

#[derive(Serialize, Deserialize)]
pub struct Subject {
    job: Job,
    /// Where each step is written, in the order of its plan's outline.
    places: Vec<Option<Box<str>>>,
}

/// The conclusion of its suite.
#[derive(Serialize, Deserialize)]
pub struct Audited {
    pub plans: Vec<Verdict>,
    pub folder: PathBuf,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Verdict {
    pub name: String,
    /// How many changes made it go red.
    pub caught: usize,
    pub weaknesses: Vec<Weakness>,
    pub limitations: Vec<String>,
    /// Why it could not be audited, or not wholly.
    pub error: Option<Error>,
    /// In place of the error's: that of a run which should have been green.
    pub own_exit_code: Option<u8>,
}

/// A change under which the plan stayed green.
#[derive(Serialize, Deserialize)]
pub struct Weakness {
    #[serde(flatten)]
    pub trial: Trial,
    pub usual: FinalScreen,
    pub changed: FinalScreen,
    /// It has been run both ways: green as the plan is, and red under the change.
    pub suggestion: Option<Suggestion>,
}

#[derive(Serialize, Deserialize)]
pub struct FinalScreen {
    pub task_id: TaskId,
    pub picture: Option<Digest>,
    /// The first texts that the other lacks.
    pub only_here: Vec<String>,
}

/// One plan's audit, once it has been green as it is.
struct Auditor<'a> {
    suite: &'a Generation,
    /// What the keys of its runs start with.
    number: usize,
    job: Job,
    urls: Vec<String>,
    /// The paths that the plan's own steps have behind the watches.
    led_paths: Vec<StepPath>,
    usual: Seen,
}

impl Subject {
    /// The passwords in its URLs go to `secrets`.
    pub fn new(mut job: Job, secrets: &mut Secrets) -> Self {
        let places = job.plan.all_steps().map(|step| step.place.clone()).collect();
        secrets.take_url_passwords(&mut job.plan);
        Self { job, places }
    }
}

impl Verdict {
    pub fn status(&self) -> &'static str {
        match (self.weaknesses.is_empty(), &self.error) {
            (false, _) => "weak",
            (true, None) => "sound",
            (true, Some(_)) => "untold",
        }
    }

    pub fn exit_code(&self) -> u8 {
        let of_error = self.own_exit_code.or(self.error.as_ref().map(Error::exit_code));
        if self.weaknesses.is_empty() { of_error.unwrap_or(0) } else { 3 }
    }
}

/// Plans may share a server, so they take turns.
pub(crate) async fn generate(suite: &Generation) -> Result<Value, Error> {
    let (audit, mut plans): (Audit, _) = (suite.input()?, Vec::new());
    for (number, subject) in audit.subjects.iter().enumerate() {
        let mut verdict = Verdict { name: subject.job.name().to_owned(), ..Verdict::default() };
        verdict.error = audit.one(suite, number, &mut verdict).await.err();
        plans.push(verdict);
    }
    Ok(json!(Audited { plans, folder: audit.folder }))
}

impl Audit {
    async fn one(&self, suite: &Generation, number: usize, verdict: &mut Verdict) -> Result<(), Error> {
        let Subject { job, places } = &self.subjects[number];
        let (plan, urls) = (&job.plan, urls_to_watch(&job.plan, &self.urls));
        if !plan.devices.is_empty() {
            return Err(Error::new(Code::UnsupportedAction, "a plan across devices cannot be audited by running it"));
        }
        if urls.is_empty() {
            verdict.limitations.push("no write was refused; --url says where the app's API is".to_owned());
        }
        let goal = format!(
            "Audit, with several more runs for each input and each write under the same approval: {}",
            plan.goal
        );
        let first = Job { plan: led_by(watches(&urls), goal, plan, TAG), ..job.clone() };
        let (record, result) = suite.run(format!("{number} usual"), first).await?;
        if !is_green(plan, &result) {
            return Err(not_green("it is not green as it is", result, &urls, verdict));
        }
        let approved = Some(approved_by_the_operator(&record.decisions)?);
        let job = Job { plan: Plan { platform: result.platform, ..plan.clone() }, approved, ..job.clone() };

        let wanted = inputs_to_prove(plan);
        let led_paths = Vec::from_iter(record.spec.outline().into_iter().skip(urls.len()).map(|(path, _)| path));
        let has_run = |at: usize| {
            result.steps.iter().any(|own| own.status == StepStatus::Executed && Some(&own.path()) == led_paths.get(at))
        };
        let steps = plan.outline().into_iter().zip(places).enumerate();
        let inputs = steps.filter(|(at, ((path, _), _))| wanted.contains(path) && has_run(*at));
        let mut trials =
            Vec::from_iter(inputs.map(|(at, ((path, step), place))| Trial::without(at, path, step, place.clone())));
        let usual = Seen::of(&suite.client, result).await?;
        trials.extend(Trial::refusals(plan, &usual.writes));
        if trials.len() > self.max_trials {
            let message = format!(
                "it has {} inputs and writes, and the limit is {} (sweep.max_trials)",
                trials.len(),
                self.max_trials
            );
            return Err(bad_input(message));
        }
        if !trials.is_empty() {
            Auditor { suite, number, job, urls, led_paths, usual }.try_all(&trials, verdict).await?;
        }
        if verdict.caught == 0 && verdict.weaknesses.is_empty() {
            verdict.own_exit_code = Some(3);
            let message = "no input could be left out and no write refused, so nothing shows that it can fail";
            return Err(Error::new(Code::VerificationFailed, message));
        }
        Ok(())
    }
}

impl Auditor<'_> {
    async fn try_all(&self, trials: &[Trial], verdict: &mut Verdict) -> Result<(), Error> {
        // Runs that reset a server would spoil each other.
        let mut is_alone = self.job.plan.all_steps().any(Step::sends_requests);
        let mut results = self.round(trials, is_alone).await?;
        // Red says something of a change only if the plan is still green without it, beside the others or after them.
        let mut control = results.pop().expect("a round ends with the plan as it is")?;
        if !is_alone && !is_green(&self.job.plan, &control) {
            control = self.result(self.add("again", "first alone", None, &self.job.plan).await?).await?;
            if is_green(&self.job.plan, &control) {
                (is_alone, results) = (true, self.round(trials, true).await?);
                control = results.pop().expect("a round ends with the plan as it is")?;
            }
        }
        if !is_green(&self.job.plan, &control) {
            return Err(not_green("it does not pass a second time", control, &self.urls, verdict)
                .hint("reset the server in `setup`, or make its data with `unique()`"));
        }
        let mut untold = None;
        for (trial, result) in trials.iter().zip(results) {
            let weighed = match result {
                Ok(result) => self.weigh(trial, result, is_alone, verdict).await,
                Err(error) => Err(error),
            };
            let said = weighed.unwrap_or_else(|error| {
                untold.get_or_insert(Error { message: format!("{trial}: {error}"), details: None, ..error });
                "no result"
            });
            self.suite.say(format!("{}, {trial}: {said}", verdict.name)).await;
        }
        untold.map_or(Ok(()), Err)
    }

    /// The result under each change, and last that of the plan as it is.
    async fn round(&self, trials: &[Trial], is_alone: bool) -> Result<Vec<Result<TaskResult, Error>>, Error> {
        let (mut places, mut results) = (Vec::new(), Vec::new());
        for trial in trials.iter().map(Some).chain([None]) {
            let about = trial.map_or("again".to_owned(), Trial::to_string);
            places.push(self.add(about, if is_alone { "alone" } else { "" }, trial, &self.job.plan).await?);
            if is_alone {
                results.push(self.result(places.remove(0)).await);
            }
        }
        for place in places {
            results.push(self.result(place).await);
        }
        Ok(results)
    }

    async fn weigh(
        &self,
        trial: &Trial,
        mut result: TaskResult,
        ran_alone: bool,
        verdict: &mut Verdict,
    ) -> Result<&'static str, Error> {
        let plan = &self.job.plan;
        // A run beside it may have done on the server what this one left out.
        if is_green(plan, &result) && !ran_alone {
            result = self.result(self.add(trial, "alone", Some(trial), plan).await?).await?;
        }
        if !is_green(plan, &result) {
            verdict.caught += 1;
            return Ok("red");
        }
        let changed = Seen::of(&self.suite.client, result).await?;
        if let Some(why) = trial.why_void(&changed) {
            verdict.limitations.push(format!("{trial}: {why}"));
            return Ok("not applied");
        }
        let (usual, own) = (self.usual.final_screen(&changed), changed.final_screen(&self.usual));
        let suggestion = self.suggest(trial, &changed).await;
        let found = suggestion.as_ref().ok().cloned().flatten();
        verdict.weaknesses.push(Weakness { trial: trial.clone(), usual, changed: own, suggestion: found });
        suggestion.map(|_| "still green")
    }

    async fn suggest(&self, trial: &Trial, changed: &Seen) -> Result<Option<Suggestion>, Error> {
        let plan = &self.job.plan;
        for (rank, offer) in suggest::offers(plan, trial, &self.led_paths, &self.usual, changed).into_iter().enumerate()
        {
            let (stricter, at) = offer.added_to(plan);
            let as_it_is = self.result(self.add(trial, &format!("{rank} usual"), None, &stricter).await?).await?;
            if !is_green(plan, &as_it_is) {
                continue;
            }
            let moved = trial.moved_to(at);
            let under_it =
                self.result(self.add(trial, &format!("{rank} changed"), Some(&moved), &stricter).await?).await?;
            if under_it.status == Status::Failed {
                return Ok(Some(offer.written(plan)));
            }
        }
        Ok(None)
    }

    /// Queues a run. `about` and `stage` make its key.
    async fn add(&self, about: impl Display, stage: &str, change: Option<&Trial>, plan: &Plan) -> Result<usize, Error> {
        let (mut plan, mut leading) = (plan.clone(), Vec::from_iter(watches(&self.urls)));
        leading.extend(change.and_then(|change| change.make(&mut plan)));
        let goal = change.map_or_else(
            || format!("{}, with nothing left out", plan.goal),
            |change| format!("{}, {change}", plan.goal),
        );
        let job = Job { plan: led_by(leading, goal, &plan, TAG), ..self.job.clone() };
        self.suite.add(format!("{} {about} {stage}", self.number), job).await
    }

    /// A run that the lab could not finish, or that policy stopped, says nothing of the plan.
    async fn result(&self, place: usize) -> Result<TaskResult, Error> {
        let (_, result) = self.suite.end_of(place, |_| {}).await?;
        match (result.status, &result.error) {
            (Status::Inconclusive | Status::Cancelled | Status::Blocked, Some(error)) => Err(error.clone()),
            _ => Ok(result),
        }
    }
}

fn not_green(what: &str, result: TaskResult, urls: &[String], verdict: &mut Verdict) -> Error {
    verdict.own_exit_code = Some(result.exit_code());
    let led = match urls.len() {
        0 => String::new(),
        count => format!(
            ", where {count} more step{} first, to watch requests",
            if count == 1 { " comes" } else { "s come" }
        ),
    };
    let message = format!("{what}, in task {:.8}{led}: {}", result.task_id, result.summary);
    Error { message, details: None, ..result.error.unwrap_or_else(|| Error::new(Code::VerificationFailed, "")) }
}

/// A flow is green when Maestro would pass it.
fn is_green(plan: &Plan, result: &TaskResult) -> bool {
    result.verified || (plan.flow.is_some() && result.status == Status::Completed)
}

const TAG: &str = "audit";
