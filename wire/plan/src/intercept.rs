//! What an `intercept` step does to the responses that it names.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use tapproof_types::{defaults::is_default, words};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Intercept {
    /// A [pattern](crate::traffic::UrlPattern).
    pub url: String,
    /// The method, in capitals. `None` matches any method.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub method: Option<String>,
    /// Only requests whose JSON has this [part](crate::traffic::subset).
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request_body: Option<Value>,
    /// Made in order, on `body` if there is one, else on the server's JSON.
    #[serde(skip_serializing_if = "is_default")]
    pub changes: Vec<Change>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<u16>,
    /// Text is sent as it is, and anything else as JSON.
    #[serde(deserialize_with = "even_null", skip_serializing_if = "Option::is_none")]
    pub body: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delay_ms: Option<u64>,
    /// Break the connection. The request does not reach the server.
    #[serde(skip_serializing_if = "is_default")]
    pub drop: bool,
    /// Send a write to the server even though `status` or `body` replaces its answer.
    #[serde(skip_serializing_if = "is_default")]
    pub forward: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Change {
    /// A [field path](crate::traffic::FieldPath).
    pub path: String,
    pub action: ChangeAction,
    #[serde(default, deserialize_with = "even_null", skip_serializing_if = "Option::is_none")]
    pub value: Option<Value>,
}

words! {
    ChangeAction {
        /// Deletes the key or item.
        Missing = "missing",
        Empty = "empty",
        EmptyArray = "empty_array",
        EmptyObject = "empty_object",
        /// `value` may give its length.
        LongText = "long_text",
        Emoji = "emoji",
        SpecialChar = "special_char",
        ImageUnreachable = "image_unreachable",
        Null = "null",
        /// Text becomes a number, and anything else text.
        WrongType = "wrong_type",
        HugeNumber = "huge_number",
        /// Replaces a field that is there, so that a mistyped path is not applied.
        Set = "set",
        /// Replaces the field, or creates it and the objects above it.
        Upsert = "upsert",
        /// Merges `value` in, at every depth, creating the field if need be.
        Merge = "merge",
        /// The same, but whatever is there already stays.
        MergeMissing = "merge_missing",
    }
}

impl Intercept {
    /// Whether the intercept has an answer of its own to give.
    pub fn answers(&self) -> bool {
        self.status.is_some() || self.body.is_some()
    }

    /// Whether a request with this method is kept from its server: a payment that is made to fail must not be made.
    pub fn withholds(&self, method: &str) -> bool {
        self.answers() && !self.forward && !matches!(method, "GET" | "HEAD" | "OPTIONS")
    }

    /// Whether the intercept only delays the response.
    pub fn only_delays(&self) -> bool {
        self.changes.is_empty() && !self.answers() && !self.drop
    }
}

impl Change {
    /// The most characters that `long_text` makes.
    pub const LONGEST_TEXT: u64 = 1_000_000;

    pub fn new(path: impl Into<String>, action: ChangeAction) -> Self {
        Self { path: path.into(), action, value: None }
    }
}

impl ChangeAction {
    /// Whether this action writes the change's `value`, and so needs one.
    pub fn writes_value(self) -> bool {
        self == Self::Set || self.creates()
    }

    /// Whether this action creates the field if it is missing.
    pub fn creates(self) -> bool {
        matches!(self, Self::Upsert | Self::Merge | Self::MergeMissing)
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.path, self.action)
    }
}

/// `GET /api/cart (total null, status 500)`
impl fmt::Display for Intercept {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = (self.changes.iter().map(Change::to_string))
            .chain(self.status.map(|status| format!("status {status}")))
            .chain(self.body.as_ref().map(|_| "another body".to_owned()))
            .chain(self.delay_ms.map(|ms| format!("{ms} ms late")))
            .chain(self.drop.then(|| "dropped".to_owned()))
            .chain(self.forward.then(|| "forwarded".to_owned()));
        let sending = sending(self.request_body.as_ref());
        write!(f, "{}{sending} ({})", requests(&self.url, self.method.as_deref()), parts.collect::<Vec<_>>().join(", "))
    }
}

/// A pattern with its method, for people.
pub(crate) fn requests(url: &str, method: Option<&str>) -> String {
    method.map_or_else(|| url.to_owned(), |method| format!("{method} {url}"))
}

pub(crate) fn sending(request_body: Option<&Value>) -> String {
    request_body
        .map(|body| format!(" with {}", tapproof_screen::text::shorten(&body.to_string(), 200)))
        .unwrap_or_default()
}

/// A `null` that was written is a value, not the lack of one.
pub(crate) fn even_null<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(deserializer).map(Some)
}
