//! What a rule makes of a body. Each change is one pass over its text, with the edits [spliced](crate::splice) in as
//! their places are met.

use std::{
    collections::HashSet,
    ops::ControlFlow::{Break, Continue},
};

use bytes::Bytes;
use serde_json::{Map, Value, json};
use tapproof_plan::{
    Change, ChangeAction,
    traffic::{
        FieldChange, FieldPath, Found, Part, Reason,
        json::{Json, Kind, Member},
        query::{Place, Scope, TooDeep},
        redact::field_value,
        spell,
    },
};

use crate::{lease::Rule, splice::Splice};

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

/// `original` is the server's body, decoded: `None` if it is a stream, an error if it could not be read.
/// A change that would leave it longer than one and a half times `most` bytes is not made.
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
        let (records, changed) =
            apply(text.trim_start_matches('\u{feff}'), index, change, path, most.saturating_add(most / 2));
        outcome.changes.extend(records);
        if let Some(changed) = changed {
            (outcome.content, outcome.is_new) = (Some(changed.into()), true);
        }
    }
    // Changes may undo each other, or alter only a key that a later one of the same name overrides.
    let is_undone = || original.as_ref().zip(outcome.content.as_ref()).is_some_and(|(old, new)| same_text(old, new));
    if outcome.changes.iter().any(|record| record.applied) && is_undone() {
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
    let nowhere = |reason| record(index, change, change.path.clone(), Some(reason));
    let Some(document) = Json::parse(text) else { return (vec![nowhere(Reason::NonJsonResponse)], None) };
    let (found, scope) = match change.action.creates() {
        true => (Ok(Found::Exactly(path.query().clone())), Scope::OutermostOrMissing),
        false => (path.resolve(document), Scope::Outermost),
    };
    let (query, how) = match found {
        Ok(Found::Exactly(query)) => (query, None),
        Ok(Found::BySuffix(query)) => (query, Some(Reason::ResolvedByUniqueSuffix)),
        Ok(Found::Ambiguous(places)) => {
            let candidates = places.iter().map(|place| spell(place)).collect();
            return (vec![FieldChange { candidates, ..nowhere(Reason::AmbiguousSuffix) }], None);
        }
        Err(TooDeep) => return (vec![nowhere(Reason::TooDeep)], None),
    };
    let new = written(change);
    let mut pass =
        Pass { index, change, how, splice: Splice::new(text), records: Vec::new(), altered: 0, unaltered: 0 };
    let searched = query.search(document, scope, |place| {
        pass.visit(&place, &new);
        if pass.splice.length() > most { Break(()) } else { Continue(()) }
    });
    let Pass { splice, mut records, altered, .. } = pass;
    match (searched, records.last_mut()) {
        (Err(TooDeep), _) => (vec![nowhere(Reason::TooDeep)], None),
        _ if splice.length() > most => (vec![nowhere(Reason::TooLarge)], None),
        (Ok(()), None) => (vec![nowhere(Reason::PathNotFound)], None),
        (Ok(()), Some(last)) => {
            last.more = altered.saturating_sub(MOST_LISTED);
            (records, (altered > 0).then(|| splice.finish()))
        }
    }
}

/// One change on its way through a body.
struct Pass<'a, 't> {
    index: usize,
    change: &'a Change,
    /// The reason that an applied record has.
    how: Option<Reason>,
    splice: Splice<'t>,
    records: Vec<FieldChange>,
    altered: usize,
    unaltered: usize,
}

/// The way to a field: through members that are there, then through further keys.
#[derive(Clone, Copy)]
struct Route<'a, 't> {
    trail: &'a [Member<'t>],
    keys: &'a [&'a str],
}

/// JSON that is to be written.
struct New {
    json: String,
    fingerprint: Option<u64>,
}

impl<'t> Pass<'_, 't> {
    fn visit(&mut self, place: &Place<'_, 't>, new: &New) {
        let (way, old, Change { action, value, .. }) =
            (Route { trail: place.trail, keys: place.missing }, place.value, self.change);
        if !place.missing.is_empty() {
            self.splice.add(old, old.length(), place.missing, &new.json);
            return self.note(way, None, Ok(Some(&new.json)));
        }
        match (action, value) {
            (ChangeAction::Missing, _) => {
                match place.trail.last() {
                    Some(member) => self.splice.remove(member),
                    None => self.splice.replace(old, ""),
                }
                self.note(way, Some(old), Ok(None));
            }
            (ChangeAction::Merge | ChangeAction::MergeMissing, Some(Value::Object(keys)))
                if old.kind() == Kind::Object =>
            {
                self.merge(way, old, keys);
            }
            (ChangeAction::Merge, _) | (ChangeAction::MergeMissing, Some(Value::Object(_))) => {
                self.note(way, Some(old), Err(Reason::MergeRequiresObjects));
            }
            (ChangeAction::MergeMissing, _) => self.note(way, Some(old), Err(Reason::Unchanged)),
            (ChangeAction::WrongType, _) if old.kind() == Kind::String => self.write(way, old, &New::of(&json!(12345))),
            _ => self.write(way, old, new),
        }
    }

    fn write(&mut self, way: Route<'_, 't>, old: Json<'t>, new: &New) {
        if Some(old.fingerprint()) == new.fingerprint {
            return self.note(way, Some(old), Err(Reason::Unchanged));
        }
        self.splice.replace(old, &new.json);
        self.note(way, Some(old), Ok(Some(&new.json)));
    }

    fn merge(&mut self, way: Route<'_, 't>, object: Json<'t>, new: &Map<String, Value>) {
        if new.is_empty() {
            return self.note(way, Some(object), Err(Reason::Unchanged));
        }
        let mut met = HashSet::new();
        let length = object.members(|member| {
            let old = member.value;
            if let Some((key, value)) = member.name().and_then(|name| new.get_key_value(name.as_ref())) {
                met.insert(key);
                let way = Route { keys: &[way.keys, &[key.as_str()]].concat(), ..way };
                match value {
                    Value::Object(inner) if old.kind() == Kind::Object => self.merge(way, old, inner),
                    _ if self.change.action == ChangeAction::Merge => self.write(way, old, &New::of(value)),
                    _ => self.note(way, Some(old), Err(Reason::Unchanged)),
                }
            }
            old.length()
        });
        for (key, value) in new.iter().filter(|(key, _)| !met.contains(key)) {
            let json = value.to_string();
            self.splice.add(object, length, &[key], &json);
            self.note(Route { keys: &[way.keys, &[key.as_str()]].concat(), ..way }, None, Ok(Some(&json)));
        }
    }

    /// `after` is what is there now, or else why it is what was there before.
    fn note(&mut self, way: Route<'_, 't>, before: Option<Json<'t>>, after: Result<Option<&str>, Reason>) {
        let count = if after.is_ok() { &mut self.altered } else { &mut self.unaltered };
        *count += 1;
        if *count > MOST_LISTED {
            return;
        }
        let keys = way.keys.iter().map(|key| Part::Key((*key).to_owned()));
        let path = spell(&way.trail.iter().map(Member::part).chain(keys).collect::<Vec<_>>());
        let before = before.map(Json::text);
        self.records.push(FieldChange {
            applied: after.is_ok(),
            before: before.map(field_value),
            after: after.unwrap_or(before).map(field_value),
            ..record(self.index, self.change, path, after.err().or(self.how))
        });
    }
}

impl New {
    fn of(value: &Value) -> Self {
        Self::spelt(value.to_string())
    }

    fn spelt(json: String) -> Self {
        Self { fingerprint: Json::parse(&json).map(Json::fingerprint), json }
    }
}

/// What the change puts in a place, unless that depends on what is there.
fn written(change: &Change) -> New {
    let value = change.value.as_ref().unwrap_or(&Value::Null);
    New::of(&match change.action {
        ChangeAction::Set | ChangeAction::Upsert | ChangeAction::Merge | ChangeAction::MergeMissing => value.clone(),
        ChangeAction::Empty => json!(""),
        ChangeAction::EmptyArray => json!([]),
        ChangeAction::EmptyObject => json!({}),
        ChangeAction::LongText => LONG.repeat(value.as_u64().unwrap_or(500).min(Change::LONGEST_TEXT) as usize).into(),
        ChangeAction::Emoji => json!("😀🎉👩‍👩‍👧‍👦👍🏽"),
        ChangeAction::SpecialChar => json!(r##"<>&"'`\/%$#@!?*(){}[]|;:~^+=_-.,"##),
        ChangeAction::ImageUnreachable => json!("https://invalid.localhost/unreachable.png"),
        ChangeAction::Null | ChangeAction::Missing => Value::Null,
        ChangeAction::WrongType => json!("wrong type"),
        ChangeAction::HugeNumber => return New::spelt(HUGE.to_owned()),
    })
}

fn record(index: usize, change: &Change, path: String, reason: Option<Reason>) -> FieldChange {
    FieldChange {
        change: index,
        path,
        action: change.action,
        applied: false,
        before: None,
        after: None,
        reason,
        candidates: Vec::new(),
        more: 0,
    }
}

fn same_text(a: &[u8], b: &[u8]) -> bool {
    a == b || Json::of_body(a).zip(Json::of_body(b)).is_some_and(|(a, b)| a.fingerprint() == b.fingerprint())
}

const LONG: &str = "测";
/// Too large for 64 bits, and for a JavaScript number to hold exactly.
const HUGE: &str = "99999999999999999999";
/// How many of the places that one change altered are listed, and how many of those that it did not.
const MOST_LISTED: usize = 100;
