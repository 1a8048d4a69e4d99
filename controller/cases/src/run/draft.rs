//! A run before it starts: its cases, and each lane's plan. Whatever can be refused without a device is refused here.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use tapproof_client::Client;
use tapproof_loader::{Options, files::LocalFiles};
use tapproof_plan::DeviceRequest;
use tapproof_types::error::{Code, Error};

use super::{
    Caller, LaneSettings,
    autodevice::LaneScreen,
    lane_plan::{LanePlan, Sources, load_plan},
    order::{LaneOrder, Order},
    preflight::{Preflight, preflight},
};
use crate::{
    bad_input,
    case::{Case, Extraction},
    workspace::{Knowledge, Workspace},
};

pub(super) struct Draft {
    pub(super) order: Order,
    /// There is at least one.
    pub(super) cases: Vec<Case>,
    pub(super) knowledge: Knowledge,
    pub(super) settings: LaneSettings,
    /// For each lane, before it has a device.
    pub(super) lane_plans: Vec<LanePlan>,
}

impl Draft {
    /// `order` has its [lanes found](Order::find_lanes).
    pub(super) fn new(order: Order, cases: Vec<Case>, workspace: &Workspace, caller: &Caller) -> Result<Self, Error> {
        let (cases, knowledge) = (order.selection().choose(cases)?, workspace.knowledge()?);
        let mut draft = Self { order, cases, knowledge, settings: caller.settings, lane_plans: Vec::new() };
        let lane_plans =
            draft.order.lanes.iter().map(|lane| draft.lane_plan(lane, LaneScreen::NotLeased, &caller.files));
        draft.lane_plans = lane_plans.collect::<Result<_, _>>()?;
        for lane_plan in &draft.lane_plans {
            for case in &draft.cases {
                (caller.secrets)(&lane_plan.case(case, case.intercept(&case.request)))?;
            }
        }
        Ok(draft)
    }

    pub(super) fn lane_plan(
        &self,
        lane: &LaneOrder,
        screen: LaneScreen,
        files: &LocalFiles,
    ) -> Result<LanePlan, Error> {
        let from = Sources { order: &self.order, knowledge: &self.knowledge, files, settings: &self.settings };
        LanePlan::read(lane, screen, &from)
            .map_err(|error| Error { message: format!("lane {}: {error}", lane.id), ..error })
    }

    pub(super) async fn preflight(&self, client: &Client, may_wait: bool) -> Vec<Preflight> {
        let steps = |lane_plan: &LanePlan| {
            lane_plan.navigation.iter().chain(&lane_plan.trigger).flat_map(|step| step.action.needs()).collect()
        };
        let needs: Vec<BTreeSet<String>> = self.lane_plans.iter().map(steps).collect();
        preflight(client, &self.order.lanes, &needs, may_wait).await
    }
}

impl Order {
    /// Gives each lane its platform and its name. With no lane named there is one, as a plain plan would choose it.
    pub(super) async fn find_lanes(&mut self, client: &Client, caller: &Caller) -> Result<(), Error> {
        self.list_lanes().map_err(bad_input)?;
        let options = Options { steps: vec!["screenshot".to_owned()], ..self.options.clone() };
        // One that cannot be read yet is read again for each lane, which says why.
        let plan = load_plan(self, &options, &caller.files).ok();
        let of_plan = plan.and_then(|plan| Some(plan.device_requests().pop()?.1)).unwrap_or_default();
        if self.lanes.is_empty() {
            let labels = of_plan.labels.into_iter().collect();
            self.lanes.push(LaneOrder { labels, ..LaneOrder::on(of_plan.platform, of_plan.device_id) });
        }
        if self.lanes.len() > caller.settings.max_lanes {
            return Err(bad_input(format!("a run has at most {} lanes (lanes.max_lanes)", caller.settings.max_lanes)));
        }
        for place in 0..self.lanes.len() {
            let lane = &self.lanes[place];
            if lane.platform.is_none() {
                let app_id = self.any_app(lane).and_then(|app| app.parse().ok()).or(of_plan.app_id.clone());
                let found = client.matching(DeviceRequest { app_id, ..lane.device() }).await?;
                self.lanes[place].platform = found.first().map(|device| device.info.platform);
            }
        }
        self.complete().map_err(bad_input)
    }

    /// Whether each lane could have a device behind the proxy. It changes nothing.
    pub async fn preflight(mut self, client: &Client, caller: &Caller) -> Result<Value, Error> {
        self.find_lanes(client, caller).await?;
        let lanes = preflight(client, &self.lanes, &[], !caller.no_wait).await;
        let blockers: Vec<&Error> = lanes.iter().filter_map(|lane| lane.blocker.as_ref()).collect();
        Ok(json!({"ok": blockers.is_empty(), "lanes": lanes, "blockers": blockers}))
    }

    /// Everything that would keep this run from starting. It changes nothing, and imports nothing.
    pub async fn rehearse(
        mut self,
        client: &Client,
        workspace: &Workspace,
        file: Option<Extraction>,
        caller: &Caller,
    ) -> Result<Rehearsal, Error> {
        self.find_lanes(client, caller).await?;
        let (lanes, stored) = (self.lanes.clone(), workspace.cases()?);
        let warnings = file.iter().flat_map(super::skipped).collect();
        let cases = match &file {
            Some(file) => workspace.preview(file),
            None => Ok(stored),
        };
        let chosen = cases.clone().and_then(|cases| self.selection().choose(cases)).unwrap_or_default();
        let (refusal, preflight) = match cases.and_then(|cases| Draft::new(self, cases, workspace, caller)) {
            Ok(draft) => (None, draft.preflight(client, !caller.no_wait).await),
            Err(error) => (Some(error), preflight(client, &lanes, &[], !caller.no_wait).await),
        };
        let busy = workspace.holder().map(|holder| {
            let message = format!("the workspace {} is in use by {holder}", workspace.name());
            Error::new(Code::WorkspaceBusy, message)
        });
        let of_lanes = preflight.iter().filter_map(|lane| lane.blocker.clone());
        let blockers: Vec<Error> = refusal.into_iter().chain(busy).chain(of_lanes).collect();
        let count = |is_meant: fn(&Case) -> bool| chosen.iter().filter(|case| is_meant(case)).count();
        let case_analysis = CaseAnalysis {
            cases: chosen.len(),
            pending_capture: count(|case| case.request.is_pending()),
            for_review: count(|case| case.criteria.is_empty()),
        };
        Ok(Rehearsal { ready: blockers.is_empty(), case_analysis, preflight, blockers, warnings })
    }
}

#[derive(serde::Serialize)]
pub struct Rehearsal {
    pub ready: bool,
    pub case_analysis: CaseAnalysis,
    pub preflight: Vec<Preflight>,
    pub blockers: Vec<Error>,
    pub warnings: Vec<String>,
}

#[derive(serde::Serialize)]
pub struct CaseAnalysis {
    pub cases: usize,
    pub pending_capture: usize,
    pub for_review: usize,
}
