//! Running cases on lanes. A *lane* is one device, the app to run on it, and the steps that open the page under test.
//!
//! Nothing here touches a device or judges a screen. A run is one task that prepares every lane, then on each lane a
//! task with nothing changed and a task for each case: ordinary plans of one suite. Its caller drafts
//! it, and the daemon does the rest.

mod autodevice;
mod caller;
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

use futures_util::future::{join_all, pending};
use parking_lot::Mutex;
use serde_json::Value;
use tapproof_client::{
    api::{Session, Update},
    suite::{Generation, Job},
};
use tapproof_config::Home;
use tapproof_plan::{Plan, policy::Risk};
use tapproof_protocol::{
    routing::{ChangedProxy, ProxyOrder},
    task::{TaskRecord, TaskResult},
};
use tapproof_types::{
    error::{Code, Error},
    ids::TaskId,
    status::Status,
};
use tokio::sync::watch;

use self::draft::Draft;
pub use self::{
    autodevice::AutodeviceArguments,
    caller::{Caller, LaneSettings, SecretsOf},
    draft::Rehearsal,
    order::{LaneOrder, Order, agree},
};
use crate::{
    bundle,
    ledger::{Folder, Ledger, Phase, Runs},
    redact::redacted,
    workspace::Workspace,
};

/// A run in the daemon, which has its workspace and its place on disk.
struct Run {
    suite: Generation,
    draft: Draft,
    workspace: Workspace,
    folder: Arc<Folder>,
    ledger: watch::Sender<Ledger>,
    /// What the operator approved when asked.
    approved: Mutex<BTreeSet<Risk>>,
}

/// Takes a run to its end, gives the devices back and writes the bundle. It fails only if that cannot be written.
pub(crate) async fn generate(suite: Generation, home: &Home) -> Result<Value, Error> {
    let (draft, runs): (Draft, _) = (suite.input()?, Runs::of(home));
    let (workspace, ledger) = (Workspace::open(home, &draft.workspace)?, draft.ledger(&suite.suite_id));
    // Its caller has the workspace until the ledger is there.
    let lock = loop {
        let (workspace, holder) = (workspace.clone(), format!("run {}", suite.suite_id));
        match blocking(move || workspace.lock(&holder)).await {
            Err(busy) if busy.code == Code::WorkspaceBusy => tokio::time::sleep(LOOK_AGAIN).await,
            lock => break lock?,
        }
    };
    let first = ledger.clone();
    let create = move || (!runs.has_ended(&first.session_id)).then(|| runs.create(&first)).transpose();
    let Some(folder) = blocking(create).await?.map(Arc::new) else { return Ok(Value::Null) };
    let (ledger, approved) = (watch::Sender::new(ledger), Mutex::default());
    let run = Run { suite, draft, workspace, folder: folder.clone(), ledger, approved };
    let (mut ledger, compares) = (run.finish().await, run.draft.compares);
    blocking(move || {
        if compares {
            bundle::precheck(&mut ledger, &folder);
        }
        // The workspace is free before anyone can read that the run is over.
        drop(lock);
        bundle::publish(&mut ledger, &folder).map(|()| Value::Null)
    })
    .await
}

impl Run {
    async fn finish(&self) -> Ledger {
        let folder = self.folder.clone();
        // The last save, which is the bundle's, reports a disk's trouble.
        let save = move |ledger: &Ledger| drop(folder.save(ledger));
        let phase = saving::during(self.take_lanes(), self.ledger.subscribe(), save).await;
        let _ = self.suite.client.release(Some(self.suite.suite_id.as_str()), None).await;
        let mut ledger = self.ledger.borrow().clone();
        ledger.left_changed = self.left_changed(&ledger).await;
        ledger.close(if self.suite.cancelled.is_cancelled() { Phase::Interrupted } else { phase });
        ledger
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
        let Generation { client, suite_id, .. } = &self.suite;
        let approved = lane.map(|_| self.approved.lock().clone());
        let job = Job { approved, ..Job::new(plan, Some(format!("{suite_id}/{stage}"))) };
        let place = self.suite.add(format!("{} {stage}", lane.unwrap_or_default()), job).await?;
        let (latest, tasks) = watch::channel(None);
        let started = |task_id: &TaskId| {
            self.write(|ledger| ledger.note("stage_started", lane, stage, Some(task_id)));
            latest.send_replace(Some(task_id.clone()));
        };
        let (record, result) = tokio::select! {
            ended = self.suite.end_of(place, started) => ended?,
            never = self.note_waits(tasks), if lane.is_none() => match never {},
        };
        // Cancelling any of the run's tasks cancels the run.
        if record.status == Status::Cancelled {
            client.cancel_suite(suite_id).await?;
        }
        let event = if record.status == Status::TimedOut { "stage_timeout" } else { "stage_finished" };
        self.write(|ledger| ledger.note(event, lane, stage, Some(&record.task_id)));
        Ok((record, result))
    }

    /// Keeps the ledger and the watchers told of what preparing is waiting for.
    async fn note_waits(&self, mut tasks: watch::Receiver<Option<TaskId>>) -> std::convert::Infallible {
        while tasks.changed().await.is_ok() {
            let Some(task_id) = tasks.borrow_and_update().clone() else { continue };
            let note = |update| {
                let Update::State(state) = update else { return };
                let is_asking = state.status == Status::AwaitingApproval;
                let phase = if is_asking { Phase::AwaitingApproval(task_id.clone()) } else { Phase::Preparing };
                self.write(|ledger| ledger.phase = phase);
                if let Some(what) = state.waiting_for.filter(|_| !is_asking) {
                    tokio::spawn(self.suite.say(format!("waiting for {what}")));
                }
            };
            let _ = self.suite.client.follow(&task_id, &Default::default(), note).await;
        }
        pending().await
    }

    fn session(&self) -> Session {
        self.draft.session(&self.suite.suite_id)
    }

    /// Changes the ledger, which is then saved for whoever is following the run.
    fn write(&self, change: impl FnOnce(&mut Ledger)) {
        self.ledger.send_modify(change);
    }

    /// Writes to the run's folder, off the threads that the other lanes run on.
    async fn in_folder(&self, write: impl FnOnce(&Folder) -> Result<(), Error> + Send + 'static) -> Result<(), Error> {
        let folder = self.folder.clone();
        blocking(move || write(&folder)).await
    }

    /// `None` if one of the lanes' nodes does not answer.
    async fn left_changed(&self, ledger: &Ledger) -> Option<Vec<ChangedProxy>> {
        let mut changed = Vec::new();
        for (node, device) in ledger.lanes.iter().filter_map(|lane| lane.device.as_ref()?.rsplit_once('/')) {
            let answer = self.suite.client.proxy(Some(node), ProxyOrder::Status).await.ok()?.pop()?;
            let report = answer.error.is_none().then_some(answer.report)?;
            changed.extend(report.changed.into_iter().filter(|own| own.device.as_str() == device));
        }
        Some(changed)
    }
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T, Error> + Send + 'static) -> Result<T, Error> {
    tokio::task::spawn_blocking(work).await.map_err(|error| Error::new(Code::Internal, error.to_string()))?
}

const LOOK_AGAIN: Duration = Duration::from_millis(100);
