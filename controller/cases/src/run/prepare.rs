//! Preparing the lanes together. It is one task across all of their devices, so they are leased together or not at
//! all, the operator is asked once, and no lane is navigated unless each is behind the proxy with its app started.

use std::collections::BTreeSet;

use tapproof_model::{
    error::{Code, Error},
    geometry::Size,
    plan::{Action, DeviceRequest, EvidenceLevel, Plan, Step},
    policy::Risk,
};

use super::{
    Run, held,
    way::{Way, named},
};
use crate::approval::approved_by_the_operator;

impl Run {
    /// Each lane's way, now for the device that it holds.
    pub(super) async fn prepare(&self) -> Result<Vec<Way>, Error> {
        let checked = self.draft.preflight(&self.client, !self.caller.no_wait).await;
        let mut blockers = checked.iter().filter_map(|lane| lane.blocker.clone());
        if let Some(first) = blockers.next() {
            return Err(blockers.fold(first, |all, more| Error { message: format!("{all}; {more}"), ..all }));
        }
        let mut plan = self.preparation();
        for lane in checked.into_iter().filter(|lane| lane.is_only_choice) {
            plan.devices.entry(lane.lane_id).and_modify(|request| request.device_id = lane.device);
        }
        let (record, result) = self.task(plan, None, "prepare").await?;
        self.write(|ledger| {
            for lane in &mut ledger.lanes {
                let own = record.placements.iter().find(|placement| placement.name.as_ref() == Some(&lane.lane_id));
                lane.device = own.map(|own| format!("{}/{}", own.node, own.device.id));
            }
        });
        if let Some(error) = result.error {
            return Err(Error { message: format!("preparing the lanes {}", result.summary), ..error });
        }
        held(&self.approved).extend(approved_by_the_operator(&record.decisions)?);

        let mut ways = Vec::new();
        for (mut lane, shown) in self.draft.order.lanes.iter().cloned().zip(&self.draft.ways) {
            let now = self.draft.way(&lane, None, &self.caller.files)?;
            if (&now.navigation, &now.trigger) != (&shown.navigation, &shown.trigger) {
                let message = format!("a file of lane {}'s path changed after the run was authorized", lane.id);
                return Err(Error::new(Code::PolicyDenied, message).hint("run it again"));
            }
            let own = record.placements.iter().find(|placement| placement.name.as_ref() == Some(&lane.id));
            let own = own.ok_or_else(|| Error::new(Code::Internal, format!("lane {} was given no device", lane.id)))?;
            lane.device.device_id = Some(format!("{}/{}", own.node, own.device.id));
            ways.push(self.draft.way(
                &lane,
                Some(self.screen_of(&lane.device, own.device.screen).await?),
                &self.caller.files,
            )?);
        }
        Ok(ways)
    }

    /// A device that had not been reached when it was leased did not know its size.
    async fn screen_of(&self, device: &DeviceRequest, listed: Size) -> Result<Size, Error> {
        if listed.width > 0 {
            return Ok(listed);
        }
        Ok(self.client.observe(device.clone(), false, Some(self.session())).await?.value.screen.size)
    }

    fn preparation(&self) -> Plan {
        let (draft, mut plan) = (&self.draft, Plan { evidence: EvidenceLevel::Final, ..Plan::default() });
        let (url, method) = named(&draft.cases[0].request);
        let (mut openings, mut risky) = (Vec::new(), Vec::new());
        for (lane, way) in draft.order.lanes.iter().zip(&draft.ways) {
            let on_lane = |step: &Step| Step { device: Some(lane.id.clone()), ..step.clone() };
            plan.devices.extend(way.shell.device_requests().into_iter().map(|(_, request)| (lane.id.clone(), request)));
            plan.steps.push(on_lane(&Action::WatchTraffic { url: url.clone(), method: method.clone() }.into()));
            openings.extend(way.opening().iter().map(on_lane));
            plan.also_apps.extend(way.shell.also_apps.iter().cloned());
            plan.redact.extend(way.shell.redact.iter().cloned());
            plan.approved_risks.extend(&way.shell.approved_risks);
            for step in way.navigation.iter().chain(&way.trigger) {
                plan.approved_risks.extend(step.risks());
                // An unmarked tap may meet a risky label, so each step that acts is shown.
                let gravest = step.risks().max().filter(|risk| *risk > Risk::ReadOnly);
                risky.extend(gravest.map(|risk| format!("; {} [{risk}]", on_lane(step))));
            }
        }
        plan.steps.extend(openings);
        plan.budgets.max_steps = plan.steps.len();
        plan.budgets.max_duration_ms = draft.order.budgets.preflight.unwrap_or(plan.budgets.max_duration_ms);
        // The operator sees only this task, so its goal says what else an approval allows.
        let requests: BTreeSet<String> = draft.cases.iter().map(|case| case.request.to_string()).collect();
        plan.goal = format!(
            "Prepare the lanes of run {}. Approving this approves the whole run, in which each lane takes its steps up to {} \
             times: changing the responses to {}{}",
            self.id,
            2 * (draft.cases.len() + 1),
            Vec::from_iter(requests).join(", "),
            String::from_iter(risky),
        );
        plan
    }
}
