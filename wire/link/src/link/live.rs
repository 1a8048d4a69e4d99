//! Live frames of a node's screens, each on a stream of its own, so that one which is late holds up no other.
//!
//! They use the two-way streams, which nothing else does after the first. They are never evidence.

use std::{convert::Infallible, sync::Arc, time::Duration};

use futures_util::{StreamExt as _, stream::FuturesUnordered};
use quinn::{RecvStream, SendStream};
use serde::{Deserialize, Serialize};
use tapproof_types::ids::DeviceId;
use tokio::{sync::mpsc, time::timeout};

use super::BELOW_MESSAGES;
use crate::{Cause, Link, LinkError, Role, frame, transport::STREAM_WINDOW};

#[derive(Clone, Debug, PartialEq)]
pub struct LiveFrame {
    pub device: DeviceId,
    /// It rises on each link, and frames may arrive in any order.
    pub number: u64,
    /// A JPEG, or why none can be shown.
    pub picture: Result<Arc<[u8]>, String>,
}

#[derive(Serialize, Deserialize)]
struct Header {
    device: DeviceId,
    number: u64,
    bytes: Result<u64, String>,
}

impl Link {
    /// Says whether the peer had it all within `patience`. If not, what is left of it is never sent.
    pub async fn send_frame(&self, frame: LiveFrame, patience: Duration) -> bool {
        let Ok(Ok((mut stream, _))) = timeout(patience, self.0.connection.open_bi()).await else { return false };
        stream.set_priority(BELOW_MESSAGES).ok();
        let has_arrived = timeout(patience, write(&mut stream, frame)).await.ok().flatten().is_some();
        if !has_arrived {
            stream.reset(0_u32.into()).ok();
        }
        has_arrived
    }

    /// The next whole frame, or why the link ended. Cancel-safe.
    pub async fn recv_frame(&self) -> Result<LiveFrame, LinkError> {
        self.next(&self.0.frames).await
    }

    pub(super) async fn accept_frame_streams(&self, to: &mpsc::Sender<LiveFrame>) -> Result<Infallible, LinkError> {
        let mut arriving = FuturesUnordered::new();
        loop {
            tokio::select! {
                biased;
                Some(frame) = arriving.next() => if let Some(frame) = frame {
                    to.send(frame).await.ok();
                },
                accepted = self.0.connection.accept_bi() => {
                    let (_, stream) = accepted?;
                    if self.peer().role != Role::Node {
                        let fault = format!("{} is a controller, and sent a live frame", self.peer().name);
                        return Err(LinkError::new(Cause::WrongRole, fault));
                    }
                    arriving.push(read(stream));
                }
            }
        }
    }
}

async fn write(stream: &mut SendStream, LiveFrame { device, number, picture }: LiveFrame) -> Option<()> {
    let bytes = picture.as_ref().map(|jpeg| jpeg.len() as u64).map_err(|why| why.chars().take(LONGEST_WHY).collect());
    frame::write_small(stream, &Header { device, number, bytes }).await.ok()?;
    stream.write_all(picture.as_deref().unwrap_or_default()).await.ok()?;
    stream.finish().ok()?;
    stream.stopped().await.ok().map(drop)
}

/// One that was given up, cut short or too large is passed over.
async fn read(mut stream: RecvStream) -> Option<LiveFrame> {
    let Header { device, number, bytes } = frame::read(&mut stream, frame::SMALL).await.ok()?;
    let jpeg = stream.read_to_end(STREAM_WINDOW as usize).await.ok()?;
    let is_whole = bytes.as_ref().is_ok_and(|&bytes| bytes == jpeg.len() as u64) || bytes.is_err();
    is_whole.then(|| LiveFrame { device, number, picture: bytes.map(|_| jpeg.into()) })
}

const LONGEST_WHY: usize = 1000;
