//! What must be so for a task to be verified.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::intercept::requests;
use crate::{ids::AppId, is_default, is_true, selector::Selector, text::quote, yes};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Criterion {
    #[serde(flatten)]
    pub check: Check,
    /// Only on a plan's `success_criteria`. A checkpoint's criteria are on its step's device.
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
    },
    ElementValueEquals {
        selector: Selector,
        value: String,
    },
    ElementCount {
        selector: Selector,
        count: usize,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        scroll: Option<bool>,
    },
    AppForeground {
        app_id: AppId,
    },
    ScreenChanged {},
    RequestSeen {
        /// A [pattern](crate::traffic::UrlPattern).
        url: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        method: Option<String>,
        /// What the device got.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        status: Option<u16>,
    },
    ResponseChanged {
        url: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        method: Option<String>,
    },
    AnyOf {
        criteria: Vec<Criterion>,
    },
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
            Self::TextPresent { text, exact } => {
                write!(f, "text_present {}{}", quote(text), if *exact { " (exact)" } else { "" })
            }
            Self::TextAbsent { text, within, .. } => {
                write!(f, "text_absent {}", quote(text))?;
                within.iter().try_for_each(|within| write!(f, " within {within}"))
            }
            Self::TextSeen { text } => write!(f, "text_seen {}", quote(text)),
            Self::ElementPresent { selector } => write!(f, "element_present {selector}"),
            Self::ElementAbsent { selector, .. } => write!(f, "element_absent {selector}"),
            Self::ElementEnabled { selector, enabled } => write!(f, "element_enabled {selector} = {enabled}"),
            Self::ElementValueEquals { selector, value } => {
                write!(f, "element_value_equals {selector} = {}", quote(value))
            }
            Self::ElementCount { selector, count, .. } => write!(f, "element_count {selector} = {count}"),
            Self::AppForeground { app_id } => write!(f, "app_foreground {app_id}"),
            Self::ScreenChanged {} => f.write_str("screen_changed"),
            Self::RequestSeen { url, method, status } => {
                write!(f, "request_seen {}", requests(url, method.as_deref()))?;
                status.iter().try_for_each(|status| write!(f, " = {status}"))
            }
            Self::ResponseChanged { url, method } => write!(f, "response_changed {}", requests(url, method.as_deref())),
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
