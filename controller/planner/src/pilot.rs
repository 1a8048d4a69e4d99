//! The loop: look at what the last step led to, ask the model, and hand the task its next move.
//!
//! A step is sent once. Whatever stops the task (policy, a crash, an action whose outcome nobody knows) stops it in the
//! engine, and then no turn comes.

use std::time::Duration;

use tapproof_client::{
    Client,
    api::{Move, Turn},
};
use tapproof_plan::{DeviceRequest, Plan, Step};
use tapproof_protocol::{planning::Thought, task::TaskRecord};
use tapproof_types::{
    error::{Code, Error},
    ids::TaskId,
};

use crate::{
    Consent, Planner,
    choice::{Choice, Repertoire},
    history::History,
    numbered::NumberedScreen,
    prompt,
    trail::{Pause, Reached, Trail},
};

struct Pilot<'a> {
    planner: &'a mut Planner,
    task_id: TaskId,
    /// As it was submitted.
    plan: &'a Plan,
    repertoire: Option<Repertoire>,
    history: History,
    chosen: usize,
    /// The step that is running, and the screen that it was chosen on.
    under_way: Option<(Step, NumberedScreen)>,
}

/// Why a reply was not followed.
struct Refusal {
    why: String,
    /// What happens if this is the last mistake that is tolerated. `None` if it was not a mistake.
    last_resort: Option<Move>,
}

impl Planner {
    /// Takes a task that [`Self::start`] has just made to its end.
    pub async fn steer(&mut self, started: &TaskRecord) -> Result<TaskRecord, Error> {
        let (client, operator, task_id) = (self.client.clone(), self.operator.clone(), &started.task_id);
        let mut trail = Trail::new(&client, started);
        let mut pilot = Pilot {
            planner: self,
            task_id: task_id.clone(),
            plan: &started.spec,
            repertoire: None,
            history: History::default(),
            chosen: 0,
            under_way: None,
        };
        loop {
            let pause = match trail.advance(&*operator).await {
                Ok(Reached::End(record)) => return Ok(*record),
                Ok(Reached::Turn(pause)) => pause,
                Err(error) => {
                    // If the daemon cannot be told, it frees the device when it has missed its planner.
                    let _ = client.cancel(task_id).await;
                    return Err(error);
                }
            };
            let next = tokio::select! {
                next = pilot.decide(&pause) => next.unwrap_or_else(Move::Abandon),
                ended = stay_in_touch(&client, task_id) => return ended,
            };
            let thoughts = std::mem::take(&mut pilot.planner.thoughts);
            client.steer(task_id, Some(Turn { segment: pause.segment, thoughts, next })).await?;
        }
    }
}

impl Pilot<'_> {
    async fn decide(&mut self, pause: &Pause) -> Result<Move, Error> {
        self.check_effect(pause)?;
        let repertoire = match self.repertoire.take() {
            Some(known) => known,
            None => self.ask_device().await?,
        };
        let next = self.ask_until_usable(pause, &repertoire).await;
        self.repertoire = Some(repertoire);
        next
    }

    fn check_effect(&mut self, pause: &Pause) -> Result<(), Error> {
        let Some((step, from)) = self.under_way.take() else { return Ok(()) };
        let Some(why) = &pause.skipped else {
            let effect = self.history.note_step(step, from, &pause.screen);
            self.planner.operator.tell(&format!("  {effect}"));
            return Ok(());
        };
        self.planner.operator.tell(&format!("  not done: {why}"));
        self.history.note_mistake(&step.to_string(), why);
        if self.is_hopeless() { Err(self.planner.hopeless(Code::VerificationFailed, why)) } else { Ok(()) }
    }

    async fn ask_device(&self) -> Result<Repertoire, Error> {
        let record = self.planner.client.task(self.task_id.as_str()).await?;
        let device_id = record.placements.first().map(|own| format!("{}/{}", own.node, own.device.id));
        self.planner.repertoire(DeviceRequest { device_id, ..DeviceRequest::default() }).await
    }

    async fn ask_until_usable(&mut self, pause: &Pause, repertoire: &Repertoire) -> Result<Move, Error> {
        let screen = pause.screen.listing(self.planner.settings.screen_bytes);
        loop {
            let question =
                prompt::next_step(self.plan, repertoire, &self.history.account(), pause.unmet.as_deref(), &screen);
            let (answer, thought) = self.planner.model.ask(question).await?;
            let mut thought = Thought { observation: pause.screen.observation.clone(), ..thought };
            let named = answer.as_ref().ok().and_then(|answer| answer["action"].as_str());
            thought.choice = named.unwrap_or_default().chars().take(LONGEST_NAME).collect();
            let outcome = match answer.and_then(|answer| repertoire.read(&answer, &pause.screen)) {
                Ok(choice) => self.weigh(choice, &mut thought, pause).await,
                Err(why) => Err(self.mistake(Code::ModelUnavailable, why)),
            };
            thought.refused = outcome.as_ref().err().map(|refusal| refusal.why.clone());
            let choice = thought.choice.clone();
            self.planner.thoughts.push(thought);
            let Refusal { why, last_resort } = match outcome {
                Ok(next) => return Ok(next),
                Err(refusal) => refusal,
            };
            self.planner.operator.tell(&format!("  not followed: {why}"));
            let Some(last_resort) = last_resort else {
                self.history.note_refusal(&choice, &why);
                continue;
            };
            self.history.note_mistake(&choice, &why);
            if self.is_hopeless() {
                return Ok(last_resort);
            }
        }
    }

    async fn weigh(&mut self, choice: Choice, thought: &mut Thought, pause: &Pause) -> Result<Move, Refusal> {
        let (number, name) = match &choice {
            Choice::Step(step) => (format!("{} ", self.plan.steps.len() + self.chosen + 1), step.to_string()),
            Choice::Done => (String::new(), "done".to_owned()),
            Choice::GiveUp => (String::new(), "give_up".to_owned()),
        };
        self.planner.operator.tell(&format!("{number}{name}: {}", thought.reason));
        thought.choice = name;
        let step = match (choice, &pause.unmet) {
            (Choice::Step(step), _) => step,
            (Choice::Done, None) => return Ok(Move::Conclude),
            // A model that insists gets the judge's answer.
            (Choice::Done, Some(why)) => {
                return Err(Refusal {
                    why: format!("the criteria do not hold: {why}"),
                    last_resort: Some(Move::Conclude),
                });
            }
            (Choice::GiveUp, _) => {
                let message = format!("the model gave up: {}", thought.reason);
                return Ok(Move::Abandon(Error::new(Code::VerificationFailed, message)));
            }
        };
        if let Some(why) = self.history.objection(&step, &pause.screen) {
            return Err(self.mistake(Code::VerificationFailed, why));
        }
        if self.chosen >= self.planner.settings.max_steps {
            let error = Error::new(Code::Timeout, format!("the model has used up its {} steps", self.chosen));
            return Ok(Move::Abandon(error.hint("raise --max-steps or `planner.max_steps`")));
        }
        let (operator, asked) = (self.planner.operator.clone(), step.clone());
        match tokio::task::spawn_blocking(move || operator.consent(&asked)).await.unwrap_or(Consent::Quit) {
            Consent::Yes => {}
            Consent::No => return Err(Refusal { why: "the operator said no".to_owned(), last_resort: None }),
            Consent::Quit => return Ok(Move::Abandon(Error::new(Code::Cancelled, "the operator ended the task"))),
        }
        (thought.step, self.under_way) = (Some(pause.index), Some(((*step).clone(), pause.screen.clone())));
        self.chosen += 1;
        Ok(Move::Step(step))
    }

    fn mistake(&self, code: Code, why: String) -> Refusal {
        Refusal { last_resort: Some(Move::Abandon(self.planner.hopeless(code, &why))), why }
    }

    fn is_hopeless(&self) -> bool {
        self.history.mistakes >= self.planner.settings.max_mistakes
    }
}

/// Tells the daemon that the planner is alive while it thinks. Returns if the task ends meanwhile, as by a cancel.
pub(crate) async fn stay_in_touch(client: &Client, task_id: &TaskId) -> Result<TaskRecord, Error> {
    loop {
        let record = client.wait(task_id, Some(HEARTBEAT)).await?;
        if record.status.is_final() {
            return Ok(record);
        }
        client.steer(task_id, None).await?;
    }
}

/// The length limit for the name of an action, which may not exist.
const LONGEST_NAME: usize = 40;
const HEARTBEAT: Duration = Duration::from_secs(1);
