//! How a wait for criteria came out, and whether the last input made the difference. A criterion that held before a
//! tap says nothing about that tap, and nor does one that tapproof's own dismissing or scrolling made true.

use std::collections::{BTreeMap, BTreeSet};

use tapproof_plan::{Check, Criterion, secret::credentials};
use tapproof_protocol::{event::Purpose, task::AssertionResult};
use tapproof_screen::{
    Element, Read,
    doubt::{Doubt, DoubtKind},
};
use tapproof_types::{error::Error, ids::DeviceId};

use crate::{
    blind_spot,
    finding::{Context, Finding, Holds, reveal},
    history::{Aid, History, ScreenRead},
    lists, pixels,
    watch::{Ending, Judged, Watch},
};

/// The last input step that was not optional.
pub(crate) struct Input {
    pub step: usize,
    before: BTreeMap<Option<String>, Before>,
    /// Devices that were scrolled or otherwise touched afterwards.
    touched_since: BTreeSet<Option<String>>,
}

/// The state of one device at the moment when an input acted.
pub(crate) struct Before {
    pub read: ScreenRead,
    /// The fields that had been typed into by then.
    pub typed: Vec<Element>,
    pub at_ms: u64,
    /// How many launches there had been.
    pub launches: usize,
    /// The criteria whose pictures differed from their baselines.
    pub unlike: Vec<Check>,
    /// The screen before tapproof scrolled to the input's target, if it did.
    pub unscrolled: Option<ScreenRead>,
}

pub(crate) struct Outcome {
    /// The checkpoint's step; `None` for success criteria.
    pub step: Option<usize>,
    pub device: Option<String>,
    pub failure: Option<Error>,
    pub doubts: Vec<Doubt>,
    pub assertions: Vec<AssertionResult>,
    pub limitations: Vec<String>,
    /// Unless it failed, its criteria other than `screen_changed` and `assert`.
    pub met: Vec<Met>,
    /// Why the input gets no credit for a criterion that it may have changed.
    pub uncredited: Option<Doubt>,
    /// Whether it was judged with the plan's own app in front, or an app that its criteria name.
    pub at_home: bool,
    /// How many exchanges had been recorded when the criteria came to hold.
    pub exchanges_before: usize,
    /// How many inputs the device had had.
    pub inputs: usize,
    /// The step of the input whose effect it could show.
    pub input: Option<usize>,
}

pub(crate) struct Met {
    pub leaf: Check,
    /// The number of the read that decided it.
    pub read: u64,
    /// Whether the criterion was false before the last input, and nothing else accounts for the change.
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

impl Before {
    /// A device with this read, and no picture compared or scroll made for the input.
    pub(crate) fn of(history: &History, read: ScreenRead, at_ms: u64) -> Self {
        let (typed, launches) = (history.typed.clone(), history.launches);
        Self { read, typed, at_ms, launches, unlike: Vec::new(), unscrolled: None }
    }

    /// The device that the input acted on.
    pub(crate) fn acted_on(history: &History) -> Option<Self> {
        let (unlike, unscrolled) = (history.unlike_before_action.clone(), history.unscrolled.clone());
        Some(Self { unlike, unscrolled, ..Self::of(history, history.before_action.clone()?, history.acted_ms) })
    }

    /// Any other device.
    pub(crate) fn untouched(history: &History) -> Option<Self> {
        history.last.as_ref().map(|read| Self::of(history, read.clone(), read.at_ms))
    }
}

impl Input {
    pub(crate) fn new(step: usize, before: BTreeMap<Option<String>, Before>) -> Self {
        Self { step, before, touched_since: BTreeSet::new() }
    }

    pub(crate) fn note_other_touch(&mut self, device: &Option<String>) {
        self.touched_since.insert(device.clone());
    }

    /// Whether the screen from before this input shows that the criterion did not hold then.
    fn refutes(&self, criterion: &Criterion, watch: &Watch, history: &History, device: &Option<String>) -> bool {
        let Some(Before { read, typed, at_ms, unlike, launches, .. }) = self.before.get(device) else { return false };
        let was_read = matches!(read.screen.read, Read::Available | Read::Empty);
        let was_elsewhere = was_read && read.screen.app.is_some() && watch.wrong_app(history, &read.screen).is_some();
        // These hold or not whichever app is in front.
        let is_off_screen =
            |leaf: &&Check| matches!(leaf, Check::ClipboardEquals { .. } | Check::FileDownloaded { .. });
        if was_elsewhere && !criterion.check.leaves().iter().any(is_off_screen) {
            // The plan's own launch would have brought the app's screen, whatever the input did.
            return history.launches == *launches;
        }
        // What a later scroll or dismissal brought into view was not this input's doing.
        let is_touched = self.touched_since.contains(device);
        let is_anywhere = |leaf: &&Check| leaf.scrolls() && !leaf.traits().is_absence;
        let revealed = (is_touched || criterion.check.leaves().iter().any(is_anywhere)).then(|| reveal(&read.screen));
        let screens = std::iter::once(&*read.screen).chain(&revealed);
        let contexts: Vec<Context<'_>> = screens
            .map(|screen| Context { typed, is_typing: false, until_ms: *at_ms, ..history.context(screen) })
            .collect();
        let is_refuted = |leaf: &Check, context: &Context<'_>| {
            if unlike.contains(leaf) {
                return !is_touched;
            }
            let finding = context.examine(leaf);
            // "Are you sure?" may hide the row that it is about, which the last screen without it then has.
            let is_hidden =
                |finding: &Finding| finding.doubt.as_ref().is_some_and(|own| own.kind == DoubtKind::HiddenTree);
            let earlier = history.before_inputs.iter().rev().filter(|earlier| earlier.number < read.number);
            let mut findings =
                std::iter::once(finding).chain(earlier.map(|own| history.context(&own.screen).examine(leaf)));
            let Some(finding) = findings.find(|finding| !is_hidden(finding)) else { return false };
            let too_few =
                matches!(leaf, Check::ElementCount { count, .. } if Some(finding.elements.len()) <= count.known());
            // Rows that were out of the tree may have made up the count.
            let is_partial = || !context.tree.lists().is_empty() && history.must_search(leaf, &context.tree);
            finding.holds == Holds::No && !(too_few && is_partial())
        };
        // A clock changes the screen too, so `screen_changed` never shows what an input did, and nor does `assert`.
        let leaves = criterion.check.leaves().into_iter().filter(|leaf| !leaf.traits().is_weak);
        leaves
            .map(|leaf| contexts.iter().all(|context| is_refuted(leaf, context)))
            .reduce(|a, b| a && b)
            .unwrap_or(false)
    }
}

impl Outcome {
    pub(crate) fn of(watch: &Watch, history: &History, input: Option<&Input>, place: Place<'_>) -> Self {
        let findings = watch.findings(history);
        let (failure, mut doubts) = match watch.ending(history) {
            Ending::Met => (None, Vec::new()),
            Ending::Doubted(doubts) => (None, doubts),
            Ending::Failed(error) => (Some(error), Vec::new()),
        };
        let obstacle = watch.last.as_ref().and_then(|read| watch.obstacle(history, &read.screen));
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
            at_home: watch.is_at_home(history),
            exchanges_before: place.exchanges_before,
            inputs: history.inputs,
            input: input.map(|input| input.step),
            failure,
        };
        let before = input.and_then(|input| input.before.get(place.name));
        for (criterion, judged) in watch.criteria.iter().zip(&findings) {
            let Some(read) = judged.read.as_ref().or(watch.last.as_ref()) else { continue };
            let dismissal = dismissal_that_removed(judged, history).filter(|_| outcome.failure.is_none());
            let overruled = dismissal.as_ref().map(|doubt| &doubt.message).or(overruled.as_ref());
            outcome.assertions.push(assertion(criterion, judged, read, overruled, place));
            doubts.extend(dismissal);
            if outcome.failure.is_some() || judged.leaf.traits().is_weak {
                continue;
            }
            let has_changed = input.zip(before).is_some_and(|(input, before)| {
                !pixels::may_have_been_missed(&before.read.screen, &read.screen, &judged.finding)
                    && input.refutes(criterion, watch, history, place.name)
            });
            let uncredited = before.and_then(|before| match has_changed {
                true => aid_that_explains(judged, read, history, &before.read)
                    .or_else(|| scroll_that_explains(judged, read, history, before))
                    .or_else(|| flow_scroll_that_explains(judged, history, &before.read))
                    .or_else(|| control_that_explains(judged, read, history, &before.read))
                    .or_else(|| crate::flow::only_a_hint(judged.leaf, &judged.finding, &read.screen))
                    .or_else(|| names_token(criterion)),
                false => unread_before(judged, history, &before.read),
            });
            let differs = has_changed && uncredited.is_none();
            outcome.met.push(Met { leaf: judged.leaf.clone(), read: read.number, differs });
            outcome.uncredited = outcome.uncredited.or(uncredited);
        }
        let pictured = |doubt: Doubt| Doubt { step: place.step.filter(|_| history.plan.flow.is_some()), ..doubt };
        Self { doubts: doubts.into_iter().map(pictured).collect(), ..outcome }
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
    read: &ScreenRead,
    overruled: Option<&String>,
    place: Place<'_>,
) -> AssertionResult {
    let (finding, checked) = (&judged.finding, !judged.awaits_search);
    let unchecked = match judged.leaf.baseline() {
        Some(_) => "it was not checked, because no picture was compared",
        None => "it was not checked, because its list was not searched",
    };
    let message = if checked { &finding.message } else { unchecked };
    AssertionResult {
        assertion: criterion.clone(),
        passed: finding.holds == Holds::Yes && checked && overruled.is_none(),
        checked,
        observed: finding.observed.clone().filter(|_| checked),
        message: overruled.map_or(message, String::as_str).to_owned(),
        device_id: Some(place.device.clone()),
        step: place.step,
        observation: Some(read.digest.short().to_owned()),
        elements: finding.elements.clone(),
        pictures: finding.pictures.clone(),
    }
}

/// An absence proves nothing if what it names went away with a dismissal, unless that came back before a later input.
fn dismissal_that_removed(judged: &Judged<'_>, history: &History) -> Option<Doubt> {
    let is_there = |read: &ScreenRead| history.context(&read.screen).examine(judged.leaf).holds == Holds::No;
    let removed = |aid: &&Aid| {
        let mut later = history.before_inputs.iter().filter(|read| read.number > aid.before.number);
        aid.purpose == Purpose::Dismiss
            && is_there(&aid.before)
            && !aid.after.as_ref().is_some_and(is_there)
            && !later.any(is_there)
    };
    let aid = history.aids.iter().filter(|_| judged.leaf.traits().is_absence).find(removed)?;
    let message = format!("{} was false until tapproof dismissed something ({})", judged.leaf, aid.action);
    Some(Doubt::new(DoubtKind::Interference, message).hint("take that out of `dismiss`, or tap it in a step"))
}

/// A dismissal, a scroll or a write after the input, which may be why a criterion that was false before the input now holds.
fn aid_that_explains(judged: &Judged<'_>, read: &ScreenRead, history: &History, before: &ScreenRead) -> Option<Doubt> {
    let explains = |aid: &&Aid| match aid.purpose {
        _ if history.held_on(judged.leaf, &aid.before) => false,
        Purpose::Dismiss => {
            let held_after = aid.after.as_ref().is_none_or(|after| history.held_on(judged.leaf, after));
            held_after && !blind_spot::hides_tree(&aid.before.screen)
        }
        Purpose::Search => {
            let scrolls = |above: usize| read.screen.elements[above].scroll.is_some();
            let is_in_list = judged.finding.elements.iter().all(|&index| read.screen.ancestors(index).any(scrolls));
            !judged.searches
                && is_in_list
                && lists::has_same_rows(&before.screen, &aid.before.screen, lists::is_recycled)
        }
        Purpose::Step => true,
    };
    let between = history.aids.iter().filter(|aid| (before.number..read.number).contains(&aid.before.number));
    let aid = between.into_iter().find(explains)?;
    let message = format!("{} came true only after tapproof's own `{}`", judged.leaf, aid.action);
    let doubt = Doubt::new(DoubtKind::Interference, message);
    let is_write = aid.purpose == Purpose::Step;
    Some(if is_write { doubt.hint("check the last input with an `expect` before the request") } else { doubt })
}

/// The scroll to the input's target took it out of view, or only a search of rows that the input left alone found it.
fn scroll_that_explains(judged: &Judged<'_>, read: &ScreenRead, history: &History, before: &Before) -> Option<Doubt> {
    let held = |earlier: &&ScreenRead| {
        let context = Context { typed: &before.typed, until_ms: before.at_ms, ..history.context(&earlier.screen) };
        context.examine(judged.leaf).holds == Holds::Yes
    };
    let doubt = |message: String, hint: &str| Some(Doubt::new(DoubtKind::Interference, message).hint(hint));
    if before.unscrolled.as_ref().filter(held).is_some() {
        let message = format!("{} held until tapproof scrolled to the last input's target", judged.leaf);
        return doubt(
            message,
            "assert something that the input changes; if it is to scroll back, put a scroll_to step before it",
        );
    }
    let is_fetched = judged.searches
        && judged.leaf.scrolls()
        && !judged.leaf.traits().is_absence
        && !history.held_on(judged.leaf, read);
    if is_fetched && lists::has_same_rows(&before.read.screen, &read.screen, |_| true) {
        let message =
            format!("{} was found by scrolling to rows that may have been there before the last input", judged.leaf);
        return doubt(message, "also assert something that the input changes in view");
    }
    None
}

/// After the input, the plan itself hid the app behind the notification shade, or set the clipboard.
fn control_that_explains(
    judged: &Judged<'_>,
    read: &ScreenRead,
    history: &History,
    before: &ScreenRead,
) -> Option<Doubt> {
    let is_in_shade =
        |read: &ScreenRead| read.screen.app.as_ref().is_some_and(|app| history.is_open_shade(&app.app_id));
    let finds_nothing = judged.leaf.traits().is_absence && judged.finding.elements.is_empty();
    let step = match judged.leaf {
        Check::ClipboardEquals { .. } if history.has_just_set_clipboard() => "set_clipboard",
        _ if finds_nothing && is_in_shade(read) && !is_in_shade(before) => "open_notifications",
        _ => return None,
    };
    let message = format!("{} may hold only because of `{step}`", judged.leaf);
    Some(
        Doubt::new(DoubtKind::Interference, message)
            .hint("also check the last input with an `expect` before that step"),
    )
}

/// A flow's checks are about what is in view, so its own scrolling after the input can make one come true.
fn flow_scroll_that_explains(judged: &Judged<'_>, history: &History, before: &ScreenRead) -> Option<Doubt> {
    let (query, is_visible) = judged.leaf.query()?;
    let scroll = history.aids.iter().find(|aid| aid.purpose == Purpose::Search && aid.before.number > before.number)?;
    let held = history.context(&scroll.before.screen).examine(judged.leaf).holds == Holds::Yes;
    let doubt = Doubt::new(DoubtKind::Interference, format!("{} came true only by scrolling", judged.leaf));
    (!held && (!is_visible || crate::flow::may_have(&before.screen, query)))
        .then(|| doubt.hint("also check something that the input changes in view"))
}

/// A node masks a token only once it has been told of it, so an earlier screen may have shown it in the clear.
fn names_token(criterion: &Criterion) -> Option<Doubt> {
    let message = format!("{criterion} names a token from an HTTP answer, which may have been on the screen all along");
    let doubt = || Doubt::new(DoubtKind::NoEffect, message).hint("add a criterion that the last input changes");
    credentials::has_marker(&serde_json::json!(criterion).to_string()).then(doubt)
}

/// The screen before the input could not tell whether a criterion held, since its tree was cut short.
fn unread_before(judged: &Judged<'_>, history: &History, before: &ScreenRead) -> Option<Doubt> {
    let cut = blind_spot::cut(&before.screen)?;
    let message = format!("{} may have held before the last input too: {}", judged.leaf, cut.message);
    (history.context(&before.screen).examine(judged.leaf).holds == Holds::Undecided).then_some(Doubt { message, ..cut })
}
