//! One link to one controller: answering its requests, and sending it its inventory and its own tasks' evidence.
//! When the link ends all of this ends with it. Segments do not, and the next link carries on from the spool.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, atomic::AtomicU64},
};

use futures_util::{StreamExt, stream::FuturesUnordered};
use parking_lot::Mutex;
use tapproof_link::{Link, LinkError, Message};
use tapproof_protocol::{Inventory, View};
use tapproof_types::{
    error::Error,
    ids::{Blob, DeviceId, Digest, TaskId},
};
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

use crate::{
    builds::Builds,
    live_view,
    node::{Fate, Shared},
    requests,
    spool::{Contents, Spool},
};

pub(crate) struct Session {
    pub node: Arc<Shared>,
    pub link: Link,
    /// This link's number among all the links that the node has had.
    pub number: u64,
    /// The files that the controller was told to send, and where each goes. No other blob is taken.
    wanted: Mutex<HashMap<Digest, Shelf>>,
    /// Why a build could not be stored, until the controller next asks after it.
    unstored: Mutex<HashMap<Digest, Error>>,
    live_views: Mutex<HashMap<DeviceId, AbortOnDropHandle<()>>>,
    frames_sent: Arc<AtomicU64>,
}

pub(crate) type Shelf = fn(&Shared) -> &Builds;

pub(crate) async fn serve(node: Arc<Shared>, link: Link, number: u64) {
    let name = link.peer().name.clone();
    tracing::info!("controller {name} is connected");
    let (wanted, unstored, live_views, frames_sent) = Default::default();
    let session = Arc::new(Session { node, link, number, wanted, unstored, live_views, frames_sent });
    let ended = tokio::select! {
        biased;
        Err(ended) = session.send_inventories() => ended,
        Err(ended) = session.answer() => ended,
        Err(ended) = session.receive_builds() => ended,
        Err(ended) = session.send_evidence() => ended,
    };
    session.link.close(&ended.message);
    tracing::info!("controller {name} is gone: {ended}");
}

impl Session {
    /// The builds that the controller is to send. It asks until they are here, which is how it learns of a failure.
    pub(crate) fn want_files(&self, shelf: Shelf, mut digests: Vec<Digest>) -> Result<Vec<Digest>, Error> {
        digests.retain(|digest| !shelf(&self.node).has(digest));
        if let Some(error) = digests.iter().find_map(|digest| self.unstored.lock().remove(digest)) {
            return Err(error);
        }
        self.wanted.lock().extend(digests.iter().map(|digest| (digest.clone(), shelf)));
        Ok(digests)
    }

    pub(crate) fn watch(&self, id: DeviceId, view: Option<View>) -> Result<(), Error> {
        self.live_views.lock().remove(&id);
        let Some(view) = view else { return Ok(()) };
        self.node.lab.get(&id, self.link.peer())?;
        let serving =
            live_view::serve(self.node.clone(), self.link.clone(), id.clone(), view, self.frames_sent.clone());
        self.live_views.lock().insert(id, AbortOnDropHandle::new(tokio::spawn(serving)));
        Ok(())
    }

    async fn send_inventories(&self) -> Result<(), LinkError> {
        let (lab, mut sent) = (&self.node.lab, None);
        let (mut changes, mut draining) = (lab.changes.subscribe(), self.node.draining.subscribe());
        let mut disk = self.node.disk.fault.subscribe();
        loop {
            // Asked first, so that a list which says it is whole has every device.
            let is_listing = lab.is_listing();
            let devices = lab.shown_to(self.link.peer()).into_iter().map(|info| self.node.disk.shown(info)).collect();
            let labels = lab.settings.labels.clone();
            let inventory = Inventory { devices, labels, draining: *draining.borrow_and_update(), is_listing };
            if sent.as_ref() != Some(&inventory) {
                self.link.send(Message::inventory(&inventory)).await?;
                sent = Some(inventory);
            }
            tokio::select! {
                _ = changes.changed() => {}
                _ = draining.changed() => {}
                _ = disk.changed() => {}
            }
        }
    }

    async fn answer(self: &Arc<Self>) -> Result<(), LinkError> {
        let mut slow = JoinSet::new();
        loop {
            while slow.try_join_next().is_some() {}
            if slow.len() >= MOST_SLOW_REQUESTS {
                slow.join_next().await;
            }
            match self.link.recv().await? {
                // A request is taken up here, in the order of arrival; only its waiting is done on the side.
                Message::Request { id, json } => {
                    let (pending, link) = (requests::take(self, &json), self.link.clone());
                    slow.spawn(async move {
                        if let Err(error) = link.send(Message::reply(id, &pending.await)).await {
                            link.send(Message::reply(id, &Err(error.into()))).await.ok();
                        }
                    });
                }
                Message::Ack { task_id, segment, seq } => self.acknowledge((task_id, segment), seq),
                Message::WantBlob { digest } => drop(slow.spawn(self.clone().resend(digest))),
                // The link refuses these from a controller.
                Message::Inventory { .. } | Message::Reply { .. } | Message::Event { .. } => {}
            }
        }
    }

    fn acknowledge(&self, key: (TaskId, u32), seq: u64) {
        self.node.segments.send_if_modified(|segments| {
            let own = segments.open.get(&key).filter(|open| open.spool.header.controller.is(self.link.peer()));
            let delivered = own.is_some_and(|open| open.spool.acknowledge(seq));
            if delivered {
                segments.close(key, Fate::Taken);
            }
            delivered
        });
    }

    async fn resend(self: Arc<Self>, digest: Digest) {
        let find = |spool: Arc<Spool>| {
            let found = spool.contents.borrow().blobs.iter().find(|(blob, _)| blob.digest == digest).cloned();
            Some((spool, found?))
        };
        let Some((spool, (blob, start))) = self.own_spools().into_iter().find_map(find) else { return };
        if let Ok(content) = spool.read_blob(&blob, start).await {
            self.link.resend_blob(&blob, content).await.ok();
        }
    }

    async fn receive_builds(&self) -> Result<(), LinkError> {
        let mut arriving = FuturesUnordered::new();
        loop {
            tokio::select! {
                incoming = self.link.accept_blob() => {
                    let incoming = incoming?;
                    let digest = incoming.blob().digest.clone();
                    if let Some(&shelf) = self.wanted.lock().get(&digest) {
                        arriving.push(async move { (digest, shelf(&self.node).receive(incoming).await) });
                    }
                }
                Some((digest, stored)) = arriving.next() => {
                    if let Err(error) = stored {
                        tracing::warn!("{error}");
                        self.unstored.lock().insert(digest, error);
                    }
                }
            }
        }
    }

    async fn send_evidence(&self) -> Result<(), LinkError> {
        let (mut segments, mut sending) = (self.node.segments.subscribe(), FuturesUnordered::new());
        let mut begun = HashSet::new();
        loop {
            for spool in self.own_spools() {
                let key = (spool.header.task_id.clone(), spool.header.segment);
                if begun.insert(key.clone()) {
                    sending.push(async move { self.forward(&spool).await.map(|()| key) });
                }
            }
            tokio::select! {
                _ = segments.changed() => {}
                Some(key) = sending.next() => drop(begun.remove(&key?)),
            }
        }
    }

    /// Sends one segment's events and blobs, apart so that a video holds up no event, until all is acknowledged.
    async fn forward(&self, spool: &Spool) -> Result<(), LinkError> {
        let events = async {
            let mut next = spool.contents.borrow().acknowledged as usize;
            while let Some(line) = nth(spool, |contents| contents.lines.get(next).cloned()).await {
                self.link.send(Message::Event { line }).await?;
                next += 1;
            }
            Ok(())
        };
        let blobs = async {
            let mut next = 0;
            while let Some((blob, start)) = nth(spool, |contents| contents.blobs.get(next).cloned()).await {
                self.send_blob(spool, &blob, start).await;
                next += 1;
            }
            Ok(())
        };
        tokio::try_join!(events, blobs).map(drop)
    }

    async fn send_blob(&self, spool: &Spool, blob: &Blob, start: u64) {
        // Opened only when read, since the link skips a blob that it has carried before.
        let opened = futures_util::stream::once(spool.read_blob(blob, start));
        let chunks = futures_util::TryStreamExt::try_flatten(futures_util::TryStreamExt::map_ok(opened, |content| {
            tokio_util::io::ReaderStream::with_capacity(content, 256 << 10)
        }));
        let sent = self.link.send_blob(blob, tokio_util::io::StreamReader::new(chunks)).await;
        if let Some(error) = sent.err().filter(|_| !self.link.is_closed() && !spool.contents.borrow().is_delivered()) {
            tracing::warn!(task_id = %spool.header.task_id, "blob {} was not sent: {error}", blob.digest.short());
        }
    }

    fn own_spools(&self) -> Vec<Arc<Spool>> {
        let segments = self.node.segments.borrow();
        let spools = segments.open.values().map(|open| &open.spool);
        spools.filter(|spool| spool.header.controller.is(self.link.peer())).cloned().collect()
    }
}

/// Waits for an item of a spool. Returns `None` once the controller has acknowledged the whole spool.
async fn nth<T>(spool: &Spool, item: impl Fn(&Contents) -> Option<T>) -> Option<T> {
    let mut contents = spool.contents.subscribe();
    let contents = contents.wait_for(|contents| contents.is_delivered() || item(contents).is_some()).await.ok()?;
    item(&contents).filter(|_| !contents.is_delivered())
}

const MOST_SLOW_REQUESTS: usize = 1024;
