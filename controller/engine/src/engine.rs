//! The engine's lifecycle: the state that its parts share, how it starts and stops, and the loop that ticks its clock.

use std::{
    collections::{BTreeMap, HashMap},
    io,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use parking_lot::{Mutex, MutexGuard};
use tapproof_client::{
    Client,
    api::{EngineStatus, LOCAL_NODE},
    suite::Generate,
};
use tapproof_config::{Home, Settings};
use tapproof_link::{Cause, LinkSettings, Links, Network};
use tapproof_plan::policy::Policy;
use tapproof_store::{Store, StoreError};
use tapproof_types::{
    error::{Code, Error},
    ids::TaskId,
};
use tokio::{
    io::{AsyncRead, AsyncWrite, DuplexStream},
    sync::watch,
    task::JoinHandle,
    time::sleep,
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::{
    admission::Admission,
    blobs::Arrivals,
    builds::OpenBuilds,
    channel::Channel,
    clock::{Clock, Moment, TICK},
    http::HttpTransport,
    live::Live,
    live_views::LiveViews,
    metrics::Metrics,
    recorder::Recorders,
    scheduler::Scheduler,
    settings::QueueSettings,
    suite::Suites,
};

/// Cheap to clone. It runs until [`Engine::stop`].
#[derive(Clone)]
pub struct Engine(Arc<Core>);

pub(crate) struct Core {
    pub(crate) home: PathBuf,
    pub(crate) settings: QueueSettings,
    pub(crate) invite_lifetime: Duration,
    pub(crate) policy: Policy,
    pub(crate) store: Store,
    pub(crate) network: Network,
    pub(crate) http: Arc<dyn HttpTransport>,
    /// The connected nodes that have sent their inventory.
    pub(crate) channels: watch::Sender<BTreeMap<String, Arc<Channel>>>,
    /// The unfinished tasks. A finished one is only in the store.
    pub(crate) tasks: Mutex<HashMap<TaskId, Arc<Live>>>,
    pub(crate) admission: Admission,
    pub(crate) suites: Suites,
    pub(crate) recorders: Recorders,
    pub(crate) arrivals: Arrivals,
    pub(crate) builds: OpenBuilds,
    pub(crate) live_views: LiveViews,
    pub(crate) metrics: Mutex<Metrics>,
    pub(crate) listening: Mutex<Vec<std::net::SocketAddr>>,
    pub(crate) saving_holds: tokio::sync::Mutex<()>,
    pub(crate) stop_requested: CancellationToken,
    scheduler: Mutex<Scheduler>,
    clock: Mutex<Clock>,
    workers: TaskTracker,
    stopping: CancellationToken,
}

impl Engine {
    /// Takes up every task and suite that is unfinished. The co-located node may be paired before or after this.
    pub async fn start(
        home: &Home,
        settings: &Settings,
        network: Network,
        links: Links,
        store: Store,
        http: Arc<dyn HttpTransport>,
        generate: Generate,
    ) -> Result<Self, Error> {
        let notices = network.notices();
        let core = Arc::new(Core {
            home: home.path().to_owned(),
            settings: settings.section("queue")?,
            invite_lifetime: settings.section::<LinkSettings>("link")?.invite_lifetime,
            policy: settings.policy(),
            store,
            network,
            http,
            channels: watch::Sender::default(),
            tasks: Mutex::default(),
            admission: Admission::default(),
            suites: Suites::new(home.suites(), generate),
            recorders: Recorders::default(),
            arrivals: Arrivals::default(),
            builds: OpenBuilds::default(),
            live_views: LiveViews::default(),
            metrics: Mutex::default(),
            listening: Mutex::default(),
            saving_holds: tokio::sync::Mutex::default(),
            stop_requested: CancellationToken::new(),
            scheduler: Mutex::default(),
            clock: Mutex::new(Clock::new()),
            workers: TaskTracker::new(),
            stopping: CancellationToken::new(),
        });
        for peer in core.network.keyring().peers().unwrap_or_default() {
            core.scheduler().fleet.expect(peer.name);
        }
        core.restore_holds().await;
        core.recover().await?;
        core.recover_suites().await?;
        core.spawn(core.clone().accept_links(links));
        core.spawn(core.clone().follow_trust(notices));
        core.spawn(core.clone().keep_time());
        Ok(Self(core))
    }

    /// Answers one caller's calls until it hangs up or the engine stops.
    pub async fn serve(&self, stream: impl AsyncRead + AsyncWrite) {
        self.0.stopping.run_until_cancelled(self.0.serve(stream)).await;
    }

    /// A client in this process. It uses no socket, so it also works under paused time.
    pub fn client(&self) -> Client {
        let core = Arc::downgrade(&self.0);
        let stopped = || Error::new(Code::Internal, "the controller has stopped");
        Client::new(move || std::future::ready(core.upgrade().and_then(Core::connect).ok_or_else(stopped)))
    }

    pub fn status(&self) -> EngineStatus {
        self.0.status()
    }

    /// Listens where this home last did, if a node or an open invite has no other way to reach it.
    pub async fn resume_listening(&self) {
        if self.0.network.keyring().expects_dialers()
            && let Err(error) = self.0.listen_as_before().await
        {
            tracing::warn!("the nodes that dial this controller cannot reach it: {error}");
        }
    }

    /// Waits for a caller's `stop`. Whoever started the engine decides whether to exit.
    pub async fn stop_requested(&self) {
        self.0.stop_requested.cancelled().await;
    }

    /// Stops at once, as a kill would, and closes the links. The next start resumes unfinished tasks.
    pub async fn stop(&self) {
        self.0.stopping.cancel();
        self.0.workers.close();
        self.0.workers.wait().await;
        self.0.network.shutdown().await;
    }
}

impl Core {
    pub(crate) fn now(&self) -> Moment {
        self.clock.lock().now()
    }

    pub(crate) fn scheduler(&self) -> MutexGuard<'_, Scheduler> {
        self.scheduler.lock()
    }

    pub(crate) fn live(&self, task_id: &TaskId) -> Option<Arc<Live>> {
        self.tasks.lock().get(task_id).cloned()
    }

    /// A connection from inside this process, unless the engine is stopping.
    pub(crate) fn connect(self: Arc<Self>) -> Option<DuplexStream> {
        let (near, far) = (!self.stopping.is_cancelled()).then(|| tokio::io::duplex(64 << 10))?;
        self.clone().spawn(async move { self.serve(far).await });
        Some(near)
    }

    /// Runs work for no longer than the engine does.
    pub(crate) fn spawn<T: Send + 'static>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> JoinHandle<Option<T>> {
        self.workers.spawn(self.stopping.clone().run_until_cancelled_owned(work))
    }

    pub(crate) async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        let done = self.workers.spawn_blocking(work).await;
        done.map_err(|error| Error::new(Code::Internal, format!("the controller failed: {error}")))?
    }

    pub(crate) async fn in_store<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Store) -> Result<T, StoreError> + Send + 'static,
    ) -> Result<T, Error> {
        let store = self.store.clone();
        self.blocking(move || Ok(work(&store)?)).await
    }

    /// Just after the start, waits for the nodes that are still to report, unless there is `enough` already.
    /// Paired nodes have until `timeout`; the co-located one has longer, as its drivers may be slow to start.
    pub(crate) async fn await_fleet(&self, timeout: Moment, enough: impl Fn(&Scheduler) -> bool) {
        let mut channels = self.channels.subscribe();
        let local_grace = self.settings.local_grace;
        while self.now() < timeout.max(local_grace) && !enough(&self.scheduler()) {
            let is_heard = |node: &str| self.scheduler().fleet.standing(node).is_some_and(|own| !own.is_listing);
            let paired = || self.network.keyring().peers().unwrap_or_default();
            let awaits_local = !is_heard(LOCAL_NODE) && self.now() < local_grace;
            if !awaits_local && (self.now() >= timeout || paired().iter().all(|peer| is_heard(&peer.name))) {
                return;
            }
            let _ = tokio::time::timeout(TICK, channels.changed()).await;
        }
    }

    pub(crate) async fn await_whole_fleet(&self) {
        self.await_fleet(self.settings.start_grace, |_| false).await;
    }

    /// Waits for the paired nodes that are still expected to reconnect, unless there is `enough` without them.
    pub(crate) async fn await_reconnections(&self, enough: impl Fn(&Scheduler) -> bool) {
        let mut channels = self.channels.subscribe();
        let is_over = |scheduler: &Scheduler| scheduler.fleet.awaited().next().is_none() || enough(scheduler);
        while !is_over(&self.scheduler()) {
            let _ = tokio::time::timeout(TICK, channels.changed()).await;
        }
    }

    pub(crate) fn is_revoked_by(&self, node: &str) -> bool {
        self.network.last_failure(node) == Some(Cause::Revoked)
    }

    /// Stops waiting for the nodes that are not coming: one that has revoked this controller, and after the start one
    /// that did not answer when it was dialled, or has had its time to dial.
    fn give_up_on_nodes(&self, now: Moment) {
        let away = self.scheduler().fleet.away();
        for node in away {
            let failure = self.network.last_failure(&node);
            if failure == Some(Cause::Revoked) {
                self.scheduler().fleet.forget(&node);
            } else if failure.is_some() || now >= self.settings.reconnect_grace {
                self.scheduler().fleet.stop_awaiting(&node);
            }
        }
    }

    async fn keep_time(self: Arc<Self>) {
        loop {
            sleep(TICK).await;
            self.clock.lock().tick();
            let now = self.now();
            self.give_up_on_nodes(now);
            let expired = self.scheduler().tick(now, now.saturating_sub(self.settings.node_timeout));
            if !expired.is_empty() {
                let core = self.clone();
                self.spawn(async move { core.give_back_holds(expired).await });
            }
            self.arrivals.sweep();
            self.suites.forget_unused(now);
        }
    }
}

/// The error for a failed write to one of the engine's own files in the home.
pub(crate) fn cannot_write(path: &Path, error: io::Error) -> Error {
    Error::new(Code::EvidenceUnavailable, format!("cannot write {}: {error}", path.display()))
}
