//! A plan as one line of inputs and checks, and which of its inputs need a check.

use std::sync::LazyLock;

use regex::Regex;
use tapproof_plan::{Action, Check, Criterion, Key, Plan, Section, Step, StepKind, StepPath, flow::FlowAction};
use tapproof_types::geometry::Direction;

/// The steps before the teardown, without those that only hold others.
pub(super) struct Course<'p> {
    pub(super) stops: Vec<Stop<'p>>,
    closing: &'p [Criterion],
    is_flow: bool,
}

pub(super) struct Stop<'p> {
    pub(super) step: &'p Step,
    pub(super) place: Option<&'p str>,
    path: StepPath,
    /// It or a step around it is optional.
    is_forgiven: bool,
    is_conditional: bool,
}

/// The inputs on which a sound plan's outcome depends. Those that may be skipped, only lead to the next step, or leave
/// once all is checked are not among them.
pub fn inputs_to_prove(plan: &Plan) -> Vec<StepPath> {
    let course = Course::of(plan);
    let unchecked = course.unchecked_action().map(|(index, _)| index);
    let counts = |&index: &usize| course.is_checked_after(index) || unchecked.is_some_and(|last| index <= last);
    course.actions().filter(counts).map(|index| course.stops[index].path.clone()).collect()
}

impl<'p> Course<'p> {
    pub(super) fn of(plan: &'p Plan) -> Self {
        let (mut around, mut stops) = (Vec::<&Step>::new(), Vec::new());
        for (path, step) in plan.outline().into_iter().filter(|(path, _)| path.section != Section::Teardown) {
            around.truncate(path.depth());
            around.push(step);
            if !matches!(step.action, Action::If { .. } | Action::Repeat { .. } | Action::Retry { .. }) {
                let place = around.iter().rev().find_map(|own| own.place.as_deref());
                // A sub-flow with a closing hook is forgiven only until that has run, and has no description.
                let is_forgiven = around.iter().any(|own| own.optional && own.command.as_deref() != Some(""));
                let is_conditional = around.iter().any(|own| !own.action.condition().is_empty());
                stops.push(Stop { step, place, path, is_forgiven, is_conditional });
            }
        }
        Self { stops, closing: &plan.success_criteria, is_flow: plan.flow.is_some() }
    }

    pub(super) fn opens_app(&self) -> bool {
        self.stops.iter().any(|stop| stop.step.action.traits().kind == StepKind::Restart)
    }

    pub(super) fn has_check(&self) -> bool {
        self.has_check_from(0)
    }

    pub(super) fn is_checked_after(&self, index: usize) -> bool {
        self.has_check_from(index + 1)
    }

    fn has_check_from(&self, index: usize) -> bool {
        self.closing.iter().any(says_something) || self.stops[index..].iter().any(Stop::can_fail)
    }

    /// The last input, if no check follows it and the plan is not just leaving or tidying up.
    pub(super) fn unchecked_action(&self) -> Option<(usize, &Stop<'p>)> {
        let last_check = self.stops.iter().rposition(Stop::can_fail);
        let trailing =
            self.actions().filter(|&index| Some(index) > last_check && !self.closing.iter().any(says_something));
        let trailing = Vec::from_iter(trailing.map(|index| (index, &self.stops[index])));
        let tidies = last_check.is_some() && trailing.iter().any(|(_, stop)| TIDYING.is_match(&stop.words()));
        // A flow that has checked an input may leave in any words. A plan is never verified with an input at its end.
        let has_checked = self.is_flow && self.actions().any(|index| Some(index) < last_check);
        let matters = |stop: &Stop<'_>| !stop.leaves() && (!has_checked || stop.commits());
        trailing.into_iter().rfind(|(_, stop)| matters(stop)).filter(|_| !tidies)
    }

    /// The last input that is checked, if each check after it was also made just before it.
    pub(super) fn repeated_check(&self) -> Option<&Stop<'p>> {
        let index = self.actions().rfind(|&index| self.is_checked_after(index) && !self.stops[index].leaves())?;
        let only_reads = |stop: &&Stop<'_>| matches!(stop.step.action.traits().kind, StepKind::Read | StepKind::Logic);
        let criteria = |stop: &Stop<'p>| stop.step.action.criteria();
        let before = Vec::from_iter(self.stops[..index].iter().rev().take_while(only_reads).flat_map(criteria));
        let after = Vec::from_iter(self.stops[index + 1..].iter().filter(|stop| stop.can_fail()));
        let is_next =
            self.stops[index + 1..].iter().take_while(only_reads).filter(|stop| stop.can_fail()).count() == after.len();
        let is_repeat = |own: &Criterion| before.contains(&own);
        let repeats = |stop: &&Stop<'p>| !criteria(stop).is_empty() && criteria(stop).iter().all(is_repeat);
        (is_next && after.iter().all(repeats) && self.closing.iter().all(is_repeat)).then(|| &self.stops[index])
    }

    /// The inputs that always run, and do more than bring the next step within reach.
    fn actions(&self) -> impl DoubleEndedIterator<Item = usize> {
        (0..self.stops.len()).filter(|&index| {
            let stop = &self.stops[index];
            let next = self.stops[index + 1..]
                .iter()
                .map(|next| &next.step.action)
                .find(|next| next.traits().kind != StepKind::Logic);
            let leads_on = match &stop.step.action {
                Action::Scroll { .. } | Action::Flow(FlowAction::SwipeBetween { .. }) => true,
                Action::Swipe { direction, .. } | Action::Flow(FlowAction::Swipe { direction, .. }) => {
                    matches!(direction, Direction::Up | Direction::Down)
                }
                Action::Hover { .. } => next.is_some_and(Action::is_input),
                Action::Flow(FlowAction::Erase { .. }) => matches!(next, Some(Action::InputText { .. })),
                Action::Tap { .. } | Action::Flow(FlowAction::Tap { .. }) => {
                    matches!(
                        next,
                        Some(Action::InputText { target: None, .. } | Action::Flow(FlowAction::Erase { .. }))
                    )
                }
                _ => false,
            };
            stop.step.action.is_input() && !stop.is_forgiven && !stop.is_conditional && !leads_on
        })
    }
}

impl Stop<'_> {
    pub(super) fn is_check(&self) -> bool {
        match &self.step.action {
            Action::Expect { criteria } => criteria.iter().any(says_something),
            Action::Assert { .. } | Action::ScrollTo { .. } => true,
            Action::Flow(action) => {
                matches!(
                    action,
                    FlowAction::ScrollUntil { .. } | FlowAction::Compare { .. } | FlowAction::AssertDark { .. }
                )
            }
            _ => false,
        }
    }

    fn can_fail(&self) -> bool {
        self.is_check() && !self.is_forgiven
    }

    fn leaves(&self) -> bool {
        match &self.step.action {
            Action::PressKey { key } => matches!(key.plain(), Some(Key::Back | Key::Home | Key::Escape)),
            Action::InputText { .. } => false,
            _ => LEAVING.is_match(&self.words()),
        }
    }

    fn commits(&self) -> bool {
        matches!(self.step.action, Action::InputText { .. } | Action::UploadFile { .. })
            || COMMITTING.is_match(&self.words())
    }

    /// Its target's words, with those of an id taken apart.
    fn words(&self) -> String {
        static JOINT: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(\p{Ll})(\p{Lu})").expect("a valid regex"));
        let written = self.step.command.as_deref().unwrap_or_default();
        JOINT.replace_all(&format!("{} {written}", self.step.action), "$1 $2").replace('_', " ").to_lowercase()
    }
}

fn says_something(criterion: &Criterion) -> bool {
    !criterion.check.leaves().iter().any(|leaf| matches!(leaf, Check::ScreenChanged {}))
}

static LEAVING: LazyLock<Regex> = LazyLock::new(|| {
    let words = "ok|okay|back|done|close|cancel|dismiss|exit|quit|home|skip|later|not now|no thanks|got it|navigate up";
    Regex::new(&format!(r"\b({words})\b")).expect("a valid regex")
});
static COMMITTING: LazyLock<Regex> = LazyLock::new(|| {
    let words = "save|submit|send|pay|buy|purchase|order|check ?out|confirm|create|add|post|publish|book|apply|update|upload|\
        transfer|swap|log ?in|sign ?(in|up)|register|subscribe|search|(un)?block|report|rename|enregistrer|se connecter|\
        valider|envoyer|payer|rechercher|speichern|senden|anmelden|bezahlen|kaufen|guardar|enviar|pagar|comprar";
    Regex::new(&format!(r"\b({words})\b|保存|提交|发送|支付|登录|购买|确认")).expect("a valid regex")
});
static TIDYING: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\b(delete|remove|clear|reset|discard|log ?out|sign ?out)\b").expect("a valid regex"));
