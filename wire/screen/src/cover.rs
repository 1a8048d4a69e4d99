//! What is covered, told from a tree alone, for platforms that have no hit test.
//!
//! A point is covered by the keyboard, by a higher window, by a later dialog or sheet, or by a later clickable node or
//! list that has named content and is not the element's own control. Other empty containers never cover: most trees
//! are full of them.
//!
//! Each element is tried at five points. The covers are taken from the top down, and each settles the points that lie
//! in it, so no element is ever compared with every other.

mod points;

use std::{cmp::Reverse, ops::Range};

use tapproof_types::geometry::Rect;

use self::points::Points;
use crate::{Role, Screen, Visibility};

/// Marks each visible element that is covered, and gives a free point to each that is only partly so.
pub fn mark(screen: &mut Screen) {
    let (areas, spans, elements) = (clipped_areas(screen), spans(screen), &screen.elements);
    let is_visible = |&index: &usize| elements[index].visibility == Visibility::Visible;
    let point = |index: usize, sample: usize| areas[index].at(SAMPLES[sample].0, SAMPLES[sample].1);
    let samples = |index: usize| (0..SAMPLES.len()).map(move |sample| (point(index, sample), (index, sample)));
    let mut open = Points::new((0..elements.len()).filter(is_visible).flat_map(samples).collect());

    let height = |index: usize| (elements[index].window, index);
    let mut covers = covers(screen);
    covers.sort_unstable_by_key(|&cover| Reverse(height(cover)));
    let mut is_covered = vec![[false; SAMPLES.len()]; elements.len()];
    let mut own_controls = vec![[0; SAMPLES.len()]; elements.len()];
    for cover in covers {
        open.remove_within(areas[cover], &mut |(index, sample)| {
            // All the covers that are left lie lower still.
            if height(cover) <= height(index) {
                return true;
            }
            if elements[cover].window == elements[index].window {
                if spans[index].contains(&spans[cover].start) {
                    return false;
                }
                if own_controls[index][sample] < MOST_OWN_CONTROLS && is_own_control(screen, index, cover) {
                    own_controls[index][sample] += 1;
                    return false;
                }
            }
            is_covered[index][sample] = true;
            true
        });
    }

    let keyboard = screen.keyboard.unwrap_or_default();
    for (index, element) in screen.elements.iter_mut().enumerate() {
        if element.visibility != Visibility::Visible {
            continue;
        }
        let uncovered = (0..SAMPLES.len()).filter(|&sample| !is_covered[index][sample]);
        match uncovered.map(|sample| point(index, sample)).find(|&point| !keyboard.contains(point)) {
            _ if areas[index].is_empty() => (element.visibility, element.touch) = (Visibility::OffScreen, None),
            Some(point) if point == element.bounds.centre() => {}
            Some(point) => element.touch = Some(point),
            None => (element.visibility, element.touch) = (Visibility::Covered, None),
        }
    }
}

/// For each element, whether anything inside it is [content](crate::Element::is_content).
pub fn holds_content(screen: &Screen) -> Vec<bool> {
    let mut holds = vec![false; screen.elements.len()];
    for (index, element) in screen.elements.iter().enumerate().rev() {
        if let Some(parent) = parent_of(screen, index) {
            holds[parent] |= holds[index] || element.is_content();
        }
    }
    holds
}

/// The elements that can cover others.
fn covers(screen: &Screen) -> Vec<usize> {
    let holds_content = holds_content(screen);
    let can_cover = |&index: &usize| {
        let element = &screen.elements[index];
        let is_list = element.scroll.is_some() || matches!(element.role, Role::List | Role::Table | Role::Collection);
        let is_window = element.window > 0 && element.parent.is_none();
        // What another process draws is often an overlay with nothing in it, as a system's picker or bar is.
        let is_overlay =
            matches!(element.role, Role::Alert | Role::Sheet) || (is_window && element.role == Role::Window);
        let is_named = element.is_content() || holds_content[index];
        element.visibility == Visibility::Visible
            && (is_overlay || (is_named && (element.clickable || is_list || is_window)))
    };
    (0..screen.elements.len()).filter(can_cover).collect()
}

/// Some toolkits put a control after its caption, as a sibling that lies over it.
fn is_own_control(screen: &Screen, index: usize, cover: usize) -> bool {
    let (element, other) = (&screen.elements[index], &screen.elements[cover]);
    let is_caption = element.parent == other.parent && !element.is_control() && other.role.is_field();
    element.label_for == Some(cover) || is_caption || (other.name().is_some() && other.name() == element.name())
}

/// The [clipped bounds](Screen::clipped_bounds) of every element, in one pass.
fn clipped_areas(screen: &Screen) -> Vec<Rect> {
    let (mut areas, mut views) = (Vec::new(), Vec::new());
    for (index, element) in screen.elements.iter().enumerate() {
        let view = parent_of(screen, index).map_or(screen.size.rect(), |parent| views[parent]);
        areas.push(element.bounds.intersect(view));
        views.push(if element.scroll.is_some() { areas[index] } else { view });
    }
    areas
}

/// For each element, the places that it and all inside it take in a depth-first order. A driver need not give that order.
fn spans(screen: &Screen) -> Vec<Range<usize>> {
    let count = screen.elements.len();
    let mut sizes = vec![1; count];
    for index in (0..count).rev() {
        if let Some(parent) = parent_of(screen, index) {
            sizes[parent] += sizes[index];
        }
    }
    // The next free place inside each element, and last of all among the roots.
    let mut free = vec![0; count + 1];
    let span = |index: usize| {
        let parent = parent_of(screen, index).unwrap_or(count);
        let start = free[parent];
        (free[parent], free[index]) = (start + sizes[index], start + 1);
        start..start + sizes[index]
    };
    (0..count).map(span).collect()
}

fn parent_of(screen: &Screen, index: usize) -> Option<usize> {
    screen.ancestors(index).next()
}

/// The centre first, then points well inside each edge.
const SAMPLES: [(f64, f64); 5] = [(0.5, 0.5), (0.5, 0.2), (0.5, 0.8), (0.2, 0.5), (0.8, 0.5)];
/// A higher stack of namesakes is a pile of rows, and not one control in several wrappers.
const MOST_OWN_CONTROLS: u8 = 8;

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Element;
    use tapproof_types::geometry::Size;

    /// The rule as it is stated, element by element.
    fn is_covered(screen: &Screen, index: usize) -> bool {
        let (area, window) = (screen.clipped_bounds(index), screen.elements[index].window);
        let lies_over = |&cover: &usize| {
            let is_later = screen.elements[cover].window == window && cover > index && !screen.is_inside(cover, index);
            screen.elements[cover].window > window || (is_later && !is_own_control(screen, index, cover))
        };
        let over: Vec<Rect> =
            covers(screen).into_iter().filter(lies_over).map(|it| screen.clipped_bounds(it)).collect();
        let is_taken = |(across, down)| over.iter().any(|rect| rect.contains(area.at(across, down)));
        !area.is_empty() && SAMPLES.into_iter().all(is_taken)
    }

    #[test]
    fn random_trees_in_any_order_are_covered_as_the_rule_says() {
        let mut seed = 1_u32;
        let mut below = |bound: usize| {
            seed = seed.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
            (seed >> 8) as usize % bound
        };
        let mut covered = 0;
        for _ in 0..200 {
            let element = |index: usize| {
                let [x, y, width, height] = [(); 4].map(|()| below(60) as i32);
                Element {
                    parent: Some(below(index + 1)).filter(|&parent| parent < index),
                    text: Some(below(30).to_string()).filter(|_| below(2) == 0),
                    clickable: below(2) == 0,
                    scroll: (below(8) == 0).then(Default::default),
                    window: u16::from(below(10) == 0),
                    ..Element::new([Role::Group, Role::Text, Role::Sheet][below(3)], Rect::new(x, y, width, height))
                }
            };
            let size = Size { width: 100, height: 100 };
            let before = Screen { size, elements: (0..40).map(element).collect(), ..Screen::default() };
            let mut after = before.clone();
            mark(&mut after);
            for (index, element) in after.elements.iter().enumerate() {
                assert_eq!(
                    element.visibility == Visibility::Covered,
                    is_covered(&before, index),
                    "{index}: {before:?}"
                );
                covered += usize::from(element.visibility == Visibility::Covered);
            }
        }
        assert!(covered > 1000, "{covered}");
    }
}
