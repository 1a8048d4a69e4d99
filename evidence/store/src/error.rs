//! Why the store could not do something, in the cases that a caller would treat differently.

use std::{
    io,
    path::{Path, PathBuf},
};

use tapproof_screen::text::quote;
use tapproof_types::{
    error::{Code, Error},
    ids::{Digest, TaskId},
    status::Status,
};

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("{} is in use by another process", .0.display())]
    Locked(PathBuf),
    #[error("{} has evidence format {found}, and this version of tapproof reads up to {known}", dir.display())]
    NewerFormat { dir: PathBuf, found: u32, known: u32 },
    #[error("no task has the id {}", quote(.0))]
    NoSuchTask(String),
    #[error("several tasks have an id that starts with {}", quote(.0))]
    AmbiguousTask(String),
    #[error("task {task_id} has not finished: it is {status}")]
    Unfinished { task_id: TaskId, status: Status },
    #[error("evidence {} is not in the store", .0.short())]
    NoSuchBlob(Digest),
    #[error("{} is damaged: {why}", path.display())]
    Damaged { path: PathBuf, why: String },
    #[error("the stored verdict of task {task_id} does not follow from its evidence: {why}")]
    Altered { task_id: TaskId, why: String },
    #[error("an event of task {0} is more than one line")]
    NotOneLine(TaskId),
    #[error("no space is left for {}", .0.display())]
    Full(PathBuf),
    #[error("cannot use {}: {source}", path.display())]
    Io { path: PathBuf, source: io::Error },
    #[error("the task index failed: {0}")]
    Index(#[source] sled::Error),
}

impl StoreError {
    pub(crate) fn damaged(path: &Path, why: impl ToString) -> Self {
        Self::Damaged { path: path.to_owned(), why: why.to_string() }
    }
}

impl From<sled::Error> for StoreError {
    fn from(error: sled::Error) -> Self {
        match error {
            sled::Error::Io(error) if is_full(&error) => Self::Full("the task index".into()),
            other => Self::Index(other),
        }
    }
}

fn is_full(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded)
}

/// Names the file that an I/O error is about.
pub(crate) trait At<T> {
    fn at(self, path: &Path) -> Result<T, StoreError>;
}

impl<T> At<T> for io::Result<T> {
    fn at(self, path: &Path) -> Result<T, StoreError> {
        self.map_err(|source| {
            let path = path.to_owned();
            if is_full(&source) { StoreError::Full(path) } else { StoreError::Io { path, source } }
        })
    }
}

impl From<StoreError> for Error {
    fn from(error: StoreError) -> Self {
        use StoreError::*;
        let (code, hint) = match &error {
            NoSuchTask(_) => (Code::InvalidRequest, "`tapproof tasks` lists the stored tasks"),
            AmbiguousTask(_) => (Code::InvalidRequest, "give more of the id"),
            Unfinished { .. } => (Code::InvalidRequest, "wait for it, or end it with `tapproof cancel`"),
            Locked(_) => (Code::EvidenceUnavailable, "give each home an `evidence.dir` of its own"),
            NewerFormat { .. } => (Code::EvidenceUnavailable, "upgrade tapproof, or use another home"),
            Full(_) => (Code::EvidenceUnavailable, "free some space, for example with `tapproof gc`"),
            Io { .. } => (Code::EvidenceUnavailable, "check the folder's owner and permissions"),
            NoSuchBlob(_) | Damaged { .. } | Altered { .. } | Index(_) => {
                (Code::EvidenceUnavailable, "`tapproof store check` lists what is damaged and rebuilds the index")
            }
            NotOneLine(_) => return Self::new(Code::Internal, error.to_string()),
        };
        Self::new(code, error.to_string()).hint(hint)
    }
}
