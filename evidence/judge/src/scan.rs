//! A criterion with `scroll: true` against the pages of a whole list.
//!
//! Recycled rows exist only while they are in view, so the pages must run from one end to the other with no gap,
//! and a row that shows on two pages is told by where it lies in the list's content.

use tapproof_plan::Check;
use tapproof_screen::{
    Read, Tree, Visibility,
    doubt::{Doubt, DoubtKind},
    list::shift,
};
use tapproof_types::geometry::Rect;

use crate::{
    busy::is_spinner,
    finding::{Context, Finding, Holds, matches},
    history::History,
};

pub(crate) fn examine(history: &History, check: &Check, pages: &[Context<'_>]) -> Finding {
    if !check.traits().is_absence {
        let findings = pages.iter().map(|page| page.examine(check));
        let best = findings.max_by_key(|finding| finding.holds == Holds::Yes);
        let best = best.unwrap_or_else(|| Finding::new(Holds::No, "its list was not read"));
        return Finding { message: format!("with its list scrolled, {}", best.message), elements: Vec::new(), ..best };
    }
    let counted = match check {
        Check::ElementCount { selector, count, .. } => count.known().map(|count| (selector, count)),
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
    let unsearched = |message: String| Doubt::new(DoubtKind::UnsearchedList, message);
    let moves = match line_up(history, check, pages) {
        Ok(moves) => moves,
        Err(why) => {
            let doubt = unsearched(format!("the whole list could not be searched: {why}"));
            return Finding::new(Holds::Yes, "it held as far as was seen")
                .doubted(doubt.hint("raise `timeout_ms`, or set `scroll: false` to judge what is in view"));
        }
    };
    let if_alone = |finding: Finding| {
        if finding.holds != Holds::Yes || !pages.iter().any(|page| history.has_rival_list(check, &page.tree)) {
            return finding;
        }
        finding.doubted(unsearched("another list was not searched".to_owned()).hint("name the list with `within`"))
    };
    let Some((selector, wanted)) = counted else {
        return if_alone(Finding::new(Holds::Yes, format!("it is on none of the list's {} pages", pages.len())));
    };

    if let [page] = pages
        && let Some(all) = history.count_at_once(check, &page.tree)
    {
        let finding =
            Finding::new(if all == wanted { Holds::Yes } else { Holds::No }, format!("the whole list has {all}"));
        return if_alone(Finding { observed: Some(all.to_string()), ..finding });
    }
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
    if_alone(Finding { observed: Some(seen.to_string()), ..finding })
}

impl History {
    /// How many matches there are, if this one read has every row of the list, and scrolling would show each match.
    pub fn count_at_once(&self, check: &Check, tree: &Tree<'_>) -> Option<usize> {
        let (list, found) = (self.list_to_search(check, tree)?, matches(check, tree));
        // A bar that stays in place covers some rows, and a dialog all.
        let is_in_use = tree.dialog_over(list).is_none()
            && (found.iter().any(|&index| tree.is_visible(index))
                || found.iter().all(|&index| tree.visibility(index) == Visibility::OffScreen));
        let would_show = |&index: &usize| {
            tree.is_visible(index) || (!tree.get(index).unreachable && tree.screen.is_inside(index, list))
        };
        (tree.get(list).scroll?.complete && is_in_use && found.iter().all(would_show)).then_some(found.len())
    }
}

/// For each page, its list and how far that moved since the page before.
fn line_up(history: &History, check: &Check, pages: &[Context<'_>]) -> Result<Vec<(Option<usize>, i32)>, &'static str> {
    let whole = |page: &Context<'_>| {
        let screen = page.tree.screen;
        screen.read == Read::Available
            && page.doubt_of_absence(check).is_none()
            && history.pending(screen).all(|work| work.lingering)
            && !screen.obscured.contains(&check.to_string())
    };
    if pages.is_empty() || !pages.iter().all(whole) {
        return Err("a page of it was still loading, masked, or not read in full");
    }
    let lists: Option<Vec<(&Tree<'_>, usize)>> =
        pages.iter().map(|page| Some((&page.tree, history.list_to_search(check, &page.tree)?))).collect();
    let Some(lists) = lists else {
        return if pages.len() == 1 { Ok(vec![(None, 0)]) } else { Err("it went away") };
    };
    if pages.len() == 1 && history.count_at_once(check, &pages[0].tree).is_some() && !ends_in_spinner(lists[0]) {
        return Ok(vec![(Some(lists[0].1), 0)]);
    }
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
    if ends_in_spinner(lists[lists.len() - 1]) {
        return Err("more of it was loading");
    }
    Ok(lists.into_iter().map(|(_, list)| Some(list)).zip(moves).collect())
}

fn ends_in_spinner((tree, list): (&Tree<'_>, usize)) -> bool {
    let last_shown = |&row: &usize| tree.is_visible(row) && (tree.get(row).is_content() || is_spinner(tree.get(row)));
    tree.descendants(list).filter(last_shown).last().is_some_and(|row| is_spinner(tree.get(row)))
}
