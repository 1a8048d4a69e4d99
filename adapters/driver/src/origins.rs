//! Keeps what a node lends, its browser or its proxy, out of its host's own networks. The name is resolved here and
//! the very address that was checked is dialled, so a name that leads to a private address meets the same rule.

use std::{
    io,
    net::{IpAddr, Ipv6Addr, SocketAddr},
};

use tapproof_plan::policy::matches_pattern;
use tokio::net::{TcpStream, lookup_host};

#[derive(Debug, thiserror::Error)]
#[error("it is a private address")]
struct Denied;

/// With `private_origins`, a loopback or private address is reached only if it is one of them.
pub async fn dial(host: &str, port: u16, private_origins: Option<&[String]>) -> io::Result<TcpStream> {
    let host = host.trim_matches(['[', ']']);
    let name = if host.ends_with(".localhost") { "localhost" } else { host };
    let addresses: Vec<SocketAddr> = lookup_host((name, port)).await?.collect();
    let is_private = addresses.iter().any(|address| !is_public(address.ip()));
    if is_private && private_origins.is_some_and(|listed| !lists(listed, host, port)) {
        return Err(denial());
    }
    let stream = TcpStream::connect(&addresses[..]).await?;
    stream.set_nodelay(true).map(|()| stream)
}

/// The error for an origin that is not listed.
pub fn denial() -> io::Error {
    io::Error::new(io::ErrorKind::PermissionDenied, Denied)
}

pub fn is_denial(error: &io::Error) -> bool {
    error.get_ref().is_some_and(|cause| cause.is::<Denied>())
}

/// The header (RFC 9209) by which the proxy's refusal is told from a server's own 403.
pub const DENIAL_HEADER: (&str, &str) = ("proxy-status", "tapproof; error=destination_ip_prohibited");

/// A connection has no scheme, so either will do.
fn lists(private_origins: &[String], host: &str, port: u16) -> bool {
    let host = if host.contains(':') { format!("[{host}]") } else { host.to_owned() };
    let is_address = |host: &str| host.bytes().all(|byte| byte.is_ascii_digit() || b".*".contains(&byte));
    // `http://10.0.0.*` is about addresses, and does not list whoever names a host `10.0.0.example.com`.
    let applies = |pattern: &&String| {
        let listed = pattern.rsplit("://").next().and_then(|rest| rest.split([':', '/']).next()).unwrap_or_default();
        is_address(&host) || !(is_address(listed) && listed.contains('.'))
    };
    let mut origins = vec![format!("http://{host}:{port}"), format!("https://{host}:{port}")];
    origins.extend(
        [(80, "http"), (443, "https")]
            .iter()
            .filter(|usual| usual.0 == port)
            .map(|usual| format!("{}://{host}", usual.1)),
    );
    private_origins.iter().filter(applies).any(|pattern| origins.iter().any(|origin| matches_pattern(pattern, origin)))
}

fn is_public(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => !matches!(
            address.octets(),
            [0 | 10 | 127 | 224.., ..]
                | [100, 64..128, ..]
                | [169, 254, ..]
                | [172, 16..32, ..]
                | [192, 168, ..]
                | [192, 0, 0, _]
                | [198, 18..20, ..]
        ),
        IpAddr::V6(address) => match address.segments() {
            // NAT64 and 6to4 carry an IPv4 address.
            [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
                is_public(Ipv6Addr::new(0, 0, 0, 0, 0, 0xffff, high, low).into())
            }
            [first, ..] => (0x2000..0x4000).contains(&first),
        },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn private_addresses_are_known_in_every_spelling() {
        let private = "127.0.0.2 0.0.0.0 10.1.2.3 172.31.0.1 192.168.1.1 169.254.1.1 100.64.0.1 224.0.0.1 \
                       :: ::1 fe80::1 fd00::1 ::ffff:127.0.0.1 64:ff9b::a00:1 2002:c0a8:101::1";
        for address in private.split(' ') {
            assert!(!is_public(address.parse().unwrap()), "{address}");
        }
        for address in ["203.0.113.7", "172.32.0.1", "2001:db8::1"] {
            assert!(is_public(address.parse().unwrap()), "{address}");
        }
    }

    #[test]
    fn an_origin_is_listed_by_its_own_name_and_port() {
        let listed = ["http://127.0.0.1:8080", "https://*.lab.test", "http://10.0.0.*:*", "http://[::1]:*"];
        let listed = listed.map(str::to_owned);
        for (host, port) in [("127.0.0.1", 8080), ("shop.lab.test", 443), ("10.0.0.7", 80), ("::1", 3000)] {
            assert!(lists(&listed, host, port), "{host}:{port}");
        }
        for (host, port) in [("127.0.0.1", 8081), ("localhost", 8080), ("shop.lab.test", 22), ("10.0.0.evil.test", 80)]
        {
            assert!(!lists(&listed, host, port), "{host}:{port}");
        }
    }
}
