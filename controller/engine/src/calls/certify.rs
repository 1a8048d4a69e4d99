//! Runs the driver conformance suite on a node's device, under policy and a lease, as for a task.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use tapproof_client::api::{About, Certified};
use tapproof_plan::{Action, DeviceRequest, Launch, Plan, policy::Denial};
use tapproof_protocol::{Reply, Request, Trial};
use tapproof_types::{
    device::DeviceStatus,
    error::{Code, Error},
};

use crate::{channel::misanswered, clock::millis, engine::Core, scheduler::Reservation, want::DeviceKey};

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
        let hold = Reservation { session: session.clone(), until: self.now() + TIMEOUT };
        let Some(assignment) = self.scheduler().hold(&key, hold) else {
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
            let (epoch, _) = self.lease(&assignment, Duration::ZERO, "conformance".to_owned()).await?;
            let (lease, budget_ms) = (assignment.lease.clone(), millis(BUDGET));
            let trial = Request::Certify(Box::new(Trial { lease, epoch, plan, grant, budget_ms, is_demo, transcript }));
            self.connected(&key.node)?.ask(&trial, TIMEOUT).await
        };
        let reply = ask.await;
        self.release(Some(&session), None).await;
        match reply? {
            Reply::Certified(certificate) => Ok(About { device, value: certificate }),
            _ => Err(misanswered(&key.node)),
        }
    }
}

/// A healthy device needs a minute. A device on which every check times out needs several, and its report matters most.
const BUDGET: Duration = Duration::from_secs(20 * 60);
const TIMEOUT: Duration = Duration::from_secs(21 * 60);
