//! The apps that tasks install, and the other files that they need: kept open from submission on, and streamed to the nodes that lack them.

use std::{
    collections::{BTreeMap, HashMap},
    fs::File,
    io::{self, Cursor},
    os::unix::fs::FileExt,
    path::PathBuf,
    sync::{Arc, Weak},
};

use futures_util::stream;
use parking_lot::Mutex;
use tapproof_client::api::Upload;
use tapproof_link::Cause;
use tapproof_loader::files;
use tapproof_plan::{Plan, PlanFile};
use tapproof_protocol::{Reply, Request};
use tapproof_screen::text::quote;
use tapproof_types::{
    error::{Code, Error},
    ids::{Blob, Digest},
};
use tokio::io::AsyncRead;
use tokio_util::io::StreamReader;

use crate::{
    channel::{Channel, Failure, misanswered},
    clock::TICK,
    engine::Core,
    live::Live,
};

/// One task's builds. An open file can still be read after it is deleted, so the caller may exit, or build again, while
/// the task waits.
pub(crate) type Builds = BTreeMap<Digest, Arc<File>>;

type Offer = fn(Vec<Digest>) -> Request;

/// Shares one descriptor between all the tasks of a suite.
#[derive(Default)]
pub(crate) struct OpenBuilds(Mutex<HashMap<(Digest, PathBuf), Weak<File>>>);

impl OpenBuilds {
    pub(crate) fn open(&self, plan: &Plan, paths: &BTreeMap<Digest, PathBuf>) -> Result<Builds, Error> {
        let open = |build: &PlanFile| {
            let path = paths.get(&build.digest).ok_or_else(|| unusable(build, "no file was given for it"))?;
            let mut open = self.0.lock();
            open.retain(|_, file| file.strong_count() > 0);
            let shared = open.entry((build.digest.clone(), path.clone())).or_default();
            let file = shared.upgrade().map_or_else(|| files::open(path).map(Arc::new), Ok);
            let file = file.map_err(|error| unusable(build, &error.to_string()))?;
            if file.metadata().is_ok_and(|metadata| metadata.len() != build.bytes) {
                return Err(unusable(build, "it has changed since the plan was read"));
            }
            *shared = Arc::downgrade(&file);
            Ok((build.digest.clone(), file))
        };
        plan.files().iter().map(open).collect()
    }
}

impl Core {
    /// Returns once the node has every file that the plan needs on the device of this name.
    pub(crate) async fn send_builds(
        &self,
        live: &Live,
        plan: &Plan,
        name: Option<&str>,
        node: &str,
    ) -> Result<(), Failure> {
        let builds = plan.builds_on(name).map(|file| (file, (|digests| Request::OfferBuilds { digests }) as Offer));
        let others =
            plan.attachments_on(name).map(|file| (file, (|digests| Request::OfferAttachments { digests }) as Offer));
        for (build, offer) in builds.chain(others).collect::<Vec<_>>() {
            let channel = self.connected(node)?;
            live.waits_for(format!("the upload of {} to {node}", quote(&build.path)));
            // One at a time, so that the other tasks of a suite find the build already there.
            let _turn = channel.uploading.lock().await;
            if self.lacks(&channel, &build, offer).await? {
                upload(&channel, live, &build).await?;
                self.await_arrival(&channel, &build, offer).await?;
            }
        }
        Ok(())
    }

    async fn lacks(&self, channel: &Channel, build: &PlanFile, offer: Offer) -> Result<bool, Failure> {
        match channel.ask(&offer(vec![build.digest.clone()]), self.settings.request_timeout).await? {
            Reply::Missing { digests } => Ok(!digests.is_empty()),
            _ => Err(Failure::Refused(misanswered(channel.node()))),
        }
    }

    /// Sending only queues, and a link that broke now would leave a running task waiting for its build.
    async fn await_arrival(&self, channel: &Channel, build: &PlanFile, offer: Offer) -> Result<(), Failure> {
        let deadline = self.now() + self.settings.node_timeout;
        while self.lacks(channel, build, offer).await? {
            if self.now() >= deadline {
                return Err(Failure::Refused(unusable(build, "the node did not store it, and its log may say why")));
            }
            tokio::time::sleep(TICK / 10).await;
        }
        Ok(())
    }
}

async fn upload(channel: &Channel, live: &Live, build: &PlanFile) -> Result<(), Failure> {
    let file = live.builds.get(&build.digest).ok_or_else(|| Failure::Refused(unusable(build, "it is gone")))?;
    let report = |sent| {
        let upload = Upload { path: build.path.clone(), node: channel.node().to_owned(), sent, total: build.bytes };
        live.view.send_modify(|view| view.upload = Some(upload));
    };
    let blob = Blob { digest: build.digest.clone(), bytes: build.bytes };
    // The link may have carried it before, to a node that has evicted it since.
    channel.link.resend_blob(&blob, read(file.clone(), report)).await.map_err(|error| match error.cause {
        _ if channel.link.is_closed() => Failure::Unanswered(error.into()),
        Cause::BadBlob => Failure::Refused(unusable(build, "it has changed since the plan was read")),
        _ => Failure::Refused(unusable(build, &error.message)),
    })
}

/// Reads by position, since other uploads share the descriptor. `report` is told how much has been read.
fn read(file: Arc<File>, report: impl Fn(u64)) -> impl AsyncRead {
    StreamReader::new(stream::try_unfold((file, report, 0), |(file, report, at)| async move {
        let own = file.clone();
        let read_piece = move || {
            let mut piece = vec![0; PIECE];
            let length = own.read_at(&mut piece, at)?;
            piece.truncate(length);
            Ok::<_, io::Error>(piece)
        };
        let piece = tokio::task::spawn_blocking(read_piece).await??;
        let at = at + piece.len() as u64;
        report(at);
        Ok::<_, io::Error>((!piece.is_empty()).then(|| (Cursor::new(piece), (file, report, at))))
    }))
}

fn unusable(build: &PlanFile, why: &str) -> Error {
    Error::new(Code::EvidenceUnavailable, format!("the file {} cannot be sent: {why}", quote(&build.path)))
        .hint("run the plan again")
}

const PIECE: usize = 1 << 20;
