//! The node agent: it lends this host's devices to the controllers that it trusts, and runs their plans beside the
//! device. It reports what it did and saw, and gives no verdict.

mod builds;
mod certify;
mod cli;
mod device;
mod disk;
mod host_lock;
mod lab;
mod lease;
mod node;
mod providers;
mod proxy;
mod requests;
mod routing;
mod run;
mod session;
mod settings;
mod sight;
mod spool;

pub use self::{
    cli::{command, main},
    lab::LONGEST_START,
    node::{Node, NodeOptions, start_colocated},
    providers::{Lending, providers, repair},
    proxy::ProxyOptions,
    routing::RoutingSettings,
    run::Unfit,
    settings::{ControllerLimits, NodeSettings},
};
pub use tapproof_vision::Vision;

/// Nothing here leaves its data half changed under a lock, so a poisoned one is still good.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

/// The error for trouble with the node's own files.
fn disk_error(doing: &str, error: impl std::fmt::Display) -> tapproof_model::error::Error {
    use tapproof_model::error::{Code, Error};
    Error::new(Code::EvidenceUnavailable, format!("the node cannot {doing}: {error}"))
}
