//! Where suites are in the home. `suites/ID.jsonl` is the journal of one that has ended. One that has not is in
//! `suites/running/`, with the builds that it needs and, if it must start no more, an empty file that says so.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    time::Duration,
};

use tapproof_client::suite::running_journal;
use tapproof_os::files::{create_private_folder, sync_folder};
use tapproof_types::{
    error::{Code, Error},
    ids::{Digest, SuiteId},
};

use crate::engine::cannot_write;

#[derive(Clone)]
pub(super) struct Folder(PathBuf);

impl Folder {
    pub(super) fn at(path: PathBuf) -> Self {
        Self(path)
    }

    pub(super) fn finished(&self, suite_id: &SuiteId) -> PathBuf {
        self.0.join(format!("{suite_id}.{JOURNAL}"))
    }

    pub(super) fn running(&self, suite_id: &SuiteId) -> PathBuf {
        running_journal(&self.0, suite_id.as_str())
    }

    pub(super) fn build(&self, suite_id: &SuiteId, digest: &Digest) -> PathBuf {
        self.beside(suite_id, BUILDS).join(digest.as_str())
    }

    pub(super) fn finished_ids(&self) -> Vec<SuiteId> {
        paths_in(&self.0).filter_map(|path| id_of(&path, JOURNAL)).collect()
    }

    /// The unfinished suites, oldest first. What a kill left of any other is removed.
    pub(super) fn recover(&self) -> Vec<SuiteId> {
        let folder = self.0.join(RUNNING);
        let mut ids = Vec::from_iter(paths_in(&folder).filter_map(|path| id_of(&path, JOURNAL)));
        ids.sort();
        for path in paths_in(&folder) {
            let owner = [JOURNAL, BUILDS, CANCELLED].into_iter().find_map(|ending| id_of(&path, ending));
            if owner.is_none_or(|owner| !ids.contains(&owner)) {
                let _ = fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path));
            }
        }
        ids
    }

    /// A packed build is its caller's temporary file, and any other may be built again in place, so the suite takes its own.
    pub(super) fn prepare(&self, suite_id: &SuiteId, builds: &BTreeMap<Digest, PathBuf>) -> Result<(), Error> {
        let folder = if builds.is_empty() { self.0.join(RUNNING) } else { self.beside(suite_id, BUILDS) };
        create_private_folder(&folder).map_err(|error| cannot_write(&folder, error))?;
        for (digest, path) in builds {
            fs::copy(path, self.build(suite_id, digest)).map_err(|error| {
                Error::new(Code::InvalidRequest, format!("cannot keep {} for the suite: {error}", path.display()))
            })?;
        }
        Ok(())
    }

    /// Once this returns, the mark survives a loss of power. A disk with no room for data usually still takes it.
    pub(super) fn mark_cancelled(&self, suite_id: &SuiteId) -> Result<(), Error> {
        let path = self.beside(suite_id, CANCELLED);
        File::create(&path).and_then(|_| sync_folder(&self.0.join(RUNNING))).map_err(|error| cannot_write(&path, error))
    }

    pub(super) fn is_cancelled(&self, suite_id: &SuiteId) -> bool {
        self.beside(suite_id, CANCELLED).exists()
    }

    pub(super) fn finish(&self, suite_id: &SuiteId) -> io::Result<()> {
        fs::rename(self.running(suite_id), self.finished(suite_id))?;
        self.remove_extras(suite_id);
        Ok(())
    }

    /// Whatever remains goes at the next start.
    pub(super) fn remove_extras(&self, suite_id: &SuiteId) {
        let _ = fs::remove_file(self.beside(suite_id, CANCELLED));
        let _ = fs::remove_dir_all(self.beside(suite_id, BUILDS));
    }

    pub(super) fn remove(&self, suite_id: &SuiteId) -> Result<(), Error> {
        let path = self.finished(suite_id);
        fs::remove_file(&path).map_err(|error| cannot_write(&path, error))
    }

    /// A caller that is killed while it submits a suite leaves the file of its plans.
    pub(super) fn remove_old_drafts(&self) {
        let age = |path: &Path| path.metadata().ok()?.modified().ok()?.elapsed().ok();
        let is_draft =
            |path: &PathBuf| path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b".tmp"));
        for path in paths_in(&self.0).filter(is_draft).filter(|path| age(path) > Some(ABANDONED_AFTER)) {
            let _ = fs::remove_file(path);
        }
    }

    fn beside(&self, suite_id: &SuiteId, ending: &str) -> PathBuf {
        self.0.join(RUNNING).join(format!("{suite_id}.{ending}"))
    }
}

fn paths_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

fn id_of(path: &Path, ending: &str) -> Option<SuiteId> {
    path.extension().filter(|own| *own == ending)?;
    path.file_stem()?.to_str()?.parse().ok()
}

const RUNNING: &str = "running";
const JOURNAL: &str = "jsonl";
const BUILDS: &str = "builds";
const CANCELLED: &str = "cancelled";
const ABANDONED_AFTER: Duration = Duration::from_secs(3600);
