//! Gestures as W3C actions. WebDriverAgent takes only touch pointers, and each must begin with a move.

use std::time::Duration;

use serde_json::{Value, json};
use tapproof_driver::pinch_paths;
use tapproof_types::geometry::{Point, Rect};

pub(super) fn taps(point: Point, times: u32, hold: Option<Duration>) -> Value {
    let tap = [down(), pause(hold.unwrap_or(TOUCH)), up(), pause(TOUCH)];
    let mut steps = vec![go(point, Duration::ZERO)];
    steps.extend((0..times).flat_map(|_| tap.clone()));
    steps.pop();
    fingers([steps])
}

pub(super) fn swipe(from: Point, to: Point, duration: Duration) -> Value {
    fingers([stroke(from, Duration::ZERO, to, duration, Duration::ZERO)])
}

pub(super) fn drag(from: Point, to: Point, duration: Duration) -> Value {
    fingers([stroke(from, PICK_UP, to, duration, REST)])
}

pub(super) fn scroll(from: Point, to: Point) -> Value {
    fingers([stroke(from, Duration::ZERO, to, Duration::from_millis(500), REST)])
}

pub(super) fn pinch(area: Rect, scale: f64, duration: Duration) -> Value {
    let at = |across: f64| area.at(across, 0.5);
    fingers(pinch_paths(scale).map(|[start, end]| stroke(at(start), Duration::ZERO, at(end), duration, TOUCH)))
}

fn stroke(from: Point, before: Duration, to: Point, duration: Duration, after: Duration) -> Vec<Value> {
    let wait = |duration: Duration| (!duration.is_zero()).then(|| pause(duration));
    let steps = [Some(go(from, Duration::ZERO)), Some(down()), wait(before), Some(go(to, duration)), wait(after)];
    steps.into_iter().flatten().chain([up()]).collect()
}

fn fingers<const N: usize>(fingers: [Vec<Value>; N]) -> Value {
    let finger = |(number, steps)| json!({ "type": "pointer", "id": format!("finger{number}"), "parameters": { "pointerType": "touch" }, "actions": steps });
    json!({ "actions": fingers.into_iter().enumerate().map(finger).collect::<Vec<_>>() })
}

fn go(to: Point, duration: Duration) -> Value {
    json!({ "type": "pointerMove", "x": to.x, "y": to.y, "duration": duration.as_millis() as u64 })
}

fn pause(duration: Duration) -> Value {
    json!({ "type": "pause", "duration": duration.as_millis() as u64 })
}

fn down() -> Value {
    json!({ "type": "pointerDown", "button": 0 })
}

fn up() -> Value {
    json!({ "type": "pointerUp", "button": 0 })
}

const TOUCH: Duration = Duration::from_millis(80);
/// Longer than a long press.
const PICK_UP: Duration = Duration::from_millis(700);
/// Long enough for the finger's speed to count as none, so that nothing is flung.
const REST: Duration = Duration::from_millis(300);
