//! The one word that a person carries from `invite` to `join`.

use std::{
    fmt,
    io::{self, BufRead},
    str::FromStr,
};

use data_encoding::{BASE32_NOPAD, HEXLOWER};
use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};
use tapproof_types::saved;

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
    /// The token on a command line, where `-` stands for stdin.
    pub fn from_argument(argument: &str) -> Result<Self, LinkError> {
        if argument == "-" { Self::read(io::stdin().lock()) } else { argument.parse() }
    }

    /// A token may be wrapped over lines. Reading stops once it is whole, since a terminal's input has no end.
    fn read(input: impl BufRead) -> Result<Self, LinkError> {
        let (mut input, mut pasted) = (input.take(LONGEST_PASTE), Vec::new());
        loop {
            let read = input.read_until(b'\n', &mut pasted).map_err(|error| LinkError::io("read stdin", error))?;
            let token = saved::lossy_text(&pasted).parse();
            if token.is_ok() || read == 0 {
                return token;
            }
        }
    }

    /// Where the inviter listens.
    pub fn addresses(&self) -> &[String] {
        &self.0.addresses
    }

    /// The inviter's public key, in hex.
    pub fn listener_key(&self) -> String {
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
        let word = tapproof_types::saved::unpasted(pasted).to_ascii_lowercase();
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
const LONGEST_PASTE: u64 = 8 << 10;

#[cfg(test)]
mod tests {
    use std::io::Read;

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
    fn a_wrapped_token_is_read_from_a_terminal_or_from_powershells_file() {
        let wrapped = format!("{}\r\n{}\r\n", &GOLDEN[..60], &GOLDEN[60..]);
        let wide: Vec<u8> = format!("\u{feff}{wrapped}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        assert_eq!(Token::read(&wide[..]), Ok(token()));
        assert_eq!(Token::read(io::BufReader::new(wrapped.as_bytes().chain(io::repeat(b'x')))), Ok(token()));
        assert_eq!(Token::read(io::BufReader::new(io::repeat(b'x'))).unwrap_err().cause, Cause::BadInput);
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
