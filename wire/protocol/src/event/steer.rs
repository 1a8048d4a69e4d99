//! What each fact means to the interpreter. The node, the controller and the judge all follow a task through this.

use tapproof_plan::{
    StepPath,
    cursor::{Cursor, Ending, Violation},
};

use super::{Fact, Purpose};
use crate::task::StepStatus;

impl Fact {
    pub fn steer(&self, cursor: &mut Cursor) -> Result<(), Violation> {
        match self {
            Self::SegmentStarted { span, .. } => cursor.begin_segment(&span.device)?,
            Self::StepStarted { index, path } => cursor.start(*index, &StepPath::or_index(path.as_ref(), *index))?,
            Self::Evaluated(evaluation) => cursor.check(evaluation)?,
            Self::Intent(intent) if intent.purpose == Purpose::Step || intent.side_effect => {
                cursor.note_action(intent.side_effect)?;
            }
            Self::Captured { name, value } => cursor.capture(name, value),
            Self::Decided { holds } => cursor.decide(*holds)?,
            Self::Answered(answer) => cursor.answer(answer)?,
            Self::Chosen { step } => cursor.choose(step.as_deref())?,
            Self::StepFinished { index, status, .. } => {
                let ending = match status {
                    StepStatus::Executed => Ending::Done,
                    StepStatus::Skipped => Ending::Skipped,
                    StepStatus::Failed => Ending::Failed,
                    StepStatus::Unsupported | StepStatus::Denied | StepStatus::Unknown => Ending::Stopped,
                };
                cursor.finish(*index, ending)?;
            }
            Self::Verifying {} => cursor.verify()?,
            Self::SegmentFinished { stop } => cursor.end_segment(stop.is_some()),
            Self::Stopped { .. } => cursor.stop(),
            Self::Intent(_)
            | Self::Observed { .. }
            | Self::Receipt { .. }
            | Self::Typed { .. }
            | Self::Exchange(_)
            | Self::ScanStarted {}
            | Self::ScanFinished {}
            | Self::Compared { .. }
            | Self::Blank {}
            | Self::Evidence { .. }
            | Self::Doubt(_)
            | Self::Limitation { .. }
            | Self::DriverStarting {}
            | Self::DriverStarted {}
            | Self::Progress { .. }
            | Self::Asked { .. }
            | Self::Sealed { .. }
            | Self::Unknown => {}
        }
        Ok(())
    }

    /// Whether a node that did not see it must be told of it, to know where the task stands.
    pub fn steers(&self) -> bool {
        match self {
            Self::SegmentStarted { .. }
            | Self::StepStarted { .. }
            | Self::Evaluated(_)
            | Self::Captured { .. }
            | Self::Decided { .. }
            | Self::Answered(_)
            | Self::Chosen { .. }
            | Self::StepFinished { .. }
            | Self::Verifying {}
            | Self::SegmentFinished { .. }
            | Self::Stopped { .. } => true,
            Self::Intent(intent) => intent.side_effect,
            Self::Observed { .. }
            | Self::Receipt { .. }
            | Self::Typed { .. }
            | Self::Exchange(_)
            | Self::ScanStarted {}
            | Self::ScanFinished {}
            | Self::Compared { .. }
            | Self::Blank {}
            | Self::Evidence { .. }
            | Self::Doubt(_)
            | Self::Limitation { .. }
            | Self::DriverStarting {}
            | Self::DriverStarted {}
            | Self::Progress { .. }
            | Self::Asked { .. }
            | Self::Sealed { .. }
            | Self::Unknown => false,
        }
    }

    /// The same as [`Self::steer`], for what a node says.
    pub fn steer_from_node(&self, cursor: &mut Cursor) -> Result<(), String> {
        let is_controllers =
            matches!(self, Self::Asked { .. } | Self::Answered(_) | Self::Chosen { .. } | Self::Stopped { .. });
        let is_outside = cursor.segment().is_none() && !matches!(self, Self::SegmentStarted { .. });
        if is_controllers || (is_outside && self.steers()) {
            return Err("a node speaks for its controller".to_owned());
        }
        self.steer(cursor).map_err(|violation| violation.to_string())
    }

    /// The start of the step that this cursor has next.
    pub fn step_started(cursor: &Cursor, path: &StepPath) -> Self {
        let index = cursor.runs().len();
        Self::StepStarted { index, path: path.unless_index(index) }
    }
}
