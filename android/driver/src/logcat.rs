//! The device's log: a standing watch for crashes and ANRs, and the app's own lines on request.

use std::{collections::HashSet, time::Duration};

use jiff::Timestamp;
use tapproof_driver::{
    Undelivered,
    output::{log_level, next_line},
};
use tapproof_screen::Crash;
use tapproof_types::{device::LogEntry, error::Error, ids::AppId};
use tokio::{io::BufReader, sync::mpsc, time::timeout};
use tokio_util::task::AbortOnDropHandle;

use crate::shell::{Shell, quote};

/// Follows the few tags under which crashes are logged, so that a read of the screen need not ask.
pub(crate) struct CrashWatch {
    /// By the device's clock.
    pub since: String,
    stream: Option<Stream>,
    unread: Vec<Line>,
    /// A stream that starts again repeats itself.
    reported: HashSet<(Timestamp, u32)>,
}

struct Stream {
    lines: mpsc::Receiver<Line>,
    task: AbortOnDropHandle<()>,
}

/// One line of `logcat -v threadtime -v epoch`.
#[derive(Debug)]
struct Line {
    time: Timestamp,
    pid: u32,
    level: String,
    tag: String,
    message: String,
}

impl CrashWatch {
    pub(crate) async fn start(shell: &Shell, since: String) -> Result<Self, Error> {
        let stream = Some(Stream::start(shell, &since).await?);
        Ok(Self { since, stream, unread: Vec::new(), reported: HashSet::new() })
    }

    /// The crashes that have not been reported yet; `None` if the log cannot be read.
    pub(crate) async fn take(&mut self, shell: &Shell) -> Result<Option<Vec<Crash>>, Error> {
        // A stream that has ended is started again, and what it missed is read back first, in one piece.
        if let Some(mut ended) = self.stream.take_if(|stream| stream.task.is_finished()) {
            self.unread.extend(std::iter::from_fn(|| ended.lines.try_recv().ok()));
        }
        if self.stream.is_none() {
            let past = shell.query(&format!("{LOGCAT} -b events -d -T {} {CRASH_TAGS}", self.since)).await?;
            if past.status != 0 {
                return Ok(None);
            }
            self.unread.extend(past.text().lines().filter_map(Line::parse));
            self.stream = Some(Stream::start(shell, &self.since).await?);
        }
        if let Some(Stream { lines, .. }) = &mut self.stream {
            self.unread.extend(std::iter::from_fn(|| lines.try_recv().ok()));
            // A report comes as a burst of lines; this waits for the rest of one that has begun.
            if self.unread.iter().any(Line::begins_report) {
                let rest = async {
                    while let Ok(Some(line)) = timeout(Duration::from_millis(200), lines.recv()).await {
                        self.unread.push(line);
                    }
                };
                let _ = timeout(Duration::from_secs(2), rest).await;
            }
        }
        let lines = std::mem::take(&mut self.unread);
        let fresh = crashes(&lines).filter(|(first, _)| self.reported.insert((first.time, first.pid)));
        Ok(Some(fresh.map(|(_, crash)| crash).collect()))
    }
}

impl Stream {
    async fn start(shell: &Shell, since: &str) -> Result<Self, Error> {
        let script = format!("{LOGCAT} -b events -T {since} {CRASH_TAGS}");
        let (stdin, mut frames) = shell.start(&script).await.map_err(Undelivered::into_error)?;
        let (sender, lines) = mpsc::channel(4096);
        let (stdout, sink) = tokio::io::duplex(1 << 16);
        let parse = async move {
            let mut stdout = BufReader::new(stdout);
            while let Some(text) = next_line(&mut stdout, 1 << 16).await {
                if let Some(line) = Line::parse(&text) {
                    let _ = sender.send(line).await;
                }
            }
        };
        let task = tokio::spawn(async move {
            let _open = stdin;
            let _ = tokio::join!(frames.copy_to(sink, u64::MAX), parse);
        });
        Ok(Self { lines, task: AbortOnDropHandle::new(task) })
    }
}

/// Each report with its first line. One that names no package is of a shell tool, such as our own helper.
fn crashes(lines: &[Line]) -> impl Iterator<Item = (&Line, Crash)> {
    lines.iter().enumerate().filter(|(_, line)| line.begins_report()).filter_map(|(at, first)| {
        let same_writer = lines[at + 1..].iter().filter(|line| line.pid == first.pid && line.tag == first.tag);
        let rest = same_writer.take_while(|line| !line.begins_report()).take(LONGEST_REPORT);
        let rest: Vec<&str> = rest.map(|line| line.message.as_str()).collect();
        let after = |start: &str| rest.iter().find_map(|line| line.strip_prefix(start));
        let (process, headline) = match first.tag.as_str() {
            "AndroidRuntime" => (after("Process: ")?, rest.get(1).copied()),
            "DEBUG" => {
                let process = rest.iter().find_map(|line| line.split(">>> ").nth(1))?;
                (process, rest.iter().copied().find(|line| line.starts_with("signal ")))
            }
            _ => {
                // `[USER,PID,PROCESS,FLAGS,REASON]`
                let mut fields = first.message.trim_end_matches(']').splitn(5, ',');
                let (app_id, reason) = (fields.nth(2)?.split(':').next()?.parse().ok()?, fields.nth(1)?);
                return Some((first, Crash { app_id, hang: true, detail: reason.to_owned() }));
            }
        };
        let app_id = process.split([',', ' ', ':']).next().filter(|name| !name.contains('/'))?.parse().ok()?;
        let detail: Vec<&str> =
            headline.into_iter().chain([first.message.as_str()]).chain(rest.iter().copied()).collect();
        Some((first, Crash { app_id, hang: false, detail: detail.join("\n") }))
    })
}

/// The newest lines of these apps' processes, those that have died too, and of nothing else on the phone.
pub(crate) async fn entries(shell: &Shell, since: &str, apps: &[AppId], limit: usize) -> Result<Vec<LogEntry>, Error> {
    let pids: String = apps.iter().map(|app| format!(" $(pidof {})", quote(app.as_str()))).collect();
    let text = shell.query(&format!("echo{pids}; {LOGCAT} -d -T {since} | tail -n {LONGEST_LOG}")).await?.text();
    let mut pids: HashSet<u32> =
        text.lines().next().unwrap_or_default().split(' ').filter_map(|pid| pid.parse().ok()).collect();
    let lines: Vec<Line> = text.lines().filter_map(Line::parse).collect();
    let is_ours = |process: &str| apps.iter().any(|app| process.split([':', '/', ',']).next() == Some(app.as_str()));
    for line in &lines {
        // `Start proc 4321:com.example/u0a123 for activity …`
        let started = line.message.strip_prefix("Start proc ").and_then(|rest| rest.split_once(':'));
        pids.extend(started.filter(|(_, process)| is_ours(process)).and_then(|(pid, _)| pid.parse::<u32>().ok()));
        pids.extend(line.message.strip_prefix("Process: ").filter(|process| is_ours(process)).map(|_| line.pid));
    }
    let mut ours: Vec<LogEntry> =
        lines.into_iter().filter(|line| pids.contains(&line.pid)).map(LogEntry::from).collect();
    Ok(ours.split_off(ours.len().saturating_sub(limit)))
}

impl Line {
    fn parse(text: &str) -> Option<Self> {
        let mut rest = text.trim_end_matches(['\r', '\n']);
        let mut word = || {
            let word;
            (word, rest) = rest.trim_start().split_once(' ')?;
            Some(word)
        };
        let (time, pid, _thread, level) = (word()?, word()?, word()?, word()?);
        let (tag, message) = rest.split_once(": ").or_else(|| Some((rest.strip_suffix(':')?, "")))?;
        Some(Self {
            time: Timestamp::from_millisecond((time.parse::<f64>().ok()? * 1000.0).round() as i64).ok()?,
            pid: pid.parse().ok()?,
            level: level.to_owned(),
            tag: tag.trim().to_owned(),
            message: message.to_owned(),
        })
    }

    fn begins_report(&self) -> bool {
        REPORTS.iter().any(|(tag, start)| self.tag == *tag && self.message.starts_with(start))
    }
}

impl From<Line> for LogEntry {
    fn from(Line { time, level, tag, message, .. }: Line) -> Self {
        Self { timestamp: time, level: log_level(&level).to_owned(), tag, message }
    }
}

const LOGCAT: &str = "logcat -b main -b system -b crash -v threadtime -v epoch";
const CRASH_TAGS: &str = "AndroidRuntime:E am_anr:I DEBUG:F '*:S'";
/// An ANR is in the events log at once. `ANR in` follows the dumping of stacks, up to 20 s later, in another task maybe.
const REPORTS: [(&str, &str); 3] = [("AndroidRuntime", "FATAL EXCEPTION"), ("DEBUG", "*** *** ***"), ("am_anr", "[")];
const LONGEST_REPORT: usize = 200;
const LONGEST_LOG: usize = 100_000;

#[cfg(test)]
mod tests {
    use super::*;

    fn found(log: &str) -> Vec<(String, bool, String)> {
        let lines: Vec<Line> = log.lines().filter_map(Line::parse).collect();
        crashes(&lines).map(|(_, crash)| (crash.app_id.to_string(), crash.hang, crash.detail)).collect()
    }

    #[test]
    fn a_java_crash_is_blamed_on_its_package_and_a_shell_tools_on_nobody() {
        let crashes = found(
            "--------- beginning of crash
             1700000000.100   900   900 E AndroidRuntime: FATAL EXCEPTION: main
             1700000000.100   900   900 E AndroidRuntime: PID: 900
             1700000001.200  4321  4330 E AndroidRuntime: FATAL EXCEPTION: sync
             1700000001.200  4321  4330 E AndroidRuntime: Process: com.shop:sync, PID: 4321
             1700000001.200   900   900 E AndroidRuntime: java.lang.IllegalStateException: already registered!
             1700000001.200  4321  4330 E AndroidRuntime: java.lang.NullPointerException: cart
             1700000001.200  4321  4330 E AndroidRuntime: \tat com.shop.Cart.total(Cart.java:7)",
        );
        let [(app, false, detail)] = &crashes[..] else { panic!("{crashes:?}") };
        assert_eq!(app, "com.shop");
        assert!(detail.starts_with("java.lang.NullPointerException: cart\n") && detail.ends_with("(Cart.java:7)"));
        assert!(!detail.contains("registered"));
    }

    #[test]
    fn native_crashes_and_hangs_are_reported_with_their_cause_first() {
        let crashes = found(
            "1700000000.100   77   77 F DEBUG   : *** *** *** *** *** *** *** ***
             1700000000.101   77   77 F DEBUG   : pid: 51, tid: 52, name: Render  >>> com.game <<<
             1700000000.102   77   77 F DEBUG   : signal 11 (SIGSEGV), code 1 (SEGV_MAPERR), fault addr 0x0
             1700000009.000  500  610 I am_anr  : [0,4321,com.shop:ui,952680006,Input dispatching timed out (a, b)]",
        );
        let headlines: Vec<_> = crashes.iter().map(|(app, hang, detail)| (app.as_str(), *hang, &detail[..9])).collect();
        assert_eq!(headlines, [("com.game", false, "signal 11"), ("com.shop", true, "Input dis")]);
        assert!(crashes[1].2.ends_with("(a, b)"));
    }
}
