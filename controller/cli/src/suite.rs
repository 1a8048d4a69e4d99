//! Runs plans to their verdicts. One plan is the smallest suite, and takes the same road.
//!
//! The engine chooses each task's device. A suite only decides the order, and submits no more tasks than there are
//! devices for, so that other people's tasks get their turn and `--fail-fast` has something left to hold back.

mod baselines;
mod job;
mod order;
mod progress;
mod queue;
mod reports;
mod summary;

use std::{path::PathBuf, sync::Arc};

use clap::Args;
use tapproof_client::{Client, api::Submission};
use tapproof_types::error::Error;
use tokio::{
    task::JoinSet,
    time::{Instant, timeout},
};
use tokio_util::sync::CancellationToken;

pub(crate) use self::summary::verdict_of;
use self::{
    job::{Done, Job},
    progress::Progress,
    queue::{LOOK_FOR_DEVICES, Queue, Submitted},
    reports::Reports,
};
use crate::{answer::Answer, context::Context, plans::Loaded, secrets::check_secrets, signals::Interrupts};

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
    #[command(flatten)]
    reports: Reports,
}

pub(crate) struct Suite {
    flags: SuiteFlags,
    /// What every submission has in common.
    template: Submission,
    /// Submits, so the daemon must have this command's settings.
    client: Client,
    /// Follows, which any daemon can do after a restart.
    follower: Client,
    progress: Progress,
    submitted: Submitted,
    cancelled: CancellationToken,
}

impl SuiteFlags {
    pub(crate) fn with_junit(junit: Option<PathBuf>) -> Self {
        Self { reports: Reports { junit, folder: None }, ..Self::default() }
    }

    /// A command does this before anything else that can fail, so that no old report passes for this run's.
    pub(crate) fn remove_old_reports(&self) -> Result<(), Error> {
        self.reports.make_way()
    }
}

impl Suite {
    pub(crate) fn new(context: &Context, flags: SuiteFlags, template: Submission) -> Arc<Self> {
        let (client, follower) = (context.client(), context.any_client());
        let (progress, cancelled) = (Progress::new(), CancellationToken::new());
        Arc::new(Self { flags, template, client, follower, progress, submitted: Submitted::default(), cancelled })
    }

    pub(crate) async fn run(self: Arc<Self>, plans: Vec<Loaded>) -> Result<Answer, Error> {
        check_secrets(&plans)?;
        let say = |line: &str| self.progress.say(line);
        Interrupts::catch()?.see_through(self.run_to_the_end(plans), &self.cancelled, say).await
    }

    async fn run_to_the_end(self: &Arc<Self>, plans: Vec<Loaded>) -> Result<Answer, Error> {
        let started = Instant::now();
        let mut jobs = self.jobs(plans).await?;
        if jobs.len() > 1 {
            order::longest_first(&mut jobs, &self.client).await?;
        }
        self.progress.begin(jobs.len());
        let (mut done, not_run) = self.spread(jobs).await;
        self.progress.end();
        done.sort_by_key(|done| done.job.place);
        let took = started.elapsed();
        self.flags.reports.write(&done, &not_run, &self.follower).await?;
        baselines::update(&done, &self.follower).await?;
        summary::answer(done, &not_run, took)
    }

    /// The jobs that ended, and those that were never started.
    async fn spread(self: &Arc<Self>, jobs: Vec<Job>) -> (Vec<Done>, Vec<Job>) {
        let mut queues = Queue::sort_into(jobs);
        let (mut running, mut done) = (JoinSet::new(), Vec::<Done>::new());
        let mut failed_fast = false;
        loop {
            for (number, queue) in queues.iter_mut().enumerate().filter(|(_, queue)| !queue.waiting.is_empty()) {
                queue.count_devices(&self.follower, &self.submitted).await;
                while !(failed_fast || self.cancelled.is_cancelled())
                    && let Some(job) = queue.start_next()
                {
                    let suite = self.clone();
                    running.spawn(async move { (number, suite.run_job(job).await) });
                }
            }
            match timeout(LOOK_FOR_DEVICES, running.join_next()).await {
                Ok(Some(joined)) => {
                    let (number, ended) = joined.expect("a job is never aborted, and does not panic");
                    queues[number].end(&ended.job);
                    failed_fast |= self.flags.fail_fast && ended.exit_code() != 0;
                    done.push(ended);
                }
                Ok(None) => return (done, queues.into_iter().flat_map(|queue| queue.waiting).collect()),
                Err(_) => {}
            }
        }
    }
}
