//! What each step means, in looks and primitives.

use std::time::Duration;

use tapproof_driver::Primitive;
use tapproof_model::{
    act::{Aim, Use, read_back::focused_field},
    error::{Code, Error},
    event::Fact,
    geometry::Rect,
    ids::AppId,
    plan::{Action, Build, Direction, Key, Step},
    screen::{Element, Role, Tree},
    selector::{Selector, Target, compile},
    text::{fold, fold_case, has_words, quote},
};
use tokio::time::Instant;

use super::{
    Ended, Run,
    act::{Deed, Failure, Obstacle, aim},
    look::Sight,
};

/// It acts on the device or the app as a whole, and so needs no look first.
pub(super) fn is_blind(action: &Action) -> bool {
    matches!(
        action,
        Action::LaunchApp(_)
            | Action::TerminateApp { .. }
            | Action::InstallApp(_)
            | Action::OpenUrl { .. }
            | Action::SetPermission { .. }
            | Action::SetOrientation { .. }
            | Action::SetLocation { .. }
    )
}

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

impl Run<'_> {
    pub(super) async fn perform_step(&mut self, index: usize, step: &Step) -> Result<Ended, Error> {
        let lasting = |given: &Option<u64>, default: u64| Duration::from_millis(given.unwrap_or(default));
        let outcome = match &step.action {
            Action::Expect { criteria } => self.checkpoint(criteria.clone()).await,
            Action::Tap { target, times, duration_ms } => {
                self.tap(target, times.unwrap_or(1), duration_ms.map(Duration::from_millis)).await
            }
            Action::LongPress { target, duration_ms } => self.tap(target, 1, Some(lasting(duration_ms, 1_000))).await,
            Action::PressKey { key } => self.press(*key).await,
            Action::Swipe { direction, target, distance, duration_ms } => {
                self.gesture(target.as_ref(), |aim| {
                    swipe(aim, *direction, distance.unwrap_or(0.5), lasting(duration_ms, 200))
                })
                .await
            }
            Action::Pinch { scale, target, duration_ms } => {
                let duration = lasting(duration_ms, 400);
                self.gesture(target.as_ref(), |aim| {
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
        self.guard.check_launch(&app).map(|()| app)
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

    async fn press(&mut self, key: Key) -> Result<String, Failure> {
        let plan = |sight: &Sight| {
            // These keys work whatever has the focus, so its label is as risky as if it were tapped.
            let focused = sight
                .real
                .elements
                .iter()
                .rposition(|element| element.focused)
                .filter(|_| matches!(key, Key::Enter | Key::Space));
            let control = focused
                .filter(|&index| sight.real.elements[index].is_control() && Some(index) != focused_field(&sight.real));
            let verb = format!("press {key}{}", if control.is_some() { " on" } else { "" });
            Ok(Some(Deed { presses: true, ..Deed::on_focus(verb, Primitive::Press { key }, sight, control) }))
        };
        // The keys that leave an app are how a plan gets back from another one.
        self.may_be_elsewhere = matches!(key, Key::Back | Key::Home | Key::AppSwitch);
        let pressed = self.act(plan).await;
        self.may_be_elsewhere = false;
        Ok(pressed?.0)
    }

    /// A gesture on a target, or on the whole screen.
    async fn gesture(&mut self, target: Option<&Target>, deed: impl Fn(Aim) -> Deed) -> Result<String, Failure> {
        let centre = Target::Point { point: Rect::new(0, 0, 1000, 1000).centre() };
        if target.is_none() {
            self.clear_the_way().await?;
        }
        let plan = |sight: &Sight| {
            let aim = aim(sight, target.unwrap_or(&centre), Use::Place)?;
            let deed = deed(aim);
            let aim = Aim { element: aim.element.filter(|_| target.is_some()), ..deed.aim.unwrap_or(aim) };
            // "Slide to pay" is as much a press as a tap is.
            Ok(Some(deed.at(aim, target.unwrap_or(&centre), target.is_some())))
        };
        Ok(self.act(plan).await?.0)
    }

    async fn drag(&mut self, target: &Target, to: &Target, duration: Duration) -> Result<String, Failure> {
        let plan = |sight: &Sight| {
            let (from, to) = (aim(sight, target, Use::Place)?, aim(sight, to, Use::Place)?.point);
            let deed = Deed::new("drag", Primitive::Drag { from: from.point, to, duration });
            Ok(Some(Deed { to: Some(to), ..deed.at(from, target, true) }))
        };
        Ok(self.act(plan).await?.0)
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
        self.halt.unless(tokio::time::sleep_until(until)).await?;
        Ok(format!("waited {} ms", duration.as_millis()))
    }

    async fn select(&mut self, selector: &Selector, value: &str) -> Result<String, Failure> {
        let target = Target::from(selector.clone());
        let find = |sight: &Sight| {
            let aim = aim(sight, &target, Use::Tap)?;
            let (tree, named) = (sight.tree(), aim.element.unwrap_or_default());
            // A caption stands for the control that follows it.
            let next =
                (named..tree.indices().end).take(4).find(|&next| tree.get(next).is_control() && tree.is_visible(next));
            let control = tree.owner(named).or(next).unwrap_or(named);
            let area = sight.real.clipped_bounds(control);
            Ok(if control == tree.unit(named) {
                (control, aim)
            } else {
                (control, Aim { element: Some(control), point: area.centre(), area })
            })
        };
        let set = |sight: &Sight| {
            let (control, aim) = find(sight)?;
            let primitive =
                Primitive::Select { element: Box::new(sight.real.elements[control].clone()), value: value.to_owned() };
            Ok(Some(Deed::new(format!("select {} in", quote(value)), primitive).at(aim, &target, true)))
        };
        self.guard.check_names([value])?;
        let ((control, _), before) = self.await_seen(find).await?;
        let (control, shown) = (before.real.elements[control].clone(), choice(&before.tree(), control));
        let done = match self.act(set).await {
            Err(failure) if failure.error.code == Code::UnsupportedAction && control.role != Role::Slider => {
                if shown == fold(value) {
                    return Ok(format!("{} was already selected", quote(value)));
                }
                self.act(|sight| Ok(Some(Deed::tap(sight, find(sight)?.1, &target, 1, None)))).await?;
                // The picker has been opened, so from here on an absence is no longer the optional target's.
                let option = Selector::text(value);
                self.scroll_to(&option, None, None, false).await.map_err(Error::from)?;
                self.tap(&option.into(), 1, None).await.map_err(Error::from)?
            }
            set => set?.0,
        };

        // A drop-down may be set by an option's value and show its text, so any change counts as taken.
        let has_taken = |sight: &Sight| {
            let tree = sight.tree();
            let Some(now) = same_control(&control, &tree).map(|index| choice(&tree, index)) else { return Ok(false) };
            if now != shown || has_words(&fold_case(&now), &fold_case(value)) {
                return Ok(true);
            }
            Err(Obstacle::Other(Error::new(Code::InputLost, format!("the control did not take {}", quote(value)))))
        };
        if !self.await_seen(has_taken).await?.0 {
            self.limitation(&format!("the choice of {} could not be read back, as its control was gone", quote(value)));
        }
        Ok(done)
    }

    async fn capture(&mut self, selector: &Selector, name: &str, pattern: Option<&str>) -> Result<String, Failure> {
        let target = Target::from(selector.clone());
        let pattern =
            pattern.map(compile).transpose().map_err(|error| Error::new(Code::InvalidRequest, error.to_string()))?;
        let read = |sight: &Sight| {
            let (index, tree) = (aim(sight, &target, Use::See)?.element.unwrap_or_default(), sight.masked_tree());
            let lacks = |what: &str| {
                Obstacle::Other(Error::new(Code::ElementNotReady, format!("{} {what}", tree.describe(index))))
            };
            if std::iter::once(index).chain(tree.descendants(index)).any(|inner| tree.get(inner).masked) {
                return Err(lacks("is masked, so its text cannot be captured"));
            }
            let text = choice(&tree, index);
            let value = match &pattern {
                Some(pattern) => {
                    pattern.captures(&text).and_then(|found| found.get(1).or(found.get(0))).map(|found| found.as_str())
                }
                None => Some(text.as_str()),
            };
            value.filter(|value| !value.is_empty()).map(str::to_owned).ok_or_else(|| lacks("has no such text"))
        };
        let (value, _) = self.await_seen(read).await?;
        self.keep()?;
        self.record(Fact::Captured { name: name.to_owned(), value: value.clone() });
        Ok(format!("captured {} as {name}", quote(&value)))
    }
}

fn swipe(aim: Aim, direction: Direction, distance: f64, duration: Duration) -> Deed {
    // The very edge belongs to the system's own gestures.
    let half = distance.clamp(0.05, 0.9) / 2.0;
    let (across, down) = match direction {
        Direction::Up => (0.0, -half),
        Direction::Down => (0.0, half),
        Direction::Left => (-half, 0.0),
        Direction::Right => (half, 0.0),
    };
    let (middle, start, end) =
        (aim.area.centre(), aim.area.at(0.5 - across, 0.5 - down), aim.area.at(0.5 + across, 0.5 + down));
    let is_point = aim.point != middle && aim.area.x == 0 && aim.area.y == 0;
    let (from, to) = match is_point {
        // A swipe on a point starts there.
        true => {
            let moved = |at: i32, start: i32, end: i32, length: i32| (at + end - start).clamp(0, length - 1);
            let (x, y) = (
                moved(aim.point.x, start.x, end.x, aim.area.width),
                moved(aim.point.y, start.y, end.y, aim.area.height),
            );
            (aim.point, tapproof_model::geometry::Point { x, y })
        }
        false => (start, end),
    };
    let deed = Deed::new(format!("swipe {direction}"), Primitive::Swipe { from, to, duration });
    Deed { aim: Some(Aim { point: from, ..aim }), to: Some(to), ..deed }
}

/// What an element holds or shows.
fn choice(tree: &Tree<'_>, index: usize) -> String {
    let element = tree.get(index);
    let shown = element.value.as_deref().map_or_else(|| tree.content(index), fold);
    if shown.is_empty() && element.value.is_none() {
        element.label.as_deref().map(fold).unwrap_or_default()
    } else {
        shown
    }
}

/// Where a control of an earlier read is in this one.
fn same_control(control: &Element, tree: &Tree<'_>) -> Option<usize> {
    let is_it = |other: &Element| match (&control.key, &control.identifier) {
        (Some(_), _) => other.key == control.key,
        (None, Some(_)) => other.identifier == control.identifier,
        (None, None) => other.bounds.contains(control.bounds.centre()),
    };
    tree.indices().find(|&index| tree.get(index).role == control.role && is_it(tree.get(index)))
}
