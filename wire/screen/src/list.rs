//! Scrolling lists: which one is meant, where to put a finger on it, and how far it moved between two reads.

use std::collections::HashMap;

use tapproof_types::geometry::{Direction, Point, Rect};

use super::{Element, Role, Scroll, Tree, Visibility};

impl Scroll {
    /// Whether there is more content on that side.
    pub fn more(self, direction: Direction) -> Option<bool> {
        match direction {
            Direction::Up => self.up,
            Direction::Down => self.down,
            Direction::Left => self.left,
            Direction::Right => self.right,
        }
    }

    /// Towards the end of its content: down, unless it is known to scroll only sideways.
    pub fn forward(self) -> Direction {
        let known = |sides: [Option<bool>; 2]| sides.contains(&Some(true));
        if known([self.left, self.right]) && !known([self.up, self.down]) { Direction::Right } else { Direction::Down }
    }

    pub fn may_move(self) -> bool {
        let forward = self.forward();
        [forward, forward.opposite()].into_iter().any(|side| self.more(side) != Some(false))
    }
}

impl Tree<'_> {
    /// The lists around an element that can move, from the inside out.
    pub fn lists_around(&self, index: usize) -> impl Iterator<Item = usize> + '_ {
        self.screen.ancestors(index).filter(|&above| self.get(above).scroll.is_some_and(Scroll::may_move))
    }

    /// The lists in view that can move, the one with the most content in view first.
    pub fn lists(&self) -> Vec<usize> {
        let mut contents = HashMap::<usize, usize>::new();
        for index in self.indices().filter(|&index| self.get(index).is_content() && self.is_visible(index)) {
            self.lists_around(index).next().inspect(|&list| *contents.entry(list).or_default() += 1);
        }
        let movable = |&index: &usize| self.get(index).scroll.is_some_and(Scroll::may_move);
        let in_view = |index: &usize| contents.contains_key(index) || self.is_visible(*index);
        let mut lists: Vec<usize> = self.indices().filter(movable).filter(in_view).collect();
        lists.sort_by_key(|list| std::cmp::Reverse(contents.get(list)));
        lists
    }

    /// The list that an element is, holds or sits in.
    pub fn list_at(&self, index: usize) -> Option<usize> {
        let own = std::iter::once(index).chain(self.descendants(index));
        own.filter(|&inner| self.get(inner).scroll.is_some_and(Scroll::may_move)).chain(self.lists_around(index)).next()
    }

    /// What a swipe on this element moves: for a text, its row or the list that it is in, and otherwise the element.
    pub fn swiped_area(&self, index: usize, direction: Direction) -> Rect {
        let (element, own) = (self.get(index), self.screen.clipped_bounds(index));
        if !matches!(element.role, Role::Text | Role::Heading | Role::Link | Role::Cell) || element.scroll.is_some() {
            return own;
        }
        let around = self.screen.ancestors(index).map(|above| (self.get(above), self.screen.clipped_bounds(above)));
        let mut around = around.filter(|(_, area)| !area.is_empty());
        if direction.is_vertical() {
            let is_list = |(above, area): &(&Element, Rect)| {
                above.scroll.is_some() || area.height > own.height.saturating_mul(ROW_LINES)
            };
            let list = around.find(is_list).filter(|_| element.role != Role::Cell);
            return list.map_or(own, |(_, list)| Rect { y: list.y, height: list.height, ..own });
        }
        // A row that holds nothing but the text is not in the tree, and is as wide as what holds it.
        let row = around.find(|(_, area)| area.width > own.width.saturating_add(own.width / 4));
        row.filter(|_| element.role != Role::Cell || own.width < self.screen.size.width / 2)
            .map_or(own, |(_, row)| Rect { x: row.x, width: row.width, ..own })
    }

    /// The part of a list that a finger can use.
    pub fn scroll_area(&self, list: usize) -> Rect {
        let area = self.screen.clipped_bounds(list);
        match self.screen.keyboard {
            Some(keys) if keys.y > area.y => Rect::from_edges(area.x, area.y, area.right(), area.bottom().min(keys.y)),
            _ => area,
        }
    }

    /// A finger's path that brings in what lies in `direction`, leaving some of the old content in view.
    /// It starts clear of any list inside this one, which would take the movement for itself.
    pub fn scroll_path(&self, list: Option<usize>, direction: Direction) -> (Point, Point) {
        let area = list.map_or(self.screen.size.rect(), |list| self.scroll_area(list));
        let moves_alike = |&other: &usize| {
            let scroll = self.get(other).scroll;
            scroll.is_some_and(|scroll| scroll.more(direction) == Some(true)) && self.is_visible(other)
        };
        let inner: Vec<usize> = list.iter().flat_map(|&list| self.descendants(list)).filter(moves_alike).collect();
        let path = |(across, start): (f64, f64)| match direction {
            Direction::Down => (area.at(across, start), area.at(across, 0.15)),
            Direction::Up => (area.at(across, 1.0 - start), area.at(across, 0.85)),
            Direction::Right => (area.at(start, across), area.at(0.15, across)),
            Direction::Left => (area.at(1.0 - start, across), area.at(0.85, across)),
        };
        let starts =
            [0.85, 0.6, 0.35].into_iter().flat_map(|start| [0.5, 0.1, 0.9, 0.01].map(|across| (across, start)));
        let is_clear = |(from, _): &(Point, Point)| !inner.iter().any(|&other| self.get(other).bounds.contains(*from));
        starts.map(path).find(is_clear).unwrap_or_else(|| path((0.5, 0.85)))
    }
}

/// How far a list's content moved towards its start between two reads, or `None` if the two cannot be lined up,
/// so that rows may have gone by unseen.
pub fn shift(before: (&Tree<'_>, usize), after: (&Tree<'_>, usize)) -> Option<i32> {
    let ((old, old_list), (new, new_list)) = (before, after);
    let vertical = old.get(old_list).scroll?.forward().is_vertical();
    let along = |point: Point| if vertical { point.y } else { point.x };

    let (from, to) = (landmarks(old, old_list), landmarks(new, new_list));
    let mut votes = HashMap::<i32, usize>::new();
    for (name, start) in &from {
        if let (Some(start), Some(Some(end))) = (start, to.get(name)) {
            *votes.entry(along(*start).saturating_sub(along(*end))).or_default() += 1;
        }
    }
    let offset = |tree: &Tree<'_>, list: usize| tree.get(list).scroll?.offset.map(along);
    let told = offset(new, new_list).zip(offset(old, old_list)).map(|(new, old)| new.saturating_sub(old));
    let size = old.get(old_list).bounds;
    let told = told.filter(|moved| moved.saturating_abs() <= along(Point { x: size.width, y: size.height }));
    // With no row in common, some may have been drawn too late to be on either read.
    let told = told.filter(|_| from.keys().any(|name| to.contains_key(name)) || (from.is_empty() && to.is_empty()));
    // Pinned headers vote for no movement, so that wins only if nothing else moved and nothing else changed.
    let moved = votes.iter().filter(|(moved, _)| **moved != 0).max_by_key(|&(moved, votes)| (votes, moved));
    told.or(moved.map(|(moved, _)| *moved)).or((from == to).then_some(0))
}

/// Where each named thing in a list is; nowhere for a name that occurs twice. Size is part of the name, since a
/// row that the list's edge cuts off has not moved as far as the others.
fn landmarks<'s>(tree: &Tree<'s>, list: usize) -> HashMap<(&'s str, i32, i32), Option<Point>> {
    let mut places = HashMap::new();
    for element in tree.descendants(list).map(|index| tree.get(index)) {
        if let Some(name) = element.name().filter(|_| element.visibility != Visibility::Transparent) {
            let Rect { x, y, width, height } = element.bounds;
            places.entry((name, width, height)).and_modify(|place| *place = None).or_insert(Some(Point { x, y }));
        }
    }
    places
}

/// What is taller than so many lines of a text is more than its row.
const ROW_LINES: i32 = 6;
