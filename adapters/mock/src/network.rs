//! The mock phone's only way to a network, which is the node's proxy: real requests, with real TLS.

use std::{error::Error as _, sync::Arc, time::Duration};

use reqwest::{Client, Proxy};
use rustls::{
    ClientConfig, RootCertStore,
    pki_types::{CertificateDer, pem::PemObject},
};
use serde_json::Value;
use tapproof_driver::route::Listener;

/// Like a phone that was given the node's CA, unless it is `distrustful`.
pub(crate) fn client(listener: &Listener, distrustful: bool) -> Result<Client, Box<dyn std::error::Error>> {
    let mut roots = RootCertStore::empty();
    if !distrustful {
        roots.add(CertificateDer::from_pem_slice(listener.certificate.as_bytes())?)?;
    }
    let tls = ClientConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()))
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots)
        .with_no_client_auth();
    let proxy = Proxy::all(format!("http://{}", listener.address))?.custom_http_auth(listener.credentials.parse()?);
    Ok(Client::builder().tls_backend_preconfigured(tls).proxy(proxy).timeout(TIMEOUT).build()?)
}

/// What the app shows for a URL: a line for each field of its JSON, or what went wrong.
pub(crate) async fn fetch(client: Option<Client>, url: &str) -> Vec<String> {
    let Some(client) = client else { return vec!["Request failed: offline".to_owned()] };
    let mut response = match client.get(url).send().await {
        Ok(response) if response.status().is_success() => response,
        Ok(response) => return vec![format!("Request failed: {}", response.status().as_u16())],
        Err(error) => {
            tracing::debug!(%error, cause = ?error.source(), "the mock phone's request failed");
            return vec!["Request failed: no response".to_owned()];
        }
    };
    let (mut body, mut lines) = (Vec::new(), Vec::new());
    while let Some(chunk) = response.chunk().await.ok().flatten().filter(|_| body.len() < MOST_BYTES) {
        body.extend(chunk);
    }
    match serde_json::from_slice(&body) {
        Ok(json) => list(&json, "", &mut lines),
        Err(_) => lines.push("Request failed: not JSON".to_owned()),
    }
    lines
}

/// `items[0].price: 3`
fn list(value: &Value, path: &str, lines: &mut Vec<String>) {
    match value {
        Value::Object(map) if !map.is_empty() => {
            map.iter().for_each(|(key, item)| list(item, format!("{path}.{key}").trim_start_matches('.'), lines));
        }
        Value::Array(items) if !items.is_empty() => {
            items.iter().enumerate().for_each(|(index, item)| list(item, &format!("{path}[{index}]"), lines));
        }
        Value::String(text) => lines.push(format!("{path}: {text}")),
        other => lines.push(format!("{path}: {other}")),
    }
}

const TIMEOUT: Duration = Duration::from_secs(60);
const MOST_BYTES: usize = 16 << 20;
