//! Which fields and effects of a condition make one case, and which are cases of their own.

use serde_json::Value;
use tapproof_plan::{Change, ChangeAction};
use tapproof_screen::text::quote;

use super::Unread;
use crate::{case::Effects, extract::vocabulary::Kind};

/// A field or an effect, and what joins it to the one before.
pub(super) struct Part {
    pub(super) joint: Joint,
    pub(super) item: Item,
}

pub(super) enum Item {
    Field {
        name: String,
        /// It is written as a field, rather than as any word.
        is_marked: bool,
        after_article: bool,
    },
    Change {
        action: ChangeAction,
        value: Option<Value>,
        /// Its words are about a response only if its field is marked.
        is_loose: bool,
    },
    /// Something done to the response as a whole.
    Whole(Effects),
}

/// Of two in one place (`, or`), the later in this list counts.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Joint {
    #[default]
    None,
    Comma,
    And,
    Or,
}

impl Joint {
    pub(super) fn of(kind: Kind) -> Self {
        match kind {
            Kind::And => Self::And,
            Kind::Or => Self::Or,
            Kind::Comma | Kind::Stop => Self::Comma,
            _ => Self::None,
        }
    }
}

/// `each` and `together` are whether the condition has such a word. `is_a_test` is whether anything but the
/// condition says that the line is about a response.
pub(super) fn combine(parts: &[Part], each: bool, together: bool, is_a_test: bool) -> Result<Vec<Effects>, Unread> {
    let mut runs = parts.chunk_by(|a, b| std::mem::discriminant(&a.item) == std::mem::discriminant(&b.item));
    let mut groups = Vec::new();
    while let Some(run) = runs.next() {
        let alternatives = match (&run[0].item, runs.clone().next().map(|next| (&next[0].item, next))) {
            (Item::Whole(_), _) => of_whole(run)?,
            (Item::Field { .. }, Some((Item::Change { .. }, changes))) => {
                check_fields(run, changes, true)?;
                of_fields(run, changes, each, together)?
            }
            (Item::Change { .. }, Some((Item::Field { .. }, fields))) => {
                check_fields(fields, run, is_a_test)?;
                of_fields(fields, run, each, together)?
            }
            (Item::Field { name, .. }, _) => {
                return Err(Unread::unclear(format!("nothing is done to {}", quote(name))));
            }
            (Item::Change { .. }, _) => return Err(Unread::NoField),
        };
        if !matches!(run[0].item, Item::Whole(_)) {
            runs.next();
        }
        groups.push((run[0].joint, alternatives));
    }
    let ors = groups.iter().skip(1).filter(|(joint, _)| *joint == Joint::Or).count();
    let alternatives = if ors == 0 && !each {
        groups.into_iter().try_fold(vec![Effects::default()], |all, (_, more)| merge(&all, &more))?
    } else if groups.iter().skip(1).all(|(joint, _)| each || matches!(joint, Joint::Or | Joint::Comma)) {
        groups.into_iter().flat_map(|(_, alternatives)| alternatives).collect()
    } else {
        return Err(Unread::unclear("it has both \"and\" and \"or\"; write one case a line"));
    };
    // A status of 200 is what the server says anyway.
    let plain = |effects: Effects| Effects { status: effects.status.filter(|&status| status != 200), ..effects };
    let alternatives: Vec<Effects> = alternatives.into_iter().map(plain).collect();
    if alternatives.iter().all(|effects| *effects == Effects::default()) {
        return Err(Unread::NoChange);
    }
    alternatives.iter().try_for_each(Effects::check).map_err(Unread::Unclear)?;
    Ok(alternatives)
}

/// Each of the first with each of the second.
pub(in crate::extract) fn merge(first: &[Effects], second: &[Effects]) -> Result<Vec<Effects>, Unread> {
    fn one<T: Clone + PartialEq>(a: &Option<T>, b: &Option<T>) -> Result<Option<T>, Unread> {
        match (a, b) {
            (Some(a), Some(b)) if a != b => Err(Unread::unclear("it gives one response two answers")),
            _ => Ok(a.clone().or_else(|| b.clone())),
        }
    }
    check_count(first.len() * second.len())?;
    let both = |(a, b): (&Effects, &Effects)| {
        let new = b.changes.iter().filter(|change| !a.changes.contains(change));
        Ok(Effects {
            changes: a.changes.iter().chain(new).cloned().collect(),
            status: one(&a.status, &b.status)?,
            body: one(&a.body, &b.body)?,
            delay_ms: one(&a.delay_ms, &b.delay_ms)?,
            drop: a.drop || b.drop,
        })
    };
    first.iter().flat_map(|a| second.iter().map(move |b| (a, b))).map(both).collect()
}

/// "500, 502 or a timeout" is three cases, and "500 after 3 s" one.
fn of_whole(run: &[Part]) -> Result<Vec<Effects>, Unread> {
    let mut alternatives = Vec::<Effects>::new();
    for Part { joint, item } in run {
        let Item::Whole(effects) = item else { continue };
        let last = alternatives.last().filter(|_| *joint != Joint::Or).map(std::slice::from_ref);
        let merged = last.and_then(|last| merge(last, std::slice::from_ref(effects)).ok());
        match merged.filter(|merged| *joint != Joint::Comma || merged[0].check().is_ok()) {
            Some(merged) => drop(alternatives.splice(alternatives.len() - 1.., merged)),
            None => alternatives.push(effects.clone()),
        }
    }
    Ok(alternatives)
}

/// A plain word is taken for a field only where the sentence could hardly be about anything else.
fn check_fields(fields: &[Part], changes: &[Part], is_likely: bool) -> Result<(), Unread> {
    let has_marked = fields.iter().any(|part| matches!(part.item, Item::Field { is_marked: true, .. }));
    for Part { item, .. } in fields {
        let Item::Field { name, is_marked: false, after_article } = item else { continue };
        let is_doubtful = |part: &Part| {
            matches!(&part.item, Item::Change { action, is_loose, .. }
                if *is_loose || (*after_article && matches!(action, ChangeAction::Empty | ChangeAction::Set)))
        };
        if !is_likely || has_marked || changes.iter().any(is_doubtful) {
            return Err(Unread::unclear(format!("if {} is a field, put it in backticks", quote(name))));
        }
    }
    Ok(())
}

/// Changes of one field are always alternatives. Fields are changed together if "and" joins them.
fn of_fields(fields: &[Part], changes: &[Part], each: bool, together: bool) -> Result<Vec<Effects>, Unread> {
    let has = |joint| fields.iter().skip(1).any(|part| part.joint == joint);
    if has(Joint::None) || (has(Joint::And) && has(Joint::Or)) {
        return Err(Unread::unclear("it is not clear which field is changed; write it as one path, in backticks"));
    }
    let mut actions = Vec::<(ChangeAction, Option<Value>)>::new();
    for (at, Part { joint, item }) in changes.iter().enumerate() {
        let Item::Change { action, value, .. } = item else { continue };
        match (actions.last_mut(), joint) {
            // "too long (200 characters)"
            (Some(last), Joint::None) if last.0 == *action && (last.1.is_none() || value.is_none()) => {
                last.1 = last.1.take().or(value.clone());
            }
            (_, Joint::None | Joint::And) if at > 0 && !each => {
                return Err(Unread::unclear("it does two things to one field; join them with \"or\" for two cases"));
            }
            _ => actions.push((*action, value.clone())),
        }
    }
    let names =
        fields.iter().filter_map(|part| if let Item::Field { name, .. } = &part.item { Some(name) } else { None });
    let names: Vec<&String> = names.collect();
    let at_once = if together || (has(Joint::And) && !each) { names.len() } else { 1 };
    check_count(names.len() / at_once * actions.len())?;
    let case = |names: &[&String], (action, value): &(ChangeAction, Option<Value>)| {
        let changes = names.iter().map(|name| Change { value: value.clone(), ..Change::new(*name, *action) });
        Effects { changes: changes.collect(), ..Effects::default() }
    };
    Ok(names.chunks(at_once).flat_map(|names| actions.iter().map(move |action| case(names, action))).collect())
}

fn check_count(count: usize) -> Result<(), Unread> {
    const MOST: usize = 200;
    if count > MOST { Err(Unread::unclear(format!("it would make more than {MOST} cases"))) } else { Ok(()) }
}
