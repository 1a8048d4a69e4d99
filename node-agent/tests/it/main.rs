//! The real node, step loop and judge against the mock phone, over a simulated link and on a paused clock.

mod acting;
mod lab;
mod leases;
mod policy;
mod real_apps;
mod secrets;
mod verdicts;
