//! Keeps a password that a plan spells out from being shown in its result.

use std::{collections::HashSet, sync::Arc};

use tapproof_plan::password::{hidden, hidden_in, typed_by};
use tapproof_protocol::{event::Fact, task::StepResult};
use tapproof_screen::{Role, Screen};
use tapproof_types::ids::Digest;

use crate::timeline::Entry;

/// Hides what any step typed into a password field, in every step that types the same.
pub(crate) fn hide_all(
    steps: &mut [StepResult],
    entries: &[Entry<'_>],
    screens: &mut dyn FnMut(&Digest) -> Option<Arc<Screen>>,
) {
    let (mut passwords, mut last_read) = (HashSet::new(), None);
    for entry in entries {
        let typing = entry.step.and_then(|index| typed_by(&steps.get(index)?.action));
        match &*entry.fact {
            Fact::Observed { screen, .. } => last_read = Some(&screen.digest),
            Fact::Intent(intent) if typing.is_some() => {
                let screen = last_read.and_then(&mut *screens);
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
