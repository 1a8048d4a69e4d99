//! `flaky`: each plan's history, and for those that both pass and fail what the evidence points at.

use std::path::PathBuf;

use clap::Args;
use jiff::Timestamp;
use serde_json::json;
use tapproof_screen::text::printable;
use tapproof_store::{
    flaky::{History, Question},
    report::Blame,
};
use tapproof_types::error::Error;

use super::tasks::parse_since;
use crate::{
    answer::{Answer, count, table},
    context::Context,
};

#[derive(Args)]
pub(crate) struct Flaky {
    /// Only the plans in these files and folders, as `run` was given them, and steady ones too
    #[arg(value_name = "PLAN")]
    paths: Vec<PathBuf>,
    /// Only runs of the last 2h or 7days, or since 2026-01-31
    #[arg(long, value_name = "WHEN", value_parser = parse_since)]
    since: Option<Timestamp>,
    /// How many plans to show
    #[arg(long, short = 'n', default_value_t = 20, value_parser = clap::value_parser!(u16).range(1..=1000))]
    limit: u16,
}

impl Flaky {
    pub(crate) async fn run(self, context: &Context) -> Result<Answer, Error> {
        let none =
            if self.paths.is_empty() { "No plan has both passed and failed." } else { "None of these plans has run." };
        let question = Question { paths: self.paths, since: self.since, suite_id: None, limit: self.limit.into() };
        let plans = context.any_client().histories(question).await?;
        let explained = plans.iter().filter(|history| history.explanation.is_some()).map(explanation);
        let ranks = table(["PLAN", "FAILED", "LATEST RUNS", "POINTS AT", "GOAL"], plans.iter().map(row));
        let text = if plans.is_empty() {
            none.to_owned()
        } else {
            Vec::from_iter([ranks].into_iter().chain(explained)).join("\n\n")
        };
        Ok(Answer::new(json!({ "plans": plans }), text))
    }
}

pub(crate) fn explanation(history: &History) -> String {
    let runs = count(history.runs.len(), "run");
    let mut lines = vec![format!("{} is flaky: it failed {} of {runs}", history.source, history.failures)];
    if let Some(own) = &history.explanation {
        lines.push(match own.points_at {
            Blame::Unknown => "  the evidence does not tell why".to_owned(),
            blame => format!("  the evidence points at the {blame}"),
        });
        lines.extend(own.evidence.iter().map(|seen| format!("  {seen}")));
        lines.extend(own.parted.iter().map(|parted| {
            format!(
                "  the runs part at {}: {} in a pass, and {} in a failure",
                parted.place, parted.baseline, parted.other
            )
        }));
        lines.push(format!("  compare: tapproof diff {:.8} {:.8}", own.passing, own.failing));
    }
    Vec::from_iter(lines.iter().map(|line| printable(line))).join("\n")
}

fn row(history: &History) -> [String; 5] {
    let latest = &history.runs[history.runs.len().saturating_sub(MOST_DRAWN)..];
    [
        history.source.clone(),
        format!("{} of {}", history.failures, history.runs.len()),
        latest.iter().map(|run| if run.passed { '.' } else { 'x' }).collect(),
        history.explanation.as_ref().map(|own| own.points_at.to_string()).unwrap_or_default(),
        history.goal.clone(),
    ]
}

const MOST_DRAWN: usize = 30;
