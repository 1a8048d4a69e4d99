//! Writing inside the home: for its owner alone, and whole or not at all.

use std::{
    fs::{DirBuilder, File},
    io::{self, Write},
    os::unix::fs::DirBuilderExt,
    path::Path,
};

use tempfile::NamedTempFile;

/// With any parents that are missing.
pub fn create_private_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Once this returns, the content survives a loss of power.
pub fn replace_file(path: &Path, content: &[u8]) -> io::Result<()> {
    let draft = draft_of(path, content)?;
    draft.as_file().sync_data()?;
    draft.persist(path)?;
    File::open(folder_of(path))?.sync_all()
}

/// Survives a kill, and does not wait for the disk. After a loss of power the file may be old, empty or gone.
pub fn replace_file_unsynced(path: &Path, content: &[u8]) -> io::Result<()> {
    draft_of(path, content)?.persist(path)?;
    Ok(())
}

fn draft_of(path: &Path, content: &[u8]) -> io::Result<NamedTempFile> {
    let mut draft = NamedTempFile::new_in(folder_of(path))?;
    draft.write_all(content)?;
    Ok(draft)
}

fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}
