//! Holds a node's word for a captured value or a skipped step against the screen that it stored.

use crate::witness::{Look, Witness};
use tapproof_model::{
    act::{
        Use,
        capture::{self, Uncaptured},
        choose,
    },
    plan::Action,
    screen::{Read, Tree},
    selector::Selector,
};

/// Whether the look shows that this step captured this value.
pub(crate) fn shows_capture(witness: &Witness, step: &Action, look: &Look, name: &str, value: &str) -> bool {
    let Ok(Action::Capture { target, name: own, pattern }) = witness.fill(step) else { return false };
    let tree = Tree::new(&look.screen);
    let gives = |index| capture::value(&tree, index, pattern.as_deref()).is_ok_and(|read| read == value);
    // The node finds the target in the real screen, where words that name it may since have been masked.
    let is_masked = |index| capture::value(&tree, index, None) == Err(Uncaptured::Masked);
    own == name
        && match choose(&tree, &target, Use::See) {
            Ok(index) => gives(index),
            Err(_) => tree.indices().any(is_masked) && tree.indices().any(gives),
        }
}

/// Whether the look shows that what this optional step waits for is absent.
pub(crate) fn shows_absence(witness: &Witness, step: &Action, look: &Look) -> bool {
    let (Ok(step), screen) = (witness.fill(step), &look.screen) else { return false };
    let tree = Tree::new(screen);
    let using = if matches!(step, Action::InputText { .. }) { Use::Type } else { Use::See };
    let is_absent = |target: &&Selector| choose(&tree, target, using).is_err_and(|miss| miss.is_absence());
    match &step {
        _ if screen.read != Read::Available => false,
        Action::SystemDialog { .. } => !screen.permission_prompt,
        step => !screen.truncated && step.traits().targets.iter().any(is_absent),
    }
}
