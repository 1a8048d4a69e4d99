//! The plans of a suite that ask for the same devices: which goes next, and how many are submitted at once.
//!
//! No more are submitted than there are devices for, so that other people's tasks get their turn and a failure has
//! something left to hold back.

use std::{
    cmp::Reverse,
    collections::{BTreeSet, BinaryHeap, HashMap},
    time::Duration,
};

use tapproof_client::suite::Job;
use tapproof_plan::{Action, DeviceRequest, Plan};
use tapproof_store::{Filter, Page, Store};
use tapproof_types::{device::Platform, ids::Digest, status::Status};

use super::state::{Place, Suite};
use crate::{clock::Moment, engine::Core, fleet::is_web, want::DeviceKey};

pub(super) struct Queue {
    pub(super) requests: Vec<DeviceRequest>,
    pub(super) waiting: BinaryHeap<Turn>,
    pub(super) running: BTreeSet<usize>,
    /// How many plans there are devices for. Never none: a task is told why it has no device.
    room: usize,
    /// The running plans whose devices are not among those, as when a node has died. They take up no room.
    stranded: BTreeSet<usize>,
    counted_at: Option<Moment>,
}

/// Each round comes before the next. Within one the longest goes first, so that no device is left running one long plan
/// after the others have finished.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Turn {
    pub(super) round: Reverse<usize>,
    pub(super) expected_ms: u64,
    pub(super) place: Reverse<usize>,
}

/// How long each plan took at its latest run.
#[derive(Default)]
pub(super) struct Durations {
    by_version: HashMap<Digest, u64>,
    by_file: HashMap<String, u64>,
}

impl Queue {
    pub(super) fn new(requests: Vec<DeviceRequest>) -> Self {
        let (waiting, running, stranded) = Default::default();
        Self { requests, waiting, running, room: 1, stranded, counted_at: None }
    }

    /// The next plan's place, if there is room for it.
    pub(super) fn start_next(&mut self) -> Option<usize> {
        if self.running.len() - self.stranded.intersection(&self.running).count() >= self.room {
            return None;
        }
        self.waiting.pop().map(|turn| turn.place.0).inspect(|place| _ = self.running.insert(*place))
    }

    pub(super) async fn count_devices(&mut self, core: &Core, suite: &Suite) {
        let is_current = self.counted_at.is_some_and(|at| core.now() < at + LOOK_FOR_DEVICES);
        if is_current || self.waiting.len() + self.running.len() <= 1 {
            return;
        }
        let (mut room, mut usable) = (usize::MAX, BTreeSet::new());
        let takes_spare = suite.state.borrow().takes_spare;
        for request in &self.requests {
            let devices = core.matching(request, takes_spare).await.unwrap_or_default();
            room = room.min(devices.len());
            usable.extend(devices.iter().map(DeviceKey::of));
        }
        let elsewhere: BTreeSet<_> = {
            let scheduler = core.scheduler();
            let claims = scheduler.claims().filter(|(key, _)| room > 0 && !usable.contains(*key));
            claims.filter_map(|(_, claim)| claim.task.clone()).collect()
        };
        let state = suite.state.borrow();
        let is_stranded = |&place: &usize| matches!(&state.places[place], Place::Running(id) if elsewhere.contains(id));
        self.stranded = self.running.iter().copied().filter(is_stranded).collect();
        (self.room, self.counted_at) = (room.max(1), Some(core.now()));
    }
}

pub(super) fn requests_of(plan: &Plan) -> Vec<DeviceRequest> {
    let without_app = |request: DeviceRequest| {
        let of_app = request.app_id.as_ref().is_some_and(is_web) && request.device_id.is_none();
        DeviceRequest { platform: request.platform.or(of_app.then_some(Platform::Web)), app_id: None, ..request }
    };
    plan.device_requests().into_iter().map(|(_, request)| without_app(request)).collect()
}

impl Durations {
    pub(super) fn of(store: &Store) -> Self {
        let mut durations = Self::default();
        let rows = store.list(&Filter::default(), &Page { limit: HISTORY, before: None }).map(|listing| listing.tasks);
        for row in rows.into_iter().flatten().filter(|row| matches!(row.status, Status::Completed | Status::Failed)) {
            let Some(took) = row.duration_ms else { continue };
            durations.by_version.entry(row.plan_version).or_insert(took);
            row.source.into_iter().for_each(|source| _ = durations.by_file.entry(source).or_insert(took));
        }
        durations
    }

    pub(super) fn expected_ms(&self, job: &Job) -> u64 {
        // A new build or variable leaves a file's plan much as long as it was.
        let last = self.by_version.get(&job.plan.version()).or_else(|| self.by_file.get(job.source.as_ref()?));
        let guesses = job.plan.all_steps().map(|step| match step.action {
            Action::Wait { duration_ms } => duration_ms,
            _ => USUAL_STEP_MS,
        });
        last.copied().unwrap_or_else(|| guesses.fold(0, u64::saturating_add))
    }
}

/// How often a suite with plans waiting asks whether devices have come or gone.
pub(super) const LOOK_FOR_DEVICES: Duration = Duration::from_secs(2);
const HISTORY: usize = 2000;
const USUAL_STEP_MS: u64 = 500;
