//! Follows a flow, and puts each of its AI commands to the model with the screenshot that was taken just before.

use serde_json::Value;
use tapproof_client::api::{Move, Turn, Update};
use tapproof_plan::flow::Inquiry;
use tapproof_protocol::{
    event::Fact,
    task::{EvidenceKind, TaskRecord},
};
use tapproof_types::{
    error::{Code, Error},
    ids::{Digest, TaskId},
};

use crate::{Planner, pilot::stay_in_touch, prompt, wire::Question};

impl Planner {
    /// Returns when the task has ended. Whoever shows the task follows it separately.
    pub async fn answer_flow(&mut self, task_id: &TaskId) -> Result<TaskRecord, Error> {
        let client = self.client.clone();
        let (mut updates, mut sealed, mut screenshot, mut asked) = (client.watch(task_id), 0, None, None);
        loop {
            let fact = match updates.next().await? {
                Update::Finished(record) => return Ok(*record),
                Update::Event(event) => event.fact,
                Update::ControllerEvent(event) => event.fact,
                Update::State(_) | Update::Upload(_) => continue,
            };
            match fact {
                Fact::Evidence { kind: EvidenceKind::Screenshot, blob, .. } => screenshot = Some(blob.digest),
                Fact::Sealed { .. } => sealed += 1,
                Fact::Asked { segment, inquiry } => asked = Some((segment, inquiry)),
                _ => {}
            }
            if let Some((segment, inquiry)) = asked.take_if(|(segment, _)| *segment == sealed) {
                let answer = tokio::select! {
                    answer = self.answer(task_id, &inquiry, screenshot.take()) => answer,
                    ended = stay_in_touch(&client, task_id) => return ended,
                };
                let next = answer.map_or_else(Move::Abandon, Move::Answer);
                client.steer(task_id, Some(Turn { segment, thoughts: Vec::new(), next })).await?;
            }
        }
    }

    /// The text that was asked for, or why the check holds. An error is why there is none, or why it does not.
    async fn answer(
        &mut self,
        task_id: &TaskId,
        inquiry: &Inquiry,
        screenshot: Option<Digest>,
    ) -> Result<String, Error> {
        let missing = || Error::new(Code::EvidenceUnavailable, "there is no screenshot to show the model");
        let picture = self.client.evidence(task_id, screenshot.ok_or_else(missing)?.as_str()).await?;
        let question =
            || Question { picture: Some((picture.mime.clone(), picture.bytes.clone())), ..prompt::of_flow(inquiry) };
        let read = |answer: &Value| match (answer["yes"].as_bool(), answer["text"].as_str()) {
            (Some(yes), Some(text)) => Ok(yes.then(|| text.to_owned())),
            _ => Err("the reply needs `yes` and `text`".to_owned()),
        };
        let proposal = self.insist("answer", question, read).await?;
        let denied = || Error::new(Code::VerificationFailed, format!("the model says no: {}", proposal.reason));
        proposal.proposed.clone().ok_or_else(denied)
    }
}
