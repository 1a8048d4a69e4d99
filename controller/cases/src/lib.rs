//! Response tests: cases, lanes, sweeps and their reports.

pub mod bundle;
pub mod case;
pub mod extract;
pub mod ledger;
pub mod run;
pub mod sweep;
pub mod workspace;

use tapproof_model::error::{Code, Error};

fn bad_input(message: impl Into<String>) -> Error {
    Error::new(Code::InvalidRequest, message)
}
