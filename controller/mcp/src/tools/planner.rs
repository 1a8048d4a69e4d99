//! `plan_task`: a goal for the operator's own language model to reach, as an ordinary task.

use std::sync::Arc;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use tapproof_client::api::Submission;
use tapproof_plan::{Step, secret::Secrets};
use tapproof_planner::{Consent, Offer, Operator, Planner, PlannerSettings, Proposal};
use tapproof_protocol::planning::CriteriaSource;
use tapproof_types::device::Platform;

use crate::{
    arguments::{Arguments, Object},
    call::{Answer, Call, bad_argument, reply},
    common_arguments::{Screenshot, Wait},
    follow::{Role, follow},
    plans::{Draft, secrets_named},
    tool::Tool,
};

pub(crate) fn tools() -> Vec<Tool> {
    vec![
        Tool::acting(
            "plan_task",
            "Have the operator's own language model reach a goal, one checked step at a time. success_criteria are fixed \
        before its first action, and only they decide `verified`. Answers as run_task does; a verified result has a \
        `plan` that replays with no model. If you know the steps, run_task is quicker.",
            |call, arguments| Box::pin(plan(call, arguments)),
        )
        .passes_on::<GoalKeys>()
        .takes::<PlanTask>()
        .takes::<Wait>()
        .takes::<Screenshot>(),
    ]
}

#[derive(JsonSchema)]
#[expect(dead_code, reason = "the plan loader reads them")]
struct GoalKeys {
    /// What to do, in words
    goal: String,
    /// A package name, bundle id or URL
    app_id: String,
    /// As in run_task; needed unless dry_run
    success_criteria: Option<Vec<Object>>,
    /// ID or NODE/ID; else the one you hold
    device_id: Option<String>,
    #[schemars(extend("enum" = Platform::WORDS))]
    platform: Option<String>,
    /// Your own, run before the model's; else launch_app
    steps: Option<Vec<Object>>,
    /// Other apps or origins in which it may act
    also_apps: Option<Vec<String>>,
    /// Selectors of what to hide from the model and the evidence
    redact: Option<Vec<Object>>,
    /// Verify even if the criteria held before the model's steps
    allow_unchanged: Option<bool>,
    /// Also read pixels; proves no absence
    vision: Option<bool>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
struct PlanTask {
    /// Secrets that it may type unseen: NAME, into password fields, or NAME=SELECTOR
    secrets: Vec<String>,
    /// Only propose criteria, if none is given, and the first step
    dry_run: bool,
    /// At most the operator's limit
    max_steps: Option<usize>,
    /// At most the operator's limit
    max_tokens: Option<u64>,
    /// Unique to this task; a repeat returns it rather than acting again
    idempotency_key: Option<String>,
}

/// The assistant follows the task itself, and policy is the only gate.
struct Nobody;

impl Operator for Nobody {
    fn tell(&self, _: &str) {}

    fn consent(&self, _: &Step) -> Consent {
        Consent::Yes
    }
}

/// No argument names a server, a model or a key: those are the operator's.
async fn plan(call: &Call<'_>, arguments: &Arguments) -> Answer {
    let (server, asked) = (call.server, arguments.read::<PlanTask>()?);
    let mut settings: PlannerSettings = server.config.section("planner")?;
    settings.max_steps = settings.max_steps.min(asked.max_steps.unwrap_or(usize::MAX));
    settings.max_tokens = settings.max_tokens.min(asked.max_tokens.unwrap_or(u64::MAX));
    let mut loaded = Draft::of_goal(arguments).load(server).await?;
    let mut plan = loaded.plans.swap_remove(0);
    let listed = asked.secrets.iter().map(|text| Offer::parse("secrets", text)).collect::<Result<_, _>>()?;
    let offers = Planner::offers(&plan, listed);
    let names = offers.iter().map(|offer| offer.name.clone()).chain(Secrets::needed_by(&plan));
    let secrets = secrets_named(names, &server.settings)?;
    let mut planner = Planner::new(server.client.clone(), settings, secrets, Arc::new(Nobody))?.offering(offers);

    if asked.dry_run {
        if plan.success_criteria.is_empty() {
            plan.success_criteria = planner.propose_criteria(&plan, Some(&call.session)).await?.proposed;
        }
        let Proposal { proposed: step, reason } = planner.propose_step(&plan, Some(&call.session)).await?;
        return Ok(
            reply(json!({"success_criteria": plan.success_criteria, "step": step, "reason": reason}), None).into()
        );
    }
    if plan.success_criteria.is_empty() {
        return Err(bad_argument("plan_task needs `success_criteria` before it acts")
            .hint("call it with dry_run to have some proposed, then pass those that you accept"));
    }
    // It never waits for approval: a person would be approving steps that nobody has seen yet.
    let submission = Submission {
        builds: loaded.files.builds_of(&plan),
        plan,
        idempotency_key: asked.idempotency_key,
        caller: call.caller.clone(),
        session: Some(server.hold_for(&call.session)),
        ..Submission::default()
    };
    // One at a time, so that of two calls with one key only the first steers.
    let starting = server.starting.lock().await;
    let began = Timestamp::now();
    let record = planner.start(submission, CriteriaSource::Given).await?;
    drop(starting);
    if record.created_at < began {
        return follow(call, arguments, record, Role::Repeater).await;
    }
    // It outlives this call, and ends with its task or the server. Should it fail, the daemon misses it and ends the task.
    let (started, client, leaving) = (record.clone(), server.client.clone(), server.leaving.clone());
    server.background.spawn(async move {
        if leaving.run_until_cancelled(planner.steer(&started)).await.is_none() {
            let _ = client.cancel(&started.task_id).await;
        }
    });
    follow(call, arguments, record, Role::Submitter).await
}
