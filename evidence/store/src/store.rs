//! The evidence folder and its index.
//!
//! The files are the truth, and the index is only a faster way into them. Before a task's file changes, an empty
//! marker under `dirty/` says so; it is removed once the task has finished and the index is on disk. Opening reads
//! the marked tasks again, so a kill at any moment loses nothing and costs no scan of the rest.

mod blobs;
mod check;
mod events;
mod gc;
mod index;
mod rebuild;
mod reserve;
mod row;
mod verdicts;

use std::{
    collections::{HashMap, HashSet},
    fs::{self, File},
    path::{Path, PathBuf},
    sync::Arc,
};

use jiff::Timestamp;
use parking_lot::{Mutex, MutexGuard, RwLock};
use tapproof_protocol::task::{TaskRecord, TaskResult};
use tapproof_screen::Screen;
use tapproof_types::ids::{Digest, LeaseId, TaskId};

pub use self::{
    blobs::BlobWriter,
    check::{Checkup, Damage},
    gc::{Collected, Retention},
    row::{Filter, Listing, Page, TaskRow},
};
use self::{index::Index, row::Facet};
use crate::{
    error::{At, StoreError},
    files, judging,
};

/// One process's hold on an evidence folder. Every call blocks; clones share the hold.
#[derive(Clone)]
pub struct Store(Arc<Inner>);

struct Inner {
    dir: PathBuf,
    index: Index,
    marks: Mutex<Marks>,
    /// A task's files change under one of these, so that unrelated tasks wait for the disk side by side.
    stripes: [Mutex<()>; 64],
    /// Read to renew a blob, written to remove one.
    renewals: RwLock<()>,
    /// One `gc` or `check` at a time.
    upkeep: Mutex<()>,
    /// The tasks that were lately listed.
    judged: Mutex<HashMap<TaskId, verdicts::Judged>>,
    _locks: [File; 2],
}

/// The tasks that have a marker.
#[derive(Default)]
struct Marks {
    changing: HashSet<TaskId>,
    /// Finished and indexed; their markers go at the next flush of the index.
    settled: HashSet<TaskId>,
}

/// The layout of the folder. A store with a higher number is refused untouched.
const FORMAT: u32 = 1;
/// How many finished tasks share one flush of the index, and so how many an open may have to read again.
const FLUSH_EVERY: usize = 64;
/// How `tempfile` starts its names. An open clears these from `scratch/`.
const DRAFT: &str = ".tmp";

impl Store {
    /// Opens the store, making it if it is new. An index that is missing, damaged or another folder's is rebuilt.
    pub fn open(evidence_dir: &Path, index_dir: &Path) -> Result<Self, StoreError> {
        let dir = std::path::absolute(evidence_dir).at(evidence_dir)?;
        let store = reserve::with_reserve(&dir, || Self::open_once(dir.clone(), index_dir))?;
        store.keep_reserve();
        Ok(store)
    }

    fn open_once(dir: PathBuf, index_dir: &Path) -> Result<Self, StoreError> {
        files::make_dir(&dir)?;
        let dir_lock = files::lock(&dir)?;
        prepare(&dir)?;
        files::make_dir(index_dir)?;
        let _locks = [dir_lock, files::lock(index_dir)?];

        let stamp = fs::read(dir.join("index-stamp")).ok();
        let (index, is_current) = Index::open(index_dir, stamp.as_deref())?;
        let stripes = std::array::from_fn(|_| Mutex::default());
        let (marks, renewals, upkeep, judged) = Default::default();
        let store = Self(Arc::new(Inner { dir, index, marks, stripes, renewals, upkeep, judged, _locks }));
        if !is_current {
            store.fill_index()?;
        }
        for task_id in files::names::<TaskId>(&store.0.dir.join("dirty"))? {
            store.0.marks.lock().changing.insert(task_id.clone());
            let Some(record) = store.unless_unreadable(&task_id, store.reindex(&task_id))? else { continue };
            if record.is_none_or(|record| record.status.is_final()) {
                store.settle(&task_id);
            }
        }
        Ok(store)
    }

    /// Stores a task's record whole. Once this returns, it survives a crash.
    pub fn save(&self, record: &TaskRecord) -> Result<(), StoreError> {
        let _turn = self.turn(&record.task_id);
        self.write_record(record)
    }

    /// A task's record as it is stored. Reports use [`Self::checked`] instead.
    pub fn load(&self, task_id: &TaskId) -> Result<TaskRecord, StoreError> {
        let path = self.record_path(task_id);
        let json = files::found(fs::read(&path)).at(&path)?;
        let json = json.ok_or_else(|| StoreError::NoSuchTask(task_id.to_string()))?;
        let record: TaskRecord = serde_json::from_slice(&json).map_err(|why| StoreError::damaged(&path, why))?;
        if record.task_id != *task_id {
            return Err(StoreError::damaged(&path, format!("it is the record of task {}", record.task_id)));
        }
        Ok(record)
    }

    /// A finished task, judged again. It is refused if its plan, events or screens have been altered.
    pub fn checked(&self, task_id: &TaskId) -> Result<TaskRecord, StoreError> {
        let (record, events) = {
            let _turn = self.turn(task_id);
            (self.load(task_id)?, self.events(task_id)?)
        };
        if !record.status.is_final() {
            return Err(StoreError::Unfinished { task_id: task_id.clone(), status: record.status });
        }
        let result = judging::confirm(&record, &events, |digest| self.blob(digest).ok())
            .map_err(|why| StoreError::Altered { task_id: task_id.clone(), why })?;
        Ok(TaskRecord { status: result.status, result: Some(result), ..record })
    }

    /// The result that the stored events and screens give. Saving it is up to the caller.
    pub fn judge(&self, record: &TaskRecord, finished_at: Timestamp) -> Result<TaskResult, StoreError> {
        let events = self.events(&record.task_id)?;
        Ok(judging::judge(record, &events, |digest: &Digest| self.blob(digest).ok(), finished_at))
    }

    /// One of a task's screens, by its evidence id.
    pub(crate) fn screen(&self, result: &TaskResult, id: &str) -> Option<Screen> {
        judging::parse_screen(&self.blob(&result.evidence.iter().find(|own| own.id == id)?.sha256).ok()?)
    }

    /// The one task whose id is, or starts with, this text.
    pub fn resolve(&self, prefix: &str) -> Result<TaskId, StoreError> {
        let mut found = self.0.index.ids_starting(prefix, 2)?;
        if found.is_empty() {
            found = self.0.index.ids_starting(&prefix.to_ascii_lowercase(), 2)?;
        }
        match found.as_slice() {
            [first, rest @ ..] if !prefix.is_empty() && (rest.is_empty() || first.as_str() == prefix) => {
                Ok(first.clone())
            }
            [_, _, ..] => Err(StoreError::AmbiguousTask(prefix.to_owned())),
            _ => Err(StoreError::NoSuchTask(prefix.to_owned())),
        }
    }

    /// The durable queue: every task that has not finished, in the order of submission.
    pub fn unfinished(&self) -> Result<Vec<TaskRecord>, StoreError> {
        let mut records = Vec::new();
        for row in self.0.index.newest_first(Some(Facet::Unfinished), None) {
            let task_id = row?.task_id;
            let record = self.unless_unreadable(&task_id, self.load_if_sound(&task_id))?.flatten();
            records.extend(record.filter(|record| !record.status.is_final()));
        }
        records.reverse();
        Ok(records)
    }

    /// The latest task that was submitted with this key.
    pub fn by_idempotency_key(&self, key: &str) -> Result<Option<TaskRecord>, StoreError> {
        let row = self.0.index.newest_first(Some(Facet::IdempotencyKey(key)), None).next().transpose()?;
        row.map(|row| self.load(&row.task_id)).transpose()
    }

    /// The tasks that ran under one lease, in the order of submission.
    pub fn under_lease(&self, lease: &LeaseId) -> Result<Vec<TaskId>, StoreError> {
        let rows = self.0.index.newest_first(Some(Facet::Lease(lease)), None);
        let mut tasks = rows.map(|row| Ok(row?.task_id)).collect::<Result<Vec<_>, StoreError>>()?;
        tasks.reverse();
        Ok(tasks)
    }

    /// One page of tasks, the last submitted first, from the index alone.
    pub fn list(&self, filter: &Filter, page: &Page) -> Result<Listing, StoreError> {
        let before = page.before.as_ref().map(|task_id| self.0.index.place_of(task_id)).transpose()?;
        let mut tasks: Vec<TaskRow> = Vec::new();
        for row in self.0.index.newest_first(filter.narrowest(), before.as_deref()) {
            let row = row?;
            if filter.since.is_some_and(|since| row.created_at < since) {
                break;
            }
            if !filter.admits(&row) {
                continue;
            }
            if tasks.len() == page.limit {
                return Ok(Listing { next: tasks.last().map(|last| last.task_id.clone()), tasks });
            }
            tasks.push(row);
        }
        Ok(Listing { tasks, next: None })
    }

    /// The folder that holds a task's `task.json` and `events.jsonl`, as an absolute path.
    pub fn task_dir(&self, task_id: &TaskId) -> PathBuf {
        self.0.dir.join("traces").join(task_id.as_str())
    }

    /// Leaves a document for another process, which removes it. If that never comes, the next open does.
    pub fn hand_over(&self, content: &[u8]) -> Result<PathBuf, StoreError> {
        let scratch = self.scratch();
        let draft = tempfile::NamedTempFile::new_in(&scratch).at(&scratch)?.into_temp_path();
        fs::write(&draft, content).at(&draft)?;
        draft.keep().map_err(std::io::Error::from).at(&scratch)
    }

    fn task_ids(&self) -> Result<Vec<TaskId>, StoreError> {
        let mut task_ids = files::names::<TaskId>(&self.0.dir.join("traces"))?;
        task_ids.retain(|task_id| self.task_dir(task_id).is_dir());
        task_ids.sort();
        Ok(task_ids)
    }

    fn record_path(&self, task_id: &TaskId) -> PathBuf {
        self.task_dir(task_id).join("task.json")
    }

    fn scratch(&self) -> PathBuf {
        self.0.dir.join("scratch")
    }

    fn turn(&self, task_id: &TaskId) -> MutexGuard<'_, ()> {
        let sum = task_id.as_str().bytes().map(usize::from).sum::<usize>();
        self.0.stripes[sum % self.0.stripes.len()].lock()
    }

    fn write_record(&self, record: &TaskRecord) -> Result<(), StoreError> {
        let (task_id, path) = (&record.task_id, self.record_path(&record.task_id));
        let json = serde_json::to_vec(record).expect("a record has only string keys");
        self.with_reserve(|| {
            self.mark(task_id)?;
            files::make_synced_dir(&self.task_dir(task_id))?;
            files::replace(&self.scratch(), &path, &json)
        })?;
        if cfg!(target_os = "macos") && record.status.is_final() {
            File::open(&path).and_then(|file| file.sync_all()).at(&path)?;
        }
        self.index_and_settle(task_id, Some(record));
        Ok(())
    }

    /// The file has changed, and a failing index cannot undo that: the marker stays, and the next open catches up.
    fn index_and_settle(&self, task_id: &TaskId, record: Option<&TaskRecord>) {
        match self.0.index.put(task_id, record) {
            Ok(()) if record.is_none_or(|record| record.status.is_final()) => self.settle(task_id),
            Ok(()) => {}
            Err(error) => tracing::warn!(%error, %task_id, "cannot index a task"),
        }
    }

    /// Says on disk that this task's files may be ahead of the index.
    fn mark(&self, task_id: &TaskId) -> Result<(), StoreError> {
        let mut marks = self.0.marks.lock();
        if !marks.settled.remove(task_id) && !marks.changing.contains(task_id) {
            drop(marks);
            let marker = self.0.marker(task_id);
            files::open_private(&marker)?;
            files::sync_parent(&marker)?;
            marks = self.0.marks.lock();
        }
        marks.changing.insert(task_id.clone());
        Ok(())
    }

    fn settle(&self, task_id: &TaskId) {
        let mut marks = self.0.marks.lock();
        marks.changing.remove(task_id);
        marks.settled.insert(task_id.clone());
        if marks.settled.len() >= FLUSH_EVERY {
            self.0.flush(&mut marks);
        }
    }

    /// One bad record must not hide the others, or keep the daemon from starting.
    fn load_if_sound(&self, task_id: &TaskId) -> Result<Option<TaskRecord>, StoreError> {
        match self.load(task_id) {
            Err(StoreError::NoSuchTask(_)) => Ok(None),
            Err(error @ StoreError::Damaged { .. }) => {
                tracing::warn!(%error, "skipping a task");
                Ok(None)
            }
            other => other.map(Some),
        }
    }

    /// A file that cannot be read now may be sound, so the index keeps what it knows and the next open tries again.
    fn unless_unreadable<T>(&self, task_id: &TaskId, read: Result<T, StoreError>) -> Result<Option<T>, StoreError> {
        match read {
            Err(error @ StoreError::Io { .. }) => {
                tracing::warn!(%error, "skipping a task for now");
                self.mark(task_id).map(|()| None)
            }
            other => other.map(Some),
        }
    }

    /// Makes the index say what the task's files say.
    fn reindex(&self, task_id: &TaskId) -> Result<Option<TaskRecord>, StoreError> {
        let _turn = self.turn(task_id);
        let record = self.load_if_sound(task_id)?.map(|record| self.for_index(record));
        self.0.index.put(task_id, record.as_ref())?;
        Ok(record)
    }
}

impl Inner {
    fn marker(&self, task_id: &TaskId) -> PathBuf {
        self.dir.join("dirty").join(task_id.as_str())
    }

    /// A failure here loses nothing: the markers stay, and the next open catches up.
    fn flush(&self, marks: &mut Marks) {
        let unmark = |()| marks.settled.drain().try_for_each(|task_id| files::remove(&self.marker(&task_id)));
        if let Err(error) = self.index.flush().and_then(unmark) {
            tracing::warn!(%error, "cannot flush the task index");
        }
    }
}

impl Drop for Inner {
    fn drop(&mut self) {
        self.flush(&mut self.marks.lock());
    }
}

/// Checks the folder's format before anything in it is touched, then lays it out and clears abandoned drafts.
fn prepare(dir: &Path) -> Result<(), StoreError> {
    let (path, scratch) = (dir.join("format"), dir.join("scratch"));
    let written = files::found(fs::read_to_string(&path)).at(&path)?;
    let format = written.map(|text| text.trim().parse::<u32>()).transpose();
    let format = format.map_err(|_| StoreError::damaged(&path, "it should hold the format's number"))?;
    if let Some(found) = format.filter(|&found| found > FORMAT) {
        return Err(StoreError::NewerFormat { dir: dir.to_owned(), found, known: FORMAT });
    }
    for name in ["traces", "blobs", "dirty", "scratch"] {
        files::make_dir(&dir.join(name))?;
    }
    for draft in files::names::<String>(&scratch)?.iter().filter(|name| name.starts_with(DRAFT)) {
        files::remove(&scratch.join(draft))?;
    }
    if format.is_none() {
        files::replace(&scratch, &path, format!("{FORMAT}\n").as_bytes())?;
    }
    Ok(())
}
