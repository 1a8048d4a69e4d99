//! Plays a script: it starts the parties, is their callers, and makes each mishap happen and then end.

use std::{
    cell::{Cell, RefCell},
    fs,
    net::SocketAddr,
    path::PathBuf,
    sync::{Arc, LazyLock, atomic::Ordering},
    time::Duration,
};

use futures_util::future::join_all;
use parking_lot::Mutex;
use tapproof_agent::{Node, NodeOptions};
use tapproof_client::{
    Client,
    api::{EngineStatus, Submission},
};
use tapproof_config::{Home, Settings};
use tapproof_engine::Engine;
use tapproof_link::{
    InviteOptions, Keyring, LinkSettings, Network, Role,
    sim::{Conditions, SimNetwork},
};
use tapproof_loader::{Limits, Options, files::LocalFiles};
use tapproof_mock::{APP_ID, MockProvider, MockSettings, Phone};
use tapproof_os::files::create_private_folder;
use tapproof_plan::policy::{Policy, Risk};
use tapproof_protocol::task::TaskRecord;
use tapproof_store::Store;
use tapproof_types::ids::TaskId;
use tempfile::TempDir;
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};

use super::{
    BEAT,
    cable::{Hub, Meter},
    promises::Aftermath,
    queue::kept_waiting,
    script::{Job, Kind, LINKS, Mishap, PHONES, Party, Script, Strike},
};
use crate::{lab::connect, server::Server};

pub(super) struct World {
    net: SimNetwork,
    hosts: [Host; 4],
    meter: Arc<Meter>,
    server: Arc<Server>,
    /// The task of each job, once it is admitted.
    task_ids: RefCell<Vec<Option<TaskId>>>,
    unfinished: watch::Sender<usize>,
    /// One entry for each strike.
    pub(super) stages: Vec<Cell<Stage>>,
    struck_too_late: Cell<bool>,
    folder: TempDir,
}

#[derive(Clone, Copy)]
pub(super) enum Stage {
    ToCome,
    UnderWay,
    Over,
}

struct Host {
    party: Party,
    address: Cell<SocketAddr>,
    program: Program,
    /// One outage at a time, and one full disk.
    outage: tokio::sync::Mutex<()>,
    disk: tokio::sync::Mutex<()>,
}

enum Program {
    /// Its store stays open through a kill. The tests with real processes open it again.
    Controller {
        home: Home,
        store: Store,
        engine: Arc<Mutex<Option<Engine>>>,
        client: Client,
    },
    Node {
        hub: Hub,
        node: RefCell<Option<Node>>,
    },
}

impl World {
    pub(super) fn play(script: &Script) -> Aftermath {
        // With no I/O driver there can be no real socket, and a step of the clock makes no system call.
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
        runtime.block_on(async {
            let world = Self::new(script);
            world.pair().await;
            world.net.set_conditions(script.network);
            let strikes = script.strikes.iter().zip(&world.stages);
            let strikes = join_all(strikes.map(|(strike, stage)| world.strike(strike, stage, script.network)));
            let callers = script.jobs.iter().enumerate().map(|(mark, job)| world.call(mark, job));
            let callers = join_all(callers.map(|caller| timeout(TIMEOUT, caller)));
            let mut waited = None;
            let watch = async {
                waited = Some(kept_waiting(&world, script).await);
                std::future::pending().await
            };
            let (_, told) = tokio::select! {
                biased;
                played = async { tokio::join!(biased; strikes, callers) } => played,
                never = watch => never,
            };
            let is_delivered = world.deliver_the_rest().await;
            let stores = script.jobs.iter().map(|job| world.controller(job.by).0.clone());
            Aftermath {
                told: told.into_iter().map(Result::ok).collect(),
                stores: stores.collect(),
                records: (0..PHONES.len()).map(|phone| world.phone(phone).record()).collect(),
                payments: std::mem::take(&mut world.meter.payments.lock()),
                requests: world.server.requests(),
                is_delivered,
                kept_waiting: waited,
                struck_too_late: world.struck_too_late.get(),
                _folder: world.folder,
            }
        })
    }

    fn new(script: &Script) -> Self {
        // On a real disk, syncing would take most of the time.
        let folder = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap();
        let meter = Arc::<Meter>::default();
        let host = |party: Party| {
            let program = if let Party::Ci | Party::Laptop = party {
                let home = Home::at(folder.path().join(name(party))).unwrap();
                let evidence = home.path().join("evidence");
                // No disk here runs out of bytes, and setting megabytes aside for that would slow every play.
                create_private_folder(&evidence).and_then(|()| fs::write(evidence.join("reserve"), "")).unwrap();
                let store = Store::open(&evidence, &home.index()).unwrap();
                let engine = Arc::<Mutex<Option<Engine>>>::default();
                let running = engine.clone();
                Program::Controller { home, store, engine, client: Client::new(move || connect(running.clone())) }
            } else {
                let devices = PHONES.iter().filter(|phone| phone.starts_with(&name(party))).count() as u16;
                let phones = MockProvider::new(MockSettings { devices, ..MockSettings::default() });
                let hub = Hub { phones, meter: meter.clone(), breakages: Arc::default() };
                Program::Node { hub, node: RefCell::default() }
            };
            // In the range that is kept for documentation, and only ever on the simulated network.
            let address = Cell::new(([192, 0, 2, 1 + party as u8], 7000).into());
            Host { party, address, program, outage: Default::default(), disk: Default::default() }
        };
        Self {
            net: SimNetwork::new(script.seed, Conditions::default()),
            hosts: [Party::Ci, Party::Laptop, Party::Rack, Party::Mac].map(host),
            task_ids: RefCell::new(vec![None; script.jobs.len()]),
            unfinished: watch::Sender::new(script.jobs.len()),
            stages: vec![Cell::new(Stage::ToCome); script.strikes.len()],
            struck_too_late: Cell::new(false),
            meter,
            server: Arc::default(),
            folder,
        }
    }

    async fn pair(&self) {
        let networks = join_all(self.hosts.iter().map(|host| self.start(host))).await;
        for (controller, node) in LINKS {
            let (listener, dialer) = if controller == Party::Ci { (controller, node) } else { (node, controller) };
            let invite = InviteOptions { name: Some(name(dialer)), ..InviteOptions::default() };
            let token = networks[listener as usize].keyring().invite(invite).unwrap();
            networks[dialer as usize].join(&token, None).await.unwrap();
        }
        sleep(Duration::from_millis(100)).await;
    }

    async fn start(&self, host: &Host) -> Network {
        let (dir, address) = (self.dir(host.party), host.address.get());
        let role = if matches!(host.program, Program::Node { .. }) { Role::Node } else { Role::Controller };
        let keyring = Keyring::open(dir.join("keys"), role).unwrap();
        let (network, links) =
            Network::start_on(keyring, name(host.party), LinkSettings::default(), self.net.socket(address)).unwrap();
        match &host.program {
            Program::Controller { home, store, engine, .. } => {
                let (store, server) = (store.clone(), self.server.clone());
                let started =
                    Engine::start(home, &SETTINGS, network.clone(), links, store, server, crate::suites::generate())
                        .await
                        .unwrap();
                *engine.lock() = Some(started);
            }
            Program::Node { hub, node } => {
                let policy = Policy { allowed_apps: vec![APP_ID.into()], ..SETTINGS.policy() };
                let settings = SETTINGS.section("node").unwrap();
                let vision = tapproof_agent::Vision::new(&SETTINGS.section("vision").unwrap()).unwrap();
                let options = NodeOptions {
                    dir,
                    settings,
                    policy,
                    vision,
                    providers: vec![Arc::new(hub.clone())],
                    proxy: Default::default(),
                };
                node.replace(Some(Node::start(options, network.clone(), links).await.unwrap()));
            }
        }
        if let Party::Ci | Party::Rack = host.party {
            network.listen(address).await.unwrap();
        }
        network
    }

    /// What the caller is told in the end. It asks again after any error, as its idempotency key lets it.
    async fn call(&self, mark: usize, job: &Job) -> TaskRecord {
        let (client, files) = (self.controller(job.by).1, LocalFiles::within(&Limits::default(), &[]));
        let submission = Submission {
            plan: tapproof_loader::load_value(&job.plan(mark), &Options::default(), &files).unwrap(),
            approved: (job.kind == Kind::Approved).then_some(Risk::ExternalSideEffect).into_iter().collect(),
            idempotency_key: Some(mark.to_string()),
            wait_for_nodes: job.waits_for_nodes,
            is_operators: true,
            ..Submission::default()
        };
        sleep(job.delay).await;
        let task_id = insist(|| client.submit(submission.clone())).await.task_id;
        self.task_ids.borrow_mut()[mark] = Some(task_id.clone());
        if let Some(delay) = job.cancel_after {
            sleep(delay).await;
            insist(|| client.cancel(&task_id)).await;
        }
        let record = insist(|| client.wait(&task_id, None)).await;
        self.unfinished.send_modify(|unfinished| *unfinished -= 1);
        record
    }

    async fn strike(&self, Strike { mishap, calls, delay, lasts }: &Strike, stage: &Cell<Stage>, usual: Conditions) {
        let mut counted = self.meter.calls.subscribe();
        let _ = timeout(Duration::from_secs(5), counted.wait_for(|counted| counted >= calls)).await;
        if !delay.is_zero() {
            sleep(*delay).await;
        }
        self.struck_too_late.set(*self.unfinished.borrow() == 0);
        stage.set(Stage::UnderWay);
        match mishap {
            Mishap::Kill(party) => self.restart(*party, false, *lasts).await,
            Mishap::Stop(party) => self.restart(*party, true, *lasts).await,
            Mishap::Cut(a, b) => {
                let [a, b] = [a, b].map(|party| self.host(*party).address.get().ip());
                self.net.partition(a, b);
                self.endure(*lasts).await;
                self.net.heal(a, b);
            }
            Mishap::Loss(loss) => {
                self.net.set_conditions(Conditions { loss: *loss, ..usual });
                self.endure(*lasts).await;
                self.net.set_conditions(usual);
            }
            Mishap::Move => {
                let address = &self.host(Party::Mac).address;
                let next = SocketAddr::new(address.get().ip(), address.get().port() + 1);
                self.net.readdress(address.replace(next), next);
            }
            Mishap::FullDisk(party) => self.fill_disk(*party, self.endure(*lasts)).await,
            Mishap::StaysFull(party, restarts) => {
                let meanwhile = async {
                    self.standstill().await;
                    if *restarts {
                        self.restart(*party, false, BEAT).await;
                    }
                };
                self.fill_disk(*party, meanwhile).await;
            }
            Mishap::FailFast(party) => {
                let Program::Node { hub, .. } = &self.host(*party).program else { panic!("{party:?} is no node") };
                hub.breakages.fetch_add(1, Ordering::Relaxed);
                self.endure(*lasts).await;
                hub.breakages.fetch_sub(1, Ordering::Relaxed);
            }
            Mishap::SlowRedial(unreachable) => {
                let [ci, nodes @ ..] =
                    [Party::Ci, Party::Rack, Party::Mac].map(|own| self.host(own).address.get().ip());
                nodes.iter().for_each(|node| self.net.partition(ci, *node));
                self.restart(Party::Ci, false, *lasts).await;
                self.endure(*unreachable).await;
                nodes.iter().for_each(|node| self.net.heal(ci, *node));
            }
            Mishap::Phone(phone, fault) => {
                self.phone(*phone).misbehave(fault.clone());
                self.endure(*lasts).await;
                self.phone(*phone).behave();
            }
        }
        stage.set(Stage::Over);
    }

    /// Returns once every task has been submitted, and those that were admitted have ended or wait for a new node.
    async fn standstill(&self) {
        let is_stuck = |party| {
            let waits = |what: &String| what.starts_with("a node to join");
            self.status(party).is_some_and(|status| status.queue.iter().all(|task| task.waiting_for.iter().any(waits)))
        };
        self.endure(Duration::from_secs(2)).await;
        while !(is_stuck(Party::Ci) && is_stuck(Party::Laptop)) {
            sleep(Duration::from_secs(1)).await;
        }
    }

    /// A mishap ends early once every task has, since idle seconds are most of what a play costs.
    async fn endure(&self, lasts: Duration) {
        sleep(BEAT).await;
        let _ = timeout(lasts.saturating_sub(BEAT), self.unfinished.subscribe().wait_for(|count| *count == 0)).await;
    }

    async fn restart(&self, party: Party, in_good_order: bool, away: Duration) {
        let host = self.host(party);
        let _outage = host.outage.lock().await;
        if !in_good_order {
            self.net.unplug(host.address.get());
        }
        match &host.program {
            Program::Controller { engine, .. } => {
                let engine = engine.lock().take().unwrap();
                engine.stop().await;
            }
            Program::Node { node, .. } if in_good_order => drop(node.take().unwrap().stop().await),
            Program::Node { node, .. } => drop(node.take()),
        }
        self.endure(away).await;
        self.start(host).await;
    }

    /// No new file can be made where it matters: a controller's records and blobs, or a node's spools.
    /// Files that are open can still grow; the tests with real processes fill a real file system.
    async fn fill_disk(&self, party: Party, meanwhile: impl Future<Output = ()>) {
        let host = self.host(party);
        let _disk = host.disk.lock().await;
        if let Program::Controller { .. } = host.program {
            let (scratch, aside) = (self.dir(party).join("evidence/scratch"), self.dir(party).join("aside"));
            fs::rename(&scratch, &aside).unwrap();
            meanwhile.await;
            return fs::rename(aside, scratch).unwrap();
        }
        let mut blocked = vec![self.dir(party).join("spool/probe")];
        // The node's own check has this name for a moment, on another thread.
        while fs::create_dir(&blocked[0]).is_err() {
            sleep(BEAT).await;
        }
        let block = async {
            loop {
                for task_id in self.task_ids.borrow().iter().flatten() {
                    let spools = (0..6).map(|segment| self.dir(party).join(format!("spool/{task_id}.{segment}.spool")));
                    blocked.extend(spools.filter(|spool| fs::create_dir(spool).is_ok()));
                }
                let is_all_known = self.task_ids.borrow().iter().all(Option::is_some);
                sleep(if is_all_known { TIMEOUT } else { BEAT }).await;
            }
        };
        tokio::select! {
            () = block => {}
            () = meanwhile => {}
        }
        blocked.iter().for_each(|spool| fs::remove_dir(spool).unwrap());
    }

    /// Whether the controllers come to have stored every verdict, and the nodes to have nothing left that a controller
    /// has not acknowledged.
    async fn deliver_the_rest(&self) -> bool {
        let is_stored = |party| self.controller(party).0.unfinished().unwrap().is_empty();
        let is_empty = |party| fs::read_dir(self.dir(party).join("spool")).unwrap().next().is_none();
        let delivered = async {
            while !(is_empty(Party::Rack) && is_empty(Party::Mac) && is_stored(Party::Ci) && is_stored(Party::Laptop)) {
                sleep(Duration::from_millis(250)).await;
            }
        };
        timeout(TIMEOUT, delivered).await.is_ok()
    }

    fn host(&self, party: Party) -> &Host {
        &self.hosts[party as usize]
    }

    fn dir(&self, party: Party) -> PathBuf {
        self.folder.path().join(name(party))
    }

    /// Nothing while the controller is away.
    pub(super) fn status(&self, party: Party) -> Option<EngineStatus> {
        let Program::Controller { engine, .. } = &self.host(party).program else { panic!("{party:?} is a node") };
        engine.lock().as_ref().map(Engine::status)
    }

    pub(super) fn mark_of(&self, task_id: &TaskId) -> Option<usize> {
        self.task_ids.borrow().iter().position(|own| own.as_ref() == Some(task_id))
    }

    pub(super) fn controller(&self, party: Party) -> (&Store, &Client) {
        let Program::Controller { store, client, .. } = &self.host(party).program else {
            panic!("{party:?} is a node")
        };
        (store, client)
    }

    fn phone(&self, place: usize) -> Phone {
        let (node, id) = PHONES[place].split_once('/').unwrap();
        let found = self.hosts.iter().find_map(|host| match &host.program {
            Program::Node { hub, .. } if name(host.party) == node => Some(hub.phones.phone(id)),
            _ => None,
        });
        found.unwrap()
    }
}

fn name(party: Party) -> String {
    format!("{party:?}").to_lowercase()
}

async fn insist<T, E, F: Future<Output = Result<T, E>>>(call: impl Fn() -> F) -> T {
    loop {
        match call().await {
            Ok(answer) => return answer,
            Err(_) => sleep(Duration::from_secs(1)).await,
        }
    }
}

static SETTINGS: LazyLock<Settings> = LazyLock::new(|| {
    let folder = tempfile::tempdir().unwrap();
    let home = Home::at(folder.path()).unwrap();
    let config = "queue = { node_timeout = '30s', local_grace = '0s' }\n\
         node.controllers = { laptop.devices = ['mock-device-1'], ci = {} }";
    fs::write(home.config_file(), config).unwrap();
    Settings::load(&home, &[]).unwrap()
});

/// Of paused time.
const TIMEOUT: Duration = Duration::from_secs(15 * 60);
