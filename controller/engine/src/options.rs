//! What is kept of a task in `queue/` until it ends: the options that it was submitted with, and marks that say it must
//! not go on. They are apart from the evidence, which names no path on this machine.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::{self, File},
    path::PathBuf,
};

use serde::{Deserialize, Serialize};
use tapproof_client::api::Session;
use tapproof_os::files::{Durability, create_private_folder, replace_file, sync_folder};
use tapproof_types::{
    error::Error,
    ids::{Digest, TaskId},
};

use crate::engine::{Core, cannot_write};

/// What a task was submitted with, besides what its record holds and its secrets.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct SubmitOptions {
    pub(crate) builds: BTreeMap<Digest, PathBuf>,
    pub(crate) wait_for_approval: bool,
    pub(crate) no_wait: bool,
    pub(crate) wait_for_nodes: bool,
    pub(crate) avoid: BTreeSet<String>,
    pub(crate) takes_spare: bool,
    pub(crate) session: Option<Session>,
    pub(crate) reaches_any_origin: bool,
    /// The marks that an earlier daemon left.
    #[serde(skip)]
    pub(crate) marks: BTreeSet<Mark>,
}

/// A mark is stored as an empty file, since a disk with no room for data usually still takes one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Mark {
    Cancelled,
    /// The caller was told that the task had ended, but the result could not be saved.
    Ended,
}

impl Core {
    /// The file is not synced: after a power cut a task may have the default options, which allow it nothing more.
    pub(crate) async fn save_options(&self, task_id: &TaskId, options: &SubmitOptions) -> Result<(), Error> {
        if *options == SubmitOptions::default() {
            return Ok(());
        }
        let (folder, path, options) = (self.home.join(FOLDER), self.queue_file(task_id, TERMS), options.clone());
        let write = move || {
            let write = || {
                create_private_folder(&folder)?;
                replace_file(&path, &serde_json::to_vec(&options)?, Durability::Unsynced)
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
                sync_folder(&folder)
            };
            write().map_err(|error| cannot_write(&path, error))
        };
        self.blocking(write).await
    }

    /// Reads the saved options. It also creates their folder, while the disk has room for it.
    pub(crate) fn kept_options(&self) -> BTreeMap<TaskId, SubmitOptions> {
        let folder = self.home.join(FOLDER);
        let entries = create_private_folder(&folder).and_then(|()| fs::read_dir(&folder));
        let task_of = |entry: fs::DirEntry| entry.path().file_stem()?.to_str()?.parse::<TaskId>().ok();
        let read = |task_id: TaskId| {
            let json = fs::read(self.queue_file(&task_id, TERMS)).unwrap_or_default();
            let marks = Mark::ALL.into_iter().filter(|mark| self.queue_file(&task_id, mark.extension()).exists());
            let options = SubmitOptions { marks: marks.collect(), ..serde_json::from_slice(&json).unwrap_or_default() };
            (task_id, options)
        };
        entries.into_iter().flatten().flatten().filter_map(task_of).map(read).collect()
    }

    /// Removes a task's files. Any that remain are removed at the next start.
    pub(crate) fn forget_options(&self, task_id: &TaskId) {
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
