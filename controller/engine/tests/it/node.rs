//! A node that speaks the protocol from a script, so that it can also stall, lie and lose things as no real one will.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use parking_lot::{Mutex, MutexGuard};
use serde_json::json;
use tapproof_link::{Keyring, Link, Links, Message, Network};
use tapproof_plan::{
    Action,
    cursor::{Cursor, Next, Runner},
};
use tapproof_protocol::{
    Inventory, Observation, Reply, Request, Segment,
    event::{Chain, Fact, Span, seal_message},
    task::{EvidenceKind, StepStatus},
};
use tapproof_types::{
    device::{Capability, DeviceInfo, DeviceStatus, Diagnosis},
    error::{Code, Error},
    ids::{Blob, DeviceId, Digest, Epoch, LeaseId, TaskId},
};
use tokio::time::{interval, sleep};

#[derive(Clone)]
pub(crate) struct Node {
    pub(crate) network: Network,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
pub(crate) struct State {
    pub(crate) inventory: Inventory,
    /// Segments stop after their start for as long as this is set.
    pub(crate) stalls: bool,
    pub(crate) ignores_run: bool,
    pub(crate) ignores_cancel: bool,
    /// Blobs are sent only when they are asked for.
    pub(crate) forgets_blobs: bool,
    pub(crate) has_lost_blobs: bool,
    pub(crate) seals_with: Option<Keyring>,
    pub(crate) stops_with: Option<Error>,
    pub(crate) refuses_lease: BTreeMap<String, Error>,
    pub(crate) refuses_run: Option<Error>,
    pub(crate) video: Option<Vec<u8>>,

    pub(crate) requests: Vec<Request>,
    /// Each segment that was run, once for each time.
    pub(crate) ran: Vec<Segment>,
    pub(crate) leases: BTreeMap<LeaseId, DeviceId>,
    pub(crate) builds: BTreeSet<Digest>,
    /// The lines that have not been acknowledged, and whether the present link has carried each.
    pub(crate) spool: Vec<Spooled>,
    blobs: BTreeMap<Digest, Vec<u8>>,
    running: Vec<(Segment, Chain)>,
    /// Where each task stands on each of its leases.
    cursors: BTreeMap<(TaskId, LeaseId), Cursor>,
    cancelled: BTreeSet<TaskId>,
}

pub(crate) struct Spooled {
    place: (TaskId, u32),
    seq: u64,
    line: String,
    blob: Option<Blob>,
    is_sent: bool,
}

impl Node {
    pub(crate) fn start(network: Network, links: Links, devices: Vec<DeviceInfo>) -> Self {
        let state = State { inventory: Inventory { devices, ..Inventory::default() }, ..State::default() };
        let node = Self { network, state: Arc::new(Mutex::new(state)) };
        tokio::spawn(node.clone().serve(links));
        let working = node.clone();
        tokio::spawn(async move {
            loop {
                sleep(PACE).await;
                working.state().work(working.network.keyring());
            }
        });
        node
    }

    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    /// Sends a line as if it were one of its own events.
    pub(crate) fn say(&self, task_id: &TaskId, fact: Fact) {
        let mut chain = Chain::new(task_id.clone(), 0);
        self.state().emit(&mut chain, fact);
    }

    async fn serve(self, mut links: Links) {
        while let Some(link) = links.recv().await {
            self.state().spool.iter_mut().for_each(|spooled| spooled.is_sent = false);
            let _ = self.converse(&link).await;
        }
    }

    async fn converse(&self, link: &Link) -> Result<(), tapproof_link::LinkError> {
        let (mut told, mut pace) = (None, interval(PACE));
        loop {
            let inventory = self.state().inventory_now();
            if told.replace(inventory.clone()).as_ref() != Some(&inventory) {
                link.send(Message::inventory(&inventory)).await?;
            }
            while let Some((line, blob)) = { self.state().next_unsent() } {
                link.send(Message::Event { line }).await?;
                if let Some(content) = blob {
                    link.send_blob(&Blob::of(&content), &content[..]).await?;
                }
            }
            let message = tokio::select! {
                message = link.recv() => message?,
                blob = link.accept_blob() => {
                    let content = blob?.into_vec().await;
                    self.state().builds.extend(content.as_deref().map(Digest::of));
                    continue;
                }
                _ = pace.tick() => continue,
            };
            match message {
                Message::Request { id, json } => {
                    let reply = self.state().answer(Message::read_request(&json).unwrap());
                    if let Some(reply) = reply {
                        link.send(Message::reply(id, &reply)).await?;
                    }
                }
                Message::Ack { task_id, segment, seq } => {
                    let place = (task_id, segment);
                    self.state().spool.retain(|spooled| spooled.place != place || spooled.seq > seq);
                }
                Message::WantBlob { digest } if !self.state().has_lost_blobs => {
                    let content = self.state().blobs[&digest].clone();
                    link.resend_blob(&Blob::of(&content), &content[..]).await?;
                }
                _ => {}
            }
        }
    }
}

impl State {
    pub(crate) fn device(&mut self, id: &str) -> &mut DeviceInfo {
        self.inventory.devices.iter_mut().find(|device| device.id.as_str() == id).unwrap()
    }

    fn inventory_now(&self) -> Inventory {
        let mut inventory = self.inventory.clone();
        for device in inventory.devices.iter_mut().filter(|device| self.leases.values().any(|id| *id == device.id)) {
            device.status = DeviceStatus::Busy;
        }
        inventory
    }

    fn next_unsent(&mut self) -> Option<(String, Option<Vec<u8>>)> {
        let next = self.spool.iter_mut().find(|spooled| !spooled.is_sent)?;
        next.is_sent = true;
        let blob = next.blob.as_ref().filter(|_| !self.forgets_blobs);
        Some((next.line.clone(), blob.map(|blob| self.blobs[&blob.digest].clone())))
    }

    fn answer(&mut self, request: Request) -> Option<Result<Reply, Error>> {
        self.requests.push(request.clone());
        let has_run =
            |task_id: &TaskId, number| self.ran.iter().any(|ran| ran.task_id == *task_id && ran.number == number);
        let reply = match request {
            Request::Lease { lease, device, .. } => {
                if let Some(refusal) = self.refuses_lease.get(device.as_str()) {
                    return Some(Err(refusal.clone()));
                }
                if self.leases.iter().any(|(other, id)| *id == device && *other != lease) {
                    return Some(Err(Error::new(Code::DeviceBusy, "another lease has it")));
                }
                self.leases.insert(lease, device.clone());
                Reply::Leased { epoch: Epoch(1), device: self.device(device.as_str()).clone() }
            }
            Request::Release { lease } => {
                let stopped = self.running.iter().filter(|(segment, _)| segment.lease == lease);
                self.cancelled.extend(stopped.map(|(segment, _)| segment.task_id.clone()).collect::<Vec<_>>());
                self.leases.remove(&lease);
                Reply::Done {}
            }
            Request::Run(_) if self.ignores_run => return None,
            Request::Run(segment) if has_run(&segment.task_id, segment.number) => Reply::Done {},
            Request::Run(segment) => {
                return Some(self.refuses_run.clone().map_or_else(|| Ok(self.begin(*segment)), Err));
            }
            Request::Recall { task_id, segment } => Reply::Known { known: has_run(&task_id, segment) },
            Request::Cancel { .. } if self.ignores_cancel => return None,
            Request::Cancel { task_id } => {
                self.cancelled.insert(task_id);
                Reply::Done {}
            }
            Request::SavedStates { .. } => return None,
            Request::OfferBuilds { digests } | Request::OfferAttachments { digests, .. } => {
                Reply::Missing { digests: digests.into_iter().filter(|digest| !self.builds.contains(digest)).collect() }
            }
            Request::Observe { .. } => {
                let screen = serde_json::from_value(screen()).unwrap();
                Reply::Observed(Box::new(Observation { screen, refs: vec!["e1".into()], screenshot: None }))
            }
            Request::Logs { .. } => Reply::Logs { entries: Vec::new() },
            Request::Capabilities { .. } => Reply::Capabilities { capabilities: vec![Capability::supported("tap")] },
            Request::Boot { device } => self.power(&device, DeviceStatus::Ready),
            Request::Shutdown { device } => self.power(&device, DeviceStatus::Stopped),
            Request::Doctor {} => Reply::Diagnoses { checks: vec![Diagnosis::ok("script", "as written")] },
            Request::Watch { .. } | Request::Certify(_) | Request::Proxy { .. } | Request::CheckProxy { .. } => {
                Reply::Done {}
            }
        };
        Some(Ok(reply))
    }

    fn power(&mut self, id: &DeviceId, status: DeviceStatus) -> Reply {
        let device = self.device(id.as_str());
        let changed = std::mem::replace(&mut device.status, status) != status;
        Reply::Powered { device: device.clone(), changed }
    }

    fn begin(&mut self, segment: Segment) -> Reply {
        let mut chain = Chain::new(segment.task_id.clone(), segment.number);
        let id = self.leases[&segment.lease].clone();
        let device = Box::new(self.device(id.as_str()).clone());
        let (plan_digest, epoch) = (segment.plan.digest(), segment.epoch);
        let span = Span { device: segment.device.clone(), steps: None };
        segment.journal.iter().for_each(|fact| fact.steer(self.cursor(&segment)).unwrap());
        self.record(&segment, &mut chain, Fact::SegmentStarted { plan_digest, span, device, epoch });
        if !self.cursor(&segment).is_in_teardown() {
            self.ran.push(segment.clone());
        }
        self.running.push((segment, chain));
        Reply::Done {}
    }

    fn work(&mut self, keyring: &Keyring) {
        for (segment, mut chain) in std::mem::take(&mut self.running) {
            let is_cancelled = self.cancelled.contains(&segment.task_id);
            let lacks_build = segment.plan.files().iter().any(|build| !self.builds.contains(&build.digest));
            let is_over = is_cancelled || self.cursor(&segment).is_in_teardown();
            if (self.stalls || lacks_build) && !is_over {
                self.running.push((segment, chain));
                continue;
            }
            if !is_over {
                self.perform(&segment, &mut chain);
            }
            let stop = is_cancelled.then(|| Error::new(Code::Cancelled, "the task was cancelled"));
            self.record(&segment, &mut chain, Fact::SegmentFinished { stop: stop.or(self.stops_with.clone()) });
            if segment.release && !self.cursor(&segment).needs(&segment.device) {
                self.leases.remove(&segment.lease);
            }
            let keyring = self.seals_with.as_ref().unwrap_or(keyring);
            let (key, signature) = (keyring.public_key(), keyring.sign(&seal_message(chain.head().unwrap())));
            self.emit(&mut chain, Fact::Sealed { key, signature });
        }
    }

    /// Its plans have no input, so a step is done by saying so.
    fn perform(&mut self, segment: &Segment, chain: &mut Chain) {
        while let Next::Step(path, runner) = self.cursor(segment).next()
            && runner == Runner::Device(segment.device.clone())
        {
            let index = self.cursor(segment).runs().len();
            self.record(segment, chain, Fact::StepStarted { index, path: None });
            if let Action::Capture { name, .. } = &segment.plan.step_at(&path, &[]).unwrap().action {
                self.read(chain);
                self.record(segment, chain, Fact::Captured { name: name.clone(), value: "Welcome".into() });
            }
            let (status, message) = (StepStatus::Executed, String::new());
            self.record(segment, chain, Fact::StepFinished { index, status, message, attempts: 1 });
        }
        if self.cursor(segment).next() == Next::Verify(segment.device.clone()) {
            self.record(segment, chain, Fact::Verifying {});
            self.read(chain);
        }
        if let Some(video) = self.video.clone() {
            let blob = self.keep(video);
            self.emit(
                chain,
                Fact::Evidence {
                    kind: EvidenceKind::Video,
                    mime: "video/mp4".into(),
                    blob,
                    redacted: false,
                    after: Default::default(),
                    screen: None,
                },
            );
        }
    }

    fn read(&mut self, chain: &mut Chain) {
        let screen = self.keep(screen().to_string().into_bytes());
        self.emit(chain, Fact::Observed { number: 1, requested_ms: chain.seq() + 1, screen });
    }

    fn keep(&mut self, content: Vec<u8>) -> Blob {
        let blob = Blob::of(&content);
        self.blobs.insert(blob.digest.clone(), content);
        blob
    }

    fn cursor(&mut self, Segment { task_id, lease, plan, .. }: &Segment) -> &mut Cursor {
        let new = || Cursor::new(Arc::new(plan.clone()), task_id);
        self.cursors.entry((task_id.clone(), lease.clone())).or_insert_with(new)
    }

    fn record(&mut self, segment: &Segment, chain: &mut Chain, fact: Fact) {
        fact.steer(self.cursor(segment)).unwrap();
        self.emit(chain, fact);
    }

    fn emit(&mut self, chain: &mut Chain, fact: Fact) {
        let (event, line) = chain.append(chain.seq() + 1, fact);
        let (blob, place) = (event.fact.blob().cloned(), (event.task_id, event.segment));
        self.spool.push(Spooled { place, seq: event.seq, line, blob, is_sent: false });
    }
}

fn screen() -> serde_json::Value {
    let text = json!({"role": "text", "text": "Welcome", "bounds": {"x": 0, "y": 0, "width": 90, "height": 20}});
    let size = json!({"width": 400, "height": 800});
    json!({"read": "available", "app": {"app_id": "dev.shop"}, "screen": size, "elements": [text]})
}

const PACE: Duration = Duration::from_millis(100);
