//! The small types that every other crate shares: ids, errors, devices and geometry. Nothing here reads a file, a
//! socket or a clock.

pub mod defaults;
pub mod device;
pub mod error;
pub mod geometry;
pub mod ids;
pub mod saved;
pub mod status;
pub mod url_password;
mod word;
