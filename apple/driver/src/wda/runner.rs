//! The life of one WebDriverAgent that we start: `xcodebuild` runs it as a test that never ends.

use std::{
    fs::File,
    io::Write,
    net::TcpListener,
    path::{Path, PathBuf},
    time::Duration,
};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tapproof_os::child::Child;
use tapproof_types::error::{Code, Error};
use tokio::time::{Instant, sleep};

use super::{
    build::{Built, Sdk},
    http::{Endpoint, Failure},
};
use crate::{
    IosSettings,
    inventory::Device,
    phone,
    xcode::{Xcode, file_error, gist},
    xctest::{REBUILD, add_arguments, lock, record_path, sweeper, write_xctestrun},
};

/// Starts a device's runner, and starts it again when it has died.
pub(crate) struct Launcher {
    pub settings: IosSettings,
    pub device: Device,
    pub xcode: Xcode,
    pub state_dir: PathBuf,
    pub runner: Option<Runner>,
}

/// Dropping it ends the runner.
pub(crate) struct Runner {
    endpoint: Endpoint,
    address: Address,
    started: Instant,
    has_answered: bool,
    xcodebuild: Child,
    _sweeper: tokio::process::Child,
}

/// Where a runner listens, and the token by which it is told from any other.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Address {
    port: u16,
    pub token: String,
}

enum Start {
    Ready,
    PortTaken,
}

impl Launcher {
    /// Returns once a runner answers. If the call is dropped, the next one goes on waiting for the same runner.
    pub(crate) async fn ready(&mut self) -> Result<(Endpoint, Address), Error> {
        for _ in 0..PORTS_TO_TRY {
            let runner = match self.runner.take() {
                Some(runner) => runner,
                None => self.spawn().await?,
            };
            let runner = self.runner.insert(runner);
            let start = runner.await_answer(self.settings.start_timeout, &self.device).await;
            if matches!(start, Ok(Start::Ready)) {
                return Ok((runner.endpoint.clone(), runner.address.clone()));
            }
            self.runner = None;
            start?;
        }
        let message = format!("{PORTS_TO_TRY} ports in a row were taken, or answered by another device's runner");
        Err(Error::new(Code::AdapterUnavailable, format!("WebDriverAgent did not start: {message}")))
    }

    /// Whether there is a runner that has answered and whose `xcodebuild` is still there.
    pub(crate) fn is_up(&mut self) -> bool {
        self.runner.take_if(|runner| runner.has_answered && !matches!(runner.xcodebuild.try_wait(), Ok(None)));
        self.runner.as_ref().is_some_and(|runner| runner.has_answered)
    }

    async fn spawn(&self) -> Result<Runner, Error> {
        let (udid, built) = (&self.device.udid, Built::load(&self.state_dir, Sdk::of(&self.device))?);
        let record = record_path(&self.state_dir, udid);
        let mut lock = lock(&record).await?;
        let port = free_port().map_err(|error| file_error(Path::new("127.0.0.1"), error))?;
        let address = Address { port, token: uuid::Uuid::new_v4().to_string() };
        let noted = lock.set_len(0).and_then(|()| lock.write_all(json!(address).to_string().as_bytes()));
        noted.map_err(|error| file_error(&record, error))?;

        // It lies beside the original because its paths are relative to its own folder.
        let xctestrun = built.xctestrun.with_file_name(format!("{udid}.xctestrun"));
        let variables = [
            // WebDriverAgent has no authentication. usbmuxd reaches a phone's loopback.
            ("USE_IP", "127.0.0.1".to_owned()),
            ("USE_PORT", port.to_string()),
            // `/status` repeats this one.
            ("UPGRADE_TIMESTAMP", address.token.clone()),
        ];
        write_xctestrun(&built.xctestrun, &xctestrun, &variables)?;
        let results = record.with_extension("results");
        let sweeper = sweeper(&self.xcode, &self.device, lock, &results, &built.runner_id())?;

        let mut command = self.xcode.xcodebuild();
        add_arguments(&mut command, &xctestrun, &results, udid);
        let xcodebuild =
            Child::spawn(command).map_err(|error| Error::new(Code::AdapterUnavailable, error.to_string()))?;
        let endpoint = Endpoint::on(&self.settings, &self.device, port);
        Ok(Runner { endpoint, address, started: Instant::now(), has_answered: false, xcodebuild, _sweeper: sweeper })
    }
}

impl Runner {
    async fn await_answer(&mut self, timeout: Duration, device: &Device) -> Result<Start, Error> {
        while !self.has_answered {
            match self.endpoint.get("/status", Duration::from_secs(5)).await {
                Ok(status) if has_token(&status, &self.address.token) => self.has_answered = true,
                Ok(_) => return Ok(Start::PortTaken),
                Err(_) if !matches!(self.xcodebuild.try_wait(), Ok(None)) => {
                    let _ = self.xcodebuild.wait().await;
                    return self.failed("ended before it was ready", device);
                }
                Err(_) if self.started.elapsed() >= timeout => {
                    return self.failed(&format!("was not ready within {timeout:?}"), device);
                }
                Err(_) if self.lost_its_port() => return Ok(Start::PortTaken),
                Err(_) => sleep(POLL).await,
            }
        }
        Ok(Start::Ready)
    }

    fn lost_its_port(&self) -> bool {
        self.xcodebuild.stderr_tail().contains("Failed to start web server")
    }

    /// Only the log of a start is ever shown: a later one may quote what was typed.
    fn failed(&self, how: &str, device: &Device) -> Result<Start, Error> {
        if self.lost_its_port() {
            return Ok(Start::PortTaken);
        }
        let log = self.xcodebuild.stderr_tail();
        let remedy = REMEDIES.iter().find(|(sign, _)| log.contains(sign)).map_or(USUAL_REMEDY, |(_, remedy)| remedy);
        let message = format!("WebDriverAgent on {} {how}; its log: {}", device.info.name, gist(&log));
        let error = Error::new(Code::AdapterUnavailable, message).hint(remedy).details(json!({ "log": log }));
        Err(Error { retryable: false, ..error })
    }
}

pub(crate) fn has_token(status: &Value, token: &str) -> bool {
    status["build"]["upgradedAt"] == token
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Health {
    NotRunning,
    Answers,
    Stuck,
}

/// The health of the runner that any agent with this state folder has on the device. It disturbs no task.
pub(crate) async fn health(settings: &IosSettings, device: &Device, state_dir: &Path) -> Health {
    let held = File::open(record_path(state_dir, &device.udid)).ok().filter(|file| file.try_lock_shared().is_err());
    let Some(address) = held.and_then(|file| serde_json::from_reader::<_, Address>(file).ok()) else {
        return Health::NotRunning;
    };
    // `/status` is answered by another thread, also while the one that does the work is stuck.
    match Endpoint::on(settings, device, address.port).get("/wda/locked", settings.reply_timeout).await {
        Err(Failure::Silent(_)) => Health::Stuck,
        // It is starting, or its agent will find it gone.
        Err(Failure::Unreachable(_)) => Health::NotRunning,
        _ => Health::Answers,
    }
}

/// They are free here and now. On a phone, or a moment later, they may not be: then the runner is started again.
fn free_port() -> std::io::Result<u16> {
    Ok(TcpListener::bind("127.0.0.1:0")?.local_addr()?.port())
}

const PORTS_TO_TRY: u32 = 3;
const POLL: Duration = Duration::from_millis(200);
const USUAL_REMEDY: &str = "run `tapproof-agent doctor` on the Mac, restart the device, or raise `ios.start_timeout`";
const AUTOMATION: &str = "enter the passcode on the phone when it asks (a lab's phones are best without one), and check \
    Settings > Developer > Enable UI Automation";
/// By words in xcodebuild's output.
const REMEDIES: &[(&str, &str)] = &[
    ("Unlock", phone::LOCKED),
    ("Developer Mode", phone::NO_DEVELOPER_MODE),
    ("not trusted", "on the phone, trust the developer in Settings > General > VPN & Device Management"),
    ("explicitly trusted", "on the phone, trust the developer in Settings > General > VPN & Device Management"),
    ("automation mode", AUTOMATION),
    ("provisioning profile", REBUILD),
];
