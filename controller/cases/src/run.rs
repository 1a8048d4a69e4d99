//! Running cases on lanes. A *lane* is one device, the app to run on it, and the steps that open the page under test.
//!
//! Nothing here touches a device or judges a screen. A run is one task that prepares every lane, then on each lane a
//! task with nothing changed and a task for each case: ordinary plans, sent through the engine's client.

mod autodevice;
mod draft;
mod lane;
mod lane_plan;
mod order;
mod outcome;
mod preflight;
mod prepare;
mod private;
mod saving;
#[cfg(test)]
mod tests;

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use futures_util::future::join_all;
use jiff::Timestamp;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::json;
use tapproof_client::{
    Client,
    api::{Session, Submission, TaskState},
};
use tapproof_loader::files::LocalFiles;
use tapproof_plan::{Plan, policy::Risk, secret::Secrets, traffic::redact::bounded};
use tapproof_protocol::{
    routing::{ChangedProxy, ProxyOrder},
    task::{TaskRecord, TaskResult},
};
use tapproof_types::{
    error::{Code, Error},
    status::Status,
};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use self::draft::Draft;
pub use self::{
    autodevice::AutodeviceArguments,
    draft::Rehearsal,
    order::{LaneOrder, Order, agree},
};
use crate::{
    bundle,
    case::{Case, Extraction, Source},
    follow::follow,
    ledger::{Entry, Folder, Lane, Ledger, Phase, Runs},
    redact::redacted,
    workspace::{RunLock, Workspace},
};

/// A run that has its workspace and its place on disk, and has yet to ask for a device.
pub struct Run {
    id: String,
    client: Client,
    caller: Caller,
    draft: Draft,
    workspace: Workspace,
    folder: Arc<Folder>,
    ledger: watch::Sender<Ledger>,
    /// What the operator approved, with the run or when asked.
    approved: Mutex<BTreeSet<Risk>>,
    _lock: RunLock,
}

/// Who runs it, and with which options.
pub struct Caller {
    /// `cli`, or an MCP client's name.
    pub name: String,
    pub settings: LaneSettings,
    /// It must never be filled from a tool's argument.
    pub approved: BTreeSet<Risk>,
    pub wait_for_approval: bool,
    /// A device that someone else has fails the run, rather than being waited for.
    pub no_wait: bool,
    pub files: LocalFiles,
    pub secrets: SecretsOf,
    /// Takes a line of progress, which may hold anyone's text.
    pub say: fn(&str),
    /// Cancelling any of the run's tasks does the same.
    pub cancel: CancellationToken,
}

/// Finds the secrets that a plan uses.
pub type SecretsOf = Box<dyn Fn(&Plan) -> Result<Secrets, Error> + Send + Sync>;

/// The `[lanes]` section of the settings.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LaneSettings {
    #[serde(with = "humantime_serde")]
    stable: Duration,
    #[serde(with = "humantime_serde")]
    hold: Duration,
    max_lanes: usize,
}

impl Run {
    /// With a `file`, only its cases run, and they replace those that it gave the workspace before.
    pub async fn begin(
        client: &Client,
        runs: &Runs,
        workspace: Workspace,
        file: Option<Extraction>,
        mut order: Order,
        caller: Caller,
    ) -> Result<Self, Error> {
        let (created_at, salt) = (Timestamp::now(), uuid::Uuid::new_v4().as_fields().1);
        let id = format!("{}{:03}-{salt:04x}", created_at.strftime("%Y%m%d-%H%M%S"), created_at.subsec_millisecond());
        order.find_lanes(client, &caller).await?;
        let lock = workspace.lock(&format!("run {id}"))?;
        let mut cases = file.as_ref().map_or_else(|| workspace.cases(), |file| workspace.import(file))?;
        private::hide_in_names(&mut cases);
        let draft = Draft::new(order, cases, &workspace, &caller)?;

        let lane = |(lane, lane_plan): (&LaneOrder, &lane_plan::LanePlan)| {
            let (target, app_id) = (lane_plan.shell.platform?, redacted(lane_plan.shell.app_id.as_ref()?.as_str()));
            Some(Lane { lane_id: lane.id.clone(), target, device: None, app_id, baseline: None, halted: None })
        };
        let ledger = Ledger {
            session_id: id.clone(),
            workspace: workspace.name().to_owned(),
            created_at,
            lanes: draft.order.lanes.iter().zip(&draft.lane_plans).filter_map(lane).collect(),
            cases: draft.cases.iter().map(entry).collect(),
            warnings: file.iter().flat_map(skipped).collect(),
            ..Ledger::default()
        };
        let (folder, approved) = (Arc::new(runs.create(&ledger)?), Mutex::new(caller.approved.clone()));
        Ok(Self {
            id,
            client: client.clone(),
            caller,
            draft,
            workspace,
            folder,
            ledger: watch::Sender::new(ledger),
            approved,
            _lock: lock,
        })
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    /// Runs it to its end, gives the devices back and writes the bundle. It fails only if that cannot be written.
    pub async fn finish(self) -> Result<Ledger, Error> {
        let folder = self.folder.clone();
        // The last save, which is the bundle's, reports a disk's trouble.
        let save = move |ledger: &Ledger| drop(folder.save(ledger));
        let phase = saving::during(self.take_lanes(), self.ledger.subscribe(), save).await;
        let _ = self.client.release(Some(&self.id), None).await;
        let mut ledger = self.ledger.borrow().clone();
        ledger.left_changed = self.left_changed(&ledger).await;
        ledger.close(if self.caller.cancel.is_cancelled() { Phase::Interrupted } else { phase });
        let (folder, compares) = (self.folder.clone(), self.draft.order.compares.unwrap_or(true));
        let publish = move || {
            if compares {
                bundle::precheck(&mut ledger, &folder);
            }
            // The workspace is free before anyone can read that the run is over.
            drop(self);
            bundle::publish(&mut ledger, &folder).map(|()| ledger)
        };
        tokio::task::spawn_blocking(publish).await.map_err(|error| Error::new(Code::Internal, error.to_string()))?
    }

    async fn take_lanes(&self) -> Phase {
        match self.prepare().await {
            Ok(lane_plans) => {
                self.write(|ledger| ledger.phase = Phase::Running);
                join_all(lane_plans.iter().enumerate().map(|(place, lane_plan)| self.drive(place, lane_plan))).await;
                Phase::Finished
            }
            Err(error) => Phase::NotReady(Error { message: redacted(&error.message), details: None, ..error }),
        }
    }

    /// Runs one plan on the run's devices. A task that is not a lane's prepares them, and is the one that may ask.
    async fn task(&self, plan: Plan, lane: Option<&str>, stage: &str) -> Result<(TaskRecord, TaskResult), Error> {
        let Caller { name, files, secrets, cancel, wait_for_approval, no_wait, .. } = &self.caller;
        if cancel.is_cancelled() {
            return Err(Error::new(Code::Cancelled, "the run was cancelled"));
        }
        let submission = Submission {
            secrets: secrets(&plan)?,
            builds: files.builds_of(&plan),
            plan,
            approved: self.approved.lock().clone(),
            wait_for_approval: *wait_for_approval && lane.is_none(),
            no_wait: *no_wait && lane.is_none(),
            source: Some(format!("{}/{stage}", self.id)),
            caller: name.clone(),
            session: Some(self.session()),
            ..Submission::default()
        };
        let task_id = self.client.submit(submission).await?.task_id;
        self.write(|ledger| ledger.note("stage_started", lane, stage, Some(&task_id)));
        let note = |state: TaskState| {
            if lane.is_some() {
                return;
            }
            let is_asking = state.status == Status::AwaitingApproval;
            let phase = if is_asking { Phase::AwaitingApproval(task_id.clone()) } else { Phase::Preparing };
            self.write(|ledger| ledger.phase = phase);
            if let Some(what) = state.waiting_for {
                self.say(&format!("waiting for {what}"));
            }
        };
        let (record, result) = follow(&self.client, &task_id, cancel, note).await?;
        if record.status == Status::Cancelled {
            cancel.cancel();
        }
        let event = if record.status == Status::TimedOut { "stage_timeout" } else { "stage_finished" };
        self.write(|ledger| ledger.note(event, lane, stage, Some(&task_id)));
        Ok((record, result))
    }

    fn session(&self) -> Session {
        Session { name: self.id.clone(), hold_ms: self.caller.settings.hold.as_millis().try_into().unwrap_or(u64::MAX) }
    }

    /// Changes the ledger, which is then saved for whoever is following the run.
    fn write(&self, change: impl FnOnce(&mut Ledger)) {
        self.ledger.send_modify(change);
    }

    /// Writes to the run's folder, off the threads that the other lanes run on.
    async fn in_folder(&self, write: impl FnOnce(&Folder) -> Result<(), Error> + Send + 'static) -> Result<(), Error> {
        let folder = self.folder.clone();
        let written = tokio::task::spawn_blocking(move || write(&folder)).await;
        written.map_err(|error| Error::new(Code::Internal, error.to_string()))?
    }

    fn say(&self, line: &str) {
        (self.caller.say)(line);
    }

    /// `None` if one of the lanes' nodes does not answer.
    async fn left_changed(&self, ledger: &Ledger) -> Option<Vec<ChangedProxy>> {
        let mut changed = Vec::new();
        for (node, device) in ledger.lanes.iter().filter_map(|lane| lane.device.as_ref()?.rsplit_once('/')) {
            let answer = self.client.proxy(Some(node), ProxyOrder::Status).await.ok()?.pop()?;
            let report = answer.error.is_none().then_some(answer.report)?;
            changed.extend(report.changed.into_iter().filter(|own| own.device.as_str() == device));
        }
        Some(changed)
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

/// A line that was not understood is a case that nobody runs.
fn skipped(file: &Extraction) -> Option<String> {
    let lines: Vec<String> = file.skipped.iter().take(20).map(|skipped| skipped.line.to_string()).collect();
    let more = if file.skipped.len() > lines.len() { ", ..." } else { "" };
    (!lines.is_empty())
        .then(|| format!("lines that gave no case: {}{more}; `tapproof cases extract` says why", lines.join(", ")))
}

const LONGEST_VALUE: usize = 2048;
