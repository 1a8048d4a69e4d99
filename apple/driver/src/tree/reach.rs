//! What a person can see of a tree, and where a finger reaches it. XCTest's `visible` is the hit test; it does not say
//! why an element is hidden, nor which part of one that is half hidden still shows.

use tapproof_screen::{Role, Screen, Visibility};
use tapproof_types::geometry::{Point, Rect};

use super::Node;

/// `nodes` are the elements' own, in the same order.
pub(super) fn mark(screen: &mut Screen, nodes: &[&Node]) {
    let shown = |roles: &[Role]| -> Vec<usize> {
        (0..nodes.len()).filter(|&index| nodes[index].visible && roles.contains(&screen.elements[index].role)).collect()
    };
    let (bars, alert) = (shown(&[Role::NavigationBar, Role::TabBar, Role::Toolbar]), shown(&[Role::Alert]).pop());
    // Only where a touch lands depends on them, and no real screen has more.
    let bars = &bars[bars.len().saturating_sub(MOST_BARS)..];
    for (index, node) in nodes.iter().enumerate() {
        let area = screen.clipped_bounds(index);
        let parent = screen.elements[index].parent.map(|parent| &screen.elements[parent]);
        // The parts of a row that is scrolled away claim to be at the top of its list.
        let is_in_absent_row = parent.is_some_and(|parent| parent.visibility == Visibility::OffScreen);
        let is_behind_alert = alert
            .is_some_and(|alert| alert != index && !screen.is_inside(index, alert) && !screen.is_inside(alert, index));
        let (visibility, touch) = if area.is_empty() || (!node.visible && is_in_absent_row) {
            (Visibility::OffScreen, None)
        } else if !node.visible || is_behind_alert {
            (Visibility::Covered, None)
        } else {
            match free_point(screen, index, area, bars) {
                Some(point) => (Visibility::Visible, Some(point).filter(|&point| point != node.frame.centre())),
                None => (Visibility::Covered, None),
            }
        };
        (screen.elements[index].visibility, screen.elements[index].touch) = (visibility, touch);
    }
}

/// Lists run on under the bars and the keyboard. `None` if the keyboard hides all of `area`.
fn free_point(screen: &Screen, index: usize, area: Rect, bars: &[usize]) -> Option<Point> {
    // A switch that spans its row reacts only at the knob, which is at its right end unless the tree says otherwise.
    let element = &screen.elements[index];
    let is_wide_switch = element.role == Role::Switch && area.width > 3 * KNOB;
    let knob = element.touch.map(|knob| knob.x).or(is_wide_switch.then(|| area.right() - KNOB - 5));
    let area = knob.map_or(area, |x| Rect { x: x - 1, width: 2, ..area });
    let scrolls = screen.ancestors(index).any(|above| screen.elements[above].scroll.is_some());
    let is_under_bar = |point: Point| {
        scrolls && bars.iter().any(|&bar| screen.elements[bar].bounds.contains(point) && !screen.is_inside(index, bar))
    };
    let points = [0.5, 0.25, 0.75, 0.1, 0.9].into_iter().map(|down| area.at(0.5, down));
    let mut reachable = points.filter(|&point| screen.keyboard.is_none_or(|keyboard| !keyboard.contains(point)));
    reachable.clone().find(|&point| !is_under_bar(point)).or_else(|| reachable.next())
}

const MOST_BARS: usize = 8;
/// About half a switch's width, with the row's margin.
const KNOB: i32 = 35;
