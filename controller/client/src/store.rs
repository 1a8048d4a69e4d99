//! The client's calls on stored evidence. A `task` is an id, or an unambiguous start of one.

use std::path::Path;

use serde_json::Value;
use tapproof_store::{
    Checkup, Collected, Retention,
    bundle::Audit,
    diff::Diff,
    flaky::{History, Question},
    report::Line,
};
use tapproof_types::error::{Code, Error};

use super::{Client, unreadable};
use crate::{
    api::TaskSummary,
    socket::{Call, StoreCall},
};

impl Client {
    /// One page that opens offline: a task's report, or for several a suite's.
    pub async fn html_report(&self, lines: Vec<Line>) -> Result<String, Error> {
        let file = self.call(|reply| Call::Store(StoreCall::Html { lines, reply })).await?;
        let page = tokio::fs::read_to_string(&file).await;
        let _ = tokio::fs::remove_file(&file).await;
        page.map_err(unreadable)
    }

    /// What the viewer draws of a task, finished or not.
    pub async fn task_view(&self, task: &str) -> Result<Value, Error> {
        self.call(|reply| Call::Store(StoreCall::TaskView { task: task.to_owned(), reply })).await
    }

    /// What the viewer draws of these lines together.
    pub async fn suite_view(&self, lines: Vec<Line>) -> Result<Value, Error> {
        self.call(|reply| Call::Store(StoreCall::SuiteView { lines, reply })).await
    }

    /// Has the daemon write a bundle, signed with the controller's key.
    pub async fn export(&self, task: &str, output: &Path) -> Result<Audit, Error> {
        let output = std::path::absolute(output)
            .map_err(|error| Error::new(Code::InvalidRequest, format!("cannot write {}: {error}", output.display())))?;
        self.call(|reply| Call::Store(StoreCall::Export { task: task.to_owned(), output, reply })).await
    }

    pub async fn diff(&self, first: &str, second: &str) -> Result<Diff, Error> {
        self.call(|reply| Call::Store(StoreCall::Diff { first: first.to_owned(), second: second.to_owned(), reply }))
            .await
    }

    /// The flakiest plan first.
    pub async fn histories(&self, question: Question) -> Result<Vec<History>, Error> {
        self.call(|reply| Call::Store(StoreCall::Histories { question, reply })).await
    }

    pub async fn pin(&self, task: &str, pinned: bool) -> Result<TaskSummary, Error> {
        self.call(|reply| Call::Store(StoreCall::Pin { task: task.to_owned(), pinned, reply })).await
    }

    pub async fn gc(&self, retention: Retention) -> Result<Collected, Error> {
        self.call(|reply| Call::Store(StoreCall::Gc { retention, reply })).await
    }

    /// Reads all of the store, and rebuilds its index.
    pub async fn check_store(&self) -> Result<Checkup, Error> {
        self.call(|reply| Call::Store(StoreCall::Check { reply })).await
    }
}
