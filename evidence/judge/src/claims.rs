//! Holds a node's word for a captured value or a skipped step against the screen that it stored.

use tapproof_plan::{
    Action,
    flow::{COPIED_TEXT, FlowAction},
};
use tapproof_screen::{
    Read, Tree,
    act::{
        Use,
        capture::{self, Uncaptured},
        choose,
    },
    query::View,
    selector::Selector,
};

use crate::history::{History, ScreenRead};

/// Whether the read shows that this step captured this value.
pub(crate) fn shows_capture(history: &History, step: &Action, read: &ScreenRead, name: &str, value: &str) -> bool {
    if let Ok(Action::Flow(FlowAction::Copy { query })) = history.fill(step) {
        return name == COPIED_TEXT
            && View::of(&read.screen).find(&query).first().and_then(|node| node.text()) == Some(value);
    }
    let Ok(Action::Capture { target, name: own, pattern }) = history.fill(step) else { return false };
    let tree = Tree::new(&read.screen);
    let gives = |index| capture::value(&tree, index, pattern.as_deref()).is_ok_and(|read| read == value);
    // The node finds the target in the real screen, where words that name it may since have been masked.
    let is_masked = |index| capture::value(&tree, index, None) == Err(Uncaptured::Masked);
    own == name
        && match choose(&tree, &target, Use::See) {
            Ok(index) => gives(index),
            Err(_) => tree.indices().any(is_masked) && tree.indices().any(gives),
        }
}

/// Whether the read shows that what this optional step waits for is absent.
pub(crate) fn shows_absence(history: &History, step: &Action, read: &ScreenRead) -> bool {
    let (Ok(step), screen) = (history.fill(step), &read.screen) else { return false };
    let tree = Tree::new(screen);
    let using = if matches!(step, Action::InputText { .. }) { Use::Type } else { Use::See };
    let is_absent = |target: &&Selector| choose(&tree, target, using).is_err_and(|miss| miss.is_absence());
    match &step {
        _ if screen.read != Read::Available => false,
        Action::SystemDialog { .. } => !screen.permission_prompt,
        step => !screen.truncated && !screen.partial && step.traits().targets.iter().any(is_absent),
    }
}
