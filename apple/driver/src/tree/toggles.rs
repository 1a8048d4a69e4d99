//! An iOS switch reacts only at its knob. So that is where a touch goes that is meant for its caption or its row.

use std::collections::HashMap;

use tapproof_screen::{Role, Screen, Visibility};

pub(crate) fn aim_at_knobs(screen: &mut Screen) {
    // For each element the row and the switch that it is, or is in.
    let (mut rows, mut switches) = (Vec::new(), Vec::new());
    let mut by_name = HashMap::new();
    for (index, element) in screen.elements.iter().enumerate() {
        let above = |nearest: &[Option<usize>]| element.parent.and_then(|parent| *nearest.get(parent)?);
        let is_switch = element.role == Role::Switch && element.visibility == Visibility::Visible;
        rows.push((element.role == Role::Cell).then_some(index).or(above(&rows)));
        switches.push(is_switch.then_some(index).or(above(&switches)));
        if let Some(row) = rows[index].filter(|_| is_switch).zip(element.name()) {
            // Two of one name leave it open which is meant.
            by_name.entry(row).and_modify(|switch| *switch = None).or_insert(Some(index));
        }
    }
    let knob = |index: usize| {
        let element = &screen.elements[index];
        // A row whose words are not its switch's does something else, as an alarm's does.
        let namesake = || *by_name.get(&rows[index].zip(element.name())?)?;
        let switch = &screen.elements[switches[index].or_else(namesake)?];
        let stands_for_it = element.visibility == Visibility::Visible && !element.role.is_control();
        stands_for_it.then(|| (index, switch.touch.unwrap_or(switch.bounds.centre())))
    };
    for (index, point) in Vec::from_iter((0..screen.elements.len()).filter_map(knob)) {
        screen.elements[index].touch = Some(point);
    }
}
