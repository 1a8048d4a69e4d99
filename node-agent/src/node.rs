//! A running node: the state that its links share, and its start and end.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    fs::File,
    io,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};
use tapproof_plan::secret::Secrets;

use futures_util::future::join_all;
use parking_lot::Mutex;
use tapproof_config::{Home, Settings};
use tapproof_driver::{Provider, route::ProxySettings};
use tapproof_link::{Keyring, LOCAL, Links, Network, Role};
use tapproof_plan::policy::Policy;
use tapproof_types::{
    device::DeviceInfo,
    error::{Code, Error},
    ids::{Epoch, LeaseId, TaskId},
};
use tapproof_vision::Vision;
use tokio::{
    sync::watch,
    time::{Instant, timeout},
};
use tokio_util::{
    sync::{CancellationToken, DropGuard},
    task::TaskTracker,
};

use crate::{
    Lending, NodeSettings,
    builds::Builds,
    disk::Disk,
    disk_error,
    lab::Lab,
    lease::Controller,
    providers,
    proxy::{ProxyOptions, ProxyRuntime},
    routing::{self, Change, Journal},
    session,
    spool::Spool,
};

/// Dropping it ends the node as a crash would; [`Node::stop`] ends it in good order.
pub struct Node {
    shared: Arc<Shared>,
    network: Network,
    _alive: DropGuard,
    _only_one: File,
}

pub struct NodeOptions {
    /// Where the node keeps its spool, its builds and its epoch.
    pub dir: PathBuf,
    pub settings: NodeSettings,
    /// The owner's.
    pub policy: Policy,
    pub providers: Vec<Arc<dyn Provider>>,
    pub proxy: ProxyOptions,
    pub vision: Vision,
}

pub(crate) struct Shared {
    pub lab: Lab,
    pub policy: Policy,
    pub vision: Vision,
    pub keyring: Keyring,
    pub builds: Builds,
    /// Files to upload, and baselines.
    pub attachments: Builds,
    /// What the latest tasks' `save_state` steps have saved, for their controllers to fetch. It is never on this disk.
    pub saved_states: Mutex<VecDeque<(Controller, TaskId, Secrets)>>,
    pub proxy: ProxyRuntime,
    pub journal: Journal,
    pub disk: Disk,
    pub spool_dir: PathBuf,
    pub segments: watch::Sender<Segments>,
    /// Held while a segment is taken on or recalled. A link may still be at the one when its successor does the other.
    pub admitting: Mutex<()>,
    pub draining: watch::Sender<bool>,
    /// Cancelled to stop every running segment.
    pub stopping: CancellationToken,
    started: Instant,
    alive: CancellationToken,
    tasks: TaskTracker,
}

/// The segments that the node has taken on.
#[derive(Default)]
pub(crate) struct Segments {
    /// The segments that are running, or whose evidence is not yet acknowledged.
    pub open: BTreeMap<(TaskId, u32), Open>,
    /// The latest of those that were delivered, or that a controller was told would never run.
    /// Older ones need no memory: their lease is gone, and nothing runs without one.
    pub closed: VecDeque<((TaskId, u32), Fate)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fate {
    Taken,
    /// No copy under a lease up to this epoch will run. Under a later one the task has been placed afresh.
    Recalled(Epoch),
}

#[derive(Clone)]
pub(crate) struct Open {
    pub spool: Arc<Spool>,
    pub lease: Option<LeaseId>,
    pub cancel: CancellationToken,
}

/// Starts the node that lives inside the daemon, and links it to the daemon's own network.
pub async fn start_colocated(home: &Home, settings: &Settings, controller: &Network) -> Result<Node, Error> {
    let dir = home.local_node();
    let (network, links) = Network::start(Keyring::open(&dir, Role::Node)?, LOCAL, settings.section("link")?);
    // The daemon's engine waits for the rest of the list only where it matters, so a cold `simctl` holds up no browser.
    let options = NodeOptions::from_settings(settings, dir, Lending::ToItself)?;
    let node = Node::start_listing(options, network, links, FirstList::Partial).await?;
    Network::pair_local(controller, &node.network).await?;
    Ok(node)
}

/// What a controller is first told of the node's devices.
#[derive(Clone, Copy, PartialEq)]
enum FirstList {
    /// A controller that has long been running gives up on a queued task whose device is not in it.
    Whole,
    /// Those that have been found so far, for a controller that is starting too.
    Partial,
}

impl NodeOptions {
    pub fn from_settings(settings: &Settings, dir: PathBuf, lending: Lending) -> Result<Self, Error> {
        let providers = providers(settings, &dir, lending)?;
        let vision = Vision::new(&settings.section("vision")?)?;
        let proxy = ProxyOptions::from_settings(settings, lending)?;
        Ok(Self { settings: settings.section("node")?, policy: settings.policy(), providers, proxy, vision, dir })
    }
}

impl Node {
    /// Returns once every platform has listed its devices, so that no task is told that its device does not exist.
    pub async fn start(options: NodeOptions, network: Network, links: Links) -> Result<Self, Error> {
        let node = Self::start_listing(options, network, links, FirstList::Whole).await?;
        node.shared.lab.await_listing().await;
        Ok(node)
    }

    async fn start_listing(
        options: NodeOptions,
        network: Network,
        mut links: Links,
        first: FirstList,
    ) -> Result<Self, Error> {
        let NodeOptions { dir, settings, policy, providers, proxy, vision } = options;
        let failed = |error: io::Error| disk_error(&format!("use {}", dir.display()), error);
        let (spool_dir, keyring) = (dir.join("spool"), network.keyring().clone());
        let only_one = Self::check_alone(&dir)?;
        let reopen = |spool: Spool| {
            let key = (spool.header.task_id.clone(), spool.header.segment);
            (key, Open { spool: Arc::new(spool), lease: None, cancel: CancellationToken::new() })
        };
        let open = Spool::recover(&spool_dir, settings.keep_spool, &keyring)
            .map_err(failed)?
            .into_iter()
            .map(reopen)
            .collect();
        let disk = Disk::open(&dir, &spool_dir).await.map_err(failed)?;
        let shared = Arc::new(Shared {
            builds: Builds::open(dir.join("builds"), settings.keep_builds, u64::MAX).map_err(failed)?,
            attachments: Builds::open(dir.join("attachments"), KEPT_ATTACHMENTS, KEPT_ATTACHMENT_BYTES)
                .map_err(failed)?,
            saved_states: Mutex::default(),
            disk,
            proxy: ProxyRuntime::new(proxy, dir.join("proxy")),
            journal: Journal::open(&dir),
            lab: Lab::new(providers, settings),
            policy,
            vision,
            keyring,
            spool_dir,
            segments: watch::Sender::new(Segments { open, closed: VecDeque::new() }),
            admitting: Mutex::default(),
            draining: watch::Sender::new(false),
            stopping: CancellationToken::new(),
            started: Instant::now(),
            alive: CancellationToken::new(),
            tasks: TaskTracker::new(),
        });

        for provider in shared.lab.providers.clone() {
            let node = shared.clone();
            shared.spawn(async move { node.lab.tend(&provider).await });
        }
        let node = shared.clone();
        shared.spawn(async move {
            node.lab.await_listing().await;
            routing::tend(node).await;
        });
        let node = shared.clone();
        shared.spawn(async move { node.lab.keep_host_awake().await });
        let node = shared.clone();
        shared.spawn(async move { node.disk.tend().await });
        let node = shared.clone();
        shared.spawn(async move {
            if first == FirstList::Whole {
                node.lab.await_listing().await;
            }
            for number in 0.. {
                let Some(link) = links.recv().await else { break };
                node.spawn(session::serve(node.clone(), link, number));
            }
        });
        Ok(Self { _alive: shared.alive.clone().drop_guard(), shared, network, _only_one: only_one })
    }

    /// The lock that one node at a time has on a folder.
    pub(crate) fn check_alone(dir: &Path) -> Result<File, Error> {
        let spool_dir = dir.join("spool");
        let folder = tapproof_os::files::create_private_folder(&spool_dir).and_then(|()| File::open(&spool_dir));
        let folder = folder.map_err(|error| disk_error(&format!("use {}", dir.display()), error))?;
        folder.try_lock().map(|()| folder).map_err(|_| {
            Error::new(Code::DeviceBusy, format!("another agent is running from {}", dir.display()))
                .hint("stop it, or give this one a home of its own with TAPPROOF_HOME")
        })
    }

    pub fn network(&self) -> &Network {
        &self.network
    }

    /// Grants no new lease, and returns when the last one has ended.
    pub async fn drain(&self) {
        self.shared.draining.send_replace(true);
        self.await_no_leases(|_| true).await;
    }

    /// Returns once no device has been leased for this long, and the controllers have collected all their evidence or
    /// have had `node.delivery_timeout` more to do so.
    pub(crate) async fn await_idle(&self, period: Duration) {
        let longest = period.saturating_add(self.shared.lab.settings.delivery_timeout);
        self.await_no_leases(|idle| idle >= longest || (idle >= period && self.undelivered().is_empty())).await;
    }

    /// `is_enough` is given the time for which no device has been leased.
    async fn await_no_leases(&self, is_enough: impl Fn(Duration) -> bool) {
        let (mut changes, mut busy_at) = (self.shared.lab.changes.subscribe(), Instant::now());
        loop {
            if self.shared.lab.has_leases() {
                busy_at = Instant::now();
            } else if is_enough(busy_at.elapsed()) {
                return;
            }
            timeout(Duration::from_secs(1), changes.changed()).await.ok();
        }
    }

    /// The tasks whose evidence a paired controller has yet to collect.
    fn undelivered(&self) -> BTreeSet<TaskId> {
        let segments = self.shared.segments.borrow();
        let headers = segments.open.values().map(|open| &open.spool.header);
        let awaited = headers.filter(|header| header.controller.is_paired(&self.shared.keyring));
        awaited.map(|header| header.task_id.clone()).collect()
    }

    /// Stops what is running, gives the controllers a moment to collect the evidence, puts back the devices'
    /// proxy settings, and closes every driver. Returns the tasks whose evidence is left on this machine.
    pub async fn stop(self) -> BTreeSet<TaskId> {
        let shared = &self.shared;
        shared.draining.send_replace(true);
        shared.stopping.cancel();
        let is_connected =
            |name: &str| self.network.status().iter().any(|status| status.connected && status.peer.name == name);
        let is_settled =
            |open: &Open| open.spool.contents.borrow().sealed && !is_connected(&open.spool.header.controller.name);
        let mut segments = shared.segments.subscribe();
        timeout(Duration::from_secs(5), segments.wait_for(|segments| segments.open.values().all(is_settled)))
            .await
            .ok();
        shared.alive.cancel();
        shared.tasks.close();
        shared.tasks.wait().await;
        routing::restore_all(shared).await;
        join_all(shared.lab.all().iter().map(|device| device.close(&shared.lab.settings))).await;
        self.network.shutdown().await;
        self.undelivered()
    }
}

impl Shared {
    /// Runs a future for no longer than the node lives.
    pub(crate) fn spawn(&self, future: impl Future<Output = ()> + Send + 'static) {
        self.tasks.spawn(self.alive.clone().run_until_cancelled_owned(future));
    }

    pub(crate) fn change<'a>(
        &'a self,
        device: DeviceInfo,
        setting: Box<dyn ProxySettings + 'a>,
        is_kept: bool,
    ) -> Change<'a> {
        Change { journal: &self.journal, proxy: &self.proxy, node: &self.lab.settings, device, setting, is_kept }
    }

    /// The node's monotonic clock. It is never 0.
    pub(crate) fn now_ms(&self) -> u64 {
        self.ms_at(Instant::now())
    }

    pub(crate) fn ms_at(&self, instant: Instant) -> u64 {
        instant.duration_since(self.started).as_millis() as u64 + 1
    }
}

impl Segments {
    pub(crate) fn close(&mut self, key: (TaskId, u32), fate: Fate) {
        self.open.remove(&key);
        self.closed.truncate(4095);
        self.closed.push_front((key, fate));
    }

    /// `None` if the node has not heard of this segment.
    pub(crate) fn fate(&self, key: &(TaskId, u32)) -> Option<Fate> {
        let closed = || self.closed.iter().find(|(other, _)| other == key).map(|(_, fate)| *fate);
        self.open.contains_key(key).then_some(Fate::Taken).or_else(closed)
    }
}

const KEPT_ATTACHMENTS: usize = 2_000;
const KEPT_ATTACHMENT_BYTES: u64 = 4 << 30;
