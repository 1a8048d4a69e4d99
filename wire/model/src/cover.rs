//! What is covered, told from a tree alone, for platforms that have no hit test.
//!
//! A point is covered by the keyboard, by a higher window, or by a later clickable node or list that has named
//! content and is not the element's own control. Empty containers never cover: most trees are full of them.

use crate::{
    geometry::{Point, Rect},
    screen::{Element, Role, Screen, Visibility},
};

/// Marks each visible element that is covered, and gives a free point to each that is only partly so.
pub fn mark(screen: &mut Screen) {
    let covers = covers(screen);
    let mut marks = Vec::new();
    for (index, element) in screen.elements.iter().enumerate() {
        let area = screen.clipped_bounds(index);
        if element.visibility != Visibility::Visible {
            continue;
        }
        if area.is_empty() {
            marks.push((index, Visibility::OffScreen, None));
            continue;
        }
        let lies_over = |&&cover: &&usize| {
            let other = &screen.elements[cover];
            let is_later = other.window == element.window && cover > index && !screen.is_inside(cover, index);
            !other.bounds.intersect(area).is_empty()
                && (other.window > element.window || (is_later && !is_own_control(screen, index, cover)))
        };
        let over: Vec<Rect> = covers.iter().filter(lies_over).map(|&cover| screen.clipped_bounds(cover)).collect();
        let is_free = |point: &Point| !over.iter().chain(&screen.keyboard).any(|rect| rect.contains(*point));
        match SAMPLES.into_iter().map(|(across, down)| area.at(across, down)).find(is_free) {
            Some(point) if point == element.bounds.centre() => {}
            Some(point) => marks.push((index, Visibility::Visible, Some(point))),
            None => marks.push((index, Visibility::Covered, None)),
        }
    }
    for (index, visibility, touch) in marks {
        (screen.elements[index].visibility, screen.elements[index].touch) = (visibility, touch);
    }
}

/// The elements that can cover others.
fn covers(screen: &Screen) -> Vec<usize> {
    let elements = &screen.elements;
    let mut named: Vec<bool> = elements.iter().map(Element::is_content).collect();
    for index in (0..elements.len()).rev() {
        if let Some(parent) = elements[index].parent.filter(|&parent| parent < index) {
            named[parent] |= named[index];
        }
    }
    let can_cover = |&index: &usize| {
        let element = &elements[index];
        let is_list = element.scroll.is_some() || matches!(element.role, Role::List | Role::Table | Role::Collection);
        let is_window = element.window > 0 && element.parent.is_none();
        // A driver may leave out what a window holds, as Android's does with the system bars.
        let is_solid = named[index] || (is_window && element.role == Role::Window);
        is_solid && element.visibility == Visibility::Visible && (element.clickable || is_list || is_window)
    };
    (0..elements.len()).filter(can_cover).collect()
}

/// Some toolkits put a control after its caption, as a sibling that lies over it.
fn is_own_control(screen: &Screen, index: usize, cover: usize) -> bool {
    let (element, other) = (&screen.elements[index], &screen.elements[cover]);
    let is_caption = element.parent == other.parent && !element.is_control() && other.role.is_field();
    element.label_for == Some(cover) || is_caption || (other.name().is_some() && other.name() == element.name())
}

/// The centre first, then points well inside each edge.
const SAMPLES: [(f64, f64); 5] = [(0.5, 0.5), (0.5, 0.2), (0.5, 0.8), (0.2, 0.5), (0.8, 0.5)];
