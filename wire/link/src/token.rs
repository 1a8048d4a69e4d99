//! The one word that a person carries from `invite` to `join`.

use std::{fmt, str::FromStr};

use data_encoding::{BASE32_NOPAD, HEXLOWER};
use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

use crate::{Cause, LinkError, Role};

/// `Display` gives the word and `FromStr` reads it; `Debug` hides it.
#[derive(Clone, PartialEq, Eq)]
pub struct Token(pub(crate) Contents);

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Contents {
    pub(crate) joiner: Role,
    /// The listener's key, which is no longer than a hash of it would be.
    pub(crate) fingerprint: [u8; 32],
    pub(crate) secret: Secret,
    pub(crate) addresses: Vec<String>,
}

pub(crate) type Secret = [u8; 16];

impl Token {
    /// Where the inviter listens.
    pub fn addresses(&self) -> &[String] {
        &self.0.addresses
    }

    pub(crate) fn listener_key(&self) -> String {
        HEXLOWER.encode(&self.0.fingerprint)
    }
}

impl fmt::Display for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut bytes = postcard::to_stdvec(&self.0).map_err(|_| fmt::Error)?;
        bytes.extend(checksum(&bytes));
        // Letters and digits only, so that a double click selects all of it and no shell needs it quoted.
        write!(f, "{PREFIX}{}", BASE32_NOPAD.encode(&bytes).to_ascii_lowercase())
    }
}

impl FromStr for Token {
    type Err = LinkError;

    fn from_str(pasted: &str) -> Result<Self, LinkError> {
        let bad = |message| LinkError::new(Cause::BadInput, message);
        let is_padding = |c: char| c.is_whitespace() || matches!(c, '\u{feff}' | '\u{200b}' | '"' | '\'' | '`');
        let word = pasted.replace(is_padding, "").to_ascii_lowercase();
        let body = word
            .strip_prefix(PREFIX)
            .ok_or_else(|| bad(format!("this is not an invite: one starts with `{PREFIX}`")))?;
        let read = || {
            let bytes = BASE32_NOPAD.decode(body.to_ascii_uppercase().as_bytes()).ok()?;
            let (contents, sum) = bytes.split_last_chunk()?;
            (checksum(contents) == *sum).then(|| postcard::from_bytes(contents).ok())?
        };
        read().map(Self).ok_or_else(|| bad("this invite was altered or cut short: copy the whole token again".into()))
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Token(..)")
    }
}

fn checksum(bytes: &[u8]) -> [u8; 4] {
    let hash = Sha256::digest(bytes);
    [hash[0], hash[1], hash[2], hash[3]]
}

/// The digit is the format's version.
const PREFIX: &str = "tapproof1";

#[cfg(test)]
mod tests {
    use super::*;

    fn token() -> Token {
        Token(Contents {
            joiner: Role::Node,
            fingerprint: [1; 32],
            secret: [2; 16],
            addresses: vec!["lab:7443".into()],
        })
    }

    #[test]
    fn the_format_is_frozen() {
        assert_eq!(token().to_string(), GOLDEN);
    }

    #[test]
    fn a_token_survives_being_wrapped_quoted_and_shouted() {
        let (head, tail) = GOLDEN.split_at(40);
        assert_eq!(format!("\u{feff} \"{}\r\n   {tail}\"\n", head.to_uppercase()).parse(), Ok(token()));
    }

    #[test]
    fn any_changed_letter_or_cut_says_so() {
        for at in PREFIX.len()..GOLDEN.len() {
            let other = if &GOLDEN[at..=at] == "a" { "b" } else { "a" };
            for damaged in [format!("{}{other}{}", &GOLDEN[..at], &GOLDEN[at + 1..]), GOLDEN[..at].to_owned()] {
                assert!(damaged.parse::<Token>().unwrap_err().message.contains("altered or cut short"), "{damaged}");
            }
        }
        assert!("lab:7443".parse::<Token>().unwrap_err().message.contains("not an invite"));
    }

    #[test]
    fn debug_hides_it() {
        assert_eq!(format!("{:?}", token()), "Token(..)");
    }

    const GOLDEN: &str = "tapproof1aeaqcaibaeaqcaibaeaqcaibaeaqcaibaeaqcaibaeaqcaibaeaqcaqcaibaeaqcaibaeaqcaibaeaqbbbwgcyr2g42dim2ubqdxg";
}
