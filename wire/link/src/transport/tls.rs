//! TLS 1.3 with a raw Ed25519 public key (RFC 7250) from both sides, no resumption and no early data.
//!
//! TLS establishes only that the other side holds the key that it presents. Whether that key is trusted is decided in
//! the handshake that follows, where a refusal can say why.

use std::sync::Arc;

use data_encoding::HEXLOWER;
use quinn::{
    Connection,
    crypto::rustls::{QuicClientConfig, QuicServerConfig},
};
use rustls::{
    CertificateError, DigitallySignedStruct, DistinguishedName, Error, SignatureScheme,
    client::{
        AlwaysResolvesClientRawPublicKeys, Resumption,
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    },
    crypto::aws_lc_rs::default_provider,
    pki_types::{CertificateDer, ServerName, UnixTime},
    server::{
        ClientHello, NoServerSessionStorage, ResolvesServerCert,
        danger::{ClientCertVerified, ClientCertVerifier},
    },
    sign::CertifiedKey,
    version::TLS13,
};

use crate::{Cause, Keyring, LinkError, key::Identity, verify_signature};

pub(super) fn server(keyring: Keyring) -> Result<QuicServerConfig, LinkError> {
    let mut config = rustls::ServerConfig::builder_with_provider(Arc::new(default_provider()))
        .with_protocol_versions(&[&TLS13])
        .map_err(unusable)?
        .with_client_cert_verifier(Arc::new(Possession))
        .with_cert_resolver(Arc::new(CurrentKey(keyring)));
    config.alpn_protocols = vec![ALPN.into()];
    config.session_storage = Arc::new(NoServerSessionStorage {});
    config.send_tls13_tickets = 0;
    config.try_into().map_err(unusable)
}

pub(super) fn client(key: Arc<CertifiedKey>) -> Result<QuicClientConfig, LinkError> {
    client_speaking(ALPN, key)
}

fn client_speaking(alpn: &[u8], key: Arc<CertifiedKey>) -> Result<QuicClientConfig, LinkError> {
    let mut config = rustls::ClientConfig::builder_with_provider(Arc::new(default_provider()))
        .with_protocol_versions(&[&TLS13])
        .map_err(unusable)?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(Possession))
        .with_client_cert_resolver(Arc::new(AlwaysResolvesClientRawPublicKeys::new(key)));
    config.alpn_protocols = vec![alpn.into()];
    config.resumption = Resumption::disabled();
    config.enable_sni = false;
    config.try_into().map_err(unusable)
}

pub(crate) fn presented_by(identity: &Identity) -> Arc<CertifiedKey> {
    let spki = identity.tls.public_key().map(|spki| CertificateDer::from(spki.to_vec()));
    Arc::new(CertifiedKey::new(spki.into_iter().collect(), Arc::clone(&identity.tls)))
}

/// The key that the other side of an established connection proved, in hex.
pub(crate) fn peer_key(connection: &Connection) -> Result<String, LinkError> {
    let presented = connection.peer_identity().and_then(|any| any.downcast::<Vec<CertificateDer>>().ok());
    let key = presented.and_then(|presented| ed25519_key(presented.first()?).ok());
    key.ok_or_else(|| LinkError::new(Cause::UnknownKey, "no key was presented"))
}

fn ed25519_key(spki: &[u8]) -> Result<String, Error> {
    let key = spki.strip_prefix(&ED25519_SPKI_PREFIX).filter(|key| key.len() == 32);
    key.map(|key| HEXLOWER.encode(key)).ok_or_else(|| CertificateError::BadEncoding.into())
}

fn unusable(error: impl std::fmt::Display) -> LinkError {
    LinkError::io("set up TLS", error)
}

/// Looks the key up for each handshake, so that a listener follows a rotation.
#[derive(Debug)]
struct CurrentKey(Keyring);

impl ResolvesServerCert for CurrentKey {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        Some(presented_by(&self.0.identity()))
    }

    fn only_raw_public_keys(&self) -> bool {
        true
    }
}

/// Accepts any Ed25519 key whose private half signed this handshake.
#[derive(Debug)]
struct Possession;

/// The methods that rustls's two verifier traits have in common.
macro_rules! verify_possession {
    () => {
        fn verify_tls13_signature(
            &self,
            transcript: &[u8],
            spki: &CertificateDer<'_>,
            signed: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            let holds = signed.scheme == SignatureScheme::ED25519
                && verify_signature(&ed25519_key(spki)?, transcript, &HEXLOWER.encode(signed.signature()));
            holds.then(HandshakeSignatureValid::assertion).ok_or_else(|| CertificateError::BadSignature.into())
        }

        fn verify_tls12_signature(
            &self,
            _: &[u8],
            _: &CertificateDer<'_>,
            _: &DigitallySignedStruct,
        ) -> Result<HandshakeSignatureValid, Error> {
            Err(rustls::PeerIncompatible::Tls13RequiredForQuic.into())
        }

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            vec![SignatureScheme::ED25519]
        }

        fn requires_raw_public_keys(&self) -> bool {
            true
        }
    };
}

impl ServerCertVerifier for Possession {
    verify_possession!();

    fn verify_server_cert(
        &self,
        spki: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        ed25519_key(spki).map(|_| ServerCertVerified::assertion())
    }
}

impl ClientCertVerifier for Possession {
    verify_possession!();

    fn verify_client_cert(
        &self,
        spki: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        ed25519_key(spki).map(|_| ClientCertVerified::assertion())
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }
}

const ALPN: &[u8] = b"tapproof/4";
/// The DER that precedes the 32 bytes of an Ed25519 key in a `SubjectPublicKeyInfo` (RFC 8410).
const ED25519_SPKI_PREFIX: [u8; 12] = [0x30, 0x2a, 0x30, 0x05, 0x06, 0x03, 0x2b, 0x65, 0x70, 0x03, 0x21, 0x00];

#[cfg(test)]
mod tests {
    use quinn::ClientConfig;

    use super::*;
    use crate::{
        Role,
        tests::{Party, host, network},
        transport::Path,
    };

    #[tokio::test(start_paused = true)]
    async fn both_sides_hear_of_another_protocol_version() {
        let net = network();
        let mut listener = Party::listening(&net, 1, Role::Controller).await;
        let identity = listener.command().identity();
        let older = ClientConfig::new(Arc::new(client_speaking(b"tapproof/1", presented_by(&identity)).unwrap()));
        let path = Path::lasting(net.socket(host(2)), &identity).unwrap();

        let refusal = path.endpoint.connect_with(older, host(1), "tapproof").unwrap().await.unwrap_err();

        assert_eq!((LinkError::from(refusal).cause, listener.refusal().await.0), (Cause::Version, Cause::Version));
    }
}
