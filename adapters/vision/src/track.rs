//! Gives each element a key that it keeps from frame to frame, while it moves, changes its text or is missed.

use tapproof_screen::Element;
use tapproof_types::geometry::Rect;

#[derive(Default)]
pub(crate) struct Tracker {
    tracks: Vec<Track>,
    issued: u64,
}

struct Track {
    /// As it was last seen, with its key.
    element: Element,
    misses: u8,
}

impl Tracker {
    /// Pairs are taken best first, so an element with no counterpart costs the others nothing.
    pub(crate) fn identify(&mut self, elements: &mut [Element]) {
        let mut pairs = Vec::new();
        for (new, element) in elements.iter().enumerate() {
            let costs = self.tracks.iter().enumerate().map(|(old, track)| Some((track.cost(element)?, old, new)));
            pairs.extend(costs.flatten());
        }
        pairs.sort_unstable();
        let mut is_taken = vec![false; self.tracks.len()];
        for (_, old, new) in pairs {
            let (was, element) = (&self.tracks[old].element, &mut elements[new]);
            if element.key.is_some() || std::mem::replace(&mut is_taken[old], true) {
                continue;
            }
            element.key.clone_from(&was.key);
            // A box that trembles from one reading to the next would never be still enough to tap.
            if is_in_place(was.bounds, element.bounds) {
                element.bounds = was.bounds;
            }
        }
        for element in elements.iter_mut().filter(|element| element.key.is_none()) {
            self.issued += 1;
            element.key = Some(format!("px{}", self.issued));
        }
        let missed = self.tracks.drain(..).zip(is_taken).filter(|(track, is_taken)| !is_taken && track.misses < MISSES);
        let missed = missed.map(|(track, _)| Track { misses: track.misses + 1, ..track });
        self.tracks =
            elements.iter().map(|element| Track { element: element.clone(), misses: 0 }).chain(missed).collect();
    }
}

impl Track {
    /// The same words anywhere come before other words in the same place, and then the nearest comes first.
    fn cost(&self, new: &Element) -> Option<(bool, u32)> {
        let old = &self.element;
        let is_changed = (&old.text, &old.label, &old.caption) != (&new.text, &new.label, &new.caption);
        let overlaps = old.bounds.intersect(new.bounds).area() * 2 > old.bounds.area().max(new.bounds.area());
        let is_alike = old.text.is_some() == new.text.is_some() && (!is_changed || overlaps);
        is_alike.then(|| (is_changed, old.bounds.centre().distance(new.bounds.centre()) as u32))
    }
}

fn is_in_place(old: Rect, new: Rect) -> bool {
    let edges = |rect: Rect| [rect.x, rect.y, rect.right(), rect.bottom()];
    edges(old).into_iter().zip(edges(new)).all(|(old, new)| old.abs_diff(new) <= TREMBLE)
}

/// How many frames in a row may lack an element before it is forgotten.
const MISSES: u8 = 3;
const TREMBLE: u32 = 2;

#[cfg(test)]
mod tests {
    use tapproof_screen::Role;

    use super::*;

    fn frame(tracker: &mut Tracker, texts: &[(&str, i32)]) -> Vec<(String, i32)> {
        let element = |&(text, y): &(&str, i32)| Element {
            text: Some(text.into()),
            ..Element::new(Role::Text, Rect::new(0, y, 80, 20))
        };
        let mut elements: Vec<Element> = texts.iter().map(element).collect();
        tracker.identify(&mut elements);
        elements.into_iter().map(|element| (element.key.unwrap(), element.bounds.y)).collect()
    }

    fn keys(tracker: &mut Tracker, texts: &[(&str, i32)]) -> String {
        frame(tracker, texts).into_iter().map(|(key, _)| key).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn a_key_follows_its_words_and_a_newcomer_disturbs_nothing() {
        let tracker = &mut Tracker::default();
        assert_eq!(keys(tracker, &[("Pay", 0), ("Delete", 40), ("Score 1", 80), ("Quit", 300)]), "px1 px2 px3 px4");
        assert_eq!(keys(tracker, &[("Delete", 0), ("Pay", 40), ("Score 2", 80), ("New", 700)]), "px2 px1 px3 px5");
    }

    #[test]
    fn an_element_that_was_missed_is_known_again_unless_that_was_long_ago() {
        let tracker = &mut Tracker::default();
        for (misses, key) in [(0, "px1"), (3, "px1"), (4, "px2")] {
            (0..misses).for_each(|_| drop(keys(tracker, &[])));
            assert_eq!(keys(tracker, &[("Pay", 0)]), key);
        }
    }

    #[test]
    fn twins_keep_their_own_keys_and_only_real_movement_moves_them() {
        let tracker = &mut Tracker::default();
        frame(tracker, &[("Buy", 0), ("Buy", 100)]);
        assert_eq!(frame(tracker, &[("Buy", 102), ("Buy", 10)]), [("px2".into(), 100), ("px1".into(), 10)]);
    }
}
