//! Text that held for `stable_ms` and was then removed by a timer alone. It is a toast, and counts as present although
//! the criteria had to wait for that very timer.

use std::collections::HashSet;

use crate::{
    finding::{Finding, Holds},
    witness::{Look, Witness},
};
use tapproof_model::{
    plan::Check,
    screen::{Screen, Visibility, Work, WorkKind},
};

#[derive(Clone, Default)]
pub(crate) struct Toasts(Vec<Shown>);

/// A criterion that held on a run of looks.
#[derive(Clone)]
struct Shown {
    check: Check,
    since_ms: u64,
    last: Look,
    /// It has gone, after long enough, and no answer from a server took it away.
    has_timed_out: bool,
}

impl Toasts {
    /// What is known once this look has been seen too.
    pub(crate) fn after<'c>(&self, witness: &Witness, leaves: impl Iterator<Item = &'c Check>, look: &Look) -> Self {
        let scene = witness.scene(&look.screen);
        let next = |check: &Check| {
            let earlier = self.0.iter().find(|shown| shown.check == *check);
            let run = earlier.filter(|shown| !shown.has_timed_out && shown.last.number + 1 == look.number);
            let finding = scene.examine(check);
            if finding.holds == Holds::Yes {
                let since_ms = run.map_or(look.at_ms, |run| run.since_ms);
                return Some(Shown { check: check.clone(), since_ms, last: look.clone(), has_timed_out: false });
            }
            let is_covered = finding.elements.iter().any(|&index| scene.tree.visibility(index) == Visibility::Covered);
            let timed_out = |run: &&Shown| {
                let (before, now) = (requests(witness, &run.last), requests(witness, look));
                run.last.requested_ms >= run.since_ms.saturating_add(witness.plan.stable_ms)
                    && before == now
                    && now.iter().all(|(_, kind)| *kind != WorkKind::Answer)
            };
            let toast = earlier.filter(|shown| shown.has_timed_out).or(run.filter(timed_out));
            toast.filter(|_| !is_covered).map(|shown| Shown { has_timed_out: true, ..shown.clone() })
        };
        Self(leaves.filter(|leaf| leaf.traits().may_be_toast).filter_map(next).collect())
    }

    /// The finding for a toast and the last look that showed it, unless the app has said something else since.
    pub(crate) fn finding(&self, witness: &Witness, check: &Check, now: &Screen) -> Option<(Finding, Look)> {
        let Shown { last, .. } = self.0.iter().find(|shown| shown.has_timed_out && shown.check == *check)?;
        // A button that says "Copied" for a moment goes back to what it said before the input.
        let known = [Some(last), witness.before_action.as_ref()].into_iter().flatten();
        let known: HashSet<String> = known.flat_map(|look| words(&look.screen)).collect();
        if !words(now).all(|text| known.contains(&text)) {
            return None;
        }
        let finding = witness.scene(&last.screen).examine(check);
        Some((Finding { message: format!("{}, until a timer removed it", finding.message), ..finding }, last.clone()))
    }
}

/// The work on a look that is not a timer.
fn requests(witness: &Witness, look: &Look) -> Vec<(String, WorkKind)> {
    let work = witness.work(&look.screen, &[]).into_iter().filter(|work| work.kind != WorkKind::Timer);
    work.map(|Work { name, kind, .. }| (name, kind)).collect()
}

/// Each text that is drawn, without its digits, since a clock says nothing new.
fn words(screen: &Screen) -> impl Iterator<Item = String> {
    let drawn = screen.elements.iter().filter(|element| element.visibility != Visibility::Transparent);
    let letters = |text: &str| text.chars().filter(|character| character.is_alphabetic()).collect::<String>();
    drawn.filter_map(|element| element.text.as_deref()).map(letters).filter(|text| !text.is_empty())
}
