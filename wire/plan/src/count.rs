//! A whole number that may be known only when its step runs.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, de::Error as _};
use serde_json::Value;
use tapproof_screen::text::quote;

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Count {
    Known(usize),
    /// Filling it in makes it the other variant.
    Template(String),
}

impl Count {
    pub fn known(&self) -> Option<usize> {
        match self {
            Self::Known(count) => Some(*count),
            Self::Template(_) => None,
        }
    }
}

impl<'de> Deserialize<'de> for Count {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = match Value::deserialize(deserializer)? {
            Value::String(template) if template.contains("${") => return Ok(Self::Template(template)),
            Value::String(text) => text,
            other => other.to_string(),
        };
        let wrong = |_| D::Error::custom(format!("{} is not a whole number", quote(&text)));
        text.trim().parse().map(Self::Known).map_err(wrong)
    }
}

impl fmt::Display for Count {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Known(count) => count.fmt(f),
            Self::Template(template) => template.fmt(f),
        }
    }
}
