//! Names of things. Those that become file names can be parsed only from safe characters, whoever sent them.

use std::{fmt, str::FromStr};

use data_encoding::HEXLOWER;
use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

#[derive(Debug, thiserror::Error)]
#[error("{found:?} is not {wanted}")]
pub struct BadId {
    found: String,
    wanted: &'static str,
}

macro_rules! text_id {
    ($(#[$meta:meta])* $name:ident, $wanted:literal, $valid:expr) => {
        $(#[$meta])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(try_from = "String")]
        pub struct $name(String);

        impl $name {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl TryFrom<String> for $name {
            type Error = BadId;

            fn try_from(text: String) -> Result<Self, BadId> {
                if $valid(&text) { Ok(Self(text)) } else { Err(BadId { found: text, wanted: $wanted }) }
            }
        }

        impl FromStr for $name {
            type Err = BadId;

            fn from_str(text: &str) -> Result<Self, BadId> {
                text.to_owned().try_into()
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }
    };
}

text_id!(
    /// One run of a plan. The controller makes it, as a UUID.
    TaskId, "a task id (up to 64 letters, digits and dashes)", is_token
);
text_id!(
    /// Plans that were submitted together. Its caller makes it, from the time.
    SuiteId, "a suite id (up to 64 letters, digits and dashes)", is_token
);
text_id!(
    /// A hold on one device. The controller makes it, as a UUID.
    LeaseId, "a lease id (up to 64 letters, digits and dashes)", is_token
);
text_id!(
    /// A device as its own node names it: a serial, a UDID, `mock-device-1`.
    DeviceId, "a device id (up to 128 characters with no `/`, not starting with `-`)", is_device_id
);
text_id!(
    /// A package name, a bundle id, or for the web a URL.
    AppId, "an app id (no spaces, not starting with `-`)", is_app_id
);
text_id!(
    /// A SHA-256 in lower-case hex.
    Digest, "a SHA-256 in lower-case hex", is_digest
);

/// Rises with each lease of a device, across restarts of its node.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Epoch(pub u64);

impl Digest {
    pub fn of(bytes: &[u8]) -> Self {
        Self::from_bytes(Sha256::digest(bytes).into())
    }

    pub fn from_bytes(hash: [u8; 32]) -> Self {
        Self(HEXLOWER.encode(&hash))
    }

    /// Enough of the digest to name evidence within one task.
    pub fn short(&self) -> &str {
        &self.0[..12]
    }
}

/// Makes a [`Digest`] of content that arrives in pieces.
#[derive(Default)]
pub struct Hasher(Sha256);

impl Hasher {
    pub fn update(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
    }

    pub fn finish(self) -> Digest {
        Digest::from_bytes(self.0.finalize().into())
    }
}

impl std::io::Write for Hasher {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.update(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

impl AppId {
    /// What tells one app from another: a URL's origin, else the id itself.
    pub fn identity(&self) -> String {
        match url::Url::parse(&self.0).map(|url| url.origin()) {
            Ok(origin) if origin.is_tuple() => origin.ascii_serialization(),
            _ => self.0.clone(),
        }
    }

    pub fn is_same_app(&self, other: &Self) -> bool {
        self == other || self.identity() == other.identity()
    }
}

fn is_token(text: &str) -> bool {
    (1..=64).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
}

fn is_device_id(text: &str) -> bool {
    (1..=128).contains(&text.len()) && !text.starts_with('-') && !text.contains(|c: char| c == '/' || c.is_control())
}

fn is_app_id(text: &str) -> bool {
    (1..=8192).contains(&text.len())
        && !text.starts_with('-')
        && !text.contains(|c: char| c.is_whitespace() || c.is_control())
}

fn is_digest(text: &str) -> bool {
    text.len() == 64 && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

/// Content that is stored under its digest.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Blob {
    pub digest: Digest,
    pub bytes: u64,
}

impl Blob {
    pub fn of(content: &[u8]) -> Self {
        Self { digest: Digest::of(content), bytes: content.len() as u64 }
    }
}
