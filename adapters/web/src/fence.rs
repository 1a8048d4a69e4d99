//! The browser's one way out, a SOCKS5 proxy, through which redirects, WebSockets and workers all go alike. It keeps
//! a lent browser out of its host's own networks, and it can turn a running browser towards the node's proxy and back.

use std::{
    io,
    net::{Ipv4Addr, SocketAddr},
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use tapproof_driver::origins;
use tapproof_model::error::{Code, Error};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
    sync::watch,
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
    /// Only for a browser that is lent.
    private_origins: Option<Vec<String>>,
    proxy: watch::Sender<Option<SocketAddr>>,
    last_denied: Mutex<Option<String>>,
}

impl Fence {
    pub(crate) async fn start(private_origins: Option<Vec<String>>) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let rules = Arc::new(Rules { private_origins, proxy: watch::Sender::default(), last_denied: Mutex::default() });
        let address = listener.local_addr()?;
        Ok(Self { address, _server: AbortOnDropHandle::new(tokio::spawn(serve(listener, Arc::clone(&rules)))), rules })
    }

    /// Sends new connections through this proxy, and breaks those that go round it. With none, new ones go direct.
    pub(crate) fn lead_to(&self, proxy: Option<SocketAddr>) {
        self.rules.proxy.send_replace(proxy);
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
    let mut news = rules.proxy.subscribe();
    let proxy = *news.borrow();
    let dialled = timeout(DEADLINE, rules.dial(&host, port, proxy)).await?;
    client.write_all(&[5, u8::from(dialled.is_err()), 0, 1, 0, 0, 0, 0, 0, 0]).await?;
    let mut server = dialled?;
    client.set_nodelay(true)?;
    tokio::select! {
        biased;
        _ = news.wait_for(|now| now.is_some() && *now != proxy) => Ok(()),
        copied = tokio::io::copy_bidirectional(&mut client, &mut server) => copied.map(drop),
    }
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
    async fn dial(&self, host: &str, port: u16, proxy: Option<SocketAddr>) -> io::Result<BufReader<TcpStream>> {
        let dialled = match proxy {
            Some(proxy) => tunnel(proxy, host, port).await,
            None => origins::dial(host, port, self.private_origins.as_deref()).await.map(BufReader::new),
        };
        if dialled.as_ref().is_err_and(origins::is_denial) {
            *self.last_denied.lock().unwrap_or_else(PoisonError::into_inner) = Some(format!("{host}:{port}"));
        }
        dialled
    }
}

/// A lent node's proxy keeps to its owner's list by itself.
async fn tunnel(proxy: SocketAddr, host: &str, port: u16) -> io::Result<BufReader<TcpStream>> {
    let target = if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") };
    let mut stream = BufReader::new(TcpStream::connect(proxy).await?);
    stream.get_ref().set_nodelay(true)?;
    stream.write_all(format!("CONNECT {target} HTTP/1.1\r\nhost: {target}\r\n\r\n").as_bytes()).await?;
    let mut head = String::new();
    while stream.read_line(&mut head).await? > "\r\n".len() {}
    match head.split(' ').nth(1) {
        Some("200") => Ok(stream),
        Some("403") => Err(origins::denial()),
        _ => Err(io::ErrorKind::ConnectionRefused.into()),
    }
}

const DEADLINE: Duration = Duration::from_secs(30);
const MAX_CONNECTIONS: usize = 512;
