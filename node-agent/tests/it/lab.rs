//! One node with a mock phone, and the least of a controller that can send it a plan and judge what comes back.

use std::{
    collections::{BTreeSet, HashMap},
    net::SocketAddr,
    sync::Arc,
    time::Duration,
};

use tapproof_agent::{Lending, Node, NodeOptions};
use tapproof_config::{Home, Settings};
use tapproof_driver::Provider;
use tapproof_judge::judge;
use tapproof_link::{InviteOptions, Keyring, Link, Links, Message, Network, Role, sim::SimNetwork};
use tapproof_loader::NoFiles;
use tapproof_mock::{MockProvider, Phone};
use tapproof_plan::{
    Plan,
    policy::{Policy, Risk},
    secret::Secrets,
};
use tapproof_protocol::{
    Inventory, Observation, Reply, Request, Segment,
    event::{Chain, Event},
    task::{Placement, TaskRecord, TaskResult},
};
use tapproof_types::{device::DeviceKind, error::Error, ids::Digest};

pub(crate) struct Lab {
    pub(crate) phone: Phone,
    pub(crate) controller: Controller,
    pub(crate) home: tempfile::TempDir,
    node: Option<Node>,
    provider: Arc<dyn Provider>,
    network: SimNetwork,
}

pub(crate) struct Controller {
    pub(crate) link: Link,
    /// The one that it leases.
    pub(crate) device: &'static str,
    pub(crate) policy: Policy,
    pub(crate) approved: BTreeSet<Risk>,
    pub(crate) secrets: Secrets,
    pub(crate) inventory: Inventory,
    pub(crate) blobs: HashMap<Digest, Vec<u8>>,
    pub(crate) lines: Vec<String>,
    links: Links,
    network: Network,
    serial: u64,
    _keys: tempfile::TempDir,
}

/// A task that has its lease, and whose one segment is ready to send.
pub(crate) struct Task {
    pub(crate) record: TaskRecord,
    pub(crate) segment: Segment,
}

/// A plan for the demo app that starts by launching it.
pub(crate) fn plan(steps: &str, criteria: &str) -> String {
    format!("platform: mock\napp_id: dev.tapproof.demo\nsteps: [launch_app, {steps}]\nsuccess_criteria: [{criteria}]\n")
}

/// The same, going on to one of the screens behind More.
pub(crate) fn plan_on(screen: &str, steps: &str, criteria: &str) -> String {
    plan(&format!("tap: {{id: home.more}}, tap: {{id: more.{screen}}}, {steps}"), criteria)
}

/// Runs a plan on a phone with these faults.
pub(crate) async fn run(faults: &[&str], plan: &str) -> (TaskResult, Phone) {
    let mut lab = Lab::start("").await;
    faults.iter().for_each(|fault| lab.phone.misbehave(fault.parse().unwrap()));
    (lab.run(plan).await, lab.phone.clone())
}

#[track_caller]
pub(crate) fn assert_verified(result: &TaskResult) {
    assert!(result.verified, "{}\n{:#?}", result.summary, result.error);
}

/// Asserts that a task is not verified, how it ended, and something that its summary says.
#[track_caller]
pub(crate) fn assert_ends(result: &TaskResult, status: &str, says: &str) {
    assert_eq!((result.verified, result.status.as_str()), (false, status), "{}", result.summary);
    assert!(result.summary.contains(says), "{}", result.summary);
}

impl Lab {
    /// `config` is the node owner's `config.toml`.
    pub(crate) async fn start(config: &str) -> Self {
        Self::behind(config, |mock| mock).await
    }

    /// The node reaches the mock phone through the provider that `wrap` makes.
    pub(crate) async fn behind<P: Provider + 'static>(config: &str, wrap: impl FnOnce(MockProvider) -> P) -> Self {
        let home = tempfile::tempdir().unwrap();
        std::fs::write(home.path().join("config.toml"), config).unwrap();
        let (mock, network) = (MockProvider::new(Default::default()), SimNetwork::new(1, Default::default()));
        let phone = mock.phone("mock-device-1");
        let provider: Arc<dyn Provider> = Arc::new(wrap(mock));
        let node = start_node(home.path(), &provider, &network).await;
        let controller = Controller::join(&node, &network, "laptop", 2).await;
        Self { phone, controller, home, node: Some(node), provider, network }
    }

    pub(crate) fn node(&self) -> &Node {
        self.node.as_ref().unwrap()
    }

    pub(crate) async fn second_controller(&self, name: &str) -> Controller {
        Controller::join(self.node(), &self.network, name, 3).await
    }

    /// Ends the node in good order.
    pub(crate) async fn stop(&mut self) {
        self.node.take().unwrap().stop().await;
    }

    /// Ends the node as a crash would, and starts it again.
    pub(crate) async fn crash_and_restart(&mut self) {
        self.network.unplug(address(1));
        self.node = None;
        tokio::time::sleep(Duration::from_secs(1)).await;
        self.node = Some(start_node(self.home.path(), &self.provider, &self.network).await);
        self.controller.reconnect().await;
    }

    pub(crate) async fn run(&mut self, plan: &str) -> TaskResult {
        self.controller.run(plan).await
    }
}

async fn start_node(home: &std::path::Path, provider: &Arc<dyn Provider>, network: &SimNetwork) -> Node {
    let home = Home::at(home).unwrap();
    let settings = Settings::load(&home, &[("node.platforms", serde_json::json!([]))]).unwrap();
    let options = NodeOptions::from_settings(&settings, home.agent(), Lending::ToOthers).unwrap();
    let keyring = Keyring::open(home.agent(), Role::Node).unwrap();
    let (network, links) = Network::start_on(keyring, "node", Default::default(), network.socket(address(1))).unwrap();
    network.listen(address(1)).await.unwrap();
    Node::start(NodeOptions { providers: vec![provider.clone()], ..options }, network, links).await.unwrap()
}

/// These exist only in the simulated network.
fn address(host: u8) -> SocketAddr {
    SocketAddr::from(([127, 0, 0, host], 7420))
}

impl Controller {
    async fn join(node: &Node, network: &SimNetwork, name: &str, host: u8) -> Self {
        let (name, addresses, lifetime) =
            (Some(name.to_owned()), vec![address(1).to_string()], Duration::from_secs(600));
        let invite = InviteOptions { name, addresses, labels: BTreeSet::new(), uses: 1, lifetime, ephemeral: false };
        let token = node.network().keyring().invite(invite).unwrap();
        let keys = tempfile::tempdir().unwrap();
        let keyring = Keyring::open(keys.path(), Role::Controller).unwrap();
        let (network, mut links) =
            Network::start_on(keyring, "controller", Default::default(), network.socket(address(host))).unwrap();
        network.join(&token, None).await.unwrap();
        Self {
            link: links.recv().await.unwrap(),
            device: "mock-device-1",
            policy: Policy::default(),
            approved: BTreeSet::new(),
            secrets: Secrets::default(),
            inventory: Inventory::default(),
            blobs: HashMap::new(),
            lines: Vec::new(),
            links,
            network,
            serial: u64::from(host) * 1_000,
            _keys: keys,
        }
    }

    /// Drops the link, and waits for the next. What was not acknowledged comes again.
    pub(crate) async fn reconnect(&mut self) {
        self.link.close("the test cut it");
        self.link = self.links.recv().await.unwrap();
        self.lines.clear();
        assert!(self.network.status()[0].connected);
    }

    pub(crate) async fn ask(&mut self, request: Request) -> Result<Reply, Error> {
        self.serial += 1;
        self.link.send(Message::request(self.serial, &request)).await.unwrap();
        loop {
            if let Some((id, json)) = self.receive().await {
                assert_eq!(id, self.serial);
                return Message::read_reply(&json);
            }
        }
    }

    /// Takes one message or blob, and returns it if it is a reply.
    pub(crate) async fn receive(&mut self) -> Option<(u64, String)> {
        tokio::select! {
            message = self.link.recv() => match message.unwrap() {
                Message::Reply { id, json } => return Some((id, json)),
                Message::Event { line } => self.lines.push(line),
                Message::Inventory { json } => self.inventory = Message::read_inventory(&json).unwrap(),
                other => panic!("{other:?}"),
            },
            blob = self.link.accept_blob() => {
                let blob = blob.unwrap();
                self.blobs.insert(blob.blob().digest.clone(), blob.into_vec().await.unwrap());
            }
            () = tokio::time::sleep(Duration::from_secs(3600)) => panic!("the node fell silent"),
        }
        None
    }

    pub(crate) async fn observe(&mut self) -> Result<Observation, Error> {
        match self
            .ask(Request::Observe { device: "mock-device-1".parse().unwrap(), screenshot: true, vision: false })
            .await?
        {
            Reply::Observed(observation) => Ok(*observation),
            other => panic!("{other:?}"),
        }
    }

    pub(crate) async fn lease(&mut self, plan: &str) -> Result<Task, Error> {
        self.lease_for(tapproof_loader::load("plan.yaml", plan.as_bytes(), &Default::default(), &NoFiles).unwrap())
            .await
    }

    pub(crate) async fn lease_for(&mut self, plan: Plan) -> Result<Task, Error> {
        let id = format!("task-{}", self.serial);
        let (lease, device) = (id.parse::<tapproof_types::ids::LeaseId>().unwrap(), self.device.parse().unwrap());
        let request = Request::Lease { lease: lease.clone(), device, ttl_ms: 5_000, holder: id.clone() };
        let Reply::Leased { epoch, device } = self.ask(request).await? else { panic!("not a lease") };
        let mut record = TaskRecord::new(id.parse().unwrap(), plan.clone(), jiff::Timestamp::UNIX_EPOCH);
        record.placements.push(Placement { name: None, node: "node".into(), device, lease: lease.clone(), epoch });
        let segment = Segment {
            states: Default::default(),
            task_id: record.task_id.clone(),
            number: 0,
            lease,
            epoch,
            device: None,
            grant: self.policy.authorize(&plan, |_| DeviceKind::Virtual, &self.approved).unwrap(),
            budget_ms: plan.budgets.max_duration_ms,
            journal: Vec::new(),
            continues: false,
            credentials: Default::default(),
            secrets: self.secrets.clone(),
            release: true,
            plan,
        };
        self.lines.clear();
        Ok(Task { record, segment })
    }

    pub(crate) async fn send(&mut self, task: &Task) -> Result<Reply, Error> {
        self.ask(Request::Run(Box::new(task.segment.clone()))).await
    }

    /// Waits for the seal and every blob, and acknowledges them.
    pub(crate) async fn events(&mut self, task: &Task) -> Vec<Event> {
        let (mut chain, mut events) = (Chain::new(task.record.task_id.clone(), 0), Vec::<Event>::new());
        loop {
            let known = events.len();
            events.extend(self.lines[known..].iter().map(|line| chain.accept(line).unwrap()));
            let mut blobs = events.iter().filter_map(|event| event.fact.blob());
            if chain.is_sealed() && blobs.all(|blob| self.blobs.contains_key(&blob.digest)) {
                let task_id = task.record.task_id.clone();
                self.link.send(Message::Ack { task_id, segment: 0, seq: chain.seq() }).await.unwrap();
                return events;
            }
            self.receive().await;
        }
    }

    pub(crate) fn judge(&self, record: &TaskRecord, events: &[Event]) -> TaskResult {
        let mut screens = |digest: &Digest| Some(Arc::new(serde_json::from_slice(self.blobs.get(digest)?).unwrap()));
        judge(record, events, &mut screens, &|digest| self.blobs.get(digest).cloned(), jiff::Timestamp::UNIX_EPOCH)
    }

    pub(crate) async fn result(&mut self, task: &Task) -> TaskResult {
        let events = self.events(task).await;
        self.judge(&task.record, &events)
    }

    pub(crate) async fn run(&mut self, plan: &str) -> TaskResult {
        let task = self.lease(plan).await.unwrap();
        self.send(&task).await.unwrap();
        self.result(&task).await
    }
}
