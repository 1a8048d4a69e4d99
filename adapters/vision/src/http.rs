//! An HTTP client that talks to the address it is given and to no other: no proxy, no redirect.

use std::{sync::Arc, time::Duration};

use reqwest::{Client, RequestBuilder, StatusCode, redirect::Policy};
use rustls::{
    ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
    client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    crypto::{WebPkiSupportedAlgorithms, aws_lc_rs, verify_tls12_signature, verify_tls13_signature},
    pki_types::{CertificateDer, ServerName, UnixTime},
};
use rustls_platform_verifier::BuilderVerifierExt;
use tapproof_types::{error::innermost_cause, ids::Digest};
use url::Url;

/// With a fingerprint, the one certificate that has it is trusted; otherwise whatever this host trusts.
pub(crate) fn client(url: &Url, fingerprint: Option<Digest>, timeout: Duration) -> Result<Client, String> {
    let provider = Arc::new(aws_lc_rs::default_provider());
    let algorithms = provider.signature_verification_algorithms;
    let tls = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions().map_err(cause)?;
    let tls = match fingerprint {
        Some(fingerprint) => {
            tls.dangerous().with_custom_certificate_verifier(Arc::new(Pinned { fingerprint, algorithms }))
        }
        None if url.scheme() == "https" => tls.with_platform_verifier().map_err(cause)?,
        None => tls.with_root_certificates(RootCertStore::empty()),
    };
    let builder = Client::builder().tls_backend_preconfigured(tls.with_no_client_auth());
    builder
        .no_proxy()
        .redirect(Policy::none())
        .connect_timeout(timeout.min(CONNECTING))
        .timeout(timeout)
        .build()
        .map_err(cause)
}

/// The status and the whole body. An error says why there is none, and never quotes the URL, which may hold a password.
pub(crate) async fn fetch(request: RequestBuilder) -> Result<(StatusCode, Vec<u8>), String> {
    let why = |error: reqwest::Error| match error.is_timeout() {
        true => "it did not answer in time".to_owned(),
        false => cause(error.without_url()),
    };
    let (mut reply, mut body) = (request.send().await.map_err(why)?, Vec::new());
    while let Some(chunk) = reply.chunk().await.map_err(why)? {
        if body.len() + chunk.len() > LARGEST_REPLY {
            return Err(format!("its reply is over {} MiB", LARGEST_REPLY >> 20));
        }
        body.extend(chunk);
    }
    Ok((reply.status(), body))
}

fn cause(error: impl std::error::Error + 'static) -> String {
    innermost_cause(&error).to_string()
}

#[derive(Debug)]
struct Pinned {
    fingerprint: Digest,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Pinned {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if Digest::of(certificate) != self.fingerprint {
            return Err(rustls::Error::General("its certificate does not have `vision.fingerprint`".to_owned()));
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

const CONNECTING: Duration = Duration::from_secs(5);
/// A reply holds the whole picture again, annotated.
const LARGEST_REPLY: usize = 64 << 20;
