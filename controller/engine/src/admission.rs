//! Admits tasks: each new one exactly once, and at startup those that an earlier daemon left unfinished.

use std::{
    hash::{BuildHasher, RandomState},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use jiff::Timestamp;
use tapproof_client::api::Submission;
use tapproof_plan::{Plan, Step, secret::Secrets};
use tapproof_protocol::task::{Decision, Ruling, TaskRecord};
use tapproof_screen::text::quote;
use tapproof_store::StoreError;
use tapproof_types::{
    error::{Code, Error},
    ids::TaskId,
};
use tokio::sync::Mutex;

use crate::{
    approval::words,
    audit::Entry,
    builds::Builds,
    engine::Core,
    live::Live,
    options::{Mark, SubmitOptions},
    run::{Origin, Run},
};

pub(crate) struct Admission {
    /// Locks, chosen so that two submissions of the same task take the same lock.
    turns: [Mutex<()>; 64],
    hasher: RandomState,
    admitted: AtomicU64,
}

impl Core {
    pub(crate) async fn submit(self: &Arc<Self>, task_id: TaskId, submission: Submission) -> Result<TaskRecord, Error> {
        let Submission { mut plan, mut secrets, approved, idempotency_key, source, suite_id, caller, planning, .. } =
            submission;
        let Submission { builds, wait_for_approval, no_wait, wait_for_nodes, avoid, session, .. } = submission;
        let options = SubmitOptions {
            builds,
            wait_for_approval,
            no_wait,
            wait_for_nodes,
            avoid,
            session,
            takes_spare: submission.takes_spare,
            reaches_any_origin: submission.is_operators && plan.all_steps().any(Step::sends_requests),
            ..SubmitOptions::default()
        };
        secrets.take_url_passwords(&mut plan);
        let mut record = TaskRecord {
            idempotency_key,
            source,
            suite_id,
            caller,
            planning,
            ..TaskRecord::new(task_id, plan, Timestamp::now())
        };

        let Admission { turns, hasher, .. } = &self.admission;
        let name = record.idempotency_key.as_deref().unwrap_or(record.task_id.as_str());
        let _turn = turns[hasher.hash_one(name) as usize % turns.len()].lock().await;
        if let Some(earlier) = self.earlier_submission(&record).await? {
            return Ok(earlier);
        }
        self.check_room()?;
        check_devices(&record.spec)?;
        if !options.reaches_any_origin {
            self.policy.check_http_steps(&record.spec)?;
        }
        self.hold_time(options.session.as_ref())?;
        let used = needed(&record.spec, &secrets)?;
        let secrets = if record.spec.given_steps.is_some() { secrets } else { used };
        let builds = self.builds.open(&record.spec, &options.builds);
        let builds = builds.map_err(|error| Error { code: Code::InvalidRequest, ..error })?;
        let demand = self.demand(&record.spec, &options, self.settings.start_grace).await?;

        if !approved.is_empty() {
            let (message, by) = (format!("{} was approved with the task", words(&approved)), "operator".to_owned());
            let decision = Decision { at: record.created_at, ruling: Ruling::Approved, by, risks: approved, message };
            self.audit(Entry::of(&record, &decision)).await?;
            record.decisions.push(decision);
        }
        self.await_virtual_devices(&record, &demand).await;
        // Its run acts on the ruling; here it is only put on record.
        let _ = self.rule(&mut record, &demand, options.wait_for_approval);
        self.save_options(&record.task_id, &options).await?;
        let record = self.in_store(move |store| store.save(&record).map(|()| record)).await?;
        self.metrics.lock().submitted += 1;
        self.take_on(record.clone(), options, builds).start(Origin::Submitted { demand, secrets });
        Ok(record)
    }

    async fn earlier_submission(&self, new: &TaskRecord) -> Result<Option<TaskRecord>, Error> {
        let (task_id, key) = (new.task_id.clone(), new.idempotency_key.clone());
        let find = move |store: &tapproof_store::Store| match (store.load(&task_id), key) {
            (Err(StoreError::NoSuchTask(_)), Some(key)) => store.by_idempotency_key(&key),
            (Err(StoreError::NoSuchTask(_)), None) => Ok(None),
            (found, _) => found.map(Some),
        };
        let Some(earlier) = self.in_store(find).await? else { return Ok(None) };
        if earlier.plan_digest != new.plan_digest {
            let (key, task_id) = (quote(new.idempotency_key.as_deref().unwrap_or_default()), earlier.task_id);
            let message = format!("the idempotency key {key} belongs to task {task_id}, which has another plan");
            return Err(Error::new(Code::InvalidRequest, message).hint("use a new key for a new plan"));
        }
        self.task(&earlier.task_id).await.map(Some)
    }

    fn check_room(&self) -> Result<(), Error> {
        let limit = self.settings.max_tasks;
        if self.tasks.lock().len() < limit {
            return Ok(());
        }
        Err(Error::new(Code::DeviceBusy, format!("the queue is full: {limit} tasks are unfinished (queue.max_tasks)"))
            .hint("submit it again when some have ended"))
    }

    /// The devices of running tasks are claimed before any queued task can be given them.
    pub(crate) async fn recover(self: &Arc<Self>) -> Result<(), Error> {
        let core = self.clone();
        let load = move || {
            let unfinished = core.store.unfinished()?;
            let mut kept = core.kept_options();
            let with_options = |record: TaskRecord| {
                let options = kept.remove(&record.task_id).unwrap_or_default();
                (core.builds.open(&record.spec, &options.builds).unwrap_or_default(), options, record)
            };
            let tasks: Vec<_> = unfinished.into_iter().map(with_options).collect();
            kept.keys().for_each(|task_id| core.forget_options(task_id));
            Ok(tasks)
        };
        let tasks = self.blocking(load).await?;
        let runs: Vec<_> =
            tasks.into_iter().map(|(builds, options, record)| self.take_on(record, options, builds)).collect();
        runs.into_iter().for_each(|run| run.start(Origin::Recovered));
        Ok(())
    }

    fn take_on(self: &Arc<Self>, record: TaskRecord, options: SubmitOptions, builds: Builds) -> Run {
        let (order, task_id) = (self.admission.admitted.fetch_add(1, Ordering::Relaxed), record.task_id.clone());
        let live = Arc::new(Live::new(order, record, builds));
        if options.marks.contains(&Mark::Cancelled) {
            live.cancel.cancel();
        }
        self.tasks.lock().insert(task_id, live.clone());
        Run::new(self.clone(), live, options)
    }
}

impl Default for Admission {
    fn default() -> Self {
        Self {
            turns: std::array::from_fn(|_| Mutex::default()),
            hasher: RandomState::new(),
            admitted: AtomicU64::new(0),
        }
    }
}

/// Picks out the secrets that the plan uses.
fn needed(plan: &Plan, offered: &Secrets) -> Result<Secrets, Error> {
    let find = |name: String| match offered.get(&name) {
        Some(value) => Ok((name, value.to_owned())),
        None => Err(Error::new(
            Code::InvalidRequest,
            format!("the plan uses the secret {}, which is not set", quote(&name)),
        )
        .hint(format!("set TAPPROOF_SECRET_{name}"))),
    };
    Secrets::needed_by(plan).into_iter().map(find).collect()
}

/// A step is authorized for the device that it names, so it must name one that the plan asks for.
fn check_devices(plan: &Plan) -> Result<(), Error> {
    if plan.given_steps.is_some_and(|given| given != plan.steps.len() || !plan.devices.is_empty()) {
        return Err(Error::new(Code::InvalidRequest, "a planner starts from its given steps, on one device"));
    }
    let requests = plan.device_requests();
    let is_astray =
        |step: &Step| step.action.needs_device() && requests.iter().all(|(name, _)| *name != step.device.as_deref());
    match plan.outline().into_iter().find(|(_, step)| is_astray(step)) {
        Some((path, _)) => {
            Err(Error::new(Code::InvalidRequest, format!("{} names none of the plan's devices", path.name())))
        }
        None => Ok(()),
    }
}
