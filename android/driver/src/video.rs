//! Recording the screen with `screenrecord`.

use std::{io, path::Path};

use tapproof_driver::{Undelivered, output::excerpt};
use tapproof_types::error::{Code, Error};
use tokio::time::timeout;

use crate::shell::{FOLDER, Frames, Shell, Stdin};

/// Dropping it hangs up on the recorder.
pub(crate) struct Recording {
    _stdin: Stdin,
    frames: Frames,
}

/// From this version a recording can outlast three minutes.
pub(crate) const UNLIMITED_API: u32 = 34;

impl Recording {
    pub(crate) async fn start(shell: &Shell, api: u32) -> Result<Self, Error> {
        shell.query(&format!("mkdir -p {FOLDER}; rm -f {FOLDER}/video.*")).await?;
        let limit = if api >= UNLIMITED_API { "--time-limit 0" } else { "" };
        let script =
            format!("echo $$ >{FOLDER}/video.pid; exec screenrecord --bit-rate 4000000 {limit} {FOLDER}/video.mp4");
        let (stdin, mut frames) = shell.start(&script).await.map_err(Undelivered::into_error)?;
        // It writes to the file once its encoder is running and it can be interrupted. Some emulators have no encoder.
        let has_ended = format!("[ -s {FOLDER}/video.pid ] && [ ! -d /proc/$(cat {FOLDER}/video.pid) ]");
        let wait = format!("until [ -s {FOLDER}/video.mp4 ]; do {has_ended} && exit 1; sleep 0.1; done");
        if shell.query(&wait).await?.status != 0 {
            let said =
                timeout(shell.deadline, frames.collect()).await.ok().and_then(Result::ok).unwrap_or_default().stderr;
            return Err(no_video(format!("screenrecord did not start: {}", excerpt(&said))));
        }
        Ok(Self { _stdin: stdin, frames })
    }

    pub(crate) async fn finish(mut self, shell: &Shell, file: &Path) -> Result<(), Error> {
        // The MP4 gets its index only when the recorder is interrupted and allowed to end.
        shell.query(&format!("{} && kill -INT $(cat {FOLDER}/video.pid)", is_recording())).await?;
        let ended = timeout(shell.deadline, self.frames.collect()).await.map_err(|_| shell.silent(shell.deadline))?;
        ended.map_err(|error| shell.lost(&error))?;
        let (_stdin, mut frames) = shell
            .start(&format!("cat {FOLDER}/video.mp4 && rm {FOLDER}/video.*"))
            .await
            .map_err(Undelivered::into_error)?;
        let pull = async { frames.copy_to(tokio::fs::File::create(file).await?, LARGEST).await };
        let pulled: io::Result<_> =
            timeout(shell.deadline.saturating_mul(10), pull).await.unwrap_or_else(|late| Err(late.into()));
        match pulled.map_or_else(|error| Some(error.to_string()), |output| output.complaint()) {
            Some(why) => Err(no_video(format!("cannot fetch the recording: {why}"))),
            None => Ok(()),
        }
    }
}

fn no_video(message: String) -> Error {
    Error::new(Code::EvidenceUnavailable, message)
}

/// The recorder may have reached its time limit, and its pid gone to something else.
fn is_recording() -> String {
    format!("grep -qs screenrecord /proc/$(cat {FOLDER}/video.pid)/cmdline")
}

const LARGEST: u64 = 4 << 30;
