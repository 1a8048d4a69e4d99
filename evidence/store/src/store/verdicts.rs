//! Verdicts for lists and for the index. A record can be edited, and a judge can change, so neither takes its word.

use std::{fs, os::unix::fs::MetadataExt, path::PathBuf};

use tapproof_protocol::task::TaskRecord;
use tapproof_types::{ids::TaskId, status::Status};

use super::Store;
use crate::{error::StoreError, judging};

/// What judging a task gave, and the files that it was judged from.
pub(super) struct Judged {
    status: Status,
    verified: bool,
    summary: String,
    files: Vec<(PathBuf, Option<Stamp>)>,
}

/// A file's inode, length and time of last change, which no edit can keep.
type Stamp = (u64, u64, i64, i64);

impl Store {
    /// A record for one line of a list: its status, `verified` and summary are those of [`Self::checked`], or say why
    /// that refuses it. A task is judged once for as long as its files stay the same, since a console asks each second.
    pub fn listed(&self, task_id: &TaskId) -> Result<TaskRecord, StoreError> {
        let record_file = stamped(self.record_path(task_id));
        let record = self.load(task_id)?;
        if !record.status.is_final() {
            return Ok(record);
        }
        let is_current = |judged: &&Judged| judged.files.iter().all(|file| stamped(file.0.clone()) == *file);
        if let Some(judged) = self.0.judged.lock().get(task_id).filter(is_current) {
            return Ok(judged.applied_to(record));
        }
        let mut judged = self.judge_again(&record);
        judged.files.push(record_file);
        if claims_verified(&record) && !judged.verified {
            self.reindex(task_id)?;
        }
        let record = judged.applied_to(record);
        let mut known = self.0.judged.lock();
        if known.len() >= REMEMBERED {
            known.clear();
        }
        known.insert(task_id.clone(), judged);
        Ok(record)
    }

    /// What the index is told of a record that was read from disk.
    pub(super) fn for_index(&self, record: TaskRecord) -> TaskRecord {
        if claims_verified(&record) { self.judge_again(&record).applied_to(record) } else { record }
    }

    fn judge_again(&self, record: &TaskRecord) -> Judged {
        let mut files = vec![stamped(self.events_path(&record.task_id))];
        let confirmed = self.events(&record.task_id).and_then(|events| {
            let read = |digest: &_| {
                files.push(stamped(self.blob_path(digest)));
                self.blob(digest).ok()
            };
            judging::confirm(record, &events, read)
                .map_err(|why| StoreError::Altered { task_id: record.task_id.clone(), why })
        });
        match confirmed {
            Ok(result) => Judged { status: result.status, verified: result.verified, summary: result.summary, files },
            Err(error) => Judged { status: record.status, verified: false, summary: error.to_string(), files },
        }
    }
}

impl Judged {
    fn applied_to(&self, mut record: TaskRecord) -> TaskRecord {
        record.status = self.status;
        if let Some(result) = &mut record.result {
            (result.status, result.verified, result.summary) = (self.status, self.verified, self.summary.clone());
        }
        record
    }
}

fn claims_verified(record: &TaskRecord) -> bool {
    record.result.as_ref().is_some_and(|result| result.verified)
}

fn stamped(path: PathBuf) -> (PathBuf, Option<Stamp>) {
    let stamp = fs::metadata(&path).ok().map(|file| (file.ino(), file.len(), file.ctime(), file.ctime_nsec()));
    (path, stamp)
}

/// Two of the longest pages.
const REMEMBERED: usize = 2000;
