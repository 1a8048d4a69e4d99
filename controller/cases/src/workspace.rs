//! A named set of cases and of knowledge about apps, kept in the home and used by one run at a time.
//!
//! Everything is in one file, which is replaced whole. Reading takes no lock and makes nothing. An edit takes a
//! short lock of its own, so a run, which read its cases when it began, does not hold edits up.

mod knowledge;
mod rules;

use std::{
    fs,
    fs::{File, TryLockError},
    io,
    io::Write,
    path::{Path, PathBuf},
    time::Duration,
};

use serde::{Deserialize, Serialize};
use tapproof_config::Home;
use tapproof_os::{
    files::{Durability, create_private_folder, private_file, replace_file},
    lock,
};
use tapproof_screen::text::{printable, quote};
use tapproof_types::error::{Code, Error};

pub use self::{
    knowledge::{Alias, Knowledge, KnownPath, Page, PathKind},
    rules::{Overrides, Selection},
};
use crate::{bad_input, cannot};

/// The workspace of whoever names none.
pub const DEFAULT: &str = "default";

#[derive(Clone, Debug)]
pub struct Workspace {
    name: String,
    folder: PathBuf,
}

/// The right to run a workspace's cases. It ends when this is dropped, or its process dies.
#[derive(Debug)]
pub struct RunLock {
    _file: File,
}

/// The content of `workspace.json`.
#[derive(Default, Serialize, Deserialize)]
struct Stored {
    format: u64,
    rules: rules::Rules,
    knowledge: Knowledge,
}

impl Workspace {
    /// Names differ by more than letter case, because some file systems do.
    pub fn open(home: &Home, name: &str) -> Result<Self, Error> {
        let is_fit = (1..=LONGEST_NAME).contains(&name.chars().count())
            && name.starts_with(char::is_alphanumeric)
            && name.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c));
        if !is_fit {
            return Err(bad_input(format!("{} cannot name a workspace", quote(name)))
                .hint(format!("use up to {LONGEST_NAME} letters, digits, `-`, `_` and `.`, a letter or digit first")));
        }
        let name = name.to_lowercase();
        Ok(Self { folder: home.path().join("workspaces").join(&name), name })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// Where its runs keep their files. It exists once the workspace has been locked or edited.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Takes the workspace for one run, or refuses with `workspace_busy`. `holder` is what others are then told.
    pub fn lock(&self, holder: &str) -> Result<RunLock, Error> {
        let path = self.folder.join(RUN_LOCK);
        let Some(mut file) = self.take(&path, RUN_TIMEOUT)? else {
            let holder = fs::read_to_string(&path).unwrap_or_default();
            let message = format!("the workspace {} is in use by {}", self.name, printable(holder.trim()));
            return Err(Error::new(Code::WorkspaceBusy, message).hint("wait for that run, or use another workspace"));
        };
        let noted = file.set_len(0).and_then(|()| writeln!(file, "{holder} (process {})", std::process::id()));
        noted.map_err(|error| cannot("write", &path, &error))?;
        Ok(RunLock { _file: file })
    }

    /// Who is running it now, if anyone is. It changes nothing.
    pub fn holder(&self) -> Option<String> {
        let file = File::open(self.folder.join(RUN_LOCK)).ok()?;
        lock::is_held(&file).then(|| io::read_to_string(&file).unwrap_or_default().trim().to_owned())
    }

    fn read(&self) -> Result<Stored, Error> {
        #[derive(Deserialize)]
        struct Format {
            format: u64,
        }
        let path = self.folder.join(FILE);
        let bytes = match fs::read(&path) {
            Ok(bytes) => bytes,
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Stored::default()),
            Err(error) => return Err(cannot("read", &path, &error)),
        };
        let damaged = |error: serde_json::Error| {
            bad_input(format!("{} is damaged: {error}", path.display()))
                .hint("repair it or move it away, or use another workspace")
        };
        match serde_json::from_slice::<Format>(&bytes).map_err(damaged)?.format {
            FORMAT => serde_json::from_slice(&bytes).map_err(damaged),
            other => Err(bad_input(format!(
                "the workspace {} has format {other}, and this tapproof reads only format {FORMAT}",
                self.name
            ))
            .hint("upgrade tapproof, or use another workspace")),
        }
    }

    /// Nothing is written if `change` fails.
    fn edit<T>(&self, change: impl FnOnce(&mut Stored) -> Result<T, Error>) -> Result<T, Error> {
        let busy = || Error::new(Code::WorkspaceBusy, format!("the workspace {} is being edited", self.name));
        let _editing = self.take(&self.folder.join(EDIT_LOCK), EDIT_TIMEOUT)?.ok_or_else(busy)?;
        let mut stored = Stored { format: FORMAT, ..self.read()? };
        let outcome = change(&mut stored)?;
        let path = self.folder.join(FILE);
        let replace = || replace_file(&path, &serde_json::to_vec_pretty(&stored)?, Durability::Full);
        replace().map_err(|error| cannot("write", &path, &error))?;
        Ok(outcome)
    }

    /// Locks the file and returns it, or `None` if someone else still has it after `timeout`.
    fn take(&self, path: &Path, timeout: Duration) -> Result<Option<File>, Error> {
        let made = create_private_folder(&self.folder);
        let file = made.and_then(|()| private_file().append(true).create(true).open(path));
        let file = file.map_err(|error| cannot("open", path, &error))?;
        match lock::take(&file, timeout) {
            Ok(()) => Ok(Some(file)),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(cannot("lock", path, &error)),
        }
    }
}

const FORMAT: u64 = 1;
const FILE: &str = "workspace.json";
const RUN_LOCK: &str = "run.lock";
const EDIT_LOCK: &str = "edit.lock";
const LONGEST_NAME: usize = 60;
/// Someone who only asks for the holder, or a child between `fork` and `exec`, has the lock for a moment.
const RUN_TIMEOUT: Duration = Duration::from_millis(200);
const EDIT_TIMEOUT: Duration = Duration::from_secs(30);
