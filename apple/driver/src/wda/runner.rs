//! The life of one WebDriverAgent that we start: `xcodebuild` runs it as a test that never ends.

use std::{
    fs::{self, File},
    io::Write,
    net::TcpListener,
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use plist::Value as Plist;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tapproof_driver::child::Child;
use tapproof_model::error::{Code, Error};
use tokio::time::{Instant, sleep};

use super::{
    build::{Built, Sdk},
    http::{Endpoint, Failure},
};
use crate::{
    IosSettings,
    inventory::{Device, Kind},
    phone,
    xcode::{QUICK, Xcode, file_error, gist},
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
        let (udid, built) = (&self.device.info.id, Built::load(&self.state_dir, Sdk::of(&self.device))?);
        let record = record_path(&self.state_dir, &self.device);
        let mut lock = lock(&record).await?;
        let [port, mjpeg_port] = free_ports().map_err(|error| file_error(Path::new("127.0.0.1"), error))?;
        let address = Address { port, token: uuid::Uuid::new_v4().to_string() };
        let noted = lock.set_len(0).and_then(|()| lock.write_all(json!(address).to_string().as_bytes()));
        noted.map_err(|error| file_error(&record, error))?;

        // It lies beside the original because its paths are relative to its own folder.
        let xctestrun = built.xctestrun.with_file_name(format!("{udid}.xctestrun"));
        let variables = [
            // WebDriverAgent has no authentication. usbmuxd reaches a phone's loopback.
            ("USE_IP", "127.0.0.1".to_owned()),
            ("USE_PORT", port.to_string()),
            ("MJPEG_SERVER_PORT", mjpeg_port.to_string()),
            // `/status` repeats this one.
            ("UPGRADE_TIMESTAMP", address.token.clone()),
        ];
        write_xctestrun(&built.xctestrun, &xctestrun, &variables)?;
        let results = record.with_extension("results");
        let sweeper = sweeper(&self.xcode, &self.device, lock, &results, &built.runner_id())
            .map_err(|error| file_error(Path::new("/bin/sh"), error))?;

        let mut command = self.xcode.xcodebuild();
        command.args(["test-without-building", "-xctestrun"]).arg(&xctestrun).arg("-derivedDataPath").arg(&results);
        command.args(["-destination", &format!("id={udid}"), "-parallel-testing-enabled", "NO"]);
        command.args(["-test-timeouts-enabled", "NO", "-collect-test-diagnostics", "never"]);
        let xcodebuild =
            Child::spawn(command).map_err(|error| Error::new(Code::AdapterUnavailable, error.to_string()))?;
        let endpoint = Endpoint::on(&self.settings, &self.device, port);
        Ok(Runner { endpoint, address, started: Instant::now(), has_answered: false, xcodebuild, _sweeper: sweeper })
    }
}

/// A simulator's runner is no child of `xcodebuild`, and can outlive it. This shell waits for its input to close,
/// which happens however this process ends, and then ends the runner and deletes the test's logs. It holds the
/// device's lock until then, so it cannot end the next runner instead.
pub(crate) fn sweeper(
    xcode: &Xcode,
    device: &Device,
    lock: File,
    results: &Path,
    runner_id: &str,
) -> std::io::Result<tokio::process::Child> {
    let mut shell = xcode.command("/bin/sh");
    shell.args(["-c", r#"trap '' HUP INT TERM; read -r _; "$@" >/dev/null; rm -rf "$0""#]).arg(results);
    if device.kind == Kind::Simulator {
        shell.arg(&xcode.xcrun).args(["simctl", "terminate", device.info.id.as_str(), runner_id]);
    }
    shell.stdin(Stdio::piped()).stdout(lock).process_group(0).spawn()
}

impl Runner {
    async fn await_answer(&mut self, patience: Duration, device: &Device) -> Result<Start, Error> {
        while !self.has_answered {
            match self.endpoint.get("/status", Duration::from_secs(5)).await {
                Ok(status) if has_token(&status, &self.address.token) => self.has_answered = true,
                Ok(_) => return Ok(Start::PortTaken),
                Err(_) if !matches!(self.xcodebuild.try_wait(), Ok(None)) => {
                    let _ = self.xcodebuild.wait().await;
                    return self.failed("ended before it was ready", device);
                }
                Err(_) if self.started.elapsed() >= patience => {
                    return self.failed(&format!("was not ready within {patience:?}"), device);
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

/// Of the runner that any agent with this state folder has on the device. It disturbs no task.
pub(crate) async fn health(settings: &IosSettings, device: &Device, state_dir: &Path) -> Health {
    let held = File::open(record_path(state_dir, device)).ok().filter(|file| file.try_lock_shared().is_err());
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

pub(crate) fn record_path(state_dir: &Path, device: &Device) -> PathBuf {
    state_dir.join("runners").join(format!("{}.json", device.info.id))
}

/// Waits for the last runner to be swept away.
pub(crate) async fn lock(path: &Path) -> Result<File, Error> {
    let opened = fs::create_dir_all(path.parent().unwrap_or(path))
        .and_then(|()| File::options().create(true).append(true).open(path));
    let (file, deadline) = (opened.map_err(|error| file_error(path, error))?, Instant::now() + QUICK);
    while file.try_lock().is_err() {
        if Instant::now() >= deadline {
            return Err(Error::new(Code::DeviceBusy, "another process still has a WebDriverAgent on this device"));
        }
        sleep(POLL).await;
    }
    Ok(file)
}

/// They are free here and now. On a phone, or a moment later, they may not be: then the runner is started again.
fn free_ports() -> std::io::Result<[u16; 2]> {
    let (first, second) = (TcpListener::bind("127.0.0.1:0")?, TcpListener::bind("127.0.0.1:0")?);
    Ok([first.local_addr()?.port(), second.local_addr()?.port()])
}

/// Copies a test's description, with these variables for its runner and no recording of the screen.
pub(crate) fn write_xctestrun(original: &Path, copy: &Path, variables: &[(&str, String)]) -> Result<(), Error> {
    let mut root = Plist::from_file(original).map_err(|error| file_error(original, error))?;
    // Format 1 has the targets at the top, and format 2 under `TestConfigurations`.
    let (mut waiting, mut targets) = (vec![&mut root], 0);
    while let Some(value) = waiting.pop() {
        match value {
            Plist::Dictionary(target) => {
                if !target.contains_key("TestBundlePath") {
                    waiting.extend(target.values_mut());
                    continue;
                }
                let mut all =
                    target.remove("EnvironmentVariables").and_then(Plist::into_dictionary).unwrap_or_default();
                all.extend(variables.iter().map(|(name, value)| ((*name).to_owned(), value.as_str().into())));
                target.insert("EnvironmentVariables".to_owned(), all.into());
                target.insert("PreferredScreenCaptureFormat".to_owned(), "screenshots".into());
                target.insert("SystemAttachmentLifetime".to_owned(), "keepNever".into());
                targets += 1;
            }
            Plist::Array(items) => waiting.extend(items),
            _ => {}
        }
    }
    if targets == 0 {
        return Err(file_error(original, "it names no test").hint(REBUILD));
    }
    root.to_file_xml(copy).map_err(|error| file_error(copy, error))
}

const PORTS_TO_TRY: u32 = 3;
const POLL: Duration = Duration::from_millis(200);
const REBUILD: &str = "run `tapproof-agent setup ios --force` on the Mac, for a phone with `--team TEAM_ID`";
const USUAL_REMEDY: &str = "run `tapproof-agent doctor` on the Mac, restart the device, or raise `ios.start_timeout`";
/// By words in xcodebuild's output.
const REMEDIES: &[(&str, &str)] = &[
    ("Unlock", phone::LOCKED),
    ("Developer Mode", phone::NO_DEVELOPER_MODE),
    ("not trusted", "on the phone, trust the developer in Settings > General > VPN & Device Management"),
    ("explicitly trusted", "on the phone, trust the developer in Settings > General > VPN & Device Management"),
    ("automation mode", "on the phone, turn on Settings > Developer > Enable UI Automation"),
    ("provisioning profile", REBUILD),
];

#[cfg(test)]
mod tests {
    use super::*;
    use crate::corpus;

    fn edited(original: &str) -> Result<String, Error> {
        let folder = tempfile::tempdir().unwrap();
        let [from, to] = ["a", "b"].map(|name| folder.path().join(name));
        fs::write(&from, original).unwrap();
        write_xctestrun(&from, &to, &[("USE_PORT", "4711".to_owned())])?;
        Ok(fs::read_to_string(to).unwrap().split_whitespace().collect())
    }

    #[test]
    fn a_nested_target_gets_its_variables_and_a_file_without_one_is_refused() {
        let nested = "<plist><dict><key>TestConfigurations</key><array><dict><key>TestTargets</key><array><dict>\
            <key>TestBundlePath</key><string>x</string></dict></array></dict></array></dict></plist>";
        assert!(edited(nested).unwrap().contains("<key>USE_PORT</key><string>4711</string>"));
        assert!(edited("<plist><dict/></plist>").is_err());
    }

    #[test]
    #[ignore = "needs the corpus"]
    fn the_xctestrun_of_the_corpus_is_edited_and_its_status_is_a_strangers() {
        let copy = edited(&corpus("xctestrun-").pop_first().unwrap().1).unwrap();
        assert!(copy.contains("<key>TERM</key><string>dumb</string><key>USE_PORT</key><string>4711</string>"));
        assert!(!copy.contains("screenRecording"));
        let status: Value = serde_json::from_str(&corpus("wda-status-").pop_first().unwrap().1).unwrap();
        assert!(!has_token(&status["value"], "ours"));
    }
}
