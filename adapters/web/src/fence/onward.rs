//! Going on through another proxy: the node's own, or the one that the host's environment names.

use std::io;

use hyper_util::client::proxy::matcher::Matcher;
use tapproof_driver::{origins, route::Listener};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};

use super::{Place, Stream};

/// What `https_proxy`, `http_proxy`, `all_proxy` and `no_proxy` say. As in Chromium, loopback is always reached
/// directly, and a password in one of them is not used.
pub(super) struct HostProxies(pub(super) Matcher);

impl HostProxies {
    pub(super) fn may_take(&self, place: &Place) -> bool {
        self.find("http", place).or_else(|| self.find("https", place)).is_some()
    }

    /// Only the browser's first bytes tell which scheme the connection is for, so it must think it open already.
    pub(super) async fn connect(&self, browser: &mut Stream, place: &Place) -> io::Result<Stream> {
        let is_tls = *browser.fill_buf().await?.first().ok_or(io::ErrorKind::UnexpectedEof)? == TLS_HANDSHAKE;
        let Some((scheme, proxy)) = self.find(if is_tls { "https" } else { "http" }, place) else {
            return place.dial(None).await;
        };
        let mut server = proxy.dial(None).await?;
        match scheme.as_str() {
            "socks5" | "socks5h" => socks(&mut server, place).await?,
            "http" if is_tls => tunnel(&mut server, place, "").await?,
            "http" => plain_request(browser, &mut server, place).await?,
            _ => return Err(io::Error::other(format!("the host's proxy is {scheme}, and not http or socks5"))),
        }
        Ok(server)
    }

    fn find(&self, scheme: &str, place: &Place) -> Option<(String, Place)> {
        let is_loopback = format!(".{}", place.host).ends_with(".localhost")
            || place.host.parse().is_ok_and(|address: std::net::IpAddr| address.is_loopback());
        let proxy = self.0.intercept(&format!("{scheme}://{place}").parse().ok()?).filter(|_| !is_loopback)?;
        let (scheme, host) = (proxy.uri().scheme_str()?, proxy.uri().host()?);
        let port = proxy.uri().port_u16().unwrap_or(if scheme == "http" { 80 } else { 1080 });
        Some((scheme.to_owned(), Place { host: host.trim_matches(['[', ']']).to_owned(), port }))
    }
}

/// With the listener's credentials if the connection is the browser's. A lent node's proxy keeps to its owner's list
/// by itself.
pub(super) async fn through_listener(listener: &Listener, place: &Place, is_browser: bool) -> io::Result<Stream> {
    let mut server = BufReader::new(tokio::net::TcpStream::connect(listener.address).await?);
    server.get_ref().set_nodelay(true)?;
    let header = if is_browser { format!("proxy-authorization: {}\r\n", listener.credentials) } else { String::new() };
    tunnel(&mut server, place, &header).await.map(|()| server)
}

async fn tunnel(proxy: &mut Stream, place: &Place, headers: &str) -> io::Result<()> {
    proxy.write_all(format!("CONNECT {place} HTTP/1.1\r\nhost: {place}\r\n{headers}\r\n").as_bytes()).await?;
    let head = String::from_utf8_lossy(&head(proxy).await?.concat()).into_owned();
    match head.split(' ').nth(1).unwrap_or("nothing") {
        "200" => Ok(()),
        _ if head.contains(origins::DENIAL_HEADER.1) => Err(origins::denial()),
        status => Err(io::Error::other(format!("the proxy answered {status}"))),
    }
}

/// Most proxies open tunnels only to port 443, so plain HTTP is asked for by its whole URL. Only a connection's first
/// request is rewritten, so it is made the last too.
async fn plain_request(browser: &mut Stream, proxy: &mut Stream, place: &Place) -> io::Result<()> {
    let mut lines = head(browser).await?;
    let is = |line: &[u8], name: &str| line.to_ascii_lowercase().starts_with(name.as_bytes());
    if lines.iter().any(|line| is(line, "upgrade:")) {
        tunnel(proxy, place, "").await?;
    } else if let Some(path) = lines.first().and_then(|line| line.iter().position(|&byte| byte == b'/')) {
        lines[0].splice(path..path, format!("http://{place}").into_bytes());
        lines.retain(|line| !is(line, "connection:"));
        lines.insert(1, b"Connection: close\r\n".to_vec());
    }
    proxy.write_all(&lines.concat()).await
}

async fn socks(proxy: &mut Stream, Place { host, port }: &Place) -> io::Result<()> {
    let (mut greeting, mut reply) = ([0; 2], [0; 4]);
    proxy.write_all(&[5, 1, 0]).await?;
    proxy.read_exact(&mut greeting).await?;
    let length = u8::try_from(host.len()).map_err(io::Error::other)?;
    proxy.write_all(&[&[5, 1, 0, 3, length], host.as_bytes(), &port.to_be_bytes()].concat()).await?;
    proxy.read_exact(&mut reply).await?;
    let address = match (greeting, reply) {
        ([5, 0], [5, 0, _, 1]) => 4,
        ([5, 0], [5, 0, _, 3]) => proxy.read_u8().await?.into(),
        ([5, 0], [5, 0, _, 4]) => 16,
        _ => return Err(io::Error::other("the host's SOCKS proxy refused")),
    };
    proxy.read_exact(&mut vec![0; address + size_of::<u16>()]).await.map(drop)
}

/// The lines of a request or response, up to and with the empty one.
async fn head(stream: &mut Stream) -> io::Result<Vec<Vec<u8>>> {
    let (mut lines, mut stream) = (Vec::new(), stream.take(LONGEST_HEAD));
    loop {
        let mut line = Vec::new();
        let length = stream.read_until(b'\n', &mut line).await?;
        lines.push(line);
        if length <= "\r\n".len() {
            return Ok(lines);
        }
    }
}

const TLS_HANDSHAKE: u8 = 0x16;
const LONGEST_HEAD: u64 = 4 << 20;
