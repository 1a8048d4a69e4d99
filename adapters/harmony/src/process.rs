//! The app's process. The fault log comes late, or cannot be read at all, but an app that keeps its process has not
//! crashed.

use tapproof_types::ids::AppId;

use crate::phone::Said;

#[derive(Default)]
pub(crate) struct Process {
    app: Option<AppId>,
    /// As last seen; `None` before the first look.
    pids: Option<Vec<u32>>,
    /// A step has ended the app, and these may take a moment to go. `None` until the next look tells which they are.
    dying: Option<Vec<u32>>,
}

impl Process {
    pub(crate) fn of(app: Option<AppId>) -> Self {
        Self { app, pids: None, dying: Some(Vec::new()) }
    }

    pub(crate) fn app(&self) -> Option<&AppId> {
        self.app.as_ref()
    }

    pub(crate) fn is_unseen(&self) -> bool {
        self.app.is_some() && self.pids.is_none()
    }

    pub(crate) fn expect_end(&mut self) {
        (self.pids, self.dying) = (Some(Vec::new()), None);
    }

    /// A command whose answer goes to [`note`](Self::note).
    pub(crate) fn find(&self) -> String {
        self.app.as_ref().map_or(":".to_owned(), pidof)
    }

    /// Whether a process has ended by itself since the last look.
    pub(crate) fn note(&mut self, found: &Said) -> bool {
        let mut now = pids(found);
        let dying = self.dying.get_or_insert_with(|| now.clone());
        now.retain(|pid| !dying.contains(pid));
        let has_ended = self.pids.iter().flatten().any(|pid| !now.contains(pid));
        self.pids = Some(now);
        has_ended
    }
}

pub(crate) fn pidof(app: &AppId) -> String {
    format!("pidof {}", tapproof_driver::shell::quote(app.as_str()))
}

/// The answer to [`pidof`].
pub(crate) fn pids(found: &Said) -> Vec<u32> {
    found.text().split_whitespace().filter_map(|pid| pid.parse().ok()).collect()
}
