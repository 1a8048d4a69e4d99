//! `plan_task`: a goal for the operator's own language model to reach, as an ordinary task.

use std::sync::Arc;

use jiff::Timestamp;
use serde_json::json;
use tapproof_engine::api::Submission;
use tapproof_model::{device::Platform, plan::Step, planning::CriteriaSource, secret::Secrets};
use tapproof_planner::{Consent, Offer, Operator, Planner, PlannerSettings, Proposal};

use crate::{
    arguments::{
        Arguments,
        Kind::{Flag, List, Map, Text, Whole, Word},
        Parameter,
    },
    call::{Answer, Call, bad_argument, reply},
    catalog::Tool,
    follow::{Role, follow},
    plans::{Draft, secrets_named},
};

pub(crate) static TOOLS: [Tool; 1] = [Tool {
    name: "plan_task",
    acts: true,
    run: |call, arguments| Box::pin(plan(call, arguments)),
    about: "Have the operator's own language model reach a goal, one checked step at a time. success_criteria are fixed \
        before its first action, and only they decide `verified`. Answers as run_task does; a verified result has a \
        `plan` that replays with no model. If you know the steps, run_task is quicker.",
    parameters: &[&[
        Parameter::of_plan("goal", Text, "What to do, in words").required(),
        Parameter::of_plan("app_id", Text, "A package name, bundle id or URL").required(),
        Parameter::of_plan("success_criteria", List(&Map), "As in run_task; needed unless dry_run"),
        Parameter::of_plan("device_id", Text, "ID or NODE/ID; else the one you hold"),
        Parameter::of_plan("platform", Word(Platform::WORDS), ""),
        Parameter::of_plan("steps", List(&Map), "Your own, run before the model's; else launch_app"),
        Parameter::of_plan("also_apps", List(&Text), "Other apps or origins in which it may act"),
        Parameter::of_plan("redact", List(&Map), "Selectors of what to hide from the model and the evidence"),
        Parameter::of_plan("allow_unchanged", Flag, "Verify even if the criteria held before the model's steps"),
        Parameter::of_plan("vision", Flag, "Also read pixels; proves no absence"),
        Parameter::new(
            "secrets",
            List(&Text),
            "Secrets that it may type unseen: NAME, into password fields, or NAME=SELECTOR",
        ),
        Parameter::new("dry_run", Flag, "Only propose criteria, if none is given, and the first step"),
        Parameter::new("max_steps", Whole, "At most the operator's limit"),
        Parameter::new("max_tokens", Whole, "At most the operator's limit"),
        Parameter::new("wait_ms", Whole, "How long to wait for the verdict; 20000"),
        Parameter::new("idempotency_key", Text, "Unique to this task; a repeat returns it rather than acting again"),
        Parameter::new("include_screenshot", Flag, ""),
    ]],
}];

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
    let server = call.server;
    let mut settings: PlannerSettings = server.config.section("planner")?;
    settings.max_steps = settings.max_steps.min(arguments.count("max_steps").unwrap_or(usize::MAX));
    settings.max_tokens = settings.max_tokens.min(arguments.count("max_tokens").map_or(u64::MAX, |most| most as u64));
    let loaded = Draft::of_goal(arguments).load(server).await?;
    let mut plan = loaded.plan;
    let listed = arguments.get("secrets").and_then(|names| names.as_array()).into_iter().flatten();
    let listed = listed.map(|name| name.as_str().map_or_else(|| name.to_string(), str::to_owned));
    let listed = listed.map(|text| Offer::parse("secrets", &text)).collect::<Result<_, _>>()?;
    let offers = Planner::offers(&plan, listed);
    let names = offers.iter().map(|offer| offer.name.clone()).chain(Secrets::needed_by(&plan));
    let secrets = secrets_named(names, &server.settings)?;
    let mut planner = Planner::new(server.client.clone(), settings, secrets, Arc::new(Nobody))?.offering(offers);

    if arguments.flag("dry_run") {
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
        idempotency_key: arguments.text("idempotency_key").map(str::to_owned),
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
