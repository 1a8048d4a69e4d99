//! The jobs that ask for the same devices, and how many of them are submitted at once.

use std::{
    collections::{BTreeSet, HashMap, VecDeque},
    time::Duration,
};

use parking_lot::{Mutex, MutexGuard};
use tapproof_client::Client;
use tapproof_plan::DeviceRequest;
use tapproof_types::ids::TaskId;
use tokio::time::Instant;

use super::job::Job;

pub(super) struct Queue {
    requests: Vec<DeviceRequest>,
    pub(super) waiting: VecDeque<Job>,
    /// Jobs are named by their places.
    running: BTreeSet<usize>,
    /// How many jobs there are devices for. Never none: the engine says why a task has no device.
    room: usize,
    /// The running jobs whose devices are not among those, as when a node has died. They take up no room.
    stranded: BTreeSet<usize>,
    /// The engine's answer lists devices, so it is not asked often.
    counted_at: Option<Instant>,
}

/// The place of the job that each of the suite's tasks belongs to.
#[derive(Default)]
pub(super) struct Submitted(Mutex<HashMap<TaskId, usize>>);

impl Queue {
    pub(super) fn sort_into(jobs: Vec<Job>) -> Vec<Self> {
        let mut queues = Vec::<Self>::new();
        for job in jobs {
            let requests = job.plan.device_requests().into_iter();
            let requests: Vec<_> = requests.map(|(_, request)| DeviceRequest { app_id: None, ..request }).collect();
            match queues.iter_mut().find(|queue| queue.requests == requests) {
                Some(queue) => queue.waiting.push_back(job),
                None => {
                    let (running, stranded) = Default::default();
                    let waiting = VecDeque::from([job]);
                    queues.push(Self { requests, waiting, running, room: 1, stranded, counted_at: None });
                }
            }
        }
        queues
    }

    /// The next job, if there is room for it.
    pub(super) fn start_next(&mut self) -> Option<Job> {
        if self.running.difference(&self.stranded).count() >= self.room {
            return None;
        }
        self.waiting.pop_front().inspect(|job| _ = self.running.insert(job.place))
    }

    pub(super) fn end(&mut self, job: &Job) {
        self.running.remove(&job.place);
    }

    pub(super) async fn count_devices(&mut self, client: &Client, submitted: &Submitted) {
        let mut room = self.waiting.len() + self.running.len();
        if room <= 1 || self.counted_at.is_some_and(|at| at.elapsed() < LOOK_FOR_DEVICES) {
            return;
        }
        let mut usable = BTreeSet::new();
        for request in &self.requests {
            let devices = client.matching(request.clone()).await.unwrap_or_default();
            room = room.min(devices.len());
            usable.extend(devices.into_iter().map(|device| (device.node, device.info.id)));
        }
        self.stranded.clear();
        if room > 0 && !self.running.is_empty() {
            let leases = client.status().await.map(|status| status.leases).unwrap_or_default();
            let elsewhere = leases.iter().filter(|own| !usable.contains(&(own.node.clone(), own.device_id.clone())));
            self.stranded.extend(elsewhere.filter_map(|lease| submitted.tasks().get(lease.task_id.as_ref()?).copied()));
        }
        (self.room, self.counted_at) = (room.max(1), Some(Instant::now()));
    }
}

impl Submitted {
    pub(super) fn add(&self, task_id: TaskId, job: &Job) {
        self.tasks().insert(task_id, job.place);
    }

    fn tasks(&self) -> MutexGuard<'_, HashMap<TaskId, usize>> {
        self.0.lock()
    }
}

/// How often a suite with plans waiting asks whether devices have come or gone.
pub(super) const LOOK_FOR_DEVICES: Duration = Duration::from_secs(2);
