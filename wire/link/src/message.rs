//! What travels on a link's message stream.
//!
//! Postcard writes positions, not names, so **variants are only ever appended and their fields never change**.
//! Whatever will grow travels inside as JSON and is read in a second stage, where a fault has a name and spoils one
//! request instead of the link.

use std::fmt;

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tapproof_protocol::{Inventory, Reply, Request};
use tapproof_screen::text::printable;
use tapproof_types::{
    error::{Code, Error},
    ids::{Digest, TaskId},
};

use crate::Role;

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Message {
    /// From a node.
    Inventory { json: String },
    /// From a controller.
    Request { id: u64, json: String },
    /// From a node, with its request's id.
    Reply { id: u64, json: String },
    /// From a node: one line of a segment's chain, byte for byte.
    Event { line: String },
    /// From a controller: it has stored the segment's events up to `seq`.
    Ack { task_id: TaskId, segment: u32, seq: u64 },
    /// From either side: it lacks this blob. Answer with [`Link::resend_blob`](crate::Link::resend_blob).
    WantBlob { digest: Digest },
}

impl Message {
    pub fn inventory(inventory: &Inventory) -> Self {
        Self::Inventory { json: to_json(inventory) }
    }

    pub fn request(id: u64, request: &Request) -> Self {
        Self::Request { id, json: to_json(request) }
    }

    pub fn reply(id: u64, reply: &Result<Reply, Error>) -> Self {
        Self::Reply { id, json: to_json(reply) }
    }

    pub fn read_inventory(json: &str) -> Result<Inventory, Error> {
        from_json(json, Code::Internal, "the controller cannot read the node's inventory")
    }

    /// The error names what this node does not know, and is meant to be sent as the reply.
    pub fn read_request(json: &str) -> Result<Request, Error> {
        from_json(json, Code::UnsupportedAction, "the node cannot read the request")
    }

    /// The node's own error, or one that says why its reply cannot be read.
    pub fn read_reply(json: &str) -> Result<Reply, Error> {
        from_json(json, Code::Internal, "the controller cannot read the node's reply")?
    }

    pub(crate) fn may_come_from(&self, role: Role) -> bool {
        match self {
            Self::Inventory { .. } | Self::Reply { .. } | Self::Event { .. } => role == Role::Node,
            Self::Request { .. } | Self::Ack { .. } => role == Role::Controller,
            Self::WantBlob { .. } => true,
        }
    }
}

/// Leaves out the JSON, because a request carries secrets.
impl fmt::Debug for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Inventory { .. } => write!(f, "Inventory"),
            Self::Request { id, .. } => write!(f, "Request {id}"),
            Self::Reply { id, .. } => write!(f, "Reply {id}"),
            Self::Event { .. } => write!(f, "Event"),
            Self::Ack { task_id, segment, seq } => write!(f, "Ack {task_id}/{segment}/{seq}"),
            Self::WantBlob { digest } => write!(f, "WantBlob {}", digest.short()),
        }
    }
}

fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("protocol types have only string keys")
}

fn from_json<T: DeserializeOwned>(json: &str, code: Code, problem: &str) -> Result<T, Error> {
    serde_json::from_str(json).map_err(|error| {
        Error::new(code, format!("{problem}: {}", printable(&error.to_string())))
            .hint("run the same version of tapproof on both sides")
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Cause, frame};

    #[test]
    fn the_bytes_on_the_wire_are_frozen() {
        let digest = Digest::of(b"");
        let want_blob = [b"\0\0\0\x42\x05\x40", digest.as_str().as_bytes()].concat();
        let golden: [(Message, &[u8]); 6] = [
            (Message::Inventory { json: "{}".into() }, b"\0\0\0\x04\x00\x02{}"),
            (Message::Request { id: 300, json: "{}".into() }, b"\0\0\0\x06\x01\xac\x02\x02{}"),
            (Message::Reply { id: 7, json: "{}".into() }, b"\0\0\0\x05\x02\x07\x02{}"),
            (Message::Event { line: "é".into() }, b"\0\0\0\x04\x03\x02\xc3\xa9"),
            (Message::Ack { task_id: "t".parse().unwrap(), segment: 2, seq: 3 }, b"\0\0\0\x05\x04\x01t\x02\x03"),
            (Message::WantBlob { digest }, &want_blob),
        ];
        for (message, bytes) in golden {
            assert_eq!(frame::encode(&message, 100).unwrap(), bytes, "{message:?}");
            assert_eq!(frame::decode(&bytes[4..]), Ok(message));
        }
    }

    #[test]
    fn leftover_bytes_unknown_variants_and_unsafe_ids_are_refused() {
        for body in [&b"\x03\x01x\x00"[..], b"\x63", b"\x04\x02..\x00\x00", b"\x03\xff\xff\xff\xff\x0f", b""] {
            assert_eq!(frame::decode::<Message>(body).unwrap_err().cause, Cause::Malformed, "{body:?}");
        }
    }

    #[test]
    fn a_request_from_a_newer_controller_is_refused_by_name() {
        let error = Message::read_request(r#"{"type":"cancel","task_id":"t","grace_ms":5}"#).unwrap_err();
        assert_eq!(error.code, Code::UnsupportedAction);
        assert!(error.message.contains("unknown field `grace_ms`"), "{error}");
    }

    #[test]
    fn a_reply_carries_a_value_or_the_nodes_error() {
        for sent in [Ok(Reply::Known { known: true }), Err(Error::new(Code::DeviceBusy, "held by ci"))] {
            let Message::Reply { json, .. } = Message::reply(1, &sent) else { panic!("not a reply") };
            assert_eq!(Message::read_reply(&json), sent);
        }
    }

    #[test]
    fn debug_leaves_out_what_may_be_secret() {
        assert_eq!(format!("{:?}", Message::Request { id: 4, json: "hunter2".into() }), "Request 4");
    }
}
