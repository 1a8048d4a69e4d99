//! `cases run`: its flags, which become the same order as the arguments of `run_cases`.

use std::path::PathBuf;

use clap::Args;
use serde_json::Value;
use tapproof_cases::{
    bundle, extract,
    ledger::Runs,
    run::{Caller, LaneOrder, Order, Rehearsal, agree},
};
use tapproof_client::suite::Terms;
use tapproof_loader::{Files, Options, files::LocalFiles};
use tapproof_screen::text::printable;
use tapproof_types::{device::Platform, error::Error, status::worst_exit_code};

use super::{CaseChoice, WorkspaceChoice, review::Output};
use crate::{
    answer::{Answer, bad_input, count, explain, load, make_way_for, save, table},
    approval::{Approval, WAIT_ONCE},
    context::Context,
    plans::assignment,
    secrets::secrets_of,
    suite::{Follower, Started},
    words::one_of,
};

#[derive(Args)]
pub(crate) struct Run {
    /// A file of cases, which replace those that it gave the workspace before [default: the workspace's cases]
    file: Option<PathBuf>,
    #[command(flatten)]
    workspace: WorkspaceChoice,
    #[command(flatten)]
    choice: CaseChoice,
    #[command(flatten)]
    output: Output,
    /// Write a JUnit report to this file, with a test case for each case on each lane
    #[arg(long, value_name = "FILE", conflicts_with = "dry_run")]
    junit: Option<PathBuf>,
    /// Only say what would keep it from starting. Nothing is imported, and no device is touched
    #[arg(long, conflicts_with = "output")]
    dry_run: bool,
    #[command(flatten)]
    lanes: Lanes,
    #[command(flatten)]
    navigation: Navigation,
    #[command(flatten)]
    submit: SubmitFlags,
}

#[derive(Args)]
#[command(next_help_heading = "Lanes")]
struct Lanes {
    /// A lane on any device of this platform (repeatable)
    #[arg(long = "platform", short, value_name = "PLATFORM", value_delimiter = ',', ignore_case = true)]
    #[arg(value_parser = one_of::<Platform>(Platform::WORDS))]
    platforms: Vec<Platform>,
    /// A lane on this device, as ID or NODE/ID (repeatable)
    #[arg(long = "device", short, value_name = "DEVICE")]
    devices: Vec<String>,
    /// The app under test, or as android=A,ios=B one for each platform
    #[arg(long)]
    app: Option<String>,
    /// A JSON file with arguments of the tool `run_cases`, such as `devices` with a path for each
    #[arg(long = "lanes", value_name = "FILE")]
    arguments: Option<PathBuf>,
}

#[derive(Args)]
#[command(next_help_heading = "The way to the page")]
struct Navigation {
    /// A plan whose steps reach the page, and whose criteria show that they did
    #[arg(long, value_name = "PLAN")]
    plan: Option<String>,
    /// A step towards the page, in YAML or JSON, after the plan's own (repeatable)
    #[arg(long = "step", value_name = "STEP", allow_hyphen_values = true)]
    steps: Vec<String>,
    /// The page's name, under which its paths are remembered. With no criterion, the page must show it
    #[arg(long, value_name = "NAME")]
    page: Option<String>,
    /// What else a remembered path depends on, such as "signed in"
    #[arg(long, value_name = "TEXT", requires = "page")]
    context: Option<String>,
    /// A criterion that must hold on the page before any change (repeatable)
    #[arg(long = "assert", value_name = "CRITERION", allow_hyphen_values = true)]
    criteria: Vec<String>,
    /// Text that the page must show before any change (repeatable)
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    assert_text: Vec<String>,
    /// A step that makes the page ask again (repeatable) [default: start the app and go there again]
    #[arg(long, value_name = "STEP", allow_hyphen_values = true)]
    trigger: Vec<String>,
    /// A value for ${NAME} (repeatable)
    #[arg(long = "var", value_name = "NAME=VALUE", value_parser = assignment)]
    vars: Vec<(String, String)>,
}

#[derive(Args)]
#[command(next_help_heading = "Approving and waiting")]
#[command(mut_arg("approved", |flag| flag.help(APPROVE)))]
#[command(mut_arg("wait_for_approval", |flag| flag.help(WAIT_ONCE)))]
struct SubmitFlags {
    #[command(flatten)]
    approval: Approval,
    /// End with `device_busy` rather than wait for a device that someone else has
    #[arg(long)]
    no_wait: bool,
}

impl Run {
    pub(super) fn remove_old_report(&self) -> Result<(), Error> {
        self.junit.as_deref().map_or(Ok(()), make_way_for)
    }

    pub(super) async fn run(self, context: &Context) -> Result<Answer, Error> {
        let (workspace, limits) = (self.workspace.open(context)?, context.settings.section("limits")?);
        let files = LocalFiles::new(&limits).max_build_bytes(context.settings.section("link.max_blob_bytes")?);
        let mut order = self.order()?;
        let Navigation { plan, criteria, assert_text, vars, .. } = self.navigation;
        order.plan = plan.map(|path| files.read(None, &path).map_err(bad_input)).transpose()?;
        order.options =
            Options { vars: vars.into_iter().collect(), limits, criteria, assert_text, ..Options::default() };
        let options = extract::Options { limits, aliases: workspace.knowledge()?.alias_names(), ..Default::default() };
        let file = self.file.map(|path| extract::from_file(&path, &options)).transpose()?;
        let terms = Terms { no_wait: self.submit.no_wait, ..self.submit.approval.into() };
        let caller =
            Caller { terms, settings: context.settings.section("lanes")?, files, secrets: Box::new(secrets_of) };
        let (client, runs) = (context.client(), Runs::of(&context.home));
        if self.dry_run {
            return Ok(rehearsed(&order.rehearse(&client, &workspace, file, &caller).await?));
        }
        let start = async |()| {
            let (suite_id, secrets) = order.start(&client, &context.home, &workspace, file, &caller).await?;
            Ok(Started { suite_id, secrets })
        };
        let suite_id = Follower::new(context).see_through(async { Ok(()) }, start).await?.suite_id;
        // It fails if the bundle could not be written.
        context.any_client().suite_conclusion::<()>(&suite_id).await?;
        let ledger = runs.read(suite_id.as_str())?;
        if let Some(path) = &self.junit {
            save(path, bundle::junit(&ledger).as_bytes())?;
        }
        self.output.answer(&runs, &ledger)
    }

    /// The file of `--lanes`, with the flags added to it.
    fn order(&self) -> Result<Order, Error> {
        let Lanes { platforms, devices, arguments, .. } = &self.lanes;
        if !platforms.is_empty() && !devices.is_empty() && platforms.len() != devices.len() {
            return Err(bad_input("--platform and --device conflict: each lane needs both, or only one may be used"));
        }
        let read = |path: &PathBuf| {
            let keys = serde_json::from_str(&load(path)?);
            Order::read(keys.map_err(|why| bad_input(format!("{}: {why}", path.display())))?)
        };
        let mut order = arguments.as_ref().map(read).transpose()?.unwrap_or_default();
        self.add_flags(&mut order).map_err(bad_input)?;
        Ok(order)
    }

    fn add_flags(&self, order: &mut Order) -> Result<(), String> {
        let (Lanes { platforms, devices, app, .. }, navigation) = (&self.lanes, &self.navigation);
        let lane = |(at, id): (usize, &String)| LaneOrder::on(platforms.get(at).copied(), Some(id.clone()));
        let steps = |texts: &[String]| texts.iter().map(|text| Value::from(text.as_str())).collect();
        let given = |text: &Option<String>| text.clone().filter(|text| !text.is_empty());
        order.app = app.clone().unwrap_or_default();
        agree(&mut order.platforms, platforms.clone(), "--platform and --lanes")?;
        agree(&mut order.lanes, devices.iter().enumerate().map(lane).collect(), "--device and --lanes")?;
        agree(&mut order.navigation, steps(&navigation.steps), "--step and --lanes")?;
        agree(&mut order.trigger, steps(&navigation.trigger), "--trigger and --lanes")?;
        agree(&mut order.page, given(&navigation.page), "--page and --lanes")?;
        agree(&mut order.context, navigation.context.clone().unwrap_or_default(), "--context and --lanes")?;
        agree(&mut order.case_ids, self.choice.ids.clone(), "--case and --lanes")?;
        agree(&mut order.keyword, given(&self.choice.keyword), "--keyword and --lanes")
    }
}

fn rehearsed(rehearsal: &Rehearsal) -> Answer {
    let Rehearsal { ready, case_analysis: cases, preflight, blockers, warnings } = rehearsal;
    let checks = preflight.iter().flat_map(|lane| {
        lane.checks.iter().map(|check| {
            [
                lane.lane_id.clone(),
                check.name.clone(),
                if check.ok { "ok" } else { "problem" }.into(),
                check.detail.clone(),
            ]
        })
    });
    let last = format!(
        "{}: {}, {} pending_capture, {} for review",
        if *ready { "ready" } else { "not ready" },
        count(cases.cases, "case"),
        cases.pending_capture,
        cases.for_review
    );
    let lines = [table(["LANE", "CHECK", "RESULT", "DETAIL"], checks)]
        .into_iter()
        .chain(warnings.iter().map(|warning| format!("warning: {}", printable(warning))))
        .chain(blockers.iter().map(|blocker| format!("blocker: {}", explain(blocker))))
        .chain([last]);
    let codes: Vec<u8> = blockers.iter().map(Error::exit_code).collect();
    Answer::new(rehearsal, lines.collect::<Vec<_>>().join("\n")).exit_code(worst_exit_code(&codes))
}

const APPROVE: &str = "Approve this risk for the whole run; a physical device's proxy is `privileged` (repeatable)";
