//! What the operator asks for, checked before anything is made, and what it costs.

use std::{fmt, net::Ipv4Addr, str::FromStr, time::Duration};

use tapproof_screen::text::quote;
use tapproof_types::error::Error;
use url::Url;

use super::aws::{bad, refused};
use crate::http;

pub struct Order {
    pub allowed: Allowed,
    pub machine: Machine,
    pub idle: Idle,
    /// An AMI's id, or the SSM parameter that holds one.
    pub image: String,
}

/// NVIDIA's driver on Ubuntu 24.04, kept up to date by AWS in every region.
pub const DEFAULT_IMAGE: &str =
    "/aws/service/deeplearning/ami/x86_64/base-oss-nvidia-driver-gpu-ubuntu-24.04/latest/ami-id";
pub const ADDRESS_SERVICE: &str = "https://checkip.amazonaws.com";

/// A public IPv4 address, or a block of at most 256.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Allowed(Ipv4Addr, u8);

/// An instance type whose price is known.
#[derive(Clone, Copy, Debug)]
pub struct Machine {
    pub name: &'static str,
    dollars_an_hour: f64,
}

/// How long the server waits for a screenshot before it stops. Its set-up must fit in that time.
#[derive(Clone, Copy, Debug)]
pub struct Idle {
    pub minutes: u64,
}

impl Allowed {
    /// The address from which `service` sees this machine.
    pub async fn look_up(service: &str) -> Result<Self, Error> {
        let failed = |why: String| refused(format!("{service} did not tell this machine's address: {why}"));
        let url = Url::parse(service).map_err(|error| failed(error.to_string()))?;
        let client = http::client(&url, None, Duration::from_secs(15)).map_err(failed)?;
        let (_, body) = http::fetch(client.get(url)).await.map_err(failed)?;
        let seen: Ipv4Addr =
            String::from_utf8_lossy(&body).trim().parse().map_err(|_| failed("it gave no IPv4 address".into()))?;
        seen.to_string().parse().map_err(|error: Error| failed(error.message))
    }
}

impl FromStr for Allowed {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let (address, bits) = text.trim().split_once('/').unwrap_or((text.trim(), "32"));
        let (Ok(address), Ok(bits @ ..=32)) = (address.parse::<Ipv4Addr>(), bits.parse::<u8>()) else {
            return Err(bad(format!(
                "{} is not an IPv4 address such as 203.0.113.7, nor a block of them",
                quote(text)
            )));
        };
        if bits < 24 {
            return Err(bad("the server asks for no password, so it admits no block wider than /24"));
        }
        if address.is_private() || address.is_loopback() || address.is_link_local() || address.is_unspecified() {
            return Err(bad(format!("{address} is not a public address, so AWS would never see it")));
        }
        Ok(Self(Ipv4Addr::from_bits(address.to_bits() & (u32::MAX << (32 - bits))), bits))
    }
}

impl fmt::Display for Allowed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.0, self.1)
    }
}

impl Machine {
    pub fn cost(self) -> String {
        let hourly = self.dollars_an_hour;
        format!(
            "about ${hourly:.2} an hour while it runs, and ${STANDING:.0} a month for its disk and address until \
             `tapproof vision stop` (prices of us-east-1; other regions cost more)"
        )
    }
}

impl FromStr for Machine {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let known = MACHINES.into_iter().find(|(name, _)| name.eq_ignore_ascii_case(text.trim()));
        let unknown = || bad(format!("the choices are {}", MACHINES.map(|(name, _)| name).join(", ")));
        known.map(|(name, dollars_an_hour)| Self { name, dollars_an_hour }).ok_or_else(unknown)
    }
}

impl FromStr for Idle {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let minutes = humantime_serde::re::humantime::parse_duration(text).map(|idle| idle.as_secs() / 60);
        let minutes = minutes.ok().filter(|minutes| (20..=720).contains(minutes));
        minutes.map(|minutes| Self { minutes }).ok_or_else(|| bad("it should be a duration from 20m to 12h"))
    }
}

const MACHINES: [(&str, f64); 3] = [("g6.xlarge", 0.805), ("g5.xlarge", 1.006), ("g4dn.xlarge", 0.526)];
/// 128 GB of gp3 at $0.08, an IPv4 address at $0.005 an hour, and an alarm at $0.10.
const STANDING: f64 = 128.0 * 0.08 + 730.0 * 0.005 + 0.10;
