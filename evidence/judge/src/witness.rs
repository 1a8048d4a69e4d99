//! What one device's events have established so far: the app under test, the last look, the last action, and what
//! was typed. A node and the judge each feed one with the same events, and so come to the same conclusions.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
};

use crate::{
    busy::Sign,
    finding::{Holds, Scene, reveal},
    noise::Noise,
};
use tapproof_model::{
    device::Platform,
    event::{Delivery, Fact, Intent, Purpose},
    ids::{AppId, Digest},
    mask::marker,
    plan::{Action, Check, Plan, Step, StepKind},
    screen::{Crash, Element, Read, Screen, Tree},
    task::StepStatus,
    template::{self, TemplateError},
    traffic::Exchange,
};

/// One read of the screen, masked, with its times on the node's clock.
#[derive(Clone, Debug)]
pub struct Look {
    pub number: u64,
    pub requested_ms: u64,
    pub at_ms: u64,
    pub screen: Arc<Screen>,
    pub digest: Digest,
}

/// Something that tapproof did by itself: a dismissal, or the scrolling of one `scroll_to`.
pub(crate) struct Aid {
    pub purpose: Purpose,
    pub action: String,
    pub before: Look,
    /// The next look that was kept.
    pub after: Option<Look>,
}

pub struct Witness {
    pub(crate) plan: Arc<Plan>,
    pub(crate) device: Option<String>,
    platform: Platform,
    pub(crate) noise: Noise,
    pub captured: BTreeMap<String, String>,
    launched: Option<AppId>,
    first_in_front: Option<AppId>,
    pub(crate) step: Option<usize>,
    /// The steps are over, and the success criteria are being looked for.
    is_verifying: bool,
    /// The step under way has begun its own action.
    acted: bool,
    /// What to go back to if that action turns out not to have been sent.
    undo: Option<(Option<Look>, Vec<Look>)>,
    pub(crate) first: Option<Look>,
    pub(crate) last: Option<Look>,
    /// The screen from which the last step that acted did so, if it looked first.
    pub(crate) before_action: Option<Look>,
    pub(crate) since_action: Vec<Look>,
    /// When the device was last touched, or `None` while an intent has no receipt.
    pub(crate) touched_ms: Option<u64>,
    pub(crate) typed: Vec<Element>,
    crashes: Vec<Crash>,
    /// When the last step that acted began to.
    pub(crate) acted_ms: u64,
    exchanges: Vec<Exchange>,
    /// When an `intercept` was last applied, on a platform that does not show the app's work on the response.
    pub(crate) changed_ms: Option<u64>,
    /// How many input steps have reached the device, and when the first began to.
    pub(crate) inputs: usize,
    pub(crate) first_input_ms: Option<u64>,
    /// The screens from which the latest inputs acted, oldest first.
    pub(crate) before_inputs: VecDeque<Look>,
    /// The busy signs that have been there since before the first input. Nothing if there has been no input since the
    /// app was started.
    pub(crate) permanent_signs: Option<Vec<Sign>>,
    pub(crate) aids: Vec<Aid>,
}

impl Witness {
    pub fn new(plan: Arc<Plan>, device: Option<String>, platform: Platform) -> Self {
        Self {
            noise: Noise::of(&plan, device.as_deref()),
            plan,
            device,
            platform,
            captured: BTreeMap::new(),
            launched: None,
            first_in_front: None,
            step: None,
            is_verifying: false,
            acted: false,
            undo: None,
            first: None,
            last: None,
            before_action: None,
            since_action: Vec::new(),
            touched_ms: Some(0),
            typed: Vec::new(),
            crashes: Vec::new(),
            acted_ms: 0,
            exchanges: Vec::new(),
            changed_ms: None,
            inputs: 0,
            first_input_ms: None,
            before_inputs: VecDeque::new(),
            permanent_signs: None,
            aids: Vec::new(),
        }
    }

    /// Takes the plan as it is now, since a planner adds steps to it between segments.
    pub fn follow(&mut self, plan: &Plan) {
        if plan.steps.len() != self.plan.steps.len() {
            self.plan = Arc::new(plan.clone());
        }
    }

    /// Takes the look of an `observed` event.
    pub fn see(&mut self, look: &Look) {
        if self.first_in_front.is_none() {
            self.first_in_front = look.screen.app.as_ref().map(|app| app.app_id.clone());
        }
        self.crashes.extend(look.screen.crashes.iter().cloned());
        if self.since_action.last().is_none_or(|last| last.digest != look.digest) {
            self.since_action.push(look.clone());
        }
        if let Some(known) = self.permanent_signs.as_mut().filter(|_| look.screen.read == Read::Available) {
            let signs = if known.is_empty() { Vec::new() } else { Sign::all(&look.screen) };
            known.retain(|sign| signs.contains(sign));
        }
        if let Some(aid) = self.aids.last_mut() {
            aid.after.get_or_insert_with(|| look.clone());
        }
        self.first.get_or_insert_with(|| look.clone());
        self.last = Some(look.clone());
    }

    /// Takes any other event.
    pub fn hear(&mut self, at_ms: u64, fact: &Fact) {
        match fact {
            Fact::SegmentStarted { .. } => {
                self.touched_ms = self.touched_ms.map(|touched| if touched == 0 { at_ms } else { touched })
            }
            Fact::StepStarted { index } => (self.step, self.acted) = (Some(*index), false),
            Fact::Verifying {} => self.is_verifying = true,
            Fact::Intent(intent) => {
                if intent.purpose == Purpose::Step && !std::mem::replace(&mut self.acted, true) {
                    self.acted_ms = at_ms;
                    let fresh = self.fresh_look().filter(|_| !self.is_launching()).cloned();
                    self.undo = Some((
                        std::mem::replace(&mut self.before_action, fresh),
                        std::mem::take(&mut self.since_action),
                    ));
                }
                self.note_aid(intent);
                self.touched_ms = None;
            }
            Fact::Receipt { delivery } => {
                self.touched_ms = Some(at_ms);
                match self.undo.take() {
                    Some(earlier) if *delivery == Delivery::NotSent => {
                        (self.before_action, self.since_action) = earlier;
                        self.acted = false;
                    }
                    Some(_) => self.note_action(),
                    None => {}
                }
            }
            Fact::Typed { fields } => {
                let elements = self
                    .last
                    .iter()
                    .flat_map(|look| fields.iter().filter_map(|&index| look.screen.elements.get(index)));
                self.typed.extend(elements.cloned());
            }
            Fact::Captured { name, value } => drop(self.captured.insert(name.clone(), value.clone())),
            Fact::Exchange(exchange) => {
                // An app that polls must not put off its verdict for ever.
                let is_alike = |earlier: &Exchange| {
                    earlier.is_changed() && earlier.step == exchange.step && earlier.requested_ms >= self.acted_ms
                };
                if !self.shows_requests() && exchange.is_changed() && !self.exchanges.iter().any(is_alike) {
                    self.changed_ms = Some(at_ms);
                }
                self.exchanges.push((**exchange).clone());
            }
            Fact::StepFinished { status, .. } => {
                if *status == StepStatus::Executed {
                    self.note_launch();
                }
                self.step = None;
            }
            _ => {}
        }
    }

    /// The app that the plan names or last launched.
    pub fn named_app(&self) -> Option<&AppId> {
        self.plan.app_on(self.device.as_deref()).or(self.launched.as_ref())
    }

    /// That, else the app that was in front when the task began.
    pub fn app(&self) -> Option<&AppId> {
        self.named_app().or(self.first_in_front.as_ref())
    }

    /// Whether steps may act, and checkpoints hold, while this app is in front.
    pub fn may_visit(&self, app: &AppId) -> bool {
        let mut known = self.app().into_iter().chain(&self.launched).chain(&self.plan.also_apps);
        known.any(|known| known.is_same_app(app))
    }

    pub fn crash(&self) -> Option<&Crash> {
        self.crashes.iter().find(|crash| self.app().is_none_or(|app| app.is_same_app(&crash.app_id)))
    }

    /// A step or criterion as the record knows it: with captured values, and markers where secrets go.
    pub fn fill<T: serde::Serialize + serde::de::DeserializeOwned>(&self, item: &T) -> Result<T, TemplateError> {
        template::fill(item, |name| {
            self.captured.get(name).cloned().or_else(|| name.contains('.').then(|| marker(name)))
        })
    }

    /// The criteria whose answer on the real screen, with the real secrets, is not their answer on the masked one.
    pub fn obscured(&self, real: &Screen, masked: &Screen, secret: impl Fn(&str) -> Option<String>) -> Vec<String> {
        let (real, masked) = (Scene { tree: Tree::unmasked(real, masked), ..self.scene(masked) }, self.scene(masked));
        let differs = |check: &Check| {
            let shown = self.fill(check).ok()?;
            let meant = template::fill(check, |name| self.captured.get(name).cloned().or_else(|| secret(name)));
            let meant = match meant.and_then(template::usable) {
                // The marker fits where the secret does not, so the record's answer is to another question.
                Err(TemplateError::Unfit(_)) => return Some(shown.to_string()),
                meant => meant.ok()?,
            };
            let (truth, record) = (real.examine(&meant), masked.examine(&shown));
            let counted = matches!(check, Check::ElementCount { .. });
            (truth.holds != record.holds || (counted && truth.elements != record.elements)).then(|| shown.to_string())
        };
        self.checks().filter(|check| !matches!(check, Check::ScreenChanged {})).filter_map(differs).collect()
    }

    /// Whether a look that is otherwise of no interest must be kept, because it has news of a fault or of
    /// short-lived text, or tells criteria which app they are about.
    pub fn wants(&self, screen: &Screen) -> bool {
        let is_news = |check: &Check| {
            let Ok(check) = self.fill(check) else { return false };
            let shows = |screen: &Screen| self.scene(screen).examine(&check).holds == Holds::Yes;
            shows(screen) && !self.since_action.iter().any(|look| shows(&look.screen))
        };
        // Other steps keep the look from which they act, and the app that they wait for may not be in front yet.
        let is_judging =
            self.is_verifying || self.current_step().is_some_and(|step| matches!(step.action, Action::Expect { .. }));
        (is_judging && self.app().is_none() && screen.app.is_some())
            || screen.has_news()
            || screen.doubts.iter().any(|doubt| doubt.kind.outlasts_screen())
            || self.checks().filter(|check| matches!(check, Check::TextSeen { .. })).any(is_news)
    }

    /// Whether the plan has a criterion for which the screen must be watched even while nothing else happens.
    pub fn watches_for_text(&self) -> bool {
        self.checks().any(|check| matches!(check, Check::TextSeen { .. }))
    }

    /// Whether an `intercept` on this device has yet to be applied, so that it is too early to judge the app.
    pub fn awaits_traffic(&self) -> bool {
        self.plan.steps.iter().enumerate().any(|(index, step)| match &step.action {
            Action::Intercept(intercept) if step.device == self.device => {
                crate::traffic::unapplied(index, intercept, &self.exchanges).is_some()
            }
            _ => false,
        })
    }

    /// Whether the driver sees the app's requests, with no need of the proxy.
    pub fn shows_requests(&self) -> bool {
        self.platform == Platform::Web
    }

    /// Gives the requests of a screen that has just been read as much of their queries as the plan spells out.
    pub fn spell_queries(&self, screen: &mut Screen) {
        self.noise.spell_queries(screen);
    }

    /// Whether a criterion held on an earlier look, or would have with nothing covered or scrolled away.
    pub(crate) fn held_on(&self, check: &Check, look: &Look) -> bool {
        let revealed = reveal(&look.screen);
        let finding = Scene { until_ms: look.at_ms, ..self.scene(&revealed) }.examine(check);
        finding.holds == Holds::Yes || finding.doubt.is_some()
    }

    /// The step under way may have reached the device.
    pub fn has_acted(&self) -> bool {
        self.acted
    }

    /// It was requested after the last action ended.
    pub(crate) fn is_fresh(&self, look: &Look) -> bool {
        self.touched_ms.is_some_and(|touched| look.requested_ms >= touched)
    }

    /// The last look, unless the device has been touched since.
    pub(crate) fn fresh_look(&self) -> Option<&Look> {
        self.last.as_ref().filter(|look| self.is_fresh(look))
    }

    pub(crate) fn scene<'a>(&'a self, screen: &'a Screen) -> Scene<'a> {
        let earlier = self.before_action.as_ref().or(self.first.as_ref()).map(|look| &*look.screen);
        Scene {
            tree: Tree::new(screen),
            typed: &self.typed,
            earlier,
            exchanges: &self.exchanges,
            noise: &self.noise,
            until_ms: u64::MAX,
            explain: false,
        }
    }

    /// Every leaf criterion of the plan, in checkpoints or at its end.
    pub fn checks(&self) -> impl Iterator<Item = &Check> {
        self.plan.criteria().flat_map(|criterion| criterion.check.leaves())
    }

    fn current_step(&self) -> Option<&Step> {
        self.plan.steps.get(self.step?)
    }

    fn is_launching(&self) -> bool {
        self.current_step().is_some_and(|step| matches!(&step.action, Action::LaunchApp(launch) if !launch.resume))
    }

    /// The step under way has reached the device.
    fn note_action(&mut self) {
        match self.current_step().map(|step| step.action.traits().kind) {
            Some(StepKind::Input) => {
                self.inputs += 1;
                self.first_input_ms.get_or_insert(self.acted_ms);
                let signs = || self.before_action.iter().flat_map(|look| Sign::all(&look.screen)).collect();
                self.permanent_signs.get_or_insert_with(signs);
                if self.before_inputs.len() == INPUTS_REMEMBERED {
                    self.before_inputs.pop_front();
                }
                self.before_inputs.extend(self.before_action.clone());
            }
            Some(StepKind::Restart) => self.permanent_signs = None,
            Some(StepKind::Aid | StepKind::Setting | StepKind::Read | StepKind::Traffic) | None => {}
        }
    }

    fn note_aid(&mut self, intent: &Intent) {
        let is_aid = match intent.purpose {
            Purpose::Dismiss => true,
            Purpose::Search => self.current_step().is_some_and(|step| step.action.traits().kind == StepKind::Aid),
            Purpose::Step => false,
        };
        if let Some(before) = self.fresh_look().filter(|_| is_aid).cloned() {
            self.aids.push(Aid { purpose: intent.purpose, action: intent.action.clone(), before, after: None });
        }
    }

    fn note_launch(&mut self) {
        let launched = match self.current_step().and_then(|step| self.fill(&step.action).ok()) {
            Some(Action::LaunchApp(launch)) => launch.app_id,
            // In a browser, opening a page is how an app starts.
            Some(Action::OpenUrl { url })
                if self.platform == Platform::Web && self.plan.app_on(self.device.as_deref()).is_none() =>
            {
                url.parse().ok()
            }
            _ => None,
        };
        self.launched = launched.or(self.launched.take());
    }
}

/// Each takes a screen's memory.
const INPUTS_REMEMBERED: usize = 32;
