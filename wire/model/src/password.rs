//! Keeps a password that a plan spells out from being shown with its steps. The plan itself is stored as it was
//! written, so only a `${secret.NAME}` stays out of the evidence altogether.

use std::{collections::HashSet, sync::Arc};

use crate::{
    event::{Event, Fact},
    ids::Digest,
    plan::{Action, Step},
    screen::{Role, Screen},
    selector::Target,
    task::StepResult,
    template::{Piece, pieces},
    text::{has_words, quote},
};

/// What is shown in place of a password.
pub const MARKER: &str = "⟦password⟧";

/// The step as it is shown. `is_known` says that its field was seen to hide its content; otherwise the target's name
/// decides, which is all there is to go by for a step that has not run.
pub fn hidden(step: &Step, is_known: bool) -> Step {
    let mut shown = step.clone();
    if let Action::InputText { text, target, .. } = &mut shown.action
        && is_spelt_out(text)
        && (is_known || target.as_ref().is_some_and(is_named_so))
    {
        MARKER.clone_into(text);
    }
    shown
}

/// A line of a node's about `written`, without the text that `shown` hides. Older nodes quoted it.
pub fn hidden_in(line: &str, written: &Step, shown: &Step) -> String {
    match (typed_by(written), typed_by(shown)) {
        (Some(password), Some(MARKER)) => line.replace(&quote(password), MARKER),
        _ => line.to_owned(),
    }
}

/// Hides what any step typed into a password field, in every step that types the same.
pub fn hide_all(steps: &mut [StepResult], events: &[Event], screens: &mut dyn FnMut(&Digest) -> Option<Arc<Screen>>) {
    let (mut passwords, mut typing, mut last_look) = (HashSet::new(), None, None);
    for event in events {
        match &event.fact {
            Fact::StepStarted { index } => typing = steps.get(*index).and_then(|step| typed_by(&step.action)),
            Fact::StepFinished { .. } => typing = None,
            Fact::Observed { screen, .. } => last_look = Some(&screen.digest),
            Fact::Intent(intent) if typing.is_some() => {
                let screen = last_look.and_then(&mut *screens);
                let field = screen.as_ref().zip(intent.element).and_then(|(screen, index)| screen.elements.get(index));
                if field.is_some_and(|field| field.role == Role::SecureTextField) {
                    passwords.extend(typing.map(str::to_owned));
                }
            }
            _ => {}
        }
    }
    for step in steps {
        let shown = hidden(&step.action, typed_by(&step.action).is_some_and(|text| passwords.contains(text)));
        step.message = hidden_in(&step.message, &step.action, &shown);
        step.action = shown;
    }
}

fn typed_by(step: &Step) -> Option<&str> {
    let Action::InputText { text, .. } = &step.action else { return None };
    Some(text)
}

fn is_spelt_out(text: &str) -> bool {
    let is_text = |piece: &Piece<'_>| matches!(piece, Piece::Text(part) if !part.trim().is_empty());
    pieces(text).is_ok_and(|pieces| pieces.iter().any(is_text))
}

fn is_named_so(target: &Target) -> bool {
    let Target::Element(selector) = target else { return false };
    let is_one = |name: &String| {
        let name = name.to_lowercase().replace(['.', '_'], " ");
        ["password", "passcode", "passphrase", "passwd"].iter().any(|word| name.contains(word))
            || ["pin", "pwd"].iter().any(|word| has_words(&name, word))
    };
    selector.role == Some(Role::SecureTextField)
        || [&selector.id, &selector.text, &selector.label, &selector.contains].into_iter().flatten().any(is_one)
}
