//! What has been tried so far: as the model is reminded of it, and to tell when it goes in circles.

use tapproof_plan::{Action, Step};

use crate::numbered::NumberedScreen;

#[derive(Default)]
pub(crate) struct History {
    lines: Vec<String>,
    done: Vec<PastStep>,
    /// Replies in a row that led to nothing.
    pub mistakes: u32,
}

struct PastStep {
    step: Step,
    from: NumberedScreen,
    had_effect: bool,
}

impl History {
    /// Returns the step's effect, in words.
    pub(crate) fn note_step(&mut self, step: Step, from: NumberedScreen, to: &NumberedScreen) -> String {
        let effect = to.change_from(&from);
        self.lines.push(format!("{step}: {effect}"));
        self.done.push(PastStep { had_effect: !is_as_good_as(&step, to, &from), step, from });
        self.mistakes = 0;
        effect
    }

    pub(crate) fn note_mistake(&mut self, what: &str, why: &str) {
        self.note_refusal(what, why);
        self.mistakes += 1;
    }

    pub(crate) fn note_refusal(&mut self, what: &str, why: &str) {
        self.lines.push(format!("{}: NOT DONE: {why}", if what.is_empty() { "your reply" } else { what }));
    }

    /// Why this step must not be done again. One that seemed to do nothing may have paid for something unseen.
    pub(crate) fn objection(&self, step: &Step, on: &NumberedScreen) -> Option<String> {
        let mut same = self.done.iter().filter(|past| past.step == *step && is_as_good_as(step, &past.from, on));
        let why = match step.action {
            Action::Wait { .. } => (same.count() >= MOST_WAITS).then_some("waiting on this screen has changed nothing"),
            _ if same.clone().any(|past| !past.had_effect) => {
                Some("it was done on this screen and changed nothing, so it is not repeated")
            }
            _ => same.nth(1).map(|_| "it was done twice on this screen already, which is a loop"),
        };
        why.map(str::to_owned)
    }

    pub(crate) fn account(&self) -> String {
        let lines = (1..).zip(&self.lines).skip(self.lines.len().saturating_sub(REMEMBERED));
        let lines: Vec<String> = lines.map(|(number, line)| format!("{number}. {line}")).collect();
        if lines.is_empty() { "nothing".to_owned() } else { lines.join("\n") }
    }
}

/// A button takes the focus when it is clicked, which says nothing of whether it did its work.
fn is_as_good_as(step: &Step, one: &NumberedScreen, other: &NumberedScreen) -> bool {
    match step.action {
        Action::Tap { .. } | Action::LongPress { .. } => one.looks_like_but_for_focus(other),
        _ => one.looks_like(other),
    }
}

const MOST_WAITS: usize = 10;
const REMEMBERED: usize = 40;

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use serde_json::json;
    use tapproof_screen::{Element, Role, Screen};
    use tapproof_types::geometry::{Rect, Size};

    use super::*;
    use crate::choice::load;

    fn numbered(text: &str, focused: bool) -> NumberedScreen {
        let button = Element::new(Role::Button, Rect::new(0, 0, 80, 20));
        let elements = vec![Element { text: Some(text.to_owned()), focused, ..button }];
        NumberedScreen::new(
            Arc::new(Screen { size: Size { width: 400, height: 800 }, elements, ..Screen::default() }),
            None,
        )
    }

    #[test]
    fn a_tap_that_only_took_the_focus_is_not_repeated() {
        let tap = load(json!({"steps": [{"tap": "Pay"}]})).unwrap().steps.remove(0);
        let objection = |after: NumberedScreen| {
            let mut history = History::default();
            history.note_step(tap.clone(), numbered("Pay", false), &after);
            history.objection(&tap, &numbered("Pay", true))
        };
        assert!(objection(numbered("Pay", true)).is_some());
        assert_eq!(objection(numbered("Paid", true)), None);
    }
}
