//! The real node, step loop and judge against the mock phone, over a simulated link and on a paused clock.

#![expect(clippy::unwrap_used, reason = "a test's helpers fail by panicking too")]

mod acting;
mod controls;
mod faulty_drivers;
mod hiding;
mod lab;
mod leases;
mod policy;
mod pools;
mod real_apps;
mod requests;
mod secrets;
mod verdicts;
