//! Sends a device's traffic to its listener in the node's proxy, and puts the device's setting back afterwards.
//! It knows nothing of what the proxy does with that traffic.

use std::net::{IpAddr, Ipv4Addr};

/// Where a device's listener must be, for the device to reach it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Approach {
    /// The address of this host to listen on.
    pub bind: IpAddr,
    /// The address that the device's connections come from. No other is to be served.
    pub peer: IpAddr,
}

impl Approach {
    pub(crate) const LOOPBACK: Self =
        Self { bind: IpAddr::V4(Ipv4Addr::LOCALHOST), peer: IpAddr::V4(Ipv4Addr::LOCALHOST) };
}
