//! Scrolling: to a target, and through a whole list for a criterion.

use std::time::Duration;

use tapproof_driver::Primitive;
use tapproof_model::{
    act::{Miss, Use, choose},
    error::{Code, Error},
    event::{Fact, Purpose},
    geometry::{Point, Rect},
    plan::{Check, Direction},
    policy::Risk,
    screen::{Read, Tree, list::shift},
    selector::Selector,
};
use tokio::time::Instant;

use super::{
    Run,
    act::{Failure, Obstacle},
    look::Sight,
    motion::STILL_FOR,
    touch::Deed,
};

/// One scroll: of which list (else the whole screen), to bring in what lies which way, and at most how far.
#[derive(Clone, Copy)]
struct Move {
    list: Option<usize>,
    direction: Direction,
    limit: Option<i32>,
}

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
        let (mut deadline, mut scrolls) = (Instant::now() + self.patience, 0);
        // The lists, by their place on screen, and the ends of them that have been reached.
        let mut ends = Vec::<(Rect, Direction)>::new();
        let (mut sight, mut last_way) = (self.calm().await?, None);
        // The judge tells by this look what scrolling brought in, and what was there already.
        self.keep()?;
        let last = loop {
            sight = if self.clear_the_way().await? { self.calm().await? } else { sight };
            let (obstacle, next) = match self.check_app(&sight) {
                Err(obstacle) => (obstacle, None),
                Ok(()) => {
                    let tree = sight.tree();
                    let miss = match choose(&tree, target, Use::See) {
                        Ok(index) => {
                            // What only peeps over the edge is brought in once, so that all of it can be read.
                            let is_cut = tree.screen.clipped_bounds(index) != tree.get(index).bounds;
                            let has_room = |next: &Move| !is_at_end(&sight, place(&tree, next.list), next.direction);
                            break towards(&tree, index).into_iter().find(has_room).filter(|_| is_cut);
                        }
                        Err(Miss::Several(_)) => {
                            break None;
                        }
                        Err(miss) => miss,
                    };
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
            let is_late = sight.requested >= deadline;
            let Some(next) = next.filter(|_| scrolls < MOST_SCROLLS && !(is_late && is_timed)) else {
                // At the end of a list, only rows that are loaded late are still worth a short wait.
                deadline =
                    if scrolls > 0 && !is_timed { deadline.min(self.touched_at() + LATE_ROWS) } else { deadline };
                if sight.requested >= deadline || next.is_some() {
                    let mut failure = obstacle.into_failure(&sight);
                    failure.error.message += &format!(" (after {scrolls} scrolls)");
                    failure.error.hint =
                        Some("say where it lies with `direction`, or which list to scroll with `within`".to_owned());
                    failure.is_absence &= next.is_none();
                    return Err(failure);
                }
                self.await_change(deadline).await?;
                sight = self.calm().await?;
                continue;
            };
            self.take_owed_picture().await?;
            let mut later = self.scroll(&sight, next).await?;
            if next.limit.is_none() && is_at_end(&later, place(&sight.tree(), next.list), next.direction) {
                later = self.await_more(later).await?;
            }
            if distance(&sight, &later, next.list) == Some(0) {
                ends.push((place(&sight.tree(), next.list), next.direction));
            } else if !is_timed {
                deadline = Instant::now() + self.patience;
            }
            (sight, scrolls, last_way) = (later, scrolls + 1, Some(next.direction));
        };
        if let Some(last) = last {
            self.take_owed_picture().await?;
            self.scroll(&sight, last).await?;
            scrolls += 1;
        }
        Ok(format!("{target} is in view after {scrolls} scrolls"))
    }

    /// Goes through a criterion's list from its start to its end, keeping each page; with `come_back`, returns to
    /// about where it was.
    pub(super) async fn scan(&mut self, check: &Check, come_back: bool) -> Result<(), Error> {
        let mut sight = self.calm().await?;
        let forward = |sight: &Sight| {
            let tree = sight.tree();
            self.witness
                .list_to_search(check, &tree)
                .and_then(|list| tree.get(list).scroll)
                .unwrap_or_default()
                .forward()
        };
        let (direction, mut position) = (forward(&sight), 0);
        sight = self.run_through(check, sight, (direction.opposite(), false), &mut position, None).await?;
        self.record(Fact::ScanStarted {});
        // A new look, since the last one may be on record from before the scan.
        sight = if sight.real.read == Read::Available { self.look().await? } else { sight };
        self.keep()?;
        sight = self.run_through(check, sight, (direction, true), &mut position, None).await?;
        self.record(Fact::ScanFinished {});
        if come_back {
            self.run_through(check, sight, (direction.opposite(), false), &mut position, Some(0)).await?;
        }
        Ok(())
    }

    /// Scrolls a list one way until its end, or until `position` has come down to `goal`.
    async fn run_through(
        &mut self,
        check: &Check,
        mut sight: Sight,
        (direction, keep): (Direction, bool),
        position: &mut i32,
        goal: Option<i32>,
    ) -> Result<Sight, Error> {
        for _ in 0..MOST_SCROLLS {
            let Some(list) =
                self.witness.list_to_search(check, &sight.tree()).filter(|_| self.check_app(&sight).is_ok())
            else {
                break;
            };
            let (limit, bounds) = (goal.map(|goal| position.saturating_sub(goal)), sight.real.elements[list].bounds);
            if is_at_end(&sight, bounds, direction) || limit.is_some_and(|left| left < SHORTEST_SCROLL) {
                break;
            }
            let mut later = self.scroll(&sight, Move { list: Some(list), direction, limit }).await?;
            if keep && (is_at_end(&later, bounds, direction) || is_blank_ahead(&later, bounds, direction)) {
                later = self.await_more(later).await?;
            }
            if keep {
                self.keep()?;
            }
            let moved = distance(&sight, &later, Some(list));
            *position = position.saturating_add(moved.unwrap_or_default());
            sight = later;
            let has_found = keep && self.watch.as_ref().is_some_and(|watch| watch.has_found(&self.witness, check));
            if has_found || moved == Some(0) || (moved.is_none() && (keep || goal.is_some())) {
                break;
            }
        }
        Ok(sight)
    }

    async fn scroll(&mut self, sight: &Sight, Move { list, direction, limit }: Move) -> Result<Sight, Error> {
        self.guard.check_risk(Risk::UiMutation)?;
        let (from, mut to) = sight.tree().scroll_path(list, direction);
        if let Some(limit) = limit.map(|limit| limit.max(SHORTEST_SCROLL)) {
            to = Point {
                x: from.x + (to.x - from.x).clamp(-limit, limit),
                y: from.y + (to.y - from.y).clamp(-limit, limit),
            };
        }
        let deed = Deed {
            purpose: Purpose::Search,
            to: Some(to),
            ..Deed::new(format!("scroll {direction}"), Primitive::Scroll { from, to })
        };
        while let Err(refusal) = self.perform(&deed, Some(sight)).await? {
            if refusal.code == Code::StaleObservation {
                break;
            }
            self.retry(refusal).await?;
        }
        self.calm().await
    }

    /// A look at a list that has come to rest and loaded what it was going to.
    async fn calm(&mut self) -> Result<Sight, Error> {
        let (began, mut earlier) = (Instant::now(), None);
        loop {
            let sight = self.current().await?;
            let waited = self.last_touch.at.unwrap_or(began).elapsed();
            let is_loading = self.is_loading(&sight) && waited < self.patience.min(LOADING);
            let is_resting =
                sight.real.settled || earlier.as_ref() == Some(&sight.look.digest) || began.elapsed() >= LATE_ROWS;
            if is_resting && !is_loading {
                return Ok(sight);
            }
            earlier = Some(sight.look.digest.clone());
            self.await_change(Instant::now() + STILL_FOR).await?;
        }
    }

    /// Gives a list that seems to have run out a moment to draw or fetch more rows.
    async fn await_more(&mut self, mut sight: Sight) -> Result<Sight, Error> {
        let (until, first) = (Instant::now() + MORE_ROWS, sight.look.digest.clone());
        while sight.look.digest == first && sight.requested < until {
            self.await_change(until).await?;
            sight = self.calm().await?;
        }
        Ok(sight)
    }
}

/// The scrolls that would bring an element to the middle of each list around it, from the inside out.
fn towards(tree: &Tree<'_>, index: usize) -> Vec<Move> {
    let (own, mut moves) = (tree.get(index).bounds, Vec::new());
    for list in tree.lists_around(index) {
        let area = tree.scroll_area(list);
        let (across, down) =
            (own.centre().x.saturating_sub(area.centre().x), own.centre().y.saturating_sub(area.centre().y));
        let is_aside = own.right() <= area.x || own.x >= area.right();
        let sideways = is_aside.then_some((if across > 0 { Direction::Right } else { Direction::Left }, across));
        let upright = (down.saturating_abs() > area.height / 4)
            .then_some((if down > 0 { Direction::Down } else { Direction::Up }, down));
        let ways = sideways.into_iter().chain(upright).filter(|_| !area.is_empty());
        moves.extend(ways.map(|(direction, far)| Move {
            list: Some(list),
            direction,
            limit: Some(far.saturating_abs()),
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
        ways.into_iter().map(move |direction| Move { list: Some(list), direction, limit: None })
    };
    // Where the tree does not say what scrolls, the plan's word for it is taken.
    let says = tree.screen.elements.iter().any(|element| element.scroll.is_some());
    let blind =
        direction.filter(|_| !says && within.is_none()).map(|direction| Move { list: None, direction, limit: None });
    lists.into_iter().flat_map(ways).chain(blind).collect()
}

/// What tells one list from another across looks.
fn place(tree: &Tree<'_>, list: Option<usize>) -> Rect {
    list.map_or(Rect::default(), |list| tree.get(list).bounds)
}

fn list_at(sight: &Sight, place: Rect) -> Option<usize> {
    let elements = &sight.real.elements;
    let overlap = |&index: &usize| {
        let bounds = elements[index].bounds;
        (
            bounds.intersect(place).area() * 2 - bounds.area(),
            elements[index].scroll.is_some_and(|scroll| scroll.may_move()),
        )
    };
    (0..elements.len()).filter(|&index| elements[index].scroll.is_some() && !place.is_empty()).max_by_key(overlap)
}

fn is_at_end(sight: &Sight, place: Rect, direction: Direction) -> bool {
    list_at(sight, place).and_then(|list| sight.real.elements[list].scroll?.more(direction)) == Some(false)
}

/// The part of the list that has just come into view shows nothing yet.
fn is_blank_ahead(sight: &Sight, list: Rect, direction: Direction) -> bool {
    let corner = if direction.is_vertical() { list.at(0.0, 0.7) } else { list.at(0.7, 0.0) };
    let ahead = Rect::from_edges(corner.x, corner.y, list.right(), list.bottom());
    !sight.real.elements.iter().any(|element| element.is_content() && !element.bounds.intersect(ahead).is_empty())
}

/// How far a list moved between two looks; nothing if that cannot be told.
fn distance(before: &Sight, after: &Sight, list: Option<usize>) -> Option<i32> {
    let (old, new) = (before.tree(), after.tree());
    match list.zip(list_at(after, place(&old, list))) {
        Some((old_list, new_list)) => shift((&old, old_list), (&new, new_list)),
        None => (before.look.digest == after.look.digest).then_some(0),
    }
}

/// An endless feed has no end to reach.
const MOST_SCROLLS: usize = 2_000;
/// A shorter drag could be taken for a tap.
const SHORTEST_SCROLL: i32 = 40;
const LATE_ROWS: Duration = Duration::from_secs(1);
const MORE_ROWS: Duration = Duration::from_millis(300);
const LOADING: Duration = Duration::from_secs(5);
