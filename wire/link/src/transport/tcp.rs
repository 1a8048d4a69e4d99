//! QUIC's datagrams inside one TCP connection, each behind a 16-bit length, for networks that block UDP.
//!
//! The tunnel behaves as a network would: it drops what does not fit its queue, and falls silent when it breaks.
//! Security, liveness and everything else stay with QUIC.

use std::{
    io::{self, IoSliceMut},
    net::SocketAddr,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
};

use bytes::Bytes;
use futures_util::{StreamExt as _, stream};
use parking_lot::Mutex;
use quinn::{
    AsyncUdpSocket, UdpPoller,
    udp::{RecvMeta, Transmit},
};
use tokio::{net::TcpStream, sync::mpsc};
use tokio_util::{codec::LengthDelimitedCodec, task::AbortOnDropHandle};

#[derive(Debug)]
pub(super) struct Tunnel {
    local: SocketAddr,
    remote: SocketAddr,
    outgoing: mpsc::Sender<Bytes>,
    incoming: Mutex<mpsc::Receiver<Bytes>>,
    _pump: AbortOnDropHandle<()>,
}

impl Tunnel {
    pub(super) fn new(stream: TcpStream) -> io::Result<Self> {
        stream.set_nodelay(true)?;
        let (local, remote) = (stream.local_addr()?, stream.peer_addr()?);
        let (outgoing, to_write) = mpsc::channel(QUEUE);
        let (was_read, incoming) = mpsc::channel(QUEUE);
        let _pump = AbortOnDropHandle::new(tokio::spawn(pump(stream, to_write, was_read)));
        Ok(Self { local, remote, outgoing, incoming: Mutex::new(incoming), _pump })
    }
}

async fn pump(stream: TcpStream, mut to_write: mpsc::Receiver<Bytes>, was_read: mpsc::Sender<Bytes>) {
    let (sink, mut source) = LengthDelimitedCodec::builder().length_field_type::<u16>().new_framed(stream).split();
    let write = stream::poll_fn(|cx| to_write.poll_recv(cx)).map(Ok).forward(sink);
    let read = async {
        while let Some(Ok(datagram)) = source.next().await
            && was_read.send(datagram.freeze()).await.is_ok()
        {}
    };
    tokio::select! {
        () = read => {}
        // After a failed write, what is left to read may say why the other side went.
        Ok(()) = write => {}
    }
}

impl AsyncUdpSocket for Tunnel {
    fn create_io_poller(self: Arc<Self>) -> Pin<Box<dyn UdpPoller>> {
        Box::pin(AlwaysWritable)
    }

    fn try_send(&self, transmit: &Transmit) -> io::Result<()> {
        self.outgoing.try_send(Bytes::copy_from_slice(transmit.contents)).ok();
        Ok(())
    }

    fn poll_recv(
        &self,
        cx: &mut Context,
        bufs: &mut [IoSliceMut<'_>],
        meta: &mut [RecvMeta],
    ) -> Poll<io::Result<usize>> {
        match self.incoming.lock().poll_recv(cx) {
            Poll::Ready(Some(datagram)) => deliver(&datagram, self.remote, bufs, meta),
            Poll::Ready(None) | Poll::Pending => Poll::Pending,
        }
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        Ok(self.local)
    }
}

/// For a socket that drops a datagram rather than wait.
#[derive(Debug)]
pub(crate) struct AlwaysWritable;

impl UdpPoller for AlwaysWritable {
    fn poll_writable(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}

/// Hands quinn one datagram, cut to its buffer as UDP would cut it.
pub(crate) fn deliver(
    datagram: &[u8],
    from: SocketAddr,
    bufs: &mut [IoSliceMut<'_>],
    meta: &mut [RecvMeta],
) -> Poll<io::Result<usize>> {
    let len = datagram.len().min(bufs[0].len());
    bufs[0][..len].copy_from_slice(&datagram[..len]);
    meta[0] = RecvMeta { addr: from, len, stride: len, ecn: None, dst_ip: None };
    Poll::Ready(Ok(1))
}

/// In datagrams, each way.
const QUEUE: usize = 1024;
