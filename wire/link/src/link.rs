//! One established connection to a trusted peer: an ordered stream of messages each way, and blobs and live frames
//! beside it.
//!
//! A link never comes back once it has ended; the network yields a new one. Sending only queues, so nothing but an
//! answer from the peer proves delivery.

mod blob;
mod live;

use std::{
    convert::Infallible,
    fmt,
    net::SocketAddr,
    sync::{Arc, OnceLock},
    time::Duration,
};

use quinn::{Connection, RecvStream, SendStream};
use tokio::sync::{Mutex, mpsc};

pub use self::{blob::IncomingBlob, live::LiveFrame};
use crate::{
    Cause, LinkError, Message, Peer, Transport, frame,
    handshake::{Limits, Meeting},
    transport::Path,
};

/// Cheap to clone. Each message and blob that arrives goes to one clone.
#[derive(Clone)]
pub struct Link(Arc<Inner>);

struct Inner {
    peer: Peer,
    path: Path,
    connection: Connection,
    limits: Limits,
    /// Set when this side ends the link. QUIC keeps only the other side's reason.
    ended_here: OnceLock<LinkError>,
    outgoing: mpsc::Sender<Vec<u8>>,
    messages: Mutex<mpsc::Receiver<Message>>,
    blobs: Mutex<mpsc::Receiver<IncomingBlob>>,
    frames: Mutex<mpsc::Receiver<LiveFrame>>,
    outbox: blob::Outbox,
}

impl Link {
    /// The future moves the link's data, and finishes when the link has ended.
    pub(crate) fn new(meeting: Meeting, peer: Peer, limits: Limits) -> (Self, impl Future<Output = LinkError>) {
        let Meeting { path, connection, mut send, mut recv, .. } = meeting;
        let (outgoing, to_write) = mpsc::channel(QUEUE);
        let (arrived, messages) = mpsc::channel(QUEUE);
        let (opened, blobs) = mpsc::channel(QUEUE);
        let (filmed, frames) = mpsc::channel(QUEUE);
        let (messages, blobs, frames) = (Mutex::new(messages), Mutex::new(blobs), Mutex::new(frames));
        let (ended_here, outbox) = (OnceLock::new(), blob::Outbox::default());
        let link = Self(Arc::new(Inner {
            peer,
            path,
            connection,
            limits,
            ended_here,
            outgoing,
            messages,
            blobs,
            frames,
            outbox,
        }));
        let driven = link.clone();
        let drive = async move {
            let fault = tokio::select! {
                biased;
                Err(fault) = driven.read_messages(&mut recv, &arrived) => fault,
                Err(fault) = write_messages(&mut send, to_write) => fault,
                Err(fault) = driven.accept_blob_streams(&opened) => fault,
                Err(fault) = driven.accept_frame_streams(&filmed) => fault,
                ended = driven.closed() => ended,
            };
            driven.end(fault);
            driven.closed().await
        };
        (link, drive)
    }

    pub fn peer(&self) -> &Peer {
        &self.0.peer
    }

    pub fn transport(&self) -> Transport {
        self.0.path.transport
    }

    pub fn remote_address(&self) -> SocketAddr {
        self.0.connection.remote_address()
    }

    pub(crate) fn round_trip(&self) -> Duration {
        self.0.connection.rtt()
    }

    /// Queues a message, waiting while the queue is full. Cancel-safe. An oversized message is an error that leaves
    /// the link up.
    pub async fn send(&self, message: Message) -> Result<(), LinkError> {
        let frame = frame::encode(&message, self.0.limits.frame)?;
        if self.is_closed() || self.0.outgoing.send(frame).await.is_err() {
            return Err(self.closed().await);
        }
        Ok(())
    }

    /// The next message, or why the link ended. Cancel-safe.
    pub async fn recv(&self) -> Result<Message, LinkError> {
        self.next(&self.0.messages).await
    }

    /// Waits for the link to end, and says why it did.
    pub async fn closed(&self) -> LinkError {
        let error = self.0.connection.closed().await;
        self.0.ended_here.get().cloned().unwrap_or_else(|| error.into())
    }

    pub fn is_closed(&self) -> bool {
        self.0.connection.close_reason().is_some()
    }

    /// Ends the link now, dropping what has not been delivered. The side that dialled will dial again.
    pub fn close(&self, reason: &str) {
        self.end(LinkError::new(Cause::Closed, reason));
    }

    pub(crate) fn end(&self, why: LinkError) {
        if !self.is_closed() {
            self.0.ended_here.get_or_init(|| why).close(&self.0.connection);
        }
    }

    pub(crate) fn path(&self) -> &Path {
        &self.0.path
    }

    /// What arrived before the peer left is still handed over. Nothing is once this side has ended the link, so a
    /// revoked peer's queued requests are never served.
    async fn next<T>(&self, queue: &Mutex<mpsc::Receiver<T>>) -> Result<T, LinkError> {
        match queue.lock().await.recv().await {
            Some(item) if self.0.ended_here.get().is_none() => Ok(item),
            _ => Err(self.closed().await),
        }
    }

    async fn read_messages(
        &self,
        stream: &mut RecvStream,
        to: &mpsc::Sender<Message>,
    ) -> Result<Infallible, LinkError> {
        let Peer { name, role, .. } = self.peer();
        loop {
            let message: Message = frame::read(stream, self.0.limits.frame).await?;
            if !message.may_come_from(*role) {
                let fault = format!("{name} is a {role} acting as a {}: it sent {message:?}", role.opposite());
                return Err(LinkError::new(Cause::WrongRole, fault));
            }
            // The link itself holds the receiver.
            to.send(message).await.ok();
        }
    }
}

async fn write_messages(stream: &mut SendStream, mut frames: mpsc::Receiver<Vec<u8>>) -> Result<(), LinkError> {
    while let Some(frame) = frames.recv().await {
        stream.write_chunk(frame.into()).await?;
    }
    Ok(())
}

/// Two values are equal when they are the same connection, not merely to the same peer.
impl PartialEq for Link {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl fmt::Debug for Link {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Link({} over {})", self.peer().name, self.transport())
    }
}

const QUEUE: usize = 64;
const BELOW_MESSAGES: i32 = -1;
