//! A browser asks another origin for leave before most writes. A stub for an API that is not there must give that too.

use hyper::{
    HeaderMap, Method, Request, Response, StatusCode,
    body::Incoming,
    header::{self, HeaderValue},
};
use tapproof_plan::traffic::{Fault, FaultKind};

use crate::body::{self, Body};

pub(crate) struct Preflight {
    /// That of the request to come.
    pub method: String,
    leave: HeaderMap,
}

impl Preflight {
    pub(crate) fn of(request: &Request<Body>) -> Option<Self> {
        let headers = request.headers();
        let method =
            headers.get(header::ACCESS_CONTROL_REQUEST_METHOD).filter(|_| request.method() == Method::OPTIONS)?;
        let echoes = [
            (header::ORIGIN, header::ACCESS_CONTROL_ALLOW_ORIGIN),
            (header::ACCESS_CONTROL_REQUEST_METHOD, header::ACCESS_CONTROL_ALLOW_METHODS),
            (header::ACCESS_CONTROL_REQUEST_HEADERS, header::ACCESS_CONTROL_ALLOW_HEADERS),
        ];
        let mut leave: HeaderMap =
            echoes.into_iter().filter_map(|(asked, given)| Some((given, headers.get(asked)?.clone()))).collect();
        leave.insert(header::ACCESS_CONTROL_ALLOW_CREDENTIALS, HeaderValue::from_static("true"));
        // The leave must not outlive its task in the browser's cache.
        leave.insert(header::ACCESS_CONTROL_MAX_AGE, HeaderValue::from_static("0"));
        Some(Self { method: method.to_str().ok()?.to_owned(), leave })
    }

    /// `None` if the server is there to say who may call it.
    pub(crate) fn answer_in_place_of(self, answered: Result<&Response<Incoming>, &Fault>) -> Option<Response<Body>> {
        let is_down = answered
            .map_or_else(|fault| fault.kind == FaultKind::ServerUnreachable, |own| is_absent(own.status().as_u16()));
        let mut response = is_down.then(|| Response::new(body::whole("")))?;
        (*response.status_mut(), *response.headers_mut()) = (StatusCode::NO_CONTENT, self.leave);
        Some(response)
    }
}

/// The endpoint does not exist yet, or a gateway stands in front of a server that is down.
pub(crate) fn is_absent(status: u16) -> bool {
    matches!(status, 404 | 502..=504)
}
