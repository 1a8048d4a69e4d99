//! One criterion against one screen. Time, freshness and the app in front are for [`Watch`](crate::Watch).

use std::collections::HashSet;

use tapproof_plan::{
    Check, Values,
    traffic::{Exchange, PagePattern},
};
use tapproof_protocol::task::Pictures;
use tapproof_screen::{
    Download, Element, Read, Role, Screen, TextSource, Tree, Visibility,
    act::{Use, choose, read_back::same_field},
    doubt::Doubt,
    lines,
    selector::{Selector, Target, closest_to},
    text::{fold, fold_case, has_words, quote},
};

use crate::{blind_spot, lists, noise::Noise};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Holds {
    Yes,
    No,
    /// Neither: the match is covered or scrolled away, the tree is cut short, or masking got in the way.
    Undecided,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Finding {
    pub holds: Holds,
    pub message: String,
    pub observed: Option<String>,
    pub elements: Vec<usize>,
    pub limitation: Option<String>,
    /// The doubt that leaves this finding undecided, if it would otherwise hold.
    pub doubt: Option<Doubt>,
    pub pictures: Option<Pictures>,
}

/// A screen, and what the task has done that bears on reading it.
pub(crate) struct Context<'a> {
    pub tree: Tree<'a>,
    /// Fields as they were once the task had typed into them.
    pub typed: &'a [Element],
    /// The last input was that typing, so a flow may check what it typed.
    pub is_typing: bool,
    /// What `screen_changed` compares with.
    pub earlier: Option<&'a Screen>,
    pub exchanges: &'a [Exchange],
    pub downloads: &'a [(u64, Download)],
    pub noise: &'a Noise,
    pub values: &'a Values,
    /// Requests that were sent at this time or later do not count.
    pub until_ms: u64,
    /// Whether to look for closest misses, which is the slow part and matters only for the last read.
    pub explain: bool,
}

impl Finding {
    pub(crate) fn new(holds: Holds, message: impl Into<String>) -> Self {
        Self {
            holds,
            message: message.into(),
            observed: None,
            elements: Vec::new(),
            limitation: None,
            doubt: None,
            pictures: None,
        }
    }

    pub(crate) fn doubted(self, doubt: Doubt) -> Self {
        let message = format!("{}, but {}", self.message, doubt.message);
        Self { holds: Holds::Undecided, message, doubt: Some(doubt), ..self }
    }

    pub(crate) fn at(self, elements: Vec<usize>) -> Self {
        Self { elements, ..self }
    }

    pub(crate) fn observed(self, observed: impl Into<String>) -> Self {
        Self { observed: Some(observed.into()), ..self }
    }
}

impl Context<'_> {
    /// `check` is a leaf. For `text_seen` and whole-list criteria, this is just what the one screen says.
    pub(crate) fn examine(&self, check: &Check) -> Finding {
        if let Some(finding) = crate::traffic::examine(check, self.exchanges, self.until_ms)
            .or_else(|| crate::download::examine(check, self.downloads, self.until_ms))
        {
            return finding;
        }
        if let Some(truth) = check.expression().and_then(|expression| self.values.truth(expression)) {
            return Finding::new(holds(truth.holds), &truth.message);
        }
        match self.tree.screen.parser {
            Some(_) => crate::pixels::examine(self, check, |context| context.examine_tree(check)),
            None => self.examine_tree(check),
        }
    }

    fn examine_tree(&self, check: &Check) -> Finding {
        let screen = self.tree.screen;
        if screen.obscured.contains(&check.to_string()) {
            let why = "it cannot be judged, because masking hides text that bears on it; where that is a secret of an \
                       earlier task, write it as ${secret.NAME}, or restart the device's agent";
            return Finding::new(Holds::Undecided, why);
        }
        match screen.read {
            Read::Available => {}
            Read::Empty if !check.traits().is_absence => {}
            read => return Finding::new(Holds::Undecided, format!("the screen was {read}")),
        }
        match check {
            Check::TextPresent { text, exact, .. } => self.text_present(text, *exact),
            Check::TextSeen { text } => self.toast(text).unwrap_or_else(|| self.text_present(text, false)),
            Check::TextAbsent { text, within, .. } => match text_within(&self.tree, text, within.as_deref()) {
                Some(line) => self.absent(check, line.elements, Some(line.text)),
                None => self.absent(check, Vec::new(), None),
            },
            Check::ElementPresent { selector, .. } => self.element_present(selector),
            Check::ElementAbsent { selector, .. } => self.absent(check, selector.find(&self.tree), None),
            Check::ElementCount { selector, count, .. } => match count.known() {
                Some(count) => self.count(check, selector, count),
                None => Finding::new(Holds::Undecided, "its count is not a number"),
            },
            Check::ElementEnabled { selector, enabled, .. } => self.one(selector, Use::Place, |index| {
                let actual = self.tree.is_enabled(index);
                let state = if actual { "enabled" } else { "disabled" };
                Finding::new(holds(actual == *enabled), format!("{} is {state}", self.tree.describe(index)))
                    .observed(state)
            }),
            Check::ElementValueEquals { selector, value, .. } => {
                let named = choose(&self.tree, selector, Use::Place).ok();
                // Plain text has a value of its own, unless it is named by its words, as a field's caption would be.
                let own = named.filter(|&index| selector.text.is_none() || self.tree.owner(index).is_some());
                self.one(selector, if own.is_some() { Use::Place } else { Use::Type }, |index| self.value(index, value))
            }
            Check::Visible { query, is_visible } => self.examine_query(check, query, *is_visible),
            Check::AppForeground { app_id } => match &screen.app {
                Some(app) => Finding::new(holds(app.app_id.is_same_app(app_id)), format!("{} is in front", app.app_id))
                    .observed(app.app_id.as_str()),
                None => Finding::new(Holds::No, "no app is in front"),
            },
            Check::UrlMatches { url } => match (&screen.url, url.parse::<PagePattern>()) {
                (Some(own), Ok(pattern)) => {
                    Finding::new(holds(pattern.matches(own)), format!("the page is {own}")).observed(own)
                }
                (None, _) => Finding::new(Holds::No, "no page is open"),
                (_, Err(why)) => Finding::new(Holds::Undecided, why),
            },
            Check::ClipboardEquals { text } => match &screen.clipboard {
                Some(own) => {
                    Finding::new(holds(own == text), format!("the clipboard holds {}", quote(own))).observed(own)
                }
                None => Finding::new(Holds::Undecided, "the clipboard was not read"),
            },
            // The tree can say only that there is something to take a picture of.
            Check::ScreenshotMatches(baseline) => {
                let unseen = Finding::new(Holds::Undecided, "it was not compared with its baseline");
                baseline
                    .selector
                    .as_ref()
                    .map_or(unseen.clone(), |selector| self.one(selector, Use::See, |_| unseen.clone()))
            }
            Check::ScreenChanged {} => {
                match self.earlier.filter(|earlier| matches!(earlier.read, Read::Available | Read::Empty)) {
                    Some(earlier) if looks_alike(earlier, screen) => {
                        Finding::new(Holds::No, "the screen is as it was before the last action")
                    }
                    Some(_) => Finding::new(Holds::Yes, "the screen differs from the one before the last action"),
                    None => Finding::new(Holds::Undecided, "there is no earlier screen to compare with"),
                }
            }
            Check::AnyOf { .. }
            | Check::Assert { .. }
            | Check::FileDownloaded { .. }
            | Check::RequestSeen { .. }
            | Check::ResponseChanged { .. } => Finding::new(Holds::Undecided, "it is not judged from one screen"),
        }
    }

    fn text_present(&self, text: &str, exact: bool) -> Finding {
        let tree = &self.tree;
        let search = |counts: &dyn Fn(usize) -> bool| lines::search(&lines::lines(tree, counts), text, exact);
        if let Some(line) = search(&|index| tree.is_visible(index) && !self.was_typed(index)) {
            let is_label = line.elements.iter().any(|&index| tree.get(index).text_source == TextSource::Label);
            let how = is_label.then_some("an accessibility label, which may differ from what is drawn");
            let found =
                Finding::new(Holds::Yes, format!("found {}", quote(&line.text))).observed(line.text).at(line.elements);
            return Finding { limitation: how.map(|how| format!("{} was matched in {how}", quote(text))), ..found };
        }
        if let Some(line) = search(&|_| true) {
            let why = match line.elements.iter().map(|&index| tree.visibility(index)).max() {
                Some(Visibility::Covered) => "it is there, but covered",
                Some(Visibility::OffScreen) => {
                    "it is there, but out of view; `scroll: true` or a scroll_to step brings it in"
                }
                _ => "it is only in a field that this task typed into; element_value_equals reads those",
            };
            return Finding::new(Holds::No, why).at(line.elements);
        }
        self.missing(|| closest_to(tree, text))
    }

    fn toast(&self, text: &str) -> Option<Finding> {
        let toast = self.tree.screen.toasts.iter().find(|toast| has_words(toast, text))?;
        Some(Finding::new(Holds::Yes, format!("seen in the toast {}", quote(toast))).observed(fold(toast)))
    }

    fn element_present(&self, selector: &Selector) -> Finding {
        let found = selector.find(&self.tree);
        match found.iter().min_by_key(|&&index| self.tree.visibility(index)) {
            Some(&index) => {
                let message = format!("{} is {}", self.tree.describe(index), self.state(index));
                Finding::new(holds(self.tree.is_visible(index)), message)
                    .observed(self.tree.describe(index))
                    .at(vec![index])
            }
            None => self.missing(|| selector.closest(&self.tree)),
        }
    }

    fn missing(&self, closest: impl Fn() -> Vec<usize>) -> Finding {
        if let Some(cut) = blind_spot::cut(self.tree.screen) {
            return Finding::new(Holds::Undecided, format!("it was not found, and {}", cut.message));
        }
        let closest = if self.explain { closest() } else { Vec::new() };
        let listed: Vec<String> = closest.iter().map(|&index| self.tree.describe(index)).collect();
        let listed = if listed.is_empty() { String::new() } else { format!("; closest: {}", listed.join(", ")) };
        Finding::new(Holds::No, format!("it is not on the screen{listed}")).at(closest)
    }

    fn absent(&self, check: &Check, found: Vec<usize>, line: Option<String>) -> Finding {
        let Some(&index) = found.iter().min_by_key(|&&index| self.tree.visibility(index)) else {
            return self.if_complete(check, Finding::new(Holds::Yes, "it is nowhere on the screen"));
        };
        let shown = line.as_deref().map_or_else(|| self.tree.describe(index), quote);
        let finding = Finding::new(Holds::No, format!("{shown} is still there, {}", self.state(index)));
        finding.observed(line.unwrap_or(shown)).at(found)
    }

    fn count(&self, check: &Check, selector: &Selector, wanted: usize) -> Finding {
        let found = selector.find(&self.tree);
        let (all, in_view) = (found.len(), found.iter().filter(|&&index| self.tree.is_visible(index)).count());
        let finding = if all == in_view && all > wanted {
            Finding::new(Holds::No, format!("there are {all}"))
        } else if all == in_view {
            self.if_complete(check, Finding::new(holds(all == wanted), format!("there are {all}")))
        } else {
            let holds = if (in_view..=all).contains(&wanted) || (wanted > all && self.tree.screen.partial) {
                Holds::Undecided
            } else {
                Holds::No
            };
            let hidden = all - in_view;
            Finding::new(
                holds,
                format!(
                    "{in_view} are in view and {hidden} are covered or scrolled away; `scroll: true` counts a whole list"
                ),
            )
        };
        finding.observed(in_view.to_string()).at(found)
    }

    /// A finding that rests on there being nothing more.
    pub(crate) fn if_complete(&self, check: &Check, finding: Finding) -> Finding {
        match self.doubt_of_absence(check) {
            Some(doubt) if finding.holds == Holds::Yes => finding.doubted(doubt),
            Some(doubt) => Finding { doubt: None, ..finding.doubted(doubt) },
            None => {
                let scrolls = finding.holds == Holds::Yes && lists::has_recycled(self.tree.screen);
                Finding { limitation: scrolls.then(|| MORE_IN_LIST.to_owned()), ..finding }
            }
        }
    }

    fn one(&self, selector: &Selector, using: Use, judge: impl Fn(usize) -> Finding) -> Finding {
        match choose(&self.tree, selector, using) {
            Ok(index) => judge(index).at(vec![index]),
            Err(_) if self.tree.screen.truncated => self.missing(Vec::new),
            Err(miss) if !self.explain => Finding::new(Holds::No, miss.brief()),
            Err(miss) => Finding::new(Holds::No, miss.explain(&self.tree, &Target::from(selector.clone())).message)
                .at(miss.elements(&self.tree, selector)),
        }
    }

    fn value(&self, index: usize, wanted: &str) -> Finding {
        let (element, unit) = (self.tree.get(index), self.tree.get(self.tree.unit(index)));
        let (name, wanted) = (self.tree.describe(index), fold(wanted));
        let checked = element.checked.or(unit.checked);
        let state = checked.map(|checked| if checked { "On" } else { "Off" }.to_owned());
        let text = || (!unit.role.is_field()).then(|| self.tree.content(index));
        let Some(actual) = element.value.clone().or(unit.value.clone()).or(state).or_else(text) else {
            return Finding::new(Holds::Undecided, format!("{name} does not show its content"));
        };
        if unit.role == Role::SecureTextField && !actual.is_empty() && !wanted.is_empty() {
            return Finding::new(Holds::Undecided, format!("{name} hides its content"));
        }
        if blind_spot::may_show_hint(unit) && fold(&actual) == wanted && !self.was_typed(self.tree.unit(index)) {
            return Finding::new(Holds::Undecided, blind_spot::hint_or_content().message);
        }
        let words = checked.map(|checked| if checked { ["on", "true", "1"] } else { ["off", "false", "0"] });
        let equal =
            fold(&actual) == wanted || words.is_some_and(|words| words.contains(&wanted.to_lowercase().as_str()));
        Finding::new(holds(equal), format!("{name} holds {}", quote(&actual))).observed(actual)
    }

    /// Whether this is a field that the task typed into, or one that has been redrawn with the same content.
    pub(crate) fn was_typed(&self, index: usize) -> bool {
        let element = self.tree.get(index);
        let content = |field: &Element| field.value.as_deref().map(fold_case);
        let is_it =
            |typed: &Element| content(typed) == content(element) || same_field(typed, self.tree.screen) == Some(index);
        element.role.is_field() && self.typed.iter().any(is_it)
    }

    pub(crate) fn state(&self, index: usize) -> &'static str {
        match self.tree.visibility(index) {
            Visibility::Visible => "in view",
            Visibility::Transparent => "transparent",
            Visibility::Covered => "covered",
            Visibility::OffScreen => "out of view",
        }
    }
}

/// The elements that an absence or a count is about.
pub(crate) fn matches(check: &Check, tree: &Tree<'_>) -> Vec<usize> {
    match check {
        Check::TextAbsent { text, within, .. } => {
            text_within(tree, text, within.as_deref()).map(|line| line.elements).unwrap_or_default()
        }
        Check::ElementAbsent { selector, .. } | Check::ElementCount { selector, .. } => selector.find(tree),
        _ => Vec::new(),
    }
}

fn text_within(tree: &Tree<'_>, text: &str, within: Option<&Selector>) -> Option<lines::Line> {
    let outers: Option<HashSet<usize>> = within.map(|within| within.containers(tree).into_iter().collect());
    let is_inside = |index: usize| {
        let mut around = std::iter::once(index).chain(tree.screen.ancestors(index));
        outers.as_ref().is_none_or(|outers| around.any(|above| outers.contains(&above)))
    };
    lines::search_any_reading(&lines::lines(tree, is_inside), text)
}

/// The screen as it would be with nothing covered or scrolled away.
pub(crate) fn reveal(screen: &Screen) -> Screen {
    let mut revealed = Screen { truncated: screen.truncated || screen.partial, ..screen.clone() };
    for element in revealed.elements.iter_mut().filter(|element| element.visibility != Visibility::Transparent) {
        element.visibility = Visibility::Visible;
    }
    revealed
}

fn holds(yes: bool) -> Holds {
    if yes { Holds::Yes } else { Holds::No }
}

/// The same content in view, wherever the focus is.
fn looks_alike(a: &Screen, b: &Screen) -> bool {
    fn content(screen: &Screen) -> impl Iterator<Item = impl PartialEq> {
        let shown =
            screen.elements.iter().filter(|element| element.is_content() && element.visibility == Visibility::Visible);
        shown.map(|e| (e.role, e.text.clone(), e.label.clone(), e.value.clone(), e.checked, e.selected, e.enabled))
    }
    a.app == b.app && content(a).eq(content(b))
}

pub(crate) const MORE_IN_LIST: &str =
    "an absence was judged on the screen, without the rows of a list that are out of view; `scroll: true` adds those";
