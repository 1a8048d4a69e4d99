//! A criterion with `scroll: true` against the pages of a whole list.
//!
//! Recycled rows exist only while they are in view, so the pages must run from one end to the other with no gap,
//! and a row that shows on two pages is told by where it lies in the list's content.

use crate::{
    busy::is_spinner,
    finding::{Finding, Holds, Scene},
    witness::Witness,
};
use tapproof_model::{
    doubt::{Doubt, DoubtKind},
    geometry::Rect,
    plan::Check,
    screen::{Read, Tree, list::shift},
};

pub(crate) fn examine(witness: &Witness, check: &Check, pages: &[Scene<'_>]) -> Finding {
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
    let unsearched = |message: String| Doubt::new(DoubtKind::UnsearchedList, message);
    let moves = match line_up(witness, check, pages) {
        Ok(moves) => moves,
        Err(why) => {
            let doubt = unsearched(format!("the whole list could not be searched: {why}"));
            return Finding::new(Holds::Yes, "it held as far as was seen")
                .doubted(doubt.hint("raise `timeout_ms`, or set `scroll: false` to judge what is in view"));
        }
    };
    let if_alone = |finding: Finding| {
        if finding.holds != Holds::Yes || !pages.iter().any(|page| witness.has_rival_list(check, &page.tree)) {
            return finding;
        }
        finding.doubted(unsearched("another list was not searched".to_owned()).hint("name the list with `within`"))
    };
    let Some((selector, wanted)) = counted else {
        return if_alone(Finding::new(Holds::Yes, format!("it is on none of the list's {} pages", pages.len())));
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
    if_alone(Finding { observed: Some(seen.to_string()), ..finding })
}

/// For each page, its list and how far that moved since the page before.
fn line_up(witness: &Witness, check: &Check, pages: &[Scene<'_>]) -> Result<Vec<(Option<usize>, i32)>, &'static str> {
    let whole = |page: &Scene<'_>| {
        let screen = page.tree.screen;
        screen.read == Read::Available
            && page.doubt_of_absence(check).is_none()
            && witness.pending(screen).all(|work| work.lingering)
            && !screen.obscured.contains(&check.to_string())
    };
    if pages.is_empty() || !pages.iter().all(whole) {
        return Err("a page of it was still loading, masked, or not read in full");
    }
    let lists: Option<Vec<(&Tree<'_>, usize)>> =
        pages.iter().map(|page| Some((&page.tree, witness.list_to_search(check, &page.tree)?))).collect();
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
    let (tree, list) = lists[lists.len() - 1];
    let last_shown = |&row: &usize| tree.is_visible(row) && (tree.get(row).is_content() || is_spinner(tree.get(row)));
    if tree.descendants(list).filter(last_shown).last().is_some_and(|row| is_spinner(tree.get(row))) {
        return Err("more of it was loading");
    }
    Ok(lists.into_iter().map(|(_, list)| Some(list)).zip(moves).collect())
}
