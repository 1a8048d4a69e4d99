//! Where a daemon that is not yet listening must start to, for an invite to be of any use.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};

use tapproof_client::Client;
use tapproof_link::{Keyring, Role};
use tapproof_types::error::Error;

use super::DaemonSettings;
use crate::context::Context;

/// `dialled` are the invite's addresses. One that left its port to the system gets the real one.
pub(crate) async fn listen_for_invite(context: &Context, client: &Client, dialled: &mut [String]) -> Result<(), Error> {
    if client.status().await?.listening.is_some() {
        return Ok(());
    }
    let last = Keyring::open(context.home.controller(), Role::Controller)?.last_listening();
    let usual = last.unwrap_or(DaemonSettings::of(context)?.invite_address);
    let wanted = bind_address(dialled, usual, |ip| UdpSocket::bind((ip, 0)).is_ok());
    let bound = client.listen(&wanted.to_string()).await.map_err(|error| {
        error.hint("choose another port with --addr HOST:PORT, or run `tapproof serve --listen ADDR`")
    })?;
    let port = bound.rsplit_once(':').map_or("0", |(_, port)| port);
    for address in dialled {
        if let Some(host) = address.strip_suffix(":0") {
            *address = format!("{host}:{port}");
        }
    }
    Ok(())
}

/// The one address that is dialled, if it is this machine's own. A name, a router's address or a choice of several
/// could arrive on any interface.
fn bind_address(dialled: &[String], usual: SocketAddr, is_own: impl Fn(IpAddr) -> bool) -> SocketAddr {
    let Some(first) = dialled.first() else { return usual };
    let split = first.rsplit_once(':').filter(|_| first.parse::<Ipv6Addr>().is_err());
    let split = split.and_then(|(host, port)| Some((host, port.parse().ok()?)));
    let (host, port) = split.unwrap_or((first, usual.port()));
    let ip = match host.trim_matches(['[', ']']) {
        "localhost" => Some(Ipv4Addr::LOCALHOST.into()),
        host => host.parse::<IpAddr>().ok(),
    };
    let any =
        if ip.is_some_and(|ip| ip.is_ipv6()) { Ipv6Addr::UNSPECIFIED.into() } else { Ipv4Addr::UNSPECIFIED.into() };
    SocketAddr::new(ip.filter(|&ip| dialled.len() == 1 && is_own(ip)).unwrap_or(any), port)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_listens_no_more_widely_than_the_invite_needs() {
        for (dialled, bound) in [
            (&[][..], "0.0.0.0:7443"),
            (&["127.0.0.1:9"], "127.0.0.1:9"),
            (&["localhost"], "127.0.0.1:7443"),
            (&["::1"], "[::1]:7443"),
            (&["[::1]:9"], "[::1]:9"),
            (&["lab.example:9"], "0.0.0.0:9"),
            (&["192.0.2.7:9"], "0.0.0.0:9"),
            (&["127.0.0.1:9", "lab.example:9"], "0.0.0.0:9"),
        ] {
            let dialled = Vec::from_iter(dialled.iter().map(ToString::to_string));
            let usual = "0.0.0.0:7443".parse().unwrap();
            assert_eq!(bind_address(&dialled, usual, |ip| ip.is_loopback()).to_string(), bound);
        }
    }
}
