//! What one trial showed, from its result and its screens, and the plan that shows it again.

use std::{
    collections::{HashMap, HashSet},
    sync::LazyLock,
};

use regex::Regex;
use serde::{Deserialize, Serialize};
use tapproof_plan::{Action, Check, Plan, StepPath};
use tapproof_protocol::task::{StepResult, StepStatus, TaskResult};
use tapproof_screen::{
    Read, Screen, Visibility,
    text::{fold, has_words, quote},
};
use tapproof_types::{
    error::{Code, Error},
    ids::TaskId,
    status::Status,
};

use super::Trial;
use crate::{case::literal, variant::StepScreen};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Outcome {
    #[serde(flatten)]
    pub trial: Trial,
    pub verdict: Verdict,
    /// What was seen.
    pub detail: String,
    pub task_id: Option<TaskId>,
    /// For a fault: a plan that fails while the fault is there, and is verified once it is gone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reproduction: Option<Plan>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// The app died or hung.
    Crashed,
    Blank,
    /// It newly shows `null`, `undefined` or `NaN`.
    Garbled,
    /// None of those, but the plan no longer passes, as when it looks for the very text that was changed.
    Diverged,
    /// The app never got the change, so nothing is known.
    NotApplied,
    Inconclusive,
    Sound,
}

/// What the app shows with nothing changed.
#[derive(Default)]
pub(super) struct Usual {
    /// For each of [`WORDS`], how often the screen had it after so many steps.
    counts: HashMap<usize, [usize; 3]>,
    texts: HashSet<String>,
}

impl Outcome {
    /// `plan` is the trial's own, whose first step makes the change.
    pub(super) fn of(
        trial: &Trial,
        plan: &Plan,
        result: &TaskResult,
        step_screens: &[StepScreen],
        usual: &Usual,
    ) -> Self {
        let own = || result.exchanges.iter().filter(|exchange| exchange.step == Some(0));
        let is_applied = own().any(|made| made.is_changed() && made.changes.iter().any(|change| change.applied));
        let crash = result.error.as_ref().filter(|error| error.code == Code::AppCrashed);
        let is_blank =
            result.status == Status::Failed && step_screens.last().is_some_and(|last| last.screen.read == Read::Empty);
        let garbled =
            step_screens.iter().find_map(|step_screen| Some((step_screen.after_steps, usual.news(step_screen)?)));
        let again = |steps: usize, absent: Option<&str>| Some(reproduction(trial, plan, steps, absent));
        let (verdict, detail, reproduction) = match (crash, garbled) {
            _ if !matches!(result.status, Status::Completed | Status::Failed) => {
                (Verdict::Inconclusive, result.summary.clone(), None)
            }
            _ if !is_applied => {
                let why = own().next_back().map_or("the app did not make the request".to_owned(), ToString::to_string);
                (Verdict::NotApplied, why, None)
            }
            (Some(crash), _) => (Verdict::Crashed, first_line(&crash.message), again(steps_taken(plan, result), None)),
            _ if is_blank => (Verdict::Blank, "the screen is empty".to_owned(), again(steps_taken(plan, result), None)),
            (None, Some((steps, (word, text)))) => {
                // The word by itself is the stricter check, where it can be looked for.
                let is_usual = usual.texts.iter().any(|own| has_words(own, word));
                let absent = if !is_usual && has_words(&text, word) { word } else { &text };
                (Verdict::Garbled, format!("shows {}", quote(&text)), again(steps, Some(absent)))
            }
            (None, None) if result.status == Status::Failed => (Verdict::Diverged, first_line(&result.summary), None),
            (None, None) => (Verdict::Sound, String::new(), None),
        };
        Self { trial: trial.clone(), verdict, detail, task_id: Some(result.task_id.clone()), reproduction }
    }

    pub(super) fn lost(trial: &Trial, error: &Error) -> Self {
        let (verdict, detail) = (Verdict::Inconclusive, error.message.clone());
        Self { trial: trial.clone(), verdict, detail, task_id: None, reproduction: None }
    }
}

impl Verdict {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Crashed => "crashed",
            Self::Blank => "blank",
            Self::Garbled => "garbled",
            Self::Diverged => "diverged",
            Self::NotApplied => "not_applied",
            Self::Inconclusive => "inconclusive",
            Self::Sound => "sound",
        }
    }

    pub fn exit_code(self) -> u8 {
        match self {
            Self::Crashed | Self::Blank | Self::Garbled => 1,
            Self::Inconclusive => 5,
            Self::NotApplied | Self::Diverged => 3,
            Self::Sound => 0,
        }
    }
}

impl Usual {
    pub(super) fn of(step_screens: &[StepScreen]) -> Self {
        let mut usual = Self::default();
        for StepScreen { after_steps, screen } in step_screens {
            let count = |(_, word): &(_, Regex)| texts(screen).map(|text| word.find_iter(&text).count()).sum();
            usual.counts.insert(*after_steps, WORDS.each_ref().map(count));
            usual.texts.extend(texts(screen));
        }
        usual
    }

    /// A word that this screen has more often than usual, and a text with it. A new text is held against the usual
    /// screen of the same step, so that a "Null Island" on one page excuses nothing on another.
    fn news(&self, StepScreen { after_steps, screen }: &StepScreen) -> Option<(&'static str, String)> {
        WORDS.iter().enumerate().find_map(|(at, (name, word))| {
            let with_it: Vec<String> = texts(screen).filter(|text| word.is_match(text)).collect();
            let count: usize = with_it.iter().map(|text| word.find_iter(text).count()).sum();
            let new = with_it.iter().find(|text| !self.texts.contains(*text));
            let anywhere = self.counts.values().map(|counts| counts[at]).max().unwrap_or(0);
            let most = new.and(self.counts.get(after_steps)).map_or(anywhere, |counts| counts[at]);
            new.or(with_it.first()).filter(|_| count > most).map(|text| (*name, text.clone()))
        })
    }
}

/// Each line that is drawn, or would be after scrolling.
fn texts(screen: &Screen) -> impl Iterator<Item = String> {
    let drawn = screen.elements.iter().filter(|element| element.visibility != Visibility::Transparent);
    drawn.flat_map(|element| [&element.text, &element.value]).flatten().flat_map(|text| text.lines()).map(fold)
}

/// How many of the plan's `steps` acted. One that only waited in vain is left out, since it may wait for what the change took away.
fn steps_taken(plan: &Plan, result: &TaskResult) -> usize {
    let has_acted = |step: &StepResult| match step.status {
        StepStatus::Executed | StepStatus::Unknown => true,
        StepStatus::Failed => {
            step.point.is_some() || matches!(step.action.action, Action::LaunchApp(_) | Action::OpenUrl { .. })
        }
        StepStatus::Skipped | StepStatus::Unsupported | StepStatus::Denied => false,
    };
    let last = result.steps.iter().rfind(|step| has_acted(step) && !step.is_in_teardown());
    let last = last.map_or(StepPath::top(0), StepResult::path);
    (0..plan.steps.len()).take_while(|&place| StepPath::top(place) <= last).count()
}

/// Any criterion fails on a crash or an empty screen, so those need none of their own.
fn reproduction(trial: &Trial, plan: &Plan, steps: usize, absent: Option<&str>) -> Plan {
    let absent = absent.map(|text| Check::TextAbsent { text: literal(text), within: None, scroll: None });
    let mut plan = Plan {
        success_criteria: [trial.was_applied()].into_iter().chain(absent).map(Into::into).collect(),
        // With the plan's own criteria gone, only time shows that the app has drawn what it got.
        stable_ms: Some(plan.stable_ms().max(SETTLED_MS)),
        allow_unchanged: true,
        ..plan.clone()
    };
    plan.steps.truncate(steps);
    plan
}

fn first_line(text: &str) -> String {
    text.lines().next().unwrap_or_default().to_owned()
}

/// They may touch a unit or a currency sign (`NaNkg`, `$null`), and are not part of a word (`annulled`).
static WORDS: LazyLock<[(&str, Regex); 3]> = LazyLock::new(|| {
    let words = [("null", r"(?i-u)\bnull\b"), ("undefined", "undefined"), ("NaN", r"NaN|(?-u)\bnan\b")];
    words.map(|(name, pattern)| (name, Regex::new(pattern).expect("a valid regex")))
});
const SETTLED_MS: u64 = 1000;

#[cfg(test)]
mod tests {
    use tapproof_screen::{Element, Role};
    use tapproof_types::status::worst_exit_code;

    use super::*;

    fn screen(texts: &[&str]) -> Screen {
        let text =
            |text: &&str| Element { text: Some((*text).to_owned()), ..Element::new(Role::Text, Default::default()) };
        Screen { elements: texts.iter().map(text).collect(), ..Screen::default() }
    }

    #[test]
    fn only_a_word_that_the_change_brought_is_news() {
        let usual = Usual::of(&[StepScreen { after_steps: 1, screen: screen(&["Desk: may be null", "Tea"]) }]);
        let news =
            |texts: &[&str]| usual.news(&StepScreen { after_steps: 1, screen: screen(texts) }).map(|(_, text)| text);
        assert_eq!(news(&["😀: may be null", "Annulled by Nancy, nullable"]), None);
        assert_eq!(news(&["Desk: may be null", "By (null)"]).unwrap(), "By (null)");
        for text in ["$NaN", "NaNkg", "undefined件", "价格nan元"] {
            assert_eq!(news(&[text]).unwrap(), text);
        }
    }

    #[test]
    fn a_word_on_one_page_excuses_nothing_on_another() {
        let step_screen = |after_steps, text| StepScreen { after_steps, screen: screen(&[text]) };
        let usual = Usual::of(&[step_screen(1, "Tea from null island"), step_screen(2, "Total: 3")]);
        assert_eq!(usual.news(&step_screen(2, "Total: null")).unwrap().1, "Total: null");
        assert_eq!(usual.news(&step_screen(2, "Tea from null island")), None);
    }

    #[test]
    fn a_sweep_in_which_the_plan_diverged_is_neither_sound_nor_failed() {
        let exit_code = |other: Verdict| worst_exit_code(&[Verdict::Diverged.exit_code(), other.exit_code()]);
        assert_eq!((exit_code(Verdict::Sound), exit_code(Verdict::Crashed)), (3, 1));
    }
}
