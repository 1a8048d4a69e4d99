//! What one green run showed and sent, before its teardown.

use tapproof_client::Client;
use tapproof_plan::traffic::{Exchange, TUNNEL};
use tapproof_protocol::{
    event::Fact,
    task::{EvidenceKind, TaskResult},
};
use tapproof_screen::{Screen, is_write};
use tapproof_types::{error::Error, ids::Digest};

use super::{FinalScreen, suggest::texts_only_in};
use crate::variant::{StepScreen, screen_of, step_screens};

pub(super) struct Seen {
    pub(super) result: TaskResult,
    pub(super) screens: Vec<StepScreen>,
    /// Those that the server took, after the first input.
    pub(super) writes: Vec<Exchange>,
    /// The URLs of the refused writes that the driver put down to an input.
    pub(super) failed_writes: Vec<String>,
    picture: Option<Digest>,
}

impl Seen {
    pub(super) async fn of(client: &Client, result: TaskResult) -> Result<Self, Error> {
        let (mut writes, mut failed_writes, mut picture, mut has_input) = (Vec::new(), Vec::new(), None, false);
        let has_refusal = result.exchanges.iter().any(|exchange| exchange.not_forwarded);
        let is_taken = |own: &Exchange| own.server_status.is_some_and(|status| status < 400) && !own.is_changed();
        for event in client.events(&result.task_id).await? {
            match event.fact {
                Fact::StepStarted { index, .. } => match result.steps.get(index) {
                    Some(step) if step.is_in_teardown() => break,
                    step => has_input |= step.is_some_and(|step| step.action.action.is_input()),
                },
                Fact::Exchange(own) if has_input && is_write(&own.method) && own.method != TUNNEL && is_taken(&own) => {
                    writes.push(*own);
                }
                Fact::Observed { screen, .. } if has_refusal => {
                    let screen = screen_of(client, &result, &screen.digest).await?;
                    failed_writes.extend(screen.failed_writes.into_iter().map(|write| write.request.url));
                }
                Fact::Evidence { kind: EvidenceKind::Screenshot, blob, .. } => picture = Some(blob.digest),
                _ => {}
            }
        }
        Ok(Self { screens: step_screens(client, &result).await?, result, writes, failed_writes, picture })
    }

    pub(super) fn last(&self) -> Option<&Screen> {
        self.screens.last().map(|own| &own.screen)
    }

    pub(super) fn final_screen(&self, other: &Self) -> FinalScreen {
        let mut only_here =
            self.last().zip(other.last()).map(|(own, other)| texts_only_in(own, other)).unwrap_or_default();
        only_here.truncate(MOST_TEXTS);
        FinalScreen { task_id: self.result.task_id.clone(), picture: self.picture.clone(), only_here }
    }
}

const MOST_TEXTS: usize = 5;
