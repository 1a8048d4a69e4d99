//! Suites: plans that the engine keeps and runs by itself, so that they outlive whoever submitted them.
//!
//! A suite's plans come with it, or from a [`Generation`] that the daemon runs.

mod generation;
mod watch;

use std::{
    collections::{BTreeMap, BTreeSet},
    io::{BufWriter, Write},
    path::{Path, PathBuf},
};

use jiff::Timestamp;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;
use tapproof_os::files::{create_private_folder, draft_in};
use tapproof_plan::{Plan, policy::Risk, secret::Secrets};
use tapproof_store::report::{Entry, Outcome};
use tapproof_types::{
    error::{Code, Error},
    ids::{Digest, SuiteId, TaskId},
    status::Status,
    url_password::hide_passwords,
    words,
};

pub use self::{
    generation::{Generate, Generation, approved_by_the_operator},
    watch::SuiteWatch,
};
use crate::{
    Client,
    api::Session,
    socket::{Call, SuiteCall},
};

/// A suite that is about to be submitted.
pub struct NewSuite {
    pub suite_id: SuiteId,
    pub order: SuiteOrder,
    pub jobs: Vec<Job>,
    pub secrets: Secrets,
    /// Where each build and other file of its plans is. The daemon keeps its own before it answers.
    pub builds: BTreeMap<Digest, PathBuf>,
}

/// All that is stored of a suite besides its plans.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct SuiteOrder {
    pub title: String,
    pub kind: SuiteKind,
    /// What the generator of its kind works from. It holds no secret.
    pub input: Value,
    pub terms: Terms,
    pub rules: Rules,
    pub shard: Option<Shard>,
}

words! {
    #[derive(Default)]
    SuiteKind {
        /// The only kind with no generator.
        #[default]
        Plans = "plans",
        Cases = "cases",
        Sweep = "sweep",
        Audit = "audit",
    }
}

/// What each of its tasks is [submitted](crate::api::Submission) with.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Terms {
    pub caller: String,
    pub approved: BTreeSet<Risk>,
    pub wait_for_approval: bool,
    pub no_wait: bool,
    pub wait_for_nodes: bool,
    pub session: Option<Session>,
    pub is_operators: bool,
    /// Each task has this and its place as its key, so a suite that is sent again finds the first one's tasks.
    pub idempotency_key: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Rules {
    pub retries: usize,
    pub fail_fast: bool,
    /// How many more times each plan runs after its first.
    pub repeats: usize,
    /// It stops at a failure, and the repeats that were not needed are in no report.
    pub until_failure: bool,
}

/// One part of a suite that is split over several machines.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Shard {
    /// From 1.
    pub number: usize,
    pub count: usize,
    /// The digest of the names of all the parts' plans.
    pub whole: Digest,
}

/// One plan of a suite. Its *place* is its position among the others, which is the order of reports.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Job {
    /// What a generator knows it by.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    pub plan: Plan,
    pub source: Option<String>,
    /// Whether the plan's file gives other plans too.
    pub is_row: bool,
    /// Set on a run that follows the one in which the operator was asked, to what was approved there. It does not ask
    /// again, and waits for its device.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approved: Option<BTreeSet<Risk>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SuiteSummary {
    pub suite_id: SuiteId,
    pub kind: SuiteKind,
    pub title: String,
    pub caller: String,
    pub created_at: Timestamp,
    pub finished_at: Option<Timestamp>,
    pub cancelled: bool,
    /// How many plans it has so far.
    pub total: usize,
    /// How those that have ended came out.
    pub counts: BTreeMap<Outcome, usize>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shard: Option<Shard>,
    /// The secrets that a restart has lost, and that its next plans are waiting for.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub lacks_secrets: BTreeSet<String>,
}

/// News for whoever is watching. None of it is stored.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SuiteUpdate {
    Started {
        place: usize,
        task_id: TaskId,
    },
    Asking {
        name: String,
        task_id: TaskId,
        question: String,
    },
    /// A line of progress, which may hold anyone's text.
    Said(String),
    /// `number` counts the plans that have ended.
    Ended {
        number: usize,
        name: String,
        outcome: Outcome,
        devices: String,
        duration_ms: Option<u64>,
    },
}

/// How one plan stands.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct JobResult {
    pub place: usize,
    pub is_row: bool,
    pub entry: Entry,
    /// Why it has no task's verdict.
    pub error: Option<Error>,
}

impl NewSuite {
    pub fn new(order: SuiteOrder) -> Self {
        let (now, salt) = (Timestamp::now(), uuid::Uuid::new_v4().as_fields().1);
        let id = format!("{}{:03}-{salt:04x}", now.strftime("%Y%m%d-%H%M%S"), now.subsec_millisecond());
        let suite_id = id.parse().expect("digits and dashes make a suite id");
        Self { suite_id, order, jobs: Vec::new(), secrets: Secrets::default(), builds: BTreeMap::new() }
    }
}

/// The file that a suite has in the home's `folder` of suites for just as long as it is unfinished.
pub fn running_journal(folder: &Path, suite_id: &str) -> PathBuf {
    folder.join("running").join(format!("{suite_id}.jsonl"))
}

impl Job {
    pub fn new(plan: Plan, source: Option<String>) -> Self {
        Self { plan, source, ..Self::default() }
    }

    /// The plan's file, or else its goal, which names its row.
    pub fn name(&self) -> &str {
        self.source.as_deref().filter(|_| !self.is_row).unwrap_or(&self.plan.goal)
    }
}

impl JobResult {
    /// The same as [`Job::name`].
    pub fn name(&self) -> &str {
        self.entry.line.source.as_deref().filter(|_| !self.is_row).unwrap_or(&self.entry.line.goal)
    }

    pub fn exit_code(&self) -> u8 {
        let result = self.entry.record().and_then(|record| record.result.as_ref());
        let of_line = || if self.entry.line.outcome.passed() { 0 } else { Status::Inconclusive.exit_code() };
        let without_one = || self.error.as_ref().map_or_else(of_line, Error::exit_code);
        result.map_or_else(without_one, |result| result.exit_code())
    }
}

impl Client {
    /// Answers once the suite is on disk. Its plans may be more than a call can carry, so they go by way of a file in
    /// `folder`. This gives back its secrets, now with the passwords of its plans' URLs.
    pub async fn start_suite(&self, folder: &Path, suite: NewSuite) -> Result<Secrets, Error> {
        let NewSuite { suite_id, mut order, jobs, mut secrets, builds } = suite;
        order.title = hide_passwords(&order.title).into_owned();
        let write = || {
            create_private_folder(folder)?;
            let mut file = BufWriter::new(draft_in(folder, b"")?);
            for mut job in jobs {
                secrets.take_url_passwords(&mut job.plan);
                serde_json::to_writer(&mut file, &job)?;
                file.write_all(b"\n")?;
            }
            Ok::<_, std::io::Error>(file.into_inner()?)
        };
        let cannot =
            |error| Error::new(Code::EvidenceUnavailable, format!("cannot write {}: {error}", folder.display()));
        let file = write().map_err(cannot)?;
        let (order, jobs, offered) = (Box::new(order), file.path().to_owned(), secrets.clone());
        self.call(|reply| Call::Suite(SuiteCall::Start { suite_id, order, jobs, secrets: offered, builds, reply }))
            .await?;
        Ok(secrets)
    }

    /// `suite` is an id, an unambiguous start or end of one, or `latest`.
    pub async fn suite(&self, suite: &str) -> Result<SuiteSummary, Error> {
        self.call(|reply| Call::Suite(SuiteCall::Find { suite: suite.to_owned(), reply })).await
    }

    /// The newest first.
    pub async fn suites(&self, limit: usize) -> Result<Vec<SuiteSummary>, Error> {
        self.call(|reply| Call::Suite(SuiteCall::List { limit, reply })).await
    }

    /// It starts no more plans, and cancels those that have started. It ends when their nodes have answered.
    pub async fn cancel_suite(&self, suite_id: &SuiteId) -> Result<(), Error> {
        self.call(|reply| Call::Suite(SuiteCall::Cancel { suite_id: suite_id.clone(), reply })).await
    }

    pub async fn suite_job(&self, suite_id: &SuiteId, place: usize) -> Result<Job, Error> {
        self.call(|reply| Call::Suite(SuiteCall::Job { suite_id: suite_id.clone(), place, reply })).await
    }

    /// Every plan in order, whether it has ended, is under way or never ran. `keep` may drop what is not needed of each.
    pub async fn suite_results<T>(&self, suite_id: &SuiteId, keep: impl Fn(JobResult) -> T) -> Result<Vec<T>, Error> {
        let (mut results, mut next) = (Vec::new(), Some(0));
        while let Some(from) = next {
            let call = |reply| Call::Suite(SuiteCall::Results { suite_id: suite_id.clone(), from, reply });
            let (page, rest): (Vec<JobResult>, _) = self.call(call).await?;
            results.extend(page.into_iter().map(&keep));
            next = rest;
        }
        Ok(results)
    }

    /// What the generator of a suite that has ended made of it.
    pub async fn suite_conclusion<T: DeserializeOwned>(&self, suite_id: &SuiteId) -> Result<T, Error> {
        let conclusion =
            self.call(|reply| Call::Suite(SuiteCall::Conclusion { suite_id: suite_id.clone(), reply })).await?;
        serde_json::from_value(conclusion).map_err(crate::unreadable)
    }
}
