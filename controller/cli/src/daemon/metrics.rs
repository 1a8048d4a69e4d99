//! The engine's metrics over HTTP, for Prometheus to scrape.

use std::net::SocketAddr;

use axum::{
    Router,
    http::{StatusCode, header::CONTENT_TYPE},
    routing::get,
};
use tapproof_client::Client;
use tapproof_types::error::Error;
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

use crate::answer::bad_input;

/// Serves `GET /metrics` until it is dropped.
pub(super) struct Endpoint {
    pub(super) address: SocketAddr,
    _server: AbortOnDropHandle<std::io::Result<()>>,
}

impl Endpoint {
    pub(super) async fn open(address: &str, client: Client) -> Result<Self, Error> {
        let refused = |error| bad_input(format!("cannot serve metrics at {address}: {error}"));
        let listener = TcpListener::bind(address).await.map_err(refused)?;
        let address = listener.local_addr().map_err(refused)?;
        let scrape = move || async move {
            let text = client.metrics().await.map_err(|error| (StatusCode::SERVICE_UNAVAILABLE, error.message));
            text.map(|text| ([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text))
        };
        let server = axum::serve(listener, Router::new().route("/metrics", get(scrape)));
        Ok(Self { address, _server: AbortOnDropHandle::new(tokio::spawn(server.into_future())) })
    }
}
