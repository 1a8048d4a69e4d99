//! Preparing the lanes together. It is one task across all of their devices, so they are leased together or not at
//! all, the operator is asked once, and no lane is navigated unless each is behind the proxy with its app started.

use std::collections::BTreeSet;

use tapproof_client::suite::approved_by_the_operator;
use tapproof_plan::{Action, DeviceRequest, EvidenceLevel, Plan, Step, policy::Risk};
use tapproof_types::{
    error::{Code, Error},
    geometry::Size,
};

use super::{
    Run,
    lane_plan::{LanePlan, named},
};

impl Run {
    /// Each lane's plan, now for the device that it holds.
    pub(super) async fn prepare(&self) -> Result<Vec<LanePlan>, Error> {
        let client = &self.suite.client;
        // After a restart, the devices may be busy with the run itself.
        let has_begun = client.suite(self.suite.suite_id.as_str()).await?.total > 0;
        let checked = if has_begun { Vec::new() } else { self.draft.preflight(client).await };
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
        self.approved.lock().extend(approved_by_the_operator(&record.decisions)?);

        let mut lane_plans = Vec::new();
        for (lane, mut lane_plan) in self.draft.lanes.iter().zip(self.draft.lane_plans.iter().cloned()) {
            let own = record.placements.iter().find(|placement| placement.name.as_ref() == Some(&lane.id));
            let own = own.ok_or_else(|| Error::new(Code::Internal, format!("lane {} was given no device", lane.id)))?;
            lane_plan.shell.device_id = Some(format!("{}/{}", own.node, own.device.id));
            if lane_plan.has_pixels() {
                let device = DeviceRequest { device_id: lane_plan.shell.device_id.clone(), ..lane.device() };
                lane_plan
                    .fit_to(self.screen_of(&device, own.device.screen).await?)
                    .map_err(|error| lane.blamed(error))?;
            }
            lane_plans.push(lane_plan);
        }
        Ok(lane_plans)
    }

    /// A device that had not been reached when it was leased did not know its size.
    async fn screen_of(&self, device: &DeviceRequest, listed: Size) -> Result<Size, Error> {
        if listed.width > 0 {
            return Ok(listed);
        }
        Ok(self.suite.client.observe(device.clone(), false, Some(self.session())).await?.value.screen.size)
    }

    fn preparation(&self) -> Plan {
        let (draft, mut plan) = (&self.draft, Plan { evidence: EvidenceLevel::Final, ..Plan::default() });
        let (url, method) = named(&draft.cases[0].request);
        let (mut openings, mut risky) = (Vec::new(), Vec::new());
        for (lane, lane_plan) in draft.lanes.iter().zip(&draft.lane_plans) {
            let on_lane = |step: &Step| Step { device: Some(lane.id.clone()), ..step.clone() };
            plan.devices
                .extend(lane_plan.shell.device_requests().into_iter().map(|(_, request)| (lane.id.clone(), request)));
            plan.steps.push(on_lane(&Action::WatchTraffic { url: url.clone(), method: method.clone() }.into()));
            openings.extend(lane_plan.opening().iter().map(on_lane));
            plan.also_apps.extend(lane_plan.shell.also_apps.iter().cloned());
            plan.redact.extend(lane_plan.shell.redact.iter().cloned());
            plan.approved_risks.extend(&lane_plan.shell.approved_risks);
            for step in lane_plan.navigation.iter().chain(&lane_plan.trigger) {
                plan.approved_risks.extend(step.risks());
                // An unmarked tap may meet a risky label, so each step that acts is shown.
                let gravest = step.risks().max().filter(|risk| *risk > Risk::ReadOnly);
                risky.extend(gravest.map(|risk| format!("; {} [{risk}]", on_lane(step))));
            }
        }
        plan.steps.extend(openings);
        plan.budgets.max_steps = plan.steps.len();
        plan.budgets.max_duration_ms = draft.preflight_ms.unwrap_or(plan.budgets.max_duration_ms);
        // The operator sees only this task, so its goal says what else an approval allows.
        let requests: BTreeSet<String> = draft.cases.iter().map(|case| case.request.to_string()).collect();
        plan.goal = format!(
            "Prepare the lanes of run {}. Approving this approves the whole run, in which each lane takes its steps up to {} \
             times: changing the responses to {}{}",
            self.suite.suite_id,
            2 * (draft.cases.len() + 1),
            Vec::from_iter(requests).join(", "),
            String::from_iter(risky),
        );
        plan
    }
}
