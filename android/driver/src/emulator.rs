//! The emulator as a program on this machine: starting it, and its console.

use std::{io, path::Path, time::Duration};

use tapproof_driver::output::excerpt;
use tapproof_os::child;
use tapproof_types::error::{Code, Error};
use tempfile::NamedTempFile;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::TcpStream,
    time::timeout,
};

use crate::avd::Avd;

/// An emulator that is starting. It is killed on drop, unless it was [released](Self::release).
pub(crate) struct Starting {
    process: Option<tokio::process::Child>,
    log: NamedTempFile,
}

impl Starting {
    pub(crate) fn spawn(program: &Path, avd: &Avd, arguments: &[String]) -> io::Result<Self> {
        let log = NamedTempFile::new()?;
        let mut command = child::command(program);
        command.env("ANDROID_AVD_HOME", &avd.home).args(["-avd", &avd.name]).args(arguments).process_group(0);
        command.stdout(log.as_file().try_clone()?).stderr(log.as_file().try_clone()?);
        Ok(Self { process: Some(child::spawn_alone(&mut command)?), log })
    }

    pub(crate) fn has_failed(&mut self) -> bool {
        self.process.as_mut().is_some_and(|process| matches!(process.try_wait(), Ok(Some(status)) if !status.success()))
    }

    /// `what` went wrong, with the end of the emulator's own log.
    pub(crate) fn failure(&self, what: &str) -> Error {
        let log = std::fs::read(self.log.path()).unwrap_or_default();
        let log = String::from_utf8_lossy(&log);
        let mut last: Vec<String> = log.lines().rev().take(12).map(excerpt).collect();
        last.reverse();
        Error::new(Code::DeviceUnavailable, format!("{what}; its log ends:\n{}", last.join("\n")))
            .hint("run `emulator -accel-check`; a slow machine may need a longer android.boot_timeout")
    }

    /// Like a simulator, a booted emulator stays up until it is shut down, whatever becomes of this process.
    pub(crate) fn release(mut self) {
        self.process = None;
    }
}

impl Drop for Starting {
    fn drop(&mut self) {
        // The launcher replaces itself with QEMU, so this is the emulator itself.
        if let Some(process) = &mut self.process {
            let _ = process.start_kill();
        }
    }
}

/// `emulator-5554` has its console on port 5554.
pub(crate) fn console_port(serial: &str) -> Option<u16> {
    serial.strip_prefix("emulator-")?.parse().ok()
}

/// Runs one console command and returns the first line of its answer. The console works before Android does.
pub(crate) async fn console(port: u16, command: &str) -> io::Result<String> {
    let talk = async {
        let (reader, mut writer) = TcpStream::connect(("127.0.0.1", port)).await?.into_split();
        let mut lines = BufReader::new(reader.take(1 << 16)).lines();
        let mut answer = async || {
            let mut text = String::new();
            loop {
                match lines.next_line().await?.ok_or(io::ErrorKind::UnexpectedEof)? {
                    line if line.starts_with("OK") => return Ok(text),
                    line if line.starts_with("KO") => return Err(io::Error::other(line)),
                    line => text.extend([&line, "\n"]),
                }
            }
        };
        // `avd name` is open to all; anything else needs the token that the emulator left for its user.
        if answer().await?.contains("Authentication required") && command != AVD_NAME {
            let file = std::env::home_dir().unwrap_or_default().join(".emulator_console_auth_token");
            writer.write_all(format!("auth {}\n", tokio::fs::read_to_string(file).await?.trim()).as_bytes()).await?;
            answer().await?;
        }
        writer.write_all(format!("{command}\n").as_bytes()).await?;
        Ok(answer().await?.lines().next().unwrap_or_default().trim().to_owned())
    };
    timeout(Duration::from_secs(5), talk).await?
}

pub(crate) const AVD_NAME: &str = "avd name";
