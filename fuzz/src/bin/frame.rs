//! The body of any frame from a peer.

#![no_main]

libfuzzer_sys::fuzz_target!(|body: &[u8]| tapproof_link::fuzz::read_frame(body));
