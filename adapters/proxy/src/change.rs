//! What a rule makes of a body. Places are found in the parsed JSON, and the edits then [spliced](crate::splice)
//! into its text.

use bytes::Bytes;
use serde_json::{Value, json};
use tapproof_model::{
    plan::{Change, ChangeAction},
    traffic::{FieldChange, FieldPath, Found, Part, Reason, spell},
};

use crate::{
    lease::Rule,
    splice::{Edit, splice},
};

#[derive(Default)]
pub(crate) struct Outcome {
    /// What the device is to get, decoded, where that is known.
    pub content: Option<Bytes>,
    /// It is not what the server sent.
    pub is_new: bool,
    pub replaced: bool,
    pub changes: Vec<FieldChange>,
    /// Why changes could not be made.
    pub unreadable: Option<String>,
}

/// `original` is the server's body, decoded: nothing if it is a stream, an error if it could not be read.
/// A change that could leave it longer than `most` bytes is not made.
pub(crate) fn outcome(rule: &Rule, original: Result<Option<Bytes>, String>, most: usize) -> Outcome {
    let unreadable = original.as_ref().err().cloned();
    let original = original.ok().flatten();
    let Some((intercept, paths)) = &rule.effect else { return Outcome { content: original, ..Outcome::default() } };
    let given = intercept.body.as_ref().map(|body| body.as_str().map_or_else(|| body.to_string(), str::to_owned));
    let mut outcome = Outcome {
        replaced: given
            .as_ref()
            .is_some_and(|given| original.as_ref().is_none_or(|own| !same_text(own, given.as_bytes()))),
        unreadable: unreadable.filter(|_| given.is_none() && !paths.is_empty()),
        is_new: given.is_some(),
        content: given.map(Bytes::from).or(original.clone()),
        changes: Vec::new(),
    };
    for (index, (change, path)) in intercept.changes.iter().zip(paths).enumerate() {
        let text = outcome.content.as_deref().and_then(|bytes| str::from_utf8(bytes).ok()).unwrap_or_default();
        let (records, changed) = apply(text.trim_start_matches('\u{feff}'), index, change, path, most);
        outcome.changes.extend(records);
        if let Some(changed) = changed {
            (outcome.content, outcome.is_new) = (Some(changed.into()), true);
        }
    }
    // Changes may undo each other.
    let is_undone = || original.as_ref().zip(outcome.content.as_ref()).is_some_and(|(old, new)| same_text(old, new));
    if paths.len() + usize::from(intercept.body.is_some()) > 1 && is_undone() {
        outcome.replaced = false;
        for record in outcome.changes.iter_mut().filter(|record| record.applied) {
            (record.applied, record.reason) = (false, Some(Reason::Unchanged));
        }
    }
    outcome
}

/// The records of one change, and the new text if it altered anything.
fn apply(
    text: &str,
    index: usize,
    change: &Change,
    path: &FieldPath,
    most: usize,
) -> (Vec<FieldChange>, Option<String>) {
    let record = |path: String, reason| FieldChange {
        change: index,
        path,
        action: change.action,
        applied: false,
        before: None,
        after: None,
        reason,
        candidates: Vec::new(),
        more: 0,
    };
    let nowhere = |reason| record(change.path.clone(), Some(reason));
    let Ok(document) = serde_json::from_str::<Value>(text) else {
        return (vec![nowhere(Reason::NonJsonResponse)], None);
    };
    let found =
        if change.action.creates() { Found::Exactly(path.find_or_foresee(&document)) } else { path.find(&document) };
    let (mut places, how) = match found {
        Found::Exactly(places) => (places, None),
        Found::BySuffix(places) => (places, Some(Reason::ResolvedByUniqueSuffix)),
        Found::Ambiguous(places) => {
            let candidates = places.iter().map(|place| spell(place)).collect();
            return (vec![FieldChange { candidates, ..nowhere(Reason::AmbiguousSuffix) }], None);
        }
    };
    // A place inside another goes with that one.
    places.sort();
    places.dedup_by(|inner, outer| inner.starts_with(outer));
    places.retain(|place| can_hold(&document, place));
    let each = match change.action {
        ChangeAction::LongText => LONG.len() * length(change),
        _ => change.value.as_ref().map_or(0, |value| value.to_string().len()),
    };
    if each > 0 && text.len().saturating_add(each.saturating_mul(places.len())) > most {
        return (vec![nowhere(Reason::TooLarge)], None);
    }

    let mut writes = Vec::new();
    places.into_iter().for_each(|place| plan(change, at(&document, &place), place, &mut writes));
    let (mut records, mut edits, mut unaltered) = (Vec::new(), Vec::new(), 0);
    for (place, wanted) in writes {
        let before = at(&document, &place);
        let reason = match &wanted {
            Err(reason) => Some(*reason),
            Ok(after) => before.zip(after.as_ref()).is_some_and(|(a, b)| same(a, b)).then_some(Reason::Unchanged),
        };
        let after = wanted.unwrap_or_else(|_| before.cloned());
        if reason.map_or(edits.len(), |_| unaltered) < MOST_LISTED {
            let (applied, before, after) = (reason.is_none(), before.cloned(), after.clone());
            records.push(FieldChange { applied, before, after, ..record(spell(&place), reason.or(how)) });
        }
        match reason {
            Some(_) => unaltered += 1,
            None if change.action == ChangeAction::HugeNumber => {
                edits.push(Edit { place, text: Some(HUGE.to_owned()) })
            }
            None => edits.push(Edit { place, text: after.map(|after| after.to_string()) }),
        }
    }
    match records.last_mut() {
        Some(last) => last.more = edits.len().saturating_sub(MOST_LISTED),
        None => records.push(nowhere(Reason::PathNotFound)),
    }
    if edits.is_empty() {
        return (records, None);
    }
    match splice(text, edits) {
        Some(changed) => (records, Some(changed)),
        None => (vec![nowhere(Reason::NonJsonResponse)], None),
    }
}

/// A place, and what is to be there: a value, nothing, or whatever is there now, for this reason.
type Write = (Vec<Part>, Result<Option<Value>, Reason>);

fn plan(change: &Change, before: Option<&Value>, place: Vec<Part>, writes: &mut Vec<Write>) {
    let value = change.value.as_ref().unwrap_or(&Value::Null);
    let after = match change.action {
        ChangeAction::Missing => return writes.push((place, Ok(None))),
        ChangeAction::Merge | ChangeAction::MergeMissing => {
            let overwrites = change.action == ChangeAction::Merge;
            if before.is_some_and(|before| !(before.is_object() && value.is_object())) {
                let reason =
                    if overwrites || value.is_object() { Reason::MergeRequiresObjects } else { Reason::Unchanged };
                return writes.push((place, Err(reason)));
            }
            return merge(value, before, place, overwrites, writes);
        }
        ChangeAction::Set | ChangeAction::Upsert => value.clone(),
        ChangeAction::Empty => json!(""),
        ChangeAction::EmptyArray => json!([]),
        ChangeAction::EmptyObject => json!({}),
        ChangeAction::LongText => LONG.repeat(length(change)).into(),
        ChangeAction::Emoji => json!("😀🎉👩‍👩‍👧‍👦👍🏽"),
        ChangeAction::SpecialChar => json!(r##"<>&"'`\/%$#@!?*(){}[]|;:~^+=_-.,"##),
        ChangeAction::ImageUnreachable => json!("https://invalid.localhost/unreachable.png"),
        ChangeAction::Null => Value::Null,
        ChangeAction::WrongType if before.is_some_and(Value::is_string) => json!(12345),
        ChangeAction::WrongType => json!("wrong type"),
        ChangeAction::HugeNumber => serde_json::from_str(HUGE).unwrap_or_default(),
    };
    writes.push((place, Ok(Some(after))));
}

/// Of a `long_text`, in characters.
fn length(change: &Change) -> usize {
    change.value.as_ref().and_then(Value::as_u64).unwrap_or(500).min(Change::LONGEST_TEXT) as usize
}

fn merge(value: &Value, before: Option<&Value>, place: Vec<Part>, overwrites: bool, writes: &mut Vec<Write>) {
    match (value, before) {
        (Value::Object(new), Some(Value::Object(old))) if !new.is_empty() => {
            for (key, value) in new {
                merge(value, old.get(key), [&place[..], &[Part::Key(key.clone())]].concat(), overwrites, writes);
            }
        }
        (Value::Object(_), Some(Value::Object(_))) => writes.push((place, Err(Reason::Unchanged))),
        (_, Some(_)) if !overwrites => writes.push((place, Err(Reason::Unchanged))),
        _ => writes.push((place, Ok(Some(value.clone())))),
    }
}

fn at<'v>(document: &'v Value, place: &[Part]) -> Option<&'v Value> {
    place.iter().try_fold(document, |value, part| match part {
        Part::Key(key) => value.get(key),
        Part::Index(index) => value.get(index),
    })
}

/// The place is there, or all that it lacks is keys of an object.
fn can_hold(document: &Value, place: &[Part]) -> bool {
    let deepest = (0..=place.len()).rev().find_map(|depth| Some((depth, at(document, &place[..depth])?)));
    deepest.is_some_and(|(depth, value)| depth == place.len() || value.is_object())
}

/// An app cannot tell `1.0` from `1`.
fn same(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Number(a), Value::Number(b)) if a.is_f64() || b.is_f64() => a.as_f64() == b.as_f64(),
        (Value::Array(a), Value::Array(b)) => a.len() == b.len() && a.iter().zip(b).all(|(a, b)| same(a, b)),
        (Value::Object(a), Value::Object(b)) => {
            a.len() == b.len() && a.iter().all(|(key, a)| b.get(key).is_some_and(|b| same(a, b)))
        }
        _ => a == b,
    }
}

fn same_text(a: &[u8], b: &[u8]) -> bool {
    a == b || matches!((serde_json::from_slice(a), serde_json::from_slice(b)), (Ok(a), Ok(b)) if same(&a, &b))
}

const LONG: &str = "测";
/// Too large for 64 bits, and for a JavaScript number to hold exactly.
const HUGE: &str = "99999999999999999999";
/// Of the places that one change altered, and again of those that it did not.
const MOST_LISTED: usize = 100;
