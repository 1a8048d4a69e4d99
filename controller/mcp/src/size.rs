//! How much a request holds, found before any of it is parsed. Parsed, a value of two bytes takes hundreds, so a limit
//! on bytes alone does not bound memory.

use rmcp::{
    ErrorData,
    model::{RequestId, ServerJsonRpcMessage},
};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Map, Value};
use tapproof_types::error::Error;

use crate::{call::bad_argument, server::McpSettings};

/// The size of JSON text that is read in pieces. The text need not be well formed.
#[derive(Default)]
pub(crate) struct Size {
    bytes: usize,
    /// Keys and values.
    values: usize,
    depth: usize,
    deepest: usize,
    is_in_text: bool,
    is_escaped: bool,
    /// The start of the text without what is inside its inner lists and objects, which leaves a message's `id`.
    outline: Vec<u8>,
}

#[derive(Deserialize)]
struct Outline {
    id: Option<RequestId>,
    method: Option<IgnoredAny>,
}

/// What becomes of a message that is over a limit.
pub(crate) enum Refusal {
    /// The client is told.
    Reply(ServerJsonRpcMessage),
    /// It was the client's answer to a question, and this error takes its place.
    InPlace(ServerJsonRpcMessage),
    /// It was a notification, which gets no reply.
    Silence,
}

impl Size {
    pub(crate) fn of(text: &[u8]) -> Self {
        let mut size = Self::default();
        size.read(text);
        size
    }

    /// The size of what has been parsed already. Its texts are not counted, since one may be about to be read as JSON.
    pub(crate) fn of_values(keys: &Map<String, Value>) -> Self {
        fn count(value: &Value) -> usize {
            match value {
                Value::Array(items) => 1 + items.iter().map(count).sum::<usize>(),
                Value::Object(keys) => 1 + Size::of_values(keys).values,
                Value::Null | Value::Bool(_) | Value::Number(_) | Value::String(_) => 1,
            }
        }
        Self { values: keys.len() + keys.values().map(count).sum::<usize>(), ..Self::default() }
    }

    pub(crate) fn read(&mut self, mut piece: &[u8]) {
        self.bytes += piece.len();
        while let [byte, rest @ ..] = piece {
            let before = self.depth;
            match (self.is_in_text, *byte) {
                (true, _) if self.is_escaped => self.is_escaped = false,
                (true, b'\\') => self.is_escaped = true,
                (_, b'"') => self.is_in_text = !self.is_in_text,
                (false, b'[' | b'{') => {
                    (self.values, self.depth) = (self.values + 1, self.depth + 1);
                    self.deepest = self.deepest.max(self.depth);
                }
                (false, b']' | b'}') => self.depth = self.depth.saturating_sub(1),
                (false, b',' | b':') => self.values += 1,
                _ => {}
            }
            if (before <= 1 || self.depth <= 1) && self.outline.len() < LONGEST_OUTLINE {
                self.outline.push(*byte);
            }
            piece = rest;
        }
    }

    /// Counts more text, which stands `depth` lists or objects deep in this one.
    pub(crate) fn add(&mut self, inner: &Self, depth: usize) {
        (self.bytes, self.values) = (self.bytes + inner.bytes, self.values + inner.values);
        self.deepest = self.deepest.max(depth + inner.deepest);
    }

    pub(crate) fn of_all<'a>(values: impl IntoIterator<Item = &'a Value>) -> Self {
        let mut size = Self::default();
        values.into_iter().for_each(|value| size.add(&Self::of(value.to_string().as_bytes()), 0));
        size
    }

    /// Refuses arguments of this size that are copied for each of so many `things`, if the copies are more than a
    /// request may hold.
    pub(crate) fn check_copies(self, copies: usize, things: &str, settings: &McpSettings) -> Result<(), Error> {
        let all = Self { bytes: self.bytes.saturating_mul(copies), values: self.values.saturating_mul(copies), ..self };
        all.excess(settings).map_or(Ok(()), |excess| {
            Err(bad_argument(format!("counted once for each of its {copies} {things}, the request {excess}")))
        })
    }

    /// The limit that it is over, to follow "the request".
    pub(crate) fn excess(&self, settings: &McpSettings) -> Option<String> {
        let (bytes, values) = (settings.max_request_bytes, settings.max_request_values);
        if self.bytes > bytes {
            Some(format!("is over the limit of {bytes} bytes (mcp.max_request_bytes)"))
        } else if self.deepest > DEEPEST {
            Some(format!("is nested deeper than the limit of {DEEPEST}"))
        } else if self.values > values {
            Some(format!("is over the limit of {values} keys and values (mcp.max_request_values)"))
        } else {
            None
        }
    }

    pub(crate) fn refusal(&self, excess: &str) -> Refusal {
        let error =
            |id| ServerJsonRpcMessage::error(ErrorData::invalid_request(format!("the request {excess}"), None), id);
        let outline = self.outline.strip_prefix(BOM).unwrap_or(&self.outline);
        match serde_json::from_slice(outline) {
            Ok(Outline { id: Some(id), method: Some(_) }) => Refusal::Reply(error(Some(id))),
            Ok(Outline { id: Some(id), method: None }) => Refusal::InPlace(error(Some(id))),
            Ok(Outline { id: None, method: Some(_) }) => Refusal::Silence,
            Ok(Outline { id: None, method: None }) | Err(_) => Refusal::Reply(error(None)),
        }
    }
}

/// Below the parser's own limit, whose error would not say which request it was.
const DEEPEST: usize = 100;
const LONGEST_OUTLINE: usize = 8 << 10;
const BOM: &[u8] = "\u{feff}".as_bytes();
