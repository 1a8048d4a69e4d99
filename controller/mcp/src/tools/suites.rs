//! The tools that start a suite of plan files, and read its summary.

use std::{path::PathBuf, time::Duration};

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use tapproof_client::suite::{Job, JobResult, NewSuite, SuiteKind, SuiteOrder, SuiteUpdate, SuiteWatch, Terms};
use tapproof_loader::{
    Options,
    files::LocalFiles,
    search::{Loaded, Loader, Reading, title_of},
};
use tapproof_plan::{secret::Secrets, template};
use tapproof_store::report::{Outcome, shared_causes};
use tapproof_types::{error::Error, status::Status};
use tokio::time::timeout_at;

use crate::{
    arguments::{Arguments, Object},
    call::{Answer, Call, bad_argument, blocking, reply, terse},
    common_arguments::{Wait, WhichDevice},
    plans::secrets_named,
    verdict::pending,
};

#[derive(Deserialize, JsonSchema)]
pub(crate) struct RunSuite {
    /// Plan or Maestro flow files, or folders of them
    paths: Vec<PathBuf>,
    /// Only plans with one of these
    #[serde(default)]
    tags: Vec<String>,
    /// Values for ${name}
    #[serde(default)]
    #[schemars(with = "Object")]
    vars: serde_json::Map<String, Value>,
    /// A repeat finds the first one's tasks and does not act
    idempotency_key: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct WhichSuite {
    /// From run_suite, or `latest`
    suite_id: String,
}

pub(crate) async fn run(call: &Call<'_>, arguments: &Arguments) -> Answer {
    let (server, RunSuite { paths, tags, vars, idempotency_key }) = (call.server, arguments.read()?);
    let (device, settings) = (arguments.read::<WhichDevice>()?.request(), server.settings.clone());
    if paths.is_empty() {
        return Err(bad_argument("paths: it names no file or folder"));
    }
    let options = Options {
        vars: vars.into_iter().filter_map(|(name, value)| Some((name, template::text_of(&value)?))).collect(),
        secrets: Vec::from_iter(settings.secrets.iter().cloned()),
        limits: server.limits,
        platform: device.platform,
        device: device.device_id,
        ..Options::default()
    };
    let has_key = idempotency_key.is_some();
    // `approved` stays empty: whatever needs approval waits for a person. A device that the session holds is its to use.
    let session = Some(tapproof_client::api::Session { hold_ms: 0, ..server.hold_for(&call.session) });
    let terms =
        Terms { caller: call.caller.clone(), wait_for_approval: true, idempotency_key, session, ..Terms::default() };
    // The loader has the builds that were packed, and so must last until the suite has been started.
    let (suite, _loader) = blocking(move || {
        let files = LocalFiles::within(&options.limits, &settings.folders).max_build_bytes(settings.max_build_bytes);
        let loader = Loader::new(options, tags, files);
        let plans = loader.load_paths(&paths)?;
        let builds = loader.builds_of(&plans);
        let job = |Loaded { source, is_row, reading }| match reading {
            Reading::One(plan) => Ok(Job { is_row, ..Job::new(*plan, source) }),
            Reading::ByPlatform { undecided, .. } => Err(undecided.hint("give `platform`")),
        };
        let jobs: Vec<Job> = plans.into_iter().map(job).collect::<Result<_, _>>()?;
        let secrets = secrets_named(jobs.iter().flat_map(|job| Secrets::needed_by(&job.plan)), &settings)?;
        let order = SuiteOrder { title: title_of(&paths, None), terms, ..SuiteOrder::default() };
        Ok((NewSuite { jobs, secrets, builds, ..NewSuite::new(order) }, loader))
    })
    .await?;
    let suite_id = suite.suite_id.clone();
    let secrets = server.client.start_suite(&server.home.suites(), suite).await?;
    let wait = arguments.read::<Wait>()?.or(server.settings.wait, &server.settings);
    tokio::select! {
        answer = summary(call, suite_id.as_str(), secrets, wait) => answer,
        () = call.cancelled(has_key) => {
            server.client.cancel_suite(&suite_id).await?;
            Err(bad_argument(format!("suite {suite_id} was called off")))
        }
    }
}

pub(crate) async fn get(call: &Call<'_>, arguments: &Arguments) -> Answer {
    let wait = arguments.read::<Wait>()?.or(Duration::ZERO, &call.server.settings);
    summary(call, &arguments.read::<WhichSuite>()?.suite_id, Secrets::default(), wait).await
}

/// A daemon that has restarted gets these secrets again, and any that are offered to assistants.
pub(super) async fn watch(call: &Call<'_>, suite: &str, secrets: Secrets) -> Result<SuiteWatch, Error> {
    let (client, settings) = (&call.server.client, call.server.settings.clone());
    let secret = move |name: &str| {
        let offered = secrets_named([name.to_owned()], &settings).unwrap_or_default();
        secrets.get(name).or(offered.get(name)).map(str::to_owned)
    };
    client.watch_suite(&client.suite(suite).await?.suite_id, secret).await
}

/// A question about approval ends the wait: nobody knows of it until the assistant passes it on.
async fn summary(call: &Call<'_>, suite: &str, secrets: Secrets, wait: Duration) -> Answer {
    let (mut watch, deadline) = (watch(call, suite, secrets).await?, call.deadline(wait));
    while let Ok(update) = timeout_at(deadline, watch.next()).await {
        match update? {
            Some(SuiteUpdate::Ended { number, name, outcome, .. }) => {
                call.tell_progress(number.try_into().unwrap_or(u32::MAX), format!("{}: {name}", outcome.label())).await;
            }
            Some(SuiteUpdate::Asking { task_id, .. }) => {
                if call.server.client.task(task_id.as_str()).await?.status == Status::AwaitingApproval {
                    break;
                }
            }
            Some(SuiteUpdate::Started { .. } | SuiteUpdate::Said(_)) => {}
            None => break,
        }
    }
    let suite = watch.summary;
    let keep = |own: JobResult| {
        let asking = own.entry.record().filter(|record| record.status == Status::AwaitingApproval).map(pending);
        (own.entry.line.outcome != Outcome::Verified).then_some((own.entry.line, asking))
    };
    let mut others =
        Vec::from_iter(call.server.client.suite_results(&suite.suite_id, keep).await?.into_iter().flatten());
    let is_over = suite.finished_at.is_some();
    // The tasks of the other kinds are changed on purpose, and do not speak for their suite.
    let verified = is_over
        && suite.kind == SuiteKind::Plans
        && suite.total > 0
        && others.iter().all(|(line, _)| line.outcome.passed());
    others.retain(|(line, asking)| asking.is_some() || line.outcome != Outcome::Unfinished);
    others.sort_by_key(|(line, asking)| (asking.is_none(), line.outcome));
    let causes = shared_causes(others.iter().map(|(line, _)| line)).into_iter().take(MOST_LISTED);
    let causes =
        causes.map(|(cause, lines)| json!({"plans": lines.len(), "points_at": cause.points_at, "what": cause.what}));
    let listed = others.iter().take(MOST_LISTED).map(|(line, asking)| {
        let ended = || json!({"task_id": line.task_ids.last(), "outcome": line.outcome, "summary": line.summary});
        let mut own = asking.clone().unwrap_or_else(ended);
        (own["source"], own["goal"]) = (json!(line.source), json!(line.goal));
        terse(own)
    });
    let answer = json!({
        "suite_id": suite.suite_id, "status": if is_over { "finished" } else { "running" }, "verified": verified,
        "kind": (suite.kind != SuiteKind::Plans).then_some(suite.kind), "cancelled": suite.cancelled.then_some(true),
        "plans": suite.total, "counts": suite.counts, "causes": Value::from_iter(causes),
        "need_attention": Value::from_iter(listed), "not_listed": others.len().checked_sub(MOST_LISTED).filter(|more| *more > 0),
        "lacks_secrets": suite.lacks_secrets,
        "next": (!is_over).then_some("call get_suite with this suite_id and wait_ms"),
    });
    Ok(reply(terse(answer), None).into())
}

const MOST_LISTED: usize = 20;
