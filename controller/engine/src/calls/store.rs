//! Calls that the evidence store answers, since only the daemon has it open: reports, bundles and upkeep.

use std::sync::Arc;

use tapproof_evidence::{
    Store, StoreError,
    bundle::{self, Signer},
    diff::diff,
    report::{self, Entry, view},
};
use tapproof_model::{
    error::{Code, Error},
    task::TaskRecord,
};

use super::{json, tasks::as_it_stands};
use crate::{
    api::TaskSummary,
    engine::Core,
    socket::{Answer, Attempt, StoreCall},
};

impl Core {
    pub(super) async fn answer_from_store(self: &Arc<Self>, call: StoreCall) -> Answer {
        let core = self.clone();
        self.blocking(move || core.ask_store(call)).await
    }

    fn ask_store(&self, call: StoreCall) -> Answer {
        let store = &self.store;
        match call {
            StoreCall::Html { entries } => {
                let entry = |(last, earlier): (Attempt, Vec<Attempt>)| {
                    let earlier = earlier.into_iter().map(|own| own.record(store)).collect::<Result<_, _>>()?;
                    Ok(Entry { record: last.record(store)?, earlier })
                };
                let entries = entries.into_iter().map(entry).collect::<Result<Vec<_>, StoreError>>()?;
                json(store.hand_over(report::html(store, &entries)?.as_bytes())?)
            }
            StoreCall::TaskView { task } => {
                let task_id = store.resolve(&task)?;
                let record =
                    self.live(&task_id).map_or_else(|| as_it_stands(store, &task_id), |own| Ok(own.record()))?;
                json(view::task(store, &record)?)
            }
            StoreCall::SuiteView { task_ids } => {
                // One that is gone or damaged does not hide the others. Its own page says what is wrong.
                let records = task_ids.iter().filter_map(|task_id| store.checked(task_id).ok());
                json(view::suite(store, &records.map(Entry::from).collect::<Vec<_>>()))
            }
            StoreCall::Export { task, output } => {
                let keyring = self.network.keyring();
                let key = keyring.public_key().parse().map_err(|why: String| Error::new(Code::Internal, why))?;
                let signer = Signer { key, sign: &|message| keyring.sign(message) };
                json(bundle::export(store, &store.resolve(&task)?, &signer, &output)?)
            }
            StoreCall::Diff { first, second } => json(diff(store, &store.resolve(&first)?, &store.resolve(&second)?)?),
            StoreCall::Pin { task, pinned } => {
                let task_id = store.resolve(&task)?;
                store.pin(&task_id, pinned)?;
                json(TaskSummary::from(&store.listed(&task_id)?))
            }
            StoreCall::Gc(retention) => json(store.gc(&retention)?),
            StoreCall::Check => json(store.check()?),
        }
    }
}

impl Attempt {
    fn record(self, store: &Store) -> Result<TaskRecord, StoreError> {
        match self {
            Self::Stored(task_id) => store.checked(&task_id),
            Self::Lost(record) => Ok(TaskRecord { result: None, ..*record }),
        }
    }
}
