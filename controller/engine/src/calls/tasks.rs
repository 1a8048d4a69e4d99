//! Calls about tasks. An unfinished one is answered from memory, and a finished one from the store.

use std::{os::unix::fs::FileExt, sync::Arc, time::Duration};

use data_encoding::BASE64;
use tapproof_client::{
    api::{EngineStatus, LOCAL_NODE, Lease, TaskFilter, TaskPage, TaskState, TaskSummary, Turn, Update},
    socket::{Chunk, LONGEST_WAIT, Seen},
};
use tapproof_protocol::{
    event::{Event, Fact},
    task::{Ruling, TaskRecord},
};
use tapproof_screen::text::{fold_case, quote};
use tapproof_store::{Filter, Page, StoreError, TaskRow};
use tapproof_types::{
    error::{Code, Error},
    ids::TaskId,
    status::Status,
};
use tokio::time::timeout;

use crate::{
    approval::not_waiting,
    authorize::POLICY,
    engine::Core,
    live::{Live, View},
    options::Mark,
};

impl Core {
    pub(super) async fn watch(&self, task_id: &TaskId, seen: &Seen) -> Result<Vec<Update>, Error> {
        if let Some(live) = self.live(task_id) {
            let _ = timeout(LONGEST_WAIT, live.until(|view| !news(view, seen).is_empty())).await;
            return Ok(news(&live.view.borrow(), seen));
        }
        let record = self.task(task_id).await?;
        if !record.status.is_final() {
            // It is being admitted at this moment.
            tokio::time::sleep(crate::clock::TICK).await;
            return Ok(Vec::new());
        }
        let judged = record.events_judged.unwrap_or(usize::MAX).saturating_sub(seen.events);
        let events = self.events(task_id, seen.events).await?;
        let mut updates = in_order(&record, &events[..judged.min(events.len())], seen);
        if updates.len() < EVENTS_AT_ONCE {
            updates.push(Update::Finished(Box::new(record)));
        }
        Ok(updates)
    }

    pub(super) async fn wait(&self, task_id: &TaskId, time_limit: Duration) -> Result<TaskRecord, Error> {
        let Some(live) = self.live(task_id) else { return self.task(task_id).await };
        let _ = timeout(time_limit.min(LONGEST_WAIT), live.ended()).await;
        Ok(live.record())
    }

    pub(super) async fn find_task(&self, start: String) -> Result<TaskRecord, Error> {
        self.task(&self.in_store(move |store| store.resolve(&start)).await?).await
    }

    /// A verdict from the store is judged again first, so an edited record proves nothing.
    pub(crate) async fn task(&self, task_id: &TaskId) -> Result<TaskRecord, Error> {
        if let Some(live) = self.live(task_id) {
            return Ok(live.record());
        }
        let task_id = task_id.clone();
        self.in_store(move |store| as_it_stands(store, &task_id)).await
    }

    pub(super) async fn list_tasks(self: &Arc<Self>, filter: TaskFilter) -> Result<TaskPage, Error> {
        let core = self.clone();
        self.blocking(move || core.page_of_tasks(&filter)).await
    }

    fn page_of_tasks(&self, filter: &TaskFilter) -> Result<TaskPage, Error> {
        let (limit, text) = (filter.limit.unwrap_or(50).clamp(1, 1000), filter.text.as_deref().map(fold_case));
        // The store does not follow an unfinished task's every change of status.
        let only = filter.statuses.first().copied().filter(|status| filter.statuses.len() == 1 && status.is_final());
        let narrowed = Filter {
            status: only,
            verified: filter.verified,
            only_unfinished: !filter.statuses.is_empty() && !filter.statuses.iter().any(|status| status.is_final()),
            only_pinned: filter.only_pinned,
            tag: filter.tag.clone(),
            device: filter.device.clone(),
            since: filter.since,
        };
        let mut page = Page { limit: limit + 1, before: filter.after.clone() };
        let mut tasks = Vec::<TaskSummary>::new();
        loop {
            let listing = self.store.list(&narrowed, &page)?;
            for row in listing.tasks.iter().filter(|row| text.as_ref().is_none_or(|text| self.mentions(row, text))) {
                let live = self.live(&row.task_id).map(|live| TaskSummary::from(&live.view.borrow().record));
                let is_wanted = |status: Status| filter.statuses.is_empty() || filter.statuses.contains(&status);
                if !is_wanted(live.as_ref().map_or(row.status, |live| live.status)) {
                    continue;
                }
                // The task's files may have changed behind the index.
                let task = live.or_else(|| Some(TaskSummary::from(&self.store.listed(&row.task_id).ok()?)));
                let Some(task) = task.filter(|task| {
                    is_wanted(task.status) && filter.verified.is_none_or(|verified| task.verified == verified)
                }) else {
                    continue;
                };
                if tasks.len() == limit {
                    return Ok(TaskPage { next: tasks.last().map(|last| last.task_id.clone()), tasks });
                }
                tasks.push(task);
            }
            if listing.next.is_none() {
                return Ok(TaskPage { tasks, next: None });
            }
            page.before = listing.next;
        }
    }

    /// Whether each word is somewhere in the row, or in the reason why its task is not verified.
    fn mentions(&self, row: &TaskRow, folded: &str) -> bool {
        let device = row.node.as_ref().zip(row.device_id.as_ref()).map(|(node, id)| format!("{node}/{id}"));
        let optional = device.iter().chain(&row.source).chain(&row.tags).map(String::as_str);
        let fields =
            fold_case(&Vec::from_iter([&row.goal, row.task_id.as_str()].into_iter().chain(optional)).join(" "));
        let reason = std::cell::LazyCell::new(|| {
            let result = (!row.verified).then(|| self.store.load(&row.task_id).ok()?.result).flatten();
            result.map(|result| fold_case(&result.summary)).unwrap_or_default()
        });
        folded.split_whitespace().all(|word| fields.contains(word) || reason.contains(word))
    }

    pub(super) async fn events(&self, task_id: &TaskId, from: usize) -> Result<Vec<Event>, Error> {
        Ok(self.stored_events(task_id).await?.into_iter().skip(from).take(EVENTS_AT_ONCE).collect())
    }

    async fn stored_events(&self, task_id: &TaskId) -> Result<Vec<Event>, Error> {
        let task_id = task_id.clone();
        self.in_store(move |store| store.load(&task_id).and_then(|_| store.events(&task_id))).await
    }

    /// Returns only evidence that the task's own events name, so an id cannot reach another task's evidence.
    pub(super) async fn evidence(&self, task_id: &TaskId, id: &str, offset: u64) -> Result<Chunk, Error> {
        let named = |event: Event| match event.fact {
            Fact::Observed { screen, .. } => Some(("application/json".to_owned(), screen.digest)),
            Fact::Evidence { mime, blob, .. } => Some((mime, blob.digest)),
            Fact::Exchange(exchange) => Some(("application/json".to_owned(), exchange.body?.digest)),
            _ => None,
        };
        let mut evidence = self.stored_events(task_id).await?.into_iter().filter_map(named);
        let Some((mime, digest)) = evidence.find(|(_, digest)| [digest.short(), digest.as_str()].contains(&id)) else {
            return Err(Error::new(Code::InvalidRequest, format!("task {task_id} has no evidence {}", quote(id)))
                .hint("its result lists the ids under `evidence`"));
        };
        let read = move |store: &tapproof_store::Store| {
            let path = store.blob_path(&digest);
            let mut piece = Vec::new();
            let read = std::fs::File::open(&path).and_then(|file| {
                let total = file.metadata()?.len();
                piece.resize(total.saturating_sub(offset).min(CHUNK_BYTES) as usize, 0);
                file.read_exact_at(&mut piece, offset).map(|()| total)
            });
            match read {
                Ok(total) => Ok(Chunk { mime, base64: BASE64.encode(&piece), total, digest }),
                Err(error) if error.kind() == std::io::ErrorKind::NotFound => Err(StoreError::NoSuchBlob(digest)),
                Err(source) => Err(StoreError::Io { path, source }),
            }
        };
        self.in_store(read).await
    }

    pub(crate) async fn cancel(&self, task_id: &TaskId) -> Result<TaskRecord, Error> {
        let Some(live) = self.live(task_id) else { return self.task(task_id).await };
        live.cancel.cancel();
        let marked = self.mark(task_id, Mark::Cancelled).await;
        live.until(|view| !matches!(view.record.status, Status::Queued | Status::AwaitingApproval)).await;
        if self.live(task_id).is_none() {
            // It may have ended, and cleared its files, before the mark was made.
            self.forget_options(task_id);
        } else if let Err(error) = marked {
            let message = format!("the task is being cancelled, but a restart would forget that: {error}");
            return Err(Error { message, ..error });
        }
        Ok(live.record())
    }

    pub(super) fn steer(&self, task_id: &TaskId, turn: Option<Turn>) {
        let Some(live) = self.live(task_id) else { return };
        live.view.send_modify(|view| {
            let is_due = |turn: &Turn| {
                turn.segment == view.segments_stored
                    && view.turn.as_ref().is_none_or(|last| last.segment < turn.segment)
            };
            view.turn = turn.filter(is_due).or(view.turn.take());
            view.steered_at = self.now();
        });
    }

    pub(super) async fn answer_approval(&self, task_id: &TaskId, approve: bool, by: &str) -> Result<TaskRecord, Error> {
        if by.is_empty() || by == POLICY {
            return Err(Error::new(Code::InvalidRequest, "an approval or denial must say who gave it"));
        }
        let Some(live) = self.live(task_id) else { return Err(not_waiting(&self.task(task_id).await?)) };
        if approve {
            self.decide(&live, Ruling::Approved, by, "approved").await?;
        } else {
            self.decide(&live, Ruling::Denied, by, "denied").await?;
            live.ended().await;
        }
        Ok(live.record())
    }

    /// The tasks of one hold share its lease, so the store remembers them for as long as it keeps them.
    pub(super) async fn hold_tasks(&self, task_id: &TaskId) -> Result<Vec<TaskId>, Error> {
        let task_id = task_id.clone();
        let find = move |store: &tapproof_store::Store| match store.load(&task_id)?.placements.first() {
            Some(placement) => store.under_lease(&placement.lease),
            None => Ok(vec![task_id]),
        };
        self.in_store(find).await
    }

    pub(crate) fn status(&self) -> EngineStatus {
        let mut tasks: Vec<Arc<Live>> = self.tasks.lock().values().cloned().collect();
        tasks.sort_by_key(|live| live.order);
        let mut status = EngineStatus { suites: self.suites.unfinished().len(), ..EngineStatus::default() };
        for live in tasks {
            let record = &live.view.borrow().record;
            match record.status {
                Status::Queued => status.queued += 1,
                Status::AwaitingApproval => status.awaiting_approval += 1,
                Status::Running | Status::Verifying => status.running += 1,
                _ => continue,
            }
            if status.queue.len() < QUEUE_SHOWN {
                status.queue.push(record.into());
            }
        }
        for (key, claim) in self.scheduler().claims() {
            let (task_id, session) = (claim.task.clone(), claim.hold.as_ref().map(|hold| hold.session.clone()));
            status.leases.push(Lease { node: key.node.clone(), device_id: key.id.clone(), task_id, session });
        }
        status.remote_nodes = self.channels.borrow().keys().filter(|node| *node != LOCAL_NODE).count();
        status.awaited_nodes = self.scheduler().fleet.awaited().map(str::to_owned).collect();
        status.listening = self.listening.lock().last().map(ToString::to_string);
        status
    }
}

/// The task's stored record, judged again if the task has finished.
pub(super) fn as_it_stands(store: &tapproof_store::Store, task_id: &TaskId) -> Result<TaskRecord, StoreError> {
    match store.checked(task_id) {
        Err(StoreError::Unfinished { .. }) => store.load(task_id),
        checked => checked,
    }
}

/// What a watcher has yet to see, in the order that it happened.
fn news(view: &View, seen: &Seen) -> Vec<Update> {
    let events = in_order(&view.record, view.events.get(seen.events..).unwrap_or_default(), seen);
    let mut updates = Vec::new();
    let is_final = view.record.status.is_final();
    let state = Some(TaskState::from(&view.record)).filter(|state| !is_final && Some(state) != seen.state.as_ref());
    updates.extend(view.upload.clone().filter(|upload| Some(upload) != seen.upload.as_ref()).map(Update::Upload));
    updates.extend(state.map(Update::State));
    let is_all = events.len() < EVENTS_AT_ONCE;
    updates.extend(events);
    if is_final && is_all {
        updates.push(Update::Finished(Box::new(view.record.clone())));
    }
    updates
}

/// The next of the nodes' `unseen` events, with the controller's own among them.
fn in_order(record: &TaskRecord, unseen: &[Event], seen: &Seen) -> Vec<Update> {
    let mut own = record.controller_events.iter().skip(seen.controller_events).peekable();
    let mut events = (seen.events..).zip(unseen).peekable();
    let next = || match own.next_if(|own| events.peek().is_none_or(|(count, _)| own.after <= *count)) {
        Some(own) => Some(Update::ControllerEvent(Box::new(own.clone()))),
        None => events.next().map(|(_, event)| Update::Event(Box::new(event.clone()))),
    };
    std::iter::from_fn(next).take(EVENTS_AT_ONCE).collect()
}

const EVENTS_AT_ONCE: usize = 1000;
const CHUNK_BYTES: u64 = 8 << 20;
const QUEUE_SHOWN: usize = 200;
