//! The lines that cross the daemon's socket: numbered calls one way, and their answers, in any order, the other.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tapproof_model::error::Error;
use tokio_util::codec::LinesCodec;

#[derive(Serialize, Deserialize)]
pub(crate) struct Numbered<T> {
    pub(crate) id: u64,
    pub(crate) body: T,
}

pub(crate) type Answer = Result<Box<RawValue>, Error>;

pub(crate) fn lines() -> LinesCodec {
    LinesCodec::new_with_max_length(MAX_LINE_BYTES)
}

/// Room for the largest frame that a node may send, with its envelope.
pub(crate) const MAX_LINE_BYTES: usize = 32 << 20;
