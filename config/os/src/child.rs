//! Child processes that have an owner: they see none of its secrets, and neither they nor their own children
//! outlive it, however it ends.
//!
//! Each child shares a new process group with a watchdog, a shell that waits on a pipe from this process and kills
//! the group when the pipe closes. Unlike Linux's parent-death signal, that reaches grandchildren, does not fire
//! when the spawning thread ends, and works on macOS.

use std::{
    collections::VecDeque,
    env,
    ffi::OsStr,
    io,
    mem::ManuallyDrop,
    os::fd::{FromRawFd, OwnedFd, RawFd},
    path::{Path, PathBuf},
    process::{ExitStatus, Stdio},
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use rustix::process::Pid;
pub use rustix::process::Signal;
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWriteExt},
    process::{ChildStdin, ChildStdout, Command},
    task::JoinHandle,
    time::timeout,
};

/// A command whose environment holds no secret, join token or model's key, and which has none of this process's streams.
pub fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    for (name, _) in env::vars_os() {
        let is_key = ["TAPPROOF_JOIN_TOKEN", "ANTHROPIC_API_KEY", "OPENAI_API_KEY"].iter().any(|key| name == *key);
        if is_key || name.as_encoded_bytes().starts_with(b"TAPPROOF_SECRET_") {
            command.env_remove(name);
        }
    }
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    command
}

/// Starts one program at a time. macOS makes a pipe and marks it close-on-exec in two steps, so a program that started
/// in between would keep another's pipe open.
pub fn spawn_alone(command: &mut Command) -> io::Result<tokio::process::Child> {
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock();
    command.spawn()
}

/// A running program. Dropping it kills its whole process group.
pub struct Child {
    /// Set when the command asked for a pipe.
    pub stdin: Option<ChildStdin>,
    /// Set when the command asked for a pipe.
    pub stdout: Option<ChildStdout>,
    process: tokio::process::Child,
    group: Group,
    stderr: Arc<Mutex<VecDeque<u8>>>,
    stderr_reader: JoinHandle<()>,
}

impl Child {
    /// Starts a [`command`], keeping the end of its stderr. An error names the program.
    pub fn spawn(command: Command) -> io::Result<Self> {
        Self::spawn_with_fds(command, Vec::new())
    }

    /// Like [`spawn`](Self::spawn), and gives the child each descriptor under the number beside it.
    pub fn spawn_with_fds(mut command: Command, fds: Vec<(RawFd, OwnedFd)>) -> io::Result<Self> {
        let program = program_name(&command);
        let named = |error: io::Error| io::Error::new(error.kind(), format!("cannot start {program}: {error}"));
        let group = Group::new().map_err(named)?;
        hand_over(&mut command, fds).map_err(named)?;
        command.process_group(group.id.as_raw_pid()).stderr(Stdio::piped()).kill_on_drop(true);
        let mut process = spawn_alone(&mut command).map_err(named)?;
        let stderr = Arc::default();
        let stderr_reader = tokio::spawn(keep_tail(process.stderr.take(), Arc::clone(&stderr)));
        Ok(Self { stdin: process.stdin.take(), stdout: process.stdout.take(), process, group, stderr, stderr_reader })
    }

    /// `None` once it is known to have ended.
    pub fn id(&self) -> Option<u32> {
        self.process.id()
    }

    /// How it ended, if it has.
    pub fn try_wait(&mut self) -> io::Result<Option<ExitStatus>> {
        self.process.try_wait()
    }

    /// Waits for it to end, then ends whatever it left in its group. Safe to cancel.
    pub async fn wait(&mut self) -> io::Result<ExitStatus> {
        let status = self.process.wait().await?;
        self.group.kill();
        if !self.stderr_reader.is_finished() {
            let _ = timeout(DRAIN, &mut self.stderr_reader).await;
        }
        Ok(status)
    }

    /// Sends `signal`, which asks it to finish its work, and kills it if it is still there after `grace`.
    pub async fn stop(&mut self, signal: Signal, grace: Duration) -> io::Result<ExitStatus> {
        if let Some(pid) = pid_of(&self.process) {
            let _ = rustix::process::kill_process(pid, signal);
        }
        if timeout(grace, self.process.wait()).await.is_err() {
            self.process.start_kill()?;
        }
        self.wait().await
    }

    /// The last of what it has written to stderr.
    pub fn stderr_tail(&self) -> String {
        let mut tail = self.stderr.lock();
        let is_full = tail.len() == STDERR_TAIL;
        let text = String::from_utf8_lossy(tail.make_contiguous());
        // A line that has lost its start may begin inside a secret, which would then not be masked.
        let whole_lines =
            if is_full { text.trim_end().split_once(['\n', '\r']).map(|(_, rest)| rest) } else { Some(&text[..]) };
        whole_lines.unwrap_or("(a line too long to keep)").trim().to_owned()
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        self.stderr_reader.abort();
    }
}

/// What a program that ran to its end left behind, whether or not it succeeded.
#[derive(Debug)]
pub struct Output {
    pub status: ExitStatus,
    pub stdout: Vec<u8>,
    /// Its last 16 KiB.
    pub stderr: String,
}

#[derive(Debug, thiserror::Error)]
pub enum RunError {
    /// The only case in which the program provably did nothing.
    #[error(transparent)]
    NotStarted(io::Error),
    #[error("{program} did not finish within {deadline:?}")]
    TimedOut { program: String, deadline: Duration, stderr: String },
    #[error("{program} wrote more than {MAX_OUTPUT} bytes")]
    TooMuchOutput { program: String },
    #[error("lost touch with {program}: {source}")]
    Lost { program: String, source: io::Error },
}

/// Runs a [`command`] to its end. Past the deadline, or if the future is dropped, the program is killed.
pub async fn run(command: Command, deadline: Duration) -> Result<Output, RunError> {
    run_with_input(command, &[], deadline).await
}

/// Like [`run`], with `input` on its stdin: the way to pass what must not be on a command line.
pub async fn run_with_input(mut command: Command, input: &[u8], deadline: Duration) -> Result<Output, RunError> {
    let program = program_name(&command);
    command.stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut child = Child::spawn(command).map_err(RunError::NotStarted)?;
    let (stdin, pipe) = (child.stdin.take(), child.stdout.take());
    let lost = |source| RunError::Lost { program: program.clone(), source };
    let mut stdout = Vec::new();
    let talk = async {
        let feed = async {
            // A program may leave without reading its input; its exit status tells how it went.
            if let Some(mut stdin) = stdin {
                let _ = stdin.write_all(input).await;
            }
            Ok(())
        };
        let read = async {
            let Some(pipe) = pipe else { return Ok(()) };
            match pipe.take(MAX_OUTPUT as u64 + 1).read_to_end(&mut stdout).await.map_err(lost)? {
                ..=MAX_OUTPUT => Ok(()),
                _ => Err(RunError::TooMuchOutput { program: program.clone() }),
            }
        };
        tokio::try_join!(feed, read)
    };
    let finish = async {
        tokio::pin!(talk);
        tokio::select! {
            talked = &mut talk => {
                talked?;
                child.wait().await.map_err(lost)
            }
            status = child.wait() => {
                timeout(DRAIN, talk).await.ok().transpose()?;
                status.map_err(lost)
            }
        }
    };
    match timeout(deadline, finish).await {
        Ok(status) => Ok(Output { status: status?, stdout, stderr: child.stderr_tail() }),
        Err(_) => Err(RunError::TimedOut { program, deadline, stderr: child.stderr_tail() }),
    }
}

/// The first candidate that can be run. A bare name is looked for on `PATH`; anything with a `/` is a path.
pub fn find_program<P: AsRef<Path>>(candidates: impl IntoIterator<Item = P>) -> Option<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    // A relative entry would run whatever the current folder holds.
    let folders = env::split_paths(&path).filter(|folder| folder.is_absolute());
    let search = env::join_paths(folders).ok().filter(|search| !search.is_empty());
    candidates.into_iter().find_map(|candidate| which::which_in(candidate.as_ref(), search.as_ref(), ".").ok())
}

/// A process group led by its watchdog. The watchdog is reaped only after the group has been killed for the last
/// time, so the id cannot pass to a stranger meanwhile.
struct Group {
    id: Pid,
    _watchdog: tokio::process::Child,
}

impl Group {
    fn new() -> io::Result<Self> {
        let mut shell = command("/bin/sh");
        shell.args(["-c", "trap '' HUP INT TERM; read -r _; kill -s KILL 0", "tapproof-watchdog"]);
        let watchdog = spawn_alone(shell.env_clear().current_dir("/").stdin(Stdio::piped()).process_group(0));
        let watchdog = watchdog.map_err(|error| io::Error::other(format!("its watchdog, /bin/sh, failed: {error}")))?;
        let id = pid_of(&watchdog).ok_or_else(|| io::Error::other("its watchdog has no process id"))?;
        Ok(Self { id, _watchdog: watchdog })
    }

    fn kill(&self) {
        let _ = rustix::process::kill_process_group(self.id, Signal::KILL);
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.kill();
    }
}

#[expect(unsafe_code, reason = "descriptors can be renumbered only between fork and exec")]
fn hand_over(command: &mut Command, fds: Vec<(RawFd, OwnedFd)>) -> io::Result<()> {
    let Some(highest) = fds.iter().map(|(number, _)| *number).max() else { return Ok(()) };
    // Moved above every wanted number first, so that placing one cannot close another.
    let lift = |(number, fd)| Ok((number, rustix::io::fcntl_dupfd_cloexec(fd, highest + 1)?));
    let lifted: Vec<(RawFd, OwnedFd)> = fds.into_iter().map(lift).collect::<io::Result<_>>()?;
    // SAFETY: the closure calls only `dup2`, which is async-signal-safe, and never closes its target.
    unsafe {
        command.pre_exec(move || {
            for (number, fd) in &lifted {
                rustix::io::dup2(fd, &mut ManuallyDrop::new(OwnedFd::from_raw_fd(*number)))?;
            }
            Ok(())
        });
    }
    Ok(())
}

async fn keep_tail(pipe: Option<impl AsyncRead + Unpin>, tail: Arc<Mutex<VecDeque<u8>>>) {
    let Some(mut pipe) = pipe else { return };
    let mut chunk = [0; 4096];
    while let Ok(length @ 1..) = pipe.read(&mut chunk).await {
        let mut tail = tail.lock();
        tail.extend(&chunk[..length]);
        let excess = tail.len().saturating_sub(STDERR_TAIL);
        tail.drain(..excess);
    }
}

fn pid_of(process: &tokio::process::Child) -> Option<Pid> {
    Pid::from_raw(process.id()?.try_into().ok()?)
}

fn program_name(command: &Command) -> String {
    command.as_std().get_program().display().to_string()
}

const MAX_OUTPUT: usize = 64 << 20;
const STDERR_TAIL: usize = 16 << 10;
/// How long an ended program's pipes may stay open: a server that it detached can hold them for ever.
const DRAIN: Duration = Duration::from_secs(1);

#[cfg(test)]
mod tests;
