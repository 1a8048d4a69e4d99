//! How a wait for criteria came out, and whether the last input made the difference: a criterion that held before
//! a tap says nothing about that tap.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    finding::{Holds, Scene},
    pixels,
    watch::{Judged, Watch},
    witness::{Look, Witness},
};
use crate::{
    error::Error,
    ids::DeviceId,
    plan::{Check, Criterion},
    screen::{Element, Read, Screen, Visibility},
    task::AssertionResult,
};

/// The last input step that was not optional.
pub(super) struct Input {
    pub step: usize,
    /// Each device's screen when it acted, with the fields that had been typed into by then, and the time there.
    before: BTreeMap<Option<String>, (Look, Vec<Element>, u64)>,
    /// Devices that were scrolled or otherwise touched afterwards.
    touched_since: BTreeSet<Option<String>>,
}

pub(super) struct Outcome {
    /// The checkpoint's step; nothing for success criteria.
    pub step: Option<usize>,
    pub device: Option<String>,
    pub failure: Option<Error>,
    pub assertions: Vec<AssertionResult>,
    pub limitations: Vec<String>,
    /// Some criterion that held is more than `screen_changed`.
    pub has_substance: bool,
    /// Some such criterion is about the screen, not about traffic.
    pub reads_screen: bool,
    /// Some criterion that held did not before the last input.
    pub differs: bool,
    /// It was judged with the plan's own app in front, or one that its criteria name.
    pub at_home: bool,
    /// How many exchanges had been recorded when the criteria came to hold.
    pub exchanges_before: usize,
}

impl Input {
    pub(super) fn new(step: usize, before: BTreeMap<Option<String>, (Look, Vec<Element>, u64)>) -> Self {
        Self { step, before, touched_since: BTreeSet::new() }
    }

    pub(super) fn note_other_touch(&mut self, device: &Option<String>) {
        self.touched_since.insert(device.clone());
    }

    /// Whether the screen from before this input shows that the criterion did not hold then.
    fn refutes(&self, criterion: &Criterion, watch: &Watch, witness: &Witness, device: &Option<String>) -> bool {
        let Some((look, typed, acted_ms)) = self.before.get(device) else { return false };
        let was_read = matches!(look.screen.read, Read::Available | Read::Empty);
        if was_read && look.screen.app.is_some() && watch.wrong_app(witness, &look.screen).is_some() {
            return true;
        }
        // What a later scroll or dismissal brought into view was not this input's doing.
        let revealed = self.touched_since.contains(device).then(|| reveal(&look.screen));
        let screens = std::iter::once(&*look.screen).chain(&revealed);
        let scenes: Vec<Scene<'_>> =
            screens.map(|screen| Scene { typed, until_ms: *acted_ms, ..witness.scene(screen) }).collect();
        let is_refuted = |leaf: &Check, scene: &Scene<'_>| {
            let finding = scene.examine(leaf);
            let too_few =
                matches!(leaf, Check::ElementCount { count, scroll: true, .. } if finding.elements.len() <= *count);
            // Rows that were out of the tree may have made up the count.
            finding.holds == Holds::No && (!too_few || scene.tree.lists().is_empty())
        };
        // A clock changes the screen too, so `screen_changed` never shows what an input did.
        let leaves = criterion.check.leaves().into_iter().filter(|leaf| !matches!(leaf, Check::ScreenChanged {}));
        leaves.map(|leaf| scenes.iter().all(|scene| is_refuted(leaf, scene))).reduce(|a, b| a && b).unwrap_or(false)
    }
}

impl Outcome {
    pub(super) fn of(
        watch: &Watch,
        witness: &Witness,
        input: Option<&Input>,
        device: (&Option<String>, &DeviceId),
        step: Option<usize>,
        exchanges_before: usize,
    ) -> Self {
        let (name, id) = device;
        let (failure, findings) = (watch.failure(witness), watch.findings(witness));
        let obstacle = watch.last.as_ref().and_then(|look| watch.obstacle(witness, &look.screen));
        let all_hold = findings.iter().all(|judged| judged.finding.holds == Holds::Yes);
        // A criterion that holds on the wrong screen, or not for long enough, has not passed.
        let overruled = obstacle.or(failure.clone().filter(|_| all_hold));

        let judged = || watch.criteria.iter().zip(&findings);
        let substantial = || judged().filter(|(_, judged)| !matches!(judged.leaf, Check::ScreenChanged {}));
        let assertion = |(criterion, judged): (&Criterion, &Judged<'_>)| AssertionResult {
            assertion: criterion.clone(),
            passed: judged.finding.holds == Holds::Yes && overruled.is_none(),
            observed: judged.finding.observed.clone(),
            message: overruled.as_ref().map_or(&judged.finding.message, |error| &error.message).clone(),
            device_id: Some(id.clone()),
            step,
            observation: judged.look.as_ref().or(watch.last.as_ref()).map(|look| look.digest.short().to_owned()),
            elements: judged.finding.elements.clone(),
        };
        let was_missed = |judged: &Judged<'_>| {
            let look = judged.look.as_ref().or(watch.last.as_ref());
            let looks = input.and_then(|input| input.before.get(name)).zip(look);
            looks.is_some_and(|((before, ..), now)| {
                pixels::may_have_been_missed(&before.screen, &now.screen, &judged.finding)
            })
        };
        let at_home = |look: &Look| Watch::new(watch.criteria.clone(), false).obstacle(witness, &look.screen).is_none();
        Self {
            step,
            device: name.clone(),
            assertions: judged().map(assertion).collect(),
            limitations: findings.iter().filter_map(|judged| judged.finding.limitation.clone()).collect(),
            has_substance: substantial().next().is_some(),
            reads_screen: substantial().any(|(_, judged)| judged.leaf.requests().is_none()),
            differs: input.is_some_and(|input| {
                substantial()
                    .any(|(criterion, judged)| !was_missed(judged) && input.refutes(criterion, watch, witness, name))
            }),
            at_home: watch.last.as_ref().is_some_and(at_home),
            exchanges_before,
            failure,
        }
    }
}

fn reveal(screen: &Screen) -> Screen {
    let mut revealed = screen.clone();
    for element in revealed.elements.iter_mut().filter(|element| element.visibility != Visibility::Transparent) {
        element.visibility = Visibility::Visible;
    }
    revealed
}
