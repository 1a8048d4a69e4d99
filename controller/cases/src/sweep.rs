//! A sweep: one plan, run once to see its traffic and then once for each field and each change that fits it.
//!
//! Every run is an ordinary task. `fields` says what to try, and `outcome` what a run showed.

mod fields;
mod outcome;

use std::sync::Arc;

use futures_util::{StreamExt, future, stream};
use serde::Deserialize;
use tapproof_client::{
    Client,
    api::{Submission, TaskState},
};
use tapproof_plan::{Action, Plan, Step, traffic::Address};
use tapproof_protocol::{
    event::Fact,
    task::{TaskRecord, TaskResult},
};
use tapproof_screen::Screen;
use tapproof_types::{
    device::{DeviceStatus, Platform},
    error::{Code, Error},
    ids::{AppId, Digest, TaskId},
    status::Status,
};
use tokio_util::sync::CancellationToken;

use self::outcome::{StepScreen, Usual};
pub use self::{
    fields::{Narrowing, Trial},
    outcome::{Outcome, Verdict},
};
use crate::{approval::approved_by_the_operator, bad_input, case::literal, follow::follow};

/// The `[sweep]` section of the settings.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SweepSettings {
    pub max_trials: usize,
}

pub struct Sweep {
    pub client: Client,
    /// The plan, and the options with which each run is submitted.
    pub submission: Submission,
    pub narrowing: Narrowing,
    pub settings: SweepSettings,
    pub cancel: CancellationToken,
    /// Tells the operator what a run is waiting for.
    pub say: Arc<dyn Fn(&str) + Send + Sync>,
}

/// What the run with nothing changed showed.
pub struct Survey {
    pub task_id: TaskId,
    pub trials: Vec<Trial>,
    /// Traffic that cannot be swept, and why.
    pub limitations: Vec<String>,
    usual: Usual,
    /// With the platform that it ran on, and what the operator approved for it.
    submission: Submission,
}

impl Sweep {
    /// Runs the plan as it is, and lists the trials that its traffic calls for.
    pub async fn survey(&self) -> Result<Survey, Error> {
        let plan = &self.submission.plan;
        check(plan)?;
        let urls = self.urls()?;
        let watches = urls.iter().map(|url| Action::WatchTraffic { url: literal(url), method: None });
        let most = self.settings.max_trials;
        let goal = format!("Sweep, with up to {most} more runs under the same approval: {}", plan.goal);
        let (record, result) =
            self.run(Submission { plan: led_by(watches, goal, plan), ..self.submission.clone() }).await?;
        if result.status != Status::Completed {
            let error = result.error.unwrap_or_else(|| Error::new(Code::Internal, ""));
            let message =
                format!("with nothing changed, task {} is {}: {}", result.task_id, result.status, result.summary);
            return Err(Error { message, ..error });
        }
        let mut survey = fields::Survey::new(&self.narrowing)?;
        for exchange in &result.exchanges {
            let body = exchange.body.as_ref().map(|body| self.client.evidence(&result.task_id, body.digest.as_str()));
            let body = future::OptionFuture::from(body).await.transpose()?;
            survey.add(exchange, body.and_then(|body| serde_json::from_slice(&body.bytes).ok()).as_ref());
        }
        let (trials, mut limitations) = survey.finish()?;
        if self.narrowing.urls.is_empty() && urls != ["*"] {
            limitations.push(format!("only requests to {} were watched; --url names others", urls.join(" and ")));
        }
        let submission = Submission {
            plan: Plan { platform: result.platform, ..plan.clone() },
            approved: approved_by_the_operator(&record.decisions)?
                .iter()
                .chain(&self.submission.approved)
                .copied()
                .collect(),
            wait_for_approval: false,
            ..self.submission.clone()
        };
        // A trial has one step where this run has its watches.
        let as_in_a_trial =
            |own: StepScreen| StepScreen { after_steps: (own.after_steps + 1).saturating_sub(urls.len()), ..own };
        let usual = Usual::of(&self.step_screens(&result).await?.into_iter().map(as_in_a_trial).collect::<Vec<_>>());
        Ok(Survey { task_id: result.task_id, trials, limitations, usual, submission })
    }

    /// Runs the trials on the devices that are free, and gives each outcome to `note` as it comes.
    /// It starts no more once it is cancelled, or `note` fails.
    pub async fn try_all(
        &self,
        survey: &Survey,
        mut note: impl FnMut(Outcome) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let (count, most) = (survey.trials.len(), self.settings.max_trials);
        if count > most {
            return Err(bad_input(format!("the sweep needs {count} runs, and the limit is {most} (sweep.max_trials)"))
                .hint("--list shows them; narrow it with --url, --field, --skip or --change, or raise --max-trials"));
        }
        let (_, request) = survey.submission.plan.device_requests().swap_remove(0);
        let devices = self.client.matching(request).await?;
        let free = devices.iter().filter(|device| device.info.status == DeviceStatus::Ready).count();
        // The device of the first run may not have been given back yet.
        let at_once = devices.len().min(free + 1).max(1);
        let trials = stream::iter(&survey.trials).take_while(|_| future::ready(!self.cancel.is_cancelled()));
        let mut outcomes = trials.map(|trial| self.try_one(survey, trial)).buffer_unordered(at_once);
        let mut noted = Ok(());
        while let Some(outcome) = outcomes.next().await {
            noted = noted.and(note(outcome).inspect_err(|_| self.cancel.cancel()));
        }
        noted
    }

    async fn try_one(&self, survey: &Survey, trial: &Trial) -> Outcome {
        let plan = trial.plan(&survey.submission.plan);
        let attempt = async {
            let (_, result) = self.run(Submission { plan: plan.clone(), ..survey.submission.clone() }).await?;
            Ok(Outcome::of(trial, &plan, &result, &self.step_screens(&result).await?, &survey.usual))
        };
        attempt.await.unwrap_or_else(|error: Error| Outcome::lost(trial, &error))
    }

    async fn run(&self, submission: Submission) -> Result<(TaskRecord, TaskResult), Error> {
        let task_id = self.client.submit(submission).await?.task_id;
        let note = |state: TaskState| {
            if state.status == Status::AwaitingApproval {
                (self.say)(&format!("waiting for {}", state.waiting_for.unwrap_or_default()));
            }
        };
        follow(&self.client, &task_id, &self.cancel, note).await
    }

    /// The screen at which each step's wait ended, and the last of all. Those between may be half drawn.
    async fn step_screens(&self, result: &TaskResult) -> Result<Vec<StepScreen>, Error> {
        let (mut looks, mut done, mut has_acted) = (Vec::<(usize, Digest)>::new(), 0, false);
        let before_teardown = result.steps.partition_point(|step| !step.is_in_teardown());
        for event in self.client.events(&result.task_id).await? {
            match event.fact {
                Fact::StepStarted { index, .. } if index >= before_teardown => break,
                Fact::StepStarted { index, .. } => (done, has_acted) = (index, false),
                Fact::Verifying {} => (done, has_acted) = (before_teardown, false),
                Fact::Intent(_) => has_acted = true,
                Fact::Observed { screen, .. } => {
                    let after = done + usize::from(has_acted);
                    looks.pop_if(|(last, _)| *last == after);
                    looks.push((after, screen.digest));
                }
                _ => {}
            }
        }
        let mut step_screens = Vec::new();
        for (after_steps, digest) in looks {
            let content = self.client.evidence(&result.task_id, digest.as_str()).await?;
            let screen = serde_json::from_slice::<Screen>(&content.bytes)
                .map_err(|error| Error::new(Code::EvidenceUnavailable, format!("a screen cannot be read: {error}")))?;
            step_screens.push(StepScreen { after_steps, screen });
        }
        Ok(step_screens)
    }

    /// A phone carries other apps' traffic too, and a browser its own, so only what is named is watched. A web
    /// app names its site.
    fn urls(&self) -> Result<Vec<String>, Error> {
        let plan = &self.submission.plan;
        let origin = plan.app_id.as_ref().map(AppId::identity).unwrap_or_default();
        match Address::parse(&origin) {
            _ if !self.narrowing.urls.is_empty() => Ok(self.narrowing.urls.clone()),
            Some(address) => Ok(hosts_of_site(address.host)),
            None if plan.platform == Some(Platform::Mock) => Ok(vec!["*".to_owned()]),
            None => {
                Err(bad_input("a sweep of an app needs to know where its API is").hint("add --url api.example.com"))
            }
        }
    }
}

/// `www.shop.test` and `shop.test` each stand for all of `*.shop.test`.
fn hosts_of_site(host: &str) -> Vec<String> {
    let is_a_name = host.contains('.') && host.ends_with(char::is_alphabetic);
    let site =
        host.split_once('.').map(|(_, parent)| parent).filter(|parent| !is_public_suffix(parent)).unwrap_or(host);
    if is_a_name { vec![site.to_owned(), format!("*.{site}")] } else { vec![host.to_owned()] }
}

/// Whether the names under this one belong to strangers.
fn is_public_suffix(domain: &str) -> bool {
    psl::domain_str(&domain.to_ascii_lowercase()).is_none()
}

fn check(plan: &Plan) -> Result<(), Error> {
    if !plan.devices.is_empty() {
        return Err(Error::new(Code::UnsupportedAction, "a plan across devices cannot be swept"));
    }
    if plan.checks_on(None).next().is_none() {
        return Err(bad_input("the plan has no criterion, so nothing says when its page has loaded")
            .hint("add one, such as `success_criteria: [text_present: Checkout]`"));
    }
    Ok(())
}

/// The plan with these steps before its own.
fn led_by(actions: impl IntoIterator<Item = Action>, goal: String, plan: &Plan) -> Plan {
    let mut led = Plan { goal, ..plan.clone() };
    let first = if led.setup.is_empty() { &mut led.steps } else { &mut led.setup };
    first.splice(0..0, actions.into_iter().map(Step::from));
    led.budgets.max_steps = led.budgets.max_steps.max(led.all_steps().count());
    led.tags.insert("sweep".to_owned());
    led
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_web_app_names_its_site_and_an_address_only_itself() {
        assert_eq!(["shop.test", "www.shop.test"].map(hosts_of_site), [["shop.test", "*.shop.test"]; 2]);
        assert_eq!(["127.0.0.1", "localhost"].map(hosts_of_site), [["127.0.0.1"], ["localhost"]]);
    }

    #[test]
    fn a_site_does_not_stand_for_its_neighbours_under_a_shared_name() {
        assert_eq!(["shop.co.uk", "www.shop.co.uk"].map(hosts_of_site), [["shop.co.uk", "*.shop.co.uk"]; 2]);
        assert_eq!(hosts_of_site("shop.github.io"), ["shop.github.io", "*.shop.github.io"]);
        assert_eq!(hosts_of_site("x.azurestaticapps.net"), ["x.azurestaticapps.net", "*.x.azurestaticapps.net"]);
        assert_eq!(hosts_of_site("app.shop.de"), ["shop.de", "*.shop.de"]);
    }
}
