//! A lane's way to its page, and the plans that are made of it. Each plan starts the app afresh and checks the page's
//! anchor before it names any response, so no case depends on the one before, or changes another page.

use serde_json::{Value, json};
use tapproof_engine::files::LocalFiles;
use tapproof_model::{
    error::Error,
    geometry::Size,
    plan::{Action, Check, Criterion, Intercept, Launch, Plan, Step},
    source::{self, Options, PlanError},
    text::printable,
};

use super::{
    LaneSettings,
    autodevice::{self, Reader},
    order::{Budgets, LaneOrder, Order},
};
use crate::{
    bad_input,
    case::{Case, Request, literal},
    workspace::{Knowledge, Page, PathKind},
};

pub(super) struct Way {
    /// The lane's device and app, and the plan's other keys. It has no steps and no criteria.
    pub(super) shell: Plan,
    /// It begins by starting the app.
    pub(super) navigation: Vec<Step>,
    anchor: Vec<Criterion>,
    /// With none, the app is started and navigated again.
    pub(super) trigger: Vec<Step>,
    /// The name under which the two paths are remembered.
    pub(super) page: Option<Page>,
    budgets: Budgets,
}

/// What a way is read from.
pub(super) struct Sources<'a> {
    pub(super) order: &'a Order,
    pub(super) knowledge: &'a Knowledge,
    pub(super) files: &'a LocalFiles,
    pub(super) settings: &'a LaneSettings,
}

impl Way {
    pub(super) fn read(lane: &LaneOrder, screen: Option<Size>, from: &Sources<'_>) -> Result<Self, Error> {
        let Sources { order, knowledge, settings, .. } = from;
        let (mut shell, [mut navigation, mut trigger], mut anchor) = load(lane, screen, from)?;
        let launched = navigation.iter().find_map(|step| match &step.action {
            Action::LaunchApp(launch) => launch.app_id.clone(),
            _ => None,
        });
        let Some((app_id, platform)) = shell.app_id.clone().or(launched).zip(shell.platform) else {
            return Err(bad_input("app_required: it has no app").hint("give --app, or `app_id`"));
        };
        shell.app_id = Some(app_id.clone());
        shell.stable_ms = shell.stable_ms.max(settings.stable.as_millis().try_into().unwrap_or(u64::MAX));
        let page = order.page.clone().map(|name| Page { app_id, platform, name, context: order.context.clone() });
        for (path, kind) in [(&mut navigation, PathKind::Navigation), (&mut trigger, PathKind::Trigger)] {
            let known = page.as_ref().and_then(|page| knowledge.path(page, kind)).filter(|_| path.is_empty());
            path.extend_from_slice(known.unwrap_or_default());
        }
        if !navigation.iter().find(|step| !is_set_up(step)).is_some_and(is_launch) {
            let at = navigation.iter().take_while(|step| is_set_up(step)).count();
            navigation.insert(at, Action::LaunchApp(Launch::default()).into());
        }
        if let Some(step) = navigation.iter().chain(&trigger).find(|step| matches!(step.action, Action::Intercept(_))) {
            return Err(bad_input(format!("a path cannot change responses, as `{step}` would"))
                .hint("a case's own changes and assets do that, once the page's anchor holds"));
        }
        anchor.retain(|criterion| {
            criterion.check.leaves().into_iter().all(|leaf| !matches!(leaf, Check::ScreenChanged {}))
        });
        if !anchor.iter().any(shows_something) {
            return Err(bad_input("page_anchor_required: nothing says what the page shows")
                .hint("give --page or --assert-text (`target_page` or `target_page_assertions`)"));
        }
        Ok(Self { shell, navigation, anchor, trigger, page, budgets: order.budgets })
    }

    /// The steps up to the app's start, which is as far as preparing goes.
    pub(super) fn opening(&self) -> &[Step] {
        self.navigation.split_inclusive(is_launch).next().unwrap_or_default()
    }

    /// The place of the anchor's checkpoint in each plan. The step about traffic comes next.
    pub(super) fn anchor_at(&self) -> usize {
        self.navigation.len()
    }

    /// The way with nothing changed, which records the cases' requests and waits for each.
    pub(super) fn baseline(&self, cases: &[Case]) -> Plan {
        let mut requests: Vec<(String, Option<String>)> = cases.iter().map(|case| named(&case.request)).collect();
        requests.sort();
        requests.dedup();
        let seen =
            requests.iter().cloned().map(|(url, method)| Check::RequestSeen { url, method, status: None }.into());
        let (seen, patience) = (seen.collect(), self.budgets.target_api_probe);
        let watches = requests.into_iter().map(|(url, method)| Action::WatchTraffic { url, method });
        let plan =
            self.plan("The app makes the cases' requests, with nothing changed".to_owned(), watches, seen, patience);
        Plan { allow_unchanged: true, ..plan }
    }

    pub(super) fn case(&self, case: &Case, intercept: Intercept) -> Plan {
        let changed = Check::ResponseChanged { url: intercept.url.clone(), method: intercept.method.clone() };
        // What must not show does not show on an error page or a spinner either.
        let needs_page = !case.criteria.is_empty() && !case.criteria.iter().any(shows_something);
        let page = self.anchor.iter().filter(|_| needs_page);
        let criteria = [changed.into()].into_iter().chain(case.criteria.iter().chain(page).cloned()).collect();
        let goal = match case.criteria.is_empty() {
            true => format!("The changed response reaches the app, for a reviewer to decide: {}", case.name),
            false => case.name.clone(),
        };
        let delay_ms = intercept.delay_ms.unwrap_or(0);
        let mut plan = self.plan(goal, [Action::Intercept(intercept)], criteria, self.budgets.await_hit);
        plan.timeout_ms += delay_ms;
        plan.budgets.max_duration_ms += delay_ms;
        plan
    }

    fn plan(
        &self,
        goal: String,
        traffic: impl IntoIterator<Item = Action>,
        success_criteria: Vec<Criterion>,
        patience: Option<u64>,
    ) -> Plan {
        let (shell, budgets) = (self.shell.clone(), self.budgets);
        // Each step keeps the wait that it would have had, whatever the criteria are given.
        let timed = |step: &Step, budget: Option<u64>| Step {
            timeout_ms: step.timeout_ms.or((!step.optional).then(|| budget.unwrap_or(shell.timeout_ms))),
            ..step.clone()
        };
        let again = self.navigation.iter().filter(|step| self.trigger.is_empty() && !is_set_up(step));
        let steps: Vec<Step> = (self.navigation.iter().map(|step| timed(step, budgets.navigation)))
            .chain([timed(&Action::Expect { criteria: self.anchor.clone() }.into(), budgets.verify_page)])
            .chain(traffic.into_iter().map(Step::from))
            .chain(self.trigger.iter().chain(again).map(|step| timed(step, budgets.trigger)))
            .collect();
        let mut plan = Plan { goal, success_criteria, timeout_ms: patience.unwrap_or(shell.timeout_ms), ..shell };
        plan.budgets.max_steps = plan.budgets.max_steps.max(steps.len());
        plan.budgets.max_duration_ms = budgets.rule.unwrap_or(plan.budgets.max_duration_ms);
        Plan { steps, ..plan }
    }
}

/// A request as a step or criterion names it.
pub(super) fn named(request: &Request) -> (String, Option<String>) {
    (literal(&request.pattern()), request.method.clone())
}

/// The order's plan, or an empty one, with these options laid over it.
pub(super) fn load_plan(order: &Order, options: &Options, files: &LocalFiles) -> Result<Plan, PlanError> {
    match &order.plan {
        Some(file) => source::load(&file.name, &file.bytes, options, files),
        None => source::load_value(&json!({}), options, files),
    }
}

type Loaded = (Plan, [Vec<Step>; 2], Vec<Criterion>);

/// The plan is loaded again with each part added, so that an error names its part, and a trigger can use what the
/// navigation captured.
fn load(lane: &LaneOrder, screen: Option<Size>, Sources { order, files, .. }: &Sources<'_>) -> Result<Loaded, Error> {
    let known: Vec<String> = order.lanes.iter().map(|lane| lane.id.clone()).collect();
    let platform = lane.device.platform;
    let reader = Reader { names: [&lane.id, platform.map_or("", |own| own.as_str())], known: &known, screen };
    let (device, labels) = (lane.device.device_id.clone(), lane.device.labels.iter().cloned().collect());
    let mut options =
        Options { platform, device, labels, app: lane.app().map_err(bad_input)?, ..order.options.clone() };
    // A plan must have something to do. This is taken off again below.
    options.criteria.insert(0, "screen_changed".to_owned());
    let mut plan = load_plan(
        order,
        &Options { criteria: vec![options.criteria[0].clone()], assert_text: Vec::new(), ..options.clone() },
        files,
    )?;
    if !plan.devices.is_empty() {
        return Err(bad_input("the plan is for several devices, and a lane has one"));
    }
    let [navigation, trigger, assertions] = lane.paths();
    let mut ends = [0; 2];
    for ((part, items), end) in
        [("navigation_path", navigation), ("request_trigger_path", trigger)].iter().zip(&mut ends)
    {
        for (place, item) in items.iter().enumerate() {
            let at = |error: Error| Error { message: format!("{part}[{place}]: {error}"), ..error };
            options.steps.extend(reader.steps(item).map_err(|why| at(bad_input(why)))?.iter().map(snippet));
            plan = load_plan(order, &options, files).map_err(|error| at(cause(error)))?;
        }
        *end = plan.steps.len();
    }
    let has_anchor = plan.success_criteria.len() + options.criteria.len() + options.assert_text.len() > 2;
    let of_page = order.page.as_deref().filter(|_| !has_anchor && assertions.is_empty()).map(autodevice::anchor_of);
    let at = |error: Error| Error { message: format!("the page's anchor: {error}"), ..error };
    for assertion in assertions.iter().chain(&of_page) {
        options.criteria.push(autodevice::criterion(assertion).map_err(|why| at(bad_input(why)))?.to_string());
    }
    plan = load_plan(order, &options, files).map_err(|error| at(cause(error)))?;
    let (trigger, navigation) = (plan.steps.split_off(ends[0]), std::mem::take(&mut plan.steps));
    let anchor = std::mem::take(&mut plan.success_criteria);
    Ok((plan, [navigation, trigger], anchor))
}

/// A step as `--step` takes it. Text is YAML already.
fn snippet(step: &Value) -> String {
    step.as_str().map_or_else(|| step.to_string(), str::to_owned)
}

/// Without the flag and column by which the loader knows the place.
fn cause(error: PlanError) -> Error {
    Error { message: printable(&error.cause), details: None, ..error.into() }
}

fn is_launch(step: &Step) -> bool {
    matches!(step.action, Action::LaunchApp(_))
}

/// It comes before the app starts, and once is enough.
fn is_set_up(step: &Step) -> bool {
    matches!(step.action, Action::InstallApp(_) | Action::SetPermission { .. } | Action::TerminateApp { .. })
}

/// It cannot hold on a screen that lacks what it names.
fn shows_something(criterion: &Criterion) -> bool {
    criterion.check.leaves().into_iter().all(|leaf| leaf.traits().is_presence)
}
