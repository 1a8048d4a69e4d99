//! What was done during one hold on a device, as one plan: the steps that ran, the criteria that held, and no refs.

use std::collections::BTreeMap;

use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use tapproof_client::Client;
use tapproof_loader::to_yaml;
use tapproof_plan::{Action, Launch, Plan, Step};
use tapproof_protocol::{
    event::Fact,
    task::{EvidenceKind, StepResult, StepStatus, TaskRecord, TaskResult},
};
use tapproof_screen::{
    Role, Tree,
    selector::{Selector, Target, suggest_in},
    text::{printable, quote},
};
use tapproof_types::{
    device::Platform,
    error::{Code, Error},
    ids::{AppId, TaskId},
    status::Status,
};

use crate::{call::bad_argument, listing::stored_screen};

#[derive(Default, Serialize)]
pub struct Transcript {
    plan: Plan,
    /// Where running the plan may differ from what was done.
    notes: Vec<String>,
}

/// `task_id` is any one task of the hold.
pub async fn transcribe(client: &Client, task_id: &TaskId) -> Result<Transcript, Error> {
    of_tasks(client, client.hold_tasks(task_id).await?).await
}

/// Just this task, whatever else ran during its hold.
pub async fn transcribe_alone(client: &Client, task_id: &TaskId) -> Result<Transcript, Error> {
    of_tasks(client, vec![task_id.clone()]).await
}

async fn of_tasks(client: &Client, tasks: Vec<TaskId>) -> Result<Transcript, Error> {
    let mut scribe = Scribe {
        client,
        screens: Vec::new(),
        apps: Vec::new(),
        steps_needed: 0,
        began_afresh: false,
        transcript: Transcript::default(),
    };
    for task_id in tasks {
        let record = client.task(task_id.as_str()).await?;
        match &record.result {
            _ if !record.spec.devices.is_empty() => {
                return Err(Error::new(Code::UnsupportedAction, format!("task {task_id} ran across several devices"))
                    .hint("`--format json` has its plan, as `spec`"));
            }
            Some(result) => scribe.add(&record, result).await?,
            None => scribe.transcript.notes.push(format!("task {task_id} is still {}, and is left out", record.status)),
        }
    }
    scribe.finish().await
}

impl Transcript {
    pub fn to_yaml(&self) -> String {
        let notes = self.notes.iter().map(|note| format!("# Note: {}\n", printable(note)));
        notes.chain([to_yaml(&self.plan)]).collect()
    }
}

struct Scribe<'a> {
    client: &'a Client,
    /// Every screen so far, oldest first.
    screens: Vec<(TaskId, String)>,
    /// The apps that were named or launched, in order.
    apps: Vec<AppId>,
    steps_needed: usize,
    /// The work found a browser with no cookies and nothing stored.
    began_afresh: bool,
    transcript: Transcript,
}

impl Scribe<'_> {
    async fn add(&mut self, record: &TaskRecord, result: &TaskResult) -> Result<(), Error> {
        let spec = &record.spec;
        let screens = result.evidence.iter().filter(|evidence| evidence.kind == EvidenceKind::Hierarchy);
        self.screens.extend(screens.map(|evidence| (record.task_id.clone(), evidence.id.clone())));
        if self.steps_needed == 0 && result.platform == Some(Platform::Web) {
            self.began_afresh |=
                self.client.events(&record.task_id).await?.iter().any(|event| event.fact == Fact::Blank {});
        }
        let (mut steps, is_program) = (Vec::new(), !spec.is_flat());
        // What ran of a program is not the program, so one that completed is kept as it was written.
        if is_program && result.status == Status::Completed {
            let (setup, own, teardown): (Vec<Step>, Vec<Step>, Vec<Step>) =
                self.without_refs(json!([spec.setup, spec.steps, spec.teardown]), None).await?;
            let moves = result.steps.iter().filter(|ran| ran.status == StepStatus::Executed);
            steps.extend(setup.into_iter().chain(own));
            for ran in moves.filter(|ran| spec.step_at(&ran.path(), &[]).is_none()) {
                steps.push(self.step(record, ran).await?);
            }
            self.transcript.plan.teardown.splice(0..0, teardown);
        } else if is_program {
            let note =
                format!("task {:.8} is left out, as it is a program and ended {}", record.task_id, result.status);
            self.transcript.notes.push(note);
        }
        for step in result.steps.iter().filter(|_| !is_program) {
            match step.status {
                StepStatus::Executed => steps.push(self.step(record, step).await?),
                // It was reached, and its target may be there another time.
                StepStatus::Skipped if step.action.optional && step.device_id.is_some() => {
                    steps.extend(self.step(record, step).await.ok());
                }
                StepStatus::Skipped => {}
                status @ (StepStatus::Failed | StepStatus::Unsupported | StepStatus::Denied | StepStatus::Unknown) => {
                    self.transcript.notes.push(format!("`{}` is left out, as its outcome was: {status}", step.action));
                }
            }
        }
        let held = if result.status == Status::Completed { &spec.success_criteria[..] } else { &[] };
        if steps.is_empty() && held.is_empty() {
            return Ok(());
        }
        let criteria = self.without_refs(json!(held), None).await?;
        let (dismiss, redact) = self.without_refs(json!([spec.dismiss, spec.redact]), None).await?;
        self.apps.extend(spec.app_id.clone());
        self.apps.extend(steps.iter().filter_map(launched).cloned());

        let plan = &mut self.transcript.plan;
        let earlier = std::mem::replace(&mut plan.success_criteria, criteria);
        let steps_added = steps.len() + usize::from(!earlier.is_empty());
        let scope = std::mem::replace(&mut plan.scope, spec.scope.clone());
        plan.steps.extend((!earlier.is_empty()).then(|| Step { scope, ..Action::Expect { criteria: earlier }.into() }));
        plan.steps.extend(steps);
        if plan.goal.is_empty() || !held.is_empty() {
            (plan.goal, plan.allow_unchanged) = (spec.goal.clone(), spec.allow_unchanged);
        }
        plan.platform = result.platform;
        plan.vision |= spec.vision;
        plan.timeout_ms = plan.timeout_ms.max(spec.timeout_ms);
        plan.stable_ms = plan.stable_ms.max(spec.stable_ms.filter(|&own| own >= Plan::default().stable_ms()));
        (plan.viewport, plan.dark_mode) = (plan.viewport.or(spec.viewport), plan.dark_mode.or(spec.dark_mode));
        self.steps_needed += if is_program { spec.budgets.max_steps } else { steps_added };
        plan.budgets.max_steps = plan.budgets.max_steps.max(self.steps_needed);
        // A planner's time is mostly its model's.
        if spec.given_steps.is_none() {
            plan.budgets.max_duration_ms = plan.budgets.max_duration_ms.max(spec.budgets.max_duration_ms);
        }
        plan.labels.extend(spec.labels.clone());
        plan.approved_risks.extend(&spec.approved_risks);
        add_new(&mut plan.dismiss, dismiss);
        add_new(&mut plan.redact, redact);
        add_new(&mut plan.also_apps, spec.also_apps.clone());
        Ok(())
    }

    async fn step(&mut self, record: &TaskRecord, ran: &StepResult) -> Result<Step, Error> {
        let mut step = record.written(ran).unwrap_or_else(|| ran.action.clone());
        if let Some(own) = app_of(&mut step) {
            *own = own.take().or(record.spec.app_id.clone());
        }
        let mut written = json!(step);
        if let Some(selector) = ran.selector.as_ref().filter(|_| written["target"]["ref"].is_string()) {
            written["target"] = json!(selector);
        }
        if let Some(selector) = self.name_of_place(record, ran).await? {
            written["target"] = json!(selector);
        }
        self.without_refs(written, ran.observation.clone().map(|id| (record.task_id.clone(), id))).await
    }

    /// For a step that went by a point or by `nth`: an id or a name that finds the same control, and goes on doing so when
    /// it moves. A point on anything large is meant as a point.
    async fn name_of_place(&self, record: &TaskRecord, ran: &StepResult) -> Result<Option<Selector>, Error> {
        let (Action::Tap { target, .. }
        | Action::LongPress { target, .. }
        | Action::InputText { target: Some(target), .. }) = &ran.action.action
        else {
            return Ok(None);
        };
        let is_by_place = match target {
            Target::Point { within, .. } => within.is_none(),
            Target::Element(selector) => selector.nth.is_some(),
        };
        let Some((id, index)) = ran.observation.as_ref().zip(ran.element).filter(|_| is_by_place) else {
            return Ok(None);
        };
        let screen = stored_screen(&self.client.evidence(&record.task_id, id).await?.bytes)?;
        let tree = Tree::new(&screen);
        let control = (index < screen.elements.len()).then(|| tree.owner(index)).flatten().filter(|&control| {
            let own = tree.get(control);
            own.role != Role::Slider && own.bounds.area() * 8 < screen.size.rect().area()
        });
        Ok(control.map(|control| suggest_in(&tree, control)).filter(|selector| selector.nth.is_none()))
    }

    /// The step that puts the app where the work found it, for work that did not begin by opening it.
    async fn opening(&mut self) -> Result<Option<Step>, Error> {
        let Some((task_id, id)) = self.screens.first() else { return Ok(None) };
        let Some(front) = stored_screen(&self.client.evidence(task_id, id).await?.bytes)?.app else { return Ok(None) };
        let platform = self.transcript.plan.platform;
        let app_id = front.launch_id(platform);
        let note = if platform == Some(Platform::Web) {
            "the work began on a page that was open, so the plan opens that; what was done to it before is not in the plan"
        } else {
            "the work began in an app that was open, so the plan restarts it; add any steps that lead to that screen"
        };
        self.transcript.notes.push(note.to_owned());
        self.apps.insert(0, app_id.clone());
        Ok(Some(Action::LaunchApp(Launch { app_id: Some(app_id), ..Launch::default() }).into()))
    }

    /// Each ref becomes a selector for its element on the step's own screen, else on the latest that showed it.
    async fn without_refs<T: DeserializeOwned>(
        &mut self,
        mut item: Value,
        own: Option<(TaskId, String)>,
    ) -> Result<T, Error> {
        let mut open = BTreeMap::new();
        collect_refs(&mut item, &mut open);
        for (task_id, id) in own.iter().chain(self.screens.iter().rev()) {
            if open.is_empty() {
                break;
            }
            let screen = stored_screen(&self.client.evidence(task_id, id).await?.bytes)?;
            let tree = Tree::new(&screen);
            for (index, reference) in tree.refs().iter().enumerate() {
                for selector in open.remove(reference).into_iter().flatten() {
                    self.transcript.notes.extend(replace_ref(selector, &suggest_in(&tree, index)));
                }
            }
        }
        if let Some(reference) = open.keys().next() {
            let message = format!("no kept screen has the ref {}, so no selector can replace it", quote(reference));
            return Err(Error::new(Code::EvidenceUnavailable, message));
        }
        serde_json::from_value(item).map_err(|error| Error::new(Code::Internal, error.to_string()))
    }

    async fn finish(mut self) -> Result<Transcript, Error> {
        let plan = &self.transcript.plan;
        if plan.steps.is_empty() && plan.success_criteria.is_empty() {
            return Err(bad_argument("no step ran and no criterion held, so there is no plan to write"));
        }
        let opens = |step: &Step| matches!(step.action, Action::LaunchApp(_) | Action::OpenUrl { .. });
        if !plan.steps.iter().take_while(|step| !step.action.is_input()).any(opens) {
            match self.opening().await? {
                Some(step) => self.transcript.plan.steps.insert(0, step),
                None => self
                    .transcript
                    .notes
                    .push("it starts from whatever is on the screen; put a `launch_app` first".to_owned()),
            }
        } else if self.began_afresh {
            start_afresh(&mut self.transcript.plan);
        }
        let Transcript { plan, notes } = &mut self.transcript;
        plan.budgets.max_steps = plan.budgets.max_steps.max(plan.steps.len());
        plan.app_id = self.apps.pop();
        add_new(&mut plan.also_apps, self.apps);
        plan.also_apps.retain(|app| Some(app) != plan.app_id.as_ref());
        for own in plan.steps.iter_mut().filter_map(app_of).filter(|own| **own == plan.app_id) {
            *own = None;
        }
        if plan.success_criteria.is_empty() {
            notes.push("nothing was proved at the end; add `success_criteria`".to_owned());
        }
        Ok(self.transcript)
    }
}

/// Otherwise a replay would find what the work itself had stored.
fn start_afresh(plan: &mut Plan) {
    let Some(first) =
        plan.steps.iter_mut().find(|step| matches!(step.action, Action::LaunchApp(_) | Action::OpenUrl { .. }))
    else {
        return;
    };
    if let Action::OpenUrl { url } = &first.action
        && let Ok(app_id) = url.parse()
    {
        first.action = Action::LaunchApp(Launch { app_id: Some(app_id), ..Launch::default() });
    }
    if let Action::LaunchApp(launch @ Launch { state: None, .. }) = &mut first.action {
        (launch.clear_state, launch.resume) = (true, false);
    }
}

/// `found` names the element in place of the ref, and what the selector asked of that element stays: without its
/// `checked`, a criterion would hold whatever the switch showed. Returns a note for each key that cannot stay.
fn replace_ref(selector: &mut Value, found: &Selector) -> Vec<String> {
    let written = std::mem::replace(selector, json!(found));
    let mut notes = Vec::new();
    for (key, value) in written.as_object().into_iter().flatten() {
        match key.as_str() {
            "ref" | "id" | "role" | "nth" => {}
            _ if selector[key.as_str()] == *value => {}
            // `nth` counts the matches, so with one more key it would mean another element.
            "enabled" | "clickable" | "checked" | "focused" | "selected" | "text" | "label" | "contains"
            | "matches"
                if found.nth.is_none() =>
            {
                selector[key.as_str()] = value.clone();
            }
            _ => notes.push(format!("`{key}` is left out of {found}, which was a ref, so the plan checks less")),
        }
    }
    notes
}

/// Every selector that has a ref, by that ref.
fn collect_refs<'v>(value: &'v mut Value, found: &mut BTreeMap<String, Vec<&'v mut Value>>) {
    // They have no selector, and their JSON is the app's.
    if matches!(value["type"].as_str(), Some("intercept" | "http" | "set")) {
        return;
    }
    if let Some(reference) = value["ref"].as_str().map(str::to_owned) {
        return found.entry(reference).or_default().push(value);
    }
    match value {
        // These have keys of the user's choosing.
        Value::Object(keys) => {
            let ours = keys.iter_mut().filter(|(key, _)| {
                !matches!(key.as_str(), "env" | "extras" | "data" | "each" | "scope" | "request_body")
            });
            ours.for_each(|(_, inner)| collect_refs(inner, found));
        }
        Value::Array(items) => items.iter_mut().for_each(|inner| collect_refs(inner, found)),
        _ => {}
    }
}

/// The app that a step is about, which is its plan's when it names none.
fn app_of(step: &mut Step) -> Option<&mut Option<AppId>> {
    match &mut step.action {
        Action::LaunchApp(Launch { app_id, .. })
        | Action::TerminateApp { app_id }
        | Action::UninstallApp { app_id }
        | Action::KillApp { app_id }
        | Action::PushNotification(tapproof_plan::Notification { app_id, .. })
        | Action::SetPermission { app_id, .. } => Some(app_id),
        _ => None,
    }
}

fn launched(step: &Step) -> Option<&AppId> {
    match &step.action {
        Action::LaunchApp(launch) => launch.app_id.as_ref(),
        _ => None,
    }
}

fn add_new<T: PartialEq>(list: &mut Vec<T>, items: Vec<T>) {
    for item in items {
        if !list.contains(&item) {
            list.push(item);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_was_asked_of_a_ref_is_still_asked_or_its_loss_is_noted() {
        let written = json!({"ref": "e1", "role": "switch", "checked": true});
        let mut selector = written.clone();
        assert!(replace_ref(&mut selector, &Selector::id("dark")).is_empty());
        assert_eq!(selector, json!({"id": "dark", "checked": true}));

        let mut selector = written;
        let notes = replace_ref(&mut selector, &Selector { nth: Some(1), ..Selector::text("On") });
        assert_eq!((selector, notes.len()), (json!({"text": "On", "nth": 1}), 1));
    }

    #[test]
    fn the_words_that_were_asked_of_a_ref_are_still_asked() {
        let mut selector = json!({"ref": "e1", "text": "Saved", "label": "State"});
        assert!(replace_ref(&mut selector, &Selector::id("status")).is_empty());
        assert_eq!(selector, json!({"id": "status", "text": "Saved", "label": "State"}));

        let second = Selector { nth: Some(1), ..Selector::text("On") };
        let notes = ["On", "Off"].map(|text| replace_ref(&mut json!({"ref": "e1", "text": text}), &second).len());
        assert_eq!(notes, [0, 1]);
    }

    #[test]
    fn a_field_of_a_response_is_no_ref() {
        let mut steps =
            json!([{"type": "intercept", "body": {"ref": "main"}}, {"type": "tap", "target": {"ref": "e1"}}]);
        let mut found = BTreeMap::new();
        collect_refs(&mut steps, &mut found);
        assert_eq!(Vec::from_iter(found.into_keys()), ["e1"]);
    }
}
