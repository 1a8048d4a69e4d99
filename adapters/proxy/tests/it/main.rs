//! The proxy between real clients and servers, all on loopback.

#![expect(clippy::unwrap_used, reason = "a test's helpers fail by panicking too")]

mod changes;
mod compliance;
mod guards;
mod protocols;
mod rules;
mod world;
