//! An Android dump.

#![no_main]

libfuzzer_sys::fuzz_target!(|saved: &[u8]| tapproof_fuzz::use_screen(tapproof_android::parse_tree(saved)));
