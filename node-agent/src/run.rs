//! The step loop: runs one segment beside its device, and writes down everything that it does and sees.
//!
//! This file has the order of things. `look` reads the screen, `act` waits for a target, `touch` does one thing once,
//! and `verify` waits for criteria; `steps` and the rest say what each step means.

mod act;
mod dismiss;
mod errand;
mod gestures;
mod halt;
mod look;
mod motion;
mod mouse;
mod route;
mod scroll;
mod steps;
mod touch;
mod traffic;
mod typing;
mod unfit;
mod values;
mod verify;

use std::{panic::AssertUnwindSafe, sync::Arc, time::Duration};

use futures_util::FutureExt;
use serde::{Serialize, de::DeserializeOwned};
use tapproof_driver::{Driver, capability};
use tapproof_judge::{Watch, Witness, crashed};
use tapproof_link::Peer;
use tapproof_model::{
    doubt::Doubt,
    error::{Code, Error},
    event::Fact,
    ids::{Digest, TaskId},
    mask::Masker,
    plan::{Action, EvidenceLevel, Step, StepKind},
    policy::Guard,
    protocol::Segment,
    screen::Screen,
    secret::Secrets,
    task::StepStatus,
    template,
};
use tapproof_vision::Eye;
use tokio::time::Instant;
use tracing::Instrument;

pub use self::unfit::Unfit;
pub(crate) use self::{errand::errand, traffic::Traffic};
use self::{halt::Halt, look::Sight};
use crate::{
    device::{Bench, Device},
    lock,
    node::{Open, Shared},
    spool::Spool,
};

struct Run<'a> {
    node: &'a Shared,
    device: &'a Device,
    segment: &'a Segment,
    spool: &'a Arc<Spool>,
    guard: Guard<'a>,
    halt: Halt,
    driver: &'a mut dyn Driver,
    masker: &'a mut Masker,
    eye: &'a mut Eye,
    /// The current step is an input whose effect must be shown, and has yet to touch the device.
    input_is_due: bool,
    installed: &'a mut Option<Digest>,
    witness: Witness,
    /// The wait for criteria that is under way.
    watch: Option<Watch>,
    looks: u64,
    traffic: Option<Traffic>,
    /// The latest look, unless the device has been touched since.
    sight: Option<Sight>,
    last_touch: touch::LastTouch,
    /// The refs of what was dismissed and has not gone away since. None is tapped a second time.
    dismissed: Vec<String>,
    /// A secret is going into this field of this screen, and perhaps on into the next ones.
    typing: Option<(Arc<Screen>, Option<usize>, String)>,
    /// The steps that still lack their picture. `Some` and empty asks for the first step's "before".
    picture_owed: Option<Vec<usize>>,
    /// How long each wait of the current step may take.
    patience: Duration,
    /// Of the current step.
    attempts: u32,
    unknown: bool,
    /// The current step may act while some other app than the plan's is in front.
    may_be_elsewhere: bool,
    /// The task is over, and only evidence is still being gathered.
    is_over: bool,
}

/// How a step ended without stopping the task.
enum Ended {
    Done(String),
    /// It was optional and what it waited for is absent, or a planner chose it and it could not be done.
    Skipped(String),
}

/// Runs a segment to its end, frees the device, and seals the evidence. `spooled` says whether it is on disk.
pub(crate) async fn segment(
    node: &Arc<Shared>,
    device: &Device,
    peer: &Peer,
    segment: Segment,
    open: &Open,
    spooled: Result<(), Error>,
) {
    let (info, spool) = (device.info(), &open.spool);
    let span = tracing::info_span!("segment", task_id = %segment.task_id, number = segment.number, device = %info.id);
    let budget = Duration::from_millis(segment.budget_ms).min(LONGEST_BUDGET);
    let halt =
        Halt { cancel: open.cancel.clone(), node_stopping: node.stopping.clone(), deadline: Instant::now() + budget };
    let started = Fact::SegmentStarted {
        plan_digest: segment.plan.digest(),
        span: segment.span.clone(),
        device: Box::new(info),
        epoch: segment.epoch,
    };
    let started = (node.now_ms(), started);
    spool.append(started.0, started.1.clone());

    let work = async {
        spooled?;
        let mut bench = halt.unless(device.bench.lock()).await?;
        let running = on_bench(node, (device, &mut bench), peer, &segment, (spool, started), &halt);
        let caught = AssertUnwindSafe(running).catch_unwind().await;
        let ended = caught.unwrap_or_else(|_| {
            // A driver that was stopped at any point of a call is not to be trusted with another.
            (bench.driver, bench.installed, bench.task) = (None, None, None);
            Err(Error::new(Code::Internal, "the node failed; its log says where"))
        });
        device.used(&mut bench, ended.as_ref().err());
        ended.map_err(|error| bench.masker.scrub_error(error))
    };
    let stop = segment.stop.clone().or(work.instrument(span.clone()).await.err());
    span.in_scope(|| tracing::info!(stop = stop.as_ref().map(|error| error.code.as_str()), "segment finished"));
    // A device that has gone must be known to have before it is free, or the next task would be sent to it.
    if stop.as_ref().is_some_and(|error| error.code == Code::DeviceUnavailable) {
        node.lab.discover(&device.provider).await;
    }
    if spool.has_failed() {
        node.disk.check().await;
    }
    // The device is freed first, so that a controller which has seen the seal can lease it again at once.
    lock(&device.state).tenancy.finish(Instant::now());
    node.lab.changes.send_replace(());
    spool.seal(node.now_ms(), stop, &node.keyring);
    node.segments.send_modify(|_| {});
}

async fn on_bench(
    node: &Arc<Shared>,
    (device, bench): (&Device, &mut Bench),
    peer: &Peer,
    segment: &Segment,
    (spool, started): (&Arc<Spool>, (u64, Fact)),
    halt: &Halt,
) -> Result<(), Error> {
    let (info, settings) = (device.info(), &node.lab.settings);
    let is_under_way = bench.task.as_ref().is_some_and(|(task_id, ..)| *task_id == segment.task_id);
    if segment.stop.is_some() && !(segment.span.closing && is_under_way) {
        return Err(stopped_elsewhere());
    }
    let (clock, news) = (node.clone(), spool.clone());
    let progress = move |message| news.append(clock.now_ms(), Fact::Progress { message });
    halt.unless(device.prepare(bench, peer, settings, &progress)).await??;
    let Bench { driver: Some(driver), masker, eye, installed, task, .. } = bench else {
        return Err(Error::new(Code::Internal, "the driver was not opened"));
    };
    let earlier = task.take().filter(|(task_id, ..): &(TaskId, _, _, _)| *task_id == segment.task_id);
    let is_first = earlier.is_none();
    let fresh = || (Witness::new(Arc::new(segment.plan.clone()), segment.span.device.clone(), info.platform), 0, None);
    let (mut witness, looks, traffic) =
        earlier.map_or_else(fresh, |(_, witness, looks, traffic)| (witness, looks, traffic));
    witness.follow(&segment.plan);
    witness.captured.clone_from(&segment.captured);
    witness.hear(started.0, &started.1);

    let policies = settings.policies(&node.policy, peer);
    let guard = Guard::new(&segment.grant, &policies, info.kind);
    let run = Run::new(
        (node, device),
        (segment, spool),
        (guard, halt.clone()),
        (&mut **driver, masker, eye, installed),
        witness,
    );
    let mut run = Run { looks, traffic, ..run };
    let ended = run.run(is_first).await;
    if ended.is_err() || segment.span.closing {
        run.end_traffic();
        run.end_route().await;
    }
    *task = (ended.is_ok() && !segment.span.closing)
        .then(|| (segment.task_id.clone(), run.witness, run.looks, run.traffic));
    ended
}

impl<'a> Run<'a> {
    fn new(
        (node, device): (&'a Shared, &'a Device),
        (segment, spool): (&'a Segment, &'a Arc<Spool>),
        (guard, halt): (Guard<'a>, Halt),
        (driver, masker, eye, installed): (&'a mut dyn Driver, &'a mut Masker, &'a mut Eye, &'a mut Option<Digest>),
        witness: Witness,
    ) -> Self {
        Self {
            node,
            device,
            segment,
            spool,
            guard,
            halt,
            driver,
            masker,
            eye,
            input_is_due: false,
            installed,
            witness,
            watch: None,
            looks: 0,
            traffic: None,
            sight: None,
            last_touch: Default::default(),
            dismissed: Vec::new(),
            typing: None,
            picture_owed: None,
            patience: Duration::ZERO,
            attempts: 0,
            unknown: false,
            may_be_elsewhere: false,
            is_over: false,
        }
    }

    async fn run(&mut self, is_first: bool) -> Result<(), Error> {
        if self.segment.stop.is_some() {
            self.picture_owed.get_or_insert_default();
            self.gather_evidence(None).await;
            return Err(stopped_elsewhere());
        }
        if is_first {
            self.begin().await?;
        }
        self.masker.learn_plan(&self.segment.plan, &self.segment.secrets)?;
        let mut ended = self.steps().await;
        if ended.is_ok() {
            ended = self.conclude().await;
        }
        if ended.is_err() || self.segment.span.closing {
            self.gather_evidence(ended.as_ref().err()).await;
        }
        // The last looks are on record too, and may be the first to show a crash.
        ended.and_then(|()| self.witness.crash().map_or(Ok(()), |crash| Err(crashed(crash))))
    }

    /// Refuses what the device cannot do or the owner does not allow before any of it is done, then wakes the device.
    async fn begin(&mut self) -> Result<(), Error> {
        let (plan, device) = (&self.segment.plan, &self.segment.span.device);
        plan.app_on(device.as_deref()).into_iter().try_for_each(|app| self.guard.check_app(Some(app)))?;
        for (index, step) in plan.steps.iter().enumerate().filter(|(_, step)| step.device == *device) {
            // What a captured value will hold is checked when the step is reached.
            let allowed = || if template::names(step).is_empty() { self.guard.check_step(step) } else { Ok(()) };
            if let Err(error) = self.require(step.action.needs()).and_then(|()| allowed()) {
                self.record(Fact::StepStarted { index });
                self.finish_step(index, Err(&error));
                return Err(error);
            }
        }
        let extras = [
            ("observe", true),
            ("tap", !plan.dismiss.is_empty()),
            ("scroll_to", self.witness.checks().any(|check| check.scrolls())),
            ("video", plan.evidence == EvidenceLevel::Video),
            ("screenshot", plan.vision),
        ];
        self.require(extras.into_iter().filter(|(_, needed)| *needed).map(|(name, _)| name.to_owned()))?;
        if plan.vision {
            self.node.vision.require()?;
        }

        let redact = self.segment.secrets.with_url_passwords(&plan.redact);
        self.masker.begin(template::fill(&redact, |_| None).map_err(unfilled)?);
        self.halt.unless(self.driver.begin()).await??;
        self.mend_route().await?;
        self.begin_traffic().await?;
        if plan.evidence == EvidenceLevel::Video {
            self.refuse_video_of_secrets()?;
            self.halt.unless(self.driver.start_video()).await??;
        }
        let mut own = plan.steps.iter().filter(|step| step.device == *device);
        let first = own.find(|step| step.action.requests().is_none()).map(|step| step.action.traits().kind);
        let launches = matches!(first, None | Some(StepKind::Restart | StepKind::Setting));
        self.picture_owed = (plan.evidence != EvidenceLevel::Final && !launches).then(Vec::new);
        Ok(())
    }

    /// The reason goes into the message, which is all that a step's record keeps of an error.
    fn require(&self, names: impl IntoIterator<Item = String>) -> Result<(), Error> {
        capability::require_named(&self.driver.capabilities(), names).map_err(|mut error| {
            if let Some(reason) = error.hint.take() {
                error.message = format!("{}: {reason}", error.message);
            }
            error
        })
    }

    /// Video cannot be masked.
    fn refuse_video_of_secrets(&self) -> Result<(), Error> {
        let Segment { plan, secrets, .. } = self.segment;
        let refuse =
            |what: &str| Error::new(Code::PolicyDenied, format!("video cannot be masked, so it cannot {what}"));
        let in_urls = Secrets::only_in_urls(plan);
        if !plan.redact.is_empty() || secrets.iter().any(|(name, _)| !in_urls.contains(name)) {
            return Err(refuse("go with secrets or `redact`"));
        }
        if self.masker.knows_typed_secrets() {
            let error = refuse("be recorded on a device that may still show an earlier task's secret").hint(
                "use another device, or restart its agent (on this machine, `tapproof stop`), which stops those apps",
            );
            return Err(Unfit::MayShowSecret.mark(error));
        }
        Ok(())
    }

    async fn steps(&mut self) -> Result<(), Error> {
        let plan = &self.segment.plan;
        for index in self.segment.span.steps.clone() {
            self.halt.check()?;
            let step = &plan.steps[index];
            let patience_ms = step.timeout_ms.unwrap_or(if step.optional {
                OPTIONAL_MS.min(plan.timeout_ms)
            } else {
                plan.timeout_ms
            });
            (self.patience, self.attempts) = (Duration::from_millis(patience_ms).min(LONGEST_BUDGET), 1);
            if self.is_last_word(index) {
                self.await_traffic().await?;
            }
            self.input_is_due = step.action.is_input() && !step.optional;
            self.record(Fact::StepStarted { index });
            let ended = match self.step(index, step).await {
                Err(error) if plan.is_chosen(index) && self.is_harmless(&error) => Ok(Ended::Skipped(error.message)),
                ended => ended,
            };
            if !matches!(ended, Ok(Ended::Done(_))) {
                self.keep()?;
            }
            if ended.is_err() || (plan.evidence != EvidenceLevel::Final && step.action.requests().is_none()) {
                self.picture_owed.get_or_insert_default().push(index);
            }
            self.finish_step(index, ended.as_ref());
            ended?;
        }
        Ok(())
    }

    /// This step is the checkpoint on which the verdict rests, for want of success criteria about the screen.
    fn is_last_word(&self, index: usize) -> bool {
        let plan = &self.segment.plan;
        let is_checkpoint = |step: &Step| matches!(step.action, Action::Expect { .. });
        plan.success_criteria
            .iter()
            .flat_map(|criterion| criterion.check.leaves())
            .all(|leaf| leaf.requests().is_some())
            && plan.steps.iter().rposition(is_checkpoint) == Some(index)
            && plan.steps[index + 1..].iter().all(|step| matches!(step.action, Action::Screenshot {}))
    }

    async fn step(&mut self, index: usize, written: &Step) -> Result<Ended, Error> {
        // Criteria are judged on the masked screen, so they keep the marker of a URL's password.
        let step = match written.action {
            Action::Expect { .. } => self.filled(written)?,
            _ => self.filled(&self.segment.secrets.with_url_passwords(written))?,
        };
        self.guard.check_step(&step)?;
        if self.segment.plan.is_chosen(index) {
            self.require(step.action.needs())?;
        }
        match (&step.action, &written.action) {
            // Typed text is filled in at the last moment, from the real secrets.
            (Action::InputText { target, clear_existing, read_back, .. }, Action::InputText { text, .. }) => {
                self.input_text(text, target.as_ref(), (*clear_existing, *read_back), step.optional).await
            }
            _ => self.perform_step(index, &step).await,
        }
    }

    fn filled<T: Serialize + DeserializeOwned>(&self, written: &T) -> Result<T, Error> {
        self.witness.fill(written).and_then(template::usable).map_err(unfilled)
    }

    /// The step could not be done and touched nothing, so its planner may choose another.
    fn is_harmless(&self, error: &Error) -> bool {
        use Code::{ActionFailed, ElementAmbiguous, ElementNotFound, ElementNotReady, UnsupportedAction, WrongApp};
        let is_miss = matches!(error.code, ElementNotFound | ElementAmbiguous | ElementNotReady | WrongApp);
        (is_miss || matches!(error.code, UnsupportedAction | ActionFailed))
            && !self.witness.has_acted()
            && !self.unknown
    }

    fn finish_step(&mut self, index: usize, ended: Result<&Ended, &Error>) {
        let (status, message) = match ended {
            Ok(Ended::Done(message)) => (StepStatus::Executed, message),
            Ok(Ended::Skipped(message)) => (StepStatus::Skipped, message),
            Err(error) if self.unknown => (StepStatus::Unknown, &error.message),
            Err(error) if error.code == Code::UnsupportedAction => (StepStatus::Unsupported, &error.message),
            Err(error) if error.code == Code::PolicyDenied => (StepStatus::Denied, &error.message),
            Err(error) => (StepStatus::Failed, &error.message),
        };
        self.record(Fact::StepFinished { index, status, message: self.masker.scrub(message), attempts: self.attempts });
        self.watch = None;
    }

    /// After the steps: the success criteria if this segment closes the task here, else a look for the record.
    async fn conclude(&mut self) -> Result<(), Error> {
        self.patience = Duration::from_millis(self.segment.plan.timeout_ms).min(LONGEST_BUDGET);
        if self.segment.span.closing {
            return self.await_success().await;
        }
        self.await_reaction().await?;
        if self.segment.plan.given_steps.is_some() {
            self.await_rest().await?;
        }
        self.keep()?;
        self.take_owed_picture().await.map(drop)
    }

    /// Every event goes to the spool and to the node's own copy of the judge alike.
    fn record(&mut self, fact: Fact) {
        let at_ms = self.node.now_ms();
        self.witness.hear(at_ms, &fact);
        self.watch.iter_mut().for_each(|watch| watch.hear(&self.witness, &fact));
        self.spool.append(at_ms, fact);
    }

    fn doubt(&mut self, doubt: Doubt) {
        self.record(Fact::Doubt(Doubt { message: self.masker.scrub(&doubt.message), ..doubt }));
    }

    fn limitation(&mut self, message: &str) {
        self.record(Fact::Limitation { message: self.masker.scrub(message) });
    }
}

/// It counts neither for nor against the device.
fn stopped_elsewhere() -> Error {
    Error::new(Code::Cancelled, "the task had already stopped")
}

fn unfilled(error: template::TemplateError) -> Error {
    let is_unset = matches!(error, template::TemplateError::Unset(_));
    let error = Error::new(Code::InvalidRequest, error.to_string());
    if is_unset { error.hint("a value exists only once its capture step has run") } else { error }
}

const OPTIONAL_MS: u64 = 1_000;
const LONGEST_BUDGET: Duration = Duration::from_secs(24 * 3600);
