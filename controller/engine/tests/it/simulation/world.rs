//! Plays a script: it starts the parties, is their callers, and makes each mishap happen and then end.

use std::{
    cell::{Cell, RefCell},
    fs,
    net::SocketAddr,
    path::PathBuf,
    sync::{Arc, LazyLock, Mutex},
    time::Duration,
};

use futures_util::future::join_all;
use tapproof_agent::{Node, NodeOptions};
use tapproof_config::{Home, Settings};
use tapproof_engine::{Engine, api::Submission, client::Client, files::LocalFiles};
use tapproof_evidence::Store;
use tapproof_link::{
    InviteOptions, Keyring, LinkSettings, Network, Role,
    sim::{Conditions, SimNetwork},
};
use tapproof_mock::{APP_ID, MockProvider, MockSettings, Phone};
use tapproof_model::{
    ids::TaskId,
    policy::{Policy, Risk},
    source::{self, Limits, Options},
    task::TaskRecord,
};
use tempfile::TempDir;
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};

use super::{
    BEAT,
    cable::{Hub, Meter},
    promises::Aftermath,
    script::{Errand, Kind, LINKS, Mishap, PHONES, Party, Script, Strike},
};
use crate::lab::connect;

pub(super) struct World {
    net: SimNetwork,
    hosts: [Host; 4],
    meter: Arc<Meter>,
    /// Of each errand, once it is admitted.
    task_ids: RefCell<Vec<Option<TaskId>>>,
    unfinished: watch::Sender<usize>,
    struck_too_late: Cell<bool>,
    folder: TempDir,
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
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().start_paused(true).build().unwrap();
        runtime.block_on(async {
            let world = Self::new(script);
            world.pair().await;
            world.net.set_conditions(script.network);
            let strikes = join_all(script.strikes.iter().map(|strike| world.strike(strike, script.network)));
            let callers = script.errands.iter().enumerate().map(|(mark, errand)| world.call(mark, errand));
            let callers = join_all(callers.map(|caller| timeout(PATIENCE, caller)));
            let (_, told) = tokio::join!(biased; strikes, callers);
            let is_delivered = world.deliver_the_rest(script).await;
            let stores = script.errands.iter().map(|errand| world.controller(errand.by).0.clone());
            Aftermath {
                told: told.into_iter().map(Result::ok).collect(),
                stores: stores.collect(),
                records: (0..PHONES.len()).map(|phone| world.phone(phone).record()).collect(),
                payments: std::mem::take(&mut world.meter.payments.lock().unwrap()),
                is_delivered,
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
                let store = Store::open(&home.path().join("evidence"), &home.index()).unwrap();
                let engine = Arc::<Mutex<Option<Engine>>>::default();
                let running = engine.clone();
                Program::Controller { home, store, engine, client: Client::new(move || connect(running.clone())) }
            } else {
                let devices = PHONES.iter().filter(|phone| phone.starts_with(&name(party))).count() as u16;
                let phones = MockProvider::new(MockSettings { devices, ..MockSettings::default() });
                Program::Node { hub: Hub { phones, meter: meter.clone() }, node: RefCell::default() }
            };
            // In the range that is kept for documentation, and only ever on the simulated network.
            let address = Cell::new(([192, 0, 2, 1 + party as u8], 7000).into());
            Host { party, address, program, outage: Default::default(), disk: Default::default() }
        };
        Self {
            net: SimNetwork::new(script.seed, Conditions::default()),
            hosts: [Party::Ci, Party::Laptop, Party::Rack, Party::Mac].map(host),
            task_ids: RefCell::new(vec![None; script.errands.len()]),
            unfinished: watch::Sender::new(script.errands.len()),
            struck_too_late: Cell::new(false),
            meter,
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
                let started = Engine::start(home, &SETTINGS, network.clone(), links, store.clone()).await.unwrap();
                *engine.lock().unwrap() = Some(started);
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
    async fn call(&self, mark: usize, errand: &Errand) -> TaskRecord {
        let (client, files) = (self.controller(errand.by).1, LocalFiles::within(&Limits::default(), &[]));
        let submission = Submission {
            plan: source::load_value(&errand.plan(mark), &Options::default(), &files).unwrap(),
            approved: (errand.kind == Kind::Approved).then_some(Risk::ExternalSideEffect).into_iter().collect(),
            idempotency_key: Some(mark.to_string()),
            wait_for_nodes: errand.waits_for_nodes,
            ..Submission::default()
        };
        sleep(errand.delay).await;
        let task_id = insist(|| client.submit(submission.clone())).await.task_id;
        self.task_ids.borrow_mut()[mark] = Some(task_id.clone());
        if let Some(delay) = errand.cancel_after {
            sleep(delay).await;
            insist(|| client.cancel(&task_id)).await;
        }
        let record = insist(|| client.wait(&task_id, None)).await;
        self.unfinished.send_modify(|unfinished| *unfinished -= 1);
        record
    }

    async fn strike(&self, Strike { mishap, calls, delay, lasts }: &Strike, usual: Conditions) {
        let mut counted = self.meter.calls.subscribe();
        let _ = timeout(Duration::from_secs(5), counted.wait_for(|counted| counted >= calls)).await;
        if !delay.is_zero() {
            sleep(*delay).await;
        }
        self.struck_too_late.set(*self.unfinished.borrow() == 0);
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
            Mishap::FullDisk(party) => self.fill_disk(*party, *lasts).await,
            Mishap::Phone(phone, fault) => {
                self.phone(*phone).misbehave(fault.clone());
                self.endure(*lasts).await;
                self.phone(*phone).behave();
            }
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
                let engine = engine.lock().unwrap().take().unwrap();
                engine.stop().await;
            }
            Program::Node { node, .. } if in_good_order => node.take().unwrap().stop().await,
            Program::Node { node, .. } => drop(node.take()),
        }
        self.endure(away).await;
        self.start(host).await;
    }

    /// No new file can be made where it matters: a controller's records and blobs, or a node's spools.
    /// Files that are open can still grow; the tests with real processes fill a real file system.
    async fn fill_disk(&self, party: Party, lasts: Duration) {
        let host = self.host(party);
        let _disk = host.disk.lock().await;
        if let Program::Controller { .. } = host.program {
            let (scratch, aside) = (self.dir(party).join("evidence/scratch"), self.dir(party).join("aside"));
            fs::rename(&scratch, &aside).unwrap();
            self.endure(lasts).await;
            return fs::rename(aside, scratch).unwrap();
        }
        let mut blocked = Vec::new();
        let block = async {
            loop {
                for task_id in self.task_ids.borrow().iter().flatten() {
                    let spools = (0..4).map(|segment| self.dir(party).join(format!("spool/{task_id}.{segment}.spool")));
                    blocked.extend(spools.filter(|spool| fs::create_dir(spool).is_ok()));
                }
                let is_all_known = self.task_ids.borrow().iter().all(Option::is_some);
                sleep(if is_all_known { lasts } else { BEAT }).await;
            }
        };
        tokio::select! {
            () = block => {}
            () = self.endure(lasts) => {}
        }
        blocked.iter().for_each(|spool| fs::remove_dir(spool).unwrap());
    }

    /// Whether the nodes come to have nothing left that a controller has not acknowledged.
    async fn deliver_the_rest(&self, script: &Script) -> bool {
        for strike in &script.strikes {
            // What a controller could not store comes again only on its next link.
            if let Mishap::FullDisk(party @ (Party::Ci | Party::Laptop)) = strike.mishap {
                sleep(Duration::from_secs(6)).await;
                self.restart(party, false, BEAT).await;
            }
        }
        let is_empty = |party| fs::read_dir(self.dir(party).join("spool")).unwrap().next().is_none();
        let delivered = async {
            while !(is_empty(Party::Rack) && is_empty(Party::Mac)) {
                sleep(Duration::from_millis(250)).await;
            }
        };
        timeout(PATIENCE, delivered).await.is_ok()
    }

    fn host(&self, party: Party) -> &Host {
        &self.hosts[party as usize]
    }

    fn dir(&self, party: Party) -> PathBuf {
        self.folder.path().join(name(party))
    }

    fn controller(&self, party: Party) -> (&Store, &Client) {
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
    let config =
        "queue.node_timeout = '30s'\nnode.controllers.laptop.devices = ['mock-device-1']\nnode.controllers.ci = {}";
    fs::write(home.config_file(), config).unwrap();
    Settings::load(&home, &[]).unwrap()
});

/// Of paused time.
const PATIENCE: Duration = Duration::from_secs(15 * 60);
