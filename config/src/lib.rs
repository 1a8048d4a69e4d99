//! The home folder, its layered settings and its logs. What a setting means is known only to the crate that reads it.

mod environment;
mod error;
mod home;
mod key;
mod layer;
mod logging;
mod rotation;
mod schema;
mod settings;

pub use self::{
    environment::tool_variables,
    error::ConfigError,
    home::Home,
    logging::{LogOptions, init_logging},
    settings::Settings,
};

/// Every setting, with its default and what it does.
pub const DEFAULT_TOML: &str = include_str!("../default.toml");
