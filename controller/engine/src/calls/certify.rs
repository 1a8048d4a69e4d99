//! Having a node run the drivers' suite on one of its devices, under policy and a lease as a task would be.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use tapproof_model::{
    device::DeviceStatus,
    error::{Code, Error},
    plan::{Action, DeviceRequest, Launch, Plan},
    policy::Denial,
    protocol::{Reply, Request, Trial},
};

use crate::{
    api::{About, Certified},
    channel::misanswered,
    clock::millis,
    engine::Core,
    scheduler::Hold,
    want::DeviceKey,
};

impl Core {
    pub(super) async fn certify(
        self: &Arc<Self>,
        request: &DeviceRequest,
        is_demo: bool,
        transcript: bool,
    ) -> Result<Certified, Error> {
        let device = self.resolve(request, None, false).await?;
        let launch = Action::LaunchApp(Launch { app_id: request.app_id.clone(), ..Launch::default() });
        let plan = Plan { app_id: request.app_id.clone(), steps: vec![launch.into()], ..Plan::default() };
        let grant =
            self.policy.authorize(&plan, |_| device.info.kind, &BTreeSet::new()).map_err(|denial| match denial {
                Denial::Forbidden(error) => error,
                Denial::NeedsApproval { error, .. } => {
                    error.hint("the checks run only where `policy.ui_mutation` allows")
                }
            })?;

        let (key, session) = (DeviceKey::of(&device), format!("conformance {}", uuid::Uuid::new_v4()));
        let hold = Hold { session: session.clone(), until: self.now() + PATIENCE };
        let Some(seat) = self.scheduler().hold(&key, hold) else {
            let (status, note) = (device.info.status, device.info.note.map(|note| format!(": {note}")));
            return Err(match status {
                DeviceStatus::Ready | DeviceStatus::Busy => {
                    Error::new(Code::DeviceBusy, format!("{key} is busy{}", note.unwrap_or_default()))
                }
                DeviceStatus::Stopped => Error::new(Code::DeviceUnavailable, format!("{key} is stopped"))
                    .hint("start it with `tapproof boot`"),
                DeviceStatus::Unavailable => {
                    Error::new(Code::DeviceUnavailable, format!("{key} is unavailable{}", note.unwrap_or_default()))
                }
            });
        };
        let ask = async {
            let (epoch, _) = self.lease(&seat, Duration::ZERO, "conformance".to_owned()).await?;
            let (lease, budget_ms) = (seat.lease.clone(), millis(BUDGET));
            let trial = Request::Certify(Box::new(Trial { lease, epoch, plan, grant, budget_ms, is_demo, transcript }));
            self.connected(&key.node)?.ask(&trial, PATIENCE).await
        };
        let reply = ask.await;
        self.release(Some(&session), None).await;
        match reply? {
            Reply::Certified(certificate) => Ok(About { device, value: certificate }),
            _ => Err(misanswered(&key.node)),
        }
    }
}

/// A sound device needs a minute. One on which every check waits in vain needs several, and is the one to hear about.
const BUDGET: Duration = Duration::from_secs(20 * 60);
const PATIENCE: Duration = Duration::from_secs(21 * 60);
