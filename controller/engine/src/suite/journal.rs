//! A suite's file: lines of JSON that are only ever added. It has the order, each plan, how each ended, and last a
//! summary. A plan is read from it when its turn comes, so a suite's memory does not grow with its plans.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, BufWriter, Write},
    ops::Range,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
};

use jiff::Timestamp;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;
use tapproof_client::suite::{Job, SuiteOrder, SuiteSummary};
use tapproof_os::files::{Durability, draft_in, fsync, publish};
use tapproof_store::report::Outcome;
use tapproof_types::{
    error::{Code, Error},
    ids::TaskId,
};

use crate::engine::cannot_write;

pub(super) struct Journal {
    file: File,
    path: PathBuf,
    /// Where its last whole line ends.
    length: Mutex<u64>,
}

/// `J` is a [`Job`], or as little of one as a reader needs.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Record<J> {
    Opened(Box<Header>),
    Job(J),
    Ended(Box<Ending>),
    Concluded(Result<Value, Error>),
    Closed(Box<SuiteSummary>),
}

#[derive(Serialize, Deserialize)]
pub(super) struct Header {
    format: u32,
    pub(super) created_at: Timestamp,
    pub(super) order: SuiteOrder,
}

#[derive(Deserialize)]
pub(super) struct JobKey {
    pub(super) key: Option<String>,
}

/// How one plan ended. Its verdict is read from its tasks, and `outcome` only serves to count.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Ending {
    pub(super) place: usize,
    pub(super) outcome: Outcome,
    /// The last gave the verdict.
    pub(super) attempts: Vec<TaskId>,
    /// What became of a later attempt that does not count.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) note: Option<String>,
    /// Why there is no attempt.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) error: Option<Error>,
}

pub(super) type Span = Range<u64>;

impl Journal {
    /// `jobs` has one on each line. Once this returns, the suite survives a loss of power.
    pub(super) fn create(path: &Path, order: SuiteOrder, jobs: &Path, most_jobs: usize) -> Result<(), Error> {
        let header = Record::<()>::Opened(Box::new(Header { format: FORMAT, created_at: Timestamp::now(), order }));
        let copy = || {
            let mut draft = BufWriter::new(draft_in(path.parent().unwrap_or(path), &line_of(&header))?);
            for (count, job) in BufReader::new(tapproof_loader::files::open(jobs)?).lines().enumerate() {
                if count == most_jobs {
                    return Ok(false);
                }
                writeln!(draft, r#"{{"job":{}}}"#, job?)?;
            }
            publish(draft.into_inner()?, path, Durability::Fsync).map(|()| true)
        };
        let too_large = || Error::new(Code::InvalidRequest, format!("a suite can have at most {MOST_RUNS} runs"));
        copy().map_err(|error| cannot_write(path, error))?.then_some(()).ok_or_else(too_large)
    }

    /// Gives each whole line to `take`. What a crash left after the last one is written over.
    pub(super) fn open(path: PathBuf, mut take: impl FnMut(Span, Record<JobKey>)) -> Result<Self, Error> {
        let damaged = |why: &dyn std::fmt::Display| {
            Error::new(Code::EvidenceUnavailable, format!("cannot read {}: {why}", path.display()))
        };
        let file = File::options().read(true).write(true).open(&path).map_err(|error| damaged(&error))?;
        let (mut reader, mut line, mut length) = (BufReader::new(&file), Vec::new(), 0);
        while reader.read_until(b'\n', &mut line).map_err(|error| damaged(&error))? > 0 && line.ends_with(b"\n") {
            let record = serde_json::from_slice(&line).map_err(|error| damaged(&error))?;
            if let Record::Opened(header) = &record
                && header.format != FORMAT
            {
                return Err(damaged(&format!("it has format {}, and this tapproof reads {FORMAT}", header.format)));
            }
            let start = length;
            length += line.len() as u64;
            take(start..length, record);
            line.clear();
        }
        Ok(Self { file, path, length: Mutex::new(length) })
    }

    /// `then` is told where the line is, before any other can be added.
    pub(super) fn append<T>(&self, record: &Record<&Job>, then: impl FnOnce(Span) -> T) -> Result<T, Error> {
        let (line, mut length) = (line_of(record), self.length.lock());
        // Half a line has no line end, so the next is written over it.
        self.file.write_all_at(&line, *length).map_err(|error| cannot_write(&self.path, error))?;
        let start = *length;
        *length += line.len() as u64;
        Ok(then(start..*length))
    }

    pub(super) fn sync(&self) -> Result<(), Error> {
        let length = self.length.lock();
        let cut = self.file.set_len(*length);
        drop(length);
        cut.and_then(|()| fsync(&self.file)).map_err(|error| cannot_write(&self.path, error))
    }

    pub(super) fn job(&self, span: Span) -> Result<Job, Error> {
        let unreadable =
            |why: String| Error::new(Code::EvidenceUnavailable, format!("the stored plan cannot be read: {why}"));
        match read(&self.file, span).map_err(|error| unreadable(error.to_string()))? {
            Record::Job(job) => Ok(job),
            _ => Err(unreadable(format!("{} has changed", self.path.display()))),
        }
    }
}

/// The summary of a suite that has ended, without reading the rest.
pub(super) fn last_summary(path: &Path) -> Option<SuiteSummary> {
    let file = File::open(path).ok()?;
    let length = file.metadata().ok()?.len();
    let mut tail = vec![0; length.min(LONGEST_SUMMARY) as usize];
    let start = length - tail.len() as u64;
    file.read_exact_at(&mut tail, start).ok()?;
    match serde_json::from_slice::<Record<()>>(tail.trim_ascii_end().rsplit(|&byte| byte == b'\n').next()?).ok()? {
        Record::Closed(summary) => Some(*summary),
        _ => None,
    }
}

fn read<T: DeserializeOwned>(file: &File, span: Span) -> io::Result<T> {
    let mut line = vec![0; (span.end - span.start) as usize];
    file.read_exact_at(&mut line, span.start)?;
    Ok(serde_json::from_slice(&line)?)
}

fn line_of(record: &impl Serialize) -> Vec<u8> {
    let mut line = serde_json::to_vec(record).expect("a record has only string keys");
    line.push(b'\n');
    line
}

const FORMAT: u32 = 1;
/// Of all its plans, with their repeats.
pub(super) const MOST_RUNS: usize = 1_000_000;
const LONGEST_SUMMARY: u64 = 16 << 10;
