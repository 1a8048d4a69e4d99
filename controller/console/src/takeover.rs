//! One person at one device: the hold, their moves, and what their page shows of both.
//!
//! Each move is a task of its own on the held device, so policy, at-most-once and the record are those of any task.

mod hold;
mod moves;
mod orders;
mod replay;

use std::{path::PathBuf, sync::Arc, time::Duration};

use serde::Serialize;
use serde_json::{Value, json};
use tapproof_client::{Client, api::Submission, secrets::value_of};
use tapproof_loader::{Limits, Options, files::LocalFiles, load, load_value, to_yaml};
use tapproof_plan::{DeviceRequest, Plan, Step, secret::Secrets};
use tapproof_protocol::task::{Ruling, TaskResult};
use tapproof_screen::Screen;
use tapproof_types::{
    device::LogEntry,
    error::{Code, Error},
    ids::TaskId,
};
use tokio::{
    sync::{mpsc, watch},
    time::{Instant, sleep_until},
};
use tokio_util::sync::CancellationToken;

use self::{hold::Hold, orders::Queue};
pub(crate) use self::{moves::CALLER_OF_MOVES, orders::Order};
use crate::{
    bad_input,
    recording::{Recording, line_of},
};

#[derive(Clone, Default)]
pub(crate) struct Shown {
    pub(crate) page: Value,
    pub(crate) screen: Arc<Screen>,
}

/// Where plans are saved, and where dropped builds wait.
pub(crate) struct Folders {
    pub(crate) plans: PathBuf,
    pub(crate) uploads: tempfile::TempDir,
}

pub(crate) struct Takeover {
    client: Client,
    folders: Arc<Folders>,
    shown: watch::Sender<Shown>,
    hold: Option<Hold>,
    /// The screen has not been what the person meant their waiting moves for: a move failed or waited, or a replay ran.
    is_out_of_step: bool,
    recording: Recording,
    written: Written,
    secrets: Secrets,
    /// A secret is typed whole, since each part that a node heard of would be masked wherever it showed.
    password: String,
    screen: Arc<Screen>,
    /// The screen on which the last move was made.
    before: Option<Arc<Screen>>,
    choices: Vec<Step>,
    logs: Vec<LogEntry>,
    said: Option<Said>,
    saved: Vec<String>,
    /// How many orders have been carried out or dropped.
    done: usize,
}

/// A recording as its page shows it. Most orders and screen reads leave the plan as it was, so this is kept.
struct Written {
    plan: Plan,
    steps: Vec<String>,
    yaml: String,
    secrets: Vec<String>,
}

#[derive(Default, Serialize)]
struct Said {
    /// A task's outcome, or `failed`.
    state: String,
    text: String,
    task_id: Option<TaskId>,
    /// A step that policy stopped, and that an approval may let through.
    refused: Option<String>,
}

impl Takeover {
    pub(crate) fn new(client: Client, folders: Arc<Folders>, shown: watch::Sender<Shown>) -> Self {
        let (hold, recording, secrets, password, screen, before, choices, logs, said, saved) = Default::default();
        let (is_out_of_step, done) = (false, 0);
        Self {
            client,
            folders,
            shown,
            hold,
            is_out_of_step,
            written: Written::of(&recording),
            recording,
            secrets,
            password,
            screen,
            before,
            choices,
            logs,
            said,
            saved,
            done,
        }
    }

    /// Takes orders one at a time until the page has gone.
    pub(crate) async fn serve(mut self, orders: mpsc::Receiver<(Order, CancellationToken)>) {
        let (mut queue, mut look_at, mut pause) = (Queue::new(orders), Instant::now(), SOON);
        loop {
            let ended = self.hold.as_ref().map(|hold| hold.ended.clone()).unwrap_or_default();
            let look = async {
                sleep_until(look_at).await;
                let started = Instant::now();
                (self.read().await, self.new_logs().await, started.elapsed())
            };
            let order = tokio::select! {
                biased;
                order = queue.next() => order,
                () = ended.cancelled() => {
                    self.release().await;
                    self.publish(false);
                    continue;
                }
                (screen, logs, took) = look, if self.hold.is_some() => {
                    self.screen = screen.unwrap_or_default();
                    self.logs.extend(logs);
                    self.logs.drain(..self.logs.len().saturating_sub(MOST_LOGS));
                    pause = (pause * 2).clamp(SOON, IDLE);
                    look_at = Instant::now() + pause.max(took);
                    self.publish(false);
                    continue;
                }
            };
            let Some((mut order, ends_hold)) = order else { break };
            if let Order::Type { text } = &mut order {
                self.done += queue.join_typing(text);
            }
            (self.said, self.choices) = Default::default();
            self.publish(true);
            if let Err(error) = self.obey(order, ends_hold).await {
                self.say(&error);
                self.is_out_of_step = true;
            }
            if std::mem::take(&mut self.is_out_of_step) {
                self.done += queue.drop_moves();
            }
            self.done += 1;
            (look_at, pause) = (Instant::now(), Duration::ZERO);
            self.publish(!queue.is_empty());
        }
        self.release().await;
    }

    async fn obey(&mut self, order: Order, ends_hold: CancellationToken) -> Result<(), Error> {
        match order {
            Order::Take { device, plan } => self.take(&device, plan, ends_hold).await?,
            Order::Release {} => self.release().await,
            Order::Do { step, is_risky } => self.make(&step, is_risky).await?,
            Order::Type { text } => self.type_text(&text).await?,
            Order::Flush {} => self.type_password().await?,
            Order::Edit { index, text } => {
                let steps = if text.trim().is_empty() { Vec::new() } else { self.parse(&text, &self.files())? };
                self.recording.replace(index, steps);
            }
            Order::Clear {} => {
                let plan = Plan { platform: self.recording.plan.platform, ..Plan::default() };
                self.recording = Recording::of(plan);
                (self.before, self.secrets, self.saved) = Default::default();
            }
            Order::Replay { count } => self.replay(count).await?,
            Order::Save { name, goal } => self.save(name, goal).await?,
        }
        Ok(())
    }

    async fn take(&mut self, name: &str, kept: Option<String>, ended: CancellationToken) -> Result<(), Error> {
        self.release().await;
        let platform = Some(self.hold.insert(Hold::take(&self.client, name, ended).await?).device.info.platform);
        (self.before, self.logs, self.saved) = Default::default();
        let read = |yaml: String| load("", yaml.as_bytes(), &Options::default(), &self.files()).ok();
        self.recording = Recording::of(Plan { platform, ..kept.and_then(read).unwrap_or_default() });
        Ok(())
    }

    async fn release(&mut self) {
        (self.password, self.screen) = Default::default();
        if let Some(hold) = self.hold.take()
            && let Some(lost) = hold.give_back(&self.client).await
        {
            self.say(&lost);
        }
    }

    fn held(&self) -> Result<&Hold, Error> {
        self.hold.as_ref().filter(|hold| !hold.ended.is_cancelled()).ok_or_else(|| bad_input("take the device first"))
    }

    fn request(&self) -> Result<DeviceRequest, Error> {
        Ok(DeviceRequest { device_id: Some(self.held()?.device.full_name()), ..DeviceRequest::default() })
    }

    async fn read(&self) -> Result<Arc<Screen>, Error> {
        Ok(Arc::new(self.client.observe(self.request()?, false, None).await?.value.screen))
    }

    async fn new_logs(&self) -> Vec<LogEntry> {
        let latest = async { self.client.logs(self.request()?, MOST_LOGS, None).await };
        let entries = latest.await.into_iter().flat_map(|logs| logs.value);
        entries.filter(|entry| !self.logs.contains(entry)).collect()
    }

    fn files(&self) -> LocalFiles {
        LocalFiles::within(&Limits::default(), &[self.folders.plans.clone(), self.folders.uploads.path().to_owned()])
    }

    fn parse(&self, text: &str, files: &LocalFiles) -> Result<Vec<Step>, Error> {
        let Plan { platform, app_id, .. } = &self.recording.plan;
        let options = Options { steps: vec![text.to_owned()], platform: *platform, ..Options::default() };
        let app = app_id.as_ref().map_or(json!({}), |app| json!({ "app_id": app }));
        Ok(load_value(&app, &options, files)?.steps)
    }

    /// Runs a plan on the held device. What needs approval waits for it, as any task of the operator's may.
    async fn run(
        &mut self,
        plan: Plan,
        files: &LocalFiles,
        caller: &str,
        source: Option<String>,
    ) -> Result<TaskResult, Error> {
        let find = |name: String| {
            let lacking =
                |why| bad_input(format!("the secret {name} was not typed here, and TAPPROOF_SECRET_{name} {why}"));
            let value =
                self.secrets.get(&name).map(str::to_owned).map_or_else(|| value_of(&name), Ok).map_err(lacking)?;
            Ok((name, value))
        };
        let Hold { session, ended, .. } = self.held()?;
        let submission = Submission {
            secrets: Secrets::needed_by(&plan).into_iter().map(find).collect::<Result<_, Error>>()?,
            builds: files.builds_of(&plan),
            plan: Plan { device_id: self.request()?.device_id, ..plan },
            wait_for_approval: true,
            no_wait: true,
            is_operators: true,
            source,
            caller: caller.to_owned(),
            session: Some(session.clone()),
            ..Submission::default()
        };
        let task_id = self.client.submit(submission).await?.task_id;
        let record = self.client.follow(&task_id, ended, drop).await?;
        self.is_out_of_step |= record.decisions.iter().any(|decision| decision.ruling == Ruling::Approved);
        record.result.ok_or_else(|| Error::new(Code::Internal, "the task ended with no result"))
    }

    fn say(&mut self, error: &Error) {
        let said = self.said.get_or_insert_default();
        let hint = error.hint.as_ref().map(|hint| format!("; {hint}")).unwrap_or_default();
        (said.state, said.text) = ("failed".to_owned(), format!("{}{hint}", error.message));
    }

    fn publish(&mut self, is_busy: bool) {
        if self.written.plan != self.recording.plan {
            self.written = Written::of(&self.recording);
        }
        let before = self.before.iter().filter(|_| !is_busy && !self.screen.elements.is_empty());
        let offers = before.flat_map(|before| self.recording.offers(before, &self.screen));
        let page = json!({
            "device": self.hold.as_ref().map(|hold| hold.device.full_name()),
            "is_busy": is_busy,
            "done": self.done,
            "steps": self.written.steps,
            "yaml": self.written.yaml,
            "secrets": self.written.secrets,
            "offers": offers.map(|offer| line_of(&offer)).collect::<Value>(),
            "choices": self.choices.iter().map(line_of).collect::<Value>(),
            "password_length": self.password.chars().count(),
            "said": self.said,
            "logs": self.logs,
        });
        self.shown.send_if_modified(|shown| {
            shown.screen = self.screen.clone();
            std::mem::replace(&mut shown.page, page) != shown.page
        });
    }
}

impl Written {
    fn of(recording: &Recording) -> Self {
        let (plan, finished) = (recording.plan.clone(), recording.finished(usize::MAX));
        let steps = plan.steps.iter().map(line_of).collect();
        Self { plan, steps, yaml: to_yaml(&finished), secrets: Secrets::needed_by(&finished) }
    }
}

/// The screen is read again at once after a move, then after this, and then ever less often.
const SOON: Duration = Duration::from_millis(200);
const IDLE: Duration = Duration::from_secs(2);
const MOST_LOGS: usize = 200;
