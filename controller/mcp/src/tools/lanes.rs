//! The tools that run cases on lanes and review them. A run goes on in this process after its call has answered.

use std::time::Duration;

use rmcp::model::ContentBlock;
use serde_json::{Map, Value, json};
use tapproof_cases::{
    case::Extraction,
    ledger::{Ledger, Review, Runs, Status},
    run::{Caller, Order, Run},
    workspace::Workspace,
};
use tapproof_engine::files::LocalFiles;
use tapproof_model::{device::Platform, error::Error, routing::ProxyOrder, secret::Secrets, text::quote};
use tokio::time::{Instant, sleep};

use super::cases::{self, SOURCE, WORKSPACE};
use crate::{
    arguments::{
        Arguments,
        Kind::{Flag, List, Map as Object, Text, Whole, Word},
        Parameter,
    },
    call::{Answer, Call, bad_argument, blocking, reply},
    catalog::Tool,
    picture, plans,
};

pub(crate) const TOOLS: &[Tool] = &[
    Tool {
        name: "run_cases",
        about: "Run response-test cases on one or more devices side by side (lanes). Each lane goes to the page, checks \
            it, changes the API's response, makes the page ask again and takes a screenshot. A case with criteria ends \
            `verified` or `failed`; one without is `pending_review` until submit_review. If `status` is `running` or \
            `awaiting_approval`, follow it with runtime_status: calling this again would start another run. \
            cancel_task on one of its `active_tasks` stops it.",
        parameters: &[
            SOURCE,
            WORKSPACE,
            CASES,
            LANES,
            WAY,
            &[Parameter::new("wait_ms", Whole, "How long to wait for its end; 20000")],
            THEIRS,
        ],
        acts: true,
        run: |call, arguments| Box::pin(run(call, arguments)),
    },
    Tool {
        name: "prepare_run",
        about: "Say what would keep run_cases from starting with these arguments: the cases, paths, workspace, devices \
            and proxy. It changes nothing.",
        parameters: &[SOURCE, WORKSPACE, CASES, LANES, WAY, THEIRS],
        acts: false,
        run: |call, arguments| Box::pin(prepare(call, arguments)),
    },
    Tool {
        name: "preflight",
        about: "Check that each lane has a free device whose traffic can be sent to the proxy. It changes nothing.",
        parameters: &[LANES, THEIRS],
        acts: false,
        run: |call, arguments| Box::pin(preflight(call, arguments)),
    },
    Tool {
        name: "runtime_status",
        about: "With session_id, how that run stands; with `id` too, that record and its screenshots (unmodified, then \
            changed), to review. With neither: the daemon, devices, proxies and latest runs.",
        parameters: &[&[
            SESSION_ID,
            Parameter::new("id", Text, "A record, such as 2-android"),
            Parameter::new("wait_ms", Whole, "How long to wait for the run's end; 0"),
            Parameter::new("offset", Whole, "Cases to skip, for the next page"),
        ]],
        acts: false,
        run: |call, arguments| Box::pin(status(call, arguments)),
    },
    Tool {
        name: "submit_review",
        about: "Decide records that are `pending_review`, after looking at their screenshots with runtime_status. A run \
            passed this way is `reviewed`, never `verified`. No review changes a verdict, a crash or an invalid record.",
        parameters: &[&[
            SESSION_ID.required(),
            Parameter::new(
                "reviews",
                List(&Object),
                "[{id, status: passed|failed|needs_check, review_note, reviewer}]",
            )
            .required(),
        ]],
        acts: true,
        run: |call, arguments| Box::pin(review(call, arguments)),
    },
];

async fn run(call: &Call<'_>, arguments: &Arguments) -> Answer {
    let (server, caller, (workspace, file, order)) = (call.server, caller(call)?, read(call, arguments).await?);
    let cancel = caller.cancel.clone();
    let run = Run::begin(&server.client, &Runs::of(&server.home), workspace, file, order, caller).await?;
    let id = run.id().to_owned();
    let ending = server.background.spawn(run.finish());
    let is_news = |ledger: &Ledger| ledger.status() != Status::Running;
    tokio::select! {
        ledger = follow(call, &id, arguments.wait(&server.settings, server.settings.wait), is_news) => {
            Ok(reply(shown(call, &ledger?, 0), None).into())
        }
        Ok(Err(unwritten)) = ending => Err(unwritten),
        () = call.cancelled(true) => {
            cancel.cancel();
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
    let Some(run) = arguments.text("session_id").or(arguments.text("id").map(|_| "latest")) else {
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
    let ledger = follow(call, run, arguments.wait(&server.settings, Duration::ZERO), Ledger::is_over).await?;
    let Some(id) = arguments.text("id") else {
        return Ok(reply(shown(call, &ledger, arguments.count("offset").unwrap_or(0)), None).into());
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
    let reviews: Vec<Review> = serde_json::from_value(json!(arguments.get("reviews")))
        .map_err(|error| bad_argument(format!("reviews: {error}")))?;
    let (runs, through) = (Runs::of(&call.server.home), format!("mcp:{}", call.caller));
    let run = arguments.text("session_id").unwrap_or_default().to_owned();
    let ledger = blocking(move || runs.review(&run, &reviews, &through)).await?;
    let (status, summary) = (ledger.status(), ledger.summary());
    Ok(reply(json!({"status": status, "verified": status == Status::Verified, "summary": summary}), None).into())
}

/// The run as it stands once `is_news` says so, or the time is up. It may be another process's.
async fn follow(call: &Call<'_>, run: &str, wait: Duration, is_news: fn(&Ledger) -> bool) -> Result<Ledger, Error> {
    let (deadline, mut run, mut told) = (call.deadline(wait), run.to_owned(), 0);
    loop {
        let runs = Runs::of(&call.server.home);
        let ledger = blocking(move || runs.read(&run)).await?;
        if is_news(&ledger) || Instant::now() >= deadline {
            return Ok(ledger);
        }
        if ledger.records.len() > std::mem::replace(&mut told, ledger.records.len()) {
            call.tell_progress(told.try_into().unwrap_or(u32::MAX), ledger.tally()).await;
        }
        run = ledger.session_id;
        sleep(POLL).await;
    }
}

async fn read(call: &Call<'_>, arguments: &Arguments) -> Result<(Workspace, Option<Extraction>, Order), Error> {
    let arguments = &arguments.clone().renamed("file_path", "case_file")?;
    let mut order = order(call, arguments)?;
    order.options.limits = call.server.limits;
    let workspace = cases::workspace(call, arguments)?;
    let file = cases::extraction(call, arguments, &workspace).await?;
    Ok((workspace, file, order))
}

fn order(call: &Call<'_>, arguments: &Arguments) -> Result<Order, Error> {
    let listed = ["devices", "targets", "target"].into_iter().filter_map(|name| arguments.get(name)?.as_array());
    let lanes = listed.map(Vec::len).max().unwrap_or(1);
    if lanes > MOST_LANES {
        return Err(bad_argument(format!("a run has at most {MOST_LANES} lanes, and this one names {lanes}")));
    }
    let shared = arguments.tool.parameters().map(|parameter| parameter.name);
    let shared = shared.filter(|name| *name != "devices" && !SOURCE.iter().any(|source| source.name == *name));
    arguments.check_copies(&Vec::from_iter(shared), lanes, "lanes", &call.server.settings)?;
    Order::read(&arguments.of_plan())
}

/// `approved` stays empty: whatever needs approval waits for the operator.
fn caller(call: &Call<'_>) -> Result<Caller, Error> {
    let (server, settings) = (call.server, call.server.settings.clone());
    Ok(Caller {
        name: call.caller.clone(),
        settings: server.config.section("lanes")?,
        approved: Default::default(),
        wait_for_approval: true,
        no_wait: true,
        files: LocalFiles::within(&server.limits, &settings.folders).max_build_bytes(settings.max_build_bytes),
        secrets: Box::new(move |plan| plans::secrets_named(Secrets::needed_by(plan), &settings)),
        say: |_| {},
        cancel: server.leaving.child_token(),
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

const SESSION_ID: Parameter = Parameter::new("session_id", Text, "From run_cases, or `latest`");

const CASES: &[Parameter] = &[
    Parameter::unlisted(["file_path"])[0],
    Parameter::of_plan("rule_ids", List(&Text), "Only these cases"),
    Parameter::of_plan("keyword", Text, "Only cases that mention this"),
];

const LANES: &[Parameter] = &[
    Parameter::of_plan("targets", List(&Word(Platform::WORDS)), "A lane on any device of each"),
    Parameter::of_plan(
        "devices",
        List(&Object),
        "Or lanes one by one: [{platform, device_id, app_id, navigation_path, request_trigger_path, \
         target_page_assertions, lane_id}]",
    ),
    Parameter::of_plan("app_id", Text, "The package name, bundle id or URL of lanes that are given no other"),
];

const WAY: &[Parameter] = &[
    Parameter::of_plan("target_app_packages", Object, "The app by platform"),
    Parameter::of_plan("navigation_path", List(&Object), "Steps, as in run_task, from the app's start to the page"),
    Parameter::of_plan("navigation_paths", Object, "The same by platform"),
    Parameter::of_plan("target_page", Text, "The page's name. Paths that worked are remembered under it"),
    Parameter::of_plan("navigation_context", Text, "What else a remembered path depends on"),
    Parameter::of_plan("target_page_assertions", List(&Object), "Criteria that show the page; else its name must show"),
    Parameter::of_plan(
        "request_trigger_path",
        List(&Object),
        "Steps that make the page ask again; else it is reopened",
    ),
    Parameter::of_plan("request_trigger_paths", Object, "The same by platform"),
    Parameter::of_plan(
        "stage_budgets",
        Object,
        "Seconds: {preflight, navigation, verify_page, trigger, await_hit, rule}",
    ),
    Parameter::of_plan("auto_visual_compare", Flag, "Compare the screenshots, as a hint; true"),
];

/// autodevice-mcp's other arguments. The order takes them, sets them aside or refuses them, each by name.
const THEIRS: &[Parameter] = &Parameter::unlisted([
    "target",
    "device_serial",
    "android_serial",
    "ios_udid",
    "harmony_serial",
    "target_app_package",
    "package_name",
    "target_page_assertions_by_platform",
    "rule_keyword",
    "proxy_required",
    "proxy_port",
    "proxy_host",
    "skip_preflight",
    "wda_url",
    "auto_start_wda",
    "allow_wda_reinstall",
    "wda_start_command",
    "wda_iproxy_command",
    "ios_tap_command",
    "vision_command",
    "base_home",
    "data_home",
    "knowledge_dir",
    "report_dir",
    "screenshot_path",
]);
