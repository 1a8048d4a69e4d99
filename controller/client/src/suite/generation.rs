//! Making a suite's plans from the results of its earlier ones, as sweeps, response tests and audits do.
//!
//! A generator runs in the daemon and stores nothing. After a restart it runs again from its start: each plan has a
//! key, and one that was added before gives its result and does not run twice.

use std::{collections::BTreeSet, sync::Arc};

use futures_util::future::BoxFuture;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tapproof_plan::policy::Risk;
use tapproof_protocol::task::{Decision, Ruling, TaskRecord, TaskResult};
use tapproof_types::{
    error::{Code, Error},
    ids::{SuiteId, TaskId},
};
use tokio_util::sync::CancellationToken;

use super::{Job, SuiteKind};
use crate::{
    Client,
    socket::{Call, JobState, SuiteCall},
};

/// Runs the generator of a suite's kind, and gives its conclusion.
pub type Generate = Arc<dyn Fn(Generation) -> BoxFuture<'static, Result<Value, Error>> + Send + Sync>;

pub struct Generation {
    pub client: Client,
    pub suite_id: SuiteId,
    pub kind: SuiteKind,
    pub input: Value,
    /// Fires when the suite is cancelled. Plans that are added after that end without running.
    pub cancelled: CancellationToken,
}

impl Generation {
    pub fn input<T: DeserializeOwned>(&self) -> Result<T, Error> {
        T::deserialize(&self.input)
            .map_err(|error| Error::new(Code::Internal, format!("the stored {} cannot be read: {error}", self.kind)))
    }

    /// Queues a plan, and gives its place.
    pub async fn add(&self, key: String, job: Job) -> Result<usize, Error> {
        let (suite_id, job) = (self.suite_id.clone(), Box::new(Job { key: Some(key), ..job }));
        self.client.call(|reply| Call::Suite(SuiteCall::Add { suite_id, job, reply })).await
    }

    /// Waits for a plan's end, and gives its record with the result taken out. `started` is told of each of its tasks.
    pub async fn end_of(&self, place: usize, started: impl Fn(&TaskId)) -> Result<(TaskRecord, TaskResult), Error> {
        let mut seen = None;
        loop {
            let call =
                |reply| SuiteCall::JobState { suite_id: self.suite_id.clone(), place, seen: seen.clone(), reply };
            match self.client.call(|reply| Call::Suite(call(reply))).await? {
                JobState::Unchanged => {}
                JobState::Running(task_id) => started(seen.insert(task_id)),
                JobState::Ended(mut ended) => {
                    let taken = ended.entry.attempts.pop().and_then(|mut record| Some((record.result.take()?, record)));
                    let lost = || Error::new(Code::Internal, ended.entry.line.summary.clone());
                    let (result, record) = taken.ok_or_else(|| ended.error.clone().unwrap_or_else(lost))?;
                    if seen.as_ref() != Some(&record.task_id) {
                        started(&record.task_id);
                    }
                    return Ok((record, result));
                }
            }
        }
    }

    pub async fn run(&self, key: String, job: Job) -> Result<(TaskRecord, TaskResult), Error> {
        self.end_of(self.add(key, job).await?, |_| {}).await
    }

    /// Gives a line of progress to whoever is watching.
    pub fn say(&self, line: String) -> impl Future<Output = ()> + use<> {
        let (client, suite_id) = (self.client.clone(), self.suite_id.clone());
        async move { drop(client.call(|reply| Call::Suite(SuiteCall::Say { suite_id, line, reply })).await) }
    }
}

/// What one task's approval allows for the rest of its suite. An answer at an MCP client is about the steps that it was
/// shown, and so cannot stand for more tasks.
pub fn approved_by_the_operator(decisions: &[Decision]) -> Result<BTreeSet<Risk>, Error> {
    let approvals = || decisions.iter().filter(|decision| decision.ruling == Ruling::Approved);
    if approvals().any(|decision| decision.by != "operator") {
        return Err(Error::new(Code::PolicyDenied, "only the operator can approve a whole run, sweep or audit")
            .hint("run it again, and answer with `tapproof approve` or in the console"));
    }
    Ok(approvals().flat_map(|decision| decision.risks.iter().copied()).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_operators_approval_stands_for_more_tasks() {
        let approved = |ruling, by: &str| {
            let (at, risks) = (jiff::Timestamp::UNIX_EPOCH, BTreeSet::from([Risk::Privileged]));
            let decision = Decision { at, ruling, by: by.to_owned(), risks, message: String::new() };
            approved_by_the_operator(&[decision]).map_err(|error| error.code)
        };
        assert_eq!(approved(Ruling::Approved, "operator"), Ok(BTreeSet::from([Risk::Privileged])));
        assert_eq!(approved(Ruling::Allowed, "policy"), Ok(BTreeSet::new()));
        assert_eq!(approved(Ruling::Approved, "elicitation"), Err(Code::PolicyDenied));
    }
}
