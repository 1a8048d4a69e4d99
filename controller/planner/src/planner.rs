//! A planner from its set-up to the start of its task: everything that comes before a device is touched.

use std::{path::Path, sync::Arc};

use serde::Serialize;
use serde_json::{Value, json};
use tapproof_client::{
    Client,
    api::{Extras, Session, Submission},
};
use tapproof_plan::{Action, Criterion, DeviceRequest, Plan, Step, secret::Secrets, template};
use tapproof_protocol::{
    planning::{CriteriaSource, Planning, Thought},
    task::TaskRecord,
};
use tapproof_screen::mask::Masker;
use tapproof_types::error::{Code, Error};

use crate::{
    Offer, PlannerSettings,
    choice::{self, Choice, Repertoire},
    dotenv,
    endpoint::Endpoint,
    model::Model,
    numbered::NumberedScreen,
    prompt,
    wire::Question,
};

pub struct Planner {
    pub(crate) client: Client,
    pub(crate) settings: PlannerSettings,
    pub(crate) model: Model,
    pub(crate) operator: Arc<dyn Operator>,
    pub(crate) secrets: Secrets,
    offers: Vec<Offer>,
    /// The replies that no task has been told of yet.
    pub(crate) thoughts: Vec<Thought>,
}

/// Whoever is watching.
pub trait Operator: Send + Sync {
    /// One line of news. It may hold a screen's or a model's text, as they gave it.
    fn tell(&self, news: &str);

    /// Asked before each step that the model chose, on a thread that may block.
    fn consent(&self, step: &Step) -> Consent;
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Consent {
    Yes,
    /// The model is asked for something else.
    No,
    Quit,
}

#[derive(Serialize)]
pub struct Proposal<T> {
    pub proposed: T,
    pub reason: String,
}

/// What a goal's plan starts with when it is given no steps: its app afresh, else the screen as it is.
pub fn opening_steps(names_an_app: bool) -> Value {
    json!([if names_an_app { "launch_app" } else { "screenshot" }])
}

fn endpoint_of(settings: &PlannerSettings) -> Result<Endpoint, Error> {
    let readable =
        std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    Endpoint::resolve(settings, &readable.collect(), &dotenv::read(Path::new(".env"))?)
}

impl Planner {
    /// Finds the model and its key, in the environment and in the current folder's `.env`. It asks nothing yet.
    pub fn new(
        client: Client,
        settings: PlannerSettings,
        secrets: Secrets,
        operator: Arc<dyn Operator>,
    ) -> Result<Self, Error> {
        let endpoint = endpoint_of(&settings)?;
        let mut masker = Masker::default();
        if let Some((name, _)) = secrets.iter().find(|(name, value)| !masker.learn(&format!("secret.{name}"), value)) {
            return Err(Error::new(Code::InvalidRequest, format!("the secret {name} is too long to be masked")));
        }
        operator.tell(&format!("asking {}", endpoint.name()));
        endpoint.withheld.iter().for_each(|why| operator.tell(why));
        let model = Model::new(endpoint, masker, settings.clone(), operator.clone())?;
        Ok(Self { client, settings, model, operator, secrets, offers: Vec::new(), thoughts: Vec::new() })
    }

    pub fn is_set_up(settings: &PlannerSettings) -> bool {
        endpoint_of(settings).is_ok()
    }

    /// Lets the model type these of its secrets.
    pub fn offering(self, offers: Vec<Offer>) -> Self {
        Self { offers, ..self }
    }

    /// Those that are `listed`, and for password fields any other secret that a plan's goal, steps or criteria name.
    pub fn offers(plan: &Plan, mut listed: Vec<Offer>) -> Vec<Offer> {
        let in_urls = Secrets::only_in_urls(plan);
        for name in [Secrets::named_in(&plan.goal), Secrets::needed_by(plan)].concat() {
            if !in_urls.contains(&name) && listed.iter().all(|offer| offer.name != name) {
                listed.push(Offer::for_passwords(name));
            }
        }
        listed
    }

    /// From the goal, and from the app's screen if that is in front already. The device is not touched.
    pub async fn propose_criteria(
        &mut self,
        plan: &Plan,
        session: Option<&str>,
    ) -> Result<Proposal<Vec<Criterion>>, Error> {
        let screen = self.glance(plan, session).await?.map(|numbered| numbered.listing(self.settings.screen_bytes));
        let read = |answer: &Value| {
            let items = answer["criteria"].as_array().ok_or("the reply has no `criteria`")?;
            let write = |item: &Value| match item["kind"].as_str().filter(|kind| prompt::CRITERIA.contains(kind)) {
                Some(kind) => Ok(json!({kind: {"text": item["text"]}})),
                None => Err("a criterion's `kind` is text_present or text_absent"),
            };
            if !items.iter().any(|item| item["kind"] == "text_present") {
                return Err("at least one criterion must be text_present".to_owned());
            }
            let proposed =
                choice::load(json!({"success_criteria": items.iter().map(write).collect::<Result<Value, _>>()?}))?;
            if !Secrets::needed_by(&proposed).is_empty() {
                return Err("a proposed criterion cannot name a secret".to_owned());
            }
            Ok(proposed.success_criteria)
        };
        self.insist("criteria", || prompt::criteria(plan, screen.as_deref()), read).await
    }

    /// The step that would come first on the screen as it is: `None` if the model would stop there, and the plan's own
    /// if its app is not in front. The device is not touched.
    pub async fn propose_step(&mut self, plan: &Plan, session: Option<&str>) -> Result<Proposal<Option<Step>>, Error> {
        let Some(numbered) = self.glance(plan, session).await? else {
            let reason = "the app is not in front, so the model has no screen to choose from yet".to_owned();
            return Ok(Proposal { proposed: plan.steps.first().cloned(), reason });
        };
        let repertoire = self.repertoire(request_of(plan)).await?;
        let screen = numbered.listing(self.settings.screen_bytes);
        let ask = || prompt::next_step(plan, &repertoire, "nothing", Some("they have not been checked"), &screen);
        let read = |answer: &Value| match repertoire.read(answer, &numbered)? {
            Choice::Step(step) => Ok(Some(*step)),
            Choice::Done | Choice::GiveUp => Ok(None),
        };
        self.insist("step", ask, read).await
    }

    /// Submits the task, which fixes its criteria. It runs the given steps, and then waits for [`Self::steer`].
    pub async fn start(&mut self, mut submission: Submission, criteria: CriteriaSource) -> Result<TaskRecord, Error> {
        let (plan, session) = (&mut submission.plan, submission.session.as_ref().map(|session| session.name.as_str()));
        if plan.success_criteria.is_empty() {
            return Err(Error::new(Code::InvalidRequest, "a goal needs criteria before its first action"));
        }
        // A plan that names no app may act in any, which is too much to leave to a model.
        let launches = |step: &Step| matches!(&step.action, Action::LaunchApp(launch) if launch.app_id.is_some());
        if plan.app_id.is_none() && !plan.steps.iter().any(launches) {
            let front = self
                .glance(plan, session)
                .await?
                .and_then(|numbered| Some(numbered.screen.app.as_ref()?.app_id.clone()));
            let unnamed = || Error::new(Code::InvalidRequest, "no app is named, and none is in front");
            plan.app_id = Some(front.ok_or_else(|| unnamed().hint("name one with --app or `app_id`"))?);
        }
        plan.goal = self.model.masker.scrub(&plan.goal);
        plan.given_steps = Some(plan.steps.len());
        plan.budgets.max_steps = plan.steps.len().saturating_add(self.settings.max_steps);
        plan.budgets.max_duration_ms = self.settings.max_duration.as_millis().try_into().unwrap_or(u64::MAX);
        let planning =
            Planning { model: self.model.endpoint.name(), criteria, thoughts: std::mem::take(&mut self.thoughts) };
        self.client.submit(Submission { planning: Some(planning), secrets: self.secrets.clone(), ..submission }).await
    }

    pub(crate) async fn repertoire(&self, device: DeviceRequest) -> Result<Repertoire, Error> {
        Ok(Repertoire::new(self.client.capabilities(device).await?.value, self.offers.clone()))
    }

    /// Asks until a reply can be read, telling the model what was wrong with the last.
    pub(crate) async fn insist<T>(
        &mut self,
        choice: &str,
        question: impl Fn() -> Question,
        read: impl Fn(&Value) -> Result<T, String>,
    ) -> Result<Proposal<T>, Error> {
        let (mut reminder, mut mistakes) = (String::new(), 0);
        loop {
            let mut question = question();
            question.situation.insert_str(0, &reminder);
            let (answer, thought) = self.model.ask(question).await?;
            let (outcome, reason) = (answer.and_then(|answer| read(&answer)), thought.reason.clone());
            self.thoughts.push(Thought {
                choice: choice.to_owned(),
                refused: outcome.as_ref().err().cloned(),
                ..thought
            });
            mistakes += 1;
            match outcome {
                Ok(proposed) => return Ok(Proposal { proposed, reason }),
                Err(why) if mistakes >= self.settings.max_mistakes => {
                    return Err(self.hopeless(Code::ModelUnavailable, &why));
                }
                Err(why) => reminder = format!("Your last reply could not be used: {why}.\n\n"),
            }
        }
    }

    pub(crate) fn hopeless(&self, code: Code, why: &str) -> Error {
        let count = self.settings.max_mistakes.max(1);
        Error::new(code, format!("{count} of the model's replies in a row led nowhere; the last: {why}"))
            .hint("try a stronger model, or say the goal in other words")
    }

    /// The screen now, if it is the plan's app's. Another app's is none of the model's business.
    async fn glance(&self, plan: &Plan, session: Option<&str>) -> Result<Option<NumberedScreen>, Error> {
        let session = session.map(|name| Session { name: name.to_owned(), hold_ms: 0 });
        let extras = Extras { screenshot: false, vision: plan.vision };
        let screen = match self.client.observe_with(request_of(plan), extras, session).await {
            Ok(observed) => observed.value.screen.sanitized(),
            // The task will wait for its device, and then open its own app.
            Err(_) if plan.app_id.is_some() => return Ok(None),
            Err(error) => return Err(error),
        };
        let front = screen.app.as_ref().map(|app| &app.app_id);
        let is_own = front.is_some_and(|front| plan.app_id.as_ref().is_none_or(|app| app.is_same_app(front)));
        let redact = template::fill(&self.secrets.with_url_passwords(&plan.redact), |_| None);
        let mut masker = self.model.masker.clone();
        masker.begin(redact.map_err(|error| Error::new(Code::InvalidRequest, error.to_string()))?);
        Ok(is_own.then(|| NumberedScreen::new(Arc::new(masker.mask(&screen)), None)))
    }
}

fn request_of(plan: &Plan) -> DeviceRequest {
    plan.device_requests().into_iter().next().map(|(_, request)| request).unwrap_or_default()
}
