//! Hides credentials and personal data in what a run takes from cases, screens and reviewers. The nodes redact what they
//! record themselves.

use serde_json::Value;
use tapproof_plan::traffic::redact::Redactor;
use tapproof_screen::mask::Masker;

use crate::case::Request;

/// Text without what looks like a credential or a way to reach someone.
pub(crate) fn redacted(text: &str) -> String {
    redacted_json(text.into()).as_str().unwrap_or_default().to_owned()
}

impl Request {
    pub(crate) fn redacted(&self) -> Self {
        Self { path: self.path.as_deref().map(redacted), ..self.clone() }
    }
}

pub(crate) fn redacted_json(mut value: Value) -> Value {
    Redactor { masker: &Masker::default(), keys: &[], request_bodies: &[], patterns: &[] }.body(&mut value);
    value
}
