//! The caller's part of a run: it takes the workspace, reads the files and the secrets, and hands the daemon a suite.

use std::time::Duration;

use serde::Deserialize;
use serde_json::json;
use tapproof_client::{
    Client,
    suite::{NewSuite, SuiteKind, SuiteOrder, Terms},
};
use tapproof_config::Home;
use tapproof_loader::files::LocalFiles;
use tapproof_plan::{Plan, secret::Secrets};
use tapproof_types::{error::Error, ids::SuiteId};

use super::{Order, draft::Draft, private};
use crate::{case::Extraction, ledger::Runs, workspace::Workspace};

/// Who runs it, and with which options.
pub struct Caller {
    /// With `no_wait`, a device that someone else has fails the run. `approved` must never come from a tool's argument.
    pub terms: Terms,
    pub settings: LaneSettings,
    pub files: LocalFiles,
    pub secrets: SecretsOf,
}

/// Finds the secrets that a plan uses.
pub type SecretsOf = Box<dyn Fn(&Plan) -> Result<Secrets, Error> + Send + Sync>;

/// The `[lanes]` section of the settings.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LaneSettings {
    #[serde(with = "humantime_serde")]
    pub(super) stable: Duration,
    #[serde(with = "humantime_serde")]
    pub(super) hold: Duration,
    pub(super) max_lanes: usize,
}

impl Order {
    /// Starts the run, whose id is its suite's. With a `file`, only its cases run, and they replace those that it gave
    /// the workspace before.
    pub async fn start(
        mut self,
        client: &Client,
        home: &Home,
        workspace: &Workspace,
        file: Option<Extraction>,
        caller: &Caller,
    ) -> Result<(SuiteId, Secrets), Error> {
        self.find_lanes(client, caller).await?;
        let (title, terms) = (format!("the cases of {}", workspace.name()), caller.terms.clone());
        let mut suite = NewSuite::new(SuiteOrder { title, kind: SuiteKind::Cases, terms, ..SuiteOrder::default() });
        let suite_id = suite.suite_id.clone();
        let _lock = workspace.lock(&format!("run {suite_id}"))?;
        let mut cases = file.as_ref().map_or_else(|| workspace.cases(), |file| workspace.import(file))?;
        private::hide_in_names(&mut cases);
        let (mut draft, secrets) = Draft::new(self, cases, workspace, caller)?;
        draft.warnings.extend(file.iter().flat_map(Extraction::warning));
        suite.builds = draft.plans().flat_map(|plan| caller.files.builds_of(&plan)).collect();
        suite.secrets = secrets;
        suite.secrets.take_url_passwords_in(&mut draft.lane_plans);
        (suite.order.input, suite.order.terms.session) = (json!(draft), Some(draft.session(&suite_id)));
        let secrets = client.start_suite(&home.suites(), suite).await?;
        // The daemon writes it too, or says why it cannot. This lets the caller read the run at once.
        let _ = Runs::of(home).create(&draft.ledger(&suite_id));
        Ok((suite_id, secrets))
    }
}

impl Extraction {
    /// A line that was not understood is a case that nobody runs.
    pub(super) fn warning(&self) -> Option<String> {
        let lines: Vec<String> = self.skipped.iter().take(20).map(|skipped| skipped.line.to_string()).collect();
        let more = if self.skipped.len() > lines.len() { ", ..." } else { "" };
        (!lines.is_empty())
            .then(|| format!("lines that gave no case: {}{more}; `tapproof cases extract` says why", lines.join(", ")))
    }
}
