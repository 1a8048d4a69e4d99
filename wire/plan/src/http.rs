//! What an `http` step asks for, and what is kept of the answer. The controller makes the request.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tapproof_types::defaults::is_default;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Http {
    pub url: String,
    /// The method, in capitals.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub method: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub headers: BTreeMap<String, String>,
    /// Text is sent as it is, and anything else as JSON.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub body: Option<Value>,
    /// The only one that does not fail the step.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<u16>,
    /// The variable that takes the answer.
    #[serde(rename = "as", skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
}

/// An answer with its secrets removed. Its headers and body are kept only if the step names it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct HttpAnswer {
    pub status: u16,
    /// The headers, by their names in lower case.
    #[serde(skip_serializing_if = "is_default")]
    pub headers: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "is_default")]
    pub body: String,
}

impl Http {
    pub fn method(&self) -> &str {
        self.method.as_deref().unwrap_or(if self.body.is_some() { "POST" } else { "GET" })
    }

    pub fn is_write(&self) -> bool {
        tapproof_screen::is_write(self.method())
    }

    /// An error is for the plan to check if it keeps the answer, and otherwise fails the step.
    pub fn accepts(&self, status: u16) -> bool {
        self.status.map_or(status < 400 || self.name.is_some(), |wanted| wanted == status)
    }
}

impl HttpAnswer {
    /// The answer as expressions see it.
    pub(crate) fn to_value(&self) -> Value {
        let Self { status, headers, body } = self;
        let json: Value = serde_json::from_str(body).unwrap_or_default();
        json!({"status": status, "ok": (200..300).contains(status), "headers": headers, "body": body, "json": json})
    }
}
