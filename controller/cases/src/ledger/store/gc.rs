//! Removes old runs whose tasks are gone. A run opens without its tasks, so their going is not reason enough.

use std::{fs, io::ErrorKind, time::Duration};

use jiff::Timestamp;
use tapproof_client::Client;
use tapproof_types::error::{Code, Error};

use super::{BODIES, Folder, REPORT, Runs, load};
use crate::{cannot, ledger::Ledger};

impl Runs {
    /// How many there are, readable or not.
    pub fn count(&self) -> usize {
        self.ids().len()
    }

    /// Follows the tasks' `gc` with the same age, and says how many runs it removed, or would.
    /// It keeps a run that is going or unreadable.
    pub async fn gc(&self, client: &Client, max_age: Duration, dry_run: bool) -> Result<usize, Error> {
        let mut removed = 0;
        for id in self.ids() {
            let Ok(ledger) = self.open(&id) else { continue };
            if !is_due(&ledger, max_age) || keeps_a_task(&ledger, client, max_age, dry_run).await? {
                continue;
            }
            if dry_run || self.remove(&id, max_age)? {
                removed += 1;
            }
        }
        Ok(removed)
    }

    /// Says `false` if the run was reviewed in the meantime.
    fn remove(&self, id: &str, max_age: Duration) -> Result<bool, Error> {
        let folder = Folder::lock(self.root.join(id))?;
        if !is_due(&load(&folder.path, true)?, max_age) {
            return Ok(false);
        }
        // The ledger goes last, so that the next `gc` finds what a kill leaves.
        for path in [folder.path.join(REPORT), folder.path.join(BODIES), folder.path.clone()] {
            match fs::remove_dir_all(&path) {
                Err(error) if error.kind() != ErrorKind::NotFound => return Err(cannot("remove", &path, &error)),
                _ => {}
            }
        }
        Ok(true)
    }
}

/// A review is an event too, so it renews its run.
fn is_due(ledger: &Ledger, max_age: Duration) -> bool {
    let last = ledger.events.iter().map(|event| event.event_at).fold(ledger.created_at, Timestamp::max);
    ledger.is_over() && age(last) >= max_age
}

async fn keeps_a_task(ledger: &Ledger, client: &Client, max_age: Duration, dry_run: bool) -> Result<bool, Error> {
    let mut task_ids = Vec::from_iter(ledger.events.iter().filter_map(|event| event.task_id.as_ref()));
    task_ids.dedup();
    for task_id in task_ids {
        // Unlike `task`, this goes past the index, which may not list a damaged task.
        let is_gone = match client.wait(task_id, Some(Duration::ZERO)).await {
            // A dry run has left the tasks that a real one would have removed by now.
            Ok(task) => dry_run && task.status.is_final() && !task.pinned && age(task.updated_at) >= max_age,
            Err(error) if error.code == Code::InvalidRequest => true,
            Err(error) if error.code == Code::EvidenceUnavailable => false,
            Err(error) => return Err(error),
        };
        if !is_gone {
            return Ok(true);
        }
    }
    Ok(false)
}

fn age(since: Timestamp) -> Duration {
    Duration::try_from(Timestamp::now().duration_since(since)).unwrap_or_default()
}
