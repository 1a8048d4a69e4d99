//! What was done during one hold on a device, as one plan: the steps that ran, the criteria that held, and no refs.

use std::collections::BTreeMap;

use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use tapproof_engine::client::Client;
use tapproof_model::{
    error::{Code, Error},
    ids::{AppId, TaskId},
    plan::{Action, Launch, Plan, Step},
    screen::Tree,
    selector::{Selector, suggest_in},
    source::to_yaml,
    task::{EvidenceKind, Status, StepResult, StepStatus, TaskRecord, TaskResult},
    text::{printable, quote},
};

use crate::{call::bad_argument, look::stored_screen};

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
    let mut scribe = Scribe { client, screens: Vec::new(), apps: Vec::new(), transcript: Transcript::default() };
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
    scribe.finish()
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
    transcript: Transcript,
}

impl Scribe<'_> {
    async fn add(&mut self, record: &TaskRecord, result: &TaskResult) -> Result<(), Error> {
        let spec = &record.spec;
        let screens = result.evidence.iter().filter(|evidence| evidence.kind == EvidenceKind::Hierarchy);
        self.screens.extend(screens.map(|evidence| (record.task_id.clone(), evidence.id.clone())));
        let mut steps = Vec::new();
        for step in &result.steps {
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
        plan.steps.extend((!earlier.is_empty()).then(|| Action::Expect { criteria: earlier }.into()));
        plan.steps.extend(steps);
        if plan.goal.is_empty() || !held.is_empty() {
            (plan.goal, plan.allow_unchanged) = (spec.goal.clone(), spec.allow_unchanged);
        }
        plan.platform = result.platform;
        plan.vision |= spec.vision;
        plan.timeout_ms = plan.timeout_ms.max(spec.timeout_ms);
        plan.stable_ms = plan.stable_ms.max(spec.stable_ms);
        plan.budgets.max_steps = plan.budgets.max_steps.max(plan.steps.len());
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
        // A result hides the password that a step spells out.
        let mut step = record.spec.steps.get(ran.index).unwrap_or(&ran.action).clone();
        if let Some(own) = app_of(&mut step) {
            *own = own.take().or(record.spec.app_id.clone());
        }
        let mut written = json!(step);
        if let Some(selector) = ran.selector.as_ref().filter(|_| written["target"]["ref"].is_string()) {
            written["target"] = json!(selector);
        }
        self.without_refs(written, ran.observation.clone().map(|id| (record.task_id.clone(), id))).await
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

    fn finish(mut self) -> Result<Transcript, Error> {
        let Transcript { plan, notes } = &mut self.transcript;
        if plan.steps.is_empty() && plan.success_criteria.is_empty() {
            return Err(bad_argument("no step ran and no criterion held, so there is no plan to write"));
        }
        plan.app_id = self.apps.pop();
        add_new(&mut plan.also_apps, self.apps);
        plan.also_apps.retain(|app| Some(app) != plan.app_id.as_ref());
        for own in plan.steps.iter_mut().filter_map(app_of).filter(|own| **own == plan.app_id) {
            *own = None;
        }
        let opens = |step: &Step| matches!(step.action, Action::LaunchApp(_) | Action::OpenUrl { .. });
        if !plan.steps.iter().take_while(|step| !step.action.is_input()).any(opens) {
            notes.push("it starts from whatever is on the screen; put a `launch_app` first".to_owned());
        }
        if plan.success_criteria.is_empty() {
            notes.push("nothing was proved at the end; add `success_criteria`".to_owned());
        }
        Ok(self.transcript)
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
    // It has no selector, and its JSON is the app's.
    if value["type"] == "intercept" {
        return;
    }
    if let Some(reference) = value["ref"].as_str().map(str::to_owned) {
        return found.entry(reference).or_default().push(value);
    }
    match value {
        // A launch's `env` has keys of the user's choosing.
        Value::Object(keys) => {
            keys.iter_mut().filter(|(key, _)| *key != "env").for_each(|(_, inner)| collect_refs(inner, found));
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
