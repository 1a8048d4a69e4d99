//! The stand-in hdc and its phone, for this crate's tests and the command line's. The faults are listed at the top of
//! `server.py`, `programs.py` and `apps.py`.

use std::{
    fs,
    io::{BufRead, BufReader},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
};

use serde_json::{Value, json};
use tempfile::TempDir;

pub(crate) const KEY: &str = "FMR0223C13000649";
pub(crate) const APP: &str = "dev.tapproof.demo";

pub(crate) struct Rig {
    folder: TempDir,
    server: Child,
    port: u16,
}

impl Rig {
    pub(crate) fn start(faults: &[&str]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let (program, link) = ("../../adapters/harmony/rig/hdc", folder.path().join("hdc"));
        std::os::unix::fs::symlink(Path::new(env!("CARGO_MANIFEST_DIR")).join(program), &link).unwrap();
        let mut command = Command::new(link);
        let mut server = command.arg("-m").env("OHOS_HDC_SERVER_PORT", "0").stdout(Stdio::piped()).spawn().unwrap();
        let mut port = String::new();
        BufReader::new(server.stdout.take().unwrap()).read_line(&mut port).unwrap();
        let rig = Self { folder, server, port: port.trim().parse().expect("run adapters/harmony/rig/setup") };
        faults.iter().for_each(|fault| rig.set(fault, true));
        rig
    }

    /// The `[harmony]` table.
    pub(crate) fn settings(&self) -> Value {
        json!({
            "enabled": true, "hdc": self.path("hdc"), "server_port": self.port,
            "command_timeout": "1m", "install_timeout": "1m", "reconnect_timeout": "1s",
        })
    }

    pub(crate) fn set(&self, fault: &str, on: bool) {
        if on { fs::write(self.path(fault), "") } else { fs::remove_file(self.path(fault)) }.unwrap();
    }

    /// The phone's shell runs in this folder too.
    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// The rest of the arguments of each call on the phone that starts with these words.
    pub(crate) fn calls(&self, start: &str) -> Vec<Vec<String>> {
        let start: Vec<String> = start.split(' ').map(str::to_owned).collect();
        let calls = fs::read_to_string(self.path("calls.jsonl")).unwrap_or_default();
        let calls = calls.lines().filter_map(|line| serde_json::from_str::<Vec<String>>(line).ok());
        calls.filter_map(|call| Some(call.strip_prefix(&start[..])?.to_vec())).collect()
    }

    pub(crate) fn stop_server(&mut self) {
        let _ = self.server.kill();
        let _ = self.server.wait();
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        self.stop_server();
    }
}
