//! A controller and the nodes that dial it.

use std::{
    net::{IpAddr, SocketAddr},
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use serde_json::{Value, json};
use tapproof_agent::NodeOptions;
use tapproof_client::{
    Client,
    api::{InviteRequest, Session, Submission, Update},
};
use tapproof_config::{Home, Settings};
use tapproof_driver::Provider;
use tapproof_engine::Engine;
use tapproof_link::{
    Keyring, LinkSettings, Links, Network, Role,
    sim::{Conditions, SimNetwork},
};
use tapproof_loader::{Limits, Options, files::LocalFiles};
use tapproof_protocol::{
    Inventory,
    task::{StepStatus, TaskRecord},
};
use tapproof_store::Store;
use tapproof_types::{
    device::DeviceInfo,
    error::{Code, Error},
    ids::TaskId,
    status::Status,
};
use tempfile::TempDir;
use tokio::{
    net::UnixStream,
    time::{sleep, timeout},
};

use crate::{node::Node, server::Server};

pub(crate) struct Lab {
    pub(crate) client: Client,
    pub(crate) store: Store,
    pub(crate) home: Home,
    pub(crate) files: LocalFiles,
    pub(crate) server: Arc<Server>,
    engine: Arc<Mutex<Option<Engine>>>,
    net: SimNetwork,
    hosts: Vec<String>,
    folder: TempDir,
}

impl Lab {
    /// With one node, `rack`, that lends these devices.
    pub(crate) async fn with(devices: &[DeviceInfo]) -> (Self, Node) {
        Self::configured("", devices).await
    }

    pub(crate) async fn configured(config: &str, devices: &[DeviceInfo]) -> (Self, Node) {
        let folder = tempfile::tempdir().unwrap();
        let home = Home::at(folder.path().join("home")).unwrap();
        std::fs::write(home.config_file(), config).unwrap();
        let store = Store::open(&home.path().join("evidence"), &home.index()).unwrap();
        let net = SimNetwork::new(1, Conditions { delay: Duration::from_millis(50), ..Conditions::default() });
        let engine = Arc::<Mutex<Option<Engine>>>::default();
        let client = Client::new({
            let engine = engine.clone();
            move || connect(engine.clone())
        });
        let files = LocalFiles::within(&Limits::default(), &[folder.path().to_owned()]);
        let (server, hosts) = (Arc::default(), vec!["controller".into()]);
        let mut lab = Self { client, store, home, files, server, engine, net, hosts, folder };
        lab.start().await;
        lab.client.listen(&address(0).to_string()).await.unwrap();
        let node = lab.add_node("rack", devices).await;
        (lab, node)
    }

    pub(crate) async fn add_node(&mut self, name: &str, devices: &[DeviceInfo]) -> Node {
        let (network, links) = self.network(name, Role::Node);
        let node = Node::start(network, links, devices.to_vec());
        self.enrol(name, &node.network, devices.len()).await;
        node
    }

    /// A real agent that lends these phones. Under a name that is already paired, it is that agent started again.
    pub(crate) async fn add_agent(
        &mut self,
        name: &str,
        phones: &(impl Provider + Clone + 'static),
    ) -> tapproof_agent::Node {
        let (network, links) = self.network(name, Role::Node);
        let settings = Settings::load(&self.home, &[]).unwrap();
        let vision = tapproof_agent::Vision::new(&settings.section("vision").unwrap()).unwrap();
        let (policy, settings) = (settings.policy(), settings.section("node").unwrap());
        let options = NodeOptions {
            dir: self.path(name),
            settings,
            policy,
            vision,
            providers: vec![Arc::new(phones.clone())],
            proxy: Default::default(),
        };
        let agent = tapproof_agent::Node::start(options, network.clone(), links).await.unwrap();
        if network.status().is_empty() {
            self.enrol(name, &network, 1).await;
        }
        agent
    }

    async fn enrol(&self, name: &str, network: &Network, devices: usize) {
        let invitation = self.client.invite(InviteRequest { name: name.into(), ..Default::default() }).await.unwrap();
        network.join(&invitation.token.parse().unwrap(), None).await.unwrap();
        while self.client.devices().await.unwrap().iter().filter(|device| device.node == name).count() < devices {
            sleep(Duration::from_millis(50)).await;
        }
    }

    /// The store stays open: what a kill does to it is the store's own concern.
    pub(crate) async fn kill(&self) {
        self.net.unplug(address(0));
        let engine = self.engine.lock().take().unwrap();
        engine.stop().await;
    }

    pub(crate) async fn start(&mut self) {
        self.start_with(Inventory::default()).await;
    }

    /// Returns the daemon's own node, which has this to tell at first.
    pub(crate) async fn start_with(&mut self, inventory: Inventory) -> Node {
        let (network, links) = self.network("controller", Role::Controller);
        let (local, local_links) = self.network("local", Role::Node);
        let node = Node::start(local.clone(), local_links, Vec::new());
        node.state().inventory = inventory;
        let settings = Settings::load(&self.home, &[]).unwrap();
        let (store, server) = (self.store.clone(), self.server.clone());
        let engine =
            Engine::start(&self.home, &settings, network.clone(), links, store, server, crate::suites::generate())
                .await
                .unwrap();
        Network::pair_local(&network, &local).await.unwrap();
        engine.resume_listening().await;
        *self.engine.lock() = Some(engine);
        node
    }

    pub(crate) async fn restart(&mut self) {
        self.kill().await;
        self.start().await;
    }

    pub(crate) fn engine(&self) -> Engine {
        self.engine.lock().clone().unwrap()
    }

    pub(crate) fn cut(&self, node: &str) {
        self.net.partition(address(0).ip(), self.host(node));
    }

    pub(crate) fn heal(&self, node: &str) {
        self.net.heal(address(0).ip(), self.host(node));
    }

    /// Every blob and record is drafted in one folder. Without it none can be stored, until the result is called.
    pub(crate) fn break_store(&self) -> impl FnOnce() + use<> {
        let scratch = self.home.path().join("evidence/scratch");
        std::fs::remove_dir(&scratch).unwrap();
        move || std::fs::create_dir(scratch).unwrap()
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// A plan that an honest node verifies, with these keys added or replaced.
    pub(crate) fn plan(&self, keys: Value) -> Submission {
        let mut plan = json!({"goal": "Greet", "app_id": "dev.shop", "stable_ms": 0, "steps": ["screenshot"]});
        plan["success_criteria"] = json!([{"text_present": "Welcome"}]);
        plan.as_object_mut().unwrap().extend(keys.as_object().unwrap().clone());
        plan.as_object_mut().unwrap().retain(|_, value| !value.is_null());
        let plan = tapproof_loader::load_value(&plan, &Options::default(), &self.files).unwrap();
        Submission { builds: self.files.builds_of(&plan), plan, caller: "test".into(), ..Submission::default() }
    }

    pub(crate) fn any(&self) -> Submission {
        self.plan(json!({"platform": "android"}))
    }

    /// Alice, on `rack/a`, captures a code, and Bob is on any other device.
    pub(crate) fn pair(&self) -> Submission {
        let alice = json!({"device_id": "rack/a", "app_id": "dev.shop"});
        let bob = json!({"platform": "android", "app_id": "dev.shop"});
        self.plan(json!({
            "app_id": null,
            "devices": {"alice": alice, "bob": bob},
            "steps": [
                {"type": "capture", "target": "Welcome", "as": "code", "device": "alice"},
                {"type": "screenshot", "device": "bob"},
            ],
            "success_criteria": [{"type": "text_present", "text": "Welcome", "device": "bob"}],
        }))
    }

    pub(crate) async fn submit(&self, submission: Submission) -> TaskId {
        self.client.submit(submission).await.unwrap().task_id
    }

    pub(crate) async fn run(&self, submission: Submission) -> TaskRecord {
        self.end_of(&self.submit(submission).await).await
    }

    /// Also checks that the stored evidence gives the same verdict.
    pub(crate) async fn end_of(&self, task_id: &TaskId) -> TaskRecord {
        let record = self.client.wait(task_id, Some(TIMEOUT)).await.unwrap();
        assert_eq!(self.store.checked(task_id).unwrap(), record);
        record
    }

    /// Returns once the task's first event is stored.
    pub(crate) async fn started(&self, task_id: &TaskId) {
        let mut watch = self.client.watch(task_id);
        while !matches!(timeout(TIMEOUT, watch.next()).await.unwrap().unwrap(), Update::Event(_)) {}
    }

    pub(crate) async fn waiting_for(&self, task_id: &TaskId) -> String {
        sleep(Duration::from_secs(2)).await;
        self.client.task(task_id.as_str()).await.unwrap().waiting_for.unwrap()
    }

    /// The `event` of each line of the audit log.
    pub(crate) fn audit(&self) -> Vec<String> {
        let log = std::fs::read_to_string(self.home.path().join("audit.jsonl")).unwrap();
        log.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()["event"].as_str().unwrap().into()).collect()
    }

    fn network(&mut self, name: &str, role: Role) -> (Network, Links) {
        if !self.hosts.iter().any(|host| host == name) {
            self.hosts.push(name.to_owned());
        }
        let keyring = Keyring::open(self.path(name), role).unwrap();
        let socket = self.net.socket((self.host(name), address(0).port()).into());
        Network::start_on(keyring, name, LinkSettings::default(), socket).unwrap()
    }

    fn host(&self, name: &str) -> IpAddr {
        address(self.hosts.iter().position(|host| host == name).unwrap()).ip()
    }
}

/// As the CLI's connector does, it waits for a daemon that is starting.
pub(crate) async fn connect(engine: Arc<Mutex<Option<Engine>>>) -> Result<tokio::io::DuplexStream, Error> {
    loop {
        if let Some(engine) = { engine.lock().clone() } {
            let (near, far) = tokio::io::duplex(1 << 16);
            tokio::spawn(async move { engine.serve(far).await });
            return Ok(near);
        }
        sleep(Duration::from_millis(100)).await;
    }
}

/// A connection over a real socket, as the daemon's callers have.
pub(crate) fn socket_to(engine: Engine) -> UnixStream {
    let (near, far) = UnixStream::pair().unwrap();
    tokio::spawn(async move { engine.serve(far).await });
    near
}

pub(crate) fn emulator(id: &str) -> DeviceInfo {
    let device = json!({"id": id, "platform": "android", "name": id, "kind": "virtual", "status": "ready"});
    serde_json::from_value(device).unwrap()
}

pub(crate) fn session(name: &str, seconds: u64) -> Option<Session> {
    Some(Session { name: name.into(), hold_ms: seconds * 1000 })
}

pub(crate) async fn until(mut is_so: impl FnMut() -> bool) {
    let wait = async {
        while !is_so() {
            sleep(Duration::from_millis(50)).await;
        }
    };
    timeout(TIMEOUT, wait).await.unwrap();
}

/// Returns `NODE/ID` of its first device.
#[track_caller]
pub(crate) fn assert_verified(record: &TaskRecord) -> String {
    let result = record.result.as_ref().unwrap();
    assert!(result.verified, "{}", result.summary);
    format!("{}/{}", record.placements[0].node, record.placements[0].device.id)
}

#[track_caller]
pub(crate) fn assert_ended(record: &TaskRecord, status: Status, code: Code, words: &str) {
    let result = record.result.as_ref().unwrap();
    let error = result.error.as_ref().unwrap();
    let text = format!("{error}; {}", error.hint.as_deref().unwrap_or_default());
    assert_eq!((record.status, error.code, result.verified), (status, code, false), "{text}");
    assert!(text.contains(words), "{text}");
}

pub(crate) fn step_statuses(record: &TaskRecord) -> Vec<StepStatus> {
    record.result.iter().flat_map(|result| &result.steps).map(|step| step.status).collect()
}

/// In the range that is kept for documentation, and only ever on the simulated network.
fn address(host: usize) -> SocketAddr {
    ([192, 0, 2, 1 + host as u8], 7000).into()
}

/// Of paused time.
const TIMEOUT: Duration = Duration::from_secs(15 * 60);
