//! Starting the daemon so that it keeps nothing of its caller's: no session, pipe, folder or secret.
//!
//! Its stdout is a pipe to the caller, on which it prints one JSON document, [`ready`] or an error, and then closes.

use std::{io, process::Stdio};

use serde::Deserialize;
use serde_json::json;
use tapproof_config::Home;
use tapproof_os::child;
use tapproof_types::error::Error;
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

/// Tells the caller to connect, and lets go of the pipe.
pub(super) fn ready() -> io::Result<()> {
    Answer::new(json!({ "ready": true }), "").print(true);
    tapproof_os::daemon::close_stdout()
}
