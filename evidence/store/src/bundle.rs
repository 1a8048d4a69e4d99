//! One task as one zip that anyone can check again, offline and with no home.
//!
//! The zip holds a signed statement, then the files that it names, in its order: `task.json`, `events.jsonl` and
//! the blobs. The controller signs the statement; each node has already sealed its own events.

mod archive;
mod statement;
mod verify;

use std::{
    collections::HashSet,
    fs::{self, File},
    io::{self, Read},
    path::{Path, PathBuf},
};

use tapproof_protocol::{
    event::{Event, Fact},
    task::EvidenceKind,
};
use tapproof_screen::text::printable;
use tapproof_types::{
    error::{Code, Error},
    ids::{Digest, TaskId},
};
use tempfile::NamedTempFile;
use zip::{CompressionMethod, ZipWriter, write::SimpleFileOptions};

use self::statement::{Envelope, Statement, Subject};
pub use self::{
    statement::PublicKey,
    verify::{Audit, KnownKeys, Sealer, verify},
};
use crate::{Store, StoreError, error::At, files};

/// The controller's Ed25519 key, without its private half.
pub struct Signer<'a> {
    pub key: PublicKey,
    /// Gives a message's signature in hex, as seals carry it.
    pub sign: &'a dyn Fn(&[u8]) -> String,
}

#[derive(Debug, thiserror::Error)]
pub enum BundleError {
    #[error("cannot read {}: {source}", path.display())]
    Unreadable { path: PathBuf, source: io::Error },
    #[error("cannot write a bundle to {}: it is not a regular file", .0.display())]
    NotAFile(PathBuf),
    /// `place` is a file of the bundle, and where it applies a line of it.
    #[error("the bundle does not verify: {}: {}", printable(place), printable(why))]
    Invalid { place: String, why: String },
    #[error(transparent)]
    Store(#[from] StoreError),
}

const STATEMENT: &str = "statement.dsse.json";
const RECORD: &str = "task.json";
const EVENTS: &str = "events.jsonl";

/// Writes a finished task's bundle, whole or not at all. What it writes has passed [`verify`].
pub fn export(store: &Store, task_id: &TaskId, signer: &Signer<'_>, output: &Path) -> Result<Audit, BundleError> {
    // The bundle takes the place of what is there, which must not happen to a folder or to `/dev/stdout`.
    if output.file_name().is_none() || output.symlink_metadata().is_ok_and(|there| !there.is_file()) {
        return Err(BundleError::NotAFile(output.to_owned()));
    }
    let (record, events) = (store.checked(task_id)?, store.events(task_id)?);
    let record_json = serde_json::to_vec_pretty(&record).expect("a record has only string keys");
    let lines: String = store.event_lines(task_id)?.iter().take(events.len()).flat_map(|line| [line, "\n"]).collect();
    let texts = [(RECORD, &record_json[..]), (EVENTS, lines.as_bytes())];
    let blobs = blob_files(&events);

    let subjects = texts.iter().map(|(name, content)| Subject::new(name, Digest::of(content)));
    let statement = Statement::new(subjects.chain(blobs.iter().cloned()).collect(), &record, &events);
    let envelope = serde_json::to_vec(&Envelope::sign(&statement, signer)).expect("an envelope has only string keys");

    let folder = output.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    fs::create_dir_all(folder).at(folder)?;
    let mut zip = ZipWriter::new(NamedTempFile::new_in(folder).at(output)?);
    for (name, content) in [(STATEMENT, &envelope[..])].into_iter().chain(texts) {
        add(&mut zip, name, content, content.len() as u64).at(output)?;
    }
    for Subject { name, digest } in &blobs {
        let path = store.blob_path(&digest.sha256);
        let file = files::found(File::open(&path)).at(&path)?;
        let file = file.ok_or_else(|| StoreError::NoSuchBlob(digest.sha256.clone()))?;
        add(&mut zip, name, &file, file.metadata().at(&path)?.len()).at(output)?;
    }
    let draft = zip.finish().map_err(io_error).at(output)?;
    let audit = verify(draft.path(), &KnownKeys::default())?;
    files::publish(draft, &folder.join(output.file_name().unwrap_or_default()))?;
    Ok(audit)
}

fn add(zip: &mut ZipWriter<NamedTempFile>, name: &str, mut content: impl Read, bytes: u64) -> io::Result<()> {
    // Pictures and videos are compressed already, and a huge text would look like a zip bomb if it were.
    let is_text = [".json", ".jsonl", ".txt"].iter().any(|ending| name.ends_with(ending)) && bytes < 16 << 20;
    let method = if is_text { CompressionMethod::Deflated } else { CompressionMethod::Stored };
    let options = SimpleFileOptions::default().compression_method(method).large_file(bytes >= u32::MAX.into());
    zip.start_file(name, options).map_err(io_error)?;
    io::copy(&mut content, zip).map(drop)
}

fn io_error(error: zip::result::ZipError) -> io::Error {
    match error {
        zip::result::ZipError::Io(error) => error,
        other => other.into(),
    }
}

/// Each blob that the events name, once, under a name that opens in the right program.
fn blob_files(events: &[Event]) -> Vec<Subject> {
    let file = |event: &Event| {
        let ending = match &event.fact {
            Fact::Evidence { kind, mime, .. } => match mime.as_str() {
                "image/jpeg" => "jpg",
                "image/png" => "png",
                "video/mp4" => "mp4",
                "video/webm" => "webm",
                "application/json" => "json",
                _ if *kind == EvidenceKind::Logs => "txt",
                _ => "bin",
            },
            _ => "json",
        };
        let digest = &event.fact.blob()?.digest;
        Some(Subject::new(&format!("blobs/{digest}.{ending}"), digest.clone()))
    };
    let mut seen = HashSet::new();
    events.iter().filter_map(file).filter(|subject| seen.insert(subject.digest.sha256.clone())).collect()
}

fn invalid(place: impl ToString, why: impl ToString) -> BundleError {
    BundleError::Invalid { place: place.to_string(), why: why.to_string() }
}

impl From<BundleError> for Error {
    fn from(error: BundleError) -> Self {
        match error {
            BundleError::Store(error) => error.into(),
            BundleError::Unreadable { .. } | BundleError::NotAFile(_) => {
                Self::new(Code::InvalidRequest, error.to_string())
            }
            BundleError::Invalid { ref place, .. } => {
                Self::new(Code::VerificationFailed, error.to_string()).details(serde_json::json!({ "place": place }))
            }
        }
    }
}
