//! Where a front end finds a secret's value: in its own environment. Which names a caller may use is its own rule.

use std::env::{self, VarError};

/// The value of `TAPPROOF_SECRET_NAME`, or what is wrong with that variable.
///
/// A line break at its end comes from pasting, or from a file with CRLF. Typed, it would submit the form.
pub fn value_of(name: &str) -> Result<String, &'static str> {
    match env::var(format!("TAPPROOF_SECRET_{name}")).as_deref().map(|value| value.trim_end_matches(['\r', '\n'])) {
        Ok("") => Err("is empty"),
        Ok(value) => Ok(value.to_owned()),
        Err(VarError::NotPresent) => Err("is not set"),
        Err(VarError::NotUnicode(_)) => Err("is not UTF-8"),
    }
}
