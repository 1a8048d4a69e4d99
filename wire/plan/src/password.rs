//! Keeps a password that a plan spells out from being shown with its steps. The plan itself is stored as it was
//! written, so only a `${secret.NAME}` stays out of the evidence altogether.

use serde_json::Value;
use tapproof_screen::{
    Role,
    selector::Target,
    text::{has_words, quote},
};

use crate::{
    Action, Http, Step,
    template::{Piece, pieces},
};

/// What is shown in place of a password.
pub const MARKER: &str = "⟦password⟧";

/// The step as it is shown. `is_known` says that its field was seen to hide its content; otherwise the target's name
/// decides, which is all there is to go by for a step that has not run.
pub fn hidden(step: &Step, is_known: bool) -> Step {
    let mut shown = step.clone();
    match &mut shown.action {
        Action::InputText { text, target, .. }
            if is_spelt_out(text) && (is_known || target.as_ref().is_some_and(is_named_so)) =>
        {
            MARKER.clone_into(text);
            shown.command.iter_mut().for_each(|command| *command = format!("Input text {MARKER}"));
        }
        Action::Set { values } => values.iter_mut().for_each(hide_member),
        Action::Repeat { each: Some(json), .. } | Action::Http(Http { body: Some(json), .. }) => hide_in(json),
        _ => {}
    }
    shown
}

/// Hides each text or number whose key says that it is a password.
pub(crate) fn hide_in(json: &mut Value) {
    match json {
        Value::Array(items) => items.iter_mut().for_each(hide_in),
        Value::Object(map) => map.iter_mut().for_each(hide_member),
        _ => {}
    }
}

fn hide_member((key, value): (&String, &mut Value)) {
    if is_name_of_one(key) && (value.is_number() || value.as_str().is_some_and(is_spelt_out)) {
        *value = MARKER.into();
    }
    hide_in(value);
}

/// A line of a node's about `written`, without the text that `shown` hides. Older nodes quoted it.
pub fn hidden_in(line: &str, written: &Step, shown: &Step) -> String {
    match (typed_by(written), typed_by(shown)) {
        (Some(password), Some(MARKER)) => line.replace(&quote(password), MARKER),
        _ => line.to_owned(),
    }
}

pub fn typed_by(step: &Step) -> Option<&str> {
    let Action::InputText { text, .. } = &step.action else { return None };
    Some(text)
}

fn is_spelt_out(text: &str) -> bool {
    let is_text = |piece: &Piece<'_>| matches!(piece, Piece::Text(part) if !part.trim().is_empty());
    pieces(text).ok().is_none_or(|pieces| pieces.iter().any(is_text))
}

fn is_named_so(target: &Target) -> bool {
    let Target::Element(selector) = target else { return false };
    selector.role == Some(Role::SecureTextField)
        || [&selector.id, &selector.text, &selector.label, &selector.contains]
            .into_iter()
            .flatten()
            .any(|name| is_name_of_one(name))
}

/// Whether a field or a column of this name holds a password.
pub fn is_name_of_one(name: &str) -> bool {
    let name = name.to_lowercase().replace(['.', '_'], " ");
    ["password", "passcode", "passphrase", "passwd"].iter().any(|word| name.contains(word))
        || ["pin", "pwd"].iter().any(|word| has_words(&name, word))
}
