//! Waiting until something can be done: the right app in front, its answer to the last action in, and one target
//! that is still. Whatever stands in the way for too long becomes the step's failure.

use std::time::Duration;

use tapproof_judge::{PENDING_GRACE_MS, wrong_app};
use tapproof_model::{
    act::{self, Aim, Miss, Use},
    error::{Code, Error},
    geometry::Point,
    ids::Digest,
    plan::Check,
    screen::{Read, Work, WorkKind},
    selector::{Selector, Target},
};
use tokio::time::Instant;

use super::{
    Run,
    dismiss::Dismisser,
    look::Sight,
    motion::{Motion, PULSES_FOR, STILL_FOR},
    touch::Deed,
};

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

    /// Whether the last action's work is still going, of the kind that the next step waits for.
    pub(super) fn is_loading(&self, sight: &Sight) -> bool {
        self.witness.pending(&sight.look.screen).any(|work| !work.lingering)
    }

    /// Waits until no write of an input is under way, or until `until`. The looks also let the driver see the screen
    /// as it is before a refusal reaches the app.
    pub(super) async fn await_writes(&mut self, until: Instant) -> Result<(), Error> {
        while self.witness.shows_requests() && self.last_touch.at.is_some() && Instant::now() < until {
            let sight = self.current().await?;
            let may_write = |work: &Work| !work.background && (work.is_write() || work.kind == WorkKind::Timer);
            if !self.witness.pending(&sight.look.screen).any(may_write) {
                break;
            }
            self.await_change(until).await?;
        }
        Ok(())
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
            () if self.is_loading(sight) && !sight.real.permission_prompt => {
                touched + Duration::from_millis(PENDING_GRACE_MS)
            }
            () if self.last_touch.on.as_ref().is_some_and(is_unchanged) => touched + REACTION,
            () => return None,
        };
        (sight.requested < until).then_some(until)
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

/// How long an unchanged screen is taken to mean that the app has yet to answer.
const REACTION: Duration = Duration::from_millis(500);
