//! The tools that start, fetch and stop tasks.

use std::time::Duration;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use tapproof_client::api::{Session, Submission};
use tapproof_plan::{EvidenceLevel, Plan, policy::Risk};
use tapproof_types::{device::Platform, error::Code, status::Status};

use crate::{
    arguments::{Arguments, Object, TextOrSelector},
    call::{Answer, Call, reply, terse},
    common_arguments::WhichTask,
    follow::{Role, follow},
    omnipilot::OmniPilotArguments,
    plans::{Draft, Loaded},
    rows,
};

/// The keys of a plan that `run_task` and `click_and_assert` both take.
#[derive(JsonSchema)]
#[expect(dead_code, reason = "the plan loader reads them")]
pub(crate) struct TaskKeys {
    goal: Option<String>,
    /// ID or NODE/ID; else the one you hold
    device_id: Option<String>,
    /// mock is a simulation, used only when named
    #[schemars(extend("enum" = Platform::WORDS))]
    platform: Option<String>,
    /// A package name, bundle id or URL; else the app in front
    app_id: Option<String>,
    /// For each wait; 10000
    timeout_ms: Option<u64>,
    /// Verify even if the criteria held before the last input
    allow_unchanged: Option<bool>,
    /// Also read pixels; proves no absence
    vision: Option<bool>,
    /// Asks the person to approve these; grants nothing
    #[schemars(extend("items" = {"type": "string", "enum": Risk::WORDS}))]
    approved_risks: Option<Vec<String>>,
}

/// The other keys of a plan.
#[derive(JsonSchema)]
#[expect(dead_code, reason = "the plan loader reads them")]
pub(crate) struct PlanKeys {
    steps: Option<Vec<Object>>,
    /// A Maestro flow or its file, in place of steps
    flow: Option<String>,
    /// What must hold together at the end
    success_criteria: Option<Vec<Object>>,
    /// Steps to run first
    setup: Option<Vec<Object>>,
    /// Steps to run last, even after a failure
    teardown: Option<Vec<Object>>,
    /// Rows of vars: one task for each
    data: Option<Vec<Object>>,
    /// Of the device
    labels: Option<Vec<String>>,
    /// For several: {NAME: {platform, device_id, app_id}}
    devices: Option<Object>,
    /// Other apps or origins on the way
    also_apps: Option<Vec<String>>,
    /// Web: phone, tablet, desktop or WxH
    viewport: Option<String>,
    dark_mode: Option<bool>,
    show_browser: Option<bool>,
    /// Banners to tap if they block a step
    dismiss: Option<Vec<Object>>,
    /// Selectors to mask
    redact: Option<Vec<Object>>,
    /// URL patterns that may fail or never end
    ignore_requests: Option<Vec<String>>,
    /// Parts of uncaught errors that do not matter
    ignore_errors: Option<Vec<String>>,
    /// Values for ${name}
    vars: Option<Object>,
    tags: Option<Vec<String>>,
    /// How long criteria must hold; 250
    stable_ms: Option<u64>,
    #[schemars(extend("enum" = EvidenceLevel::WORDS))]
    evidence: Option<String>,
    /// {max_steps: 200, max_duration_ms: 300000, max_retries: 1}
    budgets: Option<Object>,
}

#[derive(JsonSchema)]
#[expect(dead_code, reason = "the plan loader reads them")]
pub(crate) struct ClickKeys {
    /// A selector as in run_task: {text}, {id}, {ref}, ...
    target: Object,
    /// Texts that must all show
    all: Option<Vec<TextOrSelector>>,
    /// Texts of which one must show
    any: Option<Vec<TextOrSelector>>,
    /// Texts that must be gone
    absent: Option<Vec<TextOrSelector>>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Submit {
    /// A repeat returns the first task and does not act
    idempotency_key: Option<String>,
    /// Give the device back afterwards
    release: bool,
}

pub(crate) async fn run_task(call: &Call<'_>, arguments: &Arguments) -> Answer {
    run(call, arguments, Draft::of_run_task(arguments, arguments.read::<OmniPilotArguments>()?)).await
}

pub(crate) async fn run(call: &Call<'_>, arguments: &Arguments, draft: Draft) -> Answer {
    let (server, began) = (call.server, Timestamp::now());
    let Submit { idempotency_key, release } = arguments.read()?;
    let Loaded { mut plans, secrets, files } = draft.load(server).await?;
    let session = server.hold_for(&call.session);
    // `approved` stays empty: whatever needs approval waits for a person.
    let submission = |plan: Plan, idempotency_key| Submission {
        builds: files.builds_of(&plan),
        plan,
        secrets: secrets.clone(),
        wait_for_approval: true,
        idempotency_key,
        caller: call.caller.clone(),
        session: Some(Session { hold_ms: if release { 0 } else { session.hold_ms }, ..session.clone() }),
        ..Submission::default()
    };
    if plans.len() > 1 {
        let key_of = |row: usize| idempotency_key.as_ref().map(|key| format!("{key} row {row}"));
        let submissions = (1..).zip(plans).map(|(row, plan)| submission(plan, key_of(row))).collect();
        return rows::run(call, arguments, submissions).await;
    }
    let record = server.client.submit(submission(plans.swap_remove(0), idempotency_key)).await?;
    let role = if record.created_at < began { Role::Repeater } else { Role::Submitter };
    follow(call, arguments, record, role).await
}

pub(crate) async fn get(call: &Call<'_>, arguments: &Arguments) -> Answer {
    let record = call.server.client.task(&arguments.read::<WhichTask>()?.task_id).await?;
    follow(call, arguments, record, Role::Onlooker).await
}

/// `cancelled` is true only once the task has ended that way, which for a running one takes its node's word.
pub(crate) async fn cancel(call: &Call<'_>, arguments: &Arguments) -> Answer {
    let (client, task) = (&call.server.client, &arguments.read::<WhichTask>()?.task_id);
    let answer = match client.task(task).await {
        Err(unknown) if unknown.code == Code::InvalidRequest => {
            match client.suite(task).await.ok().filter(|suite| suite.suite_id.as_str() == task) {
                Some(suite) => {
                    client.cancel_suite(&suite.suite_id).await?;
                    let mut watch = client.watch_suite(&suite.suite_id, |_| None).await?;
                    let has_ended =
                        tokio::time::timeout(CONFIRMATION, watch.end()).await.is_ok_and(|ended| ended.is_ok());
                    json!({ "suite_id": task, "cancelled": has_ended && suite.finished_at.is_none(), "counts": watch.summary.counts })
                }
                None => json!({ "task_id": task, "cancelled": false, "summary": unknown.message }),
            }
        }
        Err(error) => return Err(error),
        Ok(mut record) => {
            let was_over = record.status.is_final();
            if !was_over {
                client.cancel(&record.task_id).await?;
                record = client.wait(&record.task_id, Some(CONFIRMATION)).await?;
            }
            let cancelled = !was_over && record.status == Status::Cancelled;
            let summary = record.result.map(|result| result.summary);
            json!({ "task_id": record.task_id, "cancelled": cancelled, "status": record.status, "summary": summary })
        }
    };
    Ok(reply(terse(answer), None).into())
}

const CONFIRMATION: Duration = Duration::from_secs(30);
