//! Blobs: each on a stream of its own, as a header with its length and SHA-256 and then its bytes.
//!
//! A stream that its sender dropped ends just like a whole one, so both sides check the content against the header.

use std::{collections::HashMap, convert::Infallible, sync::Arc};

use parking_lot::Mutex;
use quinn::{RecvStream, SendStream, WriteError};
use tapproof_types::ids::{Blob, Digest, Hasher};
use tokio::{
    io::{AsyncRead, AsyncReadExt as _, AsyncWrite, AsyncWriteExt as _},
    sync::{OnceCell, Semaphore, mpsc},
};

use super::BELOW_MESSAGES;
use crate::{
    Cause, Link, LinkError, frame,
    transport::{BLOB_BUFFER, STREAM_WINDOW},
};

/// Dropping it declines the blob, which is no error to the sender.
#[derive(Debug)]
pub struct IncomingBlob {
    blob: Blob,
    stream: RecvStream,
}

pub(super) struct Outbox {
    slots: Semaphore,
    /// In bytes. A slot is free once its blob is written, but its share of this only once the peer has it all.
    buffer: Arc<Semaphore>,
    sent: Mutex<HashMap<Digest, Arc<OnceCell<()>>>>,
}

impl Default for Outbox {
    fn default() -> Self {
        let buffer = Arc::new(Semaphore::new(BLOB_BUFFER as usize));
        Self { slots: Semaphore::new(AT_ONCE), buffer, sent: Mutex::default() }
    }
}

impl Link {
    /// Sends a blob unless this link has already carried it. Returns once it is queued, without waiting for the peer.
    /// Content that does not match `blob` is an error that leaves the link up.
    pub async fn send_blob(&self, blob: &Blob, content: impl AsyncRead) -> Result<(), LinkError> {
        let once = {
            let mut sent = self.0.outbox.sent.lock();
            if sent.len() >= REMEMBERED {
                sent.clear();
            }
            Arc::clone(sent.entry(blob.digest.clone()).or_default())
        };
        once.get_or_try_init(|| self.transmit(blob, content)).await.copied()
    }

    /// Sends a blob even if this link has carried it before, for when the peer says that it lacks it.
    pub async fn resend_blob(&self, blob: &Blob, content: impl AsyncRead) -> Result<(), LinkError> {
        self.0.outbox.sent.lock().remove(&blob.digest);
        self.send_blob(blob, content).await
    }

    /// The next blob, or why the link ended. Cancel-safe. A message may overtake a blob that was sent before it.
    pub async fn accept_blob(&self) -> Result<IncomingBlob, LinkError> {
        self.next(&self.0.blobs).await
    }

    async fn transmit(&self, blob: &Blob, content: impl AsyncRead) -> Result<(), LinkError> {
        self.check_size(blob)?;
        let Outbox { slots, buffer, .. } = &self.0.outbox;
        let _slot = slots.acquire().await;
        let share = Arc::clone(buffer).acquire_many_owned(blob.bytes.min(STREAM_WINDOW.into()) as u32).await;
        let Ok(mut stream) = self.0.connection.open_uni().await else { return Err(self.closed().await) };
        stream.set_priority(BELOW_MESSAGES).ok();
        if let Err(fault) = write(&mut stream, blob, content).await {
            stream.reset(0_u32.into()).ok();
            return Err(if self.is_closed() { self.closed().await } else { fault });
        }
        stream.finish().ok();
        // Ends with the link at the latest.
        tokio::spawn(async move {
            stream.stopped().await.ok();
            drop(share);
        });
        Ok(())
    }

    pub(super) async fn accept_blob_streams(&self, to: &mpsc::Sender<IncomingBlob>) -> Result<Infallible, LinkError> {
        loop {
            let mut stream = self.0.connection.accept_uni().await?;
            let blob = match frame::read(&mut stream, frame::SMALL).await {
                // The sender gave this one up before its header arrived.
                Err(fault) if fault.cause == Cause::Closed => continue,
                header => header?,
            };
            self.check_size(&blob)?;
            to.send(IncomingBlob { blob, stream }).await.ok();
        }
    }

    fn check_size(&self, blob: &Blob) -> Result<(), LinkError> {
        let limit = self.0.limits.blob;
        if blob.bytes <= limit {
            return Ok(());
        }
        let message = format!("a blob of {} bytes is over the limit of {limit} (link.max_blob_bytes)", blob.bytes);
        Err(LinkError::new(Cause::Oversized, message))
    }
}

async fn write(stream: &mut SendStream, blob: &Blob, content: impl AsyncRead) -> Result<(), LinkError> {
    let mut content = std::pin::pin!(content);
    let mut check = Check::new(blob);
    let mut piece = frame::encode(blob, frame::SMALL)?;
    while !piece.is_empty() {
        match stream.write_chunk(piece.into()).await {
            Err(WriteError::Stopped(_)) => return Ok(()),
            written => written?,
        }
        // One byte more than is due, to notice content that runs on.
        piece = Vec::with_capacity((blob.bytes - check.seen).min(PIECE) as usize + 1);
        let read = content.read_buf(&mut piece).await;
        read.map_err(|error| LinkError::io(format!("read blob {}", blob.digest.short()), error))?;
        check.add(&piece)?;
    }
    check.finish()
}

impl IncomingBlob {
    /// What the sender announced. Nothing is established until the content has been read.
    pub fn blob(&self) -> &Blob {
        &self.blob
    }

    /// Streams the content into `sink` and flushes it. After an error, what was written must be thrown away.
    pub async fn write_to(mut self, sink: impl AsyncWrite) -> Result<(), LinkError> {
        let mut sink = std::pin::pin!(sink);
        let mut check = Check::new(&self.blob);
        let unwritten = |error| LinkError::io(format!("store blob {}", self.blob.digest.short()), error);
        let mut piece = vec![0; self.blob.bytes.min(PIECE) as usize + 1];
        while let Some(length) =
            self.stream.read(&mut piece).await.map_err(|error| check.fault(&format!("was cut short: {error}")))?
        {
            check.add(&piece[..length])?;
            sink.write_all(&piece[..length]).await.map_err(unwritten)?;
        }
        check.finish()?;
        sink.flush().await.map_err(unwritten)
    }

    /// Holds the whole content in memory, so look at [`Self::blob`]'s length first.
    pub async fn into_vec(self) -> Result<Vec<u8>, LinkError> {
        let mut content = Vec::new();
        self.write_to(&mut content).await.map(|()| content)
    }
}

/// Compares content with its header as it passes.
struct Check<'a> {
    blob: &'a Blob,
    seen: u64,
    hasher: Hasher,
}

impl<'a> Check<'a> {
    fn new(blob: &'a Blob) -> Self {
        Self { blob, seen: 0, hasher: Hasher::default() }
    }

    fn add(&mut self, piece: &[u8]) -> Result<(), LinkError> {
        self.seen += piece.len() as u64;
        self.hasher.update(piece);
        if self.seen > self.blob.bytes {
            return Err(self.fault(&format!("is longer than its {} bytes", self.blob.bytes)));
        }
        Ok(())
    }

    fn finish(mut self) -> Result<(), LinkError> {
        if self.seen < self.blob.bytes {
            return Err(self.fault(&format!("was cut short at {} of {} bytes", self.seen, self.blob.bytes)));
        }
        if std::mem::take(&mut self.hasher).finish() != self.blob.digest {
            return Err(self.fault("does not match its SHA-256"));
        }
        Ok(())
    }

    fn fault(&self, fault: &str) -> LinkError {
        LinkError::new(Cause::BadBlob, format!("blob {} {fault}", self.blob.digest.short()))
    }
}

const AT_ONCE: usize = 4;

const PIECE: u64 = 128 << 10;
/// How many digests a link remembers. Forgetting only costs sending one again.
const REMEMBERED: usize = 16_384;
