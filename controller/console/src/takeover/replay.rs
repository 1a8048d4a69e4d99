//! Running a recording from its start, and saving it.

use std::{io::ErrorKind, path::Path};

use tapproof_loader::{Options, load, to_yaml};
use tapproof_os::files::{Durability, create_file, replace_file};
use tapproof_plan::Plan;
use tapproof_types::{error::Error, status::Status};

use super::{Said, Takeover};
use crate::bad_input;

impl Takeover {
    pub(super) async fn replay(&mut self, count: usize) -> Result<(), Error> {
        self.type_password().await?;
        let yaml = to_yaml(&Plan { goal: "Replay of a recording".to_owned(), ..self.recording.finished(count) });
        self.run_text(&yaml, None).await
    }

    /// Only a file that this recording wrote is written over.
    pub(super) async fn save(&mut self, name: String, goal: String) -> Result<(), Error> {
        self.type_password().await?;
        let is_yaml = Path::new(&name)
            .extension()
            .is_some_and(|own| own.eq_ignore_ascii_case("yaml") || own.eq_ignore_ascii_case("yml"));
        if Path::new(&name).file_name() != Some(name.as_ref()) || !is_yaml {
            return Err(bad_input("the plan needs a name such as checkout.yaml, with no folder in it"));
        }
        if self.recording.plan.steps.is_empty() {
            return Err(bad_input("nothing has been recorded yet"));
        }
        self.recording.plan.goal = goal.trim().to_owned();
        let (path, yaml) = (self.folders.plans.join(&name), to_yaml(&self.recording.finished(usize::MAX)));
        let write = if self.saved.contains(&name) { replace_file } else { create_file };
        write(&path, yaml.as_bytes(), Durability::Fsync).map_err(|error| match error.kind() {
            ErrorKind::AlreadyExists => {
                bad_input(format!("{} is there already", path.display())).hint("choose another name")
            }
            _ => bad_input(format!("cannot write {}: {error}", path.display())),
        })?;
        self.saved.push(name.clone());
        if let Err(error) = self.run_text(&yaml, Some(name)).await {
            self.say(&error);
        }
        self.said
            .iter_mut()
            .for_each(|said| said.text = format!("Saved as {}. Its replay: {}", path.display(), said.text));
        Ok(())
    }

    /// It is read as `tapproof run` would read its file.
    async fn run_text(&mut self, yaml: &str, name: Option<String>) -> Result<(), Error> {
        let (files, path) = (self.files(), self.folders.plans.join(name.as_deref().unwrap_or("recording.yaml")));
        let plan = load(&path.to_string_lossy(), yaml.as_bytes(), &Options::default(), &files)?;
        self.is_out_of_step = true;
        let result = self.run(plan, &files, "console", name).await?;
        let state = match result.status {
            _ if result.verified => "verified".to_owned(),
            Status::Completed => "not_verified".to_owned(),
            status => status.to_string(),
        };
        self.said = Some(Said { state, text: result.summary, task_id: Some(result.task_id), refused: None });
        self.before = None;
        Ok(())
    }
}
