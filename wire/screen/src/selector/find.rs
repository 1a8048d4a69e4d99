//! Which elements of a screen a selector matches.

use std::collections::{BTreeMap, HashSet};

use tapproof_types::geometry::Rect;

use super::{Pattern, Selector, near::nearest};
use crate::{
    Role, Tree, Visibility, short_id,
    text::{fold, fold_case},
};

impl Selector {
    /// The matches in reading order, whether in view, covered or scrolled away. What is transparent matches nothing.
    /// Matches inside one control, or a label and its control, are one match.
    pub fn find(&self, tree: &Tree<'_>) -> Vec<usize> {
        if let Some(place) = self.nth.filter(|&nth| *self == Self { nth: Some(nth), ..Self::default() }) {
            return tree.indices().skip(place).take(1).collect();
        }
        self.pick(tree, self.one_each(tree, self.candidates(tree)))
    }

    /// The matches once captions have lost their marks, even if something else matches exactly.
    pub(crate) fn find_captions(&self, tree: &Tree<'_>) -> Vec<usize> {
        self.pick(tree, self.one_each(tree, self.keep_named(tree, self.placed(tree), bare)))
    }

    /// Its anchor is there and so are matches, but `near` leaves none of them.
    pub(crate) fn is_only_in_other_rows(&self, tree: &Tree<'_>) -> bool {
        self.near.as_ref().is_some_and(|anchor| !anchor.find(tree).is_empty())
            && self.nth.is_none()
            && !self.candidates(tree).is_empty()
    }

    /// Those that `near` and `nth` leave.
    fn pick(&self, tree: &Tree<'_>, mut found: Vec<usize>) -> Vec<usize> {
        if let Some(anchor) = &self.near {
            found = nearest(tree, &found, &anchor.find(tree), self.names_something());
        }
        match self.nth {
            Some(nth) => found.into_iter().skip(nth).take(1).collect(),
            None => found,
        }
    }

    /// The matches, with a field's hint or caption standing for the field. Where no field is meant, just the matches.
    pub(crate) fn find_fields(&self, tree: &Tree<'_>) -> Vec<usize> {
        let found = self.find(tree);
        let is_field = |index: &usize| tree.get(*index).role.is_field();
        let named = |found: &[usize]| found.iter().map(|&index| tree.unit(index)).filter(is_field).collect();
        let hinted = || {
            let Some(wanted) = self.text.as_deref().map(bare) else { return Vec::new() };
            let rest = Self { text: None, ..self.clone() };
            let has_hint = |index: &usize| tree.get(*index).hint.as_deref().is_some_and(|hint| bare(hint) == wanted);
            self.pick(tree, rest.candidates(tree).into_iter().filter(is_field).filter(has_hint).collect())
        };
        // An editor is tapped itself, and not the hidden field in it that takes its keys.
        let field_of = |&index: &usize| {
            field_of_caption(tree, index).filter(|&field| {
                tree.is_visible(field) || !tree.is_visible(index) || !tree.screen.is_inside(field, index)
            })
        };
        let captioned = |found: &[usize]| found.iter().filter_map(field_of).collect();
        let ways: [&dyn Fn() -> Vec<usize>; 6] = [
            &|| named(&found),
            &hinted,
            &|| named(&self.find_captions(tree)),
            &|| captioned(&found),
            &|| captioned(&self.find_captions(tree)),
            &|| found.clone(),
        ];
        let mut fields = ways.into_iter().map(|way| way()).find(|fields| !fields.is_empty()).unwrap_or_default();
        fields.dedup();
        fields
    }

    /// Every element for which each key holds, before `near` and `nth` choose among them.
    fn candidates(&self, tree: &Tree<'_>) -> Vec<usize> {
        let placed = self.placed(tree);
        match self.keep_named(tree, placed.clone(), fold) {
            exact if exact.is_empty() && (self.text.is_some() || self.label.is_some()) => {
                self.keep_named(tree, placed, bare)
            }
            exact => exact,
        }
    }

    /// Every element that has the state and the place, whatever its name.
    fn placed(&self, tree: &Tree<'_>) -> Vec<usize> {
        let drawn = |&index: &usize| tree.visibility(index) != Visibility::Transparent;
        let mut found: Vec<usize> = tree.indices().filter(|&index| self.has_state(tree, index)).filter(drawn).collect();
        if let Some(within) = &self.within {
            let outers: HashSet<usize> = within.containers(tree).into_iter().collect();
            found.retain(|&index| tree.screen.ancestors(index).any(|above| outers.contains(&above)));
        }
        type Lies = fn(Rect, Rect) -> bool;
        let sides: [(_, Lies); 4] = [
            (&self.above, |own, anchor| own.centre().y < anchor.y),
            (&self.below, |own, anchor| own.centre().y >= anchor.bottom()),
            (&self.left_of, |own, anchor| own.centre().x < anchor.x && own.shares_height(anchor)),
            (&self.right_of, |own, anchor| own.centre().x >= anchor.right() && own.shares_height(anchor)),
        ];
        for (anchor, lies) in sides.into_iter().filter_map(|(anchor, lies)| Some((anchor.as_ref()?, lies))) {
            let anchors = anchor.find(tree);
            found.retain(|&index| anchors.iter().any(|&anchor| lies(tree.get(index).bounds, tree.get(anchor).bounds)));
        }
        found
    }

    /// What `within` means by this selector: its matches, and the controls that they name.
    pub fn containers(&self, tree: &Tree<'_>) -> Vec<usize> {
        self.find(tree).into_iter().flat_map(|index| [index, tree.unit(index)]).collect()
    }

    fn has_state(&self, tree: &Tree<'_>, index: usize) -> bool {
        let (element, unit) = (tree.get(index), tree.get(tree.unit(index)));
        let is = |wanted: Option<bool>, actual: bool| wanted.is_none_or(|wanted| wanted == actual);
        let has_id = |id: &String| element.identifier.as_deref().is_some_and(|own| own == id || short_id(own) == id);
        let asks_state = [self.enabled, self.focused, self.selected].iter().any(Option::is_some);
        self.id.as_ref().is_none_or(has_id)
            && !(asks_state && unit.is_from_pixels())
            && self.role.is_none_or(|role| role == element.role || (role == Role::TextField && element.role.is_field()))
            && is(self.enabled, tree.is_enabled(index))
            && is(self.clickable, unit.is_control())
            && is(self.focused, element.focused || unit.focused)
            && is(self.selected, element.selected || unit.selected)
            && self.checked.is_none_or(|wanted| element.checked.or(unit.checked) == Some(wanted))
            && self.reference.as_ref().is_none_or(|wanted| tree.refs().get(index) == Some(wanted))
    }

    fn names_something(&self) -> bool {
        self.text.is_some() || self.contains.is_some() || self.matches.is_some() || self.label.is_some()
    }

    /// `text` and `label` are compared in the form that `plain` gives them.
    fn keep_named(&self, tree: &Tree<'_>, mut found: Vec<usize>, plain: fn(&str) -> String) -> Vec<usize> {
        if let Some(wanted) = self.label.as_deref().map(plain) {
            found.retain(|&index| {
                let captions = tree.labels_of(index).iter().map(|&label| plain(&tree.content(label)));
                let element = tree.get(index);
                element
                    .label
                    .as_deref()
                    .or(element.name())
                    .or(element.caption.as_deref())
                    .map(plain)
                    .into_iter()
                    .chain(captions)
                    .any(|own| own == wanted)
            });
        }
        let value =
            |index: usize| tree.get(index).value.clone().filter(|_| tree.get(index).role != Role::SecureTextField);
        let answers = |index: usize, fits: &dyn Fn(&str) -> bool| {
            self.names(tree, index).into_iter().chain(value(index)).any(|name| fits(&name))
                || fits_in_parts(tree, index, fits)
        };
        if let Some(wanted) = self.contains.as_deref().map(fold_case) {
            found.retain(|&index| answers(index, &|name| fold_case(name).contains(&wanted)));
        }
        if let Some(pattern) = &self.matches {
            let regex = Pattern::compile(pattern).ok();
            found.retain(|&index| answers(index, &|name| regex.as_ref().is_some_and(|r| r.is_match(&fold(name)))));
        }
        let Some(wanted) = self.text.as_deref().map(plain) else { return found };
        let fits = |name: &str| plain(name) == wanted;
        let is_whole =
            |&index: &usize| self.names(tree, index).iter().any(|name| fits(name)) || fits_in_parts(tree, index, &fits);
        let is_line = |index: &usize| {
            self.names(tree, *index).iter().filter(|name| name.contains('\n')).flat_map(|name| name.lines()).any(fits)
        };
        let (whole, rest): (Vec<usize>, Vec<usize>) = found.into_iter().partition(is_whole);
        if whole.iter().any(|&index| tree.is_visible(index)) {
            return whole;
        }
        let mut found: Vec<usize> = rest.into_iter().filter(is_line).chain(whole).collect();
        found.sort_unstable();
        found
    }

    /// What an element answers to. A control also answers to all the text inside it taken together, and an element
    /// that a role or id picks out answers to each thing inside it and to its labels as well.
    fn names(&self, tree: &Tree<'_>, index: usize) -> Vec<String> {
        let element = tree.get(index);
        let picked = self.role.is_some() || self.id.is_some();
        let choice = element.value.as_ref().filter(|_| element.role == Role::Picker);
        let mut names: Vec<String> = element.text.iter().chain(&element.label).chain(choice).cloned().collect();
        if element.text.is_none() && (picked || element.is_control()) {
            names.push(tree.content(index));
        }
        if picked {
            let others = tree.descendants(index).chain(tree.labels_of(index).iter().copied());
            let drawn = others.map(|other| tree.get(other)).filter(|other| other.visibility != Visibility::Transparent);
            names.extend(drawn.flat_map(|other| other.text.iter().chain(&other.label)).chain(&element.hint).cloned());
        }
        names
    }

    /// Keeps one element for each thing that a person would count as one: the innermost, and one in view.
    fn one_each(&self, tree: &Tree<'_>, mut found: Vec<usize>) -> Vec<usize> {
        // Rows picked by role or id alone are each their own match, even inside one big clickable container.
        if !self.names_something() && (self.role.is_some() || self.id.is_some()) {
            return found;
        }
        if self.names_something() {
            let seen = |index: usize| tree.visibility(index);
            let wrappers =
                |&inner: &usize| tree.screen.ancestors(inner).filter(move |&outer| seen(inner) <= seen(outer));
            let outer: HashSet<usize> = found.iter().flat_map(wrappers).collect();
            found.retain(|index| !outer.contains(index));
        }
        let mut by_unit = BTreeMap::<usize, usize>::new();
        for index in found {
            let rank = |index: usize| (tree.visibility(index), tree.unit(index) != index);
            let kept = by_unit.entry(control_group(tree, index)).or_insert(index);
            if rank(index) < rank(*kept) {
                *kept = index;
            }
        }
        let mut found: Vec<usize> = by_unit.into_values().collect();
        found.sort_unstable();
        found
    }
}

/// A caption without its closing colon or the mark that it is required. One that is only such marks keeps them.
fn bare(caption: &str) -> String {
    let (whole, is_mark) = (fold(caption), |c: char| matches!(c, ':' | '：' | '*' | '＊' | ' '));
    let words = whole.trim_start_matches(['*', '＊', ' ']).trim_end_matches(is_mark);
    let words = ["(required)", "(Required)"].iter().find_map(|mark| words.strip_suffix(mark)).unwrap_or(words);
    let words = words.trim_end_matches(is_mark);
    if words.is_empty() { whole } else { words.to_owned() }
}

/// A text that an ellipsis or the screen's edge parts in two fits as a whole, though no part of it does.
fn fits_in_parts(tree: &Tree<'_>, index: usize, fits: &dyn Fn(&str) -> bool) -> bool {
    let Some(parts) = tree.parts(index) else { return false };
    !parts.iter().any(|part| fits(part)) && (fits(&parts.join(" ")) || fits(&parts.concat()))
}

/// The control whose matches count as one. A clickable container that fills most of the screen is a backdrop or a
/// page-wide handler, and what is on it are separate things.
fn control_group(tree: &Tree<'_>, index: usize) -> usize {
    let unit = tree.unit(index);
    let is_backdrop =
        !tree.get(unit).role.is_control() && tree.get(unit).bounds.area() > tree.screen.size.rect().area() / 2;
    if is_backdrop { index } else { unit }
}

/// The only field inside an element, or the field that follows a caption closely with nothing else between.
fn field_of_caption(tree: &Tree<'_>, index: usize) -> Option<usize> {
    let is_field = |other: &usize| tree.get(*other).role.is_field();
    if let [field] = tree.descendants(index).filter(is_field).collect::<Vec<_>>()[..] {
        return Some(field);
    }
    let caption = tree.get(index);
    if caption.is_control() {
        // A caption may link to its help. Any other link is no caption, so only the field right beside it counts.
        let next = (index + 1..tree.indices().end).take(4).find(|&next| tree.get(next).is_content());
        let is_beside = |&next: &usize| tree.get(next).bounds.shares_height(caption.bounds);
        return next.filter(|_| caption.role == Role::Link).filter(is_beside).filter(is_field);
    }
    // A floating caption comes after the field that it lies on.
    let under = (index.saturating_sub(2)..index)
        .filter(is_field)
        .find(|&field| tree.get(field).bounds.contains(caption.bounds.centre()));
    // An editor's toolbar stands between its caption and the field, and counts as the field's top.
    let toolbar = (index + 1..tree.indices().end).take(2).find(|&next| tree.get(next).role == Role::Toolbar);
    let from = toolbar.map_or(index, |toolbar| tree.descendants(toolbar).last().unwrap_or(toolbar));
    let next = (from + 1..tree.indices().end).take(4).find(|&next| tree.get(next).role.is_control()).filter(is_field);
    under.or(next.filter(|&field| {
        let field = tree.get(toolbar.unwrap_or(field)).bounds;
        field.shares_height(caption.bounds)
            || field.gap(caption.bounds) <= f64::from(field.height.min(caption.bounds.height)) * 2.0
    }))
}
