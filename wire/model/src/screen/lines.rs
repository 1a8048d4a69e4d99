//! The text of a screen as a reader meets it: element by element, and across neighbours on one row.
//! Ids, hints and labels that are not drawn are no part of it.

use super::{Element, Role, Tree, Visibility};
use crate::text::{fold, fold_case, has_words};

#[derive(Clone, Debug)]
pub struct Line {
    pub text: String,
    pub elements: Vec<usize>,
}

/// The lines made of the elements that `counts` lets through; any other drawn text breaks a row in two.
pub fn lines(tree: &Tree<'_>, counts: impl Fn(usize) -> bool) -> Vec<Line> {
    let (mut lines, mut row) = (Vec::new(), Vec::<(usize, &str)>::new());
    for index in tree.indices().filter(|&index| !tree.is_echo(index)) {
        let element = tree.get(index);
        let Some(text) = drawn_text(element).filter(|_| element.visibility != Visibility::Transparent) else {
            continue;
        };
        let counted = counts(index);
        let follows = |&(last, _): &(usize, &str)| {
            let before = tree.get(last);
            // In a wider gap, a reader of pixels may have missed a word such as "not".
            let is_unbroken = !(before.is_from_pixels() || element.is_from_pixels())
                || before.bounds.gap(element.bounds) <= f64::from(before.bounds.height.min(element.bounds.height));
            (element.continues && last + 1 == index)
                || (before.window == element.window && before.bounds.shares_row(element.bounds) && is_unbroken)
        };
        let continues = counted && row.last().is_some_and(follows);
        if !continues {
            lines.extend(join(tree, &std::mem::take(&mut row)));
        }
        if counted {
            lines.push(Line { text: text.to_owned(), elements: vec![index] });
            row.push((index, text));
        }
    }
    lines.extend(join(tree, &row));
    lines
}

/// The first line that has this text, in any case and by whole words, cut down to the part that has it.
/// `exact` wants a whole element, row or line of an element.
pub fn search(lines: &[Line], text: &str, exact: bool) -> Option<Line> {
    let needle = fold_case(text);
    let has = |text: &str| if exact { fold_case(text) == needle } else { has_words(&fold_case(text), &needle) };
    lines.iter().find_map(|line| {
        let parts = line.text.lines().filter(|_| line.text.contains('\n'));
        let found = parts.chain([line.text.as_str()]).find(|part| has(part))?;
        Some(Line { text: fold(found), elements: line.elements.clone() })
    })
}

/// What the element draws: its text, or the content of a field or picker.
fn drawn_text(element: &Element) -> Option<&str> {
    let shows_value = matches!(element.role, Role::Picker | Role::PickerWheel)
        || (element.role.is_field() && element.role != Role::SecureTextField);
    // An older Android cannot tell a field's hint from its content, and gives the same words as both.
    let value = element.value.as_deref().filter(|_| shows_value && element.value != element.hint);
    [value, element.text.as_deref()].into_iter().flatten().find(|text| !text.trim().is_empty())
}

/// A row with spaces between its parts, and also without them where plain texts touch, as `$` and `29` may.
/// Cells and buttons touch too, but the text inside them does not.
fn join(tree: &Tree<'_>, row: &[(usize, &str)]) -> Vec<Line> {
    let [(_, first), _, ..] = row else { return Vec::new() };
    let (mut spaced, mut tight) = ((*first).to_owned(), (*first).to_owned());
    for (&(before, _), &(index, text)) in row.iter().zip(&row[1..]) {
        let (before, part) = (tree.get(before), tree.get(index));
        let is_plain = before.role == Role::Text && part.role == Role::Text;
        let touches = part.continues || (is_plain && before.bounds.gap(part.bounds) <= 1.0);
        spaced.extend([" ", text]);
        tight.extend([if touches { "" } else { " " }, text]);
    }
    let elements: Vec<usize> = row.iter().map(|&(index, _)| index).collect();
    let tight = (tight != spaced).then_some(tight);
    std::iter::once(spaced).chain(tight).map(|text| Line { text, elements: elements.clone() }).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn content_that_may_be_only_the_hint_is_not_drawn_text() {
        let mut field = Element::new(Role::TextField, Default::default());
        field.value = Some("Truro".to_owned());
        assert_eq!(drawn_text(&field), Some("Truro"));
        field.hint = field.value.clone();
        assert_eq!(drawn_text(&field), None);
    }
}
