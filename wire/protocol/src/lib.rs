//! What a controller asks of a node, and what the node answers. These travel as JSON inside the link's frames.
//!
//! Requests refuse unknown keys, so that an older node names what it cannot honour; replies ignore them.
//! Every request can be repeated after a broken link without doing anything twice.

pub mod conformance;
pub mod event;
pub mod planning;
pub mod routing;
pub mod task;
mod unfit;

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use tapproof_plan::{Plan, policy::Grant, secret::Secrets};
use tapproof_screen::Screen;
use tapproof_types::{
    defaults::is_default,
    device::{Capability, DeviceInfo, Diagnosis, LogEntry},
    ids::{DeviceId, Digest, Epoch, LeaseId, TaskId},
};

pub use crate::unfit::Unfit;
use crate::{
    conformance::Check,
    event::Fact,
    routing::{ProxyOrder, ProxyReport},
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
    /// `Missing`: the same for files to upload and baselines.
    OfferAttachments { digests: Vec<Digest> },
    /// `States`: what the task's `save_state` steps have saved, which is in no event.
    SavedStates { task_id: TaskId },
    /// `Observed`. A device that another controller holds is `device_busy`.
    Observe {
        device: DeviceId,
        screenshot: bool,
        #[serde(default, skip_serializing_if = "is_default")]
        vision: bool,
    },
    /// `Done`. Starts, changes or with no `view` ends the device's live frames. They end with the link too.
    Watch { device: DeviceId, view: Option<View> },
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
    States { states: Secrets },
    Observed(Box<Observation>),
    Logs { entries: Vec<LogEntry> },
    Capabilities { capabilities: Vec<Capability> },
    Powered { device: DeviceInfo, changed: bool },
    Diagnoses { checks: Vec<Diagnosis> },
    Certified(Certificate),
    Proxy(ProxyReport),
}

/// One run of the driver conformance suite.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Trial {
    pub lease: LeaseId,
    pub epoch: Epoch,
    /// This plan is not run. It names the app, and is what the controller authorized.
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

/// Part of a task, for one device: its node goes on until the plan needs another device or the controller.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Segment {
    pub task_id: TaskId,
    pub number: u32,
    pub lease: LeaseId,
    pub epoch: Epoch,
    pub plan: Plan,
    /// The device's name in the plan.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub device: Option<String>,
    pub grant: Grant,
    /// What is left of the task's `max_duration_ms`.
    pub budget_ms: u64,
    /// What has [steered](Fact::steers) the task since this device's last segment, or else since its start.
    #[serde(default, skip_serializing_if = "is_default")]
    pub journal: Vec<Fact>,
    /// The device has had a segment of this task, and its node knows what came before the journal.
    #[serde(default, skip_serializing_if = "is_default")]
    pub continues: bool,
    /// The credentials in HTTP answers, for which the journal has markers.
    #[serde(default, skip_serializing_if = "is_default")]
    pub credentials: Secrets,
    #[serde(default, skip_serializing_if = "is_default")]
    pub secrets: Secrets,
    /// The saved states that it launches from, by name.
    #[serde(default, skip_serializing_if = "is_default")]
    pub states: Secrets,
    /// Frees the device as soon as the task is over on it, which saves a round trip and outlives a broken link.
    #[serde(default, skip_serializing_if = "is_default")]
    pub release: bool,
}

/// How a controller wants to see a device live.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct View {
    pub longest_side: u32,
    /// The least time between two frames.
    pub interval_ms: u32,
    /// Those of the controller's policy.
    pub allowed_apps: Vec<String>,
}

/// A screen read outside any task, masked as a task's would be.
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
    /// The node has only just started, and some platform has yet to list its devices.
    pub is_listing: bool,
}

/// A driver's first start can take minutes on iOS.
pub const LONGEST_START: std::time::Duration = std::time::Duration::from_secs(600);
