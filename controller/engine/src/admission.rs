//! Lets tasks in: new ones, each exactly once, and at the start those that an earlier daemon left unfinished.

use std::{
    hash::{BuildHasher, RandomState},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use jiff::Timestamp;
use tapproof_evidence::StoreError;
use tapproof_model::{
    error::{Code, Error},
    ids::TaskId,
    plan::Plan,
    secret::Secrets,
    task::{Decision, Ruling, TaskRecord},
    text::quote,
};
use tokio::sync::Mutex;

use crate::{
    api::Submission,
    approval::words,
    audit::Entry,
    builds::Builds,
    engine::Core,
    held,
    live::Live,
    run::{Origin, Run},
    terms::{Mark, Terms},
};

pub(crate) struct Admission {
    /// Two submissions of one task take the same one of these.
    turns: [Mutex<()>; 64],
    hasher: RandomState,
    admitted: AtomicU64,
}

impl Core {
    pub(crate) async fn submit(self: &Arc<Self>, task_id: TaskId, submission: Submission) -> Result<TaskRecord, Error> {
        let Submission { mut plan, mut secrets, approved, idempotency_key, source, caller, planning, .. } = submission;
        let Submission { builds, wait_for_approval, no_wait, wait_for_nodes, avoid, session, .. } = submission;
        let terms = Terms { builds, wait_for_approval, no_wait, wait_for_nodes, avoid, session, ..Terms::default() };
        secrets.take_url_passwords(&mut plan);
        let mut record = TaskRecord {
            idempotency_key,
            source,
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
        self.hold_time(terms.session.as_ref())?;
        let used = needed(&record.spec, &secrets)?;
        let secrets = if record.spec.given_steps.is_some() { secrets } else { used };
        let builds = self.builds.open(&record.spec, &terms.builds);
        let builds = builds.map_err(|error| Error { code: Code::InvalidRequest, ..error })?;
        let demand = self.demand(&record.spec, terms.session.as_ref(), self.settings.start_grace).await?;

        if !approved.is_empty() {
            let (message, by) = (format!("{} was approved with the task", words(&approved)), "operator".to_owned());
            let decision = Decision { at: record.created_at, ruling: Ruling::Approved, by, risks: approved, message };
            self.audit(Entry::of(&record, &decision)).await?;
            record.decisions.push(decision);
        }
        self.await_virtual_devices(&record, &demand).await;
        // Its run acts on the ruling; here it is only put on record.
        let _ = self.rule(&mut record, &demand, terms.wait_for_approval);
        self.save_terms(&record.task_id, &terms).await?;
        let record = self.in_store(move |store| store.save(&record).map(|()| record)).await?;
        held(&self.metrics).submitted += 1;
        self.take_on(record.clone(), terms, builds).start(Origin::Submitted { demand, secrets });
        Ok(record)
    }

    async fn earlier_submission(&self, new: &TaskRecord) -> Result<Option<TaskRecord>, Error> {
        let (task_id, key) = (new.task_id.clone(), new.idempotency_key.clone());
        let find = move |store: &tapproof_evidence::Store| match (store.load(&task_id), key) {
            (Err(StoreError::NoSuchTask(_)), Some(key)) => store.by_idempotency_key(&key),
            (Err(StoreError::NoSuchTask(_)), None) => Ok(None),
            (found, _) => found.map(Some),
        };
        let Some(earlier) = self.in_store(find).await? else { return Ok(None) };
        if earlier.spec.digest_at(new.spec.steps.len()) != new.plan_digest {
            let (key, task_id) = (quote(new.idempotency_key.as_deref().unwrap_or_default()), earlier.task_id);
            let message = format!("the idempotency key {key} belongs to task {task_id}, which has another plan");
            return Err(Error::new(Code::InvalidRequest, message).hint("use a new key for a new plan"));
        }
        self.task(&earlier.task_id).await.map(Some)
    }

    fn check_room(&self) -> Result<(), Error> {
        let limit = self.settings.max_tasks;
        if held(&self.tasks).len() < limit {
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
            let mut kept = core.kept_terms();
            let with_terms = |record: TaskRecord| {
                let terms = kept.remove(&record.task_id).unwrap_or_default();
                (core.builds.open(&record.spec, &terms.builds).unwrap_or_default(), terms, record)
            };
            let tasks: Vec<_> = unfinished.into_iter().map(with_terms).collect();
            kept.keys().for_each(|task_id| core.forget_terms(task_id));
            Ok(tasks)
        };
        let tasks = self.blocking(load).await?;
        let runs: Vec<_> =
            tasks.into_iter().map(|(builds, terms, record)| self.take_on(record, terms, builds)).collect();
        runs.into_iter().for_each(|run| run.start(Origin::Recovered));
        Ok(())
    }

    fn take_on(self: &Arc<Self>, record: TaskRecord, terms: Terms, builds: Builds) -> Run {
        let (order, task_id) = (self.admission.admitted.fetch_add(1, Ordering::Relaxed), record.task_id.clone());
        let live = Arc::new(Live::new(order, record, builds));
        if terms.marks.contains(&Mark::Cancelled) {
            live.cancel.cancel();
        }
        held(&self.tasks).insert(task_id, live.clone());
        Run::new(self.clone(), live, terms)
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

/// Just the secrets that the plan uses. Each of its nodes gets them all, to mask one that another device passes on.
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
        return Err(Error::new(Code::InvalidRequest, "a plan that grows starts with its given steps, on one device"));
    }
    let requests = plan.device_requests();
    match plan.steps.iter().position(|step| requests.iter().all(|(name, _)| *name != step.device.as_deref())) {
        Some(at) => Err(Error::new(Code::InvalidRequest, format!("step {} names none of the plan's devices", at + 1))),
        None => Ok(()),
    }
}
