//! What a node says about its devices: who they are, what they can do, and what they logged.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{defaults::is_default, error::Error, geometry::Size, ids::DeviceId, url_password::hide_passwords, words};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DeviceInfo {
    pub id: DeviceId,
    pub platform: Platform,
    pub name: String,
    pub kind: DeviceKind,
    pub status: DeviceStatus,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub os_version: Option<String>,
    /// Zero until the device has been reached.
    #[serde(default)]
    pub screen: Size,
    /// Why it is not ready and how to fix that, or who holds it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
    /// Set by the node's owner.
    #[serde(default, skip_serializing_if = "is_default")]
    pub labels: BTreeSet<String>,
    /// One more of a kind that costs nothing until it is used. Only a suite of independent plans gets it unasked.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_spare: bool,
}

words! {
    Platform {
        Mock = "mock",
        Android = "android",
        Ios = "ios",
        Harmony = "harmony",
        Web = "web",
        Desktop = "desktop",
    }
}

impl Platform {
    /// The apps that may be in front while the notification shade is open.
    pub const fn shade_apps(self) -> &'static [&'static str] {
        match self {
            Self::Mock => &["dev.tapproof.launcher"],
            Self::Android => &["com.android.systemui"],
            Self::Ios => &["com.apple.springboard"],
            Self::Harmony => &["com.ohos.sceneboard", "com.ohos.systemui"],
            Self::Web | Self::Desktop => &[],
        }
    }
}

words! {
    DeviceKind {
        /// Throw-away: a mock, a private browser, an emulator or a simulator.
        Virtual = "virtual",
        Physical = "physical",
    }
}

words! {
    DeviceStatus {
        Ready = "ready",
        Busy = "busy",
        /// An emulator or simulator that can be booted.
        Stopped = "stopped",
        Unavailable = "unavailable",
    }
}

/// A step's name, a step's option (`launch_app.locale`, `tap.times`), `observe`, `logs` or `video`.
/// What a driver does not list is unsupported.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Capability {
    pub name: String,
    pub support: Support,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
}

words! {
    Support {
        Supported = "supported",
        RequiresPermission = "requires_permission",
        SimulatorOnly = "simulator_only",
        Experimental = "experimental",
        Unsupported = "unsupported",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LogEntry {
    pub timestamp: Timestamp,
    /// `debug`, `info`, `warn` or `error`.
    pub level: String,
    pub tag: String,
    pub message: String,
}

/// One line of `doctor`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Diagnosis {
    pub name: String,
    pub ok: bool,
    pub detail: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub remedy: Option<String>,
}

impl Capability {
    pub fn supported(name: &str) -> Self {
        Self { name: name.to_owned(), support: Support::Supported, note: None }
    }

    pub fn unsupported(name: &str, why: &str) -> Self {
        Self { name: name.to_owned(), support: Support::Unsupported, note: Some(why.to_owned()) }
    }

    pub fn is_usable(&self) -> bool {
        matches!(self.support, Support::Supported | Support::Experimental)
    }
}

impl Diagnosis {
    pub fn ok(name: &str, detail: impl Into<String>) -> Self {
        Self { name: name.to_owned(), ok: true, detail: hide_passwords(&detail.into()).into_owned(), remedy: None }
    }

    pub fn problem(name: &str, detail: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { ok: false, remedy: Some(hide_passwords(&remedy.into()).into_owned()), ..Self::ok(name, detail) }
    }

    /// A problem whose remedy is the error's hint.
    pub fn failed(name: &str, error: Error) -> Self {
        Self { name: name.to_owned(), ok: false, detail: error.message, remedy: error.hint }
    }
}
