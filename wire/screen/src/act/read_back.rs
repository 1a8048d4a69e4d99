//! Whether typed text arrived, and nothing else with it. [`holds_typed`] says what a field may make of it.

use unicode_segmentation::UnicodeSegmentation;

use super::exact::{holds_typed, letters};
use crate::{
    Element, Role, Screen, Visibility,
    text::{fold_case, has_words, quote},
};

#[derive(Clone, Debug, PartialEq)]
pub enum ReadBack {
    Arrived,
    /// What the fields hold instead.
    Differs(String),
    /// The field is gone or empty because the app took the text, as it does a whole code or a line that ends in Enter.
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
    // The sections of a date have its separators between them, not in them.
    let sections = touched_fields(before, Some(field), after);
    let held = sections.iter().map(|&index| after.elements[index].value.as_deref().unwrap_or_default());
    let parts = Vec::from_iter(typed.split(|c: char| !c.is_alphanumeric()).filter(|part| !part.is_empty()));
    let unpadded = |part: &str| fold_case(part.trim_start_matches('0'));
    if parts.len() > 1 && !is_hidden && held.take(parts.len()).map(unpadded).eq(parts.into_iter().map(unpadded)) {
        return ReadBack::Arrived;
    }
    // An editor takes keys in a field that nobody sees, and draws the text itself.
    if new.is_empty() && after.elements[now].visibility != Visibility::Visible && is_echoed(typed, before, after) {
        return ReadBack::Taken;
    }
    // A field of tags hands its text on at a comma or a space.
    if new.is_empty() && typed.ends_with(|c: char| !c.is_alphanumeric()) && is_echoed(typed, before, after) {
        return ReadBack::Taken;
    }
    ReadBack::Differs(if is_hidden { format!("{} hidden characters", new.chars().count()) } else { quote(&new) })
}

/// [`read_back`] on a still later screen, for text that had arrived. A field may be rewritten or emptied meanwhile.
pub fn read_again(typed: &str, before: &Screen, field: usize, after: &Screen) -> ReadBack {
    let now = same_field(&before.elements[field], after);
    match now.and_then(|now| after.elements[now].value.as_deref()) {
        None => ReadBack::Arrived,
        Some("") if typed.trim().is_empty() || typed.ends_with(['\n', '\r']) || is_echoed(typed, before, after) => {
            ReadBack::Arrived
        }
        Some("") => ReadBack::Unreadable("the field was emptied afterwards, and the screen does not show the text"),
        Some(_) => read_back(typed, before, field, after),
    }
}

/// The screen has come to show the text, with or without the mark that ended it.
fn is_echoed(typed: &str, before: &Screen, after: &Screen) -> bool {
    let words = typed.trim_end_matches(|c: char| c.is_whitespace() || matches!(c, ',' | ';'));
    shows(after, words) && !shows(before, words)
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
    // A few digits are as likely an amount or a year, unless the field says what it is for.
    let names = [&field.label, &field.hint, &field.caption, &field.identifier];
    let names_a_code =
        |name: &String| ["code", "pin", "otp"].iter().any(|word| has_words(&name.replace('_', " "), word));
    let is_for_code = field.role == Role::SecureTextField || names.into_iter().flatten().any(names_a_code);
    let may_be_amount = !is_for_code && typed.chars().all(|c| c.is_ascii_digit());
    let is_code = typed.chars().count() >= if may_be_amount { SHORTEST_BARE_CODE } else { SHORTEST_CODE }
        && typed.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | ' '))
        && (!typed.contains(char::is_lowercase) || (typed.contains(char::is_numeric) && !typed.contains(' ')));
    let is_box = |other: &&Element| other.role.is_field() && other.bounds.shares_row(field.bounds);
    let fills_boxes = before.elements.iter().filter(is_box).count() == typed.chars().count();
    if is_code || fills_boxes || is_echoed(typed, before, after) || typed.ends_with(['\n', '\r', '\t']) {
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
const SHORTEST_BARE_CODE: usize = 6;
