//! A trusted party, and the rules for its name.

use std::{collections::BTreeSet, fmt, iter};

use serde::{Deserialize, Serialize};
use tapproof_screen::text::quote;

use crate::{Cause, LinkError, verify_signature};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Peer {
    /// Unique among this party's peers, and safe as a file name.
    pub name: String,
    /// The name on the invite that it joined with, which every joiner of a reusable one shares.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub invite: Option<String>,
    pub role: Role,
    /// Fixed by the invite.
    pub labels: BTreeSet<String>,
    /// Its Ed25519 public key, in hex.
    pub key: String,
    /// Keys that it has rotated away from. They no longer open a link.
    pub former_keys: Vec<String>,
    /// Forgotten some time after it leaves.
    pub ephemeral: bool,
    /// Where we dial it, as `HOST:PORT`. Empty when it dials us.
    pub addresses: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Controller,
    Node,
}

impl Peer {
    pub(crate) fn new(name: String, role: Role, key: String) -> Self {
        Self {
            name,
            invite: None,
            role,
            key,
            labels: BTreeSet::new(),
            former_keys: vec![],
            ephemeral: false,
            addresses: vec![],
        }
    }

    /// The key with which this peer made the signature, if it did. What it spooled before a rotation has a former one.
    pub fn signing_key(&self, message: &[u8], signature: &str) -> Option<&str> {
        let mut keys = iter::once(&self.key).chain(&self.former_keys);
        keys.find(|key| verify_signature(key, message, signature)).map(String::as_str)
    }
}

impl Role {
    pub fn opposite(self) -> Self {
        match self {
            Self::Controller => Self::Node,
            Self::Node => Self::Controller,
        }
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Controller => "controller",
            Self::Node => "node",
        })
    }
}

/// Checks a name that a person chose.
pub(crate) fn check_name(name: &str) -> Result<(), LinkError> {
    let fault = if name.eq_ignore_ascii_case(LOCAL) {
        "it is reserved for this machine's own agent".to_owned()
    } else if name != usable_name(name) {
        format!("use up to {LONGEST_NAME} letters, digits, `-`, `_` and `.`, starting with a letter or digit")
    } else {
        return Ok(());
    };
    Err(LinkError::new(Cause::BadInput, format!("{} cannot be a peer's name: {fault}", quote(name))))
}

/// Makes a name out of whatever a peer announces.
pub(crate) fn usable_name(announced: &str) -> String {
    let kept = |c: char| if c.is_alphanumeric() || matches!(c, '_' | '.') { c } else { '-' };
    let name: String = announced.chars().skip_while(|c| !c.is_alphanumeric()).map(kept).take(LONGEST_NAME).collect();
    if name.is_empty() { "peer".into() } else { name }
}

/// What the co-located controller and node call each other.
pub const LOCAL: &str = "local";
const LONGEST_NAME: usize = 48;
