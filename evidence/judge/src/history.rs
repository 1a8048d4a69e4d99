//! What one device's events have established so far: the app under test, the last read, the last action, and what
//! was typed. A node and the judge each feed one with the same events, and so come to the same conclusions.

use std::{collections::VecDeque, sync::Arc};

use tapproof_plan::{
    Action, Check, Intercept, Plan, Step, StepKind, StepPath, Values,
    template::{self, TemplateError},
    traffic::{Exchange, PagePattern},
};
use tapproof_protocol::{
    event::{Delivery, Fact, Intent, Purpose},
    task::StepStatus,
};
use tapproof_screen::{Crash, Download, Element, Read, Screen, Tree};
use tapproof_types::{
    device::Platform,
    ids::{AppId, Digest},
};

use crate::{
    busy::Sign,
    finding::{Context, Holds, reveal},
    noise::Noise,
    picture::Comparison,
};

/// One read of the screen, masked, with its times on the node's clock.
#[derive(Clone, Debug)]
pub struct ScreenRead {
    pub number: u64,
    pub requested_ms: u64,
    pub at_ms: u64,
    pub screen: Arc<Screen>,
    pub digest: Digest,
}

/// Something that tapproof did by itself: a dismissal, a scroll to a target, or an `http` write.
pub(crate) struct Aid {
    pub purpose: Purpose,
    pub action: String,
    pub before: ScreenRead,
    /// The next read that was kept.
    pub after: Option<ScreenRead>,
}

pub struct History {
    pub(crate) plan: Arc<Plan>,
    pub(crate) device: Option<String>,
    pub(crate) platform: Platform,
    pub(crate) model: Option<String>,
    pub(crate) noise: Noise,
    /// Whoever follows the interpreter keeps these up to date.
    pub values: Values,
    /// The steps that a planner has added.
    moves: Vec<Step>,
    launched: Option<AppId>,
    pub(crate) launches: usize,
    /// How many inputs there had been when a step last opened the notification shade.
    shade_opened_after: Option<usize>,
    /// The same when a step last set the clipboard.
    clipboard_set_after: Option<usize>,
    first_in_front: Option<AppId>,
    pub(crate) step: Option<StepPath>,
    pub(crate) step_began_ms: u64,
    /// The intercepts that have been set, each with the index of its step.
    intercepts: Vec<(usize, Intercept)>,
    /// The steps are over, and the success criteria are being looked for.
    is_verifying: bool,
    /// The step under way has begun its own action.
    acted: bool,
    /// What to go back to if that action turns out not to have been sent.
    undo: Option<(Option<ScreenRead>, Vec<ScreenRead>)>,
    pub(crate) first: Option<ScreenRead>,
    pub(crate) last: Option<ScreenRead>,
    /// The screen from which the last step that acted did so, if it looked first.
    pub(crate) before_action: Option<ScreenRead>,
    pub(crate) since_action: Vec<ScreenRead>,
    /// When the device was last touched, or `None` while an intent has no receipt.
    pub(crate) touched_ms: Option<u64>,
    pub(crate) typed: Vec<Element>,
    /// The last step that acted was one that types.
    is_typing: bool,
    /// When the last step ended from which a flow counts its waits.
    pub interacted_ms: u64,
    crashes: Vec<Crash>,
    /// When the last step that acted began acting.
    pub(crate) acted_ms: u64,
    exchanges: Vec<Exchange>,
    /// When an `intercept` was last applied, on a platform that does not show the app's work on the response.
    pub(crate) changed_ms: Option<u64>,
    /// How many input steps have reached the device, and when the first began to.
    pub(crate) inputs: usize,
    pub(crate) first_input_ms: Option<u64>,
    /// The screens from which the latest inputs acted, oldest first.
    pub(crate) before_inputs: VecDeque<ScreenRead>,
    /// The busy signs that have been there since before the first input. `None` if there has been no input since the
    /// app was started.
    pub(crate) permanent_signs: Option<Vec<Sign>>,
    pub(crate) aids: Vec<Aid>,
    /// The screen as the step under way found it, if tapproof then scrolled to the step's target.
    pub(crate) unscrolled: Option<ScreenRead>,
    downloads: Vec<(u64, Download)>,
    /// The criteria whose pictures have differed from their baselines since the device was last touched.
    unlike: Vec<Check>,
    /// The same when the last step that acted began to.
    pub(crate) unlike_before_action: Vec<Check>,
}

impl History {
    pub fn new(plan: Arc<Plan>, device: Option<String>, platform: Platform) -> Self {
        Self {
            noise: Noise::of(&plan, device.as_deref()),
            plan,
            device,
            platform,
            values: Values::default(),
            moves: Vec::new(),
            step_began_ms: 0,
            intercepts: Vec::new(),
            launched: None,
            launches: 0,
            shade_opened_after: None,
            clipboard_set_after: None,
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
            is_typing: false,
            interacted_ms: 0,
            crashes: Vec::new(),
            acted_ms: 0,
            exchanges: Vec::new(),
            changed_ms: None,
            inputs: 0,
            first_input_ms: None,
            before_inputs: VecDeque::new(),
            permanent_signs: None,
            aids: Vec::new(),
            model: None,
            unscrolled: None,
            downloads: Vec::new(),
            unlike: Vec::new(),
            unlike_before_action: Vec::new(),
        }
    }

    /// Takes the read of an `observed` event.
    pub fn see(&mut self, read: &ScreenRead) {
        if self.first_in_front.is_none() {
            self.first_in_front = read.screen.app.as_ref().map(|app| app.app_id.clone());
        }
        self.crashes.extend(read.screen.crashes.iter().cloned());
        self.downloads.extend(read.screen.downloads.iter().map(|download| (read.at_ms, download.clone())));
        if self.since_action.last().is_none_or(|last| last.digest != read.digest) {
            self.since_action.push(read.clone());
        }
        if let Some(known) = self.permanent_signs.as_mut().filter(|_| read.screen.read == Read::Available) {
            let signs = if known.is_empty() { Vec::new() } else { Sign::all(&read.screen) };
            known.retain(|sign| signs.contains(sign));
        }
        if let Some(aid) = self.aids.last_mut() {
            aid.after.get_or_insert_with(|| read.clone());
        }
        self.first.get_or_insert_with(|| read.clone());
        self.last = Some(read.clone());
    }

    /// Takes any other event.
    pub fn hear(&mut self, at_ms: u64, fact: &Fact) {
        match fact {
            Fact::SegmentStarted { device, .. } => {
                self.model.clone_from(&device.model);
                // An earlier crash has stopped the task already, and must not stop its teardown.
                self.crashes.clear();
                self.interacted_ms = at_ms;
                self.touched_ms = self.touched_ms.map(|touched| if touched == 0 { at_ms } else { touched })
            }
            Fact::Chosen { step } => self.moves.extend(step.as_deref().cloned()),
            Fact::StepStarted { index, path } => {
                let path = StepPath::or_index(path.as_ref(), *index);
                self.noise.expect_those_of(&path);
                (self.step, self.step_began_ms, self.acted, self.unscrolled) = (Some(path), at_ms, false, None);
                if let Some(Action::Intercept(intercept)) = self.current_step().map(|step| &step.action) {
                    self.intercepts.push((*index, intercept.clone()));
                }
            }
            Fact::Verifying {} => self.is_verifying = true,
            Fact::Intent(intent) => {
                if intent.purpose == Purpose::Step && !std::mem::replace(&mut self.acted, true) {
                    (self.acted_ms, self.unlike_before_action) = (at_ms, self.unlike.clone());
                    let fresh = self.fresh_read().filter(|_| !self.is_launching()).cloned();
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
                self.unlike.retain(|_| *delivery == Delivery::NotSent);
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
                    .flat_map(|read| fields.iter().filter_map(|&index| read.screen.elements.get(index)));
                self.typed.extend(elements.cloned());
            }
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
                    if self.current_step().is_some_and(Step::restarts_waits) {
                        self.interacted_ms = at_ms;
                    }
                }
                self.step = None;
            }
            Fact::SegmentFinished { .. } => (self.step, self.is_verifying) = (None, false),
            _ => {}
        }
    }

    /// Takes what a `compared` event showed.
    pub fn note_comparison(&mut self, Comparison { check, finding }: &Comparison) {
        self.unlike.retain(|own| own != check);
        self.unlike.extend((finding.holds == Holds::No).then(|| check.clone()));
    }

    /// The app that the plan names or last launched.
    pub fn named_app(&self) -> Option<&AppId> {
        let of_flow = self.launched.as_ref().filter(|_| self.plan.flow.is_some());
        of_flow.or(self.plan.app_on(self.device.as_deref())).or(self.launched.as_ref())
    }

    /// That, else the app that was in front when the task began.
    pub fn app(&self) -> Option<&AppId> {
        self.named_app().or(self.first_in_front.as_ref())
    }

    /// Whether steps may act, and checkpoints hold, while this app is in front.
    pub fn may_visit(&self, app: &AppId) -> bool {
        let mut known = self.app().into_iter().chain(&self.launched).chain(&self.plan.also_apps);
        self.plan.flow.is_some()
            || known.any(|known| known.is_same_app(app))
            || (self.shade_opened_after.is_some() && self.is_shade(app))
    }

    /// Whether the plan has opened this as the notification shade, and has made no input since. A tap on a
    /// notification is meant to lead away from it.
    pub(crate) fn is_open_shade(&self, app: &AppId) -> bool {
        self.shade_opened_after == Some(self.inputs) && self.is_shade(app)
    }

    /// Whether the plan has set the clipboard, and has made no input since.
    pub(crate) fn has_just_set_clipboard(&self) -> bool {
        self.clipboard_set_after == Some(self.inputs)
    }

    fn is_shade(&self, app: &AppId) -> bool {
        self.platform.shade_apps().contains(&app.as_str())
    }

    pub fn crash(&self) -> Option<&Crash> {
        self.crashes.iter().find(|crash| self.app().is_none_or(|app| app.is_same_app(&crash.app_id)))
    }

    /// A step or criterion as the record knows it: with captured values, and markers where secrets go.
    pub fn fill<T: serde::Serialize + serde::de::DeserializeOwned>(&self, item: &T) -> Result<T, TemplateError> {
        self.values.fill(item)
    }

    /// The criteria whose answer on the real screen, with the real secrets, is not their answer on the masked one.
    pub fn obscured(&self, real: &Screen, masked: &Screen, secret: impl Fn(&str) -> Option<String>) -> Vec<String> {
        let (real, masked) =
            (Context { tree: Tree::unmasked(real, masked), ..self.context(masked) }, self.context(masked));
        let differs = |check: &Check| {
            let shown = self.fill(check).ok()?;
            let meant = template::fill(check, |name| secret(name).or_else(|| self.values.text(name)));
            let meant = match meant.and_then(template::usable) {
                // The marker fits where the secret does not, so the record's answer is to another question.
                Err(TemplateError::Unfit(_)) => return Some(shown.to_string()),
                meant => meant.ok()?,
            };
            let (truth, record) = (real.examine(&meant), masked.examine(&shown));
            let counted = matches!(check, Check::ElementCount { .. });
            if check.query().is_some() {
                let passes = |check: Check, context: &Context<'_>| crate::passes(&[check.into()], context.tree.screen);
                return (passes(meant, &real) != passes(shown.clone(), &masked)).then(|| shown.to_string());
            }
            (truth.holds != record.holds || (counted && truth.elements != record.elements)).then(|| shown.to_string())
        };
        self.checks().filter(|check| !check.traits().is_weak).filter_map(differs).collect()
    }

    /// Whether a read that is otherwise of no interest must be kept, because it has news of a fault or of
    /// short-lived text, or tells criteria which app they are about.
    pub fn wants(&self, screen: &Screen) -> bool {
        let is_news = |check: &Check| {
            // What an expression will come to is not known yet, so any screen may be the one.
            if template::names(check).iter().any(|name| template::is_expression(name)) {
                return self.since_action.last().is_none_or(|last| *last.screen != *screen);
            }
            let Ok(check) = self.fill(check) else { return false };
            let shows = |screen: &Screen| self.context(screen).examine(&check).holds == Holds::Yes;
            shows(screen) && !self.since_action.iter().any(|read| shows(&read.screen))
        };
        // Other steps keep the read from which they act, and the app that they wait for may not be in front yet.
        let is_judging =
            self.is_verifying || self.current_step().is_some_and(|step| !step.action.criteria().is_empty());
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
        self.intercepts.iter().any(|(index, rule)| crate::traffic::unapplied(*index, rule, &self.exchanges).is_some())
    }

    /// Whether the driver sees the app's requests, with no need of the proxy.
    pub fn shows_requests(&self) -> bool {
        self.platform == Platform::Web
    }

    /// Leaves a screen that has just been read no more of its queries, its address and its downloads than the plan asks about.
    pub fn keep_what_is_named(&self, screen: &mut Screen) {
        self.noise.spell_queries(screen);
        let pattern = |check: &Check| {
            let Check::UrlMatches { url } = check else { return None };
            // A value that is yet to come may be any, and the address must show whether it is that one.
            template::fill(url, |name| self.values.text(name).or(Some("**".to_owned()))).ok()?.parse().ok()
        };
        let patterns: Vec<PagePattern> = self.checks().filter_map(pattern).collect();
        let address = screen.address.take().filter(|_| !patterns.is_empty());
        screen.url = address.map(|address| PagePattern::named_part(&patterns, &address));
        if !self.checks().any(|check| matches!(check, Check::FileDownloaded { contains: Some(_), .. })) {
            screen.downloads.iter_mut().for_each(|download| download.text = None);
        }
    }

    /// Whether a criterion held on an earlier read, or would have with nothing covered or scrolled away.
    pub(crate) fn held_on(&self, check: &Check, read: &ScreenRead) -> bool {
        let revealed = reveal(&read.screen);
        let finding = Context { until_ms: read.at_ms, ..self.context(&revealed) }.examine(check);
        finding.holds == Holds::Yes || finding.doubt.is_some()
    }

    /// Whether a default wait may end on this read, since nothing is under way that could change the screen.
    pub fn is_idle(&self, read: &ScreenRead) -> bool {
        read.screen.idle && self.plan.stable_ms.is_none()
    }

    /// The step under way may have reached the device.
    pub fn has_acted(&self) -> bool {
        self.acted
    }

    /// Whether this read was requested after the last action ended.
    pub(crate) fn is_fresh(&self, read: &ScreenRead) -> bool {
        self.touched_ms.is_some_and(|touched| read.requested_ms >= touched)
    }

    /// The last read, unless the device has been touched since.
    pub(crate) fn fresh_read(&self) -> Option<&ScreenRead> {
        self.last.as_ref().filter(|read| self.is_fresh(read))
    }

    pub(crate) fn context<'a>(&'a self, screen: &'a Screen) -> Context<'a> {
        let earlier = self.before_action.as_ref().or(self.first.as_ref()).map(|read| &*read.screen);
        Context {
            tree: Tree::new(screen),
            typed: &self.typed,
            is_typing: self.is_typing,
            earlier,
            exchanges: &self.exchanges,
            downloads: &self.downloads,
            noise: &self.noise,
            values: &self.values,
            until_ms: u64::MAX,
            explain: false,
        }
    }

    /// Every leaf criterion of the plan: in checkpoints, in conditions or at its end.
    pub fn checks(&self) -> impl Iterator<Item = &Check> {
        self.plan.criteria().flat_map(|criterion| criterion.check.leaves())
    }

    pub(crate) fn current_step(&self) -> Option<&Step> {
        self.plan.step_at(self.step.as_ref()?, &self.moves)
    }

    fn is_launching(&self) -> bool {
        self.current_step().is_some_and(|step| matches!(&step.action, Action::LaunchApp(launch) if !launch.resume))
    }

    /// The step under way has reached the device.
    fn note_action(&mut self) {
        if let Some(action) =
            self.current_step().map(|step| &step.action).filter(|own| own.traits().kind != StepKind::Aid)
        {
            let ends_in_enter = matches!(action, Action::InputText { text, .. } if self.fill(text).is_ok_and(|text| text.contains(['\n', '\r'])));
            self.is_typing = action.traits().name == "input_text" && !ends_in_enter;
        }
        match self.current_step().map(|step| &step.action) {
            Some(Action::OpenNotifications {}) => self.shade_opened_after = Some(self.inputs),
            Some(Action::SetClipboard { .. }) => self.clipboard_set_after = Some(self.inputs),
            _ => {}
        }
        match self.current_step().map(|step| step.action.traits().kind) {
            Some(StepKind::Input) => {
                self.inputs += 1;
                self.first_input_ms.get_or_insert(self.acted_ms);
                let signs = || self.before_action.iter().flat_map(|read| Sign::all(&read.screen)).collect();
                self.permanent_signs.get_or_insert_with(signs);
                if self.before_inputs.len() == INPUTS_REMEMBERED {
                    self.before_inputs.pop_front();
                }
                self.before_inputs.extend(self.before_action.clone());
            }
            Some(StepKind::Restart) => (self.permanent_signs, self.shade_opened_after) = (None, None),
            Some(
                StepKind::Aid
                | StepKind::Setting
                | StepKind::Read
                | StepKind::Traffic
                | StepKind::Logic
                | StepKind::Http,
            )
            | None => {}
        }
    }

    /// The plan has sent a write to a server, which may change what the app shows.
    pub(crate) fn note_write(&mut self, action: &str) {
        let aid = |before| Aid { purpose: Purpose::Step, action: action.to_owned(), before, after: None };
        self.aids.extend(self.last.clone().map(aid));
    }

    fn note_aid(&mut self, intent: &Intent) {
        let is_on_the_way = !self.acted && self.current_step().is_some_and(|step| step.action.criteria().is_empty());
        if intent.purpose == Purpose::Search && is_on_the_way && self.unscrolled.is_none() {
            self.unscrolled = self.fresh_read().cloned();
        }
        let is_aid = match intent.purpose {
            Purpose::Dismiss => true,
            Purpose::Search => is_on_the_way,
            Purpose::Step => false,
        };
        if let Some(before) = self.fresh_read().filter(|_| is_aid).cloned() {
            self.aids.push(Aid { purpose: intent.purpose, action: intent.action.clone(), before, after: None });
        }
    }

    fn note_launch(&mut self) {
        let launched = match self
            .current_step()
            .filter(|step| step.action.traits().destination.is_some())
            .and_then(|step| self.fill(&step.action).ok())
        {
            Some(Action::LaunchApp(launch)) => launch.app_id,
            // In a browser, opening a page is how an app starts.
            Some(Action::OpenUrl { url })
                if self.platform == Platform::Web
                    && (self.plan.flow.is_some() || self.plan.app_on(self.device.as_deref()).is_none()) =>
            {
                url.parse().ok()
            }
            _ => None,
        };
        if self.current_step().is_some_and(|step| matches!(step.action, Action::LaunchApp(_))) {
            self.launches += 1;
        }
        self.launched = launched.or(self.launched.take());
    }
}

/// Each remembered input keeps a whole screen in memory.
const INPUTS_REMEMBERED: usize = 32;
