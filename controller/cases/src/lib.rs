//! Response tests: cases, lanes, sweeps and their reports.

mod approval;
pub mod bundle;
pub mod case;
pub mod extract;
mod follow;
pub mod ledger;
mod redact;
pub mod run;
pub mod sweep;
pub mod workspace;

use std::{io, path::Path};

use serde_json::Value;
use tapproof_types::error::{Code, Error};

fn bad_input(message: impl Into<String>) -> Error {
    Error::new(Code::InvalidRequest, message)
}

fn cannot(verb: &str, path: &Path, error: &io::Error) -> Error {
    Error::new(Code::EvidenceUnavailable, format!("cannot {verb} {}: {error}", path.display()))
}

/// One object with the keys of both.
fn joined(mut object: Value, more: Value) -> Value {
    if let (Some(keys), Value::Object(more)) = (object.as_object_mut(), more) {
        keys.extend(more);
    }
    object
}
