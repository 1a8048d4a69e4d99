//! The web console: one embedded page, which is the reports' viewer with live pages added, and the JSON behind it.
//!
//! It is a caller of the daemon like any other, and keeps nothing. `guard` decides who is answered; `api` and
//! `reviews` answer.

mod api;
mod guard;
mod reviews;

use std::{io, net::SocketAddr, sync::Arc};

use axum::{
    http::{HeaderName, header},
    middleware::{from_fn_with_state, map_response},
    response::{Html, Response},
    routing::get,
};
use tapproof_cases::ledger::Runs;
use tapproof_client::Client;
use tapproof_store::report::{VIEWER_CSS, VIEWER_JS, content_policy};
use tapproof_types::error::{Code, Error};
use tokio::net::TcpListener;

use self::guard::Guard;

/// A console that has its port and its token, and answers once it is served.
pub struct Console {
    listener: TcpListener,
    address: SocketAddr,
    token: String,
    guard: Guard,
}

impl Console {
    /// `hosts` are the names, besides its addresses and `localhost`, by which browsers may ask for it.
    pub async fn bind(address: &str, hosts: Vec<String>) -> Result<Self, Error> {
        let refused = |error: io::Error| {
            Error::new(Code::InvalidRequest, format!("cannot serve the console at {address}: {error}"))
                .hint("give --listen a HOST:PORT of this machine; port 0 takes a free one")
        };
        let listener = TcpListener::bind(address).await.map_err(refused)?;
        let address = listener.local_addr().map_err(refused)?;
        let token = uuid::Uuid::new_v4().simple().to_string();
        Ok(Self { listener, address, guard: Guard::new(&token, address.ip(), hosts), token })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// It lasts as long as this console does.
    pub fn token(&self) -> &str {
        &self.token
    }

    /// What to open in a browser on this machine.
    pub fn url(&self) -> String {
        let Self { address, token, .. } = self;
        let host =
            if address.ip().is_unspecified() { format!("localhost:{}", address.port()) } else { address.to_string() };
        format!("http://{host}/?token={token}")
    }

    /// It goes on until it is dropped.
    pub async fn serve(self, client: Client, runs: Runs) -> Result<(), Error> {
        let script = format!("{VIEWER_JS}{}{}", include_str!("../page/reviews.js"), include_str!("../page/console.js"));
        let style = [VIEWER_CSS, include_str!("../page/lanes.css"), include_str!("../page/console.css")].concat();
        let page = format!(include_str!("../page/console.html"), style = style, script = script);
        let policy = format!("{}; {LIVE_POLICY}", content_policy(&script, &style));
        let policy: header::HeaderValue = policy.parse().expect("a policy is ASCII");
        let harden = move |mut response: Response| {
            let headers = response.headers_mut();
            headers.insert(header::CONTENT_SECURITY_POLICY, policy.clone());
            headers.extend(HEADERS.map(|(name, value)| (name, header::HeaderValue::from_static(value))));
            std::future::ready(response)
        };
        let router = api::routes(client)
            .merge(reviews::routes(runs))
            .route("/", get(move || std::future::ready(Html(page.clone()))))
            .layer(from_fn_with_state(Arc::new(self.guard), guard::admit))
            .layer(map_response(harden));
        let served = axum::serve(self.listener, router).await;
        served.map_err(|error| Error::new(Code::Internal, format!("the console stopped: {error}")))
    }
}

const LIVE_POLICY: &str = "connect-src 'self'; img-src 'self' data:; media-src 'self'; frame-ancestors 'none'";
const HEADERS: [(HeaderName, &str); 4] = [
    (header::CACHE_CONTROL, "no-store"),
    // The page's address holds the token.
    (header::REFERRER_POLICY, "same-origin"),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (HeaderName::from_static("cross-origin-resource-policy"), "same-origin"),
];
