//! The stand-in Mac of `mac.py`, for the tests of any crate. It ends when this is dropped.

use std::{
    io::{BufRead, BufReader, Write},
    path::{Path, PathBuf},
    process::{Child, ChildStdout, Command, Stdio},
};

use parking_lot::Mutex;
use serde_json::{Value, json};
use tempfile::TempDir;

/// Booted, with a 3x screen.
pub(crate) const SIMULATOR: &str = "A0000000-0000-4000-8000-00000000000A";
pub(crate) const STOPPED: &str = "B0000000-0000-4000-8000-00000000000B";
pub(crate) const PHONE: &str = "00008110-000A1B2C3D4E5F60";
pub(crate) const TEAM: &str = "ABCDE12345";

pub(crate) struct Mac {
    process: Mutex<(Child, BufReader<ChildStdout>)>,
    root: TempDir,
}

impl Mac {
    pub(crate) fn start() -> Self {
        Self::with_delays(None)
    }

    /// With a seed, it takes time and misbehaves as `timing.py` says.
    pub(crate) fn with_delays(seed: Option<u64>) -> Self {
        // A socket's path must be short.
        let root = tempfile::tempdir_in("/tmp").unwrap();
        // The simulator's requests come from this process, so it has the name that they are known by.
        let script = root.path().join(SIMULATOR).join("launchd_sim");
        std::fs::create_dir(root.path().join(SIMULATOR)).unwrap();
        std::os::unix::fs::symlink(Path::new(env!("CARGO_MANIFEST_DIR")).join("../../apple/rig/mac.py"), &script)
            .unwrap();
        let mut python = Command::new("python3");
        python.env("PYTHONDONTWRITEBYTECODE", "1").arg(script).arg(root.path());
        python.args(seed.map(|seed| seed.to_string()));
        let mut child = python.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().expect("python3 is needed");
        let replies = BufReader::new(child.stdout.take().unwrap());
        let mac = Self { process: Mutex::new((child, replies)), root };
        mac.set("xcode", json!({}));
        mac
    }

    /// The settings that lead to this Mac, and to no real tool or socket.
    pub(crate) fn settings(&self) -> Vec<(&'static str, Value)> {
        vec![
            ("ios.enabled", json!(true)),
            ("ios.xcrun", json!(self.path("bin/xcrun"))),
            ("ios.applications_dir", json!(self.path("Applications"))),
            ("ios.crash_reports_dir", json!(self.path("crashes"))),
            ("ios.usbmuxd", json!(format!("UNIX:{}", self.path("usbmuxd").display()))),
            ("ios.wda_source", json!(self.path("wda"))),
        ]
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }

    /// Sets fields of a device, or of `xcode`, and gives all of its fields.
    pub(crate) fn set(&self, who: &str, changes: Value) -> Value {
        let (child, replies) = &mut *self.process.lock();
        writeln!(child.stdin.as_mut().unwrap(), "{}", json!([who, changes])).unwrap();
        serde_json::from_str(&replies.lines().next().expect("the stand-in Mac has ended").unwrap()).unwrap()
    }

    pub(crate) fn get(&self, who: &str, field: &str) -> Value {
        self.set(who, json!({}))[field].take()
    }

    /// What the device says was done to it: `tap home.settings`.
    pub(crate) fn acts(&self, device: &str) -> Vec<String> {
        serde_json::from_value(self.get(device, "acts")).unwrap()
    }
}

impl Drop for Mac {
    fn drop(&mut self) {
        let (child, _) = self.process.get_mut();
        let _ = child.kill();
        let _ = child.wait();
    }
}
