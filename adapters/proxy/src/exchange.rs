//! One request: passing it on, doing to its response what its rule says, and recording what became of it.

use std::{io, sync::Arc, time::Duration};

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::{
    HeaderMap, Method, Request, Response, StatusCode, Version,
    body::Incoming,
    header::{self, HeaderName, HeaderValue},
    http::response::Parts,
};
use hyper_util::rt::TokioIo;
use serde_json::Value;
use tapproof_plan::{
    Intercept,
    traffic::{Address, Exchange, Fault, FaultKind, subset},
};
use tokio::time::{Instant, sleep};

use crate::{
    Recorded,
    body::{self, Body, header_text},
    change::{self, Outcome},
    lease::{Asked, Log, Rule},
    listener::Caller,
    preflight::Preflight,
    sender::Sender,
};

/// An exchange under way. However it ends, even by the device hanging up, it goes into the log.
struct Record {
    log: Arc<Log>,
    sender: Sender,
    exchange: Exchange,
    requested: Instant,
    body: Option<Bytes>,
}

/// An error breaks the connection, or on HTTP/2 the stream.
pub(crate) async fn serve(caller: Caller, request: Request<Incoming>) -> io::Result<Response<Body>> {
    let mut request = request.map(BodyExt::boxed_unsync);
    let (uri, method) = (request.uri().clone(), request.method().clone());
    let secure = uri.scheme_str() == Some("https");
    let (host, port) = (uri.host().unwrap_or_default(), uri.port_u16().unwrap_or(if secure { 443 } else { 80 }));
    let address = Address { secure, host, port, path: uri.path(), query: uri.query().unwrap_or_default() };
    let preflight = Preflight::of(&request);
    let asked = Asked { address: &address, method: method.as_str(), is_preflight: preflight.is_some() };
    // The request keeps these rules, whatever is set while it is under way.
    let rules = caller.port.rules.borrow().clone();
    let parts = rules.request_bodies(asked);
    let sent = if parts.is_empty() { None } else { sent_json(&caller, &mut request).await };
    let Some((rule, log)) = rules.find(asked, sent.as_ref()).cloned().zip(rules.log.clone()) else {
        let answered = forward(&caller, request).await;
        let of_stub = |own: &Preflight| rules.may_answer(Asked { method: &own.method, is_preflight: false, ..asked });
        let stand_in = preflight.filter(of_stub).and_then(|own| own.answer_in_place_of(answered.as_ref()));
        return Ok(match (stand_in, answered) {
            (Some(response), _) => response,
            (None, Ok(response)) => response.map(BodyExt::boxed_unsync),
            (None, Err(fault)) => caller.failure(&address, fault),
        });
    };
    let request_body = sent.map(|sent| subset::named_part(&sent, &parts));
    let (method, url, client) = (method.to_string(), address.url(), caller.address.to_string());
    let exchange = Exchange { method, url, client, request_body, step: rule.step, ..Exchange::default() };
    let mut record = Record { log, sender: caller.sender, exchange, requested: Instant::now(), body: None };
    let intercept = rule.effect.as_ref().map(|(intercept, _)| intercept);
    let delay_ms = intercept.and_then(|intercept| intercept.delay_ms).unwrap_or(0);
    if intercept.is_some_and(|intercept| intercept.drop) {
        hold(&caller, &record.log, delay_ms).await?;
        (record.exchange.dropped, record.exchange.delayed_ms) = (true, delay_ms);
        return Err(io::ErrorKind::ConnectionReset.into());
    }

    let origin = request.headers().get(header::ORIGIN).cloned();
    if request.method() == Method::GET {
        // "Not modified" has no body to change or record.
        request.headers_mut().remove(header::IF_NONE_MATCH);
        request.headers_mut().remove(header::IF_MODIFIED_SINCE);
    }
    let stands_in = intercept.is_some_and(Intercept::answers);
    let answered = if intercept.is_some_and(|intercept| intercept.withholds(&record.exchange.method)) {
        // An app that is answered while it is still sending sees a broken connection, and not the answer.
        while request.body_mut().frame().await.transpose().map_err(io::Error::other)?.is_some() {}
        record.exchange.not_forwarded = true;
        Ok(None)
    } else {
        match forward(&caller, request).await {
            Err(fault) if stands_in && fault.kind == FaultKind::ServerUnreachable => Ok(None),
            answered => answered.map(Some),
        }
    };
    let (mut head, sent) = match answered {
        Ok(Some(response)) => {
            record.exchange.server_status = Some(response.status().as_u16());
            let (head, body) = response.into_parts();
            (head, Some(body))
        }
        Ok(None) => (Response::new(()).into_parts().0, None),
        Err(fault) => {
            let response = body::failure(&fault);
            (record.exchange.status, record.exchange.fault) = (Some(response.status().as_u16()), Some(fault));
            return Ok(response);
        }
    };
    let (original, mut body) = match sent {
        Some(sent) if !caller.port.rules.borrow().is_of(&record.log) => {
            return Ok(Response::from_parts(head, sent.boxed_unsync()));
        }
        Some(sent) => read(&caller, &rule, &head, sent).await,
        None => (Ok(None), body::whole("")),
    };

    let most = caller.port.core.settings.response_bytes;
    let encodings = header_text(&head.headers, header::CONTENT_ENCODING);
    let could_be_json = looks_like_json(&header_text(&head.headers, header::CONTENT_TYPE));
    let charset = body::charset(&head.headers);
    let is_slow = matches!(&original, Ok(Some(bytes)) if !encodings.is_empty() || bytes.len() > QUICK_BYTES);
    let work = {
        let rule = Arc::clone(&rule);
        move || {
            let original = original.and_then(|b| b.map(|b| body::decode(b, &encodings, most)).transpose());
            let charset = charset.filter(|&own| matches!(&original, Ok(Some(bytes)) if body::is_in(bytes, own)));
            let in_utf8 = |bytes: Bytes| charset.map_or(bytes.clone(), |own| own.decode(&bytes).0.into_owned().into());
            let original = original.map(|bytes| bytes.map(in_utf8));
            // A download that a wide pattern happens to name was never going to be changed.
            (change::outcome(&rule, if could_be_json { original } else { original.or(Ok(None)) }, most), charset)
        }
    };
    let (Outcome { content, is_new, replaced, changes, unreadable }, charset) =
        if is_slow { tokio::task::spawn_blocking(work).await? } else { work() };

    if let Some(status) = intercept.and_then(|intercept| StatusCode::from_u16(intercept.status?).ok()) {
        head.status = status;
        head.extensions.clear();
    }
    let is_bodiless = matches!(head.status.as_u16(), 100..200 | 204 | 304) || record.exchange.method == "HEAD";
    if let Some(content) = content.as_ref().filter(|_| is_new && !is_bodiless) {
        let given = intercept.and_then(|intercept| intercept.body.as_ref());
        let content = match (charset, given) {
            (Some(charset), Some(Value::String(_))) => {
                charset.encode(&String::from_utf8_lossy(content)).0.into_owned().into()
            }
            (Some(charset), _) => body::json_in(content, charset),
            (None, _) => content.clone(),
        };
        describe(&mut head.headers, &content, given);
        body = body::whole(content);
    } else if is_bodiless && Some(head.status.as_u16()) != record.exchange.server_status {
        head.headers.remove(header::CONTENT_LENGTH);
        body = body::whole("");
    }
    if intercept.is_some() {
        keep_out_of_caches(&mut head.headers);
    }
    if let Some(origin) =
        origin.filter(|_| stands_in && !head.headers.contains_key(header::ACCESS_CONTROL_ALLOW_ORIGIN))
        && record.exchange.server_status.is_none_or(crate::preflight::is_absent)
    {
        // An endpoint that does not exist yet says nothing of who may read it.
        head.headers.insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin);
        head.headers.insert(header::ACCESS_CONTROL_ALLOW_CREDENTIALS, HeaderValue::from_static("true"));
    }

    // A change counts once the device is getting it. A mere delay counts as it begins, as the wait is the test.
    let waits_first = delay_ms > 0 && intercept.is_some_and(|intercept| !intercept.only_delays());
    if intercept.is_some() {
        hold(&caller, &record.log, if waits_first { delay_ms } else { 0 }).await?;
    }
    // The app follows a redirect, and reads nothing of its body.
    let is_followed =
        matches!(head.status.as_u16(), 301..=303 | 307 | 308) && head.headers.contains_key(header::LOCATION);
    let exchange = &mut record.exchange;
    (exchange.status, exchange.delayed_ms) = (Some(head.status.as_u16()), delay_ms);
    if !is_bodiless && !is_followed {
        (exchange.changes, exchange.replaced, record.body) = (changes, replaced, content);
    }
    exchange.fault = unreadable.map(|why| Fault {
        kind: FaultKind::BodyUnreadable,
        message: format!("the response went through as it was, because {why}"),
    });
    let log = Arc::clone(&record.log);
    drop(record);
    if delay_ms > 0 && !waits_first {
        // The response is the server's own, so the end of the task merely lets it go.
        hold(&caller, &log, delay_ms).await.ok();
    }
    Ok(Response::from_parts(head, body))
}

/// The request's JSON, if it has any within the limit. The request can be sent on as it was.
async fn sent_json(caller: &Caller, request: &mut Request<Body>) -> Option<Value> {
    if STREAMS.iter().any(|stream| header_text(request.headers(), header::CONTENT_TYPE).contains(stream)) {
        return None;
    }
    let body = std::mem::replace(request.body_mut(), body::whole(""));
    let (gathered, body) = body::gather(body, REQUEST_BYTES, caller.port.core.settings.server_timeout).await;
    *request.body_mut() = body;
    let bytes =
        body::decode(gathered.ok()?, &header_text(request.headers(), header::CONTENT_ENCODING), REQUEST_BYTES).ok()?;
    let charset = body::charset(request.headers()).filter(|&own| body::is_in(&bytes, own));
    serde_json::from_str(&charset.unwrap_or(encoding_rs::UTF_8).decode(&bytes).0).ok()
}

/// Waits, and fails once the rule's task is over: nothing that it forged may reach the app during the next one.
async fn hold(caller: &Caller, log: &Arc<Log>, delay_ms: u64) -> io::Result<()> {
    let mut rules = caller.port.rules.subscribe();
    let delay = async {
        if delay_ms > 0 {
            sleep(Duration::from_millis(delay_ms)).await;
        }
    };
    tokio::select! {
        biased;
        _ = rules.wait_for(|rules| !rules.is_of(log)) => Err(io::ErrorKind::ConnectionReset.into()),
        () = delay => Ok(()),
    }
}

/// Sends the request to its server as the device made it, and joins the two if they switch protocols.
async fn forward(caller: &Caller, mut request: Request<Body>) -> Result<Response<Incoming>, Fault> {
    let upgrade = request.headers().contains_key(header::UPGRADE).then(|| hyper::upgrade::on(&mut request));
    *request.version_mut() = Version::HTTP_11;
    let headers = request.headers_mut();
    strip_hop(headers, upgrade.is_some());
    // The client writes it anew from the URL, in the form that the server's protocol wants.
    headers.remove(header::HOST);
    // HTTP/2 may split cookies over several headers, and HTTP/1.1 may not.
    if headers.get_all(header::COOKIE).iter().nth(1).is_some() {
        let cookies: Vec<&[u8]> = headers.get_all(header::COOKIE).iter().map(HeaderValue::as_bytes).collect();
        if let Ok(joined) = HeaderValue::from_bytes(&cookies.join(&b"; "[..])) {
            headers.insert(header::COOKIE, joined);
        }
    }
    let mut response = caller.port.core.upstream.send(request).await?;
    let upgrade = upgrade.filter(|_| response.status() == StatusCode::SWITCHING_PROTOCOLS);
    strip_hop(response.headers_mut(), upgrade.is_some());
    *response.version_mut() = Version::HTTP_11;
    if let Some(device) = upgrade {
        let (server, counted) = (hyper::upgrade::on(&mut response), caller.clone());
        caller.port.spawn(async move {
            let (_counted, Ok((device, server))) = (counted, tokio::try_join!(device, server)) else { return };
            let _ = tokio::io::copy_bidirectional(&mut TokioIo::new(device), &mut TokioIo::new(server)).await;
        });
    }
    Ok(response)
}

/// The server's body, if it could be JSON; and in any case that body to pass on.
async fn read(caller: &Caller, rule: &Rule, head: &Parts, body: Incoming) -> (Result<Option<Bytes>, String>, Body) {
    let (kind, settings) = (header_text(&head.headers, header::CONTENT_TYPE), &caller.port.core.settings);
    let edits = rule.effect.as_ref().is_some_and(|(own, _)| !own.changes.is_empty() || own.body.is_some());
    let is_stream = head.status.is_informational() || STREAMS.iter().any(|stream| kind.contains(stream));
    if is_stream || !(edits || looks_like_json(&kind)) {
        return (Ok(None), body.boxed_unsync());
    }
    let timeout = if edits { settings.server_timeout } else { WATCHING };
    let (gathered, body) = body::gather(body.boxed_unsync(), settings.response_bytes, timeout).await;
    (gathered.map(Some), body)
}

fn looks_like_json(content_type: &str) -> bool {
    content_type.contains("json") || content_type.starts_with("text/plain") || content_type.is_empty()
}

/// Makes the headers fit a new body, which is sent uncompressed.
fn describe(headers: &mut HeaderMap, content: &Bytes, given: Option<&Value>) {
    for stale in ["content-encoding", "content-md5", "content-digest", "repr-digest", "digest", "trailer"] {
        headers.remove(stale);
    }
    headers.insert(header::CONTENT_LENGTH, content.len().into());
    let kind = header_text(headers, header::CONTENT_TYPE);
    match given {
        Some(Value::String(_)) if !kind.is_empty() => {}
        Some(_) if !kind.contains("json") => {
            headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
        }
        _ => {}
    }
}

/// A changed response must not outlive its task in the app's cache.
fn keep_out_of_caches(headers: &mut HeaderMap) {
    for validator in [header::ETAG, header::LAST_MODIFIED, header::EXPIRES] {
        headers.remove(validator);
    }
    headers.insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
}

/// Removes what concerns only one connection (RFC 9110, 7.6.1).
fn strip_hop(headers: &mut HeaderMap, upgrades: bool) {
    let is_hop = |name: &&HeaderName| match name.as_str() {
        "connection" | "upgrade" => !upgrades,
        "keep-alive" | "proxy-connection" | "proxy-authorization" | "transfer-encoding" => true,
        // It would lead the app to HTTP/3, which goes round the proxy.
        "alt-svc" => true,
        _ => false,
    };
    for name in headers.keys().filter(is_hop).cloned().collect::<Vec<_>>() {
        headers.remove(name);
    }
}

impl Drop for Record {
    fn drop(&mut self) {
        let mut exchange = std::mem::take(&mut self.exchange);
        if exchange.status.is_none() && !exchange.dropped {
            let message = "the device stopped waiting for a response".to_owned();
            exchange.fault = Some(Fault { kind: FaultKind::Abandoned, message });
        }
        self.log.add(Recorded { exchange, requested: self.requested, body: self.body.take() }, self.sender);
    }
}

/// Content types that are read as they come, and so are never held back.
const STREAMS: &[&str] =
    &["event-stream", "ndjson", "jsonl", "json-seq", "stream+json", "grpc", "multipart/", "audio/", "video/"];
/// How long a body that is only recorded may be held back. After that it flows on, unrecorded.
const WATCHING: Duration = Duration::from_secs(2);
/// A larger body is worked on away from the threads that serve connections.
const QUICK_BYTES: usize = 64 << 10;
/// The largest request that a `request_body` can match.
const REQUEST_BYTES: usize = 1 << 20;
