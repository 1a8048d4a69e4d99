//! How a suite's plans stand, for whoever reads it. A verdict always comes from a task, and never from the journal.

use std::sync::Arc;

use tapproof_client::{
    socket::{JobState, LONGEST_WAIT},
    suite::{Job, JobResult},
};
use tapproof_protocol::task::TaskRecord;
use tapproof_store::report::{Entry, Line, Outcome};
use tapproof_types::{
    error::{Code, Error},
    ids::TaskId,
    status::Status,
};
use tokio::time::timeout;

use super::{
    journal::Ending,
    state::{Place, State, Suite},
};
use crate::engine::Core;

impl Suite {
    pub(crate) async fn job(self: Arc<Self>, core: &Core, place: usize) -> Result<Job, Error> {
        core.blocking(move || self.read_job(place)).await
    }

    pub(crate) async fn results(
        self: Arc<Self>,
        core: &Arc<Core>,
        from: usize,
    ) -> Result<(Vec<JobResult>, Option<usize>), Error> {
        let engine = core.clone();
        let read = move || {
            let (mut page, mut bytes, count) = (Vec::new(), 0, self.state.borrow().places.len());
            for place in from..count {
                if bytes > PAGE_BYTES {
                    return Ok((page, Some(place)));
                }
                let result = self.result(&engine, place);
                bytes += serde_json::to_vec(&result).map_or(0, |json| json.len());
                page.extend(result);
            }
            Ok((page, None))
        };
        core.blocking(read).await
    }

    pub(crate) async fn job_state(
        self: Arc<Self>,
        core: &Arc<Core>,
        place: usize,
        seen: Option<TaskId>,
    ) -> Result<JobState, Error> {
        let is_news = |state: &State| match state.places.get(place) {
            Some(Place::Waiting) => false,
            Some(Place::Running(task_id)) => Some(task_id) != seen.as_ref(),
            Some(Place::Ended(_) | Place::NotRun | Place::Spared) | None => true,
        };
        if timeout(LONGEST_WAIT, self.state.subscribe().wait_for(is_news)).await.is_err() {
            return Ok(JobState::Unchanged);
        }
        if let Some(Place::Running(task_id)) = self.state.borrow().places.get(place) {
            return Ok(JobState::Running(task_id.clone()));
        }
        let engine = core.clone();
        let result = core.blocking(move || self.result(&engine, place).ok_or_else(|| self.no_such_plan(place))).await?;
        Ok(JobState::Ended(Box::new(result)))
    }

    /// It blocks.
    pub(super) fn read_job(&self, place: usize) -> Result<Job, Error> {
        let span = self.state.borrow().span_of(place);
        self.journal.job(span.ok_or_else(|| self.no_such_plan(place))?)
    }

    /// It blocks. A repeat that was not needed has no result.
    fn result(&self, core: &Core, place: usize) -> Option<JobResult> {
        let own = {
            let state = self.state.borrow();
            if let Some(fresh) = state.fresh.iter().find(|fresh| fresh.place == place) {
                return Some(fresh.clone());
            }
            state.places.get(place)?.clone()
        };
        let job =
            self.read_job(place).unwrap_or_else(|_| Job::new(Default::default(), Some(format!("plan {}", place + 1))));
        let record = |task_id: &TaskId| match core.live(task_id) {
            Some(live) => Ok(live.record()),
            None => core.store.checked(task_id).map_err(|why| Error { code: Code::EvidenceUnavailable, ..why.into() }),
        };
        let waiting = || without_a_task(place, &job, Status::Queued, "it has not started yet".to_owned(), None);
        Some(match own {
            Place::Waiting => waiting(),
            Place::Running(task_id) => match record(&task_id) {
                Ok(record) => JobResult { entry: record.into(), ..waiting() },
                Err(_) => waiting(),
            },
            Place::Ended(ending) => result_of(&job, &ending, ending.attempts.iter().map(record).collect()),
            Place::NotRun => lost(place, &job, not_run()),
            Place::Spared => return None,
        })
    }

    fn no_such_plan(&self, place: usize) -> Error {
        Error::new(Code::InvalidRequest, format!("suite {} has no plan at {place}", self.id))
    }
}

pub(super) fn result_of(job: &Job, ending: &Ending, attempts: Result<Vec<TaskRecord>, Error>) -> JobResult {
    let split = |mut attempts: Vec<TaskRecord>| match attempts.pop() {
        Some(last) => Ok((attempts, last)),
        None => Err(ending.error.clone().unwrap_or_else(not_run)),
    };
    match attempts.and_then(split) {
        Ok((earlier, mut last)) => {
            last.result.iter_mut().for_each(|result| result.limitations.extend(ending.note.clone()));
            JobResult { place: ending.place, is_row: job.is_row, entry: Entry::of(earlier, last), error: None }
        }
        Err(error) => lost(ending.place, job, error),
    }
}

pub(super) fn not_run() -> Error {
    Error::new(Code::Cancelled, "not run: the suite was stopped before this plan started")
}

fn lost(place: usize, job: &Job, error: Error) -> JobResult {
    let mut result = without_a_task(place, job, error.code.status(), error.message.clone(), Some(error));
    if result.entry.line.status == Status::Cancelled {
        result.entry.line.outcome = Outcome::NotRun;
    }
    result
}

fn without_a_task(place: usize, job: &Job, status: Status, summary: String, error: Option<Error>) -> JobResult {
    let entry = Line::of_plan(&job.plan, job.source.clone(), status, summary).into();
    JobResult { place, is_row: job.is_row, entry, error }
}

/// Each thread that has read a page keeps several times its size.
const PAGE_BYTES: usize = 64 << 10;
