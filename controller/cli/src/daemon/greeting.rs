//! The first words on the daemon's socket. The daemon says what it is; the caller says what it wants of it.
//!
//! Any two versions must understand each other this far, so fields here are only ever added, with defaults.

use std::{io, sync::LazyLock, time::SystemTime};

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use tapproof_config::Settings;
use tapproof_os::socket::LocalStream;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};

#[derive(Serialize, Deserialize)]
pub(super) struct Greeting {
    pub(super) pid: u32,
    /// Whether the daemon was started by `serve`, in which case no other command replaces it.
    pub(super) foreground: bool,
    binary: Binary,
    /// The daemon's settings, without the flags of `serve`, which no caller has. Only the same binary is sure to read
    /// them.
    settings: Value,
}

#[derive(Clone, Serialize, Deserialize)]
struct Binary {
    version: String,
    path: String,
    /// The binary's size and modification time, which tell two builds of one version apart.
    stamp: Option<(u64, SystemTime)>,
}

/// A request is one byte, so that the daemon reads nothing of the calls that follow it.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub(super) enum Request {
    /// From here on the connection is the engine's.
    Use = b'u',
    /// Leave, unless there is a task or a lease. Answered with a [`StopReply`].
    StopIfIdle = b'g',
    /// Leave now. Answered with a [`StopReply`].
    Stop = b's',
}

/// A daemon that is leaving keeps the connection open until its process has ended.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct StopReply {
    pub(super) leaving: bool,
    pub(super) tasks: usize,
    pub(super) leases: usize,
}

impl Greeting {
    pub(super) fn new(settings: &Settings, foreground: bool) -> Self {
        Self { pid: std::process::id(), foreground, binary: OWN_BINARY.clone(), settings: json!(settings) }
    }

    pub(super) fn is_same_version(&self) -> bool {
        self.binary.version == OWN_BINARY.version
    }

    /// A line for each way in which the daemon is not what this process would have started.
    pub(super) fn differences(&self, ours: &Settings) -> Vec<String> {
        let Binary { version, path, stamp } = &self.binary;
        match Settings::deserialize(&self.settings) {
            Ok(theirs) if self.is_same_version() && *stamp == OWN_BINARY.stamp => {
                // Each `tapproof mcp` reads that section for itself, so clients that differ in it can share a daemon.
                theirs.differences(ours).into_iter().filter(|line| !line.starts_with("mcp.")).collect()
            }
            _ => vec![format!("it is another build of tapproof: version {version}, started from {path}")],
        }
    }
}

impl Request {
    pub(super) async fn send(self, stream: &mut LocalStream) -> io::Result<()> {
        stream.write_u8(self as u8).await
    }

    pub(super) async fn receive(stream: &mut LocalStream) -> io::Result<Self> {
        let byte = stream.read_u8().await?;
        let known = [Self::Use, Self::StopIfIdle, Self::Stop].into_iter().find(|&request| request as u8 == byte);
        known.ok_or_else(|| io::ErrorKind::InvalidData.into())
    }
}

pub(super) async fn send(stream: &mut LocalStream, message: &impl Serialize) -> io::Result<()> {
    stream.write_all(format!("{}\n", json!(message)).as_bytes()).await
}

/// The daemon says one line and then waits, so the buffer swallows nothing.
pub(super) async fn receive<T: DeserializeOwned>(stream: &mut LocalStream) -> io::Result<T> {
    let mut line = String::new();
    BufReader::new(stream.take(LONGEST_LINE)).read_line(&mut line).await?;
    Ok(serde_json::from_str(&line)?)
}

static OWN_BINARY: LazyLock<Binary> = LazyLock::new(|| {
    let path = std::env::current_exe().unwrap_or_default();
    let stamp = path.metadata().ok().and_then(|file| Some((file.len(), file.modified().ok()?)));
    Binary { version: env!("CARGO_PKG_VERSION").to_owned(), path: path.display().to_string(), stamp }
});

const LONGEST_LINE: u64 = 4 << 20;
