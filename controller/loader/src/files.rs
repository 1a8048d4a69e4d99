//! The files that a plan names, found on the caller's machine: includes are read, and builds, uploads and baselines hashed.
//! Only digests and paths go on to the daemon, and only digests to a node.

mod pack;
#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeMap, HashMap},
    fs,
    io::{self, Read},
    path::{Component, Path, PathBuf},
    time::SystemTime,
};

use parking_lot::Mutex;
use tapproof_plan::{Build, BuildKind, Plan, PlanFile};
use tapproof_types::ids::{Digest, Hasher};
use tempfile::TempPath;

use crate::{File, Files, Limits};

/// Packed builds are temporary files, so this must be kept until the tasks that use them have been submitted.
pub struct LocalFiles {
    /// UTF-16 takes twice the room, and the rest lets the loader see that the limit is passed.
    max_include_bytes: u64,
    max_build_bytes: u64,
    /// The allowed folders, with every link resolved. `None` allows any folder.
    allowed: Option<Vec<PathBuf>>,
    /// A suite names one build in many plans, and it is hashed once.
    builds: Mutex<HashMap<(BuildKind, Vec<Version>), Hashed>>,
    /// Where the other files are.
    others: Mutex<HashMap<Digest, PathBuf>>,
}

/// A file as it was when it was read.
type Version = (PathBuf, u64, Option<SystemTime>);

struct Hashed {
    build: Build,
    file: PathBuf,
    _packed: Option<TempPath>,
}

impl LocalFiles {
    /// Reads whatever the caller may. A path with no plan file behind it starts at the current folder.
    pub fn new(limits: &Limits) -> Self {
        Self {
            max_include_bytes: 2 * limits.plan_bytes as u64 + 3,
            max_build_bytes: u64::MAX,
            allowed: None,
            builds: Mutex::default(),
            others: Mutex::default(),
        }
    }

    /// Reads only inside these folders, wherever links and `..` lead. A path with no plan file behind it starts at
    /// the first of them.
    pub fn within(limits: &Limits, folders: &[PathBuf]) -> Self {
        let allowed = folders.iter().filter_map(|folder| folder.canonicalize().ok()).collect();
        Self { allowed: Some(allowed), ..Self::new(limits) }
    }

    /// Refuses a larger build before packing or hashing it, which would take long. The link would refuse it anyway.
    pub fn max_build_bytes(self, max_build_bytes: u64) -> Self {
        Self { max_build_bytes, ..self }
    }

    /// Where each of a loaded plan's builds and other files is, for its submission.
    pub fn builds_of(&self, plan: &Plan) -> BTreeMap<Digest, PathBuf> {
        let (builds, others) = (self.builds.lock(), self.others.lock());
        let place = |file: PlanFile| {
            let build = builds.values().find(|hashed| hashed.build.digest == file.digest).map(|hashed| &hashed.file);
            build.or(others.get(&file.digest)).map(|path| (file.digest, path.clone()))
        };
        plan.files().into_iter().filter_map(place).collect()
    }

    /// Where a path really leads, if that exists and may be read.
    pub(crate) fn real(&self, path: &Path) -> Option<PathBuf> {
        self.find(None, path).ok().map(|(_, real)| real)
    }

    /// Unlike the files that a plan names, the operator's own plan may be a pipe.
    pub(crate) fn read_plan(&self, path: &Path) -> Result<Vec<u8>, String> {
        if self.allowed.is_some() {
            return self.read(None, &path.to_string_lossy()).map(|file| file.bytes);
        }
        let mut bytes = Vec::new();
        let read = std::fs::File::open(path).and_then(|file| file.take(self.max_include_bytes).read_to_end(&mut bytes));
        read.map(|_| bytes).map_err(|error| error.to_string())
    }

    /// The path as it is shown, and where it really leads.
    fn find(&self, from: Option<&str>, path: impl AsRef<Path>) -> Result<(PathBuf, PathBuf), String> {
        let start = from.and_then(|from| Path::new(from).parent()).unwrap_or(Path::new(""));
        let shown = start.join(path);
        let Some(allowed) = &self.allowed else {
            let real = shown.canonicalize().map_err(|error| cause(&shown, &error))?;
            return Ok((shown, real));
        };
        let first = allowed.first().ok_or("the operator allows no folder to be read")?;
        let whole = first.join(&shown);
        // A missing file outside gets the same answer as one that is there, so that nothing is learnt of either.
        let nearest = whole.ancestors().find_map(|ancestor| ancestor.canonicalize().ok());
        if !nearest.is_some_and(|real| allowed.iter().any(|folder| real.starts_with(folder))) {
            return Err(format!("{} is outside the folders that the operator allows", shown.display()));
        }
        let real = whole.canonicalize().map_err(|error| cause(&shown, &error))?;
        Ok((shown, real))
    }

    fn find_splits(&self, folder: &Path) -> Result<Vec<PathBuf>, String> {
        let paths = pack::children(folder).map_err(|error| cause(folder, &error))?;
        let apks = paths.iter().filter(|path| extension(path) == "apk");
        apks.map(|apk| Ok(self.find(None, apk)?.1)).collect()
    }
}

impl Files for LocalFiles {
    fn read(&self, from: Option<&str>, path: &str) -> Result<File, String> {
        let (shown, real) = self.find(from, path)?;
        let mut bytes = Vec::new();
        let read = open(&real).and_then(|file| file.take(self.max_include_bytes).read_to_end(&mut bytes));
        read.map_err(|error| cause(&shown, &error))?;
        // One file must have one name, for a cycle to be seen. The short one serves if it leads to the same place.
        let short = tidy(&shown);
        let is_same = self.find(None, &short).is_ok_and(|(_, own)| own == real);
        Ok(File { name: if is_same { short } else { real }.to_string_lossy().into_owned(), bytes })
    }

    fn build(&self, from: Option<&str>, paths: &[String]) -> Result<Build, String> {
        let found = paths.iter().map(|path| self.find(from, path)).collect::<Result<Vec<_>, _>>()?;
        let (kind, parts) = match found.as_slice() {
            [(shown, real)] => match (extension(shown).as_str(), real.is_dir()) {
                ("apk", false) => (BuildKind::Apk, vec![real.clone()]),
                ("hap", false) => (BuildKind::Hap, vec![real.clone()]),
                ("ipa", false) => (BuildKind::Ipa, vec![real.clone()]),
                ("app", true) => (BuildKind::App, vec![real.clone()]),
                (_, true) => (BuildKind::Splits, self.find_splits(real)?),
                (_, false) => (BuildKind::Splits, Vec::new()),
            },
            several if several.iter().all(|(shown, _)| extension(shown) == "apk") => {
                (BuildKind::Splits, several.iter().map(|(_, real)| real.clone()).collect())
            }
            _ => return Err("several paths must all be the split `.apk` files of one app".to_owned()),
        };
        let path = paths.join(", ");
        if parts.is_empty() {
            return Err(format!(
                "{path} is not an `.apk`, `.hap` or `.ipa` file, an `.app` folder or a folder of APKs"
            ));
        }
        let failed = |error: io::Error| cause(Path::new(&path), &error);
        let entries = pack::entries(&parts).map_err(failed)?;
        let versions = entries.iter().map(pack::Entry::version).collect::<Vec<_>>();
        let (size, limit) = (versions.iter().map(|(_, bytes, _)| bytes).sum::<u64>(), self.max_build_bytes);
        if size > limit {
            return Err(format!("{path} has {size} bytes, which is over the limit of {limit} (link.max_blob_bytes)"));
        }
        let key = (kind, versions);
        if let Some(hashed) = self.builds.lock().get(&key) {
            return Ok(Build { path, ..hashed.build.clone() });
        }
        let is_packed = matches!(kind, BuildKind::App | BuildKind::Splits);
        let packed = is_packed.then(|| pack::tar(&entries)).transpose().map_err(failed)?;
        let file = packed.as_deref().unwrap_or(&parts[0]).to_owned();
        let (digest, bytes) = hash(&file).map_err(failed)?;
        if bytes == 0 {
            return Err(failed(io::Error::other("it is empty")));
        }
        let build = Build { path, kind, digest, bytes };
        self.builds.lock().insert(key, Hashed { build: build.clone(), file, _packed: packed });
        Ok(build)
    }

    fn file(&self, from: Option<&str>, path: &str) -> Result<PlanFile, String> {
        let ((shown, real), limit) = (self.find(from, path)?, self.max_build_bytes);
        if real.metadata().is_ok_and(|metadata| metadata.len() > limit) {
            return Err(format!("{} is over the limit of {limit} bytes (link.max_blob_bytes)", shown.display()));
        }
        let (digest, bytes) = hash(&real).map_err(|error| cause(&shown, &error))?;
        self.others.lock().insert(digest.clone(), real);
        Ok(PlanFile { path: path.to_owned(), digest, bytes })
    }

    fn list(&self, from: Option<&str>, folder: &str) -> Vec<String> {
        let paths = self.find(from, folder).ok().and_then(|(_, real)| pack::children(&real).ok()).unwrap_or_default();
        paths.iter().filter_map(|path| Some(path.file_name()?.to_str()?.to_owned())).collect()
    }
}

/// A pipe or a device would never end.
pub fn open(path: &Path) -> io::Result<fs::File> {
    if path.metadata()?.is_file() { fs::File::open(path) } else { Err(io::Error::other("it is not a plain file")) }
}

fn hash(path: &Path) -> io::Result<(Digest, u64)> {
    let mut hasher = Hasher::default();
    let bytes = io::copy(&mut io::BufReader::with_capacity(256 << 10, open(path)?), &mut hasher)?;
    Ok((hasher.finish(), bytes))
}

/// Without `.` and, where a folder comes before it, `..`.
fn tidy(path: &Path) -> PathBuf {
    let mut tidy = PathBuf::new();
    for part in path.components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir if tidy.file_name().is_some() => _ = tidy.pop(),
            part => tidy.push(part),
        }
    }
    tidy
}

fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_ascii_lowercase()
}

fn cause(path: &Path, error: &io::Error) -> String {
    match error.kind() {
        io::ErrorKind::NotFound => format!("there is no {}", path.display()),
        _ => format!("{}: {error}", path.display()),
    }
}
