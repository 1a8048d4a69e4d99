//! The node agent: it lends this host's devices to the controllers that it trusts, and runs their plans beside the
//! device. It reports what it did and saw, and gives no verdict.

mod builds;
mod capture;
mod certify;
mod cli;
mod device;
mod disk;
mod host_lock;
mod lab;
mod lease;
mod live_view;
mod node;
mod providers;
mod proxy;
mod requests;
mod routing;
mod run;
mod session;
mod settings;
mod spool;

pub use tapproof_vision::Vision;

pub use self::{
    cli::{Said, Setup, command, main},
    node::{Node, NodeOptions, start_colocated},
    providers::{Lending, providers, repair, require_ios_build},
    proxy::ProxyOptions,
    routing::RoutingSettings,
    settings::{ControllerLimits, NodeSettings, PoolSettings},
};

/// The error for trouble with the node's own files.
fn disk_error(doing: &str, error: impl std::fmt::Display) -> tapproof_types::error::Error {
    use tapproof_types::error::{Code, Error};
    Error::new(Code::EvidenceUnavailable, format!("the node cannot {doing}: {error}"))
}
