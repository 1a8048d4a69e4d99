//! What the bundle's checks leave on record: the integrity gate's issues, and how screenshots compare.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Issue {
    pub code: String,
    pub message: String,
}

impl Issue {
    /// Whether no review could clear it.
    pub fn blocks(&self) -> bool {
        self.code != UNREVIEWED
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Comparison {
    /// The lane that it is compared with, or `None` for this lane's unmodified run.
    pub(crate) against: Option<String>,
    pub(crate) result: Likeness,
    pub(crate) mean_absolute_error: f64,
    pub(crate) pixel_difference_ratio: f64,
    pub(crate) dhash_distance: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Likeness {
    /// No pixel differs by more than a JPEG's noise.
    Identical,
    Similar,
    Different,
    NeedsCheck,
}

/// `similar to the unmodified run (0.4% of pixels differ)`
impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let other = self.against.as_deref().unwrap_or("the unmodified run");
        let likeness = match self.result {
            Likeness::Identical => return write!(f, "the same as {other}"),
            Likeness::Similar => "similar to",
            Likeness::Different => "very different from",
            Likeness::NeedsCheck => "differs from",
        };
        write!(f, "{likeness} {other} ({:.1}% of pixels)", (self.pixel_difference_ratio * 100.0).max(0.1))
    }
}

pub(crate) const UNREVIEWED: &str = "final_review_incomplete";
