//! Which devices there are: adb's list, each device's profile, and the AVDs that are not running.
//!
//! A listing is one request to the server. A device is asked about itself only when it appears or is still starting,
//! and in the background, so that one which hangs holds up nothing.

use std::{collections::HashMap, io, time::Duration};

use parking_lot::Mutex;
use tapproof_os::child;
use tapproof_screen::text::printable;
use tapproof_types::{
    device::{DeviceInfo, DeviceKind, DeviceStatus, Platform},
    ids::DeviceId,
};
use tokio::{
    sync::watch,
    time::{Instant, timeout, timeout_at},
};
use tokio_util::task::AbortOnDropHandle;

use crate::{
    AndroidSettings,
    adb::{self, Row, Server},
    emulator,
    profile::{OLDEST_API, Profile},
    sdk::Sdk,
    shell::Shell,
};

pub(crate) struct Inventory {
    pub server: Server,
    pub sdk: Sdk,
    settings: AndroidSettings,
    known: Mutex<HashMap<String, Known>>,
    server_start: Mutex<Option<Job<()>>>,
}

pub(crate) struct Entry {
    pub info: DeviceInfo,
    /// `None` for an AVD that is stopped.
    pub attached: Option<Attached>,
}

pub(crate) struct Attached {
    pub row: Row,
    pub profile: Option<Profile>,
}

/// What has been learnt of a serial since adb began to list it.
struct Known {
    row: Row,
    avd: Option<String>,
    probe: Job<Findings>,
    previous: Option<Findings>,
}

#[derive(Clone)]
struct Findings {
    avd: Option<String>,
    profile: Option<Profile>,
}

/// Work in the background, whose result several callers may wait for.
struct Job<T> {
    began: Instant,
    result: watch::Receiver<Option<T>>,
    _task: AbortOnDropHandle<()>,
}

impl Inventory {
    pub(crate) fn new(server: Server, settings: &AndroidSettings) -> Self {
        let (sdk, settings) = (Sdk::new(settings), settings.clone());
        Self { server, sdk, settings, known: Mutex::default(), server_start: Mutex::default() }
    }

    /// Waits for the server to start, or for a new device's profile, until that work is `time_limit` old.
    pub(crate) async fn list(&self, time_limit: Duration) -> io::Result<Vec<Entry>> {
        let rows = self.rows(time_limit).await?;
        for (began, mut findings) in self.probe(&rows) {
            let _ = timeout_at(began + time_limit, findings.wait_for(Option::is_some)).await;
        }
        let mut known = self.known.lock();
        let mut entries: Vec<Entry> = Vec::new();
        for row in rows {
            let Some(known) = known.get_mut(&row.serial) else { continue };
            let findings = known.findings();
            // An emulator is held back until it has been asked its name, so that it never appears under two ids.
            if findings.is_none() && known.avd.is_none() && emulator::console_port(&row.serial).is_some() {
                continue;
            }
            let Findings { avd, profile } = findings.unwrap_or(Findings { avd: None, profile: None });
            known.avd = avd.or(known.avd.take());
            let taken = |avd: &&String| entries.iter().any(|entry| entry.info.id.as_str() == *avd);
            let id = known.avd.as_ref().filter(|avd| !taken(avd)).unwrap_or(&row.serial);
            entries.extend(id.parse().ok().map(|id| Entry::attached(id, row, profile)));
        }
        Ok(self.with_stopped(entries))
    }

    /// Adds the AVDs that are not among the `running`.
    pub(crate) fn with_stopped(&self, mut running: Vec<Entry>) -> Vec<Entry> {
        for id in self.sdk.avds().iter().filter_map(|avd| avd.parse().ok()) {
            if running.iter().all(|entry| entry.info.id != id) {
                running.push(Entry { info: blank(id, DeviceKind::Virtual, DeviceStatus::Stopped), attached: None });
            }
        }
        running
    }

    pub(crate) fn shell(&self, serial: &str) -> Shell {
        Shell::new(self.server.clone(), serial, &self.settings)
    }

    /// The emulator's console, if it is on this machine.
    pub(crate) fn console_port(&self, serial: &str) -> Option<u16> {
        emulator::console_port(serial).filter(|_| self.server.is_on_loopback())
    }

    async fn rows(&self, time_limit: Duration) -> io::Result<Vec<Row>> {
        let ask = async || timeout(time_limit, self.server.devices()).await?;
        match ask().await {
            Err(error) if adb::is_absent(&error) => {
                let (began, mut started) = self.start_server().ok_or(error)?;
                let _ = timeout_at(began + time_limit, started.wait_for(Option::is_some)).await;
                ask().await
            }
            answer => answer,
        }
    }

    /// The server is shared with the person's other tools, so it is left running, as `adb` itself leaves it.
    fn start_server(&self) -> Option<(Instant, watch::Receiver<Option<()>>)> {
        let spec = self.server.listen_spec().filter(|_| self.settings.start_server)?;
        let mut start = self.server_start.lock();
        if start.as_ref().is_none_or(|job| job.is_done() && job.began.elapsed() > RESTART_PAUSE) {
            let mut command = child::command(self.sdk.adb()?);
            command.args(["-L", &spec, "start-server"]).process_group(0).kill_on_drop(true);
            *start = Some(Job::spawn(async move {
                let outcome = timeout(Duration::from_secs(60), async { command.status().await }).await;
                tracing::debug!(?outcome, "started the adb server");
            }));
        }
        start.as_ref().map(|job| (job.began, job.result.clone()))
    }

    /// Forgets what has gone and asks whatever is new or unready. Returns the questions worth waiting for.
    fn probe(&self, rows: &[Row]) -> Vec<(Instant, watch::Receiver<Option<Findings>>)> {
        let mut all = self.known.lock();
        let mut before = std::mem::take(&mut *all);
        for row in rows {
            let ask =
                || Job::spawn(investigate(self.shell(&row.serial), self.console_port(&row.serial), row.is_online()));
            let known = match before.remove(&row.serial) {
                Some(known) if known.row == *row => match known.findings() {
                    Some(findings)
                        if known.probe.is_done() && !findings.profile.as_ref().is_some_and(|it| it.booted) =>
                    {
                        Known { probe: ask(), previous: Some(findings), ..known }
                    }
                    _ => known,
                },
                // An emulator that goes offline can no longer be asked its name, and is still the same one.
                other => {
                    let avd = other.and_then(|known| known.avd).filter(|_| !row.is_online());
                    Known { row: row.clone(), avd, probe: ask(), previous: None }
                }
            };
            all.insert(row.serial.clone(), known);
        }
        let unanswered = all.values().filter(|known| known.findings().is_none());
        unanswered.map(|known| (known.probe.began, known.probe.result.clone())).collect()
    }
}

async fn investigate(mut shell: Shell, console: Option<u16>, online: bool) -> Findings {
    shell.time_limit = Duration::ZERO;
    let profile = if online { Profile::read(&shell).await.ok() } else { None };
    let avd = match (profile.as_ref().and_then(|profile| profile.avd.clone()), console) {
        (None, Some(port)) => emulator::console(port, emulator::AVD_NAME).await.ok().filter(|name| !name.is_empty()),
        (avd, _) => avd,
    };
    Findings { avd, profile }
}

impl Known {
    fn findings(&self) -> Option<Findings> {
        self.probe.result.borrow().clone().or_else(|| self.previous.clone())
    }
}

impl<T: Send + Sync + 'static> Job<T> {
    fn spawn(work: impl Future<Output = T> + Send + 'static) -> Self {
        let (done, result) = watch::channel(None);
        let task = tokio::spawn(async move {
            done.send_replace(Some(work.await));
        });
        Self { began: Instant::now(), result, _task: AbortOnDropHandle::new(task) }
    }

    fn is_done(&self) -> bool {
        self.result.borrow().is_some()
    }
}

impl Entry {
    fn attached(id: DeviceId, row: Row, profile: Option<Profile>) -> Self {
        let emulated = emulator::console_port(&row.serial).is_some() || profile.as_ref().is_some_and(|it| it.emulated);
        let attached = Attached { row, profile };
        let Attached { row, profile } = &attached;
        let note = attached.trouble().map(|(what, remedy)| format!("{what}: {remedy}"));
        let kind = if emulated { DeviceKind::Virtual } else { DeviceKind::Physical };
        let mut info = blank(id, kind, if note.is_some() { DeviceStatus::Unavailable } else { DeviceStatus::Ready });
        info.note = note;
        info.model = profile.as_ref().and_then(|profile| profile.model.clone()).or_else(|| row.model.clone());
        info.os_version = profile.as_ref().and_then(|profile| profile.release.clone());
        info.screen = profile.as_ref().map(|profile| profile.size).unwrap_or_default();
        if info.id.as_str() != row.serial {
            info.name = format!("{} ({})", info.name, row.serial);
        } else if let Some(model) = &info.model {
            info.name.clone_from(model);
        }
        Self { info, attached: Some(attached) }
    }
}

impl Attached {
    /// Why it cannot be driven, and the remedy.
    pub(crate) fn trouble(&self) -> Option<(String, &'static str)> {
        match &self.profile {
            _ if !self.row.is_online() => Some((printable(&self.row.state), self.row.remedy())),
            None => Some(("its shell has not answered".into(), "wait a moment; Android 7 or later is needed")),
            Some(profile) if !profile.booted => Some(("still starting".into(), "wait for it")),
            Some(Profile { api, .. }) if *api < OLDEST_API => {
                Some((format!("API {api}"), "Android 7 or later is needed"))
            }
            Some(_) => None,
        }
    }
}

fn blank(id: DeviceId, kind: DeviceKind, status: DeviceStatus) -> DeviceInfo {
    DeviceInfo {
        name: id.as_str().replace('_', " "),
        id,
        platform: Platform::Android,
        kind,
        status,
        model: None,
        os_version: None,
        screen: Default::default(),
        note: None,
        labels: Default::default(),
        is_spare: false,
    }
}

/// Between attempts to start a server that will not stay up.
const RESTART_PAUSE: Duration = Duration::from_secs(5);
