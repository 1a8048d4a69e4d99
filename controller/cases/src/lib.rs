//! Response tests, sweeps and audits: the suites whose plans are made from the results of earlier ones.

pub mod audit;
pub mod bundle;
pub mod case;
pub mod extract;

pub mod ledger;
mod redact;
pub mod run;
pub mod sweep;
mod variant;
pub mod workspace;

use std::{io, path::Path, sync::Arc};

use serde_json::Value;
use tapproof_client::suite::{Generate, SuiteKind};
use tapproof_config::Home;
use tapproof_types::error::{Code, Error};

/// The generators, for the daemon to run.
pub fn generators(home: Home) -> Generate {
    Arc::new(move |generation| {
        let home = home.clone();
        Box::pin(async move {
            match generation.kind {
                SuiteKind::Plans => Ok(Value::Null),
                SuiteKind::Cases => run::generate(generation, &home).await,
                SuiteKind::Sweep => sweep::generate(&generation).await,
                SuiteKind::Audit => audit::generate(&generation).await,
            }
        })
    })
}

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
