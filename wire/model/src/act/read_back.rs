//! Whether typed text arrived, and nothing else with it. [`holds_typed`] says what a field may make of it.

use unicode_segmentation::UnicodeSegmentation;

use super::exact::{holds_typed, letters};
use crate::{
    screen::{Element, Role, Screen, Visibility},
    text::{has_words, quote},
};

#[derive(Clone, Debug, PartialEq)]
pub enum ReadBack {
    Arrived,
    /// What the fields hold instead.
    Differs(String),
    /// The field is gone because the app took the text, as it does a whole code or a line that ends in Enter.
    Taken,
    /// Nobody can tell, for this reason, so the field may hold something else.
    Unreadable(&'static str),
}

/// Compares the screen from just before typing into `field` with a later one.
pub fn read_back(typed: &str, before: &Screen, field: usize, after: &Screen) -> ReadBack {
    let Some(now) = same_field(&before.elements[field], after) else {
        return without_field(typed, before, field, after);
    };
    let is_hidden = after.elements[now].role == Role::SecureTextField;
    let (mut old, mut new) = (String::new(), String::new());
    for index in touched_fields(before, Some(field), after) {
        let element = &after.elements[index];
        let Some(value) = &element.value else { return ReadBack::Unreadable("the field does not show its content") };
        old += if index == now { before.elements[field].value.as_deref() } else { earlier_value(before, element) }
            .unwrap_or_default();
        new += value;
        // The fields after this one are the app's own doing, as an address that it makes of a title is.
        if if is_hidden { has_length(typed, &old, &new) } else { holds_typed(typed, &old, &new) } {
            return ReadBack::Arrived;
        }
    }
    ReadBack::Differs(if is_hidden { format!("{} hidden characters", new.chars().count()) } else { quote(&new) })
}

/// A password shows one dot for each character, however its platform counts those.
fn has_length(typed: &str, old: &str, new: &str) -> bool {
    let (had, has) = (old.chars().count(), new.chars().count());
    let lengths = [typed.graphemes(true).count(), typed.chars().count(), typed.encode_utf16().count()];
    new != old && lengths.into_iter().any(|wanted| has == had + wanted || has == wanted)
}

/// The field has gone. It may have been drawn anew, or the app may have moved on, with all of the text or a part.
fn without_field(typed: &str, before: &Screen, field: usize, after: &Screen) -> ReadBack {
    let field = &before.elements[field];
    let old = field.value.as_deref().unwrap_or_default();
    let is_heir = |other: &&Element| {
        other.role.is_field()
            && same_field(other, before).is_none_or(|earlier| before.elements[earlier] == *field)
            && (other.focused || !other.bounds.intersect(field.bounds).is_empty())
    };
    for heir in after.elements.iter().filter(is_heir) {
        let new = heir.value.as_deref().unwrap_or_default();
        if holds_typed(typed, old, new) || (heir.role == Role::SecureTextField && has_length(typed, old, new)) {
            return ReadBack::Arrived;
        }
        let (held, wanted) = (letters(new), letters(typed));
        if !held.is_empty() && (wanted.starts_with(&held) || held.starts_with(&wanted)) {
            return ReadBack::Differs(quote(new));
        }
    }
    let is_code = typed.chars().count() >= SHORTEST_CODE
        && typed.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | ' '))
        && (!typed.contains(char::is_lowercase) || (typed.contains(char::is_numeric) && !typed.contains(' ')));
    let is_box = |other: &&Element| other.role.is_field() && other.bounds.shares_row(field.bounds);
    let fills_boxes = before.elements.iter().filter(is_box).count() == typed.chars().count();
    let is_echoed = shows(after, typed) && !shows(before, typed);
    if is_code || fills_boxes || is_echoed || typed.ends_with(['\n', '\r', '\t']) {
        ReadBack::Taken
    } else {
        ReadBack::Unreadable("the field was gone afterwards")
    }
}

/// Whether some text in view has these words.
pub fn shows(screen: &Screen, words: &str) -> bool {
    let in_view = screen.elements.iter().filter(|element| element.visibility == Visibility::Visible);
    in_view.filter_map(|element| element.text.as_deref()).any(|text| has_words(text, words))
}

/// The fields of `after` that typing reached: the one it began in, and the next ones for as long as each changed,
/// as the boxes of a code do.
pub fn touched_fields(before: &Screen, field: Option<usize>, after: &Screen) -> Vec<usize> {
    let changed = |index: &usize| {
        let element = &after.elements[*index];
        element.value.as_deref().unwrap_or_default() != earlier_value(before, element).unwrap_or_default()
    };
    let fields = (0..after.elements.len()).filter(|&index| after.elements[index].role.is_field());
    match field.and_then(|field| same_field(&before.elements[field], after)) {
        Some(first) => {
            std::iter::once(first).chain(fields.filter(|&index| index > first).take_while(changed)).collect()
        }
        None => fields.filter(changed).collect(),
    }
}

/// The field that has the focus.
pub fn focused_field(screen: &Screen) -> Option<usize> {
    screen.elements.iter().rposition(|element| element.focused && element.role.is_field())
}

/// Where a field of an earlier read is in this one.
pub fn same_field(field: &Element, screen: &Screen) -> Option<usize> {
    let only = |is_it: &dyn Fn(&Element) -> bool| {
        let mut found = screen.elements.iter().enumerate().filter(|(_, other)| other.role.is_field() && is_it(other));
        found.next().filter(|_| found.next().is_none()).map(|(index, _)| index)
    };
    let by_id = || only(&|other| field.identifier.is_some() && other.identifier == field.identifier);
    if field.key.is_some() {
        let is_redrawn = |other: &Element| {
            (field.hint.is_some() || field.label.is_some())
                && (other.role, &other.hint, &other.label, other.bounds)
                    == (field.role, &field.hint, &field.label, field.bounds)
        };
        return only(&|other| other.key == field.key).or_else(by_id).or_else(|| only(&is_redrawn));
    }
    // With no handle to go by, a field that the keyboard pushed up is still in the same column.
    let in_column = |other: &Element| {
        other.identifier == field.identifier
            && (other.bounds.x, other.bounds.width) == (field.bounds.x, field.bounds.width)
    };
    by_id()
        .or_else(|| only(&|other| in_column(other) && other.bounds.y == field.bounds.y))
        .or_else(|| only(&in_column))
        .or_else(|| only(&|other| in_column(other) && other.focused && field.focused))
}

fn earlier_value<'s>(before: &'s Screen, field: &Element) -> Option<&'s str> {
    before.elements[same_field(field, before)?].value.as_deref()
}

const SHORTEST_CODE: usize = 4;
