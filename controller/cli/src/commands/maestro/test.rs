//! `maestro test`: its flags, and the run from the choice of flows to the exit code.

use std::{cell::Cell, collections::BTreeMap, path::PathBuf, sync::Arc, time::Duration};

use clap::{Args, ValueEnum};
use futures_util::future::{OptionFuture, join_all};
use jiff::ZonedDateTime;
use serde_json::json;
use tapproof_client::{
    Client,
    api::{Session, Submission},
};
use tapproof_loader::maestro::workspace::{Choice, Workspace};

use tapproof_planner::{Planner, PlannerSettings};
use tapproof_protocol::task::{TaskRecord, TaskResult};
use tapproof_store::report::{Entry, Line};
use tapproof_types::{error::Error, status::Status};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::{
    Devices,
    artifacts::Artifacts,
    console::{self, Commands, Console},
    junit,
    shards::{Job, Reading, Shard},
};
use crate::{
    answer::{Answer, bad_input, make_way_for, save, tell},
    approval::Approval,
    commands::plan::terminal::Terminal,
    context::Context,
    plans::assignment,
    secrets::secrets_of,
    signals::Interrupts,
};

#[derive(Args)]
pub(super) struct Test {
    /// Flow files, or folders of them
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// A variable for the flows (repeatable)
    #[arg(long, short, value_name = "NAME=VALUE", value_parser = assignment)]
    env: Vec<(String, String)>,
    /// Only flows with one of these tags
    #[arg(long, value_delimiter = ',', value_name = "TAGS")]
    include_tags: Vec<String>,
    /// No flow with one of these tags
    #[arg(long, value_delimiter = ',', value_name = "TAGS")]
    exclude_tags: Vec<String>,
    /// The workspace's settings, in place of its config.yaml
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// The report to write
    #[arg(long, ignore_case = true, default_value = "noop")]
    format: Format,
    /// The report's file [default: report.xml or report.html]
    #[arg(long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// The suite's name in a JUnit report
    #[arg(long, default_value = "Test Suite", value_name = "NAME")]
    test_suite_name: String,
    #[command(flatten)]
    artifacts: Artifacts,
    /// Deal the flows out to N devices
    #[arg(long, short, alias = "shards", value_name = "N")]
    shard_split: Option<usize>,
    /// Run every flow on each of N devices
    #[arg(long, value_name = "N")]
    shard_all: Option<usize>,
    /// Browsers have no window anyway, unless --show-browser is given
    #[arg(long)]
    headless: bool,
    /// Open browsers in a window, to watch them
    #[arg(long, conflicts_with = "headless")]
    show_browser: bool,
    /// The size of a browser's window [default: 1024x768]
    #[arg(long, value_name = "WxH")]
    screen_size: Option<String>,
    /// Run the flows again whenever they change
    #[arg(long, short)]
    continuous: bool,
    /// Exit with 3 if a flow has passed and is not verified
    #[arg(long)]
    strict: bool,
    #[command(flatten)]
    approval: Approval,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    Junit,
    Html,
    HtmlDetailed,
    Noop,
}

/// One run of one flow.
pub(super) struct Ran<'j> {
    pub job: &'j Job,
    /// Or why there is none.
    pub record: Result<TaskRecord, Error>,
    pub began: ZonedDateTime,
    pub took: Duration,
}

/// What lasts for one run of the suite.
struct Run<'r> {
    test: &'r Test,
    client: Client,
    follower: Client,
    planner: PlannerSettings,
    console: Console,
    folder: PathBuf,
    workspace: &'r Workspace,
    cancel: &'r CancellationToken,
}

impl Test {
    pub(super) async fn run(&self, devices: &Devices, as_json: bool) -> Result<Answer, Error> {
        self.report_file().iter().try_for_each(|path| make_way_for(path))?;
        let (context, cancel) = (Context::load()?, CancellationToken::new());
        let has_model = Planner::is_set_up(&context.settings.section("planner")?);
        let work = async {
            let (mut last, mut answer) = (None, Answer::silent());
            loop {
                let read = self.read(devices, &context, has_model).await;
                let digests =
                    read.as_ref().map(|(.., shards)| Vec::from_iter(shards.iter().flat_map(Shard::digests))).ok();
                match read {
                    _ if last.replace(digests.clone()) == Some(digests) => {}
                    Ok((reading, workspace, shards)) => {
                        answer = self.run_once(&context, (&reading, &workspace, &shards), &cancel, as_json).await?
                    }
                    Err(error) if self.continuous => tell(&crate::answer::explain(&error)),
                    Err(error) => return Err(error),
                }
                if !self.continuous || cancel.run_until_cancelled(tokio::time::sleep(LOOK_FOR_CHANGES)).await.is_none()
                {
                    return Ok(answer);
                }
            }
        };
        Interrupts::catch()?.see_through(work, &cancel, tell).await
    }

    async fn read(
        &self,
        devices: &Devices,
        context: &Context,
        has_model: bool,
    ) -> Result<(Reading, Workspace, Vec<Shard>), Error> {
        let mut reading = Reading::new(self.env.iter().cloned().collect(), context)?;
        (reading.options.viewport, reading.options.show_browser) = (self.viewport()?, self.show_browser);
        reading.options.has_model = has_model;
        let (paths, config) = (self.paths.clone(), self.config.clone());
        let choice =
            Choice { paths, config, include_tags: self.include_tags.clone(), exclude_tags: self.exclude_tags.clone() };
        let workspace = choice.workspace(&reading.options)?;
        let count = match (self.shard_split, self.shard_all) {
            (Some(_), Some(_)) => {
                return Err(bad_input("Options --shard-split and --shard-all are mutually exclusive."));
            }
            (split, all) => all.or(split.map(|count| count.min(workspace.flows.len()))).unwrap_or(1).max(1),
        };
        if count > 1 && workspace.ordered > 0 {
            return Err(bad_input("Cannot run sharded tests with sequential execution"));
        }
        let shards = reading.deal(&workspace, devices, count, self.shard_all.is_some(), context).await?;
        Ok((reading, workspace, shards))
    }

    async fn run_once(
        &self,
        context: &Context,
        (reading, workspace, shards): (&Reading, &Workspace, &[Shard]),
        cancel: &CancellationToken,
        as_json: bool,
    ) -> Result<Answer, Error> {
        let is_one_file =
            matches!(&self.paths[..], [only] if only.is_file()) && self.format == Format::Noop && shards.len() == 1;
        let console = Console { is_silent: as_json, lists_commands: is_one_file, shards: shards.len() };
        let folder = self.artifacts.folder(workspace.output_folder.as_deref())?;
        let run = Run {
            test: self,
            client: context.client(),
            follower: context.any_client(),
            planner: context.settings.section("planner")?,
            console,
            folder,
            workspace,
            cancel,
        };
        run.console.begin(shards);
        let began = Instant::now();
        let ran = join_all(shards.iter().map(|shard| run.shard(shard, reading))).await;
        let all: Vec<&Ran<'_>> = ran.iter().flatten().collect();
        run.console.end(&all, began.elapsed(), &run.folder);

        if let Some(path) = self.report_file() {
            let line = |Ran { job, record, .. }: &Ran<'_>| match record {
                Ok(record) => Entry::from(record.clone()).line,
                Err(error) => Line::of_plan(
                    &job.plan,
                    Some(job.path.display().to_string()),
                    error.code.status(),
                    error.message.clone(),
                ),
            };
            let report = match self.format {
                Format::Junit => junit::report(&self.test_suite_name, shards, &ran, self.strict),
                _ => run.follower.html_report(all.iter().map(|ran| line(ran)).collect()).await?,
            };
            save(&path, report.as_bytes())?;
        }
        let exit_code = match () {
            () if cancel.is_cancelled() || !all.iter().all(|ran| ran.has_passed()) => 1,
            () if self.strict && !all.iter().all(|ran| ran.is_verified()) => 3,
            () => 0,
        };
        let flows = all.iter().map(|ran| {
            json!({
                "name": ran.job.about.name, "file": ran.job.path, "passed": ran.has_passed(), "verified": ran.is_verified(),
                "failure": console::failure(ran), "result": ran.result(),
            })
        });
        Ok(Answer::new(json!({"flows": flows.collect::<Vec<_>>(), "artifacts": run.folder}), "").exit_code(exit_code))
    }

    fn report_file(&self) -> Option<PathBuf> {
        let usual = if self.format == Format::Junit { "report.xml" } else { "report.html" };
        (self.format != Format::Noop).then(|| self.output.clone().unwrap_or(usual.into()))
    }

    /// What a window of that size leaves for the page.
    fn viewport(&self) -> Result<Option<String>, Error> {
        let page = |size: &String| {
            let (width, height) = size.split_once(['x', 'X'])?;
            Some(format!("{}x{}", width.parse::<u32>().ok()?, height.parse::<u32>().ok()?.checked_sub(WINDOW_BARS)?))
        };
        let invalid =
            || bad_input("Invalid screen size format. Please use the format {Width}x{Height}, e.g. 1920x1080.");
        self.screen_size.as_ref().map(|size| page(size).ok_or_else(invalid)).transpose()
    }
}

impl Run<'_> {
    async fn shard<'s>(&self, shard: &'s Shard, reading: &Reading) -> Vec<Ran<'s>> {
        let next = Cell::new(0);
        let ran = join_all((0..shard.lanes).map(|_| self.lane(shard, &next, reading))).await;
        Vec::from_iter(BTreeMap::from_iter(ran.into_iter().flatten()).into_values())
    }

    /// Runs the shard's `next` flow until none is left, and gives each with its place. An only lane keeps its device
    /// from the first flow to the last, since one flow may go on where another ended.
    async fn lane<'s>(&self, shard: &'s Shard, next: &Cell<usize>, reading: &Reading) -> Vec<(usize, Ran<'s>)> {
        let (mut ran, mut is_order_broken, mut is_held) = (Vec::new(), false, false);
        let session = format!("maestro-{}-{}", std::process::id(), shard.number);
        while let Some(job) = shard.jobs.get(next.get()) {
            let place = next.replace(next.get() + 1);
            let is_ordered = place < self.workspace.ordered;
            if self.cancel.is_cancelled() || (is_ordered && is_order_broken) {
                continue;
            }
            let (began, clock) = (ZonedDateTime::now(), Instant::now());
            is_held = shard.lanes == 1 && place + 1 < shard.jobs.len();
            let hold = Session { name: session.clone(), hold_ms: if is_held { HOLD_MS } else { 0 } };
            let own = Ran { job, record: self.flow(shard, job, reading, hold).await, began, took: clock.elapsed() };
            let pictures =
                super::artifacts::write(&self.folder, shard, &own, &self.follower).await.unwrap_or_else(|error| {
                    tell(&format!("warning: some artifacts were not written: {}", crate::answer::explain(&error)));
                    Default::default()
                });
            is_order_broken |= is_ordered && self.workspace.stops_on_failure && !own.has_passed();
            self.console.flow_ended(shard, &own, &pictures, is_ordered && is_order_broken);
            ran.push((place, own));
        }
        if is_held {
            // The hold runs out by itself, if this fails.
            let _ = self.follower.release(Some(&session), None).await;
        }
        ran
    }

    async fn flow(&self, shard: &Shard, job: &Job, reading: &Reading, session: Session) -> Result<TaskRecord, Error> {
        let (secrets, terminal) = (secrets_of(&job.plan)?, Arc::new(Terminal { confirms: false }));
        let planner = (job.plan.all_steps().any(|step| step.action.asks_model()))
            .then(|| Planner::new(self.follower.clone(), self.planner.clone(), secrets.clone(), terminal));
        let mut planner = planner.transpose()?;
        let submission = Submission {
            plan: job.plan.clone(),
            takes_spare: shard.lanes > 1,
            avoid: if shard.lanes > 1 { shard.others.clone() } else { Default::default() },
            secrets,
            builds: reading.files.builds_of(&job.plan),
            approved: self.test.approval.approved.iter().copied().collect(),
            wait_for_approval: self.test.approval.wait_for_approval,
            source: Some(job.path.display().to_string()),
            session: Some(session),
            is_operators: true,
            caller: "cli".to_owned(),
            ..Submission::default()
        };
        let task_id = self.client.submit(submission).await?.task_id;
        let mut commands = Commands::new(&self.console, job);
        let following = self.follower.follow(&task_id, self.cancel, |update| commands.show(&update));
        let answering = OptionFuture::from(planner.as_mut().map(|planner| planner.answer_flow(&task_id)));
        let (record, _) = tokio::join!(following, answering);
        commands.end();
        record
    }
}

impl Ran<'_> {
    pub(super) fn result(&self) -> Option<&TaskResult> {
        self.record.as_ref().ok()?.result.as_ref()
    }

    pub(super) fn has_passed(&self) -> bool {
        self.result().is_some_and(|result| result.status == Status::Completed)
    }

    pub(super) fn is_verified(&self) -> bool {
        self.result().is_some_and(|result| result.verified)
    }
}

const HOLD_MS: u64 = 30_000;
const LOOK_FOR_CHANGES: Duration = Duration::from_millis(500);
/// In pixels.
const WINDOW_BARS: u32 = 143;
