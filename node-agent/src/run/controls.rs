//! Device controls that are more than one blind primitive, and reading the clipboard.

use tapproof_driver::{Control, Primitive};
use tapproof_plan::{Action, Check, PlanFile};
use tapproof_screen::Screen;
use tapproof_types::error::{Code, Error};
use tokio::time::timeout;

use super::{Run, act::Failure, touch::Touch};

/// What the clipboard held when the task first looked. That may be anything of its owner's, so it goes on record only
/// if the plan names it.
pub(super) struct EarlierClipboard {
    text: String,
    /// A read has said that it is not what the plan asks for, and no later one may say otherwise.
    is_withheld: bool,
}

impl Run<'_> {
    pub(super) async fn control(&mut self, action: &Action, control: Control) -> Result<String, Failure> {
        let primitive = Primitive::Control(control);
        if !action.is_input() {
            return self.whole_app(action, primitive).await;
        }
        // The read is what the criteria must differ from. The app may be in the background, or behind a system prompt.
        self.step.may_be_elsewhere = true;
        Ok(self.act(|_| Ok(Some(Touch::new(action.to_string(), primitive.clone())))).await?.0)
    }

    pub(super) async fn add_media(&mut self, action: &Action, files: &[PlanFile]) -> Result<String, Failure> {
        let copies = files.iter().map(|file| self.node.attachments.named(file)).collect::<Result<Vec<_>, _>>()?;
        self.control(action, Control::AddMedia { paths: copies.iter().map(|copy| copy.path.clone()).collect() }).await
    }

    /// Adds the clipboard to a read, if the plan asks about it.
    pub(super) async fn read_clipboard(&mut self, screen: &mut Screen) -> Result<(), Error> {
        let history = &self.task.history;
        let text_of = |check: &Check| match check {
            Check::ClipboardEquals { text } => Some(history.fill(text).ok()),
            _ => None,
        };
        // `None` is a text whose values are yet to come.
        let wanted: Vec<Option<String>> = history.checks().filter_map(text_of).collect();
        if wanted.is_empty() || screen.withheld {
            return Ok(());
        }
        let reading = timeout(self.node.lab.settings.read_timeout, self.driver.clipboard());
        let silent = |_| Err(Error::new(Code::EvidenceUnavailable, "the device did not answer"));
        let text = match self.stop_signal.unless(reading).await?.unwrap_or_else(silent) {
            Ok(text) if text.len() <= LONGEST_TEXT => text,
            unread => {
                let why = unread.map_or_else(|error| error.message, |_| format!("it has over {LONGEST_TEXT} bytes"));
                screen.limitations.push(format!("the clipboard could not be read: {why}"));
                return Ok(());
            }
        };
        let earlier =
            self.task.clipboard.get_or_insert_with(|| EarlierClipboard { text: text.clone(), is_withheld: false });
        let is_named = wanted.iter().flatten().any(|own| *own == text);
        screen.clipboard = if text.is_empty() || text != earlier.text || (is_named && !earlier.is_withheld) {
            Some(text)
        } else {
            earlier.is_withheld |= wanted.iter().all(Option::is_some);
            earlier.is_withheld.then(|| EARLIER_TEXT.to_owned())
        };
        Ok(())
    }
}

const EARLIER_TEXT: &str = "(a text from before this task, which is not recorded)";
const LONGEST_TEXT: usize = 1 << 20;
