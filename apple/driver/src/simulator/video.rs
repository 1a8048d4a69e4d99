//! A recording of a simulator's screen.

use std::{path::Path, time::Duration};

use tapproof_os::child::{Child, Signal};
use tapproof_types::error::{Code, Error};
use tempfile::TempDir;
use tokio::time::{Instant, sleep};

use super::Simulator;
use crate::xcode::gist;

pub(crate) struct Recording {
    /// Taken when it is stopped.
    recorder: Option<(Child, TempDir)>,
}

impl Recording {
    pub(crate) async fn start(simulator: &Simulator) -> Result<Self, Error> {
        let folder = tempfile::tempdir().map_err(failed)?;
        let mut command = simulator.command("io", ["recordVideo", "--codec", "h264", "--force"]);
        command.arg(folder.path().join(FILE));
        let mut recorder = Child::spawn(command).map_err(failed)?;
        let deadline = Instant::now() + START;
        while !recorder.stderr_tail().contains("Recording started") && Instant::now() < deadline {
            if recorder.try_wait().map_err(failed)?.is_some() {
                let _ = recorder.wait().await;
                return Err(failed(gist(&recorder.stderr_tail())));
            }
            sleep(Duration::from_millis(50)).await;
        }
        Ok(Self { recorder: Some((recorder, folder)) })
    }

    pub(crate) async fn finish(mut self, file: &Path) -> Result<(), Error> {
        let (mut recorder, folder) = self.recorder.take().ok_or_else(|| failed("it has ended"))?;
        // The file cannot be played until simctl has had SIGINT and left.
        if !recorder.stop(Signal::INT, FINISH).await.map_err(failed)?.success() {
            return Err(failed(gist(&recorder.stderr_tail())));
        }
        tokio::fs::copy(folder.path().join(FILE), file).await.map(drop).map_err(failed)
    }
}

impl Drop for Recording {
    /// A recorder that is killed leaves the simulator refusing the next one, so it is asked to stop.
    fn drop(&mut self) {
        if let (Some((mut recorder, folder)), Ok(runtime)) =
            (self.recorder.take(), tokio::runtime::Handle::try_current())
        {
            runtime.spawn(async move {
                let _ = recorder.stop(Signal::INT, FINISH).await;
                drop(folder);
            });
        }
    }
}

fn failed(why: impl std::fmt::Display) -> Error {
    Error::new(Code::EvidenceUnavailable, format!("the simulator's video failed: {why}"))
}

const FILE: &str = "screen.mp4";
const START: Duration = Duration::from_secs(15);
const FINISH: Duration = Duration::from_secs(30);
