//! From a task's record, events and screens to its result.

use std::sync::Arc;

use jiff::Timestamp;

use crate::{
    event::Event,
    ids::Digest,
    screen::Screen,
    task::{Metrics, Status, TaskRecord, TaskResult},
};

/// Rises whenever the same evidence could get another verdict.
pub const JUDGE_VERSION: u32 = 1;

/// Judges a task that has ended. `screens` gives the screen of each `observed` event, parsed from its blob.
pub fn judge(
    record: &TaskRecord,
    _events: &[Event],
    _screens: &mut dyn FnMut(&Digest) -> Option<Arc<Screen>>,
    finished_at: Timestamp,
) -> TaskResult {
    TaskResult {
        task_id: record.task_id.clone(),
        device_id: None,
        node: None,
        platform: None,
        status: record.stopped.as_ref().map_or(Status::Inconclusive, |error| error.code.status()),
        verified: false,
        goal: record.spec.goal.clone(),
        summary: "judging is unsupported".to_owned(),
        steps: Vec::new(),
        assertions: Vec::new(),
        evidence: Vec::new(),
        limitations: Vec::new(),
        error: record.stopped.clone(),
        dismissed: Vec::new(),
        captured: Default::default(),
        builds: Vec::new(),
        started_at: record.created_at,
        finished_at,
        metrics: Metrics::default(),
        judge_version: JUDGE_VERSION,
    }
}
