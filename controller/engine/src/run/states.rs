//! Browsers' saved states. Each is a private file in the home, and otherwise goes only where a secret would.

use std::{collections::BTreeSet, fs, io, path::PathBuf};

use tapproof_os::files::{Durability, create_private_folder, replace_file};
use tapproof_plan::{Action, Plan, cursor::DeviceName, secret::Secrets, template};
use tapproof_protocol::{Reply, Request, event::Fact, task::StepStatus};
use tapproof_types::error::{Code, Error};

use super::Run;
use crate::channel::{Failure, misanswered};

impl Run {
    /// Those that the plan launches from on this device. The node says so if it comes to one that is missing.
    pub(super) fn states_for(&self, plan: &Plan, device: &DeviceName) -> Secrets {
        let names = plan.steps_on(device.as_deref()).filter_map(|step| match &step.action {
            Action::LaunchApp(launch) => launch.state.clone(),
            _ => None,
        });
        names.filter_map(|name| Some((name.clone(), fs::read_to_string(self.path_of_state(&name)?).ok()?))).collect()
    }

    /// Fetches and stores what the steps of a segment that has just ended have saved.
    pub(super) async fn keep_states(&mut self, segment: u32, node: &str) -> Result<(), Error> {
        let executed: Vec<usize> = (self.live.view.borrow().events.iter().rev())
            .take_while(|event| event.segment == segment)
            .filter_map(|event| match event.fact {
                Fact::StepFinished { index, status: StepStatus::Executed, .. } => Some(index),
                _ => None,
            })
            .collect();
        let runs = self.progress().cursor.runs();
        let saved = executed.into_iter().filter_map(|index| match &runs.get(index)?.step.action {
            Action::SaveState { name } => Some(name.clone()),
            _ => None,
        });
        let saved: BTreeSet<String> = saved.collect();
        if saved.is_empty() {
            return Ok(());
        }
        let ask = async {
            let request = Request::SavedStates { task_id: self.task_id.clone() };
            self.core.connected(node)?.ask(&request, self.core.settings.request_timeout).await
        };
        let states = match ask.await {
            Ok(Reply::States { states }) => states,
            Ok(_) => return Err(misanswered(node)),
            Err(Failure::Refused(error) | Failure::Unanswered(error)) => return Err(error),
        };
        for name in saved {
            let store = || {
                let found = states.get(&name).zip(self.path_of_state(&name));
                let (state, path) = found.ok_or_else(|| io::Error::other("its node no longer has it"))?;
                create_private_folder(&self.core.home.join(FOLDER))?;
                replace_file(&path, state.as_bytes(), Durability::Content)
            };
            store().map_err(|error| Error::new(Code::Internal, format!("the state {name} was not saved: {error}")))?;
        }
        Ok(())
    }

    fn path_of_state(&self, name: &str) -> Option<PathBuf> {
        template::is_name(name).then(|| self.core.home.join(FOLDER).join(format!("{name}.json")))
    }
}

const FOLDER: &str = "states";
