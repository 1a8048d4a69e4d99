//! Response tests, as far as they need no device.
#![expect(clippy::unwrap_used, reason = "a test's helpers fail the test")]

mod first_format;
mod formats;
mod phrasing;
mod workspaces;

use tapproof_cases::{
    case::Extraction,
    extract::{Options, from_bytes},
};
use tapproof_config::Home;

fn home() -> (tempfile::TempDir, Home) {
    let scratch = tempfile::tempdir().unwrap();
    let home = Home::at(scratch.path()).unwrap();
    (scratch, home)
}

fn extract(name: &str, text: &str) -> Extraction {
    from_bytes(name, text.as_bytes(), &Options::default()).unwrap()
}
