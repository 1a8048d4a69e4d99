//! What must be true after any play. The phones' records are the truth; what tapproof says is held against them.

use tapproof_mock::{Act, Fault};
use tapproof_plan::Action;
use tapproof_protocol::{
    event::Fact,
    task::{StepResult, StepStatus, TaskRecord, TaskResult},
};
use tapproof_store::Store;
use tapproof_types::{error::Code, status::Status};
use tempfile::TempDir;

use super::{
    cable::mark_of,
    script::{Job, Kind, Mishap, PHONES, Party, REQUESTS, ROUTE, Script, Strike},
};

pub(super) struct Aftermath {
    /// What each job's caller was told, if its task ended.
    pub(super) told: Vec<Option<TaskRecord>>,
    /// The store of each job's controller.
    pub(super) stores: Vec<Store>,
    /// The record of each of [`PHONES`].
    pub(super) records: Vec<Vec<Act>>,
    pub(super) payments: Vec<Option<usize>>,
    /// What the server got.
    pub(super) requests: Vec<String>,
    /// Every node has had all its evidence acknowledged, and has dropped it.
    pub(super) is_delivered: bool,
    /// The first task that waited while phones that it fits were healthy and idle.
    pub(super) kept_waiting: Option<String>,
    /// Every task had ended before the last strike came.
    pub(super) struck_too_late: bool,
    pub(super) _folder: TempDir,
}

/// An unbroken run of one task's actions on one phone.
#[derive(Debug)]
struct Visit<'a> {
    mark: usize,
    phone: &'static str,
    acts: Vec<&'a str>,
}

macro_rules! promise {
    ($holds:expr, $($otherwise:tt)+) => {
        if !$holds {
            return Err(format!($($otherwise)+));
        }
    };
}

impl Aftermath {
    /// How each task ended, or the first promise that was broken.
    pub(super) fn check(&self, script: &Script) -> Result<Vec<Status>, String> {
        let visits = self.visits()?;
        let check = |(mark, job)| {
            let own: Vec<_> = visits.iter().filter(|visit| visit.mark == mark).collect();
            self.check_task(script, mark, job, &own).map_err(|broken| {
                let told = self.told[mark].as_ref().and_then(|told| told.result.as_ref()).map(|told| &told.summary);
                format!("task {mark}: {broken}\n  its caller was told {told:?}\n  the phones took {own:?}")
            })
        };
        let statuses = script.jobs.iter().enumerate().map(check).collect::<Result<_, _>>()?;
        self.kept_waiting.clone().map_or(Ok(()), Err)?;
        promise!(self.is_delivered, "a node still has evidence that no controller has acknowledged");
        Ok(statuses)
    }

    fn visits(&self) -> Result<Vec<Visit<'_>>, String> {
        let mut visits = Vec::<Visit>::new();
        for (phone, record) in PHONES.into_iter().zip(&self.records) {
            for run in record.chunk_by(|a, b| mark_of(&a.primitive) == mark_of(&b.primitive)) {
                let mark = mark_of(&run[0].primitive).ok_or_else(|| format!("no plan asked {phone} for {run:?}"))?;
                let is_first = !visits.iter().any(|visit| (visit.mark, visit.phone) == (mark, phone));
                promise!(is_first, "{phone} had two holders: another task acted in the middle of task {mark}");
                let acts = run.iter().map(|act| act.hits.first().map_or(act.step(), String::as_str)).collect();
                visits.push(Visit { mark, phone, acts });
            }
        }
        Ok(visits)
    }

    fn check_task(&self, script: &Script, mark: usize, job: &Job, visits: &[&Visit]) -> Result<Status, String> {
        let told = self.told[mark].as_ref().ok_or("it never ended")?;
        let stored = self.stores[mark].checked(&told.task_id).map_err(|error| error.to_string())?;
        let (Some(said), Some(result)) = (&told.result, &stored.result) else { return Err("it has no result".into()) };
        let code = said.error.as_ref().map(|error| error.code);
        // A verdict that could not be written down is the one thing that a restart may forget.
        let is_kept = (said.status, said.verified) == (result.status, result.verified);
        promise!(is_kept || code == Some(Code::EvidenceUnavailable), "its verdict changed to {}", result.summary);
        promise!(!said.summary.contains("the controller failed"), "the controller panicked");

        let phones = job.phones();
        let paid = self.payments.iter().filter(|payer| **payer == Some(mark)).count();
        let is_in_order = visits.iter().all(|visit| ROUTE.starts_with(&visit.acts));
        promise!(is_in_order && visits.len() <= phones && paid <= visits.len(), "an action was done twice, or astray");

        let may_act = |phone: &str| {
            let is_leased = stored.placements.iter().any(|on| format!("{}/{}", on.node, on.device.id) == phone);
            let is_lent = job.by == Party::Ci || phone == PHONES[0];
            is_leased && is_lent && !matches!(job.kind, Kind::Unapproved | Kind::Forbidden)
        };
        promise!(visits.iter().all(|visit| may_act(visit.phone)), "it acted where it was not authorized to");

        let is_true = paid == phones && job.kind != Kind::Mistaken;
        promise!(is_true || !(said.verified || result.verified), "it is verified, and {paid} payments went through");
        let swallows = script
            .strikes
            .iter()
            .any(|strike| matches!(strike.mishap, Mishap::Phone(_, Fault::Ignore(_) | Fault::Refuse(..))));
        let may_fail = swallows || job.kind == Kind::Mistaken;
        promise!(may_fail || result.status != Status::Failed, "the app was blamed for what the lab did");

        check_steps(said, &stored, visits).map_err(|broken| format!("its caller was told that {broken}"))?;
        check_steps(result, &stored, visits).map_err(|broken| format!("its stored result says that {broken}"))?;

        self.check_requests(script, mark, said)?;
        self.check_requests(script, mark, result)?;

        // A controller's restart takes no phone away, though its nodes need time to find it again.
        let is_restart =
            |mishap: &Mishap| matches!(mishap, Mishap::Kill(Party::Ci | Party::Laptop) | Mishap::SlowRedial(_));
        let is_sound = |phone| {
            script
                .strikes
                .iter()
                .all(|strike| is_restart(&strike.mishap) || !strike.mishap.comes_between(job.by, phone))
        };
        let had_no_phone = told.placements.is_empty() && said.status == Status::Inconclusive;
        // On a network that loses datagrams, any number of dials in a row can fail.
        promise!(
            !had_no_phone || script.network.loss > 0.0 || !job.fits(is_sound),
            "it was given no phone, and one was sound"
        );

        self.check_evidence(mark, &stored, visits.iter().map(|visit| visit.acts.len()).sum())?;
        Ok(result.status)
    }

    /// Holds what a result says of each request against the server's record.
    fn check_requests(&self, script: &Script, mark: usize, result: &TaskResult) -> Result<(), String> {
        let got = |name| self.requests.iter().filter(|request| **request == format!("POST /{mark}/{name}")).count();
        for name in REQUESTS {
            let is_it =
                |step: &&StepResult| matches!(&step.action.action, Action::Http(http) if http.url.ends_with(name));
            let status = result.steps.iter().find(is_it).map_or(StepStatus::Skipped, |step| step.status);
            let is_true = match status {
                StepStatus::Executed => got(name) == 1,
                StepStatus::Unknown => got(name) <= 1,
                _ => got(name) == 0,
            };
            promise!(is_true, "its request `{name}` is {status}, and the server got it {} times", got(name));
        }
        // A request is not sent unless its intent can be saved, and one that a kill cuts off is not sent again.
        let by = script.jobs[mark].by;
        let hinders = |strike: &Strike| match strike.mishap {
            Mishap::Kill(party) | Mishap::FullDisk(party) | Mishap::StaysFull(party, _) => party == by,
            Mishap::SlowRedial(_) => by == Party::Ci,
            _ => false,
        };
        promise!(got("clean") >= got("seed") || script.strikes.iter().any(hinders), "it never cleaned up");
        Ok(())
    }

    /// The nodes have dropped what was acknowledged, so whatever is not in the store is lost.
    fn check_evidence(&self, mark: usize, task: &TaskRecord, acts: usize) -> Result<(), String> {
        let store = &self.stores[mark];
        let events = store.events(&task.task_id).map_err(|error| error.to_string())?;
        let intents = events.iter().filter(|event| matches!(event.fact, Fact::Intent(_))).count();
        promise!(intents >= acts, "the evidence tells of {intents} of its {acts} actions");
        promise!(
            events.last().is_none_or(|last| matches!(last.fact, Fact::Sealed { .. })),
            "its evidence is cut short"
        );
        for blob in events.iter().filter_map(|event| event.fact.blob()) {
            store.blob(&blob.digest).map_err(|error| error.to_string())?;
        }
        Ok(())
    }
}

/// Holds what a result says of each action against the record of the phone that it was meant for.
fn check_steps(result: &TaskResult, task: &TaskRecord, visits: &[&Visit]) -> Result<(), String> {
    let acts = |step: &&StepResult| matches!(step.action.action, Action::LaunchApp(_) | Action::Tap { .. });
    let actions = || result.steps.iter().filter(acts).filter(|step| !step.retried);
    for step in actions() {
        let device = &step.action.device;
        let placement = task.placements.iter().find(|on| on.name == *device);
        let phone = placement.map(|on| format!("{}/{}", on.node, on.device.id));
        let taken =
            visits.iter().find(|visit| Some(visit.phone) == phone.as_deref()).map_or(0, |visit| visit.acts.len());
        let was_taken =
            actions().filter(|other| other.action.device == *device && other.index < step.index).count() < taken;
        let is_true = match step.status {
            StepStatus::Executed => was_taken,
            StepStatus::Skipped | StepStatus::Denied | StepStatus::Unsupported => !was_taken,
            StepStatus::Failed | StepStatus::Unknown => true,
        };
        promise!(is_true, "step {} is {}: {}", step.index + 1, step.status, step.message);
        let is_listed = result.inputs().any(|input| input.index == step.index);
        promise!(is_listed || !was_taken || !step.action.action.is_input(), "step {} made no input", step.index + 1);
    }
    Ok(())
}
