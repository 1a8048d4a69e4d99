//! The controller's core: it admits tasks, finds them devices, follows them on their nodes and has them judged.
//!
//! Front ends reach an [`Engine`] through a [`client::Client`], in the words of [`api`]. Inside, `admission` saves a
//! task, `scheduler` decides whose turn it is, `run` takes one task to its end, and `recorder` stores what its nodes
//! send over each `channel`.

mod admission;
pub mod api;
mod approval;
mod audit;
mod authorize;
mod blobs;
mod builds;
mod calls;
mod channel;
pub mod client;
mod clock;
mod engine;
pub mod files;
mod fleet;
mod leases;
mod live;
mod metrics;
mod recorder;
mod run;
mod scheduler;
pub mod secrets;
mod settings;
mod socket;
mod terms;
mod want;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use self::engine::Engine;

/// No lock here is held across a wait, and one task's panic must not take the others with it.
fn held<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
