//! What the index knows of a task, and the questions that it can answer.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tapproof_protocol::task::TaskRecord;
use tapproof_types::{
    device::Platform,
    ids::{DeviceId, Digest, LeaseId, SuiteId, TaskId},
    status::Status,
};

/// One line of `tapproof tasks`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TaskRow {
    pub task_id: TaskId,
    pub status: Status,
    pub verified: bool,
    pub goal: String,
    pub source: Option<String>,
    /// See [`Plan::version`](tapproof_plan::Plan::version).
    pub plan_version: Digest,
    pub suite_id: Option<SuiteId>,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
    pub evidence_count: usize,
    /// With `node` and `platform`: the first device that it had.
    pub device_id: Option<DeviceId>,
    pub node: Option<String>,
    pub platform: Option<Platform>,
    pub tags: BTreeSet<String>,
    pub duration_ms: Option<u64>,
    pub pinned: bool,
}

/// Every part that is given must hold.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Filter {
    pub status: Option<Status>,
    pub verified: Option<bool>,
    pub only_unfinished: bool,
    pub only_pinned: bool,
    pub tag: Option<String>,
    /// `ID` or `NODE/ID`.
    pub device: Option<String>,
    /// Submitted at or after this time.
    pub since: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Page {
    pub limit: usize,
    /// Only tasks submitted before this one: the `next` of the page before.
    pub before: Option<TaskId>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Listing {
    pub tasks: Vec<TaskRow>,
    /// Set when there are more.
    pub next: Option<TaskId>,
}

/// A property under which the index keeps tasks in order, so that asking by it costs the same at any size.
#[derive(Clone, Copy)]
pub(super) enum Facet<'a> {
    Unfinished,
    Pinned,
    Status(Status),
    Verified(bool),
    Tag(&'a str),
    Device(&'a str),
    IdempotencyKey(&'a str),
    Lease(&'a LeaseId),
}

impl TaskRow {
    pub(super) fn of(record: &TaskRecord) -> Self {
        let (result, first) = (record.result.as_ref(), record.placements.first());
        Self {
            task_id: record.task_id.clone(),
            status: record.status,
            verified: result.is_some_and(|result| result.verified),
            goal: record.spec.goal.clone(),
            source: record.source.clone(),
            plan_version: record.spec.version(),
            suite_id: record.suite_id.clone(),
            created_at: record.created_at,
            updated_at: record.updated_at,
            evidence_count: result.map_or(0, |result| result.evidence.len()),
            device_id: first.map(|placement| placement.device.id.clone()),
            node: first.map(|placement| placement.node.clone()),
            platform: first.map(|placement| placement.device.platform).or(record.spec.platform),
            tags: record.spec.tags.clone(),
            duration_ms: result.map(|result| result.metrics.duration_ms),
            pinned: record.pinned,
        }
    }
}

impl Filter {
    /// The facet that is likely to leave the fewest rows to read.
    pub(super) fn narrowest(&self) -> Option<Facet<'_>> {
        let unusual_status = self.status.filter(|&status| status != Status::Completed).map(Facet::Status);
        (self.only_unfinished.then_some(Facet::Unfinished))
            .or(self.only_pinned.then_some(Facet::Pinned))
            .or(unusual_status)
            .or(self.tag.as_deref().map(Facet::Tag))
            .or(self.node_and_device().map(|(_, id)| Facet::Device(id)))
            .or(self.verified.map(Facet::Verified))
            .or(self.status.map(Facet::Status))
    }

    /// Tests everything but `since`, which ends a scan instead.
    pub(super) fn admits(&self, row: &TaskRow) -> bool {
        self.status.is_none_or(|status| row.status == status)
            && self.verified.is_none_or(|verified| row.verified == verified)
            && !(self.only_unfinished && row.status.is_final())
            && (row.pinned || !self.only_pinned)
            && self.tag.as_ref().is_none_or(|tag| row.tags.contains(tag))
            && self.node_and_device().is_none_or(|(node, id)| {
                row.device_id.as_ref().is_some_and(|own| own.as_str() == id)
                    && (node.is_none() || row.node.as_deref() == node)
            })
    }

    fn node_and_device(&self) -> Option<(Option<&str>, &str)> {
        let name = self.device.as_deref()?;
        Some(name.rsplit_once('/').map_or((None, name), |(node, id)| (Some(node), id)))
    }
}

impl Default for Page {
    fn default() -> Self {
        Self { limit: 20, before: None }
    }
}

impl<'a> Facet<'a> {
    pub(super) fn all_of(record: &'a TaskRecord) -> Vec<Self> {
        let verified = record.result.as_ref().is_some_and(|result| result.verified);
        let mut facets = vec![Self::Status(record.status), Self::Verified(verified)];
        facets.extend((!record.status.is_final()).then_some(Self::Unfinished));
        facets.extend(record.pinned.then_some(Self::Pinned));
        facets.extend(record.spec.tags.iter().map(|tag| Self::Tag(tag)));
        facets.extend(record.placements.first().map(|placement| Self::Device(placement.device.id.as_str())));
        facets.extend(record.placements.iter().map(|placement| Self::Lease(&placement.lease)));
        facets.extend(record.idempotency_key.as_deref().map(Self::IdempotencyKey));
        facets
    }

    pub(super) fn name(self) -> String {
        match self {
            Self::Unfinished => "u".to_owned(),
            Self::Pinned => "n".to_owned(),
            Self::Status(status) => format!("s{status}"),
            Self::Verified(verified) => format!("v{}", u8::from(verified)),
            Self::Tag(tag) => format!("t{tag}"),
            Self::Device(id) => format!("d{id}"),
            Self::Lease(lease) => format!("l{lease}"),
            Self::IdempotencyKey(key) => format!("k{key}"),
        }
    }
}
