//! `near`: the match that is closest to an anchor, without leaving the anchor's row or card.
//!
//! When a row lacks the button that is asked for, the next row's would act on the wrong item. Few apps mark their rows,
//! so an item is also known by its title: a match that has a title of its own is not the anchor's.

use tapproof_types::geometry::Rect;

use crate::{Role, Tree, Visibility};

/// For each anchor, the candidate that is closest in the tree and then on the screen. Ties are all kept.
/// `are_named` says that the candidates were found by their words, so that their labels are names and not titles.
pub(super) fn nearest(tree: &Tree<'_>, candidates: &[usize], anchors: &[usize], are_named: bool) -> Vec<usize> {
    let mut found = Vec::new();
    for &anchor in anchors {
        let path = lineage(tree, anchor);
        let distance = |index: usize| {
            let mut own = std::iter::once(index).chain(tree.screen.ancestors(index));
            let climb = own.find_map(|above| path.iter().position(|&shared| shared == above)).unwrap_or(path.len());
            let (own, other) = (tree.get(index).bounds, tree.get(anchor).bounds);
            let is_its_label = tree.get(anchor).label_for == Some(index);
            (!is_its_label, climb, own.gap(other).round() as i64, !own.shares_height(other))
        };
        let mut scored: Vec<_> = candidates.iter().map(|&index| (distance(index), index)).collect();
        scored.sort_unstable();
        let Some(&((_, climb, ..), _)) = scored.first() else { continue };
        scored.retain(|&((_, own, ..), _)| own == climb);
        let mut rivals: Vec<usize> = scored.iter().map(|&(_, index)| index).collect();
        rivals.sort_unstable();
        let branch = path[climb.saturating_sub(1)];
        let around = Around { tree, anchor, branch, scope: path.get(climb).copied(), candidates, rivals, are_named };
        scored.truncate(MOST_TRIED);
        scored.retain(|&(_, index)| !around.is_foreign(index));
        let best = scored.first().map(|&(distance, _)| distance);
        found.extend(scored.into_iter().filter(|&(distance, _)| Some(distance) == best).map(|(_, index)| index));
    }
    found.sort_unstable();
    found.dedup();
    found
}

/// An anchor, and the smallest part of the tree that has both it and a candidate.
struct Around<'a> {
    tree: &'a Tree<'a>,
    anchor: usize,
    /// That part; `None` for the whole screen.
    scope: Option<usize>,
    /// The child of the scope that the anchor is, or is in.
    branch: usize,
    candidates: &'a [usize],
    /// The candidates in the scope, in reading order.
    rivals: Vec<usize>,
    are_named: bool,
}

impl Around<'_> {
    /// The candidate belongs to another row or card than the anchor does.
    fn is_foreign(&self, index: usize) -> bool {
        let tree = self.tree;
        if [Some(self.anchor), Some(index)].contains(&self.scope) || tree.get(self.anchor).label_for == Some(index) {
            return false;
        }
        let child = |&above: &usize| tree.get(above).parent == self.scope;
        let own = lineage(tree, index).into_iter().find(child).unwrap_or(index);
        if let Some(is_foreign) = self.by_marked_rows(index, own) {
            return is_foreign;
        }
        let is_dialog = |scope: usize| matches!(tree.get(scope).role, Role::Alert | Role::Sheet);
        if self.rivals.len() == 1 && self.scope.is_some_and(is_dialog) {
            return false;
        }
        let looks_foreign = self.has_own_card(index, own)
            || self.has_own_row(index, own)
            || self.is_beyond_the_list(index)
            || self.has_own_title(index);
        looks_foreign && !self.is_in_one_of_many_cards(index)
    }

    /// The answer, where what is marked as a row settles it.
    fn by_marked_rows(&self, index: usize, own: usize) -> Option<bool> {
        let (tree, is_level) = (self.tree, self.is_level(index));
        let has_peer = |row: usize| subtree(tree, row).any(|other| self.is_peer(other, index));
        let home = row_of(tree, self.anchor)?;
        let Some(row) = row_of(tree, index) else {
            return Some(!self.bounds(home).shares_height(self.bounds(index)));
        };
        if row == home {
            let are_columns = [own, self.branch].iter().all(|&cell| tree.get(cell).role == Role::Cell)
                && !subtree(tree, own).any(|inner| tree.get(inner).role == Role::Heading);
            let is_its_title = texts(tree, row).next() == Some(self.anchor);
            let is_alone = self.candidates_in(row) == 1;
            return (are_columns || (is_alone && (is_level || is_its_title))).then_some(false);
        }
        if tree.screen.is_inside(row, home) {
            return Some(has_peer(row));
        }
        if tree.screen.is_inside(home, row) {
            return Some(!is_level);
        }
        // Some tables have no rows, only cells side by side. In a list, those are the cards of a grid.
        let is_in_list = self.scope.is_some_and(|scope| matches!(tree.get(scope).role, Role::List | Role::Collection));
        let has_title = texts(tree, row).any(|other| !self.is_part_of(other, index));
        Some(!self.bounds(row).shares_height(self.bounds(home)) || (is_in_list && has_title))
    }

    /// It shares a container, which the anchor is not in, with a title like the anchor.
    fn has_own_card(&self, index: usize, own: usize) -> bool {
        let tree = self.tree;
        let has_heading = |top: usize| texts(tree, top).any(|inner| is_heading(tree, inner));
        // Below a card's heading come its details and its footer, which are set alike.
        let is_footer = has_heading(self.branch) && !has_heading(own);
        !is_footer && subtree(tree, own).any(|other| self.is_peer(other, index))
    }

    /// It is above or below the anchor, in a container that has a title, however that is set.
    fn has_own_row(&self, index: usize, own: usize) -> bool {
        let tree = self.tree;
        if self.is_level(index) || self.is_in_other_control(self.anchor, index) {
            return false;
        }
        let has_heading = |top: usize| texts(tree, top).any(|inner| is_heading(tree, inner));
        // A heading, loose details and then a container are one card with its footer.
        let is_detail = |other: usize| tree.get(other).parent == self.scope && tree.get(other).role == Role::Text;
        let is_footer = has_heading(self.branch) && !has_heading(own) && (self.branch + 1..own).any(is_detail);
        // What follows a field is its unit or its help.
        let may_follow =
            |other: usize| !tree.get(index).role.is_field() && self.bounds(other).shares_row(self.bounds(index));
        let is_title = |other: usize| {
            let element = tree.get(other);
            element.name().is_some_and(|name| name.contains(char::is_alphabetic))
                && (other < index || may_follow(other))
                && element.visibility != Visibility::Transparent
                && element.label_for.is_none_or(|control| control == index)
                && !self.is_part_of(other, index)
                && !self.is_in_other_control(other, index)
                && self.candidates.binary_search(&other).is_err()
        };
        !is_footer && texts(tree, own).any(is_title)
    }

    /// It is a control beside the candidate, or that control's words. A link is left out, as many titles are links.
    fn is_in_other_control(&self, other: usize, index: usize) -> bool {
        let tree = self.tree;
        lineage(tree, other).into_iter().any(|above| {
            let role = tree.get(above).role;
            role.is_control() && !matches!(role, Role::Link | Role::Cell) && !tree.screen.is_inside(index, above)
        })
    }

    /// The anchor is in one of several containers of one shape, and the candidate in none of them.
    fn is_beyond_the_list(&self, index: usize) -> bool {
        let (tree, siblings) = (self.tree, siblings(self.tree, self.branch));
        let place = siblings.partition_point(|&other| other < self.branch);
        let neighbours = [place.checked_sub(1), Some(place + 1)].into_iter().filter_map(|at| siblings.get(at?));
        let mut twins = neighbours.filter(|&&other| has_same_shape(tree, other, self.branch));
        tree.descendants(self.branch).nth(1).is_some()
            && !self.bounds(self.branch).shares_height(self.bounds(index))
            && twins.any(|&twin| texts(tree, twin).any(|other| self.is_peer(other, index)))
    }

    /// With no container to go by: a title like the anchor has the better claim to it by where it stands.
    fn has_own_title(&self, index: usize) -> bool {
        if self.is_level(index) {
            return false;
        }
        let (tree, own, anchor) = (self.tree, self.bounds(index), self.bounds(self.anchor));
        let inside: Vec<usize> =
            self.scope.map_or_else(|| tree.indices().collect(), |top| subtree(tree, top).collect());
        let (titles, others): (Vec<usize>, Vec<usize>) = inside
            .into_iter()
            .filter(|&other| self.is_peer(other, index))
            .partition(|&other| is_in_line(self.bounds(other), anchor));
        let is_beside = |&title: &usize| self.bounds(title).shares_row(own) || tree.get(title).label_for == Some(index);
        let heads_its_column =
            |&other: &usize| self.bounds(other).shares_row(anchor) && is_in_line(self.bounds(other), own);
        let is_under_anchor = own.x < anchor.right() && anchor.x < own.right();
        if titles.iter().any(is_beside) || (!is_under_anchor && others.iter().any(heads_its_column)) {
            return true;
        }

        // Otherwise each item is some titles and then its candidate, unless the candidates come first.
        let titles_before = |end: usize| titles.partition_point(|&title| title < end) + usize::from(self.anchor < end);
        if self.rivals.first().is_some_and(|&first| titles_before(first) == 0) {
            return false;
        }
        if index < self.anchor {
            return is_heading(tree, self.anchor) || self.rivals.len() > 1 || titles.last() < Some(&index);
        }
        let starts = std::iter::once(0).chain(self.rivals.iter().map(|&rival| titles_before(rival)));
        let counts = self.rivals.iter().zip(starts).map(|(&rival, start)| titles_before(rival) - start);
        let usual = if is_heading(tree, self.anchor) { Some(1) } else { counts.filter(|&count| count > 0).min() };
        usual.is_some_and(|usual| titles_before(index) - titles_before(self.anchor) > usual)
    }

    /// The scope has one candidate, and so have the containers like it, so it is itself the row or card.
    fn is_in_one_of_many_cards(&self, index: usize) -> bool {
        let Some(scope) = self.scope.filter(|_| self.rivals.len() == 1) else { return false };
        let is_like = |other: usize| match self.is_level(index) {
            true => !self.bounds(other).shares_height(self.bounds(scope)),
            false => has_same_shape(self.tree, other, scope),
        };
        let others = siblings(self.tree, scope).into_iter().filter(|&other| other != scope);
        others.filter(|&other| is_like(other)).map(|other| self.candidates_in(other)).max() == Some(1)
    }

    /// `other` could be to the candidate what the anchor was meant to be: it is of the same sort, and set alike.
    fn is_peer(&self, other: usize, index: usize) -> bool {
        let tree = self.tree;
        let (element, anchor) = (tree.get(other), tree.get(self.anchor));
        let is_text = |role: Role| matches!(role, Role::Text | Role::Heading | Role::Link | Role::Cell | Role::Group);
        let has_letters = |index: usize| tree.get(index).name().map(|name| name.contains(char::is_alphabetic));
        let (short, tall) = (element.bounds.height, anchor.bounds.height);
        let ratio = f64::from(short.max(tall)) / f64::from(short.min(tall).max(1));
        let is_same_sort = match is_text(anchor.role) {
            true => is_text(element.role) && element.text.is_some() == anchor.text.is_some(),
            false => element.role == anchor.role && !self.is_level(other),
        };
        is_same_sort
            && other != self.anchor
            && element.visibility != Visibility::Transparent
            // A price is no peer of a name.
            && has_letters(other) == has_letters(self.anchor)
            && is_heading(tree, other) == is_heading(tree, self.anchor)
            && !(OTHER_SIZE..TWO_LINES).contains(&ratio)
            && (anchor.label_for.is_some() || element.label_for.is_none_or(|control| control == index))
            && !self.is_part_of(other, index)
            && !self.is_part_of(other, self.anchor)
            && (!self.is_in_other_control(other, index) || self.is_in_other_control(self.anchor, index))
            && !tree.screen.is_inside(self.anchor, other)
            && self.candidates.binary_search(&other).is_err()
    }

    /// It is the element itself, or its own words.
    fn is_part_of(&self, other: usize, index: usize) -> bool {
        let tree = self.tree;
        let is_inside = |top: usize| other == top || tree.screen.is_inside(other, top);
        let unit = tree.unit(index);
        is_inside(index)
            || (tree.get(unit).role.is_control() && is_inside(unit))
            || (self.are_named && tree.get(other).label_for == Some(unit))
    }

    fn candidates_in(&self, top: usize) -> usize {
        subtree(self.tree, top).filter(|inner| self.candidates.binary_search(inner).is_ok()).count()
    }

    fn is_level(&self, index: usize) -> bool {
        self.bounds(index).shares_height(self.bounds(self.anchor))
    }

    fn bounds(&self, index: usize) -> Rect {
        self.tree.get(index).bounds
    }
}

/// It, and what it is in, up to the root.
fn lineage(tree: &Tree<'_>, index: usize) -> Vec<usize> {
    std::iter::once(index).chain(tree.screen.ancestors(index)).collect()
}

fn subtree<'a>(tree: &'a Tree<'_>, top: usize) -> impl Iterator<Item = usize> + 'a {
    std::iter::once(top).chain(tree.descendants(top))
}

fn texts<'a>(tree: &'a Tree<'_>, top: usize) -> impl Iterator<Item = usize> + 'a {
    subtree(tree, top).filter(move |&inner| tree.get(inner).text.is_some())
}

/// Itself among them.
fn siblings(tree: &Tree<'_>, index: usize) -> Vec<usize> {
    tree.indices().filter(|&other| tree.get(other).parent == tree.get(index).parent).collect()
}

/// The marked row that it is in, as opposed to the cell of that row.
fn row_of(tree: &Tree<'_>, index: usize) -> Option<usize> {
    let cell = tree.cell(index)?;
    Some(tree.get(cell).parent.filter(|&parent| tree.get(parent).role == Role::Cell).unwrap_or(cell))
}

fn is_heading(tree: &Tree<'_>, index: usize) -> bool {
    [Some(index), tree.get(index).parent].into_iter().flatten().any(|own| tree.get(own).role == Role::Heading)
}

fn has_same_shape(tree: &Tree<'_>, one: usize, other: usize) -> bool {
    let role = |index: usize| tree.get(index).role;
    subtree(tree, one).map(role).eq(subtree(tree, other).map(role))
}

/// One is straight above the other, by either edge or the middle.
fn is_in_line(one: Rect, other: Rect) -> bool {
    let edges = |rect: Rect| [rect.x, rect.centre().x, rect.right()];
    edges(one).into_iter().zip(edges(other)).any(|(one, other)| one.abs_diff(other) <= 1)
}

/// A row's own match is among the closest few, and trying every row's would take time by the square of their number.
const MOST_TRIED: usize = 16;
/// One text is this many times as tall as another when it is set in another size, and when it is wrapped.
const OTHER_SIZE: f64 = 1.15;
const TWO_LINES: f64 = 1.85;
