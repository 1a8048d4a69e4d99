//! A device's API traffic as evidence: what each request was, and what was done to its response. The proxy makes
//! these records, the node [redacts](redact) them, and the judge reads them. Nothing here speaks HTTP.

mod field;
pub mod json;
mod page;
mod pattern;
pub mod query;
pub mod redact;
pub mod subset;
#[cfg(test)]
mod tests;

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tapproof_types::{
    defaults::is_default,
    ids::{Blob, DeviceId},
    words,
};

pub use self::{
    field::{FieldPath, Found, Part, spell},
    page::PagePattern,
    pattern::{Address, UrlPattern},
};
use crate::{ChangeAction, even_null};

/// One request that a step or criterion named, and what the device got for it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Exchange {
    /// [`TUNNEL`] for a connection that broke down before any request that the plan names could be read.
    pub method: String,
    /// In full, with the query values hidden that the plan does not spell out. [`Address::parse`] takes it apart.
    pub url: String,
    /// The fields of the JSON that it sent which a `request_body` of the plan names, redacted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request_body: Option<Value>,
    /// The `intercept` or `watch_traffic` step that was in force when it was sent; none if only a criterion names it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step: Option<usize>,
    /// Filled in by the judge, in a result.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub device_id: Option<DeviceId>,
    /// The address that it came from.
    pub client: String,
    /// On the node's clock.
    pub requested_ms: u64,
    /// What the device got; none if it got no response.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<u16>,
    /// What the server answered; none if it did not.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub server_status: Option<u16>,
    /// The proxy answered a write by itself, and the server never got it.
    #[serde(skip_serializing_if = "is_default")]
    pub not_forwarded: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub changes: Vec<FieldChange>,
    /// The step's `body` took the place of a different one.
    #[serde(skip_serializing_if = "is_default")]
    pub replaced: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub delayed_ms: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub dropped: bool,
    /// The JSON that the device got, redacted: evidence of the kind `response`, whose id is the digest's short form.
    /// A large one is a [marker](redact::bounded).
    #[serde(skip_serializing_if = "Option::is_none")]
    pub body: Option<Blob>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fault: Option<Fault>,
}

/// What one of a step's changes did at one place in the body.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FieldChange {
    /// Which of the step's changes, from 0.
    pub change: usize,
    /// The place, as [`spell`] writes it; or the path as it was given, if it led nowhere.
    pub path: String,
    pub action: ChangeAction,
    pub applied: bool,
    /// None where there was no such field.
    #[serde(default, deserialize_with = "even_null", skip_serializing_if = "Option::is_none")]
    pub before: Option<Value>,
    #[serde(default, deserialize_with = "even_null", skip_serializing_if = "Option::is_none")]
    pub after: Option<Value>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<Reason>,
    /// The places that an ambiguous path could mean.
    #[serde(default, skip_serializing_if = "is_default")]
    pub candidates: Vec<String>,
    /// How many further places this change altered, which are not listed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub more: usize,
}

words! {
    Reason {
        PathNotFound = "path_not_found",
        /// It was applied, deeper in the body than the path says.
        ResolvedByUniqueSuffix = "resolved_by_unique_suffix",
        AmbiguousSuffix = "ambiguous_suffix",
        /// The field already was what the change would make it.
        Unchanged = "unchanged",
        MergeRequiresObjects = "merge_requires_objects",
        NonJsonResponse = "non_json_response",
        /// The body would have grown to over one and a half times `proxy.response_bytes`.
        TooLarge = "too_large",
        /// The path leads under more than 127 lists and objects.
        TooDeep = "too_deep",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fault {
    pub kind: FaultKind,
    /// What happened, and what to try.
    pub message: String,
}

words! {
    FaultKind {
        /// The device does not trust the node's certificate authority.
        CaDistrusted = "ca_distrusted",
        /// The app accepts only its server's own certificate.
        CertificatePinned = "certificate_pinned",
        ServerCertificate = "server_certificate",
        ServerUnreachable = "server_unreachable",
        /// The node's owner does not lend this private address.
        OriginDenied = "origin_denied",
        /// The body was too large to change, or in an unknown encoding, and went through as it was.
        BodyUnreadable = "body_unreadable",
        /// The device stopped waiting before it had the response.
        Abandoned = "abandoned",
    }
}

/// The method of an exchange that stands for a whole connection.
pub const TUNNEL: &str = "CONNECT";

impl Exchange {
    /// The device got something other than the server's answer, or got it later. An answer that the proxy gave
    /// without the server is never the server's.
    pub fn is_changed(&self) -> bool {
        let other_status = self.status != self.server_status && self.fault.is_none();
        let other_body = self.replaced || self.changes.iter().any(|change| change.applied);
        self.dropped || self.delayed_ms > 0 || (self.status.is_some() && (other_status || other_body))
    }

    pub fn fits(&self, url: &UrlPattern, method: Option<&str>) -> bool {
        self.method != TUNNEL
            && method.is_none_or(|method| method == self.method)
            && Address::parse(&self.url).is_some_and(|address| url.matches(&address))
    }
}

/// `GET https://shop.test/api/cart: 200, $.total null`
impl fmt::Display for Exchange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 3;
        let status = match (self.status, self.server_status) {
            _ if self.dropped => "dropped".to_owned(),
            (Some(got), _) if self.not_forwarded => format!("{got} without asking the server"),
            (Some(got), Some(sent)) if got != sent => format!("{got} in place of {sent}"),
            (Some(got), _) => got.to_string(),
            (None, _) => "no response".to_owned(),
        };
        let unlisted = self.changes.len().saturating_sub(SHOWN) + self.changes.iter().map(|c| c.more).sum::<usize>();
        let parts = std::iter::once(status)
            .chain(self.replaced.then(|| "another body".to_owned()))
            .chain(self.changes.iter().take(SHOWN).map(FieldChange::to_string))
            .chain((unlisted > 0).then(|| format!("{unlisted} more")))
            .chain((self.delayed_ms > 0).then(|| format!("{} ms late", self.delayed_ms)))
            .chain(self.fault.as_ref().map(Fault::to_string));
        write!(f, "{} {}: {}", self.method, self.url, parts.collect::<Vec<_>>().join(", "))
    }
}

impl fmt::Display for FieldChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.path, self.action)?;
        match self.reason.filter(|_| !self.applied) {
            Some(reason) if self.candidates.is_empty() => write!(f, " not applied ({reason})"),
            Some(reason) => write!(f, " not applied ({reason}: {})", self.candidates.join(", ")),
            None => Ok(()),
        }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.kind, self.message)
    }
}
