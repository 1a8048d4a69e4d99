//! Criteria over time: they must hold together on fresh reads of the right app, once the work that the task's inputs
//! started is done, and keep holding.

mod judged;

use tapproof_plan::{Check, Criterion, StepPath};
use tapproof_protocol::event::{Fact, Purpose};
use tapproof_screen::{
    Read, Screen, Work,
    act::unread,
    doubt::{Doubt, DoubtKind},
};
use tapproof_types::error::{Code, Error};

pub(crate) use self::judged::Judged;
use crate::{
    blind_spot,
    finding::{Context, Finding, Holds, reveal},
    flow::Pass,
    history::{History, ScreenRead},
    picture::Comparison,
    scan,
    toast::Toasts,
};

/// How long a step, or a presence that is not among the last criteria, waits for work that the last action started.
pub const PENDING_GRACE_MS: u64 = 2_000;
/// How long they wait after a changed response, where nothing shows when the app has drawn it.
const RESPONSE_GRACE_MS: u64 = 1_000;

/// The wait for one checkpoint, or for one device's success criteria.
pub struct Watch {
    pub(crate) criteria: Vec<Criterion>,
    /// A checkpoint may also hold in one of the plan's `also_apps`.
    is_checkpoint: bool,
    /// These are the last criteria on their device, so they wait for everything that any input started.
    is_final: bool,
    /// Whether this is an optional checkpoint, which a doubt only skips.
    is_optional: bool,
    standing: Standing,
    /// When the criteria began to hold on every read.
    held_since_ms: Option<u64>,
    /// The number of the first read of that run.
    pub(crate) held_from: u64,
    pub(crate) last: Option<ScreenRead>,
    pages: Option<Vec<ScreenRead>>,
    /// What the whole-list searches found, by criterion.
    scanned: Vec<(Check, Finding)>,
    toasts: Toasts,
    pass: Pass,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    Unmet,
    /// The criteria hold, but pending work may yet change that.
    AwaitingWork,
    /// The criteria hold, and must go on holding until this time on the node's clock.
    Holding {
        until_ms: u64,
    },
    /// The screen is as it should be; a list remains to be searched, or a picture to be compared.
    AwaitingScan,
    Met,
}

/// How a wait came out.
pub(crate) enum Ending {
    Met,
    /// The criteria hold as far as can be seen, and that is not far enough.
    Doubted(Vec<Doubt>),
    Failed(Error),
}

/// When a banner may be dismissed during a wait, without the dismissal becoming the reason why criteria hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Dismiss {
    Now,
    /// The app should first get all its time to meet the criteria by itself.
    AtTimeout,
    Never,
}

impl Watch {
    /// `criteria` have been [filled in](History::fill). They are those of the current step, or else the success
    /// criteria.
    pub fn new(criteria: Vec<Criterion>, history: &History) -> Self {
        let plan = &history.plan;
        // Which steps a branch or a loop will have run is not known, so only one outside them counts.
        let ends_on_checkpoint = || {
            let last =
                plan.steps.iter().enumerate().rev().take_while(|(_, step)| step.action.inner_steps().next().is_none());
            let mut own = last.filter(|(_, step)| step.device == history.device && !step.optional);
            own.any(|(place, _)| plan.is_final_checkpoint(&StepPath::top(place)))
        };
        let is_final = match &history.step {
            Some(path) => plan.is_final_checkpoint(path),
            None => !criteria.is_empty() || (plan.criteria().next().is_some() && !ends_on_checkpoint()),
        };
        Self {
            criteria,
            is_checkpoint: history.step.is_some(),
            is_final,
            is_optional: history.current_step().is_some_and(|step| step.optional && !step.forgives()),
            standing: Standing::Unmet,
            held_since_ms: None,
            held_from: 0,
            last: None,
            pages: None,
            scanned: Vec::new(),
            toasts: Toasts::default(),
            pass: Pass::default(),
        }
    }

    pub fn standing(&self) -> Standing {
        self.standing
    }

    /// When, on the node's clock, a flow's check passed by Maestro's rules.
    pub fn passed_at_ms(&self) -> Option<u64> {
        self.pass.at_ms
    }

    /// Where the criteria would stand after this read. A node need not keep a read that leaves them unmet:
    /// the gap in the reads' numbers breaks the run just as well.
    pub fn appraise(&self, history: &History, read: &ScreenRead) -> Standing {
        if !history.is_fresh(read) || self.obstacle(history, &read.screen).is_some() {
            return Standing::Unmet;
        }
        let judged = self.judge(history, read, false, &[], &self.toasts.after(history, self.leaves(), read));
        if judged.iter().any(|judged| judged.finding.holds != Holds::Yes) {
            return Standing::Unmet;
        }
        if is_digesting(history, read) || !self.awaited(history, read, &judged).is_empty() {
            return Standing::AwaitingWork;
        }
        let continues = self.last.as_ref().is_some_and(|last| last.number + 1 == read.number);
        let since_ms = self.held_since_ms.filter(|_| continues);
        let until_ms = since_ms.unwrap_or(read.at_ms).saturating_add(history.plan.stable_ms());
        let needs_time = history.plan.stable_ms() > 0
            && !history.is_idle(read)
            && !judged.iter().all(|judged| matches!(judged.leaf, Check::TextSeen { .. }));
        if needs_time && (since_ms.is_none() || read.requested_ms < until_ms) {
            Standing::Holding { until_ms }
        } else if judged.iter().any(|judged| judged.awaits_search) {
            Standing::AwaitingScan
        } else {
            Standing::Met
        }
    }

    /// Takes the read of an `observed` event, after the history has.
    pub fn see(&mut self, history: &History, read: &ScreenRead) {
        if let Some(pages) = &mut self.pages {
            return pages.push(read.clone());
        }
        if matches!(self.standing, Standing::Met | Standing::AwaitingScan) {
            return;
        }
        if self.held_since_ms.is_none() || self.last.as_ref().is_none_or(|last| last.number + 1 != read.number) {
            self.held_from = read.number;
        }
        self.standing = self.appraise(history, read);
        self.pass.see(history, &self.criteria, read);
        self.held_since_ms = match self.standing {
            Standing::Holding { until_ms } => Some(until_ms.saturating_sub(history.plan.stable_ms())),
            _ => None,
        };
        let counts = history.is_fresh(read) && self.obstacle(history, &read.screen).is_none();
        self.toasts = if counts { self.toasts.after(history, self.leaves(), read) } else { Toasts::default() };
        self.last = Some(read.clone());
        self.scanned.clear();
    }

    /// Takes any other event, after the history has.
    pub fn hear(&mut self, history: &History, fact: &Fact) {
        match fact {
            Fact::Intent(intent)
                if intent.purpose == Purpose::Search
                    && matches!(self.standing, Standing::Met | Standing::AwaitingScan) => {}
            Fact::Intent(_) => {
                (self.standing, self.held_since_ms, self.toasts) = (Standing::Unmet, None, Toasts::default());
            }
            Fact::ScanStarted {} if self.standing == Standing::AwaitingScan => self.pages = Some(Vec::new()),
            Fact::ScanFinished {} => self.finish_scan(history),
            _ => {}
        }
    }

    /// A list has been searched since the last read.
    pub fn has_scanned(&self) -> bool {
        !self.scanned.is_empty()
    }

    /// Takes what a `compared` event showed.
    pub fn note_comparison(&mut self, history: &History, Comparison { check, finding }: &Comparison) {
        if self.standing == Standing::AwaitingScan && self.unscanned(history).contains(check) {
            self.scanned.push((check.clone(), finding.clone()));
            // One screen serves every picture, whatever came of the first.
            if self.next_scan(history).is_none_or(|next| next.baseline().is_none()) {
                self.conclude_scan(history);
            }
        }
    }

    /// The criterion to take a picture or to search a list for next.
    pub fn next_scan(&self, history: &History) -> Option<Check> {
        self.unscanned(history).into_iter().next()
    }

    /// The last page of the search under way settles the criterion, so the rest of the list can change nothing.
    pub fn has_found(&self, history: &History, check: &Check) -> bool {
        let page = self.pages.iter().flatten().last().filter(|_| !matches!(check, Check::ElementCount { .. }));
        let settles = if check.traits().is_absence { Holds::No } else { Holds::Yes };
        page.is_some_and(|page| history.context(&page.screen).examine(check).holds == settles)
    }

    /// Whether one of the criteria is judged by what is out of view too, and not only in a search of its list.
    pub fn needs_every_row(&self) -> bool {
        self.leaves().any(|leaf| leaf.traits().is_absence && !leaf.scrolls())
    }

    /// Pictures come first, since a search moves the screen.
    fn unscanned(&self, history: &History) -> Vec<Check> {
        let judged = self.last.iter().flat_map(|read| self.judge(history, read, false, &self.scanned, &self.toasts));
        let mut open: Vec<Check> =
            judged.filter(|judged| judged.awaits_search).map(|judged| judged.leaf.clone()).collect();
        open.sort_by_key(|check| check.baseline().is_none());
        open
    }

    /// Whether, on a device with no criteria of its own, its app is still doing what an input started.
    pub fn is_busy(&self, history: &History, read: &ScreenRead) -> bool {
        self.is_final && history.work(&read.screen, &[]).iter().any(|work| !work.background)
    }

    pub fn may_dismiss(&self, history: &History, read: &ScreenRead) -> Dismiss {
        let revealed = reveal(&read.screen);
        let context = history.context(&revealed);
        let must_differ = self.is_final && history.inputs > 0 && !history.plan.allow_unchanged;
        let for_leaf = |leaf: &Check| match context.examine(leaf).holds {
            Holds::No if leaf.traits().is_absence => Dismiss::Never,
            Holds::No if must_differ && !blind_spot::hides_tree(&read.screen) => Dismiss::AtTimeout,
            Holds::Yes | Holds::No | Holds::Undecided => Dismiss::Now,
        };
        let for_criterion = |criterion: &Criterion| criterion.check.leaves().into_iter().map(for_leaf).min();
        self.criteria.iter().filter_map(for_criterion).max().unwrap_or(Dismiss::Now)
    }

    /// Why the criteria are not met. `None` if they are met, or if only a doubt remains.
    pub fn failure(&self, history: &History) -> Option<Error> {
        match self.ending(history) {
            Ending::Met | Ending::Doubted(_) => None,
            Ending::Failed(error) => Some(error),
        }
    }

    /// The same in words, or else the first doubt.
    pub fn why_unmet(&self, history: &History) -> Option<String> {
        match self.ending(history) {
            Ending::Met => None,
            Ending::Doubted(doubts) => doubts.into_iter().next().map(|doubt| doubt.message),
            Ending::Failed(error) => Some(error.message),
        }
    }

    /// What Maestro lets pass is not a failure, but a doubt.
    pub(crate) fn ending(&self, history: &History) -> Ending {
        match self.ending_by_our_rules(history) {
            Ending::Failed(error) if self.pass.has_passed() => {
                Ending::Doubted(vec![Doubt::new(DoubtKind::WeakPass, error.message)])
            }
            ending => ending,
        }
    }

    fn ending_by_our_rules(&self, history: &History) -> Ending {
        let failed = |code, message: &str| Ending::Failed(Error::new(code, message));
        let Some(read) = self.last.as_ref() else {
            return failed(Code::EvidenceUnavailable, "the screen was never read");
        };
        let is_idle = self.criteria.is_empty() && !self.is_busy(history, read);
        if self.standing == Standing::Met || is_idle {
            return Ending::Met;
        }
        let findings = self.findings(history);
        let work = self.awaited(history, read, &findings);
        let busy = (!work.is_empty()).then(|| format!("the app was still busy: {}", work.join(", ")));
        if let Some(obstacle) = self.obstacle(history, &read.screen).filter(|_| !self.criteria.is_empty()) {
            return Ending::Failed(obstacle);
        }
        let unmet = || self.criteria.iter().zip(&findings).filter(|(_, judged)| judged.finding.holds != Holds::Yes);
        let why = |(criterion, judged): (&Criterion, &Judged<'_>)| format!("{criterion}: {}", judged.finding.message);
        if unmet().any(|(_, judged)| judged.finding.doubt.is_none()) {
            return failed(Code::VerificationFailed, &unmet().map(why).chain(busy).collect::<Vec<_>>().join("; "));
        }
        let of_screen =
            unmet().filter_map(|unmet| Some(Doubt { message: why(unmet), ..unmet.1.finding.doubt.clone()? }));
        let doubts: Vec<Doubt> = of_screen.chain(busy.map(|busy| Doubt::new(DoubtKind::Busy, busy))).collect();
        let is_fresh = history.is_fresh(read) || self.has_scanned();
        let doubts = match self.standing {
            Standing::AwaitingScan => {
                vec![Doubt::new(DoubtKind::UnsearchedList, "a list was not searched, or a picture not compared")]
            }
            _ if is_fresh && !doubts.is_empty() => doubts,
            Standing::Unmet => {
                return failed(Code::EvidenceUnavailable, "the screen was not read after the last action");
            }
            Standing::AwaitingWork => {
                return failed(Code::VerificationFailed, "the app had only just got a changed response");
            }
            Standing::Holding { .. } | Standing::Met => {
                let message =
                    format!("the criteria held at times, but never for {} ms on end", history.plan.stable_ms());
                return failed(Code::VerificationFailed, &message);
            }
        };
        if self.is_optional { failed(Code::VerificationFailed, &doubts[0].message) } else { Ending::Doubted(doubts) }
    }

    /// The names of the work for which these criteria must go on waiting.
    fn awaited(&self, history: &History, read: &ScreenRead, judged: &[Judged<'_>]) -> Vec<String> {
        let has_absence = judged.iter().any(|judged| judged.leaf.traits().is_absence);
        let waited_ms = history.touched_ms.map_or(0, |touched| read.requested_ms.saturating_sub(touched));
        let is_awaited = |work: &Work| {
            has_absence || (self.is_final && !work.background) || (!work.lingering && waited_ms < PENDING_GRACE_MS)
        };
        names_of_work(history, read, judged, is_awaited)
    }

    /// The names of all the work that the app has yet to finish, whatever the criteria.
    pub(crate) fn unfinished_work(&self, history: &History, read: &ScreenRead) -> Vec<String> {
        names_of_work(history, read, &self.judge_once(history, read, false), |work| !work.background)
    }

    /// Whether one of the criteria is an `assert` that is false, which no wait can change.
    pub fn is_hopeless(&self, history: &History) -> bool {
        let is_false = |leaf: &&Check| {
            leaf.expression().and_then(|own| history.values.truth(own)).is_some_and(|truth| !truth.holds)
        };
        self.criteria.iter().any(|criterion| criterion.check.leaves().iter().all(is_false))
    }

    /// Whether it was last judged with the plan's own app in front, or one that its criteria name.
    pub(crate) fn is_at_home(&self, history: &History) -> bool {
        let is_home = |read: &ScreenRead| read.screen.read == Read::Available && self.is_home(history, &read.screen);
        self.last.as_ref().is_some_and(is_home)
    }

    fn is_home(&self, history: &History, screen: &Screen) -> bool {
        let Some(front) = screen.app.as_ref().map(|app| &app.app_id) else { return false };
        history.app().is_some_and(|app| app.is_same_app(front))
            || history.is_open_shade(front)
            || self.leaves().any(|leaf| matches!(leaf, Check::AppForeground { app_id } if app_id.is_same_app(front)))
    }

    pub(crate) fn leaves(&self) -> impl Iterator<Item = &Check> {
        self.criteria.iter().flat_map(|criterion| criterion.check.leaves())
    }

    /// Whether the screen was readable and the right one, so that unmet criteria are all that is wrong.
    pub fn saw_the_app(&self, history: &History) -> bool {
        self.last.as_ref().is_some_and(|read| self.obstacle(history, &read.screen).is_none())
    }

    /// Each criterion as it stood on the last read, explained.
    pub(crate) fn findings(&self, history: &History) -> Vec<Judged<'_>> {
        self.last.as_ref().map(|read| self.judge(history, read, true, &self.scanned, &self.toasts)).unwrap_or_default()
    }

    /// What rules a screen out, whatever is on it.
    pub(crate) fn obstacle(&self, history: &History, screen: &Screen) -> Option<Error> {
        let unread = (screen.read != Read::Available).then(|| unread(screen));
        self.wrong_app(history, screen).filter(|_| screen.app.is_some() || unread.is_none()).or(unread)
    }

    pub(crate) fn wrong_app(&self, history: &History, screen: &Screen) -> Option<Error> {
        let is_visit = self.is_checkpoint && screen.app.as_ref().is_some_and(|front| history.may_visit(&front.app_id));
        let is_right = is_visit || self.is_home(history, screen);
        (!is_right).then(|| wrong_app(history, screen))
    }

    fn finish_scan(&mut self, history: &History) {
        let Some(pages) = self.pages.take() else { return };
        let contexts: Vec<Context<'_>> = pages.iter().map(|page| history.context(&page.screen)).collect();
        let strayed = pages.iter().find_map(|page| self.wrong_app(history, &page.screen));
        // One search serves every criterion that is about the same list.
        let list = |check: &Check| history.list_to_search(check, &contexts.first()?.tree);
        let open = self.unscanned(history);
        // That for a presence ends where it finds it, and so serves no other.
        let is_served = |check: &&Check| {
            **check == open[0]
                || (check.traits().is_absence && open[0].traits().is_absence && list(check) == list(&open[0]))
        };
        for check in open.iter().filter(is_served).filter(|check| check.baseline().is_none()) {
            let finding = match &strayed {
                Some(error) => Finding::new(Holds::Undecided, &error.message),
                None => scan::examine(history, check, &contexts),
            };
            self.scanned.push((check.clone(), finding));
        }
        self.conclude_scan(history);
    }

    fn conclude_scan(&mut self, history: &History) {
        if self.findings(history).iter().any(|judged| judged.finding.holds != Holds::Yes) {
            self.standing = Standing::Unmet;
        } else if self.next_scan(history).is_none() {
            self.standing = Standing::Met;
        }
    }
}

/// The error for a screen that belongs to some other app than the plan's.
pub fn wrong_app(history: &History, screen: &Screen) -> Error {
    let front = screen.app.as_ref().map_or("no app".to_owned(), |app| app.app_id.to_string());
    let wanted = history.app().map_or("the app".to_owned(), |app| app.identity());
    let note = screen.read_note.as_ref().map(|note| format!(": {note}")).unwrap_or_default();
    Error::new(Code::WrongApp, format!("{front} is in front, not {wanted}{note}"))
        .hint("if that is meant, name it in `also_apps` for steps and checkpoints, or in an app_foreground criterion")
}

/// A busy sign that a criterion asserts is not work.
fn names_of_work(
    history: &History,
    read: &ScreenRead,
    judged: &[Judged<'_>],
    counts: impl Fn(&Work) -> bool,
) -> Vec<String> {
    let found = judged.iter().filter(|judged| judged.finding.holds == Holds::Yes && judged.read.is_none());
    let by_id = |leaf: &Check| matches!(leaf, Check::ElementPresent { selector, .. } if selector.id.is_some());
    let asserted: Vec<(usize, bool)> =
        found.flat_map(|judged| judged.finding.elements.iter().map(|&index| (index, by_id(judged.leaf)))).collect();
    let mut names: Vec<String> =
        history.work(&read.screen, &asserted).into_iter().filter(counts).map(|work| work.name).collect();
    names.dedup();
    names.truncate(WORK_NAMED);
    names
}

fn is_digesting(history: &History, read: &ScreenRead) -> bool {
    history.changed_ms.is_some_and(|at| read.requested_ms < at.saturating_add(RESPONSE_GRACE_MS))
}

const WORK_NAMED: usize = 8;
