//! The steps that take a lane to its page, and the plans built on them. Each plan starts the app afresh and checks the page's
//! anchor before it names any response, so no case depends on the one before, or changes another page.

use std::mem::take;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tapproof_loader::{NoFiles, Options, PlanError, files::LocalFiles};
use tapproof_plan::{Action, Check, Criterion, Intercept, Launch, Plan, Step};
use tapproof_screen::text::printable;
use tapproof_types::{
    device::Platform,
    error::{Code, Error},
    geometry::Size,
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

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct LanePlan {
    /// The lane's device and app, and the plan's other keys. It has no steps and no criteria.
    pub(super) shell: Plan,
    /// It begins by starting the app.
    pub(super) navigation: Vec<Step>,
    anchor: Vec<Criterion>,
    /// With none, the app is started and navigated again.
    pub(super) trigger: Vec<Step>,
    /// The name under which the two paths are remembered.
    pub(super) page: Option<Page>,
    #[serde(with = "InMillis")]
    budgets: Budgets,
    in_pixels: Vec<InPixels>,
}

/// [`Budgets`] as they are stored.
#[derive(Serialize, Deserialize)]
#[serde(remote = "Budgets")]
struct InMillis {
    preflight: Option<u64>,
    navigation: Option<u64>,
    verify_page: Option<u64>,
    target_api_probe: Option<u64>,
    trigger: Option<u64>,
    await_hit: Option<u64>,
    rule: Option<u64>,
}

/// An item of a path whose tap or swipe is in pixels, and so has no true place until the lane has its device.
#[derive(Clone, Serialize, Deserialize)]
struct InPixels {
    place: String,
    item: Value,
    is_of_trigger: bool,
    /// How many of its path's steps come after the item's.
    later: usize,
}

/// What a lane's plan is read from.
pub(super) struct Sources<'a> {
    pub(super) order: &'a Order,
    pub(super) knowledge: &'a Knowledge,
    pub(super) files: &'a LocalFiles,
    pub(super) settings: &'a LaneSettings,
}

impl LanePlan {
    pub(super) fn read(lane: &LaneOrder, from: &Sources<'_>) -> Result<Self, Error> {
        let Sources { order, knowledge, settings, .. } = from;
        let Parts { mut shell, mut navigation, mut trigger, mut anchor, in_pixels } = load(lane, from)?;
        let launched = navigation.iter().find_map(|step| match &step.action {
            Action::LaunchApp(launch) => launch.app_id.clone(),
            _ => None,
        });
        let Some((app_id, platform)) = shell.app_id.clone().or(launched).zip(shell.platform) else {
            return Err(bad_input("app_required: it has no app").hint("give --app, or `app_id`"));
        };
        shell.app_id = Some(app_id.clone());
        shell.stable_ms = Some(shell.stable_ms().max(settings.stable.as_millis().try_into().unwrap_or(u64::MAX)));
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
        Ok(Self { shell, navigation, anchor, trigger, page, budgets: order.budgets, in_pixels })
    }

    pub(super) fn has_pixels(&self) -> bool {
        !self.in_pixels.is_empty()
    }

    /// Puts the steps that are in pixels in their places on a screen of this size.
    pub(super) fn fit_to(&mut self, screen: Size) -> Result<(), Error> {
        for InPixels { place, item, is_of_trigger, later } in &self.in_pixels {
            let (gesture, after) = autodevice::gesture(item, screen).map_err(|why| within(place, bad_input(why)))?;
            let read = tapproof_loader::load_value(&json!({"steps": [gesture]}), &Options::default(), &NoFiles);
            let path = if *is_of_trigger { &mut self.trigger } else { &mut self.navigation };
            let own = path.iter_mut().nth_back(later + after).zip(read.map_err(cause)?.steps.pop());
            own.into_iter().for_each(|(step, read)| step.action = read.action);
        }
        Ok(())
    }

    /// The steps up to the app's start, which is as far as preparing goes.
    pub(super) fn opening(&self) -> &[Step] {
        self.navigation.split_inclusive(is_launch).next().unwrap_or_default()
    }

    /// The place of the anchor's checkpoint in each plan. The step about traffic comes next.
    pub(super) fn anchor_at(&self) -> usize {
        self.navigation.len()
    }

    /// The plan with nothing changed, which records the cases' requests and waits for each.
    pub(super) fn baseline(&self, cases: &[Case]) -> Plan {
        let mut requests: Vec<(String, Option<String>)> = cases.iter().map(|case| named(&case.request)).collect();
        requests.sort();
        requests.dedup();
        let seen = requests
            .iter()
            .cloned()
            .map(|(url, method)| Check::RequestSeen { url, method, status: None, request_body: None }.into());
        let (seen, timeout) = (seen.collect(), self.budgets.target_api_probe);
        let watches = requests.into_iter().map(|(url, method)| Action::WatchTraffic { url, method });
        let plan =
            self.plan("The app makes the cases' requests, with nothing changed".to_owned(), watches, seen, timeout);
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
        timeout: Option<u64>,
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
        let mut plan = Plan { goal, success_criteria, timeout_ms: timeout.unwrap_or(shell.timeout_ms), ..shell };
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
        Some(file) => tapproof_loader::load(&file.name, &file.bytes, options, files),
        None => tapproof_loader::load_value(&json!({}), options, files),
    }
}

/// A lane's steps and criteria, as the loader read them.
struct Parts {
    shell: Plan,
    navigation: Vec<Step>,
    trigger: Vec<Step>,
    anchor: Vec<Criterion>,
    in_pixels: Vec<InPixels>,
}

/// One item of a lane's navigation or trigger, as `--step` would give it.
struct PathItem {
    /// Such as `navigation_path[2]`.
    place: String,
    steps: Vec<String>,
    /// The item as it was given, if it is this lane's and in pixels.
    in_pixels: Option<Value>,
}

/// The parts are loaded as one plan, so that a trigger can use what the navigation captured.
fn load(lane: &LaneOrder, Sources { order, files, .. }: &Sources<'_>) -> Result<Parts, Error> {
    let base = Options {
        platform: lane.platform,
        device: lane.device_id.clone(),
        labels: lane.labels.clone(),
        app: Some(lane.app.clone()).filter(|app| !app.is_empty()),
        criteria: vec![PLACEHOLDER.to_owned()],
        assert_text: Vec::new(),
        ..order.options.clone()
    };
    let own = load_plan(order, &base, files)?;
    if !own.devices.is_empty() {
        return Err(bad_input("the plan is for several devices, and a lane has one"));
    }
    let items = path_items(lane, order)?;
    let up_to = |end: usize| Options {
        steps: items[..end].iter().flat_map(|item| item.steps.clone()).collect(),
        ..base.clone()
    };
    // The loader does not say which item a step came from, so an error is that of the first one that does not load.
    let blame = |error: PlanError| {
        let loads = |&last: &usize| load_plan(order, &up_to(last + 1), files).is_ok();
        let first_bad = Vec::from_iter(0..items.len()).partition_point(loads);
        within(items.get(first_bad).map_or(ANCHOR, |item| item.place.as_str()), cause(error))
    };

    let Options { criteria, assert_text, .. } = &order.options;
    let plan_has_criteria = own.success_criteria.len() > base.criteria.len();
    let has_anchor = plan_has_criteria || !criteria.is_empty() || !assert_text.is_empty() || !lane.anchor.is_empty();
    let of_page = order.page.as_deref().filter(|_| !has_anchor).map(autodevice::anchor_of);
    let mut whole = Options { assert_text: assert_text.clone(), ..up_to(items.len()) };
    whole.criteria.extend_from_slice(criteria);
    for assertion in lane.anchor.iter().chain(&of_page) {
        whole
            .criteria
            .push(autodevice::criterion(assertion).map_err(|why| within(ANCHOR, bad_input(why)))?.to_string());
    }
    let mut shell = load_plan(order, &whole, files).map_err(blame)?;
    if !shell.is_flat() || shell.steps.iter().any(Step::is_logic_or_http) {
        let message = "a lane's path is a plain list of steps, with no logic, `http`, `setup` or `teardown`";
        return Err(Error::new(Code::UnsupportedAction, message).hint("use `intercept` in a plan of its own"));
    }
    let steps_up_to = |end: usize| load_plan(order, &up_to(end), files).map(|plan| plan.steps.len()).map_err(blame);
    let navigation_steps = steps_up_to(lane.navigation.len())?;
    let mut in_pixels = Vec::new();
    for (at, PathItem { place, in_pixels: item, .. }) in items.iter().enumerate() {
        let (Some(item), is_of_trigger) = (item.clone(), at >= lane.navigation.len()) else { continue };
        let end = if is_of_trigger { shell.steps.len() } else { navigation_steps };
        in_pixels.push(InPixels {
            place: place.clone(),
            item,
            is_of_trigger,
            later: end.saturating_sub(steps_up_to(at + 1)?),
        });
    }
    let trigger = shell.steps.split_off(navigation_steps.min(shell.steps.len()));
    Ok(Parts {
        navigation: take(&mut shell.steps),
        trigger,
        anchor: take(&mut shell.success_criteria),
        shell,
        in_pixels,
    })
}

/// The items of the navigation, then those of the trigger.
fn path_items(lane: &LaneOrder, order: &Order) -> Result<Vec<PathItem>, Error> {
    let known: Vec<String> = order.lanes.iter().map(|lane| lane.id.clone()).collect();
    let reader = Reader { names: [&lane.id, lane.platform.map_or("", Platform::as_str)], known: &known, screen: None };
    let mut items = Vec::new();
    for (name, path) in [("navigation_path", &lane.navigation), ("request_trigger_path", &lane.trigger)] {
        for (index, item) in path.iter().enumerate() {
            let place = format!("{name}[{index}]");
            let steps = reader.steps(item).map_err(|why| within(&place, bad_input(why)))?;
            let in_pixels = (!steps.is_empty() && reader.is_in_pixels(item)).then(|| item.clone());
            items.push(PathItem { place, steps: steps.iter().map(snippet).collect(), in_pixels });
        }
    }
    Ok(items)
}

fn within(place: &str, error: Error) -> Error {
    Error { message: format!("{place}: {error}"), ..error }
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
    matches!(
        step.action,
        Action::InstallApp(_)
            | Action::UninstallApp { .. }
            | Action::AddMedia { .. }
            | Action::SetPermission { .. }
            | Action::TerminateApp { .. }
    )
}

/// It cannot hold on a screen that lacks what it names.
fn shows_something(criterion: &Criterion) -> bool {
    criterion.check.leaves().into_iter().all(|leaf| leaf.traits().is_presence)
}

/// The loader refuses a plan with nothing to do. This criterion proves nothing, and is left out of the anchor.
const PLACEHOLDER: &str = "screen_changed";
const ANCHOR: &str = "the page's anchor";
