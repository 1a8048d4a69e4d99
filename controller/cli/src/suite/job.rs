//! One plan on one device: making the jobs of a suite, and taking each through its attempts.

use jiff::Timestamp;
use tapproof_engine::api::{Device, Submission, Update};
use tapproof_evidence::report::Entry;
use tapproof_model::{
    device::Platform,
    error::{Code, Error},
    plan::Plan,
    policy::Risk,
    task::{Ruling, Status, StepStatus, TaskRecord},
};

use super::Suite;
use crate::{
    plans::{Loaded, Reading},
    secrets::secrets_of,
};

pub(super) struct Job {
    /// Its place in the order that the plans were named in, which is the order of reports.
    pub(super) place: usize,
    pub(super) source: Option<String>,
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
        let mut jobs = Vec::new();
        for Loaded { source, reading } in plans {
            for plan in self.for_the_platforms_here(reading).await? {
                for plan in self.for_each_device(plan).await? {
                    jobs.push(Job { place: jobs.len(), source: source.clone(), plan });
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

    pub(super) async fn run_job(&self, job: Job) -> Done {
        let (mut earlier, mut moves) = (Vec::new(), 0);
        let (record, lost) = loop {
            match self.attempt(&job).await {
                Ok(record) if moves < MOST_MOVES && self.may_move(&job, &record).await => {
                    self.progress.retrying(&job, &record);
                    moves += 1;
                }
                Ok(record) if earlier.len() < self.flags.retries && self.may_retry(&record) => {
                    self.progress.retrying(&job, &record);
                    earlier.push(record);
                }
                Ok(record) => break (record, None),
                Err(error) => break (job.without_a_result(&error), Some(error)),
            }
        };
        let done = Done { job, entry: Entry { record, earlier }, lost };
        self.progress.finished(&done);
        done
    }

    async fn attempt(&self, job: &Job) -> Result<TaskRecord, Error> {
        let (plan, source, secrets) = (job.plan.clone(), job.source.clone(), secrets_of(&job.plan)?);
        let mut submission = Submission { plan, source, secrets, ..self.terms.clone() };
        submission.builds.retain(|digest, _| job.plan.builds().any(|build| build.digest == *digest));
        let task_id = self.client.submit(submission).await?.task_id;
        let mut watch = self.follower.watch(&task_id);
        let mut view = self.progress.task(job, &task_id);
        let mut cancel_sent = false;
        loop {
            tokio::select! {
                update = watch.next() => match update? {
                    Update::Finished(record) => return Ok(*record),
                    update => view.show(&update),
                },
                () = self.cancelled.cancelled(), if !cancel_sent => {
                    cancel_sent = true;
                    // It may have ended just now. Either way, the watch says how.
                    let _ = self.follower.cancel(&task_id).await;
                }
            }
        }
    }

    /// A device that has just died may be given a task or two before its node notices. Those never began, so they go
    /// to another device without counting as an attempt.
    async fn may_move(&self, job: &Job, record: &TaskRecord) -> bool {
        let (Some(result), [used]) = (&record.result, record.placements.as_slice()) else { return false };
        let never_began = result.steps.iter().all(|step| step.status == StepStatus::Skipped)
            && result.error.as_ref().is_some_and(|error| error.code == Code::DeviceUnavailable);
        let is_another = |device: &Device| device.node != used.node || device.info.id != used.device.id;
        never_began
            && !self.cancelled.is_cancelled()
            && self.devices_for(&job.plan).await.is_ok_and(|devices| devices.iter().any(is_another))
    }

    fn may_retry(&self, record: &TaskRecord) -> bool {
        let approved = self.terms.approved.contains(&Risk::ExternalSideEffect);
        !self.cancelled.is_cancelled() && !approved && is_safe_to_repeat(record)
    }
}

impl Job {
    /// Its file, else its goal.
    pub(super) fn name(&self) -> &str {
        self.source.as_deref().unwrap_or(&self.plan.goal)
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

/// Enough for a node to have set the device aside.
const MOST_MOVES: usize = 3;
