//! Each criterion of a wait on one look, with what earlier looks add: a search of its list, a toast, text that showed
//! for a moment.

use tapproof_model::{
    doubt::{Doubt, DoubtKind},
    plan::{Check, Criterion},
    screen::Tree,
};

use super::Watch;
use crate::{
    finding::{Finding, Holds, MORE_IN_LIST, Scene, reveal},
    toast::Toasts,
    witness::{Look, Witness},
};

/// A criterion's finding, with the alternative that decided it.
pub(crate) struct Judged<'c> {
    pub leaf: &'c Check,
    pub finding: Finding,
    /// The look that decided it, where that is not the last one.
    pub look: Option<Look>,
    /// It is about a whole list.
    pub searches: bool,
    /// It holds only so far, since that list has not been searched.
    pub awaits_search: bool,
}

impl Watch {
    pub(super) fn judge<'c>(
        &'c self,
        witness: &Witness,
        look: &Look,
        explain: bool,
        scanned: &[(Check, Finding)],
        toasts: &Toasts,
    ) -> Vec<Judged<'c>> {
        let scene = Scene { explain, ..witness.scene(&look.screen) };
        let judge_leaf = |leaf: &'c Check| {
            let searched = scanned.iter().find(|(check, _)| check == leaf);
            let searches = searched.is_some() || witness.must_search(leaf, &scene.tree);
            let (finding, decided_by) = match (leaf, searched, toasts.finding(witness, leaf, &look.screen)) {
                (_, Some((_, finding)), _) => (finding.clone(), None),
                (_, _, Some((finding, look))) => (finding, Some(look)),
                (Check::TextSeen { .. }, ..) => self.text_seen(witness, leaf, look, &scene),
                _ if searches => (so_far(&scene, leaf), None),
                _ => (scene.examine(leaf), None),
            };
            let finding = match &decided_by {
                Some(earlier) => mind_visibility(finding, leaf, witness, &witness.scene(&earlier.screen)),
                None => mind_visibility(finding, leaf, witness, &scene),
            };
            let finding = mind_scope(finding, leaf, witness, &scene);
            let awaits_search = searches && searched.is_none() && finding.holds == Holds::Yes;
            Judged { leaf, finding, look: decided_by, searches, awaits_search }
        };
        let judge_criterion = |criterion: &'c Criterion| {
            let mut all: Vec<Judged<'c>> = criterion.check.leaves().into_iter().map(judge_leaf).collect();
            let messages = all.iter().map(|judged| format!("{}: {}", judged.leaf, judged.finding.message));
            let none = (all.len() != 1).then(|| format!("none holds ({})", messages.collect::<Vec<_>>().join("; ")));
            // Of several that hold, the one that proves most and asks least.
            all.sort_by_key(|judged| {
                (
                    judged.finding.holds != Holds::Yes,
                    judged.finding.doubt.is_none(),
                    matches!(judged.leaf, Check::ScreenChanged {}),
                    judged.searches,
                )
            });
            match (all.into_iter().next(), none) {
                (Some(best), None) => best,
                (Some(best), _) if best.finding.holds == Holds::Yes || best.finding.doubt.is_some() => best,
                (_, none) => Judged {
                    leaf: &criterion.check,
                    finding: Finding::new(Holds::No, none.unwrap_or_default()),
                    look: None,
                    searches: false,
                    awaits_search: false,
                },
            }
        };
        self.criteria.iter().map(judge_criterion).collect()
    }

    fn text_seen(&self, witness: &Witness, leaf: &Check, look: &Look, scene: &Scene<'_>) -> (Finding, Option<Look>) {
        let examine = |look: &Look| witness.scene(&look.screen).examine(leaf);
        match witness.before_action.as_ref().map(|before| examine(before).holds) {
            Some(Holds::Yes) => {
                return (Finding::new(Holds::No, "it was already there just before the last action"), None);
            }
            Some(Holds::Undecided) => {
                return (
                    Finding::new(Holds::Undecided, "the screen before the last action was not read in full"),
                    None,
                );
            }
            Some(Holds::No) | None => {}
        }
        let looks =
            witness.since_action.iter().chain([look]).filter(|look| self.wrong_app(witness, &look.screen).is_none());
        match looks.map(|look| (examine(look), Some(look.clone()))).find(|(finding, _)| finding.holds == Holds::Yes) {
            Some(seen) => seen,
            None => {
                let now = scene.examine(leaf);
                (
                    Finding { holds: Holds::No, message: format!("it never showed, and now {}", now.message), ..now },
                    None,
                )
            }
        }
    }
}

/// A whole-list criterion on the one screen: it holds for now unless that screen already refutes it.
fn so_far(scene: &Scene<'_>, leaf: &Check) -> Finding {
    let finding = scene.examine(leaf);
    let may_be_more = scene.tree.screen.parser.is_none()
        && scene.doubt_of_absence(leaf).is_none()
        && matches!(leaf, Check::ElementCount { count, .. } if finding.elements.len() <= *count && finding.observed.is_some());
    let limitation = finding.limitation.clone().filter(|limitation| limitation != MORE_IN_LIST);
    Finding { holds: if may_be_more { Holds::Yes } else { finding.holds }, limitation, ..finding }
}

/// Where the tree may give hidden things as visible, a presence counts only if it came into the tree after an input.
fn mind_visibility(finding: Finding, leaf: &Check, witness: &Witness, scene: &Scene<'_>) -> Finding {
    let is_shown = finding.holds == Holds::Yes && leaf.traits().is_presence;
    let Some(doubt) = is_shown.then(|| scene.doubt_of_presence(&finding.elements)).flatten() else { return finding };
    let lacked_it = |look: &Look| witness.scene(&reveal(&look.screen)).examine(leaf).holds == Holds::No;
    if witness.before_inputs.iter().rev().any(lacked_it) { finding } else { finding.doubted(doubt) }
}

/// An absence `within` something that was never there, such as a misspelt id, would always hold.
fn mind_scope(finding: Finding, leaf: &Check, witness: &Witness, scene: &Scene<'_>) -> Finding {
    let Some(within) = leaf.traits().within.filter(|_| finding.holds == Holds::Yes) else { return finding };
    let is_in = |tree: &Tree<'_>| !within.find(tree).is_empty();
    if is_in(&scene.tree) || witness.before_inputs.iter().rev().any(|look| is_in(&Tree::new(&look.screen))) {
        return finding;
    }
    let doubt = Doubt::new(DoubtKind::NoEffect, format!("{within} matches nothing, and did not before any input"));
    finding.doubted(doubt.hint("correct `within`, or assert that this element is absent"))
}
