//! OmniPilot's arguments of `run_task` that a plan spells otherwise. They are taken, and not listed.

use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct OmniPilotArguments {
    pub(crate) max_steps: Option<usize>,
    pub(crate) max_duration_ms: Option<usize>,
    pub(crate) approve_ui: bool,
}
