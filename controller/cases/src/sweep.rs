//! A sweep: one plan, run once to see its traffic and then once for each field and each change that fits it.
//!
//! Every run is an ordinary task. `fields` says what to try, and `outcome` what a run showed.

mod fields;
mod outcome;

use std::path::PathBuf;

use futures_util::future;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tapproof_client::suite::{Generation, Job, approved_by_the_operator};
use tapproof_plan::Plan;
use tapproof_protocol::task::TaskResult;
use tapproof_types::{
    error::{Code, Error},
    ids::TaskId,
    status::Status,
};

use self::outcome::Usual;
pub use self::{
    fields::{Narrowing, Trial},
    outcome::{Outcome, Verdict},
};
use crate::{
    bad_input,
    variant::{StepScreen, led_by, step_screens, urls_to_watch, watches},
};

/// The `[sweep]` section of the settings.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SweepSettings {
    pub max_trials: usize,
}

/// The input of its suite.
#[derive(Serialize, Deserialize)]
pub struct Sweep {
    pub job: Job,
    pub narrowing: Narrowing,
    pub max_trials: usize,
    pub only_lists: bool,
    /// Where whoever reads its conclusion saves the reproductions.
    pub folder: PathBuf,
}

/// The conclusion of its suite.
#[derive(Serialize, Deserialize)]
pub struct Swept {
    /// The run with nothing changed.
    pub task_id: TaskId,
    pub trials: Vec<Trial>,
    /// Traffic that cannot be swept, and why.
    pub limitations: Vec<String>,
    /// Of the trials that ran, in their order. `None` if they were only listed.
    pub outcomes: Option<Vec<Outcome>>,
    pub folder: PathBuf,
}

impl Sweep {
    /// Whatever can be refused without a device.
    pub fn check(&self) -> Result<(), Error> {
        let plan = &self.job.plan;
        if !plan.devices.is_empty() {
            return Err(Error::new(Code::UnsupportedAction, "a plan across devices cannot be swept"));
        }
        if plan.checks_on(None).next().is_none() {
            return Err(bad_input("the plan has no criterion, so nothing says when its page has loaded")
                .hint("add one, such as `success_criteria: [text_present: Checkout]`"));
        }
        if urls_to_watch(plan, &self.narrowing.urls).is_empty() {
            return Err(bad_input("a sweep of an app needs to know where its API is").hint("add --url api.example.com"));
        }
        Ok(())
    }

    /// The trials that the traffic of the run with nothing changed calls for, and the traffic that cannot be swept.
    async fn survey(&self, suite: &Generation, result: &TaskResult) -> Result<(Vec<Trial>, Vec<String>), Error> {
        if result.status != Status::Completed {
            let error = result.error.clone().unwrap_or_else(|| Error::new(Code::Internal, ""));
            let message =
                format!("with nothing changed, task {} is {}: {}", result.task_id, result.status, result.summary);
            return Err(Error { message, ..error });
        }
        let mut survey = fields::Survey::new(&self.narrowing)?;
        for exchange in &result.exchanges {
            let body = exchange.body.as_ref().map(|body| suite.client.evidence(&result.task_id, body.digest.as_str()));
            let body = future::OptionFuture::from(body).await.transpose()?;
            survey.add(exchange, body.and_then(|body| serde_json::from_slice(&body.bytes).ok()).as_ref());
        }
        survey.finish()
    }
}

pub(crate) async fn generate(suite: &Generation) -> Result<Value, Error> {
    let sweep: Sweep = suite.input()?;
    let (plan, most) = (&sweep.job.plan, sweep.max_trials);
    let urls = urls_to_watch(plan, &sweep.narrowing.urls);
    let goal = format!("Sweep, with up to {most} more runs under the same approval: {}", plan.goal);
    let first = Job { plan: led_by(watches(&urls), goal, plan, TAG), ..sweep.job.clone() };
    let (record, result) = suite.run("survey".to_owned(), first).await?;
    let (trials, mut limitations) = sweep.survey(suite, &result).await?;
    if sweep.narrowing.urls.is_empty() && urls != ["*"] {
        limitations.push(format!("only requests to {} were watched; --url names others", urls.join(" and ")));
    }
    let approved = Some(approved_by_the_operator(&record.decisions)?);
    let outcomes = match trials.len() {
        _ if sweep.only_lists => None,
        count if count > most => {
            return Err(bad_input(format!("the sweep needs {count} runs, and the limit is {most} (sweep.max_trials)"))
                .hint("--list shows them; narrow it with --url, --field, --skip or --change, or raise --max-trials"));
        }
        _ => {
            // A trial has one step where the first run has its watches.
            let as_in_a_trial =
                |own: StepScreen| StepScreen { after_steps: (own.after_steps + 1).saturating_sub(urls.len()), ..own };
            let screens = Vec::from_iter(step_screens(&suite.client, &result).await?.into_iter().map(as_in_a_trial));
            let job = Job { plan: Plan { platform: result.platform, ..plan.clone() }, approved, ..sweep.job.clone() };
            Some(try_all(suite, &job, &trials, &Usual::of(&screens)).await?)
        }
    };
    Ok(json!(Swept { task_id: result.task_id, trials, limitations, outcomes, folder: sweep.folder }))
}

/// The suite spreads them over the devices that are free.
async fn try_all(suite: &Generation, job: &Job, trials: &[Trial], usual: &Usual) -> Result<Vec<Outcome>, Error> {
    let mut places = Vec::new();
    for (number, trial) in trials.iter().enumerate() {
        places.push(suite.add(number.to_string(), Job { plan: trial.plan(&job.plan), ..job.clone() }).await?);
    }
    let mut outcomes = Vec::new();
    for (trial, place) in trials.iter().zip(places) {
        let read = async {
            let (_, result) = suite.end_of(place, |_| {}).await?;
            Ok(Outcome::of(trial, &trial.plan(&job.plan), &result, &step_screens(&suite.client, &result).await?, usual))
        };
        let outcome = match read.await {
            Err(Error { code: Code::Cancelled, .. }) => continue,
            read => read.unwrap_or_else(|error| Outcome::lost(trial, &error)),
        };
        suite.say(format!("{}/{} {trial}: {}", outcomes.len() + 1, trials.len(), outcome.verdict.as_str())).await;
        outcomes.push(outcome);
    }
    Ok(outcomes)
}

const TAG: &str = "sweep";
