//! Follows a task's events from one turn of its planner to the next.

use std::sync::Arc;

use tapproof_client::{Client, api::Update};
use tapproof_judge::{History, ScreenRead, Standing, Watch};
use tapproof_plan::{
    Plan,
    cursor::{Cursor, Next},
};
use tapproof_protocol::{
    event::Fact,
    task::{StepStatus, TaskRecord},
};
use tapproof_screen::Screen;
use tapproof_types::{
    error::{Code, Error},
    ids::TaskId,
};

use crate::{Operator, numbered::NumberedScreen};

pub(crate) struct Trail {
    client: Client,
    task_id: TaskId,
    updates: tapproof_client::Watch,
    plan: Arc<Plan>,
    cursor: Cursor,
    /// How many have been sealed.
    segments: u32,
    /// The judge's own view, only to tell the model how the criteria stand.
    history: Option<History>,
    read: Option<ScreenRead>,
    waiting_for: Option<String>,
}

pub(crate) enum Reached {
    Turn(Pause),
    End(Box<TaskRecord>),
}

/// The task is waiting for its planner.
pub(crate) struct Pause {
    pub segment: u32,
    /// The one that the next step will have in the result.
    pub index: usize,
    pub screen: NumberedScreen,
    /// Why the last step was not done, if it was not.
    pub skipped: Option<String>,
    /// Why the criteria do not hold now, if they do not.
    pub unmet: Option<String>,
}

impl Trail {
    pub(crate) fn new(client: &Client, record: &TaskRecord) -> Self {
        let (task_id, plan) = (record.task_id.clone(), Arc::new(record.spec.clone()));
        let (updates, cursor) = (client.watch(&task_id), Cursor::new(plan.clone(), &task_id));
        Self {
            client: client.clone(),
            task_id,
            updates,
            plan,
            cursor,
            segments: 0,
            history: None,
            read: None,
            waiting_for: None,
        }
    }

    pub(crate) async fn advance(&mut self, operator: &dyn Operator) -> Result<Reached, Error> {
        let mut skipped = None;
        loop {
            let update = self.updates.next().await?;
            let (at_ms, fact) = match &update {
                Update::Finished(record) => return Ok(Reached::End(record.clone())),
                Update::State(state) if state.waiting_for != self.waiting_for => {
                    self.waiting_for.clone_from(&state.waiting_for);
                    self.waiting_for.iter().for_each(|what| operator.tell(&format!("waiting for {what}")));
                    continue;
                }
                Update::State(_) | Update::Upload(_) => continue,
                Update::Event(event) => (event.at_ms, &event.fact),
                Update::ControllerEvent(event) => (event.at_ms, &event.fact),
            };
            match fact {
                Fact::SegmentStarted { device, .. } if self.segments == 0 => {
                    operator.tell(&format!("on {} ({}), task {:.8}", device.id, device.name, self.task_id));
                }
                Fact::Progress { message } => operator.tell(message),
                Fact::StepFinished { status, message, .. } => {
                    let given = self.cursor.current().filter(|(_, run)| !run.is_move);
                    given.iter().for_each(|(_, run)| operator.tell(&format!("{} {}", run.path, run.step)));
                    skipped = (*status == StepStatus::Skipped).then(|| message.clone());
                }
                Fact::Sealed { .. } => self.segments += 1,
                _ => {}
            }
            // The controller ends a task whose node goes against the plan.
            if fact.steer(&mut self.cursor).is_err() {
                self.cursor.fail();
            }
            self.hear(at_ms, fact).await?;
            let is_controllers_step = matches!(update, Update::ControllerEvent(_)) && self.cursor.current().is_none();
            if (is_controllers_step || matches!(fact, Fact::Sealed { .. })) && self.cursor.next() == Next::Move {
                return self.pause(skipped).map(Reached::Turn);
            }
        }
    }

    async fn hear(&mut self, at_ms: u64, fact: &Fact) -> Result<(), Error> {
        if let Fact::SegmentStarted { device, .. } = fact {
            self.history.get_or_insert_with(|| History::new(self.plan.clone(), None, device.platform));
        }
        let Some(history) = &mut self.history else { return Ok(()) };
        history.values = self.cursor.values().clone();
        let Fact::Observed { number, requested_ms, screen: blob } = fact else {
            history.hear(at_ms, fact);
            return Ok(());
        };
        let screen = match self.read.take().filter(|read| read.digest == blob.digest) {
            Some(same) => same.screen,
            None => kept_screen(&self.client, &self.task_id, blob.digest.as_str()).await?,
        };
        let (number, requested_ms, digest) = (*number, *requested_ms, blob.digest.clone());
        history.see(self.read.insert(ScreenRead { number, requested_ms, at_ms, screen, digest }));
        Ok(())
    }

    fn pause(&self, skipped: Option<String>) -> Result<Pause, Error> {
        let (Some(history), Some(read)) = (&self.history, &self.read) else {
            return Err(Error::new(Code::EvidenceUnavailable, "the node kept no screen to plan from"));
        };
        // Criteria with code are worked out only when the wait for them begins.
        let criteria = history.fill(&self.plan.success_criteria).ok().filter(|_| self.plan.scope.is_none());
        let unmet = criteria.and_then(|criteria| {
            let mut watch = Watch::new(criteria, history);
            watch.see(history, read);
            watch.why_unmet(history).filter(|_| watch.standing() == Standing::Unmet)
        });
        // Another app's screen is none of the model's business; its name is enough to find the way back.
        let is_foreign = read.screen.app.as_ref().is_some_and(|app| !history.may_visit(&app.app_id));
        let screen = if is_foreign && !read.screen.permission_prompt {
            Arc::new(Screen { elements: Vec::new(), toasts: Vec::new(), ..(*read.screen).clone() })
        } else {
            read.screen.clone()
        };
        let screen = NumberedScreen::new(screen, Some(read.digest.short().to_owned()));
        Ok(Pause { segment: self.segments, index: self.cursor.runs().len(), screen, skipped, unmet })
    }
}

pub(crate) async fn kept_screen(client: &Client, task_id: &TaskId, id: &str) -> Result<Arc<Screen>, Error> {
    let screen = serde_json::from_slice::<Screen>(&client.evidence(task_id, id).await?.bytes);
    let unreadable = |error| Error::new(Code::EvidenceUnavailable, format!("the screen {id} cannot be read: {error}"));
    Ok(Arc::new(screen.map_err(unreadable)?.sanitized()))
}
