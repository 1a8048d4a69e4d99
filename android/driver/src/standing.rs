//! A script that runs on the device for as long as this is kept.

use tapproof_driver::Undelivered;
use tokio_util::task::AbortOnDropHandle;

use crate::shell::{Shell, Stdin};

pub(crate) struct Standing {
    stdin: Stdin,
    output: AbortOnDropHandle<()>,
}

impl Standing {
    pub(crate) async fn start(shell: &Shell, script: &str) -> Result<Self, Undelivered> {
        let (stdin, mut frames) = shell.start(script).await?;
        let drain = async move { drop(frames.copy_to(tokio::io::sink(), u64::MAX).await) };
        Ok(Self { stdin, output: AbortOnDropHandle::new(tokio::spawn(drain)) })
    }

    /// It ends by itself when adb loses the device.
    pub(crate) fn is_running(&self) -> bool {
        !self.output.is_finished()
    }

    /// Sends it an empty line, and returns whether it was there to take it.
    pub(crate) async fn nudge(&mut self) -> bool {
        self.is_running() && self.stdin.write(b"\n").await.is_ok()
    }
}
