//! How a device's traffic is sent to the node's proxy.
//!
//! A platform only reads and writes its setting. Saving the old value first, checking, rolling back and restoring
//! after a crash are written once, in the node.

use std::{collections::BTreeMap, fmt, net::SocketAddr};

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use tapproof_model::{error::Error, text::printable};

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
#[derive(Clone, Debug, PartialEq)]
pub struct Listener {
    pub address: SocketAddr,
    /// The certificate of the node's CA, as PEM.
    pub certificate: String,
}

/// One device's lasting proxy setting. Any call may be repeated, and may follow one that was cut short.
#[async_trait]
pub trait ProxySettings: Send {
    fn reach(&self) -> Reach;

    /// The steps by which a person reaches the setting.
    fn by_hand(&self) -> String;

    /// Changes nothing.
    async fn read(&mut self) -> Result<Snapshot, Error>;

    /// Returns once the device has taken it up.
    async fn set(&mut self, proxy: SocketAddr) -> Result<(), Error>;

    /// Puts back what [`read`](Self::read) gave, or no proxy if that was [`Setting::Unknown`].
    async fn restore(&mut self, saved: &Snapshot) -> Result<(), Error>;

    /// Leads this port of the device's loopback to the same port of this host's.
    async fn open_tunnel(&mut self, _port: u16) -> Result<(), Error> {
        Err(unsupported("this device has no reverse tunnel"))
    }

    /// Succeeds when there is none.
    async fn close_tunnel(&mut self, _port: u16) -> Result<(), Error> {
        Ok(())
    }

    /// Has the device ask for `http://ADDRESS/PATH`. Only the request's arrival shows that it worked.
    async fn knock(&mut self, _address: SocketAddr, _path: &str) -> Result<(), Error> {
        Err(unsupported("this device cannot be made to send a request"))
    }

    /// Has the device trust a CA, given as PEM, where that takes no person.
    async fn trust(&mut self, _certificate: &str) -> Result<(), Error> {
        Ok(())
    }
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
    /// `HOST:PORT`
    Manual(String),
    /// The URL of a script, if one is shown.
    Automatic(String),
    /// The platform does not tell.
    Unknown,
}

impl Setting {
    pub fn is(&self, proxy: SocketAddr) -> bool {
        *self == Self::Manual(proxy.to_string())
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
            Self::Manual(address) => write!(f, "the proxy {}", printable(address)),
            Self::Automatic(url) if url.is_empty() => write!(f, "an automatic proxy"),
            Self::Automatic(url) => write!(f, "the automatic proxy {}", printable(url)),
            Self::Unknown => write!(f, "an unknown setting"),
        }
    }
}
