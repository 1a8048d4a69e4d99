//! The controller's core: it admits tasks, finds them devices, follows them on their nodes and has them judged.
//!
//! Front ends reach it through a [`client::Client`], in the words of [`api`].

pub mod api;
pub mod client;
mod socket;
