//! Runs plans to their verdicts. One plan is the smallest suite, and takes the same road.
//!
//! The daemon keeps and runs a suite. A command only hands it over, follows it, and tells how it came out.

mod baselines;
mod follow;
mod jobs;
mod progress;
mod reports;
mod shards;
mod summary;

use std::{collections::BTreeMap, path::PathBuf, time::Duration};

use clap::Args;
use serde_json::json;
use tapproof_client::{
    Client,
    suite::{JobResult, NewSuite, Rules, SuiteOrder, SuiteSummary, Terms},
};
use tapproof_store::{flaky::Question, report::Outcome};
use tapproof_types::{error::Error, ids::Digest};

pub(crate) use self::{
    follow::{Follower, Started},
    jobs::{Failures, of as jobs_of},
    reports::Reports,
    shards::merge,
    summary::verdict_of,
};
use crate::{
    answer::{Answer, tell},
    context::Context,
    plans::Loaded,
    secrets::{check_secrets, secrets_of_all},
};

#[derive(Args, Default)]
#[command(next_help_heading = "Suites")]
pub(crate) struct SuiteFlags {
    /// Run each plan on every device that fits it, not on one
    #[arg(long)]
    each_device: bool,
    /// Run a plan that did not pass again, up to N times; a pass is then reported as flaky
    #[arg(long, value_name = "N", default_value_t = 0)]
    retries: usize,
    /// Start no more plans once one has not passed
    #[arg(long)]
    fail_fast: bool,
    /// Run each plan N times, and explain those that both pass and fail
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=10_000))]
    repeat: Option<u16>,
    /// Repeat the plans until one does not pass, --repeat times at most, or else 100
    #[arg(long)]
    until_failure: bool,
    /// Run only part I of N, for `suite merge` to put together
    #[arg(long, value_name = "I/N", value_parser = shards::parse)]
    shard: Option<(usize, usize)>,
    /// Print the suite's id and leave it running, for `suite follow`
    #[arg(long, conflicts_with_all = ["junit", "folder"])]
    detach: bool,
    #[command(flatten)]
    reports: Reports,
}

/// What a command has read, and wants run.
pub(crate) struct Wanted {
    pub(crate) title: String,
    pub(crate) plans: Vec<Loaded>,
    pub(crate) builds: BTreeMap<Digest, PathBuf>,
    pub(crate) terms: Terms,
    /// Only the plans that are among these.
    pub(crate) failures: Option<Failures>,
}

impl SuiteFlags {
    pub(crate) fn with_junit(junit: Option<PathBuf>) -> Self {
        Self { reports: Reports { junit, folder: None }, ..Self::default() }
    }

    /// A command does this before anything else that can fail, so that no old report passes for this run's.
    pub(crate) fn remove_old_reports(&self) -> Result<(), Error> {
        let results = self.shard.map_or(Ok(()), |_| self.reports.make_way_for_results());
        self.reports.make_way().and(results)
    }

    /// For a run that has nothing to do, since CI expects its files all the same.
    pub(crate) async fn write_empty_reports(&self, client: &Client) -> Result<(), Error> {
        let shard = self.shard.map(|shard| shards::keep(shard, &mut Vec::new()));
        self.reports.write(&[], shard.as_ref(), client).await
    }

    pub(crate) async fn run(self, wanted: Wanted, context: &Context, as_json: bool) -> Result<Answer, Error> {
        let Wanted { title, mut plans, builds, terms, failures } = wanted;
        failures.iter().try_for_each(|failures| failures.check_rows(&plans))?;
        let shard = self.shard.map(|shard| shards::keep(shard, &mut plans));
        plans.retain(|loaded| failures.as_ref().is_none_or(|failures| failures.has_plan(loaded)));
        check_secrets(&plans)?;
        let runs = self.repeat.map_or(if self.until_failure { 100 } else { 1 }, usize::from);
        let Self { retries, fail_fast, until_failure, .. } = self;
        let rules = Rules { retries, fail_fast, repeats: runs - 1, until_failure };
        let (client, follower) = (context.client(), Follower::new(context));
        let start = async {
            let mut jobs = jobs_of(plans, self.each_device, terms.no_wait, &client).await?;
            failures.iter().filter(|_| self.each_device).try_for_each(|failures| failures.keep_devices(&mut jobs))?;
            failures.iter().try_for_each(|failures| failures.check_found(&jobs))?;
            let secrets = secrets_of_all(jobs.iter().map(|job| &job.plan))?;
            let order = SuiteOrder { title, terms, rules, shard, ..SuiteOrder::default() };
            Ok(NewSuite { jobs, secrets, builds, ..NewSuite::new(order) })
        };
        if self.detach {
            return Ok(detached(&Started::of(start.await?, context).await?));
        }
        let summary = follower.see_through(start, async |suite| Started::of(suite, context).await).await?;
        conclude(&summary, &self.reports, &context.any_client(), as_json).await
    }
}

pub(crate) fn detached(Started { suite_id, .. }: &Started) -> Answer {
    tell(&format!("it goes on in the daemon: `tapproof suite follow {suite_id}`"));
    Answer::new(json!({ "suite_id": suite_id }), suite_id.to_string())
}

/// Writes the reports and baselines of a suite of plans, and tells how it stands.
pub(crate) async fn conclude(
    suite: &SuiteSummary,
    reports: &Reports,
    client: &Client,
    as_json: bool,
) -> Result<Answer, Error> {
    let needs_all = as_json || suite.total == 1 || reports.are_asked_for();
    let keep = |mut own: JobResult| {
        if !needs_all && own.entry.line.outcome == Outcome::Verified {
            own.entry.attempts = Vec::new();
        }
        own
    };
    let results = client.suite_results(&suite.suite_id, keep).await?;
    reports.write(&results, suite.shard.as_ref(), client).await?;
    baselines::update(&results, client).await?;
    let is_mixed = suite.counts.len() > 1 && suite.counts.keys().any(|outcome| outcome.passed());
    let question = Question { suite_id: Some(suite.suite_id.clone()), limit: MOST_EXPLAINED, ..Question::default() };
    let is_flaky = is_mixed || suite.counts.contains_key(&Outcome::Flaky);
    let flaky = if is_flaky { client.histories(question).await? } else { Vec::new() };
    let took = suite.finished_at.unwrap_or_else(jiff::Timestamp::now).duration_since(suite.created_at);
    summary::answer(&results, Some(&suite.suite_id), &flaky, Duration::try_from(took).unwrap_or_default())
}

const MOST_EXPLAINED: usize = 20;
