//! Bodies: gathering one within limits, undoing its compression and charset, and making new ones.

use std::{
    io::{self, Read},
    time::Duration,
};

use bytes::Bytes;
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use futures_util::{StreamExt, stream};
use http_body_util::{BodyExt, BodyStream, Full, StreamBody, combinators::UnsyncBoxBody};
use hyper::{
    HeaderMap, Response, StatusCode,
    body::{Body as _, Frame},
    header::{self, HeaderValue},
};
use tapproof_driver::origins::DENIAL_HEADER;
use tapproof_plan::traffic::{Fault, FaultKind};
use tokio::time::{Instant, timeout_at};

pub(crate) type Body = UnsyncBoxBody<Bytes, hyper::Error>;

pub(crate) fn whole(bytes: impl Into<Bytes>) -> Body {
    Full::new(bytes.into()).map_err(|never| match never {}).boxed_unsync()
}

/// The proxy's own answer.
pub(crate) fn plain(status: StatusCode, text: impl Into<Bytes>) -> Response<Body> {
    let mut response = Response::new(whole(text));
    *response.status_mut() = status;
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static("text/plain; charset=utf-8"));
    response.headers_mut().insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response
}

pub(crate) fn failure(fault: &Fault) -> Response<Body> {
    let mut response = plain(StatusCode::BAD_GATEWAY, format!("tapproof proxy: {fault}"));
    if fault.kind == FaultKind::OriginDenied {
        *response.status_mut() = StatusCode::FORBIDDEN;
        response.headers_mut().insert(DENIAL_HEADER.0, HeaderValue::from_static(DENIAL_HEADER.1));
    }
    response
}

/// Reads a body to its end. Whether or not that works, the second value gives the same body again.
pub(crate) async fn gather(mut body: Body, most: usize, timeout: Duration) -> (Result<Bytes, String>, Body) {
    let (mut bytes, deadline) = (Vec::new(), Instant::now() + timeout);
    let (outcome, next) = loop {
        if bytes.len() as u64 + body.size_hint().lower() > most as u64 {
            break (Err(too_large(most)), None);
        }
        match timeout_at(deadline, body.frame()).await {
            Err(_) => break (Err(format!("it was still coming after {timeout:?}")), None),
            Ok(Some(Err(error))) => break (Err(format!("it broke off: {error}")), Some(Err(error))),
            Ok(Some(Ok(frame))) => match frame.into_data() {
                Ok(data) => bytes.extend_from_slice(&data),
                Err(trailers) => break (Ok(()), Some(Ok(trailers))),
            },
            Ok(None) => {
                bytes.shrink_to_fit();
                let bytes = Bytes::from(bytes);
                return (Ok(bytes.clone()), whole(bytes));
            }
        }
    };
    let bytes = Bytes::from(bytes);
    let read = stream::iter([Ok(Frame::data(bytes.clone()))].into_iter().chain(next));
    (outcome.map(|()| bytes), StreamBody::new(read.chain(BodyStream::new(body))).boxed_unsync())
}

/// The body without its `Content-Encoding`, if that is at most `most` bytes.
pub(crate) fn decode(mut bytes: Bytes, encodings: &str, most: usize) -> Result<Bytes, String> {
    for encoding in encodings.rsplit(',').map(str::trim).filter(|name| !["", "identity"].contains(name)) {
        let (mut decoded, mut rest) = (Vec::new(), &bytes[..]);
        let mut read = |decoder: &mut dyn Read| {
            let room = (most as u64 + 1).saturating_sub(decoded.len() as u64);
            decoder.take(room).read_to_end(&mut decoded).map(|_| decoded.len())
        };
        let outcome = match (encoding, rest) {
            (_, []) => Ok(0),
            ("gzip" | "x-gzip", _) => read(&mut flate2::read::MultiGzDecoder::new(rest)),
            // Servers send both with this name: a zlib stream, and the bare data.
            ("deflate", [first, ..]) if first & 0x0f == 8 => read(&mut flate2::read::ZlibDecoder::new(rest)),
            ("deflate", _) => read(&mut flate2::read::DeflateDecoder::new(rest)),
            ("br", _) => read(&mut brotli::Decompressor::new(rest, 4096)),
            ("zstd", _) => loop {
                let frame = ruzstd::decoding::StreamingDecoder::new_with_max_window_size(&mut rest, ZSTD_WINDOW);
                match frame.map_err(io::Error::other).and_then(|mut frame| read(&mut frame)) {
                    Ok(length) if length <= most && !rest.is_empty() => {}
                    outcome => break outcome,
                }
            },
            _ => return Err(format!("its encoding, {encoding}, is unknown")),
        };
        if outcome.map_err(|error| format!("it is not sound {encoding}: {error}"))? > most {
            return Err(too_large(most));
        }
        decoded.shrink_to_fit();
        bytes = decoded.into();
    }
    Ok(bytes)
}

/// The charset that a `Content-Type` declares, unless that is UTF-8.
pub(crate) fn charset(headers: &HeaderMap) -> Option<&'static Encoding> {
    let kind = header_text(headers, header::CONTENT_TYPE);
    let label = kind.split(';').find_map(|part| part.trim().strip_prefix("charset="))?;
    Encoding::for_label(label.trim_matches('"').as_bytes()).filter(|&declared| declared != UTF_8)
}

/// Servers declare a charset by default and then send UTF-8, so only what is not that is taken to be in `charset`.
pub(crate) fn is_in(bytes: &[u8], charset: &'static Encoding) -> bool {
    !charset.is_ascii_compatible() || bytes.is_ascii() || str::from_utf8(bytes).is_err()
}

/// JSON in a charset. What is not ASCII is escaped, which means the same in all of them.
pub(crate) fn json_in(json: &[u8], charset: &'static Encoding) -> Bytes {
    let escape = |unit: u16| if unit < 0x80 { char::from(unit as u8).to_string() } else { format!("\\u{unit:04x}") };
    let ascii: String = String::from_utf8_lossy(json).encode_utf16().map(escape).collect();
    match charset {
        _ if charset == UTF_16LE => ascii.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        _ if charset == UTF_16BE => ascii.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        _ => ascii.into(),
    }
}

/// All of a header's values as one, in small letters.
pub(crate) fn header_text(headers: &HeaderMap, name: header::HeaderName) -> String {
    let values = headers.get_all(name).iter().filter_map(|value| value.to_str().ok());
    values.collect::<Vec<_>>().join(",").to_ascii_lowercase()
}

fn too_large(most: usize) -> String {
    format!("it is over the limit of {most} bytes (proxy.response_bytes)")
}

/// The most that HTTP allows (RFC 9659).
const ZSTD_WINDOW: u64 = 8 << 20;
