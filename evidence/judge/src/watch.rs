//! Criteria over time: they must hold together on fresh looks at the right app, once the work that the task's inputs
//! started is done, and keep holding.

mod judged;

pub(crate) use self::judged::Judged;
use crate::{
    blind_spot,
    finding::{Finding, Holds, Scene, reveal},
    scan,
    toast::Toasts,
    witness::{Look, Witness},
};
use tapproof_model::{
    act::unread,
    doubt::{Doubt, DoubtKind},
    error::{Code, Error},
    event::{Fact, Purpose},
    plan::{Check, Criterion},
    screen::{Read, Screen, Work},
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
    /// It is an optional checkpoint, which a doubt only skips.
    is_optional: bool,
    standing: Standing,
    /// When the run of looks on which they have held began.
    held_since_ms: Option<u64>,
    /// The number of the first look of that run.
    pub(crate) held_from: u64,
    pub(crate) last: Option<Look>,
    pages: Option<Vec<Look>>,
    /// What the whole-list searches found, by criterion.
    scanned: Vec<(Check, Finding)>,
    toasts: Toasts,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    Unmet,
    /// They hold, but work that is under way may yet change that.
    AwaitingWork,
    /// They hold, and must go on holding until this time on the node's clock.
    Holding {
        until_ms: u64,
    },
    /// The screen is as it should be; a list remains to be searched.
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
    /// `criteria` have been [filled in](Witness::fill). They are of the step under way, else the success criteria.
    pub fn new(criteria: Vec<Criterion>, witness: &Witness) -> Self {
        let plan = &witness.plan;
        let has_final_checkpoint = || {
            let mut own = plan.steps.iter().enumerate().filter(|(_, step)| step.device == witness.device);
            own.any(|(index, step)| !step.optional && plan.is_final_checkpoint(index))
        };
        let is_final = match witness.step {
            Some(index) => plan.is_final_checkpoint(index),
            None => !criteria.is_empty() || (plan.criteria().next().is_some() && !has_final_checkpoint()),
        };
        Self {
            criteria,
            is_checkpoint: witness.step.is_some(),
            is_final,
            is_optional: witness.step.and_then(|index| plan.steps.get(index)).is_some_and(|step| step.optional),
            standing: Standing::Unmet,
            held_since_ms: None,
            held_from: 0,
            last: None,
            pages: None,
            scanned: Vec::new(),
            toasts: Toasts::default(),
        }
    }

    pub fn standing(&self) -> Standing {
        self.standing
    }

    /// Where the criteria would stand after this look. A node need not keep a look that leaves them unmet:
    /// the gap in the looks' numbers breaks the run just as well.
    pub fn appraise(&self, witness: &Witness, look: &Look) -> Standing {
        if !witness.is_fresh(look) || self.obstacle(witness, &look.screen).is_some() {
            return Standing::Unmet;
        }
        let judged = self.judge(witness, look, false, &[], &self.toasts.after(witness, self.leaves(), look));
        if judged.iter().any(|judged| judged.finding.holds != Holds::Yes) {
            return Standing::Unmet;
        }
        if is_digesting(witness, look) || !self.awaited(witness, look, &judged).is_empty() {
            return Standing::AwaitingWork;
        }
        let continues = self.last.as_ref().is_some_and(|last| last.number + 1 == look.number);
        let since_ms = self.held_since_ms.filter(|_| continues);
        let until_ms = since_ms.unwrap_or(look.at_ms).saturating_add(witness.plan.stable_ms);
        let needs_time =
            witness.plan.stable_ms > 0 && !judged.iter().all(|judged| matches!(judged.leaf, Check::TextSeen { .. }));
        if needs_time && (since_ms.is_none() || look.requested_ms < until_ms) {
            Standing::Holding { until_ms }
        } else if judged.iter().any(|judged| judged.awaits_search) {
            Standing::AwaitingScan
        } else {
            Standing::Met
        }
    }

    /// Takes the look of an `observed` event, after the witness has.
    pub fn see(&mut self, witness: &Witness, look: &Look) {
        if let Some(pages) = &mut self.pages {
            return pages.push(look.clone());
        }
        if matches!(self.standing, Standing::Met | Standing::AwaitingScan) {
            return;
        }
        if self.held_since_ms.is_none() || self.last.as_ref().is_none_or(|last| last.number + 1 != look.number) {
            self.held_from = look.number;
        }
        self.standing = self.appraise(witness, look);
        self.held_since_ms = match self.standing {
            Standing::Holding { until_ms } => Some(until_ms.saturating_sub(witness.plan.stable_ms)),
            _ => None,
        };
        let counts = witness.is_fresh(look) && self.obstacle(witness, &look.screen).is_none();
        self.toasts = if counts { self.toasts.after(witness, self.leaves(), look) } else { Toasts::default() };
        self.last = Some(look.clone());
        self.scanned.clear();
    }

    /// Takes any other event, after the witness has.
    pub fn hear(&mut self, witness: &Witness, fact: &Fact) {
        match fact {
            Fact::Intent(intent)
                if intent.purpose == Purpose::Search
                    && matches!(self.standing, Standing::Met | Standing::AwaitingScan) => {}
            Fact::Intent(_) => {
                (self.standing, self.held_since_ms, self.toasts) = (Standing::Unmet, None, Toasts::default());
            }
            Fact::ScanStarted {} if self.standing == Standing::AwaitingScan => self.pages = Some(Vec::new()),
            Fact::ScanFinished {} => self.finish_scan(witness),
            _ => {}
        }
    }

    /// A list has been searched since the last look.
    pub fn has_scanned(&self) -> bool {
        !self.scanned.is_empty()
    }

    /// The whole-list criterion to search for next.
    pub fn next_scan(&self, witness: &Witness) -> Option<Check> {
        self.unscanned(witness).into_iter().next()
    }

    /// The last page of the search under way has what must be absent, so the rest of the list can change nothing.
    pub fn has_found(&self, witness: &Witness, check: &Check) -> bool {
        let page = self.pages.iter().flatten().last().filter(|_| !matches!(check, Check::ElementCount { .. }));
        page.is_some_and(|page| witness.scene(&page.screen).examine(check).holds == Holds::No)
    }

    fn unscanned(&self, witness: &Witness) -> Vec<Check> {
        let judged = self.last.iter().flat_map(|look| self.judge(witness, look, false, &self.scanned, &self.toasts));
        judged.filter(|judged| judged.awaits_search).map(|judged| judged.leaf.clone()).collect()
    }

    /// For a device with no criteria of its own: whether its app is still doing what an input started.
    pub fn is_busy(&self, witness: &Witness, look: &Look) -> bool {
        self.is_final && witness.work(&look.screen, &[]).iter().any(|work| !work.background)
    }

    pub fn may_dismiss(&self, witness: &Witness, look: &Look) -> Dismiss {
        let revealed = reveal(&look.screen);
        let scene = witness.scene(&revealed);
        let must_differ = self.is_final && witness.inputs > 0 && !witness.plan.allow_unchanged;
        let for_leaf = |leaf: &Check| match scene.examine(leaf).holds {
            Holds::No if leaf.traits().is_absence => Dismiss::Never,
            Holds::No if must_differ && !blind_spot::hides_tree(&look.screen) => Dismiss::AtTimeout,
            Holds::Yes | Holds::No | Holds::Undecided => Dismiss::Now,
        };
        let for_criterion = |criterion: &Criterion| criterion.check.leaves().into_iter().map(for_leaf).min();
        self.criteria.iter().filter_map(for_criterion).max().unwrap_or(Dismiss::Now)
    }

    /// Why the criteria are not met. Nothing if they are, or if only a doubt stands in their way.
    pub fn failure(&self, witness: &Witness) -> Option<Error> {
        match self.ending(witness) {
            Ending::Met | Ending::Doubted(_) => None,
            Ending::Failed(error) => Some(error),
        }
    }

    /// The same in words, or else the first doubt.
    pub fn why_unmet(&self, witness: &Witness) -> Option<String> {
        match self.ending(witness) {
            Ending::Met => None,
            Ending::Doubted(doubts) => doubts.into_iter().next().map(|doubt| doubt.message),
            Ending::Failed(error) => Some(error.message),
        }
    }

    pub(crate) fn ending(&self, witness: &Witness) -> Ending {
        let failed = |code, message: &str| Ending::Failed(Error::new(code, message));
        let Some(look) = self.last.as_ref() else {
            return failed(Code::EvidenceUnavailable, "the screen was never read");
        };
        let is_idle = self.criteria.is_empty() && !self.is_busy(witness, look);
        if self.standing == Standing::Met || is_idle {
            return Ending::Met;
        }
        let findings = self.findings(witness);
        let work = self.awaited(witness, look, &findings);
        let busy = (!work.is_empty()).then(|| format!("the app was still busy: {}", work.join(", ")));
        if let Some(obstacle) = self.obstacle(witness, &look.screen).filter(|_| !self.criteria.is_empty()) {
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
        let is_fresh = witness.is_fresh(look) || self.has_scanned();
        let doubts = match self.standing {
            Standing::AwaitingScan => vec![Doubt::new(DoubtKind::UnsearchedList, "the list was not searched")],
            _ if is_fresh && !doubts.is_empty() => doubts,
            Standing::Unmet => {
                return failed(Code::EvidenceUnavailable, "the screen was not read after the last action");
            }
            Standing::AwaitingWork => {
                return failed(Code::VerificationFailed, "the app had only just got a changed response");
            }
            Standing::Holding { .. } | Standing::Met => {
                let message = format!("the criteria held at times, but never for {} ms on end", witness.plan.stable_ms);
                return failed(Code::VerificationFailed, &message);
            }
        };
        if self.is_optional { failed(Code::VerificationFailed, &doubts[0].message) } else { Ending::Doubted(doubts) }
    }

    /// The names of the work for which these criteria must go on waiting.
    fn awaited(&self, witness: &Witness, look: &Look, judged: &[Judged<'_>]) -> Vec<String> {
        let has_absence = judged.iter().any(|judged| judged.leaf.traits().is_absence);
        let waited_ms = witness.touched_ms.map_or(0, |touched| look.requested_ms.saturating_sub(touched));
        let is_awaited = |work: &Work| {
            has_absence || (self.is_final && !work.background) || (!work.lingering && waited_ms < PENDING_GRACE_MS)
        };
        let found = judged.iter().filter(|judged| judged.finding.holds == Holds::Yes && judged.look.is_none());
        let by_id = |leaf: &Check| matches!(leaf, Check::ElementPresent { selector } if selector.id.is_some());
        let asserted: Vec<(usize, bool)> =
            found.flat_map(|judged| judged.finding.elements.iter().map(|&index| (index, by_id(judged.leaf)))).collect();
        let mut names: Vec<String> =
            witness.work(&look.screen, &asserted).into_iter().filter(is_awaited).map(|work| work.name).collect();
        names.dedup();
        names.truncate(WORK_NAMED);
        names
    }

    /// Whether it was last judged with the plan's own app in front, or one that its criteria name.
    pub(crate) fn is_at_home(&self, witness: &Witness) -> bool {
        let is_home = |look: &Look| look.screen.read == Read::Available && self.is_home(witness, &look.screen);
        self.last.as_ref().is_some_and(is_home)
    }

    fn is_home(&self, witness: &Witness, screen: &Screen) -> bool {
        let Some(front) = screen.app.as_ref().map(|app| &app.app_id) else { return false };
        witness.app().is_some_and(|app| app.is_same_app(front))
            || self.leaves().any(|leaf| matches!(leaf, Check::AppForeground { app_id } if app_id.is_same_app(front)))
    }

    fn leaves(&self) -> impl Iterator<Item = &Check> {
        self.criteria.iter().flat_map(|criterion| criterion.check.leaves())
    }

    /// Whether the screen was readable and the right one, so that unmet criteria are all that is wrong.
    pub fn saw_the_app(&self, witness: &Witness) -> bool {
        self.last.as_ref().is_some_and(|look| self.obstacle(witness, &look.screen).is_none())
    }

    /// Each criterion as it stood on the last look, explained.
    pub(crate) fn findings(&self, witness: &Witness) -> Vec<Judged<'_>> {
        self.last.as_ref().map(|look| self.judge(witness, look, true, &self.scanned, &self.toasts)).unwrap_or_default()
    }

    /// What rules a screen out, whatever is on it.
    pub(crate) fn obstacle(&self, witness: &Witness, screen: &Screen) -> Option<Error> {
        let unread = (screen.read != Read::Available).then(|| unread(screen));
        self.wrong_app(witness, screen).filter(|_| screen.app.is_some() || unread.is_none()).or(unread)
    }

    pub(crate) fn wrong_app(&self, witness: &Witness, screen: &Screen) -> Option<Error> {
        let is_visit = self.is_checkpoint && screen.app.as_ref().is_some_and(|front| witness.may_visit(&front.app_id));
        let is_right = is_visit || self.is_home(witness, screen);
        (!is_right).then(|| wrong_app(witness, screen))
    }

    fn finish_scan(&mut self, witness: &Witness) {
        let Some(pages) = self.pages.take() else { return };
        let scenes: Vec<Scene<'_>> = pages.iter().map(|page| witness.scene(&page.screen)).collect();
        let strayed = pages.iter().find_map(|page| self.wrong_app(witness, &page.screen));
        // One search serves every criterion that is about the same list.
        let list = |check: &Check| witness.list_to_search(check, &scenes.first()?.tree);
        let open = self.unscanned(witness);
        for check in open.iter().filter(|check| list(check) == list(&open[0])) {
            let finding = match &strayed {
                Some(error) => Finding::new(Holds::Undecided, &error.message),
                None => scan::examine(witness, check, &scenes),
            };
            self.scanned.push((check.clone(), finding));
        }
        if self.findings(witness).iter().any(|judged| judged.finding.holds != Holds::Yes) {
            self.standing = Standing::Unmet;
        } else if self.next_scan(witness).is_none() {
            self.standing = Standing::Met;
        }
    }
}

/// The error for a screen that belongs to some other app than the plan's.
pub fn wrong_app(witness: &Witness, screen: &Screen) -> Error {
    let front = screen.app.as_ref().map_or("no app".to_owned(), |app| app.app_id.to_string());
    let wanted = witness.app().map_or("the app".to_owned(), |app| app.identity());
    Error::new(Code::WrongApp, format!("{front} is in front, not {wanted}"))
        .hint("if that is meant, name it in `also_apps` for steps and checkpoints, or in an app_foreground criterion")
}

fn is_digesting(witness: &Witness, look: &Look) -> bool {
    witness.changed_ms.is_some_and(|at| look.requested_ms < at.saturating_add(RESPONSE_GRACE_MS))
}

const WORK_NAMED: usize = 8;
