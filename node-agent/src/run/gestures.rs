//! Swipes, drags and pinches: where the fingers go.

use std::time::Duration;

use tapproof_driver::Primitive;
use tapproof_model::{
    act::{Aim, Use},
    geometry::{Point, Rect},
    plan::Direction,
    selector::Target,
};

use super::{
    Run,
    act::{Failure, aim},
    look::Sight,
    touch::Deed,
};

impl Run<'_> {
    /// A gesture on a target, or on the whole screen.
    pub(super) async fn gesture(
        &mut self,
        target: Option<&Target>,
        deed: impl Fn(Aim) -> Deed,
    ) -> Result<String, Failure> {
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

    pub(super) async fn drag(&mut self, target: &Target, to: &Target, duration: Duration) -> Result<String, Failure> {
        let plan = |sight: &Sight| {
            let (from, to) = (aim(sight, target, Use::Place)?, aim(sight, to, Use::Place)?.point);
            let deed = Deed::new("drag", Primitive::Drag { from: from.point, to, duration });
            Ok(Some(Deed { to: Some(to), ..deed.at(from, target, true) }))
        };
        Ok(self.act(plan).await?.0)
    }
}

pub(super) fn swipe(aim: Aim, direction: Direction, distance: f64, duration: Duration) -> Deed {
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
            (aim.point, Point { x, y })
        }
        false => (start, end),
    };
    let deed = Deed::new(format!("swipe {direction}"), Primitive::Swipe { from, to, duration });
    Deed { aim: Some(Aim { point: from, ..aim }), to: Some(to), ..deed }
}
