//! Response tests, as far as they need no device.
#![expect(clippy::unwrap_used, reason = "a test's helpers fail the test")]

mod formats;
mod phrasing;
mod workspaces;

use tapproof_cases::{
    case::Extraction,
    extract::{Options, from_bytes},
};

fn extract(name: &str, text: &str) -> Extraction {
    from_bytes(name, text.as_bytes(), &Options::default()).unwrap()
}
