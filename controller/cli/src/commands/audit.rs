//! `audit`: its flags, and the two ways in which it tells what it found.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use clap::Args;
use serde_json::json;
use tapproof_cases::{
    audit::{self, Audited, FinalScreen, Subject, Trial, Verdict, Weakness},
    sweep::SweepSettings,
};
use tapproof_client::{
    Client,
    suite::{NewSuite, SuiteKind, SuiteOrder},
};
use tapproof_loader::{
    Options,
    audit::{Finding, Remarks},
};
use tapproof_plan::traffic::UrlPattern;
use tapproof_screen::text::{printable, quote};
use tapproof_types::{error::Error, ids::SuiteId, status::worst_exit_code};

use crate::{
    answer::{Answer, count, explain, save},
    approval::Approval,
    context::Context,
    plans::{PlanFlags, title_of},
    secrets::{check_secrets, secrets_of_all},
    suite::{Follower, Started, jobs_of},
    words::checked,
};

#[derive(Args)]
#[command(mut_arg("approved", |flag| flag.requires("run").help("Approve this risk for every run of the audit (repeatable)")))]
#[command(mut_arg("wait_for_approval", |flag| flag.requires("run").help(WAIT)))]
pub(crate) struct Audit {
    /// Plans and Maestro flows, or folders to search for them
    #[arg(required = true, value_name = "PLAN")]
    paths: Vec<PathBuf>,
    /// Run each plan, then again with each input left out and each write refused, and name those that stay green
    #[arg(long)]
    run: bool,
    /// The requests whose writes are refused (repeatable) [default: a web app's own site]
    #[arg(long = "url", value_name = "PATTERN", value_parser = checked::<UrlPattern>, requires = "run")]
    urls: Vec<String>,
    /// The folder for the final screens of what stayed green [default: audit-screens]
    #[arg(long, short, value_name = "DIR", requires = "run")]
    output: Option<PathBuf>,
    #[command(flatten)]
    approval: Approval,
    #[command(flatten)]
    flags: PlanFlags,
}

impl Audit {
    pub(crate) async fn run(self, context: &Context) -> Result<Answer, Error> {
        let remarks = Remarks::default();
        let options = Options { remarks: Some(remarks.clone()), has_model: !self.run, ..Options::default() };
        let loader = self.flags.loader(options, context)?;
        if !self.run {
            let (plans, errors) = loader.for_reading().load_each(&self.paths)?;
            return Ok(found(&remarks.findings(&plans), plans.len(), &errors));
        }
        let plans = loader.load_paths(&self.paths)?;
        check_secrets(&plans)?;
        let (title, builds) = (title_of(&self.paths, None), loader.builds_of(&plans));
        let SweepSettings { max_trials } = context.settings.section("sweep")?;
        let folder = self.output.unwrap_or_else(|| "audit-screens".into());
        let prepare = async {
            let jobs = jobs_of(plans, false, false, &context.client()).await?;
            let mut secrets = secrets_of_all(jobs.iter().map(|job| &job.plan))?;
            let subjects = jobs.into_iter().map(|job| Subject::new(job, &mut secrets)).collect();
            let folder = std::path::absolute(&folder).unwrap_or_default();
            let input = json!(audit::Audit { subjects, urls: self.urls, max_trials, folder });
            let order = SuiteOrder {
                title,
                kind: SuiteKind::Audit,
                input,
                terms: self.approval.into(),
                ..SuiteOrder::default()
            };
            Ok(NewSuite { secrets, builds, ..NewSuite::new(order) })
        };
        let suite =
            Follower::new(context).see_through(prepare, async |suite| Started::of(suite, context).await).await?;
        audited(&suite.suite_id, Some(&folder), &context.any_client()).await
    }
}

fn found(findings: &[Finding], plans: usize, errors: &[Error]) -> Answer {
    let (mut lines, mut counts) = (Vec::new(), BTreeMap::<_, usize>::new());
    for Finding { file, line, kind, message, fix } in findings {
        *counts.entry(kind).or_default() += 1;
        lines.extend([format!("{file}:{line}: {kind}: {message}"), format!("  fix: {fix}")].map(|own| printable(&own)));
    }
    lines.extend(errors.iter().map(|error| format!("error: {}", explain(error))));
    let kinds = Vec::from_iter(counts.iter().map(|(kind, number)| format!("{number} {kind}")));
    let kinds = if kinds.is_empty() { String::new() } else { format!(": {}", kinds.join(", ")) };
    let unread =
        if errors.is_empty() { String::new() } else { format!("; {} could not be read", count(errors.len(), "file")) };
    lines.push(format!("{} in {}{kinds}{unread}", count(findings.len(), "finding"), count(plans, "plan")));
    let json = json!({"plans": plans, "findings": findings, "counts": counts, "errors": errors});
    let exit_code = errors.first().map_or(if findings.is_empty() { 0 } else { 3 }, Error::exit_code);
    Answer::new(json, lines.join("\n")).exit_code(exit_code)
}

/// Saves the final screens of an audit that has ended, in `folder` or else where its command asked, and tells of it.
pub(super) async fn audited(suite_id: &SuiteId, folder: Option<&Path>, client: &Client) -> Result<Answer, Error> {
    let audited: Audited = client.suite_conclusion(suite_id).await?;
    let (folder, mut plans, mut lines) = (folder.unwrap_or(&audited.folder), json!(audited.plans), Vec::new());
    for (number, verdict) in audited.plans.iter().enumerate() {
        lines.push(printable(&heading(verdict)));
        for (at, Weakness { trial, usual, changed, suggestion }) in verdict.weaknesses.iter().enumerate() {
            let mut own = vec![match trial {
                Trial::InputLeftOut { place: Some(place), .. } => format!("  it stays green {trial}, at {place}"),
                _ => format!("  it stays green {trial}"),
            }];
            for (key, label, screen) in [("usual", "as it is", usual), ("changed", "changed", changed)] {
                let file = save_picture(screen, folder, client).await?;
                let texts = Vec::from_iter(screen.only_here.iter().map(|text| quote(text))).join(", ");
                let texts = if texts.is_empty() { texts } else { format!(", alone with {texts}") };
                own.push(format!(
                    "    {label}: {} (task {:.8}){texts}",
                    file.as_deref().unwrap_or("no picture"),
                    screen.task_id
                ));
                plans[number]["weaknesses"][at][key]["file"] = json!(file);
            }
            own.push(suggestion.as_ref().map_or_else(
                || "    no criterion was found that tells the two apart: check its effect, or take it out".to_owned(),
                |own| format!("    to catch it, add {}:  {}", own.place, own.add),
            ));
            lines.extend(own.iter().map(|line| printable(line)));
        }
        lines.extend(verdict.error.iter().map(|error| format!("  {}", explain(error))));
        lines.extend(verdict.limitations.iter().map(|own| printable(&format!("  limitation: {own}"))));
        (plans[number]["status"], plans[number]["exit_code"]) = (verdict.status().into(), verdict.exit_code().into());
    }
    let of_status = |status: &str| audited.plans.iter().filter(|own| own.status() == status).count();
    let (total, [weak, sound, untold]) =
        (count(audited.plans.len(), "plan"), ["weak", "sound", "untold"].map(of_status));
    lines.push(format!("{total}: {weak} weak, {sound} sound, {untold} untold"));
    let codes = Vec::from_iter(audited.plans.iter().map(Verdict::exit_code));
    let exit_code = if weak > 0 { 3 } else { worst_exit_code(&codes) };
    Ok(Answer::new(json!({"suite_id": suite_id, "plans": plans}), lines.join("\n")).exit_code(exit_code))
}

fn heading(verdict: &Verdict) -> String {
    let tried = verdict.caught + verdict.weaknesses.len();
    let tally = if tried == 0 {
        String::new()
    } else {
        format!(": {} of {} turned it red", verdict.caught, count(tried, "change"))
    };
    format!("{} {}{tally}", verdict.status(), verdict.name)
}

async fn save_picture(screen: &FinalScreen, folder: &Path, client: &Client) -> Result<Option<String>, Error> {
    let Some(digest) = &screen.picture else { return Ok(None) };
    let Ok(picture) = client.evidence(&screen.task_id, digest.as_str()).await else { return Ok(None) };
    let file =
        folder.join(format!("{:.8}.{}", screen.task_id, if picture.mime == "image/png" { "png" } else { "jpg" }));
    save(&file, &picture.bytes).map(|()| Some(file.display().to_string()))
}

const WAIT: &str = "Wait for `tapproof approve`, once for each plan, rather than end blocked";
