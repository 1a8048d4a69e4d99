//! `${name}` inside a plan's strings. `$${` stands for a literal `${`.
//!
//! Variables are filled in when a plan is read; secrets, one-time codes and captured values on the node.
//! What has been filled in is never searched again, so a value stays text whatever it holds.

use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use crate::selector::regex_fault;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Piece<'a> {
    Text(&'a str),
    /// What stands between the braces: `user`, `secret.PASSWORD`, `totp.LOGIN`.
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
}

pub fn pieces(template: &str) -> Result<Vec<Piece<'_>>, TemplateError> {
    let (mut pieces, mut rest) = (Vec::new(), template);
    while let Some((before, after)) = rest.split_once("${") {
        if let Some(text) = before.strip_suffix('$') {
            pieces.extend([Piece::Text(text), Piece::Text("${")]);
            rest = after;
            continue;
        }
        let (name, after) = after.split_once('}').ok_or(TemplateError::Unclosed)?;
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
    let mut names = Vec::new();
    // A look-up that always answers cannot fail, and a malformed template simply names nothing more.
    let _ = fill_value(&mut serde_json::to_value(item).unwrap_or_default(), None, &mut |name| {
        names.push(name.to_owned());
        Some(String::new())
    });
    names.sort();
    names.dedup();
    names
}

/// Fills in every string of a step, criterion or selector. In a regex, a value matches only itself.
pub fn fill<T>(item: &T, mut value_of: impl FnMut(&str) -> Option<String>) -> Result<T, TemplateError>
where
    T: Serialize + DeserializeOwned,
{
    let unfit = |error: serde_json::Error| TemplateError::Unfit(error.to_string());
    let mut value = serde_json::to_value(item).map_err(unfit)?;
    fill_value(&mut value, Some(""), &mut value_of)?;
    serde_json::from_value(value).map_err(unfit)
}

/// Refuses what was filled with a value that broke a regex, as `z` does `[${first}-m]`. That would match nothing, and
/// so prove any absence. It is apart from [`fill`], which must go on giving stored evidence the same verdict.
pub fn usable<T: Serialize>(filled: T) -> Result<T, TemplateError> {
    let fault = serde_json::to_value(&filled).ok().and_then(|value| broken_selector(&value));
    fault.map_or(Ok(filled), |fault| Err(TemplateError::Unfit(fault)))
}

fn broken_selector(value: &Value) -> Option<String> {
    match value {
        Value::Array(items) => items.iter().find_map(broken_selector),
        Value::Object(map) => map.iter().find_map(|(key, item)| match (key.as_str(), item) {
            ("matches", Value::String(pattern)) => regex_fault(pattern),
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
        Value::Object(map) => map.iter_mut().try_for_each(|(inner, item)| {
            fill_value(item, key.filter(|key| !USERS_OWN.contains(key)).map(|_| inner.as_str()), value_of)
        }),
        _ => Ok(()),
    }
}

/// `${$}` is one dollar sign, for a price such as `${$}${total}`.
const DOLLAR: &str = "$";
pub(crate) const REGEX_KEYS: [&str; 2] = ["matches", "pattern"];
/// The keys inside these mean nothing to a plan.
const USERS_OWN: [&str; 3] = ["body", "value", "env"];
