//! Packs an `.app` folder or a set of APKs as a tar that depends only on names, content and what may be executed.

use std::{
    fs::{self, Metadata},
    io::{self, BufWriter, Write},
    os::unix::fs::PermissionsExt,
    path::{Component, Path, PathBuf},
};

use tar::{Builder, EntryType, Header};
use tempfile::{NamedTempFile, TempPath};

use super::{Version, open};

pub(super) struct Entry {
    /// Inside the tar.
    name: PathBuf,
    path: PathBuf,
    metadata: Metadata,
}

impl Entry {
    pub(super) fn version(&self) -> Version {
        (self.path.clone(), self.metadata.len(), self.metadata.modified().ok())
    }
}

/// Each of these under its own file name, with all that it holds, in order of name. Links are not followed.
pub(super) fn entries(tops: &[PathBuf]) -> io::Result<Vec<Entry>> {
    let under = |folder: &Path, path: PathBuf| (folder.join(path.file_name().unwrap_or_default()), path);
    let mut pending: Vec<_> = tops.iter().map(|top| under(Path::new(""), top.clone())).collect();
    let mut entries = Vec::new();
    while let Some((name, path)) = pending.pop() {
        let metadata = path.symlink_metadata()?;
        if metadata.is_dir() {
            pending.extend(children(&path)?.into_iter().map(|child| under(&name, child)));
        }
        entries.push(Entry { name, path, metadata });
    }
    entries.sort_by(|a, b| a.name.cmp(&b.name));
    match entries.windows(2).find(|pair| pair[0].name == pair[1].name) {
        Some(pair) => Err(io::Error::other(format!("two of its files are named {}", pair[0].name.display()))),
        None => Ok(entries),
    }
}

pub(super) fn children(folder: &Path) -> io::Result<Vec<PathBuf>> {
    fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect()
}

pub(super) fn tar(entries: &[Entry]) -> io::Result<TempPath> {
    let (file, packed) = NamedTempFile::with_prefix("tapproof-build-")?.into_parts();
    let mut tar = Builder::new(BufWriter::new(file));
    for Entry { name, path, metadata } in entries {
        let mut header = Header::new_gnu();
        let is_executable = !metadata.is_file() || metadata.permissions().mode() & 0o100 != 0;
        header.set_mode(if is_executable { 0o755 } else { 0o644 });
        header.set_size(if metadata.is_file() { metadata.len() } else { 0 });
        header.set_uid(0);
        header.set_gid(0);
        header.set_mtime(0);
        if metadata.is_dir() {
            header.set_entry_type(EntryType::Directory);
            tar.append_data(&mut header, name, io::empty())?;
        } else if metadata.is_symlink() {
            header.set_entry_type(EntryType::Symlink);
            tar.append_link(&mut header, name, inward_target(name, path)?)?;
        } else {
            header.set_entry_type(EntryType::Regular);
            tar.append_data(&mut header, name, open(path)?)?;
        }
    }
    tar.into_inner()?.flush()?;
    Ok(packed)
}

/// A link that leads out of the app would name a path on the node, which takes only those that point down.
fn inward_target(name: &Path, link: &Path) -> io::Result<PathBuf> {
    let target = fs::read_link(link)?;
    if target.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir)) {
        return Ok(target);
    }
    Err(io::Error::other(format!("the link {} leads out of its folder", name.display())))
}
