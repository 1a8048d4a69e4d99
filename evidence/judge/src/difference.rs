//! How a wait for criteria came out, and whether the last input made the difference. A criterion that held before a
//! tap says nothing about that tap, and nor does one that tapproof's own dismissing or scrolling made true.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    blind_spot,
    finding::{Finding, Holds, Scene, reveal},
    lists, pixels,
    watch::{Ending, Judged, Watch},
    witness::{Aid, Look, Witness},
};
use tapproof_model::{
    doubt::{Doubt, DoubtKind},
    error::Error,
    event::Purpose,
    ids::DeviceId,
    plan::{Check, Criterion},
    screen::{Element, Read},
    task::AssertionResult,
};

/// The last input step that was not optional.
pub(crate) struct Input {
    pub step: usize,
    before: BTreeMap<Option<String>, Before>,
    /// Devices that were scrolled or otherwise touched afterwards.
    touched_since: BTreeSet<Option<String>>,
}

/// One device when an input acted.
pub(crate) struct Before {
    pub look: Look,
    /// The fields that had been typed into by then.
    pub typed: Vec<Element>,
    pub at_ms: u64,
}

pub(crate) struct Outcome {
    /// The checkpoint's step; nothing for success criteria.
    pub step: Option<usize>,
    pub device: Option<String>,
    pub failure: Option<Error>,
    pub doubts: Vec<Doubt>,
    pub assertions: Vec<AssertionResult>,
    pub limitations: Vec<String>,
    /// Unless it failed, its criteria other than `screen_changed`.
    pub met: Vec<Met>,
    /// Why the input gets no credit for a criterion that it may have changed.
    pub uncredited: Option<Doubt>,
    /// It was judged with the plan's own app in front, or one that its criteria name.
    pub at_home: bool,
    /// How many exchanges had been recorded when the criteria came to hold.
    pub exchanges_before: usize,
    /// How many inputs the device had had.
    pub inputs: usize,
}

pub(crate) struct Met {
    pub leaf: Check,
    /// The number of the look that decided it.
    pub look: u64,
    /// It did not hold before the last input, and nothing else accounts for the change.
    pub differs: bool,
}

/// Where and when a wait for criteria took place.
#[derive(Clone, Copy)]
pub(crate) struct Place<'a> {
    pub name: &'a Option<String>,
    pub device: &'a DeviceId,
    pub step: Option<usize>,
    pub exchanges_before: usize,
}

impl Input {
    pub(crate) fn new(step: usize, before: BTreeMap<Option<String>, Before>) -> Self {
        Self { step, before, touched_since: BTreeSet::new() }
    }

    pub(crate) fn note_other_touch(&mut self, device: &Option<String>) {
        self.touched_since.insert(device.clone());
    }

    /// Whether the screen from before this input shows that the criterion did not hold then.
    fn refutes(&self, criterion: &Criterion, watch: &Watch, witness: &Witness, device: &Option<String>) -> bool {
        let Some(Before { look, typed, at_ms }) = self.before.get(device) else { return false };
        let was_read = matches!(look.screen.read, Read::Available | Read::Empty);
        if was_read && look.screen.app.is_some() && watch.wrong_app(witness, &look.screen).is_some() {
            return true;
        }
        // What a later scroll or dismissal brought into view was not this input's doing.
        let revealed = self.touched_since.contains(device).then(|| reveal(&look.screen));
        let screens = std::iter::once(&*look.screen).chain(&revealed);
        let scenes: Vec<Scene<'_>> =
            screens.map(|screen| Scene { typed, until_ms: *at_ms, ..witness.scene(screen) }).collect();
        let is_refuted = |leaf: &Check, scene: &Scene<'_>| {
            let finding = scene.examine(leaf);
            // "Are you sure?" may hide the row that it is about, which the last screen without it then has.
            let is_hidden =
                |finding: &Finding| finding.doubt.as_ref().is_some_and(|own| own.kind == DoubtKind::HiddenTree);
            let earlier = witness.before_inputs.iter().rev().filter(|earlier| earlier.number < look.number);
            let mut findings =
                std::iter::once(finding).chain(earlier.map(|own| witness.scene(&own.screen).examine(leaf)));
            let Some(finding) = findings.find(|finding| !is_hidden(finding)) else { return false };
            let too_few = matches!(leaf, Check::ElementCount { count, .. } if finding.elements.len() <= *count);
            // Rows that were out of the tree may have made up the count.
            let is_partial = || !scene.tree.lists().is_empty() && witness.must_search(leaf, &scene.tree);
            finding.holds == Holds::No && !(too_few && is_partial())
        };
        // A clock changes the screen too, so `screen_changed` never shows what an input did.
        let leaves = criterion.check.leaves().into_iter().filter(|leaf| !matches!(leaf, Check::ScreenChanged {}));
        leaves.map(|leaf| scenes.iter().all(|scene| is_refuted(leaf, scene))).reduce(|a, b| a && b).unwrap_or(false)
    }
}

impl Outcome {
    pub(crate) fn of(watch: &Watch, witness: &Witness, input: Option<&Input>, place: Place<'_>) -> Self {
        let findings = watch.findings(witness);
        let (failure, mut doubts) = match watch.ending(witness) {
            Ending::Met => (None, Vec::new()),
            Ending::Doubted(doubts) => (None, doubts),
            Ending::Failed(error) => (Some(error), Vec::new()),
        };
        let obstacle = watch.last.as_ref().and_then(|look| watch.obstacle(witness, &look.screen));
        let all_hold = findings.iter().all(|judged| judged.finding.holds == Holds::Yes);
        // A criterion that holds on the wrong screen, too briefly or too soon has not passed.
        let overruled = obstacle.or(failure.clone().filter(|_| all_hold)).map(|error| error.message);
        let busy = doubts.iter().find(|doubt| doubt.kind == DoubtKind::Busy).map(|doubt| doubt.message.clone());
        let overruled = overruled.or(busy);

        let mut outcome = Self {
            step: place.step,
            device: place.name.clone(),
            doubts: Vec::new(),
            assertions: Vec::new(),
            limitations: findings.iter().filter_map(|judged| judged.finding.limitation.clone()).collect(),
            met: Vec::new(),
            uncredited: None,
            at_home: watch.is_at_home(witness),
            exchanges_before: place.exchanges_before,
            inputs: witness.inputs,
            failure,
        };
        let before = input.and_then(|input| input.before.get(place.name));
        for (criterion, judged) in watch.criteria.iter().zip(&findings) {
            let Some(look) = judged.look.as_ref().or(watch.last.as_ref()) else { continue };
            let dismissal = dismissal_that_removed(judged, witness).filter(|_| outcome.failure.is_none());
            let overruled = dismissal.as_ref().map(|doubt| &doubt.message).or(overruled.as_ref());
            outcome.assertions.push(assertion(criterion, judged, look, overruled, place));
            doubts.extend(dismissal);
            if outcome.failure.is_some() || matches!(judged.leaf, Check::ScreenChanged {}) {
                continue;
            }
            let has_changed = input.zip(before).is_some_and(|(input, before)| {
                !pixels::may_have_been_missed(&before.look.screen, &look.screen, &judged.finding)
                    && input.refutes(criterion, watch, witness, place.name)
            });
            let uncredited = before.and_then(|before| match has_changed {
                true => aid_that_explains(judged, look, witness, &before.look),
                false => unread_before(judged, witness, &before.look),
            });
            let differs = has_changed && uncredited.is_none();
            outcome.met.push(Met { leaf: judged.leaf.clone(), look: look.number, differs });
            outcome.uncredited = outcome.uncredited.or(uncredited);
        }
        Self { doubts, ..outcome }
    }

    pub(crate) fn differs(&self) -> bool {
        self.met.iter().any(|met| met.differs)
    }

    /// Some criterion that held is about the screen, not about traffic.
    pub(crate) fn reads_screen(&self) -> bool {
        self.met.iter().any(|met| met.leaf.requests().is_none())
    }
}

fn assertion(
    criterion: &Criterion,
    judged: &Judged<'_>,
    look: &Look,
    overruled: Option<&String>,
    place: Place<'_>,
) -> AssertionResult {
    let (finding, checked) = (&judged.finding, !judged.awaits_search);
    let message = if checked { &finding.message } else { "it was not checked, because its list was not searched" };
    AssertionResult {
        assertion: criterion.clone(),
        passed: finding.holds == Holds::Yes && checked && overruled.is_none(),
        checked,
        observed: finding.observed.clone().filter(|_| checked),
        message: overruled.map_or(message, String::as_str).to_owned(),
        device_id: Some(place.device.clone()),
        step: place.step,
        observation: Some(look.digest.short().to_owned()),
        elements: finding.elements.clone(),
    }
}

/// An absence proves nothing if what it names went away with a dismissal, unless that came back before a later input.
fn dismissal_that_removed(judged: &Judged<'_>, witness: &Witness) -> Option<Doubt> {
    let is_there = |look: &Look| witness.scene(&look.screen).examine(judged.leaf).holds == Holds::No;
    let removed = |aid: &&Aid| {
        let mut later = witness.before_inputs.iter().filter(|look| look.number > aid.before.number);
        aid.purpose == Purpose::Dismiss
            && is_there(&aid.before)
            && !aid.after.as_ref().is_some_and(is_there)
            && !later.any(is_there)
    };
    let aid = witness.aids.iter().filter(|_| judged.leaf.traits().is_absence).find(removed)?;
    let message = format!("{} was false until tapproof dismissed something ({})", judged.leaf, aid.action);
    Some(Doubt::new(DoubtKind::Interference, message).hint("take that out of `dismiss`, or tap it in a step"))
}

/// A dismissal or a scroll after the input, which may be why a criterion that was false before the input now holds.
fn aid_that_explains(judged: &Judged<'_>, look: &Look, witness: &Witness, before: &Look) -> Option<Doubt> {
    let explains = |aid: &&Aid| match aid.purpose {
        _ if witness.held_on(judged.leaf, &aid.before) => false,
        Purpose::Dismiss => {
            let held_after = aid.after.as_ref().is_none_or(|after| witness.held_on(judged.leaf, after));
            held_after && !blind_spot::hides_tree(&aid.before.screen)
        }
        Purpose::Search => {
            let scrolls = |above: usize| look.screen.elements[above].scroll.is_some();
            let is_in_list = judged.finding.elements.iter().all(|&index| look.screen.ancestors(index).any(scrolls));
            !judged.searches && is_in_list && lists::has_same_rows(&before.screen, &aid.before.screen)
        }
        Purpose::Step => false,
    };
    let between = witness.aids.iter().filter(|aid| (before.number..look.number).contains(&aid.before.number));
    let aid = between.into_iter().find(explains)?;
    let message = format!("{} came true only after tapproof's own `{}`", judged.leaf, aid.action);
    Some(Doubt::new(DoubtKind::Interference, message))
}

/// The screen before the input could not tell whether a criterion held, since its tree was cut short.
fn unread_before(judged: &Judged<'_>, witness: &Witness, before: &Look) -> Option<Doubt> {
    let cut = blind_spot::cut(&before.screen)?;
    let message = format!("{} may have held before the last input too: {}", judged.leaf, cut.message);
    (witness.scene(&before.screen).examine(judged.leaf).holds == Holds::Undecided).then_some(Doubt { message, ..cut })
}
