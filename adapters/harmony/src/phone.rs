//! One phone's shell, behind one queue.
//!
//! hdc gives no exit status, and mixes its own complaints into a command's output. So each command is framed by a
//! mark that nothing on the phone can know: the first shows that the shell started, and the last that it finished.

use std::{borrow::Cow, path::Path, time::Duration};

use tapproof_driver::{Undelivered, output::excerpt};
use tapproof_os::child::RunError;
use tapproof_types::error::{Code, Error};
use tokio::{
    sync::{Mutex, MutexGuard},
    time::{Instant, sleep, timeout_at},
};

use crate::{
    HarmonySettings,
    hdc::{Channel, Hdc, POLL, RECONNECT, Target},
    undo::Undo,
};

pub(crate) struct Phone {
    hdc: Hdc,
    pub key: String,
    pub settings: HarmonySettings,
    pub undo: Undo,
    /// Holds the command that is under way. One whose caller has gone is left to finish before the next begins,
    /// since two runs of uitest at once take the accessibility service from each other.
    queue: Mutex<Option<Flight>>,
}

struct Flight {
    channel: Channel,
    mark: String,
    commands: usize,
    deadline: Instant,
}

/// What one command wrote to either stream, and how it ended.
pub(crate) struct Said {
    pub bytes: Vec<u8>,
    pub succeeded: bool,
}

pub(crate) enum Lost {
    /// The phone's shell never got it.
    Unreached(Error),
    /// The connection ended before the last command did.
    Cut(Error),
    TimedOut(Error),
}

impl Phone {
    pub(crate) fn new(hdc: Hdc, key: String, settings: HarmonySettings) -> Self {
        Self { hdc, key, settings, undo: Undo::default(), queue: Mutex::default() }
    }

    /// Runs commands that can be repeated, in one round trip, and once more if the connection is cut.
    pub(crate) async fn read<const N: usize>(&self, commands: [&str; N]) -> Result<[Said; N], Lost> {
        match self.run(commands, Duration::ZERO, false).await {
            Err(Lost::Cut(_) | Lost::Unreached(_)) => self.run(commands, Duration::ZERO, true).await,
            answer => answer,
        }
    }

    /// Runs a command at most once. `lasting` is how long it is meant to take.
    pub(crate) async fn act(&self, command: &str, lasting: Duration) -> Result<Said, Undelivered> {
        let [said] = self.act_all([command], lasting).await?;
        Ok(said)
    }

    /// As [`act`](Self::act), in one round trip with whatever reads it back.
    pub(crate) async fn act_all<const N: usize>(
        &self,
        commands: [&str; N],
        lasting: Duration,
    ) -> Result<[Said; N], Undelivered> {
        Ok(self.run(commands, lasting, true).await?)
    }

    /// Gives hdc's server a command about this phone, and returns its answer, which is one line.
    pub(crate) async fn tell_server(&self, command: &str) -> Result<String, Lost> {
        self.await_connection(Instant::now() + self.settings.reconnect_timeout).await?;
        let ask = async {
            let mut channel = self.hdc.connect(&self.key).await?;
            channel.send(command).await?;
            while !channel.output.contains(&b'\n') && channel.receive().await? {}
            std::io::Result::Ok(String::from_utf8_lossy(&channel.output).into_owned())
        };
        let said = timeout_at(Instant::now() + self.settings.command_timeout, ask).await;
        said.unwrap_or_else(|late| Err(late.into())).map_err(|error| Lost::Cut(self.gone(error.to_string(), RECONNECT)))
    }

    /// Runs the hdc program with a file between these arguments, and gives what it said.
    pub(crate) async fn send_file(&self, before: &[&str], file: &Path, after: &[&str]) -> Result<String, Undelivered> {
        // hdc joins its arguments and splits them again, so it is given the bare name and not the whole path.
        let name = file.file_name().and_then(|name| name.to_str()).filter(|name| !name.contains('"'));
        let (Some(folder), Some(name)) = (file.parent(), name) else {
            return Err(refused(format!("hdc cannot send a file that is named {}", file.display())));
        };
        let _turn = self.turn().await;
        self.await_connection(Instant::now() + self.settings.reconnect_timeout).await?;
        let name = format!("./{name}");
        let arguments = [&["-t", &self.key], before, &[&name], after].concat();
        self.hdc.run(&arguments, folder, self.settings.install_timeout).await.map_err(|error| match error {
            RunError::NotStarted(error) => Undelivered::refused(Code::AdapterUnavailable, error.to_string()),
            error => unconfirmed(error.to_string()),
        })
    }

    /// Unless it is `careful`, it neither asks whether the phone is there nor waits for it.
    async fn run<const N: usize>(
        &self,
        commands: [&str; N],
        lasting: Duration,
        careful: bool,
    ) -> Result<[Said; N], Lost> {
        let mark = format!("tapproof{}:", uuid::Uuid::new_v4().simple());
        let framed: String = commands.iter().map(|command| format!("; {command}; echo {mark}$?")).collect();
        let script = format!("shell echo {mark}0{framed}");
        let mut turn = self.turn().await;
        let timeout = Instant::now() + self.settings.reconnect_timeout;
        loop {
            if careful {
                self.await_connection(timeout).await?;
            }
            let channel =
                self.hdc.connect(&self.key).await.map_err(|error| self.unreached(&error.to_string(), RECONNECT))?;
            let allowed = self.settings.command_timeout + lasting;
            let flight = Flight { channel, mark: mark.clone(), commands: N, deadline: Instant::now() + allowed };
            let flight = turn.insert(flight);
            // A write that fails shows below, as a channel that closed early.
            let _ = timeout_at(flight.deadline, flight.channel.send(&script)).await;
            let in_time = flight.land().await;
            let output = std::mem::take(&mut flight.channel.output);
            *turn = None;

            let said = split(&output, &mark);
            let has_started = !said.is_empty();
            if let Ok(said) = said.into_iter().skip(1).collect::<Vec<_>>().try_into() {
                return Ok(said);
            }
            let complaint = String::from_utf8_lossy(&output);
            if has_started || !REFUSALS.iter().any(|refusal| complaint.contains(refusal)) {
                let why = if has_started { String::new() } else { format!(" {}", brief(&complaint)) };
                return Err(match in_time {
                    true => {
                        Lost::Cut(self.gone(format!("the connection ended in the middle of a command{why}"), RECONNECT))
                    }
                    false => Lost::TimedOut(self.gone(format!("a command took more than {allowed:?}"), RECONNECT)),
                });
            }
            if !careful || Instant::now() >= timeout {
                return Err(self.unreached(&brief(&complaint), RECONNECT));
            }
            sleep(POLL).await;
        }
    }

    async fn turn(&self) -> MutexGuard<'_, Option<Flight>> {
        let mut turn = self.queue.lock().await;
        if let Some(abandoned) = turn.as_mut() {
            abandoned.land().await;
        }
        *turn = None;
        turn
    }

    /// Asks the server first, because a command that it turns away can look just like one that was cut off.
    async fn await_connection(&self, timeout: Instant) -> Result<(), Lost> {
        loop {
            let target = self.hdc.targets().await.map(|all| all.into_iter().find(|target| target.key == self.key));
            match target {
                Ok(Some(target)) if target.is_connected() => return Ok(()),
                _ if Instant::now() < timeout => sleep(POLL).await,
                Ok(target) => {
                    let state = target.as_ref().map_or("gone".to_owned(), |target| target.state.to_lowercase());
                    let remedy = target.as_ref().map_or(RECONNECT, Target::remedy);
                    return Err(self.unreached(&format!("hdc says that it is {state}"), remedy));
                }
                Err(error) => {
                    return Err(
                        self.unreached(&format!("hdc's server does not answer: {error}"), "run `tapproof doctor`")
                    );
                }
            }
        }
    }

    fn unreached(&self, why: &str, remedy: &str) -> Lost {
        Lost::Unreached(self.gone(why.to_owned(), remedy))
    }

    fn gone(&self, why: String, remedy: &str) -> Error {
        Error::new(Code::DeviceUnavailable, format!("{} cannot be reached: {why}", self.key)).hint(remedy)
    }
}

impl Flight {
    /// Reads to the last mark, and not to the channel's end, which hdc sometimes never sends. False if time ran out.
    async fn land(&mut self) -> bool {
        let deadline = self.deadline;
        let read = async { while !self.is_complete() && self.channel.receive().await.unwrap_or(false) {} };
        timeout_at(deadline, read).await.is_ok()
    }

    fn is_complete(&self) -> bool {
        let output = &self.channel.output;
        let tail = &output[output.len().saturating_sub(2 * self.mark.len())..];
        find(tail, &self.mark).is_some() && split(output, &self.mark).len() > self.commands
    }
}

impl Said {
    pub(crate) fn text(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(&self.bytes)
    }

    pub(crate) fn brief(&self) -> String {
        brief(&self.text())
    }

    /// Done only if it said so.
    pub(crate) fn expect(&self, success: &str, what: &str) -> Result<(), Undelivered> {
        if self.text().contains(success) { Ok(()) } else { Err(refused(format!("{what}: {}", self.brief()))) }
    }
}

impl From<Lost> for Error {
    fn from(lost: Lost) -> Self {
        let (Lost::Unreached(error) | Lost::Cut(error) | Lost::TimedOut(error)) = lost;
        error
    }
}

impl From<Lost> for Undelivered {
    fn from(lost: Lost) -> Self {
        match lost {
            Lost::Unreached(error) => Self::NotSent(error),
            Lost::Cut(error) | Lost::TimedOut(error) => Self::Unknown(error),
        }
    }
}

/// The phone works, and turned the action down.
pub(crate) fn refused(message: String) -> Undelivered {
    Undelivered::refused(Code::ActionFailed, message)
}

/// The action was sent, and the phone did not show that it took effect.
pub(crate) fn unconfirmed(message: String) -> Undelivered {
    Undelivered::Unknown(Error::new(Code::OutcomeUnknown, message))
}

/// A new name on the phone, so that an earlier command's file cannot pass for this one's.
pub(crate) fn scratch_path() -> String {
    format!("/data/local/tmp/tapproof_{}", uuid::Uuid::new_v4().simple())
}

/// A read that an action depends on failed, so the action was not begun.
pub(crate) fn unsent(lost: Lost) -> Undelivered {
    Undelivered::NotSent(lost.into())
}

/// An [`excerpt`] without the usage text that these tools print after an error.
pub(crate) fn brief(said: &str) -> String {
    let words = before_usage(said).unwrap_or(said).split_whitespace();
    match words.collect::<Vec<_>>().join(" ") {
        words if words.is_empty() => "it said nothing".to_owned(),
        words => excerpt(&words),
    }
}

/// `None` if there is no usage text. OpenHarmony 4.1 has a heading of its own.
pub(crate) fn before_usage(said: &str) -> Option<&str> {
    ["USAGE", "The command and default sources are"].iter().find_map(|heading| Some(said.split_once(heading)?.0))
}

/// What came before each whole mark.
fn split(mut output: &[u8], mark: &str) -> Vec<Said> {
    let mut said = Vec::new();
    while let Some(at) = find(output, mark) {
        let rest = &output[at + mark.len()..];
        let Some(end) = rest.iter().position(|&byte| byte == b'\n') else { break };
        said.push(Said { bytes: output[..at].to_vec(), succeeded: rest[..end].trim_ascii() == b"0" });
        output = &rest[end + 1..];
    }
    said
}

fn find(bytes: &[u8], mark: &str) -> Option<usize> {
    bytes.windows(mark.len()).position(|window| window == mark.as_bytes())
}

/// What the server says, in its own spelling, when it has not passed a command on.
const REFUSALS: [&str; 6] = [
    "Not match target founded",
    "Device not founded or connected",
    "Device not found or connected",
    "session is dead",
    "need connect-key",
    "[E00000",
];

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_complaint_is_not_cut_inside_a_word_that_may_be_a_secret() {
        for lead in 380..520 {
            let said = brief(&format!("{} hunter2hunter2", "x".repeat(lead)));
            assert_eq!(said.contains('h'), said.contains("hunter2hunter2"), "{said}");
        }
    }

    #[test]
    fn a_secret_is_masked_although_its_white_space_was_collapsed() {
        let (secret, mut masker) = ("open  \t sesame", tapproof_screen::mask::Masker::default());
        assert!(masker.learn("secret.WORD", secret));
        assert_eq!(masker.scrub(&brief(&format!("cannot type {secret}"))), "cannot type ⟦secret.WORD⟧");
    }
}
