//! Removes old tasks, and then the blobs that no task names, while other tasks run.
//!
//! A running task may rely on a blob that none of its stored events names yet. Storing a blob, or being told that it
//! is there, therefore renews the blob's modification time, and nothing renewed since a running task began is removed.

use std::{
    collections::{HashMap, HashSet},
    fs,
    time::{Duration, SystemTime},
};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tapproof_protocol::task::TaskRecord;
use tapproof_types::{
    ids::{Digest, SuiteId, TaskId},
    status::Status,
};

use super::Store;
use crate::{
    ByteSize, EvidenceSettings,
    error::{At, StoreError},
    files,
};

/// What `gc` keeps, besides every task that is pinned, unfinished or unreadable.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Retention {
    /// Counted from when a task finished.
    #[serde(with = "humantime_serde")]
    pub max_age: Option<Duration>,
    /// The size limit for tasks and blobs together. The oldest tasks go first.
    pub max_size: Option<ByteSize>,
    /// Only say what would be removed.
    pub dry_run: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Collected {
    pub removed_tasks: usize,
    pub removed_blobs: usize,
    pub freed: ByteSize,
    pub kept_tasks: usize,
    /// Above `max_size` when what must be kept is.
    pub kept: ByteSize,
}

struct Task {
    id: TaskId,
    /// When it finished, if it may be removed at all.
    removable_since: Option<Timestamp>,
    bytes: u64,
    blobs: HashSet<usize>,
}

struct StoredBlob {
    digest: Digest,
    bytes: u64,
    users: usize,
    /// It may be about to get a user.
    awaited: bool,
}

/// A build is stored just before the task that installs it.
const UNCLAIMED_GRACE: Duration = Duration::from_secs(3600);

impl From<&EvidenceSettings> for Retention {
    fn from(settings: &EvidenceSettings) -> Self {
        Self { max_age: Some(settings.gc_max_age), max_size: Some(settings.gc_max_size), dry_run: false }
    }
}

impl Store {
    /// Keeps a finished task from `gc`, or lets it go again.
    pub fn pin(&self, task_id: &TaskId, pinned: bool) -> Result<(), StoreError> {
        let _turn = self.turn(task_id);
        let record = self.load(task_id)?;
        if !record.status.is_final() {
            return Err(StoreError::Unfinished { task_id: task_id.clone(), status: record.status });
        }
        let record = TaskRecord { pinned, ..record };
        self.write_record(&record)?;
        self.index_and_settle(task_id, Some(&self.for_index(record)));
        Ok(())
    }

    /// The tasks of the `unfinished` suites are kept too: they are the record of what must not run again.
    pub fn gc(&self, retention: &Retention, unfinished: &[SuiteId]) -> Result<Collected, StoreError> {
        let _alone = self.0.upkeep.lock();
        let now = Timestamp::now();
        let running =
            self.unfinished()?.into_iter().filter(|own| matches!(own.status, Status::Running | Status::Verifying));
        let horizon = running.map(|own| own.started_at.unwrap_or(own.created_at)).fold(now, Timestamp::min);
        let horizon = SystemTime::UNIX_EPOCH + horizon.as_duration().unsigned_abs();
        let (mut tasks, mut blobs) = self.survey(horizon, unfinished)?;
        tasks.sort_by_key(|task| task.removable_since);

        let total = tasks.iter().map(|task| task.bytes).chain(blobs.iter().map(|blob| blob.bytes)).sum::<u64>();
        let is_garbage = |blob: &StoredBlob| blob.users == 0 && !blob.awaited;
        let mut size = total - blobs.iter().filter(|blob| is_garbage(blob)).map(|blob| blob.bytes).sum::<u64>();
        let mut collected = Collected::default();
        for task in &tasks {
            let Some(since) = task.removable_since else { continue };
            let age = Duration::try_from(now.duration_since(since)).unwrap_or_default();
            let is_due =
                retention.max_age.is_some_and(|max| age >= max) || retention.max_size.is_some_and(|max| size > max.0);
            if !is_due || !(retention.dry_run || self.remove_task(&task.id)?) {
                continue;
            }
            collected.removed_tasks += 1;
            collected.freed.0 += task.bytes;
            size -= task.bytes;
            for &at in &task.blobs {
                blobs[at].users -= 1;
                size -= if blobs[at].users == 0 { blobs[at].bytes } else { 0 };
            }
        }

        if collected.removed_tasks > 0 && !retention.dry_run {
            // A power cut must not bring back a task whose blobs are gone.
            files::sync_parent(&self.task_dir(&tasks[0].id))?;
        }
        for blob in blobs.iter().filter(|blob| is_garbage(blob)) {
            if retention.dry_run || self.remove_blob(&blob.digest, horizon)? {
                collected.removed_blobs += 1;
                collected.freed.0 += blob.bytes;
            }
        }
        // Less room than that is soon taken up again by new tasks.
        if !retention.dry_run && 2 * collected.removed_tasks > tasks.len() {
            self.0.index.shrink()?;
        }
        self.keep_reserve();
        let (kept_tasks, kept) = (tasks.len() - collected.removed_tasks, ByteSize(total - collected.freed.0));
        Ok(Collected { kept_tasks, kept, ..collected })
    }

    /// Reads the files, not the index, and takes any digest in them for a use, so that damage never frees a blob.
    fn survey(&self, horizon: SystemTime, unfinished: &[SuiteId]) -> Result<(Vec<Task>, Vec<StoredBlob>), StoreError> {
        let digests = self.blob_digests()?;
        let places: HashMap<&[u8], usize> = digests.iter().map(|digest| digest.as_str().as_bytes()).zip(0..).collect();
        let (mut tasks, mut users) = (Vec::new(), vec![0; digests.len()]);
        for id in self.task_ids()? {
            let mut task = Task { id, removable_since: None, bytes: 0, blobs: HashSet::new() };
            for path in [self.record_path(&task.id), self.events_path(&task.id)] {
                let content = files::found(fs::read(&path)).at(&path)?.unwrap_or_default();
                task.bytes += content.len() as u64;
                task.blobs.extend(content.split(|&byte| byte == b'"').filter_map(|word| places.get(word)));
            }
            task.removable_since = self.removable_since(&task.id, unfinished);
            task.blobs.iter().for_each(|&at| users[at] += 1);
            tasks.push(task);
        }

        let mut blobs = Vec::new();
        for (digest, users) in digests.iter().cloned().zip(users) {
            let metadata = fs::metadata(self.blob_path(&digest)).ok();
            let since = if users == 0 { horizon.min(SystemTime::now() - UNCLAIMED_GRACE) } else { horizon };
            let awaited = metadata.as_ref().is_none_or(|own| renewed_since(own, since));
            blobs.push(StoredBlob { digest, bytes: metadata.map_or(0, |own| own.len()), users, awaited });
        }
        Ok((tasks, blobs))
    }

    fn removable_since(&self, task_id: &TaskId, unfinished: &[SuiteId]) -> Option<Timestamp> {
        let record = self.load(task_id).ok()?;
        let is_needed = record.pinned || record.suite_id.is_some_and(|own| unfinished.contains(&own));
        (record.status.is_final() && !is_needed).then_some(record.updated_at)
    }

    /// Says `false` if the task was pinned in the meantime.
    fn remove_task(&self, task_id: &TaskId) -> Result<bool, StoreError> {
        let _turn = self.turn(task_id);
        if self.removable_since(task_id, &[]).is_none() {
            return Ok(false);
        }
        // Moved aside first, so that a kill leaves the task whole or gone.
        let (dir, aside) = (self.task_dir(task_id), self.scratch().join(format!("{}{task_id}", super::DRAFT)));
        self.with_reserve(|| self.mark(task_id).and_then(|()| fs::rename(&dir, &aside).at(&dir)))?;
        files::remove(&aside)?;
        self.index_and_settle(task_id, None);
        Ok(true)
    }

    fn remove_blob(&self, digest: &Digest, horizon: SystemTime) -> Result<bool, StoreError> {
        let _no_renewals = self.0.renewals.write();
        let path = self.blob_path(digest);
        if fs::metadata(&path).is_ok_and(|metadata| renewed_since(&metadata, horizon)) {
            return Ok(false);
        }
        files::remove(&path).map(|()| true)
    }
}

fn renewed_since(metadata: &fs::Metadata, since: SystemTime) -> bool {
    let Some(at) = metadata.modified().ok().and_then(|at| at.duration_since(SystemTime::UNIX_EPOCH).ok()) else {
        return true;
    };
    // Some file systems round times down, to as much as two seconds.
    let rounding = Duration::from_secs(if at.subsec_nanos() % 10_000_000 == 0 { 2 } else { 0 });
    SystemTime::UNIX_EPOCH + at + rounding >= since
}
