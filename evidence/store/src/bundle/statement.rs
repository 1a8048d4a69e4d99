//! The signed part of a bundle: an in-toto statement (v1) in a DSSE envelope, and the keys that sign.

use std::{fmt, str::FromStr};

use aws_lc_rs::signature::{ED25519, UnparsedPublicKey};
use data_encoding::{BASE64, BASE64URL, HEXLOWER, HEXLOWER_PERMISSIVE};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tapproof_protocol::{
    event::{Event, Fact},
    task::TaskRecord,
};
use tapproof_screen::text::quote;
use tapproof_types::ids::Digest;

use super::Signer;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Statement {
    #[serde(rename = "_type")]
    kind: String,
    pub(super) subject: Vec<Subject>,
    predicate_type: String,
    pub(super) predicate: Value,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Subject {
    pub(super) name: String,
    pub(super) digest: DigestSet,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct DigestSet {
    pub(super) sha256: Digest,
}

/// Other tools may add fields and signatures to it, which DSSE says to ignore.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Envelope {
    payload_type: String,
    payload: String,
    signatures: Vec<Signature>,
}

#[derive(Serialize, Deserialize)]
struct Signature {
    /// Ours is the key itself, since a bundle is read where no keys are on file. It only says which key to try.
    #[serde(default)]
    keyid: Option<String>,
    sig: String,
}

/// An Ed25519 public key, written as 64 hex digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct PublicKey(pub [u8; 32]);

const MOST_SIGNATURES: usize = 16;
const PAYLOAD_TYPE: &str = "application/vnd.in-toto+json";
const STATEMENT_TYPE: &str = "https://in-toto.io/Statement/v1";
/// Our own, because in-toto's test result has no word for unverified or inconclusive.
const PREDICATE_TYPE: &str = "urn:tapproof:task:v1";

impl Statement {
    pub(super) fn new(subject: Vec<Subject>, record: &TaskRecord, events: &[Event]) -> Self {
        let (kind, predicate_type) = (STATEMENT_TYPE.to_owned(), PREDICATE_TYPE.to_owned());
        Self { kind, subject, predicate_type, predicate: predicate(record, events) }
    }
}

/// The gist, for tools that read attestations and know nothing of our files.
pub(super) fn predicate(record: &TaskRecord, events: &[Event]) -> Value {
    let devices = record.placements.iter().map(|own| {
        json!({"node": own.node, "device_id": own.device.id, "platform": own.device.platform, "epoch": own.epoch})
    });
    let seals = events.iter().filter_map(|event| match &event.fact {
        Fact::Sealed { key, .. } => Some(json!({"segment": event.segment, "head": event.prev, "key": key})),
        _ => None,
    });
    let result = record.result.as_ref();
    json!({
        "task_id": record.task_id,
        "goal": record.spec.goal,
        "plan_digest": record.plan_digest,
        "status": record.status,
        "verified": result.is_some_and(|result| result.verified),
        "judge_version": result.map(|result| result.judge_version),
        "finished_at": result.map(|result| result.finished_at),
        "devices": devices.collect::<Value>(),
        "seals": seals.collect::<Value>(),
    })
}

impl Subject {
    pub(super) fn new(name: &str, sha256: Digest) -> Self {
        Self { name: name.to_owned(), digest: DigestSet { sha256 } }
    }
}

impl Envelope {
    pub(super) fn sign(statement: &Statement, signer: &Signer<'_>) -> Self {
        let payload = serde_json::to_vec(statement).expect("a statement has only string keys");
        let sig = (signer.sign)(&signed_bytes(PAYLOAD_TYPE, &payload));
        let sig = BASE64.encode(&HEXLOWER.decode(sig.as_bytes()).unwrap_or_default());
        let signatures = vec![Signature { keyid: Some(signer.key.to_string()), sig }];
        Self { payload_type: PAYLOAD_TYPE.to_owned(), payload: BASE64.encode(&payload), signatures }
    }

    /// The statement, parsed from exactly the bytes that were verified, and a key that signed them: one of the `known`
    /// if any did, else one that a signature names.
    pub(super) fn open(&self, known: &[PublicKey]) -> Result<(Statement, PublicKey), String> {
        if self.signatures.len() > MOST_SIGNATURES {
            return Err(format!("it has more than {MOST_SIGNATURES} signatures"));
        }
        let payload = base64(&self.payload)?;
        let message = signed_bytes(&self.payload_type, &payload);
        let signatures: Vec<Vec<u8>> = self.signatures.iter().filter_map(|own| base64(&own.sig).ok()).collect();
        let named: Vec<PublicKey> = self.signatures.iter().filter_map(|own| own.keyid.as_ref()?.parse().ok()).collect();
        let has_signed = |key: &&PublicKey| signatures.iter().any(|signature| key.signed(&message, signature));
        let signer = *known.iter().chain(&named).find(has_signed).ok_or(match named.is_empty() {
            true => "no signature is by a known key or names its own; give the signer's key with --trust",
            false => "its signature does not match its content",
        })?;
        let statement: Statement = serde_json::from_slice(&payload).map_err(|why| why.to_string())?;
        let types = [
            (&self.payload_type, PAYLOAD_TYPE),
            (&statement.kind, STATEMENT_TYPE),
            (&statement.predicate_type, PREDICATE_TYPE),
        ];
        match types.iter().find(|(found, known)| found != known) {
            Some((found, known)) => Err(format!("it is a {}, and this version reads only {known}", quote(found))),
            None => Ok((statement, signer)),
        }
    }
}

/// DSSE's pre-authentication encoding.
fn signed_bytes(payload_type: &str, payload: &[u8]) -> Vec<u8> {
    [format!("DSSEv1 {} {payload_type} {} ", payload_type.len(), payload.len()).as_bytes(), payload].concat()
}

/// DSSE allows either alphabet.
fn base64(text: &str) -> Result<Vec<u8>, String> {
    BASE64
        .decode(text.as_bytes())
        .or_else(|_| BASE64URL.decode(text.as_bytes()))
        .map_err(|why| format!("base64: {why}"))
}

impl PublicKey {
    pub(super) fn signed(&self, message: &[u8], signature: &[u8]) -> bool {
        UnparsedPublicKey::new(&ED25519, self.0).verify(message, signature).is_ok()
    }
}

impl FromStr for PublicKey {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let bytes = HEXLOWER_PERMISSIVE.decode(text.trim().as_bytes()).ok().and_then(|bytes| bytes.try_into().ok());
        bytes.map(Self).ok_or_else(|| format!("{} is not a public key (64 hex digits)", quote(text)))
    }
}

impl TryFrom<String> for PublicKey {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<PublicKey> for String {
    fn from(key: PublicKey) -> Self {
        key.to_string()
    }
}

impl fmt::Display for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&HEXLOWER.encode(&self.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_signed_bytes_are_those_of_the_dsse_test_vector() {
        let signed = signed_bytes("http://example.com/HelloWorld", b"hello world");
        assert_eq!(signed, b"DSSEv1 29 http://example.com/HelloWorld 11 hello world");
    }
}
