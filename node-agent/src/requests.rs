//! What the node does for each request.

use std::{sync::Arc, time::Duration};

use futures_util::{
    FutureExt,
    future::{BoxFuture, join_all, ready},
};
use tapproof_link::{Message, Peer};
use tapproof_protocol::LONGEST_START;
use tapproof_protocol::{Reply, Request, Segment};
use tapproof_types::{
    device::DeviceStatus,
    error::{Code, Error},
    ids::{DeviceId, LeaseId, TaskId},
};
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;

use crate::{
    capture::{self, PixelReader},
    certify::certify,
    device::{Device, DeviceSession, PoolUse, not_ready},
    lease::{Application, Controller, lapsed},
    node::{Fate, Open, Shared},
    routing, run,
    session::Session,
    spool::Spool,
};

type Answer = Result<Reply, Error>;

/// Does at once whatever must happen in the order of the requests, and returns the rest of the work.
pub(crate) fn take(session: &Session, json: &str) -> BoxFuture<'static, Answer> {
    let caller = Caller { node: session.node.clone(), peer: session.link.peer().clone(), link: session.number };
    let now = |answer: Answer| ready(answer).boxed();
    match Message::read_request(json) {
        Err(error) => now(Err(error)),
        Ok(Request::Lease { lease, device, ttl_ms, holder }) => now(caller.lease(lease, &device, ttl_ms, holder)),
        Ok(Request::Release { lease }) => caller.release(&lease),
        Ok(Request::Run(segment)) => caller.run(*segment).unwrap_or_else(|error| now(Err(error))),
        Ok(Request::Recall { task_id, segment }) => now(Ok(caller.recall(task_id, segment))),
        Ok(Request::Cancel { task_id }) => {
            caller
                .own_segments(|open| open.spool.header.task_id == task_id)
                .iter()
                .for_each(|open| open.cancel.cancel());
            now(Ok(Reply::Done {}))
        }
        Ok(Request::OfferBuilds { digests }) => {
            now(session.want_files(|node| &node.builds, digests).map(|digests| Reply::Missing { digests }))
        }
        Ok(Request::OfferAttachments { digests }) => {
            now(session.want_files(|node| &node.attachments, digests).map(|digests| Reply::Missing { digests }))
        }
        Ok(Request::SavedStates { task_id }) => {
            let saved = caller.node.saved_states.lock();
            let own = saved.iter().find(|(owner, task, _)| owner.is(&caller.peer) && *task == task_id);
            now(Ok(Reply::States { states: own.map(|(.., states)| states.clone()).unwrap_or_default() }))
        }
        Ok(Request::Observe { device, screenshot, vision }) => {
            caller.read(device, Reading::Screen { screenshot, vision }).boxed()
        }
        Ok(Request::Watch { device, view }) => now(session.watch(device, view).map(|()| Reply::Done {})),
        Ok(Request::Logs { device, limit }) => caller.read(device, Reading::Logs { limit }).boxed(),
        Ok(Request::Capabilities { device }) => caller.read(device, Reading::Capabilities).boxed(),
        Ok(Request::Boot { device }) => caller.power(device, true).boxed(),
        Ok(Request::Shutdown { device }) => caller.power(device, false).boxed(),
        Ok(Request::Certify(trial)) => certify(caller.node, caller.peer, *trial).boxed(),
        Ok(Request::Proxy { order }) => {
            async move { routing::obey(&caller.node, &caller.peer, order).await.map(Reply::Proxy) }.boxed()
        }
        Ok(Request::CheckProxy { device }) => async move {
            let device = caller.node.lab.get(&device, &caller.peer)?;
            Ok(Reply::Diagnoses { checks: routing::check(&caller.node, &device).await })
        }
        .boxed(),
        Ok(Request::Doctor {}) => async move {
            let Caller { node, peer, .. } = caller;
            let mut checks = join_all(node.lab.providers.iter().map(|provider| provider.doctor())).await;
            checks.push(node.journal.diagnoses(|device| node.lab.settings.lends(device, &peer)));
            checks.push(Vec::from_iter(node.lab.settings.unlisted(&peer)));
            checks.push(node.lab.pool_diagnoses());
            checks.push(Vec::from_iter(tapproof_link::local_network::diagnose()));
            checks.push(node.vision.doctor().await);
            Ok(Reply::Diagnoses { checks: checks.concat() })
        }
        .boxed(),
    }
}

struct Caller {
    node: Arc<Shared>,
    peer: Peer,
    link: u64,
}

enum Reading {
    Screen { screenshot: bool, vision: bool },
    Logs { limit: usize },
    Capabilities,
}

impl Caller {
    fn lease(&self, lease: LeaseId, id: &DeviceId, ttl_ms: u64, holder: String) -> Answer {
        let (lab, now) = (&self.node.lab, Instant::now());
        let device = lab.get(id, &self.peer)?;
        let mut state = device.state.lock();
        let claimed = state.claim(&lab.settings);
        state.expect_user(&self.peer, &lab.settings);
        let info = state.shown_to(&self.peer, &lab.settings);
        let admit = || {
            if *self.node.draining.borrow() {
                return Err(Error::new(Code::DeviceUnavailable, "the node is stopping, and grants no new lease"));
            }
            claimed?;
            not_ready(&info).map_or_else(|| self.node.disk.next_epoch(), Err)
        };
        let application = Application { id: lease, holder, ttl: Duration::from_millis(ttl_ms), link: self.link };
        let epoch = state.lease_state.take(application, &self.peer, now, admit);
        if epoch.is_ok() {
            state.set_pool_use(PoolUse::UsedBy(Controller::of(&self.peer)));
            state.last_used = now;
        }
        lab.changes.send_replace(());
        Ok(Reply::Leased { epoch: epoch?, device: info })
    }

    /// Answers once the device is really free.
    fn release(self, lease: &LeaseId) -> BoxFuture<'static, Answer> {
        for device in self.node.lab.all() {
            device.state.lock().lease_state.release(lease, &self.peer, Instant::now());
        }
        self.node.lab.changes.send_replace(());
        let running = self.own_segments(|open| open.lease.as_ref() == Some(lease));
        running.iter().for_each(|open| open.cancel.cancel());
        async move {
            for open in running {
                open.spool.contents.subscribe().wait_for(|contents| contents.sealed).await.ok();
            }
            Ok(Reply::Done {})
        }
        .boxed()
    }

    fn run(self, segment: Segment) -> Result<BoxFuture<'static, Answer>, Error> {
        let (node, key) = (self.node.clone(), (segment.task_id.clone(), segment.number));
        let _turn = node.admitting.lock();
        // One borrow: a second, taken while a segment that ends waits to write, would deadlock the node.
        let (fate, is_anothers) = {
            let segments = node.segments.borrow();
            let open = segments.open.get(&key);
            (segments.fate(&key), open.is_some_and(|open| !open.spool.header.controller.is(&self.peer)))
        };
        match fate {
            Some(_) if is_anothers => {
                return Err(Error::new(Code::InvalidRequest, "another controller has a task of this id"));
            }
            Some(Fate::Taken) => return Ok(ready(Ok(Reply::Done {})).boxed()),
            Some(Fate::Recalled(last)) if segment.epoch <= last => {
                return Err(Error::new(Code::Cancelled, "the segment was recalled before it arrived"));
            }
            Some(Fate::Recalled(_)) | None => {}
        }
        if !segment.grant.covers(&segment.plan) {
            return Err(Error::new(Code::PolicyDenied, "the grant is for another plan"));
        }
        let now = Instant::now();
        let device = node.lab.leased(&segment.lease, &self.peer, now)?;
        let spool = match Spool::create(&node.spool_dir, Controller::of(&self.peer), key.0.clone(), key.1) {
            Ok(spool) => Arc::new(spool),
            // The disk is checked before the controller hears, so that it sends nothing more here.
            Err(error) => return Ok(async move { self.node.disk.check().await }.map(|()| Err(error)).boxed()),
        };
        let started = device.state.lock().lease_state.start(&segment.lease, segment.epoch, &self.peer, now);
        started.inspect_err(|_| spool.discard())?;

        let open = Open { spool: spool.clone(), lease: Some(segment.lease.clone()), cancel: CancellationToken::new() };
        node.segments.send_modify(|segments| drop(segments.open.insert(key, open.clone())));
        // From here on every failure is told in the segment's own events, so the answer is `Done` regardless.
        let (on_disk, written) = tokio::sync::oneshot::channel::<()>();
        node.spawn(async move {
            let synced = spool.sync(true).await;
            drop(on_disk);
            run::segment(&self.node, &device, &self.peer, segment, &open, synced).await;
        });
        Ok(written.map(|_| Ok(Reply::Done {})).boxed())
    }

    fn recall(&self, task_id: TaskId, segment: u32) -> Reply {
        let _turn = self.node.admitting.lock();
        let (key, mut known) = ((task_id, segment), false);
        self.node.segments.send_modify(|segments| match segments.fate(&key) {
            Some(Fate::Taken) => known = true,
            Some(Fate::Recalled(_)) | None => segments.close(key, Fate::Recalled(self.node.disk.last_epoch())),
        });
        Reply::Known { known }
    }

    fn own_segments(&self, wanted: impl Fn(&Open) -> bool) -> Vec<Open> {
        let segments = self.node.segments.borrow();
        segments
            .open
            .values()
            .filter(|open| open.spool.header.controller.is(&self.peer) && wanted(open))
            .cloned()
            .collect()
    }

    async fn read(self, id: DeviceId, reading: Reading) -> Answer {
        let lab = &self.node.lab;
        let device = lab.get(&id, &self.peer)?;
        let refusal = || not_ready(&device.state.lock().shown_to(&self.peer, &lab.settings)).map_or(Ok(()), Err);
        refusal()?;
        let busy = |_| {
            Error::new(Code::DeviceBusy, format!("a task is running on {id}")).hint("wait for it to end, or cancel it")
        };
        let mut session = timeout(BENCH_WAIT, device.session.lock()).await.map_err(busy)?;
        refusal()?;
        let answer = timeout(LONGEST_START, self.read_on(&device, &mut session, reading)).await;
        let answer =
            answer.unwrap_or_else(|_| Err(Error::new(Code::AdapterUnavailable, format!("{id} did not answer"))));
        device.used(&mut session, answer.as_ref().err());
        answer.map_err(|error| session.masker.scrub_error(error))
    }

    async fn read_on(&self, device: &Device, session: &mut DeviceSession, reading: Reading) -> Answer {
        let settings = &self.node.lab.settings;
        device.prepare(session, &self.peer, settings, &|news| tracing::info!("{news}")).await?;
        let policies = settings.policies(&self.node.policy, &self.peer);
        let DeviceSession { driver: Some(driver), masker, eye, .. } = session else { return Err(lapsed()) };
        Ok(match reading {
            Reading::Capabilities => Reply::Capabilities { capabilities: driver.capabilities() },
            Reading::Logs { limit } => {
                // The log is that of the app in front, so it is shown only where the screen would be.
                if policies.iter().any(|policy| !policy.allowed_apps.is_empty()) {
                    capture::observation(&mut **driver, masker, &policies, settings, false, None).await?;
                }
                Reply::Logs {
                    entries: capture::logs(&mut **driver, masker, &self.node.proxy.settings().redact_keys, limit)
                        .await?,
                }
            }
            Reading::Screen { screenshot, vision } => {
                let pixels = vision.then_some(PixelReader { vision: &self.node.vision, eye });
                let seen = capture::observation(&mut **driver, masker, &policies, settings, screenshot, pixels).await?;
                Reply::Observed(Box::new(seen))
            }
        })
    }

    async fn power(self, id: DeviceId, on: bool) -> Answer {
        let lab = &self.node.lab;
        let device = lab.get(&id, &self.peer)?;
        let in_use = || {
            device
                .state
                .lock()
                .lease_state
                .current(Instant::now())
                .filter(|_| !on)
                .map_or(Ok(()), |lease| Err(lease.busy()))
        };
        in_use()?;
        let is_as_wanted = || (device.info().status != DeviceStatus::Stopped) == on;
        let mut changed = false;
        if !is_as_wanted() {
            // Whoever else was booting it has finished by the time the bench is free.
            let mut session = device.session.lock().await;
            in_use()?;
            changed = !is_as_wanted();
            if changed {
                device.state.lock().claim(&lab.settings)?;
                (session.driver, session.installed) = (None, None);
                let news = |news| tracing::info!("{news}");
                if on {
                    device.provider.boot(&id, &news).await?
                } else {
                    device.provider.shutdown(&id).await?
                }
                lab.discover(&device.provider).await;
            }
        }
        let device = device.state.lock().shown_to(&self.peer, &lab.settings);
        Ok(Reply::Powered { device, changed })
    }
}

/// How long a read outside any task waits for a running task to leave the device.
const BENCH_WAIT: Duration = Duration::from_secs(10);
