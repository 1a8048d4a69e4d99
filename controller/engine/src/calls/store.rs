//! Calls that the evidence store answers, since only the daemon has it open: reports, bundles and upkeep.

use std::sync::Arc;

use tapproof_client::{
    api::TaskSummary,
    socket::{Answer, StoreCall},
};

use tapproof_store::{
    bundle::{self, Signer},
    diff::diff,
    flaky::histories,
    report::{self, view},
};
use tapproof_types::error::{Code, Error};

use super::tasks::as_it_stands;
use crate::engine::Core;

impl Core {
    pub(super) async fn answer_from_store(self: &Arc<Self>, call: StoreCall) -> Answer {
        let core = self.clone();
        self.blocking(move || core.ask_store(call)).await
    }

    fn ask_store(&self, call: StoreCall) -> Answer {
        let store = &self.store;
        match call {
            StoreCall::Html { lines, reply } => reply.with(store.hand_over(report::html(store, &lines).as_bytes())?),
            StoreCall::TaskView { task, reply } => {
                let task_id = store.resolve(&task)?;
                let record =
                    self.live(&task_id).map_or_else(|| as_it_stands(store, &task_id), |own| Ok(own.record()))?;
                reply.with(view::task(store, &record)?)
            }
            StoreCall::SuiteView { lines, reply } => {
                let card = |line| (line, view::stored_card(store, line).0);
                reply.with(view::suite(lines.iter().map(card).collect(), &[]))
            }
            StoreCall::Export { task, output, reply } => {
                let keyring = self.network.keyring();
                let key = keyring.public_key().parse().map_err(|why: String| Error::new(Code::Internal, why))?;
                let signer = Signer { key, sign: &|message| keyring.sign(message) };
                reply.with(bundle::export(store, &store.resolve(&task)?, &signer, &output)?)
            }
            StoreCall::Diff { first, second, reply } => {
                reply.with(diff(store, &store.resolve(&first)?, &store.resolve(&second)?)?)
            }
            StoreCall::Pin { task, pinned, reply } => {
                let task_id = store.resolve(&task)?;
                store.pin(&task_id, pinned)?;
                reply.with(TaskSummary::from(&store.listed(&task_id)?))
            }
            StoreCall::Gc { retention, reply } => {
                let collected = store.gc(&retention, &self.suites.unfinished())?;
                if !retention.dry_run {
                    self.remove_empty_suites()?;
                }
                reply.with(collected)
            }
            StoreCall::Histories { question, reply } => reply.with(histories(store, &question)?),
            StoreCall::Check { reply } => reply.with(store.check()?),
        }
    }
}
