//! A mouse: beside the fingers, for what they cannot do, or on a desktop in their place.

use std::time::Duration;

use serde_json::{Value, json};
use tapproof_driver::Undelivered;
use tapproof_plan::Button;
use tapproof_types::{
    error::Code,
    geometry::{Direction, Point},
};

use super::{Aim, between, spot};
use crate::page::Pages;

pub(crate) async fn click(
    pages: &Pages,
    point: Point,
    button: Button,
    times: u32,
    hold: Option<Duration>,
    key: Option<&str>,
) -> Result<(), Undelivered> {
    let aim = Aim::at(pages, point, key).await?;
    if key.is_some() && !aim.found.reaches {
        return Err(Undelivered::refused(
            Code::StaleObservation,
            "the element moved, changed or was covered since it was read",
        ));
    }
    send(pages, &aim, point, json!({"type": "mouseMoved"})).await?;
    for count in 1..=times {
        send(pages, &aim, point, json!({"type": "mousePressed", "button": button, "clickCount": count})).await?;
        tokio::time::sleep(hold.unwrap_or_default()).await;
        send(pages, &aim, point, json!({"type": "mouseReleased", "button": button, "clickCount": count})).await?;
    }
    pages.flush(&aim.tab, &aim.world).await
}

pub(crate) async fn hover(pages: &Pages, point: Point) -> Result<(), Undelivered> {
    let aim = Aim::at(pages, point, None).await?;
    send(pages, &aim, point, json!({"type": "mouseMoved"})).await?;
    pages.flush(&aim.tab, &aim.world).await
}

pub(crate) async fn wheel(pages: &Pages, point: Point, direction: Direction, notches: u32) -> Result<(), Undelivered> {
    let aim = Aim::at(pages, point, None).await?;
    let far = f64::from(notches) * if matches!(direction, Direction::Up | Direction::Left) { -NOTCH } else { NOTCH };
    let (across, down) = if direction.is_vertical() { (0.0, far) } else { (far, 0.0) };
    wheel_by(pages, &aim, point, across, down).await
}

pub(super) async fn wheel_by(
    pages: &Pages,
    aim: &Aim,
    point: Point,
    across: f64,
    down: f64,
) -> Result<(), Undelivered> {
    send(pages, aim, point, json!({"type": "mouseMoved"})).await?;
    send(pages, aim, point, json!({"type": "mouseWheel", "deltaX": across, "deltaY": down})).await?;
    // The page hears of the scroll with its next frame; if it has gone by then, the flush deals with that.
    let _ = pages.run(&aim.world, "nextFrame", json!([])).await;
    pages.flush(&aim.tab, &aim.world).await
}

/// Presses, moves and lets go.
pub(crate) async fn drag(pages: &Pages, from: Point, to: Point, duration: Duration) -> Result<(), Undelivered> {
    let aim = Aim::at(pages, from, None).await?;
    if aim.found.draggable {
        return aim.drag_and_drop(pages, spot(from), spot(to)).await;
    }
    let held = |kind: &str, buttons: u8| json!({"type": kind, "button": "left", "buttons": buttons, "clickCount": 1});
    send(pages, &aim, from, json!({"type": "mouseMoved"})).await?;
    send(pages, &aim, from, held("mousePressed", 1)).await?;
    for step in 1..=DRAG_STEPS {
        tokio::time::sleep(duration / DRAG_STEPS).await;
        let (x, y) = between(spot(from), spot(to), f64::from(step) / f64::from(DRAG_STEPS));
        send(pages, &aim, Point { x: x as i32, y: y as i32 }, held("mouseMoved", 1)).await?;
    }
    send(pages, &aim, to, held("mouseReleased", 0)).await?;
    pages.flush(&aim.tab, &aim.world).await
}

async fn send(pages: &Pages, aim: &Aim, point: Point, mut event: Value) -> Result<(), Undelivered> {
    (event["x"], event["y"]) = ((f64::from(point.x) / aim.zoom).into(), (f64::from(point.y) / aim.zoom).into());
    pages.input(&aim.tab, "Input.dispatchMouseEvent", vec![event]).await
}

/// In CSS pixels.
const NOTCH: f64 = 100.0;
const DRAG_STEPS: u32 = 10;
