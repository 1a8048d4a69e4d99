//! What the two sides say after TLS and before any message. TLS proves who holds which key; this decides whether
//! that key is welcome.
//!
//! A dialer's TLS handshake succeeds even when the listener is about to refuse it, so only a [`Welcome`] makes a link.
//! These frames are frozen: a change needs a new ALPN.

use quinn::{Connection, RecvStream, SendStream};
use serde::{Deserialize, Serialize};

use crate::{
    Cause, LinkError, LinkSettings, Role, frame,
    key::{ProvenKey, Succession, short},
    token::Secret,
    transport::{self, Path},
};

/// A connection whose other end has proved a key, and the stream that will carry its messages.
pub(crate) struct Meeting {
    pub(crate) path: Path,
    pub(crate) connection: Connection,
    pub(crate) send: SendStream,
    pub(crate) recv: RecvStream,
    pub(crate) proven: ProvenKey,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Opening {
    Hello(Hello),
    /// The listener's key is not the one expected. It answers with its rotations.
    ShowLineage,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Hello {
    pub(crate) name: String,
    pub(crate) role: Role,
    pub(crate) limits: Limits,
    pub(crate) lineage: Vec<Succession>,
    pub(crate) secret: Option<Secret>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Welcome {
    pub(crate) name: String,
    pub(crate) limits: Limits,
}

/// What a side will receive. Knowing the other's lets a sender fail one call instead of losing the link.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Limits {
    pub(crate) frame: u32,
    pub(crate) blob: u64,
}

impl Limits {
    pub(crate) fn of(settings: &LinkSettings) -> Self {
        Self { frame: settings.max_frame_bytes, blob: settings.max_blob_bytes }
    }

    pub(crate) fn stricter(self, other: Self) -> Self {
        Self { frame: self.frame.min(other.frame), blob: self.blob.min(other.blob) }
    }
}

impl Meeting {
    /// The only way to a dialer's `Meeting`, so nothing is said to a listener that does not hold the `expected` key
    /// or one that it vouched for.
    pub(crate) async fn with_listener(path: Path, connection: Connection, expected: &str) -> Result<Self, LinkError> {
        let mut proven = ProvenKey::new(transport::peer_key(&connection)?, &[]);
        let (mut send, mut recv) = connection.open_bi().await?;
        if proven.key != expected {
            frame::write_small(&mut send, &Opening::ShowLineage).await?;
            proven = ProvenKey::new(proven.key, &frame::read::<Vec<_>>(&mut recv, frame::SMALL).await?);
        }
        if !proven.is_or_succeeds(expected) {
            let (address, found, expected) = (connection.remote_address(), short(&proven.key), short(expected));
            let message = format!("the listener at {address} has the wrong fingerprint: {found}, not {expected}");
            let refusal = LinkError::new(Cause::WrongFingerprint, message);
            refusal.close(&connection);
            return Err(refusal);
        }
        Ok(Self { path, connection, send, recv, proven })
    }

    pub(crate) async fn hello(&mut self, hello: Hello) -> Result<Welcome, LinkError> {
        transport::lift_limits(&self.connection);
        frame::write_small(&mut self.send, &Opening::Hello(hello)).await?;
        frame::read(&mut self.recv, frame::SMALL).await
    }

    pub(crate) async fn with_dialer(
        path: Path,
        connection: Connection,
        own_lineage: &[Succession],
    ) -> Result<(Self, Hello), LinkError> {
        let key = transport::peer_key(&connection)?;
        let (mut send, mut recv) = connection.accept_bi().await?;
        let mut opening = frame::read(&mut recv, frame::SMALL).await;
        if let Ok(Opening::ShowLineage) = opening {
            frame::write_small(&mut send, &own_lineage).await?;
            opening = frame::read(&mut recv, frame::SMALL).await;
        }
        let Opening::Hello(hello) = opening.inspect_err(|fault| fault.close(&connection))? else {
            return Err(LinkError::new(Cause::Malformed, "the dialer did not say hello"));
        };
        let proven = ProvenKey::new(key, &hello.lineage);
        Ok((Self { path, connection, send, recv, proven }, hello))
    }

    pub(crate) async fn welcome(&mut self, welcome: &Welcome) -> Result<(), LinkError> {
        transport::lift_limits(&self.connection);
        frame::write_small(&mut self.send, welcome).await
    }
}
