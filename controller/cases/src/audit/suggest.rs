//! Criteria that would tell a run from the same run with one change, taken from where the two differ.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};
use serde_json::json;
use tapproof_loader::to_yaml;
use tapproof_plan::{Action, Check, Plan, Step, StepPath, flow::LOOKUP_MS};
use tapproof_screen::{
    Screen, Tree,
    query::Query,
    selector::{Selector, suggest_in},
    text::fold,
};

use super::{
    seen::Seen,
    trial::{Trial, change_step, pattern_of},
};
use crate::case::literal;

#[derive(Clone, Serialize, Deserialize)]
pub struct Suggestion {
    /// An item of a list, in YAML.
    pub add: String,
    /// In words: `to success_criteria`, `at the end` or `after step 3`.
    pub place: String,
}

/// A criterion that has yet to be tried.
pub(super) struct Offer {
    check: Check,
    /// The input that it follows, by its position in the outline. With none, it comes last.
    after: Option<(usize, StepPath)>,
}

/// The likeliest first. `led_paths` are those that the plan's own steps had in the runs.
pub(super) fn offers(plan: &Plan, trial: &Trial, led_paths: &[StepPath], usual: &Seen, changed: &Seen) -> Vec<Offer> {
    let between = |screens: Option<(&Screen, &Screen)>, after: Option<(usize, StepPath)>| {
        let checks = screens.map(|(usual, changed)| differences(plan, usual, changed)).unwrap_or_default();
        checks.into_iter().take(MOST_FROM_A_SCREEN).map(move |check| Offer { check, after: after.clone() })
    };
    let mut offers = Vec::from_iter(between(usual.last().zip(changed.last()), None));
    if let Trial::InputLeftOut { index, path, .. } = trial {
        let led = usual.result.steps.iter().position(|own| Some(&own.path()) == led_paths.get(*index));
        let just_after = |run: &'_ Seen| run.screens.iter().position(|own| Some(own.after_steps) > led);
        let screens = led.and(just_after(usual)).zip(just_after(changed));
        let screens = screens.map(|(own, other)| (&usual.screens[own].screen, &changed.screens[other].screen));
        offers.extend(between(screens, Some((*index, path.clone()))));
    }
    let made = HashSet::<_>::from_iter(changed.writes.iter().map(|write| (&write.method, pattern_of(write))));
    let lost = usual.writes.iter().rfind(|write| !made.contains(&(&write.method, pattern_of(write))));
    offers.extend(lost.and_then(|write| {
        let (url, method) = (literal(&pattern_of(write)?), Some(write.method.clone()));
        Some(Offer { check: Check::RequestSeen { url, method, status: write.status, request_body: None }, after: None })
    }));
    offers
}

impl Offer {
    /// The stricter plan, and where the input now is in its outline, if it has moved.
    pub(super) fn added_to(&self, plan: &Plan) -> (Plan, Option<usize>) {
        let mut plan = plan.clone();
        match &self.after {
            Some((index, _)) => change_step(&mut plan, *index, |step| {
                *step = Action::If { when: Vec::new(), then: vec![step.clone(), self.step()], otherwise: Vec::new() }
                    .into();
            }),
            None if plan.flow.is_some() => plan.steps.push(self.step()),
            None => plan.success_criteria.push(self.check.clone().into()),
        }
        (plan, self.after.as_ref().map(|(index, _)| index + 1))
    }

    pub(super) fn written(&self, plan: &Plan) -> Suggestion {
        let is_a_step = self.after.is_some() || plan.flow.is_some();
        let add = match self.check.query() {
            Some((query, is_visible)) => {
                format!("- assert{}Visible: {}", if is_visible { "" } else { "Not" }, json!(query.text_regex))
            }
            None => {
                let alone = to_yaml(&Plan { success_criteria: vec![self.check.clone().into()], ..Plan::default() });
                let criterion = alone.split_once("- ").map_or("", |(_, criterion)| criterion.trim());
                if is_a_step { format!("- expect: {{{criterion}}}") } else { format!("- {criterion}") }
            }
        };
        let last = if is_a_step { "at the end" } else { "to success_criteria" };
        Suggestion {
            add,
            place: self.after.as_ref().map_or(last.to_owned(), |(_, path)| format!("after {}", path.name())),
        }
    }

    fn step(&self) -> Step {
        let step = Step::from(Action::Expect { criteria: vec![self.check.clone().into()] });
        match self.check.query() {
            Some(_) => {
                Step { command: Some(format!("Assert that {}", self.check)), timeout_ms: Some(LOOKUP_MS), ..step }
            }
            None => step,
        }
    }
}

/// Criteria that hold on the first screen and not on the second, the likeliest first.
pub fn differences(plan: &Plan, usual: &Screen, changed: &Screen) -> Vec<Check> {
    let text = |text: String, is_visible: bool| match plan.flow {
        Some(_) => {
            let pattern = regex::escape(&text).replace("\\-", "-").replace("\\#", "#").replace("\\&", "&");
            Check::Visible { query: Query { text_regex: Some(pattern), ..Query::default() }.into(), is_visible }
        }
        None if is_visible => Check::TextPresent { text: literal(&text), exact: false, scroll: false },
        None => Check::TextAbsent { text: literal(&text), within: None, scroll: None },
    };
    // Times and ids differ in any two runs, and what the plan typed is what it is about.
    let typed = Vec::from_iter(plan.all_steps().filter_map(|step| match &step.action {
        Action::InputText { text, .. } | Action::Select { value: text, .. } => {
            Some(text).filter(|text| !text.is_empty())
        }
        _ => None,
    }));
    let rank = |own: &String| {
        (!typed.iter().any(|typed| own.contains(*typed)), own.bytes().filter(u8::is_ascii_digit).count())
    };
    let [gained, lost] = [(usual, changed), (changed, usual)].map(|(own, other)| {
        let mut texts = texts_only_in(own, other);
        texts.sort_by_cached_key(rank);
        texts.into_iter()
    });
    let (mut gained, mut lost) = (gained.map(|own| text(own, true)), lost.map(|own| text(own, false)));
    let mut checks = Vec::from_iter(gained.next().into_iter().chain(state(usual, changed)).chain(lost.next()));
    checks.extend(gained.chain(lost).take(MOST_FURTHER_TEXTS));
    checks
}

/// The first control whose value or state is otherwise on the second screen.
fn state(usual: &Screen, changed: &Screen) -> Option<Check> {
    let (own, other) = (Tree::new(usual), Tree::new(changed));
    let has_state = |&index: &usize| {
        let element = own.get(index);
        (element.checked.is_some() || element.selected || element.value.is_some())
            && !element.masked
            && own.is_visible(index)
    };
    own.indices().filter(has_state).take(MOST_CONTROLS).find_map(|index| {
        let (element, selector) = (own.get(index), suggest_in(&own, index));
        let [twin] = selector.find(&other)[..] else { return None };
        let (twin, present) = (other.get(twin), |selector| Some(Check::ElementPresent { selector, scroll: false }));
        if element.checked.is_some() && element.checked != twin.checked {
            present(Selector { checked: element.checked, ..selector })
        } else if element.selected && !twin.selected {
            present(Selector { selected: Some(true), ..selector })
        } else {
            let value = literal(element.value.as_ref().filter(|_| element.value != twin.value)?);
            Some(Check::ElementValueEquals { selector, value, scroll: false })
        }
    })
}

/// The texts in view on the first screen that are nowhere in view on the second.
pub(super) fn texts_only_in(own: &Screen, other: &Screen) -> Vec<String> {
    let in_view = |screen: &Screen| {
        let tree = Tree::new(screen);
        let shown = tree.indices().filter(|&index| tree.is_visible(index) && !tree.get(index).masked);
        Vec::from_iter(shown.filter_map(|index| tree.get(index).text.as_deref()).flat_map(str::lines).map(fold))
    };
    let (others, mut met) = (in_view(other).join("\n"), HashSet::new());
    let is_fit =
        |text: &String| text.contains(char::is_alphanumeric) && text.len() <= LONGEST_TEXT && !text.contains('⟦');
    let is_news = |text: &String| !tapproof_screen::text::has_words(&others, text) && met.insert(text.clone());
    in_view(own).into_iter().filter(is_fit).take(MOST_TEXTS).filter(is_news).collect()
}

/// Each offer costs up to two runs.
const MOST_FROM_A_SCREEN: usize = 3;
const MOST_FURTHER_TEXTS: usize = 7;
const MOST_CONTROLS: usize = 200;
const MOST_TEXTS: usize = 1000;
const LONGEST_TEXT: usize = 120;
