//! Keeps a value that reports hide, such as a password, out of its case's name, which is often the line's own words.

use std::collections::{BTreeSet, HashMap};

use serde_json::{Value, json};
use tapproof_plan::traffic::redact::HIDDEN;

use crate::{
    case::Case,
    redact::{redacted, redacted_json},
};

/// The cases of one line share its words, so each loses the values of all.
pub(super) fn hide_in_names(cases: &mut [Case]) {
    let place = |case: &Case| (case.source.file.clone(), case.source.line);
    let mut by_line = HashMap::<(String, usize), BTreeSet<String>>::new();
    for case in cases.iter() {
        let found = by_line.entry(place(case)).or_default();
        for change in case.effects.changes.iter().filter(|change| change.action.writes_value()) {
            change.value.iter().for_each(|value| find_hidden(value, &shown(&change.path, value), found));
        }
        if let Some(body) = &case.effects.body {
            find_hidden(&json!(body), &json!(redacted(body)), found);
        }
    }
    for case in cases {
        // Backwards, so that a value comes before any that is its beginning.
        for value in by_line[&place(case)].iter().rev() {
            case.name = without(&case.name, value);
        }
    }
}

/// A value as reports show it. It is put under its path, since a key can say that a value is private.
pub(super) fn shown(path: &str, value: &Value) -> Value {
    let mut object = redacted_json(json!({ path: value }));
    object.as_object_mut().and_then(|own| own.values_mut().next().map(std::mem::take)).unwrap_or_default()
}

/// Adds the texts and numbers that are not shown as they were written.
fn find_hidden(written: &Value, shown: &Value, found: &mut BTreeSet<String>) {
    match written {
        _ if written == shown => {}
        Value::Array(items) => items.iter().enumerate().for_each(|(at, item)| find_hidden(item, &shown[at], found)),
        Value::Object(map) => map.iter().for_each(|(key, item)| find_hidden(item, &shown[key], found)),
        Value::String(text) => match [written, shown].map(|own| serde_json::from_str::<Value>(own.as_str()?).ok()) {
            [Some(written), Some(shown)] => find_hidden(&written, &shown, found),
            _ => {
                let json = written.to_string();
                found.extend([text.clone(), json[1..json.len() - 1].to_owned()]);
            }
        },
        Value::Number(number) => found.extend([number.to_string()]),
        Value::Null | Value::Bool(_) => {}
    }
}

/// A short value is left where it is only a part of a word.
fn without(name: &str, value: &str) -> String {
    let is_word = |c: char| c.is_ascii_alphanumeric();
    let (mut kept, mut from) = (String::new(), 0);
    for (at, _) in name.match_indices(value).filter(|_| !value.trim().is_empty()) {
        let end = at + value.len();
        if !name[..at].ends_with(is_word) && !name[end..].starts_with(is_word) {
            kept.extend([&name[from..at], HIDDEN]);
            from = end;
        }
    }
    kept + &name[from..]
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::extract::{Options, from_bytes};

    fn names(line: &str) -> String {
        let mut cases = from_bytes("a.txt", line.as_bytes(), &Options::default()).unwrap().cases;
        hide_in_names(&mut cases);
        String::from_iter(cases.into_iter().map(|case| case.name))
    }

    #[test]
    fn a_name_loses_the_private_values_of_its_line_and_no_others() {
        for line in [
            r#"`password` is "hush1" or "hush2""#,
            r#"`login` = `{"password": "hush1"}`"#,
            r#"GET /a returns `{"password": "hush1"}`"#,
        ] {
            let names = names(line);
            assert!(names.contains(HIDDEN) && !names.contains("hush"), "{names}");
        }
        assert_eq!(names("`pin` is 4711"), "`pin` is ***REDACTED***");
        assert_eq!(names(r#"`title` is "hush1""#), r#"`title` is "hush1""#);
    }
}
