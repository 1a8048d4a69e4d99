//! `cases sweep`: its flags, the plans that it leaves, and its report.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use clap::Args;
use serde::Serialize;
use serde_json::json;
use tapproof_cases::sweep::{self, Narrowing, Outcome, SweepSettings, Swept, Trial, Verdict};
use tapproof_client::{
    Client,
    suite::{Job, NewSuite, SuiteKind, SuiteOrder},
};
use tapproof_loader::{Options, to_yaml};
use tapproof_plan::{
    Action, BuildKind, ChangeAction, Plan,
    traffic::{FieldPath, UrlPattern},
};
use tapproof_screen::text::printable;
use tapproof_types::{
    error::Error,
    ids::{Digest, SuiteId},
    status::worst_exit_code,
};

use crate::{
    answer::{Answer, bad_input, count, save, table},
    approval::{Approval, WAIT_ONCE},
    context::Context,
    plans::{Loaded, PlanFlags, Reading},
    secrets::secrets_of,
    suite::{Follower, Started},
    words::{checked, one_of},
};

#[derive(Args)]
#[command(mut_arg("approved", |flag| flag.help("Approve this risk for every run of the sweep (repeatable)")))]
#[command(mut_arg("wait_for_approval", |flag| flag.help(WAIT_ONCE)))]
pub(crate) struct Sweep {
    /// A plan that passes, and that starts the app afresh
    plan: PathBuf,
    #[command(flatten)]
    flags: PlanFlags,
    /// The folder for the plans that reproduce what is found [default: the plan's name, with -faults]
    #[arg(long, short, value_name = "DIR")]
    output: Option<PathBuf>,
    #[command(flatten)]
    approval: Approval,
    #[command(flatten)]
    bounds: Bounds,
}

#[derive(Args)]
#[command(next_help_heading = "Narrowing it")]
struct Bounds {
    /// Only these requests: a host, a path or both, where * stands for anything (repeatable; needed for an app)
    #[arg(long = "url", value_name = "PATTERN", value_parser = checked::<UrlPattern>)]
    urls: Vec<String>,
    /// Only this field, and what is inside it (repeatable)
    #[arg(long = "field", value_name = "PATH", value_parser = checked::<FieldPath>)]
    fields: Vec<String>,
    /// Not this field, nor what is inside it (repeatable)
    #[arg(long = "skip", value_name = "PATH", value_parser = checked::<FieldPath>)]
    skipped_fields: Vec<String>,
    /// Only this change (repeatable)
    #[arg(long = "change", value_name = "ACTION", value_delimiter = ',')]
    #[arg(value_parser = one_of::<ChangeAction>(&Trial::CHANGES))]
    changes: Vec<ChangeAction>,
    /// Refuse a sweep of more runs than this [default: sweep.max_trials]
    #[arg(long, value_name = "N")]
    max_trials: Option<usize>,
    /// Run the plan once, and list what a sweep would try
    #[arg(long)]
    list: bool,
}

/// An outcome, and for a fault the file that reproduces it.
#[derive(Serialize)]
struct Tried {
    #[serde(flatten)]
    outcome: Outcome,
    #[serde(skip_serializing_if = "Option::is_none")]
    plan: Option<String>,
}

impl Sweep {
    pub(super) async fn run(self, context: &Context) -> Result<Answer, Error> {
        let Bounds { urls, fields, skipped_fields, changes, max_trials, list } = self.bounds;
        let loader = self.flags.loader(Options::default(), context)?;
        let loaded = loader.load_paths(std::slice::from_ref(&self.plan))?;
        let builds = loader.builds_of(&loaded);
        let (source, mut plan) = match <[Loaded; 1]>::try_from(loaded) {
            Ok([Loaded { source, reading: Reading::One(plan), .. }]) => (source, *plan),
            Ok([Loaded { reading: Reading::ByPlatform { undecided, .. }, .. }]) => return Err(undecided),
            Err(_) => return Err(bad_input("a sweep takes one plan, not a folder of them or several rows of `data`")),
        };
        name_builds_in_full(&mut plan, &self.plan, &builds);
        let mut secrets = secrets_of(&plan)?;
        secrets.take_url_passwords(&mut plan);
        let settings: SweepSettings = context.settings.section("sweep")?;
        let stem = self.plan.file_stem().unwrap_or_default().to_string_lossy();
        let folder = self.output.unwrap_or_else(|| format!("{stem}-faults").into());
        let sweep = sweep::Sweep {
            job: Job::new(plan, source),
            narrowing: Narrowing { urls, fields, skipped_fields, changes },
            max_trials: max_trials.unwrap_or(settings.max_trials),
            only_lists: list,
            folder: std::path::absolute(&folder).unwrap_or_default(),
        };
        sweep.check()?;
        let (title, input, terms) = (self.plan.display().to_string(), json!(sweep), self.approval.into());
        let order = SuiteOrder { title, kind: SuiteKind::Sweep, input, terms, ..SuiteOrder::default() };
        let suite = async { Ok(NewSuite { secrets, builds, ..NewSuite::new(order) }) };
        let suite = Follower::new(context).see_through(suite, async |suite| Started::of(suite, context).await).await?;
        swept(&suite.suite_id, Some(&folder), &context.any_client()).await
    }
}

/// Saves the reproductions of a sweep that has ended, in `folder` or else where its command asked, and tells of it.
pub(crate) async fn swept(suite_id: &SuiteId, folder: Option<&Path>, client: &Client) -> Result<Answer, Error> {
    let mut survey: Swept = client.suite_conclusion(suite_id).await?;
    let Some(outcomes) = survey.outcomes.take() else { return Ok(listing(&survey)) };
    let (survey, total, mut tried) = (&survey, survey.trials.len(), Vec::new());
    for mut outcome in outcomes {
        let file = folder.unwrap_or(&survey.folder).join(file_name(&outcome.trial));
        let saved = outcome.reproduction.take().map(|plan| save(&file, to_yaml(&plan).as_bytes())).transpose()?;
        tried.push(Tried { plan: saved.map(|()| file.display().to_string()), outcome });
    }
    tried.sort_by_key(|tried| tried.outcome.verdict);
    let mut counts = BTreeMap::<Verdict, usize>::new();
    tried.iter().for_each(|tried| *counts.entry(tried.outcome.verdict).or_default() += 1);
    let not_run = total - tried.len();
    let tally = counts.iter().map(|(verdict, count)| format!("{count} {}", verdict.as_str()));
    let tally: Vec<String> = tally.chain((not_run > 0).then(|| format!("{not_run} not run"))).collect();
    let lines =
        tried.iter().filter(|tried| tried.outcome.verdict != Verdict::Sound).flat_map(|Tried { outcome, plan }| {
            let task = outcome.task_id.as_ref().map(|task| format!("tapproof report {:.8}", task));
            let next = plan.as_ref().map(|plan| format!("tapproof run {plan}")).or(task);
            let first = format!("{}: {}: {}", outcome.verdict.as_str(), outcome.trial, outcome.detail);
            [first].into_iter().chain(next.map(|next| format!("  {next}")))
        });
    let lines = lines.chain(limitations(survey)).chain([format!("{}: {}", count(total, "trial"), tally.join(", "))]);
    let text = lines.map(|line| printable(&line)).collect::<Vec<_>>().join("\n");
    let unfinished = (not_run > 0).then_some(Verdict::Inconclusive);
    let codes: Vec<u8> = counts.keys().copied().chain(unfinished).map(Verdict::exit_code).collect();
    let (faults, others): (Vec<_>, Vec<_>) = tried.iter().partition(|tried| tried.plan.is_some());
    let json = json!({
        "suite_id": suite_id, "task_id": survey.task_id, "faults": faults, "others": others, "counts": counts, "not_run": not_run,
        "limitations": survey.limitations,
    });
    Ok(Answer::new(json, text).exit_code(worst_exit_code(&codes)))
}

fn listing(survey: &Swept) -> Answer {
    let fields = survey.trials.chunk_by(|a, b| (&a.method, &a.url, &a.path) == (&b.method, &b.url, &b.path));
    let row = |own: &[Trial]| {
        let changes: Vec<&str> = own.iter().map(|trial| trial.action.as_str()).collect();
        [format!("{} {}", own[0].method, own[0].url), own[0].path.clone(), changes.join(", ")]
    };
    let lines = [table(["REQUEST", "FIELD", "CHANGES"], fields.map(row))].into_iter();
    let lines =
        lines.chain(limitations(survey).map(|line| printable(&line))).chain([count(survey.trials.len(), "trial")]);
    let json = json!({"task_id": survey.task_id, "trials": survey.trials, "limitations": survey.limitations});
    Answer::new(json, lines.collect::<Vec<_>>().join("\n"))
}

fn limitations(survey: &Swept) -> impl Iterator<Item = String> {
    survey.limitations.iter().map(|limitation| format!("limitation: {limitation}"))
}

/// The same for the same trial in any sweep, and safe whatever the server calls its fields.
fn file_name(trial: &Trial) -> String {
    let words: Vec<&str> =
        trial.path.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty()).collect();
    let field: String = words.join("-").chars().take(40).collect();
    let digest = Digest::of(format!("{} {} {}", trial.method, trial.url, trial.path).as_bytes());
    format!("{field}-{}-{:.6}.yaml", trial.action, digest).trim_start_matches('-').to_owned()
}

/// A reproduction is saved in another folder, from which the plan's own paths would lead nowhere.
fn name_builds_in_full(plan: &mut Plan, file: &Path, builds: &BTreeMap<Digest, PathBuf>) {
    let folder = std::path::absolute(file.with_file_name(".")).unwrap_or_default();
    plan.change_each_step(&mut |step| {
        let Action::InstallApp(build) = &mut step.action else { return };
        // The others have been packed into temporary files.
        let own = builds.get(&build.digest).filter(|_| !matches!(build.kind, BuildKind::App | BuildKind::Splits));
        let paths =
            own.map_or_else(|| build.path.split(", ").map(|path| folder.join(path)).collect(), |own| vec![own.clone()]);
        build.path = paths.iter().map(|path| path.display().to_string()).collect::<Vec<_>>().join(", ");
    });
}
