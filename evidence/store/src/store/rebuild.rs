//! Makes the index from the tasks' files: an empty one in bulk, and one that is in use task by task.

use std::{collections::HashSet, panic, thread};

use jiff::Timestamp;
use tapproof_types::ids::TaskId;

use super::{
    Store,
    index::{Pair, pairs},
};
use crate::{error::StoreError, files};

/// How many tasks' keys are in memory at once, at about 2 kB a task.
const BATCH: usize = 25_000;
const READERS: usize = 4;

impl Store {
    /// For an empty index, before anyone else has the store.
    pub(super) fn fill_index(&self) -> Result<(), StoreError> {
        for batch in self.task_ids()?.chunks(BATCH) {
            let shares = thread::scope(|scope| {
                let shares = batch.chunks(batch.len().div_ceil(READERS));
                let readers: Vec<_> = shares.map(|share| scope.spawn(move || self.pairs_of(share))).collect();
                let read = readers.into_iter().map(|own| own.join().unwrap_or_else(|why| panic::resume_unwind(why)));
                read.collect::<Result<Vec<_>, _>>()
            })?;
            self.0.index.fill(shares.into_iter().flatten().collect())?;
        }
        self.stamp_index()
    }

    /// Safe while tasks run.
    pub(super) fn rebuild_index(&self) -> Result<(), StoreError> {
        let indexed = self.0.index.ids_starting("", usize::MAX)?;
        for task_id in indexed.into_iter().chain(self.task_ids()?).collect::<HashSet<_>>() {
            self.unless_unreadable(&task_id, self.reindex(&task_id))?;
        }
        self.stamp_index()
    }

    fn pairs_of(&self, task_ids: &[TaskId]) -> Result<Vec<Pair>, StoreError> {
        let mut all = Vec::new();
        for task_id in task_ids {
            let record = self.unless_unreadable(task_id, self.load_if_sound(task_id))?.flatten();
            all.extend(record.into_iter().flat_map(|record| pairs(&self.for_index(record))));
        }
        Ok(all)
    }

    /// The stamp, kept in both places, is written last, so a rebuild that was cut short starts again.
    fn stamp_index(&self) -> Result<(), StoreError> {
        let stamp = format!("{} {}\n", Timestamp::now(), std::process::id());
        self.0.index.stamp(stamp.as_bytes())?;
        files::replace(&self.scratch(), &self.0.dir.join("index-stamp"), stamp.as_bytes())
    }
}
