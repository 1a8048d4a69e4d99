//! The task index in sled. It can be thrown away at any time, and never holds the only copy of anything.
//!
//! A task's *place* is its time of submission followed by its id, which sorts in the order of submission.
//!
//! | key | value |
//! |---|---|
//! | `i` id | place |
//! | `r` place | its row, and the names of its facets |
//! | `f` facet `0xff` place | nothing |

use std::{
    fs::File,
    panic,
    path::{Path, PathBuf},
    thread,
    time::Instant,
};

use parking_lot::{RwLock, RwLockReadGuard};
use tapproof_judge::JUDGE_VERSION;
use tapproof_protocol::task::TaskRecord;
use tapproof_types::ids::TaskId;

use super::row::{Facet, TaskRow};
use crate::{
    error::{At, StoreError},
    files,
};

pub(super) struct Index {
    /// Only [`Index::shrink`] writes this, and it never queues for the lock, so readers may nest.
    /// It is empty if the new database could not be made.
    db: RwLock<Option<sled::Db>>,
    dir: PathBuf,
}

/// The database, which is not replaced while this lasts.
struct InUse<'i> {
    db: sled::Db,
    _guard: RwLockReadGuard<'i, Option<sled::Db>>,
}

pub(super) type Pair = (Vec<u8>, Vec<u8>);

/// Its first number rises when keys or rows change, so that an older index is rebuilt. So is one by another judge.
const STAMP: &[u8] = &[b's', 3, JUDGE_VERSION as u8];
const CACHE_BYTES: u64 = 16 << 20;
/// Never a byte of UTF-8, and above the first byte of any place.
const END: u8 = 0xff;

impl Index {
    /// Opens the index that bears this stamp and says `true`, or else starts an empty one. The caller holds the lock.
    pub(super) fn open(dir: &Path, stamp: Option<&[u8]>) -> Result<(Self, bool), StoreError> {
        // A kill while sled 0.34 writes a snapshot leaves this file, which it then takes for a corrupt snapshot.
        remove_where(dir, |name| name.ends_with(".generating"))?;
        let index = |db| Self { db: RwLock::new(Some(db)), dir: dir.to_owned() };
        match open_sled(dir).and_then(|db| Ok((db.get(STAMP)?, db))) {
            Ok((Some(own), db)) if Some(&*own) == stamp => return Ok((index(db), true)),
            Ok((_, db)) if !db.was_recovered() => return Ok((index(db), false)),
            Ok(_) => tracing::info!("rebuilding the task index, which is not that of this evidence folder"),
            Err(error) => tracing::warn!(%error, "rebuilding the task index, which will not open"),
        }
        Ok((index(start_afresh(dir)?), false))
    }

    /// Copies the index into new files, since sled never makes its own smaller. One that stays in use is left alone.
    pub(super) fn shrink(&self) -> Result<(), StoreError> {
        let start = Instant::now();
        let mut slot = loop {
            match self.db.try_write() {
                Some(slot) => break slot,
                None if start.elapsed() < files::LOCK_TIMEOUT => thread::sleep(files::LOCK_RETRY),
                None => return Ok(()),
            }
        };
        let mut pairs = slot.iter().flat_map(|db| db.iter()).collect::<Result<Vec<_>, _>>()?;
        // With the stamp last, a copy that was cut short is rebuilt at the next open.
        pairs.sort_by_key(|(key, _)| **key == *STAMP);
        if slot.take().is_none() {
            return Ok(());
        }
        let db = start_afresh(&self.dir)?;
        pairs.into_iter().try_for_each(|(key, value)| db.insert(key, value).map(drop))?;
        *slot = Some(db);
        drop(slot);
        self.flush()
    }

    fn in_use(&self) -> Result<InUse<'_>, StoreError> {
        let guard = self.db.read();
        let lost = || StoreError::damaged(&self.dir, "it could not be rewritten; restart the daemon to rebuild it");
        Ok(InUse { db: guard.clone().ok_or_else(lost)?, _guard: guard })
    }

    pub(super) fn stamp(&self, stamp: &[u8]) -> Result<(), StoreError> {
        self.in_use()?.db.insert(STAMP, stamp)?;
        self.flush()
    }

    pub(super) fn flush(&self) -> Result<(), StoreError> {
        let index = self.in_use()?;
        index.db.flush()?;
        // On Linux sled's flush is `sync_file_range`, which outlives a kill but not a power cut.
        let log = self.dir.join("db");
        File::open(&log).and_then(|log| log.sync_all()).at(&log)
    }

    /// Replaces all that is known of a task, atomically. The caller keeps other writers of that task out.
    pub(super) fn put(&self, task_id: &TaskId, record: Option<&TaskRecord>) -> Result<(), StoreError> {
        let (mut batch, id_key) = (sled::Batch::default(), id_key(task_id.as_str()));
        let index = self.in_use()?;
        if let Some(place) = index.db.get(&id_key)? {
            for facet in self.entry(&place).ok().flatten().map(|(_, facets)| facets).unwrap_or_default() {
                batch.remove([&facet_prefix(&facet), &*place].concat());
            }
            batch.remove(row_key(&place));
            batch.remove(&*id_key);
        }
        for (key, value) in record.map(pairs).unwrap_or_default() {
            batch.insert(key, value);
        }
        Ok(index.db.apply_batch(batch)?)
    }

    /// Adds the [`pairs`] of tasks that it does not have. In key order each of sled's pages is filled once, rather
    /// than read back for every task.
    pub(super) fn fill(&self, mut pairs: Vec<Pair>) -> Result<(), StoreError> {
        pairs.sort_unstable();
        let index = self.in_use()?;
        Ok(pairs.into_iter().try_for_each(|(key, value)| index.db.insert(key, value).map(drop))?)
    }

    pub(super) fn place_of(&self, task_id: &TaskId) -> Result<sled::IVec, StoreError> {
        self.in_use()?.db.get(id_key(task_id.as_str()))?.ok_or_else(|| StoreError::NoSuchTask(task_id.to_string()))
    }

    pub(super) fn ids_starting(&self, prefix: &str, limit: usize) -> Result<Vec<TaskId>, StoreError> {
        let index = self.in_use()?;
        let keys = index.db.scan_prefix(id_key(prefix)).keys().take(limit).collect::<Result<Vec<_>, _>>()?;
        Ok(keys.iter().filter_map(|key| str::from_utf8(&key[1..]).ok()?.parse().ok()).collect())
    }

    /// The rows of a facet, or of all tasks, that were submitted before a place.
    pub(super) fn newest_first(
        &self,
        facet: Option<Facet<'_>>,
        before: Option<&[u8]>,
    ) -> impl Iterator<Item = Result<TaskRow, StoreError>> + use<'_> {
        let prefix = facet.map_or_else(|| row_key(&[]), |facet| facet_prefix(&facet.name()));
        let (start, end) = (prefix.len(), [&prefix, before.unwrap_or(&[END])].concat());
        let (index, failure) = self.in_use().map_or_else(|error| (None, Some(error)), |index| (Some(index), None));
        let keys = index.as_ref().map(|index| index.db.range(prefix..end).keys().rev());
        let row = move |key: sled::Result<sled::IVec>| {
            let _until_the_last_row = &index;
            Ok(self.entry(&key?[start..])?.map(|(row, _)| row))
        };
        failure.map(Err).into_iter().chain(keys.into_iter().flatten().map(row).filter_map(Result::transpose))
    }

    fn entry(&self, place: &[u8]) -> Result<Option<(TaskRow, Vec<String>)>, StoreError> {
        let entry = self.in_use()?.db.get(row_key(place))?.map(|json| serde_json::from_slice(&json));
        entry.transpose().map_err(|why| StoreError::damaged(&self.dir, why))
    }
}

/// Every key of a task, with its value.
pub(super) fn pairs(record: &TaskRecord) -> Vec<Pair> {
    let nanos = u64::try_from(record.created_at.as_nanosecond()).unwrap_or_default();
    let place = [&nanos.to_be_bytes(), record.task_id.as_str().as_bytes()].concat();
    let facets: Vec<String> = Facet::all_of(record).into_iter().map(Facet::name).collect();
    let mut pairs: Vec<Pair> = facets.iter().map(|own| ([&facet_prefix(own), &*place].concat(), Vec::new())).collect();
    let entry = serde_json::to_vec(&(TaskRow::of(record), facets)).expect("a row has only string keys");
    pairs.extend([(row_key(&place), entry), (id_key(record.task_id.as_str()), place)]);
    pairs
}

fn start_afresh(dir: &Path) -> Result<sled::Db, StoreError> {
    remove_where(dir, |name| matches!(name, "conf" | "db" | "blobs") || name.starts_with("snap."))?;
    Ok(open_sled(dir)?)
}

fn open_sled(dir: &Path) -> sled::Result<sled::Db> {
    let start = Instant::now();
    let open = || sled::Config::new().path(dir).cache_capacity(CACHE_BYTES).flush_every_ms(None).open();
    loop {
        // sled panics on some kinds of damage, and its own lock can outlive a database that was just dropped.
        let panicked = |_| Err(sled::Error::ReportableBug("it panicked while opening".to_owned()));
        match panic::catch_unwind(open).unwrap_or_else(panicked) {
            Err(error) if error.to_string().contains("acquire lock") && start.elapsed() < files::LOCK_TIMEOUT => {
                thread::sleep(files::LOCK_RETRY);
            }
            opened => return opened,
        }
    }
}

fn remove_where(dir: &Path, is_doomed: impl Fn(&str) -> bool) -> Result<(), StoreError> {
    files::names::<String>(dir)?
        .iter()
        .filter(|name| is_doomed(name))
        .try_for_each(|name| files::remove(&dir.join(name)))
}

fn id_key(id: &str) -> Vec<u8> {
    [b"i", id.as_bytes()].concat()
}

fn row_key(place: &[u8]) -> Vec<u8> {
    [b"r", place].concat()
}

fn facet_prefix(name: &str) -> Vec<u8> {
    [b"f", name.as_bytes(), &[END]].concat()
}
