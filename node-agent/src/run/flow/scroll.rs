//! A flow's swipes and scrolls, along Maestro's paths. On the web, those with a direction move the window by half.

use std::time::Duration;

use tapproof_driver::Primitive;
use tapproof_plan::flow::Spot;
use tapproof_protocol::event::Purpose;
use tapproof_screen::{
    act::Aim,
    query::{Query, View},
};
use tapproof_types::{
    device::Platform,
    error::{Code, Error},
    geometry::{Direction, Point, Rect},
};
use tokio::time::Instant;

use super::{locate, point_in};
use crate::run::{Run, act::Failure, read::LiveScreen, touch::Touch};

impl Run<'_> {
    pub(super) async fn flow_swipe(
        &mut self,
        direction: Direction,
        from: &Spot,
        duration: Duration,
    ) -> Result<String, Failure> {
        let platform = self.device.info().platform;
        let plan = |live: &LiveScreen| {
            let (aim, screen) = (locate(live, from)?.aim, live.real.size.rect());
            let start = match direction {
                _ if from.query.is_some() => aim.point,
                Direction::Up => screen.at(0.5, if platform == Platform::Ios { 0.9 } else { 0.5 }),
                Direction::Down => screen.at(0.5, 0.2),
                Direction::Left => screen.at(0.9, 0.5),
                Direction::Right => screen.at(0.1, 0.5),
            };
            let primitive = match platform {
                Platform::Web => by_half(screen, direction),
                _ => Primitive::Swipe { from: start, to: to_edge(screen, start, direction), duration },
            };
            let aim = Aim { point: start, element: aim.element.filter(|_| from.query.is_some()), ..aim };
            Ok(Some(Touch { aim: Some(aim), presses: true, ..Touch::new(format!("swipe {direction}"), primitive) }))
        };
        Ok(self.act(plan).await?.0)
    }

    pub(super) async fn swipe_between(&mut self, from: &str, to: &str, duration: Duration) -> Result<String, Failure> {
        let area = self.await_reaction().await?.real.size.rect();
        let (from, to) = (point_in(area, from)?, point_in(area, to)?);
        let plan = |live: &LiveScreen| {
            let aim = Some(Aim { element: live.tree().element_at(from), point: from, area });
            Ok(Some(Touch {
                aim,
                to: Some(to),
                presses: true,
                ..Touch::new("swipe", Primitive::Swipe { from, to, duration })
            }))
        };
        Ok(self.act(plan).await?.0)
    }

    pub(super) async fn flow_scroll(&mut self) -> Result<String, Failure> {
        let live = self.await_reaction().await?;
        self.take_pending_screenshot().await?;
        Ok(self.scroll_once(live.real.size.rect(), Direction::Up).await?)
    }

    pub(super) async fn scroll_until(
        &mut self,
        query: &Query,
        direction: Direction,
        must_be_whole: bool,
        must_be_centred: bool,
    ) -> Result<String, Failure> {
        let (deadline, mut centrings, mut earlier) = (Instant::now() + self.step.timeout, 0, None);
        self.await_reaction().await?;
        self.take_pending_screenshot().await?;
        loop {
            let live = self.current().await?;
            let (screen, view) = (live.real.size.rect(), View::of(&live.real));
            let found = view.find(query).first().map(|node| (node.bounds.centre(), node.share_in(screen)));
            match found {
                Some((centre, _)) if must_be_centred && centrings < MOST_CENTRINGS => {
                    centrings += 1;
                    if is_central(screen, centre, direction) {
                        return Ok(format!("{query} is in the middle"));
                    }
                }
                Some((_, share)) if share >= 1.0 || !must_be_whole => return Ok(format!("{query} is in view")),
                _ => {}
            }
            let is_stuck =
                live.real.is_asleep() && earlier.replace(live.read.digest.clone()).as_ref() == Some(&live.read.digest);
            if live.requested >= deadline || (is_stuck && found.is_none()) {
                return Err(Error::new(Code::ElementNotFound, format!("No visible element found: {query}")).into());
            }
            self.scroll_once(screen, direction.opposite()).await?;
        }
    }

    /// It only brings something into view, so the judge takes it for a search and gives it no credit.
    async fn scroll_once(&mut self, screen: Rect, finger: Direction) -> Result<String, Error> {
        let from = screen.centre();
        let primitive = match self.device.info().platform {
            Platform::Web => by_half(screen, finger),
            _ => Primitive::Scroll { from, to: to_edge(screen, from, finger) },
        };
        self.current().await?;
        self.keep()?;
        self.perform(&Touch { purpose: Purpose::Search, ..Touch::new("scroll", primitive) }, None).await?
    }
}

fn by_half(screen: Rect, finger: Direction) -> Primitive {
    let (from, half) = (screen.centre(), Point { x: (screen.width + 1) / 2, y: (screen.height + 1) / 2 });
    let to = match finger {
        Direction::Up => Point { y: from.y - half.y, ..from },
        Direction::Down => Point { y: from.y + half.y, ..from },
        Direction::Left => Point { x: from.x - half.x, ..from },
        Direction::Right => Point { x: from.x + half.x, ..from },
    };
    Primitive::Scroll { from, to }
}

/// A tenth short of the edge.
fn to_edge(screen: Rect, from: Point, finger: Direction) -> Point {
    let (least, most) = (screen.at(0.1, 0.1), screen.at(0.9, 0.9));
    match finger {
        Direction::Up => Point { y: least.y, ..from },
        Direction::Down => Point { y: most.y, ..from },
        Direction::Left => Point { x: least.x, ..from },
        Direction::Right => Point { x: most.x, ..from },
    }
}

/// Within a fifth of the screen of its middle, or past it.
fn is_central(screen: Rect, centre: Point, lies: Direction) -> bool {
    let (least, most) = (screen.at(0.3, 0.3), screen.at(0.7, 0.7));
    match lies {
        Direction::Down => centre.y < most.y,
        Direction::Up => centre.y > least.y,
        Direction::Right => centre.x < most.x,
        Direction::Left => centre.x > least.x,
    }
}

/// The end of a list cannot be brought to the middle.
const MOST_CENTRINGS: u32 = 5;
