//! The engine, with its real store and link, on a simulated network under paused time.
//! `agent` and `simulation` have the real node and mock phones; the rest have the scripted `node`, for what a real
//! one will not do.

#![cfg(test)]

mod admission;
mod agent;
mod approvals;
mod endings;
mod evidence;
mod holds;
mod lab;
mod node;
mod placing;
mod programs;
mod random_programs;
mod restarts;
mod server;
mod simulation;
mod slow_starts;
mod steering;
mod suites;
mod trust;
