//! How a setting is named, and where its value was written.

use std::fmt;

use serde::{Deserialize, Serialize};
use tapproof_screen::text::printable;

/// A section's name, then the names below it.
pub(crate) type Key = [String];

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Origin {
    Default,
    File { path: String, line: usize },
    Variable(String),
    Flag,
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Default => f.write_str("the defaults"),
            Self::File { path, line } => write!(f, "{path}:{line}"),
            Self::Variable(name) => f.write_str(name),
            Self::Flag => f.write_str("the command line"),
        }
    }
}

pub(crate) fn dotted(key: &Key) -> String {
    printable(&key.join("."))
}
