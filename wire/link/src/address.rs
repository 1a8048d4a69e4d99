//! The addresses that go into an invite. Finding them asks the kernel and sends no packet.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use tapproof_screen::text::quote;

use crate::{Cause, LinkError};

/// The name that a party announces unless it is given another: the first label of this host's name.
pub fn host_name() -> String {
    full_host_name().split('.').next().unwrap_or_default().to_owned()
}

fn full_host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

/// Where others can reach a listener that is bound to `bound`, likeliest first.
pub(crate) fn reachable_at(bound: SocketAddr) -> Vec<String> {
    if !bound.ip().is_unspecified() {
        return vec![bound.to_string()];
    }
    let interfaces = if_addrs::get_if_addrs().unwrap_or_default();
    let up = interfaces.iter().filter(|interface| interface.is_oper_up() || interface.is_p2p());
    advertise(bound, up.map(if_addrs::Interface::ip), &full_host_name())
}

fn advertise(bound: SocketAddr, own: impl Iterator<Item = IpAddr>, host: &str) -> Vec<String> {
    let is_usable = |ip: &IpAddr| match ip {
        IpAddr::V4(ip) => !ip.is_loopback() && !ip.is_link_local(),
        IpAddr::V6(ip) => bound.is_ipv6() && !ip.is_loopback() && !ip.is_unicast_link_local(),
    };
    let mut ips: Vec<_> = own.filter(is_usable).collect();
    if ips.is_empty() {
        return vec![SocketAddr::from((Ipv4Addr::LOCALHOST, bound.port())).to_string()];
    }
    ips.sort_by_key(IpAddr::is_ipv6);
    let numbers = ips.into_iter().take(MOST_ADVERTISED).map(|ip| SocketAddr::new(ip, bound.port()).to_string());
    // The name still leads here after DHCP has handed out another number.
    let name = is_host_name(host).then(|| format!("{host}:{}", bound.port()));
    numbers.chain(name).collect()
}

/// Reads an address that a person gave. One without a port gets the listener's.
pub(crate) fn complete(given: &str, listening: Option<SocketAddr>) -> Result<Vec<String>, LinkError> {
    let port = listening.map(|listening| listening.port());
    let with_port = match (given.trim_matches(['[', ']']).parse::<IpAddr>(), port) {
        (Ok(ip), Some(port)) => SocketAddr::new(ip, port).to_string(),
        (Err(_), Some(port)) if !given.contains(':') => format!("{given}:{port}"),
        _ => given.to_owned(),
    };
    let has_port = |port: &str| port.parse::<u16>().is_ok_and(|port| port != 0);
    match (with_port.parse::<SocketAddr>(), with_port.rsplit_once(':')) {
        (Ok(address), _) if address.port() != 0 => Ok(reachable_at(address)),
        (Err(_), Some((host, port))) if is_host_name(host) && has_port(port) => Ok(vec![with_port]),
        _ => Err(LinkError::new(Cause::BadInput, format!("{} is not an address: write HOST:PORT", quote(given)))),
    }
}

fn is_host_name(host: &str) -> bool {
    (1..=253).contains(&host.len()) && host.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte))
}

/// Each address makes the token about 30 characters longer.
const MOST_ADVERTISED: usize = 4;

#[cfg(test)]
mod tests {
    use super::*;

    fn advertised(bound: &str, own: &[&str]) -> Vec<String> {
        advertise(bound.parse().unwrap(), own.iter().map(|ip| ip.parse().unwrap()), "lab.local")
    }

    #[test]
    fn a_wildcard_becomes_the_addresses_that_others_can_use() {
        let own = ["127.0.0.1", "2001:db8::7", "fe80::1", "169.254.3.3", "192.0.2.7"];
        assert_eq!(advertised("0.0.0.0:9", &own), ["192.0.2.7:9", "lab.local:9"]);
        assert_eq!(advertised("[::]:9", &own), ["192.0.2.7:9", "[2001:db8::7]:9", "lab.local:9"]);
        assert_eq!(advertised("0.0.0.0:9", &["127.0.0.1"]), ["127.0.0.1:9"]);
    }

    #[test]
    fn a_given_address_borrows_the_listeners_port() {
        let listening = Some("0.0.0.0:9".parse().unwrap());
        for (given, stored) in [("lab", "lab:9"), ("lab:80", "lab:80"), ("::1", "[::1]:9"), ("[::1]:80", "[::1]:80")] {
            assert_eq!(complete(given, listening).unwrap(), [stored]);
        }
        for bad in ["lab", "", "lab:0", "lab:http", "https://lab:80", "127.0.0.1:0"] {
            assert!(complete(bad, None).unwrap_err().message.contains("HOST:PORT"), "{bad}");
        }
    }
}
