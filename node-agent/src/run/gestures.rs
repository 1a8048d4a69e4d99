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
    /// A gesture on a target, or on the whole screen. `deed` is also given the bounds of the screen.
    pub(super) async fn gesture(
        &mut self,
        target: Option<&Target>,
        deed: impl Fn(Aim, Rect) -> Deed,
    ) -> Result<String, Failure> {
        let centre = Target::Point { point: Rect::new(0, 0, 1000, 1000).centre() };
        if target.is_none() {
            self.clear_the_way().await?;
        }
        let plan = |sight: &Sight| {
            let aim = aim(sight, target.unwrap_or(&centre), Use::Place)?;
            let deed = deed(aim, sight.real.size.rect());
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

/// A swipe on a point starts there. Any other crosses the middle of its target, or of the screen.
pub(super) fn swipe(
    aim: Aim,
    target: Option<&Target>,
    screen: Rect,
    direction: Direction,
    distance: f64,
    duration: Duration,
) -> Deed {
    let half = distance / 2.0;
    let (across, down) = match direction {
        Direction::Up => (0.0, -half),
        Direction::Down => (0.0, half),
        Direction::Left => (-half, 0.0),
        Direction::Right => (half, 0.0),
    };
    let (start, end) = (aim.area.at(0.5 - across, 0.5 - down), aim.area.at(0.5 + across, 0.5 + down));
    let within = |point: Point, margin: f64| {
        let (least, most) = (screen.at(margin, margin), screen.at(1.0 - margin, 1.0 - margin));
        Point { x: point.x.max(least.x).min(most.x), y: point.y.max(least.y).min(most.y) }
    };
    // A finger that lands on the very edge makes one of the system's own gestures, so it lands a little further on.
    let from = match (target, direction) {
        (Some(Target::Point { .. }), _) => aim.point,
        (_, Direction::Up | Direction::Down) => Point { x: start.x, y: within(start, SYSTEM_EDGE).y },
        (_, Direction::Left | Direction::Right) => Point { x: within(start, SYSTEM_EDGE).x, y: start.y },
    };
    let to = Point { x: from.x.saturating_add(end.x - start.x), y: from.y.saturating_add(end.y - start.y) };
    let to = within(to, 0.0);
    let deed = Deed::new(format!("swipe {direction}"), Primitive::Swipe { from, to, duration });
    Deed { aim: Some(Aim { point: from, ..aim }), to: Some(to), ..deed }
}

/// As a fraction of the screen.
const SYSTEM_EDGE: f64 = 0.05;

#[cfg(test)]
mod tests {
    use super::*;

    /// Where a swipe up begins and ends, on a screen that is 1000 high.
    fn heights(start: Option<Point>, distance: f64) -> (i32, i32) {
        let screen = Rect::new(0, 0, 1000, 1000);
        let aim = Aim { element: None, point: start.unwrap_or(screen.centre()), area: screen };
        let target = start.map(|point| Target::Point { point });
        let deed = swipe(aim, target.as_ref(), screen, Direction::Up, distance, Duration::ZERO);
        (deed.aim.unwrap().point.y, deed.to.unwrap().y)
    }

    #[test]
    fn a_swipe_on_a_point_starts_there_even_at_the_centre_or_the_edge() {
        assert_eq!(heights(Some(Point { x: 500, y: 500 }), 0.25), (500, 250));
        assert_eq!(heights(Some(Point { x: 500, y: 999 }), 0.25), (999, 749));
    }

    #[test]
    fn a_swipe_goes_as_far_as_it_is_told_and_does_not_begin_on_the_edge() {
        assert_eq!(heights(None, 0.5), (750, 250));
        assert_eq!(heights(None, 1.0 / 64.0), (507, 492));
        assert_eq!(heights(None, 15.0 / 16.0), (950, 13));
        assert_eq!(heights(None, 1.0), (950, 0));
    }
}
