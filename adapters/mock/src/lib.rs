//! A deterministic phone with one app, for the demo and for testing everything above the drivers. It keeps its own
//! record of what was done to it, can be told to misbehave, and tells time by tokio's clock, so tests may pause it.

mod app;
mod capabilities;
mod draw;
mod driver;
mod fault;
mod network;
mod phone;
mod provider;
mod record;

pub use self::{
    fault::{Fault, On},
    phone::Phone,
    provider::{DeviceFault, MockProvider, MockSettings},
    record::Act,
};

/// The demo app.
pub const APP_ID: &str = "dev.tapproof.demo";
/// The same app, under the id that OmniPilot's plans use.
pub const OMNIPILOT_APP_ID: &str = "com.omnipilot.demo";
/// What is in front under [`Fault::OtherApp`].
pub const OTHER_APP_ID: &str = "com.example.other";
/// What the login screen accepts, with any user.
pub const PASSWORD: &str = "open-sesame";
