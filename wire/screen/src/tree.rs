//! A screen indexed for questions: who is whose child, which control owns what, and what a person can see.

use std::cell::OnceCell;

use super::{Element, Role, Screen, Visibility, refs};
use crate::text::fold;

pub struct Tree<'s> {
    pub screen: &'s Screen,
    /// The screen as `observe` would show it, which is what refs are made from.
    shown: &'s Screen,
    children: Vec<Vec<usize>>,
    labels: Vec<Vec<usize>>,
    owners: Vec<Option<usize>>,
    refs: OnceCell<Vec<String>>,
    /// What is in view and could be named as a cover, from the top down.
    shown_content: OnceCell<Vec<usize>>,
}

impl<'s> Tree<'s> {
    /// The screen must be [sanitized](Screen::sanitized).
    pub fn new(screen: &'s Screen) -> Self {
        Self::unmasked(screen, screen)
    }

    /// For a node, which finds elements in the screen as it really is, while refs come from its masked copy.
    pub fn unmasked(screen: &'s Screen, shown: &'s Screen) -> Self {
        let count = screen.elements.len();
        let (mut children, mut labels) = (vec![Vec::new(); count], vec![Vec::new(); count]);
        let mut owners = Vec::with_capacity(count);
        for (index, element) in screen.elements.iter().enumerate() {
            element.parent.inspect(|&parent| children[parent].push(index));
            element.label_for.inspect(|&control| labels[control].push(index));
            // A canvas takes every click, and what is drawn on it are separate things all the same.
            let owns = |&owner: &usize| !element.is_from_pixels() || screen.elements[owner].role.is_control();
            let inherited = element.parent.and_then(|parent| owners[parent]).filter(owns);
            owners.push(element.label_for.or(element.is_control().then_some(index)).or(inherited));
        }
        Self { screen, shown, children, labels, owners, refs: OnceCell::new(), shown_content: OnceCell::new() }
    }

    pub fn get(&self, index: usize) -> &'s Element {
        &self.screen.elements[index]
    }

    pub fn indices(&self) -> std::ops::Range<usize> {
        0..self.screen.elements.len()
    }

    /// The control that this element is, is inside of, or is the label of.
    pub fn owner(&self, index: usize) -> Option<usize> {
        self.owners[index]
    }

    /// Its owner, else itself.
    pub fn unit(&self, index: usize) -> usize {
        self.owners[index].unwrap_or(index)
    }

    pub(crate) fn labels_of(&self, control: usize) -> &[usize] {
        &self.labels[control]
    }

    /// Everything inside it, in reading order.
    pub fn descendants(&self, index: usize) -> impl Iterator<Item = usize> + '_ {
        let mut stack: Vec<usize> = self.children[index].iter().rev().copied().collect();
        std::iter::from_fn(move || stack.pop().inspect(|&next| stack.extend(self.children[next].iter().rev())))
    }

    /// Its own text, else the text inside it, folded and joined.
    pub fn content(&self, index: usize) -> String {
        if let Some(text) = &self.get(index).text {
            return fold(text);
        }
        let inside = self.descendants(index).filter(|&inner| !self.is_echo(inner)).map(|inner| self.get(inner));
        let drawn = inside.filter(|inner| inner.visibility != Visibility::Transparent);
        fold(&drawn.filter_map(|inner| inner.text.as_deref()).collect::<Vec<_>>().join(" "))
    }

    /// Its text only repeats part of its parent's, as a link's does inside a sentence.
    pub(crate) fn is_echo(&self, index: usize) -> bool {
        let element = self.get(index);
        let (Some(parent), Some(text)) = (element.parent.map(|parent| self.get(parent)), &element.text) else {
            return false;
        };
        parent.visibility == element.visibility && parent.text.as_ref().is_some_and(|whole| whole.contains(text))
    }

    /// The parts of a text that is only partly in view, if this is the one that stands for them: the best seen.
    pub fn parts(&self, index: usize) -> Option<Vec<&'s str>> {
        let continues = |index: usize| self.screen.elements.get(index).is_some_and(|element| element.continues);
        let first = (0..=index).rfind(|&index| !continues(index))?;
        let parts = first..(index + 1..).find(|&index| !continues(index))?;
        let leads = parts.len() > 1 && parts.clone().min_by_key(|&part| self.visibility(part)) == Some(index);
        leads.then(|| parts.filter_map(|part| self.get(part).text.as_deref()).collect())
    }

    pub fn is_enabled(&self, index: usize) -> bool {
        self.get(index).enabled && self.get(self.unit(index)).enabled
    }

    /// As the driver says, except that a restyled control (a transparent checkbox that takes the touches meant for
    /// what is drawn beside it) is as visible as that.
    pub fn visibility(&self, index: usize) -> Visibility {
        let element = self.get(index);
        let restylable =
            matches!(element.role, Role::Checkbox | Role::Radio | Role::Switch | Role::Picker | Role::Slider);
        // A field that its label floats on is drawn only once it has something to show.
        let is_blank_field = element.role.is_field() && element.value.as_deref() == Some("");
        if element.visibility != Visibility::Transparent || !(restylable || is_blank_field) {
            return element.visibility;
        }
        let beside = (index.saturating_sub(2)..(index + 3).min(self.indices().end)).filter(|&other| {
            let other = self.get(other);
            restylable
                && !element.shielded
                && other.is_content()
                && other.bounds.gap(element.bounds) <= f64::from(other.bounds.height)
        });
        let drawn = self.labels[index].iter().copied().chain(beside).map(|other| self.get(other).visibility);
        drawn.filter(|&seen| seen != Visibility::Transparent).min().unwrap_or(Visibility::Transparent)
    }

    pub fn is_visible(&self, index: usize) -> bool {
        self.visibility(index) == Visibility::Visible
    }

    /// The last thing in view at a point that a person would read or use.
    pub fn element_at(&self, point: tapproof_types::geometry::Point) -> Option<usize> {
        self.indices().rfind(|&index| {
            let element = self.get(index);
            (element.is_content() || element.clickable) && element.bounds.contains(point) && self.is_visible(index)
        })
    }

    /// The dialog or sheet in view that this element is not in.
    pub fn dialog_over(&self, index: usize) -> Option<usize> {
        self.indices().rfind(|&other| {
            matches!(self.get(other).role, Role::Alert | Role::Sheet)
                && self.is_visible(other)
                && !self.screen.is_inside(index, other)
        })
    }

    /// What lies over a covered element: a dialog, else the nearest thing that is drawn on its place.
    pub fn cover_of(&self, index: usize) -> Option<usize> {
        let shown = self.shown_content.get_or_init(|| {
            let tells = |other: &Element| other.is_content() || matches!(other.role, Role::Alert | Role::Sheet);
            self.indices()
                .rev()
                .filter(|&other| tells(self.get(other)) && self.is_visible(other))
                .take(MOST_COVERS)
                .collect()
        });
        let place = self.get(index).bounds;
        let others = || shown.iter().copied().filter(|&other| !self.screen.is_inside(index, other));
        // A banner's words may stand beside the place, so what holds them counts as theirs.
        let is_over = |&other: &usize| {
            let around = self.screen.ancestors(other).take_while(|&above| !self.screen.is_inside(index, above));
            std::iter::once(other).chain(around).any(|own| !self.get(own).bounds.intersect(place).is_empty())
        };
        let distance = |&other: &usize| self.get(other).bounds.gap(place) as i64;
        let dialog = others().find(|&other| matches!(self.get(other).role, Role::Alert | Role::Sheet));
        dialog.or_else(|| others().filter(is_over).min_by_key(distance))
    }

    /// For messages: what covers an element, if that can be told.
    pub fn describe_cover(&self, index: usize) -> Option<String> {
        let is_under_keys = self.screen.keyboard.is_some_and(|keys| keys.contains(self.get(index).bounds.centre()));
        if is_under_keys {
            Some("the keyboard".to_owned())
        } else {
            self.cover_of(index).map(|cover| self.describe(cover))
        }
    }

    /// The row or list item that it is, or is in.
    pub fn cell(&self, index: usize) -> Option<usize> {
        std::iter::once(index).chain(self.screen.ancestors(index)).find(|&above| self.get(above).role == Role::Cell)
    }

    /// Each element's ref, in order.
    pub fn refs(&self) -> &[String] {
        self.refs.get_or_init(|| refs::assign(&Tree::new(self.shown)))
    }

    /// For messages: `button "Save"`, `text_field #email`. It quotes only the masked screen.
    pub fn describe(&self, index: usize) -> String {
        let element = &self.shown.elements[index];
        let inner = self.descendants(index).find_map(|inner| self.shown.elements[inner].name());
        let name = element.name().or(element.hint.as_deref()).or(inner).map(crate::text::quote);
        let name = name.or_else(|| Some(format!("captioned {}", crate::text::quote(element.caption.as_ref()?))));
        let id = element.identifier.as_deref().map(|id| format!("#{}", crate::text::printable(short_id(id))));
        [Some(element.role.to_string()), name, id].into_iter().flatten().collect::<Vec<_>>().join(" ")
    }
}

/// An identifier without Android's `package:id/`.
pub fn short_id(identifier: &str) -> &str {
    identifier.split_once(":id/").map_or(identifier, |(_, short)| short)
}

/// No more than these are tried, so that naming every cover of a screen takes time in step with its size.
const MOST_COVERS: usize = 200;
