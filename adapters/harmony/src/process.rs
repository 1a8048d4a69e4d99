//! The app's process, for a phone whose fault log cannot be read. An app that keeps its process has not crashed.

use tapproof_model::ids::AppId;

use crate::{apps::pidof, phone::Said};

#[derive(Default)]
pub(crate) struct Process {
    app: Option<AppId>,
    /// As last seen.
    pids: Vec<u32>,
    /// One of the task's apps ended by itself, and the fault log has not said why.
    pub has_ended: bool,
}

impl Process {
    pub(crate) fn app(&self) -> Option<&AppId> {
        self.app.as_ref()
    }

    /// For when a step has started or stopped a process on purpose.
    pub(crate) fn watch(&mut self, app: Option<AppId>) {
        (self.app, self.pids) = (app, Vec::new());
    }

    /// A command whose answer goes to [`note`](Self::note).
    pub(crate) fn find(&self) -> String {
        self.app.as_ref().map_or(":".to_owned(), pidof)
    }

    pub(crate) fn note(&mut self, found: &Said) {
        let now: Vec<u32> = found.text().split_whitespace().filter_map(|pid| pid.parse().ok()).collect();
        self.has_ended |= self.pids.iter().any(|pid| !now.contains(pid));
        self.pids = now;
    }
}
