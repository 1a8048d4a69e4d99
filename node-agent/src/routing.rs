//! Sends a device's traffic to its listener in the node's proxy, and puts the device's setting back afterwards.
//! It knows nothing of what the proxy does with that traffic.
//!
//! `journal` has what is changed, `change` makes and undoes one change, and `keeper` undoes those that no task will.

mod change;
mod iphone;
mod journal;
mod keeper;
mod lan;
#[cfg(test)]
mod tests;

use std::{
    net::{IpAddr, Ipv4Addr, SocketAddr},
    time::Duration,
};

use serde::Deserialize;
use tapproof_types::error::{Code, Error};

pub(crate) use self::{
    change::Change,
    iphone::IPhone,
    journal::Journal,
    keeper::{check, obey, restore_all, tend},
};

/// The `[node.device_proxy]` table of the settings.
#[derive(Clone, Debug, Deserialize)]
pub struct RoutingSettings {
    pub device_port: u16,
    pub lan_address: String,
    pub simulators: bool,
    pub no_own_proxy: Vec<String>,
    pub by_hand: Vec<String>,
    #[serde(with = "humantime_serde")]
    pub keep: Duration,
    #[serde(with = "humantime_serde")]
    pub proof_timeout: Duration,
    #[serde(with = "humantime_serde")]
    pub restore_timeout: Duration,
}

/// Any free port of this host's loopback.
pub(crate) const LOOPBACK: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 0);

/// Not the app's fault, so the task is inconclusive; nor the driver's, which stays open.
fn failed(message: String) -> Error {
    Error::new(Code::EvidenceUnavailable, message)
}
