//! The certificates of `proxy.extra_roots`, which the proxy and the browser accept from servers: a private CA's, or a
//! development server's own.

use std::{path::PathBuf, sync::Arc};

use rustls::{
    DigitallySignedStruct, RootCertStore, SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_name,
    },
    pki_types::{CertificateDer, ServerName, UnixTime, pem::PemObject},
    server::ParsedCertificate,
};
use tapproof_types::{
    error::{Code, Error},
    saved,
};

pub fn read(paths: &[PathBuf]) -> Result<Vec<CertificateDer<'static>>, Error> {
    let mut all = Vec::new();
    for path in paths {
        let unusable = |why: String| {
            Error::new(Code::InvalidRequest, format!("`proxy.extra_roots` names {}: {why}", path.display()))
                .hint("give the full path of a PEM or DER file with a CA's certificate")
        };
        let bytes = std::fs::read(path).map_err(|error| unusable(error.to_string()))?;
        let text = saved::lossy_text(&bytes);
        let mut found: Vec<_> = CertificateDer::pem_slice_iter(text.as_bytes()).flatten().collect();
        if found.is_empty() {
            found.push(bytes.into());
        }
        if RootCertStore::empty().add_parsable_certificates(found.iter().cloned()).1 > 0 {
            return Err(unusable("it is not a certificate".to_owned()));
        }
        all.extend(found);
    }
    Ok(all)
}

/// Also accepts a server that has one of the listed certificates as its own. `openssl req -x509` marks what it makes
/// as a CA's, which no chain may end in.
#[derive(Debug)]
pub struct OrListed {
    pub listed: Vec<CertificateDer<'static>>,
    pub otherwise: Arc<dyn ServerCertVerifier>,
}

impl ServerCertVerifier for OrListed {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if self.listed.iter().any(|listed| listed == own) {
            return verify_server_name(&ParsedCertificate::try_from(own)?, name)
                .map(|()| ServerCertVerified::assertion());
        }
        self.otherwise.verify_server_cert(own, chain, name, ocsp, now)
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        own: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.otherwise.verify_tls12_signature(message, own, signed)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        own: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.otherwise.verify_tls13_signature(message, own, signed)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.otherwise.supported_verify_schemes()
    }
}
