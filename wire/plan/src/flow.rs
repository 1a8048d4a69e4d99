//! What a plan that was read from a Maestro flow has beyond other plans. Most of Maestro's commands are ordinary steps;
//! those that find an element by its rules, or have no like, are here.

use serde::{Deserialize, Serialize};
use tapproof_screen::query::Query;
use tapproof_types::{defaults::is_default, geometry::Direction, words};

use crate::{Action, Check, Plan, PlanFile, Step, StepKind, policy::Risk};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Flow {
    /// A browser goes on from the flow before, with its page and its cookies. Otherwise it is wiped first.
    #[serde(skip_serializing_if = "is_default")]
    pub continues: bool,
    /// `${secret.NAME}` for each secret whose marker its code is given.
    #[serde(skip_serializing_if = "is_default")]
    pub secrets: Vec<String>,
}

/// Points and numbers are texts, since a flow may work them out as it runs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "does", rename_all = "snake_case", deny_unknown_fields)]
pub enum FlowAction {
    Tap {
        at: Spot,
        /// Each is an action of its own, `delay_ms` after the one before.
        times: u32,
        delay_ms: u64,
        is_long: bool,
        /// It taps once more if the screen has stayed the same.
        again_if_unchanged: bool,
    },
    Erase {
        characters: usize,
    },
    /// `direction` is the finger's.
    Swipe {
        direction: Direction,
        from: Spot,
        duration_ms: u64,
    },
    SwipeBetween {
        from: String,
        to: String,
        duration_ms: u64,
    },
    Scroll {},
    ScrollUntil {
        query: Query,
        /// Where it lies.
        direction: Direction,
        must_be_whole: bool,
        must_be_centred: bool,
    },
    AwaitStill {},
    /// Into the variable [`COPIED_TEXT`].
    Copy {
        query: Query,
    },
    Screenshot {
        path: String,
        crop: Option<Query>,
    },
    /// With the baseline, else with the task's own screenshot of that path.
    Compare {
        path: String,
        crop: Option<Query>,
        least_percent: String,
        baseline: Option<PlanFile>,
    },
    /// Each point is a latitude and a longitude.
    Travel {
        points: Vec<[String; 2]>,
        metres_a_second: f64,
    },
    Turn {
        orientation: String,
    },
    Toggle {
        mode: Mode,
    },
    AssertDark {
        is_dark: bool,
    },
    /// It passes and does nothing, which the result says.
    Nothing {
        why: String,
    },
    /// It fails. `optional` and `retry` cover that unless it `is_fatal`.
    Fail {
        why: String,
        is_fatal: bool,
    },
}

/// An element, a point of it, or a point of the screen.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Spot {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub query: Option<Query>,
    /// `x,y` in pixels, or in whole percents.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub point: Option<String>,
}

/// What an AI command asks a model about the screen.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Inquiry {
    Holds(String),
    NoDefects,
    Text(String),
}

words! {
    Mode {
        Dark = "dark",
        Airplane = "airplane",
    }
}

impl FlowAction {
    /// Its name, its kind and its risk.
    pub(crate) fn traits(&self) -> (&'static str, StepKind, Risk) {
        use Risk::{Privileged, ReadOnly, UiMutation};
        use StepKind::{Aid, Input, Read, Setting};
        match self {
            Self::Tap { .. } => ("tap", Input, UiMutation),
            Self::Erase { .. } => ("input_text", Input, UiMutation),
            Self::Swipe { .. } | Self::SwipeBetween { .. } => ("swipe", Input, UiMutation),
            Self::Scroll {} | Self::ScrollUntil { .. } => ("scroll_to", Aid, UiMutation),
            Self::AwaitStill {} => ("observe", Aid, ReadOnly),
            Self::Copy { .. } | Self::AssertDark { .. } | Self::Nothing { .. } | Self::Fail { .. } => {
                ("observe", Read, ReadOnly)
            }
            Self::Screenshot { .. } | Self::Compare { .. } => ("screenshot", Read, ReadOnly),
            Self::Travel { .. } => ("set_location", Setting, Privileged),
            Self::Turn { .. } => ("set_orientation", Setting, UiMutation),
            Self::Toggle { mode: Mode::Dark } => ("set_dark_mode", Setting, UiMutation),
            Self::Toggle { mode: Mode::Airplane } => ("set_airplane_mode", Setting, Privileged),
        }
    }

    /// The element that it looks for.
    pub fn query(&self) -> Option<&Query> {
        match self {
            Self::Tap { at: spot, .. } | Self::Swipe { from: spot, .. } => spot.query.as_ref(),
            Self::ScrollUntil { query, .. } | Self::Copy { query } => Some(query),
            Self::Screenshot { crop, .. } | Self::Compare { crop, .. } => crop.as_ref(),
            _ => None,
        }
    }
}

impl Plan {
    /// Every query of its steps and criteria.
    pub fn queries(&self) -> impl Iterator<Item = &Query> {
        let of_steps = self.all_steps().filter_map(|step| step.action.of_flow()?.query());
        of_steps.chain(self.criteria().filter_map(|criterion| Some(criterion.check.query()?.0)))
    }
}

impl Step {
    /// Whether Maestro would count its waits afresh from the end of this step.
    pub fn restarts_waits(&self) -> bool {
        match &self.action {
            Action::Flow(FlowAction::Nothing { .. }) | Action::Script { .. } => true,
            Action::SetPermission { .. } | Action::ClearKeychain {} => false,
            action => !matches!(action.traits().kind, StepKind::Read | StepKind::Logic),
        }
    }

    /// Whether a test failure in it, or inside it, is only a warning.
    pub fn forgives(&self) -> bool {
        self.optional && self.command.is_some()
    }

    /// Whether it may send an HTTP request, which only the controller does.
    pub fn sends_requests(&self) -> bool {
        matches!(self.action, Action::Http(_)) || self.scope.as_ref().is_some_and(|scope| scope.sends_requests)
    }
}

impl Action {
    pub fn asks_model(&self) -> bool {
        matches!(self, Self::Assert { expression } if expression.starts_with(ASK_MODEL))
    }

    pub fn of_flow(&self) -> Option<&FlowAction> {
        if let Self::Flow(action) = self { Some(action) } else { None }
    }
}

impl Check {
    /// A flow's query, and whether it must be visible or must not.
    pub fn query(&self) -> Option<(&Query, bool)> {
        if let Self::Visible { query, is_visible } = self { Some((query, *is_visible)) } else { None }
    }
}

/// The variable that stands for Maestro's own clipboard.
pub const COPIED_TEXT: &str = "copiedText";
/// The function by which a flow's code puts an [`Inquiry`], and the URL of the request that it makes of it.
pub const ASK_MODEL: &str = "$flow.ask";
/// How long after the last command that changed something a target is looked for.
pub const LOOKUP_MS: u64 = 17_000;
/// The same for an optional target, and for a condition.
pub const OPTIONAL_LOOKUP_MS: u64 = 7_000;
/// How long something must be missing to count as not visible.
pub const ABSENCE_MS: u64 = 500;
