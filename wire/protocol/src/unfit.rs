//! Refusals that are about one device alone, so that a caller can try another.

use serde::{Deserialize, Serialize};
use serde_json::json;
use tapproof_types::error::Error;

/// Why this device cannot run a plan that another could. It travels in the error's `details`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Unfit {
    /// A video might record an earlier task's secret.
    MayShowSecret,
}

impl Unfit {
    pub fn of(error: &Error) -> Option<Self> {
        Self::deserialize(error.details.as_ref()?.get(KEY)?).ok()
    }

    pub fn mark(self, error: Error) -> Error {
        error.details(json!({ KEY: self }))
    }
}

const KEY: &str = "unfit";
