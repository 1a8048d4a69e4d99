//! Turns a goal in words into a plan, one checked step at a time.
//!
//! A [`Planner`] asks a language model (`model`, `wire`, `endpoint`) what to do on a numbered screen (`numbered`,
//! `prompt`), turns its reply into a typed step (`choice`), and hands that to a task whose plan grows (`pilot`, `trail`).
//! It is one more caller of the daemon: policy, acting and the verdict are none of its business.

mod choice;
mod dotenv;
mod endpoint;
mod history;
mod model;
mod numbered;
mod offer;
mod pilot;
mod planner;
mod prompt;
mod questions;
mod repair;
mod settings;
mod trail;
mod wire;

pub use self::{
    offer::Offer,
    planner::{Consent, Operator, Planner, Proposal, opening_steps},
    repair::{Patch, Repair},
    settings::PlannerSettings,
};
