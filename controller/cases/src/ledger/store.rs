//! Runs on disk: `runs/ID/` in the home has the ledger, the bodies of changed responses, and the bundle in `report/`.
//!
//! Whoever writes a run holds the lock on its folder. A run that is not over, and has no unfinished suite, was given up.

mod gc;

use std::{
    fs,
    fs::File,
    io,
    path::{Path, PathBuf},
    time::Duration,
};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tapproof_client::suite::running_journal;
use tapproof_config::Home;
use tapproof_os::{
    files::{Durability, create_private_folder, replace_file},
    lock,
};
use tapproof_screen::text::quote;
use tapproof_types::{
    error::{Code, Error},
    ids::Digest,
};

use super::{Ledger, Phase, Picture, Review};
use crate::{bad_input, bundle, cannot};

#[derive(Clone)]
pub struct Runs {
    root: PathBuf,
    suites: PathBuf,
}

/// One run's folder, which nobody else writes while this lasts.
pub(crate) struct Folder {
    path: PathBuf,
    _lock: File,
}

#[derive(Serialize, Deserialize)]
struct Stored<T> {
    format: u64,
    run: T,
}

impl Runs {
    pub fn of(home: &Home) -> Self {
        Self { root: home.path().join("runs"), suites: home.suites() }
    }

    /// A line about each of the newest runs that can be read.
    pub fn latest(&self, most: usize) -> Vec<Value> {
        let line = |own: Ledger| {
            json!({
                "session_id": own.session_id, "workspace": own.workspace, "created_at": own.created_at,
                "status": own.status(), "tally": own.tally(),
            })
        };
        self.ids().iter().take(most).filter_map(|id| self.open(id).ok()).map(line).collect()
    }

    /// Newest first.
    fn ids(&self) -> Vec<String> {
        let kept =
            fs::read_dir(&self.root).into_iter().flatten().flatten().filter(|run| run.path().join(LEDGER).exists());
        let mut ids: Vec<String> = kept.filter_map(|run| run.file_name().into_string().ok()).collect();
        ids.sort_by(|a, b| b.cmp(a));
        ids
    }

    /// `run` is an id, an unambiguous start or end of one, or `latest`.
    pub fn read(&self, run: &str) -> Result<Ledger, Error> {
        self.open(&self.find(run)?)
    }

    fn open(&self, id: &str) -> Result<Ledger, Error> {
        // The suite is looked for first: a run that ends in between must not be taken for one that was given up.
        let is_abandoned = !running_journal(&self.suites, id).exists();
        load(&self.root.join(id), is_abandoned)
    }

    /// Applies all of the reviews or none, and writes the bundle again. `through` names the front end.
    pub fn review(&self, run: &str, reviews: &[Review], through: &str) -> Result<Ledger, Error> {
        let ledger = self.read(run)?;
        if !ledger.is_over() {
            return Err(
                bad_input(format!("run {} is still going", ledger.session_id)).hint("review it when it has ended")
            );
        }
        let folder = Folder::lock(self.root.join(&ledger.session_id))?;
        let mut ledger = load(&folder.path, true)?;
        let is_repeated =
            |(at, own): &(usize, &Review)| reviews[..*at].iter().any(|old| old.id.eq_ignore_ascii_case(&own.id));
        if let Some((_, twice)) = reviews.iter().enumerate().find(is_repeated) {
            return Err(bad_input(format!("{} is decided twice", quote(&twice.id))));
        }
        reviews.iter().try_for_each(|review| ledger.review(review, through))?;
        bundle::publish(&mut ledger, &folder)?;
        Ok(ledger)
    }

    /// Where a run's bundle is.
    pub fn report_dir(&self, ledger: &Ledger) -> PathBuf {
        self.root.join(&ledger.session_id).join(REPORT)
    }

    /// One of the screenshots that the run names, by its path in the bundle.
    pub fn screenshot(&self, ledger: &Ledger, file: &str) -> Result<Vec<u8>, Error> {
        let picture = ledger.pictures().find(|picture| picture.file == file);
        let bytes = picture.and_then(|picture| intact(&self.report_dir(ledger).join(file), &picture.sha256));
        bytes.ok_or_else(|| Error::new(Code::EvidenceUnavailable, format!("{} is missing or damaged", quote(file))))
    }

    /// Copies the bundle into a folder, leaving whatever else is there.
    pub fn export(&self, ledger: &Ledger, to: &Path) -> Result<(), Error> {
        let from = self.report_dir(ledger);
        for file in bundle::FILES.into_iter().chain(ledger.pictures().map(|picture| picture.file.as_str())) {
            let copy = to.join(file);
            let bytes = fs::read(from.join(file)).map_err(|error| cannot("read", &from.join(file), &error))?;
            let written = fs::create_dir_all(copy.parent().unwrap_or(to)).and_then(|()| fs::write(&copy, bytes));
            written.map_err(|error| bad_input(cannot("write", &copy, &error).message))?;
        }
        Ok(())
    }

    /// Whether a run has been written whole.
    pub(crate) fn has_ended(&self, id: &str) -> bool {
        load(&self.root.join(id), false).is_ok_and(|ledger| ledger.is_over())
    }

    pub(crate) fn create(&self, ledger: &Ledger) -> Result<Folder, Error> {
        let path = self.root.join(&ledger.session_id);
        create_private_folder(&path).map_err(|error| cannot("make", &path, &error))?;
        let folder = Folder::lock(path)?;
        folder.save(ledger).map(|()| folder)
    }

    fn find(&self, run: &str) -> Result<String, Error> {
        let mut ids = self.ids();
        match run {
            "latest" => ids.truncate(1),
            _ => ids.retain(|id| id.starts_with(run) || id.ends_with(run)),
        }
        match &ids[..] {
            [id] => Ok(id.clone()),
            [] if run == "latest" => Err(bad_input("no cases have been run yet")),
            [] => Err(bad_input(format!("there is no run {}", quote(run))).hint("`latest` names the last one")),
            several => Err(bad_input(format!("{} fits {} runs", quote(run), several.len()))),
        }
    }
}

impl Folder {
    fn lock(path: PathBuf) -> Result<Self, Error> {
        let file = File::open(&path).map_err(|error| cannot("open", &path, &error))?;
        lock::take(&file, TIMEOUT).map_err(|error| cannot("lock", &path, &error.into()))?;
        Ok(Self { path, _lock: file })
    }

    pub(crate) fn save(&self, ledger: &Ledger) -> Result<(), Error> {
        let json = serde_json::to_vec(&Stored { format: FORMAT, run: ledger }).expect("a ledger has only string keys");
        replace(&self.path.join(LEDGER), &json)
    }

    /// Writes one file of the bundle.
    pub(crate) fn put(&self, file: &str, content: &[u8]) -> Result<(), Error> {
        replace(&self.path.join(REPORT).join(file), content)
    }

    pub(crate) fn picture(&self, picture: &Picture) -> Option<Vec<u8>> {
        intact(&self.path.join(REPORT).join(&picture.file), &picture.sha256)
    }

    pub(crate) fn put_body(&self, body: &[u8]) -> Result<(), Error> {
        replace(&self.path.join(BODIES).join(Digest::of(body).as_str()), body)
    }

    pub(crate) fn body(&self, digest: &Digest) -> Option<Vec<u8>> {
        intact(&self.path.join(BODIES).join(digest.as_str()), digest)
    }
}

fn load(folder: &Path, is_abandoned: bool) -> Result<Ledger, Error> {
    let path = folder.join(LEDGER);
    let json = fs::read(&path).map_err(|error| cannot("read", &path, &error))?;
    let damaged = |error: serde_json::Error| cannot("read", &path, &error.into());
    let Stored { format, .. } = serde_json::from_slice::<Stored<serde::de::IgnoredAny>>(&json).map_err(damaged)?;
    if format != FORMAT {
        return Err(bad_input(format!("{} has format {format}, and this tapproof reads {FORMAT}", path.display())));
    }
    let mut ledger = serde_json::from_slice::<Stored<Ledger>>(&json).map_err(damaged)?.run;
    if ledger.records.iter().any(|record| record.case >= ledger.cases.len()) {
        return Err(cannot("read", &path, &io::Error::other("a record belongs to no case")));
    }
    if is_abandoned && !ledger.is_over() {
        ledger.close(Phase::Interrupted);
    }
    Ok(ledger)
}

fn intact(path: &Path, digest: &Digest) -> Option<Vec<u8>> {
    fs::read(path).ok().filter(|bytes| Digest::of(bytes) == *digest)
}

fn replace(path: &Path, content: &[u8]) -> Result<(), Error> {
    let written = create_private_folder(path.parent().unwrap_or(path))
        .and_then(|()| replace_file(path, content, Durability::Full));
    written.map_err(|error| cannot("write", path, &error))
}

const FORMAT: u64 = 1;
const LEDGER: &str = "run.json";
const REPORT: &str = "report";
const BODIES: &str = "bodies";
const TIMEOUT: Duration = Duration::from_secs(60);
