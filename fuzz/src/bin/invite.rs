//! A pasted invite, and the contents of one whose checksum is right.

#![no_main]

use sha2::{Digest, Sha256};
use tapproof_link::Token;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let summed = data_encoding::BASE32_NOPAD.encode(&[bytes, &Sha256::digest(bytes)[..4]].concat());
    for pasted in [tapproof_types::saved::lossy_text(bytes), format!("tapproof1{summed}")] {
        if let Ok(token) = pasted.parse::<Token>() {
            assert_eq!(token.to_string().parse(), Ok(token));
        }
    }
});
