//! Scrolling: one move of a list, and `scroll_to`.

use std::time::Duration;

use tapproof_driver::Primitive;
use tapproof_plan::policy::Risk;
use tapproof_protocol::event::Purpose;
use tapproof_screen::{
    Tree,
    act::{Miss, Use, choose},
    list::shift,
    selector::Selector,
};
use tapproof_types::{
    error::{Code, Error},
    geometry::{Direction, Point, Rect},
};
use tokio::time::Instant;

use super::{
    Run,
    act::{Failure, Obstacle},
    motion::STILL_FOR,
    read::LiveScreen,
    touch::Touch,
};

/// One scroll: of which list (else the whole screen), to bring in what lies which way, and at most how far.
#[derive(Clone, Copy)]
pub(super) struct Move {
    pub list: Option<usize>,
    pub direction: Direction,
    pub limit: Option<i32>,
    /// What it is to bring in, if that is in the tree.
    pub element: Option<usize>,
}

/// How often a scroll that left its target where it was has been made again.
#[derive(Default)]
pub(super) struct Repeats(u32);

impl Run<'_> {
    /// Each scroll that gets somewhere starts the wait afresh, unless the step has a `timeout_ms` of its own.
    pub(super) async fn scroll_to(
        &mut self,
        target: &Selector,
        direction: Option<Direction>,
        within: Option<&Selector>,
        is_timed: bool,
    ) -> Result<String, Failure> {
        self.await_reaction().await?;
        let (mut deadline, mut scrolls) = (Instant::now() + self.step.timeout, 0);
        // The lists, by their place on screen, and the ends of them that have been reached.
        let mut ends = Vec::<(Rect, Direction)>::new();
        let (mut live, mut last_way, mut repeats) = (self.calm().await?, None, Repeats::default());
        // The judge tells by this read what scrolling brought in, and what was there already.
        self.keep()?;
        let last = loop {
            live = if self.clear_the_way().await? { self.calm().await? } else { live };
            let (obstacle, next) = match self.check_app(&live) {
                Err(obstacle) => (obstacle, None),
                Ok(()) => {
                    let tree = live.tree();
                    let miss = match choose(&tree, target, Use::See) {
                        Ok(index) => {
                            // What only peeps over the edge is brought in once, so that all of it can be read.
                            let is_cut = tree.screen.clipped_bounds(index) != tree.get(index).bounds;
                            let has_room = |next: &Move| !is_at_end(&live, place(&tree, next.list), next.direction);
                            break towards(&tree, index).into_iter().find(has_room).filter(|_| is_cut);
                        }
                        Err(Miss::Several(_)) => {
                            break None;
                        }
                        Err(miss) => miss,
                    };
                    if miss == Miss::Absent && live.real.partial && !self.step.needs_every_row {
                        self.step.needs_every_row = true;
                        live = self.calm().await?;
                        continue;
                    }
                    let moves = match miss {
                        Miss::OffScreen(index) | Miss::Covered(index) => towards(&tree, index),
                        Miss::Absent => searches(&tree, direction, within),
                        _ => Vec::new(),
                    };
                    let mut is_open = |next: &Move| {
                        let more = next.list.and_then(|list| tree.get(list).scroll?.more(next.direction));
                        // A search that has turned back does not turn again when the end that it left has room once more.
                        if more == Some(false) && miss == Miss::Absent && last_way == Some(next.direction) {
                            ends.push((place(&tree, next.list), next.direction));
                        }
                        more != Some(false) && !ends.contains(&(place(&tree, next.list), next.direction))
                    };
                    let next = moves.into_iter().find(|next| is_open(next));
                    if next.is_some_and(|next| {
                        miss == Miss::Absent && last_way.is_none() && Some(next.direction) != direction
                    }) {
                        let behind =
                            next.iter().filter(|next| matches!(next.direction, Direction::Up | Direction::Left));
                        ends.extend(behind.map(|next| (place(&tree, next.list), next.direction.opposite())));
                    }
                    (Obstacle::Miss(miss, target.clone().into()), next)
                }
            };
            let is_late = live.requested >= deadline;
            let Some(next) = next.filter(|_| scrolls < MOST_SCROLLS && !(is_late && is_timed)) else {
                // At the end of a list, only rows that are loaded late are still worth a short wait.
                deadline =
                    if scrolls > 0 && !is_timed { deadline.min(self.touched_at() + LATE_ROWS) } else { deadline };
                if live.requested >= deadline || next.is_some() {
                    let mut failure = obstacle.into_failure(&live);
                    failure.error.message += &format!(" (after {scrolls} scrolls)");
                    failure.error.hint =
                        Some("say where it lies with `direction`, or which list to scroll with `within`".to_owned());
                    failure.is_absence &= next.is_none();
                    return Err(failure);
                }
                self.await_change(deadline).await?;
                live = self.calm().await?;
                continue;
            };
            self.take_pending_screenshot().await?;
            let mut later = self.scroll(&live, next).await?;
            if next.limit.is_none() && is_at_end(&later, place(&live.tree(), next.list), next.direction) {
                later = self.await_more(later).await?;
            }
            if distance(&live, &later, next.list) != Some(0) {
                deadline = if is_timed { deadline } else { Instant::now() + self.step.timeout };
            } else if self.pause_before_repeat(&live, next, &mut repeats).await? {
                later = self.calm().await?;
            } else {
                ends.push((place(&live.tree(), next.list), next.direction));
            }
            (live, scrolls, last_way) = (later, scrolls + 1, Some(next.direction));
        };
        if let Some(last) = last {
            self.take_pending_screenshot().await?;
            self.scroll(&live, last).await?;
            scrolls += 1;
        }
        Ok(format!("{target} is in view after {scrolls} scrolls"))
    }

    pub(super) async fn scroll(&mut self, live: &LiveScreen, next: Move) -> Result<LiveScreen, Error> {
        let Move { list, direction, limit, element } = next;
        // If that has not done it, the element is larger than the view, or something else moves it.
        let element = element.filter(|_| self.can_scroll_directly() && self.step.direct_scrolls < MOST_DIRECT_SCROLLS);
        if let Some(element) = element.map(|index| &live.real.elements[index]).filter(|own| !own.is_from_pixels()) {
            self.step.direct_scrolls += 1;
            let primitive = Primitive::ScrollIntoView { element: Box::new(element.clone()) };
            return self.search(live, &format!("scroll {direction}"), primitive).await;
        }
        let (from, mut to) = live.tree().scroll_path(list, direction);
        if let Some(limit) = limit.map(|limit| limit.max(SHORTEST_SCROLL)) {
            to = Point {
                x: from.x + (to.x - from.x).clamp(-limit, limit),
                y: from.y + (to.y - from.y).clamp(-limit, limit),
            };
        }
        self.search(live, &format!("scroll {direction}"), Primitive::Scroll { from, to }).await
    }

    /// An app that is scrolling by itself, as some do when they open, undoes a scroll of ours. So one that got nowhere
    /// is made again after a growing pause, if its list says that it has room. Returns whether to do so.
    pub(super) async fn pause_before_repeat(
        &mut self,
        live: &LiveScreen,
        next: Move,
        Repeats(count): &mut Repeats,
    ) -> Result<bool, Error> {
        let more = next.list.and_then(|list| live.real.elements[list].scroll?.more(next.direction));
        if next.element.is_none() || more != Some(true) || *count == MOST_REPEATS {
            return Ok(false);
        }
        self.stop_signal.unless(tokio::time::sleep(FIRST_PAUSE * (1 << *count))).await?;
        (*count, self.screen.live) = (*count + 1, None);
        self.step.direct_scrolls = self.step.direct_scrolls.saturating_sub(1);
        Ok(true)
    }

    /// Scrolls as tapproof's own doing, and reads what that led to.
    pub(super) async fn search(
        &mut self,
        live: &LiveScreen,
        verb: &str,
        primitive: Primitive,
    ) -> Result<LiveScreen, Error> {
        self.guard.check_risk(Risk::UiMutation)?;
        let to = if let Primitive::Scroll { to, .. } = primitive { Some(to) } else { None };
        let touch = Touch { purpose: Purpose::Search, to, ..Touch::new(verb, primitive) };
        while let Err(refusal) = self.perform(&touch, Some(live)).await? {
            if refusal.code == Code::StaleObservation {
                break;
            }
            self.retry(refusal).await?;
        }
        self.calm().await
    }

    pub(super) fn can_scroll_directly(&self) -> bool {
        self.require(["scroll_to.direct".to_owned()]).is_ok()
    }

    /// Reads the screen once a list has stopped moving and finished loading.
    pub(super) async fn calm(&mut self) -> Result<LiveScreen, Error> {
        let (began, mut earlier) = (Instant::now(), None);
        loop {
            let live = self.current().await?;
            let waited = self.screen.last_touch.at.unwrap_or(began).elapsed();
            let is_loading = self.is_loading(&live) && waited < self.step.timeout.min(LOADING);
            let is_resting =
                live.real.settled || earlier.as_ref() == Some(&live.read.digest) || began.elapsed() >= LATE_ROWS;
            if is_resting && !is_loading {
                return Ok(live);
            }
            earlier = Some(live.read.digest.clone());
            self.await_change(Instant::now() + STILL_FOR).await?;
        }
    }

    /// Gives a list that seems to have run out a moment to draw or fetch more rows.
    pub(super) async fn await_more(&mut self, mut live: LiveScreen) -> Result<LiveScreen, Error> {
        let (until, first) = (Instant::now() + MORE_ROWS, live.read.digest.clone());
        while live.read.digest == first && live.requested < until && !live.real.idle {
            self.await_change(until).await?;
            live = self.calm().await?;
        }
        Ok(live)
    }
}

/// The scrolls that would bring an element to the middle of each list around it, from the inside out.
pub(super) fn towards(tree: &Tree<'_>, index: usize) -> Vec<Move> {
    let (own, mut moves) = (tree.get(index).bounds, Vec::new());
    for list in tree.lists_around(index) {
        let area = tree.scroll_area(list);
        let (across, down) =
            (own.centre().x.saturating_sub(area.centre().x), own.centre().y.saturating_sub(area.centre().y));
        let is_aside = own.right() <= area.x
            || own.x >= area.right()
            || (own.width < area.width && (own.x < area.x || own.right() > area.right()));
        let sideways = is_aside.then_some((if across > 0 { Direction::Right } else { Direction::Left }, across));
        let upright = (down.saturating_abs() > area.height / 4)
            .then_some((if down > 0 { Direction::Down } else { Direction::Up }, down));
        let ways = sideways.into_iter().chain(upright).filter(|_| !area.is_empty());
        moves.extend(ways.map(|(direction, far)| Move {
            list: Some(list),
            direction,
            limit: Some(far.saturating_abs()),
            element: Some(index),
        }));
    }
    moves
}

/// Where to search for what is not in the tree: forwards and then back, in the named list or else in each.
fn searches(tree: &Tree<'_>, direction: Option<Direction>, within: Option<&Selector>) -> Vec<Move> {
    let lists = match within {
        Some(within) => within.find(tree).into_iter().filter_map(|index| tree.list_at(index)).take(1).collect(),
        None => tree.lists(),
    };
    let ways = |list: usize| {
        let forward = tree.get(list).scroll.unwrap_or_default().forward();
        let ways = direction.map_or(vec![forward, forward.opposite()], |direction| vec![direction]);
        ways.into_iter().map(move |direction| Move { list: Some(list), direction, limit: None, element: None })
    };
    // Where the tree does not say what scrolls, the plan's word for it is taken.
    let says = tree.screen.elements.iter().any(|element| element.scroll.is_some());
    let blind = direction.filter(|_| !says && within.is_none()).map(|direction| Move {
        list: None,
        direction,
        limit: None,
        element: None,
    });
    lists.into_iter().flat_map(ways).chain(blind).collect()
}

/// What tells one list from another across screen reads.
fn place(tree: &Tree<'_>, list: Option<usize>) -> Rect {
    list.map_or(Rect::default(), |list| tree.get(list).bounds)
}

fn list_at(live: &LiveScreen, place: Rect) -> Option<usize> {
    let elements = &live.real.elements;
    let overlap = |&index: &usize| {
        let bounds = elements[index].bounds;
        (
            bounds.intersect(place).area() * 2 - bounds.area(),
            elements[index].scroll.is_some_and(|scroll| scroll.may_move()),
        )
    };
    (0..elements.len()).filter(|&index| elements[index].scroll.is_some() && !place.is_empty()).max_by_key(overlap)
}

pub(super) fn is_at_end(live: &LiveScreen, place: Rect, direction: Direction) -> bool {
    list_at(live, place).and_then(|list| live.real.elements[list].scroll?.more(direction)) == Some(false)
}

/// How far a list moved between two reads, or `None` if that cannot be told.
pub(super) fn distance(before: &LiveScreen, after: &LiveScreen, list: Option<usize>) -> Option<i32> {
    let (old, new) = (before.tree(), after.tree());
    match list.zip(list_at(after, place(&old, list))) {
        Some((old_list, new_list)) => shift((&old, old_list), (&new, new_list)),
        None => (before.read.digest == after.read.digest).then_some(0),
    }
}

/// An endless feed has no end to reach.
pub(super) const MOST_SCROLLS: usize = 2_000;
/// A shorter drag could be taken for a tap.
pub(super) const SHORTEST_SCROLL: i32 = 40;
const MOST_DIRECT_SCROLLS: u32 = 3;
const MOST_REPEATS: u32 = 4;
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LATE_ROWS: Duration = Duration::from_secs(1);
const MORE_ROWS: Duration = Duration::from_millis(300);
const LOADING: Duration = Duration::from_secs(5);
