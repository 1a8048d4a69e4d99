//! Reads everything in the store, says what is damaged, and makes the index agree with the files.

use std::{
    fs::{self, File},
    io::{self, BufRead},
    path::Path,
};

use serde::{Deserialize, Serialize};
use tapproof_judge::JUDGE_VERSION;
use tapproof_types::ids::{Digest, Hasher, TaskId};

use super::Store;
use crate::{
    error::{At, StoreError},
    files,
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Checkup {
    pub tasks: usize,
    pub blobs: usize,
    pub damage: Vec<Damage>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Damage {
    /// `None` for a damaged blob itself; each task that needs the blob is listed too.
    pub task_id: Option<TaskId>,
    pub message: String,
}

impl Store {
    /// Safe while tasks run. It removes nothing: a damaged blob moves to `damaged/`, so that a sound copy can arrive.
    pub fn check(&self) -> Result<Checkup, StoreError> {
        let _alone = self.0.upkeep.lock();
        let (digests, task_ids) = (self.blob_digests()?, self.task_ids()?);
        let mut damage = Vec::new();
        for fault in digests.iter().filter_map(|digest| self.check_blob(digest).err()) {
            damage.push(Damage { task_id: None, message: fault.to_string() });
        }
        for task_id in &task_ids {
            let fault = self.check_task(task_id).err();
            damage.extend(fault.map(|fault| Damage { task_id: Some(task_id.clone()), message: fault.to_string() }));
        }
        self.rebuild_index()?;
        Ok(Checkup { tasks: task_ids.len(), blobs: digests.len(), damage })
    }

    fn check_blob(&self, digest: &Digest) -> Result<(), StoreError> {
        let path = self.blob_path(digest);
        if digest_of(&path).at(&path)? == *digest {
            return Ok(());
        }
        let aside = self.0.dir.join("damaged");
        files::make_dir(&aside)?;
        fs::rename(&path, aside.join(digest.as_str())).at(&path)?;
        Err(StoreError::damaged(
            &path,
            format!("its content does not have its digest; it is now in {}", aside.display()),
        ))
    }

    fn check_task(&self, task_id: &TaskId) -> Result<(), StoreError> {
        let events = self.events(task_id)?;
        let record = match self.load(task_id) {
            // A folder with neither is a submission that was never acknowledged, or is being saved just now.
            Err(StoreError::NoSuchTask(_)) if events.is_empty() => return Ok(()),
            Err(StoreError::NoSuchTask(_)) => Err(StoreError::damaged(&self.record_path(task_id), "it is missing")),
            loaded => loaded,
        }?;
        if !record.status.is_final() {
            return Ok(());
        }
        let mut blobs = events.iter().filter_map(|event| event.fact.blob());
        if let Some(missing) = blobs.find(|blob| !self.blob_path(&blob.digest).is_file()) {
            return Err(StoreError::NoSuchBlob(missing.digest.clone()));
        }
        // An earlier judge may have been of another mind. Any other verdict that differs was edited.
        let both = self.checked(task_id)?.result.and_then(|result| result.verdicts);
        match both.filter(|both| !(1..JUDGE_VERSION).contains(&both.stored.judge_version)) {
            Some(both) => {
                Err(StoreError::Altered { task_id: task_id.clone(), why: format!("it is {}", both.current.summary) })
            }
            None => Ok(()),
        }
    }
}

fn digest_of(path: &Path) -> io::Result<Digest> {
    let (mut file, mut hasher) = (io::BufReader::with_capacity(64 << 10, File::open(path)?), Hasher::default());
    loop {
        let piece = file.fill_buf()?;
        let count = piece.len();
        if count == 0 {
            return Ok(hasher.finish());
        }
        hasher.update(piece);
        file.consume(count);
    }
}
