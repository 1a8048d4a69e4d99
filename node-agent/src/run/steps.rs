//! What each step means, in looks and primitives.

use std::time::Duration;

use tapproof_driver::Primitive;
use tapproof_model::{
    act::{Use, read_back::focused_field},
    error::{Code, Error},
    event::Fact,
    ids::AppId,
    plan::{Action, Build, Button, Chord, Key, Keycap, Step, StepKind},
    selector::Target,
};
use tokio::time::Instant;

use super::{
    Ended, Run,
    act::{Failure, Obstacle, aim},
    gestures::swipe,
    look::Sight,
    touch::Deed,
};

/// An optional step forgives only absence.
pub(super) fn forgive(optional: bool, outcome: Result<String, Failure>) -> Result<Ended, Error> {
    match outcome {
        Ok(done) => Ok(Ended::Done(done)),
        Err(failure) if optional && failure.is_absence => {
            Ok(Ended::Skipped(format!("it is optional, and {}", failure.error)))
        }
        Err(failure) => Err(failure.error),
    }
}

/// The control that Enter or Space would work, and whose label is then as risky as if it were tapped.
pub(super) fn focused_control(sight: &Sight) -> Option<usize> {
    let focused = sight.real.elements.iter().rposition(|element| element.focused);
    focused.filter(|&index| sight.real.elements[index].is_control() && Some(index) != focused_field(&sight.real))
}

impl Run<'_> {
    pub(super) async fn perform_step(&mut self, index: usize, step: &Step) -> Result<Ended, Error> {
        let lasting = |given: &Option<u64>, default: u64| Duration::from_millis(given.unwrap_or(default));
        let outcome = match &step.action {
            Action::Expect { criteria } => self.checkpoint(criteria.clone()).await,
            Action::Tap { target, times, duration_ms, button } => {
                let (times, hold) = (times.unwrap_or(1), duration_ms.map(Duration::from_millis));
                match button {
                    Button::Left => self.tap(target, times, hold).await,
                    Button::Right | Button::Middle => self.click(target, *button, times, hold).await,
                }
            }
            Action::Hover { target } => self.hover(target).await,
            Action::Scroll { direction, target, notches } => {
                self.wheel(target.as_ref(), *direction, notches.unwrap_or(3)).await
            }
            Action::LongPress { target, duration_ms } => self.tap(target, 1, Some(lasting(duration_ms, 1_000))).await,
            Action::PressKey { key } => self.press(key).await,
            Action::Swipe { direction, target, distance, duration_ms } => {
                self.gesture(target.as_ref(), |aim, screen| {
                    swipe(aim, target.as_ref(), screen, *direction, distance.unwrap_or(0.5), lasting(duration_ms, 200))
                })
                .await
            }
            Action::Pinch { scale, target, duration_ms } => {
                let duration = lasting(duration_ms, 400);
                self.gesture(target.as_ref(), |aim, _| {
                    Deed::new("pinch", Primitive::Pinch { area: aim.area, scale: *scale, duration })
                })
                .await
            }
            Action::Drag { target, to, duration_ms } => self.drag(target, to, lasting(duration_ms, 400)).await,
            Action::ScrollTo { target, direction, within } => {
                self.scroll_to(target, *direction, within.as_deref(), step.timeout_ms.is_some()).await
            }
            Action::Select { target, value } => self.select(target, value).await,
            Action::Capture { target, name, pattern } => self.capture(target, name, pattern.as_deref()).await,
            Action::HideKeyboard {} => self.hide_keyboard().await,
            Action::SystemDialog { answer } => {
                let none = || Obstacle::Absent(Error::new(Code::ElementNotFound, "no permission prompt appeared"));
                let deed =
                    || Some(Deed::new(format!("{answer} the permission"), Primitive::AnswerPrompt { answer: *answer }));
                self.act(|sight| sight.real.permission_prompt.then(deed).ok_or_else(none)).await.map(|(done, _)| done)
            }
            Action::Wait { duration_ms } => Ok(self.wait(Duration::from_millis(*duration_ms)).await?),
            Action::Screenshot {} => {
                self.await_reaction().await?;
                let mut after = self.picture_owed.take().unwrap_or_default();
                after.push(index);
                Ok(self.take_picture(after).await.map(|()| "took a screenshot".to_owned())?)
            }
            Action::InstallApp(build) => Ok(self.install(build).await?),
            Action::Intercept(_) | Action::WatchTraffic { .. } => Ok(self.set_rule(index, &step.action)?),
            action => Ok(self.whole_app(action).await?),
        };
        forgive(step.optional, outcome)
    }

    async fn whole_app(&mut self, action: &Action) -> Result<String, Error> {
        let primitive = match action.clone() {
            Action::LaunchApp(options) => Primitive::Launch { app: self.app(options.app_id.as_ref()).await?, options },
            Action::TerminateApp { app_id } => Primitive::Terminate { app: self.app(app_id.as_ref()).await? },
            Action::SetPermission { permission, granted, app_id } => {
                Primitive::SetPermission { app: self.app(app_id.as_ref()).await?, permission, granted }
            }
            Action::OpenUrl { url } => Primitive::OpenUrl { url },
            Action::SetOrientation { orientation } => Primitive::SetOrientation { orientation },
            Action::SetLocation { latitude, longitude } => Primitive::SetLocation { latitude, longitude },
            other => {
                return Err(Error::new(Code::Internal, format!("`{}` is not a step on the whole app", other.name())));
            }
        };
        let verb = match &primitive {
            Primitive::Launch { app, .. } | Primitive::Terminate { app } => format!("{} {app}", action.name()),
            _ => action.to_string(),
        };
        if action.traits().kind == StepKind::Restart {
            self.await_writes(Instant::now() + self.patience).await?;
        }
        self.act_blind(&Deed::new(verb, primitive)).await
    }

    /// The app that a step names, else the plan's, else the one in front.
    async fn app(&mut self, named: Option<&AppId>) -> Result<AppId, Error> {
        if named.is_none() && self.witness.app().is_none() {
            self.look().await?;
            self.keep()?;
        }
        let unnamed =
            || Error::new(Code::AppNotFound, "no app is named, and none is in front").hint("give the plan an `app_id`");
        let app = named.or(self.witness.app()).cloned().ok_or_else(unnamed)?;
        self.guard.check_launch(&app).map(|()| self.segment.secrets.app_with_password(app))
    }

    async fn install(&mut self, build: &Build) -> Result<String, Error> {
        if self.installed.as_ref() == Some(&build.digest) {
            return Ok(format!("{} ({}) was already installed", build.path, build.digest.short()));
        }
        let unpacked = self.halt.unless(self.node.builds.unpack(build)).await??;
        *self.installed = None;
        self.record(Fact::Progress { message: format!("installing {}", build.path) });
        let primitive = Primitive::Install { path: unpacked.path.clone(), kind: build.kind };
        let done =
            self.act_blind(&Deed::new(format!("install {} ({})", build.path, build.digest.short()), primitive)).await?;
        *self.installed = Some(build.digest.clone());
        Ok(done)
    }

    pub(super) async fn tap(&mut self, target: &Target, times: u32, hold: Option<Duration>) -> Result<String, Failure> {
        let plan = |sight: &Sight| Ok(Some(Deed::tap(sight, aim(sight, target, Use::Tap)?, target, times, hold)));
        Ok(self.act(plan).await?.0)
    }

    async fn press(&mut self, chord: &Chord) -> Result<String, Failure> {
        let plan = |sight: &Sight| {
            let works_it = matches!(chord.key(), Some(Keycap::Common(Key::Enter | Key::Space)));
            let control = focused_control(sight).filter(|_| works_it);
            let verb = format!("press {chord}{}", if control.is_some() { " on" } else { "" });
            let whole = || Primitive::Chord { chord: chord.clone() };
            let primitive = chord.plain().map_or_else(whole, |key| Primitive::Press { key });
            Ok(Some(Deed { presses: true, ..Deed::on_focus(verb, primitive, sight, control) }))
        };
        // The keys that leave an app are how a plan gets back from another one.
        self.may_be_elsewhere = matches!(chord.plain(), Some(Key::Back | Key::Home | Key::AppSwitch));
        let pressed = self.act(plan).await;
        self.may_be_elsewhere = false;
        let (done, from) = pressed?;
        // What is spelled into a field key by key, or pasted, is typed text all the same.
        if let (Some(Keycap::Character(_)), Some(field)) = (chord.key(), focused_field(&from.real)) {
            self.record(Fact::Typed { fields: vec![field] });
        }
        Ok(done)
    }

    async fn hide_keyboard(&mut self) -> Result<String, Failure> {
        let plan =
            |sight: &Sight| Ok(sight.real.keyboard.map(|_| Deed::new("hide the keyboard", Primitive::HideKeyboard)));
        let (done, from) = self.act(plan).await?;
        if from.real.keyboard.is_none() {
            return Ok("no keyboard was up".to_owned());
        }
        let stays = || Obstacle::Other(Error::new(Code::ActionFailed, "the keyboard is still up"));
        self.await_seen(|sight| sight.real.keyboard.map_or(Ok(()), |_| Err(stays()))).await?;
        Ok(done)
    }

    async fn wait(&mut self, duration: Duration) -> Result<String, Error> {
        let until = Instant::now() + duration.min(super::LONGEST_BUDGET);
        while self.witness.watches_for_text() && Instant::now() < until {
            self.look().await?;
            self.await_change(until).await?;
        }
        self.await_writes(until).await?;
        self.halt.unless(tokio::time::sleep_until(until)).await?;
        Ok(format!("waited {} ms", duration.as_millis()))
    }
}
