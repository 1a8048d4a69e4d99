//! What is kept of a task in `queue/` until it ends: the terms that it was submitted with, and marks that say it must
//! not go on. They are apart from the evidence, which names no path on this machine.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::{self, File},
    path::PathBuf,
};

use serde::{Deserialize, Serialize};
use tapproof_config::{create_private_folder, replace_file_unsynced};
use tapproof_model::{
    error::Error,
    ids::{Digest, TaskId},
};

use crate::{
    api::Session,
    engine::{Core, cannot_write},
};

/// What a task was submitted with, besides what its record holds and its secrets.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Terms {
    pub(crate) builds: BTreeMap<Digest, PathBuf>,
    pub(crate) wait_for_approval: bool,
    pub(crate) no_wait: bool,
    pub(crate) wait_for_nodes: bool,
    pub(crate) avoid: BTreeSet<String>,
    pub(crate) session: Option<Session>,
    /// Those that an earlier daemon left.
    #[serde(skip)]
    pub(crate) marks: BTreeSet<Mark>,
}

/// An empty file, since a disk with no room for data usually still takes one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Mark {
    Cancelled,
    /// Its caller was told that it had ended, and that could not be saved.
    Ended,
}

impl Core {
    /// Not synced: after a power cut a task may have the default terms, which allow it nothing more.
    pub(crate) async fn save_terms(&self, task_id: &TaskId, terms: &Terms) -> Result<(), Error> {
        if *terms == Terms::default() {
            return Ok(());
        }
        let (folder, path, terms) = (self.home.join(FOLDER), self.queue_file(task_id, TERMS), terms.clone());
        let write = move || {
            let write = || {
                create_private_folder(&folder)?;
                replace_file_unsynced(&path, &serde_json::to_vec(&terms)?)
            };
            write().map_err(|error| cannot_write(&path, error))
        };
        self.blocking(write).await
    }

    /// Once this returns, the mark survives a loss of power.
    pub(crate) async fn mark(&self, task_id: &TaskId, mark: Mark) -> Result<(), Error> {
        let (folder, path) = (self.home.join(FOLDER), self.queue_file(task_id, mark.extension()));
        let write = move || {
            let write = || {
                create_private_folder(&folder)?;
                File::create(&path)?;
                File::open(&folder)?.sync_all()
            };
            write().map_err(|error| cannot_write(&path, error))
        };
        self.blocking(write).await
    }

    /// Also makes the folder, while there is room for it.
    pub(crate) fn kept_terms(&self) -> BTreeMap<TaskId, Terms> {
        let folder = self.home.join(FOLDER);
        let entries = create_private_folder(&folder).and_then(|()| fs::read_dir(&folder));
        let task_of = |entry: fs::DirEntry| entry.path().file_stem()?.to_str()?.parse::<TaskId>().ok();
        let read = |task_id: TaskId| {
            let json = fs::read(self.queue_file(&task_id, TERMS)).unwrap_or_default();
            let marks = Mark::ALL.into_iter().filter(|mark| self.queue_file(&task_id, mark.extension()).exists());
            let terms = Terms { marks: marks.collect(), ..serde_json::from_slice(&json).unwrap_or_default() };
            (task_id, terms)
        };
        entries.into_iter().flatten().flatten().filter_map(task_of).map(read).collect()
    }

    /// What stays behind is cleared at the next start.
    pub(crate) fn forget_terms(&self, task_id: &TaskId) {
        for extension in Mark::ALL.map(Mark::extension).into_iter().chain([TERMS]) {
            let _ = fs::remove_file(self.queue_file(task_id, extension));
        }
    }

    fn queue_file(&self, task_id: &TaskId, extension: &str) -> PathBuf {
        self.home.join(FOLDER).join(format!("{task_id}.{extension}"))
    }
}

impl Mark {
    const ALL: [Self; 2] = [Self::Cancelled, Self::Ended];

    fn extension(self) -> &'static str {
        match self {
            Self::Cancelled => "cancelled",
            Self::Ended => "ended",
        }
    }
}

const FOLDER: &str = "queue";
const TERMS: &str = "json";
