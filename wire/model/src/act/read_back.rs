//! Whether typed text arrived. What a field adds, and changes of case or spacing, are fine; a lost character is not.

use unicode_segmentation::UnicodeSegmentation;

use crate::{
    screen::{Element, Role, Screen},
    text::fold_case,
};

#[derive(Clone, Debug, PartialEq)]
pub enum ReadBack {
    Arrived,
    /// What the fields hold instead.
    Lost(String),
    /// Nobody can tell, for this reason.
    Unreadable(&'static str),
}

/// Compares the screen from just before typing into `field` with a later one.
pub fn read_back(typed: &str, before: &Screen, field: usize, after: &Screen) -> ReadBack {
    let Some(now) = same_field(&before.elements[field], after) else {
        return ReadBack::Unreadable("the field was gone afterwards");
    };
    let (mut old, mut new, mut added) = (String::new(), String::new(), String::new());
    let touched = touched_fields(before, Some(field), after);
    for &index in touched.iter().filter(|&&index| index >= now) {
        let element = &after.elements[index];
        let Some(value) = &element.value else { return ReadBack::Unreadable("the field does not show its content") };
        let earlier = earlier_value(before, element).unwrap_or_default();
        added += without_prefix(&squeeze(value), &squeeze(earlier));
        old += earlier;
        new += value;
    }
    if after.elements[now].role == Role::SecureTextField {
        let (had, has, wanted) = (old.chars().count(), new.chars().count(), typed.graphemes(true).count());
        let arrived = has >= had + wanted || (has != had && has == wanted);
        return if arrived { ReadBack::Arrived } else { ReadBack::Lost(format!("{has} hidden characters")) };
    }
    let wanted = squeeze(typed);
    let mut rest = added.chars();
    // A field that selects its content on focus has it replaced, not added to.
    let replaced = new != old && squeeze(&new) == wanted;
    if replaced || wanted.chars().all(|c| rest.any(|arrived| arrived == c)) {
        ReadBack::Arrived
    } else {
        ReadBack::Lost(crate::text::quote(&new))
    }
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

fn squeeze(text: &str) -> String {
    fold_case(text).replace(' ', "")
}

/// What follows the start that `text` shares with `earlier`.
fn without_prefix<'t>(text: &'t str, earlier: &str) -> &'t str {
    let shared: usize = text.chars().zip(earlier.chars()).take_while(|(a, b)| a == b).map(|(a, _)| a.len_utf8()).sum();
    &text[shared..]
}
