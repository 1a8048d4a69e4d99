//! The controller's core: it admits tasks, finds them devices, follows them on their nodes and has them judged.
//!
//! Front ends reach an [`Engine`] through a [`client::Client`], in the words of [`api`]. Inside, `admission` saves a
//! task, `scheduler` decides whose turn it is, `run` takes one task to its end, and `recorder` stores what its nodes
//! send over each `channel`. A `suite` submits tasks as there are devices for them.

mod admission;
mod approval;
mod audit;
mod authorize;
mod blobs;
mod builds;
mod calls;
mod channel;
mod clock;
mod engine;
mod fleet;
pub mod http;
mod leases;
mod live;
mod live_views;
mod metrics;
mod options;
mod recorder;
mod run;
mod scheduler;
mod settings;
mod suite;
mod want;

pub use self::engine::Engine;
