//! Why pairing, a link or a transfer failed, and how that reason crosses to the other side in a QUIC close.

use std::fmt::Display;

use quinn::{ConnectionError, TransportErrorCode, VarInt};
use rustls::AlertDescription;
use serde::Serialize;
use tapproof_screen::text::printable;
use tapproof_types::error::{Code, Error};

/// The message is worded to read correctly on either side of a link.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct LinkError {
    pub cause: Cause,
    pub message: String,
}

/// The numbers are QUIC close codes, and never change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    /// One side ended the link on purpose.
    Closed = 0,
    /// A newer link from the same key took over.
    Replaced = 1,
    Revoked = 2,
    UnknownKey = 3,
    WrongFingerprint = 4,
    InviteUnknown = 5,
    InviteUsed = 6,
    InviteExpired = 7,
    WrongRole = 8,
    Oversized = 9,
    /// A frame that cannot be read.
    Malformed = 10,
    /// A file or socket failed.
    Io = 11,
    /// A key was presented without its private half.
    UnprovenKey = 12,
    /// The two sides share no protocol version.
    Version = 13,
    /// The listener has too many connections that are not yet trusted.
    Busy = 14,
    /// No answer, or no answer any more.
    Unreachable = 15,
    /// A blob's content does not have the announced length and digest.
    BadBlob = 16,
    /// A token, name or address that cannot be used.
    BadInput = 17,
}

impl LinkError {
    pub(crate) fn new(cause: Cause, message: impl Into<String>) -> Self {
        Self { cause, message: message.into() }
    }

    pub(crate) fn io(doing: impl Display, error: impl Display) -> Self {
        Self::new(Cause::Io, format!("cannot {doing}: {error}"))
    }

    /// What to try.
    pub fn hint(&self) -> Option<&'static str> {
        match self.cause {
            Cause::Revoked | Cause::UnknownKey | Cause::InviteUnknown | Cause::InviteUsed | Cause::InviteExpired => {
                Some("run `invite` on the side that listens, and `join` with the new token on the other")
            }
            Cause::WrongFingerprint => Some("check the address; if that machine was set up afresh, pair with it again"),
            Cause::WrongRole => Some("a link joins one `tapproof` to one `tapproof-agent`"),
            Cause::Replaced => Some("if this repeats, two processes are running with the same key"),
            Cause::Version | Cause::Malformed => Some("run the same version of tapproof on both sides"),
            Cause::Unreachable => Some("check that the other side is running, and that its port is open to this one"),
            Cause::Closed
            | Cause::Oversized
            | Cause::Io
            | Cause::UnprovenKey
            | Cause::Busy
            | Cause::BadBlob
            | Cause::BadInput => None,
        }
    }

    /// Ends a connection, telling the other side why.
    pub(crate) fn close(&self, connection: &quinn::Connection) {
        connection.close(VarInt::from_u32(self.cause as u32), self.message.as_bytes());
    }

    fn from_transport(code: TransportErrorCode, error: &ConnectionError) -> Self {
        let alert = |alert: AlertDescription| code == TransportErrorCode::crypto(alert.into());
        if alert(AlertDescription::DecryptError) {
            Self::new(Cause::UnprovenKey, "a key was presented without its private half: its signature is wrong")
        } else if alert(AlertDescription::NoApplicationProtocol) {
            Self::new(Cause::Version, "the two sides speak different versions of the link protocol")
        } else if code == TransportErrorCode::CONNECTION_REFUSED {
            Self::new(
                Cause::Busy,
                "the listener has too many connections that are not yet trusted (link.max_untrusted)",
            )
        } else if code == TransportErrorCode::APPLICATION_ERROR {
            Self::new(Cause::Closed, "the other side left during the handshake")
        } else {
            Self::new(Cause::Malformed, format!("the connection failed: {}", printable(&error.to_string())))
        }
    }
}

impl Cause {
    /// A code from a newer peer reads as an ordinary close, and keeps its message.
    fn from_code(code: VarInt) -> Self {
        use Cause::*;
        let sent = [
            Replaced,
            Revoked,
            UnknownKey,
            WrongFingerprint,
            InviteUnknown,
            InviteUsed,
            InviteExpired,
            WrongRole,
            Oversized,
            Malformed,
            Io,
            Unreachable,
        ];
        sent.into_iter().find(|cause| *cause as u64 == code.into_inner()).unwrap_or(Closed)
    }
}

impl From<ConnectionError> for LinkError {
    fn from(error: ConnectionError) -> Self {
        match &error {
            ConnectionError::ApplicationClosed(close) if close.reason.is_empty() => {
                Self::new(Cause::Closed, "the other side closed the link")
            }
            ConnectionError::ApplicationClosed(close) => {
                Self::new(Cause::from_code(close.error_code), printable(&String::from_utf8_lossy(&close.reason)))
            }
            ConnectionError::ConnectionClosed(close) => Self::from_transport(close.error_code, &error),
            ConnectionError::TransportError(fault) => Self::from_transport(fault.code, &error),
            ConnectionError::VersionMismatch => Self::new(Cause::Version, "the two sides share no version of QUIC"),
            ConnectionError::TimedOut => Self::new(Cause::Unreachable, "the other side stopped answering"),
            ConnectionError::Reset => Self::new(Cause::Unreachable, "the other side no longer knows this link"),
            ConnectionError::LocallyClosed => Self::new(Cause::Closed, "the link was closed"),
            ConnectionError::CidsExhausted => Self::io("open a connection", &error),
        }
    }
}

impl From<LinkError> for Error {
    fn from(error: LinkError) -> Self {
        let code = match error.cause {
            Cause::BadInput | Cause::Oversized => Code::InvalidRequest,
            Cause::Revoked
            | Cause::UnknownKey
            | Cause::UnprovenKey
            | Cause::WrongFingerprint
            | Cause::InviteUnknown
            | Cause::InviteUsed
            | Cause::InviteExpired
            | Cause::WrongRole => Code::PermissionDenied,
            Cause::Closed | Cause::Replaced | Cause::Busy | Cause::Unreachable | Cause::Version | Cause::Malformed => {
                Code::NodeUnreachable
            }
            Cause::BadBlob => Code::EvidenceUnavailable,
            Cause::Io => Code::Internal,
        };
        Self { hint: error.hint().map(Into::into), ..Self::new(code, error.message) }
    }
}
