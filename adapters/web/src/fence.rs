//! The browser's one way out, a SOCKS5 proxy, through which redirects, WebSockets and workers all go alike. It keeps
//! a lent browser out of its host's own networks, and it can turn a running browser towards the node's proxy and back.

mod onward;
mod trusted;

use std::{
    fmt, io,
    net::{Ipv4Addr, SocketAddr},
    sync::{Arc, OnceLock},
    time::Duration,
};

use hyper_util::client::proxy::matcher::Matcher;
use parking_lot::Mutex;
use tapproof_driver::{origins, route::Listener};
use tapproof_os::process;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
    sync::watch,
    task::JoinSet,
    time::{sleep, timeout},
};
use tokio_util::task::AbortOnDropHandle;

use self::onward::HostProxies;
pub(crate) use self::trusted::Trusted;

pub(crate) struct Fence {
    pub(crate) address: SocketAddr,
    rules: Arc<Rules>,
    _server: AbortOnDropHandle<()>,
}

struct Rules {
    outside: Outside,
    proxy: watch::Sender<Option<Listener>>,
    /// Its process. Any program on the host can reach the fence, and only this one's requests are the device's.
    browser: OnceLock<u32>,
    trusted: OnceLock<Trusted>,
    last_failure: Mutex<Option<(Place, io::Error)>>,
}

/// How servers are reached while no task needs the node's proxy.
enum Outside {
    Lent { private_origins: Vec<String> },
    Own(Box<HostProxies>),
}

#[derive(Clone)]
pub(crate) struct Place {
    host: String,
    port: u16,
}

type Stream = BufReader<TcpStream>;

impl Fence {
    /// `private_origins` is for a browser that is lent.
    pub(crate) async fn start(private_origins: Option<Vec<String>>) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let outside = match private_origins {
            Some(private_origins) => Outside::Lent { private_origins },
            None => Outside::Own(Box::new(HostProxies(Matcher::from_env()))),
        };
        let (proxy, browser, trusted, last_failure) = Default::default();
        let (address, rules) =
            (listener.local_addr()?, Arc::new(Rules { outside, proxy, browser, trusted, last_failure }));
        Ok(Self { address, _server: AbortOnDropHandle::new(tokio::spawn(serve(listener, Arc::clone(&rules)))), rules })
    }

    pub(crate) fn belongs_to(&self, browser: u32) {
        self.rules.browser.get_or_init(|| browser);
    }

    pub(crate) fn trust(&self, trusted: Trusted) {
        self.rules.trusted.get_or_init(|| trusted);
    }

    /// Sends new connections through this proxy, and breaks those that go round it. With none, new ones go direct.
    pub(crate) fn lead_to(&self, proxy: Option<Listener>) {
        self.rules.proxy.send_replace(proxy);
    }

    /// The latest connection that could not be made since the last call. The browser learns only that one failed.
    pub(crate) fn take_failure(&self) -> Option<(Place, io::Error)> {
        self.rules.last_failure.lock().take()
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
    let place = timeout(DEADLINE, destination(&mut client)).await??;
    client.set_nodelay(true)?;
    let (mut client, mut news) = (BufReader::new(client), rules.proxy.subscribe());
    let proxy = news.borrow().clone();
    let carry = async {
        let mut server = rules.connect(&mut client, &place, proxy.as_ref()).await?;
        let is_direct = proxy.is_some() || !matches!(&rules.outside, Outside::Own(proxies) if proxies.may_take(&place));
        if let Some(trusted) = rules.trusted.get().filter(|trusted| is_direct && trusted.may_have(&place, proxy.is_some()))
            && client.fill_buf().await.ok()?.first() == Some(&TLS_HANDSHAKE)
            // Another program must not learn of the key.
            && rules.is_browser(client.get_ref()).await
        {
            match timeout(DEADLINE, trusted.check(&place, proxy.is_some(), server)).await.ok()? {
                Ok(mut server) => {
                    let mut client = trusted.acceptor.accept(&mut client).await.ok()?;
                    return tokio::io::copy_bidirectional(&mut client, &mut server).await.ok();
                }
                Err(_) => server = rules.dial(client.get_ref(), &place, proxy.as_ref()).await.ok()?,
            }
        }
        tokio::io::copy_bidirectional(&mut client, &mut server).await.ok()
    };
    let is_bypassed = async { news.wait_for(|now| now.is_some() && *now != proxy).await.is_ok() };
    tokio::select! {
        biased;
        _ = is_bypassed => Ok(()),
        _ = carry => Ok(()),
    }
}

/// Chromium always asks to connect to a name, even where that is an address.
async fn destination(client: &mut TcpStream) -> io::Result<Place> {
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
    // It goes into a request's head, where a space or a line break would end it.
    let host = String::from_utf8(host).ok().filter(|host| host.bytes().all(|byte| byte.is_ascii_graphic()));
    let host = host.ok_or(io::ErrorKind::InvalidData)?.trim_matches(['[', ']']).to_owned();
    Ok(Place { host, port: client.read_u16().await? })
}

impl Rules {
    /// Also tells the client how it went. A failure is noted first, so that it is known by the time a load fails.
    async fn connect(&self, client: &mut Stream, place: &Place, proxy: Option<&Listener>) -> Option<Stream> {
        let reply = |has_failed: bool| [5, u8::from(has_failed), 0, 1, 0, 0, 0, 0, 0, 0];
        let note = |error| {
            *self.last_failure.lock() = Some((place.clone(), error));
        };
        if let (None, Outside::Own(proxies)) = (proxy, &self.outside)
            && proxies.may_take(place)
        {
            client.write_all(&reply(false)).await.ok()?;
            return proxies.connect(client, place).await.map_err(note).ok();
        }
        let server = self.dial(client.get_ref(), place, proxy).await.map_err(note).ok();
        client.write_all(&reply(server.is_none())).await.ok().and(server)
    }

    async fn dial(&self, client: &TcpStream, place: &Place, proxy: Option<&Listener>) -> io::Result<Stream> {
        match (proxy, &self.outside) {
            (Some(proxy), _) => {
                timeout(DEADLINE, onward::through_listener(proxy, place, self.is_browser(client).await)).await?
            }
            (None, Outside::Own(_)) => timeout(DEADLINE, place.dial(None)).await?,
            (None, Outside::Lent { private_origins }) => timeout(DEADLINE, place.dial(Some(private_origins))).await?,
        }
    }

    async fn is_browser(&self, client: &TcpStream) -> bool {
        let (Ok(from), Ok(to)) = (client.peer_addr(), client.local_addr()) else { return false };
        process::behind(from, to).await.iter().any(|process| Some(&process.id) == self.browser.get())
    }
}

impl Place {
    async fn dial(&self, private_origins: Option<&[String]>) -> io::Result<Stream> {
        origins::dial(&self.host, self.port, private_origins).await.map(BufReader::new)
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port } = self;
        if host.contains(':') { write!(f, "[{host}]:{port}") } else { write!(f, "{host}:{port}") }
    }
}

const DEADLINE: Duration = Duration::from_secs(30);
const MAX_CONNECTIONS: usize = 512;
const TLS_HANDSHAKE: u8 = 0x16;
