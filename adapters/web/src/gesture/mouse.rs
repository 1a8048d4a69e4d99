//! A mouse beside the fingers, for what they cannot do.

use std::time::Duration;

use serde_json::{Value, json};
use tapproof_driver::Undelivered;
use tapproof_model::{
    error::Code,
    geometry::Point,
    plan::{Button, Direction},
};

use super::Aim;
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
    send(pages, &aim, point, json!({"type": "mouseMoved"})).await?;
    send(pages, &aim, point, json!({"type": "mouseWheel", "deltaX": across, "deltaY": down})).await?;
    // The page hears of the scroll with its next frame; if it has gone by then, the flush deals with that.
    let _ = pages.run(&aim.world, "nextFrame", json!([])).await;
    pages.flush(&aim.tab, &aim.world).await
}

async fn send(pages: &Pages, aim: &Aim, point: Point, mut event: Value) -> Result<(), Undelivered> {
    (event["x"], event["y"]) = ((f64::from(point.x) / aim.zoom).into(), (f64::from(point.y) / aim.zoom).into());
    pages.input(&aim.tab, "Input.dispatchMouseEvent", vec![event]).await
}

/// In CSS pixels.
const NOTCH: f64 = 100.0;
