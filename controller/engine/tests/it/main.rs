//! The engine, with its real store and link, on a simulated network under paused time.

mod admission;
mod approvals;
mod endings;
mod evidence;
mod holds;
mod lab;
mod node;
mod placing;
mod restarts;
mod trust;
