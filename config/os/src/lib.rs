//! What the operating system gives: private files, atomic replacement, locks, process trees and local sockets.
//! It uses no other crate of tapproof, and a port to another system starts here.

pub mod child;
pub mod daemon;
pub mod files;
pub mod lock;
pub mod process;
pub mod socket;
