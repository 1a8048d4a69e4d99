//! Starting the daemon so that it keeps nothing of its caller's: no session, pipe, folder or secret.
//!
//! Its stdout is a pipe to the caller, on which it prints one JSON document, [`ready`] or an error, and then closes.

use std::{fs, io, os::fd::RawFd, process::Stdio};

use serde::Deserialize;
use serde_json::json;
use tapproof_config::Home;
use tapproof_driver::child;
use tapproof_model::error::Error;
use tokio::io::AsyncReadExt;

use super::cannot;
use crate::answer::Answer;

/// Returns when the new process is ready, has found another daemon, or has died. Only connecting tells which.
pub(super) async fn start(home: &Home) -> Result<(), Error> {
    #[derive(Deserialize)]
    struct Failure {
        error: Error,
    }

    let mut command = child::command(std::env::current_exe().map_err(cannot("find tapproof's own binary"))?);
    command.args(["daemon", "--json"]).env("TAPPROOF_HOME", home.path()).current_dir("/");
    command.stdout(Stdio::piped());
    let mut daemon = command.spawn().map_err(cannot("start the daemon"))?;
    let mut said = Vec::new();
    if let Some(mut stdout) = daemon.stdout.take() {
        stdout.read_to_end(&mut said).await.map_err(cannot("hear from the daemon"))?;
    }
    match serde_json::from_slice(&said) {
        Ok(Failure { error }) => Err(Error { message: format!("the daemon could not start: {error}"), ..error }),
        Err(_) => Ok(()),
    }
}

/// The daemon's first act, before it has opened anything or started a thread.
pub(crate) fn detach() {
    // It fails only for the leader of a process group, which the process that `start` makes is not.
    let _ = rustix::process::setsid();
    // A shell's `3>&1`, or a job server's pipe, would keep whoever reads it waiting for as long as the daemon lives.
    let listed = fs::read_dir("/dev/fd").into_iter().flatten().flatten();
    let open: Vec<RawFd> = listed.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    // The listing named its own descriptor too, which is closed by now.
    for inherited in open.into_iter().filter(|fd| *fd > 2 && fs::symlink_metadata(format!("/dev/fd/{fd}")).is_ok()) {
        #[expect(unsafe_code, reason = "no safe call closes a descriptor that was inherited")]
        // SAFETY: it is open, and nothing in this process owns it or can open another meanwhile.
        unsafe {
            rustix::io::close(inherited);
        }
    }
}

/// Tells the caller to connect, and lets go of the pipe.
pub(super) fn ready() -> io::Result<()> {
    Answer::new(json!({ "ready": true }), "").print(true);
    Ok(rustix::stdio::dup2_stdout(fs::File::options().write(true).open("/dev/null")?)?)
}
