//! Making a move on the device, and writing it down once it has been made.

use std::sync::Arc;

use tapproof_cases::case::literal;
use tapproof_loader::files::LocalFiles;
use tapproof_plan::{
    Action, EvidenceLevel, Key, Plan, Step, password,
    policy::Risk,
    secret::{Secrets, numbered_names},
};
use tapproof_protocol::task::StepStatus;
use tapproof_screen::{Role, Screen, act::read_back::focused_field, selector::Target};
use tapproof_types::{
    device::Platform,
    error::{Code, Error},
};

use super::{Said, Takeover};
use crate::{
    bad_input,
    recording::{choices_at, line_of},
};

impl Takeover {
    pub(super) async fn make(&mut self, text: &str, is_risky: bool) -> Result<(), Error> {
        let files = self.files();
        for mut step in self.parse(text, &files)? {
            step.risk = step.risk.or(is_risky.then_some(Risk::ExternalSideEffect));
            self.secrets.take_url_passwords_in(&mut step);
            let erases = matches!(&step.action, Action::PressKey { key } if key.plain() == Some(Key::Delete));
            if erases && self.password.pop().is_some() {
                continue;
            }
            self.type_password().await?;
            // A browser draws an open drop-down outside its page.
            if let Action::Tap { target: Target::Point { point, within: None }, .. } = step.action
                && self.recording.plan.platform == Some(Platform::Web)
                && !choices_at(&self.screen, point).is_empty()
            {
                self.screen = self.read().await?;
                self.choices = choices_at(&self.screen, point);
                if !self.choices.is_empty() {
                    continue;
                }
            }
            let made_on = self.perform(step.clone(), &files).await;
            let uploads = self.folders.uploads.path().canonicalize().unwrap_or_default();
            let built = files.builds_of(&Plan { steps: vec![step.clone()], ..Plan::default() }).into_values();
            let dropped = Vec::from_iter(built.filter(|path| path.starts_with(&uploads)));
            // A dropped build is gone once it is installed, so no plan can name it.
            dropped.iter().for_each(|path| drop(std::fs::remove_file(path)));
            let made_on = made_on?;
            if dropped.is_empty() && !(erases && self.recording.erase(&made_on)) {
                self.recording.add(step, &made_on);
            }
        }
        Ok(())
    }

    pub(super) async fn type_text(&mut self, text: &str) -> Result<(), Error> {
        if self.password.is_empty() {
            // The app may have moved the focus since the screen was last read.
            self.screen = self.read().await?;
            let is_secret = self.field().map(|index| &self.screen.elements[index]).is_some_and(|field| {
                let names = [&field.identifier, &field.label, &field.caption, &field.hint];
                field.role == Role::SecureTextField
                    || names.into_iter().flatten().any(|name| password::is_name_of_one(name))
            });
            if !is_secret {
                return self.type_template(&literal(text)).await;
            }
        }
        self.password.push_str(text);
        Ok(())
    }

    pub(super) async fn type_password(&mut self) -> Result<(), Error> {
        let value = std::mem::take(&mut self.password);
        if value.is_empty() {
            return Ok(());
        }
        // After a reload, the plan may name secrets whose values are no longer known.
        let mut lost = Secrets::needed_by(&self.recording.plan);
        lost.retain(|name| self.secrets.get(name).is_none());
        let names = numbered_names("PASSWORD").filter(|name| !lost.contains(name));
        let name = self.secrets.insert_under_free_name(names, &value).unwrap_or_default();
        self.type_template(&format!("${{secret.{name}}}")).await
    }

    async fn type_template(&mut self, template: &str) -> Result<(), Error> {
        let (screen, field) = (self.screen.clone(), self.field());
        // The person sees what the field made of it.
        let action =
            Action::InputText { text: template.to_owned(), target: None, clear_existing: false, read_back: false };
        self.perform(action.into(), &self.files()).await?;
        self.recording.add_typing(template, &screen, field);
        Ok(())
    }

    /// Not every driver sees the focus.
    fn field(&self) -> Option<usize> {
        focused_field(&self.screen).or_else(|| self.recording.field(&self.screen))
    }

    /// Gives the screen that the step was made on. A step that was made counts, whatever the app then did.
    async fn perform(&mut self, step: Step, files: &LocalFiles) -> Result<Arc<Screen>, Error> {
        let is_check = !step.action.criteria().is_empty();
        let plan = Plan {
            goal: password::hidden(&step, false).to_string(),
            // A person may act in any app that policy allows.
            app_id: self.recording.plan.app_id.clone().filter(|_| is_about_the_app(&step)),
            steps: vec![step.clone()],
            timeout_ms: if is_about_the_app(&step) { Plan::default().timeout_ms } else { TIMEOUT_MS },
            stable_ms: Some(0),
            evidence: EvidenceLevel::Final,
            ..Plan::default()
        };
        let result = self.run(plan, files, CALLER_OF_MOVES, None).await?;
        let made = result.steps.first().filter(|own| own.status == StepStatus::Executed);
        if let Some(error) = &result.error {
            let may_ask =
                made.is_none() && error.code == Code::PolicyDenied && step.risk.is_none() && step.action.is_input();
            let (task_id, refused) = (Some(result.task_id.clone()), may_ask.then(|| line_of(&step)));
            self.said = Some(Said { task_id, refused, ..Said::default() });
            self.say(error);
        }
        let made = made.ok_or_else(|| result.error.clone().unwrap_or_else(|| bad_input(result.summary.clone())))?;
        let read = async { self.client.evidence(&result.task_id, made.observation.as_ref()?).await.ok() };
        let screen = read.await.and_then(|content| serde_json::from_slice(&content.bytes).ok());
        let screen = screen.map_or_else(|| self.screen.clone(), Arc::new);
        if !is_check {
            self.before = Some(screen.clone());
        }
        Ok(screen)
    }
}

fn is_about_the_app(step: &Step) -> bool {
    !step.action.is_input()
        && step.action.criteria().is_empty()
        && !matches!(step.action, Action::OpenUrl { .. } | Action::Swipe { .. } | Action::Scroll { .. })
}

pub(crate) const CALLER_OF_MOVES: &str = "take-over";
/// The next move waits for this one's work in the app.
const TIMEOUT_MS: u64 = 3000;
