//! One plan on one device: making the jobs of a suite, and taking each through its attempts.

use std::{collections::BTreeSet, time::Duration};

use jiff::Timestamp;
use tapproof_agent::Unfit;
use tapproof_client::api::{Device, Submission};
use tapproof_plan::{Plan, policy::Risk};
use tapproof_protocol::{
    event::{Delivery, Event, Fact},
    task::{Ruling, StepStatus, TaskRecord},
};
use tapproof_screen::text::printable;
use tapproof_store::report::Entry;
use tapproof_types::{
    device::Platform,
    error::{Code, Error},
    status::Status,
};

use super::Suite;
use crate::{
    plans::{Loaded, Reading},
    secrets::secrets_of,
};

pub(super) struct Job {
    /// The job's position in the order in which the plans were named, which is the order of reports.
    pub(super) place: usize,
    pub(super) source: Option<String>,
    pub(super) is_row: bool,
    pub(super) plan: Plan,
}

pub(super) struct Done {
    pub(super) job: Job,
    pub(super) entry: Entry,
    /// Why the daemon gave no result. The entry is then made up, so that reports still count the plan.
    pub(super) lost: Option<Error>,
}

impl Suite {
    pub(super) async fn jobs(&self, plans: Vec<Loaded>) -> Result<Vec<Job>, Error> {
        if self.flags.each_device || plans.iter().any(|own| matches!(own.reading, Reading::ByPlatform { .. })) {
            self.await_reconnections().await?;
        }
        let mut jobs = Vec::new();
        for Loaded { source, is_row, reading } in plans {
            for plan in self.for_the_platforms_here(reading).await? {
                for plan in self.for_each_device(plan).await? {
                    jobs.push(Job { place: jobs.len(), source: source.clone(), is_row, plan });
                }
            }
        }
        Ok(jobs)
    }

    /// A plan that differs by platform takes the platform of the devices that could run it.
    async fn for_the_platforms_here(&self, reading: Reading) -> Result<Vec<Plan>, Error> {
        let (plans, named, undecided) = match reading {
            Reading::One(plan) => return Ok(vec![*plan]),
            Reading::ByPlatform { plans, named, undecided } => (plans, named, undecided),
        };
        let mut possible = Vec::new();
        for plan in plans {
            let is_named = plan.platform.is_some_and(|own| own != Platform::Mock && named.contains(&own));
            if (is_named || plan.device_id.is_some()) && !self.devices_for(&plan).await?.is_empty() {
                possible.push(plan);
            }
        }
        match possible.len() {
            1 => Ok(possible),
            2.. if self.flags.each_device => Ok(possible),
            _ => Err(undecided),
        }
    }

    async fn for_each_device(&self, plan: Plan) -> Result<Vec<Plan>, Error> {
        let spreads = self.flags.each_device && plan.devices.is_empty();
        let devices = if spreads { self.devices_for(&plan).await? } else { Vec::new() };
        if devices.is_empty() {
            return Ok(vec![plan]);
        }
        Ok(devices.iter().map(|device| Plan { device_id: Some(device.full_name()), ..plan.clone() }).collect())
    }

    async fn devices_for(&self, plan: &Plan) -> Result<Vec<Device>, Error> {
        let Some((_, request)) = plan.device_requests().into_iter().next() else { return Ok(Vec::new()) };
        match self.client.matching(request).await {
            Err(error) if error.code == Code::DeviceUnavailable => Ok(Vec::new()),
            answer => answer,
        }
    }

    /// Just after the daemon's start, what devices there are depends on the paired nodes that are reconnecting.
    async fn await_reconnections(&self) -> Result<(), Error> {
        let mut awaited = self.client.status().await?.awaited_nodes;
        let mut is_said = false;
        while !awaited.is_empty() && !self.template.no_wait && !self.cancelled.is_cancelled() {
            if !std::mem::replace(&mut is_said, true) {
                self.progress.say(&printable(&format!("waiting for node {} to reconnect", awaited.join(", node "))));
            }
            tokio::time::sleep(LOOK_FOR_NODES).await;
            awaited = self.client.status().await?.awaited_nodes;
        }
        Ok(())
    }

    pub(super) async fn run_job(&self, job: Job) -> Done {
        let (mut earlier, mut moved, mut avoid) = (Vec::new(), Vec::new(), BTreeSet::new());
        let last = loop {
            let record = match self.attempt(&job, &avoid).await {
                Ok(record) => record,
                lost => break lost,
            };
            if moved.iter().filter(|own| !was_unfit(own)).count() < MOST_MOVES
                && let Some(devices) = self.devices_to_avoid(&job, &record, &avoid).await
            {
                self.progress.retrying(&job, &record);
                avoid = devices;
                moved.push(record);
            } else if earlier.len() < self.flags.retries && self.may_retry(&record) {
                self.progress.retrying(&job, &record);
                avoid.clear();
                earlier.push(record);
            } else {
                break Ok(record);
            }
        };
        let done = Done::of(job, earlier, moved.pop(), last);
        self.progress.finished(&done);
        done
    }

    async fn attempt(&self, job: &Job, avoid: &BTreeSet<String>) -> Result<TaskRecord, Error> {
        let (plan, source, secrets) = (job.plan.clone(), job.source.clone(), secrets_of(&job.plan)?);
        let mut submission = Submission { plan, source, secrets, avoid: avoid.clone(), ..self.template.clone() };
        let files = job.plan.files();
        submission.builds.retain(|digest, _| files.iter().any(|file| file.digest == *digest));
        // It has moved for the sake of a device that is there now. If that goes, it must not wait for ever.
        submission.wait_for_nodes &= avoid.is_empty();
        // The other devices may all be running this suite's own tasks.
        submission.no_wait &= avoid.is_empty();
        let task_id = self.client.submit(submission).await?.task_id;
        self.submitted.add(task_id.clone(), job);
        let mut view = self.progress.task(job, &task_id);
        self.follower.follow(&task_id, &self.cancelled, |update| view.show(&update)).await
    }

    /// A device or host that fails is given a task or two before it is quarantined. Those that it failed before they
    /// touched it go elsewhere, without counting as an attempt, and so do those for which it was unfit. This gives the
    /// devices that such a task is to avoid.
    async fn devices_to_avoid(
        &self,
        job: &Job,
        record: &TaskRecord,
        avoided: &BTreeSet<String>,
    ) -> Option<BTreeSet<String>> {
        let (Some(result), [used]) = (&record.result, record.placements.as_slice()) else { return None };
        let is_known = result.steps.iter().all(|step| step.status != StepStatus::Unknown);
        let is_unfit = was_unfit(record);
        if !(result.status == Status::Inconclusive || is_unfit) || !is_known || self.cancelled.is_cancelled() {
            return None;
        }
        if has_touched(record, &self.follower.events(&record.task_id).await.ok()?) {
            return None;
        }
        let devices = self.devices_for(&job.plan).await.ok()?;
        let (near, far): (Vec<_>, Vec<_>) = devices.iter().partition(|device| device.node == used.node);
        let is_left = |devices: &[&Device], avoid: &BTreeSet<String>| {
            devices.iter().any(|device| !avoid.contains(&device.full_name()))
        };
        let mut avoid = avoided.clone();
        // When a second device of one host fails, it is probably the host.
        let is_second = avoid.iter().any(|name| name.starts_with(&format!("{}/", used.node)));
        if !is_unfit && is_second && is_left(&far, &avoid) {
            avoid.extend(near.iter().map(|device| device.full_name()));
        }
        avoid.insert(format!("{}/{}", used.node, used.device.id));
        (is_left(&near, &avoid) || is_left(&far, &avoid)).then_some(avoid)
    }

    fn may_retry(&self, record: &TaskRecord) -> bool {
        let approved = self.template.approved.contains(&Risk::ExternalSideEffect);
        !self.cancelled.is_cancelled() && !approved && is_safe_to_repeat(record)
    }
}

impl Job {
    /// The plan's file, or else its goal, which names its row.
    pub(super) fn name(&self) -> &str {
        self.source.as_deref().filter(|_| !self.is_row).unwrap_or(&self.plan.goal)
    }

    /// What reports say of a job that `--fail-fast` or an interrupt held back.
    pub(super) fn not_run(&self) -> TaskRecord {
        self.without_a_result(&Error::new(Code::Cancelled, "not run: the suite was stopped before this plan started"))
    }

    fn without_a_result(&self, error: &Error) -> TaskRecord {
        let id = format!("none-{}", self.place + 1).parse().expect("letters and digits make a task id");
        TaskRecord {
            status: error.code.status(),
            source: self.source.clone(),
            waiting_for: Some(error.message.clone()),
            ..TaskRecord::new(id, self.plan.clone(), Timestamp::now())
        }
    }
}

impl Done {
    /// `moved` is the last task that was given up for another device. A last attempt that never began, or has no result,
    /// does not take the place of one that has more to tell.
    fn of(job: Job, mut earlier: Vec<TaskRecord>, moved: Option<TaskRecord>, last: Result<TaskRecord, Error>) -> Self {
        let mut last_that_ran = || earlier.iter().rposition(|own| !never_began(own)).map(|at| earlier.remove(at));
        let (told, note) = match &last {
            Ok(record) if !never_began(record) => (None, String::new()),
            Ok(record) => {
                let why = record.result.as_ref().map_or("", |result| &result.summary);
                let had_no_device = record.placements.is_empty() && record.status == Status::Inconclusive;
                (last_that_ran().or(moved.filter(|_| had_no_device)), format!("a later attempt ran no step: {why}"))
            }
            Err(error) => (last_that_ran(), format!("a later attempt gave no result: {error}")),
        };
        let (record, lost) = match (told, last) {
            (Some(mut record), _) => {
                record.result.iter_mut().for_each(|result| result.limitations.push(note.clone()));
                (record, None)
            }
            (None, Ok(record)) => (record, None),
            (None, Err(error)) => (job.without_a_result(&error), Some(error)),
        };
        Self { job, entry: Entry { record, earlier }, lost }
    }

    pub(super) fn exit_code(&self) -> u8 {
        match (&self.entry.record.result, &self.lost) {
            (Some(result), _) => result.exit_code(),
            (None, Some(error)) => error.exit_code(),
            (None, None) => Error::new(Code::Internal, "").exit_code(),
        }
    }
}

/// Whether a task ran and went wrong, and it is known that nothing it did must happen only once.
fn is_safe_to_repeat(record: &TaskRecord) -> bool {
    let Some(result) = &record.result else { return false };
    let went_wrong = matches!(result.status, Status::Failed | Status::Inconclusive | Status::TimedOut);
    let is_unknown = result.steps.iter().any(|step| step.status == StepStatus::Unknown)
        || result.error.as_ref().is_some_and(|error| error.code == Code::OutcomeUnknown);
    // With the risk approved, any tap may have met a risky label on the screen; the result would not show it.
    let mut approvals = record.decisions.iter().filter(|decision| decision.ruling == Ruling::Approved);
    let had_effects = approvals.any(|decision| decision.risks.contains(&Risk::ExternalSideEffect));
    went_wrong && !record.placements.is_empty() && !is_unknown && !had_effects
}

/// Whether it was stopped, and its record proves that no step ran and no screen was read.
fn never_began(record: &TaskRecord) -> bool {
    record.result.as_ref().is_some_and(|result| {
        let is_untouched = result.steps.iter().all(|step| step.status == StepStatus::Skipped);
        result.error.is_some() && is_untouched && result.evidence.is_empty() && result.dismissed.is_empty()
    })
}

/// Whether it was refused for a reason that holds for its device alone.
fn was_unfit(record: &TaskRecord) -> bool {
    record.result.as_ref().and_then(|result| result.error.as_ref()).and_then(Unfit::of).is_some()
}

/// Whether any action reached the device or a server, or may have.
fn has_touched(record: &TaskRecord, events: &[Event]) -> bool {
    let facts = || events.iter().map(|event| &event.fact).chain(record.controller_events.iter().map(|own| &own.fact));
    let intents = facts().filter(|fact| matches!(fact, Fact::Intent(_))).count();
    intents > facts().filter(|fact| **fact == Fact::Receipt { delivery: Delivery::NotSent }).count()
}

/// A plan that no device can start is not taken round the whole lab.
const MOST_MOVES: usize = 5;
const LOOK_FOR_NODES: Duration = Duration::from_millis(250);
