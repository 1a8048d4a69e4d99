//! What must be known of a device after its driver has gone: the app to bring back, and what to undo. It is a file,
//! since a device is often handed on long after its runner was ended.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};
use tapproof_types::{
    error::Error,
    ids::{AppId, DeviceId},
};

use crate::{xcode::file_error, xctest::record_path};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Notes {
    pub in_front: Option<AppId>,
    /// Before a step first set it.
    pub was_dark: Option<bool>,
    /// A step enrolled a face or a finger.
    pub has_enrolled: bool,
    /// The apps whose permissions were set.
    pub permitted: BTreeSet<AppId>,
}

pub(crate) struct Notebook {
    path: PathBuf,
    notes: Notes,
}

impl Notebook {
    pub(crate) fn open(state_dir: &Path, udid: &DeviceId) -> Self {
        let path = record_path(state_dir, udid).with_extension("notes");
        let notes = fs::read(&path).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
        Self { path, notes: notes.unwrap_or_default() }
    }

    pub(crate) fn read(&self) -> &Notes {
        &self.notes
    }

    /// Note a change before it is made, so that one that broke off is undone too.
    pub(crate) fn write(&mut self, change: impl FnOnce(&mut Notes)) -> Result<(), Error> {
        let mut notes = self.notes.clone();
        change(&mut notes);
        if notes != self.notes {
            let draft = self.path.with_extension("draft");
            fs::create_dir_all(self.path.parent().unwrap_or(&self.path))
                .and_then(|()| fs::write(&draft, serde_json::to_vec(&notes)?))
                .and_then(|()| fs::rename(&draft, &self.path))
                .map_err(|error| file_error(&self.path, error))?;
            self.notes = notes;
        }
        Ok(())
    }
}
