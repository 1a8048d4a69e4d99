//! A case file. Its first byte chooses the file's ending, which hints at the format.

#![no_main]

use tapproof_cases::extract::{Options, from_bytes};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((choice, saved)) = input.split_first() else { return };
    let name = ["cases.md", "cases.txt", "cases.csv", "cases.feature"][usize::from(choice % 4)];
    let _ = from_bytes(name, saved, &Options::default());
});
