//! QUIC as this project tunes it, over UDP or inside TCP. Nothing here knows who is trusted.

mod congestion;
mod tcp;
mod tls;

use std::{
    fmt, io,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket},
    sync::Arc,
    time::Duration,
};

use aws_lc_rs::hmac;
use quinn::{
    AsyncUdpSocket, ClientConfig, Connection, Endpoint, EndpointConfig, Runtime as _, ServerConfig, TokioRuntime,
    TransportConfig, VarInt,
};
use quinn_proto::HashedConnectionIdGenerator;
use rustix::net::sockopt;
use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};
use tokio::net::TcpStream;

pub(crate) use self::{
    tcp::{AlwaysWritable, deliver},
    tls::{peer_key, presented_by},
};
use crate::{Keyring, LinkError, LinkSettings, key::Identity};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Transport {
    Udp,
    /// The same QUIC packets, inside a TCP connection.
    Tcp,
}

/// A QUIC endpoint and what lies under it.
#[derive(Clone)]
pub(crate) struct Path {
    pub(crate) endpoint: Endpoint,
    pub(crate) transport: Transport,
}

impl Path {
    /// A socket that outlives its links: one that listens, or that the caller supplied.
    ///
    /// Its identifiers derive from the party's key and its address. So after a crash and restart it can tell a peer
    /// that their old link is gone (a stateless reset), and the peer dials again without waiting out its timeout.
    pub(crate) fn lasting(socket: Arc<dyn AsyncUdpSocket>, identity: &Identity) -> io::Result<Self> {
        let address = socket.local_addr()?;
        let secret = |purpose| Sha256::digest(identity.sign(format!("tapproof {purpose} 1\n{address}").as_bytes()));
        let id_key = secret("connection ids").iter().fold(0, |key, byte| key << 8 | u64::from(*byte));
        let mut config = EndpointConfig::new(Arc::new(hmac::Key::new(hmac::HMAC_SHA256, &secret("stateless reset"))));
        config.cid_generator(move || Box::new(HashedConnectionIdGenerator::from_key(id_key)));
        Self::over(socket, Transport::Udp, config, None)
    }

    /// A new socket for each dial, so that none stays tied to a network that the machine has left.
    pub(crate) fn udp_towards(remote: SocketAddr) -> io::Result<Self> {
        let own: IpAddr = match (remote.is_ipv4(), remote.ip().is_loopback()) {
            (true, true) => Ipv4Addr::LOCALHOST.into(),
            (true, false) => Ipv4Addr::UNSPECIFIED.into(),
            (false, true) => Ipv6Addr::LOCALHOST.into(),
            (false, false) => Ipv6Addr::UNSPECIFIED.into(),
        };
        Self::over(udp_socket((own, 0).into())?, Transport::Udp, EndpointConfig::default(), None)
    }

    pub(crate) fn tcp(stream: TcpStream, server: Option<ServerConfig>) -> io::Result<Self> {
        let tunnel = Arc::new(tcp::Tunnel::new(stream)?);
        Self::over(tunnel, Transport::Tcp, EndpointConfig::default(), server)
    }

    fn over(
        socket: Arc<dyn AsyncUdpSocket>,
        transport: Transport,
        config: EndpointConfig,
        server: Option<ServerConfig>,
    ) -> io::Result<Self> {
        Ok(Self {
            endpoint: Endpoint::new_with_abstract_socket(config, server, socket, Arc::new(TokioRuntime))?,
            transport,
        })
    }
}

pub(crate) fn udp_socket(bind: SocketAddr) -> io::Result<Arc<dyn AsyncUdpSocket>> {
    let socket = UdpSocket::bind(bind)?;
    // The default buffer drops the tail of a burst. A system that allows less is only slower.
    sockopt::set_socket_recv_buffer_size(&socket, 4 << 20).ok();
    TokioRuntime.wrap_udp_socket(socket)
}

impl fmt::Display for Transport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Udp => "udp",
            Self::Tcp => "tcp",
        })
    }
}

pub(crate) fn server_config(keyring: &Keyring, settings: &LinkSettings) -> Result<ServerConfig, LinkError> {
    let mut config = ServerConfig::with_crypto(Arc::new(tls::server(keyring.clone())?));
    config.transport_config(tuning(settings)).incoming_buffer_size(UNTRUSTED_WINDOW.into());
    Ok(config)
}

pub(crate) fn client_config(
    key: Arc<rustls::sign::CertifiedKey>,
    settings: &LinkSettings,
) -> Result<ClientConfig, LinkError> {
    let mut config = ClientConfig::new(Arc::new(tls::client(key)?));
    config.transport_config(tuning(settings));
    Ok(config)
}

/// Until [`lift_limits`], the other side gets one stream and a small buffer.
fn tuning(settings: &LinkSettings) -> Arc<TransportConfig> {
    let mut config = TransportConfig::default();
    config
        .keep_alive_interval(Some(settings.keep_alive.min(settings.idle_timeout / 3)))
        .max_idle_timeout(settings.idle_timeout.try_into().ok())
        .initial_rtt(Duration::from_millis(100))
        .congestion_controller_factory(Arc::new(congestion::Factory))
        .max_concurrent_bidi_streams(1_u32.into())
        .max_concurrent_uni_streams(0_u32.into())
        .datagram_receive_buffer_size(None)
        .receive_window(UNTRUSTED_WINDOW.into())
        .stream_receive_window(STREAM_WINDOW.into())
        // Priority orders only what is already buffered, so blobs must never be able to fill the buffer.
        .send_window(u64::from(2 * BLOB_BUFFER));
    Arc::new(config)
}

pub(crate) fn lift_limits(connection: &Connection) {
    connection.set_max_concurrent_uni_streams(OPEN_BLOB_STREAMS.into());
    connection.set_max_concurrent_bi_streams((1 + OPEN_FRAME_STREAMS).into());
    // More than all streams together can use, so that unread blobs never hold up a message.
    connection.set_receive_window(VarInt::from_u32(2 * OPEN_BLOB_STREAMS * STREAM_WINDOW));
}

/// The most that one stream has in flight: 20 MB/s over a round trip of 100 ms.
pub(crate) const STREAM_WINDOW: u32 = 2 << 20;
/// The most that all blobs together have in flight.
pub(crate) const BLOB_BUFFER: u32 = 5 * STREAM_WINDOW;
/// QUIC counts a finished stream until the receiver has read it and said so. With this many, small blobs do not wait
/// for that round trip.
const OPEN_BLOB_STREAMS: u32 = 256;
const OPEN_FRAME_STREAMS: u32 = 64;
const UNTRUSTED_WINDOW: u32 = 64 << 10;
