//! Which files a command line means: those it names, and those in the folders it names.

use std::{
    collections::BTreeSet,
    fs, io,
    path::{Path, PathBuf},
};

use tapproof_types::error::Error;

use crate::answer::bad_input;

pub(super) struct Found {
    pub(super) path: PathBuf,
    /// The same for every spelling of one file.
    pub(super) identity: PathBuf,
    /// Whether the file itself was named, in which case it must be a plan.
    pub(super) named: bool,
}

/// Finds plan files in the order given, and within a folder by name. A file that turns up in several folders counts
/// once.
pub(super) fn find(paths: &[PathBuf]) -> Result<Vec<Found>, Error> {
    let mut seen: BTreeSet<PathBuf> = paths.iter().filter(|path| !path.is_dir()).map(|path| identity(path)).collect();
    let mut found = Vec::new();
    for path in paths {
        if path.is_dir() {
            search(path, &mut seen, &mut found)?;
        } else {
            found.push(Found { path: path.clone(), identity: identity(path), named: true });
        }
    }
    Ok(found)
}

pub(super) fn identity(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.to_owned())
}

fn search(folder: &Path, seen: &mut BTreeSet<PathBuf>, found: &mut Vec<Found>) -> Result<(), Error> {
    // This also ends a loop of symbolic links.
    if !seen.insert(identity(folder)) {
        return Ok(());
    }
    let listed: io::Result<BTreeSet<PathBuf>> =
        fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    for path in listed.map_err(|error| bad_input(format!("{}: cannot list it: {error}", folder.display())))? {
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        if name.starts_with('.') || name == "node_modules" || name.ends_with(".schema.json") {
            continue;
        }
        if path.is_dir() {
            search(&path, seen, found)?;
        } else if ENDINGS.iter().any(|ending| name.ends_with(ending)) && seen.insert(identity(&path)) {
            found.push(Found { identity: identity(&path), path, named: false });
        }
    }
    Ok(())
}

const ENDINGS: [&str; 3] = [".yaml", ".yml", ".json"];
