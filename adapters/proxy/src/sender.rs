//! Whose a request is. Every program on the node can reach a listener on loopback, and only what the device sent is
//! evidence.

use hyper::{HeaderMap, header};
use tapproof_driver::route::Carrier;
use tapproof_os::process::Process;

/// How a listener knows its device's requests from any others that come from the same address.
#[derive(Clone, Default)]
pub enum Recognition {
    /// The device has its address to itself.
    #[default]
    Address,
    /// They give the listener's [credentials](crate::Listener::credentials). With a `key` (PKCS #8), the proxy poses as
    /// servers with that one.
    Credentials { key: Option<Vec<u8>> },
    /// This program brings them, or else the one that brought the last knock.
    Carrier(Carrier),
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Sender {
    Device,
    /// It is served, but nothing is decrypted for it, and nothing of it recorded.
    Stranger,
    /// It is taken for the device, and the task is told that it may not be.
    Unknown,
}

#[derive(Default)]
pub(crate) struct Recognizer {
    pub recognition: Recognition,
    /// The process that brought the last knock.
    pub knocker: Option<u32>,
}

impl Recognizer {
    /// `lineage` is the process behind the connection and its ancestors, where a [`Carrier`] made that worth asking.
    pub(crate) fn sender(&self, lineage: &[Process], headers: &HeaderMap, credentials: &str) -> Sender {
        let is_device = match (&self.recognition, lineage.first()) {
            (Recognition::Address, _) => true,
            (Recognition::Credentials { .. }, _) => {
                headers.get(header::PROXY_AUTHORIZATION).is_some_and(|given| given == credentials)
            }
            (Recognition::Carrier(_), None) => return Sender::Unknown,
            (Recognition::Carrier(carrier), Some(own)) => {
                self.knocker == Some(own.id) || lineage.iter().any(|process| carrier.is(process))
            }
        };
        if is_device { Sender::Device } else { Sender::Stranger }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_program_that_cannot_be_seen_is_neither_the_device_nor_a_stranger() {
        let recognition = Recognition::Carrier(Carrier { program: "adb", mentions: None });
        assert!(Recognizer { recognition, knocker: None }.sender(&[], &HeaderMap::new(), "") == Sender::Unknown);
    }
}
