//! Text that held for `stable_ms` and was then removed by a timer alone. It is a toast, and counts as present although
//! the criteria had to wait for that very timer.

use std::collections::HashMap;

use tapproof_plan::Check;
use tapproof_screen::{Screen, Visibility, Work, WorkKind};

use crate::{
    finding::{Finding, Holds},
    history::{History, ScreenRead},
};

#[derive(Clone, Default)]
pub(crate) struct Toasts(Vec<Shown>);

/// A criterion that held on a run of reads.
#[derive(Clone)]
struct Shown {
    check: Check,
    since_ms: u64,
    last: ScreenRead,
    /// Whether the toast went away by itself: it had shown for long enough, and no answer from a server removed it.
    has_timed_out: bool,
}

impl Toasts {
    /// What is known once this read has been seen too.
    pub(crate) fn after<'c>(
        &self,
        history: &History,
        leaves: impl Iterator<Item = &'c Check>,
        read: &ScreenRead,
    ) -> Self {
        let context = history.context(&read.screen);
        let next = |check: &Check| {
            let earlier = self.0.iter().find(|shown| shown.check == *check);
            let run = earlier.filter(|shown| !shown.has_timed_out && shown.last.number + 1 == read.number);
            let finding = context.examine(check);
            if finding.holds == Holds::Yes {
                let since_ms = run.map_or(read.at_ms, |run| run.since_ms);
                return Some(Shown { check: check.clone(), since_ms, last: read.clone(), has_timed_out: false });
            }
            let is_covered =
                finding.elements.iter().any(|&index| context.tree.visibility(index) == Visibility::Covered);
            let timed_out = |run: &&Shown| {
                let (before, now) = (requests(history, &run.last), requests(history, read));
                run.last.requested_ms >= run.since_ms.saturating_add(history.plan.stable_ms())
                    && before == now
                    && now.iter().all(|(_, kind)| *kind != WorkKind::Answer)
            };
            let toast = earlier.filter(|shown| shown.has_timed_out).or(run.filter(timed_out));
            toast.filter(|_| !is_covered).map(|shown| Shown { has_timed_out: true, ..shown.clone() })
        };
        Self(leaves.filter(|leaf| leaf.traits().may_be_toast).filter_map(next).collect())
    }

    /// The finding for a toast and the last read that showed it, unless something else has been said in its stead.
    pub(crate) fn finding(&self, history: &History, check: &Check, now: &Screen) -> Option<(Finding, ScreenRead)> {
        let Shown { last, .. } = self.0.iter().find(|shown| shown.has_timed_out && shown.check == *check)?;
        let context = history.context(&last.screen);
        let (finding, tree) = (context.examine(check), &context.tree);
        let own: Vec<usize> = finding.elements.iter().flat_map(|&at| tree.descendants(at).chain([at])).collect();
        let mut known = HashMap::<String, usize>::new();
        for (_, text) in texts(&last.screen).filter(|(index, _)| !own.contains(index)) {
            *known.entry(letters(text)).or_default() += 1;
        }
        let own_words: Vec<String> = own.iter().filter_map(|&at| tree.get(at).text.as_deref()).map(letters).collect();
        // A button that says "Copied" for a moment goes back to what it said before the input.
        let is_caption = |words: &String| {
            let before = history.before_action.iter().flat_map(|read| texts(&read.screen));
            own.iter().any(|&at| tree.owner(at).is_some())
                && before.into_iter().any(|(_, text)| letters(text) == *words)
        };
        // The answer to a request that outlasted the toast may add what it likes, elsewhere.
        let expects_more = !requests(history, last).is_empty();
        let is_its_place = |index: usize| {
            let (element, places) = (&now.elements[index], own.iter().map(|&at| tree.get(at)));
            let is_same = |a: &Option<String>, b: &Option<String>| a.is_some() && a == b;
            places
                .into_iter()
                .any(|old| is_same(&old.key, &element.key) || is_same(&old.identifier, &element.identifier))
        };
        let is_harmless = |(index, text): (usize, &str)| {
            let words = letters(text);
            match known.get_mut(&words).filter(|left| **left > 0) {
                Some(left) => *left -= 1,
                None => {
                    return !own_words.contains(&words)
                        && (is_caption(&words) || (expects_more && !is_its_place(index)));
                }
            }
            true
        };
        let message = format!("{}, until a timer removed it", finding.message);
        // One that slides out is still in the tree.
        let has_slid_out = |&(index, text): &(usize, &str)| {
            now.elements[index].visibility == Visibility::OffScreen
                && own.iter().any(|&at| tree.get(at).text.as_deref() == Some(text))
        };
        let is_toast = texts(now).filter(|text| !has_slid_out(text)).all(is_harmless);
        is_toast.then(|| (Finding { message, ..finding }, last.clone()))
    }
}

/// The work on a read that is not a timer. Where requests cannot be seen, a busy sign stands for one.
fn requests(history: &History, read: &ScreenRead) -> Vec<(String, WorkKind)> {
    let work = match history.shows_requests() {
        true => history.pending(&read.screen).cloned().collect(),
        false => history.work(&read.screen, &[]),
    };
    work.into_iter().filter(|work| work.kind != WorkKind::Timer).map(|Work { name, kind, .. }| (name, kind)).collect()
}

fn texts(screen: &Screen) -> impl Iterator<Item = (usize, &str)> {
    let drawn = screen.elements.iter().enumerate().filter(|(_, element)| element.visibility != Visibility::Transparent);
    drawn.filter_map(|(index, element)| Some((index, element.text.as_deref()?)))
}

/// A text without its digits, since a clock says nothing new.
fn letters(text: &str) -> String {
    text.chars().filter(|character| character.is_alphabetic()).collect()
}
