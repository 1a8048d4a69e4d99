//! Starts the Android rig for a test and gives it commands. The driver's tests and the CLI's share this file.

use std::{
    io::{BufRead, BufReader, Write},
    path::{Path, PathBuf},
    process::{Child, ChildStdout, Command, Stdio},
    time::{Duration, Instant},
};

use serde_json::Value;
use tempfile::TempDir;

pub(crate) const APP: &str = "dev.tapproof.demo";
pub(crate) const AVD: &str = "Rig_Phone";

pub(crate) struct Rig {
    process: Child,
    answers: BufReader<ChildStdout>,
    folder: TempDir,
}

impl Rig {
    /// Runs these commands first; `rig.py` lists them. Nothing is running or plugged in until one says so.
    pub(crate) fn start(commands: &[&str]) -> Self {
        let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../android/rig/phone");
        let folder = tempfile::tempdir().expect("a temporary folder");
        // As when the tests are started with `&`, so that they do the same however they were started.
        let mut command = Command::new("sh");
        command.args(["-c", r#"trap '' INT; exec "$0" "$@""#]).arg(script);
        command.arg(folder.path()).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut process = command.spawn().expect("android/rig/phone starts");
        let answers = BufReader::new(process.stdout.take().expect("a pipe"));
        let mut rig = Self { process, answers, folder };
        for command in ["state"].iter().chain(commands) {
            rig.tell(command);
        }
        rig
    }

    /// Returns the phone's state after the command.
    pub(crate) fn tell(&mut self, command: &str) -> Value {
        writeln!(self.process.stdin.as_ref().expect("a pipe"), "{command}").expect("the rig is running");
        let mut answer = String::new();
        self.answers.read_line(&mut answer).expect("the rig answers");
        serde_json::from_str(&answer).expect("the rig runs: it needs root, and what android/rig/setup prepares")
    }

    pub(crate) fn wait_until(&mut self, holds: impl Fn(&Value) -> bool) {
        let deadline = Instant::now() + Duration::from_secs(120);
        while !holds(&self.tell("state")) {
            assert!(Instant::now() < deadline, "the phone stayed as {}", self.tell("state"));
            std::thread::sleep(Duration::from_millis(20));
        }
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// The keys of `[android]` that lead to this rig and nowhere else.
    pub(crate) fn settings(&self) -> [(&'static str, String); 3] {
        let path = |name| self.path(name).display().to_string();
        [
            ("adb_server", format!("localfilesystem:{}", path("adb.sock"))),
            ("sdk", path("sdk")),
            ("avd_home", path("avd")),
        ]
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        // `wait` closes its stdin, and everything in its namespaces ends with it.
        let _ = self.process.wait();
    }
}
