//! A file that the app gave the person to keep.

use std::fmt;

use serde::{Deserialize, Serialize};
use tapproof_types::ids::Digest;

use crate::text::quote;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Download {
    pub name: String,
    pub bytes: u64,
    /// `None` if it did not arrive whole.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sha256: Option<Digest>,
    /// Its content, if that is text within [`Self::LONGEST_TEXT`]. A node keeps it only for a criterion about it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
}

impl Download {
    /// In bytes.
    pub const LONGEST_TEXT: u64 = 4 << 20;
}

/// `"orders.csv" (8 bytes)`
impl fmt::Display for Download {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let fate = if self.sha256.is_some() { "" } else { "broken off after " };
        write!(f, "{} ({fate}{} bytes)", quote(&self.name), self.bytes)
    }
}
