//! A run before it starts: its cases, and each lane's plan. Whatever can be refused without a device is refused here.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tapproof_client::{Client, api::Session};
use tapproof_loader::Options;
use tapproof_plan::{DeviceRequest, Plan, secret::Secrets, traffic::redact::bounded};
use tapproof_types::{
    error::{Code, Error},
    ids::SuiteId,
};

use super::{
    Caller,
    lane_plan::{LanePlan, Sources, load_plan},
    order::{LaneOrder, Order},
    preflight::{Preflight, preflight},
    private,
};
use crate::{
    bad_input,
    case::{Case, Extraction, Source},
    ledger::{Entry, Lane, Ledger},
    redact::redacted,
    workspace::{Knowledge, Workspace},
};

/// It is stored with its suite, and the daemon reads no other file.
#[derive(Serialize, Deserialize)]
pub(super) struct Draft {
    pub(super) workspace: String,
    created_at: Timestamp,
    pub(super) warnings: Vec<String>,
    /// There is at least one.
    pub(super) cases: Vec<Case>,
    /// Only its aliases.
    pub(super) knowledge: Knowledge,
    /// Only their names and devices.
    pub(super) lanes: Vec<LaneOrder>,
    /// For each lane, before it has a device.
    pub(super) lane_plans: Vec<LanePlan>,
    pub(super) preflight_ms: Option<u64>,
    pub(super) compares: bool,
    may_wait: bool,
    hold_ms: u64,
}

impl Draft {
    /// `order` has its [lanes found](Order::find_lanes). This also gives the secrets of the run's plans.
    pub(super) fn new(
        order: Order,
        cases: Vec<Case>,
        workspace: &Workspace,
        caller: &Caller,
    ) -> Result<(Self, Secrets), Error> {
        let (cases, knowledge) = (order.selection().choose(cases)?, workspace.knowledge()?);
        let from = Sources { order: &order, knowledge: &knowledge, files: &caller.files, settings: &caller.settings };
        let read = |lane: &LaneOrder| LanePlan::read(lane, &from).map_err(|error| lane.blamed(error));
        let lane_plans = order.lanes.iter().map(read).collect::<Result<_, _>>()?;
        let bare = |lane: &LaneOrder| LaneOrder {
            id: lane.id.clone(),
            labels: lane.labels.clone(),
            ..LaneOrder::on(lane.platform, lane.device_id.clone())
        };
        let draft = Self {
            workspace: workspace.name().to_owned(),
            created_at: Timestamp::now(),
            warnings: Vec::new(),
            cases,
            knowledge: Knowledge { paths: Vec::new(), ..knowledge },
            lanes: order.lanes.iter().map(bare).collect(),
            lane_plans,
            preflight_ms: order.budgets.preflight,
            compares: order.compares.unwrap_or(true),
            may_wait: !caller.terms.no_wait,
            hold_ms: caller.settings.hold.as_millis().try_into().unwrap_or(u64::MAX),
        };
        let mut secrets = Secrets::default();
        draft.plans().try_for_each(|plan| (caller.secrets)(&plan).map(|own| secrets.add(&own)))?;
        Ok((draft, secrets))
    }

    /// Each case on each lane, with its request as it is written.
    pub(super) fn plans(&self) -> impl Iterator<Item = Plan> {
        let lane_plans = self.lane_plans.iter();
        lane_plans.flat_map(|own| self.cases.iter().map(|case| own.case(case, case.intercept(&case.request))))
    }

    pub(super) fn session(&self, suite_id: &SuiteId) -> Session {
        Session { name: suite_id.to_string(), hold_ms: self.hold_ms }
    }

    /// The ledger before anything has run.
    pub(super) fn ledger(&self, suite_id: &SuiteId) -> Ledger {
        let lane = |(lane, lane_plan): (&LaneOrder, &LanePlan)| {
            let (target, app_id) = (lane_plan.shell.platform?, redacted(lane_plan.shell.app_id.as_ref()?.as_str()));
            Some(Lane { lane_id: lane.id.clone(), target, device: None, app_id, baseline: None, halted: None })
        };
        Ledger {
            session_id: suite_id.to_string(),
            workspace: self.workspace.clone(),
            created_at: self.created_at,
            lanes: self.lanes.iter().zip(&self.lane_plans).filter_map(lane).collect(),
            cases: self.cases.iter().map(entry).collect(),
            warnings: self.warnings.clone(),
            ..Ledger::default()
        }
    }

    pub(super) async fn preflight(&self, client: &Client) -> Vec<Preflight> {
        let steps = |lane_plan: &LanePlan| {
            lane_plan.navigation.iter().chain(&lane_plan.trigger).flat_map(|step| step.action.needs()).collect()
        };
        let needs: Vec<BTreeSet<String>> = self.lane_plans.iter().map(steps).collect();
        preflight(client, &self.lanes, &needs, self.may_wait).await
    }
}

/// A case without the credentials and personal data that its author may have written into it.
fn entry(case: &Case) -> Entry {
    let mut effects = case.effects.clone();
    for change in effects.changes.iter_mut().filter(|change| change.action.writes_value()) {
        change.value = change.value.take().map(|value| bounded(private::shown(&change.path, &value), LONGEST_VALUE));
    }
    effects.body = effects.body.as_deref().map(redacted);
    Entry {
        rule_id: case.id.clone(),
        name: redacted(&case.name),
        feature: redacted(&case.feature),
        request: case.request.redacted(),
        change: effects.to_string(),
        mutations: effects
            .changes
            .iter()
            .map(|own| json!({"field": own.path, "action": own.action, "value": own.value}))
            .collect(),
        expected: redacted(&case.expected),
        criteria: case.criteria.iter().map(|criterion| redacted(&criterion.to_string())).collect(),
        source: Source { quote: String::new(), ..case.source.clone() },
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
        let lanes = preflight(client, &self.lanes, &[], !caller.terms.no_wait).await;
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
        let warnings = file.iter().flat_map(Extraction::warning).collect();
        let cases = match &file {
            Some(file) => workspace.preview(file),
            None => Ok(stored),
        };
        let chosen = cases.clone().and_then(|cases| self.selection().choose(cases)).unwrap_or_default();
        let (refusal, preflight) = match cases.and_then(|cases| Draft::new(self, cases, workspace, caller)) {
            Ok((draft, _)) => (None, draft.preflight(client).await),
            Err(error) => (Some(error), preflight(client, &lanes, &[], !caller.terms.no_wait).await),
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

const LONGEST_VALUE: usize = 2048;
