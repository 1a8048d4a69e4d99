//! The apps that a driver has started: their processes, what they printed, and how they ended.

use std::{collections::VecDeque, io, os::fd::OwnedFd, path::PathBuf, process::ExitStatus, sync::Arc, time::Duration};

use parking_lot::{Mutex, MutexGuard};
use rustix::process::{Pid, Signal, getpgid};
use tapproof_driver::output::next_log_line;
use tapproof_os::child::{Child, find_program};
use tapproof_screen::Crash;
use tapproof_types::{
    device::LogEntry,
    error::{Code, Error},
    ids::AppId,
};
use tokio::{io::BufReader, net::unix::pipe::Receiver, process::Command, task::JoinHandle};

use crate::DesktopSettings;

#[derive(Default)]
pub(crate) struct Apps {
    /// The last to be started comes last.
    running: Vec<App>,
    log: Log,
}

struct App {
    id: AppId,
    child: Child,
    /// Every process that the command starts is in it.
    group: Option<Pid>,
    listener: JoinHandle<()>,
}

#[derive(Clone, Default)]
struct Log(Arc<Mutex<VecDeque<LogEntry>>>);

/// The program and arguments that the node's owner gave this name. No error quotes them, as it may reach a controller.
pub(crate) fn command_line<'s>(settings: &'s DesktopSettings, app: &AppId) -> Result<(PathBuf, &'s [String]), Error> {
    let Some(line) = settings.apps.get(app) else {
        let names: Vec<&str> = settings.apps.keys().map(AppId::as_str).collect();
        let known = if names.is_empty() { "none".to_owned() } else { names.join(", ") };
        return Err(Error::new(Code::AppNotFound, format!("this desktop has no app named {app}; it has {known}"))
            .hint("the node's owner names apps in `desktop.apps`"));
    };
    line.split_first().and_then(|(program, arguments)| Some((find_program([program])?, arguments))).ok_or_else(|| {
        Error::new(Code::AppNotFound, format!("the program behind {app} is not installed"))
            .hint(format!("install it, or correct `desktop.apps.{app}`: a list of the program and its arguments"))
    })
}

impl Apps {
    pub(crate) fn start(&mut self, id: &AppId, command: Command) -> io::Result<()> {
        let (output, input) = io::pipe()?;
        let output = Receiver::from_owned_fd(output.into())?;
        let streams = vec![(1, OwnedFd::from(input.try_clone()?)), (2, input.into())];
        let child = Child::spawn_with_fds(command, streams)?;
        let listener = tokio::spawn(self.log.clone().fill(output, id.to_string()));
        self.running.push(App { id: id.clone(), group: child.id().and_then(group_of), child, listener });
        Ok(())
    }

    pub(crate) async fn stop(&mut self, id: &AppId) {
        if let Some(place) = self.running.iter().position(|app| app.id == *id) {
            // If this fails, dropping it kills it all the same.
            let _ = self.running.remove(place).child.stop(Signal::TERM, GRACE).await;
        }
    }

    pub(crate) async fn stop_all(&mut self) {
        while let Some(id) = self.newest().cloned() {
            self.stop(&id).await;
        }
    }

    pub(crate) fn newest(&self) -> Option<&AppId> {
        self.running.last().map(|app| &app.id)
    }

    pub(crate) fn owner_of(&self, process: u32) -> Option<&AppId> {
        let group = group_of(process)?;
        self.running.iter().find(|app| app.group == Some(group)).map(|app| &app.id)
    }

    /// How its command ended, if it has. A launcher script ends well and leaves the app running.
    pub(crate) fn ending(&mut self, id: &AppId) -> Option<ExitStatus> {
        self.running.iter_mut().find(|app| app.id == *id)?.child.try_wait().ok()?
    }

    /// Those that have died by a signal or with an error since this was last asked.
    pub(crate) fn crashes(&mut self) -> Vec<Crash> {
        let mut crashes = Vec::new();
        self.running.retain_mut(|app| {
            let Some(status) = app.child.try_wait().ok().flatten().filter(|status| !status.success()) else {
                return true;
            };
            let log = self.log.lock();
            let mut lines: Vec<&str> = log
                .iter()
                .rev()
                .filter(|line| line.tag == app.id.as_str())
                .take(10)
                .map(|line| &*line.message)
                .collect();
            let ending = format!("it ended with {status}");
            lines.push(&ending);
            lines.reverse();
            crashes.push(Crash { app_id: app.id.clone(), hang: false, detail: lines.join("\n") });
            false
        });
        crashes
    }

    pub(crate) fn logs(&self, limit: usize) -> Vec<LogEntry> {
        let log = self.log.lock();
        log.iter().skip(log.len().saturating_sub(limit)).cloned().collect()
    }

    /// Forgets the crashes and the output so far.
    pub(crate) fn forget(&mut self) {
        self.crashes();
        self.log.lock().clear();
    }
}

impl Drop for App {
    fn drop(&mut self) {
        self.listener.abort();
    }
}

impl Log {
    fn lock(&self) -> MutexGuard<'_, VecDeque<LogEntry>> {
        self.0.lock()
    }

    async fn fill(self, output: Receiver, tag: String) {
        let mut output = BufReader::new(output);
        while let Some(line) = next_log_line(&mut output, LONGEST_LINE).await {
            let message = line.trim_end().to_owned();
            if message.is_empty() {
                continue;
            }
            // These are GLib's marks; other output has no level.
            let level = match () {
                () if message.contains("ERROR **") || message.contains("CRITICAL **") => "error",
                () if message.contains("WARNING **") => "warn",
                () => "info",
            };
            let mut log = self.lock();
            if log.len() == MOST_LINES {
                log.pop_front();
            }
            log.push_back(LogEntry {
                timestamp: jiff::Timestamp::now(),
                level: level.to_owned(),
                tag: tag.clone(),
                message,
            });
        }
    }
}

pub(crate) fn group_of(process: u32) -> Option<Pid> {
    getpgid(Some(Pid::from_raw(process.try_into().ok()?)?)).ok()
}

const GRACE: Duration = Duration::from_secs(2);
const LONGEST_LINE: u64 = 8 << 10;
const MOST_LINES: usize = 2_000;
