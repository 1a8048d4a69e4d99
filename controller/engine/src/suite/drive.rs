//! One suite from its start to its summary: its plans are started as there is room, until none is left and its generator
//! has concluded.

use std::{cmp::Reverse, panic::AssertUnwindSafe, sync::Arc};

use futures_util::{FutureExt, StreamExt, future::OptionFuture, stream::FuturesUnordered};
use jiff::Timestamp;
use serde_json::Value;
use tapproof_client::{
    Client,
    suite::{Generation, SuiteKind, SuiteSummary},
};
use tapproof_types::{
    device::Platform,
    error::{Code, Error},
};
use tokio::time::sleep;

use super::{
    attempts::{self, task_id_of},
    journal::Record,
    queue::{Durations, LOOK_FOR_DEVICES, Queue, Turn, requests_of},
    state::{Place, Suite},
};
use crate::engine::Core;

/// The queues of a suite's plans so far.
#[derive(Default)]
struct Sorted {
    queues: Vec<Queue>,
    /// How many of the suite's plans are in them.
    jobs: usize,
    /// The queue and place of each plan that an earlier daemon began. These go on, whatever has happened since.
    begun: Vec<(usize, usize)>,
}

pub(super) async fn drive(core: Arc<Core>, suite: Arc<Suite>) {
    let mut is_generating = suite.order.kind != SuiteKind::Plans && suite.state.borrow().conclusion.is_none();
    let mut generator = OptionFuture::from(is_generating.then(|| core.spawn(generate(core.clone(), suite.clone()))));
    let (mut sorted, mut running, mut changes) = (Sorted::default(), FuturesUnordered::new(), suite.state.subscribe());
    loop {
        if sorted.jobs < suite.state.borrow().jobs.len() {
            let (engine, own) = (core.clone(), suite.clone());
            let Ok(more) = core.blocking(move || Ok(sorted.with_new_plans(&engine, &own))).await else { return };
            sorted = more;
        }
        let mut starting = std::mem::take(&mut sorted.begun);
        for (number, queue) in sorted.queues.iter_mut().enumerate().filter(|(_, queue)| !queue.waiting.is_empty()) {
            suite.cancelled.run_until_cancelled(queue.count_devices(&core, &suite)).await;
            if suite.is_stopped() {
                suite.give_up(queue.waiting.drain().map(|turn| turn.place.0));
            }
            starting.extend(std::iter::from_fn(|| queue.start_next()).map(|place| (number, place)));
        }
        for (queue, place) in starting {
            let job = core.spawn(attempts::run(core.clone(), suite.clone(), place));
            running.push(job.map(move |ended| ended.ok().flatten().map(|()| (queue, place))));
        }
        let known = sorted.jobs;
        if running.is_empty() && !is_generating && known == suite.state.borrow().jobs.len() {
            return close(&core, suite).await;
        }
        // Work that gives nothing has been stopped with the engine, and the next daemon goes on from here.
        tokio::select! {
            Some(ended) = running.next() => match ended {
                Some((queue, place)) => _ = sorted.queues[queue].running.remove(&place),
                None => return,
            },
            Some(concluded) = &mut generator, if is_generating => match concluded {
                Ok(Some(())) => is_generating = false,
                Ok(None) | Err(_) => return,
            },
            () = changes.wait_for(|state| state.jobs.len() > known).map(drop), if is_generating => {}
            () = sleep(LOOK_FOR_DEVICES) => {}
        }
    }
}

impl Sorted {
    /// It blocks.
    fn with_new_plans(mut self, core: &Core, suite: &Suite) -> Self {
        let (jobs, runs) = {
            let state = suite.state.borrow();
            (state.jobs.len(), state.places.len())
        };
        // A generator's plans keep their order.
        let durations = (suite.order.kind == SuiteKind::Plans && jobs > 1).then(|| Durations::of(&core.store));
        // Repeats of one plan, like a generator's, would meet each other's data on the app's server.
        let mut takes_spare = durations.is_some() && runs == jobs;
        for first in self.jobs..jobs {
            // One that cannot be read says so when its turn comes.
            let job = suite.read_job(first).unwrap_or_default();
            let requests = requests_of(&job.plan);
            let may_be_web = requests.iter().any(|request| request.platform.is_none_or(|own| own == Platform::Web));
            takes_spare &= !may_be_web || job.plan.is_independent();
            let number = self.queues.iter().position(|queue| queue.requests == requests).unwrap_or_else(|| {
                self.queues.push(Queue::new(requests));
                self.queues.len() - 1
            });
            let expected_ms = durations.as_ref().map_or(0, |durations| durations.expected_ms(&job));
            for (round, place) in (first..runs).step_by(jobs).enumerate() {
                if !matches!(suite.state.borrow().places[place], Place::Waiting) {
                    continue;
                }
                if suite.is_resumed && core.store.task_dir(&task_id_of(suite, &job, place, 0)).exists() {
                    self.queues[number].running.insert(place);
                    self.begun.push((number, place));
                } else {
                    self.queues[number].waiting.push(Turn {
                        round: Reverse(round),
                        expected_ms,
                        place: Reverse(place),
                    });
                }
            }
        }
        suite.state.send_modify(|state| state.takes_spare = takes_spare);
        Self { jobs, ..self }
    }
}

async fn generate(core: Arc<Core>, suite: Arc<Suite>) {
    let engine = Arc::downgrade(&core);
    // While the engine stops, a generator gets no error that it could take for its plans' own.
    let client = Client::new(move || {
        let stream = engine.upgrade().and_then(Core::connect);
        async move { if let Some(stream) = stream { Ok(stream) } else { std::future::pending().await } }
    });
    let (suite_id, kind, input) = (suite.id.clone(), suite.order.kind, suite.order.input.clone());
    let generation = Generation { client, suite_id, kind, input, cancelled: suite.cancelled.clone() };
    let concluded: Result<Value, Error> =
        AssertUnwindSafe((core.suites.generate)(generation)).catch_unwind().await.unwrap_or_else(|_| Err(panicked()));
    if concluded.is_err() {
        let _ = suite.clone().cancel(&core).await;
    }
    let store = move || {
        let stored = suite.journal.append(&Record::Concluded(concluded.clone()), drop);
        suite.state.send_modify(|state| state.conclusion = Some(concluded));
        stored.inspect_err(|error| suite.stop_for_good(error))
    };
    let _ = core.blocking(store).await;
}

async fn close(core: &Core, suite: Arc<Suite>) {
    let close = move || {
        let summary = suite.summary();
        let is_new = summary.finished_at.is_none();
        let summary = SuiteSummary { finished_at: summary.finished_at.or(Some(Timestamp::now())), ..summary };
        let written =
            if is_new { suite.journal.append(&Record::Closed(Box::new(summary.clone())), drop) } else { Ok(()) };
        let synced = written.and_then(|()| suite.journal.sync()).inspect_err(|error| suite.stop_for_good(error));
        let is_stored_whole = synced.is_ok() && suite.folder.finish(&suite.id).is_ok();
        suite.state.send_modify(|state| {
            (state.closed, state.is_stored_whole, state.secrets) = (Some(summary), is_stored_whole, Default::default());
        });
        Ok(())
    };
    let _ = core.blocking(close).await;
}

impl Suite {
    /// The journal lacks something that callers will be told, so a later daemon must start no more of the suite. It blocks.
    pub(super) fn stop_for_good(&self, error: &Error) {
        tracing::error!("suite {} cannot be stored: {error}", self.id);
        let _ = self.folder.mark_cancelled(&self.id);
    }
}

pub(super) fn panicked() -> Error {
    Error::new(Code::Internal, "the controller failed; its log says where")
}
