//! The value that a `capture` step reads from an element. The node and the judge each work it out with this.

use crate::{Tree, selector::Pattern, text::fold};

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Uncaptured {
    #[error("is masked, so its text cannot be captured")]
    Masked,
    #[error("has no such text")]
    NoMatch,
}

/// `tree` is of the masked screen. With a `pattern`, the value is its first group, else its whole match.
pub fn value(tree: &Tree<'_>, index: usize, pattern: Option<&str>) -> Result<String, Uncaptured> {
    if std::iter::once(index).chain(tree.descendants(index)).any(|inner| tree.get(inner).masked) {
        return Err(Uncaptured::Masked);
    }
    let text = shown(tree, index);
    let part = |pattern| Pattern::compile(pattern).ok()?.capture(&text);
    let value = pattern.map_or(Some(text.as_str()), part);
    value.filter(|value| !value.is_empty()).map(str::to_owned).ok_or(Uncaptured::NoMatch)
}

/// What an element holds or shows.
pub fn shown(tree: &Tree<'_>, index: usize) -> String {
    let element = tree.get(index);
    let shown = element.value.as_deref().map_or_else(|| tree.content(index), fold);
    if shown.is_empty() && element.value.is_none() {
        element.label.as_deref().map(fold).unwrap_or_default()
    } else {
        shown
    }
}
