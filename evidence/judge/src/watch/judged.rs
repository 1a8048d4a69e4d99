//! Each criterion of a wait on one read, with what earlier reads add: a search of its list, a toast, text that showed
//! for a moment.

use tapproof_plan::{Check, Criterion};
use tapproof_screen::{
    Screen, Tree,
    doubt::{Doubt, DoubtKind},
};

use super::Watch;
use crate::{
    finding::{Context, Finding, Holds, MORE_IN_LIST, reveal},
    history::{History, ScreenRead},
    toast::Toasts,
};

/// A criterion's finding, with the alternative that decided it.
pub(crate) struct Judged<'c> {
    pub leaf: &'c Check,
    pub finding: Finding,
    /// The read that decided it, where that is not the last one.
    pub read: Option<ScreenRead>,
    /// Whether the criterion is about a whole list.
    pub searches: bool,
    /// Whether the criterion holds only provisionally, since that list has not been searched yet.
    pub awaits_search: bool,
}

impl Watch {
    pub(super) fn judge<'c>(
        &'c self,
        history: &History,
        read: &ScreenRead,
        explain: bool,
        scanned: &[(Check, Finding)],
        toasts: &Toasts,
    ) -> Vec<Judged<'c>> {
        let context = Context { explain, ..history.context(&read.screen) };
        let judge_leaf = |leaf: &'c Check| {
            let searched = scanned.iter().find(|(check, _)| check == leaf);
            let searches = searched.is_some() || leaf.baseline().is_some() || history.must_search(leaf, &context.tree);
            let is_toast = |read: &&ScreenRead| {
                let wanted = leaf.query().filter(|(_, is_visible)| *is_visible);
                wanted.is_some_and(|(query, _)| read.screen.toasts.iter().any(|toast| query.is_met_by(toast)))
            };
            let toasting = history.since_action.iter().chain([read]).find(is_toast);
            let (finding, decided_by) = match (leaf, searched, toasts.finding(history, leaf, &read.screen)) {
                (_, Some((_, finding)), _) => (finding.clone(), None),
                (_, _, Some((finding, read))) => (finding, Some(read)),
                (Check::TextSeen { .. }, ..) => self.text_seen(history, leaf, read, &context),
                _ if toasting.is_some() => (Finding::new(Holds::Yes, "it showed in a toast"), toasting.cloned()),
                _ if searches => (so_far(&context, leaf), None),
                _ => (context.examine(leaf), None),
            };
            let finding = match &decided_by {
                Some(earlier) => mind_visibility(finding, leaf, history, &history.context(&earlier.screen)),
                None => mind_visibility(finding, leaf, history, &context),
            };
            let finding = mind_scope(finding, leaf, history, &context);
            let awaits_search = searches && searched.is_none() && finding.holds == Holds::Yes;
            Judged { leaf, finding, read: decided_by, searches, awaits_search }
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
                    judged.leaf.traits().is_weak,
                    judged.searches,
                )
            });
            match (all.into_iter().next(), none) {
                (Some(best), None) => best,
                (Some(best), _) if best.finding.holds == Holds::Yes || best.finding.doubt.is_some() => best,
                (_, none) => Judged {
                    leaf: &criterion.check,
                    finding: Finding::new(Holds::No, none.unwrap_or_default()),
                    read: None,
                    searches: false,
                    awaits_search: false,
                },
            }
        };
        self.criteria.iter().map(judge_criterion).collect()
    }

    /// Judges the criteria on this read alone.
    pub(crate) fn judge_once(&self, history: &History, read: &ScreenRead, explain: bool) -> Vec<Judged<'_>> {
        self.judge(history, read, explain, &[], &Toasts::default())
    }

    fn text_seen(
        &self,
        history: &History,
        leaf: &Check,
        read: &ScreenRead,
        context: &Context<'_>,
    ) -> (Finding, Option<ScreenRead>) {
        let examine = |read: &ScreenRead| history.context(&read.screen).examine(leaf);
        match history.before_action.as_ref().map(|before| examine(before).holds) {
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
        let reads =
            history.since_action.iter().chain([read]).filter(|read| self.wrong_app(history, &read.screen).is_none());
        match reads.map(|read| (examine(read), Some(read.clone()))).find(|(finding, _)| finding.holds == Holds::Yes) {
            Some(seen) => seen,
            None => {
                let now = context.examine(leaf);
                (
                    Finding { holds: Holds::No, message: format!("it never showed, and now {}", now.message), ..now },
                    None,
                )
            }
        }
    }
}

/// A whole-list criterion on the one screen: it holds for now unless that screen already refutes it.
fn so_far(context: &Context<'_>, leaf: &Check) -> Finding {
    if leaf.baseline().is_some() || !leaf.traits().is_absence {
        let finding = context.examine(leaf);
        let is_open = if leaf.baseline().is_some() { Holds::Undecided } else { Holds::No };
        return Finding { holds: if finding.holds == is_open { Holds::Yes } else { finding.holds }, ..finding };
    }
    // The search will read the rows that were left out.
    let as_whole = context.tree.screen.partial.then(|| Screen { partial: false, ..context.tree.screen.clone() });
    let as_whole = as_whole.as_ref().map(|screen| Context { tree: Tree::new(screen), ..*context });
    let context = as_whole.as_ref().unwrap_or(context);
    let finding = context.examine(leaf);
    let may_be_more = context.tree.screen.parser.is_none()
        && context.doubt_of_absence(leaf).is_none()
        && matches!(leaf, Check::ElementCount { count, .. } if Some(finding.elements.len()) <= count.known() && finding.observed.is_some());
    let limitation = finding.limitation.clone().filter(|limitation| limitation != MORE_IN_LIST);
    Finding { holds: if may_be_more { Holds::Yes } else { finding.holds }, limitation, ..finding }
}

/// Where the tree may give hidden things as visible, a presence counts only if it came into the tree after an input.
fn mind_visibility(finding: Finding, leaf: &Check, history: &History, context: &Context<'_>) -> Finding {
    let is_shown = finding.holds == Holds::Yes && leaf.traits().is_presence;
    let Some(doubt) = is_shown.then(|| context.doubt_of_presence(&finding.elements)).flatten() else { return finding };
    let lacked_it = |read: &ScreenRead| history.context(&reveal(&read.screen)).examine(leaf).holds == Holds::No;
    if history.before_inputs.iter().rev().any(lacked_it) { finding } else { finding.doubted(doubt) }
}

/// An absence `within` something that was never there, such as a misspelt id, would always hold.
fn mind_scope(finding: Finding, leaf: &Check, history: &History, context: &Context<'_>) -> Finding {
    let Some(within) = leaf.traits().within.filter(|_| finding.holds == Holds::Yes) else { return finding };
    let is_in = |tree: &Tree<'_>| !within.find(tree).is_empty();
    if is_in(&context.tree) || history.before_inputs.iter().rev().any(|read| is_in(&Tree::new(&read.screen))) {
        return finding;
    }
    let doubt = Doubt::new(DoubtKind::NoEffect, format!("{within} matches nothing, and did not before any input"));
    finding.doubted(doubt.hint("correct `within`, or assert that this element is absent"))
}
