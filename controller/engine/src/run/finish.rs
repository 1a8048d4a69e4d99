//! A task's verdict: judging it, storing it, and telling its watchers, also when the disk will not take it.

use std::time::Duration;

use jiff::Timestamp;
use tapproof_protocol::task::{TaskRecord, TaskResult};
use tapproof_store::{Store, StoreError};
use tapproof_types::error::{Code, Error};

use super::Run;
use crate::options::Mark;

impl Run {
    pub(super) async fn finish(self, stopped: Option<Error>) {
        let Self { core, live, task_id, .. } = &self;
        let writing = live.writing.lock().await;
        let mut record = TaskRecord { stopped, waiting_for: None, updated_at: Timestamp::now(), ..live.record() };
        record.trace_uri = url::Url::from_directory_path(core.store.task_dir(task_id)).ok().map(String::from);
        record.controller_events.extend(self.progress.iter().flat_map(|progress| progress.unsaved.clone()));
        record.segments_sent =
            (record.stopped.is_some() && !record.placements.is_empty()).then_some(self.segments_sent);

        let (record, is_saved) = match self.judge_and_save(record.clone()).await {
            Ok(saved) => (saved, true),
            Err(error) => (self.unsaved(record, error).await, false),
        };
        tracing::info!(status = %record.status, "the task has ended");
        core.metrics.lock().count_finished(&record);
        if is_saved {
            core.tasks.lock().remove(task_id);
        }
        live.view.send_modify(|view| view.record = record.clone());
        drop(writing);
        if !is_saved {
            self.save_when_possible(record).await;
        }
        core.forget_options(task_id);
    }

    /// The caller holds `writing`.
    async fn judge_and_save(&self, record: TaskRecord) -> Result<TaskRecord, Error> {
        let save = move |store: &Store| {
            let record = judged(store, record)?;
            store.save(&record).map(|()| record)
        };
        self.core.in_store(save).await
    }

    /// A verdict that cannot be saved is not reported. The task's watchers still learn what is known of each step.
    async fn unsaved(&self, mut record: TaskRecord, error: Error) -> TaskRecord {
        tracing::error!("the task's result cannot be stored: {error}");
        record.stopped = Some(Error { code: Code::EvidenceUnavailable, ..error });
        if self.core.mark(&self.task_id, Mark::Ended).await.is_err() {
            // The disk says that the task is unfinished, so a restart would go on with it.
            record.segments_sent = Some(u32::MAX);
        }
        let unjudged = record.clone();
        self.core.in_store(move |store| judged(store, unjudged)).await.unwrap_or_else(|_| {
            let result = tapproof_judge::judge(
                &record,
                &self.live.view.borrow().events,
                &mut |_| None,
                &|_| None,
                record.updated_at,
            );
            with_result(record, result)
        })
    }

    /// The recorder may store events between two attempts. They can say more of a step, and leave the task inconclusive.
    async fn save_when_possible(&self, record: TaskRecord) {
        loop {
            let writing = self.live.writing.lock().await;
            if self.judge_and_save(record.clone()).await.is_ok() {
                self.core.tasks.lock().remove(&self.task_id);
                return;
            }
            drop(writing);
            tokio::time::sleep(SAVE_AGAIN).await;
        }
    }
}

fn judged(store: &Store, record: TaskRecord) -> Result<TaskRecord, StoreError> {
    let result = store.judge(&record, record.updated_at)?;
    Ok(with_result(record, result))
}

fn with_result(record: TaskRecord, result: TaskResult) -> TaskRecord {
    TaskRecord { status: result.status, result: Some(result), ..record }
}

const SAVE_AGAIN: Duration = Duration::from_secs(5);
