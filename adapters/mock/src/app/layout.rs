//! A page's elements while they are being laid out.

use tapproof_screen::{Element, Role, Visibility};
use tapproof_types::geometry::Rect;

#[derive(Default)]
pub(crate) struct Layout {
    elements: Vec<Element>,
    /// The parent and the window of what is added next.
    pub(super) parent: Option<usize>,
    window: u16,
}

impl Layout {
    /// Empty text is none.
    pub(crate) fn add(&mut self, role: Role, id: &str, text: impl Into<String>, bounds: Rect) -> &mut Element {
        self.elements.push_mut(Element {
            parent: self.parent,
            window: self.window,
            identifier: Some(id.to_owned()),
            text: Some(text.into()).filter(|text| !text.is_empty()),
            clickable: role.is_control(),
            ..Element::new(role, bounds)
        })
    }

    /// Adds an element that holds whatever is added next.
    pub(super) fn open(&mut self, role: Role, id: &str, bounds: Rect) -> &mut Element {
        self.add(role, id, "", bounds);
        let index = self.elements.len() - 1;
        self.parent = Some(index);
        &mut self.elements[index]
    }

    /// Opens a window over everything so far. It takes all touches within `reach`.
    pub(super) fn overlay(&mut self, id: &str, reach: Rect) {
        for element in self.elements.iter_mut().filter(|element| reach.contains(element.bounds.centre())) {
            element.visibility = Visibility::Covered;
        }
        (self.parent, self.window) = (None, self.window + 1);
        self.open(Role::Window, id, reach);
    }

    pub(super) fn button(&mut self, id: &str, text: &str, y: i32) {
        self.add(Role::Button, id, text, wide(y, 64));
    }

    pub(super) fn line(&mut self, id: &str, text: impl Into<String>, y: i32) {
        self.add(Role::Text, id, text, wide(y, 40));
    }

    pub(crate) fn finish(self) -> Vec<Element> {
        self.elements
    }
}

/// From one margin to the other.
pub(super) const fn wide(y: i32, height: i32) -> Rect {
    Rect::new(40, y, 310, height)
}
