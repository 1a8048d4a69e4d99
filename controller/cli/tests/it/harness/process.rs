//! A process that a test started, and what it printed.

use std::{
    fmt, fs,
    process::{Child, Command, Stdio},
    time::{Duration, Instant},
};

use rustix::process::{Pid, Signal};
use serde_json::Value;
use tempfile::NamedTempFile;

use super::eventually;

/// It is ended when this is dropped.
pub(crate) struct Running {
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

pub(crate) struct Finished {
    /// Nothing, if a signal ended it.
    pub(crate) code: Option<i32>,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Running {
    pub(crate) fn start(command: &mut Command) -> Self {
        let (stdout, stderr) = (NamedTempFile::new().unwrap(), NamedTempFile::new().unwrap());
        command.stdin(Stdio::null()).stdout(stdout.reopen().unwrap()).stderr(stderr.reopen().unwrap());
        Self { child: command.spawn().unwrap(), stdout, stderr }
    }

    pub(crate) fn pid(&self) -> u32 {
        self.child.id()
    }

    /// Waits until it has printed this, on either stream.
    #[track_caller]
    pub(crate) fn await_text(&mut self, wanted: &str) {
        self.await_output(wanted, |output| output.mentions(wanted).then_some(()));
    }

    /// Waits for a whole word on stdout that starts so.
    #[track_caller]
    pub(crate) fn await_word(&mut self, start: &str) -> String {
        self.await_output(start, |output| {
            let (word, _) = output.stdout[output.stdout.find(start)?..]
                .split_once(|own: char| own.is_whitespace() || own.is_control())?;
            Some(word.to_owned())
        })
    }

    /// Waits for the document of a command that goes on after printing it.
    #[track_caller]
    pub(crate) fn await_json(&mut self) -> Value {
        self.await_output("a document", |output| serde_json::from_str(&output.stdout).ok())
    }

    #[track_caller]
    pub(crate) fn finish(mut self) -> Finished {
        let status = eventually("a command ends", || self.child.try_wait().unwrap());
        Finished { code: status.code(), ..self.output() }
    }

    #[track_caller]
    fn await_output<T>(&mut self, what: &str, find: impl Fn(&Finished) -> Option<T>) -> T {
        eventually(&format!("a command prints {what}"), || {
            let has_ended = self.child.try_wait().unwrap().is_some();
            let output = self.output();
            let found = find(&output);
            assert!(found.is_some() || !has_ended, "it ended without printing {what}\n{output}");
            found
        })
    }

    /// What it has printed so far.
    pub(crate) fn output(&self) -> Finished {
        let read = |file| String::from_utf8_lossy(&fs::read(file).unwrap()).into_owned();
        Finished { code: None, stdout: read(&self.stdout), stderr: read(&self.stderr) }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        // It is asked first, so that an agent ends its own children.
        let started = Instant::now();
        while matches!(self.child.try_wait(), Ok(None)) {
            signal(self.pid(), if started.elapsed() < GRACE { Signal::TERM } else { Signal::KILL });
            std::thread::sleep(Duration::from_millis(100));
        }
    }
}

impl Finished {
    #[track_caller]
    pub(crate) fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "\n{self}");
        self
    }

    /// It printed this, on either stream.
    #[track_caller]
    pub(crate) fn says(self, wanted: &str) -> Self {
        assert!(self.mentions(wanted), "it did not say {wanted:?}\n{self}");
        self
    }

    pub(crate) fn mentions(&self, text: &str) -> bool {
        self.stdout.contains(text) || self.stderr.contains(text)
    }

    /// Its stdout, which must be exactly one document.
    #[track_caller]
    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("stdout is not one document: {error}\n{self}"))
    }
}

impl fmt::Display for Finished {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "--- stdout\n{}--- stderr\n{}", self.stdout, self.stderr)
    }
}

/// For a process that this test started, itself or through a command. It may have just ended.
pub(crate) fn signal(pid: u32, signal: Signal) {
    let _ = rustix::process::kill_process(Pid::from_raw(pid as i32).unwrap(), signal);
}

/// A process that has ended is not alive, even if nobody has reaped it, as happens in containers.
pub(crate) fn is_alive(pid: u32) -> bool {
    match fs::read_to_string(format!("/proc/{pid}/stat")) {
        Ok(stat) => !stat.contains(") Z "),
        Err(_) => rustix::process::test_kill_process(Pid::from_raw(pid as i32).unwrap()).is_ok(),
    }
}

const GRACE: Duration = Duration::from_secs(5);
