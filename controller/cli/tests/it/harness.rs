//! A [`Lab`] is one user's machine: a home, a working folder, and commands run in them.
//! Whatever a test starts through it is ended when the test ends, however that happens.

mod agent;
mod model;
mod process;
mod site;

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    process::Command,
    sync::OnceLock,
    time::{Duration, Instant},
};

use parking_lot::{Condvar, Mutex};
use rustix::process::Signal;
use serde_json::{Value, json};
use tempfile::TempDir;

pub(crate) use self::{
    agent::{Dialer, free_address},
    model::{Line, Model, Provider},
    process::{Finished, Running, is_alive, signal},
    site::Site,
};

pub(crate) struct Lab {
    root: TempDir,
    settings: Mutex<BTreeMap<String, Value>>,
    /// Where its daemon or agent listens, once one does.
    address: OnceLock<String>,
}

impl Lab {
    /// It has one mock phone, and looks for no real device or browser until `web.devices` or the like is set.
    pub(crate) fn new() -> Self {
        let lab = Self { root: tempfile::tempdir().unwrap(), settings: Mutex::default(), address: OnceLock::new() };
        lab.set("mock.record_dir", json!(lab.path("records")));
        // Stand-in devices have the same ids in every test, and each lab is a host of its own.
        lab.set("node.lock_dir", json!(lab.root.path()));
        let mut section = "";
        for line in tapproof_config::DEFAULT_TOML.lines() {
            section = line.strip_prefix('[').map_or(section, |name| name.trim_end_matches(']'));
            match (section, line.split(" = ").next()) {
                ("android" | "harmony" | "ios" | "desktop", Some("enabled")) => {
                    lab.set(&format!("{section}.enabled"), json!(false))
                }
                ("web", Some("devices")) => lab.set("web.devices", json!(0)),
                _ => {}
            }
        }
        lab
    }

    pub(crate) fn with(self, key: &str, value: Value) -> Self {
        self.set(key, value);
        self
    }

    /// Puts a dotted key in `config.toml`. Null takes it out.
    pub(crate) fn set(&self, key: &str, value: Value) {
        let mut settings = self.settings.lock();
        settings.insert(key.to_owned(), value);
        settings.retain(|_, value| !value.is_null());
        self.write(
            "home/config.toml",
            &String::from_iter(settings.iter().map(|(key, value)| format!("{key} = {value}\n"))),
        );
    }

    /// A path in the working folder. The home is `home` there.
    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, content: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    pub(crate) fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    /// Every file under a folder, by its path in the working folder.
    pub(crate) fn files(&self, folder: &str) -> BTreeMap<String, Vec<u8>> {
        let mut files = BTreeMap::new();
        for entry in fs::read_dir(self.path(folder)).into_iter().flatten().flatten() {
            let name = Path::new(folder).join(entry.file_name()).display().to_string();
            files.extend(self.files(&name));
            files.extend(fs::read(entry.path()).ok().map(|content| (name, content)));
        }
        files
    }

    /// `tapproof` with these arguments, for a test that must adjust it before [`Running::start`].
    pub(crate) fn command(&self, arguments: &[&str]) -> Command {
        self.command_of(Path::new(env!("CARGO_BIN_EXE_tapproof")), arguments)
    }

    pub(crate) fn command_of(&self, program: &Path, arguments: &[&str]) -> Command {
        let mut command = Command::new(program);
        for (name, _) in std::env::vars_os() {
            // No test may come by a real model's key or server.
            if ["TAPPROOF_", "ANTHROPIC_", "OPENAI_", "LLM_"].iter().any(|own| name.to_string_lossy().starts_with(own))
            {
                command.env_remove(name);
            }
        }
        command.env_remove("RUST_LOG").env_remove("CLICOLOR_FORCE").env("TAPPROOF_HOME", self.path("home"));
        command.args(arguments).current_dir(self.root.path());
        command
    }

    pub(crate) fn start(&self, arguments: &[&str]) -> Running {
        Running::start(&mut self.command(arguments))
    }

    pub(crate) fn run(&self, arguments: &[&str]) -> Finished {
        self.start(arguments).finish()
    }

    /// The document of a command that must succeed.
    #[track_caller]
    pub(crate) fn json(&self, arguments: &[&str]) -> Value {
        self.run(&[arguments, &["--json"]].concat()).exits(0).json()
    }

    /// Newest first.
    pub(crate) fn tasks(&self) -> Vec<Value> {
        items(&self.json(&["tasks", "--limit", "1000"])["tasks"]).to_vec()
    }

    /// The id of the first task to have this status.
    pub(crate) fn await_task(&self, status: &str) -> String {
        let found = || self.tasks().into_iter().find(|task| task["status"] == status);
        text(&eventually(&format!("a task is {status}"), found)["task_id"]).to_owned()
    }

    /// The process of the daemon that runs now, or ran last.
    pub(crate) fn daemon(&self) -> Option<u32> {
        fs::read_to_string(self.path("home/daemon.lock")).ok()?.trim().parse().ok()
    }

    /// With the daemon frozen, so that no cancel is confirmed, a command with `--json` must still leave and say why.
    #[track_caller]
    pub(crate) fn interrupt_twice(&self, mut command: Running) {
        let daemon = self.daemon().unwrap();
        signal(daemon, Signal::STOP);
        signal(command.pid(), Signal::INT);
        command.await_text("Interrupt again");
        signal(command.pid(), Signal::INT);
        let left = command.finish();
        signal(daemon, Signal::CONT);
        assert_eq!(left.exits(5).json()["error"]["code"], "cancelled");
    }

    /// What one of this machine's mock phones says was done to it: `launch_app`, `tap home.settings`.
    pub(crate) fn acts(&self, device: &str) -> Vec<String> {
        let record = fs::read_to_string(self.path(&format!("records/{device}.jsonl"))).unwrap_or_default();
        let describe = |line: &str| {
            let act: Value = serde_json::from_str(line).unwrap();
            Vec::from_iter([&act["step"]].into_iter().chain(items(&act["hits"])).map(text)).join(" ")
        };
        record.lines().map(describe).collect()
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        if self.path("home/daemon.lock").exists() {
            let _ = self.command(&["stop"]).output();
        }
    }
}

/// A plan for the mock's demo app: it is launched, and then these steps must lead to this text.
pub(crate) fn plan(steps: &[&str], shows: &str) -> String {
    let steps = String::from_iter(steps.iter().map(|step| format!("  - {step}\n")));
    format!(
        "platform: mock\napp_id: dev.tapproof.demo\nstable_ms: 0\nsteps:\n  - launch_app\n{steps}\
         success_criteria:\n  - text_present: {shows}\n"
    )
}

/// A plan that is verified.
pub(crate) fn passing() -> String {
    plan(&["tap: {id: home.settings}"], "Dark mode")
}

/// A plan that fails at once, on its second step.
pub(crate) fn failing() -> String {
    plan(&["tap: {text: Setings, timeout_ms: 50}"], "Dark mode")
}

/// A plan that runs until it is cancelled.
pub(crate) fn endless() -> String {
    plan(&["wait: 280000", "tap: {id: home.settings}"], "Dark mode")
}

/// The path of one of the manual's examples.
pub(crate) fn example(name: &str) -> String {
    format!("{}/../../docs/examples/{name}", env!("CARGO_MANIFEST_DIR"))
}

/// Where `scripts/test` puts the programs and apps that tests need.
pub(crate) fn tools() -> PathBuf {
    let default = || Path::new(env!("CARGO_MANIFEST_DIR")).join("../../target/tools");
    std::env::var_os("TAPPROOF_TOOLS").map_or_else(default, PathBuf::from)
}

/// A test's turn with a browser, until it is dropped.
pub(crate) struct BrowserTurn(());

/// Some pages move or change within a second, which more browsers on a small machine would not keep up with.
pub(crate) fn browser_turn() -> BrowserTurn {
    let mut free = FREE_TURNS.lock();
    TURN_ENDED.wait_while(&mut free, |free| *free == 0);
    *free -= 1;
    BrowserTurn(())
}

impl Drop for BrowserTurn {
    fn drop(&mut self) {
        *FREE_TURNS.lock() += 1;
        TURN_ENDED.notify_one();
    }
}

/// Looks until there is something to find.
#[track_caller]
pub(crate) fn eventually<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(started.elapsed() < TIMEOUT, "gave up waiting until {what}");
        std::thread::sleep((started.elapsed() / 10).clamp(Duration::from_millis(5), Duration::from_millis(250)));
    }
}

#[track_caller]
pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not a string"))
}

#[track_caller]
pub(crate) fn items(value: &Value) -> &[Value] {
    value.as_array().unwrap_or_else(|| panic!("{value} is not a list"))
}

const TIMEOUT: Duration = Duration::from_secs(120);
static FREE_TURNS: Mutex<u32> = Mutex::new(2);
static TURN_ENDED: Condvar = Condvar::new();
