//! Waiting until something can be done, and then doing it at most once.

use std::time::Duration;

use tapproof_driver::{Primitive, Undelivered};
use tapproof_model::{
    act::{self, Aim, Miss, Use, names_at},
    error::{Code, Error},
    event::{Delivery, Fact, Intent, Purpose},
    geometry::{Point, Rect},
    ids::Digest,
    plan::Check,
    screen::Read,
    selector::{Selector, Target, suggest_in},
    verdict::{PENDING_GRACE_MS, wrong_app},
};
use tokio::time::{Instant, timeout};

use super::{Run, look::Sight, unfilled};

/// One thing to do to the device, worked out from one look.
pub(super) struct Deed {
    pub purpose: Purpose,
    pub primitive: Primitive,
    /// A verb for the record; the element's name is added to it.
    pub verb: String,
    pub aim: Option<Aim>,
    pub to: Option<Point>,
    /// The element is pressed, not merely used as a place, so `risky_labels` apply to it.
    pub presses: bool,
    /// It was named by a ref, so the record needs a lasting selector for it.
    pub by_ref: bool,
}

/// Why something cannot be done yet.
pub(super) enum Obstacle {
    Miss(Miss, Target),
    /// What is awaited is simply not there, which `optional` forgives.
    Absent(Error),
    Other(Error),
}

/// A wait that ran out, or anything else that stops the task.
pub(super) struct Failure {
    pub error: Error,
    pub is_absence: bool,
}

/// What was last done, so that the next step does not mistake the old screen for the app's answer.
#[derive(Default)]
pub(super) struct LastTouch {
    at: Option<Instant>,
    /// For a tap or key press: the screen that it was made on, and where.
    on: Option<(Digest, Option<Point>)>,
    /// The refs of what was dismissed and has not gone away since. None is tapped a second time.
    dismissed: Vec<String>,
}

/// Follows a target's bounds from look to look.
#[derive(Default)]
struct Motion {
    /// The last bounds, with the keyboard's, and since when they have been so.
    rest: Option<((Rect, Option<Rect>), Instant)>,
    /// What all its bounds have had in common, and since when.
    core: Option<(Rect, Instant)>,
}

impl Deed {
    pub(super) fn new(verb: impl Into<String>, primitive: Primitive) -> Self {
        Self {
            purpose: Purpose::Step,
            primitive,
            verb: verb.into(),
            aim: None,
            to: None,
            presses: false,
            by_ref: false,
        }
    }

    pub(super) fn at(self, aim: Aim, target: &Target, presses: bool) -> Self {
        let by_ref = matches!(target, Target::Element(selector) if selector.to_string().contains("ref: "));
        Self { aim: Some(aim), presses, by_ref, ..self }
    }

    /// Something that goes to whatever has the focus, wherever that is or is moving to.
    pub(super) fn on_focus(verb: String, primitive: Primitive, sight: &Sight, focused: Option<usize>) -> Self {
        let aim = |index: usize| Aim {
            element: Some(index),
            point: sight.real.elements[index].bounds.centre(),
            area: sight.real.size.rect(),
        };
        Self { aim: focused.map(aim), ..Self::new(verb, primitive) }
    }

    pub(super) fn tap(sight: &Sight, aim: Aim, target: &Target, times: u32, hold: Option<Duration>) -> Self {
        let element = aim.element.filter(|_| matches!(target, Target::Element(_)));
        let key = element.and_then(|index| sight.real.elements[index].key.clone());
        Self::new("tap", Primitive::Tap { point: aim.point, times, hold, key }).at(aim, target, true)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { error, is_absence: false }
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        failure.error
    }
}

pub(super) fn aim(sight: &Sight, target: &Target, using: Use) -> Result<Aim, Obstacle> {
    act::aim(&sight.tree(), target, using).map_err(|miss| Obstacle::Miss(miss, target.clone()))
}

impl Run<'_> {
    /// Looks until `plan` yields a deed whose element is still, and does it. A deed that provably did not reach the
    /// device is planned again from a new look. Returns what was done, and the look that it was done from.
    pub(super) async fn act(
        &mut self,
        plan: impl Fn(&Sight) -> Result<Option<Deed>, Obstacle>,
    ) -> Result<(String, Sight), Failure> {
        let deadline = Instant::now() + self.patience;
        loop {
            let (deed, sight) = self.await_deed(&plan, deadline).await?;
            let Some(deed) = deed else { return Ok((String::new(), sight)) };
            match self.perform(&deed, Some(&sight)).await? {
                Ok(done) => return Ok((done, sight)),
                // The screen moved on between the look and the touch, which is no failure of the device.
                Err(refusal) if refusal.code == Code::StaleObservation && Instant::now() < deadline => {}
                Err(refusal) => self.retry(refusal).await?,
            }
        }
    }

    /// Does something that needs no look first.
    pub(super) async fn act_blind(&mut self, deed: &Deed) -> Result<String, Error> {
        if self.picture_owed.is_some() || self.last_touch.on.is_some() {
            self.await_reaction().await?;
            self.take_owed_picture().await?;
        }
        loop {
            match self.perform(deed, None).await? {
                Ok(done) => return Ok(done),
                Err(refusal) => self.retry(refusal).await?,
            }
        }
    }

    /// Looks until `read` yields something, without touching the device but to dismiss what is in the way.
    pub(super) async fn await_seen<T>(
        &mut self,
        read: impl Fn(&Sight) -> Result<T, Obstacle>,
    ) -> Result<(T, Sight), Failure> {
        let deadline = Instant::now() + self.patience;
        let (_, sight) = self.await_deed(&|sight: &Sight| read(sight).map(|_| None), deadline).await?;
        Ok((read(&sight).map_err(|obstacle| obstacle.into_failure(&sight))?, sight))
    }

    /// Gives the app its moment to answer the last action: its work to end, or the screen to change at all.
    pub(super) async fn await_reaction(&mut self) -> Result<Sight, Error> {
        loop {
            let sight = self.current().await?;
            match self.reaction_due(&sight, None) {
                Some(until) => self.await_change(until).await?,
                None => return Ok(sight),
            }
        }
    }

    pub(super) fn touched_at(&self) -> Instant {
        self.last_touch.at.unwrap_or_else(Instant::now)
    }

    pub(super) async fn retry(&mut self, refusal: Error) -> Result<(), Error> {
        if !refusal.retryable || self.attempts > self.segment.plan.budgets.max_retries {
            return Err(refusal);
        }
        self.attempts += 1;
        self.await_change(Instant::now() + REACTION).await
    }

    async fn await_deed(
        &mut self,
        plan: &impl Fn(&Sight) -> Result<Option<Deed>, Obstacle>,
        deadline: Instant,
    ) -> Result<(Option<Deed>, Sight), Failure> {
        let (began, mut history) = (Instant::now(), Vec::<(Duration, String, u32)>::new());
        let (mut motion, mut dismissal) = (Motion::default(), Dismisser::default());
        let mut deadline = deadline;
        loop {
            let sight = self.current().await?;
            let planned = self.check_app(&sight).and_then(|()| plan(&sight));
            let aim = planned.as_ref().ok().and_then(|deed| deed.as_ref()?.aim);
            if let Some(until) = self.reaction_due(&sight, aim.map(|aim| aim.point)) {
                motion.is_still(&sight, aim);
                self.await_change(until).await?;
                continue;
            }
            let (obstacle, until) = match planned {
                Ok(deed) if motion.is_still(&sight, aim) => {
                    // The picture takes time, so what is then acted on comes from a later look.
                    if deed.is_some() && self.take_owed_picture().await? {
                        continue;
                    }
                    return Ok((deed, sight));
                }
                Ok(_) => {
                    let moving = Miss::Moving(aim.and_then(|aim| aim.element).unwrap_or_default());
                    (Obstacle::Miss(moving, Selector::default().into()), Instant::now() + STILL_FOR)
                }
                Err(obstacle) => {
                    motion = Motion::default();
                    (obstacle, deadline)
                }
            };
            if obstacle.may_be_blocked() && self.dismiss(&sight, &mut dismissal).await? {
                deadline = deadline.max(Instant::now() + self.patience.min(PULSES_FOR));
                continue;
            }
            match history.last_mut().filter(|(_, brief, _)| *brief == obstacle.brief()) {
                Some((.., looks)) => *looks += 1,
                None => history.push((sight.requested.saturating_duration_since(began), obstacle.brief(), 1)),
            }
            // What turned up at the last moment is given the time that it takes to be seen at rest.
            let is_moving = matches!(obstacle, Obstacle::Miss(Miss::Moving(_), _)) || dismissal.is_near;
            let is_late = sight.requested >= deadline + if is_moving { PULSES_FOR * 2 } else { Duration::ZERO };
            if is_late && !(is_moving && history.last().is_some_and(|(.., looks)| *looks < 3) && history.len() < 100) {
                return Err(gave_up(obstacle.into_failure(&sight), &sight, began.elapsed(), &history));
            }
            self.await_change(if dismissal.is_near { Instant::now() + STILL_FOR } else { until }).await?;
        }
    }

    /// Steps act only in an app that policy allows, and, once the plan has named its app, only where it may go.
    pub(super) fn check_app(&self, sight: &Sight) -> Result<(), Obstacle> {
        let front = sight.real.app.as_ref().map(|app| &app.app_id);
        if front.is_some() || sight.real.read == Read::Available {
            self.guard.check_app(front).map_err(Obstacle::Other)?;
        }
        let is_expected = |front| {
            let names_it =
                |check: &Check| matches!(check, Check::AppForeground { app_id } if app_id.is_same_app(front));
            self.witness.named_app().is_none() || self.witness.may_visit(front) || self.witness.checks().any(names_it)
        };
        if self.may_be_elsewhere || sight.real.permission_prompt || front.is_none_or(is_expected) {
            return Ok(());
        }
        Err(Obstacle::Other(wrong_app(&self.witness, &sight.look.screen)))
    }

    /// Until when to wait before trusting this look, if the app may not have answered the last action yet.
    /// Without this, two taps on "Next" could both land on the first page's button.
    fn reaction_due(&self, sight: &Sight, next: Option<Point>) -> Option<Instant> {
        let touched = self.last_touch.at?;
        let is_unchanged = |(screen, point): &(Digest, Option<Point>)| {
            *screen == sight.look.digest && (!sight.real.settled || (point.is_some() && *point == next))
        };
        let until = match () {
            () if !sight.real.pending.is_empty() && !sight.real.permission_prompt => {
                touched + Duration::from_millis(PENDING_GRACE_MS)
            }
            () if self.last_touch.on.as_ref().is_some_and(is_unchanged) => touched + REACTION,
            () => return None,
        };
        (sight.requested < until).then_some(until)
    }

    /// Taps the first thing in the plan's `dismiss` that is on screen and still, and says whether it did.
    pub(super) async fn dismiss(&mut self, sight: &Sight, state: &mut Dismisser) -> Result<bool, Error> {
        state.is_near = false;
        let front = sight.real.app.as_ref().map(|app| &app.app_id);
        if self.segment.plan.dismiss.is_empty() || state.taps >= MOST_DISMISSALS || self.guard.check_app(front).is_err()
        {
            return Ok(false);
        }
        let selectors: Vec<Selector> = self.witness.fill(&self.segment.plan.dismiss).map_err(unfilled)?;
        let (deed, reference) = {
            let tree = sight.tree();
            let aims = selectors
                .into_iter()
                .filter_map(|selector| Some((act::aim_at(&tree, &selector, Use::Tap).ok()?, selector)));
            let aims: Vec<_> =
                aims.filter_map(|(aim, selector)| Some((aim, selector, &tree.refs()[aim.element?]))).collect();
            if sight.real.read == Read::Available {
                self.last_touch.dismissed.retain(|gone| aims.iter().any(|(.., reference)| *reference == gone));
            }
            let found = aims.into_iter().find(|(.., reference)| !self.last_touch.dismissed.contains(reference));
            let Some((aim, selector, reference)) = found else { return Ok(false) };
            state.is_near = !state.motion.is_still(sight, Some(aim));
            if state.is_near {
                return Ok(false);
            }
            (Deed { purpose: Purpose::Dismiss, ..Deed::tap(sight, aim, &selector.into(), 1, None) }, reference.clone())
        };
        self.guard.check_risk(tapproof_model::policy::Risk::UiMutation)?;
        (state.taps, state.motion) = (state.taps + 1, Motion::default());
        if self.perform(&deed, Some(sight)).await?.is_ok() {
            self.last_touch.dismissed.push(reference);
        }
        Ok(true)
    }

    /// The one place where the device is touched. The inner error means that provably nothing was sent.
    pub(super) async fn perform(&mut self, deed: &Deed, from: Option<&Sight>) -> Result<Result<String, Error>, Error> {
        let element = deed.aim.and_then(|aim| aim.element).zip(from);
        if let Some((index, sight)) = element.filter(|_| deed.presses) {
            let is_risky = self.guard.check_names(names_at(&sight.tree(), index))?;
            if is_risky {
                self.limitation(&format!(
                    "{} has a risky label, and was acted on with the operator's approval",
                    sight.tree().describe(index)
                ));
            }
        }
        let name = element.map(|(index, sight)| format!(" {}", sight.tree().describe(index))).unwrap_or_default();
        let action = self.masker.scrub(&format!("{}{name}", deed.verb));
        let selector =
            element.filter(|_| deed.by_ref).map(|(index, sight)| Box::new(suggest_in(&sight.masked_tree(), index)));
        let (purpose, point) = (deed.purpose, deed.aim.map(|aim| aim.point));

        self.halt.check()?;
        // The pages of a search are of no interest to anyone, unless they are a sweep's, which keeps its own.
        if purpose != Purpose::Search {
            self.keep()?;
        }
        let element = element.map(|(index, _)| index).filter(|_| purpose != Purpose::Search);
        self.record(Fact::Intent(Intent { purpose, action: action.clone(), element, point, to: deed.to, selector }));
        // Sync first: after a crash, an intent with no receipt is the only sign that the tap may have landed.
        let outcome = match self.spool.sync(false).await.and_then(|()| self.halt.check()) {
            Ok(()) => self.deliver(&deed.primitive).await,
            Err(error) => Err(Undelivered::NotSent(Error { retryable: false, ..error })),
        };
        let delivery = match outcome {
            Ok(()) => Delivery::Sent,
            Err(Undelivered::NotSent(_)) => Delivery::NotSent,
            Err(Undelivered::Unknown(_)) => Delivery::Unknown,
        };
        self.record(Fact::Receipt { delivery });
        self.sight = None;
        match outcome {
            Ok(()) => {
                let awaits_answer = matches!(
                    deed.primitive,
                    Primitive::Tap { .. } | Primitive::Press { .. } | Primitive::AnswerPrompt { .. }
                );
                self.last_touch.at = Some(Instant::now());
                self.last_touch.on = from.filter(|_| awaits_answer).map(|sight| (sight.look.digest.clone(), point));
                Ok(Ok(action))
            }
            Err(Undelivered::NotSent(refusal)) => Ok(Err(refusal)),
            Err(Undelivered::Unknown(error)) => {
                self.unknown = true;
                let is_halt = matches!(error.code, Code::Cancelled | Code::Timeout);
                let code =
                    if is_halt || error.code == Code::DeviceUnavailable { error.code } else { Code::OutcomeUnknown };
                let message = if is_halt {
                    error.message
                } else {
                    format!("`{action}` may or may not have happened, and is not repeated: {error}")
                };
                Err(Error { code, message, retryable: false, ..error })
            }
        }
    }

    /// A halt gives the action a moment to finish, so that a cancel need not leave its outcome unknown.
    async fn deliver(&mut self, primitive: &Primitive) -> Result<(), Undelivered> {
        let limit = match primitive {
            Primitive::Install { .. } => super::LONGEST_BUDGET,
            _ => self.node.lab.settings.action_timeout,
        };
        let silent = |_| {
            Err(Undelivered::Unknown(Error::new(
                Code::OutcomeUnknown,
                format!("the device did not answer within {limit:?}"),
            )))
        };
        let mut performing = std::pin::pin!(timeout(limit, self.driver.perform(primitive)));
        match self.halt.unless(&mut performing).await {
            Ok(outcome) => outcome.unwrap_or_else(silent),
            Err(halt) => {
                timeout(LAST_MOMENT, performing).await.map_err(|_| Undelivered::Unknown(halt))?.unwrap_or_else(silent)
            }
        }
    }
}

/// What one wait knows of the plan's `dismiss`.
#[derive(Default)]
pub(super) struct Dismisser {
    motion: Motion,
    taps: u32,
    /// Something to dismiss is on screen, and not yet seen at rest.
    pub is_near: bool,
}

impl Motion {
    fn is_still(&mut self, sight: &Sight, aim: Option<Aim>) -> bool {
        // A point stays where it is, whatever passes under it.
        let Some(index) = aim.filter(|aim| aim.area != sight.real.size.rect()).and_then(|aim| aim.element) else {
            return true;
        };
        let bounds = sight.real.elements[index].bounds;
        let place = (bounds, sight.real.keyboard);
        let rest = self.rest.filter(|(old, _)| *old == place).unwrap_or((place, sight.received));
        // One that pulses for ever never rests, but keeps to the same spot.
        let core = self.core.map(|(core, since)| (core.intersect(bounds), since));
        let core = core
            .filter(|(core, _)| core.area() * 2 >= bounds.area() && core.contains(bounds.centre()))
            .unwrap_or((bounds, sight.received));
        (self.rest, self.core) = (Some(rest), Some(core));
        sight.real.settled || sight.requested >= rest.1 + STILL_FOR || sight.requested >= core.1 + PULSES_FOR
    }
}

impl Obstacle {
    fn brief(&self) -> String {
        match self {
            Self::Miss(miss, _) => miss.brief(),
            Self::Absent(error) | Self::Other(error) => error.message.clone(),
        }
    }

    /// A banner or prompt could be the cause. Where only the top window is read, it hides the target altogether.
    fn may_be_blocked(&self) -> bool {
        !matches!(self, Self::Miss(Miss::Several(_) | Miss::Moving(_) | Miss::Unread(_), _))
    }

    pub(super) fn into_failure(self, sight: &Sight) -> Failure {
        match self {
            Self::Miss(miss, target) => {
                let is_absence = miss.is_absence() && !sight.real.truncated;
                Failure { error: miss.explain(&sight.masked_tree(), &target), is_absence }
            }
            Self::Absent(error) => Failure { error, is_absence: sight.real.read == Read::Available },
            Self::Other(error) => error.into(),
        }
    }
}

/// Adds to a failure how the wait went, with repeats folded.
fn gave_up(failure: Failure, sight: &Sight, waited: Duration, history: &[(Duration, String, u32)]) -> Failure {
    let spell =
        |(at, brief, looks): &(Duration, String, u32)| format!("{:.1}s {brief} ({looks} looks)", at.as_secs_f32());
    let history: Vec<String> = history.iter().skip(history.len().saturating_sub(8)).map(spell).collect();
    let mut error = failure.error;
    error.message = format!("{error} (gave up after {:.1}s)", waited.as_secs_f32());
    if sight.real.permission_prompt {
        error.hint = Some("a permission prompt is open; answer it with a system_dialog step".to_owned());
    }
    Failure { error: Error { retryable: false, ..error.details(serde_json::json!({ "history": history })) }, ..failure }
}

/// How long an element must keep its place, where the driver cannot say that nothing moves.
pub(super) const STILL_FOR: Duration = Duration::from_millis(60);
const PULSES_FOR: Duration = Duration::from_secs(1);
/// How long an unchanged screen is taken to mean that the app has yet to answer.
const REACTION: Duration = Duration::from_millis(500);
const LAST_MOMENT: Duration = Duration::from_secs(2);
const MOST_DISMISSALS: u32 = 10;
