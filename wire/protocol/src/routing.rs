//! What a node says about its proxy, and about the devices whose settings it has pointed at it.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tapproof_types::{ids::DeviceId, words};

/// What a controller may ask of a node's proxy. Each concerns only the devices that are lent to that controller.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum ProxyOrder {
    /// Changes nothing.
    Status,
    /// The status, with the certificate that devices must trust.
    Certificate,
    /// Puts back the settings of one device, or of all. With `forget` a person has done so, and only the record goes.
    Restore { device: Option<DeviceId>, forget: bool },
    /// Puts back the settings, then closes the listeners that no device points at any more.
    Stop,
}

/// The state after an order.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ProxyReport {
    pub listeners: Vec<ProxyListener>,
    /// Empty when every device is as it was found.
    pub changed: Vec<ChangedProxy>,
    /// What this order put back.
    pub restored: Vec<RestoredProxy>,
    /// The certificate, as PEM.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub certificate: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ProxyListener {
    pub device: DeviceId,
    pub address: String,
}

/// A device whose proxy setting is, or may be, still changed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ChangedProxy {
    pub device: DeviceId,
    pub state: ChangeState,
    /// `HOST:PORT`, as the device was given it.
    pub proxy: String,
    /// What will be put back, in words.
    pub previous: String,
    pub since: Timestamp,
    /// Why it has not been put back.
    pub reason: String,
    /// How a person puts it back.
    pub by_hand: String,
}

words! {
    ChangeState {
        /// A task is using it.
        InUse = "in_use",
        /// The setting works, and is left for the next task.
        Kept = "kept",
        /// The setting should have been restored and was not, so the device may be offline.
        Stranded = "stranded",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RestoredProxy {
    pub device: DeviceId,
    /// What was done, and whether it was read back.
    pub detail: String,
}
