//! WebDriverAgent's source, as XML or JSON.

#![no_main]

libfuzzer_sys::fuzz_target!(|saved: &[u8]| tapproof_fuzz::use_screen(tapproof_apple::parse_tree(saved)));
