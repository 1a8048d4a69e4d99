//! The web console: one embedded page, which is the reports' viewer with live pages added, and the JSON behind it.
//!
//! It is a caller of the daemon like any other. `guard` decides who is answered; `api` and `reviews` answer; `socket`
//! pushes news and frames, and passes a person's moves to `takeover`, which keeps their `recording`.

mod api;
mod guard;
mod recording;
mod reviews;
mod socket;
mod takeover;
mod uploads;

use std::{
    fs, io,
    net::SocketAddr,
    path::{Path, PathBuf},
    sync::Arc,
};

use axum::{
    Extension, Json, Router,
    http::{HeaderName, header},
    middleware::{from_fn_with_state, map_response},
    response::{Html, Response},
    routing::{get, post},
    serve::ListenerExt,
};
use serde_json::json;
use tapproof_cases::ledger::Runs;
use tapproof_client::Client;
use tapproof_os::files::{Durability, create_file};
use tapproof_store::report::{VIEWER_CSS, VIEWER_JS, content_policy};
use tapproof_types::error::{Code, Error};
use tokio::net::TcpListener;

use self::{
    guard::{Access, Guard},
    takeover::Folders,
};

/// A console that has its port and its tokens, and answers once it is served.
pub struct Console {
    listener: TcpListener,
    address: SocketAddr,
    token: String,
    reader_token: String,
    guard: Guard,
}

impl Console {
    /// `hosts` are the names, besides its addresses and `localhost`, by which browsers may ask for it.
    pub async fn bind(address: &str, hosts: Vec<String>, home: &Path) -> Result<Self, Error> {
        let refused = |error: io::Error| {
            bad_input(format!("cannot serve the console at {address}: {error}"))
                .hint("give --listen a HOST:PORT of this machine; port 0 takes a free one")
        };
        let listener = TcpListener::bind(address).await.map_err(refused)?;
        let address = listener.local_addr().map_err(refused)?;
        let (token, reader_token) = (new_token(), lasting_token(&home.join("console-token"))?);
        Ok(Self {
            listener,
            address,
            guard: Guard::new(&token, &reader_token, address.ip(), hosts),
            token,
            reader_token,
        })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The operator's. It lasts as long as this console does.
    pub fn token(&self) -> &str {
        &self.token
    }

    /// What the operator opens in a browser on this machine.
    pub fn url(&self) -> String {
        self.url_with(&self.token)
    }

    pub fn read_only_url(&self) -> String {
        self.url_with(&self.reader_token)
    }

    fn url_with(&self, token: &str) -> String {
        let address = self.address;
        let host =
            if address.ip().is_unspecified() { format!("localhost:{}", address.port()) } else { address.to_string() };
        format!("http://{host}/?token={token}")
    }

    /// It goes on until it is dropped. Recordings are saved in `plans`.
    pub async fn serve(self, client: Client, runs: Runs, plans: PathBuf) -> Result<(), Error> {
        let stopped = |error: io::Error| Error::new(Code::Internal, format!("the console stopped: {error}"));
        let (script, style) = (format!("'use strict';{{\n{VIEWER_JS}{SCRIPT}}}"), [VIEWER_CSS, STYLE].concat());
        let page = format!(include_str!("../page/console.html"), style = style, script = script);
        let policy = format!("{}; {LIVE_POLICY}", content_policy(&script, &style));
        let policy: header::HeaderValue = policy.parse().expect("a policy is ASCII");
        let harden = move |mut response: Response| {
            let headers = response.headers_mut();
            headers.insert(header::CONTENT_SECURITY_POLICY, policy.clone());
            headers.extend(HEADERS.map(|(name, value)| (name, header::HeaderValue::from_static(value))));
            std::future::ready(response)
        };
        let access = move |Extension(access): Extension<Access>| {
            std::future::ready(Json(json!({ "access": access, "reader_token": self.reader_token })))
        };
        let uploads = tempfile::tempdir().map_err(stopped)?;
        tapproof_os::files::make_folder_private(uploads.path()).map_err(stopped)?;
        let router = Router::new()
            .route("/api/socket", get(socket::open))
            .route("/api/builds/{name}", post(uploads::receive))
            .with_state((client.clone(), Arc::new(Folders { plans, uploads })))
            .merge(api::routes(client))
            .merge(reviews::routes(runs))
            .route("/api/access", get(access))
            .route("/", get(move || std::future::ready(Html(page.clone()))))
            .layer(from_fn_with_state(Arc::new(self.guard), guard::admit))
            .layer(map_response(harden));
        let listener = self.listener.tap_io(|stream| drop(stream.set_nodelay(true)));
        axum::serve(listener, router).await.map_err(stopped)
    }
}

fn new_token() -> String {
    uuid::Uuid::new_v4().simple().to_string()
}

/// It is kept in a file, so that a link which was shared outlasts the console.
fn lasting_token(path: &Path) -> Result<String, Error> {
    let made = create_file(path, new_token().as_bytes(), Durability::Content);
    let read = fs::read(path).map_err(|error| made.err().unwrap_or(error));
    let read = read.map_err(|error| bad_input(format!("cannot read {}: {error}", path.display())))?;
    let token = uuid::Uuid::try_parse(tapproof_types::saved::lossy_text(&read).trim());
    let damaged = |_| bad_input(format!("{} holds no token", path.display())).hint("delete it, and a new one is made");
    Ok(token.map_err(damaged)?.simple().to_string())
}

fn bad_input(message: impl Into<String>) -> Error {
    Error::new(Code::InvalidRequest, message)
}

const SCRIPT: &str = concat!(
    include_str!("../page/patch.js"),
    include_str!("../page/calls.js"),
    include_str!("../page/parts.js"),
    include_str!("../page/now.js"),
    include_str!("../page/history.js"),
    include_str!("../page/reviews.js"),
    include_str!("../page/screens.js"),
    include_str!("../page/hands.js"),
    include_str!("../page/device.js"),
    include_str!("../page/console.js"),
);
const STYLE: &str = concat!(
    include_str!("../page/console.css"),
    include_str!("../page/lanes.css"),
    include_str!("../page/devices.css")
);
const LIVE_POLICY: &str = "connect-src 'self'; img-src 'self' data:; media-src 'self'; frame-ancestors 'none'";
const HEADERS: [(HeaderName, &str); 4] = [
    (header::CACHE_CONTROL, "no-store"),
    // The page's address holds a token.
    (header::REFERRER_POLICY, "same-origin"),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (HeaderName::from_static("cross-origin-resource-policy"), "same-origin"),
];
