//! Whether the node's disk can take a task, and the epochs that are reserved on it.
//!
//! A host that cannot write fails every task at once, and so would be given the whole queue. Its devices are
//! quarantined together until a write succeeds.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
    time::Duration,
};

use parking_lot::Mutex;
use tapproof_os::files::{Durability, replace_file};
use tapproof_types::{
    device::{DeviceInfo, DeviceStatus},
    error::{Code, Error},
    ids::Epoch,
};
use tokio::{
    sync::{Notify, watch},
    time::sleep,
};

use crate::disk_error;

pub(crate) struct Disk {
    /// Why the node is quarantined, while it is.
    pub fault: watch::Sender<Option<Error>>,
    epoch_file: PathBuf,
    probe_file: PathBuf,
    epochs: Mutex<Epochs>,
    /// There is work for [`Disk::tend`].
    wake: Notify,
    /// Allows only one check at a time.
    checking: tokio::sync::Mutex<()>,
}

/// Epochs are reserved in blocks, ahead of need, so that they rise across restarts and no lease waits for the disk.
struct Epochs {
    last: u64,
    reserved: u64,
}

impl Disk {
    /// A disk that is full is no error: the node must still start, to deliver what it has.
    pub(crate) async fn open(dir: &Path, spool_dir: &Path) -> io::Result<Self> {
        let epoch_file = dir.join("epoch");
        let reserved = match fs::read_to_string(&epoch_file) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => 0,
            text => text?.trim().parse().map_err(|_| io::Error::other("its `epoch` file is not a number"))?,
        };
        let disk = Self {
            fault: watch::Sender::new(None),
            epoch_file,
            probe_file: spool_dir.join("probe"),
            epochs: Mutex::new(Epochs { last: reserved, reserved }),
            wake: Notify::new(),
            checking: tokio::sync::Mutex::default(),
        };
        disk.note(disk.reserve_epochs().await);
        Ok(disk)
    }

    pub(crate) fn last_epoch(&self) -> Epoch {
        Epoch(self.epochs.lock().last)
    }

    /// The epoch of a new lease, unless the node is quarantined.
    pub(crate) fn next_epoch(&self) -> Result<Epoch, Error> {
        if let Some(fault) = &*self.fault.borrow() {
            return Err(Error::new(Code::DeviceUnavailable, quarantined(fault)));
        }
        let mut epochs = self.epochs.lock();
        if epochs.are_low() {
            self.wake.notify_one();
        }
        if epochs.last == epochs.reserved {
            return Err(Error::new(Code::DeviceBusy, "the node is waiting for its disk"));
        }
        epochs.last += 1;
        Ok(Epoch(epochs.last))
    }

    /// A device as controllers are told of it.
    pub(crate) fn shown(&self, info: DeviceInfo) -> DeviceInfo {
        match (&*self.fault.borrow(), info.status) {
            (Some(fault), DeviceStatus::Ready | DeviceStatus::Busy) => {
                DeviceInfo { status: DeviceStatus::Unavailable, note: Some(quarantined(fault)), ..info }
            }
            _ => info,
        }
    }

    /// Called after a write has failed. It quarantines the node unless a test write succeeds.
    pub(crate) async fn check(&self) {
        let _turn = self.checking.lock().await;
        let path = self.probe_file.clone();
        let probed = blocking(move || probe(&path)).await.map_err(|error| disk_error("write to its spool", error));
        self.note(probed.and(self.reserve_epochs().await));
    }

    /// Keeps epochs in stock and checks a disk that has failed, for as long as it is polled.
    pub(crate) async fn tend(&self) {
        loop {
            self.wake.notified().await;
            while self.fault.borrow().is_some() || self.epochs.lock().are_low() {
                sleep(CHECK_INTERVAL).await;
                self.check().await;
            }
        }
    }

    async fn reserve_epochs(&self) -> Result<(), Error> {
        let wanted = {
            let epochs = self.epochs.lock();
            epochs.are_low().then(|| epochs.reserved.saturating_add(EPOCH_BLOCK))
        };
        let (Some(wanted), path) = (wanted, self.epoch_file.clone()) else { return Ok(()) };
        let write = move || replace_file(&path, format!("{wanted}\n").as_bytes(), Durability::Full);
        blocking(write).await.map_err(|error| disk_error("record a lease's epoch", error))?;
        self.epochs.lock().reserved = wanted;
        Ok(())
    }

    fn note(&self, checked: Result<(), Error>) {
        let fault = checked.err();
        match (self.fault.send_replace(fault.clone()), fault) {
            (None, Some(fault)) => {
                tracing::error!("every device is {}", quarantined(&fault));
                self.wake.notify_one();
            }
            (Some(_), None) => tracing::info!("the disk can be written again, and the quarantine is over"),
            (None, None) | (Some(_), Some(_)) => {}
        }
    }
}

impl Epochs {
    fn are_low(&self) -> bool {
        self.reserved - self.last < EPOCH_BLOCK / 2
    }
}

/// Writes and syncs about as much as a task does.
fn probe(path: &Path) -> io::Result<()> {
    let mut file = File::create(path)?;
    fs::remove_file(path)?;
    file.write_all(&vec![0; PROBE_BYTES])?;
    file.sync_data()
}

async fn blocking(work: impl FnOnce() -> io::Result<()> + Send + 'static) -> io::Result<()> {
    tokio::task::spawn_blocking(work).await?
}

fn quarantined(fault: &Error) -> String {
    format!("quarantined: {fault}")
}

const EPOCH_BLOCK: u64 = 100_000;
const PROBE_BYTES: usize = 1 << 20;
const CHECK_INTERVAL: Duration = Duration::from_secs(2);

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn no_lease_waits_for_the_disk_and_epochs_rise_across_restarts() {
        let dir = tempfile::tempdir().unwrap();
        let disk = Disk::open(dir.path(), dir.path()).await.unwrap();
        let on_disk = || fs::read_to_string(dir.path().join("epoch")).unwrap().trim().parse::<u64>().unwrap();
        assert!((1..=EPOCH_BLOCK).all(|number| disk.next_epoch() == Ok(Epoch(number))));
        assert_eq!((disk.next_epoch().unwrap_err().code, on_disk()), (Code::DeviceBusy, EPOCH_BLOCK));

        tokio::time::timeout(2 * CHECK_INTERVAL, disk.tend()).await.unwrap_err();
        let last = disk.next_epoch().unwrap();
        assert!(Disk::open(dir.path(), dir.path()).await.unwrap().next_epoch().unwrap() > last);
    }
}
