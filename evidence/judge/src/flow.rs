//! A flow's checks and taps, by two sets of rules: whether Maestro would let them pass, and whether they hold by ours.

use tapproof_plan::{Check, Criterion, flow::ABSENCE_MS};
use tapproof_screen::{
    Read, Role, Screen, TextSource, Tree, Visibility,
    doubt::{Doubt, DoubtKind},
    lines,
    query::{Node, Query, Relation, View},
    text::{fold_case, has_words, quote},
};

use crate::{
    finding::{Context, Finding, Holds},
    history::{History, ScreenRead},
};

/// Whether Maestro would have let a wait's criteria pass by now. It reads more slowly, and so would miss what shows for
/// only a moment after a tap.
#[derive(Clone, Default)]
pub(crate) struct Pass {
    /// The number of the last read on which they passed, and when that run of reads began.
    run: Option<(u64, u64)>,
    pub at_ms: Option<u64>,
}

impl Pass {
    pub(crate) fn see(&mut self, history: &History, criteria: &[Criterion], read: &ScreenRead) {
        if !(history.is_fresh(read) && passes(criteria, &read.screen)) {
            self.run = None;
            return;
        }
        let since_ms =
            self.run.filter(|(last, _)| last + 1 == read.number).map_or(read.at_ms, |(_, since_ms)| since_ms);
        self.run = Some((read.number, since_ms));
        let due_ms = match criteria.iter().any(|criterion| criterion.check.traits().is_absence) {
            true => since_ms.saturating_add(ABSENCE_MS),
            false => history.touched_ms.unwrap_or(0).saturating_add(FIRST_LOOK_MS),
        };
        if read.screen.idle || read.requested_ms >= due_ms || !read.screen.toasts.is_empty() {
            self.at_ms.get_or_insert(read.at_ms);
        }
    }

    /// A wait that has run out has had its one look.
    pub(crate) fn has_passed(&self) -> bool {
        self.at_ms.is_some() || self.run.is_some()
    }
}

/// Whether these are a flow's criteria, and Maestro would let them pass on this screen.
pub fn passes(criteria: &[Criterion], screen: &Screen) -> bool {
    let view = std::cell::LazyCell::new(|| View::of(screen));
    let passes = |criterion: &Criterion| {
        criterion.check.query().is_some_and(|(query, is_visible)| {
            let is_found = !view.find(query).is_empty() || screen.toasts.iter().any(|toast| query.is_met_by(toast));
            // Where masking changed the answer, the real screen had the other one.
            (is_found == is_visible) != screen.obscured.contains(&criterion.check.to_string())
        })
    };
    matches!(screen.read, Read::Available | Read::Empty) && !criteria.is_empty() && criteria.iter().all(passes)
}

impl Context<'_> {
    /// By our rules, which ask for all that Maestro's do.
    pub(crate) fn examine_query(&self, check: &Check, query: &Query, is_visible: bool) -> Finding {
        let (screen, view) = (self.tree.screen, View::of(self.tree.screen));
        if !view.can_answer(query) {
            return Finding::new(Holds::Undecided, "its CSS selector was not tried on that screen");
        }
        let found = view.find(query);
        if is_visible {
            let findings = found.iter().map(|node| self.examine_node(node, query));
            let nowhere =
                || Finding::new(if screen.truncated { Holds::Undecided } else { Holds::No }, "nothing matches it");
            return findings.min_by_key(|finding| finding.holds != Holds::Yes).unwrap_or_else(nowhere);
        }
        if let Some(node) = found.first() {
            return Finding::new(Holds::No, "it is still there").at(node.elements.clone());
        }
        // A page's own tree has what its DOM hides: text across markup, in a shadow root, or with a state.
        let drawn = View::of_elements(screen, |element| element.visibility == Visibility::Visible);
        let unseen =
            screen.dom.as_ref().filter(|_| query.index.is_none()).and_then(|_| drawn.find(query).first().copied());
        match unseen.and_then(|node| node.elements.first().copied()).filter(|&index| self.tree.is_visible(index)) {
            Some(index) => {
                let message = format!("{} is in view, where Maestro's rules do not find it", self.tree.describe(index));
                Finding::new(Holds::No, message).at(vec![index])
            }
            None => self.if_complete(check, Finding::new(Holds::Yes, "it is nowhere on the screen")),
        }
    }

    fn examine_node(&self, node: &Node<'_>, query: &Query) -> Finding {
        let texts = node.matched_texts(query);
        let is_page = self.tree.screen.dom.is_some();
        let lines = std::cell::LazyCell::new(|| lines::lines(&self.tree, |index| self.tree.is_visible(index)));
        // A page's node may be part of a word, or hold words that are covered.
        let is_in_lines = |index: usize, text: &str| {
            let is_near = |&own: &usize| {
                own == index || self.tree.screen.is_inside(own, index) || self.tree.get(index).parent == Some(own)
            };
            let near: Vec<_> = lines.iter().filter(|line| line.elements.iter().any(is_near)).collect();
            let is_read = |words: &str| near.iter().any(|line| has_words(&fold_case(&line.text), &fold_case(words)));
            is_read(text) || text.split_whitespace().all(is_read)
        };
        let examine = |index: usize| {
            let (element, name) = (self.tree.get(index), self.tree.describe(index));
            let has =
                |own: Option<&str>| own.is_some_and(|own| texts.iter().any(|text| fold_case(own) == fold_case(text)));
            let is_empty = element.value.as_deref().is_none_or(str::is_empty);
            // A page gives the value of a checkbox or a date, which it draws in its own way.
            let is_set =
                matches!(element.role, Role::Checkbox | Role::Radio | Role::Switch | Role::Slider | Role::Picker);
            let is_drawn = texts.iter().all(|text| text.trim().is_empty())
                || has(element.text.as_deref())
                || has(element.value.as_deref())
                || (is_empty && has(element.hint.as_deref()))
                || (is_page && (is_set || texts.iter().any(|text| is_in_lines(index, text))));
            let is_named = has(element.label.as_deref()) && (!is_page || element.role.is_field());
            let is_label = !is_drawn || element.text_source == TextSource::Label;
            let finding = match () {
                () if !self.tree.is_visible(index) => {
                    Finding::new(Holds::No, format!("{name} is {}", self.state(index)))
                }
                () if has(element.value.as_deref()) && self.was_typed(index) && !self.is_typing => {
                    Finding::new(Holds::No, format!("it is only what the flow typed into {name}"))
                }
                () if !is_drawn && !is_named => Finding::new(Holds::No, format!("{name} does not show those words")),
                () => Finding {
                    limitation: is_label.then(|| format!("{query} was matched in an accessibility label")),
                    ..Finding::new(Holds::Yes, format!("found {name}")).observed(node.text().unwrap_or(&name))
                },
            };
            finding.at(vec![index])
        };
        let undrawn = || Finding::new(Holds::No, format!("{} is in the page, but is not drawn", name_of(node)));
        node.elements
            .iter()
            .map(|&index| examine(index))
            .min_by_key(|own| own.holds != Holds::Yes)
            .unwrap_or_else(undrawn)
    }
}

/// What makes a tap on the first match of this query a matter of luck.
pub fn weakness_of_tap(tree: &Tree<'_>, query: &Query) -> Option<String> {
    let view = View::of(tree.screen);
    let found = view.find(query);
    let seen = |node: &Node<'_>| node.elements.iter().copied().min_by_key(|&index| tree.visibility(index));
    let first = found.first().filter(|node| !node.is_option)?;
    let Some(index) = seen(first) else {
        return first
            .text()
            .filter(|text| !text.trim().is_empty())
            .map(|_| format!("{} was not drawn", name_of(first)));
    };
    let name = tree.describe(index);
    let is_control = |&index: &usize| tree.owner(index).is_some();
    // A heading with a button's words is no rival to the button.
    let is_rival = |other: &usize| tree.is_visible(*other) && (is_control(other) || !is_control(&index));
    let mut rivals: Vec<usize> =
        found.iter().filter_map(|node| seen(node)).filter(is_rival).map(|own| tree.unit(own)).collect();
    rivals.sort_unstable();
    rivals.dedup();
    let mut beside =
        query.relations.iter().filter(|(relation, _)| matches!(relation, Relation::LeftOf | Relation::RightOf));
    let elsewhere =
        beside.find(|(_, anchor)| !view.find(anchor).iter().any(|own| own.bounds.shares_height(first.bounds)));
    match tree.visibility(index) {
        Visibility::Covered => {
            Some(format!("{name} was covered by {}", tree.describe_cover(index).unwrap_or("something".into())))
        }
        Visibility::Transparent => Some(format!("{name} was transparent")),
        Visibility::OffScreen => Some(format!("{name} was out of view")),
        Visibility::Visible if first.elements.iter().all(|&own| tree.get(own).shielded) => {
            Some(format!("something invisible lay over {name}"))
        }
        Visibility::Visible if elsewhere.is_some() => {
            elsewhere.map(|(_, anchor)| format!("{name} is in another row than {anchor}"))
        }
        Visibility::Visible if !tree.is_enabled(index) => Some(format!("{name} was disabled")),
        Visibility::Visible => {
            (rivals.len() > 1).then(|| format!("it had {} matches, and took the first", rivals.len()))
        }
    }
}

/// Whether the screen has a match anywhere in its own tree, in view or not, or may have.
pub(crate) fn may_have(screen: &Screen, query: &Query) -> bool {
    let loose = Query { text_regex: query.text_regex.clone(), id_regex: query.id_regex.clone(), ..Query::default() };
    screen.partial || !View::of_elements(screen, |_| true).find(&loose).is_empty()
}

/// A field's hint holds as a check, since it is drawn, but is no answer of the app's.
pub(crate) fn only_a_hint(check: &Check, finding: &Finding, screen: &Screen) -> Option<Doubt> {
    let (query, _) = check.query().filter(|(query, _)| query.id_regex.is_none())?;
    let field =
        screen.elements.get(*finding.elements.first()?).filter(|own| own.value.as_deref().is_none_or(str::is_empty))?;
    let doubt = Doubt::new(DoubtKind::WeakPass, format!("{query} matched only the hint of a field"));
    let is_hint = field.hint.as_deref().is_some_and(|hint| query.is_met_by(hint));
    is_hint.then(|| doubt.hint("check the field by its id, or a text that the input brings"))
}

fn name_of(node: &Node<'_>) -> String {
    node.text().or(node.id).map_or("its match".to_owned(), |name| quote(name.trim()))
}

/// Maestro first lets the screen settle.
const FIRST_LOOK_MS: u64 = 300;
