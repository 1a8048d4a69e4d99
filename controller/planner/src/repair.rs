//! A new selector for the step at which a task failed, chosen from the screen that the task kept. No device is used.

mod patch;

use std::sync::Arc;

use serde::Serialize;
use serde_json::{Value, json};
use tapproof_plan::{Action, Step, StepPath, template};
use tapproof_protocol::task::{StepResult, StepStatus, TaskRecord};
use tapproof_screen::{
    Tree,
    act::{self, Use},
    mask::redact_further,
    selector::{Selector, Target, suggest_in},
    short_id,
};
use tapproof_types::error::{Code, Error};

pub use self::patch::Patch;
use crate::{Planner, Proposal, numbered::NumberedScreen, prompt, trail::kept_screen};

/// The two steps differ in one selector.
#[derive(Serialize)]
pub struct Repair {
    /// The failed run's place in the result.
    pub index: usize,
    pub path: StepPath,
    pub before: Step,
    pub after: Step,
    pub reason: String,
}

impl Planner {
    /// What `redact` names is kept from the model and out of the new selector, on top of what the task masked.
    pub async fn repair(&mut self, record: &TaskRecord, redact: &[Selector]) -> Result<Repair, Error> {
        let (failed, observation) = broken_step(record)?;
        let (written, path) = (&record.written(failed).unwrap_or_else(|| failed.action.clone()), failed.path());
        let redact: Vec<Selector> = template::fill(&redact.to_vec(), |_| None)
            .map_err(|error| Error::new(Code::InvalidRequest, error.to_string()))?;
        let mut kept = Arc::unwrap_or_clone(kept_screen(&self.client, &record.task_id, observation).await?);
        let numbered = NumberedScreen::new(Arc::new(redact_further(&kept, &redact)), None);
        // The new selector must find one element among the texts that the plan will meet, without quoting a hidden one.
        for (element, shown) in kept.elements.iter_mut().zip(&numbered.screen.elements) {
            element.masked = shown.masked;
        }
        // The task's own message quotes the closest elements.
        let failure = if redact.is_empty() { failed.message.as_str() } else { "no element matches, or several do" };
        let screen = numbered.listing(self.settings.screen_bytes);
        let ask = || prompt::repair(&record.spec, &path, failure, &screen);
        let read = |answer: &Value| {
            let element = numbered.element(answer.get("element").ok_or("the reply has no `element`")?)?;
            element.map(|index| retargeted(written, &Tree::unmasked(&kept, &numbered.screen), index)).transpose()
        };
        let Proposal { proposed, reason } = self.insist("repair", ask, read).await?;
        let Some(after) = proposed else {
            let message = format!("the model sees nothing that {} could mean: {reason}", path.name());
            return Err(Error::new(Code::ElementNotFound, message).hint("the app may be at fault rather than the plan"));
        };
        Ok(Repair { index: failed.index, path, before: written.clone(), after, reason })
    }
}

/// What a checkpoint looks for, or a captured value that criteria may use, is not for a model to change.
fn broken_step(record: &TaskRecord) -> Result<(&StepResult, &str), Error> {
    let nothing = |why: &str| {
        Error::new(Code::InvalidRequest, format!("task {:.8} has nothing to repair: {why}", record.task_id))
            .hint("a repair changes the target of a step that acts, and never what a plan checks")
    };
    let result = record.result.as_ref().ok_or_else(|| nothing("it has not ended"))?;
    let is_miss = |error: &Error| matches!(error.code, Code::ElementNotFound | Code::ElementAmbiguous);
    let failed = result.steps.iter().find(|step| step.status == StepStatus::Failed && !step.retried);
    let failed =
        failed.filter(|_| result.error.as_ref().is_some_and(is_miss)).ok_or_else(|| nothing(&result.summary))?;
    if matches!(failed.action.action, Action::Capture { .. }) || !json!(failed.action)["target"].is_object() {
        return Err(nothing(&result.summary));
    }
    Ok((failed, failed.observation.as_deref().ok_or_else(|| nothing("it kept no screen"))?))
}

/// The step with its broken selector aimed at this element, in the selector's own style if that will do.
fn retargeted(step: &Step, tree: &Tree<'_>, index: usize) -> Result<Step, String> {
    let using = if matches!(step.action, Action::InputText { .. }) { Use::Type } else { Use::See };
    let found = |selector: &Selector| act::choose(tree, &template::fill(selector, |_| None).ok()?, using).ok();
    let mut written = json!(step);
    let broken = ["target", "to"].into_iter().find_map(|key| match serde_json::from_value(written[key].clone()) {
        Ok(Target::Element(selector)) if found(&selector).is_none() => Some((key, *selector)),
        _ => None,
    });
    let (key, old) = broken.ok_or("the step's own selector finds its element, so something else is wrong")?;

    let (element, suggested) = (tree.get(index), suggest_in(tree, index));
    let plain = |text: &str| template::join(&[template::Piece::Text(text)]);
    let id = element.identifier.as_deref().filter(|_| old.id.is_some() && !element.masked).map(short_id);
    let text = element.name().filter(|_| old.text.is_some() && !element.masked);
    let in_style = [
        id.map(|id| Selector { id: Some(plain(id)), ..old.clone() }),
        text.map(|text| Selector { text: Some(plain(text)), ..old.clone() }),
    ];
    let meant = found(&suggested).ok_or_else(|| format!("{} does not fit that step", tree.describe(index)))?;
    written[key] = json!(in_style.into_iter().flatten().find(|own| found(own) == Some(meant)).unwrap_or(suggested));
    serde_json::from_value(written).map_err(|error| error.to_string())
}
