//! The apps that tasks install: kept open from submission on, and streamed to the nodes that lack them.

use std::{
    collections::{BTreeMap, HashMap},
    fs::File,
    io::{self, Cursor},
    os::unix::fs::FileExt,
    path::PathBuf,
    sync::{Arc, Mutex, Weak},
};

use futures_util::stream;
use tapproof_link::Cause;
use tapproof_model::{
    error::{Code, Error},
    event::Blob,
    ids::Digest,
    plan::{Action, Build, Plan},
    protocol::{Reply, Request},
    text::quote,
};
use tokio::io::AsyncRead;
use tokio_util::io::StreamReader;

use crate::{
    api::Upload,
    channel::{Channel, Failure, misanswered},
    engine::Core,
    files, held,
    live::Live,
};

/// One task's builds. An open file outlasts its name, so the caller may leave, or build again, while the task waits.
pub(crate) type Builds = BTreeMap<Digest, Arc<File>>;

/// Shares one descriptor between all the tasks of a suite.
#[derive(Default)]
pub(crate) struct OpenBuilds(Mutex<HashMap<(Digest, PathBuf), Weak<File>>>);

impl OpenBuilds {
    pub(crate) fn open(&self, plan: &Plan, paths: &BTreeMap<Digest, PathBuf>) -> Result<Builds, Error> {
        let open = |build: &Build| {
            let path = paths.get(&build.digest).ok_or_else(|| unusable(build, "no file was given for it"))?;
            let mut open = held(&self.0);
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
        plan.builds().map(open).collect()
    }
}

impl Core {
    /// Sends a node the builds that it lacks, of those that the plan installs on the device of this name.
    pub(crate) async fn send_builds(
        &self,
        live: &Live,
        plan: &Plan,
        name: Option<&str>,
        node: &str,
    ) -> Result<(), Failure> {
        let steps = plan.steps.iter().filter(|step| step.device.as_deref() == name);
        let builds: Vec<_> = steps
            .filter_map(|step| if let Action::InstallApp(build) = &step.action { Some(build) } else { None })
            .collect();
        if builds.is_empty() {
            return Ok(());
        }
        let offer = Request::OfferBuilds { digests: builds.iter().map(|build| build.digest.clone()).collect() };
        let Reply::Missing { digests } = self.ask(node, &offer).await? else {
            return Err(Failure::Refused(misanswered(node)));
        };
        for build in builds.into_iter().filter(|build| digests.contains(&build.digest)) {
            let gone = || Failure::Unanswered(crate::channel::out_of_reach(node, "is not connected"));
            let channel = self.channel(node).ok_or_else(gone)?;
            let file = live.builds.get(&build.digest).ok_or_else(|| Failure::Refused(unusable(build, "it is gone")))?;
            live.waits_for(format!("the upload of {} to {node}", quote(&build.path)));
            let report = |sent| {
                let upload = Upload { path: build.path.clone(), node: node.to_owned(), sent, total: build.bytes };
                live.view.send_modify(|view| view.upload = Some(upload));
            };
            let blob = Blob { digest: build.digest.clone(), bytes: build.bytes };
            channel.link.send_blob(&blob, read(file.clone(), report)).await.map_err(|error| match error.cause {
                _ if channel.link.is_closed() => Failure::Unanswered(error.into()),
                Cause::BadBlob => Failure::Refused(unusable(build, "it has changed since the plan was read")),
                _ => Failure::Refused(unusable(build, &error.message)),
            })?;
        }
        Ok(())
    }

    /// A node is given only the builds of tasks that are running on it.
    pub(crate) fn resend_build(&self, channel: &Arc<Channel>, digest: &Digest) {
        let find = |live: &Arc<Live>| {
            let file = live.builds.get(digest)?.clone();
            let record = &live.view.borrow().record;
            let build = record.spec.builds().find(|build| build.digest == *digest)?;
            let is_here = record.placements.iter().any(|placement| placement.node == channel.node());
            is_here.then(|| (Blob { digest: digest.clone(), bytes: build.bytes }, file))
        };
        let Some((blob, file)) = held(&self.tasks).values().find_map(find) else { return };
        let link = channel.link.clone();
        self.spawn(async move {
            if let Err(error) = link.resend_blob(&blob, read(file, |_| {})).await {
                tracing::warn!("cannot send a build again: {error}");
            }
        });
    }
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

fn unusable(build: &Build, why: &str) -> Error {
    Error::new(Code::EvidenceUnavailable, format!("the build {} cannot be sent: {why}", quote(&build.path)))
        .hint("run the plan again")
}

const PIECE: usize = 1 << 20;
