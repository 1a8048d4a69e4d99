//! Commands in one device's shell, over adb's second shell protocol (Android 7 and later), which keeps stdout, stderr
//! and the exit status apart. This is where "not sent" ends and "unknown" begins.

use std::{io, time::Duration};

pub(crate) use tapproof_driver::shell::quote;
use tapproof_driver::{Undelivered, output::excerpt};
use tapproof_screen::text::printable;
use tapproof_types::error::{Code, Error};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader, ReadHalf, WriteHalf},
    time::{Instant, sleep, timeout},
};

use crate::{
    AndroidSettings,
    adb::{self, Server, Socket},
};

/// Our own folder on the device.
pub(crate) const FOLDER: &str = "/data/local/tmp/tapproof";

#[derive(Clone)]
pub(crate) struct Shell {
    server: Server,
    pub serial: String,
    /// How long to wait for a device that adb has lost.
    pub time_limit: Duration,
    pub deadline: Duration,
}

/// A command that has ended. Many of Android's programs fail with status 0, so callers read the text too.
#[derive(Debug, Default)]
pub(crate) struct Output {
    pub stdout: Vec<u8>,
    pub stderr: String,
    pub status: u8,
}

/// The input of a running command. The command is hung up on once this and its [`Frames`] are dropped.
pub(crate) struct Stdin(WriteHalf<Box<dyn Socket>>);

/// The output of a running command.
pub(crate) struct Frames(BufReader<ReadHalf<Box<dyn Socket>>>);

impl Shell {
    pub(crate) fn new(server: Server, serial: &str, settings: &AndroidSettings) -> Self {
        Self {
            server,
            serial: serial.to_owned(),
            time_limit: settings.reconnect_timeout,
            deadline: settings.command_timeout,
        }
    }

    /// Runs a script that changes something.
    pub(crate) async fn run(&self, script: &str) -> Result<Output, Undelivered> {
        self.feed(script, tokio::io::empty(), self.deadline).await
    }

    /// Runs a script that only reads, and so is tried again if the device drops out under it.
    pub(crate) async fn query(&self, script: &str) -> Result<Output, Error> {
        match self.run(script).await {
            Err(Undelivered::Unknown(error)) if error.code == Code::DeviceUnavailable => self.run(script).await,
            outcome => outcome,
        }
        .map_err(Undelivered::into_error)
    }

    /// After a change, waits for `test`, a command, to succeed. `failure` says what is wrong if it does not.
    pub(crate) async fn confirm(&self, test: &str, failure: &str) -> Result<(), Undelivered> {
        let give_up = Instant::now() + self.deadline.min(LONGEST_EFFECT);
        loop {
            let is_late = Instant::now() >= give_up;
            match self.query(test).await.map_err(Undelivered::Unknown)?.status {
                0 => return Ok(()),
                _ if is_late => return Err(unconfirmed(failure)),
                _ => sleep(Duration::from_millis(200)).await,
            }
        }
    }

    /// Runs a script with `input` on its stdin.
    pub(crate) async fn feed(
        &self,
        script: &str,
        mut input: impl AsyncRead + Unpin,
        deadline: Duration,
    ) -> Result<Output, Undelivered> {
        let (mut stdin, mut frames) = self.start(script).await?;
        let write = async {
            let mut chunk = vec![0; CHUNK];
            // A command may end without reading its input; its own output then says why.
            while let Ok(length @ 1..) = input.read(&mut chunk).await {
                if stdin.write(&chunk[..length]).await.is_err() {
                    break;
                }
            }
            // Half-closing the socket instead would make the server drop the output.
            let _ = stdin.frame(CLOSE_STDIN, &[]).await;
            std::future::pending().await
        };
        let talk = async {
            tokio::select! { output = frames.collect() => output, never = write => never }
        };
        let output = timeout(deadline, talk).await.map_err(|_| Undelivered::Unknown(self.silent(deadline)))?;
        output.map_err(|error| Undelivered::Unknown(self.lost(&error)))
    }

    /// Starts a script and leaves it running.
    pub(crate) async fn start(&self, script: &str) -> Result<(Stdin, Frames), Undelivered> {
        if script.len() > LONGEST_SCRIPT || script.contains('\0') {
            let why = format!("adb cannot carry a command with a NUL in it, or of more than {LONGEST_SCRIPT} bytes");
            return Err(Undelivered::refused(Code::InvalidRequest, why));
        }
        let mut socket = self.reach().await.map_err(Undelivered::NotSent)?;
        // The server says only `closed`, whether the device refused or went away after starting the command.
        match timeout(self.deadline, adb::request(&mut socket, &format!("shell,v2,raw:{script}"))).await {
            Ok(Ok(())) => {}
            Ok(Err(error)) => return Err(Undelivered::Unknown(self.lost(&error))),
            Err(_) => return Err(Undelivered::Unknown(self.silent(self.deadline))),
        }
        let (reader, writer) = tokio::io::split(socket);
        Ok((Stdin(writer), Frames(BufReader::with_capacity(CHUNK, reader))))
    }

    /// A connection whose next request goes to the device.
    pub(crate) async fn reach(&self) -> Result<Box<dyn Socket>, Error> {
        let give_up = Instant::now() + self.time_limit;
        loop {
            let attempt = timeout(self.deadline, self.server.transport(&self.serial)).await;
            match attempt.unwrap_or_else(|late| Err(late.into())) {
                Ok(socket) => return Ok(socket),
                Err(error) if Instant::now() >= give_up => return Err(self.lost(&error)),
                Err(_) => sleep(Duration::from_millis(100)).await,
            }
        }
    }

    pub(crate) fn lost(&self, why: &io::Error) -> Error {
        let why =
            if why.kind() == io::ErrorKind::UnexpectedEof { "the connection closed".into() } else { why.to_string() };
        Error::new(Code::DeviceUnavailable, printable(&format!("adb lost {}: {why}", self.serial)))
            .hint("check the cable; the device is used again as soon as adb lists it")
    }

    pub(crate) fn silent(&self, waited: Duration) -> Error {
        Error::new(Code::AdapterUnavailable, format!("{} did not answer within {waited:?}", printable(&self.serial)))
    }
}

impl Stdin {
    pub(crate) async fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        for chunk in bytes.chunks(CHUNK) {
            self.frame(STDIN, chunk).await?;
        }
        Ok(())
    }

    async fn frame(&mut self, kind: u8, body: &[u8]) -> io::Result<()> {
        self.0.write_all(&[&[kind][..], &(body.len() as u32).to_le_bytes(), body].concat()).await
    }
}

impl Frames {
    pub(crate) async fn collect(&mut self) -> io::Result<Output> {
        let mut stdout = Vec::new();
        let output = self.copy_to(&mut stdout, LONGEST_OUTPUT).await?;
        Ok(Output { stdout, ..output })
    }

    /// Passes on up to `limit` bytes of stdout as they come, until the command ends. An end of the stream with no
    /// exit status is a lost device, never a success.
    pub(crate) async fn copy_to(&mut self, mut sink: impl AsyncWrite + Unpin, mut limit: u64) -> io::Result<Output> {
        let too_much = || io::Error::other("the device sent too much");
        let (mut body, mut stderr) = (Vec::new(), Vec::new());
        loop {
            let (kind, length) = (self.0.read_u8().await?, self.0.read_u32_le().await?);
            if length > LONGEST_FRAME {
                return Err(too_much());
            }
            body.resize(length as usize, 0);
            self.0.read_exact(&mut body).await?;
            match (kind, body.first()) {
                (STDOUT, _) => {
                    limit = limit.checked_sub(length.into()).ok_or_else(too_much)?;
                    sink.write_all(&body).await?;
                }
                (STDERR, _) if stderr.len() < CHUNK => stderr.extend(&body),
                (EXIT, Some(&status)) => {
                    sink.flush().await?;
                    return Ok(Output { stdout: Vec::new(), stderr: String::from_utf8_lossy(&stderr).into(), status });
                }
                _ => {}
            }
        }
    }
}

impl Output {
    pub(crate) fn text(&self) -> String {
        String::from_utf8_lossy(&self.stdout).into_owned()
    }

    /// What it complained of, if it failed by its status or by its words on either stream.
    pub(crate) fn complaint(&self) -> Option<String> {
        let text = self.text();
        let lines = || text.lines().chain(self.stderr.lines()).map(str::trim).filter(|line| !line.is_empty());
        let is_complaint = |line: &&str| COMPLAINTS.iter().any(|start| line.starts_with(start));
        let mut said: Vec<&str> = lines().filter(is_complaint).take(3).collect();
        if said.is_empty() && self.status == 0 {
            return None;
        }
        if said.is_empty() {
            said.extend(lines().next_back());
        }
        Some(if said.is_empty() { format!("exit status {}", self.status) } else { excerpt(&said.join(" ")) })
    }

    /// Turns a complaint into the device's refusal to do `what`.
    pub(crate) fn accepted(self, what: &str) -> Result<Self, Undelivered> {
        match self.complaint() {
            Some(said) => Err(refusal(what, &said)),
            None => Ok(self),
        }
    }
}

/// The device works, and turned `what` down.
pub(crate) fn refusal(what: &str, said: &str) -> Undelivered {
    let message = format!("the device would not {}: {said}", printable(what));
    let vendor_lock =
        ["INJECT_EVENTS", "GRANT_RUNTIME_PERMISSIONS", "CLEAR_APP_USER_DATA", "WRITE_SE", "USER_RESTRICTED"];
    Undelivered::NotSent(if vendor_lock.iter().any(|name| said.contains(name)) {
        Error::new(Code::PermissionDenied, message).hint(
            "in Developer options, turn on \"USB debugging (Security settings)\" and \"Install via USB\" (Xiaomi), \
             or \"Disable permission monitoring\" (Oppo, Realme, OnePlus); then restart the phone",
        )
    } else {
        Error::new(Code::ActionFailed, message)
    })
}

/// Something was done, and the device does not show the effect.
pub(crate) fn unconfirmed(message: impl Into<String>) -> Undelivered {
    Undelivered::Unknown(Error::new(Code::ActionFailed, message.into()))
}

const LONGEST_EFFECT: Duration = Duration::from_secs(10);
const STDIN: u8 = 0;
const STDOUT: u8 = 1;
const STDERR: u8 = 2;
const EXIT: u8 = 3;
const CLOSE_STDIN: u8 = 4;
const CHUNK: usize = 32 << 10;
const LONGEST_SCRIPT: usize = 60_000;
const LONGEST_FRAME: u32 = 4 << 20;
pub(crate) const LONGEST_OUTPUT: u64 = 64 << 20;
const COMPLAINTS: [&str; 9] = [
    "Error",
    "ERROR",
    "Exception occurred",
    "Security exception",
    "java.lang.",
    "Failure",
    "Failed",
    "Unknown command",
    "Operation not allowed",
];

#[cfg(test)]
mod tests {
    use super::*;

    fn complaint(stdout: &str, stderr: &str, status: u8) -> Option<String> {
        Output { stdout: stdout.into(), stderr: stderr.into(), status }.complaint()
    }

    #[test]
    fn a_long_complaint_is_not_cut_inside_a_word_that_may_be_a_secret() {
        for lead in 380..520 {
            let said = excerpt(&format!("{} hunter2hunter2", "x".repeat(lead)));
            assert_eq!(said.contains('h'), said.contains("hunter2hunter2"), "{said}");
        }
    }

    #[test]
    fn a_failure_is_known_by_its_words_or_by_its_status() {
        let missing = "Starting: Intent { cmp=a/.B }\nError type 3\nError: Activity class {a/a.B} does not exist.\n";
        assert_eq!(complaint(missing, "", 0).unwrap(), "Error type 3 Error: Activity class {a/a.B} does not exist.");
        assert_eq!(complaint("", "cmd: Can't find service: locale\n", 20).unwrap(), "cmd: Can't find service: locale");
        assert_eq!(complaint("", "", 137).unwrap(), "exit status 137");
        let resumed = "Warning: Activity not started, its current task has been brought to the front\nStatus: ok\n";
        assert_eq!(complaint(resumed, "", 0), None);
    }
}
