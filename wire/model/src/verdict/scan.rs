//! A criterion with `scroll: true` against the pages of a whole list.
//!
//! Recycled rows exist only while they are in view, so the pages must run from one end to the other with no gap,
//! and a row that shows on two pages is told by where it lies in the list's content.

use super::finding::{Finding, Holds, Scene};
use crate::{
    geometry::Rect,
    plan::Check,
    screen::{Read, Tree, list::shift},
};

impl Check {
    /// The list that a whole-list search goes through: the one that `within` names, else the one that holds a
    /// match, else the one with the most content. Nothing if none can move.
    pub fn list_to_scan(&self, tree: &Tree<'_>) -> Option<usize> {
        let (Self::ElementAbsent { selector, .. } | Self::ElementCount { selector, .. }) = self else {
            return tree.lists().first().copied();
        };
        let named = selector.within.as_ref().and_then(|within| tree.list_at(*within.find(tree).first()?));
        let holding = || selector.find(tree).into_iter().find_map(|index| tree.lists_around(index).next());
        named.or_else(holding).or_else(|| tree.lists().first().copied())
    }
}

pub(super) fn examine(check: &Check, pages: &[Scene<'_>]) -> Finding {
    let counted = match check {
        Check::ElementCount { selector, count, .. } => Some((selector, *count)),
        _ => None,
    };
    if counted.is_none() {
        let mut findings = pages.iter().map(|page| page.examine(check)).enumerate();
        if let Some((page, found)) = findings.find(|(_, finding)| finding.holds != Holds::Yes) {
            return Finding {
                message: format!("on page {} of the list, {}", page + 1, found.message),
                elements: Vec::new(),
                ..found
            };
        }
    }
    let moves = match line_up(check, pages) {
        Ok(moves) => moves,
        Err(why) => return Finding::new(Holds::Undecided, format!("the whole list could not be searched: {why}")),
    };
    let others = pages.iter().any(|page| page.tree.lists().len() > 1);
    let limitation =
        others.then(|| "only one list was searched, and another could scroll; `within` chooses it".to_owned());
    let Some((selector, wanted)) = counted else {
        return Finding {
            limitation,
            ..Finding::new(Holds::Yes, format!("it is on none of the list's {} pages", pages.len()))
        };
    };

    // Each match is kept with whether it has been in view, for as long as it stays in the tree.
    let (mut seen, mut unseen, mut open) = (0, 0, Vec::<(Rect, bool)>::new());
    for (page, (list, moved)) in pages.iter().zip(moves) {
        let tree = &page.tree;
        let vertical = list.and_then(|list| tree.get(list).scroll).is_none_or(|scroll| scroll.forward().is_vertical());
        let mut now = Vec::new();
        for index in selector.find(tree) {
            let mut was = tree.get(index).bounds;
            if list.is_some_and(|list| tree.screen.is_inside(index, list)) {
                let along = if vertical { &mut was.y } else { &mut was.x };
                *along = along.saturating_add(moved);
            }
            let same = |(old, _): &(Rect, bool)| old.intersect(was).area() > old.area().min(was.area()) / 2;
            let earlier = open.iter().position(same).map(|place| open.swap_remove(place));
            now.push((tree.get(index).bounds, tree.is_visible(index) || earlier.is_some_and(|(_, seen)| seen)));
        }
        for (_, was_seen) in std::mem::replace(&mut open, now) {
            *if was_seen { &mut seen } else { &mut unseen } += 1;
        }
    }
    for (_, was_seen) in open {
        *if was_seen { &mut seen } else { &mut unseen } += 1;
    }
    let finding = match unseen {
        0 => Finding::new(if seen == wanted { Holds::Yes } else { Holds::No }, format!("the whole list has {seen}")),
        _ => Finding::new(Holds::Undecided, format!("{seen} came into view, and {unseen} more never did")),
    };
    Finding { observed: Some(seen.to_string()), limitation, ..finding }
}

/// For each page, its list and how far that moved since the page before.
fn line_up(check: &Check, pages: &[Scene<'_>]) -> Result<Vec<(Option<usize>, i32)>, &'static str> {
    let whole = |page: &Scene<'_>| {
        let screen = page.tree.screen;
        screen.read == Read::Available
            && !screen.truncated
            && !screen.error_page
            && screen.pending.is_empty()
            && !screen.obscured.contains(&check.to_string())
    };
    if pages.is_empty() || !pages.iter().all(whole) {
        return Err("a page of it was still loading, masked, or not read in full");
    }
    let lists: Option<Vec<(&Tree<'_>, usize)>> =
        pages.iter().map(|page| Some((&page.tree, check.list_to_scan(&page.tree)?))).collect();
    let Some(lists) = lists else {
        return if pages.len() == 1 { Ok(vec![(None, 0)]) } else { Err("it went away") };
    };
    let shifts = lists.windows(2).map(|pair| shift(pair[0], pair[1]));
    let moves: Vec<i32> =
        std::iter::once(Some(0)).chain(shifts).collect::<Option<_>>().ok_or("rows may have gone by unseen")?;

    let scroll = |(tree, list): (&Tree<'_>, usize)| tree.get(list).scroll.unwrap_or_default();
    let (first, last) = (scroll(lists[0]), scroll(lists[lists.len() - 1]));
    if first.more(first.forward().opposite()) == Some(true) {
        return Err("its start was not reached");
    }
    let stopped = moves.len() > 1 && moves.last() == Some(&0);
    if last.more(first.forward()).unwrap_or(!stopped) {
        return Err("its end was not reached");
    }
    Ok(lists.into_iter().map(|(_, list)| Some(list)).zip(moves).collect())
}
