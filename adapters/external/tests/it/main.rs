//! The driver against adapters that the tests play, sound and otherwise, and against the example.

#![expect(clippy::unwrap_used, reason = "a test's helpers fail by panicking too")]

mod example;
mod golden;
mod misbehaviour;
mod omnipilot;
mod stand_in;
mod starting;
