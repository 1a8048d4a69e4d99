//! Files that only their owner can read, and that are written whole or not at all.

use std::{
    fs::{self, DirBuilder, File, OpenOptions, Permissions},
    io::{self, Write},
    os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt},
    path::Path,
};

use tempfile::NamedTempFile;

/// macOS starts a program with room for 256 open files, which is less than one device's proxy may need.
pub fn raise_open_file_limit() {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    // The most that macOS takes.
    const WANTED: u64 = 10_240;
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    if current.is_some_and(|current| current < WANTED) {
        let _ = setrlimit(Resource::Nofile, Rlimit { current: Some(maximum.unwrap_or(WANTED).min(WANTED)), maximum });
    }
}

/// What a loss of power may do to a file that was just written. A killed process always leaves it whole.
#[derive(Clone, Copy, Debug)]
pub enum Durability {
    /// The write does not wait for the disk, so the file may be old, empty or gone.
    Unsynced,
    /// The file is whole, but may be the old one until [`sync_folder`] has returned.
    Content,
    /// The file and its folder have had a plain [`fsync`].
    Fsync,
    /// The new file survives.
    Full,
}

/// Writes a private file, in place of any that is there.
pub fn replace_file(path: &Path, content: &[u8], durability: Durability) -> io::Result<()> {
    publish(draft_in(folder_of(path), content)?, path, durability)
}

/// Like [`replace_file`], but a file that is there stays, and the error is `AlreadyExists`.
pub fn create_file(path: &Path, content: &[u8], durability: Durability) -> io::Result<()> {
    let draft = draft_in(folder_of(path), content)?;
    durability.sync_content(draft.as_file())?;
    draft.persist_noclobber(path)?;
    durability.sync_name(path)
}

/// A private file for [`publish`]. `folder` must be on the file system of its final path.
pub fn draft_in(folder: &Path, content: &[u8]) -> io::Result<NamedTempFile> {
    let mut draft = NamedTempFile::new_in(folder)?;
    draft.write_all(content)?;
    Ok(draft)
}

/// Gives a draft its final path, in place of any file that is there.
pub fn publish(draft: NamedTempFile, path: &Path, durability: Durability) -> io::Result<()> {
    durability.sync_content(draft.as_file())?;
    draft.persist(path)?;
    durability.sync_name(path)
}

impl Durability {
    fn sync_content(self, file: &File) -> io::Result<()> {
        match self {
            Self::Unsynced => Ok(()),
            Self::Fsync => fsync(file),
            Self::Content | Self::Full => file.sync_data(),
        }
    }

    fn sync_name(self, path: &Path) -> io::Result<()> {
        match self {
            Self::Unsynced | Self::Content => Ok(()),
            Self::Fsync => fsync(&File::open(folder_of(path))?),
            Self::Full => sync_folder(folder_of(path)),
        }
    }
}

/// Makes the names in a folder survive a loss of power.
pub fn sync_folder(folder: &Path) -> io::Result<()> {
    File::open(folder)?.sync_all()
}

/// Plain `fsync`. On macOS `File::sync_all` also empties the drive's cache, which takes tens of milliseconds.
pub fn fsync(file: &File) -> io::Result<()> {
    Ok(rustix::fs::fsync(file)?)
}

/// Also makes any parents that are missing. A folder that is already there keeps its mode.
pub fn create_private_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Takes away any access that other users have to a folder.
pub fn make_folder_private(path: &Path) -> io::Result<()> {
    if fs::metadata(path)?.mode() & 0o077 == 0 {
        return Ok(());
    }
    fs::set_permissions(path, Permissions::from_mode(0o700))
}

/// Options with which a file that has to be created is private.
pub fn private_file() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.mode(0o600);
    options
}

/// Whether `path` still names this open file.
pub fn is_at(file: &File, path: &Path) -> bool {
    match (file.metadata(), path.metadata()) {
        (Ok(open), Ok(named)) => (open.dev(), open.ino()) == (named.dev(), named.ino()),
        _ => false,
    }
}

fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_private_and_only_replacing_overwrites_it() {
        for durability in [Durability::Unsynced, Durability::Content, Durability::Fsync, Durability::Full] {
            let folder = tempfile::tempdir().unwrap();
            let path = folder.path().join("file");
            create_file(&path, b"first", durability).unwrap();
            assert_eq!(create_file(&path, b"second", durability).unwrap_err().kind(), io::ErrorKind::AlreadyExists);
            let first = File::open(&path).unwrap();
            assert!(is_at(&first, &path));

            replace_file(&path, b"third", durability).unwrap();
            assert!(!is_at(&first, &path));
            assert_eq!(io::read_to_string(first).unwrap(), "first", "a reader keeps the whole of the old file");
            assert_eq!(fs::read(&path).unwrap(), b"third");
            assert_eq!(path.metadata().unwrap().mode() & 0o777, 0o600);
            assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1, "no draft is left");
        }
    }
}
