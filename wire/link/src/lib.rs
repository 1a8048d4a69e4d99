//! Keys, invites and the mutually authenticated QUIC link between a controller and a node.
//!
//! A [`Keyring`] says who this party is and whom it trusts. A [`Network`] listens, dials and redials on its behalf,
//! and yields a [`Link`] for each peer that has proved a trusted key. A link carries [`Message`]s and blobs, and knows
//! nothing of what they mean.

mod address;
mod error;
mod frame;
pub mod fuzz;
mod handshake;
mod key;
mod keyring;
mod link;
pub mod local_network;
mod message;
mod network;
mod peer;
mod settings;
pub mod sim;
#[cfg(test)]
mod tests;
mod token;
mod transport;

pub use address::host_name;
pub use error::{Cause, LinkError};
use key::verify_signature;
pub use keyring::{InviteOptions, Keyring};
pub use link::{IncomingBlob, Link, LiveFrame};
pub use message::Message;
pub use network::{Links, Network, Notice, PeerStatus};
pub use peer::{LOCAL, Peer, Role};
pub use settings::LinkSettings;
pub use token::Token;
pub use transport::Transport;
