//! A party's Ed25519 key, and the signed chain by which each key it has had vouches for the next.

use std::sync::Arc;

use aws_lc_rs::signature::{ED25519, Ed25519KeyPair, KeyPair as _, UnparsedPublicKey};
use data_encoding::HEXLOWER;
use rustls::{crypto::aws_lc_rs::sign::any_eddsa_type, sign::SigningKey};
use serde::{Deserialize, Serialize};

use crate::{LinkError, Role, frame};

pub(crate) struct Identity {
    pair: Ed25519KeyPair,
    pub(crate) tls: Arc<dyn SigningKey>,
    pub(crate) public: String,
    pub(crate) lineage: Vec<Succession>,
}

/// An identity as it is stored.
#[derive(Serialize, Deserialize)]
pub(crate) struct KeyFile {
    pub(crate) role: Role,
    private_key: String,
    lineage: Vec<Succession>,
}

/// One rotation: `old` signed `new`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Succession {
    old: String,
    new: String,
    signature: String,
}

/// A key whose private half a peer proved in the TLS handshake, with the earlier keys that vouch for it.
#[derive(Clone, Debug)]
pub(crate) struct ProvenKey {
    pub(crate) key: String,
    /// Newest first.
    pub(crate) former: Vec<String>,
}

impl KeyFile {
    pub(crate) fn generate(role: Role) -> Result<Self, LinkError> {
        Ok(Self { role, private_key: HEXLOWER.encode(&random::<32>()?), lineage: vec![] })
    }

    pub(crate) fn successor(&self) -> Result<Self, LinkError> {
        let (old, mut next) = (self.identity()?, Self::generate(self.role)?);
        let new = next.identity()?.public;
        let signature = old.sign(&succession_statement(&new));
        next.lineage = vec![Succession { old: old.public, new, signature }];
        next.lineage.extend(old.lineage.into_iter().take(REMEMBERED_ROTATIONS - 1));
        Ok(next)
    }

    pub(crate) fn identity(&self) -> Result<Identity, LinkError> {
        let read = || {
            let seed = HEXLOWER.decode(self.private_key.as_bytes()).ok()?;
            let pair = Ed25519KeyPair::from_seed_unchecked(&seed).ok()?;
            let tls = any_eddsa_type(&pair.to_pkcs8v1().ok()?.as_ref().into()).ok()?;
            let public = HEXLOWER.encode(pair.public_key().as_ref());
            Some(Identity { pair, tls, public, lineage: self.lineage.clone() })
        };
        read().ok_or_else(|| LinkError::io("use key.json", "it does not hold an Ed25519 key"))
    }
}

impl Identity {
    pub(crate) fn sign(&self, message: &[u8]) -> String {
        HEXLOWER.encode(self.pair.sign(message).as_ref())
    }
}

impl ProvenKey {
    /// Follows `lineage`, which is newest first, back from `key` for as long as its signatures hold.
    pub(crate) fn new(key: String, lineage: &[Succession]) -> Self {
        let mut former = Vec::new();
        for step in lineage.iter().take(REMEMBERED_ROTATIONS) {
            let follows = step.new == *former.last().unwrap_or(&key);
            if follows && verify_signature(&step.old, &succession_statement(&step.new), &step.signature) {
                former.push(step.old.clone());
            }
        }
        Self { key, former }
    }

    pub(crate) fn is_or_succeeds(&self, key: &str) -> bool {
        self.key == key || self.former.iter().any(|former| former == key)
    }
}

/// Whether the holder of `key` signed `message`. The key and the signature are in lower-case hex.
pub(crate) fn verify_signature(key: &str, message: &[u8], signature: &str) -> bool {
    let (Ok(key), Ok(signature)) = (HEXLOWER.decode(key.as_bytes()), HEXLOWER.decode(signature.as_bytes())) else {
        return false;
    };
    UnparsedPublicKey::new(&ED25519, key).verify(message, &signature).is_ok()
}

/// Enough of a key to recognise it in a message.
pub(crate) fn short(key: &str) -> &str {
    key.get(..16).unwrap_or(key)
}

pub(crate) fn random<const N: usize>() -> Result<[u8; N], LinkError> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).map_err(|error| LinkError::io("get random bytes", error))?;
    Ok(bytes)
}

fn succession_statement(new: &str) -> Vec<u8> {
    format!("tapproof key succession 1\n{new}").into_bytes()
}

/// A peer that misses more rotations than this must pair again. At 260 bytes each, they fit a handshake's frame.
const REMEMBERED_ROTATIONS: usize = frame::SMALL as usize / 512;
