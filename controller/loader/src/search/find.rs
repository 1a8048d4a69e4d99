//! Which files a caller means: those it names, and those in the folders it names.

use std::{
    collections::BTreeSet,
    fs, io,
    path::{Path, PathBuf},
};

use tapproof_types::error::Error;

use super::bad_input;
use crate::files::LocalFiles;

pub(super) struct Found {
    pub(super) path: PathBuf,
    /// The same for every spelling of one file.
    pub(super) identity: PathBuf,
    /// Whether the file itself was named, in which case it must be a plan.
    pub(super) named: bool,
}

/// Finds plan files in the order given, and within a folder by name. A file that turns up in several folders counts
/// once.
pub(super) fn find(paths: &[PathBuf], files: &LocalFiles, with_maestros: bool) -> Result<Vec<Found>, Error> {
    let named = paths.iter().filter(|path| !is_folder(path, files));
    let mut seen: BTreeSet<PathBuf> = named.map(|path| identity(path, files)).collect();
    let mut found = Vec::new();
    for path in paths {
        if is_folder(path, files) {
            search(path, files, with_maestros, &mut seen, &mut found)?;
        } else {
            found.push(Found { path: path.clone(), identity: identity(path, files), named: true });
        }
    }
    Ok(found)
}

pub(super) fn identity(path: &Path, files: &LocalFiles) -> PathBuf {
    files.real(path).unwrap_or_else(|| path.to_owned())
}

fn is_folder(path: &Path, files: &LocalFiles) -> bool {
    files.real(path).is_some_and(|real| real.is_dir())
}

fn search(
    folder: &Path,
    files: &LocalFiles,
    with_maestros: bool,
    seen: &mut BTreeSet<PathBuf>,
    found: &mut Vec<Found>,
) -> Result<(), Error> {
    let real = identity(folder, files);
    // This also ends a loop of symbolic links.
    if !seen.insert(real.clone()) {
        return Ok(());
    }
    let listed: io::Result<BTreeSet<PathBuf>> =
        fs::read_dir(real).and_then(|entries| entries.map(|entry| Ok(folder.join(entry?.file_name()))).collect());
    for path in listed.map_err(|error| bad_input(format!("{}: cannot list it: {error}", folder.display())))? {
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        let is_hidden = name.starts_with('.') && !(with_maestros && name == ".maestro");
        if is_hidden || name == "node_modules" || name.ends_with(".schema.json") {
            continue;
        }
        let identity = identity(&path, files);
        if is_folder(&path, files) {
            search(&path, files, with_maestros, seen, found)?;
        } else if ENDINGS.iter().any(|ending| name.ends_with(ending)) && seen.insert(identity.clone()) {
            found.push(Found { identity, path, named: false });
        }
    }
    Ok(())
}

const ENDINGS: [&str; 3] = [".yaml", ".yml", ".json"];
