//! How an `http` step's request leaves the controller's machine: once, on a connection of its own, following no redirect.

use std::{collections::BTreeMap, time::Duration};

use async_trait::async_trait;
use reqwest::{Client, Method, redirect, retry};
use tapproof_plan::HttpAnswer;
use tapproof_types::{error::innermost_cause, saved::lossy_text};
use url::{Host, Url};

/// A request with its real secrets filled in.
pub struct HttpRequest {
    pub method: String,
    pub url: Url,
    pub headers: BTreeMap<String, String>,
    pub body: Option<String>,
    /// Whether the plan keeps the answer's body.
    pub reads_body: bool,
    pub timeout: Duration,
}

/// Why a request failed. Each variant has the cause, as a message for people.
pub enum HttpFailure {
    /// The server cannot have received the request.
    NotSent(String),
    /// The server may have received the request.
    Unanswered(String),
    /// The server answered, but the answer cannot be kept.
    Unusable(String),
}

/// Sends requests. The simulation has its own implementation.
#[async_trait]
pub trait HttpTransport: Send + Sync {
    async fn send(&self, request: HttpRequest) -> Result<HttpAnswer, HttpFailure>;
}

/// Sends requests over the machine's real network.
pub struct RealHttp;

#[async_trait]
impl HttpTransport for RealHttp {
    async fn send(&self, request: HttpRequest) -> Result<HttpAnswer, HttpFailure> {
        let HttpRequest { method, url, headers, body, reads_body, timeout } = request;
        let cause = |error: &reqwest::Error| match error.is_timeout() {
            true => format!("there was no answer within {timeout:?}"),
            false => innermost_cause(error).to_string(),
        };
        let client = client_for(&url, timeout).map_err(|error| HttpFailure::NotSent(cause(&error)))?;
        let method = Method::from_bytes(method.as_bytes()).map_err(|error| HttpFailure::NotSent(error.to_string()))?;
        let mut request =
            headers.iter().fold(client.request(method, url), |own, (name, value)| own.header(name, value));
        if let Some(body) = body {
            request = request.body(body);
        }
        let mut response = request.send().await.map_err(|error| match error.is_connect() || error.is_builder() {
            true => HttpFailure::NotSent(cause(&error)),
            false => HttpFailure::Unanswered(cause(&error)),
        })?;

        let mut answer = HttpAnswer { status: response.status().as_u16(), ..HttpAnswer::default() };
        if !reads_body {
            return Ok(answer);
        }
        for (name, value) in response.headers() {
            let text = String::from_utf8_lossy(value.as_bytes());
            // Cookies are kept as a `Cookie` header would send them back.
            let (text, joint) = match name.as_str() {
                "set-cookie" => (text.split(';').next().unwrap_or_default(), "; "),
                _ => (&*text, ", "),
            };
            answer
                .headers
                .entry(name.to_string())
                .and_modify(|own| own.extend([joint, text]))
                .or_insert(text.to_owned());
        }
        let mut bytes = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(|error| HttpFailure::Unusable(cause(&error)))? {
            bytes.extend_from_slice(&chunk);
            if bytes.len() > LARGEST_BODY {
                return Err(HttpFailure::Unusable(format!("its body is larger than {} MiB", LARGEST_BODY >> 20)));
            }
        }
        Ok(HttpAnswer { body: lossy_text(&bytes), ..answer })
    }
}

fn client_for(url: &Url, timeout: Duration) -> reqwest::Result<Client> {
    // It fails only if there is one already.
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    // A redirect would carry the request, and its secrets, to a server that nobody named.
    let mut builder = Client::builder().redirect(redirect::Policy::none()).retry(retry::never()).timeout(timeout);
    builder = builder.connect_timeout(timeout / 2).user_agent("tapproof");
    let is_local = match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        Some(Host::Domain(name)) => name == "localhost" || name.ends_with(".localhost"),
        None => false,
    };
    if is_local {
        builder = builder.no_proxy();
    }
    // Plain http must work on a machine that has no certificates.
    if url.scheme() == "http" {
        builder = builder.tls_certs_only([]);
    }
    builder.build()
}

const LARGEST_BODY: usize = 1 << 20;
