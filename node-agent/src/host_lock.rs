//! A lock on a real device that every node on this host respects, whichever home or user it runs from.

use std::{
    fs::{File, TryLockError},
    io,
    path::{Path, PathBuf},
};

use tapproof_types::{
    device::{DeviceInfo, DeviceKind, Platform},
    error::{Code, Error},
    ids::Digest,
};

/// Released when dropped, or when the process dies.
pub(crate) struct HostLock {
    _file: File,
}

impl HostLock {
    /// Returns `None` for a device that exists only inside this node.
    pub(crate) fn take(dir: &Path, device: &DeviceInfo) -> Result<Option<Self>, Error> {
        let is_private_desktop = (device.platform, device.kind) == (Platform::Desktop, DeviceKind::Virtual);
        if is_private_desktop || matches!(device.platform, Platform::Mock | Platform::Web) {
            return Ok(None);
        }
        let path = path(dir, device);
        let unusable = |error: io::Error| {
            Error::new(Code::DeviceUnavailable, format!("cannot lock {}: {error}", path.display()))
                .hint("see `node.lock_dir`")
        };
        // Another user's file can be locked, but in a sticky folder it cannot be opened for creation.
        let file =
            File::open(&path).or_else(|_| File::create_new(&path)).or_else(|_| File::open(&path)).map_err(unusable)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Self { _file: file })),
            Err(TryLockError::WouldBlock) => Err(Error::new(Code::DeviceBusy, format!("the device is {ELSEWHERE}"))),
            Err(TryLockError::Error(error)) => Err(unusable(error)),
        }
    }

    /// Whether any process has it, this one included.
    pub(crate) fn is_taken(dir: &Path, device: &DeviceInfo) -> bool {
        File::open(path(dir, device)).is_ok_and(|file| tapproof_os::lock::is_held(&file))
    }
}

fn path(dir: &Path, device: &DeviceInfo) -> PathBuf {
    dir.join(format!("tapproof-{}-{}.lock", device.platform, Digest::of(device.id.as_str().as_bytes()).short()))
}

pub(crate) const ELSEWHERE: &str = "in use by another tapproof process on its host";

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_real_device_has_one_user_on_its_host() {
        let dir = tempfile::tempdir().unwrap();
        let device = |id: &str| -> DeviceInfo {
            let info = json!({"id": id, "platform": "android", "name": id, "kind": "physical", "status": "ready"});
            serde_json::from_value(info).unwrap()
        };
        let take = |id| HostLock::take(dir.path(), &device(id));
        let held = take("a").unwrap();
        assert_eq!(take("a").err().map(|error| error.code), Some(Code::DeviceBusy));
        assert!(HostLock::is_taken(dir.path(), &device("a")) && take("b").is_ok());
        drop(held);
        assert!(take("a").is_ok());
    }
}
