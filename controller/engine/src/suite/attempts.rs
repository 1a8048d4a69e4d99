//! One plan of a suite through its attempts: moving it off a device that failed it untouched, and retrying it.
//!
//! After a restart this runs again from the first attempt, and finds those that were made.

use std::{collections::BTreeSet, panic::AssertUnwindSafe, sync::Arc};

use futures_util::FutureExt;
use tapproof_client::{
    api::{Device, Submission},
    suite::{Job, SuiteUpdate},
};
use tapproof_plan::{policy::Risk, secret::Secrets};
use tapproof_protocol::{
    Unfit,
    event::{Delivery, Event, Fact},
    task::{Ruling, StepStatus, TaskRecord},
};
use tapproof_store::report::Outcome;
use tapproof_types::{
    error::{Code, Error},
    ids::{Digest, TaskId},
    status::Status,
};
use tokio::time::timeout;

use super::{
    drive::panicked,
    journal::{Ending, Record},
    results::{not_run, result_of},
    state::{Place, State, Suite},
};
use crate::{clock::TICK, engine::Core, live::View};

struct Attempts<'a> {
    core: &'a Arc<Core>,
    suite: &'a Suite,
    job: &'a Job,
    place: usize,
}

pub(super) async fn run(core: Arc<Core>, suite: Arc<Suite>, place: usize) {
    let read = suite.clone().job(&core, place).await;
    let (job, unread) = read.map_or_else(|error| (Job::default(), Some(error)), |job| (job, None));
    let attempts = Attempts { core: &core, suite: &suite, job: &job, place };
    let (records, trouble) = match unread {
        Some(error) => (Vec::new(), Some(error)),
        None => {
            AssertUnwindSafe(attempts.all()).catch_unwind().await.unwrap_or_else(|_| (Vec::new(), Some(panicked())))
        }
    };
    let (note, error) = if records.is_empty() { (None, trouble) } else { (trouble.map(|own| own.message), None) };
    let task_ids = records.iter().map(|record| record.task_id.clone()).collect();
    let ending = Ending { place, outcome: Outcome::NotRun, attempts: task_ids, note, error };
    let result = result_of(&job, &ending, Ok(records));
    let ending = Box::new(Ending { outcome: result.entry.line.outcome, ..ending });

    let end = move || {
        // A plan that has been reported as not passing must not run after a loss of power.
        let written = suite.journal.append(&Record::Ended(ending.clone()), drop);
        let synced = written.and_then(|()| if ending.outcome.passed() { Ok(()) } else { suite.journal.sync() });
        synced.unwrap_or_else(|error| suite.stop_for_good(&error));
        suite.state.send_modify(|state| {
            state.end(ending);
            let (line, name) = (&result.entry.line, result.name().to_owned());
            let (devices, duration_ms) = (line.devices.clone(), line.span.map(|_| line.duration_ms));
            state.tell(SuiteUpdate::Ended { number: state.ended(), name, outcome: line.outcome, devices, duration_ms });
            state.fresh.truncate(MOST_FRESH - 1);
            state.fresh.push_front(result);
        });
        Ok(())
    };
    let _ = core.blocking(end).await;
}

/// A generator's plans may get other places after a loss of power, so they go by their keys.
pub(super) fn task_id_of(suite: &Suite, job: &Job, place: usize, attempt: usize) -> TaskId {
    let name = job.key.clone().unwrap_or_else(|| place.to_string());
    let digest = Digest::of(format!("{} {name} {attempt}", suite.id).as_bytes());
    let uuid = uuid::Uuid::try_parse(&digest.as_str()[..32]).expect("a digest is in hex");
    uuid::Builder::from_random_bytes(uuid.into_bytes()).into_uuid().to_string().parse().expect("a UUID is a task id")
}

impl Attempts<'_> {
    /// The attempts that count, and what went wrong with the last one if that does not.
    async fn all(&self) -> (Vec<TaskRecord>, Option<Error>) {
        let (mut earlier, mut moved, mut avoid) = (Vec::new(), Vec::new(), BTreeSet::new());
        let mut number = 0;
        let last = loop {
            let was_made = self.was_made(number);
            let record = match Box::pin(self.attempt(number, was_made, &avoid)).await {
                Ok(record) => record,
                lost => break lost,
            };
            number += 1;
            let may_move = moved.iter().filter(|own| !was_unfit(own)).count() < MOST_MOVES;
            let elsewhere = if may_move { self.devices_to_avoid(&record, &avoid).await } else { None };
            if was_made && self.lost_its_secrets(&record) {
                continue;
            }
            let may_retry = earlier.len() < self.suite.order.rules.retries && self.may_retry(&record);
            if elsewhere.is_none() && !may_retry && !self.was_made(number) {
                break Ok(record);
            }
            let why = record.result.as_ref().and_then(|result| result.summary.lines().next()).unwrap_or_default();
            self.suite.say(format!(
                "retrying {} ({}: {why}), after task {:.8}",
                self.job.name(),
                record.status,
                record.task_id
            ));
            if elsewhere.is_some() { &mut moved } else { &mut earlier }.push(record);
            avoid = elsewhere.unwrap_or_default();
        };
        what_counts(earlier, moved.pop(), last)
    }

    /// Whether an earlier daemon made this attempt.
    fn was_made(&self, number: usize) -> bool {
        let task_id = || task_id_of(self.suite, self.job, self.place, number);
        self.suite.is_resumed && self.core.store.task_dir(&task_id()).exists()
    }

    async fn attempt(&self, number: usize, was_made: bool, avoid: &BTreeSet<String>) -> Result<TaskRecord, Error> {
        let secrets = if was_made { Secrets::default() } else { self.secrets().await? };
        if !was_made && self.suite.cancelled.is_cancelled() {
            return Err(not_run());
        }
        let task_id = task_id_of(self.suite, self.job, self.place, number);
        let task_id = self.core.submit(task_id, self.submission(number, secrets, avoid)).await?.task_id;
        self.suite.state.send_modify(|state| {
            state.places[self.place] = Place::Running(task_id.clone());
            state.tell(SuiteUpdate::Started { place: self.place, task_id: task_id.clone() });
        });
        let Some(live) = self.core.live(&task_id) else { return self.core.task(&task_id).await };

        let question =
            |view: &View| view.record.waiting_for.clone().filter(|_| view.record.status == Status::AwaitingApproval);
        let pass_on_questions = async {
            loop {
                live.until(|view| question(view).is_some()).await;
                let Some(question) = question(&live.view.borrow()) else { continue };
                self.suite.tell(SuiteUpdate::Asking {
                    name: self.job.name().to_owned(),
                    task_id: task_id.clone(),
                    question,
                });
                live.until(|view| view.record.status != Status::AwaitingApproval).await;
            }
        };
        tokio::select! {
            () = live.ended() => {}
            () = pass_on_questions => {}
            () = self.suite.cancelled.cancelled() => {
                // It may have ended just now. Either way, its record says how.
                let _ = self.core.cancel(&task_id).await;
                live.ended().await;
            }
        }
        Ok(live.record())
    }

    fn submission(&self, number: usize, secrets: Secrets, avoid: &BTreeSet<String>) -> Submission {
        let (Suite { id, folder, order, .. }, job) = (self.suite, self.job);
        let (terms, is_first) = (&order.terms, job.approved.is_none());
        let builds = job.plan.files().into_iter().map(|file| (file.digest.clone(), folder.build(id, &file.digest)));
        Submission {
            plan: job.plan.clone(),
            secrets,
            builds: builds.collect(),
            approved: terms.approved.iter().chain(job.approved.iter().flatten()).copied().collect(),
            wait_for_approval: terms.wait_for_approval && is_first,
            idempotency_key: terms.idempotency_key.as_ref().map(|key| format!("{key} {}.{number}", self.place + 1)),
            source: job.source.clone(),
            suite_id: Some(id.clone()),
            caller: terms.caller.clone(),
            // For a plan that has moved, the other devices may all be running this suite's own tasks.
            no_wait: terms.no_wait && is_first && avoid.is_empty(),
            // It has moved for the sake of a device that is there now. If that goes, it must not wait for ever.
            wait_for_nodes: terms.wait_for_nodes && avoid.is_empty(),
            avoid: avoid.clone(),
            takes_spare: self.suite.state.borrow().takes_spare,
            session: terms.session.clone(),
            is_operators: terms.is_operators,
            planning: None,
        }
    }

    /// After a restart, a watcher has as long to bring them again as an operator has to approve.
    async fn secrets(&self) -> Result<Secrets, Error> {
        let (names, state) = (Secrets::needed_by(&self.job.plan), &self.suite.state);
        let lacking =
            |state: &State| Vec::from_iter(names.iter().filter(|name| state.secrets.get(name).is_none()).cloned());
        let is_awaited =
            || self.core.now() < self.core.settings.approval_timeout && !self.suite.cancelled.is_cancelled();
        loop {
            let missing = lacking(&state.borrow());
            let Some(name) = missing.first().filter(|_| self.suite.is_resumed) else { break };
            let remedy = format!("with TAPPROOF_SECRET_{name} set, run `tapproof suite follow {}`", self.suite.id);
            if !is_awaited() {
                let message =
                    format!("not run: the controller restarted, and the secret {name} was only in its memory");
                return Err(Error::new(Code::Cancelled, message).hint("run the plan again"));
            }
            state.send_if_modified(|state| {
                let is_news = !state.lacks_secrets.contains(name);
                if is_news {
                    state.lacks_secrets.extend(lacking(state));
                    state.tell(SuiteUpdate::Said(format!(
                        "the controller restarted and needs its secrets again; {remedy}"
                    )));
                }
                is_news
            });
            let _ = timeout(TICK, state.subscribe().wait_for(|state| lacking(state).is_empty())).await;
        }
        let state = state.borrow();
        Ok(names.iter().filter_map(|name| Some((name.clone(), state.secrets.get(name)?.to_owned()))).collect())
    }

    /// Whether a restart ended this task before it had a device.
    fn lost_its_secrets(&self, record: &TaskRecord) -> bool {
        record.placements.is_empty() && record.stopped == Some(crate::run::lost_secrets())
    }

    /// A device or host that fails is given a task or two before it is quarantined. Those that it failed before they
    /// touched it go elsewhere, without counting as an attempt, and so do those for which it was unfit. This gives the
    /// devices that such a task is to avoid.
    async fn devices_to_avoid(&self, record: &TaskRecord, avoided: &BTreeSet<String>) -> Option<BTreeSet<String>> {
        let (Some(result), [used]) = (&record.result, record.placements.as_slice()) else { return None };
        let is_known = result.steps.iter().all(|step| step.status != StepStatus::Unknown);
        let is_unfit = was_unfit(record);
        if !(result.status == Status::Inconclusive || is_unfit) || !is_known || self.suite.cancelled.is_cancelled() {
            return None;
        }
        let task_id = record.task_id.clone();
        if has_touched(record, &self.core.in_store(move |store| store.events(&task_id)).await.ok()?) {
            return None;
        }
        let (_, request) = self.job.plan.device_requests().into_iter().next()?;
        let takes_spare = self.suite.state.borrow().takes_spare;
        let devices = self.core.matching(&request, takes_spare).await.ok()?;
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
        !self.suite.cancelled.is_cancelled() && is_safe_to_repeat(record)
    }
}

/// `moved` is the last task that was given up for another device. A last attempt that never began, or has no result,
/// does not take the place of one that has more to tell.
fn what_counts(
    mut earlier: Vec<TaskRecord>,
    moved: Option<TaskRecord>,
    last: Result<TaskRecord, Error>,
) -> (Vec<TaskRecord>, Option<Error>) {
    let mut last_that_ran = || earlier.iter().rposition(|own| !never_began(own)).map(|at| earlier.remove(at));
    let (told, note) = match &last {
        Ok(record) if !never_began(record) => (None, String::new()),
        Ok(record) => {
            let why = record.result.as_ref().map_or("", |result| &result.summary);
            let had_no_device = record.placements.is_empty() && record.status == Status::Inconclusive;
            (last_that_ran().or(moved.filter(|_| had_no_device)), format!("a later attempt ran no step: {why}"))
        }
        Err(error) => {
            (last_that_ran().or(moved).or_else(|| earlier.pop()), format!("a later attempt gave no result: {error}"))
        }
    };
    let (record, trouble) = match (told, last) {
        (Some(record), _) => (record, Some(Error::new(Code::Internal, note))),
        (None, Ok(record)) => (record, None),
        (None, Err(error)) => return (Vec::new(), Some(error)),
    };
    earlier.push(record);
    (earlier, trouble)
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
const MOST_FRESH: usize = 16;
