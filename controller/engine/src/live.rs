//! An unfinished task as it stands in memory: what its run and its recorder publish, and its watchers read.

use jiff::Timestamp;
use tapproof_client::api::{Turn, Upload};
use tapproof_protocol::{event::Event, task::TaskRecord};
use tapproof_types::error::Error;
use tokio::sync::{Mutex, watch};
use tokio_util::sync::CancellationToken;

use crate::{builds::Builds, clock::Moment, engine::Core};

pub(crate) struct Live {
    /// The task's position among all tasks, in order of submission.
    pub(crate) order: u64,
    pub(crate) view: watch::Sender<View>,
    pub(crate) cancel: CancellationToken,
    pub(crate) builds: Builds,
    /// Locked while the task's files change, so that no event slips in between reaching a verdict and saving it.
    pub(crate) writing: Mutex<()>,
}

pub(crate) struct View {
    pub(crate) record: TaskRecord,
    /// The events that are in the store, each with its blob.
    pub(crate) events: Vec<Event>,
    /// Whether `events` has been read from the store yet.
    pub(crate) is_loaded: bool,
    pub(crate) upload: Option<Upload>,
    /// How many segments their nodes have said are over. Their evidence may still be on its way.
    pub(crate) segments_ended: u32,
    /// How many segments are stored up to their seal.
    pub(crate) segments_stored: u32,
    /// Why no more of the task's evidence can be stored.
    pub(crate) fault: Option<Error>,
    /// The planner's latest move, and when the planner was last heard from.
    pub(crate) turn: Option<Turn>,
    pub(crate) steered_at: Moment,
}

impl Live {
    pub(crate) fn new(order: u64, record: TaskRecord, builds: Builds) -> Self {
        let view = View {
            record,
            events: Vec::new(),
            is_loaded: false,
            upload: None,
            segments_ended: 0,
            segments_stored: 0,
            fault: None,
            turn: None,
            steered_at: Moment::ZERO,
        };
        let (cancel, writing) = (CancellationToken::new(), Mutex::default());
        Self { order, view: watch::Sender::new(view), cancel, builds, writing }
    }

    pub(crate) fn record(&self) -> TaskRecord {
        self.view.borrow().record.clone()
    }

    /// Waits until `is_so` is true of the task.
    pub(crate) async fn until(&self, is_so: impl FnMut(&View) -> bool) {
        // The sender is ours, so the wait cannot fail.
        let _ = self.view.subscribe().wait_for(is_so).await;
    }

    pub(crate) async fn ended(&self) {
        self.until(|view| view.record.status.is_final()).await;
    }

    /// Tells watchers what the task is waiting for. This is not worth a write to the disk.
    pub(crate) fn waits_for(&self, what: String) {
        self.view.send_if_modified(|view| view.record.waiting_for.replace(what.clone()) != Some(what));
    }

    /// Saves a changed record, and shows it only then. The caller holds `writing`.
    pub(crate) async fn save(&self, core: &Core, mut record: TaskRecord) -> Result<(), Error> {
        record.updated_at = Timestamp::now();
        let record = core.in_store(move |store| store.save(&record).map(|()| record)).await?;
        self.view.send_modify(|view| view.record = record);
        Ok(())
    }

    pub(crate) async fn change(&self, core: &Core, change: impl FnOnce(&mut TaskRecord)) -> Result<(), Error> {
        let _writing = self.writing.lock().await;
        let mut record = self.record();
        change(&mut record);
        self.save(core, record).await
    }
}
