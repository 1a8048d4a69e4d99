//! Fingers on the screen. Points come in screen units; the browser takes them divided by the page's zoom.

pub(crate) mod mouse;

use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};
use tapproof_driver::Undelivered;
use tapproof_types::{
    error::Code,
    geometry::{Point, Rect},
};
use tokio::time::{Instant, sleep, sleep_until};

use crate::{
    cdp::Fault,
    page::Pages,
    state::{Tab, World},
};

#[derive(Default)]
pub(crate) struct Hand {
    /// The session in which a gesture that was dropped midway left a finger down.
    down: Option<String>,
    last_tap: Option<(Point, Instant)>,
}

/// What lies under a point.
struct Aim {
    tab: Tab,
    zoom: f64,
    /// The documents there with their views, from the top one inwards.
    outer: Vec<(World, Value)>,
    world: World,
    found: Found,
}

/// What `aim` in `world/act.js` gives.
#[derive(Deserialize)]
struct Found {
    scale: f64,
    frame: Option<FrameAt>,
    reaches: bool,
    field: bool,
    /// A pinch here zooms the whole page.
    zooms: bool,
    draggable: bool,
}

#[derive(Deserialize)]
struct FrameAt {
    id: String,
    view: Value,
}

impl Hand {
    pub(crate) fn let_go(&mut self, pages: &Pages) {
        if let Some(session) = self.down.take() {
            pages.cdp.post(&session, TOUCH, json!({"type": "touchCancel", "touchPoints": []}));
        }
    }

    pub(crate) async fn tap(
        &mut self,
        pages: &Pages,
        point: Point,
        times: u32,
        hold: Option<Duration>,
        key: Option<&str>,
    ) -> Result<(), Undelivered> {
        let mut aim = Aim::at(pages, point, key).await?;
        // A separate tap this near and this soon would count as a double tap, which only a field does not mind.
        let last =
            self.last_tap.filter(|(last, when)| last.distance(point) < DOUBLE_TAP_SLOP && when.elapsed() < DOUBLE_TAP);
        if let Some((_, when)) = last.filter(|_| !aim.found.field) {
            sleep_until(when + DOUBLE_TAP).await;
            aim = Aim::at(pages, point, key).await?;
        }
        if key.is_some() && !aim.found.reaches {
            return Err(Undelivered::refused(
                Code::StaleObservation,
                "the element moved, changed or was covered since it was read",
            ));
        }
        for done in 0..times {
            if !pages.state().answers(&aim.tab.id) {
                let why = format!("the page stopped taking taps after {done} of {times}");
                return Err(if done == 0 { Fault::Interrupted.not_sent() } else { Fault::Refused(why).unknown() });
            }
            let taps = pages.state().taps;
            let mut events = vec![aim.touch("touchStart", &[spot(point)])];
            self.down = Some(aim.tab.session.clone());
            if let Some(hold) = hold {
                pages.input(&aim.tab, TOUCH, std::mem::take(&mut events)).await?;
                sleep(hold).await;
            }
            events.push(aim.touch("touchEnd", &[]));
            pages.input(&aim.tab, TOUCH, events).await?;
            (self.down, self.last_tap) = (None, Some((point, Instant::now())));
            // The click follows the touch by another road, so the document says when it has come.
            let is_same = |world: Option<World>| world.as_ref() == Some(&aim.world);
            let frame = &aim.world.frame;
            pages
                .until(CLICK, |state| state.taps > taps || !state.answers(frame) || !is_same(state.world(frame)))
                .await;
        }
        pages.flush(&aim.tab, &aim.world).await
    }

    pub(crate) async fn swipe(
        &mut self,
        pages: &Pages,
        from: Point,
        to: Point,
        duration: Duration,
    ) -> Result<(), Undelivered> {
        let aim = Aim::at(pages, from, None).await?;
        self.stroke(pages, &aim, &[(spot(from), spot(to))], [Duration::ZERO, duration, Duration::ZERO]).await
    }

    pub(crate) async fn drag(
        &mut self,
        pages: &Pages,
        from: Point,
        to: Point,
        duration: Duration,
    ) -> Result<(), Undelivered> {
        let aim = Aim::at(pages, from, None).await?;
        if aim.found.draggable {
            return aim.drag_and_drop(pages, spot(from), spot(to)).await;
        }
        self.stroke(pages, &aim, &[(spot(from), spot(to))], [LONG_PRESS, duration, REST]).await
    }

    /// Scrolls by script, which is exact and takes two frames. What script cannot move gets a finger that rests.
    pub(crate) async fn scroll(&mut self, pages: &Pages, from: Point, to: Point) -> Result<(), Undelivered> {
        let aim = Aim::at(pages, from, None).await?;
        let by = json!({"x": from.x.saturating_sub(to.x), "y": from.y.saturating_sub(to.y)});
        for (world, view) in aim.outer.iter().rev() {
            match pages.run(world, "scrollAt", json!([view, from, by])).await {
                Ok(moved) if moved == false => {}
                outcome => return pages.landed(&aim.tab, outcome.map(drop)),
            }
        }
        if pages.state().emulation.has_mouse {
            return mouse::wheel_by(
                pages,
                &aim,
                from,
                f64::from(from.x) - f64::from(to.x),
                f64::from(from.y) - f64::from(to.y),
            )
            .await;
        }
        self.stroke(pages, &aim, &[(spot(from), spot(to))], [Duration::ZERO, REST, REST]).await
    }

    pub(crate) async fn pinch(
        &mut self,
        pages: &Pages,
        area: Rect,
        scale: f64,
        duration: Duration,
    ) -> Result<(), Undelivered> {
        if !(scale.is_finite() && scale > 0.0) {
            return Err(Undelivered::refused(
                Code::InvalidRequest,
                format!("a pinch needs a scale above 0, not {scale}"),
            ));
        }
        let aim = Aim::at(pages, area.centre(), None).await?;
        let (x, y) = spot(area.centre());
        let reach = f64::from(area.width.max(area.height)) * 0.45;
        let (start, end) = if scale > 1.0 { (reach / scale, reach) } else { (reach, reach * scale) };
        let along = |offset: f64| if area.width >= area.height { (x + offset, y) } else { (x, y + offset) };
        let fingers = [-1.0, 1.0].map(|side| (along(side * start), along(side * end)));
        // Zooming changes what the next event's coordinates mean, so they all go before the page can zoom.
        if aim.found.zooms {
            let touch = |kind, part| aim.touch(kind, &fingers.map(|(from, to)| between(from, to, part)));
            let mut events = vec![touch("touchStart", 0.0)];
            events.extend((1..=8).map(|step| touch("touchMove", f64::from(step) / 8.0)));
            events.push(aim.touch("touchEnd", &[]));
            return pages.input(&aim.tab, TOUCH, events).await;
        }
        self.stroke(pages, &aim, &fingers, [Duration::ZERO, duration, REST]).await
    }

    /// Fingers that hold, move in straight lines, rest and lift.
    async fn stroke(
        &mut self,
        pages: &Pages,
        aim: &Aim,
        fingers: &[(Spot, Spot)],
        [hold, moving, rest]: [Duration; 3],
    ) -> Result<(), Undelivered> {
        let spots = |part: f64| fingers.iter().map(|&(from, to)| between(from, to, part)).collect::<Vec<_>>();
        (self.down, self.last_tap) = (Some(aim.tab.session.clone()), None);
        pages.input(&aim.tab, TOUCH, vec![aim.touch("touchStart", &spots(0.0))]).await?;
        sleep(hold).await;
        // Speed is worked out from the events' own times, so a busy machine flings no more and no less.
        let (start, clock) = (Instant::now(), jiff::Timestamp::now().as_duration().as_secs_f64());
        let steps = (moving.div_duration_f64(FRAME) as u32).clamp(4, 600);
        let moves =
            (1..=steps).map(|step| ("touchMove", spots(f64::from(step) / f64::from(steps)), moving * step / steps));
        for (kind, spots, after) in moves.chain([("touchEnd", Vec::new(), moving + rest)]) {
            sleep_until(start + after).await;
            let mut event = aim.touch(kind, &spots);
            event["timestamp"] = (clock + after.as_secs_f64()).into();
            pages.input(&aim.tab, TOUCH, vec![event]).await?;
        }
        self.down = None;
        let drawn = pages.run(&aim.world, "nextFrame", json!([])).await;
        if drawn == Err(Fault::Gone) { Err(Fault::Gone.unknown()) } else { Ok(()) }
    }
}

impl Aim {
    async fn at(pages: &Pages, point: Point, key: Option<&str>) -> Result<Self, Undelivered> {
        let tab = pages.front()?;
        if !pages.state().emulation.size.rect().contains(point) {
            return Err(Undelivered::refused(
                Code::InvalidRequest,
                format!("({}, {}) is not on the screen", point.x, point.y),
            ));
        }
        let (mut frame, mut view) = (tab.id.clone(), Value::Null);
        let (mut outer, mut zoom, mut reaches) = (Vec::new(), None, false);
        loop {
            let world = pages.world(&frame).await.map_err(Fault::not_sent)?;
            let found = pages.run(&world, "aim", json!([view, point, key])).await.map_err(Fault::not_sent)?;
            let mut found = Found::deserialize(found).map_err(|error| Fault::Refused(error.to_string()).not_sent())?;
            let zoom = *zoom.get_or_insert(found.scale);
            reaches |= found.reaches;
            outer.push((world.clone(), view));
            let Some(inner) = found.frame.take() else {
                return Ok(Self { tab, zoom, outer, world, found: Found { reaches, ..found } });
            };
            (frame, view) = (inner.id, inner.view);
        }
    }

    fn touch(&self, kind: &str, spots: &[Spot]) -> Value {
        let finger = |(id, (x, y)): (usize, &Spot)| json!({"id": id, "x": x / self.zoom, "y": y / self.zoom});
        json!({"type": kind, "touchPoints": spots.iter().enumerate().map(finger).collect::<Vec<_>>()})
    }

    /// HTML drag and drop, which desktop Chromium starts only from a mouse.
    async fn drag_and_drop(&self, pages: &Pages, from: Spot, to: Spot) -> Result<(), Undelivered> {
        let event = |kind: &str, part: f64, mut more: Value| {
            let (x, y) = between(from, to, part);
            (more["type"], more["x"], more["y"]) = (kind.into(), (x / self.zoom).into(), (y / self.zoom).into());
            more
        };
        let mouse = async |kind, part| {
            let held = json!({"button": "left", "buttons": u8::from(kind != "mouseReleased"), "clickCount": 1});
            pages.input(&self.tab, "Input.dispatchMouseEvent", vec![event(kind, part, held)]).await
        };
        pages.state.send_modify(|state| state.drag = None);
        pages.cdp.post(&self.tab.session, "Input.setInterceptDrags", json!({"enabled": true}));
        mouse("mousePressed", 0.0).await?;
        for part in [0.1, 0.3, 0.6, 1.0] {
            if pages.state().drag.is_none() {
                mouse("mouseMoved", part).await?;
            }
        }
        pages.until(CLICK, |state| state.drag.is_some()).await;
        let data = pages.state().drag.clone();
        for kind in ["dragEnter", "dragOver", "drop"].into_iter().filter(|_| data.is_some()) {
            pages.input(&self.tab, "Input.dispatchDragEvent", vec![event(kind, 1.0, json!({"data": data}))]).await?;
        }
        mouse("mouseReleased", 1.0).await?;
        pages.flush(&self.tab, &self.world).await
    }
}

type Spot = (f64, f64);

fn spot(point: Point) -> Spot {
    (point.x.into(), point.y.into())
}

fn between(from: Spot, to: Spot, part: f64) -> Spot {
    (from.0 + (to.0 - from.0) * part, from.1 + (to.1 - from.1) * part)
}

const TOUCH: &str = "Input.dispatchTouchEvent";
const FRAME: Duration = Duration::from_millis(16);
const LONG_PRESS: Duration = Duration::from_millis(600);
/// A finger that has rested this long has no speed left to fling with.
const REST: Duration = Duration::from_millis(150);
const DOUBLE_TAP: Duration = Duration::from_millis(420);
const DOUBLE_TAP_SLOP: f64 = 24.0;
/// The longest wait for a document that says nothing of a touch.
const CLICK: Duration = Duration::from_secs(1);
