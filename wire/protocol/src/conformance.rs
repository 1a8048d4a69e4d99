//! The outcome of one check of the drivers' suite, which a node runs and a controller reports.

use std::fmt;

use serde::{Deserialize, Serialize};
use tapproof_screen::text::printable;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Check {
    pub name: String,
    #[serde(flatten)]
    pub outcome: Outcome,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "outcome", content = "why", rename_all = "snake_case")]
pub enum Outcome {
    Passed,
    Failed(String),
    /// The driver or the app does not offer what the check needs.
    Skipped(String),
}

impl Check {
    pub fn failed(&self) -> bool {
        matches!(self.outcome, Outcome::Failed(_))
    }
}

impl fmt::Display for Check {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.outcome {
            Outcome::Passed => write!(f, "passed   {}", self.name),
            Outcome::Failed(why) => write!(f, "FAILED   {}: {}", self.name, printable(why)),
            Outcome::Skipped(why) => write!(f, "skipped  {}: {}", self.name, printable(why)),
        }
    }
}
