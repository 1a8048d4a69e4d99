//! What a controller asks of a node, and what the node answers. These travel as JSON inside the link's frames.
//!
//! Requests refuse unknown keys, so that an older node names what it cannot honour; replies ignore them.
//! Every request can be repeated after a broken link without doing anything twice.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::{
    conformance::Check,
    device::{Capability, DeviceInfo, Diagnosis, LogEntry},
    error::Error,
    ids::{DeviceId, Digest, Epoch, LeaseId, TaskId},
    is_default,
    plan::{Plan, Span},
    policy::Grant,
    routing::{ProxyOrder, ProxyReport},
    screen::Screen,
    secret::Secrets,
};

/// Answered with a `Result<Reply, Error>`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case", deny_unknown_fields)]
pub enum Request {
    /// Takes a device, or renews this lease of it. `Leased`, or `device_busy` naming the holder.
    /// While a segment runs, its lease does not expire.
    Lease { lease: LeaseId, device: DeviceId, ttl_ms: u64, holder: String },
    /// Stops the lease's segment if one is running, then frees the device. `Done`, also for an unknown lease.
    Release { lease: LeaseId },
    /// `Done` once the segment is on the node's disk; an error means that nothing ran. Events follow.
    /// A segment that the node has already seen is not run again.
    Run(Box<Segment>),
    /// Asks after a segment without sending it. `Known`; one that is not known will never be run.
    Recall { task_id: TaskId, segment: u32 },
    /// `Done`. The segment's own `segment_finished` is the confirmation.
    Cancel { task_id: TaskId },
    /// `Missing`: the builds that must be sent as blobs before a segment can install them.
    OfferBuilds { digests: Vec<Digest> },
    /// `Observed`. A device that another controller holds is `device_busy`.
    Observe {
        device: DeviceId,
        screenshot: bool,
        #[serde(default, skip_serializing_if = "is_default")]
        vision: bool,
    },
    /// `Logs`, oldest first.
    Logs { device: DeviceId, limit: usize },
    /// `Capabilities`.
    Capabilities { device: DeviceId },
    /// `Powered`, once the device is ready.
    Boot { device: DeviceId },
    /// `Powered`.
    Shutdown { device: DeviceId },
    /// `Diagnoses`.
    Doctor {},
    /// `Certified`, once the drivers' suite has run on the leased device. The lease ends with it.
    Certify(Box<Trial>),
    /// `Proxy`, once the order has been carried out as far as it can be.
    Proxy { order: ProxyOrder },
    /// `Diagnoses`: whether a task could send this device's traffic to the proxy. It changes nothing.
    CheckProxy { device: DeviceId },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Reply {
    Done {},
    Leased { epoch: Epoch, device: DeviceInfo },
    Known { known: bool },
    Missing { digests: Vec<Digest> },
    Observed(Box<Observation>),
    Logs { entries: Vec<LogEntry> },
    Capabilities { capabilities: Vec<Capability> },
    Powered { device: DeviceInfo, changed: bool },
    Diagnoses { checks: Vec<Diagnosis> },
    Certified(Certificate),
    Proxy(ProxyReport),
}

/// One run of the drivers' suite.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Trial {
    pub lease: LeaseId,
    pub epoch: Epoch,
    /// It is not run. It names the app, and is what the controller authorized.
    pub plan: Plan,
    pub grant: Grant,
    pub budget_ms: u64,
    /// The app has the demo app's screens, so the checks that tap and type can run.
    pub is_demo: bool,
    pub transcript: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Certificate {
    pub checks: Vec<Check>,
    /// Already scrubbed. It is left out if it would not fit in a message.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub transcript: Option<serde_json::Value>,
}

/// Part of a task, for one device.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Segment {
    pub task_id: TaskId,
    pub number: u32,
    pub lease: LeaseId,
    pub epoch: Epoch,
    pub plan: Plan,
    pub span: Span,
    pub grant: Grant,
    /// What is left of the task's `max_duration_ms`.
    pub budget_ms: u64,
    /// Values that earlier segments captured.
    #[serde(default, skip_serializing_if = "is_default")]
    pub captured: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub secrets: Secrets,
    /// Frees the device as soon as the segment ends, which saves a round trip and outlives a broken link.
    #[serde(default, skip_serializing_if = "is_default")]
    pub release: bool,
    /// Why the task has stopped, if it has. No step is then run: a closing segment only gathers its device's last
    /// picture, logs and video, and any other is empty.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stop: Option<Error>,
}

/// A look outside any task, masked as a task's would be.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Observation {
    pub screen: Screen,
    /// The ref of each element, in the same order. An element keeps its ref for as long as that ref holds.
    pub refs: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub screenshot: Option<Picture>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Picture {
    pub mime: String,
    pub base64: String,
    pub width: u32,
    pub height: u32,
    pub redacted: bool,
}

/// What a node lends to this controller. Sent first on each link, and again on every change.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Inventory {
    pub devices: Vec<DeviceInfo>,
    /// Set by the node's owner. They add to those of the invite.
    pub labels: BTreeSet<String>,
    /// The node is stopping: it finishes what it has and grants no new lease.
    pub draining: bool,
}
