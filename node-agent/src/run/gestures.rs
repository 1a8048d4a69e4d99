//! Swipes, drags and pinches: where the fingers go.

use std::time::Duration;

use tapproof_driver::Primitive;
use tapproof_screen::{
    Tree,
    act::{Aim, Use},
    selector::Target,
};
use tapproof_types::{
    device::Platform,
    geometry::{Direction, Point, Rect},
};

use super::{
    Run,
    act::{Failure, aim},
    read::LiveScreen,
    touch::Touch,
};

impl Run<'_> {
    /// A gesture on a target, or on the whole screen.
    pub(super) async fn gesture(
        &mut self,
        target: Option<&Target>,
        touch: impl Fn(Aim, &Tree<'_>) -> Touch,
    ) -> Result<String, Failure> {
        let centre = Target::Point { point: Rect::new(0, 0, 1000, 1000).centre(), within: None };
        if target.is_none() {
            self.clear_the_way().await?;
        }
        let plan = |live: &LiveScreen| {
            let aim = aim(live, target.unwrap_or(&centre), Use::Place)?;
            let touch = touch(aim, &live.tree());
            let aim = Aim { element: aim.element.filter(|_| target.is_some()), ..touch.aim.unwrap_or(aim) };
            // "Slide to pay" is as much a press as a tap is.
            Ok(Some(touch.at(aim, target.unwrap_or(&centre), target.is_some())))
        };
        Ok(self.act(plan).await?.0)
    }

    pub(super) async fn drag(&mut self, target: &Target, to: &Target, duration: Duration) -> Result<String, Failure> {
        let plan = |live: &LiveScreen| {
            let (from, to) = (aim(live, target, Use::Place)?, aim(live, to, Use::Place)?.point);
            let touch = Touch::new("drag", Primitive::Drag { from: from.point, to, duration });
            Ok(Some(Touch { to: Some(to), ..touch.at(from, target, true) }))
        };
        Ok(self.act(plan).await?.0)
    }
}

/// What a finger swipes on.
pub(super) struct Surface {
    pub screen: Rect,
    pub platform: Platform,
}

/// A swipe on a point starts there. Any other crosses the middle of its target, or of the screen.
pub(super) fn swipe(
    aim: Aim,
    target: Option<&Target>,
    Surface { screen, platform }: Surface,
    direction: Direction,
    distance: f64,
    duration: Duration,
) -> Touch {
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
    let side = match platform {
        Platform::Android | Platform::Harmony => {
            BACK_EDGE * f64::from(screen.width.min(screen.height)) / f64::from(screen.width.max(1))
        }
        Platform::Mock | Platform::Ios | Platform::Web | Platform::Desktop => SYSTEM_EDGE,
    };
    // A finger that lands on the very edge makes one of the system's own gestures, so it lands a little further on.
    let from = match (target, direction) {
        (Some(Target::Point { .. }), _) => aim.point,
        // What is swiped is larger than the text that names it, and the finger must land on that.
        (Some(_), Direction::Up | Direction::Down)
            if (aim.point.y - aim.area.centre().y).abs() > aim.area.height / 4 =>
        {
            aim.point
        }
        (_, Direction::Up | Direction::Down) => Point { x: start.x, y: within(start, SYSTEM_EDGE).y },
        (_, Direction::Left | Direction::Right) => Point { x: within(start, side).x, y: start.y },
    };
    let to = Point { x: from.x.saturating_add(end.x - start.x), y: from.y.saturating_add(end.y - start.y) };
    let to = within(to, 0.0);
    let touch = Touch::new(format!("swipe {direction}"), Primitive::Swipe { from, to, duration });
    Touch { aim: Some(Aim { point: from, ..aim }), to: Some(to), ..touch }
}

/// The width of the edge that belongs to the system's gestures, as a fraction of the screen.
const SYSTEM_EDGE: f64 = 0.05;
/// The same for the Back gesture at each side, as a fraction of the screen's shorter side: 48 dp of a phone's 360.
const BACK_EDGE: f64 = 0.135;

#[cfg(test)]
mod tests {
    use super::*;

    /// Where a swipe up begins and ends, on a screen that is 1000 high.
    fn heights(start: Option<Point>, distance: f64) -> (i32, i32) {
        let screen = Rect::new(0, 0, 1000, 1000);
        let aim = Aim { element: None, point: start.unwrap_or(screen.centre()), area: screen };
        let target = start.map(|point| Target::Point { point, within: None });
        let touch = swipe(
            aim,
            target.as_ref(),
            Surface { screen, platform: Platform::Mock },
            Direction::Up,
            distance,
            Duration::ZERO,
        );
        (touch.aim.unwrap().point.y, touch.to.unwrap().y)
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

    #[test]
    fn a_long_swipe_on_android_does_not_begin_in_the_strip_of_its_back_gesture() {
        let screen = Rect::new(0, 0, 360, 800);
        let (aim, surface) = (
            Aim { element: None, point: screen.centre(), area: screen },
            Surface { screen, platform: Platform::Android },
        );
        assert_eq!(swipe(aim, None, surface, Direction::Right, 0.9, Duration::ZERO).aim.unwrap().point.x, 48);
    }
}
