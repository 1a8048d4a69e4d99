//! Private, durable files: the few operations from which the store's crash safety is built.

use std::{
    fs,
    fs::{File, TryLockError},
    io,
    path::Path,
    time::Duration,
};

use tapproof_os::files::{Durability, create_private_folder, draft_in, fsync, private_file};
use tempfile::NamedTempFile;

use crate::error::{At, StoreError};

/// A process that was just killed, or a child between `fork` and `exec`, holds a lock for a moment longer.
pub(crate) const LOCK_TIMEOUT: Duration = Duration::from_secs(2);
pub(crate) const LOCK_RETRY: Duration = Duration::from_millis(20);

/// Makes a folder and its parents, for the owner alone.
pub(crate) fn make_dir(dir: &Path) -> Result<(), StoreError> {
    create_private_folder(dir).at(dir)
}

/// Makes a folder, if it is new, so that it survives a power cut.
pub(crate) fn make_synced_dir(dir: &Path) -> Result<(), StoreError> {
    if dir.is_dir() {
        return Ok(());
    }
    make_dir(dir)?;
    sync_parent(dir)
}

/// Opens a file for reading and appending, making it if need be.
pub(crate) fn open_private(path: &Path) -> Result<File, StoreError> {
    private_file().read(true).append(true).create(true).open(path).at(path)
}

/// Replaces a file whole, by way of a draft in `scratch`, which is on the same file system.
pub(crate) fn replace(scratch: &Path, path: &Path, content: &[u8]) -> Result<(), StoreError> {
    publish(draft_in(scratch, content).at(path)?, path)
}

/// Gives a draft its name, once its content is on disk. A full sync is slow on macOS, so the store asks for one only
/// once per task.
pub(crate) fn publish(draft: NamedTempFile, path: &Path) -> Result<(), StoreError> {
    tapproof_os::files::publish(draft, path, Durability::Fsync).at(path)
}

pub(crate) fn sync_parent(path: &Path) -> Result<(), StoreError> {
    let dir = path.parent().unwrap_or(path);
    File::open(dir).and_then(|dir| fsync(&dir)).at(dir)
}

/// Locks a folder against other processes until the result is dropped.
pub(crate) fn lock(dir: &Path) -> Result<File, StoreError> {
    let file = File::open(dir).at(dir)?;
    match tapproof_os::lock::take(&file, LOCK_TIMEOUT) {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => Err(StoreError::Locked(dir.to_owned())),
        Err(TryLockError::Error(error)) => Err(error).at(dir),
    }
}

/// The names in a folder that parse as a `T`. Whatever else is there (`.DS_Store`) is not the store's.
pub(crate) fn names<T: std::str::FromStr>(dir: &Path) -> Result<Vec<T>, StoreError> {
    let mut names = Vec::new();
    for entry in found(fs::read_dir(dir)).at(dir)?.into_iter().flatten() {
        names.extend(entry.at(dir)?.file_name().to_str().and_then(|name| name.parse().ok()));
    }
    Ok(names)
}

/// Removes a file or a folder, if it is there.
pub(crate) fn remove(path: &Path) -> Result<(), StoreError> {
    found(if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) }).at(path).map(drop)
}

/// Turns "no such file" into `None`.
pub(crate) fn found<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}
