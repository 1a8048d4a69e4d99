//! The devices whose proxy setting is changed, and what to put back: one synced file for each.
//!
//! An entry is written before its device is touched and removed only once the device is as it was, so whatever is
//! here when the node starts still has to be undone.

use std::{
    collections::BTreeMap,
    fs, io,
    net::SocketAddr,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use jiff::Timestamp;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tapproof_driver::route::{Reach, Setting, Snapshot, Tunnel};
use tapproof_os::files::{Durability, create_file, create_private_folder, replace_file, sync_folder};
use tapproof_protocol::routing::{ChangeState, ChangedProxy};
use tapproof_types::{
    device::Diagnosis,
    error::Error,
    ids::{DeviceId, Digest},
};
use tokio::time::Instant;

use crate::{disk_error, host_lock::HostLock};

pub(crate) struct Journal {
    dir: PathBuf,
    entries: Mutex<BTreeMap<DeviceId, Entry>>,
    /// Files that could not be read, and why. They are left as they are.
    unread: Vec<(PathBuf, String)>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Entry {
    pub format: u32,
    pub device: DeviceId,
    pub since: Timestamp,
    pub reach: Reach,
    /// The proxy's address, as the device is given it.
    pub proxy: SocketAddr,
    pub tunnel: Option<Tunnel>,
    /// The device's earlier setting. `None` where a person sets the proxy, and only the tunnel is the node's.
    pub saved: Option<Snapshot>,
    pub by_hand: String,
    /// Putting it back has begun, so the setting may be halfway.
    pub is_restoring: bool,
    #[serde(skip)]
    pub standing: Standing,
    /// The lock on the host's own proxy setting, which only one device may use at a time.
    #[serde(skip)]
    pub _turn: Option<Arc<HostLock>>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Standing {
    /// A task is setting it. If that task ends here, this is rolled back.
    Unproven,
    InUse,
    Kept {
        until: Instant,
    },
    Stranded {
        reason: String,
        failures: u32,
        retry_at: Instant,
    },
}

impl Journal {
    /// Writes nothing, and never fails: a damaged journal must not keep the node from starting.
    pub(crate) fn open(node_dir: &Path) -> Self {
        let (dir, mut entries, mut unread) = (node_dir.join("device-proxy"), BTreeMap::new(), Vec::new());
        let files = fs::read_dir(&dir).into_iter().flatten().flatten().map(|file| file.path());
        for path in files.filter(|path| path.extension().is_some_and(|ending| ending == "json")) {
            match read(&path) {
                Ok(entry) => drop(entries.insert(entry.device.clone(), entry)),
                Err(error) => unread.push((path, error.to_string())),
            }
        }
        Self { dir, entries: Mutex::new(entries), unread }
    }

    pub(super) fn get(&self, device: &DeviceId) -> Option<Entry> {
        self.entries.lock().get(device).cloned()
    }

    pub(super) fn all(&self) -> Vec<Entry> {
        self.entries.lock().values().cloned().collect()
    }

    /// Refuses a second entry for a device: the oldest snapshot is the only one that shows its owner's setting.
    pub(super) fn add(&self, entry: Entry) -> Result<(), Error> {
        self.write(&entry, false).map_err(|error| match error.kind() {
            io::ErrorKind::AlreadyExists => disk_error("save the device's proxy setting", "an earlier one is saved")
                .hint("`tapproof doctor` says what is still to be put back"),
            _ => disk_error("save the device's proxy setting", error),
        })?;
        self.entries.lock().insert(entry.device.clone(), entry);
        Ok(())
    }

    /// A full disk is no reason to leave the device changed, so this cannot fail.
    pub(super) fn begin_restoring(&self, entry: &Entry) {
        if let Err(error) = self.write(&Entry { is_restoring: true, ..entry.clone() }, true) {
            tracing::warn!("cannot write to {}: {error}", self.dir.display());
        }
        self.entries.lock().entry(entry.device.clone()).and_modify(|entry| entry.is_restoring = true);
    }

    pub(super) fn remove(&self, device: &DeviceId) -> Result<(), Error> {
        match fs::remove_file(self.path(device)).and_then(|()| sync_folder(&self.dir)) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(disk_error("update its journal", error)),
            _ => {
                self.entries.lock().remove(device);
                Ok(())
            }
        }
    }

    pub(super) fn stand(&self, device: &DeviceId, standing: Standing) {
        self.entries.lock().entry(device.clone()).and_modify(|entry| entry.standing = standing);
    }

    /// Each failure doubles the wait, since an attempt on an iPhone takes over its screen.
    pub(crate) fn note_failure(&self, device: &DeviceId, reason: &str) {
        let failures = match self.get(device).map(|entry| entry.standing) {
            Some(Standing::Stranded { failures, .. }) => failures + 1,
            _ => 1,
        };
        let retry_at = Instant::now() + Duration::from_secs(2 << failures.min(8));
        self.stand(device, Standing::Stranded { reason: reason.to_owned(), failures, retry_at });
    }

    pub(crate) fn is_in_use(&self, device: &DeviceId) -> bool {
        self.get(device).is_some_and(|entry| matches!(entry.standing, Standing::Unproven | Standing::InUse))
    }

    /// Whether it should have been put back by now, and may be tried.
    pub(crate) fn is_overdue(&self, device: &DeviceId) -> bool {
        self.get(device).is_some_and(|entry| match entry.standing {
            Standing::Unproven | Standing::InUse => true,
            Standing::Kept { .. } => false,
            Standing::Stranded { retry_at, .. } => Instant::now() >= retry_at,
        })
    }

    /// What a task must say of its device as it ends.
    pub(crate) fn reminder(&self, device: &DeviceId) -> Option<String> {
        let ChangedProxy { proxy, reason, by_hand, .. } = self.get(device)?.shown();
        Some(format!("the device's proxy may still be {proxy}: {reason}. To put it back, {RESTORE}, or {by_hand}"))
    }

    /// The list is empty when every device is as it was found.
    pub(crate) fn diagnoses(&self, is_shown: impl Fn(&DeviceId) -> bool) -> Vec<Diagnosis> {
        let changed = self.all().into_iter().map(|entry| entry.shown());
        let changed = changed.filter(|it| it.state != ChangeState::InUse && is_shown(&it.device)).map(|it| {
            let detail = format!("its proxy may still be {}: {}", it.proxy, it.reason);
            Diagnosis::problem(&format!("proxy of {}", it.device), detail, format!("{RESTORE}, or {}", it.by_hand))
        });
        let unread = self.unread.iter().filter(|(path, _)| path.exists()).map(|(path, why)| {
            let remedy = "switch off the proxy of the device that it names, then delete it";
            Diagnosis::problem("proxy journal", format!("{} cannot be read: {why}", path.display()), remedy)
        });
        changed.chain(unread).collect()
    }

    fn path(&self, device: &DeviceId) -> PathBuf {
        self.dir.join(format!("{}.json", Digest::of(device.as_str().as_bytes()).short()))
    }

    fn write(&self, entry: &Entry, replaces: bool) -> io::Result<()> {
        create_private_folder(&self.dir)?;
        let write = if replaces { replace_file } else { create_file };
        write(&self.path(&entry.device), &serde_json::to_vec_pretty(entry)?, Durability::Full)?;
        // The journal's own folder may be new.
        self.dir.parent().map_or(Ok(()), sync_folder)
    }
}

impl Entry {
    pub(super) fn shown(&self) -> ChangedProxy {
        let (state, reason) = match &self.standing {
            Standing::Unproven | Standing::InUse => (ChangeState::InUse, "a task is using it"),
            Standing::Kept { .. } => (ChangeState::Kept, "it is kept a while for the next task"),
            Standing::Stranded { reason, .. } => (ChangeState::Stranded, reason.as_str()),
        };
        ChangedProxy {
            device: self.device.clone(),
            state,
            proxy: self.proxy.to_string(),
            previous: self.saved.as_ref().map_or(&Setting::Unknown, |saved| &saved.setting).to_string(),
            since: self.since,
            reason: reason.to_owned(),
            by_hand: self.by_hand.clone(),
        }
    }
}

impl Standing {
    /// The standing of an entry that is to be tried at the first chance.
    pub(super) fn waiting(reason: &str) -> Self {
        Self::Stranded { reason: reason.to_owned(), failures: 0, retry_at: Instant::now() }
    }
}

/// An entry that is read from the disk starts with this standing.
impl Default for Standing {
    fn default() -> Self {
        Self::waiting("it has not been put back yet")
    }
}

fn read(path: &Path) -> io::Result<Entry> {
    let document: serde_json::Value = serde_json::from_slice(&fs::read(path)?)?;
    if document["format"] != FORMAT {
        return Err(io::Error::other(format!("its format is {}, and this version reads {FORMAT}", document["format"])));
    }
    Ok(serde_json::from_value(document)?)
}

pub(super) const FORMAT: u32 = 1;
const RESTORE: &str = "run `tapproof proxy restore`";
