//! The host's side of hdc: finding the program, starting its server, and talking to that server.
//!
//! Commands go to the server's socket, as the program itself would send them. That saves a process for each, and
//! keeps typed text off this host's command lines.

use std::{
    env, io,
    net::Ipv4Addr,
    path::{Path, PathBuf},
    time::Duration,
};

use tapproof_os::{child, child::RunError};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    process::Command,
    time::{sleep, timeout},
};

use crate::HarmonySettings;

#[derive(Clone, Debug)]
pub(crate) struct Hdc {
    pub program: PathBuf,
    pub port: u16,
}

/// One line of `list targets -v`.
#[derive(Debug, PartialEq)]
pub(crate) struct Target {
    /// A serial, or `ip:port`.
    pub key: String,
    /// `Connected`, `Unauthorized`, `Offline`, `Ready` or `Unknown`.
    pub state: String,
}

/// One connection to the server, which carries one command and its output.
pub(crate) struct Channel {
    stream: TcpStream,
    /// Part of a frame. It is kept here so that a read can be dropped and taken up again.
    unframed: Vec<u8>,
    pub output: Vec<u8>,
}

impl Hdc {
    pub(crate) fn find(settings: &HarmonySettings) -> Option<Self> {
        let program = match settings.hdc.as_str() {
            "" => child::find_program(
                ["hdc".into()].into_iter().chain(sdks().into_iter().flat_map(|sdk| programs_in(&sdk))),
            ),
            named => child::find_program([named]),
        }?;
        let from_env = || env::var(PORT_VARIABLE).ok()?.parse().ok();
        let port = Some(settings.server_port).filter(|&port| port != 0).or_else(from_env).unwrap_or(8710);
        Some(Self { program, port })
    }

    pub(crate) async fn targets(&self) -> io::Result<Vec<Target>> {
        let ask = async {
            let mut channel = self.connect("").await?;
            channel.send("list targets -v").await?;
            while channel.receive().await? {}
            Ok(parse_targets(&String::from_utf8_lossy(&channel.output)))
        };
        timeout(SERVER_TIMEOUT, ask).await?
    }

    /// Starts the server and waits until it answers.
    pub(crate) async fn start_server(&self) -> io::Result<Vec<Target>> {
        // The server is shared with DevEco Studio and every other user of hdc, so it is not ours to end. It stays in
        // the process group of the program that forked it, which must therefore not be a supervised one.
        let mut start = self.command();
        let mut starter = child::spawn_alone(start.arg("start").current_dir("/").process_group(0).kill_on_drop(true))?;
        let answered = async {
            starter.wait().await?;
            loop {
                match self.targets().await {
                    Err(error) if error.kind() == io::ErrorKind::ConnectionRefused => sleep(POLL).await,
                    listed => return listed,
                }
            }
        };
        timeout(SERVER_TIMEOUT, answered).await?
    }

    /// A channel to one phone, or with an empty key to the server itself.
    pub(crate) async fn connect(&self, key: &str) -> io::Result<Channel> {
        let greet = async {
            let stream = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port)).await?;
            stream.set_nodelay(true)?;
            let mut channel = Channel { stream, unframed: Vec::new(), output: Vec::new() };
            while channel.output.is_empty() && channel.receive().await? {}
            // The answer is the greeting itself, with the key in place of the channel's number. Where a server adds
            // its version, it so gets the one that it wants.
            let mut greeting = std::mem::take(&mut channel.output);
            let is_hdc = greeting.starts_with(b"OHOS HDC");
            let place = greeting.get_mut(12..44).filter(|_| is_hdc).ok_or_else(not_hdc)?;
            place.fill(0);
            let place = place.get_mut(..key.len()).ok_or_else(|| io::Error::other("the key is too long for hdc"))?;
            place.copy_from_slice(key.as_bytes());
            channel.write(&greeting).await?;
            Ok(channel)
        };
        timeout(SERVER_TIMEOUT, greet).await?
    }

    /// Runs the program, for what the server cannot do alone, and gives all that it said.
    pub(crate) async fn run(&self, arguments: &[&str], folder: &Path, deadline: Duration) -> Result<String, RunError> {
        let mut command = self.command();
        command.args(arguments).current_dir(folder);
        let output = child::run(command, deadline).await?;
        Ok(format!("{}{}", String::from_utf8_lossy(&output.stdout), output.stderr))
    }

    fn command(&self) -> Command {
        let mut command = child::command(&self.program);
        command.env(PORT_VARIABLE, self.port.to_string());
        command
    }
}

impl Target {
    pub(crate) fn is_connected(&self) -> bool {
        self.state == "Connected"
    }

    pub(crate) fn remedy(&self) -> &'static str {
        match self.state.as_str() {
            "Unauthorized" => {
                "unlock the phone and allow debugging; if it does not ask, run `hdc kill` and plug it in again"
            }
            _ => RECONNECT,
        }
    }
}

impl Channel {
    pub(crate) async fn send(&mut self, command: &str) -> io::Result<()> {
        self.write(&[command.as_bytes(), b"\0"].concat()).await
    }

    /// Adds what has arrived to `output`; false once the server has closed the channel. Safe to cancel.
    pub(crate) async fn receive(&mut self) -> io::Result<bool> {
        self.unframed.reserve(64 << 10);
        if self.stream.read_buf(&mut self.unframed).await? == 0 {
            return Ok(false);
        }
        while let Some((length, rest)) = self.unframed.split_first_chunk() {
            let length = u32::from_be_bytes(*length) as usize;
            if length > MOST_OUTPUT {
                return Err(not_hdc());
            }
            let Some(frame) = rest.get(..length) else { break };
            self.output.extend(frame);
            self.unframed.drain(..4 + length);
        }
        if self.output.len() > MOST_OUTPUT {
            return Err(io::Error::other(format!("it wrote more than {MOST_OUTPUT} bytes")));
        }
        Ok(true)
    }

    async fn write(&mut self, frame: &[u8]) -> io::Result<()> {
        let length = u32::try_from(frame.len()).map_err(io::Error::other)?;
        self.stream.write_all(&[&length.to_be_bytes(), frame].concat()).await
    }
}

fn not_hdc() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "what answers there is not hdc's server")
}

fn parse_targets(listing: &str) -> Vec<Target> {
    let target = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
        // Every serial port of the host is listed as a `UART` target, whatever is on it.
        [key, transport, state, ..] if matches!(transport, "USB" | "TCP") || state == "Connected" => {
            Some(Target { key: key.to_owned(), state: state.to_owned() })
        }
        _ => None,
    };
    listing.lines().filter_map(target).collect()
}

/// Where people keep the SDK or the command-line tools.
fn sdks() -> Vec<PathBuf> {
    let named = ["HDC_HOME", "DEVECO_SDK_HOME", "OHOS_SDK_HOME", "OHOS_BASE_SDK_HOME", "HOS_SDK_HOME"];
    let in_home = [
        "Applications/DevEco-Studio.app/Contents/sdk",
        "command-line-tools/sdk",
        "Library/OpenHarmony/Sdk",
        "Library/Huawei/Sdk",
        "OpenHarmony/Sdk",
    ];
    let mut sdks: Vec<PathBuf> = named.into_iter().filter_map(env::var_os).map(PathBuf::from).collect();
    sdks.extend(["/Applications/DevEco-Studio.app/Contents/sdk", "/opt/command-line-tools/sdk"].map(PathBuf::from));
    sdks.extend(env::home_dir().into_iter().flat_map(|home| in_home.map(|sdk| home.join(sdk))));
    sdks.retain(|sdk| sdk.is_absolute());
    sdks
}

/// An SDK has a folder for each version, named `default` or by its number. The newest comes first.
fn programs_in(sdk: &Path) -> Vec<PathBuf> {
    let mut versions: Vec<PathBuf> = sdk.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    versions.sort_by_key(|version| std::cmp::Reverse((version.as_os_str().len(), version.clone())));
    let places = ["hdc", "toolchains/hdc", "openharmony/toolchains/hdc"];
    [sdk.to_owned()].into_iter().chain(versions).flat_map(|folder| places.map(|place| folder.join(place))).collect()
}

pub(crate) const RECONNECT: &str =
    "plug the phone in again with USB debugging on; for one on the network, run `hdc tconn ADDRESS`";
pub(crate) const POLL: Duration = Duration::from_millis(100);
const PORT_VARIABLE: &str = "OHOS_HDC_SERVER_PORT";
const SERVER_TIMEOUT: Duration = Duration::from_secs(10);
const MOST_OUTPUT: usize = 64 << 20;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn phones_are_listed_and_the_hosts_serial_ports_are_not() {
        let listing = "/dev/ttyS0\t\tUART\tReady\tunknown...\nAB12\t\tUSB\tUnauthorized\tunknown...\r\n\
                       127.0.0.1:5555\t\tTCP\tConnected\tlocalhost\thdc\n";
        let found: Vec<_> = parse_targets(listing).into_iter().map(|it| (it.is_connected(), it.key)).collect();
        assert_eq!(found, [(false, "AB12".to_owned()), (true, "127.0.0.1:5555".to_owned())]);
        assert_eq!(parse_targets("[Empty]\r\n"), []);
    }

    #[test]
    fn the_newest_version_in_an_sdk_is_tried_first() {
        let sdk = tempfile::tempdir().unwrap();
        for version in ["9", "12"] {
            std::fs::create_dir(sdk.path().join(version)).unwrap();
        }
        let programs = programs_in(sdk.path());
        let place =
            |version: &str| programs.iter().position(|it| *it == sdk.path().join(version).join("toolchains/hdc"));
        assert!(place("12").unwrap() < place("9").unwrap());
    }
}
