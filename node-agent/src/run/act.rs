//! Waiting until something can be done: the right app in front, its answer to the last action in, and one target
//! that is still. Whatever stands in the way for too long becomes the step's failure.

use std::time::Duration;

use tapproof_judge::{PENDING_GRACE_MS, wrong_app};
use tapproof_plan::Check;
use tapproof_screen::{
    Read, Work, WorkKind,
    act::{self, Aim, Miss, Use},
    selector::{Selector, Target},
};
use tapproof_types::{
    error::{Code, Error},
    geometry::Point,
    ids::Digest,
};
use tokio::time::Instant;

use super::{
    Run,
    approach::Approach,
    dismiss::Dismisser,
    motion::{Motion, PULSES_FOR, STILL_FOR},
    read::LiveScreen,
    touch::Touch,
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

pub(super) fn aim(live: &LiveScreen, target: &Target, using: Use) -> Result<Aim, Obstacle> {
    act::aim(&live.tree(), target, using).map_err(|miss| Obstacle::Miss(miss, target.clone()))
}

impl Run<'_> {
    /// Reads the screen until `plan` yields a touch whose element is still, and performs it. A touch that provably did
    /// not reach the device is planned again from a new read. Returns what was done, and the read that it was done
    /// from.
    pub(super) async fn act(
        &mut self,
        plan: impl Fn(&LiveScreen) -> Result<Option<Touch>, Obstacle>,
    ) -> Result<(String, LiveScreen), Failure> {
        let deadline = Instant::now() + self.step.timeout;
        loop {
            // Boxed, or each caller would hold it on its stack, several times over in a debug build.
            let (touch, live) = Box::pin(self.await_touch(&plan, deadline)).await?;
            let Some(touch) = touch else { return Ok((String::new(), live)) };
            match Box::pin(self.perform(&touch, Some(&live))).await? {
                Ok(done) => return Ok((done, live)),
                // The screen moved on between the read and the touch, which is no failure of the device.
                Err(refusal) if refusal.code == Code::StaleObservation && Instant::now() < deadline => {}
                Err(refusal) => self.retry(refusal).await?,
            }
        }
    }

    /// Does something that needs no read first.
    pub(super) async fn act_blind(&mut self, touch: &Touch) -> Result<String, Error> {
        if self.screen.pending_screenshot.is_some() || self.screen.last_touch.on.is_some() {
            self.await_reaction().await?;
            self.take_pending_screenshot().await?;
        }
        loop {
            match self.perform(touch, None).await? {
                Ok(done) => return Ok(done),
                Err(refusal) => self.retry(refusal).await?,
            }
        }
    }

    /// Reads the screen until `read` yields something. It touches the device only to dismiss what is in the way.
    pub(super) async fn await_seen<T>(
        &mut self,
        read: impl Fn(&LiveScreen) -> Result<T, Obstacle>,
    ) -> Result<(T, LiveScreen), Failure> {
        let deadline = Instant::now() + self.step.timeout;
        let (_, live) = Box::pin(self.await_touch(&|live: &LiveScreen| read(live).map(|_| None), deadline)).await?;
        Ok((read(&live).map_err(|obstacle| obstacle.into_failure(&live))?, live))
    }

    /// Gives the app its moment to answer the last action: its work to end, or the screen to change at all.
    pub(super) async fn await_reaction(&mut self) -> Result<LiveScreen, Error> {
        loop {
            let live = self.current().await?;
            match self.reaction_due(&live, None) {
                Some(until) => self.await_change(until).await?,
                None => return Ok(live),
            }
        }
    }

    /// Whether the last action's work is still going, of the kind that the next step waits for.
    pub(super) fn is_loading(&self, live: &LiveScreen) -> bool {
        self.task.history.pending(&live.read.screen).any(|work| !work.lingering)
    }

    /// Waits until no write of an input is under way, or until `until`. The reads also let the driver see the screen
    /// as it is before a refusal reaches the app.
    pub(super) async fn await_writes(&mut self, until: Instant) -> Result<(), Error> {
        while self.task.history.shows_requests() && self.screen.last_touch.at.is_some() && Instant::now() < until {
            let live = self.current().await?;
            let may_write = |work: &Work| !work.background && (work.is_write() || work.kind == WorkKind::Timer);
            if !self.task.history.pending(&live.read.screen).any(may_write) {
                break;
            }
            self.await_change(until).await?;
        }
        Ok(())
    }

    pub(super) fn touched_at(&self) -> Instant {
        self.screen.last_touch.at.unwrap_or_else(Instant::now)
    }

    pub(super) async fn retry(&mut self, refusal: Error) -> Result<(), Error> {
        if !refusal.retryable || self.step.attempts > self.segment.plan.budgets.max_retries {
            return Err(refusal);
        }
        self.step.attempts += 1;
        self.await_change(Instant::now() + REACTION).await
    }

    async fn await_touch(
        &mut self,
        plan: &impl Fn(&LiveScreen) -> Result<Option<Touch>, Obstacle>,
        deadline: Instant,
    ) -> Result<(Option<Touch>, LiveScreen), Failure> {
        let (began, mut history) = (Instant::now(), Vec::<(Duration, String, u32)>::new());
        let (mut motion, mut dismissal, mut approach) = (Motion::default(), Dismisser::default(), Approach::default());
        let mut deadline = deadline;
        loop {
            let live = self.current().await?;
            let planned = self.check_app(&live).and_then(|()| plan(&live));
            let aim = planned.as_ref().ok().and_then(|touch| touch.as_ref()?.aim);
            if let Some(until) = self.reaction_due(&live, aim.map(|aim| aim.point)) {
                motion.is_still(&live, aim);
                self.await_change(until).await?;
                continue;
            }
            let obstacle = match planned {
                Ok(touch) if motion.is_still(&live, aim) => {
                    // A screenshot of its own takes time, so what is then acted on comes from a later read.
                    if touch.is_some() && (self.take_pending_screenshot().await? || self.compare_before_input().await?)
                    {
                        continue;
                    }
                    return Ok((touch, live));
                }
                Ok(_) => {
                    let moving = Miss::Moving(aim.and_then(|aim| aim.element).unwrap_or_default());
                    Obstacle::Miss(moving, Selector::default().into())
                }
                Err(obstacle) => {
                    motion = Motion::default();
                    obstacle
                }
            };
            if obstacle.may_be_blocked() && self.dismiss(&live, &mut dismissal).await? {
                deadline = deadline.max(Instant::now() + self.step.timeout.min(PULSES_FOR));
                continue;
            }
            // A row that was left out may have it after all, in words that only its style gives it.
            let has_waited = live.requested >= deadline.min(began + NAMED_ROWS_FOR);
            if matches!(obstacle, Obstacle::Miss(Miss::Absent, _))
                && live.real.partial
                && has_waited
                && !self.step.needs_every_row
            {
                (self.step.needs_every_row, deadline) = (true, deadline.max(Instant::now() + STILL_FOR));
                continue;
            }
            if !dismissal.is_near && self.approach(&live, &obstacle, &mut approach).await? {
                deadline = deadline.max(Instant::now() + self.step.timeout.min(PULSES_FOR));
                continue;
            }
            match history.last_mut().filter(|(_, brief, _)| *brief == obstacle.brief()) {
                Some((.., reads)) => *reads += 1,
                None => history.push((live.requested.saturating_duration_since(began), obstacle.brief(), 1)),
            }
            // What turned up at the last moment is given the time that it takes to be seen at rest.
            let is_moving =
                matches!(obstacle, Obstacle::Miss(Miss::Moving(_), _)) || dismissal.is_near || approach.is_due;
            let is_late = live.requested >= deadline + if is_moving { PULSES_FOR * 2 } else { Duration::ZERO };
            let is_hopeless = self.step.gives_up_asleep && live.real.is_asleep();
            let is_late = is_late || (is_hopeless && matches!(obstacle, Obstacle::Absent(_)));
            if is_late && !(is_moving && history.last().is_some_and(|(.., reads)| *reads < 3) && history.len() < 100) {
                return Err(gave_up(obstacle.into_failure(&live), &live, began.elapsed(), &history));
            }
            if matches!(obstacle, Obstacle::Miss(Miss::Moving(_), _)) {
                self.await_second_look(&live).await?;
                continue;
            }
            self.await_change(if dismissal.is_near { Instant::now() + STILL_FOR } else { deadline }).await?;
        }
    }

    /// Waits until another read could show that the target is still.
    async fn await_second_look(&mut self, live: &LiveScreen) -> Result<(), Error> {
        let until = live.received + STILL_FOR;
        // Such a driver may say sooner that the screen is at rest, and asking it costs little.
        if self.screen.has_seen_rest && live.cost() < STILL_FOR {
            return self.await_change(Instant::now() + STILL_FOR).await;
        }
        // A screenshot that cannot overlap a read goes between the two, or it would need a third after it.
        if live.picture.is_none() {
            self.take_pending_screenshot().await?;
        }
        self.screen.live = None;
        self.stop_signal.unless(tokio::time::sleep_until(until)).await
    }

    /// Steps act only in an app that policy allows, and, once the plan has named its app, only where it may go.
    pub(super) fn check_app(&self, live: &LiveScreen) -> Result<(), Obstacle> {
        let front = live.real.app.as_ref().map(|app| &app.app_id);
        if front.is_some() || live.real.read == Read::Available {
            self.guard.check_app(front).map_err(Obstacle::Other)?;
        }
        let is_expected = |front| {
            let names_it =
                |check: &Check| matches!(check, Check::AppForeground { app_id } if app_id.is_same_app(front));
            self.task.history.named_app().is_none()
                || self.task.history.may_visit(front)
                || self.task.history.checks().any(names_it)
        };
        if self.step.may_be_elsewhere || live.real.permission_prompt || front.is_none_or(is_expected) {
            return Ok(());
        }
        Err(Obstacle::Other(wrong_app(&self.task.history, &live.read.screen)))
    }

    /// Until when to wait before trusting this read, if the app may not have answered the last action yet.
    /// Without this, two taps on "Next" could both land on the first page's button.
    fn reaction_due(&self, live: &LiveScreen, next: Option<Point>) -> Option<Instant> {
        let touched = self.screen.last_touch.at?;
        let is_unchanged = |(screen, point): &(Digest, Option<Point>)| {
            *screen == live.read.digest && (!live.real.settled || (point.is_some() && *point == next))
        };
        let until = match () {
            () if live.real.idle => return None,
            () if self.is_loading(live) && !live.real.permission_prompt => {
                touched + Duration::from_millis(PENDING_GRACE_MS)
            }
            () if self.screen.last_touch.on.as_ref().is_some_and(is_unchanged) => touched + REACTION,
            () => return None,
        };
        (live.requested < until).then_some(until)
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

    pub(super) fn into_failure(self, live: &LiveScreen) -> Failure {
        match self {
            Self::Miss(miss, target) => {
                let is_absence = miss.is_absence() && !live.real.truncated && !live.real.partial;
                Failure { error: miss.explain(&live.masked_tree(), &target), is_absence }
            }
            Self::Absent(error) => Failure { error, is_absence: live.real.read == Read::Available },
            Self::Other(error) => error.into(),
        }
    }
}

/// Adds to a failure how the wait went, with repeats folded.
fn gave_up(failure: Failure, live: &LiveScreen, waited: Duration, history: &[(Duration, String, u32)]) -> Failure {
    let spell =
        |(at, brief, reads): &(Duration, String, u32)| format!("{:.1}s {brief} ({reads} reads)", at.as_secs_f32());
    let history: Vec<String> = history.iter().skip(history.len().saturating_sub(8)).map(spell).collect();
    let mut error = failure.error;
    error.message = format!("{error} (gave up after {:.1}s)", waited.as_secs_f32());
    if live.real.permission_prompt {
        error.hint = Some("a permission prompt is open; answer it with a system_dialog step".to_owned());
    }
    let mut details = *error.details.take().filter(|own| own.is_object()).unwrap_or_default();
    details["history"] = history.into();
    Failure { error: Error { retryable: false, ..error.details(details) }, ..failure }
}

/// How long an unchanged screen is taken to mean that the app has yet to answer.
const REACTION: Duration = Duration::from_millis(500);
/// How long a target is looked for only in the rows that have its words.
const NAMED_ROWS_FOR: Duration = Duration::from_secs(1);
