//! Frames on a QUIC stream: a big-endian 32-bit length, then that many bytes of postcard.

use quinn::{ReadError, ReadExactError, RecvStream, SendStream, WriteError};
use serde::{Serialize, de::DeserializeOwned};

use crate::{Cause, LinkError};

pub(crate) fn encode(value: &impl Serialize, limit: u32) -> Result<Vec<u8>, LinkError> {
    let mut frame = postcard::to_extend(value, vec![0; 4]).map_err(malformed)?;
    let length = check_length(frame.len() - 4, limit)?;
    frame[..4].copy_from_slice(&length.to_be_bytes());
    Ok(frame)
}

pub(crate) fn decode<T: DeserializeOwned>(body: &[u8]) -> Result<T, LinkError> {
    match postcard::take_from_bytes(body).map_err(malformed)? {
        (value, []) => Ok(value),
        // Postcard has no field names: this is the only sign of a field that we do not know.
        (_, rest) => Err(malformed(format!("{} bytes are left over", rest.len()))),
    }
}

/// Writes a frame of the handshake, or a blob's header.
pub(crate) async fn write_small(stream: &mut SendStream, value: &impl Serialize) -> Result<(), LinkError> {
    Ok(stream.write_all(&encode(value, SMALL)?).await?)
}

/// Not cancel-safe: the stream is of no use after a read is dropped.
pub(crate) async fn read<T: DeserializeOwned>(stream: &mut RecvStream, limit: u32) -> Result<T, LinkError> {
    let mut length = [0; 4];
    stream.read_exact(&mut length).await?;
    let mut body = vec![0; check_length(u32::from_be_bytes(length) as usize, limit)? as usize];
    stream.read_exact(&mut body).await?;
    decode(&body)
}

fn check_length(length: usize, limit: u32) -> Result<u32, LinkError> {
    u32::try_from(length).ok().filter(|length| *length <= limit).ok_or_else(|| {
        let message = format!("a frame of {length} bytes is over the limit of {limit} (link.max_frame_bytes)");
        LinkError::new(Cause::Oversized, message)
    })
}

fn malformed(fault: impl std::fmt::Display) -> LinkError {
    LinkError::new(Cause::Malformed, format!("a frame cannot be read: {fault}"))
}

impl From<ReadExactError> for LinkError {
    fn from(error: ReadExactError) -> Self {
        match error {
            ReadExactError::ReadError(ReadError::ConnectionLost(error)) => error.into(),
            error => Self::new(Cause::Closed, format!("the other side ended its stream: {error}")),
        }
    }
}

impl From<WriteError> for LinkError {
    fn from(error: WriteError) -> Self {
        match error {
            WriteError::ConnectionLost(error) => error.into(),
            error => Self::new(Cause::Closed, format!("the other side stopped reading: {error}")),
        }
    }
}

/// The limit for frames other than messages.
pub(crate) const SMALL: u32 = 16 << 10;
