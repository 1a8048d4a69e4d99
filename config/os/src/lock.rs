//! Locks between processes. The kernel frees one when its file is closed, however its holder ends.

use std::{
    fs::{File, TryLockError},
    io,
    path::Path,
    thread,
    time::{Duration, Instant},
};

use crate::files::private_file;

/// Locks a private file, which is made if need be. It waits for as long as that takes.
pub fn wait_for(path: &Path) -> io::Result<File> {
    let file = private_file().write(true).create(true).truncate(false).open(path)?;
    file.lock()?;
    Ok(file)
}

/// Locks an open file or folder. The error is `WouldBlock` if someone else still has it after `timeout`.
pub fn take(file: &File, timeout: Duration) -> Result<(), TryLockError> {
    let start = Instant::now();
    loop {
        match file.try_lock() {
            Err(TryLockError::WouldBlock) if start.elapsed() < timeout => thread::sleep(RETRY),
            outcome => return outcome,
        }
    }
}

/// Whether any process has it locked, this one included. If none has, none can until `file` is closed.
pub fn is_held(file: &File) -> bool {
    matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock))
}

const RETRY: Duration = Duration::from_millis(10);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lock_has_one_holder_until_its_file_is_closed() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("lock");
        let (held, other) = (wait_for(&path).unwrap(), File::open(&path).unwrap());
        assert!(is_held(&other));
        assert!(matches!(take(&other, RETRY), Err(TryLockError::WouldBlock)));
        drop(held);
        take(&other, Duration::from_secs(60)).unwrap();
    }
}
