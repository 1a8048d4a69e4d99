//! Servers with a certificate of `proxy.extra_roots`. Chromium cannot be told of a CA, so the fence checks such a server
//! itself, and poses as it with the one key that the browser trusts.

use std::{collections::HashSet, io, sync::Arc};

use parking_lot::Mutex;
use rcgen::{CertificateParams, KeyPair};
use rustls::{
    ClientConfig, RootCertStore, ServerConfig,
    client::WebPkiServerVerifier,
    pki_types::{CertificateDer, PrivateKeyDer, ServerName},
};
use tapproof_driver::trust::OrListed;
use tokio_rustls::{TlsAcceptor, TlsConnector, client::TlsStream};

use super::{Place, Stream};

pub(crate) struct Trusted {
    connector: TlsConnector,
    pub(super) acceptor: TlsAcceptor,
    /// The places with some other certificate, which the browser judges itself, and whether the proxy was in use.
    others: Mutex<HashSet<(String, bool)>>,
}

impl Trusted {
    pub(crate) fn new(
        listed: Vec<CertificateDer<'static>>,
        key: &KeyPair,
    ) -> Result<Self, Box<dyn std::error::Error + Send + Sync>> {
        let (provider, mut roots) = (Arc::new(rustls::crypto::aws_lc_rs::default_provider()), RootCertStore::empty());
        roots.add_parsable_certificates(listed.iter().cloned());
        let otherwise = WebPkiServerVerifier::builder_with_provider(Arc::new(roots), provider.clone()).build()?;
        let client = ClientConfig::builder_with_provider(provider.clone()).with_safe_default_protocol_versions()?;
        let client = client.dangerous().with_custom_certificate_verifier(Arc::new(OrListed { listed, otherwise }));
        let own = CertificateParams::new(["tapproof.invalid".to_owned()])?.self_signed(key)?;
        let server =
            ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?.with_no_client_auth();
        let server =
            server.with_single_cert(vec![own.der().clone()], PrivateKeyDer::Pkcs8(key.serialize_der().into()))?;
        // Neither side names a protocol, so both speak HTTP/1.1.
        let (connector, acceptor) = (Arc::new(client.with_no_client_auth()).into(), Arc::new(server).into());
        Ok(Self { connector, acceptor, others: Mutex::default() })
    }

    pub(super) fn may_have(&self, place: &Place, is_proxied: bool) -> bool {
        !self.others.lock().contains(&(place.to_string(), is_proxied))
    }

    /// An error uses the connection up, and the browser needs another.
    pub(super) async fn check(&self, place: &Place, is_proxied: bool, server: Stream) -> io::Result<TlsStream<Stream>> {
        let name = ServerName::try_from(place.host.clone()).map_err(io::Error::other)?;
        self.connector.connect(name, server).await.inspect_err(|error| {
            let mut others = self.others.lock();
            if error.kind() == io::ErrorKind::InvalidData && others.len() < MOST_REMEMBERED {
                others.insert((place.to_string(), is_proxied));
            }
        })
    }
}

const MOST_REMEMBERED: usize = 4096;
