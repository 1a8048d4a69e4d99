//! Devices behind an *adapter*: a program, in any language, that speaks `omnipilot.adapter/1` on loopback.
//!
//! An adapter is not trusted. Whatever can be checked in its answers is, and the first answer that fails a check ends
//! the session. An action counts as not sent only when the adapter never got it, or refused it in so many words.

mod action;
mod capabilities;
mod connection;
mod driver;
mod freshness;
mod message;
mod observation;
mod process;
mod provider;
mod schema;
mod session;
mod settings;

pub use self::{
    driver::AdapterDriver,
    provider::providers,
    schema::schema,
    session::{Adapter, Identity},
    settings::{ExternalSettings, Limits},
};

pub const PROTOCOL_VERSION: &str = "omnipilot.adapter/1";
