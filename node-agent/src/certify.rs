//! Runs the drivers' suite on a leased device. The suite gets no more of the device than a plan would.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use tapproof_driver::{
    Driver, Primitive, Undelivered,
    conformance::{self, Outcome, Subject},
};
use tapproof_link::Peer;
use tapproof_plan::policy::{Guard, Risk};
use tapproof_protocol::{Certificate, Reply, Trial};
use tapproof_screen::{Screen, Tree, act::names_at, mask::Masker};
use tapproof_types::{
    device::{Capability, LogEntry},
    error::{Code, Error},
};
use tokio::time::{Instant, timeout};

use crate::{
    capture,
    device::{Device, DeviceSession},
    lease::lapsed,
    node::Shared,
};

pub(crate) async fn certify(node: Arc<Shared>, peer: Peer, trial: Trial) -> Result<Reply, Error> {
    let now = Instant::now();
    let device = node.lab.leased(&trial.lease, &peer, now)?;
    device.state.lock().lease_state.start(&trial.lease, trial.epoch, &peer, now)?;
    let _lease = LeaseGuard { node: &node, device: &device };

    let work = async {
        let mut session = device.session.lock().await;
        let certificate = in_session(&node, &device, &mut session, &peer, &trial).await;
        device.used(&mut session, certificate.as_ref().err());
        certificate.map_err(|error| session.masker.scrub_error(error))
    };
    let budget = Duration::from_millis(trial.budget_ms).min(LONGEST);
    match node.stopping.run_until_cancelled(timeout(budget, work)).await {
        Some(Ok(certificate)) => certificate.map(Reply::Certified),
        Some(Err(_)) => Err(Error::new(Code::Timeout, format!("the checks took more than {budget:?}"))),
        None => Err(Error::new(Code::DeviceUnavailable, "the node is stopping")),
    }
}

async fn in_session(
    node: &Shared,
    device: &Device,
    session: &mut DeviceSession,
    peer: &Peer,
    trial: &Trial,
) -> Result<Certificate, Error> {
    let (info, settings) = (device.info(), &node.lab.settings);
    let app = trial.plan.app_id.clone().filter(|_| trial.grant.covers(&trial.plan));
    let app = app.ok_or_else(|| Error::new(Code::PolicyDenied, "the grant is for another plan, or for no app"))?;
    let policies = settings.policies(&node.policy, peer);
    let guard = Guard::new(&trial.grant, &policies, info.kind);
    guard.check_launch(&app)?;
    guard.check_risk(Risk::UiMutation).map_err(|error| Error { hint: None, ..error })?;

    device.prepare(session, peer, settings, &|news| tracing::info!("{news}")).await?;
    let DeviceSession { driver: Some(driver), masker, .. } = session else { return Err(lapsed()) };
    let masker = &*masker;
    let mut guarded = Guarded { driver: &mut **driver, guard, masker, last: Screen::default() };
    let subject = Subject { is_demo: trial.is_demo, ..Subject::any(app) };
    let (mut checks, transcript) = if trial.transcript {
        let (checks, transcript) = conformance::record(&mut guarded, &subject, &info, &|text| masker.scrub(text)).await;
        (checks, serde_json::to_value(transcript).ok().filter(|json| json.to_string().len() <= LARGEST_TRANSCRIPT))
    } else {
        (conformance::run(&mut guarded, &subject).await, None)
    };
    for check in &mut checks {
        if let Outcome::Failed(why) | Outcome::Skipped(why) = &mut check.outcome {
            *why = masker.scrub(why);
        }
    }
    Ok(Certificate { checks, transcript })
}

/// Ends the lease however the work ends, which it also does when the link is lost.
struct LeaseGuard<'a> {
    node: &'a Shared,
    device: &'a Device,
}

impl Drop for LeaseGuard<'_> {
    fn drop(&mut self) {
        self.device.state.lock().lease_state.finish(Instant::now(), true);
        self.node.lab.changes.send_replace(());
    }
}

/// A driver under policy. Pictures and logs pass as they are, since the suite sends neither anywhere.
struct Guarded<'a> {
    driver: &'a mut dyn Driver,
    guard: Guard<'a>,
    masker: &'a Masker,
    last: Screen,
}

impl Guarded<'_> {
    fn check(&self, primitive: &Primitive) -> Result<(), Error> {
        let listed = self.driver.capabilities();
        let is_offered =
            primitive.needs().iter().all(|name| listed.iter().any(|it| it.name == *name && it.is_usable()));
        // What is not offered is sent only to see it refused, and the suite starts and stops no app but its own.
        if !is_offered || matches!(primitive, Primitive::Launch { .. } | Primitive::Terminate { .. }) {
            return Ok(());
        }
        self.guard.check_app(self.last.app.as_ref().map(|front| &front.app_id))?;
        let Primitive::Tap { point, .. } = primitive else { return Ok(()) };
        let tree = Tree::new(&self.last);
        let is_hit = |&index: &usize| tree.get(index).is_control() && tree.get(index).bounds.contains(*point);
        self.guard.check_names(tree.indices().filter(is_hit).flat_map(|index| names_at(&tree, index))).map(drop)
    }
}

#[async_trait]
impl Driver for Guarded<'_> {
    fn capabilities(&self) -> Vec<Capability> {
        self.driver.capabilities()
    }

    async fn begin(&mut self) -> Result<(), Error> {
        self.driver.begin().await
    }

    /// The screen is not sanitized as a task's reads are, since the driver's own answer is what is being tested.
    async fn observe(&mut self) -> Result<Screen, Error> {
        let screen = self.driver.observe().await?;
        let screen = capture::withhold(screen, |app| self.guard.check_app(Some(app)).is_ok());
        self.last = screen.clone().sanitized();
        Ok(if self.masker.is_watchful() { self.masker.mask(&self.last) } else { screen })
    }

    async fn screenshot(&mut self) -> Result<Vec<u8>, Error> {
        self.driver.screenshot().await
    }

    async fn perform(&mut self, primitive: &Primitive) -> Result<(), Undelivered> {
        self.check(primitive).map_err(Undelivered::NotSent)?;
        self.driver.perform(primitive).await
    }

    async fn changed(&mut self, at_most: Duration) {
        self.driver.changed(at_most).await;
    }

    async fn logs(&mut self, limit: usize) -> Result<Vec<LogEntry>, Error> {
        self.driver.logs(limit).await
    }

    async fn start_video(&mut self) -> Result<(), Error> {
        self.driver.start_video().await
    }

    async fn tidy(&mut self) -> Result<(), Error> {
        self.driver.tidy().await
    }
}

const LONGEST: Duration = Duration::from_secs(3600);
/// A transcript must fit in one frame, with room to spare.
const LARGEST_TRANSCRIPT: usize = 12 << 20;
