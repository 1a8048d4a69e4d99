//! The lines that one app's processes wrote to hilog.

use jiff::Timestamp;
use tapproof_driver::output::log_level;
use tapproof_types::{
    device::LogEntry,
    error::{Code, Error},
    ids::AppId,
};

use crate::{
    phone::{Phone, Said},
    process::{pidof, pids},
};

/// Whose lines count, and from when.
#[derive(Default)]
pub(crate) struct Log {
    /// By the phone's clock.
    since: Timestamp,
    app: Option<AppId>,
    /// Remembered, because the lines that matter most are those of a process that has died.
    pids: Vec<u32>,
}

pub(crate) const NOW: &str = "date +%s";

impl Log {
    /// Begins again at the answer to [`NOW`].
    pub(crate) fn restart(&mut self, now: &Said) {
        self.since =
            now.text().trim().parse().ok().and_then(|now| Timestamp::from_second(now).ok()).unwrap_or_default();
        (self.app, self.pids) = (None, Vec::new());
    }

    pub(crate) fn follow(&mut self, app: &AppId) {
        if self.app.replace(app.clone()).as_ref() != Some(app) {
            self.pids.clear();
        }
    }

    /// Takes the answer to [`pidof`] for any app.
    pub(crate) fn note_processes(&mut self, app: Option<&AppId>, found: &Said) {
        for pid in pids(found).into_iter().filter(|_| app == self.app.as_ref()) {
            self.pids.retain(|&known| known != pid);
            self.pids.push(pid);
        }
        self.pids.drain(..self.pids.len().saturating_sub(MOST_PIDS));
    }

    pub(crate) async fn read(&mut self, phone: &Phone, limit: usize) -> Result<Vec<LogEntry>, Error> {
        let Some(app) = self.app.clone() else { return Ok(Vec::new()) };
        let [found] = phone.read([&pidof(&app)]).await?;
        self.note_processes(Some(&app), &found);
        if self.pids.is_empty() || limit == 0 {
            return Ok(Vec::new());
        }
        let pids = self.pids.iter().map(u32::to_string).collect::<Vec<_>>().join(",");
        let [said] = phone.read([&format!("hilog -v epoch -P {pids} -z {limit}")]).await?;
        let mut entries: Vec<LogEntry> = said.text().lines().filter_map(parse_line).collect();
        if entries.is_empty() && !said.text().trim().is_empty() {
            return Err(Error::new(Code::EvidenceUnavailable, format!("hilog could not be read: {}", said.brief())));
        }
        entries.retain(|entry| entry.timestamp >= self.since);
        entries.drain(..entries.len().saturating_sub(limit));
        Ok(entries)
    }
}

/// `SECONDS.MILLIS PID TID LEVEL DOMAIN/PROCESS/TAG: MESSAGE`; older versions leave out the process.
fn parse_line(line: &str) -> Option<LogEntry> {
    let (head, message) = line.split_once(": ")?;
    let (head, source) = head.split_once('/')?;
    let [time, _pid, _tid, level, _domain] = head.split_whitespace().collect::<Vec<_>>()[..] else { return None };
    Some(LogEntry {
        timestamp: Timestamp::from_millisecond(time.replace('.', "").parse().ok()?).ok()?,
        level: log_level(level).to_owned(),
        tag: source.rsplit('/').next()?.to_owned(),
        message: message.to_owned(),
    })
}

/// As many as `hilog -P` takes.
const MOST_PIDS: usize = 5;
