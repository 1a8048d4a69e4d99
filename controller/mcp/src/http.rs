//! The Streamable HTTP transport. Every request needs the bearer token, a known `Host`, and no foreign `Origin`, on
//! loopback too: other users of this machine can reach the port, and so can any page in a browser here.

use std::{fs, io, io::ErrorKind, net::SocketAddr, path::Path, sync::Arc};

use axum::{
    Json, Router,
    body::to_bytes,
    extract::{Request, State},
    http::{
        StatusCode,
        header::{AUTHORIZATION, WWW_AUTHENTICATE},
    },
    middleware::{Next, from_fn_with_state},
    response::{IntoResponse, Response},
};
use rmcp::transport::streamable_http_server::{
    StreamableHttpServerConfig, StreamableHttpService, session::local::LocalSessionManager,
};
use tapproof_os::files::{Durability, create_file};
use tapproof_types::{
    error::{Code, Error},
    ids::Digest,
};
use tokio::net::TcpListener;

use crate::{
    call::bad_argument,
    connection::Connection,
    server::Server,
    size::{Refusal, Size},
};

pub struct HttpListener {
    listener: TcpListener,
    address: SocketAddr,
    /// Digests are compared rather than tokens, so that the time a refusal takes tells nothing of the token.
    token: Digest,
}

impl HttpListener {
    /// A token file that is missing is made, readable only by this user.
    pub async fn bind(address: SocketAddr, token_file: &Path) -> Result<Self, Error> {
        let token = Digest::of(read_token(token_file)?.as_bytes());
        let cannot = |error: io::Error| bad_argument(format!("cannot listen on {address}: {error}"));
        let listener = TcpListener::bind(address).await.map_err(cannot)?;
        Ok(Self { address: listener.local_addr().map_err(cannot)?, listener, token })
    }

    pub fn url(&self) -> String {
        format!("http://{}{PATH}", self.address)
    }

    /// It goes on until it is dropped.
    pub async fn serve(self, server: Arc<Server>) -> Result<(), Error> {
        let (settings, port) = (&server.settings, self.address.port());
        let loopback = ["localhost", "127.0.0.1", "[::1]"];
        let own = (!self.address.ip().is_unspecified()).then(|| self.address.to_string());
        let hosts = loopback.map(str::to_owned).into_iter().chain(own).chain(settings.allowed_hosts.clone());
        let origins = loopback.map(|host| format!("http://{host}:{port}")).into_iter();
        let config = StreamableHttpServerConfig::default()
            .with_allowed_hosts(hosts)
            .with_allowed_origins(origins.chain(settings.allowed_origins.clone()))
            .with_max_request_body_bytes(settings.max_request_bytes);
        let within_limits = from_fn_with_state(server.clone(), admit);
        let connect = move || Ok(Connection::new(server.clone(), None));
        let service = StreamableHttpService::new(connect, Arc::new(LocalSessionManager::default()), config);
        let router = Router::new()
            .route_service(PATH, service)
            .layer(within_limits)
            .layer(from_fn_with_state(self.token, authenticate));
        axum::serve(self.listener, router).await.map_err(|error| Error::new(Code::Internal, error.to_string()))
    }
}

async fn authenticate(State(token): State<Digest>, request: Request, next: Next) -> Response {
    let offered = request.headers().get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
    match offered {
        Some((scheme, own)) if scheme.eq_ignore_ascii_case("bearer") && Digest::of(own.trim().as_bytes()) == token => {
            next.run(request).await
        }
        _ => (StatusCode::UNAUTHORIZED, [(WWW_AUTHENTICATE, "Bearer")], NEEDS_TOKEN).into_response(),
    }
}

/// Passes on a body that is within the limits, which the service would parse whatever it held.
async fn admit(State(server): State<Arc<Server>>, request: Request, next: Next) -> Response {
    let ((head, body), limit) = (request.into_parts(), server.settings.max_request_bytes);
    let Ok(body) = to_bytes(body, limit).await else {
        let why = format!("the request broke off, or is over the limit of {limit} bytes (mcp.max_request_bytes)\n");
        return (StatusCode::PAYLOAD_TOO_LARGE, why).into_response();
    };
    let size = Size::of(&body);
    match size.excess(&server.settings).map(|excess| size.refusal(&excess)) {
        None => next.run(Request::from_parts(head, body.into())).await,
        Some(Refusal::Reply(error) | Refusal::InPlace(error)) => {
            (StatusCode::PAYLOAD_TOO_LARGE, Json(error)).into_response()
        }
        Some(Refusal::Silence) => StatusCode::PAYLOAD_TOO_LARGE.into_response(),
    }
}

fn read_token(path: &Path) -> Result<String, Error> {
    let read = || {
        if !path.exists() {
            let token = format!("{}{}", uuid::Uuid::new_v4().simple(), uuid::Uuid::new_v4().simple());
            match create_file(path, token.as_bytes(), Durability::Unsynced) {
                // Of two servers that start at once, both use the token of the first.
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                created => created?,
            }
        }
        fs::read(path)
    };
    let bytes = read().map_err(|error| bad_argument(format!("cannot read {}: {error}", path.display())))?;
    let text = tapproof_types::saved::lossy_text(&bytes);
    let token = text.trim();
    if token.len() < SHORTEST_TOKEN || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
        let wanted = format!("at least {SHORTEST_TOKEN} ASCII characters, with no spaces");
        return Err(bad_argument(format!("{} must hold a token of {wanted}", path.display()))
            .hint("delete the file, and a new one is made"));
    }
    Ok(token.to_owned())
}

const PATH: &str = "/mcp";
const SHORTEST_TOKEN: usize = 16;
const NEEDS_TOKEN: &str =
    "send `Authorization: Bearer TOKEN`, with the token in the file that the server named at its start\n";
