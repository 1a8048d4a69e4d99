//! A flow's commands that find an element by Maestro's rules, and what a flow forgives in ordinary steps.

mod pictures;
mod scroll;
mod settings;

use std::time::Duration;

use tapproof_driver::Primitive;
use tapproof_judge::weakness_of_tap;
use tapproof_plan::{
    Action, Key, Step,
    flow::{COPIED_TEXT, FlowAction, LOOKUP_MS, OPTIONAL_LOOKUP_MS, Spot},
};
use tapproof_protocol::event::Fact;
use tapproof_screen::{
    Read,
    act::{Aim, read_back::focused_field, unread},
    query::{Query, View},
    text::quote,
};
use tapproof_types::{
    error::{Code, Error},
    geometry::{Point, Rect},
};
use tokio::time::Instant;

pub(super) use self::settings::FlowState;
use super::{
    LONGEST_BUDGET, Run,
    act::{Failure, Obstacle},
    read::LiveScreen,
    touch::Touch,
};

/// Where a spot is on one read.
struct Found {
    aim: Aim,
    /// The text of the drop-down's option that it is.
    option: Option<String>,
}

impl Run<'_> {
    /// Maestro counts a wait from the end of the last command that changed something.
    pub(super) fn set_flow_timeout(&mut self, step: &Step) -> Result<(), Error> {
        let worked_out = step.scope.as_ref().and_then(|scope| scope.number.as_ref()).map(|own| self.filled(own));
        let worked_out = worked_out.transpose()?.map(|text| number::<u64>(&text.replace('_', ""), "a timeout"));
        let is_check = matches!(step.action, Action::Expect { .. });
        let usual_ms = if step.optional && !is_check { OPTIONAL_LOOKUP_MS } else { LOOKUP_MS };
        let passed_ms = match step.action.of_flow() {
            Some(FlowAction::ScrollUntil { .. } | FlowAction::AwaitStill {}) => 0,
            _ if is_check || step.action.of_flow().is_some_and(|action| action.query().is_some()) => {
                self.node.now_ms().saturating_sub(self.task.history.interacted_ms)
            }
            _ => 0,
        };
        let left_ms = worked_out.transpose()?.or(step.timeout_ms).unwrap_or(usual_ms).saturating_sub(passed_ms);
        self.step.timeout = Duration::from_millis(left_ms).min(LONGEST_BUDGET);
        (self.step.is_of_flow, self.step.gives_up_asleep) = (true, step.optional);
        Ok(())
    }

    /// Has a browser's next read answer the flow's queries.
    pub(super) fn ask_for_dom(&mut self) {
        let plan = &self.segment.plan;
        let css = plan.flow.as_ref().map(|_| {
            let written = plan.queries().flat_map(Query::all_css);
            written.filter_map(|css| self.task.history.fill(&css.to_owned()).ok()).collect()
        });
        self.driver.serve_flow(css);
    }

    pub(super) async fn flow_action(&mut self, index: usize, action: &FlowAction) -> Result<String, Failure> {
        match action {
            FlowAction::Tap { at, times, delay_ms, is_long, again_if_unchanged } => {
                let (delay, hold) = (Duration::from_millis(*delay_ms), is_long.then_some(LONG_PRESS));
                self.flow_tap(at, (*times, delay), hold, *again_if_unchanged).await
            }
            FlowAction::Erase { characters } => self.erase(*characters).await,
            FlowAction::Swipe { direction, from, duration_ms } => {
                self.flow_swipe(*direction, from, Duration::from_millis(*duration_ms)).await
            }
            FlowAction::SwipeBetween { from, to, duration_ms } => {
                self.swipe_between(from, to, Duration::from_millis(*duration_ms)).await
            }
            FlowAction::Scroll {} => self.flow_scroll().await,
            FlowAction::ScrollUntil { query, direction, must_be_whole, must_be_centred } => {
                self.scroll_until(query, *direction, *must_be_whole, *must_be_centred).await
            }
            FlowAction::AwaitStill {} => Ok(self.await_still().await?),
            FlowAction::Copy { query } => self.copy(query).await,
            FlowAction::Screenshot { path, crop } => self.flow_screenshot(index, path, crop.as_ref()).await,
            FlowAction::Compare { path, crop, least_percent, baseline } => {
                self.flow_compare(index, path, crop.as_ref(), least_percent, baseline.as_ref()).await
            }
            FlowAction::Travel { points, metres_a_second } => self.travel(points, *metres_a_second).await,
            FlowAction::Turn { orientation } => self.turn(orientation).await,
            FlowAction::Toggle { mode } => self.toggle(*mode).await,
            FlowAction::AssertDark { is_dark } => Ok(self.assert_dark(*is_dark)?),
            FlowAction::Nothing { why } => Ok(self.do_nothing(why)),
            FlowAction::Fail { why, is_fatal } => {
                Err(Error::new(if *is_fatal { Code::FlowError } else { Code::ActionFailed }, why).into())
            }
        }
    }

    async fn flow_tap(
        &mut self,
        at: &Spot,
        (times, delay): (u32, Duration),
        hold: Option<Duration>,
        again_if_unchanged: bool,
    ) -> Result<String, Failure> {
        let is_double = times == 2 && delay <= DOUBLE_TAP;
        let touch = |live: &LiveScreen, Found { aim, option }: Found| {
            let drop_down = aim.element.map(|index| Box::new(live.real.elements[index].clone()));
            let touch = match option.zip(drop_down) {
                Some((value, element)) => {
                    Touch::new(format!("select {} in", quote(&value)), Primitive::Select { element, value })
                }
                None => Touch::new(
                    "tap",
                    Primitive::Tap { point: aim.point, times: 1 + u32::from(is_double), hold, key: None },
                ),
            };
            Touch { aim: Some(aim), presses: true, ..touch }
        };
        at.point.iter().try_for_each(|point| point_in(Rect::default(), point).map(drop))?;
        // Maestro is slow enough for a cover to fade or a button to be enabled first.
        let patient_until = Instant::now() + PATIENCE;
        let plan = |live: &LiveScreen| {
            let found = locate(live, at)?;
            let tree = live.tree();
            let is_in_reach = found
                .aim
                .element
                .is_none_or(|index| tree.is_visible(index) && tree.is_enabled(index) && !tree.get(index).shielded);
            let weakness = at.query.as_ref().filter(|_| !is_in_reach).and_then(|query| weakness_of_tap(&tree, query));
            match weakness.filter(|_| live.requested < patient_until && !live.real.is_asleep()) {
                Some(why) => Err(Obstacle::Other(Error::new(Code::ElementNotReady, why))),
                None => Ok(Some(touch(live, as_touched(live, found)))),
            }
        };
        self.step.timeout = self.step.timeout.max(if self.step.gives_up_asleep { Duration::ZERO } else { PATIENCE });
        let (done, from) = self.act(plan).await?;
        let Ok(again) = locate(&from, at).map(|found| touch(&from, as_touched(&from, found))) else { return Ok(done) };
        for _ in 1..if is_double { 1 } else { times } {
            self.stop_signal.unless(tokio::time::sleep(delay)).await?;
            self.tap_again(&again).await?;
        }
        if again_if_unchanged && self.stays_as(&from).await? {
            self.tap_again(&again).await?;
        }
        Ok(done)
    }

    /// At the same point, whatever is there by now. It is an action of its own, and none follows a side effect.
    async fn tap_again(&mut self, first: &Touch) -> Result<(), Error> {
        let live = self.current().await?;
        let aim = first.aim.map(|aim| Aim { element: element_at(&live, aim.point), ..aim });
        let touch = Touch { aim, presses: true, ..Touch::new("tap again", first.primitive.clone()) };
        self.perform(&touch, Some(&live)).await?.map(drop)
    }

    /// Whether the last tap has changed nothing and started nothing, and is safe to repeat.
    async fn stays_as(&mut self, before: &LiveScreen) -> Result<bool, Error> {
        let until = Instant::now() + UNCHANGED_FOR;
        loop {
            let live = self.read_screen().await?;
            let shown = |live: &LiveScreen| {
                let of = |own: &tapproof_screen::Element| {
                    (own.text.clone(), own.value.clone(), own.checked, own.selected, own.bounds)
                };
                live.real.elements.iter().map(of).collect::<Vec<_>>()
            };
            if shown(&live) != shown(before)
                || live.real.has_news()
                || !live.real.pending.is_empty()
                || self.step.is_side_effect
            {
                return Ok(false);
            }
            if live.requested >= until || live.real.is_asleep() {
                return Ok(true);
            }
            self.await_change(until).await?;
        }
    }

    async fn erase(&mut self, characters: usize) -> Result<String, Failure> {
        let live = self.await_reaction().await?;
        let field = focused_field(&live.real).map(|index| &live.real.elements[index]);
        let length = field.and_then(|field| field.value.as_ref()).map(|value| value.chars().count());
        let (primitive, presses) = match length {
            Some(length) if length <= characters => (Primitive::Clear { length }, length.min(1)),
            None if field.is_none() && live.real.dom.is_some() => return Ok("no field has the focus".to_owned()),
            _ => (Primitive::Press { key: Key::Delete }, characters),
        };
        let touch = |live: &LiveScreen| {
            Touch::on_focus("erase in".to_owned(), primitive.clone(), live, focused_field(&live.real))
        };
        if presses > 0 {
            self.act(|live| Ok(Some(touch(live)))).await?;
        }
        for _ in 1..presses {
            self.perform(&Touch::new("erase", primitive.clone()), None).await??;
        }
        Ok(format!("erased {} characters", length.map_or(characters, |length| length.min(characters))))
    }

    async fn copy(&mut self, query: &Query) -> Result<String, Failure> {
        let read = |live: &LiveScreen| {
            let view = View::of(&live.read.screen);
            Ok(view.find(query).first().ok_or_else(|| not_found(live, query))?.text().map(str::to_owned))
        };
        let (text, _) = self.await_seen(read).await?;
        let value = text
            .ok_or_else(|| Error::new(Code::ActionFailed, format!("Element does not contain text to copy: {query}")))?;
        self.keep()?;
        self.record(Fact::Captured { name: COPIED_TEXT.to_owned(), value: value.clone() });
        Ok(format!("copied {}", quote(&value)))
    }

    /// It never fails.
    async fn await_still(&mut self) -> Result<String, Error> {
        let until = Instant::now() + self.step.timeout;
        let mut live = self.await_reaction().await?;
        while !(live.real.settled || live.requested >= until) {
            self.stop_signal.unless(tokio::time::sleep(super::motion::STILL_FOR)).await?;
            let earlier = std::mem::replace(&mut live, self.read_screen().await?);
            if earlier.read.digest == live.read.digest {
                break;
            }
        }
        Ok("the screen came to rest, or the time ran out".to_owned())
    }
}

fn locate(live: &LiveScreen, Spot { query, point }: &Spot) -> Result<Found, Obstacle> {
    let screen = live.real.size.rect();
    let point_of = |area: Rect| point.as_ref().map(|point| point_in(area, point).map_err(Obstacle::Other)).transpose();
    let Some(query) = query else {
        let point = point_of(screen)?.unwrap_or(screen.centre());
        return Ok(Found { aim: Aim { element: element_at(live, point), point, area: screen }, option: None });
    };
    let (view, tree) = (View::of(&live.real), live.tree());
    let found = view.find(query);
    let node = found.first().ok_or_else(|| not_found(live, query))?;
    let (element, area) =
        (node.elements.iter().copied().min_by_key(|&index| tree.visibility(index)), node.bounds.intersect(screen));
    if area.is_empty() && !node.is_option {
        return Err(Obstacle::Other(Error::new(Code::ElementNotReady, format!("{query} has no place on the screen"))));
    }
    let centre = Some(node.bounds.centre()).filter(|&centre| screen.contains(centre)).unwrap_or(area.centre());
    let aim = Aim { element, point: point_of(node.bounds)?.unwrap_or(centre), area };
    Ok(Found { aim, option: node.text().filter(|_| node.is_option).map(str::to_owned) })
}

/// A tap on what is covered works the cover, whose label is then the one that may be risky.
fn as_touched(live: &LiveScreen, found: Found) -> Found {
    let is_own = |&index: &usize| {
        found.option.is_some() || (live.tree().is_visible(index) && live.tree().owner(index).is_some())
    };
    let element = found.aim.element.filter(is_own).or(element_at(live, found.aim.point)).or(found.aim.element);
    Found { aim: Aim { element, ..found.aim }, ..found }
}

fn element_at(live: &LiveScreen, point: Point) -> Option<usize> {
    live.tree().element_at(point)
}

fn not_found(live: &LiveScreen, query: &Query) -> Obstacle {
    match live.real.read {
        Read::Available | Read::Empty => {
            Obstacle::Absent(Error::new(Code::ElementNotFound, format!("Element not found: {query}")))
        }
        Read::Unavailable | Read::Timeout => Obstacle::Other(unread(&live.real)),
    }
}

/// `x,y` from the area's corner, in pixels or in whole percents.
fn point_in(area: Rect, written: &str) -> Result<Point, Error> {
    let numbers = written.split(',').map(|own| number::<i32>(&own.replace('%', ""), "a point's side"));
    match numbers.collect::<Result<Vec<_>, _>>()?[..] {
        [x @ 0..=100, y @ 0..=100] if written.contains('%') => Ok(area.at(f64::from(x) / 100.0, f64::from(y) / 100.0)),
        [x, y] if !written.contains('%') => Ok(Point { x: area.x.saturating_add(x), y: area.y.saturating_add(y) }),
        _ => Err(Error::new(Code::ActionFailed, format!("Invalid point: {written}"))),
    }
}

fn number<T: std::str::FromStr>(text: &str, what: &str) -> Result<T, Error> {
    text.trim()
        .parse()
        .map_err(|_| Error::new(Code::FlowError, format!("{} is not a number, as {what} must be", quote(text))))
}

const LONG_PRESS: Duration = Duration::from_secs(3);
/// Two taps that are no further apart are sent together, so that the app takes them for a double tap.
const DOUBLE_TAP: Duration = Duration::from_millis(150);
const PATIENCE: Duration = Duration::from_secs(2);
const UNCHANGED_FOR: Duration = Duration::from_secs(1);
