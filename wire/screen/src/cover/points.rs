//! A set of points from which those in a rectangle can be taken without looking at the rest: a k-d tree, in one array.

use tapproof_types::geometry::{Point, Rect};

/// The middle of each range parts the rest of it, by x and by y in turn.
pub(super) struct Points<T>(Vec<Entry<T>>);

struct Entry<T> {
    point: Point,
    /// `None` once it has been removed.
    item: Option<T>,
    /// Nothing is left in the range that this is the middle of.
    is_exhausted: bool,
}

impl<T: Copy> Points<T> {
    pub(super) fn new(points: Vec<(Point, T)>) -> Self {
        let entry = |(point, item)| Entry { point, item: Some(item), is_exhausted: false };
        let mut entries: Vec<Entry<T>> = points.into_iter().map(entry).collect();
        arrange(&mut entries, true);
        Self(entries)
    }

    /// Offers each item in the area to `is_done`, and removes those for which that holds.
    pub(super) fn remove_within(&mut self, area: Rect, is_done: &mut impl FnMut(T) -> bool) {
        remove_within(&mut self.0, true, area, is_done);
    }
}

fn arrange<T>(entries: &mut [Entry<T>], by_x: bool) {
    if entries.len() > 1 {
        let along = |entry: &Entry<T>| if by_x { entry.point.x } else { entry.point.y };
        let (before, _, after) = entries.select_nth_unstable_by_key(entries.len() / 2, along);
        arrange(before, !by_x);
        arrange(after, !by_x);
    }
}

fn remove_within<T: Copy>(entries: &mut [Entry<T>], by_x: bool, area: Rect, is_done: &mut impl FnMut(T) -> bool) {
    let (before, rest) = entries.split_at_mut(entries.len() / 2);
    let Some((middle, after)) = rest.split_first_mut().filter(|(middle, _)| !middle.is_exhausted) else { return };
    if area.contains(middle.point) {
        middle.item.take_if(|item| is_done(*item));
    }
    let (at, start, end) =
        if by_x { (middle.point.x, area.x, area.right()) } else { (middle.point.y, area.y, area.bottom()) };
    if start <= at {
        remove_within(before, !by_x, area, is_done);
    }
    if at < end {
        remove_within(after, !by_x, area, is_done);
    }
    let is_exhausted = |side: &[Entry<T>]| side.get(side.len() / 2).is_none_or(|middle| middle.is_exhausted);
    middle.is_exhausted = middle.item.is_none() && is_exhausted(before) && is_exhausted(after);
}
