//! What must be so for a task to be verified.

use std::{collections::BTreeMap, fmt};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tapproof_screen::{query::Query, selector::Selector, text::quote};
use tapproof_types::{
    defaults::{is_default, is_true, yes},
    ids::{AppId, Digest},
};

use super::{
    Count, PlanFile,
    intercept::{requests, sending},
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Criterion {
    #[serde(flatten)]
    pub check: Check,
    /// The device to check. It is set only on a plan's `success_criteria`. A checkpoint's criteria are on its step's
    /// device.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub device: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case", deny_unknown_fields)]
pub enum Check {
    TextPresent {
        text: String,
        #[serde(default, skip_serializing_if = "is_default")]
        exact: bool,
        /// Scroll to it if it is out of view.
        #[serde(default, skip_serializing_if = "is_default")]
        scroll: bool,
    },
    TextAbsent {
        text: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        within: Option<Box<Selector>>,
        /// See [`CheckTraits::scroll`](super::CheckTraits::scroll).
        #[serde(default, skip_serializing_if = "Option::is_none")]
        scroll: Option<bool>,
    },
    TextSeen {
        text: String,
    },
    ElementPresent {
        selector: Selector,
        #[serde(default, skip_serializing_if = "is_default")]
        scroll: bool,
    },
    ElementAbsent {
        selector: Selector,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        scroll: Option<bool>,
    },
    ElementEnabled {
        selector: Selector,
        #[serde(default = "yes", skip_serializing_if = "is_true")]
        enabled: bool,
        #[serde(default, skip_serializing_if = "is_default")]
        scroll: bool,
    },
    ElementValueEquals {
        selector: Selector,
        value: String,
        #[serde(default, skip_serializing_if = "is_default")]
        scroll: bool,
    },
    ElementCount {
        selector: Selector,
        count: Count,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        scroll: Option<bool>,
    },
    AppForeground {
        app_id: AppId,
    },
    UrlMatches {
        /// A [pattern](crate::traffic::PagePattern).
        url: String,
    },
    ClipboardEquals {
        text: String,
    },
    FileDownloaded {
        /// `*` stands for anything.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        name: Option<String>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        bytes: Option<u64>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        min_bytes: Option<u64>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        contains: Option<String>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        sha256: Option<Digest>,
    },
    ScreenshotMatches(Baseline),
    ScreenChanged {},
    RequestSeen {
        /// A [pattern](crate::traffic::UrlPattern).
        url: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        method: Option<String>,
        /// What the device got.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        status: Option<u16>,
        /// [Part](crate::traffic::subset) of the JSON that it sent.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        request_body: Option<Value>,
    },
    ResponseChanged {
        url: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        method: Option<String>,
    },
    Assert {
        /// JavaScript, which is run once, as the wait for its criteria begins.
        expression: String,
    },
    AnyOf {
        criteria: Vec<Criterion>,
    },
    /// A flow's `visible` or `notVisible`.
    Visible {
        query: Box<Query>,
        is_visible: bool,
    },
}

/// What the screen, or one element of it, must look like.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Baseline {
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub selector: Option<Selector>,
    /// Elements that may look any way.
    #[serde(skip_serializing_if = "is_default")]
    pub mask: Vec<Selector>,
    /// The share of the pixels that may differ.
    #[serde(skip_serializing_if = "is_default")]
    pub tolerance: f64,
    /// The caller's path of each picture, without its `.KIND.png`.
    pub file: String,
    /// By kind of device.
    #[serde(skip_serializing_if = "is_default")]
    pub pictures: BTreeMap<String, PlanFile>,
    /// A picture that does not match is to become the baseline, so the plan goes on, in doubt.
    #[serde(skip_serializing_if = "is_default")]
    pub update: bool,
}

impl From<Check> for Criterion {
    fn from(check: Check) -> Self {
        Self { check, device: None }
    }
}

impl Check {
    /// Itself, or for `any_of` the alternatives at any depth.
    pub fn leaves(&self) -> Vec<&Self> {
        match self {
            Self::AnyOf { criteria } => criteria.iter().flat_map(|criterion| criterion.check.leaves()).collect(),
            leaf => vec![leaf],
        }
    }
}

impl fmt::Display for Check {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::TextPresent { text, exact, .. } => {
                write!(f, "text_present {}{}", quote(text), if *exact { " (exact)" } else { "" })
            }
            Self::TextAbsent { text, within, .. } => {
                write!(f, "text_absent {}", quote(text))?;
                within.iter().try_for_each(|within| write!(f, " within {within}"))
            }
            Self::TextSeen { text } => write!(f, "text_seen {}", quote(text)),
            Self::ElementPresent { selector, .. } => write!(f, "element_present {selector}"),
            Self::ElementAbsent { selector, .. } => write!(f, "element_absent {selector}"),
            Self::ElementEnabled { selector, enabled, .. } => write!(f, "element_enabled {selector} = {enabled}"),
            Self::ElementValueEquals { selector, value, .. } => {
                write!(f, "element_value_equals {selector} = {}", quote(value))
            }
            Self::ElementCount { selector, count, .. } => write!(f, "element_count {selector} = {count}"),
            Self::AppForeground { app_id } => write!(f, "app_foreground {app_id}"),
            Self::UrlMatches { url } => write!(f, "url_matches {url}"),
            Self::ClipboardEquals { text } => write!(f, "clipboard_equals {}", quote(text)),
            Self::FileDownloaded { name, bytes, min_bytes, contains, sha256 } => {
                f.write_str("file_downloaded")?;
                name.iter().try_for_each(|name| write!(f, " {}", quote(name)))?;
                bytes.iter().try_for_each(|bytes| write!(f, " of {bytes} bytes"))?;
                min_bytes.iter().try_for_each(|bytes| write!(f, " of at least {bytes} bytes"))?;
                contains.iter().try_for_each(|text| write!(f, " with {}", quote(text)))?;
                sha256.iter().try_for_each(|digest| write!(f, " with the SHA-256 {}", digest.short()))
            }
            Self::ScreenshotMatches(Baseline { name, selector, .. }) => {
                write!(f, "screenshot_matches {name}")?;
                selector.iter().try_for_each(|selector| write!(f, " for {selector}"))
            }
            Self::ScreenChanged {} => f.write_str("screen_changed"),
            Self::RequestSeen { url, method, status, request_body } => {
                write!(f, "request_seen {}{}", requests(url, method.as_deref()), sending(request_body.as_ref()))?;
                status.iter().try_for_each(|status| write!(f, " = {status}"))
            }
            Self::ResponseChanged { url, method } => write!(f, "response_changed {}", requests(url, method.as_deref())),
            Self::Assert { expression } => write!(f, "assert {expression}"),
            Self::Visible { query, is_visible } => {
                write!(f, "{query} is {}visible", if *is_visible { "" } else { "not " })
            }
            Self::AnyOf { criteria } => {
                write!(f, "any_of [{}]", criteria.iter().map(Criterion::to_string).collect::<Vec<_>>().join(", "))
            }
        }?;
        if self.scrolls() { f.write_str(" (whole list)") } else { Ok(()) }
    }
}

impl fmt::Display for Criterion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.device.iter().try_for_each(|device| write!(f, "{device}: "))?;
        self.check.fmt(f)
    }
}
