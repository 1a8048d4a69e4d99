//! The parameters and results of the protocol's methods. The comments here are also the schema's descriptions.
//!
//! A result holds only what tapproof reads; other fields are ignored. "Extension" marks an optional field that
//! OmniPilot's own adapters do not know.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tapproof_screen::{Role, Visibility, doubt::DoubtKind};
use tapproof_types::device::{Platform, Support};

use crate::action::Action;

#[derive(Serialize, JsonSchema)]
pub(crate) struct InitializeParams<'a> {
    pub protocol_version: &'a str,
    pub session_id: String,
    /// The token of the adapter's ready line.
    pub token: &'a str,
    pub client: Client,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct Client {
    pub name: &'static str,
    pub version: &'static str,
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct InitializeResult {
    pub protocol_version: String,
    pub device: Device,
    /// What is not listed is never sent.
    pub capabilities: Vec<Capability>,
    #[serde(default)]
    pub limits: Offers,
}

#[derive(Clone, Deserialize, JsonSchema)]
pub(crate) struct Device {
    pub id: String,
    #[schemars(extend("examples" = Platform::WORDS))]
    pub platform: String,
    pub name: String,
    pub model: Option<String>,
    pub os_version: Option<String>,
    pub screen: Size,
    #[schemars(extend("enum" = ["ready", "busy", "unavailable"]))]
    pub status: String,
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct Capability {
    pub name: String,
    #[schemars(extend("enum" = Support::WORDS))]
    pub support: String,
    pub note: Option<String>,
}

#[derive(Default, Deserialize, JsonSchema)]
pub(crate) struct Offers {
    pub supports_screenshot: Option<bool>,
    pub supports_hierarchy: Option<bool>,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct ObserveParams<'a> {
    pub include_screenshot: bool,
    pub include_hierarchy: bool,
    /// Extension, sent with the capability `observe.app_ids`: the apps that may be in front, the likeliest first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub app_ids: Option<Vec<&'a str>>,
}

/// A read that began after the request for it arrived.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Observation {
    /// New for every observation.
    pub id: String,
    /// When the read began, in RFC 3339.
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub captured_at: Timestamp,
    pub platform: String,
    /// Extension: the device that was read.
    pub device_id: Option<String>,
    pub app: Option<App>,
    /// As it is now turned, in the units of `bounds`.
    pub screen: Size,
    /// Parents before children; what is drawn later, later.
    pub elements: Vec<Element>,
    pub screenshot: Option<Screenshot>,
    /// Part of the tree is missing, so it proves no absence.
    pub hierarchy_truncated: bool,
    /// Extension: where the on-screen keyboard is. Its keys are not elements.
    pub keyboard: Option<Bounds>,
    /// Extension: the system is asking for a permission on the app's behalf.
    #[serde(default)]
    pub permission_prompt: bool,
    /// Extension: work that the last action started and that is still going.
    #[serde(default)]
    pub pending: Vec<String>,
    /// Extension: apps that died since the last observation that included the hierarchy.
    #[serde(default)]
    pub crashes: Vec<Crash>,
    /// Extension: those of the request's `app_ids` that have no process.
    #[serde(default)]
    pub not_running: Vec<String>,
    /// Extension: what this read cannot tell, and that could overturn a verdict. At most 256.
    #[serde(default)]
    pub doubts: Vec<Doubt>,
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct Doubt {
    #[schemars(with = "String", extend("enum" = Doubt::KINDS))]
    pub kind: DoubtKind,
    /// What was seen.
    pub message: String,
    /// The part of the screen that it is about. By default, all of it.
    pub area: Option<Bounds>,
}

impl Doubt {
    /// The other kinds are the node's and the judge's to raise.
    pub(crate) const KINDS: [DoubtKind; 6] = [
        DoubtKind::CutShort,
        DoubtKind::HiddenTree,
        DoubtKind::UnreadArea,
        DoubtKind::ErrorPage,
        DoubtKind::UnknownVisibility,
        DoubtKind::UnseenCrash,
    ];
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct App {
    pub app_id: String,
    pub activity: Option<String>,
    pub foreground: bool,
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct Crash {
    pub app_id: String,
    pub detail: String,
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct Element {
    pub id: String,
    pub parent_id: Option<String>,
    /// Any other role is read as `group`.
    #[schemars(extend("examples" = Role::WORDS))]
    pub role: String,
    pub label: Option<String>,
    /// A field's content, which is empty while it shows its placeholder.
    pub value: Option<String>,
    pub identifier: Option<String>,
    pub text: Option<String>,
    pub bounds: Bounds,
    pub enabled: bool,
    #[serde(default)]
    pub focused: bool,
    #[serde(default)]
    pub clickable: bool,
    /// Extension: a field's placeholder.
    pub hint: Option<String>,
    /// Extension. Without it, a switch's state is read from its value.
    pub checked: Option<bool>,
    /// Extension.
    #[serde(default)]
    pub selected: bool,
    /// Extension: it is loading. A `progress` or an `activity` with no value says so without this.
    #[serde(default)]
    pub busy: bool,
    /// Extension, for what scrolls: rows that are out of view may be missing from the tree. By default that holds
    /// for a `list`, a `table` and a `collection`, and on iOS for a `scroll`.
    pub recycled: Option<bool>,
    /// Extension, promised by the capability `observe.visibility`.
    #[schemars(with = "Option<String>", extend("enum" = Visibility::WORDS))]
    pub visibility: Option<Visibility>,
    /// Extension: its window, counted from the lowest. A higher one covers what lies under it.
    #[serde(default)]
    pub window: u16,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
pub(crate) struct Size {
    pub width: f64,
    pub height: f64,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
pub(crate) struct Bounds {
    pub x: f64,
    pub y: f64,
    pub width: f64,
    pub height: f64,
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct Screenshot {
    /// A PNG or JPEG of the whole screen, at any scale.
    pub base64: String,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct ActParams<'a> {
    pub action: Action<'a>,
    /// To be given back in the result.
    pub action_id: &'a str,
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct ActResult {
    pub action_id: String,
    pub status: ActStatus,
    #[serde(default)]
    pub message: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ActStatus {
    /// The device took it, once.
    Executed,
    /// It went wrong, perhaps halfway. The task ends inconclusive.
    Failed,
    /// The device was not touched.
    Unsupported,
    /// The device was not touched.
    Denied,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct LogsParams {
    pub limit: usize,
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct LogsResult {
    /// The newest, oldest first.
    pub entries: Vec<LogEntry>,
}

#[derive(Deserialize, JsonSchema)]
pub(crate) struct LogEntry {
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub timestamp: Timestamp,
    pub level: String,
    pub tag: String,
    pub message: String,
}

/// A JSON-RPC error.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Refusal {
    /// -32700, -32600, -32601 and -32602: a bad request. -32603: internal. -32000: the device's trouble.
    /// -32001: denied. -32002: unsupported.
    pub code: i64,
    pub message: String,
    /// Its `kind`, or else its `code`, names the trouble: `app_not_found`, `device_unavailable`.
    #[serde(default)]
    pub data: serde_json::Value,
}

impl Refusal {
    pub(crate) fn kind(&self) -> Option<&str> {
        ["kind", "code"].into_iter().find_map(|key| self.data.get(key)?.as_str())
    }
}
