//! What the step loop remembers, by how long it lasts: a task's stay on the device, one segment, or one step.

use std::{sync::Arc, time::Duration};

use tapproof_judge::{Condition, History, Watch};
use tapproof_plan::{Plan, Step, secret::Secrets};
use tapproof_screen::Screen;
use tapproof_types::ids::TaskId;

use super::{
    LONGEST_BUDGET, controls::EarlierClipboard, flow::FlowState, read::LiveScreen, touch::LastTouch, traffic::Traffic,
};

/// The state that is kept in the device's session between a task's segments.
pub(crate) struct TaskState {
    pub(super) task_id: TaskId,
    pub(super) history: History,
    /// How many times the screen has been read.
    pub(super) reads: u64,
    pub(super) traffic: Option<Traffic>,
    /// The states that its steps have saved on this device.
    pub(super) states: Secrets,
    pub(super) clipboard: Option<EarlierClipboard>,
    pub(super) flow: FlowState,
    /// Whether the task's logs and video have been gathered and its traffic ended. Only its teardown can follow.
    pub(super) is_closed: bool,
}

/// What one segment knows of the screen.
#[derive(Default)]
pub(super) struct ScreenState {
    /// The latest read, unless the device has been touched since.
    pub live: Option<LiveScreen>,
    pub last_touch: LastTouch,
    /// The refs of what was dismissed and has not gone away since. None is tapped a second time.
    pub dismissed: Vec<String>,
    /// The steps that still lack their screenshot. `Some` and empty asks for the first step's "before".
    pub pending_screenshot: Option<Vec<usize>>,
    /// The driver has said of a read that the screen was at rest.
    pub has_seen_rest: bool,
    /// The task has ended here, and only evidence is still being gathered.
    pub is_gathering: bool,
    /// A secret is going into this field of this screen, and perhaps on into the next ones.
    pub typing: Option<(Arc<Screen>, Option<usize>, String)>,
}

/// Made for each step, and for the wait after the steps.
#[derive(Default)]
pub(super) struct StepState {
    /// How long each of its waits may take.
    pub timeout: Duration,
    pub attempts: u32,
    /// Whether the step is an input whose effect must be shown, and has yet to touch the device.
    pub input_is_due: bool,
    /// Whether the plan marks the step as something that must not be done twice.
    pub is_side_effect: bool,
    /// Whether it is unknown if one of the step's actions reached the device.
    pub is_unknown: bool,
    /// Whether the step may act while an app other than the plan's is in front.
    pub may_be_elsewhere: bool,
    /// Texts of which each row that it is about has one.
    pub words: Vec<String>,
    /// Its reads must leave out no row.
    pub needs_every_row: bool,
    /// How often the driver has been asked to scroll straight to an element.
    pub direct_scrolls: u32,
    /// Pictures have been compared: those from before its input, or those that ended its wait.
    pub has_compared: bool,
    /// The step has made its last touch, so a screenshot from now on shows its outcome.
    pub is_ending: bool,
    /// How many of its reads have had a screenshot beside them.
    pub pictured_reads: u32,
    /// It has taken its own picture.
    pub is_pictured: bool,
    /// It keeps to Maestro's rules.
    pub is_of_flow: bool,
    /// It is optional, so it does not wait for a screen that nothing can change.
    pub gives_up_asleep: bool,
    pub watch: Option<Watch>,
    pub condition: Option<Condition>,
}

impl TaskState {
    pub(super) fn new(task_id: TaskId, history: History) -> Self {
        Self {
            task_id,
            history,
            reads: 0,
            traffic: None,
            states: Secrets::default(),
            clipboard: None,
            flow: FlowState::default(),
            is_closed: false,
        }
    }
}

impl StepState {
    pub(super) fn of(step: &Step, plan: &Plan) -> Self {
        let usual_ms = if step.optional { OPTIONAL_MS.min(plan.timeout_ms) } else { plan.timeout_ms };
        Self {
            input_is_due: step.action.is_input() && !step.optional,
            is_side_effect: step.is_side_effect(),
            ..Self::waiting(step.timeout_ms.unwrap_or(usual_ms))
        }
    }

    pub(super) fn waiting(timeout_ms: u64) -> Self {
        Self { timeout: Duration::from_millis(timeout_ms).min(LONGEST_BUDGET), attempts: 1, ..Self::default() }
    }
}

const OPTIONAL_MS: u64 = 1_000;
