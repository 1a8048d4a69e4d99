//! Who is answered. Loopback is no boundary: other users can reach the port, and so can any page in a browser here,
//! the app under test among them. There is no cookie, since a browser would send it to every port of this host.

use std::{net::IpAddr, sync::Arc};

use axum::{
    extract::{Request, State},
    http::{
        Method, StatusCode,
        header::{AUTHORIZATION, HOST, ORIGIN, WWW_AUTHENTICATE},
        uri::Authority,
    },
    middleware::Next,
    response::{IntoResponse, Response},
};
use tapproof_types::ids::Digest;

pub(crate) struct Guard {
    /// Digests are compared, so that how long a refusal takes says nothing of the token.
    tokens: [(Digest, Access); 2],
    listening: IpAddr,
    hosts: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Access {
    Operator,
    /// It can change nothing.
    Reader,
}

#[derive(Debug, PartialEq)]
enum Refusal {
    ReadOnly,
    Host,
    Origin,
    Token,
}

pub(crate) async fn admit(State(guard): State<Arc<Guard>>, mut request: Request, next: Next) -> Response {
    match guard.check(&request) {
        Ok(access) => {
            request.extensions_mut().insert(access);
            next.run(request).await
        }
        Err(Refusal::ReadOnly) => (StatusCode::FORBIDDEN, "This link can only look.\n").into_response(),
        Err(Refusal::Host) => (StatusCode::FORBIDDEN, "This host name needs `--allow-host`.\n").into_response(),
        Err(Refusal::Origin) => (StatusCode::FORBIDDEN, "Only the console's own page may call it.\n").into_response(),
        Err(Refusal::Token) => {
            let advice = "Open the address that `tapproof console` printed, with its token.\n";
            (StatusCode::UNAUTHORIZED, [(WWW_AUTHENTICATE, "Bearer")], advice).into_response()
        }
    }
}

impl Guard {
    pub(crate) fn new(token: &str, reader_token: &str, listening: IpAddr, hosts: Vec<String>) -> Self {
        let tokens = [(token, Access::Operator), (reader_token, Access::Reader)];
        Self { tokens: tokens.map(|(token, access)| (Digest::of(token.as_bytes()), access)), listening, hosts }
    }

    fn check(&self, request: &Request) -> Result<Access, Refusal> {
        let header = |name| request.headers().get(name).map(|value| value.to_str().unwrap_or_default());
        let host = header(HOST).filter(|host| self.is_own(host)).ok_or(Refusal::Host)?;
        let is_own_origin =
            |origin: &str| ["http://", "https://"].iter().any(|own| origin.strip_prefix(own) == Some(host));
        if !header(ORIGIN).is_none_or(is_own_origin) {
            return Err(Refusal::Origin);
        }
        // A page, a picture or a WebSocket cannot be asked for with a header. A link must never be enough to change anything.
        let query = request.uri().query().filter(|_| request.method() == Method::GET).unwrap_or_default();
        let in_query = query.split('&').find_map(|pair| pair.strip_prefix("token="));
        let offered = header(AUTHORIZATION).and_then(|value| value.strip_prefix("Bearer ")).or(in_query);
        let offered = Digest::of(offered.ok_or(Refusal::Token)?.as_bytes());
        match self.tokens.iter().find(|(own, _)| *own == offered).ok_or(Refusal::Token)? {
            (_, Access::Reader) if request.method() != Method::GET => Err(Refusal::ReadOnly),
            (_, access) => Ok(*access),
        }
    }

    /// Any other name may be one that a stranger's page has pointed at this machine. Any port will do, for tunnels.
    fn is_own(&self, host: &str) -> bool {
        let Ok(authority) = host.parse::<Authority>() else { return false };
        let name = authority.host();
        let is_listed =
            self.hosts.iter().map(String::as_str).chain(["localhost"]).any(|own| own.eq_ignore_ascii_case(name));
        let is_ours = |ip: IpAddr| ip.is_loopback() || ip == self.listening || self.listening.is_unspecified();
        is_listed || name.trim_matches(['[', ']']).parse().is_ok_and(is_ours)
    }
}
