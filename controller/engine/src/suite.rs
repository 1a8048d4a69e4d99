//! Suites: starting one, finding one, and taking up at the start those that an earlier daemon left.
//!
//! A suite's `journal` is what is stored of it, and its `state` what is known in memory. `drive` decides which plans
//! start, and `attempts` takes each to its end. No plan runs twice, because each attempt's task id follows from the
//! suite's, and admitting an id again only finds its task.

mod attempts;
mod drive;
mod folder;
mod journal;
mod queue;
mod results;
mod state;

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use tapproof_client::suite::{Generate, SuiteOrder, SuiteSummary};
use tapproof_plan::secret::Secrets;
use tapproof_screen::text::quote;
use tapproof_store::{Filter, Page};
use tapproof_types::{
    error::{Code, Error},
    ids::{Digest, SuiteId},
};

use self::{folder::Folder, state::Suite};
use crate::{clock::Moment, engine::Core};

pub(crate) struct Suites {
    folder: Folder,
    generate: Generate,
    /// Those that are unfinished, and those that were lately asked about, with when.
    known: Mutex<HashMap<SuiteId, (Arc<Suite>, Moment)>>,
    /// Held while one is stored, so that a call that comes twice makes one suite.
    starting: tokio::sync::Mutex<()>,
}

impl Suites {
    pub(crate) fn new(folder: PathBuf, generate: Generate) -> Self {
        Self { folder: Folder::at(folder), generate, known: Mutex::default(), starting: tokio::sync::Mutex::default() }
    }

    pub(crate) fn unfinished(&self) -> Vec<SuiteId> {
        let known = self.known.lock();
        known.iter().filter(|(_, (suite, _))| !suite.is_over()).map(|(suite_id, _)| suite_id.clone()).collect()
    }

    pub(crate) fn forget_unused(&self, now: Moment) {
        self.known.lock().retain(|_, (suite, used_at)| {
            if !suite.is_stored_whole() {
                *used_at = now;
            }
            now < *used_at + KEPT_IN_MEMORY
        });
    }

    fn in_memory(&self, suite_id: &SuiteId) -> Option<Arc<Suite>> {
        self.known.lock().get(suite_id).map(|(suite, _)| suite.clone())
    }
}

impl Core {
    pub(crate) async fn start_suite(
        self: &Arc<Self>,
        suite_id: SuiteId,
        order: SuiteOrder,
        jobs: PathBuf,
        secrets: Secrets,
        builds: BTreeMap<Digest, PathBuf>,
    ) -> Result<(), Error> {
        let _turn = self.suites.starting.lock().await;
        if self.suite(&suite_id).await.is_ok() {
            return Ok(());
        }
        self.hold_time(order.terms.session.as_ref())?;
        let folder = self.suites.folder.clone();
        let suite = self.blocking(move || Suite::create(folder, suite_id, order, &jobs, &builds, secrets)).await?;
        self.take_on_suite(suite);
        Ok(())
    }

    /// One that cannot be read does not hold up the others.
    pub(crate) async fn recover_suites(self: &Arc<Self>) -> Result<(), Error> {
        let folder = self.suites.folder.clone();
        let read = move || {
            let resume = |suite_id| {
                Suite::resume(folder.clone(), suite_id)
                    .inspect_err(|error| tracing::error!("skipping a suite: {error}"))
            };
            Ok(Vec::from_iter(folder.recover().into_iter().flat_map(resume)))
        };
        self.blocking(read).await?.into_iter().for_each(|suite| self.take_on_suite(suite));
        Ok(())
    }

    fn take_on_suite(self: &Arc<Self>, suite: Suite) {
        let suite = Arc::new(suite);
        self.suites.known.lock().insert(suite.id.clone(), (suite.clone(), self.now()));
        self.spawn(drive::drive(self.clone(), suite));
    }

    pub(crate) async fn suite(&self, suite_id: &SuiteId) -> Result<Arc<Suite>, Error> {
        let suite = match self.suites.in_memory(suite_id) {
            Some(suite) => suite,
            None => {
                let (folder, suite_id) = (self.suites.folder.clone(), suite_id.clone());
                Arc::new(self.blocking(move || Suite::finished(folder, suite_id)).await?)
            }
        };
        self.suites.known.lock().insert(suite_id.clone(), (suite.clone(), self.now()));
        Ok(suite)
    }

    pub(crate) async fn find_suite(self: &Arc<Self>, name: String) -> Result<SuiteSummary, Error> {
        if let Some(suite) = name.parse().ok().and_then(|suite_id| self.suites.in_memory(&suite_id)) {
            return Ok(suite.summary());
        }
        let mut ids = self.suite_ids().await?;
        match name.as_str() {
            "latest" => ids.truncate(1),
            name => ids.retain(|id| !name.is_empty() && (id.as_str().starts_with(name) || id.as_str().ends_with(name))),
        }
        let refuse = |message| Err(Error::new(Code::InvalidRequest, message).hint("`tapproof suite list` shows them"));
        match &ids[..] {
            [suite_id] => Ok(self.suite(suite_id).await?.summary()),
            [] if name == "latest" => refuse("no suite has been run yet".to_owned()),
            [] => refuse(format!("there is no suite {}", quote(&name))),
            several => refuse(format!("{} fits {} suites", quote(&name), several.len())),
        }
    }

    pub(crate) async fn list_suites(self: &Arc<Self>, limit: usize) -> Result<Vec<SuiteSummary>, Error> {
        let (core, ids) = (self.clone(), self.suite_ids().await?);
        let summary = move |id: SuiteId| {
            let stored = || journal::last_summary(&core.suites.folder.finished(&id));
            core.suites.in_memory(&id).map(|suite| suite.summary()).or_else(stored)
        };
        self.blocking(move || Ok(ids.into_iter().filter_map(summary).take(limit).collect())).await
    }

    /// The newest first.
    async fn suite_ids(&self) -> Result<Vec<SuiteId>, Error> {
        let (folder, mut ids) = (self.suites.folder.clone(), Vec::from_iter(self.suites.known.lock().keys().cloned()));
        ids.extend(self.blocking(move || Ok(folder.finished_ids())).await?);
        ids.sort_by(|a, b| b.cmp(a));
        ids.dedup();
        Ok(ids)
    }

    /// Removes the finished suites of which no task is left. It blocks.
    pub(crate) fn remove_empty_suites(&self) -> Result<(), Error> {
        let (folder, finished) = (&self.suites.folder, self.suites.folder.finished_ids());
        let (mut used, mut page) = (HashSet::new(), Page { limit: 1000, before: None });
        loop {
            let listing = self.store.list(&Filter::default(), &page)?;
            used.extend(listing.tasks.into_iter().filter_map(|row| row.suite_id));
            page.before = listing.next;
            if page.before.is_none() {
                break;
            }
        }
        for suite_id in finished.iter().filter(|suite_id| !used.contains(*suite_id)) {
            self.suites.known.lock().remove(suite_id);
            folder.remove(suite_id)?;
        }
        folder.remove_old_drafts();
        Ok(())
    }
}

/// Long enough for a caller to read the results of a suite that has just ended.
const KEPT_IN_MEMORY: Duration = Duration::from_secs(10);
