//! A screen as the tree in which Maestro would look, and the search of that tree.

use std::ops::Range;

use tapproof_types::geometry::Rect;

use super::{Query, Relation, State, Trait, pattern::Whole};
use crate::{Element, Screen, Visibility, dom::DomNode};

pub struct View<'s> {
    /// Parents before children.
    pub nodes: Vec<Node<'s>>,
    css: &'s [String],
}

pub struct Node<'s> {
    pub parent: Option<usize>,
    /// Its content, text, hint and label, of which any may match.
    pub texts: Vec<&'s str>,
    pub id: Option<&'s str>,
    pub bounds: Rect,
    pub is_option: bool,
    /// The places of the screen's elements that draw it.
    pub elements: Vec<usize>,
    /// A page's nodes have no states.
    pub native: Option<&'s Element>,
    css: &'s [usize],
    is_kept: bool,
}

impl<'s> View<'s> {
    /// A page's DOM, else the screen's own elements, without those that are under a tenth on the screen.
    pub fn of(screen: &'s Screen) -> Self {
        let Some(dom) = &screen.dom else {
            // A row that is scrolled out of its list is not in a phone's own tree.
            let is_kept = |element: &Element| {
                element.visibility != Visibility::OffScreen && share_in(element.bounds, screen.size.rect()) >= 0.1
            };
            return Self::of_elements(screen, is_kept);
        };
        let node = |(place, node): (usize, &'s DomNode)| Node {
            parent: node.parent.filter(|&parent| parent < place),
            texts: vec![&node.text],
            id: node.id.as_deref(),
            bounds: node.bounds,
            is_option: node.is_option,
            elements: node.elements.iter().copied().filter(|&index| index < screen.elements.len()).collect(),
            native: None,
            css: &node.css,
            is_kept: true,
        };
        Self { nodes: dom.nodes.iter().enumerate().map(node).collect(), css: &dom.css }
    }

    /// Those of the screen's own elements that count, and whatever they are in.
    pub fn of_elements(screen: &'s Screen, counts: impl Fn(&Element) -> bool) -> Self {
        let node = |(place, element): (usize, &'s Element)| {
            let texts = [&element.value, &element.text, &element.hint, &element.label].into_iter().flatten();
            Node {
                parent: element.parent.filter(|&parent| parent < place),
                texts: texts.map(String::as_str).collect(),
                id: element.identifier.as_deref(),
                bounds: element.bounds,
                is_option: false,
                elements: vec![place],
                native: Some(element),
                css: &[],
                is_kept: counts(element),
            }
        };
        let mut nodes: Vec<Node<'s>> = screen.elements.iter().enumerate().map(node).collect();
        for place in (0..nodes.len()).rev() {
            if let Some(parent) = nodes[place].parent.filter(|_| nodes[place].is_kept) {
                nodes[parent].is_kept = true;
            }
        }
        Self { nodes, css: &[] }
    }

    /// The matches, starting with the one that Maestro takes.
    pub fn find(&self, query: &Query) -> Vec<&Node<'s>> {
        let kept: Vec<bool> = self.nodes.iter().map(|node| node.is_kept).collect();
        self.search(query, &kept).into_iter().map(|place| &self.nodes[place]).collect()
    }

    /// Whether every CSS selector of the query was tried on this screen.
    pub fn can_answer(&self, query: &Query) -> bool {
        query.all_css().iter().all(|css| self.css.iter().any(|own| own == css))
    }

    fn search(&self, query: &Query, scope: &[bool]) -> Vec<usize> {
        let mut scope = scope.to_vec();
        for (_, outer) in query.relations.iter().filter(|(relation, _)| *relation == Relation::ChildOf) {
            let (top, mut inside) = (self.search(outer, &scope).first().copied(), vec![false; scope.len()]);
            for place in self.places() {
                inside[place] =
                    Some(place) == top || (scope[place] && self.nodes[place].parent.is_some_and(|up| inside[up]));
            }
            scope = inside;
        }
        let mut found = self.deepest(query, &scope);
        for (relation, other) in query.relations.iter().filter(|(relation, _)| *relation != Relation::ChildOf) {
            let others = self.search(other, &scope);
            let edge = |place: usize| match relation {
                Relation::Below => i64::from(self.nodes[place].bounds.y),
                Relation::Above => -i64::from(self.nodes[place].bounds.y),
                Relation::RightOf => i64::from(self.nodes[place].bounds.x),
                _ => -i64::from(self.nodes[place].bounds.x),
            };
            if matches!(relation, Relation::ContainsChild | Relation::ContainsDescendants) {
                let holders = self.around(&others, *relation == Relation::ContainsDescendants);
                found.retain(|&place| holders[place]);
            } else {
                let least = others.iter().map(|&place| edge(place)).min();
                found.retain(|&place| least.is_some_and(|least| edge(place) > least));
            }
        }
        let Some(index) = &query.index else {
            found.sort_by_key(|&place| !self.nodes[place].native.is_some_and(|element| element.clickable));
            return found;
        };
        found.sort_by_key(|&place| (self.nodes[place].bounds.y, self.nodes[place].bounds.x));
        let Ok(index) = index.trim().parse::<f64>().map(f64::trunc) else { return Vec::new() };
        let index = if index < 0.0 { index + found.len() as f64 } else { index };
        Vec::from_iter(found.get(index as usize).copied().filter(|_| index >= 0.0))
    }

    /// The nodes that have what the query asks of a node by itself, less those with another such node inside.
    fn deepest(&self, query: &Query, scope: &[bool]) -> Vec<usize> {
        let in_scope = self.places().filter(|&place| scope[place]);
        let only_relations =
            Query { relations: query.relations.clone(), index: query.index.clone(), ..Query::default() };
        if *query == only_relations {
            return in_scope.collect();
        }
        let [text, id] = [&query.text_regex, &query.id_regex].map(|own| own.as_deref().map(Whole::new));
        let css = query.css.as_ref().map(|css| self.css.iter().position(|own| own == css));
        let fits_size = |wanted: Option<i32>, own: i32| {
            wanted.is_none_or(|wanted| i64::from(wanted.abs_diff(own)) <= i64::from(query.tolerance))
        };
        let fits = |&place: &usize| {
            let node = &self.nodes[place];
            text.as_ref().is_none_or(|text| node.texts.iter().any(|own| text.fits_text(own)))
                && id.as_ref().is_none_or(|id| node.id.is_some_and(|own| id.fits_id(own)))
                && css.is_none_or(|css| css.is_some_and(|css| node.css.contains(&css)))
                && fits_size(query.width, node.bounds.width)
                && fits_size(query.height, node.bounds.height)
                && query.traits.iter().all(|&own| node.has_trait(own))
                && query.states.iter().all(|&(state, is_so)| node.state(state) == Some(is_so))
        };
        let found: Vec<usize> = in_scope.filter(fits).collect();
        let holders = self.around(&found, true);
        found.into_iter().filter(|&place| !holders[place]).collect()
    }

    /// For each node, whether it is the parent of one of these, or with `at_any_depth` an ancestor.
    fn around(&self, inner: &[usize], at_any_depth: bool) -> Vec<bool> {
        let mut holds = vec![false; self.nodes.len()];
        for &place in inner {
            let mut above = self.nodes[place].parent;
            while let Some(parent) = above.filter(|&parent| !std::mem::replace(&mut holds[parent], true)) {
                above = self.nodes[parent].parent.filter(|_| at_any_depth);
            }
        }
        holds
    }

    fn places(&self) -> Range<usize> {
        0..self.nodes.len()
    }
}

impl Node<'_> {
    /// What `copyTextFrom` takes.
    pub fn text(&self) -> Option<&str> {
        self.texts.iter().copied().find(|text| !text.is_empty())
    }

    /// Those of its texts that the query's own matches. With none, the query has no text.
    pub fn matched_texts(&self, query: &Query) -> Vec<&str> {
        let pattern = query.text_regex.as_deref().map(Whole::new);
        self.texts.iter().copied().filter(|text| pattern.as_ref().is_some_and(|own| own.fits_text(text))).collect()
    }

    /// How much of it is on the screen, from 0 to 1.
    pub fn share_in(&self, screen: Rect) -> f64 {
        share_in(self.bounds, screen)
    }

    pub fn state(&self, state: State) -> Option<bool> {
        self.native.map(|element| match state {
            State::Enabled => element.enabled,
            State::Selected => element.selected,
            State::Checked => element.checked == Some(true),
            State::Focused => element.focused,
        })
    }

    fn has_trait(&self, wanted: Trait) -> bool {
        match wanted {
            Trait::Text => !self.texts.is_empty(),
            Trait::Square => (1.0 - f64::from(self.bounds.width) / f64::from(self.bounds.height)).abs() < 0.03,
            Trait::LongText => self.text().is_some_and(|text| text.chars().count() > 200),
        }
    }
}

/// What fills the screen is wholly on it, and so is what lacks only its width or only its height.
fn share_in(bounds: Rect, screen: Rect) -> f64 {
    let shown = bounds.intersect(screen);
    match () {
        () if bounds.width == 0 && bounds.height == 0 => 0.0,
        () if shown == screen || bounds.is_empty() => 1.0,
        () => shown.area() as f64 / bounds.area() as f64,
    }
}
