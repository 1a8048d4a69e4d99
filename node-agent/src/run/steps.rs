//! What each step means, in reads and primitives.

use std::time::Duration;

use tapproof_driver::{Control, Primitive};
use tapproof_plan::{Action, Biometric, Build, Button, Chord, Key, Keycap, Step, StepKind, password};
use tapproof_protocol::event::Fact;
use tapproof_screen::{
    act::{Aim, Use, read_back::focused_field},
    selector::Target,
};
use tapproof_types::{
    error::{Code, Error},
    ids::AppId,
};
use tokio::time::Instant;

use super::{
    Ended, Run,
    act::{Failure, Obstacle, aim},
    gestures::{Surface, swipe},
    read::LiveScreen,
    touch::Touch,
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
pub(super) fn focused_control(live: &LiveScreen) -> Option<usize> {
    let focused = live.real.elements.iter().rposition(|element| element.focused);
    focused.filter(|&index| live.real.elements[index].is_control() && Some(index) != focused_field(&live.real))
}

impl Run<'_> {
    /// `step` is `written` with its values filled in.
    pub(super) async fn perform_step(&mut self, index: usize, written: &Step, step: &Step) -> Result<Ended, Error> {
        let lasting = |given: &Option<u64>, default: u64| Duration::from_millis(given.unwrap_or(default));
        self.look_for(step);
        let outcome = match &step.action {
            Action::Expect { criteria } => self.checkpoint(criteria.clone()).await,
            Action::Tap { target, times, duration_ms, button } => {
                let (times, hold) = (times.unwrap_or(1), duration_ms.map(Duration::from_millis));
                match button {
                    Button::Left => self.tap(target, times, hold).await,
                    Button::Right | Button::Middle => self.click(target, *button, times, hold).await,
                }
            }
            Action::InputText { target, clear_existing, read_back, .. } => {
                // Typed text is filled in at the last moment, from the real secrets.
                let text = password::typed_by(written).unwrap_or_default();
                return self.input_text(text, target.as_ref(), (*clear_existing, *read_back), step.optional).await;
            }
            Action::Hover { target } => self.hover(target).await,
            Action::Scroll { direction, target, notches } => {
                self.wheel(target.as_ref(), *direction, notches.unwrap_or(3)).await
            }
            Action::LongPress { target, duration_ms } => self.tap(target, 1, Some(lasting(duration_ms, 1_000))).await,
            Action::PressKey { key } => self.press(key).await,
            Action::Swipe { direction, target, distance, duration_ms } => {
                let platform = self.device.info().platform;
                self.gesture(target.as_ref(), |aim, tree| {
                    let text = aim.element.filter(|_| matches!(target, Some(Target::Element(_))));
                    let aim = Aim { area: text.map_or(aim.area, |index| tree.swiped_area(index, *direction)), ..aim };
                    swipe(
                        aim,
                        target.as_ref(),
                        Surface { screen: tree.screen.size.rect(), platform },
                        *direction,
                        distance.unwrap_or(0.5),
                        lasting(duration_ms, 200),
                    )
                })
                .await
            }
            Action::Pinch { scale, target, duration_ms } => {
                let duration = lasting(duration_ms, 400);
                self.gesture(target.as_ref(), |aim, _| {
                    Touch::new("pinch", Primitive::Pinch { area: aim.area, scale: *scale, duration })
                })
                .await
            }
            Action::Drag { target, to, duration_ms } => self.drag(target, to, lasting(duration_ms, 400)).await,
            Action::ScrollTo { target, direction, within } => {
                self.scroll_to(target, *direction, within.as_deref(), step.timeout_ms.is_some()).await
            }
            Action::Select { target, value } => self.select(target, value).await,
            Action::Capture { target, name, pattern } => self.capture(target, name, pattern.as_deref()).await,
            Action::UploadFile { target, files } => self.upload(target.as_ref(), files).await,
            Action::SaveState { name } => Ok(self.save_state(name).await?),
            Action::HideKeyboard {} => self.hide_keyboard().await,
            Action::SystemDialog { answer } => {
                let none = || Obstacle::Absent(Error::new(Code::ElementNotFound, "no permission prompt appeared"));
                let touch = || {
                    Some(Touch::new(format!("{answer} the permission"), Primitive::AnswerPrompt { answer: *answer }))
                };
                self.act(|live| live.real.permission_prompt.then(touch).ok_or_else(none)).await.map(|(done, _)| done)
            }
            Action::Wait { duration_ms } => Ok(self.wait(Duration::from_millis(*duration_ms)).await?),
            Action::Screenshot {} => {
                self.await_reaction().await?;
                let mut after = self.screen.pending_screenshot.take().unwrap_or_default();
                after.push(index);
                Ok(self.take_screenshot(after).await.map(|()| "took a screenshot".to_owned())?)
            }
            Action::InstallApp(build) => Ok(self.install(build).await?),
            Action::Intercept(_) | Action::WatchTraffic { .. } => Ok(self.set_rule(index, &step.action)?),
            Action::LaunchApp(options) => {
                let app = self.app(options.app_id.as_ref()).await?;
                options.state.iter().try_for_each(|name| self.stage_state(name))?;
                self.whole_app(&step.action, Primitive::Launch { app, options: options.clone() }).await
            }
            Action::TerminateApp { app_id } => {
                let app = self.app(app_id.as_ref()).await?;
                self.whole_app(&step.action, Primitive::Terminate { app }).await
            }
            Action::SetPermission { permission, granted, app_id } => {
                let (app, permission) = (self.app(app_id.as_ref()).await?, permission.clone());
                self.whole_app(&step.action, Primitive::SetPermission { app, permission, granted: *granted }).await
            }
            Action::OpenUrl { url } => self.whole_app(&step.action, Primitive::OpenUrl { url: url.clone() }).await,
            &Action::SetOrientation { orientation } => {
                self.whole_app(&step.action, Primitive::SetOrientation { orientation }).await
            }
            &Action::SetLocation { latitude, longitude } => {
                self.whole_app(&step.action, Primitive::SetLocation { latitude, longitude }).await
            }
            Action::UninstallApp { app_id } => {
                let app = self.app(app_id.as_ref()).await?;
                *self.installed = None;
                self.control(&step.action, Control::Uninstall { app }).await
            }
            Action::KillApp { app_id } => {
                let app = self.app(app_id.as_ref()).await?;
                self.control(&step.action, Control::Kill { app }).await
            }
            Action::PushNotification(notification) => {
                let (app, notification) = (self.app(notification.app_id.as_ref()).await?, notification.clone());
                self.control(&step.action, Control::Push { app, notification }).await
            }
            Action::ClearKeychain {} => self.control(&step.action, Control::ClearKeychain).await,
            Action::SetClipboard { text } => {
                self.control(&step.action, Control::SetClipboard { text: text.clone() }).await
            }
            &Action::SetDarkMode { enabled } => self.control(&step.action, Control::SetDarkMode { enabled }).await,
            &Action::SetAirplaneMode { enabled } => {
                self.control(&step.action, Control::SetAirplaneMode { enabled }).await
            }
            Action::AddMedia { files } => self.add_media(&step.action, files).await,
            Action::OpenNotifications {} => self.control(&step.action, Control::OpenNotifications).await,
            &Action::Biometric { result } => {
                self.control(&step.action, Control::Biometric { matches: result == Biometric::Match }).await
            }
            Action::Flow(action) => Box::pin(self.flow_action(index, action)).await,
            Action::If { .. }
            | Action::Repeat { .. }
            | Action::Retry { .. }
            | Action::Set { .. }
            | Action::Script { .. }
            | Action::Assert { .. }
            | Action::Http(_) => {
                Err(Error::new(Code::Internal, format!("`{}` does nothing to a device", step.action.name())).into())
            }
        };
        forgive(step.optional, outcome)
    }

    pub(super) async fn whole_app(&mut self, action: &Action, primitive: Primitive) -> Result<String, Failure> {
        let verb = match &primitive {
            Primitive::Launch { app, .. } | Primitive::Terminate { app } => format!("{} {app}", action.name()),
            _ => action.to_string(),
        };
        if action.traits().kind == StepKind::Restart {
            self.await_writes(Instant::now() + self.step.timeout).await?;
        }
        Ok(self.act_blind(&Touch::new(verb, primitive)).await?)
    }

    /// The app that a step names, else the plan's, else the one in front.
    async fn app(&mut self, named: Option<&AppId>) -> Result<AppId, Error> {
        if named.is_none() && self.task.history.app().is_none() {
            self.read_screen().await?;
            self.keep()?;
        }
        let unnamed =
            || Error::new(Code::AppNotFound, "no app is named, and none is in front").hint("give the plan an `app_id`");
        let app = named.or(self.task.history.app()).cloned().ok_or_else(unnamed)?;
        self.guard.check_launch(&app).map(|()| self.segment.secrets.app_with_password(app))
    }

    async fn install(&mut self, build: &Build) -> Result<String, Error> {
        if self.installed.as_ref() == Some(&build.digest) {
            return Ok(format!("{} ({}) was already installed", build.path, build.digest.short()));
        }
        let unpacked = self.stop_signal.unless(self.node.builds.unpack(build)).await??;
        *self.installed = None;
        self.record(Fact::Progress { message: format!("installing {}", build.path) });
        let primitive = Primitive::Install { path: unpacked.path.clone(), kind: build.kind };
        let done = self
            .act_blind(&Touch::new(format!("install {} ({})", build.path, build.digest.short()), primitive))
            .await?;
        *self.installed = Some(build.digest.clone());
        Ok(done)
    }

    pub(super) async fn tap(&mut self, target: &Target, times: u32, hold: Option<Duration>) -> Result<String, Failure> {
        let plan = |live: &LiveScreen| Ok(Some(Touch::tap(live, aim(live, target, Use::Tap)?, target, times, hold)));
        Ok(self.act(plan).await?.0)
    }

    async fn press(&mut self, chord: &Chord) -> Result<String, Failure> {
        let plan = |live: &LiveScreen| {
            let works_it =
                matches!(chord.key(), Some(Keycap::Common(Key::Enter | Key::Space | Key::Action | Key::Center)));
            let control = focused_control(live).filter(|_| works_it);
            let verb = format!("press {chord}{}", if control.is_some() { " on" } else { "" });
            let whole = || Primitive::Chord { chord: chord.clone() };
            let primitive = chord.plain().map_or_else(whole, |key| Primitive::Press { key });
            Ok(Some(Touch { presses: true, ..Touch::on_focus(verb, primitive, live, control) }))
        };
        // The keys that leave an app are how a plan gets back from another one.
        self.step.may_be_elsewhere = matches!(chord.plain(), Some(Key::Back | Key::Home | Key::AppSwitch));
        let pressed = self.act(plan).await;
        self.step.may_be_elsewhere = false;
        let (done, from) = pressed?;
        // What is spelled into a field key by key, or pasted, is typed text all the same.
        if let (Some(Keycap::Character(_) | Keycap::Common(Key::Paste)), Some(field)) =
            (chord.key(), focused_field(&from.real))
        {
            self.record(Fact::Typed { fields: vec![field] });
        }
        Ok(done)
    }

    async fn hide_keyboard(&mut self) -> Result<String, Failure> {
        let plan = |live: &LiveScreen| {
            Ok(live.real.keyboard.map(|_| Touch::new("hide the keyboard", Primitive::HideKeyboard)))
        };
        let (done, from) = self.act(plan).await?;
        if from.real.keyboard.is_none() {
            return Ok("no keyboard was up".to_owned());
        }
        let stays = || Obstacle::Other(Error::new(Code::ActionFailed, "the keyboard is still up"));
        self.await_seen(|live| live.real.keyboard.map_or(Ok(()), |_| Err(stays()))).await?;
        Ok(done)
    }

    async fn wait(&mut self, duration: Duration) -> Result<String, Error> {
        let until = Instant::now() + duration.min(super::LONGEST_BUDGET);
        while self.task.history.watches_for_text() && Instant::now() < until {
            self.read_screen().await?;
            self.await_change(until).await?;
        }
        self.await_writes(until).await?;
        self.stop_signal.unless(tokio::time::sleep_until(until)).await?;
        Ok(format!("waited {} ms", duration.as_millis()))
    }
}
