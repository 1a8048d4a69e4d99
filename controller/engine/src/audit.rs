//! `audit.jsonl` in the home: who was let in or shut out, and what was approved or denied. It only grows.

use std::{collections::BTreeSet, io, io::Write, path::Path};

use jiff::Timestamp;
use serde::Serialize;
use tapproof_os::files::private_file;
use tapproof_plan::policy::Risk;
use tapproof_protocol::task::{Decision, Ruling, TaskRecord};
use tapproof_types::ids::{Digest, TaskId};

#[derive(Serialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub(crate) enum Entry {
    Invited { name: String, labels: BTreeSet<String>, uses: u32, expires_at: Timestamp },
    Joined { node: String, fingerprint: String, address: String },
    Revoked { node: String, fingerprint: String },
    Forgotten { node: String, fingerprint: String },
    KeyRotated { fingerprint: String },
    Approved(Ruled),
    Denied(Ruled),
}

#[derive(Serialize)]
pub(crate) struct Ruled {
    task_id: TaskId,
    plan_digest: Digest,
    caller: String,
    by: String,
    risks: BTreeSet<Risk>,
    message: String,
}

#[derive(Serialize)]
struct Line<'a> {
    at: Timestamp,
    #[serde(flatten)]
    entry: &'a Entry,
}

impl Entry {
    /// The audit entry for a decision that approves or denies a task.
    pub(crate) fn of(record: &TaskRecord, decision: &Decision) -> Self {
        let Decision { by, risks, message, .. } = decision.clone();
        let (task_id, plan_digest, caller) =
            (record.task_id.clone(), record.plan_digest.clone(), record.caller.clone());
        let ruled = Ruled { task_id, plan_digest, caller, by, risks, message };
        if decision.ruling == Ruling::Approved { Self::Approved(ruled) } else { Self::Denied(ruled) }
    }

    pub(crate) fn append(&self, path: &Path) -> io::Result<()> {
        let mut line = serde_json::to_vec(&Line { at: Timestamp::now(), entry: self })?;
        line.push(b'\n');
        let mut file = private_file().append(true).create(true).open(path)?;
        file.write_all(&line)?;
        file.sync_data()
    }
}

pub(crate) const FILE: &str = "audit.jsonl";
