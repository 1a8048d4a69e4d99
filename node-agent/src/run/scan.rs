//! Going through a list for a criterion: at one read where the driver has every row, and otherwise page by page.

use tapproof_driver::Primitive;
use tapproof_plan::Check;
use tapproof_protocol::event::Fact;
use tapproof_screen::Read;
use tapproof_types::{
    error::Error,
    geometry::{Direction, Rect},
};

use super::{
    Run,
    approach::way_to,
    read::LiveScreen,
    scroll::{MOST_SCROLLS, Move, SHORTEST_SCROLL, distance, is_at_end},
};

impl Run<'_> {
    /// Keeps the reads that settle the criterion; with `come_back`, returns to about where the list was.
    pub(super) async fn scan(&mut self, check: &Check, come_back: bool) -> Result<(), Error> {
        let live = self.calm().await?;
        let is_done = match check.traits().is_absence {
            true => self.scan_at_once(check, &live, come_back).await?,
            false => self.scan_to_match(check, live).await?,
        };
        if is_done {
            return Ok(());
        }
        self.step.needs_every_row = true;
        self.scan_pages(check, come_back && check.traits().is_absence).await
    }

    /// Says whether scrolling to a match that is in the tree has made a presence hold.
    async fn scan_to_match(&mut self, check: &Check, mut live: LiveScreen) -> Result<bool, Error> {
        for _ in 0..MOST_SCROLLS {
            let hidden = self.task.history.hidden_match(check, &live.read.screen);
            let Some(next) = hidden.and_then(|index| way_to(&live.tree(), index)) else { break };
            let later = self.scroll(&live, next).await?;
            if std::mem::replace(&mut live, later).read.digest == live.read.digest {
                break;
            }
        }
        let holds = !self.task.history.must_search(check, &live.masked_tree());
        if holds {
            self.record(Fact::ScanStarted {});
            self.read_screen().await?;
            self.keep()?;
            self.record(Fact::ScanFinished {});
        }
        Ok(holds)
    }

    /// Says whether the list has proved to have all its rows in the tree, so that one read of it was enough.
    async fn scan_at_once(&mut self, check: &Check, live: &LiveScreen, come_back: bool) -> Result<bool, Error> {
        let (list, middle) = {
            let tree = live.tree();
            let list = self.task.history.list_to_search(check, &tree).filter(|_| self.can_scroll_directly());
            let Some(list) = list.filter(|&list| tree.get(list).scroll.is_some_and(|scroll| !scroll.recycled)) else {
                return Ok(false);
            };
            let shown = tree.descendants(list).filter(|&inner| tree.get(inner).is_content() && tree.is_visible(inner));
            let centre = tree.scroll_area(list).centre();
            let middle = shown.min_by_key(|&inner| tree.get(inner).bounds.centre().distance(centre) as i64);
            (Box::new(tree.get(list).clone()), middle.map(|index| Box::new(tree.get(index).clone())))
        };
        let at_end = self.search(live, "scroll through the list", Primitive::ScrollThrough { list }).await?;
        self.await_more(at_end).await?;
        self.step.needs_every_row = true;
        let whole = self.read_screen().await?;
        let is_enough = self.task.history.count_at_once(check, &whole.masked_tree()).is_some();
        if is_enough {
            self.record(Fact::ScanStarted {});
            self.keep()?;
            self.record(Fact::ScanFinished {});
        }
        if let Some(element) = middle.filter(|_| come_back) {
            self.search(&whole, "scroll back", Primitive::ScrollIntoView { element }).await?;
        }
        Ok(is_enough)
    }

    /// Goes through the list from its start to its end, keeping each page.
    async fn scan_pages(&mut self, check: &Check, come_back: bool) -> Result<(), Error> {
        let mut live = self.calm().await?;
        let forward = |live: &LiveScreen| {
            let tree = live.tree();
            self.task
                .history
                .list_to_search(check, &tree)
                .and_then(|list| tree.get(list).scroll)
                .unwrap_or_default()
                .forward()
        };
        let (direction, mut position) = (forward(&live), 0);
        live = self.run_through(check, live, (direction.opposite(), false), &mut position, None).await?;
        self.record(Fact::ScanStarted {});
        // A new read, since the last one may be on record from before the scan.
        live = if live.real.read == Read::Available { self.read_screen().await? } else { live };
        self.keep()?;
        live = self.run_through(check, live, (direction, true), &mut position, None).await?;
        self.record(Fact::ScanFinished {});
        if come_back {
            self.run_through(check, live, (direction.opposite(), false), &mut position, Some(0)).await?;
        }
        Ok(())
    }

    /// Scrolls a list one way until its end, or until `position` has come down to `goal`.
    async fn run_through(
        &mut self,
        check: &Check,
        mut live: LiveScreen,
        (direction, keep): (Direction, bool),
        position: &mut i32,
        goal: Option<i32>,
    ) -> Result<LiveScreen, Error> {
        for _ in 0..MOST_SCROLLS {
            let Some(list) =
                self.task.history.list_to_search(check, &live.tree()).filter(|_| self.check_app(&live).is_ok())
            else {
                break;
            };
            let (limit, bounds) = (goal.map(|goal| position.saturating_sub(goal)), live.real.elements[list].bounds);
            if is_at_end(&live, bounds, direction) || limit.is_some_and(|left| left < SHORTEST_SCROLL) {
                break;
            }
            let mut later = self.scroll(&live, Move { list: Some(list), direction, limit, element: None }).await?;
            if keep && (is_at_end(&later, bounds, direction) || is_blank_ahead(&later, bounds, direction)) {
                later = self.await_more(later).await?;
            }
            if keep {
                self.keep()?;
            }
            let moved = distance(&live, &later, Some(list));
            *position = position.saturating_add(moved.unwrap_or_default());
            live = later;
            let has_found =
                keep && self.step.watch.as_ref().is_some_and(|watch| watch.has_found(&self.task.history, check));
            if has_found || moved == Some(0) || (moved.is_none() && (keep || goal.is_some())) {
                break;
            }
        }
        Ok(live)
    }
}

/// The part of the list that has just come into view shows nothing yet.
fn is_blank_ahead(live: &LiveScreen, list: Rect, direction: Direction) -> bool {
    let corner = if direction.is_vertical() { list.at(0.0, 0.7) } else { list.at(0.7, 0.0) };
    let ahead = Rect::from_edges(corner.x, corner.y, list.right(), list.bottom());
    !live.real.elements.iter().any(|element| element.is_content() && !element.bounds.intersect(ahead).is_empty())
}
