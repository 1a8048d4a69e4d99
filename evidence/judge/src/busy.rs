//! Whether the app has finished: the work that its driver reports, and the busy signs that its screen shows.

use tapproof_screen::{Element, Role, Screen, Tree, Visibility, Work};

use crate::history::History;

/// What tells one busy sign from another: its name, which lasts when it is drawn anew, else the driver's key.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Sign(Role, Option<String>);

impl Sign {
    /// Every sign in the tree, in view or not.
    pub(crate) fn all(screen: &Screen) -> Vec<Self> {
        screen.elements.iter().filter_map(Self::of).collect()
    }

    fn of(element: &Element) -> Option<Self> {
        // A region that says it is loading may be empty, and so have no size.
        let is_drawn = element.visibility != Visibility::Transparent || (element.busy && element.bounds.is_empty());
        let name = [&element.identifier, &element.label, &element.key].into_iter().flatten().next();
        (is_drawn && (element.busy || is_spinner(element))).then(|| Self(element.role, name.cloned()))
    }
}

/// A progress element with no value.
pub(crate) fn is_spinner(element: &Element) -> bool {
    matches!(element.role, Role::Progress | Role::Activity) && element.value.as_deref().is_none_or(str::is_empty)
}

impl History {
    /// The work that the driver reports, less what the plan ignores.
    pub fn pending<'s>(&self, screen: &'s Screen) -> impl Iterator<Item = &'s Work> {
        let is_ignored = |work: &Work| work.request.as_ref().is_some_and(|request| self.noise.has_url(&request.url));
        screen.pending.iter().filter(move |work| !is_ignored(work))
    }

    /// That, and each busy sign that was not there before the first input. A sign that the plan asks for is not one to
    /// wait out, so `asserted` are the elements that criteria found, each with whether it was named by its id.
    pub(crate) fn work(&self, screen: &Screen, asserted: &[(usize, bool)]) -> Vec<Work> {
        let mut work: Vec<Work> = self.pending(screen).cloned().collect();
        let mut permanent = self.permanent_signs.clone().unwrap_or_default();
        let mut tree = None;
        for (index, element) in screen.elements.iter().enumerate() {
            let Some(sign) = Sign::of(element) else { continue };
            if let Some(place) = permanent.iter().position(|known| *known == sign) {
                permanent.swap_remove(place);
                continue;
            }
            let is_it = |&(found, by_id): &(usize, bool)| {
                (found == index && by_id) || (is_spinner(element) && (found == index || screen.is_inside(found, index)))
            };
            if !asserted.iter().any(is_it) {
                let what = tree.get_or_insert_with(|| Tree::new(screen)).describe(index);
                let name = if is_spinner(element) { what } else { format!("{what} is marked as busy") };
                // One at the end of a feed may wait to be scrolled to, and only an absence is about all of the feed.
                let background = element.visibility == Visibility::OffScreen;
                work.push(Work { lingering: true, background, ..Work::named(name) });
            }
        }
        // Nothing is an input's work until there has been one, whatever a driver says.
        work.iter_mut().for_each(|work| work.background |= self.permanent_signs.is_none());
        work
    }

    /// Whether the app has had no input since it was started, and has a request under way or shows that it is busy.
    pub(crate) fn is_starting(&self, screen: &Screen) -> bool {
        let is_loading = |work: &Work| work.request.is_some() || work.lingering;
        self.permanent_signs.is_none() && self.work(screen, &[]).iter().any(is_loading)
    }
}
