//! `suite`: the suites that the daemon keeps, whoever started them.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use serde_json::json;
use tapproof_cases::{bundle, ledger::Runs};
use tapproof_client::suite::{SuiteKind, SuiteSummary};
use tapproof_store::report::tally;
use tapproof_types::error::Error;

use super::{audit, cases, tasks::local_time};
use crate::{
    answer::{Answer, bad_input, save, table},
    context::Context,
    suite::{Follower, Reports, Started, conclude, merge},
};

#[derive(Subcommand)]
pub(crate) enum Suite {
    /// List suites, newest first
    List {
        /// How many to show
        #[arg(long, short = 'n', default_value_t = 20)]
        limit: u16,
    },
    /// Show a suite's progress, and end as its own command would have. Ctrl-C leaves it running
    Follow(Reported),
    /// Say how a suite stands now, and write its reports
    Report(Reported),
    /// Start no more of a suite's plans, and cancel those that have started
    Cancel {
        /// A suite's id, its start or its end, or `latest`
        suite: String,
    },
    /// Put the results of a suite's shards together
    Merge {
        /// The folders that `run --shard I/N --report DIR` wrote
        #[arg(required = true, value_name = "DIR")]
        folders: Vec<PathBuf>,
        #[command(flatten)]
        reports: Reports,
    },
}

#[derive(Args)]
pub(crate) struct Reported {
    /// A suite's id, its start or its end
    #[arg(default_value = "latest")]
    suite: String,
    #[command(flatten)]
    reports: Reports,
}

impl Suite {
    pub(crate) async fn run(self, as_json: bool) -> Result<Answer, Error> {
        match self {
            Self::List { limit } => {
                let suites = Context::load()?.any_client().suites(limit.into()).await?;
                let heading = ["SUITE", "KIND", "STATUS", "SUBMITTED", "PLANS", "TITLE"];
                let text =
                    if suites.is_empty() { "No suites.".to_owned() } else { table(heading, suites.iter().map(row)) };
                Ok(Answer::new(json!({ "suites": suites }), text))
            }
            Self::Follow(reported) => reported.answer(true, as_json).await,
            Self::Report(reported) => reported.answer(false, as_json).await,
            Self::Cancel { suite } => {
                let client = Context::load()?.any_client();
                let suite_id = client.suite(&suite).await?.suite_id;
                client.cancel_suite(&suite_id).await?;
                let mut watch = client.watch_suite(&suite_id, |_| None).await?;
                let _ = tokio::time::timeout(super::tasks::CONFIRMATION, watch.end()).await;
                let text = format!("suite {suite_id} is {}: {}", status(&watch.summary), plans(&watch.summary));
                Ok(Answer::new(watch.summary, text))
            }
            Self::Merge { folders, reports } => merge(&folders, &reports),
        }
    }
}

impl Reported {
    async fn answer(self, waits: bool, as_json: bool) -> Result<Answer, Error> {
        self.reports.make_way()?;
        let context = &Context::load()?;
        let client = context.any_client();
        let mut suite = client.suite(&self.suite).await?;
        let (suite_id, kind) = (suite.suite_id.clone(), suite.kind);
        if matches!(kind, SuiteKind::Sweep | SuiteKind::Audit) && self.reports.are_asked_for() {
            return Err(bad_input(format!("suite {suite_id} is of the kind {kind}, which has no report files")));
        }
        if waits && suite.finished_at.is_none() {
            suite = Follower::new(context)
                .follow(&Started { suite_id: suite_id.clone(), secrets: Default::default() })
                .await?;
        }
        match kind {
            SuiteKind::Plans => conclude(&suite, &self.reports, &client, as_json).await,
            SuiteKind::Cases => {
                let runs = Runs::of(&context.home);
                let ledger = runs.read(suite_id.as_str())?;
                self.reports.junit.iter().try_for_each(|path| save(path, bundle::junit(&ledger).as_bytes()))?;
                cases::Output { output: self.reports.folder }.answer(&runs, &ledger)
            }
            _ if suite.finished_at.is_none() => {
                let text = format!("suite {suite_id} is {}: {}", status(&suite), plans(&suite));
                Ok(Answer::new(suite, text).exit_code(5))
            }
            SuiteKind::Sweep => cases::swept(&suite_id, None, &client).await,
            SuiteKind::Audit => audit::audited(&suite_id, None, &client).await,
        }
    }
}

fn row(suite: &SuiteSummary) -> [String; 6] {
    let (id, kind) = (suite.suite_id.to_string(), suite.kind.to_string());
    [id, kind, status(suite).to_owned(), local_time(suite.created_at), plans(suite), suite.title.clone()]
}

fn status(suite: &SuiteSummary) -> &'static str {
    match (suite.finished_at, suite.cancelled) {
        (Some(_), true) => "cancelled",
        (Some(_), false) => "finished",
        (None, true) => "cancelling",
        (None, false) if suite.lacks_secrets.is_empty() => "running",
        (None, false) => "waiting for secrets",
    }
}

/// `2 verified, 1 failed of 10`
fn plans(suite: &SuiteSummary) -> String {
    let ended = if suite.counts.is_empty() { "0".to_owned() } else { tally(&suite.counts) };
    if suite.finished_at.is_some() { ended } else { format!("{ended} of {}", suite.total) }
}
