//! Which of a screen's doubts bear on a criterion. An absence needs a whole, healthy screen, and a presence needs a
//! tree that tells what is shown from what is hidden.

use tapproof_plan::Check;
use tapproof_screen::{
    Element, Role, Screen, Tree,
    doubt::{Doubt, DoubtKind},
    text::{fold_case, has_words},
};
use tapproof_types::geometry::Rect;

use crate::finding::Context;

impl Context<'_> {
    /// Why what is missing from this screen may be there all the same.
    pub(crate) fn doubt_of_absence(&self, check: &Check) -> Option<Doubt> {
        let (tree, screen) = (&self.tree, self.tree.screen);
        let within = check.traits().within.map(|within| within.containers(tree)).unwrap_or_default();
        let overlaps = |area: Rect| within.iter().any(|&own| !screen.clipped_bounds(own).intersect(area).is_empty());
        let is_in_scope = |area: Rect| within.is_empty() || overlaps(area);
        let bears = |doubt: &&Doubt| match doubt.kind {
            DoubtKind::HiddenTree => doubt.area.is_none_or(is_in_scope),
            DoubtKind::ErrorPage => doubt.area.map_or_else(|| !self.is_ignored_page(), is_in_scope),
            _ => false,
        };
        let hidden = screen.doubts.iter().find(bears).cloned();
        let in_field = || {
            let Check::TextAbsent { text, .. } = check else { return None };
            let has_it = |value: &String| has_words(&fold_case(value), &fold_case(text));
            let mut fields = screen.elements.iter().filter(|field| may_show_hint(field) && is_in_scope(field.bounds));
            fields.any(|field| field.value.iter().any(has_it)).then(hint_or_content)
        };
        let left_out = || screen.partial.then(|| Doubt::new(DoubtKind::CutShort, "rows far out of view were not read"));
        hidden.or_else(|| cut(screen)).or_else(left_out).or_else(|| unread_area(tree, &within)).or_else(in_field)
    }

    /// Why these elements, which the tree gives as visible, may not be.
    pub(crate) fn doubt_of_presence(&self, elements: &[usize]) -> Option<Doubt> {
        let in_tree = elements.iter().map(|&index| self.tree.get(index)).filter(|element| !element.is_from_pixels());
        let places: Vec<Rect> = in_tree.map(|element| element.bounds).collect();
        let bears = |doubt: &&Doubt| {
            doubt.kind == DoubtKind::UnknownVisibility
                && places.iter().any(|place| doubt.area.is_none_or(|area| !area.intersect(*place).is_empty()))
        };
        self.tree.screen.doubts.iter().find(bears).cloned()
    }

    /// A single-page app may be served with 404 on every path, which its plan says by naming the page.
    fn is_ignored_page(&self) -> bool {
        let page = self.tree.screen.app.as_ref();
        page.is_some_and(|page| {
            self.noise.has_url(&format!("{}{}", page.app_id, page.activity.as_deref().unwrap_or("")))
        })
    }
}

/// An older Android cannot tell a field's hint from its content, and gives the same words as both.
pub(crate) fn may_show_hint(field: &Element) -> bool {
    field.role.is_field() && field.hint.as_ref().is_some_and(|hint| !hint.is_empty()) && field.value == field.hint
}

pub(crate) fn hint_or_content() -> Doubt {
    Doubt::new(
        DoubtKind::UncheckedValue,
        "a field has those words, and this device does not say if they are only its hint",
    )
    .hint("assert something outside the field")
}

/// Why part of the tree is missing, if it is.
pub(crate) fn cut(screen: &Screen) -> Option<Doubt> {
    let says_why = |doubt: &&Doubt| matches!(doubt.kind, DoubtKind::CutShort | DoubtKind::HiddenTree);
    let unexplained = || Doubt::new(DoubtKind::CutShort, "the tree was cut short");
    screen.truncated.then(|| screen.doubts.iter().find(says_why).cloned().unwrap_or_else(unexplained))
}

/// Whether something in front keeps the app's own screen out of the tree.
pub(crate) fn hides_tree(screen: &Screen) -> bool {
    let is_in_dialog = |index: usize| {
        let mut around = std::iter::once(index).chain(screen.ancestors(index));
        around.any(|above| matches!(screen.elements[above].role, Role::Alert | Role::Sheet))
    };
    // Some toolkits take the screen behind a dialog out of the tree, and no driver can tell that they did.
    let is_dialog_alone = (0..screen.elements.len()).filter(|&at| screen.elements[at].is_content()).all(is_in_dialog);
    is_dialog_alone || screen.truncated || screen.doubts.iter().any(|doubt| doubt.kind == DoubtKind::HiddenTree)
}

/// The largest area that is drawn and not read, if together they fill over a quarter of the view, or of a scope.
fn unread_area(tree: &Tree<'_>, within: &[usize]) -> Option<Doubt> {
    let screen = tree.screen;
    let has_content = |index: usize| tree.descendants(index).any(|inner| tree.get(inner).is_content());
    let is_empty_web_view =
        |&index: &usize| tree.get(index).role == Role::WebView && tree.is_visible(index) && !has_content(index);
    let web_views = tree.indices().filter(is_empty_web_view).map(|index| {
        Doubt::new(DoubtKind::UnreadArea, "a web view gives none of its content").at(screen.clipped_bounds(index))
    });
    let reported = screen.doubts.iter().filter(|doubt| doubt.kind == DoubtKind::UnreadArea).cloned();
    let whole = screen.size.rect();
    let areas: Vec<(Rect, Doubt)> =
        reported.chain(web_views).map(|doubt| (doubt.area.unwrap_or(whole).intersect(whole), doubt)).collect();
    let in_scope = |scope: Rect, shows_its_own: bool| {
        // Behind something with content of its own, a canvas that runs on far beyond it is only a backdrop.
        let inside = |(area, _): &&(Rect, Doubt)| !shows_its_own || area.intersect(scope).area() * 2 > area.area();
        let inside: Vec<_> = areas.iter().filter(inside).collect();
        let largest = inside.iter().max_by_key(|(area, _)| area.area())?;
        // Sampling counts layers that lie on top of each other once.
        let share = |step: usize| (step as f64 + 0.5) / SAMPLES as f64;
        let points = (0..SAMPLES * SAMPLES).map(|at| scope.at(share(at % SAMPLES), share(at / SAMPLES)));
        let filled = points.filter(|&point| inside.iter().any(|(area, _)| area.contains(point))).count();
        (filled * 4 > SAMPLES * SAMPLES).then(|| largest.1.clone())
    };
    match within {
        [] => in_scope(whole, false),
        _ => within.iter().find_map(|&own| in_scope(screen.clipped_bounds(own), has_content(own))),
    }
}

/// How many points are sampled on each axis.
const SAMPLES: usize = 64;
