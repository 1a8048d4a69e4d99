//! `plan`: a goal in words, reached by a language model under the judge, and saved as an ordinary plan.

mod repair;
pub(super) mod terminal;

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use clap::Args;
use serde_json::json;
use tapproof_client::{
    Client,
    api::{Session, Submission},
};
use tapproof_loader::{Options, load_selector};
use tapproof_mcp::transcribe_alone;
use tapproof_plan::{policy::Risk, secret::Secrets};
use tapproof_planner::{Offer, Planner, PlannerSettings, Proposal, opening_steps};
use tapproof_protocol::{planning::CriteriaSource, task::TaskRecord};
use tapproof_screen::{selector::Selector, text::printable};
use tapproof_types::{device::Platform, error::Error};
use tokio_util::sync::CancellationToken;

use self::terminal::Terminal;
use super::{hold::SessionName, run::is_demo_app};
use crate::{
    answer::{Answer, bad_input, count, save, tell},
    context::Context,
    device_choice::DeviceChoice,
    plans::{PlanFlags, Reading, assignment},
    secrets::secrets_named,
    signals::Interrupts,
    suite,
    words::one_of,
};

#[derive(Args)]
pub(crate) struct Plan {
    /// What to do, in words
    #[arg(required_unless_present = "repair", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    goal: Option<String>,
    /// The app: a package name, a bundle id, a URL or a desktop app's name [default: the one in front]
    #[arg(long)]
    app: Option<String>,
    /// Text that must be on the screen at the end (repeatable)
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    assert_text: Vec<String>,
    /// A criterion in YAML or JSON (repeatable). With none, the model proposes some
    #[arg(long = "assert", value_name = "CRITERION", allow_hyphen_values = true)]
    criteria: Vec<String>,
    /// Accept the criteria that the model proposes, unread
    #[arg(long)]
    accept_criteria: bool,
    /// Verify even if the criteria held before the model's steps
    #[arg(long)]
    allow_unchanged: bool,
    /// Also read text from the screen's pixels, for a canvas or a game
    #[arg(long)]
    vision: bool,
    /// A step of your own in YAML or JSON, run before the model's and in place of the launch (repeatable)
    #[arg(long = "step", value_name = "STEP", allow_hyphen_values = true)]
    steps: Vec<String>,
    /// Another app or origin in which the model may act (repeatable)
    #[arg(long = "also-app", value_name = "APP")]
    also_apps: Vec<String>,
    /// A selector of what to hide from the model and mask in evidence (repeatable)
    #[arg(long, value_name = "SELECTOR")]
    redact: Vec<String>,
    /// Let the model type TAPPROOF_SECRET_NAME, which it never sees, into a password field or the one named (repeatable)
    #[arg(long = "secret", value_name = "NAME[=SELECTOR]")]
    secrets: Vec<String>,
    /// A value for ${NAME} in your steps and criteria, or in the plan to repair (repeatable)
    #[arg(long = "var", value_name = "NAME=VALUE", value_parser = assignment)]
    vars: Vec<(String, String)>,
    /// Ask before each of the model's steps
    #[arg(long)]
    confirm: bool,
    /// Only propose: the criteria if none is given, and the first step
    #[arg(long)]
    dry_run: bool,
    /// Approve this risk for every step of this run (repeatable)
    #[arg(long = "approve", value_name = "RISK", value_delimiter = ',', value_parser = one_of::<Risk>(Risk::WORDS))]
    approved: Vec<Risk>,
    /// Where to save the plan of a verified run [default: a new file in this folder, named after the goal]
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    session: SessionName,
    /// Propose a new selector for the step at which this task failed
    #[arg(long, value_name = "TASK", help_heading = "Repairing a plan")]
    #[arg(conflicts_with_all = ["goal", "app", "assert_text", "criteria", "steps", "output"])]
    repair: Option<String>,
    /// Write that change to the plan's file
    #[arg(long, requires = "repair", conflicts_with_all = ["goal", "dry_run"], help_heading = "Repairing a plan")]
    apply: bool,
    #[command(flatten)]
    model: ModelFlags,
    #[command(flatten)]
    device: DeviceChoice,
}

#[derive(Args)]
#[command(next_help_heading = "The model")]
struct ModelFlags {
    /// The server's wire format [default: that of the key that is set; openai with --url]
    #[arg(long, ignore_case = true, value_parser = ["anthropic", "openai"])]
    provider: Option<String>,
    /// The model's name on that server
    #[arg(long, value_name = "NAME")]
    model: Option<String>,
    /// The server, such as http://127.0.0.1:8080/v1
    #[arg(long)]
    url: Option<String>,
    /// The most steps that the model may take
    #[arg(long, value_name = "N")]
    max_steps: Option<usize>,
    /// The most tokens that it may use, in and out together
    #[arg(long, value_name = "N")]
    max_tokens: Option<u64>,
    /// How long the task may take once it has its device
    #[arg(long, value_name = "SECONDS")]
    timeout_secs: Option<u64>,
}

impl Plan {
    pub(crate) async fn run(self, context: &Context) -> Result<Answer, Error> {
        let settings = self.model.laid_over(context.settings.section("planner")?);
        if let Some(task) = &self.repair {
            let redact = self.redacted()?;
            return repair::run(task, &redact, self.vars, self.apply, settings, context).await;
        }
        let (_loader, mut submission) = self.submission(context)?;
        let listed = self.secrets.iter().map(|text| Offer::parse("--secret", text)).collect::<Result<_, _>>()?;
        let offers = Planner::offers(&submission.plan, listed);
        let names = offers.iter().map(|offer| offer.name.clone()).chain(Secrets::needed_by(&submission.plan));
        let (client, terminal) = (context.client(), Arc::new(Terminal { confirms: self.confirm }));
        let mut planner =
            Planner::new(client.clone(), settings, secrets_named(names)?, terminal.clone())?.offering(offers);
        let (plan, session) = (&mut submission.plan, Some(self.session.name.as_str()));

        let is_given = !plan.success_criteria.is_empty();
        if !is_given {
            let proposal = planner.propose_criteria(plan, session).await?;
            terminal.show_criteria(&proposal);
            plan.success_criteria = proposal.proposed;
        }
        if self.dry_run {
            let Proposal { proposed: step, reason } = planner.propose_step(plan, session).await?;
            let next = step.as_ref().map_or("none".to_owned(), ToString::to_string);
            let text = printable(&format!("first step: {next} ({reason})")) + "\nNothing was done.";
            return Ok(Answer::new(
                json!({"success_criteria": plan.success_criteria, "step": step, "reason": reason}),
                text,
            ));
        }
        let source = match (is_given, self.accept_criteria) {
            (true, _) => CriteriaSource::Given,
            (false, true) => CriteriaSource::Unreviewed,
            (false, false) => terminal.review(&plan.success_criteria).map(|()| CriteriaSource::Reviewed)?,
        };

        let started = planner.start(submission, source).await?;
        let interrupted = CancellationToken::new();
        let cancel = async {
            interrupted.cancelled().await;
            // It may have ended just now. Either way, the planner says how.
            let _ = client.cancel(&started.task_id).await;
            std::future::pending::<Result<TaskRecord, Error>>().await
        };
        let steer = async {
            tokio::select! {
                record = planner.steer(&started) => record,
                never = cancel => never,
            }
        };
        let record = Interrupts::catch()?.see_through(steer, &interrupted, tell).await?;
        self.answer(&client, record).await
    }

    fn redacted(&self) -> Result<Vec<Selector>, Error> {
        self.redact.iter().map(|text| load_selector("--redact", text).map_err(Error::from)).collect()
    }

    /// Builds that had to be packed last as long as the loader.
    fn submission(&self, context: &Context) -> Result<(tapproof_loader::search::Loader, Submission), Error> {
        let mut device = self.device.clone();
        if self.app.as_deref().is_some_and(is_demo_app) && device.device.is_none() {
            device.platform.get_or_insert(Platform::Mock);
        }
        let options = Options {
            goal: self.goal.clone(),
            app: self.app.clone(),
            steps: self.steps.clone(),
            criteria: self.criteria.clone(),
            assert_text: self.assert_text.clone(),
            ..Options::default()
        };
        let loader = PlanFlags::new(self.vars.clone(), device).loader(options, context)?;
        let loaded = loader.load_value(&json!({
            "steps": if self.steps.is_empty() { opening_steps(self.app.is_some()) } else { json!([]) },
            "also_apps": self.also_apps,
            "redact": self.redacted()?,
            "allow_unchanged": self.allow_unchanged,
            "vision": self.vision,
        }))?;
        let builds = loader.builds_of(std::slice::from_ref(&loaded));
        let plan = match loaded.reading {
            Reading::One(plan) => *plan,
            Reading::ByPlatform { undecided, .. } => return Err(undecided),
        };
        let session = Some(Session { name: self.session.name.clone(), hold_ms: 0 });
        let approved = BTreeSet::from_iter(self.approved.iter().copied());
        let caller = "cli".to_owned();
        Ok((
            loader,
            Submission { plan, builds, approved, session, caller, is_operators: true, ..Submission::default() },
        ))
    }

    async fn answer(&self, client: &Client, record: TaskRecord) -> Result<Answer, Error> {
        let (task_id, planning) = (record.task_id.clone(), record.planning.clone());
        let (mut json, mut text, exit_code) = suite::verdict_of(record);
        if let Some(planning) = &planning {
            text += &format!("\n  model: {}, {} tokens", count(planning.thoughts.len(), "call"), planning.tokens());
        }
        (json["planning"], json["plan_file"]) = (json!(planning), json!(null));
        if exit_code == 0 {
            let path = self.output.clone().unwrap_or_else(|| new_file(json["goal"].as_str().unwrap_or_default()));
            let unsaved = |error: Error| {
                bad_input(format!("task {task_id:.8} is verified, but its plan was not saved: {error}"))
                    .hint(format!("`tapproof report {task_id:.8} --format plan` prints it"))
            };
            save(&path, transcribe_alone(client, &task_id).await.map_err(unsaved)?.to_yaml().as_bytes())
                .map_err(unsaved)?;
            json["plan_file"] = json!(path.display().to_string());
            text += &format!(
                "\n  saved; to replay it with no model: tapproof run {}",
                printable(&path.display().to_string())
            );
        }
        Ok(Answer::new(json, text).exit_code(exit_code))
    }
}

impl ModelFlags {
    fn laid_over(&self, mut settings: PlannerSettings) -> PlannerSettings {
        let Self { provider, model, url, max_steps, max_tokens, timeout_secs } = self;
        settings.provider = provider.clone().unwrap_or(settings.provider);
        settings.model = model.clone().unwrap_or(settings.model);
        settings.url = url.clone().unwrap_or(settings.url);
        settings.max_steps = max_steps.unwrap_or(settings.max_steps);
        settings.max_tokens = max_tokens.unwrap_or(settings.max_tokens);
        settings.max_duration = timeout_secs.map_or(settings.max_duration, Duration::from_secs);
        settings
    }
}

/// `log-in-as-ada.yaml`, or with a number if that is taken.
fn new_file(goal: &str) -> PathBuf {
    let words = goal.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).take(6);
    let stem: String = words.collect::<Vec<_>>().join("-").to_lowercase().chars().take(48).collect();
    let stem = if stem.is_empty() { "plan" } else { &stem };
    let numbered = (2..u32::MAX).map(|number| format!("{stem}-{number}.yaml"));
    let is_free = |name: &String| Path::new(name).symlink_metadata().is_err();
    std::iter::once(format!("{stem}.yaml")).chain(numbered).find(is_free).unwrap_or_default().into()
}
