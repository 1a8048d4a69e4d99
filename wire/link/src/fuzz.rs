//! The way in for `fuzz/`, since the frames of a handshake are private to this crate.

use tapproof_protocol::event::Event;
use tapproof_types::ids::Blob;

use crate::{
    Message, frame,
    handshake::{Opening, Welcome},
    key::{ProvenKey, Succession},
};

/// Reads a frame's body as each thing that a peer can send, and what is inside it.
pub fn read_frame(body: &[u8]) {
    let _ = (frame::decode::<Welcome>(body), frame::decode::<Blob>(body));
    let lineage = match frame::decode(body) {
        Ok(Opening::Hello(hello)) => hello.lineage,
        _ => frame::decode::<Vec<Succession>>(body).unwrap_or_default(),
    };
    ProvenKey::new(String::new(), &lineage);
    let Ok(message) = frame::decode::<Message>(body) else { return };
    let again = frame::encode(&message, u32::MAX).and_then(|frame| frame::decode(&frame[4..]));
    assert_eq!(again.as_ref(), Ok(&message));
    match message {
        Message::Inventory { json } => drop(Message::read_inventory(&json)),
        Message::Request { json, .. } => drop(Message::read_request(&json)),
        Message::Reply { json, .. } => drop(Message::read_reply(&json)),
        Message::Event { line } => drop(serde_json::from_str::<Event>(&line)),
        Message::Ack { .. } | Message::WantBlob { .. } => {}
    }
}
