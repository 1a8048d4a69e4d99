//! One suite in memory: how each of its plans stands, and the news for its watchers.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, VecDeque},
    path::{Path, PathBuf},
    sync::Arc,
};

use jiff::Timestamp;
use serde_json::Value;
use tapproof_client::{
    socket::{LONGEST_WAIT, NewsCursor, SuiteNews},
    suite::{Job, JobResult, SuiteKind, SuiteOrder, SuiteSummary, SuiteUpdate},
};
use tapproof_plan::secret::Secrets;
use tapproof_screen::text::{quote, shorten};
use tapproof_store::report::Outcome;
use tapproof_types::{
    error::{Code, Error},
    ids::{Digest, SuiteId, TaskId},
    url_password::hide_passwords,
};
use tokio::{sync::watch, time::timeout};
use tokio_util::sync::CancellationToken;

use super::{
    folder::Folder,
    journal::{Ending, Journal, MOST_RUNS, Record, Span},
};
use crate::engine::Core;

pub(crate) struct Suite {
    pub(super) id: SuiteId,
    pub(super) order: SuiteOrder,
    pub(super) folder: Folder,
    pub(super) journal: Journal,
    pub(super) state: watch::Sender<State>,
    pub(super) cancelled: CancellationToken,
    /// Whether an earlier daemon began it.
    pub(super) is_resumed: bool,
    created_at: Timestamp,
    reading: u64,
}

#[derive(Default)]
pub(super) struct State {
    /// Where each plan is in the journal.
    pub(super) jobs: Vec<Span>,
    keys: HashMap<String, usize>,
    /// One for each plan, and again for each repeat.
    pub(super) places: Vec<Place>,
    counts: BTreeMap<Outcome, usize>,
    /// Whether its plans are independent of each other, and so may have spare devices.
    pub(super) takes_spare: bool,
    /// How many repeats were not needed.
    spared: usize,
    /// Like a task's, they are only in memory.
    pub(super) secrets: Secrets,
    pub(super) lacks_secrets: BTreeSet<String>,
    /// The latest news, and how much there has been in all.
    news: VecDeque<SuiteUpdate>,
    news_count: usize,
    /// The latest results, which then need not be read and judged again.
    pub(super) fresh: VecDeque<JobResult>,
    pub(super) conclusion: Option<Result<Value, Error>>,
    pub(super) closed: Option<SuiteSummary>,
    /// Whether its journal is among the finished ones.
    pub(super) is_stored_whole: bool,
}

#[derive(Clone)]
pub(super) enum Place {
    Waiting,
    Running(TaskId),
    Ended(Box<Ending>),
    NotRun,
    /// A repeat that was not needed.
    Spared,
}

impl Suite {
    pub(super) fn create(
        folder: Folder,
        id: SuiteId,
        mut order: SuiteOrder,
        jobs: &Path,
        builds: &BTreeMap<Digest, PathBuf>,
        secrets: Secrets,
    ) -> Result<Self, Error> {
        order.title = hide_passwords(&order.title).into_owned();
        let (path, most_jobs) = (folder.running(&id), MOST_RUNS / order.rules.repeats.saturating_add(1));
        let stored = folder.prepare(&id, builds).and_then(|()| Journal::create(&path, order, jobs, most_jobs));
        let suite = stored.and_then(|()| Self::read(folder.clone(), id.clone(), path.clone())).inspect_err(|_| {
            // Its caller is told that it was refused, so no later daemon may find it.
            let _ = std::fs::remove_file(&path);
            folder.remove_extras(&id);
        })?;
        suite.state.send_modify(|state| state.secrets = secrets);
        Ok(suite)
    }

    pub(super) fn resume(folder: Folder, id: SuiteId) -> Result<Self, Error> {
        let suite = Self { is_resumed: true, ..Self::read(folder.clone(), id.clone(), folder.running(&id))? };
        if folder.is_cancelled(&id) {
            suite.cancelled.cancel();
        }
        Ok(suite)
    }

    pub(super) fn finished(folder: Folder, id: SuiteId) -> Result<Self, Error> {
        let path = folder.finished(&id);
        if !path.exists() {
            return Err(Error::new(Code::InvalidRequest, format!("there is no suite {}", quote(id.as_str()))));
        }
        let suite = Self::read(folder, id, path.clone())?;
        suite.state.send_modify(|state| state.is_stored_whole = true);
        let cut_short = || Error::new(Code::EvidenceUnavailable, format!("{} is cut short", path.display()));
        suite.is_over().then_some(suite).ok_or_else(cut_short)
    }

    fn read(folder: Folder, id: SuiteId, path: PathBuf) -> Result<Self, Error> {
        let (mut header, mut state, mut endings) = (None, State::default(), Vec::new());
        let no_order = Error::new(Code::EvidenceUnavailable, format!("{} has lost its first line", path.display()));
        let journal = Journal::open(path, |span, record| match record {
            Record::Opened(own) => header = Some(own),
            Record::Job(job) => _ = state.add(span, job.key),
            Record::Ended(ending) => endings.push(ending),
            Record::Concluded(conclusion) => state.conclusion = Some(conclusion),
            Record::Closed(summary) => state.closed = Some(*summary),
        })?;
        let header = *header.ok_or(no_order)?;
        let runs = state.jobs.len().saturating_mul(header.order.rules.repeats.saturating_add(1));
        state.places.resize(runs.min(MOST_RUNS), Place::Waiting);
        endings.into_iter().for_each(|ending| state.end(ending));

        let suite = Self {
            id,
            order: header.order,
            folder,
            journal,
            state: watch::Sender::new(state),
            cancelled: CancellationToken::new(),
            is_resumed: false,
            created_at: header.created_at,
            reading: uuid::Uuid::new_v4().as_u64_pair().1,
        };
        if suite.is_over() {
            suite.give_up(0..runs);
        }
        Ok(suite)
    }

    pub(super) fn is_over(&self) -> bool {
        self.state.borrow().closed.is_some()
    }

    pub(super) fn is_stored_whole(&self) -> bool {
        self.state.borrow().is_stored_whole
    }

    /// Whether it starts no more plans.
    pub(super) fn is_stopped(&self) -> bool {
        let has_failed = || self.state.borrow().counts.keys().any(|outcome| !outcome.passed());
        self.cancelled.is_cancelled()
            || ((self.order.rules.fail_fast || self.order.rules.until_failure) && has_failed())
    }

    pub(super) fn summary(&self) -> SuiteSummary {
        let state = self.state.borrow();
        state.closed.clone().unwrap_or_else(|| self.summary_of(&state))
    }

    fn summary_of(&self, state: &State) -> SuiteSummary {
        SuiteSummary {
            suite_id: self.id.clone(),
            kind: self.order.kind,
            title: shorten(&self.order.title, LONGEST_NAME),
            caller: shorten(&self.order.terms.caller, LONGEST_NAME),
            created_at: self.created_at,
            finished_at: None,
            cancelled: self.cancelled.is_cancelled(),
            total: state.places.len() - state.spared,
            counts: state.counts.clone(),
            shard: self.order.shard.clone(),
            lacks_secrets: state.lacks_secrets.clone(),
        }
    }

    /// Ends those of these plans that have not begun.
    pub(super) fn give_up(&self, places: impl IntoIterator<Item = usize>) {
        self.state.send_if_modified(|state| {
            let mut is_changed = false;
            for place in places {
                let is_spare = self.order.rules.until_failure && place >= state.jobs.len();
                let Some(own @ Place::Waiting) = state.places.get_mut(place) else { continue };
                (*own, is_changed) = (if is_spare { Place::Spared } else { Place::NotRun }, true);
                *if is_spare { &mut state.spared } else { state.counts.entry(Outcome::NotRun).or_default() } += 1;
            }
            is_changed
        });
    }

    pub(super) fn tell(&self, update: SuiteUpdate) {
        self.state.send_modify(|state| state.tell(update));
    }

    pub(crate) fn say(&self, line: String) {
        self.tell(SuiteUpdate::Said(line));
    }

    pub(crate) async fn news(&self, cursor: Option<NewsCursor>, offered: &Secrets) -> SuiteNews {
        self.state.send_if_modified(|state| {
            let wanted: Vec<_> = offered.iter().filter(|(name, _)| state.lacks_secrets.remove(*name)).collect();
            wanted.iter().for_each(|(name, value)| state.secrets.insert((*name).to_owned(), (*value).to_owned()));
            !wanted.is_empty()
        });
        let seen = cursor.filter(|cursor| cursor.reading == self.reading).map(|cursor| cursor.count);
        let has_news = |state: &State| seen != Some(state.news_count) || state.closed.is_some();
        let _ = timeout(LONGEST_WAIT, self.state.subscribe().wait_for(has_news)).await;

        let state = self.state.borrow();
        let unseen = state.news_count.saturating_sub(seen.unwrap_or(0)).min(state.news.len());
        SuiteNews {
            summary: state.closed.clone().unwrap_or_else(|| self.summary_of(&state)),
            updates: state.news.range(state.news.len() - unseen..).cloned().collect(),
            cursor: NewsCursor { reading: self.reading, count: state.news_count },
        }
    }

    pub(crate) async fn cancel(self: Arc<Self>, core: &Core) -> Result<(), Error> {
        if self.is_over() {
            return Ok(());
        }
        self.cancelled.cancel();
        core.blocking(move || self.folder.mark_cancelled(&self.id)).await.map_err(|error| Error {
            message: format!("the suite is being cancelled, but a restart would forget that: {error}"),
            ..error
        })
    }

    /// Adds a generator's plan, unless it was added before a restart.
    pub(crate) async fn add(self: Arc<Self>, core: &Core, job: Job) -> Result<usize, Error> {
        let is_open = self.order.kind != SuiteKind::Plans && self.state.borrow().conclusion.is_none();
        let Some(key) = job.key.clone().filter(|_| is_open) else {
            return Err(Error::new(Code::InvalidRequest, format!("suite {} takes no more plans", self.id)));
        };
        if let Some(&place) = self.state.borrow().keys.get(&key) {
            return Ok(place);
        }
        let note = |suite: &Self, span| {
            let mut place = 0;
            suite.state.send_modify(|state| place = state.add(span, Some(key)));
            place
        };
        core.blocking(move || self.journal.append(&Record::Job(&job), |span| note(&self, span))).await
    }

    pub(crate) fn conclusion(&self) -> Result<Value, Error> {
        let none = || Err(Error::new(Code::InvalidRequest, format!("suite {} has no conclusion", self.id)));
        self.state.borrow().conclusion.clone().unwrap_or_else(none)
    }
}

impl State {
    fn add(&mut self, span: Span, key: Option<String>) -> usize {
        let place = self.jobs.len();
        self.keys.extend(key.map(|key| (key, place)));
        self.jobs.push(span);
        self.places.push(Place::Waiting);
        place
    }

    pub(super) fn end(&mut self, ending: Box<Ending>) {
        if let Some(place @ (Place::Waiting | Place::Running(_))) = self.places.get_mut(ending.place) {
            *self.counts.entry(ending.outcome).or_default() += 1;
            *place = Place::Ended(ending);
        }
    }

    pub(super) fn ended(&self) -> usize {
        self.counts.values().sum()
    }

    pub(super) fn span_of(&self, place: usize) -> Option<Span> {
        self.places.get(place).map(|_| self.jobs[place % self.jobs.len()].clone())
    }

    pub(super) fn tell(&mut self, update: SuiteUpdate) {
        if self.news.len() == MOST_NEWS {
            self.news.pop_front();
        }
        self.news.push_back(update);
        self.news_count += 1;
    }
}

/// A watcher that falls further behind misses some lines of progress, and no result.
const MOST_NEWS: usize = 4096;
const LONGEST_NAME: usize = 200;
