//! One link to one node: requests out, and its inventory, replies, events and blobs in.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicU64, AtomicUsize, Ordering},
    },
    time::Duration,
};

use parking_lot::Mutex;
use tapproof_link::{Cause, Link, Links, Message};
use tapproof_protocol::{Inventory, Reply, Request};
use tapproof_types::{
    error::{Code, Error},
    ids::LeaseId,
};
use tokio::{sync::oneshot, time::timeout};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use crate::{engine::Core, leases::Granted};

pub(crate) struct Channel {
    pub(crate) link: Link,
    /// Everything that the node sent has been taken in, and no more will come.
    pub(crate) ended: CancellationToken,
    /// How many blobs are coming in now.
    pub(crate) receiving: AtomicUsize,
    pub(crate) uploading: tokio::sync::Mutex<()>,
    /// What the node last answered for each lease of a hold.
    pub(crate) granted: Mutex<HashMap<LeaseId, Granted>>,
    next_id: AtomicU64,
    waiting: Mutex<HashMap<u64, oneshot::Sender<Result<Reply, Error>>>>,
}

pub(crate) enum Failure {
    /// The node refused the request.
    Refused(Error),
    /// No answer came, so the node may or may not have carried out the request.
    Unanswered(Error),
}

impl Channel {
    pub(crate) fn node(&self) -> &str {
        &self.link.peer().name
    }

    pub(crate) async fn ask(&self, request: &Request, time_limit: Duration) -> Result<Reply, Failure> {
        let (id, (answer, answered)) = (self.next_id.fetch_add(1, Ordering::Relaxed), oneshot::channel());
        {
            let mut waiting = self.waiting.lock();
            waiting.retain(|_, answer| !answer.is_closed());
            waiting.insert(id, answer);
        }
        let lost = || Failure::Unanswered(out_of_reach(self.node(), "was lost before it answered"));
        let exchange = async {
            match self.link.send(Message::request(id, request)).await {
                Err(error) if error.cause == Cause::Oversized => return Err(Failure::Refused(error.into())),
                sent => sent.map_err(|_| lost())?,
            }
            tokio::select! {
                biased;
                Ok(reply) = answered => reply.map_err(Failure::Refused),
                () = self.ended.cancelled() => Err(lost()),
            }
        };
        let late =
            |_| Err(Failure::Unanswered(out_of_reach(self.node(), &format!("did not answer in {time_limit:?}"))));
        timeout(time_limit, exchange).await.unwrap_or_else(late)
    }
}

impl Core {
    pub(crate) fn channel(&self, node: &str) -> Option<Arc<Channel>> {
        self.channels.borrow().get(node).cloned()
    }

    /// Waits for as long as the node is away.
    pub(crate) async fn await_channel(&self, node: &str) -> Arc<Channel> {
        let mut channels = self.channels.subscribe();
        loop {
            if let Some(channel) = self.channel(node) {
                return channel;
            }
            let _ = channels.changed().await;
        }
    }

    pub(crate) fn connected(&self, node: &str) -> Result<Arc<Channel>, Failure> {
        self.channel(node).ok_or_else(|| Failure::Unanswered(out_of_reach(node, "is not connected")))
    }

    pub(crate) async fn ask(&self, node: &str, request: &Request) -> Result<Reply, Failure> {
        self.connected(node)?.ask(request, self.settings.request_timeout).await
    }

    pub(crate) async fn accept_links(self: Arc<Self>, mut links: Links) {
        while let Some(link) = links.recv().await {
            let span = tracing::info_span!("link", node = link.peer().name);
            let (ended, receiving, uploading, granted, next_id, waiting) = Default::default();
            let (core, channel) =
                (self.clone(), Arc::new(Channel { link, ended, receiving, uploading, granted, next_id, waiting }));
            let attend = async move {
                tokio::join!(core.take_messages(&channel), core.take_blobs(&channel), core.take_frames(&channel))
            };
            self.spawn(attend.instrument(span));
        }
    }

    async fn take_messages(self: &Arc<Self>, channel: &Arc<Channel>) {
        while let Ok(message) = channel.link.recv().await {
            match message {
                Message::Inventory { json } => match Message::read_inventory(&json) {
                    Ok(inventory) => self.take_inventory(channel, inventory),
                    Err(error) => {
                        tracing::warn!("{error}");
                        self.take_inventory(channel, Inventory::default());
                    }
                },
                Message::Reply { id, json } => {
                    if let Some(answer) = channel.waiting.lock().remove(&id) {
                        let _ = answer.send(Message::read_reply(&json));
                    }
                }
                Message::Event { line } => self.take_event(channel, line).await,
                // A task starts only when its node has its builds, and the link lets no node send the other two.
                Message::WantBlob { .. } | Message::Request { .. } | Message::Ack { .. } => {}
            }
        }
        self.channels.send_if_modified(|channels| {
            let is_current = channels.get(channel.node()).is_some_and(|current| Arc::ptr_eq(current, channel));
            if is_current {
                channels.remove(channel.node());
                self.scheduler().fleet.lose(channel.node(), self.now());
            }
            is_current
        });
        channel.ended.cancel();
    }

    fn take_inventory(&self, channel: &Arc<Channel>, inventory: Inventory) {
        let node = channel.node();
        self.channels.send_if_modified(|channels| {
            let is_new = channels.get(node).is_none_or(|current| !Arc::ptr_eq(current, channel));
            // The last words of a link that has been replaced.
            if is_new && channel.link.is_closed() {
                return false;
            }
            let mut scheduler = self.scheduler();
            let was_listing = scheduler.fleet.standing(node).is_some_and(|standing| standing.is_listing);
            scheduler.fleet.update(node, &channel.link.peer().labels, inventory);
            if is_new {
                channels.insert(node.to_owned(), channel.clone());
                scheduler.refresh();
            } else {
                scheduler.dispatch();
            }
            is_new || was_listing
        });
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Refused(error) | Failure::Unanswered(error) => error,
        }
    }
}

pub(crate) fn out_of_reach(node: &str, what: &str) -> Error {
    Error::new(Code::NodeUnreachable, format!("node {node} {what}")).hint("`tapproof nodes` shows each node's link")
}

/// The error for a reply of the wrong kind.
pub(crate) fn misanswered(node: &str) -> Error {
    Error::new(Code::Internal, format!("node {node} sent a reply of the wrong kind"))
        .hint("run the same version of tapproof on both sides")
}
