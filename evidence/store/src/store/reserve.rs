//! A little disk space held back, so that on a full disk running tasks can still record how they ended, the store
//! can still open, and `gc` can still run. Blobs and events never draw on it.

use std::path::{Path, PathBuf};

use rustix::fs::{FallocateFlags, fallocate};

use super::Store;
use crate::{error::StoreError, files};

const RESERVE_BYTES: u64 = 4 << 20;

impl Store {
    /// Sets the space aside if there is as much again to spare. Without it the store still works.
    pub(super) fn keep_reserve(&self) {
        let path = reserve_in(&self.0.dir);
        let free = rustix::fs::statvfs(&self.0.dir).map_or(0, |disk| disk.f_bavail.saturating_mul(disk.f_frsize));
        if !path.exists() && free > 2 * RESERVE_BYTES {
            let made =
                files::open_private(&path).map(|file| fallocate(file, FallocateFlags::empty(), 0, RESERVE_BYTES));
            if !matches!(made, Ok(Ok(()))) {
                tracing::debug!("cannot set disk space aside");
            }
        }
    }

    pub(super) fn with_reserve<T>(&self, attempt: impl Fn() -> Result<T, StoreError>) -> Result<T, StoreError> {
        with_reserve(&self.0.dir, attempt)
    }
}

/// Tries once more, with the reserve given up, if the disk is full.
pub(super) fn with_reserve<T>(dir: &Path, attempt: impl Fn() -> Result<T, StoreError>) -> Result<T, StoreError> {
    match attempt() {
        Err(StoreError::Full(_)) => files::remove(&reserve_in(dir)).and_then(|()| attempt()),
        other => other,
    }
}

fn reserve_in(dir: &Path) -> PathBuf {
    dir.join("reserve")
}
