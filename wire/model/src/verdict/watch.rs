//! Criteria over time: they must hold together on fresh looks at the right app, once the work that the last action
//! started is done, and keep holding.

use super::{
    finding::{Finding, Holds, MORE_IN_LIST, Scene},
    scan,
    witness::{Look, Witness},
};
use crate::{
    act::unread,
    error::{Code, Error},
    event::{Fact, Purpose},
    plan::{Check, Criterion},
    screen::{Read, Screen},
};

/// How long every criterion waits for work that the last action started.
pub const PENDING_GRACE_MS: u64 = 2_000;
/// How long they wait after a changed response, where nothing shows when the app has drawn it.
const RESPONSE_GRACE_MS: u64 = 1_000;

/// The wait for one checkpoint, or for one device's success criteria.
pub struct Watch {
    pub(super) criteria: Vec<Criterion>,
    /// A checkpoint may also hold in one of the plan's `also_apps`.
    is_checkpoint: bool,
    standing: Standing,
    /// When the run of looks on which they have held began.
    held_since_ms: Option<u64>,
    /// The number of the first look of that run.
    pub(super) held_from: u64,
    pub(super) last: Option<Look>,
    pages: Option<Vec<Look>>,
    /// What the whole-list searches found, by criterion.
    scanned: Vec<(Check, Finding)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    Unmet,
    /// They hold, but work that the last action started may yet change that.
    AwaitingWork,
    /// They hold, and must go on holding until this time on the node's clock.
    Holding {
        until_ms: u64,
    },
    /// The screen is as it should be; a list remains to be searched.
    AwaitingScan,
    Met,
}

/// A criterion's finding, with the alternative that decided it.
pub(super) struct Judged<'c> {
    pub leaf: &'c Check,
    pub finding: Finding,
    /// The look that decided it, where that is not the last one.
    pub look: Option<Look>,
}

impl Watch {
    /// `criteria` have been [filled in](Witness::fill).
    pub fn new(criteria: Vec<Criterion>, is_checkpoint: bool) -> Self {
        Self {
            criteria,
            is_checkpoint,
            standing: Standing::Unmet,
            held_since_ms: None,
            held_from: 0,
            last: None,
            pages: None,
            scanned: Vec::new(),
        }
    }

    pub fn standing(&self) -> Standing {
        self.standing
    }

    /// Where the criteria would stand after this look. A node need not keep a look that leaves them unmet or
    /// awaiting work: the gap in the looks' numbers breaks the run just as well.
    pub fn appraise(&self, witness: &Witness, look: &Look) -> Standing {
        if !witness.is_fresh(look) || self.obstacle(witness, &look.screen).is_some() {
            return Standing::Unmet;
        }
        let judged = self.judge(witness, look, false, &[]);
        if judged.iter().any(|judged| judged.finding.holds != Holds::Yes) {
            return Standing::Unmet;
        }
        if is_within_grace(witness, look) {
            return Standing::AwaitingWork;
        }
        let continues = self.last.as_ref().is_some_and(|last| last.number + 1 == look.number);
        let since_ms = self.held_since_ms.filter(|_| continues);
        let until_ms = since_ms.unwrap_or(look.at_ms).saturating_add(witness.plan.stable_ms);
        let needs_time =
            witness.plan.stable_ms > 0 && !judged.iter().all(|judged| matches!(judged.leaf, Check::TextSeen { .. }));
        if needs_time && (since_ms.is_none() || look.requested_ms < until_ms) {
            Standing::Holding { until_ms }
        } else if judged.iter().any(|judged| judged.leaf.scrolls()) {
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
        self.last = Some(look.clone());
        self.scanned.clear();
    }

    /// Takes any other event, after the witness has.
    pub fn hear(&mut self, witness: &Witness, fact: &Fact) {
        match fact {
            Fact::Intent(intent)
                if intent.purpose == Purpose::Search
                    && matches!(self.standing, Standing::Met | Standing::AwaitingScan) => {}
            Fact::Intent(_) => (self.standing, self.held_since_ms) = (Standing::Unmet, None),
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
        let judged = self.last.iter().flat_map(|look| self.judge(witness, look, false, &self.scanned));
        let is_open = |leaf: &&Check| leaf.scrolls() && !self.scanned.iter().any(|(scanned, _)| scanned == *leaf);
        judged.map(|judged| judged.leaf).filter(is_open).cloned().collect()
    }

    /// Why the criteria are not met, or nothing if they are.
    pub fn failure(&self, witness: &Witness) -> Option<Error> {
        if self.standing == Standing::Met {
            return None;
        }
        let Some(look) = self.last.as_ref() else {
            return Some(Error::new(Code::EvidenceUnavailable, "the screen was never read"));
        };
        if let Some(obstacle) = self.obstacle(witness, &look.screen) {
            return Some(obstacle);
        }
        let failed =
            self.criteria.iter().zip(self.findings(witness)).filter(|(_, judged)| judged.finding.holds != Holds::Yes);
        let failed: Vec<String> =
            failed.map(|(criterion, judged)| format!("{criterion}: {}", judged.finding.message)).collect();
        Some(match (self.standing, failed.is_empty()) {
            (_, false) => Error::new(Code::VerificationFailed, failed.join("; ")),
            (Standing::AwaitingScan, _) => Error::new(Code::EvidenceUnavailable, "the list was not searched"),
            (Standing::Unmet, _) => {
                Error::new(Code::EvidenceUnavailable, "the screen was not read after the last action")
            }
            (Standing::AwaitingWork, _) if look.screen.pending.is_empty() => {
                Error::new(Code::VerificationFailed, "the app had only just got a changed response")
            }
            (Standing::AwaitingWork, _) => Error::new(
                Code::VerificationFailed,
                format!("the app was still busy: {}", look.screen.pending.join(", ")),
            ),
            (Standing::Holding { .. } | Standing::Met, _) => Error::new(
                Code::VerificationFailed,
                format!("the criteria held at times, but never for {} ms on end", witness.plan.stable_ms),
            ),
        })
    }

    /// Whether the screen was readable and the right one, so that unmet criteria are all that is wrong.
    pub fn saw_the_app(&self, witness: &Witness) -> bool {
        self.last.as_ref().is_some_and(|look| self.obstacle(witness, &look.screen).is_none())
    }

    /// Each criterion as it stood on the last look, explained.
    pub(super) fn findings(&self, witness: &Witness) -> Vec<Judged<'_>> {
        self.last.as_ref().map(|look| self.judge(witness, look, true, &self.scanned)).unwrap_or_default()
    }

    /// What rules a screen out, whatever is on it.
    pub(super) fn obstacle(&self, witness: &Witness, screen: &Screen) -> Option<Error> {
        let unread = (screen.read != Read::Available).then(|| unread(screen));
        self.wrong_app(witness, screen).filter(|_| screen.app.is_some() || unread.is_none()).or(unread)
    }

    pub(super) fn wrong_app(&self, witness: &Witness, screen: &Screen) -> Option<Error> {
        let front = screen.app.as_ref().map(|app| &app.app_id);
        let mut leaves = self.criteria.iter().flat_map(|criterion| criterion.check.leaves());
        let is_right = front.is_some_and(|front| {
            witness.app().is_some_and(|app| app.is_same_app(front))
                || (self.is_checkpoint && witness.may_visit(front))
                || leaves.any(|leaf| matches!(leaf, Check::AppForeground { app_id } if app_id.is_same_app(front)))
        });
        (!is_right).then(|| wrong_app(witness, screen))
    }

    fn judge<'c>(
        &'c self,
        witness: &Witness,
        look: &Look,
        explain: bool,
        scanned: &[(Check, Finding)],
    ) -> Vec<Judged<'c>> {
        let scene = Scene { explain, ..witness.scene(&look.screen) };
        let judge_leaf = |leaf: &'c Check| {
            let (finding, decided_by) = match (leaf, scanned.iter().find(|(check, _)| check == leaf)) {
                (_, Some((_, finding))) => (finding.clone(), None),
                (Check::TextSeen { .. }, _) => self.text_seen(witness, leaf, look, &scene),
                _ if leaf.scrolls() => (so_far(&scene, leaf), None),
                _ => (scene.examine(leaf), None),
            };
            Judged { leaf, finding: mind_work(finding, leaf, &look.screen), look: decided_by }
        };
        let judge_criterion = |criterion: &'c Criterion| {
            let mut all: Vec<Judged<'c>> = criterion.check.leaves().into_iter().map(judge_leaf).collect();
            let messages = all.iter().map(|judged| format!("{}: {}", judged.leaf, judged.finding.message));
            let none = (all.len() != 1).then(|| format!("none holds ({})", messages.collect::<Vec<_>>().join("; ")));
            // Of several that hold, the one that proves most and asks least.
            all.sort_by_key(|judged| {
                (
                    judged.finding.holds != Holds::Yes,
                    matches!(judged.leaf, Check::ScreenChanged {}),
                    judged.leaf.scrolls(),
                )
            });
            match (all.into_iter().next(), none) {
                (Some(best), None) => best,
                (Some(best), _) if best.finding.holds == Holds::Yes => best,
                (_, none) => Judged {
                    leaf: &criterion.check,
                    finding: Finding::new(Holds::No, none.unwrap_or_default()),
                    look: None,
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

    fn finish_scan(&mut self, witness: &Witness) {
        let Some(pages) = self.pages.take() else { return };
        let scenes: Vec<Scene<'_>> = pages.iter().map(|page| witness.scene(&page.screen)).collect();
        let strayed = pages.iter().find_map(|page| self.wrong_app(witness, &page.screen));
        // One search serves every criterion that is about the same list.
        let list = |check: &Check| check.list_to_scan(&scenes.first()?.tree);
        let open = self.unscanned(witness);
        for check in open.iter().filter(|check| list(check) == list(&open[0])) {
            let finding = match &strayed {
                Some(error) => Finding::new(Holds::Undecided, &error.message),
                None => scan::examine(check, &scenes),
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

fn is_within_grace(witness: &Witness, look: &Look) -> bool {
    let waited_ms = witness.touched_ms.map_or(0, |touched| look.requested_ms.saturating_sub(touched));
    let is_digesting = witness.changed_ms.is_some_and(|at| look.requested_ms < at.saturating_add(RESPONSE_GRACE_MS));
    is_digesting || (!look.screen.pending.is_empty() && waited_ms < PENDING_GRACE_MS)
}

/// A whole-list criterion on the one screen: it holds for now unless that screen already refutes it.
fn so_far(scene: &Scene<'_>, leaf: &Check) -> Finding {
    let finding = scene.examine(leaf);
    let may_be_more = scene.tree.screen.parser.is_none()
        && matches!(leaf, Check::ElementCount { count, .. } if finding.elements.len() <= *count && finding.observed.is_some());
    let limitation = finding.limitation.clone().filter(|limitation| limitation != MORE_IN_LIST);
    Finding { holds: if may_be_more { Holds::Yes } else { finding.holds }, limitation, ..finding }
}

/// While work is pending a presence can pass, with a limitation; an absence cannot.
fn mind_work(finding: Finding, leaf: &Check, screen: &Screen) -> Finding {
    if finding.holds != Holds::Yes || screen.pending.is_empty() {
        return finding;
    }
    let work = screen.pending.join(", ");
    if matches!(leaf, Check::TextAbsent { .. } | Check::ElementAbsent { .. } | Check::ElementCount { count: 0, .. }) {
        return Finding::new(Holds::Undecided, format!("it is missing, but the app is still busy: {work}"));
    }
    Finding { limitation: Some(format!("the criteria were judged while the app was still busy: {work}")), ..finding }
}
