//! The proxy that watches and changes a device's API responses. Each device has a [`Listener`] of its own, which
//! outlasts tasks and passes everything through untouched until a task takes a [`Lease`] on it and sets rules.
//!
//! It reports exchanges as they really were. The node redacts them, and the judge weighs them.

mod authority;
mod body;
mod change;
mod exchange;
mod lease;
mod listener;
mod preflight;
mod sender;
mod splice;
mod tunnel;
mod upstream;

use std::{
    io,
    net::{IpAddr, SocketAddr},
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use serde::Deserialize;
use tapproof_types::error::{Code, Error};

use self::{authority::Authority, upstream::Upstream};
pub use self::{
    lease::{Lease, Recorded, Tally},
    listener::{Listener, OWN_HOST},
    sender::Recognition,
};

/// The proxy's part of the `[proxy]` section of the settings.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default)]
pub struct ProxySettings {
    pub extra_roots: Vec<PathBuf>,
    pub private_origins: Vec<String>,
    pub response_bytes: usize,
    pub recorded_body_bytes: usize,
    pub recorded_exchanges: usize,
    pub connections: usize,
    #[serde(with = "humantime_serde")]
    pub server_timeout: Duration,
    pub redact_keys: Vec<String>,
}

/// What all of a node's listeners share. Clones are handles on the same one.
#[derive(Clone)]
pub struct Proxy(Arc<Core>);

struct Core {
    settings: ProxySettings,
    authority: Authority,
    upstream: Upstream,
}

impl Proxy {
    /// Its certificate authority is kept in `dir`, and made if there is none. A `lent` proxy reaches only the
    /// private origins that the settings list.
    pub fn open(settings: ProxySettings, dir: &Path, lent: bool) -> Result<Self, Error> {
        let (authority, upstream) = (Authority::open(dir)?, Upstream::new(&settings, lent)?);
        Ok(Self(Arc::new(Core { settings, authority, upstream })))
    }

    /// What a device must trust, as PEM.
    pub fn certificate(&self) -> &str {
        &self.0.authority.pem
    }

    /// A listener that serves connections from `device` and no others.
    pub async fn listen(&self, address: SocketAddr, device: IpAddr) -> Result<Listener, Error> {
        Listener::start(Arc::clone(&self.0), address, device).await.map_err(|error: io::Error| {
            Error::new(Code::Internal, format!("the proxy cannot listen on {address}: {error}"))
        })
    }
}

impl Default for ProxySettings {
    fn default() -> Self {
        Self {
            extra_roots: Vec::new(),
            private_origins: Vec::new(),
            response_bytes: 32 << 20,
            recorded_body_bytes: 10 << 20,
            recorded_exchanges: 1000,
            connections: 512,
            server_timeout: Duration::from_secs(30),
            redact_keys: Vec::new(),
        }
    }
}

fn cryptography() -> Arc<rustls::crypto::CryptoProvider> {
    Arc::new(rustls::crypto::aws_lc_rs::default_provider())
}
