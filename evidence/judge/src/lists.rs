//! Which list a criterion is about, and whether that list must be searched. A recycled list has only its rows in view
//! in the tree, so a row that left the tree may merely have moved.

use std::collections::HashSet;

use tapproof_plan::Check;
use tapproof_screen::{Element, Screen, Tree, Visibility};

use crate::{
    finding::{Holds, matches, reveal},
    history::History,
};

impl History {
    /// The list that a whole-list search goes through: the one that `within` names, else the one that holds or held a
    /// match, else a recycled one, else the one with the most content. `None` if none can move.
    pub fn list_to_search(&self, check: &Check, tree: &Tree<'_>) -> Option<usize> {
        let holding = || matches(check, tree).into_iter().find_map(|index| tree.lists_around(index).next());
        let likeliest = || tree.lists().into_iter().min_by_key(|&list| !is_recycled(tree.get(list)));
        named_list(check, tree).or_else(|| self.list_of_match(check, tree)).or_else(holding).or_else(likeliest)
    }

    pub fn must_search(&self, check: &Check, tree: &Tree<'_>) -> bool {
        let traits = check.traits();
        if !traits.is_absence {
            let is_unmet = || self.context(tree.screen).examine(check).holds == Holds::No;
            return check.scrolls() && !tree.lists().is_empty() && is_unmet();
        }
        traits.scroll.unwrap_or_else(|| self.list_of_match(check, tree).is_some())
    }

    /// For a presence that is in the tree and not in view, the element to scroll to.
    pub fn hidden_match(&self, check: &Check, screen: &Screen) -> Option<usize> {
        let finding = self.context(&reveal(screen)).examine(check);
        let is_hidden = |&index: &usize| screen.elements[index].visibility != Visibility::Visible;
        finding.elements.into_iter().filter(|_| finding.holds == Holds::Yes).find(is_hidden)
    }

    /// Whether a match could be in a recycled list beside the one that is searched, with nothing to say which is meant.
    pub(crate) fn has_rival_list(&self, check: &Check, tree: &Tree<'_>) -> bool {
        let Some(list) = self.list_to_search(check, tree) else { return false };
        let (screen, axis) = (tree.screen, |list: usize| tree.get(list).scroll.map(|scroll| scroll.forward()));
        let is_rival = |other: usize| {
            let is_apart = other != list && !screen.is_inside(other, list) && !screen.is_inside(list, other);
            is_apart && is_recycled(tree.get(other)) && axis(other) == axis(list)
        };
        named_list(check, tree).or_else(|| self.list_of_match(check, tree)).is_none()
            && tree.lists().into_iter().any(is_rival)
    }

    /// The recycled list on this screen that holds a match, or that held one before an input.
    fn list_of_match(&self, check: &Check, tree: &Tree<'_>) -> Option<usize> {
        let around_match = |tree: &Tree<'_>| {
            let mut lists = matches(check, tree).into_iter().flat_map(|index| tree.lists_around(index));
            lists.find(|&list| is_recycled(tree.get(list)))
        };
        let held = |screen: &Screen| same_list(&screen.elements[around_match(&Tree::new(screen))?], tree);
        let earlier = self.before_inputs.iter().rev().map(|read| &*read.screen);
        let now = || has_recycled(tree.screen).then(|| around_match(tree))?;
        earlier.filter(|screen| has_recycled(screen)).find_map(held).or_else(now)
    }
}

/// Whether a list of this kind still has most of the rows that it had, so that what lies out of view may be as it was too.
pub(crate) fn has_same_rows(before: &Screen, after: &Screen, is_of_kind: fn(&Element) -> bool) -> bool {
    fn rows<'s>(tree: &Tree<'s>, list: usize) -> HashSet<&'s str> {
        tree.descendants(list).filter_map(|index| tree.get(index).name()).collect()
    }
    let (before, after) = (Tree::new(before), Tree::new(after));
    before.lists().into_iter().filter(|&list| is_of_kind(before.get(list))).any(|list| {
        let (old, new) = (rows(&before, list), same_list(before.get(list), &after).map(|list| rows(&after, list)));
        new.is_some_and(|new| old.intersection(&new).count() * 2 > old.len())
    })
}

pub(crate) fn has_recycled(screen: &Screen) -> bool {
    screen.elements.iter().any(is_recycled)
}

pub(crate) fn is_recycled(element: &Element) -> bool {
    element.scroll.is_some_and(|scroll| scroll.recycled && scroll.may_move())
}

fn named_list(check: &Check, tree: &Tree<'_>) -> Option<usize> {
    tree.list_at(*check.traits().within?.find(tree).first()?)
}

/// Where a list of an earlier read is in this one, if it can still move.
fn same_list(list: &Element, tree: &Tree<'_>) -> Option<usize> {
    let is_it = |other: &Element| {
        (other.role, &other.identifier) == (list.role, &list.identifier)
            && other.bounds.intersect(list.bounds).area() * 2 > other.bounds.area().min(list.bounds.area())
    };
    tree.lists().into_iter().find(|&other| is_it(tree.get(other)))
}
