//! The tools that run cases on lanes and review them. A run goes on in the daemon after its call has answered.

use std::time::Duration;

use rmcp::model::ContentBlock;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use tapproof_cases::{
    case::Extraction,
    ledger::{Ledger, Review, Runs, Status},
    run::{AutodeviceArguments, Caller, Order},
    workspace::Workspace,
};
use tapproof_client::suite::Terms;
use tapproof_loader::files::LocalFiles;
use tapproof_plan::secret::Secrets;
use tapproof_protocol::routing::ProxyOrder;
use tapproof_screen::text::quote;
use tapproof_types::error::Error;
use tokio::time::{Instant, timeout};

use super::{
    cases,
    cases::{Source, WhichWorkspace},
    suites,
};
use crate::{
    arguments::{Arguments, Object},
    call::{Answer, Call, bad_argument, blocking, reply},
    common_arguments::Wait,
    picture, plans,
    size::Size,
    tool::Tool,
};

pub(crate) fn tools() -> Vec<Tool> {
    vec![
        Tool::acting(
            "run_cases",
            "Run response-test cases on one or more devices side by side (lanes). Each lane goes to the page, checks \
            it, changes the API's response, makes the page ask again and takes a screenshot. A case with criteria ends \
            `verified` or `failed`; one without is `pending_review` until submit_review. If `status` is `running` or \
            `awaiting_approval`, follow it with runtime_status: calling this again would start another run. \
            cancel_task on one of its `active_tasks` stops it.",
            |call, arguments| Box::pin(run(call, arguments)),
        )
        .takes::<Source>()
        .takes::<WhichWorkspace>()
        .passes_on::<Order>()
        .takes::<Wait>()
        .describing("wait_ms", "How long to wait for its end; 20000")
        .unlisted(Tool::passes_on::<AutodeviceArguments>),
        Tool::reading(
            "prepare_run",
            "Say what would keep run_cases from starting with these arguments: the cases, paths, workspace, devices \
            and proxy. It changes nothing.",
            |call, arguments| Box::pin(prepare(call, arguments)),
        )
        .takes::<Source>()
        .takes::<WhichWorkspace>()
        .passes_on::<Order>()
        .unlisted(Tool::passes_on::<AutodeviceArguments>),
        Tool::reading(
            "preflight",
            "Check that each lane has a free device whose traffic can be sent to the proxy. It changes nothing.",
            |call, arguments| Box::pin(preflight(call, arguments)),
        )
        .passes_on::<Order>()
        .only(&["targets", "devices", "app_id"])
        .unlisted(Tool::passes_on::<AutodeviceArguments>),
        Tool::reading(
            "runtime_status",
            "With session_id, how that run stands; with `id` too, that record and its screenshots (unmodified, then \
            changed), to review. With neither: the daemon, devices, proxies and latest runs.",
            |call, arguments| Box::pin(status(call, arguments)),
        )
        .takes::<RunStatus>()
        .takes::<Wait>()
        .describing("wait_ms", "How long to wait for the run's end; 0"),
        Tool::acting(
            "submit_review",
            "Decide records that are `pending_review`, after looking at their screenshots with runtime_status. A run \
            passed this way is `reviewed`, never `verified`. No review changes a verdict, a crash or an invalid record.",
            |call, arguments| Box::pin(review(call, arguments)),
        )
        .takes::<SubmitReview>(),
    ]
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
struct RunStatus {
    /// From run_cases, or `latest`
    session_id: Option<String>,
    /// A record, such as 2-android
    id: Option<String>,
    /// Cases to skip, for the next page
    offset: usize,
}

#[derive(Deserialize, JsonSchema)]
struct SubmitReview {
    /// From run_cases, or `latest`
    session_id: String,
    /// [{id, status: passed|failed|needs_check, review_note, reviewer}]
    #[schemars(with = "Vec<Object>")]
    reviews: Vec<Review>,
}

async fn run(call: &Call<'_>, arguments: &Arguments) -> Answer {
    let (server, caller, (workspace, file, order)) = (call.server, caller(call)?, read(call, arguments).await?);
    let wait = arguments.read::<Wait>()?.or(server.settings.wait, &server.settings);
    let (id, secrets) = order.start(&server.client, &server.home, &workspace, file, &caller).await?;
    let is_news = |ledger: &Ledger| ledger.status() != Status::Running;
    tokio::select! {
        ledger = follow(call, id.as_str(), secrets, wait, is_news) => Ok(reply(shown(call, &ledger?, 0), None).into()),
        () = call.cancelled(true) => {
            server.client.cancel_suite(&id).await?;
            Err(bad_argument(format!("run {id} was called off")))
        }
    }
}

async fn prepare(call: &Call<'_>, arguments: &Arguments) -> Answer {
    let (workspace, file, order) = read(call, arguments).await?;
    let rehearsal = order.rehearse(&call.server.client, &workspace, file, &caller(call)?).await?;
    Ok(reply(without_blanks(json!(rehearsal)), None).into())
}

async fn preflight(call: &Call<'_>, arguments: &Arguments) -> Answer {
    let order = order(call, arguments)?;
    Ok(reply(without_blanks(order.preflight(&call.server.client, &caller(call)?).await?), None).into())
}

async fn status(call: &Call<'_>, arguments: &Arguments) -> Answer {
    let (server, runs) = (call.server, Runs::of(&call.server.home));
    let RunStatus { session_id, id, offset } = arguments.read()?;
    let Some(run) = session_id.as_deref().or(id.as_ref().map(|_| "latest")) else {
        let client = &server.client;
        let (engine, devices, proxies) =
            tokio::try_join!(client.status(), client.devices(), client.proxy(None, ProxyOrder::Status))?;
        let latest = blocking(move || Ok(runs.latest(5))).await?;
        let answer = json!({
            "version": env!("CARGO_PKG_VERSION"), "queued": engine.queued, "running": engine.running,
            "awaiting_approval": engine.awaiting_approval, "leases": engine.leases, "devices": devices,
            "proxies": proxies, "runs": latest,
        });
        return Ok(reply(without_blanks(answer), None).into());
    };
    let wait = arguments.read::<Wait>()?.or(Duration::ZERO, &server.settings);
    let ledger = follow(call, run, Secrets::default(), wait, Ledger::is_over).await?;
    let Some(id) = id.as_deref() else {
        return Ok(reply(shown(call, &ledger, offset), None).into());
    };
    let record = ledger.records.iter().find(|record| record.id == id);
    let record =
        record.ok_or_else(|| bad_argument(format!("run {} has no record {}", ledger.session_id, quote(id))))?;
    let mut view = ledger.view();
    let mut case = view["cases"][record.case].take();
    case["runs"].as_array_mut().into_iter().for_each(|cells| cells.retain(|cell| cell["id"] == id));
    let lane = view["lanes"].as_array().into_iter().flatten().find(|lane| lane["lane_id"] == *record.lane_id);
    let mut answer = reply(without_blanks(case.clone()), None);
    for (name, of) in [("unmodified", lane), ("changed", case["runs"].get(0))] {
        let bytes = of.and_then(|own| runs.screenshot(&ledger, own["screenshot"].as_str()?).ok());
        answer.content.extend([ContentBlock::text(name), picture::block(server, bytes).await]);
    }
    Ok(answer.into())
}

async fn review(call: &Call<'_>, arguments: &Arguments) -> Answer {
    let SubmitReview { session_id, reviews } = arguments.read()?;
    let (runs, through) = (Runs::of(&call.server.home), format!("mcp:{}", call.caller));
    let ledger = blocking(move || runs.review(&session_id, &reviews, &through)).await?;
    let (status, summary) = (ledger.status(), ledger.summary());
    Ok(reply(json!({"status": status, "verified": status == Status::Verified, "summary": summary}), None).into())
}

/// The run as it stands once `is_news` says so, or the time is up. It may be another process's.
async fn follow(
    call: &Call<'_>,
    run: &str,
    secrets: Secrets,
    wait: Duration,
    is_news: fn(&Ledger) -> bool,
) -> Result<Ledger, Error> {
    let (deadline, mut run, mut told, mut watch) = (call.deadline(wait), run.to_owned(), 0, None);
    loop {
        let runs = Runs::of(&call.server.home);
        let ledger = blocking(move || runs.read(&run)).await?;
        // Watching also starts a daemon that was killed, and gives it the secrets again.
        if !ledger.is_over() && watch.is_none() {
            watch = Some(suites::watch(call, &ledger.session_id, secrets.clone()).await?);
        }
        let Some(watch) = watch.as_mut().filter(|_| !is_news(&ledger) && Instant::now() < deadline) else {
            return Ok(ledger);
        };
        if ledger.records.len() > std::mem::replace(&mut told, ledger.records.len()) {
            call.tell_progress(told.try_into().unwrap_or(u32::MAX), ledger.tally()).await;
        }
        run = ledger.session_id;
        if let Ok(ended) = timeout(POLL, watch.end()).await {
            ended?;
            // It fails if the bundle could not be written.
            call.server.client.suite_conclusion::<()>(&watch.summary.suite_id).await?;
        }
    }
}

async fn read(call: &Call<'_>, arguments: &Arguments) -> Result<(Workspace, Option<Extraction>, Order), Error> {
    let mut order = order(call, arguments)?;
    order.options.limits = call.server.limits;
    let workspace = cases::workspace(call, arguments)?;
    let file = cases::extraction(call, arguments, &workspace).await?;
    Ok((workspace, file, order))
}

fn order(call: &Call<'_>, arguments: &Arguments) -> Result<Order, Error> {
    let given = arguments.passed_on();
    let shared = Size::of_all(given.iter().filter(|(name, _)| *name != "devices").map(|(_, value)| value));
    let order = Order::read(given)?;
    let lanes = order.lanes.len().max(order.platforms.len());
    if lanes > MOST_LANES {
        return Err(bad_argument(format!("a run has at most {MOST_LANES} lanes, and this one names {lanes}")));
    }
    shared.check_copies(lanes.max(1), "lanes", &call.server.settings)?;
    Ok(order)
}

/// `approved` stays empty: whatever needs approval waits for the operator.
fn caller(call: &Call<'_>) -> Result<Caller, Error> {
    let (server, settings) = (call.server, call.server.settings.clone());
    Ok(Caller {
        terms: Terms { caller: call.caller.clone(), wait_for_approval: true, no_wait: true, ..Terms::default() },
        settings: server.config.section("lanes")?,
        files: LocalFiles::within(&server.limits, &settings.folders).max_build_bytes(settings.max_build_bytes),
        secrets: Box::new(move |plan| plans::secrets_named(Secrets::needed_by(plan), &settings)),
    })
}

fn shown(call: &Call<'_>, ledger: &Ledger, offset: usize) -> Value {
    let mut view = ledger.view();
    view["cases"] = view["cases"].as_array().into_iter().flatten().skip(offset).take(PAGE).cloned().collect();
    view["next_offset"] = json!(offset.checked_add(PAGE).filter(|next| *next < ledger.cases.len()));
    view["report"] =
        json!(ledger.is_over().then(|| Runs::of(&call.server.home).report_dir(ledger).display().to_string()));
    without_blanks(view)
}

/// Without the keys that say nothing, at any depth.
fn without_blanks(value: Value) -> Value {
    let says = |(_, value): &(String, Value)| ![json!(null), json!([]), json!("")].contains(value);
    match value {
        Value::Object(keys) => {
            keys.into_iter().filter(says).map(|(key, own)| (key, without_blanks(own))).collect::<Map<_, _>>().into()
        }
        Value::Array(items) => items.into_iter().map(without_blanks).collect(),
        other => other,
    }
}

const MOST_LANES: usize = 100;
const PAGE: usize = 20;
const POLL: Duration = Duration::from_millis(200);
