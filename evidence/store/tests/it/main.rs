//! The evidence crate as its callers use it, on real files, with a scripted node in place of a device.
#![expect(clippy::unwrap_used, reason = "the helpers of tests fail as tests do")]

mod bundle;
mod crash;
mod diff;
mod html;
mod lab;
mod report;
mod store;
mod upkeep;
