//! Keeps a lent browser out of its host's own networks. Every connection goes through this SOCKS5 proxy, which
//! resolves the name itself and dials the very address that it checked, so redirects, WebSockets, workers and
//! names that resolve to private addresses all meet the same rule.

use std::{
    io,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use tapproof_model::{
    error::{Code, Error},
    policy::matches_pattern,
};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream, lookup_host},
    task::JoinSet,
    time::{sleep, timeout},
};
use tokio_util::task::AbortOnDropHandle;

pub(crate) struct Fence {
    pub(crate) address: SocketAddr,
    rules: Arc<Rules>,
    _server: AbortOnDropHandle<()>,
}

struct Rules {
    private_origins: Vec<String>,
    last_denied: Mutex<Option<String>>,
}

impl Fence {
    pub(crate) async fn start(private_origins: Vec<String>) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let rules = Arc::new(Rules { private_origins, last_denied: Mutex::default() });
        let address = listener.local_addr()?;
        Ok(Self { address, _server: AbortOnDropHandle::new(tokio::spawn(serve(listener, Arc::clone(&rules)))), rules })
    }

    /// The latest refusal since the last call.
    pub(crate) fn take_denial(&self) -> Option<Error> {
        let place = self.rules.last_denied.lock().unwrap_or_else(PoisonError::into_inner).take()?;
        let error = Error::new(Code::PolicyDenied, format!("this browser is lent, and {place} is a private address"));
        Some(error.hint("the node's owner can list the origin in `web.private_origins`"))
    }
}

async fn serve(listener: TcpListener, rules: Arc<Rules>) {
    let mut connections = JoinSet::new();
    loop {
        let accepted = listener.accept().await;
        while connections.try_join_next().is_some() {}
        match accepted {
            Ok((client, _)) if connections.len() < MAX_CONNECTIONS => {
                drop(connections.spawn(relay(client, Arc::clone(&rules))))
            }
            Ok(_) => {}
            // Out of descriptors, most likely: asking again at once would spin.
            Err(_) => sleep(Duration::from_millis(100)).await,
        }
    }
}

async fn relay(mut client: TcpStream, rules: Arc<Rules>) -> io::Result<()> {
    let (host, port) = timeout(DEADLINE, destination(&mut client)).await??;
    let dialled = timeout(DEADLINE, rules.dial(&host, port)).await?;
    client.write_all(&[5, u8::from(dialled.is_err()), 0, 1, 0, 0, 0, 0, 0, 0]).await?;
    let mut server = dialled?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    tokio::io::copy_bidirectional(&mut client, &mut server).await.map(drop)
}

/// Chromium always asks to connect to a name, even where that is an address.
async fn destination(client: &mut TcpStream) -> io::Result<(String, u16)> {
    async fn counted(client: &mut TcpStream, start: &[u8]) -> io::Result<Vec<u8>> {
        let mut head = vec![0; start.len()];
        client.read_exact(&mut head).await?;
        if head != start {
            return Err(io::ErrorKind::InvalidData.into());
        }
        let mut bytes = vec![0; client.read_u8().await?.into()];
        client.read_exact(&mut bytes).await.map(|_| bytes)
    }
    counted(client, &[5]).await?;
    client.write_all(&[5, 0]).await?;
    let host = counted(client, &[5, 1, 0, 3]).await?;
    Ok((String::from_utf8_lossy(&host).trim_matches(['[', ']']).to_owned(), client.read_u16().await?))
}

impl Rules {
    async fn dial(&self, host: &str, port: u16) -> io::Result<TcpStream> {
        let name = if host.ends_with(".localhost") { "localhost" } else { host };
        let addresses: Vec<SocketAddr> = lookup_host((name, port)).await?.collect();
        if addresses.iter().any(|address| !is_public(address.ip())) && !self.lists(host, port) {
            *self.last_denied.lock().unwrap_or_else(PoisonError::into_inner) = Some(format!("{host}:{port}"));
            return Err(io::ErrorKind::PermissionDenied.into());
        }
        TcpStream::connect(&addresses[..]).await
    }

    /// A connection has no scheme, so either will do.
    fn lists(&self, host: &str, port: u16) -> bool {
        let host = if host.contains(':') { format!("[{host}]") } else { host.to_owned() };
        let is_address = |host: &str| host.bytes().all(|byte| byte.is_ascii_digit() || b".*".contains(&byte));
        // `http://10.0.0.*` is about addresses, and does not list whoever names a host `10.0.0.example.com`.
        let applies = |pattern: &&String| {
            let listed =
                pattern.rsplit("://").next().and_then(|rest| rest.split([':', '/']).next()).unwrap_or_default();
            is_address(&host) || !(is_address(listed) && listed.contains('.'))
        };
        let mut origins = vec![format!("http://{host}:{port}"), format!("https://{host}:{port}")];
        origins.extend(
            [(80, "http"), (443, "https")]
                .iter()
                .filter(|usual| usual.0 == port)
                .map(|usual| format!("{}://{host}", usual.1)),
        );
        self.private_origins
            .iter()
            .filter(applies)
            .any(|pattern| origins.iter().any(|origin| matches_pattern(pattern, origin)))
    }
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

const DEADLINE: Duration = Duration::from_secs(30);
const MAX_CONNECTIONS: usize = 512;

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
        let rules = Rules { private_origins: listed.map(str::to_owned).into(), last_denied: Mutex::default() };
        for (host, port) in [("127.0.0.1", 8080), ("shop.lab.test", 443), ("10.0.0.7", 80), ("::1", 3000)] {
            assert!(rules.lists(host, port), "{host}:{port}");
        }
        for (host, port) in [("127.0.0.1", 8081), ("localhost", 8080), ("shop.lab.test", 22), ("10.0.0.evil.test", 80)]
        {
            assert!(!rules.lists(host, port), "{host}:{port}");
        }
    }
}
