//! Approval of a task that policy does not allow by itself: asking, the operator's answer, and auditing both.

use std::collections::BTreeSet;

use jiff::Timestamp;
use tapproof_plan::policy::{Denial, Risk};
use tapproof_protocol::task::{Decision, Ruling, TaskRecord};
use tapproof_types::{
    device::DeviceKind,
    error::{Code, Error},
    status::Status,
};

use crate::{
    audit::{self, Entry},
    authorize::{self, Clearance},
    engine::{Core, cannot_write},
    live::Live,
    scheduler::{Demand, Outlook},
};

impl Core {
    /// Applies policy to a task, given the current fleet, and records the decision. A task that may wait for approval
    /// is marked as waiting.
    pub(crate) fn rule(&self, record: &mut TaskRecord, demand: &Demand, may_ask: bool) -> Result<Clearance, Denial> {
        let ruled = authorize::rule(&self.policy, record, self.least_kind(record, demand), Timestamp::now());
        (record.status, record.waiting_for) = match &ruled {
            Err(Denial::NeedsApproval { risks, error }) if may_ask => {
                let question = format!("`tapproof approve {}` for {}: {error}", record.task_id, words(risks));
                (Status::AwaitingApproval, Some(question))
            }
            _ => (Status::Queued, None),
        };
        ruled
    }

    /// Nobody is asked to approve a phone while a node with an emulator may still be connecting.
    pub(crate) async fn await_virtual_devices(&self, record: &TaskRecord, demand: &Demand) {
        if self.least_kind(record, demand) == DeviceKind::Physical {
            self.await_whole_fleet().await;
        }
    }

    /// Returns `Physical` only if no virtual device fits. This is worked out first, so that the operator is asked once.
    fn least_kind(&self, record: &TaskRecord, demand: &Demand) -> DeviceKind {
        let clear = |approved| authorize::clear(&self.policy, &record.spec, DeviceKind::Virtual, &approved);
        let approved = authorize::approved(record);
        let cleared = match clear(approved.clone()) {
            Err(Denial::NeedsApproval { risks, .. }) => clear(&approved | &risks),
            other => other,
        };
        let restricted = cleared.ok().filter(|clearance| clearance.virtual_only.contains(&true));
        match restricted.map(|clearance| self.scheduler().outlook(&clearance.restrict(demand))) {
            Some(Outlook::OnlyPhysical) => DeviceKind::Physical,
            _ => DeviceKind::Virtual,
        }
    }

    /// Answers the question that a task is waiting on. `verb` says what was done: `approved`, `denied`.
    pub(crate) async fn decide(&self, live: &Live, ruling: Ruling, by: &str, verb: &str) -> Result<(), Error> {
        let _writing = live.writing.lock().await;
        let mut record = live.record();
        let question = record.decisions.last().filter(|last| last.ruling == Ruling::NeedsApproval);
        let Some(question) = question.filter(|_| record.status == Status::AwaitingApproval) else {
            return Err(not_waiting(&record));
        };
        let message = format!("{} was {verb}", words(&question.risks));
        let decision =
            Decision { at: Timestamp::now(), ruling, by: by.to_owned(), risks: question.risks.clone(), message };
        let audited = self.audit(Entry::of(&record, &decision)).await;
        // What is not on record is not allowed. A denial stands either way.
        if ruling == Ruling::Approved {
            audited?;
        }
        record.decisions.push(decision);
        (record.status, record.waiting_for) = (Status::Queued, None);
        live.save(self, record).await
    }

    pub(crate) async fn audit(&self, entry: Entry) -> Result<(), Error> {
        let path = self.home.join(audit::FILE);
        let written = self.blocking(move || entry.append(&path).map_err(|error| cannot_write(&path, error))).await;
        written.inspect_err(|error| tracing::error!("{error}"))
    }
}

pub(crate) fn not_waiting(record: &TaskRecord) -> Error {
    Error::new(Code::InvalidRequest, format!("task {} is {}, not awaiting approval", record.task_id, record.status))
}

pub(crate) fn words(risks: &BTreeSet<Risk>) -> String {
    risks.iter().map(|risk| format!("`{risk}`")).collect::<Vec<_>>().join(" and ")
}
