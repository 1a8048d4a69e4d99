//! `${...}` inside a plan's strings: a name, a secret or an expression. `$${` stands for a literal `${`.
//!
//! A plan's `vars` are filled in when it is read, and the rest as it runs. What has been filled in is never searched
//! again, so a value stays text whatever it holds.

use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;
use tapproof_screen::{selector::regex_fault, text::fold};

use crate::script::lexer;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Piece<'a> {
    Text(&'a str),
    /// What stands between the braces: `user`, `secret.PASSWORD`, `totp.LOGIN`, `Number(count) + 1`.
    Name(&'a str),
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum TemplateError {
    #[error("`${{` is never closed; write `$${{` for those two characters themselves")]
    Unclosed,
    #[error("`${{{0}}}` has no value")]
    Unset(String),
    #[error("after its values were filled in, {0}")]
    Unfit(String),
    #[error("the values are too large: they may take {} MiB together, and nest {DEEPEST} deep", HEAVIEST >> 20)]
    TooLarge,
}

pub fn pieces(template: &str) -> Result<Vec<Piece<'_>>, TemplateError> {
    let (mut pieces, mut rest) = (Vec::new(), template);
    while let Some((before, after)) = rest.split_once("${") {
        if let Some(text) = before.strip_suffix('$') {
            pieces.extend([Piece::Text(text), Piece::Text("${")]);
            rest = after;
            continue;
        }
        let length = lexer::length_of_code(after).ok_or(TemplateError::Unclosed)?;
        let (name, after) = (&after[..length], &after[length + 1..]);
        match name {
            DOLLAR => pieces.extend([Piece::Text(before), Piece::Text("$")]),
            name => pieces.extend([Piece::Text(before), Piece::Name(name)]),
        }
        rest = after;
    }
    pieces.push(Piece::Text(rest));
    pieces.retain(|piece| *piece != Piece::Text(""));
    Ok(pieces)
}

/// Letters, digits, `_` and `-`, as a variable and a device are named.
pub fn is_name(text: &str) -> bool {
    (1..=64).contains(&text.len()) && text.chars().all(|c| c.is_alphanumeric() || matches!(c, '_' | '-'))
}

/// The `NAME` of `secret.NAME` or `totp.NAME`.
pub fn secret_in(name: &str) -> Option<&str> {
    name.strip_prefix("secret.").or_else(|| name.strip_prefix("totp."))
}

pub fn is_expression(name: &str) -> bool {
    !is_name(name) && secret_in(name).is_none()
}

/// The template that has exactly these pieces.
pub fn join(pieces: &[Piece<'_>]) -> String {
    let (mut template, mut text) = (String::new(), String::new());
    for piece in pieces {
        match piece {
            Piece::Text(more) => text.push_str(more),
            Piece::Name(name) => {
                // A `$` straight before a name would turn it into the escape.
                let kept = text.trim_end_matches('$');
                template += &kept.replace("${", "$${");
                template += &format!("${{{DOLLAR}}}").repeat(text.len() - kept.len());
                template += &format!("${{{name}}}");
                text.clear();
            }
        }
    }
    template + &text.replace("${", "$${")
}

/// Every name that the strings of a plan, step or criterion use.
pub fn names(item: &impl Serialize) -> Vec<String> {
    names_under(serde_json::to_value(item).unwrap_or_default(), Some(""))
}

/// The same for a user's own JSON, in which no key means anything.
pub fn names_in_json(json: &Value) -> Vec<String> {
    names_under(json.clone(), None)
}

fn names_under(mut value: Value, key: Option<&str>) -> Vec<String> {
    let mut names = Vec::new();
    // A look-up that always answers cannot fail, and a malformed template simply names nothing more.
    let _ = fill_value(&mut value, key, &mut |name| {
        names.push(name.to_owned());
        Some(String::new())
    });
    names.sort();
    names.dedup();
    names
}

/// A value that is not text is its JSON, and null is no value.
pub fn text_of(value: &Value) -> Option<String> {
    (!value.is_null()).then(|| value.as_str().map_or_else(|| value.to_string(), str::to_owned))
}

/// Fills in a user's own JSON, in which a string that is just one `${...}` takes the type of its value.
pub fn fill_json(json: &Value, value_of: &mut dyn FnMut(&str) -> Option<Value>) -> Result<Value, TemplateError> {
    let mut room = Some(HEAVIEST);
    let filled = fill_typed(json, &mut |name| {
        let value = value_of(name)?;
        room = room?.checked_sub(weight(&value));
        room.and(Some(value))
    });
    if room.is_none() || filled.as_ref().is_ok_and(|filled| depth(filled) > DEEPEST) {
        return Err(TemplateError::TooLarge);
    }
    filled
}

fn fill_typed(json: &Value, value_of: &mut dyn FnMut(&str) -> Option<Value>) -> Result<Value, TemplateError> {
    match json {
        Value::String(template) => match pieces(template)?[..] {
            [Piece::Name(name)] => value_of(name).ok_or_else(|| TemplateError::Unset(name.to_owned())),
            _ => fill(json, |name| text_of(&value_of(name)?)),
        },
        Value::Array(items) => items.iter().map(|item| fill_typed(item, value_of)).collect(),
        Value::Object(map) => map.iter().map(|(key, item)| Ok((key.clone(), fill_typed(item, value_of)?))).collect(),
        Value::Null | Value::Bool(_) | Value::Number(_) => Ok(json.clone()),
    }
}

/// About how many bytes of memory it takes, the same on every machine.
pub(crate) fn weight(json: &Value) -> usize {
    64 + match json {
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(weight).sum(),
        Value::Object(map) => map.iter().map(|(key, item)| key.len() + weight(item)).sum(),
        Value::Null | Value::Bool(_) | Value::Number(_) => 0,
    }
}

/// How many arrays and objects are nested in one another.
pub(crate) fn depth(json: &Value) -> usize {
    match json {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(map) => 1 + map.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

/// Fills in every string of a step, criterion or selector. In a regex, a value matches only itself.
pub fn fill<T>(item: &T, mut value_of: impl FnMut(&str) -> Option<String>) -> Result<T, TemplateError>
where
    T: Serialize + DeserializeOwned,
{
    let unfit = |error: serde_json::Error| TemplateError::Unfit(error.to_string());
    let (mut value, mut room) = (serde_json::to_value(item).map_err(unfit)?, Some(HEAVIEST));
    let filled = fill_value(&mut value, Some(""), &mut |name| {
        let text = value_of(name)?;
        room = room?.checked_sub(text.len());
        room.and(Some(text))
    });
    room.ok_or(TemplateError::TooLarge).and(filled)?;
    serde_json::from_value(value).map_err(unfit)
}

/// Refuses what was filled with a value that broke a regex, as `z` does `[${first}-m]`, or that left no text to look
/// for. Either would prove any absence. It is apart from [`fill`], which must give stored evidence the same verdict.
pub fn usable<T: Serialize>(filled: T) -> Result<T, TemplateError> {
    let fault = serde_json::to_value(&filled).ok().and_then(|value| broken_selector(&value));
    fault.map_or(Ok(filled), |fault| Err(TemplateError::Unfit(fault)))
}

fn broken_selector(value: &Value) -> Option<String> {
    match value {
        Value::Array(items) => items.iter().find_map(broken_selector),
        Value::Object(map) => map.iter().find_map(|(key, item)| match (key.as_str(), item) {
            ("matches", Value::String(pattern)) => regex_fault(pattern),
            ("text", _) if map.get("type").and_then(Value::as_str).is_some_and(|name| ANY_TEXT.contains(&name)) => None,
            ("text" | "contains" | "id" | "label", Value::String(text)) if fold(text).is_empty() => {
                Some(format!("`{key}` is empty"))
            }
            ("count", Value::String(_)) => Some("`count` is not a whole number".to_owned()),
            (key, _) if CODE_KEYS.contains(&key) => None,
            (key, _) if USERS_OWN.contains(&key) => None,
            _ => broken_selector(item),
        }),
        _ => None,
    }
}

/// `key` is the one that `value` stands under, or nothing inside the user's own data.
fn fill_value(
    value: &mut Value,
    key: Option<&str>,
    value_of: &mut dyn FnMut(&str) -> Option<String>,
) -> Result<(), TemplateError> {
    match value {
        Value::String(template) if template.contains("${") => {
            let mut filled = String::new();
            for piece in pieces(template)? {
                match piece {
                    Piece::Text(text) => filled += text,
                    Piece::Name(name) => {
                        let text = value_of(name).ok_or_else(|| TemplateError::Unset(name.to_owned()))?;
                        filled +=
                            &if key.is_some_and(|key| REGEX_KEYS.contains(&key)) { regex::escape(&text) } else { text };
                    }
                }
            }
            *template = filled;
            Ok(())
        }
        Value::Array(items) => items.iter_mut().try_for_each(|item| fill_value(item, key, value_of)),
        Value::Object(map) => {
            let key = key.filter(|key| !USERS_OWN.contains(key));
            let mut templates =
                map.iter_mut().filter(|(inner, _)| key.is_none() || !CODE_KEYS.contains(&inner.as_str()));
            templates.try_for_each(|(inner, item)| fill_value(item, key.map(|_| inner.as_str()), value_of))
        }
        _ => Ok(()),
    }
}

/// The most [`weight`] that a task's variables may have, and so may the values that go into one step.
pub(crate) const HEAVIEST: usize = 64 << 20;
const DEEPEST: usize = 64;
/// `${$}` is one dollar sign, for a price such as `${$}${total}`.
const DOLLAR: &str = "$";
pub(crate) const REGEX_KEYS: [&str; 2] = ["matches", "pattern"];
/// The `text` of these is not looked for, so it may be empty.
const ANY_TEXT: [&str; 3] = ["input_text", "set_clipboard", "clipboard_equals"];
/// The keys inside these mean nothing to a plan.
const USERS_OWN: [&str; 9] = ["extras", "data", "body", "request_body", "value", "values", "each", "env", "headers"];
/// What stands under these is JavaScript, or is there for it, and is no template.
const CODE_KEYS: [&str; 5] = ["code", "command", "expression", "file", "scope"];

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_value_stays_text_whatever_it_and_its_neighbours_hold(before in "[${}a]{0,6}", value in "[${}a]{0,6}", after in "[${}a]{0,6}") {
            let template = join(&[Piece::Text(&before), Piece::Name("a"), Piece::Text(&after)]);
            prop_assert_eq!(fill(&template, |_| Some(value.clone())), Ok(format!("{before}{value}{after}")));
        }
    }
}
