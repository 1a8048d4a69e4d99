//! How a device's traffic is sent to the node's proxy.
//!
//! A platform only reads and writes its setting. Saving the old value first, checking, rolling back and restoring
//! after a crash are written once, in the node.

use std::{
    collections::BTreeMap,
    fmt,
    net::{IpAddr, SocketAddr},
};

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use tapproof_os::process::Process;
use tapproof_screen::text::printable;
use tapproof_types::{
    error::{Code, Error},
    url_password::hide_passwords,
};

use crate::unsupported;

/// How one device's proxy is set.
pub enum ProxyAccess {
    /// By [`Driver::use_proxy`](crate::Driver::use_proxy). The setting ends with the driver, so nothing is saved.
    Driver,
    /// By commands, which need no open driver. The setting outlasts this process.
    Commands(Box<dyn ProxySettings>),
    /// Only through the Settings app of iOS, as a person would.
    SettingsApp,
}

/// The proxy's listener for one device.
#[derive(Clone, PartialEq)]
pub struct Listener {
    pub address: SocketAddr,
    /// The certificate of the node's CA, as PEM.
    pub certificate: String,
    /// The `Proxy-Authorization` by which the device's requests are told from those of other programs.
    pub credentials: String,
}

/// The program on this host that a device's connections come from, or from whose children they come.
#[derive(Clone, Debug, PartialEq)]
pub struct Carrier {
    pub program: &'static str,
    /// What its command holds, where each device has such a program of its own.
    pub mentions: Option<String>,
}

/// One device's lasting proxy setting. Any call may be repeated, and may follow one that was cut short.
#[async_trait]
pub trait ProxySettings: Send {
    fn reach(&self) -> Reach;

    /// For a device that is not on the [LAN](Reach::Lan), and so has no address of its own.
    fn carrier(&self) -> Option<Carrier> {
        None
    }

    /// How a person sets it to this proxy, or switches it off.
    fn by_hand(&self, proxy: Option<SocketAddr>) -> String;

    /// Changes nothing.
    async fn read(&mut self) -> Result<Snapshot, Error>;

    /// The device's own address on its network, if the last [`read`](Self::read) showed it.
    fn address(&self) -> Option<IpAddr> {
        None
    }

    /// Returns once the device has taken it up.
    async fn set(&mut self, proxy: SocketAddr) -> Result<(), Error>;

    /// Switches `ours` off, and puts back the rest of what [`read`](Self::read) gave before it was set.
    async fn restore(&mut self, saved: &Snapshot, ours: SocketAddr) -> Result<(), Error>;

    async fn open_tunnel(&mut self, _tunnel: Tunnel) -> Result<(), Error> {
        Err(unsupported("this device has no reverse tunnel"))
    }

    /// Succeeds when it is not open, and leaves any other tunnel from that port alone.
    async fn close_tunnel(&mut self, _tunnel: Tunnel) -> Result<(), Error> {
        Ok(())
    }

    /// Has the device send a request for `url` to this address. One that can only open a URL does so, and goes by its
    /// own setting. Nothing but the request's arrival shows that it worked.
    async fn knock(&mut self, _to: SocketAddr, _url: &str) -> Result<(), Error> {
        Err(unsupported("this device cannot be made to send a request"))
    }

    /// Has the device trust a CA, given as PEM, where that takes no person.
    async fn trust(&mut self, _certificate: &str) -> Result<(), Error> {
        Ok(())
    }

    /// Ends a run of calls. If they took over the screen, it is given back.
    async fn leave(&mut self) {}
}

/// The way from a device to this host.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reach {
    /// Its loopback, by a reverse tunnel that ends when it is unplugged.
    Tunnel,
    /// It shares this host's network and this host's setting, as a simulator does.
    Host,
    /// One of this host's addresses on the local network.
    Lan,
}

/// From a port of the device's loopback to one of this host's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tunnel {
    pub device_port: u16,
    pub host_port: u16,
}

/// A device's proxy setting at one moment.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Snapshot {
    pub setting: Setting,
    /// The network that it belongs to, where each has its own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub network: Option<String>,
    /// Whatever else the platform needs in order to put it back exactly.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub raw: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Setting {
    Off,
    /// `HOST:PORT`, or several with `, ` between them.
    Manual(String),
    /// The URL of a script, if one is shown.
    Automatic(String),
    /// The platform does not tell.
    Unknown,
}

impl Carrier {
    pub fn is(&self, process: &Process) -> bool {
        process.runs(self.program) && self.mentions.as_ref().is_none_or(|text| process.command.contains(text))
    }
}

impl Tunnel {
    /// The error for a device that would not open it.
    pub fn refused(self, said: &str) -> Error {
        Error::new(
            Code::ActionFailed,
            format!("no tunnel could be opened from the device's port {}: {said}", self.device_port),
        )
        .hint("if something else has that port, set `node.device_proxy.device_port`")
    }
}

impl Setting {
    pub fn is(&self, proxy: SocketAddr) -> bool {
        *self == Self::Manual(proxy.to_string())
    }

    /// Whether this `HOST:PORT` is among the proxies that it names.
    pub fn names(&self, proxy: &str) -> bool {
        matches!(self, Self::Manual(all) if all.split(", ").any(|one| one == proxy))
    }
}

impl From<Setting> for Snapshot {
    fn from(setting: Setting) -> Self {
        Self { setting, network: None, raw: BTreeMap::new() }
    }
}

impl fmt::Display for Setting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Off => write!(f, "no proxy"),
            Self::Manual(address) => write!(f, "the proxy {}", printable(&hide_passwords(address))),
            Self::Automatic(url) if url.is_empty() => write!(f, "an automatic proxy"),
            Self::Automatic(url) => write!(f, "the automatic proxy {}", printable(&hide_passwords(url))),
            Self::Unknown => write!(f, "an unknown setting"),
        }
    }
}
