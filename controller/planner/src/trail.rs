//! Follows a task's events from one turn of its planner to the next.

use std::sync::Arc;

use tapproof_engine::{
    api::Update,
    client::{self, Client},
};
use tapproof_judge::{Look, Standing, Watch, Witness};
use tapproof_model::{
    error::{Code, Error},
    event::{Event, Fact},
    ids::TaskId,
    plan::Plan,
    screen::Screen,
    task::{StepStatus, TaskRecord},
};

use crate::{Operator, scene::Scene};

pub(crate) struct Trail {
    client: Client,
    task_id: TaskId,
    updates: client::Watch,
    plan: Arc<Plan>,
    /// The judge's own view, only to tell the model how the criteria stand.
    witness: Option<Witness>,
    look: Option<Look>,
    waiting_for: Option<String>,
}

pub(crate) enum Reached {
    Turn(Pause),
    End(Box<TaskRecord>),
}

/// The task is waiting for its planner.
pub(crate) struct Pause {
    pub segment: u32,
    pub scene: Scene,
    /// Why the last step was not done, if it was not.
    pub skipped: Option<String>,
    /// Why the criteria do not hold now, if they do not.
    pub unmet: Option<String>,
}

impl Trail {
    pub(crate) fn new(client: &Client, record: &TaskRecord) -> Self {
        let (task_id, plan) = (record.task_id.clone(), Arc::new(record.spec.clone()));
        let updates = client.watch(&task_id);
        Self { client: client.clone(), task_id, updates, plan, witness: None, look: None, waiting_for: None }
    }

    pub(crate) async fn advance(&mut self, operator: &dyn Operator) -> Result<Reached, Error> {
        let (mut goes_on, mut skipped) = (true, None);
        loop {
            let event = match self.updates.next().await? {
                Update::Finished(record) => return Ok(Reached::End(record)),
                Update::State(state) if state.waiting_for != self.waiting_for => {
                    self.waiting_for = state.waiting_for;
                    self.waiting_for.iter().for_each(|what| operator.tell(&format!("waiting for {what}")));
                    continue;
                }
                Update::State(_) | Update::Upload(_) => continue,
                Update::Event(event) => event,
            };
            self.witness(&event).await?;
            match event.fact {
                Fact::SegmentStarted { device, .. } if event.segment == 0 => {
                    operator.tell(&format!("on {} ({}), task {:.8}", device.id, device.name, self.task_id));
                }
                Fact::Progress { message } => operator.tell(&message),
                Fact::StepFinished { index, status, message, .. } => {
                    self.plan.steps.get(index).iter().for_each(|step| operator.tell(&format!("{} {step}", index + 1)));
                    skipped = (status == StepStatus::Skipped).then_some(message);
                }
                Fact::Verifying {} | Fact::SegmentFinished { stop: Some(_) } => goes_on = false,
                Fact::Sealed { .. } if goes_on => return self.pause(event.segment + 1, skipped).map(Reached::Turn),
                _ => {}
            }
        }
    }

    async fn witness(&mut self, event: &Event) -> Result<(), Error> {
        if let Fact::SegmentStarted { device, .. } = &event.fact {
            self.witness.get_or_insert_with(|| Witness::new(self.plan.clone(), None, device.platform));
        }
        let Some(witness) = &mut self.witness else { return Ok(()) };
        let Fact::Observed { look: number, requested_ms, screen: blob } = &event.fact else {
            witness.hear(event.at_ms, &event.fact);
            return Ok(());
        };
        let screen = match self.look.take().filter(|look| look.digest == blob.digest) {
            Some(same) => same.screen,
            None => kept_screen(&self.client, &self.task_id, blob.digest.as_str()).await?,
        };
        let (number, requested_ms, digest) = (*number, *requested_ms, blob.digest.clone());
        witness.see(self.look.insert(Look { number, requested_ms, at_ms: event.at_ms, screen, digest }));
        Ok(())
    }

    fn pause(&self, segment: u32, skipped: Option<String>) -> Result<Pause, Error> {
        let (Some(witness), Some(look)) = (&self.witness, &self.look) else {
            return Err(Error::new(Code::EvidenceUnavailable, "the node kept no screen to plan from"));
        };
        let criteria = witness.fill(&self.plan.success_criteria);
        let mut watch =
            Watch::new(criteria.map_err(|error| Error::new(Code::InvalidRequest, error.to_string()))?, witness);
        watch.see(witness, look);
        let unmet = watch.why_unmet(witness).filter(|_| watch.standing() == Standing::Unmet);
        // Another app's screen is none of the model's business; its name is enough to find the way back.
        let is_foreign = look.screen.app.as_ref().is_some_and(|app| !witness.may_visit(&app.app_id));
        let screen = if is_foreign && !look.screen.permission_prompt {
            Arc::new(Screen { elements: Vec::new(), toasts: Vec::new(), ..(*look.screen).clone() })
        } else {
            look.screen.clone()
        };
        Ok(Pause { segment, scene: Scene::new(screen, Some(look.digest.short().to_owned())), skipped, unmet })
    }
}

pub(crate) async fn kept_screen(client: &Client, task_id: &TaskId, id: &str) -> Result<Arc<Screen>, Error> {
    let screen = serde_json::from_slice::<Screen>(&client.evidence(task_id, id).await?.bytes);
    let unreadable = |error| Error::new(Code::EvidenceUnavailable, format!("the screen {id} cannot be read: {error}"));
    Ok(Arc::new(screen.map_err(unreadable)?.sanitized()))
}
