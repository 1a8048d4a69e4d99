//! Selectors for people: one that finds a given element, and the closest misses of one that finds nothing.

use super::Selector;
use crate::{
    Tree, Visibility, short_id,
    text::{fold, fold_case},
};

/// The plainest selector that finds this element and no other.
pub fn suggest_in(tree: &Tree<'_>, index: usize) -> Selector {
    let element = tree.get(index);
    let name = |index: usize| {
        let element = tree.get(index);
        let line = element.name().filter(|_| !element.masked).and_then(|name| name.lines().next());
        // In a plan, `${` would start a variable.
        line.map(fold).filter(|name| !name.is_empty()).map(|name| name.replace("${", "$${"))
    };
    let own_name = name(index).or_else(|| tree.descendants(index).filter(|_| element.is_control()).find_map(name));
    let by_role = Selector { role: Some(element.role), text: own_name.clone(), ..Selector::default() };
    let id = element.identifier.as_deref().filter(|_| !element.masked).map(short_id).filter(|id| !looks_generated(id));
    let caption = element.caption.as_ref().filter(|_| !element.masked).map(|caption| caption.replace("${", "$${"));
    let captioned = caption.map(|caption| Selector { label: Some(caption), ..Selector::default() });
    let plain = [id.map(Selector::id), own_name.as_deref().map(Selector::text), captioned, Some(by_role.clone())];

    let mut nearby: Vec<usize> = (index.saturating_sub(6)..(index + 7).min(tree.indices().end)).collect();
    nearby.sort_by_key(|&other| (tree.cell(other) != tree.cell(index), other.abs_diff(index)));
    let anchors = nearby.into_iter().filter(|&other| other != index).filter_map(name);
    let anchored = anchors.map(|anchor| Selector { near: Some(Box::new(Selector::text(&anchor))), ..by_role.clone() });

    let is_it = |found: usize| found == index || (element.is_control() && tree.unit(found) == index);
    let finds_only_it = |selector: &Selector| matches!(selector.find(tree)[..], [found] if is_it(found));
    plain.into_iter().flatten().chain(anchored).find(finds_only_it).unwrap_or_else(|| {
        match by_role.find(tree).into_iter().position(is_it) {
            Some(nth) => Selector { nth: Some(nth), ..by_role.clone() },
            None => Selector { nth: Some(index), ..Selector::default() },
        }
    })
}

impl Selector {
    /// Up to three elements that the author may have meant.
    pub fn closest(&self, tree: &Tree<'_>) -> Vec<usize> {
        let wanted = [&self.id, &self.text, &self.label, &self.contains].into_iter().flatten().next();
        match (wanted, self.role) {
            (Some(wanted), _) => closest_to(tree, wanted),
            (None, Some(role)) => tree.indices().filter(|&index| tree.get(index).role == role).take(3).collect(),
            (None, None) => Vec::new(),
        }
    }
}

/// Up to three elements whose name, hint or id is most like this text.
pub fn closest_to(tree: &Tree<'_>, wanted: &str) -> Vec<usize> {
    let wanted = fold_case(wanted);
    let likeness = |name: &str| {
        let name: String = fold_case(name).chars().take(200).collect();
        let overlaps = name.len() > 2 && (name.contains(&wanted) || wanted.contains(&name));
        (strsim::normalized_damerau_levenshtein(&name, &wanted).max(if overlaps { 0.6 } else { 0.0 }) * 100.0) as u32
    };
    let score = |index: usize| {
        let element = tree.get(index);
        let names = [element.name(), element.hint.as_deref(), element.identifier.as_deref().map(short_id)];
        names.into_iter().flatten().map(likeness).max().unwrap_or(0)
    };
    let drawn = tree.indices().filter(|&index| tree.visibility(index) != Visibility::Transparent);
    let mut scored: Vec<(u32, usize)> =
        drawn.map(|index| (score(index), index)).filter(|(score, _)| *score >= 50).collect();
    scored.sort_by_key(|&(score, index)| (std::cmp::Reverse(score), index));
    scored.into_iter().take(3).map(|(_, index)| index).collect()
}

/// Frameworks make ids such as `:r3:` and `input-48213` afresh on each run.
fn looks_generated(id: &str) -> bool {
    id.contains([':', '«', '$']) || id.chars().filter(char::is_ascii_digit).count() > 3
}
