//! What goes into an app and comes out of it as a whole: `upload_file`, and a browser's saved state.

use std::time::Duration;

use tapproof_driver::Primitive;
use tapproof_plan::{PlanFile, secret::credentials};
use tapproof_screen::{selector::Target, text::quote};
use tapproof_types::error::{Code, Error};
use tokio::time::{Instant, timeout};

use super::{
    Run,
    act::{Failure, Obstacle},
    read::LiveScreen,
    touch::Touch,
};

impl Run<'_> {
    pub(super) async fn upload(&mut self, target: Option<&Target>, files: &[PlanFile]) -> Result<String, Failure> {
        let copies = files.iter().map(|file| self.node.attachments.named(file)).collect::<Result<Vec<_>, _>>()?;
        if let Some(target) = target {
            self.tap(target, 1, None).await?;
        }
        let names: Vec<String> = files.iter().filter_map(PlanFile::name).map(quote).collect();
        let choose = |live: &LiveScreen| {
            let paths = copies.iter().map(|copy| copy.path.clone()).collect();
            let touch = Touch::new(format!("choose {}", names.join(", ")), Primitive::ChooseFiles { paths });
            let closed = Error::new(Code::ElementNotFound, "no file chooser opened")
                .hint("as `target`, name what a person taps to choose a file");
            if live.real.file_chooser { Ok(Some(touch)) } else { Err(Obstacle::Other(closed)) }
        };
        Ok(self.act(choose).await?.0)
    }

    pub(super) async fn save_state(&mut self, name: &str) -> Result<String, Error> {
        self.await_writes(Instant::now() + self.step.timeout).await?;
        self.await_seen(|_| Ok(())).await?;
        let silent = |_| Err(Error::new(Code::ActionFailed, "the browser did not give its state in time"));
        let state = self.stop_signal.unless(timeout(SAVING, self.driver.save_state())).await?.unwrap_or_else(silent)?;
        if state.len() > STATE_BYTES {
            let message = format!("the browser's state has {} bytes, and {STATE_BYTES} can be saved", state.len());
            return Err(Error::new(Code::ActionFailed, message).hint("save it straight after logging in"));
        }
        self.mask_state(&state);
        self.task.states.insert(name.to_owned(), state);
        let (mut saved, task_id) = (self.node.saved_states.lock(), &self.segment.task_id);
        saved.retain(|(_, task, _)| task != task_id);
        saved.truncate(TASKS_KEPT);
        saved.push_front((self.spool.header.controller.clone(), task_id.clone(), self.task.states.clone()));
        Ok(format!("saved the browser's state as {name}"))
    }

    /// Gives the driver the state that the launch under way names.
    pub(super) fn stage_state(&mut self, name: &str) -> Result<(), Error> {
        let state = self.task.states.get(name).or(self.segment.states.get(name)).map(str::to_owned);
        let state = state.ok_or_else(|| {
            Error::new(Code::ActionFailed, format!("no state has been saved as {name}"))
                .hint(format!("first run a plan that logs in and has the step `save_state: {name}`"))
        })?;
        self.mask_state(&state);
        self.driver.stage_state(&state);
        Ok(())
    }

    fn mask_state(&mut self, state: &str) {
        for (number, token) in credentials::of_state(state).iter().enumerate() {
            self.masker.learn(&format!("secret.STATE_{number}"), token);
        }
    }
}

const SAVING: Duration = Duration::from_secs(30);
/// It travels in one message.
const STATE_BYTES: usize = 1 << 20;
const TASKS_KEPT: usize = 64;
