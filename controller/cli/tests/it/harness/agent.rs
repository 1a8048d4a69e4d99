//! `tapproof-agent` as a process of its own, on a second [`Lab`], paired over loopback.

use std::{
    fs,
    net::{TcpListener, TcpStream, UdpSocket},
    path::{Path, PathBuf},
    process::Command,
    sync::{
        LazyLock,
        atomic::{AtomicU32, Ordering},
    },
};

use super::{Lab, Running, eventually, items};

#[derive(Clone, Copy)]
pub(crate) enum Dialer {
    Node,
    Controller,
}

impl Lab {
    /// Runs `tapproof-agent` on this machine.
    pub(crate) fn agent(&self, arguments: &[&str]) -> Running {
        Running::start(&mut self.agent_command(arguments))
    }

    /// For a test that must adjust it before [`Running::start`].
    pub(crate) fn agent_command(&self, arguments: &[&str]) -> Command {
        self.command_of(&AGENT, arguments)
    }

    /// Starts an agent on `node` with these flags, such as `--platform mock`, and pairs it with this controller by one
    /// token. It returns once the node's devices are listed under `name`.
    pub(crate) fn pair(&self, node: &Lab, name: &str, dialer: Dialer, flags: &[&str]) -> Running {
        let agent = match dialer {
            Dialer::Node => node.agent(&[&["join", &self.invite(name, &[])], flags].concat()),
            Dialer::Controller => {
                let (agent, token) = node.listening_agent(flags);
                self.json(&["join", &token, "--name", name]);
                agent
            }
        };
        self.await_devices_of(name);
        agent
    }

    /// A token for a node to dial this controller with.
    pub(crate) fn invite(&self, name: &str, flags: &[&str]) -> String {
        let address = self.address.get_or_init(free_address);
        self.run(&[&["invite", "--name", name, "--addr", address], flags].concat()).exits(0).stdout.trim().to_owned()
    }

    /// An agent that listens, and a token for a controller to dial it with.
    pub(crate) fn listening_agent(&self, flags: &[&str]) -> (Running, String) {
        let address = self.address.get_or_init(free_address);
        let agent = self.agent(&[&["run", "--listen", address], flags].concat());
        eventually("the agent listens", || TcpStream::connect(address).ok());
        let invite = self.agent(&["invite", "--name", "controller", "--addr", address]).finish().exits(0);
        (agent, invite.stdout.trim().to_owned())
    }

    pub(crate) fn await_devices_of(&self, node: &str) {
        let listed = || items(&self.json(&["devices"])["devices"]).iter().any(|device| device["node"] == node);
        eventually(&format!("{node} lends a device"), || listed().then_some(()));
    }
}

/// A loopback port that is free for both UDP and TCP. It lies below those that the system hands out, so nothing takes
/// it by chance while a daemon restarts.
pub(crate) fn free_address() -> String {
    static TAKEN: AtomicU32 = AtomicU32::new(0);
    let next = || {
        let number = TAKEN.fetch_add(1, Ordering::Relaxed);
        format!("127.0.0.1:{}", 10_000 + (std::process::id().wrapping_mul(97) + number) % 20_000)
    };
    let is_free = |address: &String| UdpSocket::bind(address).is_ok() && TcpListener::bind(address).is_ok();
    std::iter::repeat_with(next).take(100).find(is_free).unwrap()
}

/// Cargo builds only this package's binary for these tests, so the agent is built here if it is missing or old.
static AGENT: LazyLock<PathBuf> = LazyLock::new(|| {
    let agent = Path::new(env!("CARGO_BIN_EXE_tapproof")).with_file_name("tapproof-agent");
    let workspace = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    if is_out_of_date(&agent) {
        let mut build = Command::new(env!("CARGO"));
        build.args(["build", "--quiet", "--package", "tapproof-agent"]).current_dir(workspace);
        build.args((!cfg!(debug_assertions)).then_some("--release"));
        assert!(build.status().unwrap().success(), "cannot build tapproof-agent");
    }
    agent
});

/// Goes by the list of sources that Cargo keeps beside a binary, so that files which tests leave behind do not count.
fn is_out_of_date(binary: &Path) -> bool {
    let changed = |path: &Path| path.metadata().ok()?.modified().ok();
    let (Some(built), Ok(list)) = (changed(binary), fs::read_to_string(binary.with_extension("d"))) else {
        return true;
    };
    list.split_whitespace().skip(1).any(|source| changed(Path::new(source)) > Some(built))
}
