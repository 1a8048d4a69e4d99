//! An adapter's process: starting it, finding its ready line, and keeping the end of what else it prints.

use std::{
    collections::VecDeque,
    io,
    process::{ExitStatus, Stdio},
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use tapproof_driver::{
    Progress,
    output::{excerpt, next_line},
};
use tapproof_os::child::Child;
use tokio::{
    io::BufReader,
    process::{ChildStdout, Command},
    sync::oneshot,
    task::JoinHandle,
    time::{Instant, interval_at, sleep, timeout},
};

use crate::connection::Breach;

/// Dropping it kills the adapter and whatever that started.
pub(crate) struct Process {
    child: Child,
    printed: Arc<Mutex<VecDeque<String>>>,
    reader: JoinHandle<()>,
    ready_line: oneshot::Receiver<String>,
}

pub(crate) struct Ready {
    pub port: u16,
    pub token: String,
}

impl Process {
    pub(crate) fn spawn(mut command: Command) -> io::Result<Self> {
        command.stdout(Stdio::piped());
        let mut child = Child::spawn(command)?;
        let stdout = child.stdout.take().ok_or_else(|| io::Error::other("its stdout cannot be read"))?;
        let (printed, (found, ready_line)) = (Arc::default(), oneshot::channel());
        let reader = tokio::spawn(read_lines(stdout, Arc::clone(&printed), found));
        Ok(Self { child, printed, reader, ready_line })
    }

    pub(crate) async fn ready(
        &mut self,
        name: &str,
        time_limit: Duration,
        progress: &Progress,
    ) -> Result<Ready, Breach> {
        let began = Instant::now();
        let mut news = interval_at(began + NEWS_EVERY, NEWS_EVERY);
        let wait = async {
            loop {
                tokio::select! {
                    line = &mut self.ready_line => return line,
                    _ = news.tick() => progress(format!("waiting for {name} ({} s)", began.elapsed().as_secs())),
                }
            }
        };
        match timeout(time_limit, wait).await {
            Ok(Ok(line)) => Ready::parse(&line)
                .ok_or_else(|| Breach(format!("printed a ready line that is not `{READY} port=N token=T`"))),
            Ok(Err(_)) => Err(Breach("ended its output before it was ready".to_owned())),
            Err(_) => Err(Breach(format!("did not print its ready line within {time_limit:?}"))),
        }
    }

    pub(crate) fn has_ended(&mut self) -> bool {
        !matches!(self.child.try_wait(), Ok(None))
    }

    /// How it ended, if it does within `time_limit`.
    pub(crate) async fn end(&mut self, time_limit: Duration) -> Option<ExitStatus> {
        timeout(time_limit, self.child.wait()).await.ok()?.ok()
    }

    /// The last lines of its stdout, and then of its stderr.
    pub(crate) fn last_words(&self) -> Vec<String> {
        let printed = self.printed.lock();
        let stderr = self.child.stderr_tail();
        let complaints: Vec<&str> = stderr.lines().filter(|line| !line.contains(READY)).collect();
        let complaints = complaints[complaints.len().saturating_sub(LAST_LINES)..].iter().copied();
        printed.iter().map(String::as_str).chain(complaints).map(excerpt).collect()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.reader.abort();
    }
}

impl Ready {
    fn parse(line: &str) -> Option<Self> {
        let field = |name: &str| line.split_whitespace().find_map(|word| word.strip_prefix(name));
        let port = field("port=")?.parse().ok().filter(|&port| port != 0)?;
        Some(Self { port, token: field("token=").filter(|token| !token.is_empty())?.to_owned() })
    }
}

/// Reads for as long as the adapter runs, since a full pipe would stop it. The ready line is never kept.
async fn read_lines(stdout: ChildStdout, printed: Arc<Mutex<VecDeque<String>>>, found: oneshot::Sender<String>) {
    let (mut stdout, mut found) = (BufReader::new(stdout), Some(found));
    let mut is_mid_line = false;
    for count in 1_u64.. {
        let Some(line) = next_line(&mut stdout, LONGEST_LINE).await else { return };
        // The rest of a long line may begin inside a secret, which would then not be masked.
        let is_rest = std::mem::replace(&mut is_mid_line, !line.ends_with('\n'));
        // A test runner puts a time or a name in front.
        if let Some((_, fields)) = line.split_once(READY) {
            let _ = found.take().map(|found| found.send(fields.to_owned()));
        } else if !is_rest && !line.trim().is_empty() {
            let mut printed = printed.lock();
            printed.push_back(line.trim_end().to_owned());
            if printed.len() > LAST_LINES {
                printed.pop_front();
            }
        }
        // One that prints without end is held back by its pipe, rather than given a core of the node's.
        if count % 500 == 0 {
            sleep(Duration::from_millis(20)).await;
        }
    }
}

pub(crate) const READY: &str = "OMNIPILOT_ADAPTER_READY";
const NEWS_EVERY: Duration = Duration::from_secs(10);
const LONGEST_LINE: u64 = 8 << 10;
const LAST_LINES: usize = 8;

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn the_rest_of_a_long_line_is_not_among_the_last_words() {
        let mut command = tapproof_os::child::command("sh");
        command.args(["-c", &format!("echo {} sesame; echo bye", "x".repeat(LONGEST_LINE as usize - 3))]);
        let mut process = Process::spawn(command).unwrap();
        (&mut process.reader).await.unwrap();
        let words = process.last_words();
        assert!(words.len() == 2 && words[0].ends_with("x …(cut)") && words[1] == "bye", "{words:?}");
    }
}
