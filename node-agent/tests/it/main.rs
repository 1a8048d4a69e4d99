//! The real node, step loop and judge against the mock phone, over a simulated link and on a paused clock.

#![expect(clippy::unwrap_used, reason = "a test's helpers fail by panicking too")]

mod acting;
mod faulty_drivers;
mod hiding;
mod lab;
mod leases;
mod policy;
mod real_apps;
mod secrets;
mod verdicts;
