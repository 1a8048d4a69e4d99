//! The text of a screen as a reader meets it: element by element, and across neighbours on one row.
//! Ids, hints and labels that are not drawn are no part of it.

use std::ops::Range;

use super::{Element, Role, Tree, Visibility};
use crate::text::{fold, fold_case, has_words, may_have_words};

#[derive(Clone, Debug)]
pub struct Line {
    pub text: String,
    pub elements: Vec<usize>,
    /// The boxes of a row. It is empty for a single element.
    boxes: Vec<TextBox>,
}

/// One element of a row, or several that are parts of one text or inline markup of one sentence.
#[derive(Clone, Debug)]
struct TextBox {
    /// In the line's text, and among its elements.
    text: Range<usize>,
    elements: Range<usize>,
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
            ((element.continues || element.inline) && last + 1 == index)
                || (before.window == element.window && before.bounds.shares_row(element.bounds) && is_unbroken)
        };
        let continues = counted && row.last().is_some_and(follows);
        if !continues {
            lines.extend(join(tree, &std::mem::take(&mut row)));
        }
        if counted {
            lines.push(Line { text: text.to_owned(), elements: vec![index], boxes: Vec::new() });
            row.push((index, text));
        }
    }
    lines.extend(join(tree, &row));
    lines
}

/// The first line that has this text, in any case and by whole words, cut down to the part that has it. A match that
/// runs over several boxes takes each whole. `exact` wants a whole element, row or line of an element.
pub fn search(lines: &[Line], text: &str, exact: bool) -> Option<Line> {
    if !exact {
        return lines.iter().find_map(|line| line.with_words(text, has_words));
    }
    let needle = fold_case(text);
    lines.iter().find_map(|line| line.part(|part| fold_case(part) == needle))
}

/// [`search`] for a text that should be absent, which a line is taken to have if it does on any reading: of a number
/// that reads both ways, or of a row whose boxes it takes only in part.
pub fn search_any_reading(lines: &[Line], text: &str) -> Option<Line> {
    let in_part = || lines.iter().find_map(|line| line.part(|part| may_have_words(part, text)));
    lines.iter().find_map(|line| line.with_words(text, may_have_words)).or_else(in_part)
}

impl Line {
    /// The first of its own lines that fits, else all of it if that does.
    fn part(&self, fits: impl Fn(&str) -> bool) -> Option<Self> {
        let parts = self.text.lines().filter(|_| self.text.contains('\n'));
        let found = parts.chain([self.text.as_str()]).find(|part| fits(part))?;
        Some(Self { text: fold(found), elements: self.elements.clone(), boxes: Vec::new() })
    }

    fn with_words(&self, needle: &str, has: fn(&str, &str) -> bool) -> Option<Self> {
        if self.boxes.is_empty() {
            return self.part(|part| has(part, needle));
        }
        if !has(&self.text, needle) {
            return None;
        }
        // Boxes are taken whole if they have no letter or digit but the needle's.
        let letters = |text: &str| fold_case(text).chars().filter(|c| c.is_alphanumeric()).count();
        let counts: Vec<usize> = self.boxes.iter().map(|own| letters(&self.text[own.text.clone()])).collect();
        let wanted = letters(needle);
        for (start, first) in self.boxes.iter().enumerate() {
            let mut count = 0;
            for (end, last) in self.boxes.iter().enumerate().skip(start).take(needle.chars().count()) {
                count += counts[end];
                let text = &self.text[first.text.start..last.text.end];
                if (end == start || count == wanted) && has(text, needle) {
                    let elements = self.elements[first.elements.start..last.elements.end].to_vec();
                    return Some(Self { text: fold(text), elements, boxes: Vec::new() });
                }
                if count > wanted {
                    break;
                }
            }
        }
        None
    }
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
    if row.len() < 2 {
        return Vec::new();
    }
    let joined = |is_tight: bool| {
        let mut line = Line { text: String::new(), elements: Vec::new(), boxes: Vec::new() };
        for (place, &(index, text)) in row.iter().enumerate() {
            let part = tree.get(index);
            if let Some(before) = line.elements.last().map(|&before| tree.get(before)) {
                let is_plain = before.role == Role::Text && part.role == Role::Text;
                let touches = part.continues || (is_plain && before.bounds.gap(part.bounds) <= 1.0);
                line.text += if is_tight && touches { "" } else { " " };
            }
            let mut own = TextBox { text: line.text.len()..line.text.len() + text.len(), elements: place..place + 1 };
            if let Some(begun) = line.boxes.pop_if(|_| part.continues || part.inline) {
                (own.text.start, own.elements.start) = (begun.text.start, begun.elements.start);
            }
            line.text += text;
            line.elements.push(index);
            line.boxes.push(own);
        }
        line
    };
    let (spaced, tight) = (joined(false), joined(true));
    if tight.text == spaced.text { vec![spaced] } else { vec![spaced, tight] }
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
