//! Blobs on their way from nodes into the store, and who is waiting for each. One may come before or after its event.

use std::{collections::HashMap, io::Write, sync::atomic::Ordering};

use futures_util::{StreamExt, stream};
use parking_lot::Mutex;
use tapproof_link::IncomingBlob;
use tapproof_types::{
    error::{Code, Error},
    ids::Digest,
};
use tokio::{io::AsyncReadExt, sync::watch};

use crate::{channel::Channel, engine::Core};

#[derive(Default)]
pub(crate) struct Arrivals(Mutex<HashMap<Digest, Arrival>>);

#[derive(Default)]
struct Arrival {
    under_way: usize,
    outcome: watch::Sender<Outcome>,
}

/// How a transfer ended. An error comes from the store. A transfer that only broke off has no outcome, since it is
/// retried.
pub(crate) type Outcome = Option<Result<(), Error>>;

pub(crate) struct Missing {
    pub(crate) is_under_way: bool,
    pub(crate) outcome: watch::Receiver<Outcome>,
}

impl Arrivals {
    pub(crate) fn sweep(&self) {
        self.0.lock().retain(|_, arrival| arrival.under_way > 0 || !arrival.outcome.is_closed());
    }

    fn finish(&self, digest: &Digest, outcome: Outcome) {
        let mut arrivals = self.0.lock();
        let Some(arrival) = arrivals.get_mut(digest) else { return };
        arrival.under_way = arrival.under_way.saturating_sub(1);
        if outcome.is_some() {
            arrival.outcome.send_replace(outcome);
            arrivals.remove(digest);
        }
    }
}

impl Core {
    /// `None` if the blob is safely in the store. Its file appears a moment before that, so a blob that is still being
    /// received counts as missing.
    pub(crate) fn missing_blob(&self, digest: &Digest) -> Option<Missing> {
        let mut arrivals = self.arrivals.0.lock();
        let is_under_way = arrivals.get(digest).is_some_and(|arrival| arrival.under_way > 0);
        if !is_under_way && self.store.has_blob(digest) {
            return None;
        }
        Some(Missing { is_under_way, outcome: arrivals.entry(digest.clone()).or_default().outcome.subscribe() })
    }

    pub(crate) async fn take_blobs(&self, channel: &Channel) {
        let incoming = stream::unfold((), async |()| Some((channel.link.accept_blob().await.ok()?, ())));
        incoming.for_each_concurrent(AT_ONCE, |blob| self.take_blob(channel, blob)).await;
    }

    async fn take_blob(&self, channel: &Channel, incoming: IncomingBlob) {
        let blob = incoming.blob().clone();
        self.arrivals.0.lock().entry(blob.digest.clone()).or_default().under_way += 1;
        channel.receiving.fetch_add(1, Ordering::Relaxed);
        let stored = if blob.bytes <= PIECE as u64 {
            self.store_whole(incoming).await
        } else {
            self.store_in_pieces(incoming).await
        };
        channel.receiving.fetch_sub(1, Ordering::Relaxed);
        match &stored {
            Ok(true) => self.metrics.lock().evidence_bytes += blob.bytes,
            Ok(false) => tracing::debug!("blob {} did not arrive whole", blob.digest.short()),
            Err(error) => tracing::error!("cannot store blob {}: {error}", blob.digest.short()),
        }
        self.arrivals.finish(&blob.digest, stored.map(|is_whole| is_whole.then_some(())).transpose());
    }

    async fn store_whole(&self, incoming: IncomingBlob) -> Result<bool, Error> {
        let Ok(content) = incoming.into_vec().await else { return Ok(false) };
        self.in_store(move |store| store.put_blob(&content).map(|_| true)).await
    }

    async fn store_in_pieces(&self, incoming: IncomingBlob) -> Result<bool, Error> {
        let (sink, mut source) = tokio::io::duplex(PIECE);
        let write = async move {
            let mut writer = self.in_store(|store| store.blob_writer()).await?;
            loop {
                let mut piece = Vec::with_capacity(PIECE);
                if source.read_buf(&mut piece).await.unwrap_or_default() == 0 {
                    return Ok::<_, Error>(writer);
                }
                let failed = |error| Error::new(Code::EvidenceUnavailable, format!("cannot store evidence: {error}"));
                writer = self.blocking(move || writer.write_all(&piece).map(|()| writer).map_err(failed)).await?;
            }
        };
        let (received, writer) = tokio::join!(incoming.write_to(sink), write);
        let writer = writer?;
        if received.is_err() {
            return Ok(false);
        }
        self.in_store(move |_| writer.finish().map(|_| true)).await
    }
}

const AT_ONCE: usize = 16;
const PIECE: usize = 1 << 20;
