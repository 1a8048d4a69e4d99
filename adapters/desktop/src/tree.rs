//! Windows and their accessibility trees, laid out as one screen. It knows nothing of where they were read.

use std::collections::HashMap;

use tapproof_driver::gaps;
use tapproof_screen::{
    Element, Read, Role, Screen, Visibility, cover,
    doubt::{Doubt, DoubtKind},
};
use tapproof_types::geometry::{Rect, Size};

/// An element and what is inside it. The element's links and window are not set yet.
#[derive(Clone, Debug)]
pub(crate) struct Node {
    pub element: Element,
    pub children: Vec<Node>,
    /// The key of the control that this is the label of.
    pub labels: Option<String>,
    /// A window that keeps input from the app's others.
    pub is_modal: bool,
    /// It is in its owner's tree, and was moved to the pop-up window that draws it.
    pub is_tooltip: bool,
    /// It draws for itself.
    pub is_canvas: bool,
}

impl Node {
    pub(crate) fn new(element: Element, children: Vec<Self>) -> Self {
        Self { element, children, labels: None, is_modal: false, is_tooltip: false, is_canvas: false }
    }

    /// Whether there is a list or a table inside it.
    pub(crate) fn holds_rows(&self) -> bool {
        self.children.iter().any(|child| matches!(child.element.role, Role::List | Role::Table) || child.holds_rows())
    }

    /// A window of which only the place is known.
    pub(crate) fn blank(bounds: Rect) -> Self {
        Self::new(Element::new(Role::Window, bounds), Vec::new())
    }

    /// Whether it holds what a pop-up window shows: an open menu, or a tooltip, which is centred in its window.
    pub(crate) fn describes(&self, area: Rect) -> bool {
        let is_open_menu = self.element.role == Role::Menu && !self.children.is_empty();
        let bounds = self.element.bounds;
        (is_open_menu && !bounds.intersect(area).is_empty())
            || (self.is_tooltip && bounds.centre().distance(area.centre()) < 2.0 && bounds.area() <= area.area())
            || self.children.iter().any(|child| child.describes(area))
    }

    /// A container that says nothing, and does not hold several things together.
    fn is_padding(&self) -> bool {
        let Element { role, identifier, scroll, .. } = &self.element;
        matches!(role, Role::Group | Role::Text | Role::Image)
            && self.element.name().is_none()
            && !self.is_canvas
            && !self.element.busy
            && identifier.is_none()
            && scroll.is_none()
            && self.children.len() < 2
    }

    /// What stands for this node once the padding is gone. Open menus, which toolkits hang under whatever opened them,
    /// go to `menus`, outer ones first.
    fn pruned(mut self, menus: &mut Vec<Self>) -> Option<Self> {
        let place = menus.len();
        self.children = self.children.into_iter().filter_map(|child| child.pruned(menus)).collect();
        if self.element.role == Role::Menu {
            // A drop-down's menu may be reached both from the drop-down and from its own window.
            let is_known = self.element.key.is_some() && menus.iter().any(|menu| menu.element.key == self.element.key);
            if !self.children.is_empty() && !is_known {
                menus.insert(place, self);
            }
            return None;
        }
        if self.is_padding() { self.children.pop() } else { Some(self) }
    }
}

/// `windows` come lowest first. Tooltips go away before the pointer, so they cover nothing.
pub(crate) fn screen(size: Size, windows: Vec<Node>, tooltips: Vec<Node>) -> Screen {
    let (mut layers, mut menus) = (Vec::new(), Vec::new());
    for mut window in windows {
        window.children = window.children.into_iter().filter_map(|child| child.pruned(&mut menus)).collect();
        layers.push(window);
    }
    layers.append(&mut menus);
    let modal = layers.iter().rposition(|layer| layer.is_modal).unwrap_or(0);

    let mut flat = Flat::default();
    for (window, layer) in layers.into_iter().enumerate() {
        flat.add(layer, None, window.try_into().unwrap_or(u16::MAX), window < modal);
    }
    let Flat { mut elements, labels, canvases } = flat;
    let places: HashMap<String, usize> =
        elements.iter().enumerate().filter_map(|(index, element)| Some((element.key.clone()?, index))).collect();
    for (label, control) in labels {
        elements[label].label_for = places.get(&control).copied().filter(|&control| elements[control].is_control());
    }
    let mut screen = Screen { read: Read::Available, size, elements, ..Screen::default() }.sanitized();
    cover::mark(&mut screen);
    gaps::note_canvases(&mut screen, canvases);

    let top = screen.elements.last().map_or(0, |element| element.window.saturating_add(1));
    let mut flat = Flat { elements: screen.elements, ..Flat::default() };
    for tooltip in tooltips.into_iter().filter_map(|tooltip| tooltip.pruned(&mut Vec::new())) {
        flat.add(tooltip, None, top, true);
    }
    screen.elements = flat.elements;
    for index in 0..screen.elements.len() {
        if is_partly_shown(&screen, index) {
            let message = "a text is longer than its view, and which part of it shows is not known";
            screen.doubts.push(Doubt::new(DoubtKind::UnknownVisibility, message).at(screen.clipped_bounds(index)));
        }
    }
    screen
}

#[derive(Default)]
struct Flat {
    elements: Vec<Element>,
    labels: Vec<(usize, String)>,
    canvases: Vec<usize>,
}

impl Flat {
    fn add(&mut self, node: Node, parent: Option<usize>, window: u16, shielded: bool) {
        let place = self.elements.len();
        self.elements.push(Element { parent, window, shielded, ..node.element });
        self.labels.extend(node.labels.map(|control| (place, control)));
        self.canvases.extend(node.is_canvas.then_some(place));
        for child in node.children {
            self.add(child, Some(place), window, shielded);
        }
    }
}

/// A text in a pane that scrolls, unless it has been parted where the pane's top and bottom cut it.
fn is_partly_shown(screen: &Screen, index: usize) -> bool {
    let element = &screen.elements[index];
    let is_parted = screen.elements[index..].iter().take(2).any(|part| part.continues);
    let scroll = element.parent.and_then(|parent| screen.elements[parent].scroll).unwrap_or_default();
    matches!(element.role, Role::TextView | Role::Text)
        && element.visibility == Visibility::Visible
        && element.value.iter().chain(&element.text).any(|text| !text.is_empty())
        && ([scroll.left, scroll.right].contains(&Some(true))
            || (!is_parted && [scroll.up, scroll.down].contains(&Some(true))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pop_up_is_described_only_by_an_open_menu_or_by_a_tooltip_centred_in_it() {
        let node = |role: Role, bounds: Rect, children: Vec<Node>| Node::new(Element::new(role, bounds), children);
        let popup = Rect::new(100, 100, 80, 40);
        let describes = |child: Node| node(Role::Window, Rect::new(0, 0, 800, 600), vec![child]).describes(popup);
        let (near, far) = (Rect::new(100, 100, 80, 20), Rect::new(300, 100, 80, 20));
        let menu = |bounds: Rect| node(Role::Menu, bounds, vec![node(Role::MenuItem, bounds, Vec::new())]);
        assert!(describes(menu(near)));
        assert!(!describes(menu(far)));
        assert!(!describes(node(Role::Menu, near, Vec::new())));
        let (centred, tooltip) = (Rect::new(110, 110, 60, 20), |bounds: Rect| Node {
            is_tooltip: true,
            ..node(Role::Group, bounds, Vec::new())
        });
        assert!(describes(tooltip(centred)));
        assert!(!describes(node(Role::Text, centred, Vec::new())), "it lies under the pop-up");
        assert!(!describes(tooltip(far)));
        assert!(!describes(tooltip(Rect::new(40, 40, 200, 160))));
    }
}
