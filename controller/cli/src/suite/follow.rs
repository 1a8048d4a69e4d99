//! Handing a suite of any kind to the daemon, and showing its progress until it ends.

use std::convert::Infallible;

use futures_util::{StreamExt, future::pending, stream::FuturesUnordered};
use tapproof_client::{
    Client,
    suite::{NewSuite, SuiteKind, SuiteSummary, SuiteUpdate},
};
use tapproof_plan::secret::Secrets;
use tapproof_screen::text::printable;
use tapproof_types::{
    error::{Code, Error},
    ids::{SuiteId, TaskId},
};
use tokio_util::sync::CancellationToken;

use super::progress::Progress;
use crate::{context::Context, signals::Interrupts};

pub(crate) struct Started {
    pub(crate) suite_id: SuiteId,
    /// A daemon that restarts is given them again.
    pub(crate) secrets: Secrets,
}

pub(crate) struct Follower {
    /// Any daemon can be followed, as one must be after a restart.
    client: Client,
    progress: Progress,
}

impl Started {
    pub(crate) async fn of(suite: NewSuite, context: &Context) -> Result<Self, Error> {
        let suite_id = suite.suite_id.clone();
        Ok(Self { suite_id, secrets: context.client().start_suite(&context.home.suites(), suite).await? })
    }
}

impl Follower {
    pub(crate) fn new(context: &Context) -> Self {
        Self { client: context.any_client(), progress: Progress::new() }
    }

    /// Starts a suite and follows it. An interrupt gives up `prepare`, and after that cancels the suite.
    pub(crate) async fn see_through<T>(
        &self,
        prepare: impl Future<Output = Result<T, Error>>,
        start: impl AsyncFnOnce(T) -> Result<Started, Error>,
    ) -> Result<SuiteSummary, Error> {
        let interrupted = CancellationToken::new();
        let work = async {
            let too_soon = || Error::new(Code::Cancelled, "interrupted before anything ran");
            let started = start(interrupted.run_until_cancelled(prepare).await.ok_or_else(too_soon)??).await?;
            let cancelling = async {
                interrupted.cancelled().await;
                self.client.cancel_suite(&started.suite_id).await?;
                pending::<Result<Infallible, Error>>().await
            };
            tokio::select! {
                ended = self.follow(&started) => ended,
                Err(error) = cancelling => Err(error),
            }
        };
        Interrupts::catch()?.see_through(work, &interrupted, |line| self.progress.say(line)).await
    }

    pub(crate) async fn follow(&self, Started { suite_id, secrets }: &Started) -> Result<SuiteSummary, Error> {
        let secrets = secrets.clone();
        let secret =
            move |name: &str| secrets.get(name).map(str::to_owned).or(tapproof_client::secrets::value_of(name).ok());
        let mut watch = self.client.watch_suite(suite_id, secret).await?;
        let (of_plans, total) = (watch.summary.kind == SuiteKind::Plans, watch.summary.total);
        let is_lone = of_plans && total == 1;
        if of_plans && total > 1 {
            self.progress.begin(suite_id, total);
        }
        let mut views = FuturesUnordered::new();
        loop {
            let update = tokio::select! {
                update = watch.next() => update?,
                Some(()) = views.next() => continue,
            };
            match update {
                None => break,
                Some(SuiteUpdate::Started { place, task_id }) if is_lone => self.show(suite_id, place, task_id).await,
                Some(SuiteUpdate::Started { place, task_id }) if of_plans && self.progress.has_terminal() => {
                    views.push(self.show(suite_id, place, task_id));
                }
                Some(SuiteUpdate::Asking { name, task_id, question }) if !is_lone => {
                    self.progress.asking(&name, &task_id, &question);
                }
                Some(SuiteUpdate::Said(line)) => self.progress.say(&printable(&line)),
                Some(SuiteUpdate::Ended { number, name, outcome, devices, duration_ms }) => {
                    self.progress.finished(number, outcome, &super::summary::place(&name, &devices, duration_ms));
                }
                Some(SuiteUpdate::Started { .. } | SuiteUpdate::Asking { .. }) => {}
            }
        }
        drop(views);
        self.progress.end();
        Ok(watch.summary)
    }

    /// Whatever keeps a task from being shown is the suite's to report.
    async fn show(&self, suite_id: &SuiteId, place: usize, task_id: TaskId) {
        let Ok(job) = self.client.suite_job(suite_id, place).await else { return };
        let mut view = self.progress.task(&job, &task_id);
        let _ = self.client.follow(&task_id, &CancellationToken::new(), |update| view.show(&update)).await;
    }
}
